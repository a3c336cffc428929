"""The whole state of a script that is at the start of a turn of a loop, and the way to put it back."""

from __future__ import annotations

import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from trainguard._core import packages
from trainguard._follow import (
    arrays,
    bulk,
    bytecode,
    classify,
    graph,
    kinds,
    loading,
    process,
    regions,
    relays,
    restore,
    scopes,
    settings,
    slots,
    tensors,
)
from trainguard._follow.graph import Graph, Key
from trainguard._follow.route import STACK, Address, Route
from trainguard._follow.slots import EMPTY
from trainguard._source import frames
from trainguard._state import randomness, states
from trainguard._state.states import NotAtRest, State
from trainguard._steps import progress

_FIRST_LOOK = 0.05  # seconds that it may spend on modules
_MOST_DOUBTS = 3


class Unsupported(Exception):
    """The state is of a kind that a resume would spoil."""


class Turn(NamedTuple):
    """What we know of one of the loops that the script is in."""

    iterator: Any = EMPTY  # of a `for`
    turns: int | None = None  # its turns since the one in which we found it
    random: State | None = None  # as this turn began


class Position(NamedTuple):
    address: Address
    turns: int | None
    random: State | None
    is_replayed: bool  # its iterator could not be kept, and is run up to its place


class Snapshot(NamedTuple):
    saved: restore.Saved
    positions: list[Position]
    stacks: list[int]  # the size of each frame's
    process: State
    random: State
    doubts: list[str]
    loads: int  # a digest of the files that it had loaded before the training
    regions: Sequence[bytes] = ()  # more nodes, pickled


def is_atom(kind: type) -> bool:
    return kind in classify.ATOMS or kind is str or kind is bytes or classify.is_atom_type(kind)


