"""Snapshots: the training state, copied into memory that the supervisor owns (docs/snapshots.md).

    if _snapshot.resumes() and _library.resume_label() == label:
        restore(_snapshot.load())
        _library.resumed(_library.EXACT)  # before the first step
    for batch in batches:
        ...
        if _snapshot.due():
            _snapshot.take(label, get_state)
    _snapshot.stop()

A snapshot is a resume point at the job's step (`_library.get_step`), where the next attempt's count starts.
Of a snapshot and an adapter's generation the later one is chosen, and either ranks above the job's own files.
Only `load` raises. Call all of these from the thread that trains.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def due() -> bool:
    """Whether to take one now: by the pace, or on notice. Costs under a microsecond.

    Ask at every point that the loop could resume from. From the first call until `stop`, a stop signal waits
    for a snapshot. Always false with snapshots off, with several ranks, and in loader workers.
    """
    return False


def take(label: str, state: Callable[[], object], wait: bool = False) -> bool:
    """Copy what `state` returns: any value that `torch.save` takes. False if this turn is skipped.

    `state` should return the live tensors, as `state_dict` does, and no copies. They may change as soon as
    this returns, except for an optimizer's own state on a GPU: see `join`. `label` has at most 127 bytes.
    With `wait`, it is taken whether due or not, and is complete on return.
    """
    return False


def join() -> None:
    """Wait until a GPU has copied its optimizers' state. `optimizer.step` and `take` do this by themselves."""


def stop() -> None:
    """The loop has ended, so a stop signal has nothing to wait for. The next `due` undoes this."""


def resumes() -> bool:
    """Whether this attempt's resume point is a snapshot. `_library.resume_label` says whose."""
    return False


def load(device: Any = None) -> Any:
    """The state that this attempt resumes from, in new tensors. `device` is as `torch.load`'s map_location.

    Call it before the attempt's first `take`. Never open `_library.resume_checkpoint` instead: that file may
    still be on its way to the disk.
    """
    raise FileNotFoundError("this attempt does not resume from a snapshot")
