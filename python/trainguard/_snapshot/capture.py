"""One snapshot, from gathering the state until it is complete (src/job/snapshot.h)."""

from __future__ import annotations

import array
import ctypes
import gc
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from trainguard._core import job
from trainguard._core.job import blocking, declare, quick
from trainguard._files import ledger
from trainguard._snapshot import pickling
from trainguard._steps import progress

SKIPPED, TO_MEMORY, TO_DISK = range(3)  # tg_snapshot_way
_pointer, _text, _int, _size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_uint64

_start = declare(quick, "tg_job_snapshot_start", _int, _int)
_begin = declare(blocking, "tg_job_snapshot_begin", _int, _text, _text, _size, _pointer, ctypes.c_uint32)
_can_use_gpu = declare(quick, "tg_job_snapshot_can_use_gpu", _int)
_copy = declare(blocking, "tg_job_snapshot_copy", _int)
_is_copying = declare(quick, "tg_job_snapshot_is_copying", _int)
_storage = declare(quick, "tg_job_snapshot_storage", _pointer, _int)
_leave = declare(quick, "tg_job_snapshot_leave", None)
_write = declare(blocking, "tg_job_snapshot_write", _int, _pointer, _size)
_end = declare(blocking, "tg_job_snapshot_end", _int, _int, _int)


def _is_capturing() -> bool:
    try:
        return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # a fault of the job's, for its own next call to raise; our copy fails of it too
        return False


class Turn:
    """Only an optimizer's own state is copied late. Scripts change weights and buffers in ways that nothing
    shows, such as `weight.data.clamp_()`, so those are in the buffer before the job goes on."""

    copies_late: ClassVar[bool] = True
    hooked: ClassVar[bool] = False

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.pickled: pickling.Pickled | None = None  # it keeps the storages alive
        self.on_gpu = False
        self.ending = threading.RLock()  # optimizers that step inside backward do so on a thread for each GPU

    def take(self, label: str, state: Callable[[], object], wait: bool) -> bool:
        """If `progress.joining` is set afterwards, the copy is still under way."""
        how = 0 if _is_capturing() else _start(wait)
        if not how:
            return False
        copied, collects = False, gc.isenabled()
        gc.disable()  # we make many objects and no cycles, and a full collection takes longer than a turn
        try:
            with job.guarded("take a snapshot"):
                gathered = state()
                ledger.mark(label)
                copied = self.copy(label, gathered, may_be_late=how == 1)
        finally:
            if copied and self.pickled and self.pickled.versions:
                _leave()
                progress.joining = self.join
            else:
                copied = self.end(copied)
            if collects:
                gc.enable()
        return copied

    def copy(self, label: str, state: object, may_be_late: bool) -> bool:
        on_gpus = torch.cuda.is_initialized() and not torch.version.hip and _can_use_gpu()
        late = self.find_late() if on_gpus and may_be_late else set()
        pickled = self.pickled = pickling.Pickled(state, late, on_gpus)
        self.sources = array.array("Q", pickled.sources)
        lanes = pickled.sources[3::4]
        self.on_gpu = any(lanes)
        way = _begin(
            job.encode(label),
            pickled.bytes,
            len(pickled.bytes),
            self.sources.buffer_info()[0],
            len(lanes),
        )
        if way != TO_MEMORY:
            pickled.versions.clear()
            return way == TO_DISK and all(map(self.write, pickled.storages))
        if pickling.OTHER in lanes:
            for index, storage in enumerate(pickled.storages):
                if lanes[index] == pickling.OTHER:
                    pickling.storage_at(_storage(index), storage.nbytes()).copy_(storage)
        return bool(_copy())

    @staticmethod
    def write(storage: Any) -> bool:
        on_host = storage.cpu()
        return bool(_write(on_host.data_ptr(), on_host.nbytes()))

    @classmethod
    def find_late(cls) -> set[int]:
        if not cls.copies_late or progress.has_compiled_steps or not progress.optimizers:
            return set()
        if not cls.hooked:
            cls.hooked = True
            register_optimizer_step_pre_hook(_join_before_step)
        states = (state for optimizer in progress.optimizers for state in optimizer.state.values())
        return {id(value) for state in states if isinstance(state, dict) for value in state.values()}

    def join(self, wait: bool = True) -> None:
        if self.pid == os.getpid():
            if _is_capturing() or (not wait and _is_copying()):
                return
            with self.ending:
                if self.pickled:
                    unchanged = self.pickled.is_unchanged()
                    Turn.copies_late &= unchanged  # this script changes its optimizer's state between steps
                    self.end(unchanged)
        progress.joining = None

    def end(self, complete: bool) -> bool:
        try:
            return bool(_end(complete, 1 if self.on_gpu else torch.get_num_threads()))
        finally:  # a signal's handler may raise as the call returns
            self.pickled = None


def _join_before_step(optimizer: object, arguments: object, keywords: object) -> None:
    if not torch.compiler.is_compiling() and progress.joining:
        progress.joining(True)