class Keeper:
    """This holds what one snapshot has learnt for the next."""

    def __init__(self) -> None:
        self.large, self.scopes, self.process = bulk.Bulk(is_atom), scopes.Scopes(), process.Process()
        self.regions: dict[int, regions.Region] = {}
        self.tensors = tensors.Tensors()
        self.doubts: list[str] = []
        self.loads = loading.digest
        self.settings: settings.Settings | None = None

    def look(self, route: Route) -> None:
        """See what the script has built by itself, before its first step can change that."""
        found = Graph(self.large)
        collects, self.large.is_first_look = gc.isenabled(), True
        gc.disable()
        try:
            self.add_variables(found, route)
            self.add_scopes(found, route, _FIRST_LOOK)
        except NotAtRest:
            pass
        finally:
            self.large.is_first_look = False
            if collects:
                gc.enable()

    def add_variables(self, found: Graph, route: Route) -> None:
        """A variable that nothing reads is left out if a loop assigns it, and else if it is in doubt."""
        chosen = []
        for at, frame in enumerate(route.frames):
            passing, needed = route.passing(at), route.needed(at)
            sees_all = bytecode.shape(frame.f_code).sees_all_variables
            for key, value in route.variables(at):
                is_output = issubclass(type(value), torch.Tensor) and not value.is_leaf
                is_needed = key[2] in needed or (sees_all and not is_output)
                if is_needed or key[2] not in passing or is_atom(type(value)):
                    chosen.append((passing.get(key[2], 0), key, value, is_needed))
        for _, key, value, is_needed in sorted(chosen, key=lambda each: each[0]):
            (found.add if is_needed else found.add_if_known)(key, value)

    def add_scopes(self, found: Graph, route: Route, seconds: float) -> None:
        names = [(str(frame.f_globals.get("__name__")), "") for frame in route.frames]
        running = {name for name, frame in zip(names, route.frames) if not frames.is_function(frame)}
        for name in names:
            found.meet(kinds.look_up(name))
        held = [value for frame in route.frames for value in frame.f_globals.values()]
        used = {name for frame in route.frames for name in bytecode.shape(frame.f_code).all_names}
        for key, value in self.process.library_variables(held, used):
            found.add(key, value)
        self.scopes.add_to(found, running, seconds)

    def add_stacks(self, found: Graph, route: Route, turns: list[Turn], item: Any) -> list[bool]:
        """Return for each loop whether its iterator had to be left out."""
        loops = {(each.at, route.slot(each)): at for at, each in enumerate(route.levels) if each.loop.is_for}
        left_out = [False] * len(turns)
        for at, frame in enumerate(route.frames):
            first, size = len(slots.names(frame.f_code)), route.stack_size(at)
            for slot, value in enumerate(slots.read(frame, first + size)[first:], first):
                key = (STACK, at, slot - first)
                if (level := loops.get((at, slot))) is None:
                    found.add(key, relays.without_relay(value))
                else:
                    left_out[level] = not found.add_if_known(key, turns[level].iterator)
        if item is not EMPTY:
            found.add((STACK, len(route.frames) - 1, route.stack_size(len(route.frames) - 1)), item)
        return left_out

    def get(self, route: Route, turns: list[Turn], item: Any) -> State:
        """`item` is what the innermost loop has just fetched, if it is a `for`."""
        found = Graph(self.large, self.regions)
        looks = any("grad" in bytecode.shape(frame.f_code).all_names for frame in route.frames)
        spent = {} if looks else progress.spent_gradients()
        found.spent = {key for key, is_zeroed in spent.items() if not is_zeroed}
        self.large.begin()
        self.add_variables(found, route)
        left_out = self.add_stacks(found, route, turns, item)
        self.add_scopes(found, route, float("inf"))
        self.large.end()
        found.leave_out_gradients(spent.keys() - found.spent)
        self.regions = found.regions_met
        if names := states.SHARDING & {kind.__name__ for each in found.classes for kind in each.__mro__}:
            raise Unsupported(f"{min(names)} keeps its weights where we cannot put them back")
        positions = [
            Position(route.address(level), turn.turns, turn.random, is_replayed)
            for level, turn, is_replayed in zip(route.levels, turns, left_out)
        ]
        self.doubts = [*self.find_doubts(found, positions)]
        if len(self.doubts) > _MOST_DOUBTS:
            self.doubts[_MOST_DOUBTS:] = [f"and {len(self.doubts) - _MOST_DOUBTS} more of the kind"]
        # The variables of modules are surer than those that a loop assigns.
        order = sorted(found.roots, key=lambda key: key[0] == STACK or route.is_passing(key))
        saved = restore.Saved(
            {key: found.roots[key] for key in order}, found.nodes, {}, found.omitted, os.getpid()
        )
        stacks = [route.stack_size(at) for at in range(len(route.frames))]
        random = randomness.capture()
        still = [region.pickled for region in found.regions.values()]
        snapshot = Snapshot(saved, positions, stacks, self.process.get(), {}, self.doubts, self.loads, still)
        return {
            "python": list(sys.version_info[:2]),
            "graph": states.as_tensor(pickle.dumps(snapshot, pickle.HIGHEST_PROTOCOL)),
            "scopes": self.scopes.pack(),
            "random": random,
            **self.tensors.state(found),
        }

    def find_doubts(self, found: Graph, positions: list[Position]) -> Iterator[str]:
        if found.doubts:
            yield from graph.describe(found.roots, found.all_nodes(), found.doubts)
        for each in positions:
            if each.is_replayed:
                file, function = each.address.functions[-1]
                yield f"we cannot see inside the iterator of a loop in {file} ({function})"
        if any(issubclass(kind, torch.nn.RNNBase) for kind in found.classes):
            layers = (each for each in found.objects.values() if issubclass(type(each), torch.nn.RNNBase))
            yield from (doubt for layer in layers for doubt in randomness.doubts(layer))
        yield from process.thread_doubts()
        yield from (
            f"the compiled module {name} may keep a state of its own" for name in self.scopes.compiled
        )

    def set(
        self, snapshot: Snapshot, route: Route, is_final: bool, fail: Callable[[str], NoReturn]
    ) -> list[str]:
        """Put back all that the route's frames have, and the stacks too if it `is_final`. Return the
        doubts."""
        keys = [key for key in snapshot.saved.roots if (is_final or key[0] != STACK) and route.has(key)]
        if is_final and snapshot.stacks != [route.stack_size(at) for at in range(len(route.frames))]:
            fail("the script's loops have changed")
        arrays.Tensor.on_lost_graph = lambda _: fail(
            "a backward pass went through a graph from before the snapshot"
        )
        self.process.set(snapshot.process)
        self.process.changed.update((key[0], key[2]) for key in keys if _is_library_variable(key))
        self.settings = self.settings or settings.Settings(route, self.loads != snapshot.loads)
        self.loads = snapshot.loads
        restorer = restore.Restorer(snapshot.saved, route, self.settings, is_final, fail)
        doubts = restorer.run(keys)
        self.large.originals = restorer.originals()
        self.large.has_blocks = bool(self.large.originals)
        return doubts


def _is_library_variable(key: Key) -> bool:
    return type(key[0]) is str and not key[1] and packages.is_trusted(key[0])


def unpack(state: State) -> Snapshot:
    if state["python"] != list(sys.version_info[:2]):
        raise ValueError("it was taken by another version of Python")
    snapshot: Snapshot = pickle.loads(states.as_bytes(state["graph"]))
    roots, nodes = scopes.unpack(state["scopes"])
    own = snapshot.saved
    nodes = graph.merge([nodes, *map(pickle.loads, snapshot.regions), own.nodes])
    saved = own._replace(roots={**roots, **own.roots}, nodes=nodes, contents=tensors.contents(state))
    graph.expand(saved.nodes, saved.contents)
    return snapshot._replace(saved=saved, random=state["random"])
