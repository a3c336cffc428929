"""Stands in for a training loop without PyTorch, and makes up its steps' records: recorded.py STEPS KILL_AT

It saves every 10 steps, and its first attempt dies after step KILL_AT. RATE is an expression for its learning
rate, and LOSS for its loss, of `step` and of `made`, which counts this process's steps. With OURS, its resume
points are ours, as an adapter's are.
"""

import os
import sys
from pathlib import Path

from faults import kill, record_step
from trainguard._core import ffi, job
from trainguard._saves import saves
from trainguard._steps import probe

steps, kill_at = map(int, sys.argv[1:])
ours, done = "OURS" in os.environ, 0
if Path("last.txt").exists():
    done = int(Path("last.txt").read_text())
    if ours:
        job.resumed(job.EXACT)

for made, step in enumerate(range(done + 1, steps + 1), 1):
    job.step()
    values = {"step": step, "made": made}
    record = probe.Record(step, flags=ffi.TG_STEP_NEW_OPTIMIZER * (made == 1))
    record.loss = float(eval(os.environ.get("LOSS", "1 / step"), values))
    record.rate = eval(os.environ.get("RATE", "0.1"), values)
    record.weights, record.settings = step, int(record.rate * 1e6)
    record.send()
    if made == 1:
        ffi.tg_job_probe(b"", 0, step, 0)
    record_step(".", step)
    if step % 10 == 0:
        with saves.generation("recorded" * ours) as generation:
            Path("last.txt").write_text(str(step))
            generation.keep(os.path.abspath("last.txt"))
    if step == kill_at and job.attempt() == 1:
        kill()
