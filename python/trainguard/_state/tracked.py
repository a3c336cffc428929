"""The objects and variables that a script gives to `Run`: their state, and how it is put back."""

from __future__ import annotations

import collections
import inspect
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from trainguard._state import groups, placement, randomness, states
from trainguard._state.states import State

_IN_PLACE = "state of"  # the key that tells an object's state from a value
_MEASURED = "measured as"  # and a small tensor that is kept by value, and may rightly hold NaNs
_DEEPEST = 4
_SEQUENCES = (list, collections.deque)


def has_state_dict(value: object) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def _is_leaf(value: object) -> bool:
    kinds = (torch.Tensor, io.IOBase, set)
    return (
        states.is_array(value)
        or isinstance(value, kinds)
        or has_state_dict(value)
        or randomness.is_generator(value)
    )


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, (tuple, *_SEQUENCES)):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    # An object's functions are its code, and seldom pickle.
    return (
        (name, member) for name, member in vars(value).items() if _is_leaf(member) or not callable(member)
    )


def _is_copied_in(saved: object) -> bool:
    """Whether this is the state of a module, an optimizer or a tensor, which takes it from the host."""
    if type(saved) is not dict or _IN_PLACE not in saved:
        return False
    return "modes" in saved or "gradient" in saved or states.is_optimizers(saved.get("state_dict"))


