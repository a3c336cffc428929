"""A state as the pickle that torch.save would make of it, and the storages which that pickle names.

torch.save asks Python about every object, and takes a long way round for each tensor. Here the C pickler does
all but the tensors by itself, and a plain tensor costs one short call. If all are plain, as they mostly are,
even that call only notes the tensor, and `views.py` does the rest for all at once.
"""

from __future__ import annotations

import copyreg
import ctypes
import functools
import io
import os
import pickle
from array import array
from collections.abc import Callable, Container, Mapping
from typing import Any

import torch

from trainguard._core import ffi
from trainguard._snapshot import frozen, steady
from trainguard._snapshot.views import ELEMENTS, PLAIN, STORAGE_TYPES, Unusual, Views, interleave
from trainguard._steps import trained

_PROTOCOL = 2  # all that torch.load(weights_only=True) reads

# A storage is a tuple and then the opcode BINPERSID, which a pickler writes only if it has a `persistent_id`
# to ask about every object. So a number follows the tuple instead, and its bytes are replaced afterwards.
_MARK = int.from_bytes(os.urandom(16), "little") | 1 << 128
_PICKLED_MARK = pickle.dumps(_MARK, _PROTOCOL)[2:-1]

_NEW_DICT = pickle.dumps({}, _PROTOCOL).removesuffix(pickle.STOP)

_UNTYPED = (torch.UntypedStorage, 1, 0)


class _MetStorage(Exception):
    """Something other than a plain tensor has a storage."""


