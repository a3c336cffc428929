"""One snapshot, from gathering the state until it is complete (src/job/snapshot.h)."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from trainguard._core import distributed, ffi, job, patch
from trainguard._files import ledger
from trainguard._snapshot import frozen, pickling, replicas, views
from trainguard._state import states
from trainguard._steps import progress, tracing, trained

_PIECE = 16 << 20  # bytes of a storage that are checked at a time
_views = views.Views()


def _can_use_driver() -> bool:
    return bool(torch.cuda.is_initialized() and not torch.version.hip and ffi.tg_job_snapshot_can_use_gpu())


def _follow_current_streams(lanes: Iterable[int]) -> None:
    """Wait only for what torch.save would. Another stream may await a rank that awaits our next step."""
    for gpu in {(lane - ffi.TG_LANE_GPU) // 2 for lane in lanes if lane >= ffi.TG_LANE_GPU}:
        ffi.tg_job_snapshot_follow_stream(gpu, torch.cuda.current_stream(gpu).cuda_stream)


def _check(storages: list[torch.UntypedStorage], lanes: Sequence[int]) -> None:
    """Hand over PyTorch's own copy of all that the driver has copied. What was queued last comes first."""
    on_gpus = (index for index, lane in enumerate(lanes) if lane >= ffi.TG_LANE_GPU)
    staging = torch.UntypedStorage(_PIECE, device="cpu")
    for index in sorted(on_gpus, key=lambda index: (lanes[index] & 1, -index)):
        storage = storages[index]
        for start in range(0, storage.nbytes(), _PIECE):
            size = min(_PIECE, storage.nbytes() - start)
            staging[:size].copy_(storage[start : start + size])
            ffi.tg_job_snapshot_check(index, start, staging.data_ptr(), size)


def _is_capturing() -> bool:
    try:
        return tracing.is_capturing(torch)
    except RuntimeError:  # a fault of the job's, for its own next call to raise; our copy fails of it too
        return False


class Capture:
    """On a GPU, only an optimizer's own state is copied late. Scripts change weights and buffers in ways that
    nothing there shows, such as `weight.data.clamp_()`, so those are in the buffer before the job goes on."""

    copies_late: ClassVar[bool] = True
    hooked: ClassVar[bool] = False
    frozen: ClassVar[frozen.Frozen | None] = None

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.pickled: pickling.Pickled | None = None  # it keeps the storages alive
        self.on_gpu = False
        self.ending = threading.RLock()  # optimizers that step inside backward do so on a thread for each GPU

    def take(self, label: str, state: Callable[[], object], wait: bool) -> bool:
        """If `progress.joining` is set afterwards, the copy is still under way."""
        need = 0 if _is_capturing() else ffi.tg_job_snapshot_start(wait)
        if not need:
            return False
        copied, collects = False, gc.isenabled()
        gc.disable()  # we make many objects and no cycles, and a full collection takes longer than a capture
        try:
            with job.guarded("take a snapshot"), contextlib.suppress(states.NotAtRest):
                if pickled := self.pickle(label, state, need):
                    ledger.mark(label)
                    copied = self.copy(label, pickled)
                else:
                    ffi.tg_job_snapshot_put_off()
        finally:
            may_go_on = copied and need != ffi.TG_CAPTURE_AT_ONCE
            if may_go_on and self.pickled and (self.pickled.versions or ffi.tg_job_snapshot_is_copying()):
                if not Capture.hooked:
                    Capture.hooked = True
                    register_optimizer_step_pre_hook(patch.guard("finish a snapshot", _join_before_step))
                ffi.tg_job_snapshot_leave()
                progress.joining = self.join
            else:
                copied = self.end(copied)
            if collects:
                gc.enable()
        return copied

    def pickle(self, label: str, state: Callable[[], object], need: int) -> pickling.Pickled | None:
        """Return None if an optional snapshot had better wait for the files of the frozen weights."""
        on_gpus, is_needed = _can_use_driver(), need != ffi.TG_CAPTURE_OPTIONAL
        known, whole, state = Capture.frozen, None, functools.cache(state)
        if not known or (known.label, known.pid) != (label, self.pid):
            whole = pickling.Pickled(state(), (), on_gpus, {})
            known = Capture.frozen = frozen.Frozen(label, whole.untrained(), sum(whole.sources[1::4]))
        if not known.is_ready(wait=is_needed):
            return None
        late = self.find_late() if on_gpus and need != ffi.TG_CAPTURE_AT_ONCE else set()
        alike = replicas.find() if type(state()) is dict else None
        apart = {**known.kept_apart(), **(alike.apart if alike else {})}
        pickled = whole if whole and not (late or apart) else None
        pickled = pickled or pickling.Pickled(state(), late, on_gpus, apart, _views)
        if alike:
            alike.conclude(pickled)
        return pickled

    def copy(self, label: str, pickled: pickling.Pickled) -> bool:
        self.pickled = pickled
        self.sources = pickled.sources  # the library reads them until the capture ends
        lanes = pickled.sources[3::4]
        self.on_gpu = any(lanes)
        way = ffi.tg_job_snapshot_begin(
            job.encode(label),
            pickled.bytes,
            len(pickled.bytes),
            self.sources.buffer_info()[0],
            len(lanes),
        )
        if way != ffi.TG_SNAPSHOT_TO_MEMORY:
            pickled.versions.clear()
            return way == ffi.TG_SNAPSHOT_TO_DISK and all(map(self.write, pickled.storages))
        if ffi.TG_LANE_OTHER in lanes:
            for index, storage in enumerate(pickled.storages):
                if lanes[index] == ffi.TG_LANE_OTHER:
                    pickling.storage_at(ffi.tg_job_snapshot_storage(index), storage.nbytes()).copy_(storage)
        if distributed.ranks() > 1:
            _follow_current_streams(lanes)
        if not ffi.tg_job_snapshot_copy(0 if progress.has_compiled_steps else torch.get_num_threads()):
            return False
        if ffi.tg_job_snapshot_needs_check():
            _check(pickled.storages, lanes)
        return True

    @staticmethod
    def write(storage: Any) -> bool:
        on_host = storage.cpu()
        return bool(ffi.tg_job_snapshot_write(on_host.data_ptr(), on_host.nbytes()))

    @classmethod
    def find_late(cls) -> set[int]:
        if not cls.copies_late or progress.has_compiled_steps or not trained.optimizers:
            return set()
        return set(map(id, trained.own_tensors()))

    def join(self, wait: bool = True) -> None:
        if self.pid == os.getpid():
            if _is_capturing() or (not wait and ffi.tg_job_snapshot_is_copying()):
                return
            with self.ending:
                if self.pickled:
                    unchanged = self.pickled.is_unchanged()
                    Capture.copies_late &= (
                        unchanged  # this script changes its optimizer's state between steps
                    )
                    self.end(unchanged)
        progress.joining = None

    def end(self, complete: bool) -> bool:
        try:
            return bool(ffi.tg_job_snapshot_end(complete, 1 if self.on_gpu else torch.get_num_threads()))
        finally:  # a signal's handler may raise as the call returns
            self.pickled = None


def _join_before_step(optimizer: object, arguments: object, keywords: object) -> None:
    if not tracing.is_compiling() and progress.joining:
        progress.joining(True)
