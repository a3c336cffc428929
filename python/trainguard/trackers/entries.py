"""Which of the entries that the job logs are already in its tracker.

Every entry that reaches a tracker is first written to a journal, with the step of the job at which it came.
A later attempt logs some of them again: those of the script's top, and those of the steps after the resume
point. It leaves these out, and sends again from the journal what the crash lost on its way.

A repeat need not have the same value, and a label need not be unique: a second stage counts from 0 again. So
the earlier entries wait in queues, one for each series, label and side of the resume point, and each of them
stands for at most one repeat. Where nothing tells, an entry is logged twice rather than lost.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from trainguard._core import job
from trainguard._resume import recall

VERSION = 1
LARGEST_FILE = 16 << 20  # a journal is two files, and a third takes the place of the oldest
#: Names of measurements that differ each time that the same step is made.
TIMING = re.compile(
    r"(?<![a-z])((run|wall)?time(stamp)?|m?s|sec(ond)?s?|speed|duration|elapsed|throughput|[fs]ps|mem(ory)?)(?![a-z])",
    re.I,
)


class Entry(NamedTuple):
    attempt: int
    step: int  # the job's, as we count it
    series: str
    label: int | str  # the step that the script gave it; 0 or "" for none
    digest: int  # of its value
    note: Any  # what its tracker needs to send it again


class _Queue:
    def __init__(self) -> None:
        self.waiting: collections.deque[tuple[int, Entry]] = collections.deque()  # each with its position
        self.is_unique = False  # its label tells its only entry from all others
        self.is_aligned = False

    def take(self, at: int = 0) -> Entry:
        entry = self.waiting[at][1]
        del self.waiting[at]
        return entry


class _Appender(io.FileIO):
    def __del__(self) -> None:
        self.close()  # without the warning of a file that is left open


@functools.lru_cache(maxsize=32)
def _appender(path: Path) -> _Appender:
    """To open a file for each entry would be slow over a network, and `add_scalars` makes many journals."""
    return _Appender(path, "a")


class Journal:
    def __init__(self, name: str) -> None:
        stem = f"tracker-log-{recall.digest(f'{recall.own_rank()} {name}')}"
        self.path, self.older_path = (recall.folder() / f"{stem}{end}.jsonl" for end in ("", "-older"))
        recall.make_folder(self.path.parent)
        self.resume_step = job.resume_step()
        self.start = max(self.resume_step, 0)
        self.expect([])

    def read(self) -> list[Entry]:
        entries = []
        for path in filter(os.path.exists, (self.older_path, self.path)):
            with open(path, "rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError):  # a kill or a full disk has torn it
                        version, *fields = json.loads(line)
                        if version > VERSION:
                            raise NotImplementedError(f"{path} is from a newer trainguard")
                        entries.append(Entry(*fields))
        return entries

    def earlier(self) -> list[Entry]:
        attempt = job.attempt()
        return [entry for entry in self.read() if entry.attempt < attempt] if attempt > 1 else []

    def expect(self, held: list[Entry]) -> None:
        """The tracker has these entries of earlier attempts."""
        self.queues: dict[tuple[bool, str, int | str], _Queue] = {}
        for position, entry in enumerate(held):
            key = (entry.step > self.start, entry.series, entry.label)
            self.queues.setdefault(key, _Queue()).waiting.append((position, entry))
        labelled = {entry.series for entry in held if entry.label}
        for (_, series, _), queue in self.queues.items():
            queue.is_unique = series in labelled and len(queue.waiting) == 1
        self.redone = {entry[1:3] + entry[4:5]: entry for entry in held if entry.step > self.start}
        self.floor = 0  # the job has resumed by itself from beyond the entries before this position

    def add(self, series: str, label: int | str, digest: int, note: Any) -> None:
        fields = [VERSION, job.attempt(), job.get_step(), series, label, digest, note]
        file = _appender(self.path)
        file.write(
            b"\n" + json.dumps(fields, separators=(",", ":")).encode()
        )  # whole, among other processes'
        if file.tell() > LARGEST_FILE:
            file.close()
            _appender.cache_clear()
            with contextlib.suppress(OSError):  # another process has moved it, or on Windows has it open
                if self.path.stat().st_size > LARGEST_FILE:
                    os.replace(self.path, self.older_path)

    def repeated(self, series: str, label: int | str, digest: int) -> Entry | None:
        """The earlier entry that this one repeats."""
        if not self.queues:
            return None
        step = job.get_step()
        has_stepped = step > self.start
        queue = self.queues.get((has_stepped, series, label))
        if not queue or not queue.waiting:  # a script may take its labels from the tracker's own counter
            return self.redone.pop((step, series, digest), None) if self.resume_step > 0 else None
        if queue.is_unique:
            entry: Entry | None = queue.take()
        elif self.resume_step <= 0:
            entry = self._by_order(queue, digest, has_stepped)
        else:
            entry = self._by_step(queue, step) if has_stepped else self._before_first_step(queue, digest)
        if entry:
            self.redone.pop((entry.step, series, entry.digest), None)
        return entry

    def is_outdated(self, entry: Entry, digest: int) -> bool:
        """Whether the entry is of work that the failure undid, and that has now come out otherwise."""
        return entry.step > self.resume_step and entry.digest != digest

    @staticmethod
    def _by_step(queue: _Queue, step: int) -> Entry | None:
        while queue.waiting and queue.waiting[0][1].step < step:
            queue.take()
        return queue.take() if queue.waiting and queue.waiting[0][1].step == step else None

    def _before_first_step(self, queue: _Queue, digest: int) -> Entry | None:
        """The script's top, its code between calls that are skipped, or the rest of the resumed step."""
        same = next((at for at, (_, entry) in enumerate(queue.waiting) if entry.digest == digest), None)
        if same is not None:
            return queue.take(same)
        first, last = queue.waiting[0][1], queue.waiting[-1][1]
        if self.redone or first.step == last.step == 0:  # an earlier attempt has been all through this part
            return queue.take()
        at_resume = (at for at, (_, entry) in enumerate(queue.waiting) if entry.step == self.start)
        return next(map(queue.take, at_resume), None)

    def _by_order(self, queue: _Queue, digest: int, has_stepped: bool) -> Entry | None:
        """With no resume point, the job starts over or resumes unknown to us. Its first value tells where."""
        while queue.waiting and queue.waiting[0][0] < self.floor:
            queue.take()
        if not queue.is_aligned:
            queue.is_aligned = True
            same = [at for at, (_, entry) in enumerate(queue.waiting) if entry.digest == digest]
            if len(same) == 1:
                self.floor = max(self.floor, queue.waiting[same[0]][0])
                for _ in range(same[0]):
                    queue.take()
            if not same and not has_stepped and not self.redone:
                queue.waiting.clear()
        return queue.take() if queue.waiting else None


def digest(series: str, value: bytes) -> int:
    return 0 if TIMING.search(series) else zlib.crc32(value)
