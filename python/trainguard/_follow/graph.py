"""All that some variables lead to, as a table of nodes, beside the memory of its tensors and arrays.

A node is (kind, class, data, values, keys), under its object's identity. Among the values and the keys, an
atom stands for itself, `(identity,)` for another node, and `(None, value)` for a short tuple of atoms.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from trainguard._core import packages
from trainguard._follow import arrays, bulk, classify, kinds, regions, workers
from trainguard._follow.classify import ATOMS
from trainguard._follow.kinds import Kind, Lost, Name
from trainguard._follow.regions import Region, Role
from trainguard._follow.slots import EMPTY
from trainguard._state import layouts
from trainguard._state.states import is_secret

Node = tuple[str, Name, Any, Any, Any]
#: A root is a variable or a place on a stack. The last part of its key is its name.
Key = tuple[Any, ...]

UNSET: Any = ()
#: This stands for a value that is not to be stored. The one that the restarted script has stays.
KEPT: Any = (None, None, None)
#: This stands for one of the dozen tables of hooks that each layer has, if it is empty.
NO_HOOKS: Any = (None, None, None, None)

_WHOLE = "whole"  # the kind of a plain tensor whose content says all about it, until `expand`
_ZEROS = "zeros"  # and of one whose numbers do not matter
_HOOK_TABLES = {
    name for name, table in vars(torch.nn.Module()).items() if "hooks" in name and table is not None
}
_EMPTY_NODES = {
    kind: (kinds.BY_BASE[kind].name, kinds.name_of(kind), *kinds.BY_BASE[kind].read(kind()))
    for kind in regions.EMPTIES
}

_class_name: Callable[[Any], Name] = functools.cache(kinds.name_of)
_learns, _gradient = operator.attrgetter("requires_grad"), operator.attrgetter("grad")
_TIES = [operator.attrgetter(name) for name in ("grad_fn", *arrays.HOOKS) if hasattr(torch.Tensor, name)]


class Volatile(Exception):
    pass


def identity(value: Any) -> int:
    """PyTorch may make a new object for the same storage each time."""
    return int(value._cdata) if type(value) is torch.UntypedStorage else id(value)


def _have_ties(learners: list[Any]) -> bool:
    """Whether any of these tensors has a graph or a hook, or is shared with other processes."""
    if any(any(map(tie, learners)) for tie in _TIES):
        return True
    on_host = filter(operator.attrgetter("is_cpu"), learners)
    return any(map(torch._C.StorageBase.is_shared, map(torch.Tensor.untyped_storage, on_host)))


def content_of(tensor: torch.Tensor) -> torch.Tensor:
    """An optimizer's own tensor may be copied late, and so must stand for itself."""
    is_bare = type(tensor) is torch.Tensor and not tensor.requires_grad and not tensor.__dict__
    return tensor if is_bare else tensor.detach()


def _whole_node(tensor: torch.Tensor, gradient: Any, attributes: Any) -> Node:
    data = tensor.requires_grad, None if tensor.is_cpu else tensor.device
    return _WHOLE, _class_name(type(tensor)), data, (gradient, attributes), None


