"""What can be told about a job's data without loading any."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import data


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
    """Tells one split or fold of a loader or data set from another, where PyTorch's own classes show it."""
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
    """Why these loaders may not go on as they would have, even from the start of an epoch."""
    found = []
    for loader in loaders:
        if getattr(loader, "persistent_workers", False):
            found.append("persistent loader workers start their random numbers afresh")
        elif not is_indexed(loader):
            found.append("an iterable data set may keep a position or an order that was not saved")
    return found
