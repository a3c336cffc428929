"""The text of a reproducer."""

from __future__ import annotations

import contextlib
import operator
import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from trainguard._reproducer.operation import Operation, Source, Tensor

_TEMPLATE = '''"""One PyTorch operation that failed, alone and on random data: {operation}.

Error: {error}
{versions}

Written by trainguard. It has the operation's shapes, types, strides and flags, and none of the job's data,
names or code. Usage: python reproducer.py [DEVICE]
"""

import sys

import torch

OPERATION = "{operation}"
DEVICE = "{device}"

{flags}


def tensor(shape, strides, dtype, device, offset=0):
    size = offset + 1 + sum(max(length - 1, 0) * stride for length, stride in zip(shape, strides))
    if dtype.is_floating_point or dtype.is_complex:
        data = torch.randn(size, dtype=dtype, device=device)
    else:  # masks that hide nothing, and indices that are in range
        data = torch.full((size,), dtype == torch.bool, dtype=dtype, device=device)
    return data.as_strided(shape, strides, offset)


def run(device=DEVICE):
    torch.manual_seed(0)
{body}


if __name__ == "__main__":
    for result in run(*sys.argv[1:]):
        result.cpu()  # waits for the GPU, whose errors come late
    print("passed")
'''

# The second name of each pair is for a PyTorch that refuses the first, once the script has used the second.
_ATTRIBUTES = (
    ("cudnn.enabled",),
    ("cudnn.benchmark",),
    ("cudnn.deterministic",),
    ("cudnn.allow_tf32", "cudnn.conv.fp32_precision"),
    ("cuda.matmul.allow_tf32", "cuda.matmul.fp32_precision"),
    ("cuda.matmul.allow_fp16_reduced_precision_reduction",),
    ("cuda.matmul.allow_bf16_reduced_precision_reduction",),
)
_ATTENTION = ("flash", "mem_efficient", "math", "cudnn")
# A message may quote the job's own values, but a library's status cannot.
_STATUS = re.compile(r"\b(?:CU|HIP)[A-Z]+_STATUS_[A-Z_]+|\bmiopenStatus\w+|\b(?:CUDA|HIP) error: [a-z -]+")


def _flags(operation: Operation) -> Iterator[str]:
    for names in _ATTRIBUTES:
        for name in names:
            with contextlib.suppress(AttributeError, RuntimeError):
                yield f"torch.backends.{name} = {operator.attrgetter(name)(torch.backends)!r}"
                break
    for kind in _ATTENTION if "attention" in operation.function else ():
        with contextlib.suppress(AttributeError):
            enabled = getattr(torch.backends.cuda, f"{kind}_sdp_enabled")()
            yield f"torch.backends.cuda.enable_{kind}_sdp({enabled})"
    if not torch.backends.mkldnn.enabled:
        yield "torch.backends.mkldnn.enabled = False"
    if torch.are_deterministic_algorithms_enabled():
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        yield f"torch.use_deterministic_algorithms(True, warn_only={warn_only})"


def _versions(device: str) -> str:
    parts = [f"PyTorch {torch.__version__}"]
    with contextlib.suppress(RuntimeError):  # the GPU may no longer answer
        if device.startswith("cuda"):
            parts.append(f"CUDA {torch.version.cuda}")
            parts.append(torch.cuda.get_device_name(device))
            parts.append(f"cuDNN {torch.backends.cudnn.version()}")
    return ", ".join(parts)


class _Body:
    def __init__(self, operation: Operation) -> None:
        self.device = operation.device
        # A leaf that needs a gradient cannot be written to.
        self.writes = bool(re.search(r"[a-z]_(\.\w+)?$", operation.function)) or "out" in operation.keywords
        self.lines: list[str] = []
        self.leaves: list[str] = []

    def make(self, tensor: Tensor) -> str:
        device = "device" if tensor.device == self.device else f'"{tensor.device}"'
        offset = f", offset={tensor.offset}" if tensor.offset else ""
        return f"tensor({tensor.shape}, {tensor.strides}, {tensor.dtype}, {device}{offset})"

    def spell(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self.spell, value))}]"
        if isinstance(value, Source):
            return value.text
        name, is_leaf = f"t{len(self.lines)}", value.requires_grad and not self.writes
        self.lines.append(f"{name} = {self.make(value)}{'.requires_grad_()' * is_leaf}")
        self.leaves += [name] * is_leaf
        return name


def _body(operation: Operation, autocast: dict[str, str | None]) -> list[str]:
    body = _Body(operation)
    words = [*map(body.spell, operation.arguments)]
    words += [f"{name}={body.spell(value)}" for name, value in operation.keywords.items()]
    lines, call = body.lines, f"output = {operation.function}({', '.join(words)})"
    kind = operation.device.partition(":")[0]
    if autocast.get(kind):
        lines += [f'with torch.autocast("{kind}", dtype={autocast[kind]}):', f"    {call}"]
    else:
        lines.append(call)
    lines.append("outputs = output if isinstance(output, (tuple, list)) else [output]")
    if not operation.backward:
        return [*lines, "return [each for each in outputs[:1] if torch.is_tensor(each)]"]
    gradient = body.make(operation.gradient) if operation.gradient else "torch.randn_like(outputs[0])"
    return [*lines, f"return torch.autograd.grad(outputs[0], [{', '.join(body.leaves)}], {gradient})"]


def compose(operation: Operation, error: BaseException, autocast: dict[str, str | None]) -> str:
    """`autocast` has the type that was in force for each kind of device."""
    status = _STATUS.search(str(error))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading an old flag may warn, in the middle of the job's traceback
        flags = "\n".join(_flags(operation))
    return _TEMPLATE.format(
        operation=operation,
        error=status[0] if status else "RuntimeError",
        versions=_versions(operation.device),
        device=operation.device,
        flags=flags,
        body="\n".join(f"    {line}" for line in _body(operation, autocast)),
    )
