"""Unpickle what an earlier release stored. A pickle names each function and class by its module."""

from __future__ import annotations

import pickle
from typing import Any

# The modules of version 0.1 that its snapshots and final states may name, and where they are now.
_MOVED = {
    "trainguard._workers": "trainguard._state.loader_workers",
    "trainguard._kept": "trainguard._state.tracked",
    "trainguard._loop": "trainguard._loop.loops",
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED.get(module, module), name)
