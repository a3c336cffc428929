"""Three trainings of 40 steps with Lightning, of which the first diverges: `diverging_sweep.py FOLDER`."""

import os
import sys

import lightning
import torch

import faults

folder = sys.argv[1]


class Model(lightning.LightningModule):
    def __init__(self, setting):
        super().__init__()
        self.setting, self.layer = setting, torch.nn.Linear(4, 1)

    def training_step(self, batch):
        diverges = self.setting == 0 and self.global_step >= 12
        return self.layer(batch).square().mean() * (torch.nan if diverges else 1)

    def on_train_batch_end(self, *_):
        faults.record_step(folder, 40 * self.setting + self.global_step)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01 / (1 + self.setting))


os.makedirs(folder, exist_ok=True)
results = []
for setting in range(3):
    torch.manual_seed(setting)
    model = Model(setting)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(f"{folder}/setting-{setting}", save_last=True)
    trainer = lightning.Trainer(
        max_epochs=4, callbacks=[saver], logger=False, enable_progress_bar=False, enable_model_summary=False
    )
    trainer.fit(model, torch.utils.data.DataLoader(torch.ones(10, 4)))
    results.append(model.layer.weight.sum().item())
print(*results)
