"""The kind of a DataLoader's iterator that has worker processes, and the hooks that let us read one.

Workers run ahead of the job. So with each batch a worker reports its random state, and a signature of its
copy of the data set. The iterator's state is then the reports that came with the last batches which the job
took, the indices that it has sent out since, and its sampler. To go back, we start new workers, hand them
those states and send those indices again. The workers of an iterable data set load the pass's batches once
more.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import os
import time
import types
import weakref
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils.data import IterableDataset, dataloader

from trainguard._core import packages, patch, paths
from trainguard._follow import tracer
from trainguard._follow.kinds import Kind, Parts, Values
from trainguard._state import loader_workers, randomness, states

_MOST_OBJECTS, _MOST_MEMBERS, _MOST_BYTES = 2000, 64, 4096  # in a signature
_SHARE_FOR_SIGNATURES = 0.005  # of a worker's time
_PASS_BEGINS = -1  # in place of a batch's number

#: Says whether a new iterator is to be followed.
is_wanted: Callable[[], bool] = bool


class Report(NamedTuple):
    batch: int
    random: bytes
    first_signature: int  # as the worker began
    has_changed: bool


class _Order(NamedTuple):
    """This goes to a worker among its indices, and has it report from then on."""

    random: bytes | None


def _signature(roots: list[Any]) -> int:
    """Digest the plain values near these objects, and the variables of the script's modules among them."""
    seen: set[int] = set()
    found, waiting = [], collections.deque(roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        kind = type(value)
        if kind is str:
            found.append(hash(value) * (os.sep not in value))  # a temporary path is new in each attempt
        elif states.is_atom(value):
            found.append(hash(value or 0) if value == value else 0)
        elif id(value) in seen or randomness.is_generator(value) or packages.is_sink(kind.__module__):
            continue
        elif states.is_array(value) or (
            kind is torch.Tensor and value.is_cpu and value.layout is torch.strided
        ):
            flat = value.flat if states.is_array(value) else value.detach().reshape(-1)
            found.append(zlib.crc32(repr(flat[:_MOST_MEMBERS].tolist()).encode()))
        elif isinstance(value, (dict, list, tuple, collections.deque, set)):
            found.append(len(value))
            members = dict.values(value) if isinstance(value, dict) else () if kind is set else value
            waiting += itertools.islice(members, _MOST_MEMBERS)
        elif kind is types.MethodType:
            waiting.append(value.__self__)
        elif not isinstance(value, (type, types.ModuleType)):
            with contextlib.suppress(AttributeError):
                waiting.append(object.__getattribute__(value, "__dict__"))
            waiting += _variables_of(value if kind is types.FunctionType else kind)
        seen.add(id(value))
    return hash(tuple(found))


def _variables_of(code: Any) -> list[Any]:
    """List the variables that a function or a class of the script's may change in a worker."""
    owned = vars(code) if isinstance(code, type) else {"": code}
    functions = [each for each in owned.values() if type(each) is types.FunctionType]
    found = []
    for function in (each for each in functions if paths.is_script(each.__code__.co_filename)):
        found += [function.__globals__.get(name) for name in function.__code__.co_names]
        found += [function.__defaults__, function.__kwdefaults__, vars(function)]
        found += [cell.cell_contents for cell in function.__closure__ or ()]
        found += [
            member for name, member in owned.items() if not name.startswith("_") and not callable(member)
        ]
    return found


def _arrive(pid: int, report: tuple[Any, ...], message: Any) -> Any:
    """Unpickling a parcel calls this in the main process. With pin_memory, it runs on that thread."""
    if (reports := _reports.get(pid)) is not None:
        reports.append(Report(*report))
    return message


class _Parcel(NamedTuple):
    contents: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self.contents


class _Queues:
    """In a worker, this stands for both its queue of indices and its queue of batches."""

    def __init__(self, indices: Any, batches: Any, collate: Any) -> None:
        self.indices, self.batches, self.roots = indices, batches, [collate]
        self.generators: randomness.Generators | None = None  # until the worker is to report
        self.first_signature, self.has_changed, self.signature_due = 0, False, 0.0
        self.cancel_join_thread, self.close = batches.cancel_join_thread, batches.close

    def get(self, *arguments: Any, **keywords: Any) -> Any:
        while type(message := self.indices.get(*arguments, **keywords)) is _Order:
            with contextlib.suppress(Exception):  # the main process notices that no reports come
                self.roots.append(getattr(torch.utils.data.get_worker_info(), "dataset", None))
                self.first_signature, generators = _signature(self.roots), randomness.find(self.roots)
                if message.random:
                    randomness.restore(loader_workers.unpack(message.random), generators)
                self.generators = generators
        return message

    def put(self, message: Any) -> None:
        if self.generators is not None:
            with contextlib.suppress(Exception):
                if not self.has_changed and (began := time.monotonic()) >= self.signature_due:
                    self.has_changed = _signature(self.roots) != self.first_signature
                    self.signature_due = began + (time.monotonic() - began) / _SHARE_FOR_SIGNATURES
                random = loader_workers.pack(randomness.capture(self.generators, devices=False))
                batch = message[0] if type(message[0]) is int else _PASS_BEGINS
                report = (batch, random, self.first_signature, self.has_changed)
                message = _Parcel((os.getpid(), report, message))
        self.batches.put(message)


class _Reports(collections.deque[Report]):
    """A worker's last few, which reach back to the last batch of its that the job has taken."""

    at_start: Report | None = None  # of the pass

    def append(self, report: Report) -> None:
        if report.batch == _PASS_BEGINS:
            self.clear()
            self.at_start = report
        super().append(report)


def _copy(loader: Any, **changes: Any) -> Any:
    made = object.__new__(type(loader))
    vars(made).update(vars(loader), **changes)
    return made


class _Crew:
    """What we know of one iterator."""

    def __init__(self, loader: Any) -> None:
        self.loader = _copy(loader, _iterator=None)  # the loader itself may hold the iterator
        self.sent: dict[int, Any] = {}
        self.reports: list[_Reports] = []


_crews: weakref.WeakKeyDictionary[Any, _Crew] = weakref.WeakKeyDictionary()
_reports: weakref.WeakValueDictionary[int, _Reports] = weakref.WeakValueDictionary()
_restart: tuple[int, list[Report | None]] | None = None  # a seed and states for the iterator being made


def hook(_: object) -> None:
    with_workers: Any = dataloader._MultiProcessingDataLoaderIter

    def work(original: patch.Method, kind: Any, dataset: Any, indices: Any, batches: Any, *rest: Any) -> Any:
        tracer.stop()
        queues = _Queues(indices, batches, rest[2])
        return original(kind, dataset, queues, queues, *rest)

    def set_seed(self: Any, drawn: int) -> None:
        vars(self)["_base_seed"] = _restart[0] if _restart else drawn

    def next_index(original: patch.Method, self: Any) -> Any:
        index = original(self)
        if crew := _crews.get(self):
            crew.sent[self._send_idx] = index
            crew.sent.pop(self._send_idx - 2 * self._prefetch_factor * self._num_workers, None)
        return index

    def reset(self: Any, loader: Any, first_iter: bool = False) -> None:
        """Every kind of iterator makes this call once it has started its workers."""
        if not (first_iter and loader.num_workers and (_restart or is_wanted())):
            return
        _crews[self] = crew = _Crew(loader)
        if isinstance(self, with_workers):
            states = itertools.chain(_restart[1] if _restart else (), itertools.repeat(None))
            for worker, indices, state in zip(self._workers, self._index_queues, states):
                _reports[worker.pid] = reports = _Reports(maxlen=self._prefetch_factor + 4)
                crew.reports.append(reports)
                if state:
                    reports.append(state._replace(batch=_PASS_BEGINS))
                indices.put(_Order(state and state.random))

    patch.around(dataloader._utils.worker, "_worker_loop", work)
    patch.before(dataloader._BaseDataLoaderIter, "_reset", reset)
    patch.around(with_workers, "_next_index", next_index)
    with_workers._base_seed = property(lambda self: vars(self)["_base_seed"], set_seed)


class State(NamedTuple):
    seed: int
    taken: int  # batches of this pass
    reports: list[Report | None]  # None for a worker as PyTorch seeds it
    signature: int | None  # of the first worker's data set, as that began
    doubt: str


def _start(iterator: Any, loader: Any, seed: int, reports: list[Report | None]) -> None:
    """Give an iterator new workers, which wait for indices."""
    global _restart
    if hasattr(iterator, "_workers"):
        iterator._shutdown_workers()
    no_indices: dict[str, Any] = {"batch_sampler" if loader._auto_collation else "sampler": []}
    idle = _copy(loader, generator=torch.Generator(), **no_indices)
    try:
        _restart = seed, reports if len(reports) == loader.num_workers else []
        iterator.__init__(idle)
    finally:
        _restart = None
    _crews[iterator].loader, iterator._index_sampler = loader, loader._index_sampler


class Workers(Kind):
    """Its values are its loader, its sampler's iterator, and the indices that it has sent out."""

    is_volatile = True

    @staticmethod
    def is_known(value: Any) -> bool:
        return value in _crews and getattr(value, "_in_order", True)

    def read(self, value: Any) -> Parts:
        crew = _crews.get(value)
        if crew is None:  # a remedy has taken its workers away
            return None, (None, value._sampler_iter, None), None
        is_iterable = isinstance(crew.loader.dataset, IterableDataset)
        heard = [list(reports) for reports in crew.reports]
        before = 0 if is_iterable else value._rcvd_idx
        reports = [
            next((report for report in reversed(each) if report.batch < before), own.at_start)
            for each, own in zip(heard, crew.reports)
        ]
        doubt = ""
        if any(report and report.has_changed for report in reports):
            doubt = "the workers of {} change their own copies of the data set"
        elif value._num_yielded and not heard[0]:
            doubt = "the workers of {} do not tell us their random state"
        signature = heard[0][0].first_signature if heard[0] else None
        sent = [] if is_iterable else [crew.sent[at] for at in range(before, value._send_idx)]
        state = State(value._base_seed, value._num_yielded, reports, signature, doubt)
        return state, (crew.loader, value._sampler_iter, sent), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return object.__new__(kind())

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        loader, sampler, sent = values
        indices = iter(sent)
        if type(value) is dataloader._SingleProcessDataLoaderIter:
            value._sampler_iter = itertools.chain(indices, sampler)
            return
        _start(value, loader, data.seed, data.reports)
        value._sampler_iter, ahead = sampler, value._prefetch_factor * value._num_workers
        if isinstance(loader.dataset, IterableDataset):
            for _ in range(ahead):
                value._try_put_index()
            for _ in range(data.taken):
                next(value)
            return
        value._send_idx = value._rcvd_idx = value._num_yielded = data.taken
        for _ in range(data.taken % value._num_workers):
            next(value._worker_queue_idx_cycle)
        value._sampler_iter = indices
        for _ in range(min(len(sent), ahead)):
            value._try_put_index()
        value._sampler_iter = sampler if len(sent) <= ahead else itertools.chain(indices, sampler)

    def check(self, value: Any, data: State) -> str:
        """Return a doubt about new workers. This waits until the first of them has reported."""
        crew = _crews.get(value)
        if not crew or len(crew.reports) != len(data.reports):
            return "another number of workers in {} draws other random numbers"
        if data.signature is None:
            return ""
        heard = crew.reports[0]
        while value._tasks_outstanding and not (heard and heard[-1].batch != _PASS_BEGINS):
            if isinstance(crew.loader.dataset, IterableDataset):
                break
            number, batch = value._get_data()
            value._tasks_outstanding -= 1
            value._task_info[number] += (batch,)
        if heard and heard[-1].first_signature != data.signature:
            return "the workers of {} had another copy of the data set than its new ones get"
        return ""


class Stateful(Kind):
    """The iterator of torchdata's StatefulDataLoader, with workers. It has a state of its own."""

    is_volatile = True
    doubt = "the workers of {} keep their place, but not their random state"

    def read(self, value: Any) -> Parts:
        return None, (_crews[value].loader, value.state_dict()), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return object.__new__(kind())

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        if hasattr(value, "_workers"):
            value._shutdown_workers()
        value.__init__(values[0], copy.deepcopy(values[1]))


WORKERS, STATEFUL = Workers(), Stateful()