class Graph:
    """Without `large`, it takes only what lies still, and raises Volatile for the rest. With the
    `known_regions` of the last snapshot, it leaves to regions the nodes that they have."""

    def __init__(self, large: bulk.Bulk | None, known_regions: Mapping[int, Region] | None = None) -> None:
        self.large, self.known_regions = large, known_regions
        self.regions: dict[int, Region] = {}  # by their anchors; a node in `nodes` overrides a region's
        self.roots: dict[Key, Any] = {}
        self.regions_met: dict[int, Region] = {}  # also those that `add_if_known` has taken out again
        self.nodes: dict[int, Node] = {}
        self.objects: dict[int, Any] = {}  # they live until the graph is done, so no identity is used twice
        self.contents: dict[int, torch.Tensor] = {}
        self.steady: dict[int, torch.Tensor] = {}  # the whole tensors of regions, instead of their contents
        self.omitted: dict[int, int] = {}  # the digests of what has no content
        self.doubts: dict[int, str] = {}
        self.scopes: dict[Name, Any] = {}  # the modules and classes that it has met, but for trusted ones
        self.viewers: dict[int, torch.Tensor] = {}  # the first tensor over each storage
        self.spent: set[int] = set()  # the weights whose gradients the script is about to drop
        self.classes: set[type] = set()
        self.waiting: collections.deque[tuple[int, Any, Kind]] = collections.deque()

    def add(self, key: Key, value: object) -> None:
        self.roots[key] = KEPT if is_secret(key[-1], value) else self.encode(value)
        while self.waiting:
            self.visit(*self.waiting.popleft())

    def add_if_known(self, key: Key, value: object) -> bool:
        """Add the value, unless it leads to anything opaque that the graph does not have yet."""
        count, doubts, steady = len(self.objects), len(self.doubts), len(self.steady)
        try:
            self.add(key, value)
            if kinds.OPAQUE.doubt not in list(self.doubts.values())[doubts:]:
                return True
        except Volatile:
            self.waiting.clear()
        self.roots.pop(key, None)
        while len(self.steady) > steady:
            self.steady.popitem()
        while len(self.objects) > count:
            added = self.objects.popitem()[0]
            for table in (self.nodes, self.contents, self.omitted, self.doubts, self.viewers, self.regions):
                table.pop(added, None)
        return False

    def all_nodes(self) -> dict[int, Node]:
        return merge([*(region.nodes for region in self.regions.values()), self.nodes])

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or ((kind is str or kind is bytes) and len(value) < bulk.LONG_TEXT):
            return value
        key = value._cdata if kind is torch.UntypedStorage else id(value)
        if key in self.objects:
            return (key,)
        if (kind is torch.Tensor or kind is torch.nn.Parameter) and self.add_whole(key, value):
            return (key,)
        if kind in _EMPTY_NODES and not value:
            self.objects[key], self.nodes[key] = value, _EMPTY_NODES[kind]
            return (key,)
        if value is EMPTY:
            return UNSET
        if kind is tuple and classify.is_short_tuple(value):
            return None, value
        if (found := classify.kind_of(value)) is None:
            return value
        self.objects[key] = value
        self.waiting.append((key, value, found))
        return (key,)

    def add_whole(self, key: int, tensor: Any) -> bool:
        """Most of a snapshot's objects are plain tensors, so those take this short way if they can."""
        large, learns = self.large, tensor.requires_grad
        if large is None or not layouts.is_dense(tensor):
            return False
        if _have_ties([tensor]) if learns else large.may_omit(tensor):
            return False
        self.objects[key] = tensor
        if key not in self.steady:
            self.contents[key] = content_of(tensor)
        gradient = None if key in self.spent else tensor.grad
        self.nodes[key] = _whole_node(tensor, self.encode(gradient), self.encode(tensor.__dict__ or None))
        return True

    def add_members(self, region: Region, members: regions.Members) -> None:
        """The region has the nodes of its tensors, which serve for those that hold nothing."""
        assert self.large
        self.objects.update(zip(region.holder_keys, regions.holders(members)))
        tensors = members[Role.TENSOR]
        whole, others = dict(zip(region.tensor_keys, tensors)), []
        if _have_ties(learners := [*itertools.compress(tensors, region.learns)]):
            others += [each for each in learners if _have_ties([each])]
        if self.large.has_blocks:
            others += [each for each in tensors if self.large.may_omit(each) and not each.requires_grad]
        for tensor in others:
            del whole[id(tensor)]
        self.steady.update(whole)
        gradients = map(operator.is_not, map(_gradient, tensors), itertools.repeat(None))
        others += [each for each in itertools.compress(tensors, gradients) if id(each) not in self.spent]
        for tensor in (*others, *itertools.compress(tensors, map(vars, tensors))):
            self.encode(tensor)
        self.objects.update(whole)

    def leave_out_gradients(self, weights: set[int]) -> None:
        """The script is about to zero these weights' gradients. One that shares its memory stays."""
        if not weights:
            return
        tensors = {**self.steady, **self.contents}.values()
        users = collections.Counter(identity(each.untyped_storage()) for each in tensors)
        for key in (id(self.objects[each].grad) for each in weights & self.objects.keys()):
            if key in self.contents and key not in self.steady and self.nodes[key][0] == _WHOLE:
                (_, cls, data, held, _), content = self.nodes[key], self.contents[key]
                if users[identity(content.untyped_storage())] == 1:
                    view = content.shape, content.stride(), content.dtype
                    self.nodes[key] = _ZEROS, cls, (data, *view), held, None
                    del self.contents[key]

    def add_region(self, key: int, anchor: Any) -> bool:
        """Return False if the anchor is to be read by itself."""
        assert self.known_regions is not None
        region = self.known_regions.get(key)
        members = region.find(anchor) if region else None
        if region and members and self.add_exits(region, members):
            region.note_hit()
            self.add_members(region, members)
        else:
            region = self.read_region(anchor, region)
        self.regions[key] = self.regions_met[key] = region
        for cls in region.classes - self.classes:
            self.add_class(cls)
        return key in region.nodes

    def add_exits(self, region: Region, members: regions.Members) -> bool:
        """Return whether the region's nodes refer to each as they should."""
        are_new = map(operator.not_, map(self.objects.__contains__, region.exit_keys))
        exits = itertools.compress(zip(members[Role.EXIT], region.exits), are_new)
        return all(self.encode(each) == encoded for each, encoded in exits)

    def read_region(self, anchor: Any, spoilt: Region | None) -> Region:
        region, members = regions.read(anchor, self.objects, spoilt)
        holders, tensors = regions.holders(members), members[Role.TENSOR]
        self.add_members(region, members)
        region.exits = list(map(self.encode, members[Role.EXIT]))
        region.classes = set(map(type, holders))
        for each in holders:
            region.nodes[id(each)] = self.read(id(each), each, classify.kind_of(each))
        region.nodes.update((id(each), _whole_node(each, None, None)) for each in tensors)
        empties = self.nodes.keys() & map(id, members[Role.EMPTY])  # most are tables of hooks, with no node
        region.nodes.update((key, self.nodes[key]) for key in empties)
        region.pickled = pickle.dumps(region.nodes, pickle.HIGHEST_PROTOCOL)
        return region

    def add_class(self, cls: type) -> None:
        self.classes.add(cls)
        self.meet(cls)

    def read(self, key: int, value: Any, kind: Any) -> Node:
        data, values, keys = kind.read(value)
        if key in self.spent:
            values = [values[0], None, *values[2:]]
        encode = self.encode
        if type(value) is dict and "_forward_hooks" in value:
            encoded = [
                NO_HOOKS if name in _HOOK_TABLES and not each else encode(each)
                for name, each in value.items()
            ]
        else:
            encoded = [each if type(each) in ATOMS else encode(each) for each in values]
        if keys is not None:
            if str in map(type, values):
                for at, name in enumerate(keys, len(values) - len(keys)):
                    encoded[at] = KEPT if is_secret(name, values[at]) else encoded[at]
            keys = [each if type(each) is str else encode(each) for each in keys]
        return kind.name, _class_name(type(value)), data, encoded, keys

    def visit(self, key: int, value: Any, kind: Kind) -> None:
        cls = type(value)
        if cls not in self.classes:
            self.add_class(cls)
        if self.known_regions is not None and regions.is_anchor(value) and self.add_region(key, value):
            return
        if cls is set and kinds.Set.is_worn(value) and type(next(iter(value))) in (int, str, tuple):
            self.doubts[key] = kinds.Set.LOST_ORDER
            if self.large is None:
                raise Volatile
        is_long = cls is str or cls is bytes or (cls in bulk.CONTAINERS and len(value) >= bulk.LONG)
        if is_long or kind.is_volatile or kind.doubt:
            if self.large is None:
                raise Volatile
            if (is_long and kind is not kinds.SINK) or kind is bulk.PICKLED:
                if self.summarize(self.large, key, value, is_long):
                    return
                kind = kind if is_long else kinds.OPAQUE
        _, _, data, encoded, _ = self.nodes[key] = self.read(key, value, kind)
        if kind is arrays.TENSOR:
            self.viewers.setdefault(encoded[0][0], value)
        elif kind is arrays.VIEW and (tensor := arrays.tensor_under(value)) is not None:
            self.viewers.setdefault(encoded[0][0], tensor)
        elif isinstance(kind, arrays.Block):
            self.keep_block(key, value, kind, data[0])
        elif kind is kinds.NAMED:
            self.meet(value)
        elif kind is kinds.FUNCTION:
            self.meet(kinds.look_up((data.module, "")))
        elif doubt := kind.doubt or (kind is workers.WORKERS and data.doubt):
            self.doubts[key] = doubt

    def summarize(self, large: bulk.Bulk, key: int, value: Any, is_long: bool) -> bool:
        try:
            summary = large.of_container(value) if is_long else large.of_native(value)
        except Lost:
            return False
        if summary is None:
            return False
        self.nodes[key] = (
            bulk.PICKLED.name,
            _class_name(type(value)),
            (summary.digest, is_long, summary.copy is None),
            (),
            None,
        )
        if summary.content is None:
            self.omitted[key] = summary.digest
        else:
            self.contents[key] = summary.content
        return True

    def keep_block(self, key: int, value: Any, kind: arrays.Block, size: int) -> None:
        assert self.large
        viewer = self.viewers.get(key)
        learns = viewer is not None and viewer.requires_grad
        if learns and value.device.type == "cpu" and value.is_shared():
            self.doubts[key] = "other processes may train {} too"
        if not learns and (digest := self.large.of_block(key, kind, value, size)) is not None:
            self.omitted[key] = digest
        elif type(viewer) is torch.Tensor and not learns:
            self.contents[key] = viewer  # an optimizer's own tensor may be copied late
        elif type(viewer) in (torch.Tensor, torch.nn.Parameter) and viewer is not None:
            self.contents[key] = viewer.detach()
        else:
            self.contents[key] = kind.bytes_of(value)

    def meet(self, value: Any) -> None:
        """Note a module or a class, whose variables are state too."""
        if isinstance(value, type):
            for each in value.__mro__:
                if not packages.is_trusted(each.__module__):
                    self.scopes[kinds.name_of(each)] = each
                    self.meet(kinds.look_up((each.__module__, "")))
        elif type(name := getattr(value, "__dict__", {}).get("__name__")) is str:
            if not packages.is_trusted(name) and kinds.look_up((name, "")) is value:
                self.scopes[name, ""] = value
        elif not packages.is_trusted(module := getattr(value, "__module__", "builtins")):
            self.meet(kinds.look_up((module, "")))


