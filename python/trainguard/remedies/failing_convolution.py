"""Find the convolution behind an exception, after the fact, so that a healthy job pays nothing for it.

In forward, the traceback holds the layer's frame. In backward it names no layer, but it keeps the graph
alive. Autograd runs the nodes from the newest to the oldest and frees what each has saved once it has run. So
the newest node that still holds a saved tensor is the one that failed.

No tensor's data is touched, since the GPU may no longer answer.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

from trainguard._core import job

_NOTE = "_trainguard_convolution"


class Layout(NamedTuple):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: str  # "float16"
    device: str  # "cuda:0"


class Convolution(NamedTuple):
    """Plain data, in the terms of torch.convolution."""

    backward: bool
    input: Layout
    weight: Layout
    bias: bool
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    transposed: bool
    output_padding: tuple[int, ...]
    groups: int
    #: In backward, whether the gradients of input, weight and bias were wanted.
    output_mask: tuple[bool, ...]
    grad_output: Layout | None
    #: Those of torch.backends.cudnn.
    flags: dict[str, bool]
    #: False if it is from a layer's frame. Autocast has been left by then, so the types may have been lower.
    exact: bool

    @property
    def key(self) -> str:
        return key(self.weight.shape, self.stride, self.dilation, self.transposed, self.groups)

    def __str__(self) -> str:
        kind = "transposed convolution" if self.transposed else "convolution"
        return f"the {kind} with {_sizes(self.weight.shape)} weights"


def _sizes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def key(
    weight: Sequence[int], stride: Sequence[int], dilation: Sequence[int], transposed: bool, groups: int
) -> str:
    """A convolution's name in a remedy's argument, such as 64x3x7x7,s2. It holds for any size of input."""
    parts = [_sizes(weight)]
    for letter, sizes in (("s", stride), ("d", dilation), ("g", [groups])):
        if set(sizes) != {1}:
            parts.append(letter + _sizes(sizes if len(set(sizes)) > 1 else sizes[:1]))
    return ",".join(parts + ["t"] * transposed)


def is_cudnn_error(error: BaseException) -> bool:
    text = str(error).lower() if isinstance(error, RuntimeError) else ""
    return "cudnn" in text or "unable to find an engine" in text


def _layout(tensor: Any) -> Layout:
    return Layout(tuple(tensor.shape), tensor.stride(), str(tensor.dtype).split(".")[-1], str(tensor.device))


def _flags() -> dict[str, bool]:
    cudnn, flags = sys.modules["torch"].backends.cudnn, {}
    for name in ("enabled", "benchmark", "deterministic", "allow_tf32"):
        with contextlib.suppress(RuntimeError):  # allow_tf32, once the script has set fp32_precision
            flags[name] = getattr(cudnn, name)
    return flags


def from_arguments(backward: bool, arguments: Sequence[Any]) -> Convolution:
    """Describe a convolution by the arguments of aten.convolution or aten.convolution_backward."""
    image, weight, bias, stride, padding, dilation, transposed, output_padding, groups = arguments[backward:][
        :9
    ]
    mask = tuple(arguments[10]) if backward else (False, False, False)
    return Convolution(
        backward=backward,
        input=_layout(image),
        weight=_layout(weight),
        bias=any(bias or ()) if backward else bias is not None,
        stride=tuple(stride),
        padding=tuple(padding),
        dilation=tuple(dilation),
        transposed=transposed,
        output_padding=tuple(output_padding),
        groups=groups,
        output_mask=mask,
        grad_output=_layout(arguments[0]) if backward and arguments[0] is not None else None,
        flags=_flags(),
        exact=True,
    )


def note(error: BaseException, convolution: Convolution) -> None:
    """Attach the convolution to the error that it raised, for `find`."""
    setattr(error, _NOTE, convolution)


def _from_layer(names: dict[str, Any]) -> Convolution:
    layer, image = names["self"], names["input"]
    weight = names.get("weight", layer.weight)
    if image.dim() < weight.dim():
        image = image.unsqueeze(0)
    padding = layer.padding
    if isinstance(padding, str):
        padding = layer._reversed_padding_repeated_twice[-2::-2]
    output_padding = names.get("output_padding", layer.output_padding)
    geometry = layer.stride, padding, layer.dilation, layer.transposed, output_padding, layer.groups
    return from_arguments(False, (image, weight, layer.bias, *geometry))._replace(exact=False)


def _newest_first(roots: Sequence[Any]) -> list[Any]:
    nodes, waiting = set(), [getattr(root, "grad_fn", None) for root in roots]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            waiting += (following for following, _ in node.next_functions)
    return sorted(nodes, key=lambda node: node._sequence_nr(), reverse=True)


def _still_saved(node: Any) -> list[Any]:
    """Unlike node._saved_input, this runs no hook: activation checkpointing's would run the model."""
    found: list[Any] = []
    for name in dir(node):
        if name.startswith("_raw_saved_"):
            with contextlib.suppress(RuntimeError):  # a list that has been freed
                saved = getattr(node, name)
                found += saved if isinstance(saved, tuple) else [saved]
    return [saved for saved in found if saved is not None and saved.data is not None]


def failed_node(error: BaseException) -> Any:
    """The node, of any kind, in which a backward pass raised this. None if it cannot be told."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if _runs_backward(frame):
            return _node_in(frame.f_locals)
    return None


def _runs_backward(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "torch.autograd" and frame.f_code.co_name in (
        "backward",
        "grad",
    )


def _node_in(names: dict[str, Any]) -> Any:
    # Then there are nodes that hold their tensors without having failed.
    if names["retain_graph"] or names["inputs"]:
        return None
    return next(filter(_still_saved, _newest_first(names["tensors"])), None)


def _from_node(node: Any) -> Convolution | None:
    if node is None or node.name() != "ConvolutionBackward0":
        return None
    image, weight = node._raw_saved_input, node._raw_saved_weight
    if image.unpack_hook or weight.unpack_hook:
        return None
    geometry = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    values = [getattr(node, f"_saved_{name}") for name in ("bias_sym_sizes_opt", *geometry)]
    mask = [following is not None for following, _ in node.next_functions]
    return from_arguments(True, (None, image.data, weight.data, *values, mask))


def _from_frames(frames: list[FrameType]) -> Convolution | None:
    torch = sys.modules["torch"]
    for frame in reversed(frames):
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module == "torch.nn.modules.conv" and function in ("forward", "_conv_forward"):
            return _from_layer(frame.f_locals)
        if module == "torch._ops" and function == "__call__":  # as compiled code calls it
            names = frame.f_locals
            if names["self"] is torch.ops.aten.convolution_backward.default:
                return from_arguments(True, names["args"])
        if _runs_backward(frame):
            return _from_node(_node_in(frame.f_locals))
    return None


def find(error: BaseException) -> Convolution | None:
    """Return the convolution that failed, or None if there is none or it cannot be told."""
    for each in job.causes(error):
        with contextlib.suppress(Exception):  # another version's private parts
            frames = [frame for frame, _ in traceback.walk_tb(each.__traceback__)]
            if found := getattr(each, _NOTE, None) or _from_frames(frames):
                return found
    return None
