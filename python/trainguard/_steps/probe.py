"""Record each step, so that one which runs again after a resume can be compared with its first time.

src/job/probe.h says which steps are recorded, and src/model/step.h what a record holds. What is sampled
depends only on the job's present state, never on what this process has seen, so all attempts sample alike.
"""

from __future__ import annotations

import collections
import ctypes
import itertools
import numbers
import operator
import struct
import weakref
import zlib
from array import array
from collections.abc import Iterable
from typing import Any

from trainguard._core import ffi, job, patch
from trainguard._source import counters
from trainguard._steps import tracing

TENSORS, VALUES = 4, 64
MOST_PENDING = 8  # records that wait for a GPU

_RECORD = struct.Struct(ffi.STRUCTURES["tg_step"])
_SETTINGS = ("lr", "momentum", "weight_decay")
_probe_is_due, _follows_resume_point = job.builtin("probe_due"), job.builtin("follows_resume_point")
_learns = operator.attrgetter("requires_grad")

_schedulers: list[weakref.ref[Any]] = []


def hook_schedulers(lr_scheduler: Any) -> None:
    """Each scheduler but the one for plateaus makes this call as it is built."""

    def initial_step(original: patch.Method, self: Any) -> Any:
        if not any(known() is self for known in _schedulers):
            _schedulers[:] = [*(known for known in _schedulers if known() is not None), weakref.ref(self)]
        return original(self)

    patch.around(lr_scheduler.LRScheduler, "_initial_step", initial_step)


def _schedule(optimizer: Any) -> tuple[int, int]:
    """Return the count and period of the optimizer's scheduler, unless it has several."""
    found = [
        scheduler
        for scheduler in (known() for known in _schedulers)
        if getattr(getattr(scheduler, "optimizer", None), "param_groups", None) is optimizer.param_groups
    ]
    scheduler: Any = found[0] if len(found) == 1 else None
    count = getattr(scheduler, "last_epoch", None)
    if type(count) is not int or not 0 <= count < 1 << 31:
        return -1, 0
    kind = type(scheduler)
    if kind.__module__ != "torch.optim.lr_scheduler" or hasattr(scheduler, "lr_lambdas"):
        return count, 0
    period = 1 if kind.__name__ == "ExponentialLR" else getattr(scheduler, "step_size", 1 << 31)
    return count, int(min(period, (1 << 31) - 1))


def _number(value: Any) -> float:
    """0 for what is no number, or is on a GPU."""
    if getattr(value, "is_cpu", False):
        return float(value.item()) if value.numel() == 1 else 0.0
    return float(value) if value is not None and isinstance(value, (int, numbers.Real)) else 0.0


def _settings(groups: list[dict[str, Any]]) -> tuple[float, int]:
    """Return the highest learning rate, and a digest of all the settings that schedules change."""
    rows = [[*map(group.get, _SETTINGS), *(group.get("betas") or ())] for group in groups]
    values = [[value if type(value) is float else _number(value) for value in row] for row in rows]
    digest = zlib.crc32(array("d", itertools.chain.from_iterable(values)))
    return max((row[0] for row in values), default=0.0), digest


def _counts(states: Iterable[object]) -> list[Any]:
    return [state["step"] for state in states if isinstance(state, dict) and "step" in state]


class Record:
    """A tg_step. Its loss and its counts may be tensors on a device, until those have been read."""

    def __init__(self, step: int, part: int = 0, flags: int = 0, loss: Any = None) -> None:
        self.step, self.part, self.flags, self.loss = step, part, flags, loss
        self.counts: list[Any] = []
        self.weights = self.optimizer = self.random = 0  # digests
        self.rate, self.settings = 0.0, 0
        self.schedule = (-1, 0)

    def send(self) -> None:
        flags, loss = (
            (self.flags | ffi.TG_STEP_HAS_LOSS, self.loss) if type(self.loss) is float else (self.flags, 0.0)
        )
        count = int(max(map(_number, self.counts), default=0)) or -1
        results = (self.step, 0, self.part, flags, loss, self.rate, self.weights, count)
        ffi.tg_job_record_step(
            _RECORD.pack(*results, self.optimizer, self.settings, self.random, *self.schedule, 0)
        )


