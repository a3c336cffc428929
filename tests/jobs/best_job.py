"""Trains twice, in a folder that each attempt names otherwise: best_job.py lightning|transformers

The best score of each training is its first.
"""

import os
import sys
from pathlib import Path

import moments
import torch

DATA = [{"x": torch.full((2,), float(index))} for index in range(4)]


def lightning(folder, first):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            return self.network(batch["x"]).square().mean()

        def on_train_batch_end(self, *_):
            self.log("worse", float(self.global_step))
            moments.record_step(first + self.global_step)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    best = lightning.pytorch.callbacks.ModelCheckpoint(folder, monitor="worse", save_top_k=2, save_last=True)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    model, trainer = Model(), lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=[best], **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(DATA, 2))
    return [best.best_model_path, best.best_model_score.item(), moments.digest(model)]


def transformers(folder, first):
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x, return_loss=True):
            return {"loss": super().forward(x).square().mean()}

    class Trainer(transformers.Trainer):
        def evaluate(self, **_):
            return {"eval_worse": self.state.global_step}

    class Log(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            moments.record_step(first + state.global_step)

    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "save_total_limit": 2, "use_cpu": True}
    options.update(load_best_model_at_end=True, metric_for_best_model="worse", greater_is_better=False)
    options.update(num_train_epochs=4, per_device_train_batch_size=2, report_to="none", disable_tqdm=True)
    arguments = transformers.TrainingArguments(folder, **options)
    trainer = Trainer(Model(2, 1), arguments, train_dataset=DATA, eval_dataset=DATA, callbacks=[Log()])
    trainer.train()
    trainer.save_model()
    return [trainer.state.best_model_checkpoint, trainer.state.best_metric, moments.digest(trainer.model)]


if __name__ == "__main__":
    torch.manual_seed(0)
    top = Path("out", ["calm", "red", "lost"][int(os.environ.get("TRAINGUARD_ATTEMPT", 1)) - 1])
    train = {"lightning": lightning, "transformers": transformers}[sys.argv[1]]
    results = [train(str(top / name), first) for name, first in (("one", 0), ("two", 100))]
    moments.report([[os.path.relpath(best), *rest] for best, *rest in results])
