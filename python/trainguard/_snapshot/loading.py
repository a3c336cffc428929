"""Load a snapshot from memory or from its file, with the storages that it keeps elsewhere."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainguard._core import ffi
from trainguard._snapshot import frozen, pickling, replicas
from trainguard._state import placement

_FROZEN: placement.StandIns = {("torch", "load"): frozen.load}


class _Opened:
    """The resume point's memory stays mapped for as long as this lives."""

    def __init__(self) -> None:
        weakref.finalize(self, ffi.tg_job_snapshot_close)

    def pickle(self, of_first: bool) -> bytes:
        size = ctypes.c_uint64()
        address = ffi.tg_job_snapshot_open(of_first, ctypes.byref(size))
        return ctypes.string_at(address, size.value) if address else b""


def _load(own: Callable[[placement.StandIns], Any], first: Callable[[], Any], borrows: bool) -> Any:
    """`own` loads this rank's part, and `first` views of rank 0's."""
    first = functools.cache(first)
    stand_ins = dict(_FROZEN)
    stand_ins[replicas.__name__, "load"] = lambda place, home: replicas.take(first(), place, home, borrows)
    try:
        state = own(stand_ins)
    finally:
        stand_ins.clear()  # an unpickler's class is in a cycle, and would keep the memory mapped
    listed = state.pop(replicas.KEY, None) if type(state) is dict else None
    if listed and not listed[1] and first()[replicas.KEY][0] != listed[0]:
        raise ValueError("rank 0's part of the snapshot does not go with this rank's")
    return state


def from_file(path: str | os.PathLike[str], device: Any) -> Any:
    first = str(Path(path).with_name(re.sub(r"-\d+\.pt$", ".pt", Path(path).name)))
    return _load(
        lambda stand_ins: placement.load(path, device, stand_ins),
        lambda: placement.load(first, "cpu", _FROZEN, mmap=True),
        borrows=False,
    )


def from_memory(device: Any, borrows: bool) -> Any:
    """Return None if the resume point is to be read from its file."""
    opened = _Opened()
    if not (pickled := opened.pickle(False)):
        return None
    return _load(
        lambda stand_ins: pickling.unpickle(pickled, False, device, opened if borrows else None, stand_ins),
        lambda: pickling.unpickle(opened.pickle(True), True, "cpu", opened, _FROZEN),
        borrows,
    )
