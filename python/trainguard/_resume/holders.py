"""The objects that may hold a script's state, and their attributes.

An owner is an object that the script has given to the training, such as its model or a callback. The holders
are the owners and what they lead to: layers, other networks, helpers such as an average or a meter,
optimizers and random generators.
"""

from __future__ import annotations

import argparse
import collections
import dis
import enum
import functools
import inspect
import itertools
import os
import re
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
#: The names of a layer's weights and buffers begin with these.
WEIGHT, BUFFER = "<weight>", "<buffer>"
#: This ends each part of the key of a holder that was not there as the training began.
LATE = "*"

_MOST_HELPERS = 4096
_OF_EVERY_LAYER = {*vars(torch.nn.Module()), "_compiled_call_impl"}
_PLAIN_BASES = {"builtins.", "abc.", "typing.", "collections.abc."}
# Of the well-known libraries, these have averages, schedules and scalers that a script may hold by itself.
_KEEPERS = ("torch.optim.", "torch.amp.", "torch.cuda.amp.", "timm.", "diffusers.", "trl.", "sklearn.")
_OF_ONE_PROCESS = re.compile(r"(?:^|_)(?:pid|fd|fileno|port)$")


class Holder(NamedTuple):
    key: str
    value: Any
    attributes: dict[str, Any] | None  # None if the caller has passed it
    is_kept: bool  # else it is a library's, and we only see whether it changes


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _code_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        yield from _code_in(each) if isinstance(each, types.CodeType) else ()


def _code_of(classes: Iterable[type]) -> Iterator[types.CodeType]:
    members = (
        each.fget if type(each) is property else each for kind in classes for each in vars(kind).values()
    )
    for method in map(inspect.unwrap, filter(inspect.isfunction, members)):
        yield from _code_in(method.__code__) if inspect.isfunction(method) else ()


@functools.cache
def _frameworks_names(kind: type) -> set[str]:
    """Return the names that a layer or a trainer has from a framework, and that its own code does not use."""
    theirs = [each for each in kind.__mro__ if _package(each) in (*FRAMEWORKS, "torch")]
    own = (each for each in kind.__mro__ if each not in theirs)
    names = {name for code in _code_of(theirs) for name in code.co_names}
    names -= {"_hparams", *(name for code in _code_of(own) for name in code.co_names)}
    if issubclass(kind, torch.nn.Module):
        return {name for name in names if name.startswith("_")} | _OF_EVERY_LAYER
    is_trainer = any(each.__name__ == "Trainer" for each in theirs)
    return names if is_trainer else set()


@functools.cache
def _shared_containers(kind: type) -> dict[str, Any]:
    own = (each for each in reversed(kind.__mro__) if packages.is_script(each.__module__))
    variables = (item for each in own for item in vars(each).items())
    return {name: each for name, each in variables if type(each) in values.MUTABLE and name[:2] != "__"}


def does_without(kind: type, name: str) -> bool:
    """Whether a class's code never reads the attribute, or tests whether it is there."""
    is_read = False
    for code in _code_of(kind.__mro__):
        if name in code.co_consts and {"hasattr", "getattr"} & set(code.co_names):
            return True
        steps = list(dis.get_instructions(code)) if name in code.co_names else []
        for step, after in zip(steps, steps[1:]):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == name:
                is_read = True
                if "_IF_" in after.opname or after.opname == "TO_BOOL" or after.argrepr == "None":
                    return True
    return not is_read


class _Treatment(enum.Enum):
    KEPT = enum.auto()
    WATCHED = enum.auto()  # a library's object, which half a state could break; a change is a doubt
    IGNORED = enum.auto()  # a framework's own object, a file, a logger, a data set


@functools.cache
def _treatment(kind: type, package: str) -> _Treatment:
    """`package` is that of the owner that leads to the object."""
    if issubclass(kind, (torch.nn.Module, torch.optim.Optimizer, types.SimpleNamespace, argparse.Namespace)):
        return _Treatment.IGNORED if kind.__name__ in states.SHARDING else _Treatment.KEPT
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
    kind: Any = type(holder)
    if randomness.is_generator(holder):
        return {WHOLE: randomness.get_one(holder)}
    if issubclass(kind, torch.optim.Optimizer):
        return {WHOLE: holder.state_dict()}
    theirs = _frameworks_names(kind)
    found = {name: each for name, each in getattr(holder, "__dict__", {}).items() if name not in theirs}
    if issubclass(kind, torch.nn.Module):
        found.update((WEIGHT + name, each) for name, each in holder._parameters.items())
        found.update((BUFFER + name, each) for name, each in holder._buffers.items())
    return {**_shared_containers(kind), **found}


