"""The public API for a hand-written loop (docs/reference/api.md)."""

from __future__ import annotations

import builtins
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from trainguard._state import tracked

if TYPE_CHECKING:
    from trainguard._loop.loops import Loops

T = TypeVar("T")


class Run:
    """Lets a loop go on from its last few seconds after a failure, exactly and in mid-epoch.

        run = trainguard.Run(model, optimizer, scheduler, best=0.0)
        for epoch in run.epochs(10):
            for inputs, labels in run.batches(loader):
                ...
            run.best = max(run.best, evaluate(model))

    `parts` are restored in place: anything with `state_dict` and `load_state_dict`, tensors, random
    generators, open files, and lists, dicts or plain objects. `variables` become attributes.
    They are restored too, and so is any attribute that you set later. Without `trainguard run`, the loops
    are plain loops.
    """

    def __init__(self, /, *parts: object, **variables: Any) -> None:
        for name, value in variables.items():
            setattr(self, name, value)
        kept = tracked.Kept(parts, vars(self))
        self._loop: Loops | None = None
        if "trainguard._core.job" in sys.modules:
            from trainguard._loop import loops

            self._loop = loops.Loops(kept)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("epochs", "batches", "enumerate"):
            raise AttributeError(f"{name!r} is a method of trainguard.Run; give your variable another name")
        super().__setattr__(name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @overload
    def epochs(self, epochs: int | None = None, /) -> Iterable[int]: ...
    @overload
    def epochs(self, epochs: Iterable[T], /) -> Iterable[T]: ...
    def epochs(self, epochs: Any = None, /) -> Iterable[Any]:
        """The outer loop, over a count, a range or any other iterable; endless if none is given."""
        items = (
            itertools.count() if epochs is None else epochs if isinstance(epochs, Iterable) else range(epochs)
        )
        return _Through(items, self._loop.epochs) if self._loop else items

    def batches(self, loader: Iterable[T], /) -> Iterable[T]:
        """The inner loop, over a DataLoader or any other iterable. Its length and attributes show through."""
        return _Through(loader, self._loop.batches) if self._loop else loader

    def enumerate(self, loader: Iterable[T], /, start: int = 0) -> Iterable[tuple[int, T]]:
        """This is `enumerate(run.batches(loader), start)`, but the count goes on after a resume."""
        walk = self._loop.numbered if self._loop else builtins.enumerate
        return _Through(loader, lambda items: walk(items, start))


class _Through(Generic[T]):
    """This looks like its source to progress bars and training functions, but `walk` iterates it."""

    def __init__(self, source: Any, walk: Callable[[Any], Iterable[T]]) -> None:
        self._source, self._walk = source, walk

    def __iter__(self) -> Iterator[T]:
        return iter(self._walk(self._source))

    def __len__(self) -> int:
        return len(self._source)

    def __bool__(self) -> bool:
        return bool(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_source"), name)
