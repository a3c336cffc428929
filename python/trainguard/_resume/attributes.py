"""The state that a script keeps in the attributes of its objects, where no framework looks for it.

An owner is an object that the script has given to the training, such as its model or a callback. The
holders are the owners and what they lead to: layers, other networks, helpers such as an average or a meter,
optimizers and random generators. Only what training has changed is kept, so that what the script set before
it stays the script's.
"""

from __future__ import annotations

import argparse
import collections
import enum
import functools
import inspect
import operator
import os
import types
import weakref
import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from trainguard._core import packages
from trainguard._core.frameworks import FRAMEWORKS
from trainguard._resume import values
from trainguard._state import randomness, states
from trainguard._state.states import State

Kept = Callable[[], Container[int]]

# These are beside the attributes' names in a holder's state.
_IN_PLACE, _LOST, _WHOLE = "<in place>", "<lost>", "<state>"
# A state with this key has every change. Without it, it has only some of the owners' own attributes.
_ALL = "<all>"
_MOST_HELPERS, _MOST_DOUBTS = 4096, 3
_OF_EVERY_LAYER = {*vars(torch.nn.Module()), "_compiled_call_impl"}
_PLAIN_BASES = {"builtins.", "abc.", "typing.", "collections.abc."}
# Of the well-known libraries, these have averages, schedules and scalers that a script may hold by itself.
_KEEPERS = ("torch.optim.", "torch.amp.", "torch.cuda.amp.", "timm.", "diffusers.", "trl.")
_SHARDING = ("FullyShardedDataParallel", "DeepSpeedEngine")
_NUMBERS = {bool, int, float}


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


@functools.cache
def _mentioned(kind: type) -> set[str]:
    """Return the names that a class's methods use, but for the methods that it has from a framework."""
    own = (each for each in kind.__mro__ if _package(each) not in (*FRAMEWORKS, "torch"))
    methods = [
        inspect.unwrap(each) for base in own for each in vars(base).values() if inspect.isfunction(each)
    ]
    return set().union(*(_names_in(each.__code__) for each in methods if inspect.isfunction(each)))


@functools.cache
def _is_trainer(kind: type) -> bool:
    return any(each.__name__ == "Trainer" and _package(each) in FRAMEWORKS for each in kind.__mro__)


class _Treatment(enum.Enum):
    KEPT = enum.auto()
    WATCHED = enum.auto()  # a library's object, which half a state could break; a change is a doubt
    IGNORED = enum.auto()  # a framework's own object, a file, a logger, a data set


@functools.cache
def _treatment(kind: type, package: str) -> _Treatment:
    """`package` is that of the owner that leads to the object."""
    if issubclass(kind, (torch.nn.Module, torch.optim.Optimizer, types.SimpleNamespace, argparse.Namespace)):
        return _Treatment.IGNORED if kind.__name__ in _SHARDING else _Treatment.KEPT
    if hasattr(kind, "__next__"):
        return _Treatment.IGNORED if hasattr(kind, "write") else _Treatment.WATCHED
    bases = {f"{each.__module__}." for each in kind.__mro__} - _PLAIN_BASES
    known = [each for each in bases if packages.is_trusted(each[:-1])]
    if (
        not bases
        or issubclass(kind, (type, enum.Enum))
        or not all(each.startswith(_KEEPERS) for each in known)
    ):
        return _Treatment.IGNORED
    is_own = packages.is_script(kind.__module__) or _package(kind) == package
    return _Treatment.KEPT if is_own or known or hasattr(kind, "load_state_dict") else _Treatment.WATCHED


def _attributes(holder: Any) -> dict[str, Any]:
    """A framework has its own attributes on a layer or a trainer, and we tell the script's by its code."""
    kind = type(holder)
    if randomness.is_generator(holder):
        return {_WHOLE: randomness.get_one(holder)}
    if issubclass(kind, torch.optim.Optimizer):
        return {_WHOLE: holder.state_dict()}
    found = dict(getattr(holder, "__dict__", {}))
    if _is_trainer(kind):
        return {name: each for name, each in found.items() if name in _mentioned(kind)}
    if not issubclass(kind, torch.nn.Module):
        return found
    names = (name for name in found if name not in _OF_EVERY_LAYER)
    own = {name: found[name] for name in names if not name.startswith("_") or name in _mentioned(kind)}
    return {**own, **dict(holder._parameters.items()), **dict(holder._buffers.items())}


