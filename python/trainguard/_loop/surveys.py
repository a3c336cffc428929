"""A survey of the objects that a script's variables lead to, by which a second one tells what has changed.

It goes through containers, models, data sets and the script's own objects, modules and closures, and holds
none of them alive. A library's object is looked at only if it has a `state_dict` or the loop names it. Each
object is named by the path to it, which leads to its twin at the same point of a later attempt.
"""

from __future__ import annotations

import collections
import contextlib
import io
import operator
import pickle
import sys
import types
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import data

from trainguard._core import paths
from trainguard._source import frames, site
from trainguard._state import loader_position, randomness, states
from trainguard._state.tracked import Kept, has_state_dict

Path = tuple[Any, ...]

CONTAINERS = (dict, list, set, collections.deque)
_MOST_OBJECTS = 50_000
_MOST_MEMBERS = 256  # of a container that is entered; a longer one is only compared
_MOST_COMPARED = 1 << 22  # members of a container, or numbers of an array; of more we take a sample
_MOST_OF_A_TENSOR = 1 << 16  # a generator's state is within this
_RECORDS = ("argparse", "types")  # the modules whose objects are mere namespaces
_PARTS = {"training", "_modules", "_parameters", "_buffers"}
_OF_STOCK_LAYERS = _PARTS | {"p", "momentum"}  # scripts schedule dropout and normalization
_HOOKS = set(vars(torch.nn.Module())) - _PARTS


class Globals:
    """A module's variables, which are assigned one by one and never refilled."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names


def is_loader(value: object) -> bool:
    return issubclass(type(value), data.DataLoader) or loader_position.is_prepared(value)


def _is_ours(value: object) -> bool:
    return str(type(value).__module__).startswith("trainguard.")


def _attributes(value: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))  # runs none of its code
    except AttributeError:
        names = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _sample(value: Any) -> object:
    """Writing through `.data` or to an array counts no version."""
    with contextlib.suppress(Exception):  # sparse, lazy or sharded tensors
        if states.is_array(value) and value.flags.writeable:
            numbers = value if value.size <= _MOST_COMPARED else value.flat[:: value.size // 1024 | 1]
            return value.shape, zlib.crc32(numbers.tobytes())
        if type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_contiguous():
            if value.is_cpu and value.numel() <= _MOST_OF_A_TENSOR:
                return zlib.crc32(states.as_bytes(value))
            return repr(value.detach().view(-1)[:: value.numel() // 16 + 1].tolist())
    return None


class _Digester(pickle.Pickler):
    """A pickler whose output changes when a library's object does. It copies no tensors."""

    objects = 0

    def persistent_id(self, value: Any) -> object:
        self.objects += 1
        if self.objects > _MOST_OBJECTS:
            raise OverflowError
        if _is_ours(value):
            return "ours"
        if isinstance(value, torch.Tensor):
            return repr((states.revision(value)[1], _sample(value)))
        return repr(_sample(value)) if states.is_array(value) else None


def _digest(value: object) -> int:
    file = io.BytesIO()
    with contextlib.suppress(Exception):  # writers and progress bars hold locks, and no state of the training
        _Digester(file).dump(value)
        return zlib.crc32(file.getbuffer())
    return 0


