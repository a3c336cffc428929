"""Load a snapshot from memory or from its file, with the storages that it keeps elsewhere."""

from __future__ import annotations

import ctypes
import functools
import io
import os
import pickle
import re
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from trainguard._core import ffi
from trainguard._snapshot import frozen, pickling, replicas, views
from trainguard._state import placement

_DTYPES = {kind: dtype for dtype, kind in views.STORAGE_TYPES.items()}
_FROZEN: placement.StandIns = {("torch", "load"): frozen.load}


class _Opened:
    """The resume point's memory stays mapped for as long as this lives."""

    def __init__(self) -> None:
        weakref.finalize(self, ffi.tg_job_snapshot_close)

    def read_pickle(self, of_first: bool) -> bytes:
        size = ctypes.c_uint64()
        address = ffi.tg_job_snapshot_open(of_first, ctypes.byref(size))
        return ctypes.string_at(address, size.value) if address else b""


def _rebuild(storage: Any, offset: int, shape: Any, stride: Any, learns: bool, hooks: Any, *rest: Any) -> Any:
    """PyTorch's own spends most of its time on looking for a fake tensor mode."""
    if hooks is not None:  # not one of our plain tensors
        return torch._utils._rebuild_tensor_v2(storage, offset, shape, stride, learns, hooks, *rest)
    return torch._utils._rebuild_tensor(storage, offset, shape, stride).requires_grad_(learns)


def _unpickle(
    pickled: bytes, of_first: bool, device: Any, lender: object, stand_ins: placement.StandIns
) -> Any:
    """Load the snapshot that is open in memory, as torch.load would load its file. With a `lender`, the
    host's tensors are views of that memory, and keep the lender alive."""
    restore_location = torch.serialization._get_restore_location(device)
    loaded: dict[str, Any] = {}

    @functools.cache
    def target(location: Any) -> Any:
        return restore_location(torch.UntypedStorage(0), str(location)).device

    def rebuild_wrapper(*parts: Any) -> Any:
        """A tensor that wraps others, as a DTensor does, names its device itself."""
        return torch._utils._rebuild_wrapper_subclass(*parts[:6], target(parts[6]), *parts[7:])

    ours = {
        ("torch._utils", "_rebuild_tensor_v2"): _rebuild,
        ("torch._utils", "_rebuild_wrapper_subclass"): rebuild_wrapper,
        **stand_ins,
    }

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return ours.get((module, name)) or super().find_class(module, name)

        def persistent_load(self, reference: Any) -> Any:
            _, kind, key, location, count = reference
            if key not in loaded:
                dtype = _DTYPES.get(kind, torch.uint8)
                size = count * dtype.itemsize
                if not (address := ffi.tg_job_snapshot_read(of_first, int(key), size)):
                    raise pickle.UnpicklingError(f"storage {key} does not have {size} bytes")
                if target(location).type != "cpu":
                    storage = restore_location(pickling.storage_at(address, size), location)
                elif lender:
                    storage = pickling.storage_at(address, size, lender)
                else:
                    storage = torch.UntypedStorage(size)
                    ffi.tg_job_snapshot_restore(storage.data_ptr(), address, size)
                    placement.note_home(storage, location)
                loaded[key] = torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)
            return loaded[key]

    state = Unpickler(io.BytesIO(pickled)).load()
    loaded.clear()  # the class is in a cycle
    ours.clear()
    lender = None
    torch._utils._validate_loaded_sparse_tensors()
    return state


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
    if not (pickled := opened.read_pickle(False)):
        return None
    return _load(
        lambda stand_ins: _unpickle(pickled, False, device, opened if borrows else None, stand_ins),
        lambda: _unpickle(opened.read_pickle(True), True, "cpu", opened, _FROZEN),
        borrows,
    )
