"""Have the library record the code and the settings that this process reads (src/job/inputs.h)."""

from __future__ import annotations

import os

from trainguard._library import _int, _text, declare, quick


def start(is_standby: bool) -> None:
    standard, ours = os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))
    watch = declare(quick, "tg_job_inputs_watch", _int, _text, _text, _int)
    if watch(os.fsencode(standard), os.fsencode(ours), os.O_WRONLY | os.O_RDWR) and (
        is_standby or quick["tg_job_inputs_supplies"]()
    ):
        from trainguard import _inputs_supply

        _inputs_supply.install()
        if not is_standby:
            _inputs_supply.begin()
