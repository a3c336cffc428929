"""Thaw a layer in each of two epochs, and give it to the optimizer. Usage: thawing.py WAY

The first layer gets a group of its own, and the second joins a group that is there.
"""

import sys

import torch
from kills import digest, stepped
from torch import nn

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1))
network[:2].requires_grad_(False)
data = [{"inputs": torch.randn(4)} for _ in range(8)]


def thaw(epoch, optimizer):
    if epoch == 1:
        optimizer.add_param_group({"params": network[1].requires_grad_().parameters(), "weight_decay": 0.2})
    if epoch == 2:
        optimizer.param_groups[0]["params"] += network[0].requires_grad_().parameters()


def with_run():
    import trainguard

    optimizer = torch.optim.AdamW(network[2].parameters(), 0.01)
    run = trainguard.Run(network, optimizer, step=0)
    for epoch in run.epochs(4):
        thaw(epoch, optimizer)
        for batch in run.batches(torch.utils.data.DataLoader(data, 2)):
            network(batch["inputs"]).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            run.step += 1
            stepped(run.step)


def with_trainer():
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, inputs):
            return {"loss": network(inputs).square().mean()}

    class Thaws(transformers.TrainerCallback):
        def on_epoch_begin(self, args, state, control, optimizer, lr_scheduler, **others):
            thaw(int(state.epoch), optimizer)
            if int(state.epoch) == 1:
                lr_scheduler.base_lrs.append(0.003)
                lr_scheduler.lr_lambdas.append(lr_scheduler.lr_lambdas[0])

        def on_step_end(self, args, state, control, **others):
            stepped(state.global_step)

    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "remove_unused_columns": False}
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=2, num_train_epochs=4, learning_rate=0.01, save_steps=5, **quiet
    )
    transformers.Trainer(Model(), arguments, train_dataset=data, callbacks=[Thaws()]).train()


def with_lightning(finetunes=False):
    import lightning
    from lightning.pytorch.callbacks import BackboneFinetuning, ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.backbone, self.head = network[:2], network[2]

        def configure_optimizers(self):
            return torch.optim.AdamW(self.head.parameters(), 0.01)

        def training_step(self, batch):
            self.log("loss", loss := network(batch["inputs"]).square().mean())
            return loss

        def on_train_epoch_start(self):
            if self.current_epoch == 2:  # as if it went back to its best weights
                nn.init.ones_(self.head.weight)
                self.trainer.optimizers[0].state.clear()
            if not finetunes:
                thaw(self.current_epoch, self.trainer.optimizers[0])

        def on_train_batch_end(self, *_):
            stepped(self.global_step)

    class Forgetful(ModelCheckpoint):
        def load_state_dict(self, state):
            pass

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [Forgetful(monitor="loss", save_last=True), *[BackboneFinetuning(1)] * finetunes]
    trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=callbacks, **quiet)
    trainer.fit(Model(), torch.utils.data.DataLoader(data, 2))


def with_finetuning():
    with_lightning(finetunes=True)


globals()[f"with_{sys.argv[1]}"]()
stepped(99)
print(digest(network))
