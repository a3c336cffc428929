"""Put a built-in function of ours in the place of one of Python's (src/job/stand_ins.h)."""

from __future__ import annotations

import sys

from trainguard._library import _int, _object, _text, declare, quick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

IN_TOP, ALWAYS, AFTER_WRITE = range(3)  # tg_stand_in_mode

_make = declare(quick, "tg_job_stand_in", _object, *[_object] * 4, _text, _text, _int)
_kept: list[object] = []


def make(original: Any, handler: Callable[..., Any], module: str, mode: int = IN_TOP) -> Any:
    """Pickle finds the result in `module`."""
    name, signature = original.__name__, getattr(original, "__text_signature__", None)
    documentation = f"{name}{signature}\n--\n\n{original.__doc__}" if signature else original.__doc__ or ""
    parts = (original, handler, type(sys)(module), module, name.encode(), documentation.encode())
    _kept.append(parts)
    return _make(*parts, mode)


def replace(module: Any, name: str, handler: Callable[[Any], Callable[..., Any]], mode: int = IN_TOP) -> None:
    """`handler` is given the original, and returns what to call in a top."""
    original = getattr(module, name)
    setattr(module, name, make(original, handler(original), module.__name__, mode))


def replace_class_method(owner: type, name: str, handler: Callable[[Any], Callable[..., Any]]) -> None:
    """Of a built-in type, which refuses an assignment."""
    import gc

    attributes = gc.get_referents(vars(owner))[0]
    original = attributes[name]
    attributes[name] = classmethod(make(original, handler(original), owner.__module__))
    declare(quick, "tg_job_type_changed", None, _object)(owner)
