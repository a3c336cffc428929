"""The script's frames that are on the stack, and their variables."""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from trainguard._core import paths

UNSET = object()

# From Python 3.13, `f_locals` is the frame's own variables. Before, it is a copy that the frame holds on to.
_IS_COPY = sys.version_info < (3, 13)


def stack(also: object = None) -> list[FrameType]:
    """The script's frames, outermost first, and any that runs the code `also`."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code is also or paths.is_script(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def is_function(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)


def _let_go(frame: FrameType) -> None:
    """The copy would keep a batch and its outputs alive. It stays if the script has it, from `locals()`."""
    held = frame.f_locals
    if sys.getrefcount(held) <= 3:  # the frame's, ours and the argument
        held.clear()


def variables(frame: FrameType) -> dict[str, Any]:
    """Return a function's local variables, or a module's global ones."""
    found = dict(frame.f_locals)
    if _IS_COPY and is_function(frame):
        _let_go(frame)
    return found


def look_up(name: str, scope: Mapping[str, object]) -> list[Any]:
    """Return the value of each part of a dotted name, or `UNSET`. This runs none of the script's code."""
    first, *attributes = name.split(".")
    values = [scope.get(first, UNSET)]
    for attribute in attributes:
        values.append(inspect.getattr_static(values[-1], attribute, UNSET))
    return values


def assign(frame: FrameType, values: Mapping[str, object]) -> None:
    held = frame.f_locals
    for name, value in values.items():
        held[name] = value
    del held
    if _IS_COPY and is_function(frame):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        _let_go(frame)
