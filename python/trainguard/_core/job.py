"""libtrainguard (src/job/job.h), and the rule that a failure of ours never becomes the job's."""

from __future__ import annotations

import _ctypes
import os
import sys

TYPE_CHECKING = False  # importing `typing` would double what we add to every start of Python
if TYPE_CHECKING:
    from typing import Any

# tg_phase
START, DATA, STEP, BETWEEN, EVALUATE, SAVE, EXIT = range(7)
# tg_resume
UNCONFIRMED, EXACT, APPROXIMATE, CONFIRMED, FAILED = range(5)

PATH = os.environ["TRAINGUARD_LIBRARY"]


def _derive(base: Any, **attributes: object) -> Any:
    return type(base)(base.__name__, (base,), attributes)


class _Library:
    """As ctypes.CDLL. Importing ctypes would take half of the 10 ms that we may add to a start of Python."""

    if sys.platform == "win32":
        _handle = _ctypes.LoadLibrary(PATH)
    else:
        _handle = _ctypes.dlopen(PATH, os.RTLD_LOCAL)

    def __init__(self, flags: int) -> None:
        self.function = _derive(_ctypes.CFuncPtr, _flags_=_ctypes.FUNCFLAG_CDECL | flags, _restype_=_int)

    def __getitem__(self, name: str) -> Any:
        return self.function((name, self))


# c_char_p, c_int, c_longlong, c_double, py_object, and c_void_p, which is as wide as a size_t.
_text, _int, _int64, _double, _object, _size = (
    _derive(_ctypes._SimpleCData, _type_=code) for code in "ziqdOP"
)
# Calls through this one keep the GIL: releasing it on every step would hand it to other threads.
quick = _Library(_ctypes.FUNCFLAG_PYTHONAPI)
# Calls through this one may wait for the disk or the supervisor.
blocking = _Library(0)


def declare(library: Any, name: str, result: Any, *parameters: Any) -> Any:
    function = library[name]
    function.restype = result
    if any(parameter is not _int for parameter in parameters):  # ints need no conversion
        function.argtypes = parameters
    return function


attach = declare(quick, "tg_job_attach", _text)
become_worker = declare(quick, "tg_job_become_worker", None)
enter = declare(quick, "tg_job_enter", None, _int)
beat = declare(quick, "tg_job_beat", None)
forward = declare(quick, "tg_job_forward", None, _int)
step = declare(quick, "tg_job_step", _int)
probe = declare(blocking, "tg_job_probe", None, _text, _size, _int64, _int64)
get_step = declare(quick, "tg_job_get_step", _int64)
set_step = declare(quick, "tg_job_set_step", None, _int64)
attempt = declare(quick, "tg_job_attempt", _int)
resume_step = declare(quick, "tg_job_resume_step", _int64)
exiting = declare(quick, "tg_job_exiting", None, _int)


def encode(text: str) -> bytes:
    """For messages. Paths go through os.fsencode."""
    return text.encode(errors="replace")


def _plan_text(name: str) -> str:
    return os.fsdecode(declare(quick, name, _text)())


def run_folder() -> str:
    return _plan_text("tg_job_run_folder")


def resume_label() -> str:
    return _plan_text("tg_job_resume_label")


def resume_checkpoint() -> str:
    return _plan_text("tg_job_resume_checkpoint")


def resume_part() -> str:
    """This rank's snapshot file, or its sidecar."""
    return _plan_text("tg_job_resume_part")


def resumed(how: int, detail: str = "") -> None:
    declare(blocking, "tg_job_resumed", None, _int, _text)(how, encode(detail))


def notice(text: str) -> None:
    declare(blocking, "tg_job_notice", None, _text)(encode(text))


def exception(title: str, place: str, traceback: str) -> None:
    report = declare(blocking, "tg_job_exception", None, _text, _text, _text)
    report(encode(title), encode(place), encode(traceback))


_offer = declare(quick, "tg_job_offer", None, _text, _text)


def remedies() -> dict[str, str]:
    """The remedies in force, each with its argument or ""."""
    words = (word.partition("=") for word in os.environ.get("TRAINGUARD_REMEDIES", "").split())
    return {name: argument for name, _, argument in words}


def offer(name: str, argument: object = "") -> None:
    _offer(encode(name), encode(str(argument)))


def remedied(name: str, took_effect: bool = True, detail: str = "") -> None:
    declare(blocking, "tg_job_remedied", None, _text, _int, _text)(encode(name), took_effect, encode(detail))


def _is_from_a_handler(traceback: Any) -> bool:
    """The job's handler of a signal runs wherever the signal finds it, and may stop the job by raising."""
    signal: Any = sys.modules.get("signal")
    numbers = signal.valid_signals() if hasattr(signal, "valid_signals") else ()
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in numbers}
    while traceback and traceback.tb_frame.f_code not in handlers:
        traceback = traceback.tb_next
    return traceback is not None


class guarded:
    """`with guarded("count steps"):` turns an exception of ours into one warning, and the job goes on."""

    warned: set[str] = set()  # noqa: RUF012

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or _is_from_a_handler(traceback):
            return False
        if self.purpose not in self.warned:
            self.warned.add(self.purpose)
            notice(
                f"could not {self.purpose} ({type(error).__name__}: {error}); the job goes on without that"
            )
        return True
