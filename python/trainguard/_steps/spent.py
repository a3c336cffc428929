"""Tell which gradients are spent: a step has used them, and the script clears them before anything else does.

A loop with `zero_grad()` at its top holds them between any two steps, and a snapshot need not copy them. We
know the script's habit only by watching it, for its first steps and for one after each snapshot. A watch
begins after an optimizer's step, and covers every optimizer's weights. We look at each gradient before each
backward pass and after each step, until it has been dropped, zeroed or used. In a GAN, one may lie untouched
while the other network trains.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterable
from typing import Any

from trainguard._steps import tracing, trained

_ENOUGH_WATCHES, _MOST_LOOKS = 4, 64
_MOST_OPTIMIZERS = 8  # a job with more has one for each weight, and drops each gradient at once


class Fate(enum.Enum):
    DROPPED = enum.auto()
    ZEROED = enum.auto()  # in place, as by `zero_grad(set_to_none=False)`
    USED = enum.auto()


def _weights(optimizers: Iterable[Any]) -> dict[int, Any]:
    return {id(each): each for one in optimizers for group in one.param_groups for each in group["params"]}


def _are_zero(gradients: list[Any]) -> bool:
    torch = sys.modules["torch"]
    are_plain = all(type(each) is torch.Tensor and each.layout is torch.strided for each in gradients)
    return are_plain and not tracing.is_active(torch) and not any(map(torch.count_nonzero, gradients))


class _Habit:
    """What becomes of the gradients that are there after one optimizer's step. All is by the weights' ids."""

    def __init__(self) -> None:
        self.watches_left = _ENOUGH_WATCHES
        self.watched: dict[int, tuple[int, int]] = {}  # each gradient's identity and version
        self.looks = 0  # since the last watch began
        self.follows_backward = False  # which may have added to a gradient that has been read since
        self.fates: dict[int, Fate] = {}
        self.counts: dict[int, int] = {}  # how often each fate has been seen

    def watch(self, weights: dict[int, Any]) -> None:
        if not self.watched:
            self.watches_left, self.looks = self.watches_left - 1, 0
        for key, weight in weights.items():
            if (gradient := weight.grad) is not None and self.fates.get(key) is not Fate.USED:
                self.watched[key] = gradient._cdata, gradient._version

    def settle(self, keys: Iterable[int], fate: Fate) -> None:
        for key in keys:
            del self.watched[key]
            self.counts[key] = self.counts.get(key, 0) + 1
            if self.fates.setdefault(key, fate) is not fate:
                self.fates[key] = Fate.USED

    def look(self, weights: dict[int, Any], stepped: Iterable[int] | None) -> None:
        """`stepped` has the weights of the optimizer that has just stepped, unless a backward pass begins."""
        self.looks += 1
        self.settle(self.watched.keys() & (stepped or ()), Fate.USED)
        dropped, written, used = [], {}, []
        for key, (identity, version) in self.watched.items():
            if (gradient := getattr(weights.get(key), "grad", None)) is None:
                dropped.append(key)
            elif gradient._cdata != identity or self.looks > _MOST_LOOKS:
                used.append(key)
            elif gradient._version != version:
                written[key] = gradient
        if self.follows_backward:
            self.settle([*dropped, *written], Fate.USED)
        else:
            # One that is zero by chance must not pass, so they pass together or not at all.
            unproven = [each for key, each in written.items() if self.counts.get(key, 0) < _ENOUGH_WATCHES]
            self.settle(written, Fate.ZEROED if _are_zero(unproven) else Fate.USED)
            self.settle(dropped, Fate.DROPPED)
        self.settle(used, Fate.USED)
        self.follows_backward = stepped is None


is_watching = False
optimizers_seen = 0
_habits: dict[int, _Habit] = {}  # by the optimizer's id


def _look(stepped: Any) -> None:
    global is_watching
    own = _habits.get(id(stepped))
    begins = own is not None and own.watches_left > 0
    if begins or any(habit.watched for habit in _habits.values()):
        weights = _weights(trained.optimizers)
        for habit in _habits.values():
            if habit.watched:
                habit.look(weights, None if stepped is None else _weights([stepped]))
        if own and begins:
            own.follows_backward = False
            own.watch(weights)
    is_watching = any(habit.watched or habit.watches_left > 0 for habit in _habits.values())


def on_step(optimizer: Any) -> None:
    """Call this while `is_watching`, or if `trained` has seen a new optimizer."""
    global optimizers_seen, _habits
    if optimizers_seen != trained.optimizers_seen:
        optimizers_seen, real = trained.optimizers_seen, sys.modules["torch"].optim.Optimizer
        are_few = len(trained.optimizers) <= _MOST_OPTIMIZERS
        _habits = (
            {id(each): _Habit() for each in trained.optimizers if isinstance(each, real)} if are_few else {}
        )
    _look(optimizer)


def on_backward() -> None:
    _look(None)


def find() -> dict[int, bool]:
    """As `progress.spent_gradients`, if no backward pass has followed the last step."""
    global is_watching
    if not (habit := _habits.get(id(trained.newest_optimizer()))):
        return {}
    is_watching, habit.watches_left = True, max(habit.watches_left, 1)
    proven = [key for key, count in habit.counts.items() if count >= _ENOUGH_WATCHES]
    return {
        key: fate is Fate.ZEROED
        for key in _weights(trained.optimizers).keys() & proven
        if (fate := habit.fates[key]) is not Fate.USED
    }
