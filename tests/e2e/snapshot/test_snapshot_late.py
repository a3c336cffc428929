"""Trained tensors on the host are copied while the job goes on. A copy that the job spoils never counts."""

import os
import platform
import sys
from pathlib import Path

import pytest

from support import first_steps, status, trainguard
from support.snapshots import bytes_job, hooks, loads

KERNEL = tuple(map(int, platform.release().split(".")[:2])) if os.name == "posix" else ()
pytestmark = [
    pytest.mark.posix,
    pytest.mark.skipif(KERNEL < (6, 7) or (os.cpu_count() or 1) < 2, reason="needs Linux 6.7 and two cores"),
]

SIZE = 128 << 20
# `snap` leaves a snapshot under way. A step takes so long that all of it can be copied late.
SETUP = """
    import mmap
    def snap():
        global memory
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        memory.write(bytes([byte]) * size)
        source = (ctypes.c_uint64 * 4)(ctypes.addressof(ctypes.c_char.from_buffer(memory)), size, 3, 0)
        while True:
            snapshots.due(), time.sleep(0.1), snapshots.due()
            ffi.tg_job_snapshot_start(0)
            ledger.mark("bytes")
            if ffi.tg_job_snapshot_begin(b"bytes", PICKLE, len(PICKLE), source, 1):
                return ffi.tg_job_snapshot_copy(1) and ffi.tg_job_snapshot_is_copying()
            ffi.tg_job_snapshot_end(False, 1)
    take = lambda byte: None
"""


def run(code):
    done = trainguard("run", "--", *bytes_job(2, SIZE), env=hooks(code, SETUP))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_late_copy_counts_as_soon_as_it_is_complete():
    output = run("""
        if attempt == 1:
            print(snap(), flush=True)
            while ffi.tg_job_snapshot_is_copying():
                time.sleep(0.01)
            kill()
    """)
    assert (output.split()[0], loads(output)) == ("1", ["step 1 from memory"])


@pytest.mark.parametrize(
    "spoil",
    [
        "memory[-5000] = 9",
        "open('/dev/zero', 'rb', 0).readinto(memoryview(memory)[-8192:])",
        "memory.madvise(mmap.MADV_DONTNEED, size - 8192, 8192)",
        "memory.resize(size - 8192)",
    ],
    ids=["store", "system call", "emptied", "unmapped"],
)
def test_a_copy_that_the_job_has_spoilt_does_not_count_and_the_next_is_not_late(spoil):
    output = run(f"""
        if attempt == 1:
            is_late = snap()
            {spoil}
            print(is_late, ffi.tg_job_snapshot_end(True, 1), flush=True)
            step == 2 and kill()
    """)
    assert (output.splitlines()[:2], loads(output)) == (["1 0", "0 1"], ["step 2 from memory"])


CLAMPS = """if True:
    import hashlib, time, torch
    from faults import kill, record_step
    from trainguard._core import job
    from trainguard._steps import progress
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = torch.nn.Linear(1024, 2048)
    optimizer, first_late = torch.optim.Adam(model.parameters()), None
    for step in range(1, 10**4):
        first_late = first_late or (step if progress.joining else None)
        if first_late and step > first_late:
            model.weight.data[-9].mul_(0.5)
        model(torch.randn(1024)).square().mean().backward()
        time.sleep(0.1)
        optimizer.step()
        optimizer.zero_grad()
        record_step(".", step)
        if first_late and step == first_late + 40:
            print("final weights", hashlib.sha256(model.weight.detach().numpy()).hexdigest(), flush=True)
            job.attempt() == 1 and kill()
            break
"""


@pytest.mark.slow
def test_a_loop_that_changes_its_weights_unseen_during_a_late_copy_resumes_exactly():
    Path("job.py").write_text(CLAMPS)
    done = trainguard("run", "--", sys.executable, "job.py")
    first, second = done.stdout.splitlines()
    assert first == second and status()["attempts"][1]["resume"] == "exact", done.stderr
    assert first_steps(".")[1] == status()["attempts"][1]["resumed_from_step"] + 1 > 1
