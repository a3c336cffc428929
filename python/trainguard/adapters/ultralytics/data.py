"""Where Ultralytics' endless loader stands.

Its sampler goes round and round, and with workers it is well ahead of the training. So we note the state of
the generator as each round begins: that gives an epoch's order again.
"""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from trainguard._state.states import State


class _Rounds:
    def __init__(self, first: Any = None, skipped: int = 0) -> None:
        self.first, self.skipped = first, skipped  # where a resume has the first round begin
        self.starts: list[Any] = []


_rounds: weakref.WeakKeyDictionary[Any, _Rounds] = weakref.WeakKeyDictionary()  # by the endless sampler
_resumes: weakref.WeakKeyDictionary[Any, _Rounds] = weakref.WeakKeyDictionary()


def _go_round(repeater: Any) -> Iterator[Any]:
    rounds = _rounds[repeater] = _resumes.pop(repeater, _Rounds())
    generator = getattr(getattr(repeater.sampler, "sampler", None), "generator", None)  # None if not shuffled
    if generator is not None and rounds.first is not None:
        generator.set_state(rounds.first.cpu())
    for skipped in itertools.chain([rounds.skipped], itertools.repeat(0)):
        rounds.starts.append(None if generator is None else generator.get_state())
        yield from itertools.islice(repeater.sampler, skipped, None)


def hook(build: Any) -> None:
    if hasattr(build, "_RepeatSampler"):
        build._RepeatSampler.__iter__ = _go_round


class Loader:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.mosaic_closed = False

    @property
    def followed(self) -> bool:
        return self.trainer.train_loader.batch_sampler in _rounds

    def round_start(self) -> Any:
        """Return the generator's state at the start of the round that gave the last batch."""
        loader = self.trainer.train_loader
        if not self.followed or loader.iterator is None:
            return None
        rounds = _rounds[loader.batch_sampler]
        return rounds.starts[max(rounds.skipped + loader.iterator._num_yielded - 1, 0) // len(loader)]

    def state(self) -> State:
        loader = self.trainer.train_loader
        return {
            "mosaic_closed": self.mosaic_closed,
            "workers": loader.num_workers,
            "generator": loader.generator.get_state(),
            "round_start": self.round_start(),
            "buffer": [int(index) for index in getattr(loader.dataset, "buffer", ())],
        }

    def restore(self, saved: State, batches_done: int) -> list[str]:
        """`batches_done` is 0 between two epochs. Returns what will differ."""
        loader, round_start = self.trainer.train_loader, saved["round_start"]
        used = batches_done or len(loader)
        if saved["mosaic_closed"]:
            self.trainer._close_dataloader_mosaic()
        loader.generator.set_state(saved["generator"].cpu())  # or new workers would get the first ones' seeds
        # Without workers, the sampler is left at the last used batch, where it may owe the generator a draw.
        _resumes[loader.batch_sampler] = _Rounds(round_start, used if loader.num_workers else used - 1)
        loader.reset()
        if loader.iterator is None:
            loader.iterator = loader._get_iterator()
        if not loader.num_workers:
            loader.iterator._next_index()
            loader.iterator._num_yielded += 1
            loader.generator.set_state(saved["generator"].cpu())
            for index in saved["buffer"]:  # a mosaic takes its other images from the ones last loaded
                loader.dataset.load_image(index)
        if saved["mosaic_closed"]:
            loader.reset = lambda: None  # it may close the mosaic once more, and would reshuffle
        doubts = []
        if loader.num_workers or saved["workers"]:
            doubts.append("loader workers augment with other random numbers")
        if "albumentations" in sys.modules:
            doubts.append("Albumentations starts its own random numbers afresh")
        return doubts

    def batch_came(self) -> None:
        vars(self.trainer.train_loader).pop("reset", None)