class Survey:
    """Make the survey while the frame `reader` is at the head of its loop."""

    def __init__(self, kept: Kept, reader: types.FrameType) -> None:
        self.kept, self.reader, self.site = kept, reader.f_code, site.of(reader)
        self.package = str(reader.f_globals.get("__name__")).partition(".")[0]  # which may be installed
        self.references: dict[int, object] = {}
        scope = {**reader.f_globals, **frames.variables(reader)}
        self.named = {id(frames.look_up(name, scope)[-1]) for name in self.site.mentions}
        self.covered = kept.covered()
        self.accelerators: list[Any] = []
        self.lasting_loaders: list[weakref.ref[Any]] = []  # those with persistent workers
        self.own_root = (
            f"{self.reader.co_name}()"
            if frames.is_function(reader)
            else str(reader.f_globals.get("__name__"))
        )
        self.first: dict[object, tuple[Path, object]] = {}  # by each object's mark, with its signature
        for path, value, members in self.walk(again=False):
            self.first[self.mark(value)] = path, self.signature(value, members)
            if states.is_accelerator(value):
                self.accelerators.append(value)
            elif is_loader(value) and value.persistent_workers:
                self.lasting_loaders.append(weakref.ref(value))

    def roots(self) -> dict[str, Any]:
        """Return the script's frames and their modules by name, innermost first."""
        found: dict[str, Any] = {}
        for frame in reversed(frames.stack(self.reader)):
            name = f"{frame.f_code.co_name}()"
            while name in found:
                name += "'"
            if frames.is_function(frame):
                found[name] = frame
            found.setdefault(str(frame.f_globals.get("__name__")), Globals(frame.f_globals))
        return found

    def mark(self, value: Any, depth: int = 0) -> object:
        """Return a mark that is equal for the same object or an equal atom. No dead object's mark returns."""
        if states.is_atom(value):
            return type(value), value if value == value else "NaN"
        if type(value) is tuple and depth < 3 and len(value) <= _MOST_MEMBERS:
            return tuple(self.mark(member, depth + 1) for member in value)
        if type(value) is Globals:
            return Globals, id(value.names)
        if issubclass(type(value), torch.Tensor) and not _may_refer_to(value):
            return id(value), type(value)
        try:
            reference = weakref.ref(value)
        except TypeError:
            return id(value), type(value)
        self.references[id(reference)] = reference
        return id(reference)

    def is_scripts(self, module: object) -> bool:
        name = str(module)
        path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        return name.partition(".")[0] in ("__main__", self.package) or bool(path and paths.is_script(path))

    def members(self, value: Any) -> dict[Any, Any]:
        """Return the objects that the survey visits next, each under its key or its attribute's name."""
        kind = type(value)
        if kind is types.FrameType:
            return frames.variables(value)
        if kind is Globals:
            return {name: member for name, member in value.names.items() if not name.startswith("__")}
        if issubclass(kind, torch.nn.Module):
            attributes = _attributes(value)
            is_stock = kind.__module__.startswith("torch.")
            names = (name for name in attributes.keys() - _HOOKS if not is_stock or name in _OF_STOCK_LAYERS)
            return {name: attributes[name] for name in sorted(names)}
        if id(value) in self.kept.held:
            return {}
        if issubclass(kind, (dict, list, tuple, collections.deque)):
            pairs = value.items() if issubclass(kind, dict) else enumerate(value)
            return (
                {key: each for key, each in pairs if type(key) in (int, str)}
                if len(value) <= _MOST_MEMBERS
                else {}
            )
        return self.inner_members(value)

    def inner_members(self, value: Any) -> dict[Any, Any]:
        kind = type(value)
        if kind is types.FunctionType and self.is_scripts(value.__module__):
            return {
                "__globals__": Globals(value.__globals__),
                "__closure__": value.__closure__,
                **vars(value),
            }
        if kind is types.CellType:
            with contextlib.suppress(ValueError):  # it is empty
                return {"cell_contents": value.cell_contents}
        if kind is types.MethodType:
            return {"__self__": value.__self__}
        if issubclass(kind, types.ModuleType):
            names = object.__getattribute__(value, "__dict__")
            return {"__dict__": Globals(names)} if self.is_scripts(names.get("__name__")) else {}
        if issubclass(kind, type):
            own = vars(value) if self.is_scripts(value.__module__) else {}
            return {name: member for name, member in own.items() if not name.startswith(("__", "_abc_"))}
        if is_loader(value):
            return {
                name: getattr(value, name) for name in ("dataset", "sampler", "batch_sampler", "collate_fn")
            }
        if states.is_accelerator(value):
            return {"step": value.step, "scaler": value.scaler}
        return {**_attributes(value), "__class__": kind} if self.is_open(kind) else {}

    def is_open(self, kind: type) -> bool:
        """Whether such an object is no more than its attributes."""
        if issubclass(kind, (torch.Tensor, torch.optim.Optimizer, io.IOBase)):
            return False
        is_data = data.Dataset in kind.__mro__ or data.Sampler in kind.__mro__
        return is_data or kind.__module__ in _RECORDS or self.is_scripts(kind.__module__)

    def walk(self, again: bool) -> Iterator[tuple[Path, Any, dict[Any, Any]]]:
        """Visit the nearest objects first. The second survey keeps to the objects of the first."""
        waiting: collections.deque[tuple[Path, Any]] = collections.deque(
            ((name,), root) for name, root in self.roots().items()
        )
        seen: set[object] = set()
        while waiting and len(seen) < _MOST_OBJECTS:
            path, value = waiting.popleft()
            mark = self.mark(value)
            if mark not in seen and (not again or mark in self.first):
                seen.add(mark)
                members = self.members(value)
                waiting += (((*path, key), each) for key, each in members.items() if not states.is_atom(each))
                yield path, value, members

    def signature(self, value: Any, members: dict[Any, Any]) -> object:
        """Return a value that changes with the object. For an object with attributes, it is a dict of
        marks."""
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            return value.requires_grad, id(value) in self.covered or (states.revision(value), _sample(value))
        if issubclass(kind, tuple) or (id(value) in self.kept.held and not issubclass(kind, torch.nn.Module)):
            return None
        if issubclass(kind, CONTAINERS):
            return self.container_signature(value)
        if states.is_array(value):
            return _sample(value)
        if randomness.is_generator(value):
            return _digest(randomness.get_one(value))
        if is_loader(value):
            return _digest(loader_position.follow(value).progress())
        if members or kind in (types.FrameType, types.CellType, Globals) or self.is_open(kind):
            return {name: self.mark(member) for name, member in members.items()}
        if has_state_dict(value):
            with contextlib.suppress(Exception):
                return _digest(value.state_dict())
        if hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
            return self.iterator_signature(value)
        is_code = issubclass(kind, (type, types.ModuleType, types.FunctionType))
        return _digest(value) if id(value) in self.named and not is_code else None

    def container_signature(self, value: Any) -> object:
        parts = (value, value.values()) if isinstance(value, dict) else (value,)
        if len(value) <= _MOST_MEMBERS:
            return [[self.mark(member) for member in part] for part in parts]
        samples = [tuple(part)[:: len(value) // _MOST_COMPARED + 1] for part in parts]
        try:
            return len(value), hash(tuple(samples))
        except TypeError:
            return len(value), [hash(tuple(map(id, sample))) for sample in samples]

    def iterator_signature(self, value: Any) -> object:
        """An iterator that the loop names is taken to have moved. Any other is judged by its visible
        state."""
        if id(value) in self.named:
            return object()
        frame = value.gi_frame if type(value) is types.GeneratorType else None
        inner = frame and (frame.f_lasti, [self.mark(each) for each in frames.variables(frame).values()])
        left = operator.length_hint(value) if type(value).__module__ == "builtins" else None
        return inner, left, _attributes(value).get("_num_yielded")

    def changed(self) -> Iterator[tuple[Path, Any, dict[Any, Any] | None]]:
        """Each object that has changed since, with the attributes that are new if it has changed in those."""
        for _, value, members in self.walk(again=True):
            path, before = self.first[self.mark(value)]
            now = self.signature(value, members)
            if isinstance(now, dict) and now != before:
                marks = before if isinstance(before, dict) else {}
                yield (
                    path,
                    value,
                    {name: each for name, each in members.items() if marks.get(name) != now[name]},
                )
            elif now != before:
                yield path, value, None

    def path_to(self, value: object) -> Path | None:
        """Return None for an object that the first survey did not meet."""
        return self.first.get(self.mark(value), (None,))[0]

    def find(self, path: Path) -> Any:
        """Return the object at the path, or raise KeyError if the path now leads nowhere."""
        value = self.roots()[path[0]]
        for key in path[1:]:
            value = self.members(value)[key]
        return value


def _may_refer_to(tensor: torch.Tensor) -> bool:
    """PyTorch refuses to swap a tensor that has a weak reference, as it does to move some models."""
    swaps = getattr(torch.__future__, "get_swap_module_params_on_conversion", bool)()
    return type(tensor) is torch.Tensor and not swaps