def merge(tables: Iterable[Mapping[int, Node]]) -> dict[int, Node]:
    nodes: dict[int, Node] = {}
    for table in tables:
        nodes.update(table)
    return nodes


def expand(nodes: dict[int, Node], contents: dict[int, torch.Tensor]) -> None:
    """Give each whole tensor of a loaded graph the two nodes that any other has: its own and its
    storage's."""
    for key in [key for key, node in nodes.items() if node[0] == _ZEROS]:
        _, cls, (data, shape, strides, dtype), held, _ = nodes[key]
        nodes[key] = _WHOLE, cls, data, held, None
        contents[key] = torch.empty_strided(shape, strides, dtype=dtype, device="cpu").zero_()
    storages = {
        identity(contents[key].untyped_storage()): key
        for key in contents
        if nodes[key][0] == arrays.STORAGE.name
    }
    for key in [key for key in contents if nodes[key][0] == _WHOLE]:
        (_, cls, (learns, device), held, _), tensor = nodes[key], contents.pop(key)
        gradient, attributes = (*held, None)[:2]  # the first snapshots have only a gradient
        storage = tensor.untyped_storage()
        if (own := storages.setdefault(identity(storage), -key)) == -key:
            data = storage.nbytes(), device or storage.device
            nodes[own], contents[own] = (
                (arrays.STORAGE.name, kinds.name_of(type(storage)), data, (), None),
                tensor,
            )
        view = (*arrays.TENSOR.read(tensor)[0][:4], learns, True)
        nodes[key] = (
            arrays.TENSOR.name,
            cls,
            view,
            [(own,), gradient, attributes, *[None] * len(arrays.HOOKS) * learns],
            None,
        )


