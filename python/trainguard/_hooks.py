"""The calls into libtrainguard that every step makes, as built-in functions (src/job/hooks.h)."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from trainguard._library import declare, quick

_NEEDED = ["PyCFunction_NewEx", "PyBool_FromLong", "PyTuple_GetItem", "PyObject_CallObject"]
_NEEDED += ["PyObject_IsTrue", "PyObject_Size", "Py_DecRef"]

_addresses = (ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in _NEEDED)
declare(quick, "tg_job_hooks_prepare", None, ctypes.c_void_p)((ctypes.c_void_p * len(_NEEDED))(*_addresses))
_make = declare(quick, "tg_job_hooks_make", ctypes.py_object, ctypes.c_char_p, ctypes.py_object)


def make(name: str, *held: object) -> Callable[[], bool]:
    function: Callable[[], bool] = _make(name.encode(), held)
    return function
