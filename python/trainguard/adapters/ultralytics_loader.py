"""Where Ultralytics' endless loader stands between two epochs."""

from __future__ import annotations

import sys
from typing import Any

from trainguard.adapters._state import State


class Loader:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.mosaic_closed = False

    def state(self) -> State:
        loader = self.trainer.train_loader
        return {
            "mosaic_closed": self.mosaic_closed,
            "workers": loader.num_workers,
            "generator": loader.generator.get_state(),
            "buffer": [int(index) for index in getattr(loader.dataset, "buffer", ())],
        }

    def restore(self, saved: State) -> list[str]:
        """Returns what will differ."""
        loader = self.trainer.train_loader
        if saved["mosaic_closed"]:
            self.trainer._close_dataloader_mosaic()
        doubts = []
        if loader.num_workers or saved["workers"]:
            loader.generator.set_state(
                saved["generator"].cpu()
            )  # or the first epochs' order would come again
            loader.reset()
            doubts.append("loader workers shuffle and augment with other random numbers")
        else:
            self.stand_after_an_epoch(loader)
            loader.generator.set_state(saved["generator"].cpu())
            for index in saved["buffer"]:  # a mosaic takes its other images from the ones last loaded
                loader.dataset.load_image(index)
        if saved["mosaic_closed"]:
            loader.reset = lambda: None  # newer versions would close it once more, and reshuffle
        if "albumentations" in sys.modules:
            doubts.append("Albumentations starts its own random numbers afresh")
        return doubts

    @staticmethod
    def stand_after_an_epoch(loader: Any) -> None:
        """The sampler is left suspended at an epoch's last batch, and may still owe the generator a draw."""
        if loader.iterator is None:
            loader.iterator = loader._get_iterator()
        for _ in range(len(loader)):
            loader.iterator._next_index()

    def batch_came(self) -> None:
        vars(self.trainer.train_loader).pop("reset", None)
