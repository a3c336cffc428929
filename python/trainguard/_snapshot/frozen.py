"""Keep large tensors that never change, such as a base model under LoRA, out of a training's snapshots.

Each is written once, to a file that is named after its digest, so ranks and later trainings share it. A
snapshot has `torch.load` of that file in its place, and so still opens without trainguard.

Nothing that PyTorch says of a tensor shows that it is frozen: an average of the weights does not learn
either, and `.data` changes it unseen. So every snapshot compares digests, and copies what has ever changed.
"""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from trainguard._core import distributed, ffi, job
from trainguard._state import placement

LEAST_BLOCK, LEAST_IN_ALL = 1 << 18, 1 << 25  # bytes; less is simply copied
#: How a pickle names `load`, and what a snapshot has instead.
PICKLED_LOAD, STORED_LOAD = f"c{__name__}\nload\n".encode(), b"ctorch\nload\n"

_LEAST_SHARE = 0.25  # of the state
_LONGEST_LOOK = 5  # seconds, for a loop that makes no steps
_MOST_STAGED = 1 << 29  # bytes that come from a GPU at a time
_ROW = 1021  # a prime, so that no tensor's own rows line up with it

_has_loaded = False


def bytes_of(storage: Any) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _sums(content: torch.Tensor) -> torch.Tensor:
    """The sums of the rows and columns come from a device in its place."""
    whole = content.numel() // (4 * _ROW) * 4 * _ROW
    table = content[:whole].view(torch.int32).view(-1, _ROW)
    sums = [table.sum(axis, dtype=torch.int32).view(torch.uint8) for axis in (0, 1)]
    return torch.cat([*sums, content[whole:]])


def digests(contents: list[torch.Tensor], may_watch: bool = True) -> list[int]:
    """Each is a tensor of bytes. A GPU may write to pinned memory, which no watch would show."""
    queued = [each if each.is_cpu else _sums(each) for each in contents]
    found, has_gpu = [], torch.cuda.is_initialized()
    for given, on_host in zip(contents, map(torch.Tensor.cpu, queued)):
        is_large = given.is_cpu and given.numel() >= LEAST_BLOCK
        is_watched = may_watch and is_large and not (has_gpu and given.is_pinned())
        found.append(ffi.tg_job_snapshot_digest(on_host.data_ptr(), on_host.numel(), is_watched))
    return found


def digest(content: torch.Tensor) -> int:
    return digests([content])[0]


def _checksum(storage: Any) -> int:
    return int(ffi.tg_job_snapshot_checksum(0, storage.data_ptr(), storage.nbytes()))


def _folder() -> Path:
    return Path(job.run_folder(), "adapters", "frozen")


def _name(storage: Any, kind: str) -> str:
    return f"{digest(bytes_of(storage)):016x}-{storage.nbytes()}-{kind}.pt"


class Block:
    """A storage that has not changed yet. `reference` is how a pickle would refer to it."""

    def __init__(self, storage: Any, reference: tuple[Any, ...]) -> None:
        self.weak, self.size = placement.weak_reference(storage), storage.nbytes()
        _, self.kind, _, self.location, self.count = reference
        self.name = _name(storage, self.kind.__name__)

    def if_unchanged(self) -> Any:
        storage = torch.UntypedStorage._new_with_weak_ptr(self.weak.cdata)
        is_there = storage is not None and storage.nbytes() == self.size
        return storage if is_there and _name(storage, self.kind.__name__) == self.name else None

    def __reduce__(self) -> tuple[Any, ...]:
        """The map of locations changes nothing for `torch.load`, and tells `load` the device."""
        return load, (str(_folder() / self.name), {self.location: "cpu"})

    def write(self, on_host: Any, crc: int) -> None:
        reference = pickle.dumps(("storage", self.kind, "0", "cpu", self.count), 2)
        pickled, path = reference[:-1] + pickle.BINPERSID + pickle.STOP, _folder() / self.name
        if not path.exists():  # another rank may have written it
            arguments = pickled, len(pickled), on_host.data_ptr(), self.size, crc
            ffi.tg_job_snapshot_write_frozen(os.fsencode(path), *arguments)


