"""The parts of a graph that lie still: a model's layers, an optimizer's tables, and their plain tensors.

Most of a snapshot's objects are of those, and only the numbers in the tensors change. So we read and pickle
such a region once. A later snapshot goes down from its anchor a level at a time, and checks in a few calls
that every holder still holds the same objects under the same keys.

A region keeps none of the job's objects alive but atoms. Another object may thus have come to an old address,
so we check its class and its content too, and those are all that its node says.
"""

from __future__ import annotations

import collections
import ctypes
import enum
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import torch

from trainguard._follow import bulk, classify, kinds, slots
from trainguard._state import layouts

EMPTIES = (dict, collections.OrderedDict, set, list)
_LEAST_WEIGHTS = 16  # in a table that is worth a region of its own
_MOST_MISSES = 4
_TABLES = (dict, collections.OrderedDict, collections.defaultdict)
_flatten = itertools.chain.from_iterable
_values, _factory = operator.methodcaller("values"), operator.attrgetter("default_factory")


class Role(enum.IntEnum):
    """What an object is to a region. Those before EMPTY are holders, whose content is the next level."""

    INSTANCE = 0
    SEQUENCE = 1
    TABLE = 2
    DEFAULTING = 3
    EMPTY = 4
    TENSOR = 5
    EXIT = 6  # each snapshot reads it afresh


#: Objects, in a list for each role.
Members = list[list[Any]]


def is_anchor(value: Any) -> bool:
    """Whether this is a model, or a list or a table of weights."""
    kind = type(value)
    if kind is not list and kind not in _TABLES:
        return issubclass(kind, torch.nn.Module)
    if len(value) < _LEAST_WEIGHTS:
        return False
    first = next(iter(value if kind is list else value.items()))
    return torch.nn.Parameter in map(type, [first] if kind is list else first)


def _role(value: Any) -> Role:
    kind = type(value)
    if kind is torch.Tensor or kind is torch.nn.Parameter:
        return Role.TENSOR if layouts.is_dense(value) else Role.EXIT
    if kind in EMPTIES and not value:
        return Role.EMPTY
    if kind is list or kind is tuple or kind in _TABLES:
        if classify.kind_of(value) is kinds.SINK or (len(value) >= bulk.LONG and not is_anchor(value)):
            return Role.EXIT
        is_defaulting = kind is collections.defaultdict
        return Role.DEFAULTING if is_defaulting else Role.TABLE if kind in _TABLES else Role.SEQUENCE
    if classify.kind_of(value) is kinds.INSTANCE and kinds.layout(kind)[:2] == (object, ("__dict__",)):
        return Role.INSTANCE
    return Role.EXIT


def _sizes(members: Sequence[Sequence[Any]]) -> list[int]:
    return list(map(len, _flatten(members[Role.SEQUENCE : Role.TENSOR])))


def _content(members: Sequence[Sequence[Any]]) -> list[Any]:
    instances, sequences, tables, defaulting = members[: Role.EMPTY]
    tables = [*tables, *defaulting]
    return [
        *map(object.__getattribute__, instances, itertools.repeat("__dict__")),
        *_flatten(sequences),
        *_flatten(tables),
        *_flatten(map(_values, tables)),
        *map(_factory, defaulting),
    ]


def _addresses(content: list[Any]) -> bytes:
    return ctypes.string_at(slots.items_of(content), len(content) * slots.WORD)


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """An `itemgetter` is several times as fast as a loop, but gives a tuple only for two places or more."""
    return operator.itemgetter(*places) if len(places) > 1 else lambda content: [content[at] for at in places]


class _Level(NamedTuple):
    addresses: bytes  # of all that the level above holds
    pick: Callable[[list[Any]], Sequence[Any]]  # gives those of them that are new to the region, by role
    classes: list[type]
    roles: list[slice]
    sizes: list[int]


