"""Generations under the real supervisor."""

import sys
from pathlib import Path

import pytest

from support import kept_files, status, trainguard

pytestmark = pytest.mark.windows

# Saves in place every 5 steps. The first time, it poisons a save and then dies in the next.
JOB = """
import faults, sys, torch

torch.manual_seed(0)
model = torch.nn.Linear(50, 50)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
start = 0
if len(sys.argv) > 1:
    saved = torch.load(sys.argv[1])
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    start = saved["step"]
print("from", start, flush=True)
for step in range(start + 1, 31):
    optimizer.zero_grad()
    model(torch.ones(50)).square().mean().backward()
    optimizer.step()
    if step == 20 and not start:
        model.weight.data[0, 0] = float("nan")
    if step % 5 == 0:
        with open("last.pt", "wb") as file:
            if step == 25 and not start:
                faults.segfault()
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, file)
print("finite", bool(model.weight.isfinite().all()))
"""


@pytest.mark.slow
def test_a_job_that_poisons_one_save_and_dies_in_the_next_goes_on_from_the_one_before():
    Path("job.py").write_text(JOB)
    done = trainguard("run", "--dir", "run", "--resume-with", "{checkpoint}", "--", sys.executable, "job.py")
    assert (done.returncode, done.stdout) == (0, "from 0\nfrom 15\nfinite True\n"), done.stderr
    assert "not the newest checkpoint: last.pt of step 20 has new NaNs" in done.stderr
    assert status("run")["attempts"][1]["resumed_from_step"] == 15
    assert "damaged.last.pt.aside" in kept_files("run") and not list(Path().glob("*.aside"))
    assert not list(Path("run/generations").glob("*/*"))


# It dies in its second write, once the store has a copy of the first.
PROGRAM = """
if [ -n "$1" ]; then cat "$1"; exit; fi
echo "the first state, whole" > sync
until ls run/generations/*/checks > /dev/null 2>&1; do sleep 0.1; done
exec > sync
printf "the sec"
kill -SEGV $$
"""


@pytest.mark.posix
def test_a_program_that_we_cannot_hook_gets_its_last_whole_file():
    Path("program.sh").write_text(PROGRAM)
    options = ["--dir", "run", "--checkpoint", "sync", "--resume-with", "{checkpoint}"]
    done = trainguard("run", *options, "--", "sh", "program.sh")
    assert (done.returncode, done.stdout) == (0, "the first state, whole\n"), done.stderr
    assert kept_files("run")["doubtful.sync.aside"].read_text() == "the sec"
