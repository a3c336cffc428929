"""The calls into libtrainguard that every step makes, as built-in functions (src/job/hooks.h)."""

from __future__ import annotations

from collections.abc import Callable

from trainguard._core.job import _object, _text, declare, quick

_make = declare(quick, "tg_job_hooks_make", _object, _text, _object)


def make(name: str, *held: object) -> Callable[[], bool]:
    function: Callable[[], bool] = _make(name.encode(), held)
    return function
