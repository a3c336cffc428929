"""Snapshots: the training state, copied into memory that the supervisor owns (docs/reference/resuming.md).

    if snapshots.resumes() and job.resume_label() == label:
        restore(snapshots.load())
        job.resumed(job.EXACT)  # before the first step
    for batch in batches:
        ...
        if snapshots.due():
            snapshots.take(label, get_state)
    snapshots.stop()

A snapshot is a resume point at the job's step (`job.get_step`), where the next attempt's count starts.
Of a snapshot and an adapter's generation the later one is chosen, and either ranks above the job's own files.
Only `load` raises. Call all of these from the thread that trains.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from trainguard._core import distributed, ffi, job
from trainguard._steps import progress

_due = job.builtin("snapshot_due")
progress.takes_snapshots = True


@functools.cache
def _takes_any() -> bool:
    if not ffi.tg_job_snapshot_is_on():
        return False
    if is_apart := distributed.is_apart():
        job.notice(f"this job takes no snapshots, and resumes from its checkpoints: {distributed.APART}")
    return not is_apart


def due() -> bool:
    """Whether to take one now: by the pace, or on notice. Costs under a microsecond.

    Ask at every point that the loop could resume from. From the first call until `stop`, a stop signal waits
    for a snapshot. Always false with snapshots off, and in loader workers. Several ranks must all ask at the
    same points, and each takes its own part.
    """
    if progress.joining:
        progress.joining(False)
    return _takes_any() and _due()


def take(label: str, state: Callable[[], object], wait: bool = False) -> bool:
    """Copy what `state` returns: any value that `torch.save` takes. False if this snapshot is skipped.

    `state` should return the live tensors, as `state_dict` does, and no copies. They may change as soon as
    this returns, except for an optimizer's own state on a GPU: see `join`. `label` has at most 127 bytes.
    With `wait`, it is taken whether due or not, and is complete on return; by several ranks, one that is not
    due is taken after the next step instead.
    """
    join()
    capture = None
    if _takes_any() and not progress.joining:
        with job.guarded("take a snapshot"):
            from trainguard._snapshot.capture import Capture

            capture = Capture()
    return capture is not None and capture.take(label, state, wait)


def join() -> None:
    """Wait until a GPU has copied its optimizers' state. `optimizer.step` and `take` do this unasked."""
    if progress.joining:
        progress.joining(True)


def stop() -> None:
    """The loop has ended, so a stop signal has nothing to wait for. The next `due` undoes this."""
    join()
    ffi.tg_job_snapshot_stop()


def keep_last(path: str | os.PathLike[str]) -> bool:
    """Write the newest complete snapshot that this process took to `path`, as `torch.save` would.

    False if it took none, or if the disk cannot spare the room. A rank that has had to skip a snapshot keeps
    one of an earlier step than the others do.
    """
    join()
    return bool(ffi.tg_job_snapshot_keep_last(os.fsencode(path)))


def resumes() -> bool:
    """Whether this attempt's resume point is a snapshot. `job.resume_label` says whose."""
    return bool(ffi.tg_job_snapshot_resumes())


def load(device: Any = None, borrows: bool = False) -> Any:
    """The state that this attempt resumes from, in new tensors. `device` is as `torch.load`'s map_location.
    A caller that `borrows` may get views of the snapshot instead. It only reads them, and drops them before
    the first `take`.

    Call it before the attempt's first `take`. Never open `job.resume_checkpoint` instead: that file may
    still be on its way to the disk.
    """
    if not resumes():
        raise FileNotFoundError("this attempt does not resume from a snapshot")
    then, now = distributed.resume_ranks(), distributed.ranks()
    if then != now:
        raise ValueError(f"the number of ranks has changed from {then} to {now}, and each has its own part")
    from trainguard._snapshot import loading

    state = loading.from_memory(device, borrows)
    return loading.from_file(job.resume_part(), device) if state is None else state
