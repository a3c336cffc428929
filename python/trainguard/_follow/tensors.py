"""The tensors of a snapshot: by their identities for us, and by their usual names for a person who wants only
a model's weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from trainguard._follow import graph
from trainguard._follow.graph import Graph
from trainguard._snapshot import steady
from trainguard._state.states import State

_TABLES = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")


def _table(module: Any, name: str) -> Any:
    table = vars(module).get(name)
    return () if table is None else table.items()


def _tensors(module: Any, prefix: str, above: set[int]) -> Iterator[tuple[str, int]]:
    passing = vars(module).get("_non_persistent_buffers_set", ())
    for name, tensor in (*_table(module, "_parameters"), *_table(module, "_buffers")):
        if name not in passing:
            yield prefix + name, id(tensor)
    for name, child in _table(module, "_modules"):
        if child is not None and id(child) not in above:
            yield from _tensors(child, f"{prefix}{name}.", {*above, id(child)})


class Tensors:
    """The names hold for as long as the regions do, and the nodes of the layers' tables that are in none."""

    def __init__(self) -> None:
        self.variables: dict[int, str] = {}  # the name of each outermost layer
        self.models: dict[str, dict[str, int]] = {}  # the identities, by model and name
        self.keys: set[int] = set()  # all of those
        self.regions: list[object] | None = None
        self.loose: dict[int, graph.Node] = {}
        self.memory, self.remembered = steady.Memory(), object()

    def state(self, found: Graph) -> State:
        regions: list[object] = [*found.regions.values()]
        if regions != self.regions or any(found.nodes.get(key) != node for key, node in self.loose.items()):
            self.regions = regions
            self.read(found)
        others = found.contents | {
            id(each): found.contents[key] for key, each in found.viewers.items() if key in found.contents
        }
        has_steady_weights = self.keys.isdisjoint(others)
        owners = [region for region in found.regions.values() if region.tensor_keys]
        if (remembered := (owners, [*found.steady], has_steady_weights and self.models)) != self.remembered:
            self.memory, self.remembered = steady.Memory(), remembered

        def items() -> State:
            contents = {key: graph.content_of(each) for key, each in found.steady.items()}
            return {"more contents": contents} | (self.weights(contents) if has_steady_weights else {})

        state = {steady.KEY: steady.Steady(self.memory, [*found.steady.values()], items)}
        if not has_steady_weights:
            own = {key: graph.content_of(found.steady[key]) for key in self.keys & found.steady.keys()}
            state |= self.weights(own | others)
        return {**state, "contents": found.contents}

    def weights(self, copies: Mapping[int, torch.Tensor]) -> State:
        models = {
            model: {name: copies[key] for name, key in keys.items() if key in copies}
            for model, keys in self.models.items()
        }
        return {"weights": {model: tensors for model, tensors in models.items() if tensors}}

    def read(self, found: Graph) -> None:
        classes = {kind for kind in found.classes if issubclass(kind, torch.nn.Module)}
        modules = {key: each for key, each in found.objects.items() if type(each) in classes}
        inner = {id(child) for each in modules.values() for _, child in _table(each, "_modules")}
        if not (outermost := modules.keys() - inner) <= self.variables.keys():
            self.variables = graph.names(found.roots, found.all_nodes(), outermost)
        named = (
            (name, dict(_tensors(modules[key], "", {key})))
            for key, name in self.variables.items()
            if key in outermost
        )
        self.models = {name: keys for name, keys in named if keys}
        self.keys = {key for keys in self.models.values() for key in keys.values()}
        tables = (id(vars(each).get(name)) for each in modules.values() for name in _TABLES)
        parts = [*modules, *map(id, map(vars, modules.values())), *tables]
        self.loose = {key: found.nodes[key] for key in found.nodes.keys() & parts}


def contents(state: State) -> dict[int, torch.Tensor]:
    return {**state.get("more contents", {}), **state["contents"]}
