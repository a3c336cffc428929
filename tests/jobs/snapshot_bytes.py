"""Snapshots without PyTorch, which takes seconds to start: one tensor whose every byte is the step.

Usage: snapshot_bytes.py STEPS [BYTES]. It runs the Python in the variable TRAINGUARD_TEST_STEP after each
step, that in TRAINGUARD_TEST_SETUP before the first, and that in TRAINGUARD_TEST_END.
python/trainguard/_snapshot/capture.py makes the same calls. Several ranks make each step together, and each
adds 50 times its rank to the byte.
"""

import ctypes
import os
import signal  # noqa: F401
import struct
import sys
import time
import zipfile
from pathlib import Path

from faults import kill, record_step  # noqa: F401
from trainguard._core import distributed, ffi, job
from trainguard._files import ledger
from trainguard._saves import saves
from trainguard._snapshot import snapshots

rank, ranks = distributed.rank(), distributed.ranks()
steps, size = int(sys.argv[1]), int((sys.argv[2:] or [4096])[0])
attempt, library = job.attempt(), ctypes.CDLL(ffi.PATH)
library.tg_job_snapshot_open.restype = library.tg_job_snapshot_read.restype = ctypes.c_void_p
library.tg_job_snapshot_storage.restype = ctypes.c_void_p
PICKLE = (
    b"\x80\x02}X\x06\0\0\0weightctorch._utils\n_rebuild_tensor_v2\n((X\x07\0\0\0storagectorch\nFloatStorage\n"
    b"X\x01\0\0\x000X\x03\0\0\0cpuJ%btQK\0J%b\x85K\x01\x85\x89NtRs." % ((struct.pack("<i", size // 4),) * 2)
)
NAN = 0xFF


def take(byte, midway=lambda: None):
    weight = ctypes.create_string_buffer(bytes([byte]) * size, size)
    source = (ctypes.c_uint64 * 4)(ctypes.addressof(weight), size, 3, 0)
    assert library.tg_job_snapshot_start(0)
    ledger.mark("bytes")
    way = library.tg_job_snapshot_begin(b"bytes", PICKLE, ctypes.c_uint64(len(PICKLE)), source, 1)
    midway()
    if way == 2:
        copied = library.tg_job_snapshot_write(weight, ctypes.c_uint64(size))
    else:
        copied = way and library.tg_job_snapshot_copy(1)
    library.tg_job_snapshot_end(copied, 1)


def load():
    if library.tg_job_snapshot_open(0, ctypes.byref(ctypes.c_uint64())):
        where, content = (
            "memory",
            ctypes.string_at(library.tg_job_snapshot_read(0, 0, ctypes.c_uint64(size)), size),
        )
    else:
        with zipfile.ZipFile(job.resume_part()) as file:
            where, content = "disk", file.read("archive/data/0")
    library.tg_job_snapshot_close()
    assert content == bytes([job.resume_step() % 100 + 50 * rank]) * size
    os.write(1, f"loaded step {job.resume_step()} from {where}\n".encode())


def save(name, text):
    saves.write_bytes(name, text.encode())


def wait_for(name):
    Path(f"{name}.waiting").touch()
    while not Path(name).exists():
        time.sleep(0.01)


def meet():
    Path(f"met-{attempt}-{step}-{rank}").touch()
    while not all(Path(f"met-{attempt}-{step}-{other}").exists() for other in range(ranks)):
        time.sleep(0.002)


def on_disk():
    """The steps of the snapshots in the store."""
    steps = []
    for record in Path(job.run_folder()).glob("generations/*/record"):
        try:
            words = record.read_text().split()
        except OSError:  # it has just been dropped
            continue
        if "snapshot" in words and "end" in words:
            steps.append(int(words[words.index("step") + 1]))
    return sorted(steps)


def wait_until_written(step):
    while step not in on_disk():
        time.sleep(0.01)


step = max(0, job.resume_step())
exec(os.environ.get("TRAINGUARD_TEST_SETUP", ""))
if snapshots.resumes():
    load()
if step:
    ledger.rewind(job.resume_label(), rejoins=True)
    job.resumed(job.EXACT)
while step < steps:
    step += 1
    byte = step % 100 + 50 * rank
    if ranks > 1:
        meet()
    job.forward(True)
    job.step()
    record_step(".", step)
    exec(os.environ.get("TRAINGUARD_TEST_STEP", ""))
    if snapshots.due():
        take(byte)
snapshots.stop()
exec(os.environ.get("TRAINGUARD_TEST_END", ""))
