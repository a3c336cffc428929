"""The parts of a training's state that no `state_dict` has, and the version of all that we store."""

from __future__ import annotations

import collections
import ctypes
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from trainguard._state import placement, randomness

VERSION = 1
State = dict[str, Any]
#: By the id of each weight whose gradient nothing will use: whether the script zeroes that in place.
Spent = Mapping[int, bool]
NONE_SPENT: Spent = types.MappingProxyType({})

ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes])
#: Classes of these names keep a network's weights where we cannot put them back.
SHARDING = {"FullyShardedDataParallel", "DeepSpeedEngine"}

_CONTAINERS = {list, tuple, set, frozenset, dict, collections.deque, collections.Counter}
_CONTAINERS |= {collections.OrderedDict, collections.defaultdict}
_SECRET_NAME = re.compile(r"(?:token|secret|passw(?:or)?d|api_?key|access_?key)$", re.IGNORECASE)
_SECRET = re.compile(r"[^\s<>\[\]]{8,}")
_BITS = "trainguard bits"
_ZEROS = "zeros"  # in the place of a gradient
_LARGEST_MEASUREMENT = 1 << 16  # numbers
_INTEGERS = {
    torch.float16: torch.int16,
    torch.bfloat16: torch.int16,
    torch.float32: torch.int32,
    torch.float64: torch.int64,
}


class NotAtRest(Exception):
    """A state could not be put back as it is now, but will soon have moved on. One snapshot is skipped."""


def checked(state: State) -> State:
    if state["version"] != VERSION:
        raise ValueError("it is from a newer trainguard")
    return state


def load(path: str | os.PathLike[str], device: Any = None) -> State:
    return checked(placement.load(path, device))


def as_tensor(content: bytes) -> torch.Tensor:
    """PyTorch and a snapshot copy a tensor far faster than they pickle bytes."""
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def as_bytes(content: torch.Tensor) -> bytes:
    content = content.cpu()
    return ctypes.string_at(content.data_ptr(), size([content]))


def is_atom(value: object) -> bool:
    kind = type(value)
    return kind in ATOMS or (kind.__module__ == "numpy" and isinstance(value, sys.modules["numpy"].generic))


def is_array(value: object) -> bool:
    return type(value).__module__ == "numpy" and type(value).__name__ == "ndarray"


def is_findable(definition: Any) -> bool:
    """Whether a pickle can name the class or function."""
    return getattr(sys.modules.get(definition.__module__), definition.__qualname__, None) is definition


def is_container(value: object) -> bool:
    kind = type(value)
    return kind in _CONTAINERS or (issubclass(kind, tuple) and hasattr(kind, "_make") and is_findable(kind))


def is_secret(name: object, value: object) -> bool:
    return bool(
        type(value) is str and type(name) is str and _SECRET_NAME.search(name) and _SECRET.fullmatch(value)
    )


def is_accelerator(value: object) -> bool:
    """Whether this is Accelerate's Accelerator, which counts the batches of a step."""
    return type(value).__name__ == "Accelerator" and type(value).__module__.startswith("accelerate.")


def by_itself(tensor: torch.Tensor) -> torch.Tensor:
    """Return the tensor without its graph, and without the data set that it may be a slice of."""
    if type(tensor) is not torch.Tensor or (tensor.is_leaf and tensor.requires_grad):
        return tensor
    return tensor.detach() if tensor._base is None else tensor.detach().clone()


def get_random(generators: Iterable[torch.Generator] = (), devices: bool = True) -> State:
    return {**randomness.capture(devices=devices), "generators": [each.get_state() for each in generators]}


def set_random(state: State, generators: Iterable[torch.Generator] = ()) -> None:
    randomness.restore(state)
    for generator, saved in zip(generators, state["generators"]):
        generator.set_state(saved.cpu())


