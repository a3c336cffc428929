"""Find the code that Python is about to exit with. Python itself tells it to nobody before it shuts down.

Three things show it, and none costs a running script anything:

- When a SystemExit ends the script, Python reads the exception's `code` with no frame left on the stack.
- The script's outermost frame stays at its last instruction, which is a `return` if it ran off its end.
- Python keeps any other uncaught exception in `sys.last_value`, whatever hook has printed it.
"""

from __future__ import annotations

import sys

from trainguard._core import ffi, stand_ins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# The opcodes that return a constant and any other value. They differ in Python 3.12 and 3.13.
_RETURNS = {function.__code__.co_code[-2] for function in (lambda: None, lambda value: value)}

_asked_for: int | None = None  # by the SystemExit that has ended the script
_outermost: FrameType | None = None


def install() -> None:
    member = vars(SystemExit)["code"]

    def get_code(error: SystemExit) -> Any:
        global _asked_for
        code = member.__get__(error)
        if sys._getframe().f_back is None:
            _asked_for = code if isinstance(code, int) else int(code is not None)
        return code

    stand_ins.set_in_type(SystemExit, "code", property(get_code, member.__set__, member.__delete__))
    if sys.version_info < (3, 12):
        stand_ins.replace(sys, "exit", _with_instance, ffi.TG_STAND_IN_ALWAYS)


def _with_instance(original: Any) -> Any:
    """Before Python 3.12, sys.exit makes no SystemExit object unless something catches the exception."""

    def leave(*arguments: Any) -> None:
        try:
            original(*arguments)
        except SystemExit:
            raise

    return leave


def _stack() -> list[FrameType]:
    """List the frames that led to our caller. Its own is left out, or its variables would form a cycle."""
    frames, frame = [], sys._getframe(1).f_back
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def look_for_script() -> None:
    """Keep the script's outermost frame, if it is on the stack. Each import calls this."""
    global _outermost
    if _outermost is None:
        frame = _stack()[-1]
        is_script = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
        if is_script or frame.f_code.co_name == "_run_module_as_main":
            _outermost = frame


def forget_script() -> None:
    """The frame must not keep the script's variables alive while Python finalizes them."""
    global _outermost
    _outermost = None


def find() -> int:
    """Return the code, or TG_EXIT_CODE_UNSEEN. Call this once the script has ended."""
    look_for_script()  # it is still running if C code has called Py_Exit
    for frame in _stack():  # a child of multiprocessing shuts down in a function that has the code at hand
        if frame.f_code.co_name == "_bootstrap" and "exitcode" in frame.f_code.co_varnames:
            code = frame.f_locals.get("exitcode")
            return code if isinstance(code, int) else ffi.TG_EXIT_CODE_UNSEEN
    if _asked_for is not None:
        return _asked_for
    if _outermost and _outermost.f_code.co_code[_outermost.f_lasti] in _RETURNS:
        return 0
    if (error := getattr(sys, "last_value", None)) is not None:
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return ffi.TG_EXIT_CODE_UNSEEN if _outermost else 0  # a script that imports nothing has not trained
