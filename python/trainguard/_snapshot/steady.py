"""The part of a state that is the same in each snapshot but for its numbers, and so is pickled only once.

Whoever makes the state vouches that the part has the same tensors as before, with the same layouts
(`_state/layouts.py`). What lies under those is checked here: their storages, and their places in them.
"""

from __future__ import annotations

import operator
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from trainguard._steps import trained

#: A state that is a dict may have a `Steady` under this key. It is stored with that one's items instead.
KEY = "steady"

_identity = operator.attrgetter("_cdata")


class Part(NamedTuple):
    """A pickle, and what `pickling.Pickled` has listed on the way."""

    pickled: bytes
    storages: list[torch.UntypedStorage]
    sources: array[int]
    versions: list[tuple[torch.Tensor, int]]
    references: Mapping[int, tuple[Any, ...]]  # all snapshots share this table


class _Kept(NamedTuple):
    circumstances: object
    part: Part  # without its storages and tensors, which we must not keep alive
    storage_places: list[int]  # among the tensors
    late_places: list[int]


class Memory:
    """A state's maker keeps this for as long as the part stays the same."""

    def __init__(self) -> None:
        self.kept: _Kept | None = None
        self.places: tuple[list[int], ...] = ()  # each tensor's storage, its size, and its offset there
        self.trained = trained.Storages()


class Steady:
    """This lives for one snapshot. `items` returns the part as a dict, which has only these tensors."""

    def __init__(self, memory: Memory, tensors: list[Any], items: Callable[[], dict[str, Any]]) -> None:
        self.memory, self.tensors, self.items = memory, tensors, items
        self.storages = [*map(torch.Tensor.untyped_storage, tensors)]
        self.identities = [*map(_identity, self.storages)]
        sizes, offsets = (
            map(torch.UntypedStorage.nbytes, self.storages),
            map(torch.Tensor.storage_offset, tensors),
        )
        if (places := (self.identities, [*sizes], [*offsets])) != memory.places:
            memory.places, memory.kept = places, None

    def trained_storages(self) -> set[int]:
        return self.memory.trained.beside(self.identities)

    def recall(self, circumstances: object) -> Part | None:
        """`circumstances` has all else that the part's pickle and sources depend on."""
        kept = self.memory.kept
        if not kept or kept.circumstances != circumstances:
            return None
        storages, sources = [*map(self.storages.__getitem__, kept.storage_places)], kept.part.sources[:]
        sources[::4] = array("Q", [*map(torch.UntypedStorage.data_ptr, storages)])
        versions = [(each, each._version) for each in map(self.tensors.__getitem__, kept.late_places)]
        return Part(kept.part.pickled, storages, sources, versions, kept.part.references)

    def keep(self, circumstances: object, part: Part) -> None:
        """A part is of no use later if PyTorch has pickled a copy in the place of a tensor."""
        storages = _places(self.identities, part.references)
        late = _places(map(id, self.tensors), (id(each) for each, _ in part.versions))
        bare = Part(part.pickled, [], part.sources[:], [], part.references)
        self.memory.kept = (
            None if -1 in storages or -1 in late else _Kept(circumstances, bare, storages, late)
        )


def _places(keys: Iterable[int], wanted: Iterable[int]) -> list[int]:
    places = {key: at for at, key in enumerate(keys)}
    return [places.get(key, -1) for key in wanted]
