"""Lightning's checkpoint, made for our own use. The script's hooks do not hear of it."""

from __future__ import annotations

from typing import Any

from trainguard._core import distributed
from trainguard._state import randomness
from trainguard._state.states import State

# These change the model or the loop in ways that Lightning takes up again only from an epoch's end.
_EPOCH_ENDS_ONLY = ("StochasticWeightAveraging", "ModelPruning")


def is_lightnings(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).startswith(("lightning.", "pytorch_lightning."))


def _with_hook(trainer: Any, name: str) -> list[Any]:
    owners = (trainer.lightning_module, *trainer.callbacks)
    return [owner for owner in owners if not is_lightnings(getattr(owner, name))]


def _keeper(trainer: Any) -> Any:
    """Find the owner of a hook that saves what another hook loads. Such a hook cannot be muted."""
    savers, loaders = _with_hook(trainer, "on_save_checkpoint"), _with_hook(trainer, "on_load_checkpoint")
    both = [saver for saver in savers if any(saver is loader for loader in loaders)]
    return (both or savers)[0] if savers and loaders else None


def obstacle(trainer: Any) -> str:
    """Why this training cannot have snapshots, if so."""
    if type(trainer.strategy).__name__ not in ("SingleDeviceStrategy", "DDPStrategy"):
        return f"it uses {type(trainer.strategy).__name__}"
    if why := distributed.obstacle(trainer.optimizers):
        return why
    if (keeper := _keeper(trainer)) is not None:
        return f"{type(keeper).__name__} keeps state in on_save_checkpoint, which may have side effects"
    kinds = (kind.__name__ for callback in trainer.callbacks for kind in type(callback).__mro__)
    return next((f"it uses {name}" for name in kinds if name in _EPOCH_ENDS_ONLY), "")


def dump(trainer: Any) -> State:
    muted = [] if _keeper(trainer) is not None else _with_hook(trainer, "on_save_checkpoint")
    before, random = [vars(owner).get("on_save_checkpoint") for owner in muted], randomness.capture()
    for owner in muted:
        vars(owner)["on_save_checkpoint"] = lambda *arguments, **keywords: None
    try:
        checkpoint: State = trainer._checkpoint_connector.dump_checkpoint(False)
        return checkpoint
    finally:
        randomness.restore(random)
        for owner, hook in zip(muted, before):
            del vars(owner)["on_save_checkpoint"]
            if hook is not None:
                owner.on_save_checkpoint = hook
