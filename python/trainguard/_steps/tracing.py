"""Tell whether PyTorch is recording operations, and so would record those that we make to read a tensor."""

from typing import Any


def is_capturing(torch: Any) -> bool:
    """Whether a CUDA graph is being captured. A capture allows not even a query."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_active(torch: Any) -> bool:
    return bool(torch._C._len_torch_dispatch_stack()) or is_capturing(torch)
