"""Reports a step every few milliseconds, without PyTorch, until the file `end` appears.

Usage: stepping.py [FAILURES]. So many attempts first print the variable LAST_WORDS and are killed.
"""

import os
import sys
import time
from pathlib import Path

from faults import kill
from trainguard._core import job

attempt, step = job.attempt(), 0
while not step or not Path("end").exists() or attempt <= int((sys.argv[1:] or [0])[0]):
    step += 1
    job.forward(True)
    job.step()
    if attempt <= int((sys.argv[1:] or [0])[0]) and step == attempt:
        print(os.environ.get("LAST_WORDS", ""), file=sys.stderr, flush=True)
        kill()
    if step == 1:
        Path(f"attempt-{attempt}.ready").touch()
    time.sleep(0.02)
