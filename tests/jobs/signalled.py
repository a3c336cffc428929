"""Train for 12 steps, with a signal to this process alone in step 5 of the first attempt.

Usage: signalled.py DRIVER REACTION. The reaction says what the script does about the signal. It exits with 0.
"""

import os
import signal
import sys

import torch

import faults

DRIVER, REACTION = sys.argv[1:]
torch.manual_seed(0)
model, data, stops = torch.nn.Linear(4, 1), torch.rand(6, 4), []
if REACTION in ("flag", "ignore"):
    signal.signal(signal.SIGTERM, lambda *_: stops.append(True) if REACTION == "flag" else None)
signal.signal(signal.SIGINT, signal.default_int_handler)


def has_stepped(step):
    faults.record_step(".", step)
    if step == 5 and os.environ["TRAINGUARD_ATTEMPT"] == "1":
        if REACTION == "break":
            stops.append(True)
        else:
            signal.raise_signal(signal.SIGINT if REACTION == "catch" else signal.SIGTERM)


def loop():
    import trainguard

    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    run = trainguard.Run(model, optimizer, step=0)
    for _ in run.epochs(2):
        for batch in run.batches(torch.utils.data.DataLoader(data, shuffle=True)):
            optimizer.zero_grad()
            model(batch).square().sum().backward()
            optimizer.step()
            run.step += 1
            has_stepped(run.step)
            if stops:
                break
        if stops:
            break


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return self.model(batch).square().sum()

        def on_train_batch_end(self, *_):
            has_stepped(self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    module = Module()
    module.model = model
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet)
    trainer.fit(module, torch.utils.data.DataLoader(data, shuffle=True))


def transformers():
    import transformers

    class Model(torch.nn.Module):
        def forward(self, x):
            return {"loss": self.model(x).square().sum()}

    class Stopper(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            has_stepped(state.global_step)
            control.should_training_stop |= bool(stops)

    module = Model()
    module.model = model
    settings = transformers.TrainingArguments(
        "out", per_device_train_batch_size=1, num_train_epochs=2, use_cpu=True, report_to="none"
    )
    rows = [{"x": row} for row in data]
    transformers.Trainer(module, settings, train_dataset=rows, callbacks=[Stopper()]).train()


try:
    globals()[DRIVER]()
except KeyboardInterrupt:
    print("leaving the training early")