class Gathered:
    """This gathers all that a record needs from a device into one small tensor there."""

    def __init__(self, torch: Any, record: Record, weights: list[Any]) -> None:
        device = weights[0].device

        def here(values: list[Any]) -> list[Any]:
            tensors = (each for each in values if type(each) is torch.Tensor)
            return [each.reshape(1) for each in tensors if each.device == device and each.numel() == 1]

        def spread(weight: Any) -> Any:
            stride = weight.numel() // VALUES | 1
            return weight.detach().as_strided(((weight.numel() - 1) // stride + 1,), (stride,))

        counts, losses = here(record.counts), here([record.loss])
        self.record, self.counts, self.losses = record, len(counts), len(losses)
        self.values = torch.cat(
            [*counts, *losses, *(spread(each) for each in weights if each.device == device)]
        )
        self.copied: Any = None
        record.loss = None if losses else record.loss
        record.counts = [] if counts else record.counts

    def start_copy(self, torch: Any) -> None:
        stream, self.copied = torch.cuda.current_stream(self.values.device), torch.cuda.Event()
        self.values = self.values.to("cpu", non_blocking=True)
        self.copied.record(stream)

    def send(self) -> None:
        """This waits for the device, unless the copy has arrived."""
        if self.copied:
            self.copied.synchronize()
        record, values = self.record, self.values.tolist()
        record.counts += values[: self.counts]
        record.loss = values[self.counts] if self.losses else record.loss
        record.weights = zlib.crc32(array("d", values[self.counts + self.losses :])) | 1 << 32
        record.flags |= ffi.TG_STEP_ON_GPU
        record.send()


class Recorder:
    """The CPU's weights are read where they lie. CUDA's are gathered on the GPU, copied without waiting, and
    sent at a later step. Only a probe waits for a device, and probes follow a start or a save."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.plain = (torch.Tensor, torch.nn.Parameter)
        self.floats = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
        self.loss: Any = None  # of the newest backward pass: a float, or a tensor on a device
        self.part = 0  # of the next record of this step, or 0 if this step is not recorded
        self.seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.pending: collections.deque[Gathered] = collections.deque()
        self.failed = False

    def on_backward(self, loss: Any) -> None:
        # A tracer would record what we do with the tensor.
        if self.failed or type(loss) is not self.torch.Tensor or self.torch._C._len_torch_dispatch_stack():
            return
        self.failed = True  # and so it stays, if anything here fails
        with job.guarded("record the loss"):
            if loss.numel() == 1 and loss.dtype in self.floats:
                self.loss = loss.item() if loss.is_cpu else loss.detach()
            self.failed = False

    def on_step(self, optimizer: Any, batch_size: int, is_late: bool) -> bool:
        """Returns whether the step wanted a probe. A step that is counted late is not recorded, since a save
        may lie between it and its count."""
        probes = _probe_is_due()
        if not is_late:
            self.record(optimizer, waits=probes)
        if probes and not tracing.is_capturing(self.torch):
            with job.guarded("check the resume"):
                counts = _counts(itertools.islice(optimizer.state.values(), 32))
                words = counters.describe(job.get_step()).encode()
                ffi.tg_job_probe(words, len(words), max(map(int, counts), default=-1), batch_size)
        return probes

    def record(self, optimizer: Any, waits: bool = False) -> None:
        loss, self.loss = self.loss, None
        if self.failed or tracing.is_active(self.torch):
            return
        self.failed = True
        with job.guarded("record the steps"):
            record = Record(job.get_step(), self.part, loss=loss)
            self.send(record, self.describe(record, optimizer), waits)
            self.part += 1
            self.failed = False

    def describe(self, record: Record, optimizer: Any) -> list[Any]:
        """Fill in all of the record but its weights, and return the weights to sample."""
        groups = optimizer.param_groups
        learning = [*filter(_learns, itertools.chain.from_iterable([group["params"] for group in groups]))]
        # The last layer is the surest to change in each step, and an odd stride meets weights and biases.
        chosen = learning[:: -(len(learning) // TENSORS | 1)][:TENSORS]
        weights = self.readable(chosen)
        if self.seen.get(id(optimizer)) is not optimizer:
            self.seen[id(optimizer)] = optimizer
            record.flags |= ffi.TG_STEP_NEW_OPTIMIZER
        identity = f"{type(optimizer).__name__} {len(learning)} {weights[0].numel() if weights else 0}"
        record.optimizer = zlib.crc32(identity.encode())
        # Adam counts on the host and in place, and a record may wait for its GPU until some steps later.
        counts = _counts(map(optimizer.state.get, chosen))
        record.counts = [_number(each) if getattr(each, "is_cpu", True) else each for each in counts]
        record.rate, record.settings = _settings(groups)
        record.schedule = _schedule(optimizer)
        if _follows_resume_point():
            random = self.torch.default_generator.get_state()  # its place comes first, then its words
            record.random = zlib.crc32(ctypes.string_at(random.data_ptr(), min(random.numel(), 64))) or 1
        return weights

    def readable(self, weights: list[Any]) -> list[Any]:
        """Reading a sharded or lazy tensor could start a collective or a compilation."""
        torch, plain = self.torch, self.plain
        own_parts: list[Any] = [
            each if type(each) in plain else getattr(each, "_local_tensor", None) for each in weights
        ]
        return [
            weight
            for weight in own_parts
            if type(weight) in plain
            and weight.dtype in self.floats
            and weight.layout is torch.strided
            and (weight.is_contiguous() or weight.is_contiguous(memory_format=torch.channels_last))
            and (weight.is_cpu or weight.is_cuda or weight.device.type in ("mps", "xpu"))
            # FSDP frees a weight's memory and keeps its shape.
            and 0 < weight.numel() * weight.element_size() <= weight.untyped_storage().nbytes()
        ]

    def send(self, record: Record, weights: list[Any], waits: bool) -> None:
        pending = self.pending
        while pending and (waits or pending[0].copied.query()):
            pending.popleft().send()
        if weights and not weights[0].is_cpu:
            if waits:
                Gathered(self.torch, record, weights).send()
            elif weights[0].is_cuda and len(pending) < MOST_PENDING:
                pending.append(Gathered(self.torch, record, weights))
                pending[-1].start_copy(self.torch)
        elif not pending:  # records go in order
            spans = array("Q")
            for weight in weights:
                if weight.is_cpu:
                    spans.extend((weight.data_ptr(), weight.numel() * weight.element_size()))
            record.weights = ffi.tg_job_sample(spans.tobytes(), len(spans) // 2)
            record.send()
