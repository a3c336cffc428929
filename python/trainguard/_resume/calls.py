"""The record of a job's training calls, which outlives attempts.

Each call has a folder RUN/adapters/call-N, numbered in the order in which the calls were first made. A later
attempt knows a call again by its command line and its description, and not by its position alone, since a
script may skip the folds that it has finished. Rank 0 keeps the record, and each other rank its description.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainguard._core import ffi, job
from trainguard._resume.description import Description, differences
from trainguard._resume.recall import claims, digest, folder, make_folder, read, take, write

_UNDESCRIBED: dict[str, Any] = {"context": {}, "words": {}, "hints": {}, "command": "", "process": ""}
_last_number = 0  # that this process has given a call


@dataclasses.dataclass
class Call(Description):
    number: int  # 0 for a call that has no record
    framework: str
    attempt: int  # the first to make it
    first_step: int = 0  # the run's count of steps as it began
    last_step: int = 0  # and as it ended
    saved: bool = False  # it has made a snapshot or a generation
    finished: bool = False  # and has kept its final state
    finished_at: float = 0
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)  # the driver's own

    @property
    def folder(self) -> Path:
        return folder() / f"call-{self.number}"

    def final(self, rank: int) -> Path:
        return self.folder / (f"final-{rank}.pt" if rank else "final.pt")

    def label(self, final: bool) -> str:
        return f"{self.framework}:{self.number}" + (":finished" if final else "")

    def write(self) -> None:
        write(self.folder / "call.json", dataclasses.asdict(self))

    def is_elsewhere(self, process: str) -> bool:
        """Whether the call belongs to another process, which this attempt has started too."""
        return bool(
            process and self.process not in ("", process) and ffi.tg_job_has_started(self.process.encode())
        )

    def changes(self, other: Description) -> list[str]:
        return differences(self.context, other.context) + differences(self.words, other.words)

    def distance(self, other: Description) -> int:
        return len(self.changes(other) + differences(self.names, other.names))


def _read(path: Path, rank: int) -> Call:
    own = path.with_name(f"rank-{rank}.json")
    described = {} if not rank else read(own) if own.exists() else _UNDESCRIBED
    return Call(**{**_UNDESCRIBED, **read(path), **described})  # version 0.1 described less


def recorded(rank: int = 0) -> list[Call]:
    return sorted(
        (_read(path, rank) for path in folder().glob("call-*/call.json")), key=lambda call: call.number
    )


@functools.cache
def earlier(rank: int) -> list[Call]:
    """List the calls of earlier attempts. They are read once, since a sweep may have hundreds."""
    return [call for call in recorded(rank) if call.attempt < job.attempt()] if job.attempt() > 1 else []


def _claimed(rank: int) -> set[int]:
    names = os.listdir(claims(rank)) if earlier(rank) and claims(rank).exists() else ()
    return {int(name.removeprefix("call-")) for name in names if name.startswith("call-")}


def unclaimed(framework: str, description: Description, rank: int) -> list[Call]:
    """List the calls of earlier attempts that this process has yet to make again, in their order."""
    claimed = _claimed(rank)
    return [
        call
        for call in earlier(rank)
        if call.framework == framework
        and call.command in ("", description.command)
        and call.number not in claimed
        and not call.is_elsewhere(description.process)
    ]


def recognise(
    framework: str,
    description: Description,
    rank: int,
    awaited: Call | None = None,
    continues: Callable[[Call], bool] = lambda call: False,
    edited: bool = False,
) -> Call | None:
    """Claim the call of an earlier attempt that this one repeats.

    `awaited` is the unfinished call that the attempt has yet to resume. `continues` tells that the script
    itself asks to resume a call, whatever else it says differently. If the user has `edited` the script, a
    call on the way to the awaited one may have other settings.
    """

    def unlikeness(call: Call) -> tuple[object, ...]:
        settings, hints = (
            differences(call.settings, description.settings),
            differences(call.hints, description.hints),
        )
        return len(settings), call.distance(description), len(hints), call.process != description.process

    def may_be(call: Call) -> bool:
        if differences(call.settings, description.settings):
            return edited and awaited is not None and call.number <= awaited.number
        if not call.distance(description) or (awaited and call.number <= awaited.number):
            return True
        # After the last finished call, one that differs may well be the next fold: it must not be skipped.
        is_next_fold = call.finished and (call is earlier(rank)[-1] or bool(call.changes(description)))
        return call is ours[0] and not is_next_fold and max(_claimed(rank), default=0) < call.number

    ours = unclaimed(framework, description, rank)
    continued = (call for call in earlier(rank) if call.framework == framework and continues(call))
    candidates = itertools.chain(continued, sorted(filter(may_be, ours), key=unlikeness))
    return next((call for call in candidates if take(call.folder.name, rank)), None)


def unrecorded(framework: str, description: Description) -> Call:
    return Call(**vars(description), number=0, framework=framework, attempt=job.attempt())


def _take_number(key: str) -> int:
    """Each rank offers a folder with the call's `key` in it. The first one gets the number for them all."""
    global _last_number
    make_folder(folder(), exist_ok=True)
    offer = Path(tempfile.mkdtemp(prefix="call-new-", dir=folder()))
    (offer / key).touch()
    number = _last_number or max((call.number for call in earlier(0)), default=0)
    while True:
        number += 1
        place = folder() / f"call-{number}"
        try:
            offer.rename(place)
            break
        except OSError:
            if not place.exists():
                raise
        if (place / key).exists():
            shutil.rmtree(offer)
            break
    _last_number = number
    return number


def add(framework: str, description: Description, rank: int, ranks: int = 1) -> Call:
    """The ranks of a new call need not wait for each other: they count the calls made from the same line."""
    key = f"key-{os.urandom(8).hex()}"
    if ranks > 1:
        line = digest(framework + description.settings.get("loop", ""))
        keys = (f"key-{job.attempt()}-{line}-{count}" for count in itertools.count(1))
        key = next(key for key in keys if take(key, rank))
    call = unrecorded(framework, description)
    call.number = _take_number(key)
    call.first_step = call.last_step = job.get_step()
    if rank == 0:
        call.write()
    else:
        write(call.folder / f"rank-{rank}.json", vars(description))
    return call
