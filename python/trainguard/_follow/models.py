"""Give each model's tensors their usual names in a snapshot, for a person who wants only those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from trainguard._follow import graph
from trainguard._follow.graph import Graph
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


class Models:
    """The names hold for as long as the regions do, and the nodes of the layers' tables that are in none."""

    def __init__(self) -> None:
        self.variables: dict[int, str] = {}  # the name of each outermost layer
        self.tensors: dict[str, dict[str, int]] = {}  # the identities, by model and name
        self.regions: list[object] | None = None
        self.loose: dict[int, graph.Node] = {}

    def weights(self, found: Graph) -> dict[str, State]:
        regions: list[object] = [*found.regions.values()]
        if regions != self.regions or any(found.nodes.get(key) != node for key, node in self.loose.items()):
            self.regions = regions
            self.read(found)
        copies = found.contents
        if found.viewers:
            copies = copies | {id(each): copies[key] for key, each in found.viewers.items() if key in copies}
        models = {
            model: {name: copies[key] for name, key in keys.items() if key in copies}
            for model, keys in self.tensors.items()
        }
        return {model: tensors for model, tensors in models.items() if tensors}

    def read(self, found: Graph) -> None:
        classes = {kind for kind in found.classes if issubclass(kind, torch.nn.Module)}
        modules = {key: each for key, each in found.objects.items() if type(each) in classes}
        inner = {id(child) for each in modules.values() for _, child in _table(each, "_modules")}
        if not (outermost := modules.keys() - inner) <= self.variables.keys():
            self.variables = graph.names(found.roots, found.all_nodes(), outermost)
        self.tensors = {
            self.variables[key]: dict(_tensors(modules[key], "", {key}))
            for key in outermost & self.variables.keys()
        }
        tables = (id(vars(each).get(name)) for each in modules.values() for name in _TABLES)
        parts = [*modules, *map(id, map(vars, modules.values())), *tables]
        self.loose = {key: found.nodes[key] for key in found.nodes.keys() & parts}
