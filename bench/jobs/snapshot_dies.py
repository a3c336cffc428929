"""Attempt N takes a snapshot of the Nth argument's mebibytes, and is killed at once. The next prints how long
it was until its first statement, and how long the snapshot took to load."""

import json
import os
import sys
import time
from pathlib import Path

started = time.time()

import torch  # noqa: E402

from trainguard._core import job  # noqa: E402
from trainguard._snapshot import snapshots  # noqa: E402

attempt, sizes = job.attempt(), sys.argv[1:]
if snapshots.resumes():
    before = time.time()
    state = snapshots.load()
    times = [started - float(Path("death").read_text()), time.time() - before]
    print("result", json.dumps([int(sizes[attempt - 2]), *times]), flush=True)
    job.resumed(job.EXACT)
if attempt <= len(sizes):
    state = [torch.ones((int(sizes[attempt - 1]) << 18) // 192) for _ in range(192)]
    job.step()
    snapshots.take("bench", lambda: state, wait=True)
    Path("death").write_text(repr(time.time()))
    os.kill(os.getpid(), 9)
