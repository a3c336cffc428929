"""Report PyTorch's progress: batches, forward and backward passes, and steps."""

from __future__ import annotations

import functools
from typing import Any

from trainguard import _library, _probe

_HOOK_KEY = -0x7467  # PyTorch numbers its hooks from 0 up


class _Progress:
    """Whatever torch.compile traces must not call into our library: each hook first asks `compiling`."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
        self.forward_hooks = torch.nn.modules.module._global_forward_pre_hooks
        self.watch_forwards = True
        self.batch_came = False
        self.worked_since_step = True
        self.last_optimizer = 0
        self.batch_size = 0

    def await_forward(self) -> None:
        """A global hook slows every module's call, so ours is there only until the pass's first module."""
        if self.watch_forwards:
            self.forward_hooks[_HOOK_KEY] = self.on_forward

    def stop_watching_forwards(self) -> None:
        """Dynamo traces global hooks and guards on their table: ours would recompile or fail an export."""
        if self.watch_forwards:
            self.watch_forwards = False
            self.forward_hooks.pop(_HOOK_KEY, None)

    def on_forward(self, module: Any, inputs: object) -> None:
        if self.compiling():
            return
        training = module.training and self.torch.is_grad_enabled()
        # Evaluation with no loader has nothing that would put the hook back.
        if training or self.batch_came:
            self.forward_hooks.pop(_HOOK_KEY, None)
        self.batch_came = False
        _library.forward(training)

    def on_batch(self, iterator: Any) -> None:
        self.batch_size = getattr(getattr(iterator, "_index_sampler", None), "batch_size", None) or 0
        self.batch_came = True
        _library.batch()
        self.await_forward()

    def on_backward(self) -> None:
        self.worked_since_step = True
        _library.enter(_library.STEP)
        self.await_forward()

    def on_step(self, optimizer: Any, arguments: object, keywords: object) -> None:
        if self.compiling():
            return
        # Several optimizers that share one backward pass, or wrap each other, make one step.
        if not self.worked_since_step and id(optimizer) != self.last_optimizer:
            return
        self.worked_since_step = False
        self.last_optimizer = id(optimizer)
        self.await_forward()
        if _library.step():
            with _library.guarded("check the resume"):
                _probe.send(self.torch, optimizer, self.batch_size)


def hook_torch(torch: Any) -> None:
    progress = _Progress(torch)
    progress.await_forward()
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(progress.on_step)

    loader_iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    original_next = loader_iterator.__next__

    @functools.wraps(original_next)
    def next_batch(self: Any) -> Any:
        _library.enter(_library.DATA)
        try:
            batch = original_next(self)
        except StopIteration:
            _library.enter(_library.BETWEEN)
            progress.batch_came = False
            progress.await_forward()
            raise
        progress.on_batch(self)
        return batch

    loader_iterator.__next__ = next_batch

    original_backward = torch.autograd.backward

    @functools.wraps(original_backward)
    def backward(*arguments: Any, **keywords: Any) -> Any:
        if not progress.compiling():
            progress.on_backward()
        return original_backward(*arguments, **keywords)

    torch.autograd.backward = backward

    def before_tracing(original: Any) -> Any:
        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            progress.stop_watching_forwards()
            return original(*arguments, **keywords)

        return wrapper

    # Every way into Dynamo or torch.export makes a TracingContext; a compiled module looks for hooks earlier.
    from torch._guards import TracingContext

    TracingContext.__init__ = before_tracing(TracingContext.__init__)
    torch.compile = before_tracing(torch.compile)


def hook_worker_start(signal_handling: Any) -> None:
    original = signal_handling._set_worker_signal_handlers

    def set_worker_signal_handlers() -> None:
        original()
        _library.become_worker()

    signal_handling._set_worker_signal_handlers = set_worker_signal_handlers
