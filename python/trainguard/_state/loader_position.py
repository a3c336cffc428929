"""The exact place in a DataLoader, or any other iterable, and the way back to it. Needs no supervisor.

    position = Position(loader)
    doubts = position.restore(saved)      # only when resuming
    for batch in position:                # one pass, as `for batch in loader`
        saved = position.state()          # at any time between two batches, or between passes

Going back, we draw the pass's order again from the random state that it began with, and pass over the indices
of the used batches without loading them. One of the last is loaded, and compared with what the job got. If it
differs, the data set may keep a state that we cannot see, and we load all the used batches, for as long as
they come as they did. If it still differs, `restore` says so.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from trainguard._state import batch_samples, loader_workers, randomness
from trainguard._state.randomness import State

OTHER_BATCHES = "the data does not come as it did before: it has changed, or has random numbers of its own"
ITERABLE = "an iterable data set may keep a position or an order that was not saved"
PERSISTENT = "persistent loader workers start their random numbers afresh"
OTHER_WORKERS = "another number of loader workers draws other random numbers"
OUT_OF_ORDER = "with in_order=False, batches come in no fixed order"

# Noting the random state before a batch takes about 0.1 ms, so a quick loop has it done only this often.
SECONDS_BETWEEN_MARKS = 0.05

# Persistent workers outlive a Position. By their iterator: their crew, and the state that seeded them.
_started: weakref.WeakKeyDictionary[Any, tuple[loader_workers.Crew | None, Any]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def _replaced(owner: object, attributes: Mapping[str, object]) -> Iterator[None]:
    """A DataLoader refuses some assignments once it is made."""
    before = {name: vars(owner)[name] for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)


class _Rest:
    def __init__(self, indices: Iterable[Any], skipped: int) -> None:
        self.indices, self.skipped = indices, skipped

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.indices, self.skipped, None)


class _Pass:
    """One pass over the loader. It is over when it runs out, or when the job lets go of it."""

    def __init__(self, position: Position, skipped: int) -> None:
        self.position, self.skipped, self.used = position, skipped, skipped
        self.over = False
        self.again: list[Any] = []
        self.iterator: Any = None
        self.loaded_before: list[int] = []  # by each worker, in earlier passes
        self.start: State = {}
        # The mark is a late batch that a resume loads again, to see whether it comes as it did.
        self.marked, self.mark_due = 0, 0.0
        self.random_at_mark: State | None = None
        self.sample: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # as Position's

    def __iter__(self) -> _Pass:
        return self

    def __len__(self) -> int:
        return len(self.position)

    def __next__(self) -> Any:
        if self.again:
            return self.again.pop()
        position, now = self.position, time.monotonic()
        marked = now >= self.mark_due or position.ahead
        random = position.random() if marked and not (position.workers and self.used) else None
        try:
            batch = next(self.iterator)
        except StopIteration:
            self.over = True
            raise
        self.used += 1
        if marked:
            self.marked, self.random_at_mark, self.sample = self.used, random, batch_samples.sample(batch)
            if position.indexed and not position.workers:
                self.mark_due = now + SECONDS_BETWEEN_MARKS
        if self.used == 1:
            self.start.update(random_at_first=random, first=batch_samples.digest(self.sample))
        elif marked and position.workers and not self.used & (self.used - 1):  # a power of two
            self.start["later"] = {
                **self.start.get("later", {}),
                self.used: batch_samples.digest(self.sample),
            }
        return batch

    def comes_as_before(self, saved: State) -> bool:
        """Load the batches before the mark, and give up at the first that is known to differ."""
        for number, digest in {1: saved["first"], **saved.get("later", {})}.items():
            while self.used < number < saved["marked"] and not self.over:
                next(self, None)
            if self.used == number and batch_samples.digest(self.sample) != digest:
                return False
        return True


class Position:
    """Keep one for each loader, for as long as the loader is in use: persistent workers outlive a pass.

    `ahead` is for a caller that holds one batch in hand: after `restore`, the last batch comes once more.
    """

    def __init__(self, loader: Any, ahead: bool = False) -> None:
        self.loader, self.ahead = loader, ahead
        self.given = loader  # what the script iterates
        self.generators = randomness.find(loader)
        kind = type(loader)
        self.plain = (
            issubclass(kind, DataLoader)
            and kind.__iter__ is DataLoader.__iter__
            and kind._get_iterator is DataLoader._get_iterator
        )
        self.indexed = self.plain and not isinstance(loader.dataset, IterableDataset)
        self.stateful = hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict")
        self.stateful &= getattr(loader, "__dict__", {}).get("use_stateful_dataloader", True)  # Accelerate's
        self._pass: Any = lambda: None  # a weak reference
        self._resumed: _Pass | None = None
        self._epochs_at_start: dict[str, int] = {}
        persisting = self._persisting()
        known = None if persisting is None else _started.get(persisting)
        self._crew: loader_workers.Crew | None = known[0] if known else None
        self._seed: Any = known[1] if known else None

    @property
    def workers(self) -> int:
        return int(self.loader.num_workers) if self.plain else 0

    @property
    def has_started(self) -> bool:
        """Whether persistent workers are running."""
        return self._persisting() is not None

    @property
    def is_loading(self) -> bool:
        """Whether the workers are in a pass. Unless we follow it, `state` would take the job's batches."""
        return self.has_started and self._persisting()._tasks_outstanding > 0

    @property
    def used(self) -> int:
        """How many batches the open pass has given, counting those before a resume. 0 between passes."""
        current = self._current()
        return 0 if current is None else current.used - len(current.again)

    def __reduce__(self) -> tuple[Any, ...]:
        """A collate_fn may lead to a whole trainer, and so to us, and is pickled for spawned workers."""
        return tuple, ()

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        resumed, self._resumed = self._resumed, None
        return self._open() if resumed is None else resumed

    def end(self) -> None:
        """End a pass that the job has done with, but has neither used up nor let go of."""
        self._pass, self._resumed = lambda: None, None

    def random(self) -> State:
        return randomness.capture(self.generators, devices=False)

    def batches(self) -> Iterator[Any]:
        """Begin one pass, as the script would get it from `given`."""
        return iter(self)

    def progress(self) -> object:
        """Return a value that changes with any pass that affects the next. This waits for no worker."""
        persisting = self._persisting()
        workers = None if persisting is None else (id(persisting), self._crew and self._crew.loaded)
        own = self.loader.state_dict() if self.stateful else None
        return randomness.get_own(self.generators), workers, own, getattr(self.given, "iteration", None)

    def state(self) -> State:
        """Return plain data, with the loader's own generators. The caller keeps the global ones."""
        state: State = {
            "workers": self.workers,
            "generators": randomness.get_own(self.generators),
            "epochs": self._epochs(),
            "epochs_at_start": self._epochs_at_start,
            "seed": self._seed,
            "pass": None,
        }
        current = self._current()
        if self.stateful:
            state["own"] = self.loader.state_dict()
        if current is None:
            state["started"] = self._persisting() is not None
            state["worker_states"] = self._settled_states()
            return state
        rounds = (self._skippable(current.marked) - current.skipped) // max(self.workers, 1)
        state["worker_states"] = self._crew and self._crew.after(
            [at + rounds for at in current.loaded_before]
        )
        state["pass"] = {
            **current.start,
            "used": current.used,
            "marked": current.marked,
            "random_at_mark": current.random_at_mark,
            "digest": batch_samples.digest(current.sample),
        }
        return state

    def restore(self, state: State) -> list[str]:
        """Go back, so that the next `iter` goes on from there; returns why it may not be exact.

        Call it where the job would call `iter`, after any set_epoch. The global generators are left as they
        are.
        """
        self.end()
        outer = randomness.capture()
        try:
            if self.stateful and "own" in state:
                self.loader.load_state_dict(state["own"])
                return ["the loader went on from a state of its own"]
            doubts = self._catch_up(state) if state["pass"] else self._stand_between_passes(state)
        finally:
            randomness.restore(outer)
        randomness.set_own(state["generators"], self.generators)
        # Only what the pass itself counted: the job may just have set the next epoch's number.
        self._epochs_at_start = state["epochs_at_start"]
        self._set_epochs(dict(state["epochs"].items() - self._epochs_at_start.items()))
        if self.workers > 1 and not getattr(self.loader, "in_order", True):
            doubts.append(OUT_OF_ORDER)
        if self.workers != state["workers"]:
            doubts = [OTHER_WORKERS]
        return doubts

    def _current(self) -> _Pass | None:
        current: _Pass | None = self._pass()
        return None if current is None or current.over else current

    def _counters(self) -> dict[str, Any]:
        """Samplers and data sets that shuffle by an epoch's number, which some of them count themselves."""
        owners = {name: getattr(self.loader, name, None) for name in ("dataset", "sampler", "batch_sampler")}
        owners["batched"] = getattr(owners["batch_sampler"], "sampler", None)
        return {
            name: vars(owner)
            for name, owner in owners.items()
            if type(getattr(owner, "__dict__", {}).get("epoch")) is int
        }

    def _epochs(self) -> dict[str, int]:
        return {name: attributes["epoch"] for name, attributes in self._counters().items()}

    def _set_epochs(self, epochs: Mapping[str, int]) -> None:
        for name, attributes in self._counters().items():
            attributes["epoch"] = epochs.get(name, attributes["epoch"])

    def _persisting(self) -> Any:
        return self.loader._iterator if self.workers and self.loader.persistent_workers else None

    def _settled_states(self) -> list[bytes | None] | None:
        if self._crew is None or self._persisting() is None:
            return None
        loader_workers.settle(self._persisting())
        return self._crew.after(self._crew.loaded)

    def _skippable(self, marked: int) -> int:
        """Workers take turns, so we skip whole rounds, and never the marked batch."""
        turn = max(self.workers, 1)
        return max(marked - 1, 0) // turn * turn if self.indexed else 0

    def _iterate(self, indices: Any = None, worker_states: Any = None, **attributes: Any) -> Any:
        """iter(loader), over other `indices` if given. New workers take up `worker_states`."""
        loader = self.loader
        if not self.indexed:
            return iter(loader)
        own_indices, persisting = loader._index_sampler, self._persisting()
        if self.workers and persisting is None:
            self._crew = loader_workers.Crew(loader, worker_states)
            attributes.update(self._crew.hooks)
        if indices is not None:
            attributes["batch_sampler" if loader._auto_collation else "sampler"] = indices
            if persisting is not None:
                persisting._index_sampler = indices
        with _replaced(loader, attributes):
            iterator = iter(loader)
        iterator._index_sampler = own_indices
        if self._crew:
            _started[iterator] = self._crew, self._seed
            del self._crew.loaded[self.workers :]  # a remedy may have lowered their number just now
        return iterator

    def _open(self, skipped: int = 0, worker_states: Any = None) -> _Pass:
        current, started = _Pass(self, skipped), self._persisting() is not None
        self._epochs_at_start = self._epochs()
        current.start = {
            "random": self.random(),
            "started": started,
            "worker_states": self._settled_states(),
        }
        loaded_before = list(self._crew.loaded) if started and self._crew else None
        if self.workers and not started:
            self._seed = (self.loader.generator or torch.default_generator).get_state()
        indices = _Rest(self.loader._index_sampler, skipped) if skipped else None
        current.iterator = self._iterate(indices, worker_states)
        current.loaded_before = loaded_before or [0] * self.workers
        self._pass = weakref.ref(current)
        return current

    def _start_workers(self, seed: Any, worker_states: Any) -> None:
        """Start the workers as an earlier pass left them. A new start draws a seed, and going on does not."""
        generator = torch.Generator()
        if seed is not None:
            generator.set_state(seed.cpu())
        self._seed = seed
        self._iterate([], worker_states, generator=generator)

    def _stop_workers(self) -> None:
        if (persisting := self._persisting()) is not None:
            persisting._shutdown_workers()
            self.loader._iterator = None

    def _usable(self, state: State, worker_states: Any) -> Any:
        return worker_states if self.workers == state["workers"] else None

    def _stand_between_passes(self, state: State) -> list[str]:
        doubts = [] if self.indexed or isinstance(self.loader, (list, tuple, range)) else [ITERABLE]
        self._stop_workers()
        if state["started"] and self.workers and self.loader.persistent_workers:
            self._start_workers(state["seed"], self._usable(state, state["worker_states"]))
            if state["worker_states"] is None:
                doubts.append(PERSISTENT)
        return doubts

    def _catch_up(self, state: State) -> list[str]:
        skippable = self._skippable(state["pass"]["marked"])
        same = self._load_up_to(state, skippable)
        if not same and skippable and self.workers == state["workers"]:
            current = self._reopen(state, 0)
            if current.comes_as_before(state["pass"]):
                same = self._load_up_to(state, 0, current)
            else:
                del current
                self._load_up_to(state, skippable)
        if not same:
            return [OTHER_BATCHES]
        return [PERSISTENT] if state["pass"]["started"] and state["worker_states"] is None else []

    def _reopen(self, state: State, skipped: int) -> _Pass:
        saved = state["pass"]
        worker_states = self._usable(state, (state if skipped else saved)["worker_states"])
        self.end()
        self._stop_workers()
        if saved["started"] and self.workers and self.loader.persistent_workers:
            self._start_workers(state["seed"], worker_states)
        self._set_epochs(state["epochs_at_start"])
        randomness.restore(saved["random"], self.generators)
        current = self._open(skipped, worker_states)
        current.start = dict(saved)
        if saved["used"]:
            randomness.restore(saved["random_at_first"], self.generators)
        if skipped and not self.workers:  # the sampler draws the order only when it is first asked
            indices = current.iterator._sampler_iter
            current.iterator._sampler_iter = itertools.chain(list(itertools.islice(indices, 1)), indices)
        return current

    def _load_up_to(self, state: State, skipped: int, current: _Pass | None = None) -> bool:
        """Whether the marked batch comes as it did."""
        saved = state["pass"]
        self._resumed = current = self._reopen(state, skipped) if current is None else current
        batch = None
        while current.used < saved["used"] and not current.over:
            at_mark = current.used + 1 == saved["marked"]
            if at_mark and saved["random_at_mark"]:
                randomness.restore(saved["random_at_mark"], self.generators)
            current.mark_due = 0 if at_mark else math.inf
            batch = next(current, None)
        current.mark_due = 0
        if self.ahead and current.used and not current.over:
            current.again = [batch]
        return bool(current.used == saved["used"] and batch_samples.digest(current.sample) == saved["digest"])


