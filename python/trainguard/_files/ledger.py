"""The job's files across a restart (src/job/ledger.h).

The library hears of each write and does the work. What only Python knows is which files are open, and how to
flush them.
"""

from __future__ import annotations

import _weakref
import builtins
import io
import os
import sys

from trainguard._core import ffi, job, stand_ins
from trainguard._files import dated_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

#: Each is called just before a resume point is made, to flush what a writer still holds in memory.
before_mark: list[Callable[[], object]] = []
#: Each is called as the script ends well.
before_end: list[Callable[[], object]] = []

is_replaying = ffi.tg_job_ledger_is_replaying

_MOST_FLUSHED = 64  # a job with more open is writing shards, and opens them too often
_pid = os.getpid()
_open_files: dict[int, tuple[Any, bytes]] = {}  # a weak reference to each, and its path


def start() -> None:
    flags = (os.O_WRONLY | os.O_RDWR, os.O_APPEND, os.O_TRUNC, os.O_EXCL)
    if not ffi.tg_job_audit_start(dated_names.on_name, *flags):
        raise OSError("an audit hook has refused ours")
    builtins.open = io.open = stand_ins.make(io.open, _follow, "io", mode=ffi.TG_STAND_IN_AFTER_WRITE)
    dated_names.start()
    if hasattr(os, "register_at_fork"):  # what is in a buffer now is the parent's to write
        os.register_at_fork(after_in_child=_open_files.clear)
        os.register_at_fork(after_in_child=ffi.tg_job_background_begin)
    if ffi.tg_job_ledger_is_restart():
        from trainguard._files import replayed_folders

        replayed_folders.install()


def hook_threading(threading: Any) -> None:
    """A new thread calls `_set_ident` while its starter waits, and so still at the step that started it."""
    from trainguard._core import patch  # not at the top, since it would import functools into every Python

    patch.before(threading.Thread, "_set_ident", lambda thread: ffi.tg_job_background_begin())


def _follow(file: Any) -> None:
    key, forget = id(file), _open_files.pop
    _open_files[key] = (_weakref.ref(file, lambda _: forget(key, None)), ffi.tg_job_ledger_opened())
    if "b" in getattr(file, "mode", "") and 1 < len(_open_files) <= _MOST_FLUSHED:
        flush()


def flush() -> None:
    """The job is saving what may be its checkpoint. A crash must not take the rows before it from a log."""
    for find, _ in list(_open_files.values()):
        try:  # noqa: SIM105
            find().flush()
        except (AttributeError, OSError, RuntimeError, ValueError):
            pass
    _flush_piped_output()


def _flush_piped_output() -> None:
    """Python holds back what it prints into a pipe, and the program at the other end may be keeping a log."""
    import stat

    try:
        output = os.fstat(1)
        is_piped = stat.S_ISFIFO(output.st_mode) and output.st_ino != ffi.tg_job_ledger_output()
        if is_piped and sys.__stdout__ and os.getpid() == _pid:
            sys.__stdout__.flush()
    except (OSError, RuntimeError, ValueError):
        pass


def _standard_streams() -> list[tuple[Any, bytes]]:
    """List the standard streams that a launch script has sent to a file."""
    import stat

    found = []
    for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
        try:
            if stream and stat.S_ISREG(os.fstat(number).st_mode):
                found.append((stream, os.readlink(b"/proc/self/fd/%d" % number)))
        except OSError:
            continue
    return found


class _Flushed:
    """Flushes the open files and names them to the library. If that then changes one that is written in
    sequence, the job goes on at its new end."""

    def __enter__(self) -> None:
        for flush_writer in before_mark:
            with job.guarded("flush a writer"):
                flush_writer()
        _flush_piped_output()
        self.at_their_ends: list[tuple[int, int]] = []
        streams = _standard_streams()
        for file, path in [(find(), path) for find, path in list(_open_files.values())] + streams:
            try:
                file.flush()
                descriptor = file.fileno()
                size, appends = os.fstat(descriptor).st_size, "a" in file.mode or (file, path) in streams
                is_new = "w" in file.mode or "x" in file.mode
                in_sequence = appends or (is_new and os.lseek(descriptor, 0, os.SEEK_CUR) == size)
            except (AttributeError, OSError, RuntimeError, ValueError):  # it has gone, or is closed or busy
                continue
            ffi.tg_job_ledger_has_open(path, in_sequence, appends)
            if in_sequence:
                self.at_their_ends.append((descriptor, size))
        self.may_change = is_replaying()

    def __exit__(self, *_: object) -> None:
        for descriptor, size in self.at_their_ends if self.may_change else ():
            if os.fstat(descriptor).st_size != size:
                os.lseek(descriptor, 0, os.SEEK_END)


def leave(path: str | os.PathLike[str]) -> None:
    """A resume is never to cut or remove this file, or any in this folder."""
    ffi.tg_job_ledger_leave(os.fsencode(path))


def on_training(loss: float) -> None:
    """Call at a backward pass for which the library has asked."""
    with job.guarded("follow the job's files"), _Flushed():
        ffi.tg_job_ledger_train(loss)


def mark(label: str) -> None:
    """The resume engine is making a resume point with this label."""
    with job.guarded("follow the job's files"), _Flushed():
        is_final = label.endswith(":finished")
        ffi.tg_job_ledger_mark(job.encode(label), is_final)


def rewind(label: str, rejoins: bool = False) -> None:
    """Make the files what they were at the resume point, or at the end of the finished call with this label.
    With `rejoins`, all that the job does from here on is new."""
    if is_replaying():
        with job.guarded("put the job's files back"), _Flushed():
            ffi.tg_job_ledger_rewind(job.encode(label), rejoins)


def pass_by() -> None:
    """The script has skipped the resume point's call by itself, and so relies on its files as they are."""
    rewind("?", rejoins=True)


def begin_call(marks_saves: bool = False) -> None:
    """From here until `end_call`, the resume engine says when there is a resume point. With
    `marks_saves`, the script's own checkpoints are resume points too."""
    ffi.tg_job_ledger_call(True, marks_saves)


def end_call() -> None:
    ffi.tg_job_ledger_call(False, False)
    dated_names.begin_top()


def end_script() -> None:
    """The script has ended well."""
    if os.getpid() == _pid:
        for call in before_end:
            with job.guarded("note the script's end"):
                call()
        with job.guarded("follow the job's files"), _Flushed():
            ffi.tg_job_ledger_end_stage()
