"""TensorBoard, through its own EventFileWriter (which torch.utils.tensorboard uses) or tensorboardX's.

A writer goes on in the event file of the earlier attempt. That file only grows, so a TensorBoard that is open
can follow it. A scalar that comes out otherwise the second time is written over the first.
"""

from __future__ import annotations

import contextlib
import functools
import os
import struct
import sys
import time
import weakref
from typing import Any

from trainguard._core import job
from trainguard._core.patch import Method, around
from trainguard._files import ledger
from trainguard._resume import recall
from trainguard.trackers import entries, runs

_GUARD = "keep TensorBoard's run as one"
_HEAD, _TAIL = 12, 4  # around a record's data: its length with a checksum, and the data's checksum

_folders: dict[str, _Folder] = {}
_writers: weakref.WeakKeyDictionary[Any, tuple[_Folder, runs.Run | None]] = weakref.WeakKeyDictionary()
# For a RecordWriter whose EventFileWriter is still being made: its file, and whether that is an old one.
_opening: weakref.WeakKeyDictionary[Any, tuple[runs.Run, bool]] = weakref.WeakKeyDictionary()
_unflushed: weakref.WeakSet[Any] = weakref.WeakSet()  # writers with events that the journal cannot replace
_placed: weakref.WeakSet[Any] = weakref.WeakSet()  # SummaryWriters whose folder is settled


def _is_local(path: str) -> bool:
    return "://" not in path


def _series(event: Any) -> str:
    return " ".join(value.tag for value in event.summary.value) or str(event.WhichOneof("what"))


def _spare(path: str) -> str:
    """Return a second name for an event file, which outlasts a script that empties its folder."""
    return str(recall.folder() / f"tracker-events-{recall.digest(path)}")


class _Folder:
    """The entries of one folder, which TensorBoard shows as one run, whichever of its files they are in. A
    note in the journal is the event's time, the name of its file, and its value if it is a scalar."""

    def __init__(self, path: str, library: Any) -> None:
        self.path, self.event_type = path, library.event_pb2.Event
        self.checksum = sys.modules[library.RecordWriter.__module__].masked_crc32c
        self.journal = entries.Journal(f"tensorboard {path}")
        self.places: dict[tuple[str, object, float], tuple[str, int, int]] = {}  # a file, offset and length
        earlier = self.journal.earlier()
        self.goes_on = bool(earlier)
        self.wanted = {(entry.series, entry.label, entry.note[0]) for entry in earlier}
        self.mended: set[str] = set()
        if _is_local(path):
            self.journal.expect(self.recover(earlier))
        else:
            self.journal.expect([entry for entry in earlier if entry.step <= self.journal.resume_step])

    def record(self, event: Any) -> bytes:
        data = bytes(event.SerializeToString())
        length = struct.pack("<Q", len(data))
        return b"".join(part + struct.pack("<I", self.checksum(part)) for part in (length, data))

    def mend(self, path: str) -> None:
        """Make an old file fit to go on in, and learn the places of the journal's entries in it."""
        if path in self.mended:
            return
        self.mended.add(path)
        with contextlib.suppress(OSError):
            os.link(_spare(path), path)
        with open(path, "a+b") as file:
            offset, size = 0, file.tell()
            file.seek(0)
            while offset + _HEAD <= size:
                (length,) = struct.unpack_from("<Q", file.read(_HEAD))
                if not length or offset + _HEAD + length + _TAIL > size:
                    break
                event = self.event_type.FromString(file.read(length + _TAIL)[:length])
                if (key := (_series(event), event.step, event.wall_time)) in self.wanted:
                    self.places[key] = path, offset, length
                offset = file.tell()
                job.beat()
            if offset < size:  # a torn record would hide all that follow it
                file.truncate(offset)
            if not offset:
                file.write(self.record(self.event_type(wall_time=time.time(), file_version="brain.Event:2")))

    def recover(self, earlier: list[entries.Entry]) -> list[entries.Entry]:
        """Write the scalars that a crash left in a queue, and return the entries that the files now hold."""
        for name in {entry.note[1] for entry in earlier}:
            self.mend(os.path.join(self.path, name))
        for entry in earlier:
            wall_time, name, scalar = entry.note
            if (key := (entry.series, entry.label, wall_time)) not in self.places and scalar is not None:
                event = self.event_type(wall_time=wall_time, step=entry.label)
                event.summary.value.add(tag=entry.series, simple_value=scalar)
                with open(os.path.join(self.path, name), "ab") as file:
                    self.places[key] = file.name, file.tell(), event.ByteSize()
                    file.write(self.record(event))
        return [entry for entry in earlier if (entry.series, entry.label, entry.note[0]) in self.places]

    def admits(self, event: Any, writer: Any, name: str) -> bool:
        series, values = _series(event), event.summary.value
        if series in ("file_version", "session_log"):  # `purge_step` would hide what is not logged again
            return not self.goes_on
        content = event.summary.SerializeToString() if values else b""
        digest = entries.digest(series, content)
        if old := self.journal.repeated(series, event.step, digest):
            if old.step > self.journal.resume_step:
                self.overwrite(old, event)
            return False
        scalar = values[0].simple_value if len(values) == 1 and values[0].HasField("simple_value") else None
        if scalar is None:
            _unflushed.add(writer)
        self.journal.add(series, event.step, digest, [event.wall_time, name, scalar])
        return True

    def overwrite(self, old: entries.Entry, event: Any) -> None:
        path, offset, length = self.places.get((old.series, old.label, old.note[0]), ("", 0, 0))
        event = self.event_type.FromString(event.SerializeToString())
        event.wall_time, event.step = old.note[0], old.label
        if event.ByteSize() == length:
            with open(path, "r+b", buffering=0) as file:
                file.seek(offset)
                file.write(self.record(event))


