"""One rank of a job that steps in unison, without PyTorch. Usage: lockstep.py [STEPS]

RANK and WORLD_SIZE say which. The ranks meet over a socket in the working folder, and rank 0 saves every 5
steps through trainguard.h. Each logs its steps in rank-N/steps.log, and runs the Python in
TRAINGUARD_TEST_STEP after each. With PATIENT set, a rank that has lost a peer waits for ever, as it would
under NCCL.
"""

import ctypes
import fcntl
import os
import socket
import sys
import threading
import time
from pathlib import Path

from faults import deadlock, record_step, segfault  # noqa: F401

library = ctypes.CDLL(os.environ["TRAINGUARD_LIBRARY"])
library.tg_train_resume_point.restype = library.tg_train_save_path.restype = ctypes.c_char_p
library.tg_train_save_begin.restype = ctypes.c_void_p
rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
attempt = int(os.environ["TRAINGUARD_ATTEMPT"])


def meet():
    own = socket.socket(socket.AF_UNIX)
    if rank == 0:
        own.bind(f"meeting-{attempt}")
        own.listen()
        return [own.accept()[0] for _ in range(1, world_size)]
    while own.connect_ex(f"meeting-{attempt}"):
        time.sleep(0.02)
    return [own]


def barrier():
    try:
        if rank:
            peers[0].send(b".")
        met = all(peer.recv(1) for peer in peers) and (rank or all(peer.send(b".") for peer in peers))
    except ConnectionError:
        met = False
    if not met and os.environ.get("PATIENT"):
        threading.Event().wait()
    if not met:
        raise RuntimeError("[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.1]:4711")


def save():
    saving = ctypes.c_void_p(library.tg_train_save_begin(b"last.ckpt"))
    Path(os.fsdecode(library.tg_train_save_path(saving))).write_text(str(step))
    assert library.tg_train_save_commit(saving) == 0


def await_file(name):
    """In a timed sleep, which is never taken for a hang."""
    Path(f"at-{name}-{rank}").touch()
    while not Path(name).exists():
        time.sleep(0.05)


folder = Path(f"rank-{rank}")
folder.mkdir(exist_ok=True)
only_one = os.open(folder / "lock", os.O_CREAT | os.O_WRONLY)
fcntl.flock(only_one, fcntl.LOCK_EX | fcntl.LOCK_NB)
checkpoint = library.tg_train_resume_point()
step = int(Path(os.fsdecode(checkpoint)).read_text()) if checkpoint else 0
peers = meet()
while step < int((sys.argv[1:] or [20])[0]):
    barrier()
    step += 1
    library.tg_train_step(ctypes.c_int64(step))
    record_step(folder, step)
    if step % 5 == 0:
        if rank == 0:
            save()
        barrier()
    exec(os.environ.get("TRAINGUARD_TEST_STEP", ""))