def is_state(name: str, value: object) -> bool:
    """Whether the attribute is neither a secret nor of use to one process alone."""
    return not (states.is_secret(name, value) or (type(value) is int and _OF_ONE_PROCESS.search(name)))


def can_be_made(holder: Holder) -> bool:
    """Whether its attributes are all there is to it."""
    kind: Any = type(holder.value)
    bases = {f"{each.__module__}." for each in kind.__mro__} - _PLAIN_BASES
    is_plain = kind is types.SimpleNamespace or not any(packages.is_trusted(each[:-1]) for each in bases)
    has_more = any(hasattr(kind, name) for name in ("__del__", "__setstate__")) or any(
        vars(each).get("__slots__") for each in kind.__mro__
    )
    is_usual = kind is types.SimpleNamespace or kind.__new__ is object.__new__
    return holder.is_kept and is_plain and is_usual and not has_more and states.is_findable(kind)


def write(holder: Any, name: str, live: Any, value: Any, refills: bool) -> None:
    """With `refills`, a container that the script has takes the members, since it may have other names."""
    if name == WHOLE:
        (randomness.set_one if randomness.is_generator(holder) else states.load_optimizer)(holder, value)
    elif value is live and live is not None:
        return
    elif name.startswith(WEIGHT):
        if live is not None and value is not None:
            live.data = value
    elif name.startswith(BUFFER):
        name = name.removeprefix(BUFFER)
        if name not in holder._buffers:
            holder._non_persistent_buffers_set.add(name)
        holder._buffers[name] = value
    elif refills and type(live) is type(value) and isinstance(live, values.MUTABLE):
        states.refill(live, value)
    # A path that has gone was a temporary folder of the failed process, and this one has its own.
    elif not (type(value) is type(live) is str and os.path.isabs(value) and not os.path.exists(value)):
        vars(holder)[name] = value


def _objects_in(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if not values.is_container(value):
        yield name, value
    elif depth < 3 and len(value) <= values.LONG and not values.is_flat(value):
        for key, each in () if isinstance(value, (set, frozenset)) else values.members(value):
            if type(each) not in states.ATOMS and states.is_atom(key):
                yield from _objects_in(f"{name}[{key!r}]", each, depth + 1)


def find(
    owners: Iterable[Any],
    look: values.Look,
    key_of: Callable[[object, str], str],
    passes: Callable[[object], bool] = lambda holder: False,
) -> list[Holder]:
    """`key_of` names a holder, given the shortest way to it. The attributes of one that the caller `passes`
    are not read."""
    found, helpers = [], 0
    waiting: collections.deque[tuple[Any, str, bool]] = collections.deque()

    def add(value: object, way: str, package: str, is_kept: bool = True) -> None:
        if value is not None and id(value) not in look.keys:
            look.keys[id(value)] = key_of(value, way)
            waiting.append((value, package, is_kept))

    for at, owner in enumerate(owners):
        add(owner, f"{at}:{type(owner).__name__}", _package(type(owner)))
    while waiting:
        holder, package, is_kept = waiting.popleft()
        key = look.keys[id(holder)]
        for name, layer in holder._modules.items() if issubclass(type(holder), torch.nn.Module) else ():
            add(layer, f"{key}.{name}", package)
        attributes = None if passes(holder) else _attributes(holder)
        found.append(Holder(key, holder, attributes, is_kept))
        inner = [_objects_in(*each) for each in attributes.items() if each[0] != WHOLE] if attributes else ()
        for name, value in itertools.chain(*inner):
            kind: Any = type(value)
            treatment = _Treatment.IGNORED if kind in states.ATOMS else _treatment(kind, package)
            if treatment is _Treatment.IGNORED or helpers == _MOST_HELPERS or id(value) in look.kept():
                continue
            if is_kept or not issubclass(kind, (torch.nn.Module, torch.optim.Optimizer)):
                helpers += id(value) not in look.keys
                add(value, f"{key}.{name}", package, is_kept and treatment is _Treatment.KEPT)
    return found
