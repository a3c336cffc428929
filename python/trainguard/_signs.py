"""Signs of trouble that the job would keep to itself (src/job/signs.h)."""

from __future__ import annotations

import ctypes
import errno
import math
import time
from typing import Any

from trainguard import _library

# Declared now: once memory has run out, that may no longer work.
_refused = _library.declare(_library.quick, "tg_job_refused", None, ctypes.c_char_p)
_loss = _library.declare(_library.quick, "tg_job_loss", None, ctypes.c_int64)


def report_refused_memory(error: BaseException | None) -> None:
    """PyTorch's writer raises an error of its own on top of a MemoryError, and callers retry on that one."""
    for _ in range(8):
        if error is None:
            return
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
            _refused(b"MemoryError" if isinstance(error, MemoryError) else b"ENOMEM")
            return
        error = error.__context__


class LossWatch:
    """Looks at the loss now and then. A GPU's is copied without waiting, and read at a later pass.

    A loss scaler's overflows give infinities, or a NaN that the next batch does not repeat. Neither counts.
    """

    SECONDS_APART, NANS_IN_A_ROW = 0.5, 8

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.due = 0.0
        self.pending: tuple[Any, Any, int] | None = None
        self.nans = self.nan_since = 0

    def on_backward(self, loss: Any) -> None:
        if time.monotonic() < self.due:
            return
        self.due = math.inf  # and so it stays, if the look fails
        with _library.guarded("watch the loss"):
            self.look(loss)
            self.due = time.monotonic() + (0 if 0 < self.nans < self.NANS_IN_A_ROW else self.SECONDS_APART)

    def look(self, loss: Any) -> None:
        torch = self.torch
        # A tracer would record our copy, and a CUDA graph's capture allows not even a query.
        if type(loss) is not torch.Tensor or torch._C._len_torch_dispatch_stack():
            return
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return
        if self.pending:
            copy, copied, step = self.pending
            if not copied.query():
                return
            self.pending = None
            self.judge(copy.item(), step)
        if loss.numel() != 1 or not loss.is_floating_point():
            return
        if loss.is_cuda:
            copy, copied = loss.detach().to("cpu", non_blocking=True), torch.cuda.Event()
            copied.record(torch.cuda.current_stream(loss.device))
            self.pending = copy, copied, _library.get_step() + 1
        elif loss.device.type == "cpu":
            self.judge(loss.detach().item(), _library.get_step() + 1)

    def judge(self, value: float, step: int) -> None:
        if not math.isnan(value):
            if self.nans >= self.NANS_IN_A_ROW:
                _loss(-1)
            self.nans = 0
            return
        self.nan_since = self.nan_since if self.nans else step
        self.nans += 1
        if self.nans == self.NANS_IN_A_ROW:
            _loss(self.nan_since)
