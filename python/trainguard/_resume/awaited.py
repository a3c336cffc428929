"""The resume point that this attempt awaits, and the updates that the job makes on its way there.

The script runs from its top, so it may train before it gets to the call that holds the resume point: a
warm-up of its own, or a call that cannot be skipped. Those updates were counted the first time, and are no
steps now. A job that makes many more of them than it did then has lost its way, and is stopped before it has
trained from zero over its own files.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import NoReturn

from trainguard._core import distributed, ffi, identity, job
from trainguard._files import ledger
from trainguard._resume import calls, recall
from trainguard._steps import progress

_REACHED = "resumed"  # a claim, since the call may be another process's
_SLACK = 2  # a warm-up that runs until it converges may take longer the second time


#: What to say if the job is stopped.
complaint = "it began to train before its checkpoint was loaded"
_is_reached = False
_rehearsals = 0
_updates = 0


def fail(why: str) -> NoReturn:
    """End the attempt. The supervisor stops the run, with everything kept."""
    job.resumed(job.FAILED, why[:500])
    raise SystemExit(1)


@functools.cache
def holder() -> calls.Call | None:
    """The call that the resume point belongs to."""
    label = job.resume_label()
    known = calls.earlier(distributed.rank()) if label else ()
    return next((call for call in known if label in (call.label(False), call.label(True))), None)


def has_finished() -> bool:
    """Whether the resume point is the end of its call."""
    return job.resume_label().endswith(":finished")


def may_be_passed_by() -> bool:
    """Whether the script may rightly leave the resume point's call out, having found its results."""
    point = holder()
    return has_finished() or bool(point and point.notes.get("is_over"))


def _is_spent(call: calls.Call) -> bool:
    """Whether the call was in another stage of the job, which the restart has skipped."""
    is_elsewhere = call.notes.get("lineage", identity.lineage) != identity.lineage
    is_passed = is_elsewhere and ffi.tg_job_ledger_is_past_resume_point()
    return bool(is_passed or ffi.tg_job_ledger_has_skipped_resume_point())


def follows(call: calls.Call) -> bool:
    """Whether the resume point comes after that call's end. One that ran beside it may be numbered later."""
    point = holder()
    return bool(
        point
        and call.finished
        and (call.number < point.number or 0 < call.finished_at <= ffi.tg_job_resume_time())
    )


def pending() -> calls.Call | None:
    """Return the call that holds the resume point, until the job has reached it."""
    global _is_reached
    call = holder()
    _is_reached = (
        _is_reached or not call or _is_spent(call) or (recall.claims(distributed.rank()) / _REACHED).exists()
    )
    return None if _is_reached else call


def reach() -> None:
    recall.take(_REACHED, distributed.rank())


def pass_by() -> None:
    """A script may itself skip the finished call that the resume point belongs to."""
    ledger.pass_by()
    job.resumed(job.CONFIRMED, "the script went on past its finished training call")
    reach()


@contextlib.contextmanager
def rehearsing() -> Iterator[None]:
    """The block repeats a call that we know, so it may make any number of updates."""
    global _rehearsals
    _rehearsals += 1
    try:
        yield
    finally:
        _rehearsals -= 1


@functools.cache
def _steps_between_calls(last: int) -> int:
    steps = reached = 0
    for call in calls.earlier(0):
        if call.number <= last:
            steps += max(call.first_step - reached, 0)
            reached = max(reached, call.first_step, call.last_step)
    return steps


def _withholds_step() -> bool:
    """Whether the update that has just been made comes before the resume point."""
    global _updates
    call = None
    with job.guarded("read the record of training calls"):
        call = pending()
    if call is None:
        progress.withholds = None
        return False
    if _rehearsals:
        return True
    if call.is_elsewhere(identity.name):
        if not has_finished():  # two processes train at once
            return True
    elif (_updates := _updates + 1) <= _SLACK * _steps_between_calls(call.number):
        return True
    elif not may_be_passed_by():
        fail(complaint)
    pass_by()
    return False


def hook_torch(_: object) -> None:
    progress.withholds = _withholds_step
