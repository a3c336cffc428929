"""Capture and restore random generators: the global ones, and those that an object holds.

This works without the supervisor. A state is plain data and tensors, which `torch.load` opens by default.
"""

from __future__ import annotations

import collections
import functools
import importlib
import itertools
import random
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

State = dict[str, Any]
Generators = Mapping[str, Any]

_NONE: Generators = types.MappingProxyType({})
# A data set may hold millions of objects. Its generators are near the top, among the transforms.
_MOST_OBJECTS, _MOST_MEMBERS = 2000, 64
_BARREN = (str, bytes, int, float, type(None), type, types.ModuleType, torch.Tensor)


def is_generator(value: object) -> bool:
    return is_generator_class(type(value))


def is_generator_class(kind: type) -> bool:
    if kind.__module__.startswith("numpy.random"):
        return kind.__name__ in ("Generator", "RandomState")
    return kind is random.Random or kind is torch.Generator


def _members(value: Any) -> Iterable[tuple[object, object]]:
    kind = type(value)
    if kind in (list, tuple):
        return enumerate(value)
    if kind in (dict, collections.OrderedDict):
        return dict.items(value)
    if kind is types.MethodType:
        return [("self", value.__self__)]
    if kind is functools.partial:
        return [("func", value.func), ("args", value.args), ("keywords", value.keywords)]
    try:
        attributes: dict[object, object] = object.__getattribute__(value, "__dict__")  # runs none of its code
        return attributes.items()
    except AttributeError:
        return ()


def find(owner: object) -> dict[str, Any]:
    """The generators among an object's attributes, and theirs, each named by the way to it."""
    found, seen, waiting = {}, {id(owner)}, collections.deque([("", owner)])
    while waiting:
        path, value = waiting.popleft()
        if is_generator(value):
            found[path] = value
            continue
        for name, member in itertools.islice(_members(value), _MOST_MEMBERS):
            if len(seen) < _MOST_OBJECTS and id(member) not in seen and not issubclass(type(member), _BARREN):
                seen.add(id(member))
                waiting.append((f"{path}.{name}", member))
    return found


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def get_one(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return generator.get_state()
    if isinstance(generator, random.Random):
        return generator.getstate()
    if type(generator).__name__ == "Generator":
        return _plain(generator.bit_generator.state)
    return _plain(generator.get_state(legacy=False))


def set_one(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(state.cpu())
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif type(generator).__name__ == "Generator":
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def get_own(generators: Generators) -> State:
    return {name: get_one(generator) for name, generator in generators.items()}


def set_own(states: State, generators: Generators) -> None:
    for name in states.keys() & generators.keys():
        set_one(generators[name], states[name])


def _backends() -> Iterator[tuple[str, Any]]:
    """Yield PyTorch's module for each kind of device that has a generator in every device."""
    for name in ("cuda", "xpu", "mtia", "hpu", torch._C._get_privateuse1_backend_name()):
        backend = vars(torch).get(name)
        if all(hasattr(backend, each) for each in ("is_initialized", "get_rng_state", "set_rng_state")):
            yield name, backend


def capture(generators: Generators = _NONE, devices: bool = True) -> State:
    """Python's, NumPy's, PyTorch's, each GPU's if `devices`, and `generators`. It waits for no device."""
    state = {"python": random.getstate(), "torch": torch.get_rng_state(), "own": get_own(generators)}
    if "numpy.random" in sys.modules:
        state["numpy"] = get_one(sys.modules["numpy.random"])
    for name, backend in _backends() if devices else ():
        if backend.is_initialized():
            state[name] = [backend.get_rng_state(device) for device in range(backend.device_count())]
    if devices and torch.backends.mps.is_available():
        state["mps"] = torch.mps.get_rng_state()
    return state


def restore(state: State, generators: Generators = _NONE) -> None:
    random.setstate(state["python"])
    torch.set_rng_state(state["torch"].cpu())
    set_own(state.get("own", {}), generators)  # the first sidecars have none
    if "numpy" in state:
        set_one(importlib.import_module("numpy.random"), state["numpy"])
    for name, backend in _backends():
        for device, saved in zip(range(backend.device_count()), state[name]) if name in state else ():
            # Setting even the same state makes cuDNN draw a new seed for the dropout in its RNNs.
            if not (backend.is_initialized() and backend.get_rng_state(device).equal(saved.cpu())):
                backend.set_rng_state(saved.cpu(), device)
    if "mps" in state:
        torch.mps.set_rng_state(state["mps"].cpu())


def doubts(model: torch.nn.Module) -> list[str]:
    """Name the random state of a model's that nobody can read."""
    return [
        f"on a GPU, the dropout inside {type(layer).__name__} starts its random numbers afresh"
        for layer in model.modules()
        if isinstance(layer, torch.nn.RNNBase) and layer.dropout and layer.num_layers > 1
        if torch.backends.cudnn.enabled and not all(weight.is_cpu for weight in layer.parameters())
    ]
