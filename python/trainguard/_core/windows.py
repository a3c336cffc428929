"""Make up for two things that supervision would otherwise change for a job on Windows."""

from __future__ import annotations

import os
import sys
import time

from trainguard._core import ffi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IN_USE = (5, 32, 145)  # access denied, sharing violation, folder not empty


class _TakingTurns:
    """One of os's functions that can fail because we are reading the file (src/os/file_access.h).

    A class, since a plain function would become a method where a library keeps it in a class of its own.
    """

    __module__ = "os"

    def __init__(self, name: str) -> None:
        self.__wrapped__ = getattr(os, name)
        self.__name__ = self.__qualname__ = name
        self.__doc__ = self.__wrapped__.__doc__

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self.__wrapped__(*arguments, **options)
        except OSError as error:
            if getattr(error, "winerror", None) not in _IN_USE or not ffi.tg_job_file_access_take():
                raise
        try:
            for pause in (0.002, 0.05):  # a look at a --watch file takes no turn, and only a moment
                try:
                    return self.__wrapped__(*arguments, **options)
                except PermissionError:
                    time.sleep(pause)
            return self.__wrapped__(*arguments, **options)
        finally:
            ffi.tg_job_file_access_end()


def _size(descriptor: int) -> tuple[int, int] | None:
    """Columns and lines, if this is a pipe that the supervisor passes on to its console."""
    columns = ffi.tg_job_console_size(descriptor, 0)
    return (columns, ffi.tg_job_console_size(descriptor, 1)) if columns else None


def _pose_as_console(stream: Any) -> None:
    """For a pipe Python would hold lines back, and use a code page in which an emoji raises an error."""
    chosen = os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
    stream.reconfigure(encoding=chosen or "utf-8", errors=stream.errors, line_buffering=True)
    stream.isatty = lambda: True


def install() -> None:
    for name in ("rename", "replace", "remove", "unlink", "rmdir"):
        setattr(os, name, _TakingTurns(name))

    consoles = [stream for number, stream in ((1, sys.stdout), (2, sys.stderr)) if stream and _size(number)]
    if not consoles:
        return
    for stream in consoles:
        _pose_as_console(stream)
    original = os.get_terminal_size

    def get_terminal_size(fd: int = 1, /) -> os.terminal_size:
        size = _size(fd)
        return os.terminal_size(size) if size else original(fd)

    os.get_terminal_size = get_terminal_size


def hook_tqdm(utils: Any) -> None:
    """Older versions ask Windows for the size themselves."""
    original: Any = getattr(utils, "_screen_shape_windows", None)

    def screen_shape(file: Any) -> Any:
        size = _size(1 if file is sys.stdout else 2 if file is sys.stderr else -1)
        return (size[0] - 1, size[1] - 1) if size else original(file)

    if original:
        utils._screen_shape_windows = screen_shape


def hook_rich(console: Any) -> None:
    """Rich would take our pipe for a console that is too old for colour codes."""
    if _size(1) or _size(2):
        console.detect_legacy_windows = lambda: False
