"""Recover the operation whose backward pass failed, from its node in the graph and its operator's schema."""

from __future__ import annotations

import re
from typing import Any

import torch

from trainguard._reproducer.operation import Operation, Source, Tensor, Unrecoverable, describe

# Backward keeps only the arguments that it uses, so any value of its type does for another.
_STAND_INS = {"float": 0.1, "number": 1, "bool": False}
_NEEDED_FOR_BACKWARD = ("compute_log_sumexp",)


def _tensor(node: Any, name: str, place: int) -> Any:
    """`place` counts the operator's tensors. Those that can have a gradient come first."""
    following, output = node.next_functions[place] if place < len(node.next_functions) else (None, 0)
    saved = getattr(node, f"_raw_saved_{name}", None)
    if saved is not None and saved.unpack_hook:  # unpacking could run the model, as checkpointing does
        raise Unrecoverable
    if saved is not None and saved.data is not None:
        return describe(saved.data)._replace(requires_grad=following is not None)
    if following is None:
        return None
    metadata = following._input_metadata[output]
    shape = tuple(metadata.shape)
    strides = getattr(node, f"_saved_{name}_sym_strides", None) or torch.empty(shape, device="meta").stride()
    return Tensor(shape, tuple(strides), str(metadata.dtype), str(metadata.device), requires_grad=True)


def _signed(value: Any) -> Any:
    """A node gives a negative dimension back as an unsigned number."""
    if isinstance(value, tuple):
        return tuple(map(_signed, value))
    return value - 2**64 if type(value) is int and value >= 2**63 else value


def _constant(node: Any, parameter: Any) -> Any:
    if hasattr(node, f"_saved_{parameter.name}"):
        return describe(_signed(getattr(node, f"_saved_{parameter.name}")))
    if parameter.has_default_value():
        return describe(parameter.default_value)
    return describe(parameter.name in _NEEDED_FOR_BACKWARD or _STAND_INS[str(parameter.type)])


def _fit(node: Any, overload: Any) -> Operation:
    operation, place = Operation(f"torch.ops.{overload}", [], {}, backward=True), 0
    for parameter in overload._schema.arguments:
        if str(parameter.type) in ("Tensor", "Optional[Tensor]"):
            value, place = _tensor(node, parameter.name, place), place + 1
            if value is None and str(parameter.type) == "Tensor":
                # A bias that is frozen leaves no trace in a product's node, and none in its backward pass.
                if not str(overload).startswith(("aten.addmm.", "aten.baddbmm.")) or place != 1:
                    raise Unrecoverable
                value = _tensor(node, "mat1" if "addmm" in str(overload) else "batch1", 1)
                value = Tensor((), (), value.dtype, value.device)
            value = value or Source("None")
        else:
            value = _constant(node, parameter)
        if parameter.kwarg_only:
            operation.keywords[parameter.name] = value
        else:
            operation.arguments.append(value)
    return operation


def of_node(node: Any) -> Operation | None:
    """NativeLayerNormBackward0 belongs to aten.native_layer_norm."""
    name = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", node.name().rpartition("Backward")[0]).lower()
    for spelling in (f"_{name}", name):
        operator = getattr(torch.ops.aten, spelling, None)
        for overload in sorted(operator.overloads() if operator else [], key=lambda each: each != "default"):
            try:
                return _fit(node, getattr(operator, overload))
            except (Unrecoverable, KeyError):
                continue
    return None