def _open_records(original: Method, records: Any, target: Any) -> None:
    """The library names a new file, by its path or as a GFile. If an old one goes on, none is made."""
    goes_on = False
    with job.guarded(_GUARD):
        is_path = isinstance(target, str)
        path = os.fsdecode(target if is_path else getattr(target, "filename", getattr(target, "name", "")))
        if job.attempt() and _is_local(path) and ".out.tfevents." in path:
            path = os.path.abspath(path)
            run = runs.Run(f"tensorboard {os.path.dirname(path)}")
            # W&B's `sync_tensorboard` reads only files that are newer than its own start.
            is_synced = getattr(sys.modules.get("wandb"), "patched", {}).get("tensorboard")
            if is_synced or not run.recall():
                run.remember(path=path)
            ledger.leave(run.facts["path"])
            goes_on = run.facts["path"] != path or (job.attempt() > 1 and os.path.exists(path))
            _opening[records] = run, goes_on
    if goes_on:
        target = os.devnull if is_path else open(os.devnull, "wb")  # noqa: SIM115
    original(records, target)


def _open(library: Any, original: Method, writer: Any, logdir: Any, *others: Any, **keywords: Any) -> None:
    original(writer, logdir, *others, **keywords)
    if not job.attempt():
        return
    with job.guarded(_GUARD):
        is_x = hasattr(writer, "_ev_writer")
        records = writer._ev_writer._py_recordio_writer if is_x else writer._async_writer._writer
        run, goes_on = _opening.pop(records, (None, False))
        path = os.path.abspath(logdir) if _is_local(str(logdir)) else str(logdir)
        try:
            if path not in _folders:
                _folders[path] = _Folder(path, library)
            if run and goes_on:
                _folders[path].mend(run.facts["path"])
        finally:
            if run and goes_on:
                records._writer.close()
                records._writer = open(run.facts["path"], "ab", buffering=0)  # noqa: SIM115
        if run:
            with contextlib.suppress(OSError):
                os.link(run.facts["path"], _spare(run.facts["path"]))
        _writers[writer] = _folders[path], run


def _add_event(original: Method, writer: Any, event: Any) -> None:
    with job.guarded(_GUARD):
        folder, run = _writers.get(writer, (None, None))
        if folder and not folder.admits(event, writer, os.path.basename(run.facts["path"]) if run else ""):
            return
    original(writer, event)


def _close(original: Method, writer: Any) -> None:
    original(writer)
    with job.guarded(_GUARD):
        _unflushed.discard(writer)
        if run := _writers.pop(writer, (None, None))[1]:
            run.end()


def _flush() -> None:
    """Images and the like, and whatever goes to another machine, must be written before a resume point."""
    with job.guarded(_GUARD):
        for writer, (_, run) in list(_writers.items()):
            if writer in _unflushed or not run:
                _unflushed.discard(writer)
                # tensorboardX's own flush does not wait for its queue.
                deadline, queue = time.monotonic() + 1, getattr(writer, "_event_queue", None)
                while queue and not queue.empty() and time.monotonic() < deadline:
                    time.sleep(0.001)
                writer.flush()


def _forget_writers() -> None:
    """A forked child has none of the writers' threads, so a flush would wait for ever."""
    _unflushed.clear()
    _writers.clear()


def _same_folder(original: Method, writer: Any) -> Any:
    """A folder that is named after the time, as the default one is, has another name in each attempt."""
    if writer.all_writers is None and job.attempt():
        with job.guarded(_GUARD):
            attribute = "logdir" if hasattr(writer, "logdir") else "log_dir"
            folder = str(getattr(writer, attribute))
            if writer not in _placed and _is_local(folder) and runs.has_generated_part(folder):
                _placed.add(writer)
                run = runs.Run("tensorboard folder", folder)
                if not run.recall(strictly=True) or os.path.exists(folder):  # the script has made it itself
                    run.remember(folder=folder)
                if run.facts["folder"] != folder:
                    setattr(writer, attribute, run.facts["folder"])
    return original(writer)


def hook(library: Any) -> None:
    around(library.RecordWriter, "__init__", _open_records)
    around(library.EventFileWriter, "__init__", functools.partial(_open, library))
    around(library.EventFileWriter, "add_event", _add_event)
    around(library.EventFileWriter, "close", _close)


def hook_summary_writer(library: Any) -> None:
    around(library.SummaryWriter, "_get_file_writer", _same_folder)


ledger.before_mark.append(_flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_writers)
