"""Which operation raised an exception."""

from __future__ import annotations

import contextlib
from types import TracebackType

from trainguard._reproducer import call, graph
from trainguard._reproducer.operation import Operation, Source, Tensor, describe
from trainguard.remedies import failing_convolution


def _tensor(layout: failing_convolution.Layout, requires_grad: bool = False) -> Tensor:
    return Tensor(layout.shape, layout.stride, f"torch.{layout.dtype}", layout.device, requires_grad)


def _of_convolution(found: failing_convolution.Convolution) -> Operation:
    image, weight = map(_tensor, (found.input, found.weight), found.output_mask)
    channels = weight.shape[1] * found.groups if found.transposed else weight.shape[0]
    bias = Tensor((channels,), (1,), weight.dtype, weight.device, found.output_mask[2])
    geometry = (
        found.stride,
        found.padding,
        found.dilation,
        found.transposed,
        found.output_padding,
        found.groups,
    )
    arguments = [image, weight, bias if found.bias else Source("None"), *map(describe, geometry)]
    gradient = found.grad_output and _tensor(found.grad_output)
    return Operation("torch.convolution", arguments, {}, found.backward, gradient)


def _of_traceback(entry: TracebackType | None) -> Operation | None:
    """Search the innermost frame first. A native function can call Python, such as a mode or a kernel."""
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    for entry in reversed(entries):
        if entry.tb_frame.f_globals.get("__name__") == "torch.autograd":
            break
        with contextlib.suppress(SyntaxError):  # its source has changed since
            if found := call.in_frame(entry):
                return found
    return None


def operation(error: BaseException) -> Operation | None:
    """Return the operation that raised the error, or None if that cannot be told."""
    convolution = failing_convolution.find(error)
    if convolution and convolution.exact:
        return _of_convolution(convolution)
    with contextlib.suppress(Exception):  # another version's private parts
        if found := _of_traceback(error.__traceback__):
            return found
        if node := failing_convolution.failed_node(error):
            return graph.of_node(node)
    return _of_convolution(convolution) if convolution else None
