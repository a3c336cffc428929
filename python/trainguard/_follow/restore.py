"""Make the restarted script's objects what a saved graph says they were.

Each node is first matched with its twin: the object that the script now has in the same place. A twin is
changed in place, since native code may hold it too. What has none is built. Then we go over the graph again,
until a pass finds nothing to change, and that pass is the check of the restored state against the saved. The
memory of tensors and arrays is filled only once, unless something may have changed it since.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import os
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import torch

from trainguard._follow import arrays, bulk, classify, graph, iterators, kinds, workers
from trainguard._follow.graph import KEPT, UNSET, Key, Node, identity
from trainguard._follow.kinds import Kind, Lost
from trainguard._follow.route import Route
from trainguard._follow.settings import Choice, Settings
from trainguard._follow.slots import EMPTY
from trainguard._state.states import NotAtRest

_MOST_PASSES = 6
_LEAST_ADDRESS = 1 << 24
_WRITTEN_LAST = (workers.WORKERS, workers.STATEFUL)
_OF_A_MODEL = ("_modules", "_parameters")
_OF_A_REMEDY = ("num_workers", "prefetch_factor", "pin_memory", "_DataLoader__multiprocessing_context")


class Saved(NamedTuple):
    roots: dict[Key, Any]  # the surest to lead to a twin come first
    nodes: dict[int, Node]
    contents: dict[int, torch.Tensor]
    omitted: dict[int, int]
    pid: int


class Missing:
    """This stands for an object that could not be made again. It stops the job if it is ever used."""

    def __init__(self, stop: Callable[[], NoReturn]) -> None:
        object.__setattr__(self, "stop", stop)

    def _stop(self, *_: object, **__: object) -> NoReturn:
        object.__getattribute__(self, "stop")()
        raise AssertionError

    __getattr__ = __setattr__ = __call__ = __iter__ = __next__ = __len__ = __getitem__ = __enter__ = _stop


def _are_same(first: Any, second: Any) -> bool:
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if kind is tuple:
        return len(first) == len(second) and all(map(_are_same, first, second))
    if kind is torch.UntypedStorage:
        return bool(first._cdata == second._cdata)
    if kind is types.MethodType or kind is types.BuiltinMethodType:
        return bool(first == second)
    is_atom = kind in classify.ATOMS or kind is str or kind is bytes or classify.is_atom_type(kind)
    return is_atom and bool(first == second or (first != first and second != second))


def _all_same(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(map(_are_same, first, second))


def _is_kept(each: Any) -> bool:
    return type(each) is tuple and each == KEPT


def _refers(each: Any) -> bool:
    return type(each) is tuple and len(each) == 1


class Restorer:
    """Unless it `is_final`, the script has yet to make some objects, and what is missing is left out."""

    def __init__(
        self, saved: Saved, route: Route, settings: Settings, is_final: bool, fail: Callable[[str], NoReturn]
    ) -> None:
        self.saved, self.route, self.is_final, self.fail = saved, route, is_final, fail
        self.settings = settings
        self.is_edited = kinds.Code.is_edited
        self.twins: dict[int, Any] = {}
        self.claimed: set[int] = set()
        self.blocks_met: dict[int, Any] = {}  # what the script has in the places of saved blocks
        self.classes: dict[kinds.Name, type] = {}
        self.owners: dict[int, type] = {}  # the class of the object whose attributes a dict has
        self.new_settings: dict[str, None] = {}
        self.doubts: dict[int, str] = {}
        self.stand_ins: dict[int, Missing] = {}
        self.unprepared: dict[int, None] = {}
        self.checked: set[int] = set()  # pickled objects, and blocks that have no copy
        self.filled: set[int] = set()  # blocks of memory
        # The rest are of one pass.
        self.done: dict[int, Any] = {}
        self.building: set[int] = set()
        self.waiting: dict[int, None] = {}
        self.changed: list[int | Key] = []
        self.last: dict[int, list[Any]] = {}

    def run(self, keys: list[Key]) -> list[str]:
        """Restore these roots, and return the doubts."""
        self.match_roots(keys)
        if kept := [
            self.twins[key] for key in self.saved.omitted.keys() & self.twins.keys() if self.has_insides(key)
        ]:
            self.twins, self.claimed = {}, _insides(kept)
            self.match_roots(keys)
        for _ in range(_MOST_PASSES):
            self.match_blocks_by_digest()
            has_prepared = self.make_pass(keys)
            if not (has_prepared or (self.changed and self.is_final)):
                break
            if has_prepared or arrays.overlap(self.twins[key] for key in self.filled):
                self.filled.clear()
        else:
            first = self.changed[0]
            name = self.name(first) if isinstance(first, int) else f"`{first[-1]}`"
            self.fail(f"{name} did not come back as it was")
        self.start_workers()
        return [*self.new_settings, *graph.describe(self.saved.roots, self.saved.nodes, self.doubts)]

    def has_insides(self, key: int) -> bool:
        node = self.saved.nodes[key]
        return node[0] == bulk.PICKLED.name and all(node[2][1:])

    def name(self, key: int) -> str:
        return graph.describe(self.saved.roots, self.saved.nodes, {key: "{}"})[0]

    # Matching.

    def match_roots(self, keys: list[Key]) -> None:
        for key in keys:
            held = self.route.get(key)
            is_array = issubclass(type(held), torch.Tensor) or type(held).__name__ == "ndarray"
            if not (is_array and self.route.is_passing(key)):
                self.match([(self.saved.roots[key], held)])

    def match(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        waiting, by_object = collections.deque(pairs), []
        while waiting:
            each, held = waiting.popleft()
            if _refers(each) and self.block_kind(each[0]):
                self.blocks_met[identity(held)] = held
            if _refers(each) and each[0] not in self.twins and self.pair(each[0], held):
                by_object += self.pair_values(each[0], held, waiting)
            if not waiting:  # a key that is an object has its twin by now, if it has any
                waiting += (
                    (each, table.get(id(self.twins.get(key)), EMPTY)) for key, each, table in by_object
                )
                by_object = []

    def block_kind(self, key: int) -> arrays.Block | None:
        kind = kinds.BY_NAME[self.saved.nodes[key][0]]
        return kind if isinstance(kind, arrays.Block) else None

    def match_blocks_by_digest(self) -> None:
        """Check the blocks that have no copy. The training may have moved one, as by swapping two weights."""
        twins, digests = self.twins, {}
        blocks = {key: kind for key in twins if (kind := self.block_kind(key))}

        def is_block(key: int, held: Any) -> bool:
            if type(held) is not type(twins[key]) or not blocks[key].fits(held, self.saved.nodes[key][2]):
                return False
            if identity(held) not in digests:
                digests[identity(held)] = blocks[key].checksum(held)
            return digests[identity(held)] == self.saved.omitted[key]

        unchecked = (blocks.keys() & self.saved.omitted.keys()) - self.checked
        self.checked.update(key for key in unchecked if is_block(key, twins[key]))
        holders = {identity(twins[key]): key for key in blocks}
        for key in unchecked - self.checked:
            for place, held in self.blocks_met.items():
                if (other := holders.get(place, key)) not in self.checked and is_block(key, held):
                    holders[identity(twins[key])], holders[place] = other, key
                    twins[other], twins[key] = twins[key], held
                    self.checked.add(key)
                    break

    def pair(self, key: int, held: Any) -> bool:
        name, cls, data, _, _ = self.saved.nodes[key]
        kind = kinds.BY_NAME[name]
        is_loading = kind is workers.WORKERS and hasattr(type(held), "_next_index")
        if identity(held) in self.claimed or not (is_loading or kinds.name_of(type(held)) == cls):
            return False
        try:
            if kind is not bulk.PICKLED and not is_loading:
                found = classify.kind_of(held)
                if (found is not kind and kind is not kinds.OPAQUE) or not kind.fits(held, data):
                    return False
                kind.prepare(held, data)
        except (Lost, NotAtRest):
            return False
        self.twins[key], self.classes[cls] = held, type(held)
        if kind.is_mutable:
            self.claimed.add(identity(held))
        return True

    def pair_values(self, key: int, held: Any, waiting: collections.deque[tuple[Any, Any]]) -> list[Any]:
        """Queue what the node and its twin hold, and return the entries whose keys are objects."""
        name, _, _, values, keys = self.saved.nodes[key]
        if not values or isinstance(held, frozenset):
            return []
        _, held_values, held_keys = kinds.BY_NAME[name].read(held)
        fields = len(values) - len(keys or ())
        waiting += zip(values[:fields], held_values)
        if name == kinds.INSTANCE.name and _refers(values[0]):
            self.owners[values[0][0]] = type(held)
        if self.is_edited:
            self.mind_edit(key, held)
        if not keys or not held_keys:
            return []
        entries = list(zip(held_keys, held_values[len(held_values) - len(held_keys) :]))
        by_key, by_identity = dict(entries), {id(name): value for name, value in entries}
        later = []
        for name, each in zip(keys, values[fields:]):
            if _refers(name):
                later.append((name[0], each, by_identity))
            elif _refers(each):
                waiting.append((each, by_key.get(name[1] if type(name) is tuple else name, EMPTY)))
        return later

    def mind_edit(self, key: int, held: Any) -> None:
        """An edited script must have the same model."""
        _, _, data, values, _ = self.saved.nodes[key]
        if type(held) is type(iter(range(0))):  # it may ask for more epochs or steps
            values[1] = range(values[1].start, iterators.REDUCED.read(held)[1][1].stop, values[1].step)
        elif isinstance(held, torch.nn.Parameter) and held.shape != data[2]:
            self.fail(f"{self.name(key)} now has the shape {list(held.shape)}, and had {list(data[2])}")
        elif isinstance(held, torch.nn.Module):
            _, _, _, tables, names = self.saved.nodes[values[0][0]]
            for part in _OF_A_MODEL:
                if (
                    isinstance(vars(held)[part], dict)
                    and list(vars(held)[part]) != self.saved.nodes[tables[names.index(part)][0]][4]
                ):
                    self.fail(f"{self.name(key)} now has other layers or weights")

    # Writing.

    def make_pass(self, keys: list[Key]) -> bool:
        """Return whether it has run a generator, which may have changed anything."""
        self.done, self.changed = {}, []
        for key in keys:
            held = self.route.get(key)
            if self.differs_plainly(self.saved.roots[key], held):
                if (choice := self.settings.of_variable(self.route, key, held)) is Choice.KEEP_AND_DOUBT:
                    self.new_settings[f"the script now has another `{key[2]}` than it had"] = None
                if choice is not Choice.RESTORE:
                    continue
            value = self.resolve(self.saved.roots[key], held)
            if value is not EMPTY and not _are_same(value, held):
                self.route.set(key, value)
                self.changed.append(key)
        while self.waiting:
            self.update(next(iter(self.waiting)))
        unprepared, self.unprepared = self.unprepared, {}
        self.changed += unprepared
        return all(map(self.prepare, unprepared)) and bool(unprepared)

    def prepare(self, key: int) -> bool:
        """Run a new generator up to its `yield`, and match what it has made on the way."""
        try:
            iterators.GENERATOR.prepare(self.twins[key], self.saved.nodes[key][2])
        except Lost:
            if self.is_final:
                self.fail(f"{self.name(key)} did not come to the place at which it was")
            return False
        self.match(zip(self.saved.nodes[key][3], iterators.GENERATOR.read(self.twins[key])[1]))
        return True

    def differs_plainly(self, each: Any, held: Any) -> bool:
        """Whether a place now has another atom than it had, or a container of atoms."""
        if _refers(each):
            is_container = type(held) in (list, set, dict, tuple) and len(held) < bulk.LONG
            if not is_container or any(map(_refers, self.saved.nodes[each[0]][3])):
                return False
            _, values, keys = kinds.BY_BASE[type(held)].read(held)
            was = self.saved.nodes[each[0]]
            return not (_all_same(was[3], values) and _all_same(was[4] or (), keys or ()))
        is_plain = type(held) in (tuple, str) or type(held) in classify.ATOMS
        return (
            is_plain
            and not (type(each) is tuple and len(each) > 2)
            and not _are_same(self.translate(each, held), held)
        )

    def resolve(self, each: Any, held: Any = EMPTY) -> Any:
        """Return what is to be in a place that now has `held`."""
        if type(each) is tuple and len(each) == len(graph.NO_HOOKS):
            return held if isinstance(held, dict) and not held else collections.OrderedDict()
        if not _refers(each):
            return held if _is_kept(each) else self.translate(each, held)
        try:
            return self.get(each[0])
        except Lost:
            if not self.is_final:
                return held
        key, is_sink = each[0], self.saved.nodes[each[0]][0] == kinds.SINK.name
        if held is not EMPTY and type(held) is not Missing:
            if not is_sink or held is None:
                self.doubts[key] = "{} could not be made again"
            return held
        if key not in self.stand_ins:
            why = f"the script has used {self.name(key)}, which could not be made again"
            self.stand_ins[key] = Missing(functools.partial(self.fail, why))
        return self.stand_ins[key]

    def translate(self, atom: Any, held: Any) -> Any:
        """Some numbers and paths meant something only in the process that has died."""
        kind = type(atom)
        if kind is tuple:
            return EMPTY if atom == UNSET else atom[1]
        if kind is int and atom >= _LEAST_ADDRESS and atom in self.saved.nodes:
            with contextlib.suppress(Lost):
                return id(self.get(atom))
        if kind is not type(held):
            return atom
        if kind is int:
            return held if atom == self.saved.pid and held == os.getpid() else atom
        if isinstance(atom, (str, os.PathLike)) and atom != held and os.path.isabs(atom):
            return held if os.path.exists(held) and not os.path.exists(atom) else atom
        return atom

    def get(self, key: int) -> Any:
        if key in self.done:
            return self.done[key]
        if key in self.building:
            raise Lost
        self.building.add(key)
        try:
            kind = kinds.BY_NAME[self.saved.nodes[key][0]]
            if kind is bulk.PICKLED:
                self.get_pickled(key)
            elif key not in self.twins or not (kind.is_mutable or self.is_as_saved(key, kind)):
                self.build(key, kind)
        finally:
            self.building.remove(key)
        if kind.is_mutable:
            self.waiting[key] = None
        return self.done.setdefault(key, self.twins[key])

    def is_as_saved(self, key: int, kind: Kind) -> bool:
        _, _, data, values, _ = self.saved.nodes[key]
        held_data, held, _ = kind.read(self.twins[key])
        if len(held) != len(values) or held_data != data:
            return False
        if isinstance(self.twins[key], frozenset):  # its order may depend on addresses
            return bool(frozenset(map(self.resolve_key, values[len(data) :])) == self.twins[key])
        return _all_same(list(map(self.resolve, values, held)), held)

    def build(self, key: int, kind: Kind) -> None:
        _, cls, data, encoded, _ = self.saved.nodes[key]
        if key in self.saved.omitted:
            raise Lost

        def values(*places: int) -> list[Any]:
            wanted = [encoded[at] for at in places] if places else encoded
            found = [self.get(each[0]) if _refers(each) else self.resolve(each) for each in wanted]
            found = list(map(self.resolve_key, wanted)) if cls[1] == "frozenset" else found
            for each in wanted if kind.needs_whole_values else ():
                if _refers(each) and each[0] in self.waiting:
                    self.update(each[0])
            return found

        try:
            made = kind.build(
                lambda: self.classes.get(cls) or self.classes.setdefault(cls, kinds.find(cls)), data, values
            )
        except Exception as error:
            raise Lost from error
        self.twins[key] = made
        self.claimed.add(identity(made))
        if kind is iterators.GENERATOR and data and data[1]:
            self.unprepared[key] = None

    def get_pickled(self, key: int) -> None:
        if key in self.checked:
            return
        held, (digest, is_long, _) = self.twins.get(key, EMPTY), self.saved.nodes[key][2]
        is_same = False
        with contextlib.suppress(Lost):
            is_same = held is not EMPTY and bulk.digest(held, is_long)[0] == digest
        if not is_same and key in self.saved.contents:
            try:
                self.twins[key] = bulk.PICKLED.load(self.saved.contents[key], held)
            except Exception as error:
                raise Lost from error
        elif held is EMPTY:
            raise Lost
        elif not is_same:
            self.doubts[key] = "the script has not built {} as it did before"
        self.checked.add(key)

    def update(self, key: int) -> None:
        """Make a mutable twin what its node says."""
        del self.waiting[key]
        name, _, data, values, _ = self.saved.nodes[key]
        kind, twin = kinds.BY_NAME[name], self.twins[key]
        if isinstance(kind, arrays.Block):
            self.update_block(key, kind)
        elif kind in _WRITTEN_LAST:
            self.last[key] = list(map(self.resolve, values))
        elif key not in self.unprepared:
            held_data, held, held_keys = kind.read(twin)
            wanted, wanted_keys = self.resolve_parts(key, held, held_keys)
            if kind is kinds.SET and len(held) == len(wanted) and set(wanted_keys or ()) == twin:
                if (
                    self.is_final
                    and wanted_keys != held_keys
                    and not any(map(_refers, self.saved.nodes[key][4]))
                ):
                    self.doubts[key] = kinds.Set.LOST_ORDER
                wanted_keys = list(held_keys or ())
            if not (
                kind.is_alike(held_data, data)
                and _all_same(wanted, held)
                and _all_same(wanted_keys or (), held_keys or ())
            ):
                self.write(key, kind, wanted, wanted_keys)

    def write(self, key: int, kind: Kind, values: list[Any], keys: list[Any] | None) -> None:
        try:
            kind.write(self.twins[key], self.saved.nodes[key][2], values, keys)
        except kinds.Immovable as refusal:
            # The dict that it keeps becomes the twin, and is written in the next pass.
            own = self.saved.nodes[key][3][0][0]
            self.twins[own] = self.done[own] = refusal.args[1]
            self.waiting[own] = self.waiting[key] = None
        except Lost:
            if self.is_final:
                self.fail(f"{self.name(key)} could not be put back")
        self.changed.append(key)

    def resolve_parts(self, key: int, held: Any, held_keys: Any) -> tuple[list[Any], list[Any] | None]:
        name, _, _, values, keys = self.saved.nodes[key]
        fields = len(values) - len(keys or ())
        wanted = [
            self.resolve(each, held[at] if at < len(held) else EMPTY)
            for at, each in enumerate(values[:fields])
        ]
        if keys is None:
            is_list = name == kinds.LIST.name
            count = len(self.saved.nodes[key][2]) - 1 if is_list else len(wanted)
            return wanted[:count] + [each for each in wanted[count:] if each is not EMPTY], None
        entries, wanted_keys = dict(zip(held_keys, held[len(held) - len(held_keys) :])), []
        for each_key, each in zip(keys, values[fields:]):
            if (found := self.resolve_key(each_key)) is not EMPTY:
                now = entries.pop(found, EMPTY)
                if (
                    value := now if self.stays(key, found, each, now) else self.resolve(each, now)
                ) is not EMPTY:
                    wanted.append(value)
                    wanted_keys.append(found)
        if self.is_edited and name == kinds.DICT.name:  # the edit may have added attributes
            added = [each for each in entries if type(each) is str]
            wanted, wanted_keys = wanted + [entries[each] for each in added], wanted_keys + added
        return wanted, wanted_keys

    def stays(self, key: int, name: Any, each: Any, held: Any) -> bool:
        """Whether an attribute stays as it is now."""
        if not (owner := self.owners.get(key)) or type(name) is not str:
            return False
        if issubclass(owner, torch.utils.data.DataLoader) and name in _OF_A_REMEDY:
            return True
        return (
            self.differs_plainly(each, held) and self.settings.of_attribute(owner, name, held) is Choice.KEEP
        )

    def resolve_key(self, each: Any) -> Any:
        """An object's hash may depend on its fields, so a key is written before it is used."""
        found = self.resolve(each)
        if _refers(each) and type(found).__hash__ not in (object.__hash__, torch.Tensor.__hash__):
            for key in [each[0], *(inner[0] for inner in self.saved.nodes[each[0]][3] if _refers(inner))]:
                if key in self.waiting:
                    self.update(key)
        return found

    def update_block(self, key: int, kind: arrays.Block) -> None:
        if key in self.saved.contents:
            if key not in self.filled and kind.fill(self.twins[key], self.saved.contents[key]):
                self.changed.append(key)
            self.filled.add(key)
        elif self.is_final and key not in self.checked:
            self.doubts[key] = "the script has not built {} as it did before"

    def start_workers(self) -> None:
        """Workers get copies of the data set as it is now. One that the script has started is good enough
        until the last time."""
        for key, values in self.last.items():
            name, _, data, _, _ = self.saved.nodes[key]
            if self.is_final or not vars(self.twins[key]):
                self.write(key, kinds.BY_NAME[name], values, None)
            is_checked = self.is_final and name == workers.WORKERS.name
            if is_checked and (doubt := workers.WORKERS.check(self.twins[key], data)):
                self.doubts[key] = doubt

    def originals(self) -> dict[int, int]:
        """Return the digests of what the script has built again, as `Bulk.originals`."""
        return {
            identity(self.twins[key]): each for key, each in self.saved.omitted.items() if key in self.twins
        }


def _insides(containers: list[Any]) -> set[int]:
    """List what is in these containers. A variable may now hold one of those, which is not to be its twin."""
    found: set[int] = set()
    level = gc.get_referents(*containers)
    while level:
        kinds_here = {
            kind for kind in set(map(type, level)) if kind not in classify.ATOMS and kind is not str
        }
        kinds_here = {
            kind for kind in kinds_here if not issubclass(kind, (type, types.ModuleType, types.FunctionType))
        }
        level = [each for each in level if type(each) in kinds_here and id(each) not in found]
        found.update(map(id, level))
        if torch.Tensor in kinds_here:
            found.update(each.untyped_storage()._cdata for each in level if type(each) is torch.Tensor)
        level = gc.get_referents(*level)
    return found