def _write(holder: Any, name: str, live: Any, saved: Any, in_place: bool) -> None:
    if name == _WHOLE:
        (randomness.set_one if randomness.is_generator(holder) else states.load_optimizer)(holder, saved)
        return
    if type(saved) is str and os.path.isabs(saved) and type(live) is str and not os.path.exists(saved):
        return  # it was a temporary folder of the failed process, and this one has its own
    value = values.restored(live, saved, in_place)
    if type(live) is type(value) and isinstance(live, (list, dict, set, collections.deque)):
        states.refill(live, value)  # the script may have it under other names too
    elif issubclass(type(holder), torch.nn.Module) and name in holder._buffers:
        holder._buffers[name] = value
    elif value is not live and type(live) is torch.nn.Parameter and torch.is_tensor(value):
        live.data = value
    elif value is not live:
        vars(holder)[name] = value


def _objects_in(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if not states.is_container(value):
        yield name, value
    elif depth < 3 and len(value) <= values.LONG and not isinstance(value, (set, frozenset)):
        for key, each in values.members(value):
            if type(each) not in states.ATOMS and values.is_atom(key):
                yield from _objects_in(f"{name}[{key!r}]", each, depth + 1)


class _First:
    """What a holder had as the training began."""

    def __init__(self, holder: Any, kept: Kept) -> None:
        self.identity = id(holder), type(holder)
        self.signatures: dict[str, object] = {}
        self.tensors: dict[str, list[Any]] = {}  # weak references
        self.changed: set[str] = set()
        attributes = _attributes(holder)
        for name, value in attributes.items():
            self.signatures[name] = values.signature(value, kept, found := [])
            self.tensors[name] = [*map(weakref.ref, found)]
        is_fixed = (
            values.is_atom(each)
            or id(each) in kept()
            or (type(each) is tuple and all(map(values.is_atom, each)))
            for each in attributes.values()
        )
        is_simple = issubclass(type(holder), torch.nn.Module) and all(is_fixed)
        self.simple = [*vars(holder).values()] if is_simple else None

    def is_surely_unchanged(self, holder: Any) -> bool:
        """Most holders are layers with nothing but settings, and this look at one is quick."""
        if self.simple is None or holder._non_persistent_buffers_set:
            return False
        now = vars(holder).values()
        return len(now) == len(self.simple) and all(map(operator.is_, now, self.simple))

    def changes(self, holder: Any, attributes: dict[str, Any], kept: Kept) -> dict[str, Any]:
        for name in attributes.keys() - self.changed:
            if self.signatures.get(name, ...) != values.signature(attributes[name], kept, []):
                self.changed.add(name)
        if self.simple is not None:  # a layer's mode, or what a framework has put on it, is no change
            self.simple = None if self.changed else [*vars(holder).values()]
        return {name: each for name, each in attributes.items() if name in self.changed}

    def has_the_same(self, name: str, tensors: list[Any]) -> bool:
        firsts = [each() for each in self.tensors.get(name, ())]
        return len(firsts) == len(tensors) and all(map(operator.is_, firsts, tensors))


class _Holder(NamedTuple):
    value: Any
    attributes: dict[str, Any]
    is_kept: bool  # else it is a library's, and we only see whether it changes


class Attributes:
    """`kept` gives the ids of the tensors, networks and optimizers that the caller keeps by itself. With
    `whole`, all that the owners have counts as changed."""

    def __init__(self, owners: Iterable[object], kept: Kept, whole: bool = False) -> None:
        self.owners = {f"{at}:{type(owner).__name__}": owner for at, owner in enumerate(owners)}
        self.kept = kept
        self.firsts: dict[str, _First] = {}
        if not whole:
            kept = functools.cache(kept)
            self.firsts = {key: _First(each.value, kept) for key, each in self.holders(kept)}

    def first_of(self, key: str, holder: Any) -> _First | None:
        first = self.firsts.get(key)
        return first if first and first.identity == (id(holder), type(holder)) else None

    def holders(self, kept: Kept, every: bool = False) -> Iterator[tuple[str, _Holder]]:
        """Name each by the shortest way to it. Without `every`, leave out those that are surely unchanged."""
        waiting = collections.deque(
            (key, each, _package(type(each)), True) for key, each in self.owners.items()
        )
        seen, helpers = set(map(id, self.owners.values())), 0
        while waiting:
            key, holder, package, is_kept = waiting.popleft()
            is_layer = issubclass(type(holder), torch.nn.Module)
            for name, layer in holder._modules.items() if is_layer else ():
                if layer is not None and id(layer) not in seen:
                    seen.add(id(layer))
                    waiting.append((f"{key}.{name}", layer, package, True))
            first = self.first_of(key, holder)
            if not every and first and first.is_surely_unchanged(holder):
                continue
            attributes = _attributes(holder)
            yield key, _Holder(holder, attributes, is_kept)
            inner = (_objects_in(*each) for each in attributes.items() if is_kept and each[0] != _WHOLE)
            for name, value in (each for found in inner for each in found):
                if type(value) in states.ATOMS or id(value) in seen or helpers == _MOST_HELPERS:
                    continue
                treatment = (
                    _Treatment.KEPT if randomness.is_generator(value) else _treatment(type(value), package)
                )
                if treatment is not _Treatment.IGNORED and id(value) not in kept():
                    seen.add(id(value))
                    helpers += 1
                    waiting.append((f"{key}.{name}", value, package, treatment is _Treatment.KEPT))

    def get(self) -> State:
        kept = functools.cache(self.kept)
        state: State = {_ALL: {}}
        for key, holder in self.holders(kept):
            first = self.first_of(key, holder.value)
            changes = first.changes(holder.value, holder.attributes, kept) if first else holder.attributes
            if holder.is_kept and changes:
                state[key] = _stored(changes, first, kept)
            elif not holder.is_kept and hasattr(type(holder.value), "__next__"):
                state[key] = {_WHOLE: None}
            elif changes:
                state[key] = {_WHOLE: _outline(holder.attributes, kept)}
        return state

    def set(self, state: State, is_own: bool = True) -> list[str]:
        """Return the doubts. Unless it `is_own`, the state is rank 0's, whose random numbers no other rank
        may have."""
        kept, left, lost = functools.cache(self.kept), dict(state), []
        for key, holder in list(self.holders(kept, every=True)):
            saved = left.pop(key, {})
            if not holder.is_kept:
                lost += [key] if saved and saved.get(_WHOLE) != _outline(holder.attributes, kept) else []
            elif is_own or not randomness.is_generator(holder.value):
                lost += (f"{key}.{name}" for name in _put_back(holder, saved, kept))
                if is_own and _ALL in state and (first := self.first_of(key, holder.value)):
                    _undo_hooks(holder, first, saved)
        return _describe([*lost, *(key for key in left if "." in key)])


def _describe(lost: list[str]) -> list[str]:
    """Name the first few, and none that is part of another."""
    named: list[str] = []
    for key in lost:
        if len(named) < _MOST_DOUBTS and not any(key.startswith((f"{each}.", f"{each}[")) for each in named):
            named.append(key)
    return [f"`{key.partition(':')[2]}` had changed, and could not be put back" for key in named]


def _outline(value: object, kept: Kept) -> int:
    """Digest a value that we cannot keep, to see whether the restarted script has made the same."""
    return zlib.crc32(ascii(values.signature(value, kept, [])).encode())


def _stored(changes: dict[str, Any], first: _First | None, kept: Kept) -> State:
    state: State = {_IN_PLACE: [], _LOST: {}}
    for name, value in changes.items():
        if states.is_secret(name, value):
            continue
        try:
            state[name] = values.stored(value, kept, found := [])
        except values.NotPlain:
            state[_LOST][name] = _outline(value, kept), states.is_container(value)
            continue
        # A tensor that has been replaced may have shared its numbers with another at first.
        if found and first and first.has_the_same(name, found):
            state[_IN_PLACE].append(name)
    return state


def _put_back(holder: _Holder, saved: State, kept: Kept) -> list[str]:
    """Return the names that are in doubt. A lost object that matters is a holder, and is missed as one."""
    live, lost = holder.attributes, saved.get(_LOST, {})
    unmade = [name for name, (outline, _) in lost.items() if outline != _outline(live.get(name), kept)]
    doubtful = [name for name in unmade if lost[name][1]]
    for name, value in saved.items():
        if unmade and type(value) is bool and value is not live.get(name):
            doubtful.append(name)  # it may say that the missing object has been made
        elif name not in (_IN_PLACE, _LOST):
            _write(holder.value, name, live.get(name), value, name in saved.get(_IN_PLACE, ()))
    return doubtful


def _undo_hooks(holder: _Holder, first: _First, saved: State) -> None:
    """A hook that a resume repeats may change a number that training had since brought back to its start."""
    for name, value in holder.attributes.items():
        was = first.signatures.get(name)
        if name not in saved and {type(value), type(was)} <= _NUMBERS and name not in saved.get(_LOST, ()):
            vars(holder.value)[name] = was
