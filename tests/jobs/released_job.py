"""The job that made tests/fixtures/resume-0.1, under trainguard 0.1: released_job.py loop|lightning [FIXTURE]

With FIXTURE, its first attempt only leaves that behind, as the attempt of version 0.1 did.
"""

import shutil
import sys
from pathlib import Path

import torch

import faults


def plant(fixture):
    from trainguard._core import job
    from trainguard._snapshot import snapshots

    if (fixture / "adapters").exists():
        shutil.copytree(fixture / "adapters", Path(job.run_folder(), "adapters"), dirs_exist_ok=True)
    label, step = (fixture / "resume-point.txt").read_text().split()
    job.set_step(int(step))
    assert snapshots.take(label, lambda: torch.load(fixture / "snapshot.pt", weights_only=False), wait=True)
    faults.kill()


def loop():
    import trainguard

    optimizer = torch.optim.Adam(network.parameters(), 0.1)
    run = trainguard.Run(network, optimizer, step=0)
    for _ in run.epochs(3):
        for batch in run.batches(loader):
            optimizer.zero_grad()
            network(batch).square().mean().backward()
            optimizer.step()
            run.step += 1
            faults.record_step(".", run.step)


def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, first):
            super().__init__()
            self.network, self.first = network, first

        def training_step(self, batch):
            return self.network(batch).square().mean()

        def on_train_batch_end(self, *_):
            faults.record_step(".", self.first + self.global_step)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    for first, epochs in ((0, 1), (4, 2)):
        options = {"default_root_dir": "out", "accelerator": "cpu", "enable_model_summary": False}
        lightning.Trainer(max_epochs=epochs, **options, **quiet).fit(Model(first), loader)


if __name__ == "__main__":
    if sys.argv[2:] and not Path("planted").exists():
        Path("planted").touch()
        plant(Path(sys.argv[2], sys.argv[1]))
    torch.manual_seed(0), torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(torch.randn(8, 2), 2, shuffle=True)
    network = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(2, 1))
    {"loop": loop, "lightning": lightning}[sys.argv[1]]()
    print(*torch.nn.utils.parameters_to_vector(network.parameters()).tolist())
