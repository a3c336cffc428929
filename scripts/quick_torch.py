"""Spares the tests' jobs work that is over a quarter of a short PyTorch job, and that no test is about.
It also spares them a race in the exit of PyTorch's ranks.

The Python that scripts/venv.sh sets up starts with this where tests/conftest.py has set TG_QUICK_TORCH.
"""

import atexit
import gc
import sys
import time

_kept = []


def _leave_cycles_at_exit() -> None:
    """Python would search all of PyTorch for cycles, and take it apart."""
    if "torch" in sys.modules:
        _kept.append(sys.modules["__main__"])  # Python clears a module that is left, which closes its files
        gc.freeze()


def _let_gloo_finish() -> None:
    """A thread of gloo's needs the GIL to drop its last work, and aborts a Python that has begun to exit."""
    if "torch.distributed" in sys.modules:
        from pathlib import Path

        try:
            has_gloo = any(b"gloo" in each.read_bytes() for each in Path("/proc/self/task").glob("*/comm"))
        except OSError:  # a thread has just ended, or the job has no descriptor left
            has_gloo = True
        time.sleep(0.25 * has_gloo)


class _Finder:
    """A finder for sys.meta_path that finds nothing, and only hears of each import."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if "torch" in sys.modules:
            # Every object becomes old at once, so the collector does not go over each module many times.
            gc.freeze()
            gc.unfreeze()


# As with PyTorch's build for the CPU. Triton would also report its objects as leaked at the exit.
sys.modules["triton"] = None
sys.meta_path.insert(0, _Finder)
atexit.register(_leave_cycles_at_exit)
atexit.register(_let_gloo_finish)
