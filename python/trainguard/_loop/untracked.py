"""The state that a script's loops depend on, but that `Run` was not given."""

from __future__ import annotations

import collections
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from trainguard._core import paths
from trainguard._resume.attributes import Attributes
from trainguard._source import frames, site
from trainguard._state import placement, randomness, states
from trainguard._state.loader_position import Position
from trainguard._state.states import State
from trainguard._state.tracked import Kept, has_state_dict

_DEEPEST = 6
_PLAIN_CONTAINERS = (dict, list, tuple, set, collections.OrderedDict, collections.Counter, collections.deque)


def askers() -> list[Any]:
    """The script's frames that are asking us for an item: its own generators, and then their reader."""
    found = []
    frame: Any = sys._getframe()
    while frame:
        path, passes_on = frame.f_code.co_filename, frame.f_code.co_flags & inspect.CO_GENERATOR
        if not path.startswith(paths.OURS) and not (passes_on and paths.is_installed(path)):
            found.append(frame)
            if not passes_on:
                break
        frame = frame.f_back
    return found


def can_skip(askers: list[Any]) -> bool:
    """Whether these frames would go on as before if the first batches were left out."""
    statements = [site.of(frame) for frame in askers]
    if statements and statements[-1].tree.body and not statements[-1].loop:
        return False  # such as a comprehension, which would lose its first items
    return not any(statement.counts() for statement in statements)


def _tensors(module: torch.nn.Module) -> Iterable[torch.Tensor]:
    return itertools.chain(module.parameters(), module.buffers())


