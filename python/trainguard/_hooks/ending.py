"""Tell the supervisor how a script ends: its uncaught exception, and that only the exit is left."""

from __future__ import annotations

import atexit
import builtins
import sys

from trainguard._core import ffi, job
from trainguard._files import ledger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_exit_code = 0
_reported: int | None = None


def send(error: BaseException) -> None:
    with job.guarded("record an exception"):
        import traceback

        frames = traceback.extract_tb(error.__traceback__)
        place = f"{frames[-1].filename}:{frames[-1].lineno} in {frames[-1].name}" if frames else ""
        title = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        ffi.tg_job_exception(*map(job.encode, (title, place, text[-12000:])))


def report(error: BaseException) -> None:
    global _exit_code, _reported
    _exit_code = 130 if isinstance(error, KeyboardInterrupt) else 1
    if isinstance(error, KeyboardInterrupt) or _reported == id(error):
        return
    _reported = id(error)
    send(error)
    if "torch" in sys.modules and isinstance(error, Exception):
        with job.guarded("write a reproducer"):
            from trainguard import _reproducer

            _reproducer.report(error)
        with job.guarded("offer remedies"):
            from trainguard.remedies import cudnn

            cudnn.offer(error)


def _script_ended() -> None:
    # Python keeps the uncaught exception here, whichever hook the script has installed over ours.
    error = getattr(sys, "last_value", None)
    if error is not None:
        report(error)
    elif _exit_code == 0:
        ledger.end_script()
    ffi.tg_job_exiting(_exit_code)


class _Exit:
    """Stands in for sys.exit, exit or quit. Like them, and unlike a function, it never binds as a method."""

    __module__ = "sys"
    __name__ = "exit"

    def __init__(self, original: Any) -> None:
        self.original = original

    def __call__(self, code: Any = None) -> Any:
        global _exit_code
        _exit_code = code if isinstance(code, int) else int(code is not None)
        return self.original(code)

    def __repr__(self) -> str:
        return repr(self.original)

    def __reduce__(self) -> Any:
        return "exit" if self is sys.exit else self.original.__reduce__()


def install() -> None:
    for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
        setattr(owner, name, _Exit(getattr(owner, name)))
    atexit.register(_script_ended)


def hook_threading(threading: Any) -> None:
    """Python waits for threads before it runs atexit functions, and that wait is where most exits hang."""
    original = threading._shutdown

    def _shutdown() -> None:
        _script_ended()
        original()

    threading._shutdown = _shutdown


def hook_multiprocessing(process: Any) -> None:
    """multiprocessing catches and prints a child's exception itself."""
    original = process.BaseProcess.run

    def run(self: Any) -> None:
        try:
            original(self)
        except Exception as error:
            report(error)
            raise

    process.BaseProcess.run = run
