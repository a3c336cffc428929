"""What the job trains. Only a NaN there means that it has diverged: a metric may rightly hold one."""

from __future__ import annotations

import _thread
import contextlib
import itertools
import operator
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from trainguard._core import ffi
from trainguard._steps import tracing

optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
#: Returns the optimizer that stepped last, or None.
newest_optimizer: Callable[[], Any] = type(None)
optimizers_seen = 0
#: The id of the data set that a loader last gave a batch of, or 0.
dataset = 0
_trainer = (0, 0)  # the process and the thread in which that optimizer stepped
_seconds_spent, _since = 0.0, time.monotonic()
_learns, _identity = operator.attrgetter("requires_grad"), operator.attrgetter("_cdata")


def follow(optimizer: Any) -> None:
    """Note that this optimizer has stepped, where another one stepped before."""
    global newest_optimizer, optimizers_seen, _trainer
    newest_optimizer, _trainer = weakref.ref(optimizer), (os.getpid(), _thread.get_ident())
    with contextlib.suppress(TypeError):  # it has an __eq__ of its own
        if optimizer not in optimizers:
            optimizers.add(optimizer)
            optimizers_seen += 1
            ffi.tg_job_move_on()


def _plain(tensors: Iterable[Any]) -> Iterator[Any]:
    """Yield the tensors whose numbers can be read here and now. A DTensor gives this rank's shard."""
    torch = sys.modules["torch"]
    kinds, strided = (torch.Tensor, torch.nn.Parameter), torch.strided
    for given in tensors:
        tensor = given if type(given) in kinds else getattr(given, "_local_tensor", None)
        if tensor is not None and tensor.layout is strided and (tensor.is_cpu or tensor.is_cuda):
            yield tensor


def _parameters(optimizer: Any) -> Iterator[Any]:
    return _plain(each for group in optimizer.param_groups for each in group["params"] if each.requires_grad)


def own_tensors() -> list[Any]:
    """List the values in the optimizers' state that are tensors."""
    states = [each for optimizer in optimizers for each in optimizer.state.values() if isinstance(each, dict)]
    values = [*itertools.chain.from_iterable(map(dict.values, states))]
    tensor = sys.modules["torch"].Tensor
    kinds = {kind for kind in set(map(type, values)) if issubclass(kind, tensor)}
    return [*itertools.compress(values, map(kinds.__contains__, map(type, values)))]


def storages() -> set[int]:
    """The `_cdata` of each storage that holds an optimizer's weights or its state."""
    torch, tensors = sys.modules["torch"], own_tensors()
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        tensors += filter(_learns, group["params"])
    if set(map(type, tensors)) <= {torch.Tensor, torch.nn.Parameter}:
        with contextlib.suppress(RuntimeError):  # a sparse tensor has no storage
            return set(map(_identity, map(torch.Tensor.untyped_storage, tensors)))
    return {each.untyped_storage()._cdata for each in _plain(tensors)}


class Storages:
    """This gives `storages` again for as long as the optimizers have as much, and a state has those same
    storages in the same places."""

    def __init__(self) -> None:
        self.found: set[int] = set()
        self.places: list[bool] = []
        self.outline: object = None

    def _outline(self, identities: list[int]) -> object:
        groups = (group["params"] for each in optimizers for group in each.param_groups)
        weights = [[*map(_learns, each), *map(type, each)] for each in groups]
        sizes = optimizers_seen, len(identities), [len(each.state) for each in optimizers]
        return weights, sizes, [*itertools.compress(identities, self.places)]

    def beside(self, identities: list[int]) -> set[int]:
        """`identities` has the storage of each tensor in a state."""
        if self.outline is None or self._outline(identities) != self.outline:
            self.found = storages()
            self.places = [*map(self.found.__contains__, identities)]
            self.outline = self._outline(identities) if self.found.issubset(identities) else None
        return self.found


def have_nan(optimizer: Any) -> bool | None:
    """Return None if no weight can be read. A maximum shows a NaN, and takes no memory to find."""
    maxima: dict[Any, list[Any]] = {}
    for weight in _parameters(optimizer):
        if weight.is_floating_point() and weight.numel() and weight.untyped_storage().nbytes():
            maxima.setdefault((weight.device, weight.dtype), []).append(weight.detach().max())
    stack = sys.modules["torch"].stack
    return any(stack(alike).isnan().any().item() for alike in maxima.values()) if maxima else None


def have_nan_now(important: bool) -> bool | None:
    """For a save, by the optimizer that stepped last. None where we cannot tell, or cannot afford to:
    saves that may be no checkpoints get a second in all, and then a hundredth of the time."""
    global _seconds_spent
    optimizer, started = newest_optimizer(), time.monotonic()
    if optimizer is None or _trainer != (os.getpid(), _thread.get_ident()):
        return None
    if not important and _seconds_spent > 1 + (started - _since) / 100:
        return None
    torch, answer = sys.modules["torch"], None
    with contextlib.suppress(Exception):  # the job may be saving because its GPU has failed
        if not tracing.is_active(torch):
            answer = have_nan(optimizer)
    _seconds_spent += time.monotonic() - started
    return answer