def _revision(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return 0 if value.is_inference() else value._version
    state = randomness.get_one(value)
    return state.tolist() if isinstance(state, torch.Tensor) else state


def _is_plain(value: Any, depth: int = 0) -> bool:
    if states.is_atom(value) or states.is_array(value) or type(value) is torch.Tensor:
        return True
    is_default = type(value) is collections.defaultdict and isinstance(value.default_factory, type)
    if depth >= _DEEPEST or not (is_default or type(value) in _PLAIN_CONTAINERS):
        return False
    members = [*value, *value.values()] if isinstance(value, dict) else value
    return set(map(type, members)) <= states.ATOMS or all(_is_plain(each, depth + 1) for each in members)


def _is_scripts_object(value: object) -> bool:
    """Whether the value is of one of the script's own classes, such as a meter or an early stopper."""
    if isinstance(value, (type, torch.utils.data.Dataset)) or has_state_dict(value):
        return False
    module = sys.modules.get(type(value).__module__)
    return hasattr(value, "__dict__") and paths.is_script(getattr(module, "__file__", None) or "<frozen")


def _write_in_place(current: Any, value: Any) -> bool:
    if type(current) is not type(value) or getattr(current, "shape", None) != getattr(value, "shape", None):
        return False
    if isinstance(current, torch.Tensor):
        current.detach().copy_(value)
    elif states.is_array(current):
        current[...] = value
    elif isinstance(current, (dict, list, set, collections.deque)):
        states.refill(current, value)
    else:
        return False
    return True


class Strays:
    """Numbers, tensors and containers of them go into each snapshot, and so do such attributes of the
    script's own objects. Any other stray is named in a doubt."""

    def __init__(self, kept: Kept) -> None:
        self.kept = kept
        self.carried: dict[CodeType, dict[str, set[str]]] = {}  # by the loop's code: each name, with its uses
        self.shown: set[str] = set()  # those of them that go nowhere but into messages
        self.mentioned: dict[CodeType, set[str]] = {}  # the names that may hold one of the script's objects
        self.objects: dict[str, tuple[object, Attributes]] = {}  # as we first saw them
        self.stateful: dict[str, object] = {}  # schedulers, scalers and the like
        self.watched: dict[int, tuple[str, Any, object]] = {}  # tensors and generators, as we first saw them

    def kept_ids(self) -> set[int]:
        return {*self.kept.held, *self.kept.covered()}

    def look_at(self, frame: FrameType) -> None:
        statement, local, code = site.of(frame), frames.variables(frame), frame.f_code
        scope = {**frame.f_globals, **local}
        carried, mentioned = self.carried.setdefault(code, {}), self.mentioned.setdefault(code, set())
        for name, uses in statement.loop_uses.items():
            *owners, value = frames.look_up(name, scope)
            is_own = name in code.co_varnames or not frames.is_function(frame)
            if inspect.ismodule(value) or any(map(self.kept.keeps, owners)):
                continue
            if self.kept.keeps(value) and set(uses) <= {"read", "change"}:
                continue
            if uses[0] == "set sometimes" and statement.is_passing(name) and is_own:
                continue
            if name and statement.carries(name):
                carried.setdefault(name, set()).update(uses)
                if statement.only_shows(name, name in local):
                    self.shown.add(name)
            elif uses[0] != "set" and _is_scripts_object(value):
                mentioned.add(name)
                known = (each for each in self.objects.values() if each[0] is value)
                self.objects[f"{code.co_name} {name}"] = next(known, None) or (
                    value,
                    Attributes([value], self.kept_ids),
                )
            elif uses[0] != "set":
                self.watch(name, value)

    def watch(self, name: str, value: Any) -> None:
        parts: Iterable[Any] = ()
        if isinstance(value, torch.nn.Module):
            parts = _tensors(value)
        elif isinstance(value, torch.utils.data.DataLoader) or randomness.is_generator(value):
            parts = randomness.find(value).values()
        elif has_state_dict(value) and not hasattr(value, "param_groups") and value.state_dict():
            self.stateful[name] = value
        for part in parts:
            self.watched.setdefault(id(part), (name, part, _revision(part)))

    def scopes(self) -> Iterator[tuple[FrameType, dict[str, Any]]]:
        """The loops' frames that are running now, each with all that its names may mean."""
        for code in self.carried:
            for frame in [each for each in frames.stack(code) if each.f_code is code][-1:]:
                yield frame, {**frame.f_globals, **frames.variables(frame)}

    def attributes(self, key: str, value: object) -> Attributes:
        """An object that each epoch makes anew is kept whole."""
        first, attributes = self.objects[key]
        return attributes if first is value else Attributes([value], self.kept_ids, whole=True)

    def get(self) -> tuple[State, list[str]]:
        """Return the values that we can keep, and the names of the variables that we cannot."""
        state, lost = {}, []
        for frame, scope in self.scopes():
            code = frame.f_code
            for name in self.carried[code]:
                value = frames.look_up(name, scope)[-1]
                if _is_plain(value):
                    state[f"{code.co_name} {name}"] = states.detached(value)
                elif value is not frames.UNSET and name not in self.shown:
                    lost.append(name)
            for name in self.mentioned[code]:
                key, value = f"{code.co_name} {name}", frames.look_up(name, scope)[-1]
                state[f"{key}.*"] = self.attributes(key, value).get()
        return state, lost

    def set(self, state: State) -> list[str]:
        """Restore the variables of the loops that have begun, and return the doubts. They get copies, since
        this may run twice."""
        doubts = []
        for frame, scope in self.scopes():
            code = frame.f_code
            for name in self.mentioned[code]:
                key, value = f"{code.co_name} {name}", frames.look_up(name, scope)[-1]
                doubts += self.attributes(key, value).set(state.get(f"{key}.*", {}))
            for name, uses in self.carried[code].items():
                if (key := f"{code.co_name} {name}") not in state:
                    continue
                value, (*owners, current) = placement.placed(state[key]), frames.look_up(name, scope)
                if uses <= {"read", "change"} and _write_in_place(current, value):
                    continue
                if owners:
                    setattr(owners[-1], name.rpartition(".")[2], value)
                elif name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                    frames.assign(frame, {name: value})
                else:
                    frame.f_globals[name] = value
        return doubts

    def changed(self, positions: Iterable[Position]) -> list[str]:
        """Name the models, generators and the like that a snapshot taken now would miss."""
        covered = set(self.kept.held)
        for position in positions:
            covered.update(map(id, (position.given, *position.generators.values())))
        if self.watched:
            modules = self.kept.of_type(torch.nn.Module)
            covered.update(map(id, itertools.chain(self.kept.loose_weights(), *map(_tensors, modules))))
            self.watched = {key: entry for key, entry in self.watched.items() if key not in covered}
        changed = (name for name, part, revision in self.watched.values() if _revision(part) != revision)
        others = (name for name, value in self.stateful.items() if id(value) not in covered)
        return list(dict.fromkeys((*others, *changed)))
