"""Sample the training state after a step. Two attempts that agree on a step's sample made the same step."""

from __future__ import annotations

from typing import Any

from trainguard import _library

TENSORS, VALUES = 32, 64


def send(torch: Any, optimizer: Any, batch_size: int) -> None:
    # Reading a sharded or lazy tensor could start a collective or a compilation, and reading any while a
    # CUDA graph is being captured would break the capture.
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return
    learning = (
        weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad
    )
    weights = [
        weight
        for weight in (
            getattr(weight, "_local_tensor", weight) for weight in learning
        )  # a DTensor's own shard
        if type(weight) in (torch.Tensor, torch.nn.Parameter)
        and weight.device.type in ("cpu", "cuda", "mps", "xpu")
        and weight.layout == torch.strided
        and weight.numel()
    ]
    sample = []
    for weight in weights[:: len(weights) // TENSORS + 1]:
        in_memory_order = sorted(range(weight.dim()), key=weight.stride, reverse=True)
        values = weight.detach().permute(in_memory_order).reshape(-1)
        sample.append(values[:: values.numel() // VALUES + 1].tolist())
    counts = [
        state["step"] for state in optimizer.state.values() if isinstance(state, dict) and "step" in state
    ]
    state = repr(sample).encode() if sample else b""
    _library.probe(state, len(state), max(map(int, counts[:TENSORS]), default=-1), batch_size)