def names(roots: Mapping[Key, Any], nodes: Mapping[int, Node], wanted: Iterable[int]) -> dict[int, str]:
    """Say by the shortest way how the script would come to each of these nodes."""
    left, found, seen = set(wanted), {}, set()
    waiting = collections.deque(
        (key[-1] if type(key[-1]) is str else "<the loop>", each) for key, each in roots.items()
    )
    while waiting and left:
        path, each = waiting.popleft()
        if type(each) is not tuple or len(each) != 1 or each[0] in seen:
            continue
        seen.add(key := each[0])
        if key in left:
            left.remove(key)
            found[key] = path
        kind, _, _, values, keys = nodes[key]
        keys = [None] * (len(values) - len(keys or ())) + list(keys or ())
        for at, (name, value) in enumerate(zip(keys, values)):
            is_item = kind == kinds.LIST.name or type(name) is int
            step = f".{name}" if type(name) is str else f"[{at if name is None else name}]" if is_item else ""
            waiting.append((path + step * (name not in ("_modules", "_parameters", "_buffers")), value))
    return found


def describe(roots: Mapping[Key, Any], nodes: Mapping[int, Node], doubts: Mapping[int, str]) -> list[str]:
    """Fill each doubt in with its object's name and class."""
    found = names(roots, nodes, doubts)
    return [text.format(f"`{found.get(key, '?')}` ({nodes[key][1][1]})") for key, text in doubts.items()]
