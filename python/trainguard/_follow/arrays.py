"""The kinds of tensors, arrays and random generators.

A tensor or an array is a view, and the memory under it is an object of its own, so views stay views.
"""

from __future__ import annotations

import ctypes
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import torch

from trainguard._core import ffi
from trainguard._follow import kinds
from trainguard._follow.kinds import Kind, Lost, Parts, Values
from trainguard._snapshot import frozen
from trainguard._state import randomness, states

HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


class Block(Kind):
    """Memory, whose bytes go into the snapshot beside the graph."""

    is_volatile = True

    def bytes_of(self, value: Any) -> torch.Tensor:
        raise NotImplementedError

    def checksum(self, value: Any) -> int:
        return frozen.digest(self.bytes_of(value))

    def fill(self, value: Any, saved: torch.Tensor) -> bool:
        """Return whether it was otherwise, if it is on the host."""
        target, source = self.bytes_of(value), STORAGE.bytes_of(saved.untyped_storage())
        if target.is_cpu and target.shape == source.shape:
            return bool(ffi.tg_job_snapshot_restore(target.data_ptr(), source.data_ptr(), target.numel()))
        target.copy_(source)
        return False


class Storage(Block):
    def read(self, value: Any) -> Parts:
        return (value.nbytes(), value.device), (), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(self.read(value)[0] == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return torch.empty(data[0], dtype=torch.uint8, device=data[1]).untyped_storage()

    def bytes_of(self, value: Any) -> torch.Tensor:
        return frozen.bytes_of(value)


class Tensor(Kind):
    is_volatile = True
    #: Called if a backward pass comes to a tensor whose graph we could not keep.
    on_lost_graph: ClassVar[Callable[[object], object]] = lambda gradient: None

    def read(self, value: Any) -> Parts:
        is_leaf = value.is_leaf
        data = (
            value.dtype,
            value.storage_offset(),
            value.shape,
            value.stride(),
            value.requires_grad,
            is_leaf,
        )
        parts = [value.untyped_storage(), value.grad if is_leaf else None, value.__dict__ or None]
        if is_leaf and data[4]:
            parts += [getattr(value, name, None) or None for name in HOOKS]
        return data, parts, None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(
            value.is_leaf == data[5] and value.dtype == data[0] and (data[5] or value.shape == data[2])
        )

    @staticmethod
    def view(storage: Any, data: Any) -> torch.Tensor:
        return torch.empty(0, dtype=data[0], device=storage.device).set_(storage, *data[1:4])

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        view = self.view(values(0)[0], data)
        if data[5]:
            return view if kind() is torch.Tensor else torch.Tensor._make_subclass(kind(), view)
        with torch.enable_grad():
            alarm = torch.zeros((), dtype=view.dtype, device=view.device, requires_grad=True)
            alarm.register_hook(Tensor.on_lost_graph)
            made = alarm + 0
        made.data = view
        return made

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        now, (storage, gradient, attributes, *hooks) = self.read(value)[0], values
        if now[:4] != data[:4] or value.untyped_storage()._cdata != storage._cdata:
            if value.device != storage.device:
                raise Lost
            value.data = self.view(storage, data)
        if data[5]:
            value.requires_grad, value.grad = data[4], gradient
        if (value.__dict__ or None) is not attributes:
            value.__dict__ = {} if attributes is None else attributes
        for name, table in zip(HOOKS, hooks):
            if (held := getattr(value, name, None)) and table is None:
                held.clear()
            elif table is not None and held is not table:
                setattr(value, name, table)


class Wrapper(Kind):
    """A tensor of a class that keeps its numbers in other tensors, as a sharded or a quantized one does."""

    is_volatile = True

    def read(self, value: Any) -> Parts:
        names = value.__tensor_flatten__()[0]
        return names, [value.grad if value.is_leaf else None, *(getattr(value, each) for each in names)], None

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        if value.is_leaf:
            value.grad = values[0]
        for name, inner in zip(data, values[1:]):
            setattr(value, name, inner)


class Scripted(Kind):
    """The native half of a TorchScript module."""

    is_volatile = True

    def read(self, value: Any) -> Parts:
        concrete: Any = torch._C.ConcreteModuleType.from_jit_type(value._type())
        names = list(concrete.get_attributes())
        return None, [value.getattr(name) for name in names], names

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        for name, member in zip(keys or (), values):
            value.setattr(name, member)


def tensor_under(array: Any) -> Any:
    while not (array is None or isinstance(array, torch.Tensor)):
        array = getattr(array, "base", None)
    return array


def owner(array: Any) -> Any:
    """Return the array or the tensor's storage whose memory this array is a view of, if there is one."""
    if (tensor := tensor_under(array)) is not None:
        return tensor.untyped_storage()
    base = array.base
    return base if isinstance(base, sys.modules["numpy"].ndarray) and base.flags.forc else None


def _address(memory: Any) -> int:
    return int(memory.data_ptr() if type(memory) is torch.UntypedStorage else memory.ctypes.data)


def overlap(blocks: Iterable[Any]) -> bool:
    """Whether any two of these storages and arrays share memory."""
    spans = sorted(
        (_address(each), each.nbytes() if type(each) is torch.UntypedStorage else each.nbytes)
        for each in blocks
    )
    return any(start + size > later for (start, size), (later, _) in zip(spans, spans[1:]))


class Array(Block):
    """An array that has its memory to itself, in one piece."""

    def read(self, value: Any) -> Parts:
        return (value.nbytes, value.dtype, value.shape, value.strides), (), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(self.read(value)[0] == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return kind()(data[2], data[1], strides=data[3] if data[0] else None)

    def bytes_of(self, value: Any) -> torch.Tensor:
        if not value.nbytes:
            return torch.empty(0, dtype=torch.uint8)
        memory: Any = (ctypes.c_char * value.nbytes).from_address(_address(value))
        memory.array = value
        return torch.frombuffer(memory, dtype=torch.uint8)


class SmallArray(Kind):
    """Its bytes go into the graph, which is quicker than a block. So do those of an array in pieces."""

    is_volatile = True

    def read(self, value: Any) -> Parts:
        order = "F" if value.flags.fnc else "C"
        return (value.dtype, value.shape, order, value.tobytes(order)), (), None

    def fits(self, value: Any, data: Any) -> bool:
        now = self.read(value)[0]
        return bool(now == data or (now[:3] == data[:3] and value.flags.writeable))

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return kind()(data[1], data[0], order=data[2])

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        value[...] = type(value)(data[1], data[0], data[3], order=data[2])


class View(Kind):
    is_volatile, is_mutable = True, False

    def read(self, value: Any) -> Parts:
        memory = owner(value)
        return (value.dtype, value.shape, _address(value) - _address(memory), value.strides), (memory,), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        memory = values()[0]
        memory = STORAGE.bytes_of(memory).numpy() if type(memory) is torch.UntypedStorage else memory
        return sys.modules["numpy"].ndarray.__new__(kind(), data[1], data[0], memory, *data[2:])


class Objects(Kind):
    is_volatile = True

    def read(self, value: Any) -> Parts:
        return value.shape, list(value.flat), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(value.shape == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return kind()(data, object)

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        for place, member in zip(sys.modules["numpy"].ndindex(*data), values):
            value[place] = member


class Mapped(Kind):
    """An array that reads a file."""

    is_mutable = False

    def read(self, value: Any) -> Parts:
        order = "F" if value.flags.fnc else "C"
        return (str(value.filename), value.dtype, "r", value.offset, value.shape, order), (), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return kind()(*data)


class Random(Kind):
    """Its data is how to make one, and its state."""

    is_volatile = True

    def read(self, value: Any) -> Parts:
        if isinstance(value, torch.Generator):
            return (value.device, states.as_bytes(value.get_state())), (), None
        if isinstance(value, random.Random):
            return (None, random.Random.getstate(value)), (), None
        bits = getattr(value, "bit_generator", None) or getattr(value, "_bit_generator", value)
        state = bits.state if bits is value else randomness.get_one(value)
        return (kinds.name_of(type(bits)), pickle.dumps(state)), (), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(self.read(value)[0][0] == data[0])

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        if not isinstance(data[0], tuple):
            return kind()(data[0]) if data[0] else random.Random.__new__(kind())
        bits = kinds.find(data[0])(0)
        return bits if type(bits) is kind() else kind()(bits)

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        if isinstance(value, torch.Generator):
            value.set_state(states.as_tensor(data[1]))
        elif isinstance(value, random.Random):
            random.Random.setstate(value, data[1])
        elif hasattr(value, "random_raw"):
            value.state = pickle.loads(data[1])
        else:
            randomness.set_one(value, pickle.loads(data[1]))


STORAGE, TENSOR, WRAPPER, SCRIPTED, RANDOM = Storage(), Tensor(), Wrapper(), Scripted(), Random()
ARRAY, SMALL_ARRAY, VIEW, OBJECTS, MAPPED = Array(), SmallArray(), View(), Objects(), Mapped()