class Pickled:
    """`late` has the ids of the tensors that a GPU may copy late. `on_gpus`: we can drive the GPUs.
    `apart` has the storages that are in files of their own, by their `_cdata`. `views` has what the last
    snapshot has learnt."""

    meets_storages = False  # as the last state did

    def __init__(
        self,
        state: object,
        late: Container[int],
        on_gpus: bool,
        apart: Mapping[int, Any],
        views: Views | None = None,
    ) -> None:
        self.late, self.on_gpus, self.apart = late, on_gpus, apart
        part = state.get(steady.KEY) if type(state) is dict else None
        part = part if type(part) is steady.Steady else None
        self.trained: set[int] = set()  # no other storage is searched for NaNs
        if views and not part and views.is_worth_a_try():
            try:
                self.bytes = self._dump_at_once(state, views)
                return
            except (Unusual, _MetStorage):
                views.pause()
        self.trained = part.trained_storages() if part else trained.storages()
        try:
            self.bytes = self._dump_in_parts(state, part)
        except _MetStorage:
            Pickled.meets_storages = True
            self.bytes = self._dump_in_parts(state, part)

    def is_unchanged(self) -> bool:
        """Whether the late lanes are as they were. Offloading frees a storage, and counts no version."""
        if not self.versions:
            return True
        places = zip(self.storages, self.sources[::4], self.sources[3::4])
        return all(tensor._version == version for tensor, version in self.versions) and all(
            storage.data_ptr() == address
            for storage, address, lane in places
            if lane > ffi.TG_LANE_GPU and lane & 1
        )

    def _clear(self) -> None:
        self.storages: list[torch.UntypedStorage] = []
        self.sources = array("Q")  # four numbers for each: a tg_snapshot_source
        self.versions: list[tuple[torch.Tensor, int]] = []  # of the tensors in late lanes
        self.references: dict[int, tuple[Any, ...]] = {}
        self.steady_references: Mapping[int, tuple[Any, ...]] = {}
        self.met_apart: set[int] = set()

    def _dump(self, state: object, kind: type[_Pickler], reduce: Callable[[torch.Tensor], Any]) -> bytes:
        file = io.BytesIO()
        pickler = kind(file, _PROTOCOL)
        pickler.owner = self
        pickler.dispatch_table = {
            **copyreg.dispatch_table,
            torch.Tensor: reduce,
            torch.TypedStorage: self._reduce_storage,
            torch.UntypedStorage: self._reduce_storage,
        }
        pickler.dump(state)
        pickled = file.getvalue()
        return pickled.replace(frozen.PICKLED_LOAD, frozen.STORED_LOAD) if self.apart else pickled

    def _dump_in_parts(self, state: Any, part: steady.Steady | None) -> bytes:
        """The rest's items go into the steady part's dict. Its pickle may use the same places in the memo."""
        self._clear()
        if not part:
            return self._dump_one_by_one(state)
        circumstances = self.late or None, self.on_gpus, self.apart, self.trained
        if not (known := part.recall(circumstances)):
            first = self._dump_one_by_one(part.items())
            known = steady.Part(first, self.storages, self.sources, self.versions, self.references)
            part.keep(circumstances, known)
        first, self.storages, self.sources, self.versions, self.steady_references = known
        self.references = {}
        self.met_apart.clear()
        rest = {name: each for name, each in state.items() if name != steady.KEY}
        second = self._dump_one_by_one(rest)
        if self.met_apart and not self.met_apart.isdisjoint(part.identities):
            self._clear()  # each part would load that storage, and its tensors would no longer share it
            return self._dump_one_by_one({**part.items(), **rest})
        return first.removesuffix(pickle.STOP) + second.removeprefix(_NEW_DICT)

    def _dump_one_by_one(self, state: object) -> bytes:
        pickled = self._dump(
            state, _AskingPickler if self.meets_storages else _Pickler, self._tensor_reducer()
        )
        return pickled.replace(_PICKLED_MARK, pickle.BINPERSID)

    def _dump_at_once(self, state: object, views: Views) -> bytes:
        """Leave a mark in the place of each tensor's arguments, and fill those in afterwards."""
        self._clear()
        tensors: list[torch.Tensor] = []
        rebuild, mark, apart, reduce_fully = (
            torch._utils._rebuild_tensor_v2,
            _MARK,
            self.apart,
            self._tensor_reducer(),
        )

        def reduce(tensor: torch.Tensor) -> Any:
            if apart and tensor.layout is torch.strided and tensor.untyped_storage()._cdata in apart:
                return reduce_fully(tensor)
            tensors.append(tensor)
            return rebuild, (mark,)

        between = self._dump(state, _Pickler, reduce).split(_PICKLED_MARK + pickle.TUPLE1)
        if self.storages or len(between) != len(tensors) + 1:
            raise Unusual
        pieces, self.storages, self.sources, self.versions = views.gather(tensors, self.late, self.on_gpus)
        return b"".join(interleave(between, *pieces))

    def untrained(self) -> list[tuple[torch.UntypedStorage, tuple[Any, ...]]]:
        """List the storages that could be kept apart, each with its reference. It must have no `views`."""
        references = {**self.steady_references, **self.references}
        pairs = ((storage, references[storage._cdata]) for storage in self.storages)
        return [
            each
            for each in pairs
            if each[0]._cdata not in self.trained and each[1][1] is not torch.UntypedStorage
        ]

    def block_of(self, given: Any) -> Any:
        block = (
            self.apart.get(given._untyped_storage._cdata) if isinstance(given, torch.TypedStorage) else None
        )
        return block if block and block.kind is STORAGE_TYPES[given.dtype] else None

    def _reduce_storage(self, storage: Any) -> Any:
        if block := self.block_of(storage):
            self.met_apart.add(storage._untyped_storage._cdata)
            return block.__reduce__()
        raise _MetStorage

    def _tensor_reducer(self) -> Callable[[torch.Tensor], Any]:
        """This runs for every tensor, so all that it needs is at hand in local variables."""
        storages, sources, references, versions = self.storages, self.sources, self.references, self.versions
        late, on_gpus, plain, searched, apart = self.late, self.on_gpus, PLAIN, self.trained, self.apart
        steady_references = self.steady_references
        utils: Any = torch._utils
        rebuild, rebuild_as = utils._rebuild_tensor_v2, getattr(utils, "_rebuild_tensor_v3", None)

        def reduce(tensor: torch.Tensor) -> Any:
            on_cpu = tensor.is_cpu
            try:
                kind, item_size, element = plain[tensor.dtype]
                storage, shape = tensor.untyped_storage(), (*tensor.shape,)
            except (KeyError, RuntimeError):  # quantized or of a rare type; sparse or nested
                return tensor.__reduce_ex__(_PROTOCOL)
            if (
                not (on_cpu or (on_gpus and tensor.is_cuda))
                or tensor.__dict__
                or tensor.is_neg()
                or (item_size > 4 and tensor.is_conj())
            ):
                return tensor.__reduce_ex__(_PROTOCOL)

            identity = storage._cdata
            if identity in apart and apart[identity].kind is kind:
                self.met_apart.add(identity)
                place = tensor.storage_offset(), shape, tensor.stride()
                return rebuild, (apart[identity], *place, tensor.requires_grad, None)
            if reference := references.get(identity) or steady_references.get(identity):
                _hurry(sources, reference)
            else:
                size, lane, location = storage.nbytes(), ffi.TG_LANE_HOST, "cpu"
                if not on_cpu:
                    device = tensor.get_device()
                    lane, location = ffi.TG_LANE_GPU + 2 * device, _gpu_name(device)
                    if id(tensor) in late:
                        lane += 1
                        versions.append((tensor, tensor._version))
                stored_as = kind
                if size % item_size:
                    if rebuild_as is None:  # an older PyTorch has no way to say so
                        return tensor.__reduce_ex__(_PROTOCOL)
                    stored_as, item_size, element = _UNTYPED
                reference = ("storage", stored_as, str(len(storages)), location, size // item_size)
                references[identity] = reference
                storages.append(storage)
                sources.extend((storage.data_ptr(), size, element if identity in searched else 0, lane))
            view = (
                reference,
                _MARK,
                tensor.storage_offset(),
                shape,
                tensor.stride(),
                tensor.requires_grad,
                None,
            )
            if reference[1] is kind:
                return rebuild, view
            return (rebuild_as, (*view, tensor.dtype)) if rebuild_as else tensor.__reduce_ex__(_PROTOCOL)

        return reduce

    def refer_to(self, given: Any) -> tuple[Any, ...]:
        typed = isinstance(given, torch.TypedStorage)
        storage = given._untyped_storage if typed else given
        kind = STORAGE_TYPES[given.dtype] if typed else torch.UntypedStorage
        reference = self.references.get(storage._cdata) or self.steady_references.get(storage._cdata)
        if reference and typed and reference[1] is not kind:
            raise RuntimeError("tensors of different types share a storage")
        if reference:
            _hurry(self.sources, reference)
            return reference
        device, lane = storage.device, ffi.TG_LANE_OTHER
        if device.type == "cpu" or (device.type == "cuda" and self.on_gpus):
            lane = ffi.TG_LANE_HOST if device.type == "cpu" else ffi.TG_LANE_GPU + 2 * device.index
        count = given._size() if typed else storage.nbytes()
        reference = ("storage", kind, str(len(self.storages)), str(device), count)
        self.references[storage._cdata] = reference
        self.storages.append(storage)
        element = ELEMENTS.get(given.dtype, 0) if typed and storage._cdata in self.trained else 0
        self.sources.extend((storage.data_ptr(), storage.nbytes(), element, lane))
        return reference


@functools.cache
def _gpu_name(device: int) -> str:
    return f"cuda:{device}"


def _hurry(sources: array[int], reference: tuple[Any, ...]) -> None:
    """Copy a storage at once, because a second tensor shares it and may change it at any time."""
    lane = 4 * int(reference[2]) + 3
    if sources[lane] > ffi.TG_LANE_GPU:
        sources[lane] &= ~1


class _Pickler(pickle.Pickler):
    owner: Pickled


class _AskingPickler(_Pickler):
    def persistent_id(self, value: object) -> object:
        is_storage = isinstance(value, (torch.TypedStorage, torch.UntypedStorage))
        return self.owner.refer_to(value) if is_storage and not self.owner.block_of(value) else None


def storage_at(address: int, size: int, owner: object = None) -> torch.UntypedStorage:
    """Return a storage over memory that is not its own. It keeps `owner` alive."""
    if not size:
        return torch.UntypedStorage(0)
    memory: Any = (ctypes.c_char * size).from_address(address)
    memory.owner = owner
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
