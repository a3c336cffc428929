"""Log to all three trackers directly: python tracked.py MODE [--resume CHECKPOINT]

`run` resumes through trainguard.Run, `own` from its own checkpoint, and `zero` not at all. `sweep` has three
folds and no PyTorch; it skips the folds that it has finished, and resumes from a file that is no generation.
"""

import json
import os
import random
import shutil
import sys
import uuid
from pathlib import Path

import mlflow
import numpy as np
import wandb

import faults

MODE = sys.argv[1]
mlflow.set_tracking_uri("file:./mlruns")


def log(writer, step, loss):
    writer.add_scalar("loss", loss, step)
    writer.add_scalars("both", {"a": loss, "b": 2 * loss}, step)
    wandb.log({"rate": 0.1}, commit=False)
    wandb.log({"loss": loss})
    mlflow.log_metric("loss", loss, step)
    mlflow.log_metrics({"unlabelled": loss, "rate": 0.1})
    if step % 4 == 0:
        if MODE != "sweep":  # only a resume point that trainguard knows of flushes an image
            writer.add_image("picture", np.full((3, 2, 2), step, np.uint8), step)
        wandb.log({"picture": wandb.Image(np.full((2, 2, 3), step, np.uint8)), "remark": "hunter2"})
    if step == 2:
        wandb.summary["early"] = loss


def train():
    import torch
    from torch.utils.tensorboard import SummaryWriter

    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    data = torch.randn(4, 8, 4)
    shutil.rmtree("board", ignore_errors=True)
    writer = SummaryWriter("board") if MODE == "own" else SummaryWriter()
    wandb.init(project="tests", config={"mode": MODE})
    mlflow.log_params({"mode": MODE, "process": os.getpid()})  # in the fluent API's implicit run
    writer.add_text("about", "a test")
    wandb.log({"size": 5})
    wandb.summary["early"] = -1.0
    mlflow.log_metric("size", 5)

    def make_step(step, inputs):
        loss = (model(inputs) - 1).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        log(writer, step, loss.item())
        faults.record_step(".", step)
        return loss.item()

    if MODE == "run":
        import trainguard

        run = trainguard.Run(model, optimizer, step=0, loss=0.0)
        for _ in run.epochs(4):
            for inputs in run.batches(data):
                run.step += 1
                run.loss = make_step(run.step, inputs)
        loss = run.loss
    else:
        first = 0
        if "--resume" in sys.argv:
            saved = torch.load(sys.argv[-1])
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            first = saved["epoch"] + 1
        for epoch in range(first, 4):
            for index, inputs in enumerate(data):
                loss = make_step(4 * epoch + index + 1, inputs)
            if MODE == "own":
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
                torch.save(state, Path(wandb.run.dir, "last.pt"))
    writer.add_hparams({"mode": MODE}, {"final": loss})
    mlflow.log_metric("final", loss)
    faults.record_step(".", 99)
    writer.close()


def sweep():
    from tensorboardX import SummaryWriter

    with mlflow.start_run(run_name="sweep"):
        for fold in range(3):
            progress = Path(f"fold-{fold}.json")
            done = json.loads(progress.read_text()) if progress.exists() else 0
            if done == 8:
                continue
            faults.record_step(".", 100 * fold)
            with mlflow.start_run(nested=True), wandb.init(project="tests", id=uuid.uuid4().hex):
                writer = SummaryWriter(f"board/{fold}", purge_step=done + 1)
                mlflow.log_param("fold", fold)
                for step in range(done + 1, 9):
                    log(writer, step, random.Random(100 * fold + step).random())
                    faults.record_step(".", 100 * fold + step)
                    if step == 4:
                        progress.write_text("4")
                writer.close()
            progress.write_text("8")


sweep() if MODE == "sweep" else train()
