"""The pickles of many plain tensors at once, from what the last snapshot has learnt of them.

From one snapshot to the next, nearly every tensor has the layout that the one in its place had. So we check
that for a batch at a time, and use the batch's pieces of pickle again. Storages are looked up afresh.
"""

from __future__ import annotations

import functools
import itertools
import operator
import pickle
import struct
from array import array
from collections.abc import Container
from typing import Any, NamedTuple

import torch

from trainguard._core import ffi
from trainguard._state import layouts
from trainguard._steps import trained

ELEMENTS = {
    torch.float16: ffi.TG_ELEMENT_F16,
    torch.bfloat16: ffi.TG_ELEMENT_BF16,
    torch.float32: ffi.TG_ELEMENT_F32,
    torch.float64: ffi.TG_ELEMENT_F64,
    torch.complex64: ffi.TG_ELEMENT_F32,
    torch.complex128: ffi.TG_ELEMENT_F64,
}

_internals: Any = torch.storage
STORAGE_TYPES = {
    dtype: getattr(torch, name) for dtype, name in _internals._dtype_to_storage_type_map().items()
}
#: For each type of a plain tensor: that of its storage, the size of an item, and its tg_element.
PLAIN = {
    dtype: (kind, dtype.itemsize, ELEMENTS.get(dtype, 0))
    for dtype, kind in STORAGE_TYPES.items()
    if not kind.__name__.startswith("Q")
}

_BATCH = 32  # tensors; a new layout costs a reading of so many
_PAUSE = 32  # snapshots after one with an unusual tensor, for the next are likely to have it too
_identity = operator.attrgetter("_cdata")


class Unusual(Exception):
    """A tensor is not plain, and so the state is to be pickled a tensor at a time."""


def interleave(*columns: list[Any]) -> list[Any]:
    rows = [None] * sum(map(len, columns))
    for at, column in enumerate(columns):
        rows[at :: len(columns)] = column
    return rows


def _text(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(text)) + text.encode()


def _numbers(*numbers: int) -> bytes:
    return b"".join(pickle.dumps(each, 2)[2:-1] for each in numbers)


class _View(NamedTuple):
    """The arguments of `_rebuild_tensor_v2` are pickled as a head, the storage's key, and a tail."""

    head: bytes
    tail: bytes
    element: int
    lane: int


@functools.lru_cache(maxsize=4096)
def _view(layout: layouts.Layout | None, offset: int, size: int, on_gpus: bool) -> _View:
    if not layout or layout.is_pending or layout.dtype not in PLAIN:
        raise Unusual
    (kind, item_size, element), device = PLAIN[layout.dtype], layout.device
    if size % item_size or not (device.type == "cpu" or (on_gpus and device.type == "cuda")):
        raise Unusual
    head = 2 * pickle.MARK + _text("storage") + pickle.GLOBAL + f"torch\n{kind.__name__}\n".encode()
    tail = (
        _text("cpu" if device.type == "cpu" else str(device)),
        _numbers(size // item_size) + pickle.TUPLE + pickle.BINPERSID + _numbers(offset),
        *(pickle.MARK + _numbers(*each) + pickle.TUPLE for each in (layout.shape, layout.strides)),
        _numbers(layout.learns) + pickle.NONE + pickle.TUPLE,
    )
    lane = ffi.TG_LANE_HOST if device.type == "cpu" else ffi.TG_LANE_GPU + 2 * device.index
    return _View(head, b"".join(tail), element, lane)


class _Batch:
    def __init__(self, tensors: list[Any], offsets: list[int], sizes: list[int], on_gpus: bool) -> None:
        views = map(_view, map(layouts.describe, tensors), offsets, sizes, itertools.repeat(on_gpus))
        self.columns = [*zip(*views)]
        self.layouts, self.rest = layouts.Layouts(tensors), (offsets, sizes, on_gpus)


class Gathered(NamedTuple):
    pieces: tuple[list[bytes], ...]  # one from each list, in turn, makes a tensor's arguments
    storages: list[torch.UntypedStorage]
    sources: array[int]  # four numbers for each storage: a tg_snapshot_source
    versions: list[tuple[torch.Tensor, int]]  # of the tensors in late lanes


class Views:
    """This keeps no tensor alive."""

    def __init__(self) -> None:
        self.batches: list[_Batch] = []
        self.keys: list[bytes] = []
        self.trained = trained.Storages()
        self.paused = 0

    def pause(self) -> None:
        self.paused = _PAUSE

    def is_worth_a_try(self) -> bool:
        self.paused = max(self.paused - 1, 0)
        return not self.paused

    def views_of(self, tensors: list[Any], sizes: list[int], on_gpus: bool) -> list[list[Any]]:
        """Return a list for each field of a `_View`."""
        offsets, batches = [*map(torch.Tensor.storage_offset, tensors)], []
        for start, batch in itertools.zip_longest(range(0, len(tensors), _BATCH), self.batches):
            if start is not None:
                part = slice(start, start + _BATCH)
                own, rest = tensors[part], (offsets[part], sizes[part], on_gpus)
                is_same = batch and batch.rest == rest and batch.layouts.are_those_of(own)
                batches.append(batch if is_same else _Batch(own, *rest))
        self.batches = batches
        columns: list[list[Any]] = [[] for _ in _View._fields]
        for batch in batches:
            for column, more in zip(columns, batch.columns):
                column += more
        return columns

    def gather(self, tensors: list[Any], late: Container[int], on_gpus: bool) -> Gathered:
        """`late` and `on_gpus` are as for `pickling.Pickled`."""
        try:
            storages = [*map(torch.Tensor.untyped_storage, tensors)]
        except RuntimeError:  # one is sparse
            raise Unusual from None
        if any(map(vars, tensors)):
            raise Unusual
        identities, sizes = [*map(_identity, storages)], [*map(torch.UntypedStorage.nbytes, storages)]
        heads, tails, elements, lanes = self.views_of(tensors, sizes, on_gpus)
        searched = self.trained.beside(identities)
        self.keys += (_text(str(number)) for number in range(len(self.keys), len(tensors)))
        keys, shared = self.keys[: len(tensors)], set()

        if len(set(identities)) < len(identities):
            firsts: dict[int, int] = {}
            places = [*map(firsts.setdefault, identities, itertools.count())]
            if [*map(heads.__getitem__, places)] != heads:  # tensors of two types share a storage
                raise Unusual
            shared = {identities[first] for at, first in enumerate(places) if at != first}
            keys = [*map(dict(zip(firsts, keys)).__getitem__, identities)]
            tensors, storages, identities, sizes, elements, lanes = (
                [*map(each.__getitem__, firsts.values())]
                for each in (tensors, storages, identities, sizes, elements, lanes)
            )

        versions = []
        for at in [at for at, each in enumerate(tensors) if id(each) in late] if late else ():
            # A second tensor may change a shared storage at any time.
            if lanes[at] >= ffi.TG_LANE_GPU and identities[at] not in shared:
                lanes[at] += 1
                versions.append((tensors[at], tensors[at]._version))
        addresses = [*map(torch.UntypedStorage.data_ptr, storages)]
        checked = [*map(operator.mul, elements, map(searched.__contains__, identities))]
        sources = array("Q", interleave(addresses, sizes, checked, lanes))
        return Gathered((heads, keys, tails), storages, sources, versions)
