"""Keep once what every rank has alike, as the weights and the optimizer's state are under DDP.

Rank 0's part of a snapshot has those storages, and lists them under `KEY`. Each other part refers to them by
their place in that list. Every rank takes a digest of its own, and a snapshot counts only if all agree
(src/channel/snapshot_seats.h). Once they have not, each part is whole.
"""

from __future__ import annotations

import array
import dataclasses
import io
import pickle
import zlib
from typing import Any

import torch

from trainguard._core import distributed, ffi
from trainguard._snapshot import frozen, pickling, views
from trainguard._state import placement
from trainguard._steps import trained

KEY = "trainguard replicas"
_NEW_DICT = pickle.PROTO + b"\2" + pickle.EMPTY_DICT


@dataclasses.dataclass(frozen=True)
class Replica:
    place: int
    kind: Any
    location: str

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.place, self.location)


def load(place: int, location: str) -> Any:
    raise pickle.UnpicklingError("this rank's weights are the same as rank 0's, and only its file has them")


def _large_tensors(optimizer: Any) -> list[torch.Tensor]:
    weights = [
        weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad
    ]
    states = (state for weight in weights if isinstance(state := optimizer.state.get(weight), dict))
    return [
        each
        for each in (*weights, *(value for state in states for value in state.values()))
        if type(each) in (torch.Tensor, torch.nn.Parameter)
        and each.layout is torch.strided
        and each.dtype in views.STORAGE_TYPES
        and each.nbytes == each.untyped_storage().nbytes() >= frozen.LEAST_BLOCK
    ]


class Replicas:
    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self.tensors = {each.untyped_storage()._cdata: each for each in tensors}
        self.all = {
            key: Replica(place, views.STORAGE_TYPES[each.dtype], str(each.device))
            for place, (key, each) in enumerate(self.tensors.items())
        }
        #: These are what this rank leaves out.
        self.apart = self.all if distributed.rank() else {}

    def conclude(self, pickled: pickling.Pickled) -> None:
        """Add `KEY` to the pickle, which is of a dict, and tell the other ranks what it counts on."""
        indexes = {storage._cdata: index for index, storage in enumerate(pickled.storages)}
        if not self.apart and not indexes.keys() >= self.all.keys():
            return  # the ranks then disagree
        contents = [frozen.bytes_of(each.untyped_storage()) for each in self.tensors.values()]
        digest = zlib.crc32(array.array("Q", frozen.digests(contents, may_watch=False)))
        references = {
            one: ("storage", one.kind, str(indexes[key]), one.location, self.tensors[key].numel())
            for key, one in self.all.items()
            if not self.apart
        }

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> object:
                return references[value] if type(value) is Replica else None

        Pickler(file := io.BytesIO(), 2).dump({KEY: (digest, [*references])})
        pickled.bytes = pickled.bytes.removesuffix(pickle.STOP) + file.getvalue().removeprefix(_NEW_DICT)
        ffi.tg_job_snapshot_share(digest, sum(each.numel() for each in contents))


def find() -> Replicas | None:
    if not ffi.tg_job_snapshot_can_share():
        return None
    found = sorted(map(_large_tensors, trained.optimizers), key=lambda all: [each.nbytes for each in all])
    tensors = [tensor for each in found for tensor in each]
    return Replicas(tensors) if sum(each.nbytes for each in tensors) >= frozen.LEAST_IN_ALL else None


def take(first_part: Any, place: int, location: str, borrows: bool) -> Any:
    """Return a typed storage from rank 0's state, which is a view of its file or its memory."""
    typed = first_part[KEY][1][place]
    storage = typed._untyped_storage[:] if borrows else typed._untyped_storage.clone()
    placement.note_home(storage, location)
    return torch.TypedStorage(wrap_storage=storage, dtype=typed.dtype, _internal=True)
