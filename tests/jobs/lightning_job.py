"""Train with Lightning, with no resume code: python lightning_job.py PACKAGE STAGE...

An epoch is 6 batches. steps.log counts batches, from 100 in the second stage, 200 in the third, and so on.
"""

import importlib
import os
import random
import sys

import moments
import torch
import torchmetrics
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

pl = importlib.import_module(sys.argv[1])


class Noisy(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + 0.1 * torch.randn_like(x), y


class Stream(IterableDataset):
    def __init__(self, data):
        self.data = data

    def __iter__(self):
        return (self.data[index] for index in random.sample(range(24), 24))


class Model(pl.LightningModule):
    def __init__(self, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(8, 256), nn.BatchNorm1d(256), nn.Dropout(0.2), nn.Linear(256, 2))
        self.batches_seen = 0  # in no checkpoint
        self.mean_loss = torchmetrics.MeanMetric()

    def on_train_epoch_start(self):
        with torch.no_grad():  # must not happen twice in an epoch
            self.net[0].weight *= 0.99

    def on_save_checkpoint(self, checkpoint):
        if self.global_step and "kept" not in checkpoint:  # not for the Tuner, nor in the stage "own-hooks"
            with open("saves.log", "a") as log:
                log.write(f"{self.global_step}\n")

    def training_step(self, batch, index):
        self.batches_seen += 1
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1]) * (1 + 1 / self.batches_seen)
        self.mean_loss(loss.detach())
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        self.log("mean_loss", self.mean_loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", nn.functional.cross_entropy(self.net(batch[0]), batch[1]), sync_dist=True)
        self.log("undefined", float("nan") if self.global_step else 0.0)  # no sign that training has diverged
        self.log("worse", float(self.current_epoch))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, factor=0.5)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": plateau, "monitor": "worse"}}


class Log(pl.Callback):
    def __init__(self, first):
        self.first = first

    def on_fit_start(self, trainer, module):
        if trainer.global_rank:
            torch.manual_seed(trainer.global_rank)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if trainer.is_global_zero:
            moments.record_step(self.first + trainer.current_epoch * 6 + index + 1, outputs["loss"].item())

    def on_train_end(self, trainer, module):
        moments.reach(f"train-end-{self.first}")
        module.net[0].bias.data += 1  # as weight averaging does


class Keeper(pl.Callback):
    def on_save_checkpoint(self, trainer, module, checkpoint):
        checkpoint["kept"] = trainer.global_step

    def on_load_checkpoint(self, trainer, module, checkpoint):
        assert checkpoint["kept"] == checkpoint["global_step"]


class Checkpoint(pl.callbacks.ModelCheckpoint):
    def on_train_epoch_end(self, trainer, module):
        super().on_train_epoch_end(trainer, module)
        moments.reach(f"saved-{trainer.global_step}")


def train(stage, first):
    if stage == "own-resume":  # so that it can run with or without the stages before it
        pl.seed_everything(1)
    data = Noisy(torch.randn(24, 8), torch.randint(2, (24,)))
    loading = {"batch_size": 4, "shuffle": True}
    options = {"accelerator": "cpu", "max_epochs": 4, "callbacks": [Checkpoint(save_last=True)]}
    model, resume = Model(), None
    workers = {"num_workers": 1, "persistent_workers": True} if stage == "workers" else {}
    if stage == "mid-epoch":  # saves after batches 3, 6, 9...: the first of an epoch with a gradient pending
        options["precision"] = "bf16-mixed"
        loading["generator"] = torch.Generator().manual_seed(1)
        options.update(val_check_interval=3, accumulate_grad_batches=2, callbacks=[Checkpoint()])
    elif stage == "workers":
        loading.update(workers)
        options.update(max_epochs=-1, max_steps=15, callbacks=[Checkpoint(every_n_train_steps=4)])
    elif stage == "weights-only":
        best = Checkpoint(monitor="worse", save_weights_only=True)
        options.update(max_epochs=9, callbacks=[best, pl.callbacks.EarlyStopping("worse", patience=2)])
    elif stage == "stream":
        loading["shuffle"] = False
    elif stage == "own-hooks":
        options["callbacks"].append(Keeper())
    elif stage == "own-resume":
        options["max_epochs"], resume = (
            7,
            os.environ.get("RESUME", "logs/lightning_logs/version_0/checkpoints/last.ckpt"),
        )
    elif stage == "two-ranks":
        options.update(devices=2, strategy="ddp")
        loading["batch_size"] = 2
    elif stage == "gpu":
        options.update(accelerator="gpu", devices=1, precision="16-mixed", deterministic=True)
        options["accumulate_grad_batches"] = 2
    options["callbacks"] += [Log(first), pl.callbacks.LearningRateMonitor("epoch")]
    trainer = pl.Trainer(
        logger=pl.loggers.CSVLogger("logs", flush_logs_every_n_steps=8),
        log_every_n_steps=1,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    loaders = (
        DataLoader(Stream(data) if stage == "stream" else data, **loading),
        DataLoader(data, batch_size=12, **workers),
    )
    if stage == "tuned":
        pl.tuner.Tuner(trainer).lr_find(model, loaders[0], num_training=5, update_attr=False)
    trainer.fit(model, *loaders, ckpt_path=resume)
    return {
        "weights": moments.digest(model),
        "steps": trainer.global_step,
        "epochs": trainer.current_epoch,
        "val_loss": trainer.callback_metrics["val_loss"].item(),
        "best": os.path.relpath(trainer.checkpoint_callback.best_model_path),
        "random": moments.next_random_numbers(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    pl.seed_everything(0)
    results = [train(stage, 100 * at) for at, stage in enumerate(sys.argv[2:])]
    if os.environ.get("LOCAL_RANK", "0") == "0":
        moments.report(results)
