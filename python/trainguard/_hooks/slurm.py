"""Slurm sends its warning to every process of a step, and torchrun would die of it while its ranks save."""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import Any

from trainguard._core import patch


def hook_launcher(module: Any) -> None:
    if sys.platform == "win32" or "SLURM_JOB_ID" not in os.environ:
        return

    def start(original: patch.Method, self: Any) -> None:
        original(self)  # first, since the ranks would inherit what we ignore
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGUSR1, signal.SIGUSR2:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, signal.SIG_IGN)

    patch.around(module.PContext, "start", start)
