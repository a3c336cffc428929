"""Die six times, each at a later step: three times before the first save, then a second after a save.

Usage: dies.py CHECKPOINT_MB [CHECKPOINT]. The moment of each death is appended to the file "deaths".
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import torch

WAYS = [lambda: ctypes.string_at(0), os.abort, lambda: os.kill(os.getpid(), signal.SIGKILL)]

deaths = Path("deaths")
# A resume would take these two logs back to the resume point.
if "trainguard._files.ledger" in sys.modules:
    for log_path in (deaths, Path("starts")):
        sys.modules["trainguard._files.ledger"].leave(log_path)
deaths.touch()
life = len(deaths.read_text().split())
model = torch.nn.Linear(8, 8)
model.register_buffer("ballast", torch.ones(250_000 * int(sys.argv[1])))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
first = 0
if len(sys.argv) > 2:
    state = torch.load(sys.argv[2])
    model.load_state_dict(state["model"])
    first = state["step"]

last = 2 * (life + 1)
for step in range(first + 1, last + 1):
    optimizer.zero_grad()
    model(torch.ones(8)).mean().backward()
    optimizer.step()
    if 3 <= life < 6 and step == last - 1:
        torch.save({"model": model.state_dict(), "step": step}, "last.pt")
        time.sleep(1)

if life < 6:
    with deaths.open("a") as log:
        print(time.time(), file=log)
    WAYS[life % 3]()
