"""One epoch over items that print "load N" as they load. Usage: counted_loads.py STYLE DATA WORKERS

STYLE is plain, run, run-tqdm, run-fabric, lightning or trainer. DATA is shuffled, sampler or iterable.
"""

import os
import random
import sys
import time

import torch
from torch.utils import data

from faults import record_step

ITEMS, (style, kind, workers) = 60, sys.argv[1:]
torch.manual_seed(0)
random.seed(0)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.5)
model.register_buffer("steps", torch.tensor(0))


def load(index):
    os.write(1, b"load %d\n" % index)
    return {"index": index, "x": torch.rand(1)}


class Items(data.Dataset):
    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        return load(index)


class Stream(data.IterableDataset):
    def __iter__(self):
        for index in range(ITEMS):
            yield load(index)


class Drawn(data.Sampler):
    def __len__(self):
        return ITEMS

    def __iter__(self):
        yield from random.sample(range(ITEMS), ITEMS)


def compute_loss(batch):
    model.steps += 1
    time.sleep(0.06 if 35 < model.steps < 40 else 0)  # a resume loads the batches of the last 50 ms again
    record_step(".", int(model.steps))
    os.write(1, b"use %d\n" % batch["index"].item())
    return model(batch["x"]).square().mean()


order = {"shuffled": {"shuffle": True}, "sampler": {"sampler": Drawn()}, "iterable": {}}[kind]
loader = data.DataLoader(Stream() if kind == "iterable" else Items(), num_workers=int(workers), **order)

if style == "lightning":
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return compute_loss(batch)

        def configure_optimizers(self):
            return optimizer

    module = Module()
    module.model = model
    lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_progress_bar=False).fit(
        module, loader
    )
elif style == "trainer":
    import transformers

    class Trainer(transformers.Trainer):
        def compute_loss(self, model, batch, **others):
            return compute_loss(batch)

    options = {"per_device_train_batch_size": 1, "max_steps": ITEMS, "dataloader_num_workers": int(workers)}
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "remove_unused_columns": False}
    arguments = transformers.TrainingArguments("out", **options, **quiet)
    Trainer(model, arguments, data.default_collate, loader.dataset, optimizers=(optimizer, None)).train()
else:
    if style == "run-tqdm":
        from tqdm import tqdm

        loader = tqdm(loader)
    elif style == "run-fabric":
        from lightning import Fabric

        loader = Fabric(accelerator="cpu").setup_dataloaders(loader)
    if style != "plain":
        import trainguard

        loader = trainguard.Run(model, optimizer).batches(loader)
    for batch in loader:
        optimizer.zero_grad()
        compute_loss(batch).backward()
        optimizer.step()
print("final weights", model.weight.item())
