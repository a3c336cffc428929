"""The Trainer's place in its data.

Accelerate wraps a DataLoader, and keeps one batch of it in hand. We follow the loader inside.
"""

from __future__ import annotations

from typing import Any

from trainguard._core import distributed
from trainguard._core.patch import Method
from trainguard._state.loader_position import Position
from trainguard._state.states import State
from trainguard.adapters import datasets


class Data:
    def __init__(self) -> None:
        self.whole: Any = None  # the Trainer's loader
        self.whole_position: Position | None = None
        self.position: Position | None = None  # in this epoch's loader, which may be only the rest of `whole`
        self.evaluation = datasets.Positions()
        self.hooked: list[Any] = []
        self.epoch = 0
        self.batches = 0  # that this epoch has used
        self.skipped = 0  # of those, by the Trainer's own resume
        self.fetched = False  # in this epoch of this attempt

    def hook(self, position: Position) -> None:
        """Accelerate calls `base_dataloader.__iter__()` by name, and so finds an attribute of the object."""
        vars(position.loader)["__iter__"] = position.__iter__
        self.hooked.append(position.loader)

    def close(self) -> None:
        for loader in self.hooked:
            vars(loader).pop("__iter__", None)

    def follow(self, loader: Any) -> Position | None:
        inner = getattr(loader, "base_dataloader", None)
        position = Position(loader if inner is None else inner, ahead=inner is not None)
        dispatches = (
            type(loader).__name__ == "DataLoaderDispatcher" and distributed.ranks() > 1
        )  # from rank 0
        if position.stateful or dispatches or (inner is None and hasattr(loader, "set_epoch")):
            return None
        if inner is not None:
            self.hook(position)
        return position

    def follow_evaluation(self, name: str, loader: Any) -> None:
        """The Trainer makes the others anew for each evaluation."""
        if getattr(loader, "persistent_workers", False) and hasattr(loader, "base_dataloader"):
            self.hook(self.evaluation.follow(name, loader.base_dataloader))

    def to_iterate(self, loader: Any) -> Any:
        return self.position if self.position is not None and self.position.loader is loader else loader

    def follow_whole(self, loader: Any) -> None:
        if loader is not self.whole:
            self.whole, self.whole_position = loader, self.follow(loader)
        self.position = self.whole_position

    def begin(self, epoch: int, loader: Any) -> Any:
        self.epoch, self.batches, self.skipped, self.fetched = epoch, 0, 0, False
        self.follow_whole(loader)
        return self.to_iterate(loader)

    def count(self, batches: int) -> None:
        self.batches, self.fetched = self.batches + batches, True

    @property
    def exhausted(self) -> bool:
        """The Trainer goes on asking an iterable data set that has run out."""
        return self.position is not None and not self.position.used

    def end(self) -> None:
        self.epoch, self.batches, self.skipped, self.fetched = self.epoch + 1, 0, 0, False
        self.position = self.whole_position
        if self.position is not None:
            self.position.end()

    def skip(self, skip_first_batches: Method, loader: Any, count: int) -> Any:
        """Follow the Trainer's own resume, as from the user's checkpoint."""
        if self.position is None:
            return skip_first_batches(loader, count)
        rest = skip_first_batches(self.whole, count)
        # Accelerate leaves out indices where it can, and otherwise loads batches and drops them.
        self.batches, self.skipped = count, count if self.position.indexed else 0
        self.position = self.follow(rest)
        return self.to_iterate(rest)

    def state(self) -> State | None:
        if self.position is None:
            return None
        return {
            "epoch": self.epoch,
            "batches": self.batches,
            "skipped": self.skipped,
            "position": self.position.state(),
            "evaluation": self.evaluation.state(),
        }

    def restore(self, saved: State, loader: Any) -> list[str]:
        """Restore the loaders between two epochs, and return the doubts."""
        self.follow_whole(loader)
        return self.restore_positions(saved)

    def restore_positions(self, saved: State) -> list[str]:
        self.evaluation.waiting = saved["evaluation"]
        if self.position is None:
            return ["the script now gives another kind of loader"]
        return self.position.restore(saved["position"])

    def catch_up(self, skip_first_batches: Method, saved: State) -> tuple[Any, list[str]]:
        """Return a loader whose next pass is the rest of the epoch, and the doubts."""
        loader = self.to_iterate(self.whole)
        if saved["skipped"]:
            loader = self.skip(skip_first_batches, loader, saved["skipped"])
        if hasattr(loader, "set_epoch"):
            loader.set_epoch(self.epoch)
        self.batches = saved["batches"]
        return loader, self.restore_positions(saved)
