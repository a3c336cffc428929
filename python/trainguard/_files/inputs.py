"""Have the library record the code and the settings that this process reads (src/job/inputs.h)."""

from __future__ import annotations

import os

from trainguard._core import ffi, paths


def start(is_standby: bool) -> None:
    standard, ours = os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(paths.OURS))
    if ffi.tg_job_inputs_watch(os.fsencode(standard), os.fsencode(ours), os.O_WRONLY | os.O_RDWR) and (
        is_standby or ffi.tg_job_inputs_supplies()
    ):
        from trainguard._files import kept_inputs

        kept_inputs.install()
        if not is_standby:
            kept_inputs.begin()
