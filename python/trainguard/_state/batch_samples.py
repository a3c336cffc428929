"""Tell one batch from another, for a few microseconds and with no wait for a GPU."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import torch

_SAMPLED = 32  # numbers of each tensor


def _sample(batch: Any, depth: int) -> object:
    if type(batch) is torch.Tensor or type(batch).__name__ == "ndarray":
        if str(getattr(batch, "device", "cpu")) != "cpu" or batch.dtype == object:
            return None
        flat = batch.reshape(-1)
        return flat[:: flat.shape[0] // _SAMPLED | 1].tolist()
    if isinstance(batch, (int, float)):
        return batch
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, (list, tuple)) and depth < 3:
        return [_sample(member, depth + 1) for member in batch[:8]]
    return None  # text is often a path, which may be another in each attempt


def sample(batch: object) -> object:
    """Copy some of the batch's numbers, since the job may change the batch in place."""
    try:
        return _sample(batch, 0)
    except Exception:  # sparse or nested tensors, say
        return None


def digest(sampled: object) -> int:
    return zlib.crc32(repr(sampled).encode())
