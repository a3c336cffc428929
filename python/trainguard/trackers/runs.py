"""Which of an earlier attempt's runs the job is opening again.

Counting is not enough, since a script may skip the folds that it has finished. So a run is known by what the
script says of it, and by where the script stands: the variables of the loops and calls that it is inside.
"""

from __future__ import annotations

import dis
import functools
import itertools
import json
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from trainguard._core import identity, job
from trainguard._resume import recall
from trainguard._source import frames

# A time of day with its date, seconds since 1970, or a random id.
_GENERATED = re.compile(
    r"([A-Z][a-z]{2}\d\d_|20\d\d\D?\d\d\D?\d\d\D?)\d\d\D?\d\d(\D?\d\d)?|1\d{9}(\.\d+)?|(?<![.\d])[0-9a-f]{8,}"
)
_RESUME_OPTION = re.compile(r"\n(-+[\w.-]*resume[\w-]*(=.*|\n(?!-).*)?|[\w.+]*(resume\w*|ckpt_path)=.*)")
_LIBRARIES = re.compile(r"[\\/]((site|dist)-packages|lib[\\/]python3[.\d]*t?|Lib)[\\/]")


def _plain(value: Any, depth: int = 2) -> object:
    """Return the part of a value that would be the same in another process."""
    kind = type(value)
    if kind in (bool, int, float):
        return value
    if isinstance(value, (str, Path)):
        return _GENERATED.sub("#", str(value)[:1000].replace(socket.gethostname(), "#"))
    if depth and kind in (list, tuple):
        return [_plain(item, depth - 1) for item in value[:50]]
    if depth and kind is dict:
        return _plain([*itertools.islice(value.items(), 50)], depth + 1)
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return _plain(value.item(), 0)
    return value.number if kind.__module__.startswith("optuna.") and kind.__name__ == "Trial" else None


@functools.lru_cache(maxsize=256)
def _loop_variables(code: CodeType, offset: int) -> list[str]:
    """Name the targets of the `for` loops around the instruction at `offset`."""
    names: list[str] = []
    instructions = list(dis.get_instructions(code))
    for at, loop in enumerate(instructions):
        if loop.opname == "FOR_ITER" and loop.offset < offset < loop.argval:
            for target in instructions[at + 1 :]:
                if target.opname.startswith("STORE_"):
                    names += [target.argval] if isinstance(target.argval, str) else target.argval
                elif not target.opname.startswith(("UNPACK_", "EXTENDED_ARG")):
                    break
    return names


def _position() -> tuple[list[object], list[object]]:
    """Return the values of the loops' variables and of the calls' arguments in the script's frames."""
    loops: list[object] = []
    calls: list[object] = []
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        code, is_ours = frame.f_code, frame.f_globals.get("__name__", "").startswith("trainguard.")
        if is_ours or _LIBRARIES.search(code.co_filename) or code.co_filename.startswith("<frozen"):
            continue
        targets = _loop_variables(code, frame.f_lasti)
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if targets or arguments:
            variables = frames.variables(frame)
            for values, names in ((loops, targets), (calls, arguments)):
                values += map(_plain, map(variables.get, names))
    return loops, calls


def _prefix(tracker: str) -> str:
    """A shell script may add a resume option once there is a checkpoint, and so start another process."""
    command = _RESUME_OPTION.sub("", "".join(f"\n{word}" for word in identity.command))
    return f"tracker-run-{recall.digest(f'{tracker} {command}')}"


def facts_of_all_ranks(tracker: str) -> list[dict[str, Any]]:
    records = map(recall.read, sorted(recall.folder().glob(f"{_prefix(tracker)}-*.json")))
    return [record["facts"] for record in records if record["process"] == identity.name]


class Run:
    """One opening of a run by this process and rank. `facts` say how to find it again, and hold no secret."""

    def __init__(self, tracker: str, traits: object = None) -> None:
        self.prefix = f"{_prefix(tracker)}-{recall.own_rank()}"
        self.process = identity.name
        loops, calls = _position()
        self.outline = recall.digest(json.dumps([_plain(traits, 3), loops]))
        self.arguments = recall.digest(json.dumps(calls))  # a script's own resume may change them
        self.path = Path()
        self.facts: dict[str, Any] = {}
        self.ended = False  # the script closed it in good order
        self.had_ended = False  # it did so in an earlier attempt

    def _paths(self) -> Iterator[Path]:
        return (recall.folder() / f"{self.prefix}-{number}.json" for number in itertools.count(1))

    def _likeness(self, record: dict[str, Any], strictly: bool) -> int:
        is_alike, is_open = record["outline"] == self.outline, not record["ended"]
        if record["process"] != self.process:
            resumes = _RESUME_OPTION.search("\n".join(identity.command)) is not None
            return int(resumes and is_open and (is_alike or not strictly))
        if is_alike and record["arguments"] == self.arguments:
            return 4
        return 3 if is_open and is_alike else 2 if is_open and not strictly else 0

    def recall(self, known: Callable[[dict[str, Any]], bool] | None = None, strictly: bool = False) -> bool:
        """Become the earlier attempt's run whose facts are `known`. Without that, become the first that was
        opened in the same way, or else that was cut short: `strictly`, only one with the same outline."""
        candidates = []
        for path in itertools.takewhile(Path.exists, self._paths()) if job.attempt() > 1 else ():
            record = recall.read(path)
            if likeness := known(record["facts"]) if known else self._likeness(record, strictly):
                candidates.append((likeness + (record["process"] == self.process), path, record))
        for _, path, record in sorted(candidates, key=lambda candidate: -candidate[0]):
            if recall.take(path.stem, recall.own_rank()):
                self.path, self.facts, self.ended = path, record["facts"], record["ended"]
                self.had_ended = self.ended
                if record["process"] != self.process:
                    self.remember()
                return True
        return False

    def remember(self, **facts: Any) -> None:
        if not self.path.name:
            free = (path for path in self._paths() if not path.exists())
            self.path = next(path for path in free if recall.take(path.stem, recall.own_rank()))
        self.facts.update(facts)
        fields = ("process", "outline", "arguments", "facts", "ended")
        recall.write(self.path, {name: getattr(self, name) for name in fields})

    def end(self) -> None:
        """A `finally` or an exit handler also closes a run that a failure has cut short."""
        self.ended = not sys.exc_info()[1] and threading.main_thread().is_alive()
        self.remember()


def has_generated_part(name: str) -> bool:
    return _GENERATED.search(name) is not None
