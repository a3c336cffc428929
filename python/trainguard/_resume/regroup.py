"""Give optimizers the weights and groups that they had at the resume point (`_state/groups.py`)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from trainguard._core import job, patch
from trainguard._core.patch import Method
from trainguard._state import groups
from trainguard._state.states import State

_regrouped_at: int | None = None  # a step


def _add_param_group(original: Method, *arguments: Any, **keywords: Any) -> None:
    """A resume runs the start of its epoch again, where the script may add a group that it now has."""
    try:
        original(*arguments, **keywords)
    except ValueError:
        if job.get_step() != _regrouped_at:
            raise


def _set_weights(optimizer: Any, weights: list[list[Any]]) -> None:
    global _regrouped_at
    held = optimizer.param_groups
    held[len(weights) :] = [dict(optimizer.defaults) for _ in weights[len(held) :]]
    for group, members in zip(held, weights):
        group["params"] = members
    if _regrouped_at is None:
        patch.around(torch.optim.Optimizer, "add_param_group", _add_param_group)
    _regrouped_at = job.get_step()


def restore(
    saved: State, weights: groups.Weights, optimizers: Iterable[Any], schedulers: Iterable[Any]
) -> None:
    """Call this before their states are loaded. It leaves alone an optimizer that had unknown weights."""
    if "groups" not in saved:  # a state from version 0.1 has none
        return
    by_name = dict(weights.values())
    for optimizer, names in zip(optimizers, saved["groups"]["weights"]):
        are_known = all(name in by_name for group in names for name in group)
        if are_known and names != groups.list_names(weights, optimizer):
            _set_weights(optimizer, [[by_name[name] for name in group] for group in names])
    for scheduler, firsts in zip(schedulers, saved["groups"]["functions"]):
        functions = getattr(scheduler, "lr_lambdas", ())
        if functions and firsts and len(functions) != len(firsts):
            if max(firsts) >= len(functions):
                raise ValueError("training had given its LambdaLR a new function, which cannot be kept")
            scheduler.lr_lambdas = [functions[at] for at in firsts]
