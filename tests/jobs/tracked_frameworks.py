"""Train with each framework's own integrations of the trackers: python tracked_frameworks.py FRAMEWORK

There are two folds, each with runs of its own. steps.log counts from 100 in the second.
"""

import os
import sys

import torch
import wandb

import faults

os.environ["MLFLOW_TRACKING_URI"] = "file:./mlruns"
torch.manual_seed(0)
DATA = [{"inputs": inputs} for inputs in torch.randn(8, 4)]


def lightning(fold, **options):
    import lightning.pytorch as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(4, 1)

        def training_step(self, batch, index):
            loss = self.net(batch["inputs"]).pow(2).mean()
            self.log("loss", loss, on_epoch=True)
            return loss

        def on_train_batch_end(self, *_):
            if self.global_rank == 0:
                faults.record_step(".", 100 * fold + self.global_step)

        def test_step(self, batch, index):
            self.log("test", self.net(batch["inputs"]).mean())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    loggers = [pl.loggers.WandbLogger(), pl.loggers.MLFlowLogger(), pl.loggers.TensorBoardLogger("board")]
    trainer = pl.Trainer(
        accelerator="cpu",
        max_epochs=3,
        logger=loggers,
        log_every_n_steps=1,
        enable_progress_bar=False,
        **options,
    )
    model, loader = Model(), torch.utils.data.DataLoader(DATA, 2)
    trainer.fit(model, loader)
    trainer.test(model, loader, verbose=False)


def ranks(fold):
    lightning(fold, devices=2, strategy="ddp")


def trainer(fold):
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, inputs):
            return {"loss": super().forward(inputs).pow(2).mean()}

    class Steps(transformers.TrainerCallback):
        def on_log(self, args, state, control, **_):
            faults.record_step(".", 100 * fold + state.global_step)

    arguments = transformers.TrainingArguments(
        f"board/{fold}",
        per_device_train_batch_size=2,
        logging_steps=1,
        save_steps=4,
        use_cpu=True,
        disable_tqdm=True,
        report_to=["wandb", "mlflow", "tensorboard"],
    )
    transformers.Trainer(Model(4, 1), arguments, train_dataset=DATA, callbacks=[Steps()]).train()


def accelerate(fold):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, log_with=["wandb", "mlflow", "tensorboard"], project_dir="board")
    accelerator.init_trackers(f"fold-{fold}", {"fold": fold})
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for step, batch in enumerate(DATA, 1):
        loss = model(batch["inputs"]).pow(2).mean()
        loss.backward()
        optimizer.step()
        accelerator.log({"loss": loss.item()}, step=step)
        faults.record_step(".", 100 * fold + step)
    accelerator.end_training()


for fold in range(2):
    globals()[sys.argv[1]](fold)
    wandb.finish()
