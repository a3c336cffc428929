"""Which weights an optimizer trains, and in which group.

A script that thaws layers as it goes gives them to its optimizer. A `state_dict` knows weights only by their
numbers, and cannot be loaded until `_resume/regroup.py` has given them to the optimizer again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from trainguard._state.states import State

#: Each weight's name and the weight, by its id.
Weights = Mapping[int, tuple[str, Any]]


def list_names(weights: Weights, optimizer: Any) -> list[list[str]]:
    return [[weights.get(id(each), ("",))[0] for each in group["params"]] for group in optimizer.param_groups]


def get(weights: Weights, optimizers: Iterable[Any], schedulers: Iterable[Any]) -> State:
    """A LambdaLR has a function for each group, which is kept as the first group that has the same."""
    functions = (getattr(each, "lr_lambdas", ()) for each in schedulers)
    return {
        "weights": [list_names(weights, each) for each in optimizers],
        "functions": [[each.index(function) for function in each] for each in functions],
    }
