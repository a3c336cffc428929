"""Lightning's place in its data. Its own resume starts an epoch's data over."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from trainguard._core import job
from trainguard._core.patch import Method
from trainguard._state.states import State
from trainguard.adapters import datasets

_CYCLE = ("_idx", "_consumed")  # which of several loaders have run out, and been started again


def loaders_of(loop: Any) -> list[Any]:
    return [] if loop._combined_loader is None else list(loop._combined_loader.flattened)


class _Idle:
    """Lightning makes an iterator before a resume can tell it where. This one starts no workers."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return iter(())


class Data:
    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.training, self.validation = datasets.Positions(), datasets.Positions()
        self.idle = False

    def owns(self, fetcher: Any) -> bool:
        loops = (self.loop, self.loop.epoch_loop.val_loop)
        return any(loop._combined_loader is fetcher._combined_loader for loop in loops)

    @property
    def stateful(self) -> bool:
        """Lightning saves and loads the state of such a loader itself."""
        return any(hasattr(each, "state_dict") and hasattr(each, "load_state_dict") for each in self.loaders)

    @property
    def loaders(self) -> list[Any]:
        return loaders_of(self.loop)

    @contextlib.contextmanager
    def idling(self) -> Iterator[None]:
        self.idle = True
        try:
            yield
        finally:
            self.idle = False

    def iterate(self, original: Method, fetcher: Any) -> Any:
        """The fetcher's iterator keeps the list that it finds; the script goes on seeing its own loaders."""
        combined = fetcher._combined_loader
        trains = combined is self.loop._combined_loader
        positions = self.training if trains else self.validation
        loaders = stand_ins = combined._flattened
        if not self.stateful:
            with job.guarded("follow Lightning's loaders"):
                stand_ins = [
                    _Idle(loader) if self.idle else positions.follow(at, loader)
                    for at, loader in enumerate(loaders)
                ]
        combined._flattened = stand_ins
        try:
            return original()
        finally:
            combined._flattened = loaders
            for position in positions.followed.values():  # not knowing the length, it fetches a batch ahead
                position.ahead = bool(getattr(fetcher, "batches", None))

    def state(self, mid_epoch: bool) -> State | None:
        if not self.training.followed:
            return None
        state: State = {"training": self.training.state(mid_epoch), "validation": self.validation.state()}
        if mid_epoch:
            fetcher = self.loop._data_fetcher
            state["fetched"], state["ahead"] = fetcher.fetched, bool(getattr(fetcher, "batches", None))
            state["cycle"] = {
                name: value for name, value in vars(fetcher.iterator._iterator).items() if name in _CYCLE
            }
        return state

    def restore(self, saved: State) -> list[str]:
        """Put the loaders back in their places, and return the doubts."""
        self.validation.waiting = saved["validation"]
        doubts = []
        for at, loader in enumerate(self.loaders):
            position = self.training.follow(at, loader)
            position.ahead = saved.get("ahead", False)
            doubts += position.restore(saved["training"][at])
        if "fetched" in saved:
            fetcher = self.loop._data_fetcher
            iter(fetcher)
            fetcher.fetched = saved["fetched"]
            vars(fetcher.iterator._iterator).update(saved["cycle"])
            if any(state["pass"] is None for state in saved["training"].values()):
                doubts.append("a loader that had run out in this epoch starts again")
        return doubts
