"""Which kind an object is of. The burden of proof is ours: what is of no known kind is opaque."""

from __future__ import annotations

import argparse
import datetime
import decimal
import enum
import functools
import io
import logging
import os
import pathlib
import random
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any, Union

import torch
from torch.utils.data import dataloader

from trainguard._core import packages
from trainguard._follow import arrays, bulk, iterators, kinds, slots, workers
from trainguard._follow.kinds import NAMED, OPAQUE, SINK, Kind
from trainguard._state import layouts

Choice = Union[Kind, Callable[[Any], Kind]]

#: Values that are never changed, and that pickle. Text is not here, since it may be long.
ATOMS: set[type] = {type(None), bool, int, float, complex, range, type(...), torch.dtype, torch.device}
_ATOM_BASES = (torch.Size, torch.layout, torch.memory_format, decimal.Decimal, pathlib.PurePath, re.Pattern)
_ATOM_BASES += (datetime.date, datetime.time, datetime.timedelta)  # type: ignore[assignment]

_SINKS = (
    *(logging.Filterer, logging.LoggerAdapter, argparse.ArgumentParser, argparse.Action, type(os.environ)),
    *(type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Semaphore),
    *(weakref.finalize, weakref.ProxyType, weakref.CallableProxyType),
    *(types.CodeType, types.FrameType, types.TracebackType, types.MappingProxyType, types.GenericAlias),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
_SINK_NAMES = {
    *(
        "ScriptFunction",
        "ScriptMethod",
        "UnionType",
        "_tuplegetter",
        "_abc_data",
        "Lock",
        "RLock",
        "ProcessGroup",
        "Stream",
        "Event",
        "TMonitor",
    ),
    *(
        "DisabledSavedTensorsHooks",
        "_RecordFunctionFast",
        "ScriptObject",
        "ConcreteModuleType",
        "CppFunction",
    ),
}
_SMALL_ARRAY = 2048  # bytes
_SHORT = 16  # members of a tuple that is written out in place


class Shared(Kind):
    """A value or an array that multiprocessing keeps in shared memory."""

    is_volatile = True

    def read(self, value: Any) -> kinds.Parts:
        return bytes(value.get_obj()), (), None

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        memoryview(value.get_obj()).cast("B")[:] = data


class Executor(Kind):
    """A pool of threads that have nothing to do."""

    is_volatile = True

    @staticmethod
    def is_idle(pool: Any) -> bool:
        return bool(
            pool._shutdown or (pool._work_queue.empty() and pool._idle_semaphore._value >= len(pool._threads))
        )

    def read(self, value: Any) -> kinds.Parts:
        return value._max_workers, (), None

    def is_alike(self, now: Any, data: Any) -> bool:
        return True

    def build(self, kind: Callable[[], Any], data: Any, values: kinds.Values) -> Any:
        return kind()(data)


SHARED, EXECUTOR = Shared(), Executor()


def _is_named(value: Any) -> bool:
    try:
        return kinds.look_up(NAMED.read(value)[0]) is value
    except AttributeError:
        return False


def _of_function(value: Any) -> Kind:
    module = value.__globals__.get("__name__")
    if packages.is_trusted(value.__module__) and _is_named(value):
        return NAMED
    return SINK if packages.is_sink(module) else kinds.FUNCTION


def _of_builtin(value: Any) -> Kind:
    if _is_named(value):
        return NAMED
    is_bound = not isinstance(getattr(value, "__self__", None), (type(None), types.ModuleType))
    return kinds.METHOD if is_bound else SINK


def _of_cache(value: Any) -> Kind:
    if packages.is_trusted(value.__module__):
        return NAMED if _is_named(value) else SINK
    size = value.cache_info()
    if not packages.is_script(value.__module__):
        return SINK  # a library's results can be had again
    return OPAQUE if size.maxsize is not None and size.currsize else kinds.CACHE


def _of_tensor(value: Any) -> Kind:
    return arrays.TENSOR if layouts.is_dense(value) else SINK if value.is_meta else bulk.PICKLED


def _of_array(value: Any) -> Kind:
    if type(value).__name__ == "memmap" and type(value.base).__name__ == "mmap":
        return OPAQUE if value.flags.writeable else arrays.MAPPED
    if value.dtype.hasobject:
        return arrays.OBJECTS
    if value.size and arrays.owner(value) is not None:
        return arrays.VIEW
    return arrays.ARRAY if value.nbytes > _SMALL_ARRAY and value.flags.forc else arrays.SMALL_ARRAY


def _of_loader_iterator(value: Any) -> Kind:
    if type(value).__module__.startswith("torchdata.") and workers.WORKERS.is_known(value):
        return workers.STATEFUL
    is_known = isinstance(value, dataloader._MultiProcessingDataLoaderIter) and workers.WORKERS.is_known(
        value
    )
    return workers.WORKERS if is_known else OPAQUE


def _of_dict(value: Any) -> Kind:
    return SINK if value is sys.modules or ("__name__" in value and kinds.is_of_module(value)) else kinds.DICT


def _of_torch_or_numpy(kind: Any) -> Choice | None:
    numpy: Any = sys.modules.get("numpy")
    if issubclass(kind, torch.Tensor):
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return arrays.WRAPPER if hasattr(kind, "__tensor_flatten__") else OPAQUE
        return OPAQUE if issubclass(kind, torch.nn.parameter.UninitializedTensorMixin) else _of_tensor
    if issubclass(kind, (torch.Generator, random.Random)):
        return OPAQUE if issubclass(kind, random.SystemRandom) else arrays.RANDOM
    if issubclass(kind, dataloader._BaseDataLoaderIter) and hasattr(kind, "_shutdown_workers"):
        return _of_loader_iterator
    if numpy and kind in (numpy.ndarray, numpy.memmap):
        return _of_array
    if kind.__module__.startswith("numpy.random") and (
        hasattr(kind, "random_raw") or hasattr(kind, "normal")
    ):
        return arrays.RANDOM
    if kind.__module__ == "torch._C" and kind.__name__.endswith("Dict"):  # a view of a TorchScript module
        return SINK
    scripted = getattr(torch._C, "ScriptModule", None)
    return {torch.UntypedStorage: arrays.STORAGE, scripted: arrays.SCRIPTED}.get(kind)


def _of_outside(kind: type) -> Choice:
    if kind is threading.Event:
        return kinds.INSTANCE
    if issubclass(kind, threading.Thread):
        return lambda thread: OPAQUE if thread.is_alive() and thread is not threading.main_thread() else SINK
    if kind.__name__ == "ThreadPoolExecutor":
        return lambda pool: EXECUTOR if Executor.is_idle(pool) else OPAQUE
    if kinds.name_of(kind) == ("concurrent.futures._base", "Future"):
        return lambda future: kinds.INSTANCE if future.done() else OPAQUE
    if kind.__name__ == "Popen":
        return lambda process: OPAQUE if process.returncode is None else SINK
    if kind.__name__ == "CompletedProcess":
        return kinds.INSTANCE
    if kind.__name__.endswith("Context"):
        return SINK
    return SHARED if kind.__name__.startswith("Synchronized") else OPAQUE


def _choose(kind: type) -> Choice:
    modules = [str(each.__module__) for each in kind.__mro__]
    if kind is types.ModuleType:
        return lambda module: NAMED if kinds.is_of_module(vars(module)) else kinds.LOOSE_MODULE
    if issubclass(kind, (type, types.ModuleType, enum.Enum)):
        return NAMED
    if kind in (types.FunctionType, dict):
        return _of_function if kind is types.FunctionType else _of_dict
    if kind is type(functools.cache(len)):
        return _of_cache
    if found := kinds.BY_TYPE.get(kind) or iterators.BY_TYPE.get(kind) or _of_torch_or_numpy(kind):
        return found
    if any(each.__name__ == "tqdm" for each in kind.__mro__) and "tqdm.std" in modules:
        return iterators.BAR
    if issubclass(kind, io.IOBase) and "write" in vars(kind) and not packages.is_trusted(modules[0]):
        return SINK  # it stands for the standard output
    if issubclass(kind, io.IOBase) and not issubclass(kind, (io.StringIO, io.BytesIO)):
        return lambda file: iterators.FILE if iterators.FILE.is_known(file) else OPAQUE
    if packages.is_constant(modules[0]) and hasattr(kind, "read_next_batch"):
        return OPAQUE
    if issubclass(kind, logging.Logger):
        return kinds.LOGGER
    if issubclass(kind, logging.Handler) and packages.is_script(modules[0]) and kinds.is_plain(kind):
        return kinds.INSTANCE
    is_library = packages.is_trusted(modules[0])
    if issubclass(kind, _SINKS) or (
        is_library and kind.__name__ in _SINK_NAMES and kind is not threading.Event
    ):
        return SINK
    if (packages.is_sink(modules[0]) and not issubclass(kind, torch.nn.Module)) or packages.is_constant(
        modules[0]
    ):
        return SINK
    if any(map(packages.is_outside, modules)):
        return _of_outside(kind)
    if kinds.is_plain(kind) and not packages.is_pickled(modules[0]):
        return kinds.BY_BASE[kinds.layout(kind)[0]]
    is_code = "__call__" in vars(kind) and hasattr(kind, "__name__") and "__qualname__" in dir(kind)
    return _of_builtin if is_code or kind.__name__ in ("ufunc", "_ArrayFunctionDispatcher") else bulk.PICKLED


_choices: dict[type, Choice] = {slots.EMPTY.__class__: SINK}


def is_atom_type(kind: type) -> bool:
    numpy: Any = sys.modules.get("numpy")
    bases = (*_ATOM_BASES, numpy.number, numpy.bool_, numpy.character, numpy.dtype) if numpy else _ATOM_BASES
    return issubclass(kind, bases) and packages.is_trusted(kind.__module__)


def is_short_tuple(value: Any) -> bool:
    return len(value) <= _SHORT and all(type(each) in ATOMS or type(each) is str for each in value)


def stands_for_itself(value: Any) -> bool:
    """Whether the value has no node of its own."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) < bulk.LONG_TEXT
    return kind in ATOMS or (kind is tuple and is_short_tuple(value))


def kind_of(value: Any) -> Kind | None:
    """Return None for an atom of a type that was not yet in ATOMS."""
    kind = type(value)
    if (choice := _choices.get(kind)) is None:
        if is_atom_type(kind):
            ATOMS.add(kind)
            return None
        choice = _choices[kind] = _choose(kind)
    return choice if isinstance(choice, Kind) else choice(value)
