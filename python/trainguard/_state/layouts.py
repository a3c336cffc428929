"""Tell quickly whether many tensors are laid out as they were, without keeping any of them alive.

Each part of a layout takes a call to read. torch.compile's guard compares them all in one, so we use that
where it passes a trial.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

_is_nested = operator.attrgetter("is_nested")


class Layout(NamedTuple):
    cls: type
    dtype: torch.dtype
    device: torch.device
    shape: torch.Size
    strides: tuple[int, ...]
    learns: bool
    is_pending: bool  # a negation or a conjugation of its numbers


def is_dense(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested or tensor.is_meta)


def describe(tensor: Any) -> Layout | None:
    if not is_dense(tensor):
        return None
    place, is_pending = (tensor.device, tensor.shape, tensor.stride()), tensor.is_neg() or tensor.is_conj()
    return Layout(type(tensor), tensor.dtype, *place, tensor.requires_grad, is_pending)


def _guard(*tensors: torch.Tensor) -> Any:
    internals: Any = torch._C
    return internals._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)


@functools.cache
def has_guards() -> bool:
    with contextlib.suppress(Exception):
        first = torch.empty(2, 2, dtype=torch.complex64, device="cpu")
        guard, others = _guard(first), (first[:1], first.T, first.conj(), first.real, first.to("meta"))
        learners = first.clone().requires_grad_(), torch.nn.Parameter(first, requires_grad=False)
        return guard.check(first.clone()) and not any(map(guard.check, (*others, *learners)))
    return False


class Layouts:
    """The tensors must be dense, and no two of them the same object."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.count = len(tensors)
        self.guard = _guard(*tensors) if tensors and has_guards() else None
        self.described = None if self.guard else list(map(describe, tensors))

    def are_those_of(self, tensors: Sequence[torch.Tensor]) -> bool:
        if not self.guard:
            return self.described == list(map(describe, tensors))
        # The guard aborts the process if it is given a nested tensor.
        return len(tensors) == self.count and not any(map(_is_nested, tensors)) and self.guard.check(*tensors)
