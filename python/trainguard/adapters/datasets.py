"""What can be told about a job's data without loading any, and the places in its loaders."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import data

from trainguard._state import loader_position
from trainguard._state.states import State


def _sample(value: Any, depth: int = 0) -> object:
    if depth > 6:
        return None
    if isinstance(value, data.DataLoader):
        return _sample(value.dataset, depth + 1), _sample(getattr(value.sampler, "indices", None), depth + 1)
    if isinstance(value, data.Subset):
        return _sample(value.dataset, depth + 1), _sample(value.indices, depth + 1)
    if isinstance(value, data.TensorDataset):
        return _sample(value.tensors, depth + 1)
    if isinstance(value, data.ConcatDataset):
        return _sample(value.datasets, depth + 1)
    if isinstance(value, dict):
        return _sample(list(value.values()), depth + 1)
    if isinstance(value, (list, tuple, range)):
        return len(value), [_sample(item, depth + 1) for item in value[:: len(value) // 8 + 1]]
    if type(value) is torch.Tensor or type(value).__name__ == "ndarray":
        while value.ndim > 1 and len(value):
            value = value[0]
        return re.sub("0x[0-9a-f]+", "", repr((value[:16] if value.ndim else value).tolist()))
    if isinstance(value, (int, float, str)):
        return value
    try:
        return len(value)
    except (TypeError, NotImplementedError):
        return None


def fingerprint(source: object) -> bytes:
    """Return bytes that tell one split or fold from another, where PyTorch's own classes show it."""
    return repr(_sample(source)).encode()


def generators(loaders: Iterable[object]) -> list[torch.Generator]:
    found = []
    for loader in loaders:
        batched = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
        for owner in (loader, getattr(loader, "sampler", None), batched):
            generator = getattr(owner, "generator", None)
            if isinstance(generator, torch.Generator):
                found.append(generator)
    return found


def is_indexed(loader: object) -> bool:
    return isinstance(loader, data.DataLoader) and not isinstance(loader.dataset, data.IterableDataset)


def doubts(loaders: Iterable[object]) -> list[str]:
    """Why loaders whose position was not kept may not go on as they would have, even between epochs."""
    found = []
    for loader in loaders:
        if getattr(loader, "persistent_workers", False):
            found.append(loader_position.PERSISTENT)
        elif not is_indexed(loader):
            found.append(loader_position.ITERABLE)
    return found


class Positions:
    """Loaders that a framework makes, and may make anew, each under a name that holds across attempts."""

    def __init__(self) -> None:
        self.followed: dict[object, loader_position.Position] = {}
        self.waiting: dict[object, State] = {}  # to restore, between two passes, once the loader is there

    def follow(self, name: object, loader: object) -> loader_position.Position:
        if name not in self.followed or self.followed[name].loader is not loader:
            self.followed[name] = loader_position.Position(loader)
        if name in self.waiting:
            self.followed[name].restore(self.waiting.pop(name))
        return self.followed[name]

    def state(self, mid_pass: bool = False) -> dict[object, State]:
        for position in () if mid_pass else self.followed.values():
            position.end()
        return {**self.waiting, **{name: position.state() for name, position in self.followed.items()}}
