"""Which weights an optimizer trains, and in which group.

A script that thaws layers as it goes gives them to its optimizer. A `state_dict` knows weights only by their
numbers, and cannot be loaded until the optimizer has them again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from trainguard._state.states import State

#: Each weight's name and the weight, by its id.
Weights = Mapping[int, tuple[str, Any]]


def _names(weights: Weights, optimizer: Any) -> list[list[str]]:
    return [[weights.get(id(each), ("",))[0] for each in group["params"]] for group in optimizer.param_groups]


def get(weights: Weights, optimizers: Iterable[Any], schedulers: Iterable[Any]) -> State:
    """A LambdaLR has a function for each group, which is kept as the first group that has the same."""
    functions = (getattr(each, "lr_lambdas", ()) for each in schedulers)
    return {
        "weights": [_names(weights, each) for each in optimizers],
        "functions": [[each.index(function) for function in each] for each in functions],
    }


def restore(weights: Weights, optimizers: Iterable[Any], schedulers: Iterable[Any], saved: State) -> None:
    """Call this before their states are loaded. It leaves alone an optimizer that has unknown weights."""
    from trainguard._resume import repeated_groups  # it needs a supervisor, which `Run` may be without

    by_name = dict(weights.values())
    for optimizer, names in zip(optimizers, saved["weights"]):
        if names == _names(weights, optimizer) or not all(name in by_name for each in names for name in each):
            continue
        groups = optimizer.param_groups
        groups[len(names) :] = [dict(optimizer.defaults) for _ in names[len(groups) :]]
        for group, each in zip(groups, names):
            group["params"] = [by_name[name] for name in each]
        repeated_groups.allow()
    for scheduler, firsts in zip(schedulers, saved["functions"]):
        functions = getattr(scheduler, "lr_lambdas", ())
        if functions and firsts and len(functions) != len(firsts):
            if max(firsts) >= len(functions):
                raise ValueError("training had given its LambdaLR a new function, which cannot be kept")
            scheduler.lr_lambdas = [functions[at] for at in firsts]
