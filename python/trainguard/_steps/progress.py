"""Report PyTorch's progress: batches, forward and backward passes, and steps."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from trainguard._core import distributed, ffi, job, patch, versions
from trainguard._files import ledger, stages
from trainguard._source import resume_option
from trainguard._steps import forwards, loss_watch, manual, probe, spent, tracing, trained

has_compiled_steps = False
takes_snapshots = False
#: Snapshots set this while a copy is under way. It ends the copy, and waits for it if its argument is true.
joining: Callable[[bool], None] | None = None
#: The resume engine sets this until the job reaches its resume point. It says that an update is no step.
withholds: Callable[[], bool] | None = None
#: The follower of unedited loops sets this. It is called with False for a backward pass, and True for an
#: update.
follows: Callable[[bool], None] | None = None

_counting = not stages.rehearses
_progress: _Progress


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """The updates in the block are no steps of the run."""
    global _counting
    before, _counting = _counting, False
    try:
        yield
    finally:
        _counting = before


class _Progress:
    """Whatever torch.compile traces must not call into our library: each hook first asks `compiling`.

    The hooks run on cold caches, where each call of a Python function counts, so they make few.
    """

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.compiling: Callable[[], bool] = bool  # that is, false: nothing has been traced yet
        self.wants_mark = job.builtin("mark_due")
        self.worked_since_step = True
        self.last_optimizer = 0
        self.compiled_step: Any = None
        self.batch_size = 0
        self.recorder = probe.Recorder(torch)

    def on_tracing(self) -> None:
        self.compiling = tracing.is_compiling

    def on_step(
        self, optimizer: Any, arguments: object = None, keywords: object = None, is_late: bool = False
    ) -> None:
        if self.compiling():
            self.compiled_step = optimizer  # Dynamo repeats this store after each run of the compiled step
            return
        if follows and _counting:
            follows(True)
        # An update that only prepares an optimizer for a load must not end the script's top.
        if optimizer is not trained.newest_optimizer() and (_counting or stages.rehearses):
            trained.follow(optimizer)
            if self.wants_mark():  # the gradients came from torch.autograd.grad, or from a compiled graph
                ledger.on_training(math.nan)
        if spent.is_watching or spent.optimizers_seen != trained.optimizers_seen:
            spent.on_step(optimizer)
        if id(optimizer) != self.last_optimizer:
            # Several optimizers that share one backward pass, or wrap each other, make one step.
            if not self.worked_since_step:
                if self.recorder.part and _counting and not is_late:
                    self.recorder.record(optimizer)
                return
            self.last_optimizer = id(optimizer)
        self.worked_since_step = False
        self.recorder.part = 0
        counts = _counting and not (withholds and withholds())
        if counts and job.step() and self.recorder.on_step(optimizer, self.batch_size, is_late):
            resume_option.send()
            versions.send_at_first_step()

    def count_compiled_step(self) -> None:
        global has_compiled_steps
        has_compiled_steps = True
        optimizer, self.compiled_step = self.compiled_step, None
        self.on_step(optimizer, is_late=True)


def _read_loss(torch: Any, loss: Any) -> float:
    """Read the first loss, by which we tell a job that starts over. On a GPU that takes one wait."""
    if ffi.tg_job_ledger_has_marks() or type(loss) is not torch.Tensor or loss.numel() != 1:
        return math.nan
    with contextlib.suppress(Exception):
        if loss.device.type in ("cpu", "cuda", "mps") and not tracing.is_active(torch):
            return float(loss.detach())
    return math.nan


def hook_torch(torch: Any) -> None:
    global _progress
    tracing.find_is_compiling(torch)
    manual.hook_optimizers(torch.optim)
    progress = _progress = _Progress(torch)
    forwards.watch(torch, progress.on_tracing)
    job.step = job.builtin("step")
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(patch.guard("count steps", progress.on_step))

    await_batch, report_batch, no_more_batches = map(job.builtin, ("await_batch", "batch", "no_more_batches"))

    def next_batch(original: patch.Method, self: Any) -> Any:
        if progress.compiled_step is not None:
            progress.count_compiled_step()
        await_batch()
        try:
            batch = original(self)
        except StopIteration:
            no_more_batches()
            raise
        progress.batch_size = getattr(getattr(self, "_index_sampler", None), "batch_size", None) or 0
        trained.dataset = id(getattr(self, "_dataset", None))
        report_batch()
        return batch

    patch.around(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", next_batch)

    watch_loss, report_backward = loss_watch.LossWatch(torch).on_backward, job.builtin("backward")
    wants_mark, weights = progress.wants_mark, manual.Weights()

    def backward(*arguments: Any, **keywords: Any) -> None:
        if not progress.compiling():
            if progress.compiled_step is not None:
                progress.count_compiled_step()
            progress.worked_since_step = True
            if spent.is_watching:
                spent.on_backward()
            if wants_mark():
                ledger.on_training(_read_loss(torch, arguments[0] if arguments else None))
            if report_backward() and _counting:
                progress.recorder.on_backward(arguments[0] if arguments else None)
            watch_loss(arguments[0] if arguments else None)
            if follows and _counting:
                follows(False)
            if not manual.has_optimizer:
                weights.find(arguments[0] if arguments else None)
                progress.on_step(weights)

    patch.before(torch.autograd, "backward", backward)


def spent_gradients() -> dict[int, bool]:
    """By the id of each weight whose gradient no later step will use: whether it is zeroed, or dropped."""
    return {} if _progress.worked_since_step else spent.find()


def hook_cuda_graphs(graphs: Any) -> None:
    """A replay runs whole steps that none of our other hooks sees. It counts if its capture ended in one."""
    optimizers: weakref.WeakKeyDictionary[Any, Callable[[], Any]] = weakref.WeakKeyDictionary()

    def begin_capture(*arguments: Any, **keywords: Any) -> None:
        _progress.worked_since_step = True

    def end_capture(graph: Any, *arguments: Any, **keywords: Any) -> None:
        optimizers[graph] = type(None) if _progress.worked_since_step else trained.newest_optimizer

    def replay(original: patch.Method, graph: Any) -> Any:
        job.beat()
        if joining:
            joining(True)
        result = original(graph)
        if (optimizer := optimizers.get(graph, type(None))()) is not None:
            _progress.worked_since_step = True
            _progress.on_step(optimizer)
        return result

    patch.before(graphs.CUDAGraph, "capture_begin", begin_capture)
    patch.before(graphs.CUDAGraph, "capture_end", end_capture)
    patch.around(graphs.CUDAGraph, "replay", replay)


def hook_inductor(output_code: Any) -> None:
    """What Inductor has compiled runs out of Dynamo's sight, so this is safe where a module hook is not."""
    patch.before(output_code.CompiledFxGraph, "__call__", lambda *arguments, **keywords: job.beat())


def hook_worker_start(signal_handling: Any) -> None:
    def start(original: patch.Method) -> None:
        original()
        ffi.tg_job_become_worker()
        ffi.tg_job_snapshot_serve_trainer(takes_snapshots and not distributed.is_apart())

    patch.around(signal_handling, "_set_worker_signal_handlers", start)
