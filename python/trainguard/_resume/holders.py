"""The objects that may hold a script's state, and their attributes.

An owner is an object that the script has given to the training, such as its model or a callback. The holders
are the owners and what they lead to: layers, other networks, helpers such as an average or a meter,
optimizers and random generators.
"""

from __future__ import annotations

import argparse
import collections
import enum
import functools
import inspect
import itertools
import os
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from trainguard._core import packages
from trainguard._core.frameworks import FRAMEWORKS
from trainguard._resume import values
from trainguard._state import randomness, states

#: This is the only attribute of an optimizer or a generator.
WHOLE = "<state>"

_MOST_HELPERS = 4096
_OF_EVERY_LAYER = {*vars(torch.nn.Module()), "_compiled_call_impl"}
_PLAIN_BASES = {"builtins.", "abc.", "typing.", "collections.abc."}
# Of the well-known libraries, these have averages, schedules and scalers that a script may hold by itself.
_KEEPERS = ("torch.optim.", "torch.amp.", "torch.cuda.amp.", "timm.", "diffusers.", "trl.")
_SHARDING = ("FullyShardedDataParallel", "DeepSpeedEngine")


class Holder(NamedTuple):
    key: str  # the shortest way to it
    value: Any
    attributes: dict[str, Any]
    is_kept: bool  # else it is a library's, and we only see whether it changes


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
    if randomness.is_generator_class(kind):
        return _Treatment.KEPT
    if hasattr(kind, "__next__"):
        return _Treatment.IGNORED if hasattr(kind, "write") else _Treatment.WATCHED
    bases = {f"{each.__module__}." for each in kind.__mro__} - _PLAIN_BASES
    known = [each for each in bases if packages.is_trusted(each[:-1])]
    is_foreign = not bases or not all(each.startswith(_KEEPERS) for each in known)
    if is_foreign or issubclass(kind, (type, enum.Enum)):
        return _Treatment.IGNORED
    is_own = packages.is_script(kind.__module__) or _package(kind) == package
    return _Treatment.KEPT if is_own or known or hasattr(kind, "load_state_dict") else _Treatment.WATCHED


def _attributes(holder: Any) -> dict[str, Any]:
    """A framework has its own attributes on a layer or a trainer, and we tell the script's by its code."""
    kind: Any = type(holder)
    if randomness.is_generator(holder):
        return {WHOLE: randomness.get_one(holder)}
    if issubclass(kind, torch.optim.Optimizer):
        return {WHOLE: holder.state_dict()}
    found = dict(getattr(holder, "__dict__", {}))
    if _is_trainer(kind):
        return {name: each for name, each in found.items() if name in _mentioned(kind)}
    if not issubclass(kind, torch.nn.Module):
        return found
    names = (name for name in found if name not in _OF_EVERY_LAYER)
    own = {name: found[name] for name in names if not name.startswith("_") or name in _mentioned(kind)}
    return {**own, **dict(holder._parameters.items()), **dict(holder._buffers.items())}


def write(holder: Any, name: str, live: Any, saved: Any, in_place: bool) -> None:
    if name == WHOLE:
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


def find(owners: Iterable[Any], kept: values.Kept, passes: Callable[[str, Any], bool]) -> Iterator[Holder]:
    """Leave out the holders that the caller `passes`, but not their layers."""
    waiting = collections.deque(
        (f"{at}:{type(each).__name__}", each, _package(type(each)), True) for at, each in enumerate(owners)
    )
    seen, helpers = {id(each[1]) for each in waiting}, 0
    while waiting:
        key, holder, package, is_kept = waiting.popleft()
        for name, layer in holder._modules.items() if issubclass(type(holder), torch.nn.Module) else ():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                waiting.append((f"{key}.{name}", layer, package, True))
        if passes(key, holder):
            continue
        attributes = _attributes(holder)
        yield Holder(key, holder, attributes, is_kept)
        inner = (_objects_in(*each) for each in attributes.items() if is_kept and each[0] != WHOLE)
        for name, value in itertools.chain(*inner):
            kind: Any = type(value)
            if kind in states.ATOMS or id(value) in seen or helpers == _MOST_HELPERS:
                continue
            treatment = _treatment(kind, package)
            if treatment is not _Treatment.IGNORED and id(value) not in kept():
                seen.add(id(value))
                helpers += 1
                waiting.append((f"{key}.{name}", value, package, treatment is _Treatment.KEPT))
