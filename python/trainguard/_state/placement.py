"""Load a state onto the host, and send to a device only what the job is to keep there.

A model may fill its device, so a second copy of its weights or its optimizer must never go there. Those are
copied from the host into the job's own tensors. For any other value, `placed` knows where it came from.
"""

from __future__ import annotations

import io
import os
import pickle
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

# By a storage's address, which the weak reference keeps from being reused: the device that it was saved from.
_homes: dict[int, tuple[object, str]] = {}


#: The functions to call in place of those that a pickle names, by their module and name.
StandIns = Mapping[tuple[str, str], Callable[..., Any]]


def weak_reference(storage: Any) -> Any:
    """PyTorch's own way to free one needs a module that Python may have cleared at its exit."""
    reference: Any = StorageWeakRef(storage)
    reference._free_weak_ref = torch.UntypedStorage._free_weak_ref
    return reference


def note_home(storage: Any, location: str) -> None:
    if location != "cpu":
        _homes[storage._cdata] = weak_reference(storage), location


def has_home(tensor: torch.Tensor) -> bool:
    """Whether the tensor was saved from a device."""
    return tensor.untyped_storage()._cdata in _homes


def forget_homes() -> None:
    """What has been loaded stays on the host, as another rank's tensors must."""
    _homes.clear()


class _Unpickler(pickle.Unpickler):
    def load(self) -> Any:
        load_storage = self.persistent_load  # torch.load has put its own here

        def persistent_load(reference: Any) -> Any:
            storage = load_storage(reference)
            note_home(storage._untyped_storage, reference[3])
            return storage

        self.persistent_load = persistent_load  # type: ignore[method-assign]
        return super().load()


def load(
    path: str | os.PathLike[str], device: Any, stand_ins: StandIns | None = None, mmap: bool = False
) -> Any:
    """The job wrote this file itself, so it is trusted as far as the job's own checkpoint is."""

    class Unpickler(_Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return (stand_ins or {}).get((module, name)) or super().find_class(module, name)

    module = types.SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=pickle.load)
    return torch.load(path, map_location=device, pickle_module=module, weights_only=False, mmap=mmap)


def _sent_home(storage: Any) -> Any:
    if storage._cdata in _homes and storage.device.type == "cpu":
        return torch.serialization.default_restore_location(storage, _homes[storage._cdata][1])
    return storage.clone()


def placed(value: Any, stays: Callable[[Any], bool] = lambda part: False) -> Any:
    """Return a deep copy with each tensor on the device that it was saved from. A part that `stays` is shared
    with the original instead."""
    parts: list[Any] = []
    storages: dict[int, Any] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, (torch.TypedStorage, torch.UntypedStorage)):
                storage = getattr(part, "_untyped_storage", part)
                if storage._cdata not in storages:
                    storages[storage._cdata] = _sent_home(storage)
                dtype = getattr(part, "dtype", torch.uint8)
                part = torch.TypedStorage(wrap_storage=storages[storage._cdata], dtype=dtype, _internal=True)
            elif torch.is_tensor(part) and hasattr(part, "device_mesh"):  # a DTensor names its device itself
                part = part.to(part.device_mesh.device_type, copy=True)
            elif not stays(part):
                return None
            parts.append(part)
            return len(parts) - 1

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return parts[index]

    file = io.BytesIO()
    try:
        Packer(file, pickle.HIGHEST_PROTOCOL).dump(value)
        return Unpacker(io.BytesIO(file.getvalue())).load()
    finally:  # the classes are in cycles
        parts.clear()
        storages.clear()


def copied_into(live: Any, saved: Any) -> Any:
    """Return `saved`, but with each tensor of `live` that can take its numbers in the place of its own."""
    sources: dict[int, object] = {}  # one live tensor may stand in several places that have since parted

    def merge(live: Any, saved: Any) -> Any:
        if torch.is_tensor(live) and torch.is_tensor(saved):
            fits = (live.shape, live.dtype) == (saved.shape, saved.dtype)
            if (
                fits
                and live.layout == saved.layout == torch.strided
                and sources.setdefault(id(live), saved) is saved
            ):
                live.detach().copy_(saved)
                return live
        elif isinstance(live, dict) and type(saved) is dict:
            return {key: merge(live.get(key), value) for key, value in saved.items()}
        elif type(live) is type(saved) and type(saved) in (list, tuple) and len(live) == len(saved):
            return type(saved)(map(merge, live, saved))
        return saved

    try:
        return merge(live, saved)
    finally:
        sources.clear()
