"""Have the library record the code and the settings that this process reads (src/job/inputs.h)."""

from __future__ import annotations

import _ctypes
import os
import sys

from trainguard._library import _int, _size, _text, declare, quick


def start(is_standby: bool) -> None:
    if sys.platform == "win32":
        python = sys.dllhandle
    else:
        python = _ctypes.dlopen(None)  # type: ignore[arg-type]
    standard, ours = os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))
    watch = declare(quick, "tg_job_inputs_watch", _int, _size, _text, _text, _int)
    if watch(python, os.fsencode(standard), os.fsencode(ours), os.O_WRONLY | os.O_RDWR) and (
        is_standby or quick["tg_job_inputs_supplies"]()
    ):
        from trainguard import _inputs_supply

        _inputs_supply.install()
        if not is_standby:
            _inputs_supply.begin()