class Parts:
    """A model's layers and weights, with their names. `named_parameters` would hash each twice in Python."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.layers = list(model.named_modules())
        self.weights: dict[int, tuple[str, Any]] = {}  # by their ids
        if type(model).named_parameters is not torch.nn.Module.named_parameters:
            self.weights = {id(weight): (name, weight) for name, weight in model.named_parameters()}
            return
        for prefix, layer in self.layers:
            for name, weight in layer._parameters.items():
                if weight is not None and id(weight) not in self.weights:
                    self.weights[id(weight)] = f"{prefix}.{name}" if prefix else name, weight

    def gradients(self, spent: Spent) -> State:
        """A weight whose gradient is about to be dropped gets None."""
        weights = self.weights.values()
        return {name: get_gradient(weight, spent) for name, weight in weights if weight.grad is not None}

    def modes(self) -> State:
        """Scripts freeze and thaw layers as they go, and no state_dict says which."""
        return {
            "learning": {name: weight.requires_grad for name, weight in self.weights.values()},
            "training": {name: layer.training for name, layer in self.layers},
        }


def get_gradient(weight: torch.Tensor, spent: Spent) -> torch.Tensor | str | None:
    if id(weight) not in spent or weight.grad is None:
        return weight.grad
    return _ZEROS if spent[id(weight)] else None


def get_gradients(model: torch.nn.Module, spent: Spent = NONE_SPENT) -> State:
    return Parts(model).gradients(spent)


def set_gradient(weight: torch.Tensor, gradient: torch.Tensor | str | None) -> None:
    """A gradient that is there keeps its memory, since a captured graph goes on writing to it."""
    if gradient is None:
        weight.grad = None
    elif isinstance(gradient, str):
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.zero_()
    elif placement.copied_into(weight.grad, gradient) is gradient:
        weight.grad = gradient.to(weight.device, copy=True)


def set_gradients(model: torch.nn.Module, gradients: State) -> None:
    for name, weight in model.named_parameters():
        if gradients.get(name, ...) is not None:
            set_gradient(weight, gradients.get(name))
        elif weight.grad is None and not hasattr(weight, "device_mesh"):  # it is spent, but may be looked at
            weight.grad = weight.new_zeros(()).expand_as(weight)


def is_optimizers(state_dict: object) -> bool:
    return isinstance(state_dict, dict) and {"state", "param_groups"} <= state_dict.keys()


def load_optimizer(optimizer: Any, saved: State) -> None:
    """Load it into the tensors that it has. New ones would double its memory for a moment, and a captured
    graph would go on with the old ones."""
    live = optimizer.state_dict()
    saved = {name: part if name == "state" else placement.placed(part) for name, part in saved.items()}
    saved = placement.copied_into(live, saved)
    optimizer.load_state_dict(saved)
    for group, settings in zip(getattr(optimizer, "param_groups", ()), saved["param_groups"]):
        group.update({name: value for name, value in settings.items() if torch.is_tensor(value)})


def get_modes(model: torch.nn.Module) -> State:
    return Parts(model).modes()


def set_modes(model: torch.nn.Module, modes: State) -> None:
    for name, weight in model.named_parameters():
        weight.requires_grad_(modes["learning"].get(name, weight.requires_grad))
    for name, module in model.named_modules():
        module.training = modes["training"].get(name, module.training)


def get_rates(optimizer: Any) -> list[State]:
    return [{key: group[key] for key in group.keys() - {"params"}} for group in optimizer.param_groups]


def set_rates(optimizer: Any, rates: list[State]) -> None:
    for group, saved in zip(optimizer.param_groups, rates):
        group.update(placement.copied_into(group, placement.placed(saved)))


def saved_ids(models: Iterable[torch.nn.Module]) -> set[int]:
    """Return the ids of the tensors that the models' state_dicts have."""
    tensors: list[object] = []
    for layer in (inner for each in models for inner in each.modules()):
        passing = layer._non_persistent_buffers_set
        tensors += layer._parameters.values()
        tensors += (buffer for name, buffer in layer._buffers.items() if name not in passing)
    return set(map(id, tensors))


def size(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def optimizer_size(optimizer: Any) -> int:
    states = (state for state in optimizer.state.values() if isinstance(state, dict))
    return size(value for state in states for value in state.values() if torch.is_tensor(value))


def revision(tensor: torch.Tensor) -> tuple[int, int]:
    """Return a value that changes when the tensor is replaced or written to."""
    return id(tensor), 0 if tensor.is_inference() else tensor._version


def like(container: Any, members: Any) -> Any:
    """Return a new container of the same kind. For a dict, `members` is a dict."""
    kind = type(container)
    if kind is collections.defaultdict:
        return kind(container.default_factory, members)
    if kind is collections.deque:
        return kind(members, container.maxlen)
    return getattr(kind, "_make", kind)(members)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copy nested containers, and apply `change` to each value in them that is no atom."""
    if not is_container(value) or (type(value) is dict and _BITS in value):
        return change(value)
    if isinstance(value, dict):
        return like(value, {key: _each(item, change) for key, item in value.items()})
    if set(map(type, value)) <= ATOMS:  # a history may be long
        return value
    return like(value, [_each(item, change) for item in value])


def detached(value: Any) -> Any:
    return _each(value, lambda each: by_itself(each) if torch.is_tensor(each) else each)


def _to_bits(value: Any) -> Any:
    if type(value) is not torch.Tensor or value.dtype not in _INTEGERS or value.layout != torch.strided:
        return value
    if value.numel() > _LARGEST_MEASUREMENT or (value.is_leaf and value.requires_grad):
        return value
    # A copy, since torch.save refuses two types in one storage.
    return {_BITS: value.detach().clone().view(_INTEGERS[value.dtype]), "dtype": value.dtype}


def as_bits(measurements: Any) -> Any:
    """Store small tensors as integers, since a NaN in a metric must not be taken for divergence."""
    return _each(measurements, _to_bits)


def from_bits(measurements: Any) -> Any:
    return _each(measurements, lambda each: each[_BITS].view(each["dtype"]) if type(each) is dict else each)


def refill(container: Any, members: Any) -> None:
    """Change a dict, set or sequence in place, since the script may hold it under other names too."""
    container.clear()
    if isinstance(container, dict):
        for name, member in members.items():  # a Counter's update would add
            container[name] = member
    else:
        (container.update if isinstance(container, set) else container.extend)(members)
