"""Notice forward passes without a hook.

A global module hook would put every module's call on its slow path, and torch.compile and torch.export look
for such hooks: they warn, recompile or fail. But each call first asks whether the tables of global hooks are
empty. So one table, which next to nobody uses, is replaced by one that takes note when it is asked.
"""

from __future__ import annotations

import functools
import importlib
from collections import OrderedDict
from typing import Any

from trainguard import _library

_TABLE = "_global_backward_pre_hooks"
_CALLS_PER_REPORT = 256


class Forwards:
    """Reports the first call of a pass, and later ones now and then, for loops that report nothing else."""

    def __init__(self, torch: Any) -> None:
        self.watching = True
        self.training: bool | None = None  # as last reported
        self.calls = 0
        modules, is_grad_enabled = torch.nn.modules.module, torch.is_grad_enabled

        class Table(OrderedDict):  # type: ignore[type-arg]
            def __bool__(table) -> bool:
                if self.watching:
                    self.calls += 1
                    if is_grad_enabled() is not self.training or self.calls == _CALLS_PER_REPORT:
                        self.calls, self.training = 0, is_grad_enabled()
                        _library.forward(self.training)
                return len(table) > 0

        original = getattr(modules, _TABLE)
        table = Table(original)
        setattr(modules, _TABLE, table)

        # Every way into Dynamo or torch.export makes one of these before it traces a module's call.
        context = importlib.import_module("torch._guards").TracingContext
        original_init = context.__init__

        @functools.wraps(original_init)
        def begin_tracing(*arguments: Any, **keywords: Any) -> None:
            if self.watching and not len(table):
                setattr(modules, _TABLE, original)
            self.watching = False
            original_init(*arguments, **keywords)

        context.__init__ = begin_tracing

    def expect_pass(self) -> None:
        self.training = None
