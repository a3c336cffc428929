"""The frozen base of a model that PEFT tunes, which the Trainer's checkpoints leave out.

The script loads it again in a restart, so we keep only its digests. But a callback may merge an adapter into
it, thaw a layer or keep an average in a frozen adapter, so whatever has changed is kept whole.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import torch

from trainguard._snapshot import frozen
from trainguard._state.states import State


def _digests(model: Any, names: Container[str]) -> dict[str, int]:
    weights = {name: each for name, each in model.named_parameters() if name in names and _has_bytes(each)}
    return dict(
        zip(weights, frozen.digests([frozen.bytes_of(each.untyped_storage()) for each in weights.values()]))
    )


def _has_bytes(weight: Any) -> bool:
    """An offloaded weight has none, and nor has one that wraps other tensors."""
    wraps = type(weight).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return weight.layout is torch.strided and not (weight.is_meta or wraps)


class Base:
    def __init__(self) -> None:
        self.as_built: dict[str, int] = {}
        self.changed: set[str] = set()

    def look(self, model: Any) -> None:
        """Call this before the Trainer loads a checkpoint or makes a step."""
        self.as_built = _digests(
            model, {name for name, each in model.named_parameters() if not each.requires_grad}
        )

    def note_changed(self, names: set[str]) -> None:
        self.changed |= names
        self.as_built = {name: each for name, each in self.as_built.items() if name not in names}

    def state(self, model: Any) -> State:
        if not (self.as_built or self.changed):
            return {}
        self.note_changed(
            {name for name, _ in self.as_built.items() - _digests(model, self.as_built).items()}
        )
        changed = {name: each.data for name, each in model.named_parameters() if name in self.changed}
        return {"as built": self.as_built, "changed": changed}

    def restore(self, model: Any, saved: State) -> list[str]:
        """Return the doubts."""
        for name, weight in saved["changed"].items():
            model.get_parameter(name).data.copy_(weight)
        self.note_changed({*saved["changed"]})
        others = [name for name, each in saved["as built"].items() if self.as_built.get(name) != each]
        return [f"the script has not built `{name}` as it did before" for name in others[:1]]
