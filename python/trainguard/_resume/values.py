"""The values of attributes: when one has changed, the form in which we store it, and how it is put back.

Atoms, tensors, arrays and containers are stored as they are. A holder (holders.py) is stored as its key. Any
other object stays behind, and the restarted script must have made one like it in the same place.
"""

from __future__ import annotations

import collections
import datetime
import enum
import functools
import itertools
import pathlib
import types
import zlib
from collections.abc import Callable, Container, Mapping
from typing import Any

import torch

from trainguard._core import ffi, packages
from trainguard._snapshot import frozen
from trainguard._state import placement, states

#: This gives the ids of the tensors, networks and optimizers that the caller keeps by itself.
Kept = Callable[[], Container[int]]
#: A longer container is compared by its members alone, and not by what they hold.
LONG = 1024
#: A container of these kinds can be filled anew.
MUTABLE = (dict, list, set, collections.deque)

# A dict with one of these keys stands for a holder, for an object that has stayed behind, or for a container
# of the script's own class.
_HOLDER, _ALIKE, _FILLING = "trainguard holder", "trainguard alike", "trainguard filling"
_DEEPEST, _SHORT = 8, 16
_LARGEST_READ = 1 << 28  # bytes; more is a data set, and may not even be in memory
_MORE_ATOMS = (torch.dtype, torch.device, torch.Size, range, pathlib.PurePath)
_MORE_ATOMS += (datetime.date, datetime.timedelta)  # type: ignore[assignment]
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)


class Missing(Exception):
    """The restarted script lacks an object that a stored value needs."""


def is_atom(value: Any) -> bool:
    kind = type(value)
    if states.is_atom(value) or issubclass(kind, _MORE_ATOMS):
        return True
    if issubclass(kind, enum.Enum):
        return states.is_findable(kind)
    return kind is types.FunctionType and states.is_findable(value)


def is_container(value: object) -> bool:
    """A library's own kind of container may refuse changes. Lightning's has the hyperparameters."""
    kind = type(value)
    if states.is_container(value):
        return True
    return issubclass(kind, MUTABLE) and (
        kind.__name__ == "AttributeDict" or not packages.is_trusted(kind.__module__)
    )


def has_numbers(value: Any) -> bool:
    """Whether the value is a tensor or an array whose numbers can be read. Sharding takes a tensor's away."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return states.is_array(value) and not value.dtype.hasobject
    is_usual = value.layout is torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)
    return is_usual and (value.untyped_storage().nbytes() > 0 or not value.numel())


def members(container: Any) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def is_flat(container: Any) -> bool:
    inner = itertools.chain(container, container.values()) if isinstance(container, dict) else container
    return set(map(type, inner)) <= states.ATOMS


def is_constant(value: Any) -> bool:
    return is_atom(value) or (type(value) is tuple and all(map(is_constant, value)))


def _has_own_factory(container: Any) -> bool:
    factory = container.default_factory if type(container) is collections.defaultdict else None
    return bool(factory) and not (isinstance(factory, type) and states.is_findable(factory))


def _is_only_members(container: Any) -> bool:
    """Whether an empty one can be made without its class's arguments."""
    has_more = getattr(container, "__dict__", None) or isinstance(
        container, (collections.defaultdict, collections.deque)
    )
    return not has_more and states.is_findable(type(container))


class Look:
    """One look at a script's values, during which none changes."""

    def __init__(self, kept: Kept) -> None:
        self.kept = functools.cache(kept)
        self.keys: dict[int, str] = {}  # of the holders, by their ids
        self.digests: dict[int, int] = {}  # of storages

    def digest(self, value: Any) -> object:
        """A tensor's version does not show a change through `.data`, which is how many averages move."""
        if states.is_array(value):
            if value.nbytes > _LARGEST_READ:
                return [id(value)]
            array = value if value.flags.forc else value.copy()
            return array.shape, ffi.tg_job_snapshot_digest(array.ctypes.data, array.nbytes, False)
        storage = value.untyped_storage()
        if storage.nbytes() > _LARGEST_READ and type(value) is not torch.nn.Parameter:
            return states.revision(value)
        if storage._cdata not in self.digests:
            self.digests[storage._cdata] = frozen.digest(frozen.bytes_of(storage))
        return tuple(value.shape), value.storage_offset(), self.digests[storage._cdata]

    def signature(self, value: Any, found: list[Any], depth: int = 0) -> object:
        """Return plain data that changes when the value does, and add its tensors and arrays to `found`."""
        if type(value) in states.ATOMS:
            return value
        if is_atom(value):
            return [getattr(value, "__qualname__", None) or repr(value)]
        if has_numbers(value) and id(value) not in self.kept():
            found.append(value)
            return self.digest(value)
        if not is_container(value) or depth == _DEEPEST:
            name = getattr(value, "__qualname__", "") if issubclass(type(value), _CODE) else ""
            return type(value).__name__, self.keys.get(id(value), name)
        if len(value) <= _SHORT or (len(value) <= LONG and not is_flat(value)):
            return [
                (self.signature(key, []), self.signature(each, found, depth + 1))
                for key, each in members(value)
            ]
        items = (*value, *value.values()) if isinstance(value, dict) else tuple(value)
        try:
            return [hash(items)]
        except TypeError:
            return [hash(tuple(map(id, items)))]

    def outline(self, value: object) -> int:
        """Digest a value that we cannot keep, to see whether the restarted script has made the same."""
        return zlib.crc32(ascii(self.signature(value, [])).encode())

    def stored(self, value: Any, found: list[Any], depth: int = 0) -> Any:
        """Return the value without graphs and secrets, and add its tensors and arrays to `found`."""
        if is_atom(value):
            return value
        if id(value) in self.keys:
            return {_HOLDER: self.keys[id(value)]}
        if has_numbers(value) and id(value) not in self.kept():
            found.append(value)
            return value.detach() if type(value) is torch.nn.Parameter else states.by_itself(value)
        is_open = is_container(value) and depth < _DEEPEST
        if not is_open or (isinstance(value, (dict, set, frozenset)) and not all(map(is_constant, value))):
            return {_ALIKE: self.outline(value), "is container": is_container(value)}
        inner: Any
        if isinstance(value, dict):
            items = (each for each in members(value) if not states.is_secret(*each))
            inner = {key: self.stored(each, found, depth + 1) for key, each in items}
        else:
            inner = list(value) if is_flat(value) else [self.stored(each, found, depth + 1) for each in value]
        if states.is_container(value) and not _has_own_factory(value):
            return states.like(value, inner)
        return {_FILLING: inner, "class": type(value) if _is_only_members(value) else type(value).__name__}