class Prepared(Position):
    """A loader that Accelerate has wrapped. We follow the one inside, of which it holds a batch in hand."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper.base_dataloader, ahead=True)
        self.given = wrapper

    def batches(self) -> Iterator[Any]:
        """Accelerate calls `base_dataloader.__iter__()` by name, and so finds an attribute of the object."""

        def iterate_once() -> Iterator[Any]:
            del vars(self.loader)["__iter__"]
            return iter(self)

        vars(self.loader)["__iter__"] = iterate_once
        batches: Iterator[Any] = iter(self.given)
        return batches

    def state(self) -> State:
        return {**super().state(), "iteration": self.given.iteration}

    def restore(self, state: State) -> list[str]:
        self.given.set_epoch(state["iteration"])
        return super().restore(state)


class _Followed:
    """This looks like a position's loader, and is iterated through the position."""

    def __init__(self, position: Position) -> None:
        self.position = position

    def __getattr__(self, name: str) -> Any:
        return getattr(self.position.loader, name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.position)


class OfFabric(Position):
    """A loader that Lightning Fabric has wrapped. That gives the sampler its count of passes as the epoch."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper._dataloader)
        self.given = wrapper

    def batches(self) -> Iterator[Any]:
        batches = iter(self.given)
        with _replaced(self.given, {"_dataloader": _Followed(self)}):
            first = list(itertools.islice(batches, 1))
        if first:
            yield first.pop()
            yield from batches

    def state(self) -> State:
        return {**super().state(), "passes": self.given._num_iter_calls - bool(self._current())}

    def restore(self, state: State) -> list[str]:
        self.given._num_iter_calls = state.get("passes", self.given._num_iter_calls)
        return super().restore(state)


def is_prepared(loader: object) -> bool:
    return type(loader).__name__ == "DataLoaderShard" and not vars(loader).get(
        "use_stateful_dataloader", True
    )


def follow(loader: Any) -> Position:
    if type(loader).__name__ == "_FabricDataLoader":
        return OfFabric(loader)
    return Prepared(loader) if is_prepared(loader) else Position(loader)
