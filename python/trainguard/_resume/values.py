"""Plain values are atoms, tensors, arrays and containers of them. This tells when one has changed, gives
the form in which we store it, and puts it back."""

from __future__ import annotations

import collections
import contextlib
import datetime
import enum
import pathlib
from collections.abc import Callable, Container
from typing import Any

import torch

from trainguard._core import ffi
from trainguard._snapshot import frozen
from trainguard._state import placement, states

#: This gives the ids of the tensors, networks and optimizers that the caller keeps by itself.
Kept = Callable[[], Container[int]]
#: A longer container is compared by its members alone, and not by what they hold.
LONG = 1024

_DEEPEST = 8
_LARGEST_READ = 1 << 28  # bytes; more is a data set, and may not even be in memory
_MORE_ATOMS = (
    torch.dtype,
    torch.device,
    torch.Size,
    range,
    pathlib.PurePath,
    datetime.date,
    datetime.timedelta,
)


class NotPlain(Exception):
    pass


def is_atom(value: object) -> bool:
    kind = type(value)
    if states.is_atom(value) or issubclass(kind, _MORE_ATOMS):
        return True
    return issubclass(kind, enum.Enum) and states.is_findable(kind)


def has_numbers(value: Any) -> bool:
    """Whether the value is a tensor or an array whose numbers can be read. Sharding takes a tensor's away."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return states.is_array(value) and not value.dtype.hasobject
    is_usual = value.layout is torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)
    return is_usual and (value.untyped_storage().nbytes() > 0 or not value.numel())


def members(container: Any) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _digest(value: Any) -> object:
    """A tensor's version does not show a change through `.data`, which is how many averages are updated."""
    if states.is_array(value):
        if value.nbytes > _LARGEST_READ:
            return id(value)
        array = value if value.flags.forc else value.copy()
        return array.shape, ffi.tg_job_snapshot_digest(array.ctypes.data, array.nbytes, False)
    storage = value.untyped_storage()
    if storage.nbytes() > _LARGEST_READ and type(value) is not torch.nn.Parameter:
        return states.revision(value)
    return value.shape, value.storage_offset(), frozen.digest(frozen.bytes_of(storage))


def signature(value: Any, kept: Kept, found: list[Any], depth: int = 0) -> object:
    """Return something that changes when the value does, and add its tensors and arrays to `found`. Of any
    other object, and of a tensor that is `kept` elsewhere, only the class counts."""
    if is_atom(value):
        return value
    if has_numbers(value) and id(value) not in kept():
        found.append(value)
        return _digest(value)
    if not states.is_container(value) or depth == _DEEPEST:
        return type(value)
    if len(value) <= LONG:
        return [
            (signature(key, kept, []), signature(each, kept, found, depth + 1))
            for key, each in members(value)
        ]
    items = tuple(value.values() if isinstance(value, dict) else value)
    try:
        return hash(items)
    except TypeError:
        return hash(tuple(map(id, items)))


def stored(value: Any, kept: Kept, found: list[Any], depth: int = 0) -> Any:
    """Return the value without graphs and secrets, and add its tensors and arrays to `found`."""
    if is_atom(value):
        return value
    if has_numbers(value) and id(value) not in kept():
        found.append(value)
        return value.detach() if type(value) is torch.nn.Parameter else states.by_itself(value)
    if not states.is_container(value) or depth == _DEEPEST:
        raise NotPlain
    if not isinstance(value, dict):
        is_flat = set(map(type, value)) <= states.ATOMS
        return (
            value if is_flat else states.like(value, [stored(each, kept, found, depth + 1) for each in value])
        )
    items = {
        stored(key, kept, found, depth + 1): stored(each, kept, found, depth + 1)
        for key, each in members(value)
        if not states.is_secret(key, each)
    }
    factory = getattr(value, "default_factory", None)
    if factory and not (isinstance(factory, type) and states.is_findable(factory)):
        return collections.defaultdict(None, items)  # the restarted script's own has the factory
    return states.like(value, items)


def _copy_into(live: Any, saved: Any) -> bool:
    if type(live) is torch.nn.Parameter and torch.is_tensor(saved):
        live = live.data
    if type(live) is type(saved) and (live.shape, live.dtype) == (saved.shape, saved.dtype):
        with contextlib.suppress(RuntimeError, ValueError):  # it may be read-only
            (live if states.is_array(live) else live.data)[...] = saved
            return True
    return False


def restored(live: Any, saved: Any, in_place: bool) -> Any:
    """Return a copy of `saved`, since a hook may change it before it is put back once more. `live` is what
    the script has in its place. A weight takes the numbers itself, and with `in_place` any tensor does."""
    if is_atom(saved):
        return saved
    if has_numbers(live) and has_numbers(saved):
        if (in_place or type(live) is torch.nn.Parameter) and _copy_into(live, saved):
            return live
    elif type(live) is type(saved) and isinstance(live, dict):
        factory = getattr(live, "default_factory", None) or type(None)
        items = {
            key: restored(live[key] if key in live else factory(), each, in_place)
            for key, each in saved.items()
        }
        return states.like(
            live, {**{key: each for key, each in live.items() if states.is_secret(key, each)}, **items}
        )
    elif type(live) is type(saved) and states.is_container(live):
        firsts = [restored(one, other, in_place) for one, other in zip(live, saved)]
        return states.like(saved, firsts + placement.placed(list(saved)[len(firsts) :]))
    return placement.placed(saved)
