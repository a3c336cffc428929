"""Read the small whole numbers among a script's variables. Those that grow with the steps are its counters,
and a resume that has them all back at their start will make steps too many (src/recover/resume.c)."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from trainguard._core import paths

MOST_BYTES = 199  # as in tg_probe
MOST_PER_STEP = 64  # a larger number is no counter of steps, batches or epochs, and could be a secret

_IS_FUNCTION = 1  # CO_OPTIMIZED


def _numbers(frame: Any) -> list[tuple[str, int]]:
    """Before Python 3.13, `f_locals` fills the one dictionary that `locals()` returns too, which then keeps
    the function's tensors alive. So it is emptied again, and left alone where the function may use it."""
    code = frame.f_code
    is_copy = code.co_flags & _IS_FUNCTION and sys.version_info < (3, 13)
    if is_copy and (sys.gettrace() or {"locals", "vars", "exec", "eval"}.intersection(code.co_names)):
        return []
    variables = frame.f_locals
    found = [(name, value) for name, value in list(variables.items()) if type(value) is int]
    if is_copy:
        variables.clear()
    return found[::-1]  # a loop's variables come after the constants


def _of_script() -> Iterator[tuple[str, int]]:
    frame: Any = sys._getframe()
    while frame:
        if paths.is_script(frame.f_code.co_filename):
            yield from _numbers(frame)
        frame = frame.f_back


def describe(step: int) -> str:
    """Return the counters in the form "i=30 epoch=2 ", innermost first."""
    text = ""
    for name, value in _of_script():
        word = f"{name}={value} "
        is_new = f" {name}=" not in f" {text}" and word.isascii() and len(text + word) <= MOST_BYTES
        if is_new and 0 <= value <= MOST_PER_STEP * (step + 1):
            text += word
    return text
