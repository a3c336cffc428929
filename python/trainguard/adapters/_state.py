"""What frameworks leave out of their checkpoints, and the file that keeps it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import torch

from trainguard import _randomness

VERSION = 1
State = dict[str, Any]


def save(state: State, path: str | os.PathLike[str]) -> None:
    torch.save({**state, "version": VERSION}, path)


def load(path: str | os.PathLike[str], device: Any = None) -> State:
    # The job wrote this file itself, so it is trusted as far as the job's own checkpoint is.
    state: State = torch.load(path, map_location=device, weights_only=False)
    if state["version"] != VERSION:
        raise ValueError(f"{path} is from a newer trainguard")
    return state


def get_random(generators: Iterable[torch.Generator] = (), devices: bool = True) -> State:
    return {**_randomness.capture(devices=devices), "generators": [each.get_state() for each in generators]}


def set_random(state: State, generators: Iterable[torch.Generator] = ()) -> None:
    _randomness.restore(state)
    for generator, saved in zip(generators, state["generators"]):
        generator.set_state(saved.cpu())


def get_gradients(model: torch.nn.Module) -> State:
    return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def set_gradients(model: torch.nn.Module, gradients: State) -> None:
    for name, weight in model.named_parameters():
        if name in gradients:
            weight.grad = gradients[name].to(weight.device)


def get_modes(model: torch.nn.Module) -> State:
    """Scripts freeze and thaw layers as they go, and no state_dict says which."""
    return {
        "learning": {name: weight.requires_grad for name, weight in model.named_parameters()},
        "training": {name: module.training for name, module in model.named_modules()},
    }


def set_modes(model: torch.nn.Module, modes: State) -> None:
    for name, weight in model.named_parameters():
        weight.requires_grad_(modes["learning"].get(name, weight.requires_grad))
    for name, module in model.named_modules():
        module.training = modes["training"].get(name, module.training)


def get_rates(optimizer: Any) -> list[State]:
    return [{key: group[key] for key in group.keys() - {"params"}} for group in optimizer.param_groups]


def set_rates(optimizer: Any, rates: list[State]) -> None:
    for group, saved in zip(optimizer.param_groups, rates):
        group.update(saved)


def size(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def optimizer_size(optimizer: Any) -> int:
    states = (state for state in optimizer.state.values() if isinstance(state, dict))
    return size(value for state in states for value in state.values() if torch.is_tensor(value))


def revision(tensor: torch.Tensor) -> tuple[int, int]:
    """Changes when the tensor is replaced or written to."""
    return id(tensor), 0 if tensor.is_inference() else tensor._version


def _signature(value: object, depth: int = 0) -> object:
    """Equal for as long as a plain value has not changed. TypeError if it is not plain."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return repr(value)
    if type(value) is torch.Tensor:
        return revision(value)
    if depth < 4 and type(value) is dict:
        return _signature(list(value.items()), depth)
    if depth < 4 and isinstance(value, (list, tuple)) and type(value) in (list, tuple):
        return [_signature(item, depth + 1) for item in value]
    raise TypeError


class Attributes:
    """The counters, flags and histories that a script's callbacks and modules keep as plain attributes.

    Only what training has changed is kept, so that what the script set before it stays the script's.
    """

    def __init__(self, owners: Iterable[object]) -> None:
        self.owners = {f"{at}:{type(owner).__name__}": owner for at, owner in enumerate(owners)}
        self.at_start = {key: self._signatures(owner) for key, owner in self.owners.items()}

    @staticmethod
    def _signatures(owner: object) -> dict[str, object]:
        signatures = {}
        for name, value in getattr(owner, "__dict__", {}).items():
            # A module's private attributes are PyTorch's; text is mostly paths and ids of one process.
            if isinstance(value, str) or (isinstance(owner, torch.nn.Module) and name.startswith("_")):
                continue
            try:
                signatures[name] = _signature(value)
            except TypeError:
                continue
        return signatures

    def get(self) -> State:
        return {
            key: {
                name: vars(owner)[name]
                for name, signature in self._signatures(owner).items()
                if self.at_start[key].get(name, ...) != signature
            }
            for key, owner in self.owners.items()
        }

    def set(self, state: State) -> None:
        for key, owner in self.owners.items():
            for name, value in state.get(key, {}).items():
                held: Any = vars(owner).get(name)
                # A state_dict from the same file may have put this very object there already.
                if held is not value and type(held) is type(value) and type(held) in (list, dict):
                    held.clear()  # in place, for the script may hold the same list
                    (held.extend if type(held) is list else held.update)(value)
                else:
                    vars(owner)[name] = value

    def unsaved(self, model: torch.nn.Module, saves_itself: str) -> list[str]:
        """The owners that hold a network of their own, such as an average, and have no method to save it."""
        return [
            type(owner).__name__
            for owner in self.owners.values()
            if not isinstance(owner, torch.nn.Module) and saves_itself not in vars(type(owner))
            if any(
                isinstance(value, torch.nn.Module) and value is not model and value.state_dict()
                for value in getattr(owner, "__dict__", {}).values()
            )
        ]
