"""An operation as plain data. Only what `describe` lets through can reach the script."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

_LONGEST_LIST = 64
_ALIGNMENT = 64  # elements: libraries choose kernels by how a tensor's first one is aligned
# PyTorch's own words, and einsum's equations.
_OPTION = re.compile(
    r"same|valid|none|mean|sum|tanh|constant|reflect|replicate|circular|backward|forward|ortho"
)
_EQUATION = re.compile(r"[A-Za-z.,\s]*(,|->)[A-Za-z.\s]*")


class Unrecoverable(Exception):
    """An argument cannot be had without running the job's code, or told without giving its data away."""


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str  # "torch.float16"
    device: str
    requires_grad: bool = False
    offset: int = 0


class Source(NamedTuple):
    """A constant, as Python spells it."""

    text: str


class Operation(NamedTuple):
    function: str  # "torch.conv2d"
    arguments: list[Any]  # Tensor, Source, or a list of those
    keywords: dict[str, Any]
    backward: bool = False
    gradient: Tensor | None = None  # that backward was given, where that is known

    def tensors(self) -> Iterator[Tensor]:
        for argument in (*self.arguments, *self.keywords.values()):
            for each in argument if isinstance(argument, list) else [argument]:
                if isinstance(each, Tensor):
                    yield each

    @property
    def device(self) -> str:
        return next((each.device for each in self.tensors() if each.device != "cpu"), "cpu")

    def __str__(self) -> str:
        name = self.function.split(".")[3 if self.function.startswith("torch.ops.") else -1].strip("_")
        return f"the backward pass of {name}" if self.backward else name


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested)
    )


def describe(value: Any, device: str = "cpu") -> Any:
    """`device` is where a tensor that has no storage stands for one."""
    if is_plain(value):
        device = device if value.is_meta else str(value.device)
        layout = tuple(value.shape), value.stride(), str(value.dtype)
        return Tensor(*layout, device, value.requires_grad, value.storage_offset() % _ALIGNMENT)
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        if any(isinstance(each, (list, tuple)) for each in value):
            raise Unrecoverable
        return [describe(each, device) for each in value]
    if type(value) is float:
        return Source(repr(value) if value - value == 0 else f'float("{value}")')
    if value is None or type(value) in (bool, int) or isinstance(value, (torch.dtype, torch.memory_format)):
        return Source(str(value))
    if type(value) is str and _OPTION.fullmatch(value):
        return Source(repr(value))
    if type(value) is str and _EQUATION.fullmatch(value):
        letters = dict(zip(dict.fromkeys(filter(str.isalpha, value)), "abcdefghijklmnopqrstuvwxyz"))
        if "->" not in value:  # the order of its letters then orders the result
            letters = dict(zip(sorted(letters), "abcdefghijklmnopqrstuvwxyz"))
        return Source(repr("".join(letters.get(each, each) for each in value)))
    raise Unrecoverable
