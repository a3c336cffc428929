"""The record of a script's training calls, which outlives attempts.

Each call has a folder RUN/adapters/call-N, numbered in the order in which the calls were first made. A later
attempt knows a call again by its description and not by its position alone, since a script may skip the folds
that it has finished.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainguard import _library
from trainguard._recall import claims, digest, folder, make_folder, read, take, write

# Times, dates, addresses and generated ids, which differ between attempts of one script.
_GENERATED = re.compile(r"[0-9a-f]{8,}|\d[\d_:.T-]{4,}\d")


@dataclasses.dataclass
class Description:
    """Digests only, since a script's settings may hold secrets."""

    settings: dict[str, str]  # a call that differs in one of these is another training
    names: dict[str, str]  # paths, and whatever else a script may make up afresh each time

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Description:
        description = cls({}, {})
        for key, value in values.items():
            if isinstance(value, (int, float)) and "seed" not in key:
                description.settings[key] = digest(repr(float(value)))
            elif isinstance(value, bytes):
                description.names[key] = digest(value.hex())
            else:
                description.names[key] = digest(_GENERATED.sub("#", str(value)))
        return description


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return sorted(key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key])


@dataclasses.dataclass
class Call:
    number: int
    framework: str
    attempt: int  # the first to make it
    settings: dict[str, str]
    names: dict[str, str]
    saved: bool = False  # it has made a generation
    finished: bool = False
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)  # the adapter's own

    @property
    def folder(self) -> Path:
        return folder() / f"call-{self.number}"

    def is_claimed(self, rank: int) -> bool:
        return (claims(rank) / self.folder.name).exists()

    def label(self, final: bool) -> str:
        return f"{self.framework}:{self.number}" + (":finished" if final else "")

    def write(self) -> None:
        write(self.folder / "call.json", dataclasses.asdict(self))


def recorded() -> list[Call]:
    calls = [Call(**read(path)) for path in folder().glob("call-*/call.json")]
    return sorted(calls, key=lambda call: call.number)


def next_in_order(rank: int) -> Call | None:
    """The call that earlier attempts made at the point that this one has reached."""
    position = len(list(claims(rank).glob("call-*")))
    earlier = _earlier()
    return earlier[position] if position < len(earlier) else None


def _earlier() -> list[Call]:
    return [call for call in recorded() if call.attempt < _library.attempt()]


def recognise(
    framework: str, description: Description, rank: int, continues: Callable[[Call], bool]
) -> Call | None:
    """Claim the call of an earlier attempt that this one repeats. `continues` tells that the script itself
    asks to resume a call, whatever else it says differently."""
    earlier = _earlier()
    ours = [call for call in earlier if call.framework == framework]
    alike = [call for call in ours if not differences(call.settings, description.settings)]
    candidates = [call for call in ours if continues(call)]
    candidates += [call for call in alike if not differences(call.names, description.names)]
    # After the last finished call, a call with other names may well be the next fold: it must not be skipped.
    in_order = next_in_order(rank)
    if in_order and in_order in alike and not (in_order.finished and in_order == earlier[-1]):
        candidates.append(in_order)
    return next((call for call in candidates if take(call.folder.name, rank)), None)


def add(framework: str, description: Description, rank: int) -> Call:
    call = Call(0, framework, _library.attempt(), description.settings, description.names)
    if rank != 0:
        return call
    for call.number in itertools.count(1):
        try:
            make_folder(call.folder, exist_ok=False)
        except FileExistsError:
            continue
        break
    take(call.folder.name, rank)
    call.write()
    return call
