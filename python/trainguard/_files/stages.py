"""A process that trained and finished in an earlier attempt, as one stage of a script, is not run again."""

from __future__ import annotations

import os
import stat
import sys

from trainguard._core import ffi, identity, job

#: It has to run again for the sake of its output. Its steps and saves are no part of the run.
rehearses = False


def _output_is_needed() -> bool:
    """A script may read what a stage prints. What went to a terminal or a file has arrived already."""
    try:
        output = os.fstat(1)
    except OSError:
        return False
    is_piped = not stat.S_ISREG(output.st_mode) and not stat.S_ISCHR(output.st_mode)
    return is_piped and not 0 != output.st_ino == ffi.tg_job_ledger_output()


def _digest_of_start() -> int:
    """Digest the command, and the variables that the script around it has set."""
    passing = ("TRAINGUARD_", "PYTHONPATH=", "_=", "SHLVL=", "OLDPWD=", "PWD=")
    variables = (f"{name}={value}" for name, value in os.environ.items())
    own = sorted(
        each
        for each in variables
        if not (each.startswith(passing) or ffi.tg_job_ledger_inherits(identity.digest(each)))
    )
    return identity.digest("\0".join(identity.command + own))


def begin() -> None:
    global rehearses
    if identity.is_child:
        ffi.tg_job_ledger_begin_child()
        return
    stage = ffi.tg_job_ledger_begin_stage(_digest_of_start(), _output_is_needed())
    rehearses = stage == ffi.TG_STAGE_REHEARSE
    if stage == ffi.TG_STAGE_SKIP:
        program = (
            identity.command[1] if identity.command[0] == "-m" else os.path.basename(identity.command[0])
        )
        job.notice(f"a stage of the job, {program}, had finished; it is not run again")
        os._exit(0)
    # The checkpoint that --resume-with names is then an earlier stage's.
    if ffi.tg_job_ledger_is_past_resume_point():
        sys.argv[1:] = identity.without_resume_option(sys.argv[1:])
