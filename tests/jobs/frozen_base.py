"""A small head on 48 MiB of frozen weights. Usage: frozen_base.py unedited|run|lightning|trainer

In its twelfth and last step it prints its weights, and the first time it then dies. It runs the Python in the
variable TRAINGUARD_TEST_STEP within each step, that in TRAINGUARD_TEST_SETUP before the first, and that in
TRAINGUARD_TEST_END.
"""

import hashlib
import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

from faults import kill, record_step
from trainguard._core import job

style, attempt = sys.argv[1], job.attempt()
torch.manual_seed(0)
data = [{"inputs": torch.randn(1024), "number": number} for number in range(1, 13)]
loader = DataLoader(data)
Base = __import__("lightning").LightningModule if style == "lightning" else nn.Module


class Model(Base):
    def __init__(self):
        super().__init__()
        self.base = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(12))).requires_grad_(
            False
        )
        self.head = nn.Linear(1024, 1)

    def forward(self, inputs, number):
        loss = self.head(inputs + self.base(inputs)).square().mean()
        record_step(".", int(number), loss.item())
        exec(os.environ.get("TRAINGUARD_TEST_STEP", ""), {**globals(), "step": int(number)})
        if number == len(data):
            weights = b"".join(each.numpy().tobytes() for each in self.state_dict().values())
            print("final weights", hashlib.sha256(weights).hexdigest(), flush=True)
            if attempt == 1:
                kill()
        return {"loss": loss}

    def training_step(self, batch):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.head.parameters())


model = Model()
exec(os.environ.get("TRAINGUARD_TEST_SETUP", ""))
if style == "lightning":
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    __import__("lightning").Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, loader)
elif style == "trainer":
    import transformers

    transformers.Trainer._get_train_sampler = lambda *all: torch.utils.data.SequentialSampler(data)
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=1, num_train_epochs=1, **quiet
    )
    transformers.Trainer(model, arguments, train_dataset=data).train()
else:
    optimizer = model.configure_optimizers()
    run = __import__("trainguard").Run(model, optimizer) if style == "run" else None
    for batch in run.batches(loader) if run else loader:
        model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
exec(os.environ.get("TRAINGUARD_TEST_END", ""))
