"""The `.wandb` file of a run's folder, which `wandb sync` uploads.

W&B cannot append to one. So an earlier attempt's file moves to a folder beside the run's, FOLDER-part-N, and
they are joined when the job ends. The format is LevelDB's log after a header of W&B's own: blocks of 32 KiB,
in which each chunk has a checksum, a length and its place in a record.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from trainguard._core import job
from trainguard._resume import recall

_BLOCK, _FILE_HEADER, _CHUNK_HEADER = 32768, 7, 7
_FULL, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


def _checksum(place: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(bytes([place])))


def _records(path: Path) -> Iterator[tuple[Any, int]]:
    """Yield each whole record, with the offset of its end."""
    record_type = sys.modules["wandb.proto.wandb_internal_pb2"].Record
    with open(path, "rb") as file:
        file.seek(_FILE_HEADER)
        chunks = []
        while True:
            if (left := -file.tell() % _BLOCK) < _CHUNK_HEADER:
                file.read(left)
            if len(header := file.read(_CHUNK_HEADER)) < _CHUNK_HEADER:
                return
            checksum, length, place = struct.unpack("<IHB", header)
            chunks.append(file.read(length))
            if _checksum(place, chunks[-1]) != checksum:
                return
            if place in (_FULL, _LAST):
                yield record_type.FromString(b"".join(chunks)), file.tell()
                chunks = []
                job.beat()


def _write(file: BinaryIO, data: bytes) -> None:
    for is_first in itertools.chain([True], itertools.repeat(False)):
        if (left := -file.tell() % _BLOCK) < _CHUNK_HEADER:
            file.write(bytes(left))
            left = _BLOCK
        chunk, data = data[: left - _CHUNK_HEADER], data[left - _CHUNK_HEADER :]
        place = (_FIRST if data else _FULL) if is_first else (_MIDDLE if data else _LAST)
        file.write(struct.pack("<IHB", _checksum(place, chunk), len(chunk), place) + chunk)
        if not data:
            return


def _step(record: Any) -> int:
    """Return the step of a row of history, or -1 for any other record."""
    return int(record.history.step.num) if record.history.HasField("step") else -1


def _part(path: Path, number: int) -> Path:
    return path.parent.with_name(f"{path.parent.name}-part-{number}") / path.name


def _parts(path: Path) -> list[Path]:
    return list(itertools.takewhile(Path.exists, (_part(path, number) for number in itertools.count(1))))


def _synced_mark(path: Path) -> Path:
    return path.with_name(f"{path.name}.synced")


def set_aside(path: Path) -> int:
    """Make room for this attempt's file. Return the step after the last row that earlier ones hold."""
    parts = _parts(path)
    next_step = max((_step(record) + 1 for part in parts for record, _ in _records(part)), default=0)
    if not path.exists():
        return next_step
    has_run, end = False, 0
    for record, end in _records(path):  # noqa: B007
        has_run |= record.HasField("run")
        next_step = max(next_step, _step(record) + 1)
    # A file with no run in it, or with a torn end, would keep `wandb sync` from the parts that follow.
    if not has_run:
        path.unlink()
        return next_step
    os.truncate(path, end)
    part = _part(path, len(parts) + 1)
    part.parent.mkdir(mode=0o700, exist_ok=True)
    with contextlib.suppress(OSError):
        os.symlink(Path("..", path.parent.name, "files"), part.with_name("files"), target_is_directory=True)
    path.rename(part)
    with contextlib.suppress(FileNotFoundError):
        _synced_mark(path).rename(_synced_mark(part))
    return next_step


def _joined(paths: list[Path]) -> Iterable[Any]:
    last_step, has_header = -1, False
    for path in paths:
        held = last_step  # a kill in the middle of a join leaves a part's rows in two files
        for record, _ in _records(path):
            kind = record.WhichOneof("record_type")
            is_an_end = kind in ("exit", "final", "footer", "preempting") and path != paths[-1]
            if not (is_an_end or (kind == "header" and has_header) or 0 <= _step(record) <= held):
                has_header |= kind == "header"
                last_step = max(last_step, _step(record))
                yield record


def _header(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_FILE_HEADER)


def join(path: Path) -> None:
    """Call once W&B has closed the file. Parts that are left as they are still upload as one run."""
    parts = _parts(path)
    if not parts or not path.exists() or not any(record.HasField("exit") for record, _ in _records(path)):
        return
    if any(_synced_mark(each).exists() or _header(each) != _header(path) for each in (*parts, path)):
        return
    if not recall.take(f"join-{recall.digest(str(path))}", 0):  # another rank is at it
        return
    staged = path.with_name(f".trainguard-{path.stem}")
    try:
        with open(staged, "wb") as file:
            file.write(_header(path))
            for number, record in enumerate(_joined([*parts, path]), 1):
                record.num = number
                _write(file, record.SerializeToString())
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
    for part in reversed(parts):
        part.unlink()
        with contextlib.suppress(OSError):
            part.with_name("files").unlink(missing_ok=True)
            part.parent.rmdir()
