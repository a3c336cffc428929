"""In a restart, hide a folder that the top is yet to make again (src/job/replayed_folders.c)."""

from __future__ import annotations

import errno
import os

from trainguard._core import ffi, stand_ins
from trainguard._files import dated_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _encoded(path: object, options: dict[str, Any]) -> bytes:
    """Return b"" for anything but a plain path, which leaves the call to the original function."""
    if not isinstance(path, (str, bytes, os.PathLike)) or options.get("dir_fd") is not None:
        return b""
    try:
        return os.fsencode(path)
    except (TypeError, ValueError):
        return b""


def _hidden_names(path: object) -> set[str]:
    encoded = _encoded("." if path is None else path, {})
    return set(os.fsdecode(ffi.tg_job_places_hidden_in(encoded)).split("/")[:-1]) if encoded else set()


def is_hidden(path: object, options: dict[str, Any]) -> bool:
    return bool((encoded := _encoded(path, options)) and ffi.tg_job_places_hides(encoded))


def is_there(folder: str | os.PathLike[str]) -> bool:
    """Tell whether a folder exists, hidden or not."""
    try:
        os.scandir(folder).close()
    except OSError:
        return False
    return True


def _stat(original: Any) -> Callable[..., Any]:
    def stat(path: Any, **options: Any) -> Any:
        if is_hidden(path, options):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
        return original(path, **options)

    return stat


def _exists(original: Any) -> Callable[..., Any]:
    def exists(path: Any, *arguments: Any, **options: Any) -> Any:
        return not is_hidden(path, options) and original(path, *arguments, **options)

    return exists


def _listdir(original: Any) -> Callable[..., Any]:
    def listdir(path: Any = None) -> Any:
        names, hidden = original(path), _hidden_names(path)
        return [name for name in names if os.fsdecode(name) not in hidden] if hidden else names

    return listdir


def _scandir(original: Any) -> Callable[..., Any]:
    def scandir(path: Any = None) -> Any:
        entries, hidden = original(path), _hidden_names(path)
        return stand_ins.Entries(entries, hidden) if hidden else entries

    return scandir


def _mkdir(original: Any) -> Callable[..., Any]:
    def mkdir(path: Any, *arguments: Any, **options: Any) -> None:
        if not (
            (encoded := _encoded(path, options))
            and ffi.tg_job_places_makes_again(encoded, dated_names.is_dated)
        ):
            original(path, *arguments, **options)

    return mkdir


def install() -> None:
    """Call this before any library is imported, since a library may hold on to these functions."""
    handlers = {"stat": _stat, "lstat": _stat, "access": _exists, "listdir": _listdir, "scandir": _scandir}
    for name, handler in {**handlers, "mkdir": _mkdir}.items():
        stand_ins.replace(
            os, name, handler, ffi.TG_STAND_IN_ALWAYS if name == "mkdir" else ffi.TG_STAND_IN_IN_TOP
        )
    for name in ("exists", "lexists", "isdir"):
        if type(getattr(os.path, name)) is type(len):  # on Windows they do without os.stat
            stand_ins.replace(os.path, name, _exists)
