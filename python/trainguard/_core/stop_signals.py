"""Notice a stop signal that the job handles by itself during a training call.

The job's handlers stay as they are. Python writes the number of each signal that has a handler in Python to
its "wakeup" descriptor, which is a pipe of ours while a call lasts. We see nothing in a call outside the main
thread, or while an event loop has that descriptor.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator

from trainguard._core import ffi, job

_STOPS = {
    each.value: each.name for each in signal.Signals if each.name[3:] in ("TERM", "INT", "HUP", "BREAK")
}
_PIPE_SIZE = 1 << 16

_open: list[Watch] = []


@functools.cache
def _pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    if sys.platform != "win32":
        os.set_blocking(writer, False)
    return reader, writer


def _swap_wakeup(expected: int, new: int) -> None:
    """Python shows its descriptor only to whoever sets another."""
    with contextlib.suppress(ValueError):  # this is not the main thread
        found = signal.set_wakeup_fd(new, warn_on_full_buffer=False)
        if found != expected:
            signal.set_wakeup_fd(found, warn_on_full_buffer=False)


def _collect() -> None:
    reader, writer = _pipe()
    with contextlib.suppress(BlockingIOError):
        os.write(writer, b"\0")  # so that the read never waits
    for number in _STOPS.keys() & os.read(reader, _PIPE_SIZE):
        for watch in _open:
            watch.signal = _STOPS[number]


class Watch:
    """The stop signals of one training call."""

    signal = ""

    def has_signal(self) -> bool:
        if self in _open:
            with job.guarded("watch for stop signals"):
                _collect()
        return bool(self.signal)

    def report(self) -> None:
        """The call ends before its training has. Tell the supervisor if a signal is the reason."""
        if self.has_signal():
            ffi.tg_job_cut_short(self.signal.encode())

    @contextlib.contextmanager
    def watching(self, stops_early: Callable[[], bool]) -> Iterator[None]:
        with job.guarded("watch for stop signals"):
            _collect()  # what has come so far is not this call's
            _swap_wakeup(-1, _pipe()[1])
            _open.append(self)
        try:
            yield
        except BaseException:
            self.report()
            raise
        else:
            if self.has_signal() and stops_early():
                self.report()
        finally:
            if self in _open:
                _open.remove(self)
                if not _open:
                    _swap_wakeup(_pipe()[1], -1)


def _forget() -> None:
    """A forked child must not write its signals into its parent's pipe."""
    if _open:
        _swap_wakeup(_pipe()[1], -1)
    _open.clear()
    _pipe.cache_clear()


@atexit.register
def _report_open_calls() -> None:
    """A loop is still open here if the script has left it but holds on to its iterator."""
    for watch in _open:
        watch.report()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
