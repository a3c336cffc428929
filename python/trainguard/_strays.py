"""The state that a script's loops depend on, but that `Run` was not given. A resume would lose it."""

from __future__ import annotations

import inspect
import itertools
import os
import sys
from collections.abc import Iterable
from typing import Any

import torch

from trainguard import _randomness
from trainguard._carried import Statement
from trainguard._kept import Kept, has_state_dict
from trainguard._position import Position

_UNSET = object()


def askers() -> list[Any]:
    """The script's frames that are asking us for an item: its own generators, and then their reader."""
    frames = []
    frame: Any = sys._getframe()
    while frame:
        path, passes_on = frame.f_code.co_filename, frame.f_code.co_flags & inspect.CO_GENERATOR
        if os.path.dirname(path) != os.path.dirname(__file__) and not (passes_on and "-packages" in path):
            frames.append(frame)
            if not passes_on:
                break
        frame = frame.f_back
    return frames


def can_skip(frames: list[Any]) -> bool:
    """Whether they would go on as before if the first batches were left out."""
    statements = [Statement(frame) for frame in frames]
    if statements and statements[-1].tree.body and not statements[-1].loop:
        return False  # such as a comprehension, which would lose its first items
    return not any(statement.counts() for statement in statements)


def _tensors(module: torch.nn.Module) -> Iterable[torch.Tensor]:
    return itertools.chain(module.parameters(), module.buffers())


def _revision(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return 0 if value.is_inference() else value._version
    state = _randomness.get_one(value)
    return state.tolist() if isinstance(state, torch.Tensor) else state


class Strays:
    def __init__(self, kept: Kept) -> None:
        self.kept = kept
        self.carried: dict[str, None] = {}
        self.stateful: dict[str, object] = {}  # schedulers, scalers and the like
        self.watched: dict[int, tuple[str, Any, object]] = {}  # tensors and generators, as we first saw them

    def look_at(self, frame: Any) -> None:
        statement, local = Statement(frame), frame.f_locals
        for name, uses in statement.uses.items():
            first, *attributes = name.split(".")
            owners, value = [], local.get(first, frame.f_globals.get(first, _UNSET))
            for attribute in attributes:
                owners.append(value)
                value = inspect.getattr_static(value, attribute, _UNSET)  # runs none of its code
            if value is _UNSET or inspect.ismodule(value) or any(map(self.kept.keeps, owners)):
                continue
            if self.kept.keeps(value) and set(uses) <= {"read", "change"}:
                continue
            if statement.carries(name, name in local):
                self.carried[name] = None
            elif uses[0] != "set":
                self.watch(name, value)

    def watch(self, name: str, value: Any) -> None:
        parts: Iterable[Any] = ()
        if isinstance(value, torch.nn.Module):
            parts = _tensors(value)
        elif isinstance(value, torch.utils.data.DataLoader) or _randomness.is_generator(value):
            parts = _randomness.find(value).values()
        elif has_state_dict(value) and not hasattr(value, "param_groups") and value.state_dict():
            self.stateful[name] = value
        for part in parts:
            self.watched.setdefault(id(part), (name, part, _revision(part)))

    def names(self, positions: Iterable[Position]) -> list[str]:
        """Those that a snapshot taken now would miss."""
        covered = set(self.kept.held)
        for position in positions:
            covered.update(map(id, (position.loader, *position.generators.values())))
        if self.watched:
            modules = self.kept.of_type(torch.nn.Module)
            covered.update(map(id, itertools.chain(self.kept.loose_weights(), *map(_tensors, modules))))
            self.watched = {key: entry for key, entry in self.watched.items() if key not in covered}
        changed = (name for name, part, revision in self.watched.values() if _revision(part) != revision)
        others = (name for name, value in self.stateful.items() if id(value) not in covered)
        return list(dict.fromkeys((*self.carried, *others, *changed)))
