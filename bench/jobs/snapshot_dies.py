"""Attempt N takes a snapshot of the Nth argument's mebibytes, and is killed at once. The next prints how long
it was until its first statement, and how long the snapshot took to load."""

import json
import os
import sys
import time
from pathlib import Path

started = time.time()

import torch  # noqa: E402

from trainguard import _library, _snapshot  # noqa: E402

attempt, sizes = _library.attempt(), sys.argv[1:]
if _snapshot.resumes():
    before = time.time()
    state = _snapshot.load()
    times = [started - float(Path("death").read_text()), time.time() - before]
    print("result", json.dumps([int(sizes[attempt - 2]), *times]), flush=True)
    _library.resumed(_library.EXACT)
if attempt <= len(sizes):
    state = [torch.ones((int(sizes[attempt - 1]) << 18) // 192) for _ in range(192)]
    _library.step()
    _snapshot.take("bench", lambda: state, wait=True)
    Path("death").write_text(repr(time.time()))
    os.kill(os.getpid(), 9)
