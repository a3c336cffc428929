"""Light stand-ins for ranks, which drive the real layer. They step, and wait in a collective once a file
named `silence` exists, while rank 0 sleeps."""

import os
import subprocess
import sys
import threading
import time

COUNT, STEP_SECONDS = int(sys.argv[1]), 0.1

if "RANK" not in os.environ:
    variables = ({**os.environ, "RANK": str(rank), "WORLD_SIZE": str(COUNT)} for rank in range(COUNT))
    for process in [subprocess.Popen([sys.executable, *sys.argv], env=each) for each in variables]:
        process.wait()
    sys.exit()

from trainguard._core import job  # noqa: E402

c10d = {}
exec(compile("def barrier(lock): lock.acquire()", "torch/distributed/distributed_c10d.py", "exec"), c10d)
held = threading.Lock()
held.acquire()
for _ in range(7):  # as a process group has
    threading.Thread(target=held.acquire, daemon=True).start()


def train(depth):
    """Under as many frames as a framework's loop has."""
    if depth:
        return train(depth - 1)
    backward = job.builtin("backward")
    print("ready", flush=True)
    while not os.path.exists("silence"):
        time.sleep(STEP_SECONDS - time.monotonic() % STEP_SECONDS)
        job.forward(1)
        backward()
        job.set_step(int(time.monotonic() / STEP_SECONDS))
        job.step()
    return time.sleep(3600) if os.environ["RANK"] == "0" else c10d["barrier"](held)


train(25)