class Kept:
    """What `Run` is made with is restored in place. Whatever the script adds later is kept by value."""

    def __init__(self, parts: Sequence[object], variables: dict[str, Any]) -> None:
        self.parts, self.variables = parts, variables
        self.held: dict[int, Any] = {}
        self.spent = states.NONE_SPENT
        self.listed: dict[int, states.Parts] = {}  # of each module, during `get`
        for number, part in enumerate(parts, 1):
            if not self.hold(part, may_be_object=True):
                raise TypeError(
                    f"trainguard.Run cannot restore argument {number} ({type(part).__name__}) in place. Give "
                    "it a name, as in Run(model, best=0.0), and use run.best"
                )
        for value in variables.values():
            self.hold(value, may_be_object=True)

    def hold(self, value: Any, may_be_object: bool = False, depth: int = 0) -> bool:
        is_container = isinstance(value, (dict, tuple, *_SEQUENCES)) or (
            may_be_object and hasattr(value, "__dict__")
        )
        if id(value) in self.held or _is_leaf(value):
            self.held[id(value)] = value
        elif is_container and depth < _DEEPEST:
            inner = [self.hold(member, depth=depth + 1) for _, member in _members(value)]
            if any(inner) or not isinstance(value, tuple):
                self.held[id(value)] = value
        return id(value) in self.held

    def keeps(self, value: object) -> bool:
        """Whether the value is restored in place, or is the `Run` itself."""
        loop = self.variables.get("_loop")
        return id(value) in self.held or inspect.getattr_static(value, "_loop", self) is loop

    def of_type(self, kind: Any) -> Iterator[Any]:
        return (value for value in self.held.values() if isinstance(value, kind))

    def parts_of(self, module: torch.nn.Module) -> states.Parts:
        return self.listed.get(id(module)) or states.Parts(module)

    def loose_weights(self) -> list[torch.Tensor]:
        """List the weights that an optimizer trains, but that are in no module that we were given."""
        known = {key for each in self.of_type(torch.nn.Module) for key in self.parts_of(each).weights}
        held = (group for each in self.of_type(torch.optim.Optimizer) for group in each.param_groups)
        return [weight for group in held for weight in group["params"] if id(weight) not in known]

    def trained(self) -> tuple[groups.Weights, Iterator[Any], Iterator[Any]]:
        """Return the weights of all modules, the optimizers and the schedulers."""
        modules = enumerate(self.of_type(torch.nn.Module))
        weights = {
            key: (f"{at}.{name}", weight)
            for at, module in modules
            for key, (name, weight) in self.parts_of(module).weights.items()
        }
        return weights, self.of_type(torch.optim.Optimizer), self.of_type(torch.optim.lr_scheduler.LambdaLR)

    def covered(self) -> set[int]:
        """Return the ids of the tensors whose numbers are in the state."""
        tensors = *self.of_type(torch.Tensor), *self.loose_weights()
        return {*map(id, tensors), *states.saved_ids(self.of_type(torch.nn.Module))}

    def size(self) -> int:
        """Count the bytes of the weights and of the optimizers' state, which are most of the whole."""
        weights = [weight for module in self.of_type(torch.nn.Module) for weight in module.parameters()]
        optimizers = sum(map(states.optimizer_size, self.of_type(torch.optim.Optimizer)))
        return states.size([*weights, *self.of_type(torch.Tensor), *self.loose_weights()]) + optimizers

    def own_variables(self) -> State:
        return {name: value for name, value in self.variables.items() if name != "_loop"}

    def get(self, spent: states.Spent = states.NONE_SPENT) -> State:
        self.spent = spent
        self.listed = {id(each): states.Parts(each) for each in self.of_type(torch.nn.Module)}
        try:
            return {
                "parts": [self.get_one(part) for part in self.parts],
                "variables": {name: self.get_one(value) for name, value in self.own_variables().items()},
                "weights": [self.read(weight) for weight in self.loose_weights()],
                "groups": groups.get(*self.trained()),
            }
        finally:
            self.listed = {}

    def set(self, state: State) -> None:
        """The script gets a copy, since `state` may be set a second time."""
        if len(state["parts"]) != len(self.parts):
            raise ValueError(f"Run now has {len(self.parts)} unnamed arguments, not {len(state['parts'])}")
        parts, variables = placement.placed((state["parts"], state["variables"]), _is_copied_in)
        for part, saved in zip(self.parts, parts):
            self.set_one(part, saved)
        for name, saved in variables.items():
            self.variables[name] = self.set_one(self.variables.get(name), saved)
        for weight, saved in zip(self.loose_weights(), state["weights"]):
            self.write(weight, saved)

    def get_one(self, value: Any) -> Any:
        if id(value) in self.held:
            return {_IN_PLACE: type(value).__name__, **self.read(value)}
        if type(value) is torch.Tensor and not (value.is_leaf and value.requires_grad):
            return {_MEASURED: states.as_bits(value)}
        return value

    def set_one(self, current: Any, saved: Any) -> Any:
        """Restore one value, and return what the script should now hold."""
        if type(saved) is dict and _MEASURED in saved:
            return states.from_bits(saved[_MEASURED])
        if type(saved) is not dict or _IN_PLACE not in saved:
            return saved
        if saved[_IN_PLACE] != type(current).__name__:
            raise TypeError(f"Run had a {saved[_IN_PLACE]} where it now has a {type(current).__name__}")
        self.write(current, saved)
        return current

    def read(self, value: Any) -> State:
        if isinstance(value, torch.nn.Module):
            gradients, modes = self.parts_of(value).gradients(self.spent), self.parts_of(value).modes()
            return {"state_dict": value.state_dict(), "gradients": gradients, "modes": modes}
        if has_state_dict(value):
            return {"state_dict": value.state_dict()}
        if isinstance(value, torch.Tensor):
            gradient = states.get_gradient(value, self.spent) if value.is_leaf else None
            return {"value": value.detach(), "gradient": gradient}
        if randomness.is_generator(value):
            return {"value": randomness.get_one(value)}
        if isinstance(value, io.IOBase):
            value.flush()
            return {"size": os.fstat(value.fileno()).st_size}
        if _is_leaf(value):
            return {"value": value}
        held, tensor = self.held, torch.Tensor  # a history may be long, so this loop is kept tight
        if isinstance(value, (tuple, *_SEQUENCES)):
            members = [self.get_one(one) if id(one) in held or type(one) is tensor else one for one in value]
            return {"members": members}
        return {"members": {name: self.get_one(member) for name, member in _members(value)}}

    def write(self, value: Any, saved: State) -> None:
        if states.is_optimizers(saved.get("state_dict")):
            states.load_optimizer(value, saved["state_dict"])
        elif "state_dict" in saved:
            value.load_state_dict(saved["state_dict"])
            if "modes" in saved:
                states.set_gradients(value, saved["gradients"])
                states.set_modes(value, saved["modes"])
        elif isinstance(value, torch.Tensor):
            value.detach().copy_(saved["value"])
            states.set_gradient(value, saved["gradient"])
        elif randomness.is_generator(value):
            randomness.set_one(value, saved["value"])
        elif "size" in saved:
            value.flush()
            if os.fstat(value.fileno()).st_size < saved["size"]:
                raise OSError(f"{value.name} has lost some of the {saved['size']} bytes that it had")
            value.truncate(saved["size"])
            value.seek(0, os.SEEK_END)
        elif isinstance(value, set):
            states.refill(value, saved["value"])
        elif "value" in saved:
            value[...] = saved["value"]
        else:
            self.write_members(value, saved["members"])

    def write_members(self, value: Any, members: Any) -> None:
        before = dict(_members(value))
        restored = {name: self.set_one(before.get(name), member) for name, member in _members(members)}
        if isinstance(value, _SEQUENCES):
            states.refill(value, restored.values())
        elif isinstance(value, dict):
            states.refill(value, restored)
        elif not isinstance(value, tuple):
            vars(value).update(restored)