def may_matter(saved: Any, live: Any) -> bool:
    """Whether a value that could not be put back is more than a file or the like that is yet to be made."""
    return live is not None or not (type(saved) is dict and _ALIKE in saved) or saved["is container"]


def _fits(live: Any, saved: Any) -> bool:
    is_alike = has_numbers(live) and states.is_array(live) == states.is_array(saved)
    return is_alike and (live.shape, live.dtype) == (saved.shape, saved.dtype)


def _is_writable(live: Any) -> bool:
    if states.is_array(live):
        return bool(live.flags.writeable)
    return not live.is_inference() and all(step or size < 2 for step, size in zip(live.stride(), live.shape))


def _copy(saved: Any) -> Any:
    if states.is_array(saved):
        return saved.copy()
    return placement.placed(saved) if saved.requires_grad or placement.has_home(saved) else saved.clone()


class Plan:
    """This works out what is to be put back, and changes nothing of the script's until `carry_out`."""

    def __init__(self, look: Look, holders: Mapping[str, object]) -> None:
        self.look, self.holders = look, holders
        self.copies: list[tuple[Any, Any]] = []  # tensors, arrays and containers, with their new content

    def value(self, live: Any, saved: Any, in_place: bool) -> Any:
        """Return a copy of `saved`, since a hook may change it before it is put back once more. `live` is
        what the script has in its place, whose tensors take the numbers themselves if `in_place`."""
        if type(saved) is dict and _HOLDER in saved:
            if saved[_HOLDER] not in self.holders:
                raise Missing
            return self.holders[saved[_HOLDER]]
        if type(saved) is dict and _ALIKE in saved:
            if saved[_ALIKE] != self.look.outline(live):
                raise Missing
            return live
        if type(saved) is dict and _FILLING in saved:
            if (kind := saved["class"]) not in (type(live), type(live).__name__):
                if isinstance(kind, str):
                    raise Missing
                live = kind.__new__(kind)
            self.copies.append((live, self.content(live, saved[_FILLING], in_place)))
            return live
        if has_numbers(saved):
            return self.numbers(live, saved, in_place)
        if not states.is_container(saved):
            return saved
        return states.like(saved, self.content(live if type(live) is type(saved) else None, saved, in_place))

    def content(self, live: Any, saved: Any, in_place: bool) -> Any:
        """Return the members of a container, as a dict or a list."""
        if not isinstance(saved, dict):
            pairs = zip(itertools.chain(() if live is None else live, itertools.repeat(None)), saved)
            return list(saved) if is_flat(saved) else [self.value(*pair, in_place) for pair in pairs]
        had = {} if live is None else dict(members(live))
        items = {key: each for key, each in had.items() if states.is_secret(key, each)}
        for key, each in saved.items():
            is_made = _has_own_factory(live) and key not in had and type(each) is dict
            items[key] = self.value(live.default_factory() if is_made else had.get(key), each, in_place)
        return items

    def numbers(self, live: Any, saved: Any, in_place: bool) -> Any:
        """A tensor that has the numbers already may be another name for a weight, and so it stays."""
        if not _fits(live, saved):
            return _copy(saved)
        is_weight = type(live) is torch.nn.Parameter or (
            torch.is_tensor(live) and live.is_leaf and live.requires_grad
        )
        if (in_place or is_weight) and _is_writable(live):
            self.copies.append((live, saved))
            return live
        return live if torch.is_tensor(live) and live.detach().cpu().equal(saved) else _copy(saved)

    def carry_out(self) -> None:
        for live, saved in self.copies:
            if has_numbers(live):
                (live if states.is_array(live) else live.data)[...] = saved
            else:
                states.refill(live, saved)
