"""Report PyTorch's progress: batches, forward and backward passes, and steps."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from trainguard import _advice, _forwards, _library, _probe, _signs

# What snapshots need to know of the steps, and tell them.
optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
has_compiled_steps = False
takes_snapshots = False
joining: Callable[[bool], None] | None = None  # ends a copy that is under way; if asked to, by waiting for it

_counting = True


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
    """Whatever torch.compile traces must not call into our library: each hook first asks `compiling`."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
        self.forwards = _forwards.Forwards(torch)
        self.worked_since_step = True
        self.last_optimizer = 0
        self.compiled_step: Any = None
        self.batch_size = 0

    def on_batch(self, iterator: Any) -> None:
        self.batch_size = getattr(getattr(iterator, "_index_sampler", None), "batch_size", None) or 0
        _library.batch()
        self.forwards.expect_pass()

    def on_backward(self) -> None:
        self.count_compiled_step()
        self.worked_since_step = True
        _library.enter(_library.STEP)
        self.forwards.expect_pass()

    def on_step(self, optimizer: Any, arguments: object, keywords: object) -> None:
        if self.compiling():
            self.compiled_step = optimizer  # Dynamo repeats this store after each run of the compiled step
        else:
            self.count_step(optimizer)

    def count_compiled_step(self) -> None:
        global has_compiled_steps
        if self.compiled_step is not None:
            has_compiled_steps = True
            optimizer, self.compiled_step = self.compiled_step, None
            self.count_step(optimizer)

    def count_step(self, optimizer: Any) -> None:
        # Several optimizers that share one backward pass, or wrap each other, make one step.
        if not self.worked_since_step and id(optimizer) != self.last_optimizer:
            return
        self.worked_since_step = False
        if id(optimizer) != self.last_optimizer:
            self.last_optimizer = id(optimizer)
            with contextlib.suppress(TypeError):  # it has an __eq__ of its own
                optimizers.add(optimizer)
        self.forwards.expect_pass()
        if _counting and _library.step():
            _advice.send()
            with _library.guarded("check the resume"):
                _probe.send(self.torch, optimizer, self.batch_size)


def hook_torch(torch: Any) -> None:
    progress = _Progress(torch)
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(progress.on_step)

    loader_iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    original_next = loader_iterator.__next__

    @functools.wraps(original_next)
    def next_batch(self: Any) -> Any:
        progress.count_compiled_step()
        _library.enter(_library.DATA)
        try:
            batch = original_next(self)
        except StopIteration:
            _library.enter(_library.BETWEEN)
            progress.forwards.expect_pass()
            raise
        progress.on_batch(self)
        return batch

    loader_iterator.__next__ = next_batch

    loss_watch = _signs.LossWatch(torch)
    original_backward = torch.autograd.backward

    @functools.wraps(original_backward)
    def backward(*arguments: Any, **keywords: Any) -> Any:
        if not progress.compiling():
            progress.on_backward()
            loss_watch.on_backward(arguments[0] if arguments else None)
        return original_backward(*arguments, **keywords)

    torch.autograd.backward = backward


def _beat_on(owner: Any, name: str, may_step: bool) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        _library.beat()
        if may_step and joining:
            joining(True)
        return original(*arguments, **keywords)

    setattr(owner, name, call)


def hook_cuda_graphs(graphs: Any) -> None:
    """A replay runs whole steps that none of our other hooks sees."""
    _beat_on(graphs.CUDAGraph, "replay", may_step=True)


def hook_inductor(output_code: Any) -> None:
    """What Inductor has compiled runs out of Dynamo's sight, so this is safe where a module hook is not."""
    _beat_on(output_code.CompiledFxGraph, "__call__", may_step=False)


def hook_worker_start(signal_handling: Any) -> None:
    original = signal_handling._set_worker_signal_handlers

    def set_worker_signal_handlers() -> None:
        original()
        _library.become_worker()
        _library.quick["tg_job_snapshot_serve_trainer"](takes_snapshots)

    signal_handling._set_worker_signal_handlers = set_worker_signal_handlers