class Region:
    """What an anchor leads to, short of the objects that are `known` already and of the restless ones."""

    def __init__(self, before: Region | None) -> None:
        self.levels: list[_Level] = []
        self.atoms: list[object] = []
        #: What has changed before two snapshots in a row. It would spoil the region every time.
        self.restless: set[int] = before.restless if before else set()
        self.misses: int = before.misses + 1 if before else 0  # snapshots in a row that had to read it anew
        self.marks: dict[int, object] = {}  # what each member was like at the last of those
        self.holder_keys: list[int] = []
        self.tensor_keys: list[int] = []
        self.exit_keys: list[int] = []
        self.learns: list[bool] = []
        self.layouts = layouts.Layouts(())
        # The graph fills the rest in.
        self.classes: set[type] = set()
        self.exits: list[Any] = []  # as they were encoded
        self.nodes: dict[int, Any] = {}
        self.pickled = b""

    def read(self, anchor: object, known: Container[int]) -> Members:
        found: Members = [[] for _ in Role]
        content, seen = [anchor], set()
        while content:
            places: list[list[int]] = [[] for _ in Role]
            for at, each in enumerate(content):
                if (key := id(each)) not in seen:
                    seen.add(key)
                    if classify.stands_for_itself(each):
                        self.atoms.append(each)
                    elif key in self.restless or (key in known and each is not anchor):
                        places[Role.EXIT].append(at)
                    else:
                        places[_role(each)].append(at)
            members = [[content[at] for at in each] for each in places]
            ends = [0, *itertools.accumulate(map(len, places))]
            classes, roles = list(map(type, _flatten(members))), list(map(slice, ends, ends[1:]))
            self.levels.append(
                _Level(_addresses(content), _picker([*_flatten(places)]), classes, roles, _sizes(members))
            )
            for all_so_far, more in zip(found, members):
                all_so_far += more
            content = _content(members)
        tensors = found[Role.TENSOR]
        self.holder_keys, self.tensor_keys = list(map(id, holders(found))), list(map(id, tensors))
        self.exit_keys = list(map(id, found[Role.EXIT]))
        self.learns = [each.requires_grad for each in tensors]
        self.layouts = layouts.Layouts(tensors)
        return found

    def find(self, anchor: object) -> Members | None:
        """Return the members, if they are all as they were."""
        found: Members = [[] for _ in Role]
        content = [anchor]
        for addresses, pick, classes, roles, sizes in self.levels:
            if _addresses(content) != addresses:
                return None
            picked = pick(content)
            members = [picked[role] for role in roles]
            if list(map(type, picked)) != classes or _sizes(members) != sizes:
                return None
            for all_so_far, more in zip(found, members):
                all_so_far += more
            content = _content(members)
        return found if self.layouts.are_those_of(found[Role.TENSOR]) else None

    def note_hit(self) -> None:
        self.misses, self.marks = 0, {}


def _marks(members: Members) -> Iterable[tuple[int, object]]:
    for role in list(Role)[: Role.TENSOR]:
        for each in members[role]:
            alone: Members = [[each] * (other is role) for other in Role]
            yield id(each), (role, _addresses(_content(alone)))
    for each in members[Role.TENSOR]:
        yield id(each), layouts.describe(each)


def read(anchor: object, known: Container[int], spoilt: Region | None) -> tuple[Region, Members]:
    region = Region(spoilt)
    if region.misses > _MOST_MISSES:  # something else changes each time, so each layer has to be by itself
        region.restless.add(id(anchor))
    members = region.read(anchor, known)
    if spoilt:
        marks = dict(_marks(members))
        if changed := {key for key, mark in spoilt.marks.items() if marks.get(key, mark) != mark}:
            region = Region(spoilt)
            region.restless |= changed
            members = region.read(anchor, known)
        region.marks = marks
    return region, members


def holders(members: Members) -> Sequence[Any]:
    return [*_flatten(members[: Role.EMPTY])]