class Frozen:
    """One training's blocks, by their storages' `_cdata`. They are chosen from its first snapshot."""

    def __init__(self, label: str, untrained: list[tuple[Any, tuple[Any, ...]]], whole_size: int) -> None:
        self.label, self.pid = label, os.getpid()
        self.step, self.time = job.get_step(), time.monotonic()
        large = [each for each in untrained if each[0].nbytes() >= LEAST_BLOCK]
        if sum(storage.nbytes() for storage, _ in large) < max(LEAST_IN_ALL, _LEAST_SHARE * whole_size):
            large = []
        self.blocks = {storage._cdata: Block(storage, reference) for storage, reference in large}
        self.writing = _thread.allocate_lock()
        # What a resumed training had no file for has changed before, so it would only fill the disk.
        names = self.names_on_disk()
        is_settled = _has_loaded and job.resume_label() == label
        waiting = [each for each in self.blocks.values() if each.name not in names and not is_settled]
        first = len(waiting) * distributed.rank() // distributed.ranks()
        self.waiting = waiting[first:] + waiting[:first]
        if waiting and not ffi.tg_job_room_allows(
            sum(each.size for each in waiting), ffi.TG_HOLDING_SNAPSHOTS
        ):
            self.waiting = []

    def names_on_disk(self) -> set[str]:
        return set(os.listdir(_folder())) if self.blocks and _folder().is_dir() else set()

    def is_ready(self, wait: bool) -> bool:
        """Go on with writing the files, and return whether that is over. It begins after a step."""
        while self.writing.acquire(wait):
            self.writing.release()
            is_early = job.get_step() == self.step and time.monotonic() < self.time + _LONGEST_LOOK
            if not self.waiting or is_early:
                return not self.waiting or wait
            self.start_writing()
        return False

    def start_writing(self) -> None:
        """A thread of ours leaves the GPU alone, since a call of its own could spoil a graph's capture."""
        batch, staged = [], 0
        while self.waiting and staged < _MOST_STAGED:
            block = self.waiting.pop(0)
            if (storage := block.if_unchanged()) is None or (_folder() / block.name).exists():
                continue
            on_host = storage.cpu()
            staged += block.size * (on_host is not storage)
            crc = digest(bytes_of(storage)) & 0xFFFFFFFF if on_host is storage else _checksum(on_host)
            batch.append((block, on_host, crc))
        for folder in (_folder().parent, _folder()) if batch else ():
            folder.mkdir(mode=0o700, exist_ok=True)
        self.writing.acquire()
        try:
            _thread.start_new_thread(self.write, (batch,))
        except RuntimeError:
            self.write(batch)

    def write(self, batch: list[tuple[Block, Any, int]]) -> None:
        try:
            with job.guarded("keep frozen weights apart"):
                while batch:
                    Block.write(*batch.pop(0))
        finally:
            self.writing.release()

    def kept_apart(self) -> dict[int, Block]:
        """A file may have given way to the job's own, when the disk was short of room."""
        names = self.names_on_disk()
        wanted = names.union(each.name for each in self.waiting)
        self.blocks = {
            key: each
            for key, each in self.blocks.items()
            if each.name in wanted and each.if_unchanged() is not None
        }
        return {key: each for key, each in self.blocks.items() if each.name in names}


def _from_file(path: Path) -> Any:
    with zipfile.ZipFile(path) as file:
        crc = file.getinfo("archive/data/0").CRC
    typed = torch.serialization.load(str(path), "cpu", weights_only=False, mmap=True)
    if _checksum(typed._untyped_storage) != crc:
        raise OSError(f"{path} is damaged")
    return typed


def _from_job(name: str) -> Any:
    """As a rule the script has built the same again. The caller gets a copy, as it may overwrite that."""
    _, size, kind = name.removesuffix(".pt").split("-")
    for each in gc.get_objects():
        with contextlib.suppress(RuntimeError):  # a tensor may have no storage
            if issubclass(type(each), torch.Tensor):
                storage = each.untyped_storage()
                if storage.nbytes() == int(size) and _name(storage, kind) == name:
                    copy = bytes_of(storage).to("cpu", copy=True).untyped_storage()
                    dtype = getattr(torch, kind)._dtype
                    return torch.TypedStorage(wrap_storage=copy, dtype=dtype, _internal=True)
    return None


def load(stored_path: str, locations: dict[str, str]) -> Any:
    """Return the typed storage, on the host. The run folder may have moved since."""
    global _has_loaded
    path = _folder() / os.path.basename(stored_path)
    try:
        typed, _has_loaded = _from_file(path), True
    except Exception:
        if (typed := _from_job(path.name)) is None:
            raise
        with contextlib.suppress(OSError):
            path.unlink()
    placement.note_home(typed._untyped_storage, *locations)
    return typed
