"""What `Run` does under the supervisor: take snapshots between batches, and go back to one.

A resume skips whole epochs, then runs the top of one epoch again to reach its loop over batches. We restore
before that code, so that it sees the right values, and again after it, so that it changes nothing twice.
"""

from __future__ import annotations

import copy
import io
import multiprocessing
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from trainguard import _library, _randomness, _snapshot, _strays, _together
from trainguard._kept import Kept
from trainguard._position import Position
from trainguard._resume import calls
from trainguard._resume.resume import Resume, Start
from trainguard._resume.states import State

ONLY_THE_FIRST = (
    "only a script's first loop through trainguard.Run takes snapshots, so a failure from here on goes back "
    "to that one. A single `for ... in run.epochs(...)` around all the passes or stages covers them all"
)
COUNTED = (
    "enumerate, zip, islice or a comprehension would start afresh after a resume in mid-epoch, so snapshots "
    "are taken only as an epoch begins. Write `for ... in run.enumerate(loader)` to have them at any batch"
)
OTHER_WORKERS = (
    "the job has other worker processes. If a loader with persistent workers owns them, put it through "
    "run.batches too: starting them draws a random number"
)

_count_saves = _library.quick["tg_job_saves"]


class Loop(Resume):
    framework = "loop"
    first: ClassVar[Loop | None] = None  # the one that takes this process's snapshots

    def __init__(self, kept: Kept) -> None:
        super().__init__(0, 1)
        self.kept = kept
        self.trains = any(kept.of_type(torch.optim.Optimizer))
        self.active = False  # inside the loop that takes snapshots
        self.epoch: tuple[int, int | None] | None = None  # its index; and its value, if that is an int
        self.passes = 0  # begun in this epoch
        self.positions: dict[int, Position] = {}  # by which pass of an epoch first used the loader
        self.saved_positions: dict[int, State] = {}
        self.saves_before = 0
        self.must_take = False
        self.hook: Any = None
        self.lacks: dict[str, None] = {}  # why a resume from this attempt's snapshots may not be exact
        self.strays = _strays.Strays(kept)
        self.told: set[str] = set()  # the strays that are in a doubt
        self.can_skip: dict[object, bool] = {}  # by the place in the script that asks for batches

    def epochs(self, items: Iterable[Any]) -> Iterator[Any]:
        if not self.begin():
            yield from items
            return
        try:
            with _library.guarded("read the script's loops"):
                self.strays.look_at(_strays.askers()[-1])
            may_repeat = isinstance(items, (list, tuple))  # such as each stage's size of image
            for index, item in enumerate(items):
                self.epoch, self.passes = (index, item if type(item) is int and not may_repeat else None), 0
                if self.saved:
                    if not self.is_saved_epoch():
                        continue
                    self.restore(last_time=not self.saved["in_pass"])
                elif not self.positions:
                    self.rest(in_pass=False)
                step = _library.get_step()
                yield item
                if self.saved:
                    self.fail("the epoch did not reach run.batches, where its snapshot was taken")
                if not self.positions:
                    self.count_if_untrained(step)
            if self.saved:
                self.fail("the loop no longer has the epoch in which its snapshot was taken")
        finally:
            self.end()

    def batches(self, loader: Iterable[Any]) -> Iterator[Any]:
        return self.walk(loader, None)

    def numbered(self, loader: Iterable[Any], start: int) -> Iterator[Any]:
        return self.walk(loader, start)

    def walk(self, loader: Any, start: int | None) -> Iterator[Any]:
        alone = not self.active
        if alone and not self.begin():
            yield from loader if start is None else enumerate(loader, start)
            return
        try:
            self.passes += 1
            position = self.position_of(loader)
            # Only an epoch's first pass can be gone back to without running or skipping another.
            yield from (
                self.first_pass(position, start) if self.passes == 1 else self.other_pass(position, start)
            )
        finally:
            if alone:
                self.end()

    def first_pass(self, position: Position, start: int | None) -> Iterator[Any]:
        anywhere = self.read_batch_loop()
        if self.saved:
            self.restore(last_time=True, position=position)
        else:
            self.rest(in_pass=True)
        try:
            length = len(position)
        except TypeError:
            length = -1
        used = position.used
        for batch in position:
            step = _library.get_step()
            yield batch if start is None else (start + used, batch)
            used += 1
            del batch
            self.count_if_untrained(step)
            # After the last batch, a resume would skip the body, and leave the script's variables unset.
            if anywhere and used != length:
                self.rest(in_pass=True)

    def read_batch_loop(self) -> bool:
        """Returns whether it can be resumed at any batch."""
        frames = _strays.askers()
        place = tuple((frame.f_code, frame.f_lasti) for frame in frames)
        if place not in self.can_skip:
            self.can_skip[place] = False
            with _library.guarded("read the script's loops"):
                if _strays.can_skip(frames):
                    self.can_skip[place] = True
                    self.strays.look_at(frames[-1])
                else:
                    _library.notice(COUNTED)
        return self.can_skip[place]

    def other_pass(self, position: Position, start: int | None) -> Iterator[Any]:
        number = next(number for number, known in self.positions.items() if known is position)
        if saved := self.saved_positions.pop(number, None):
            with _library.guarded("restore a loader"):
                position.restore({**saved, "epochs": {}})  # the script has set its epoch by now
        return iter(position) if start is None else enumerate(position, start)

    def position_of(self, loader: Any) -> Position:
        known = next((known for known in self.positions.values() if known.loader is loader), None)
        if known is None or self.passes == 1:
            self.positions[self.passes] = known = Position(loader) if known is None else known
        return known

    def begin(self) -> bool:
        """Returns whether this is the loop that takes snapshots."""
        if Loop.first:
            if not Loop.first.active:
                _library.notice(ONLY_THE_FIRST)
            return False
        Loop.first, self.active = self, True
        self.hook = register_optimizer_step_post_hook(self.on_step)
        super().__init__(_together.rank(), _together.ranks())
        self.call = calls.Call(0, self.framework, _library.attempt(), {}, {})
        if _snapshot.resumes() and _library.resume_label() == self.label():
            self.holds_resume_point = self.has_own_state = True
            self.load(Start.SNAPSHOT)
            self.saves_before = _count_saves()
        self.must_take = not self.saved and any(
            self.kept.of_type(io.IOBase)
        )  # or a restart would repeat lines
        return True

    def end(self) -> None:
        self.active = False
        self.hook.remove()
        self.positions.clear()
        _snapshot.stop()

    def on_step(self, optimizer: Any, arguments: object, keywords: object) -> None:
        if not torch.compiler.is_compiling() and id(optimizer) not in self.kept.held:
            wrappers = (
                getattr(value, "optimizer", None)
                for value in self.kept.held.values()
                if hasattr(value, "step")
            )
            if all(inner is not optimizer for inner in wrappers):
                self.doubt(f"trainguard.Run was not given the job's {type(optimizer).__name__}")

    def doubt(self, text: str) -> None:
        if text not in self.lacks:
            self.lacks[text] = None
            _library.notice(f"a resume may not be exact: {text}")

    def doubt_what_is_missing(self) -> None:
        with _library.guarded("read the script's loops"):
            if names := [
                name for name in self.strays.names(self.positions.values()) if name not in self.told
            ]:
                self.told.update(names)
                self.doubt(f"trainguard.Run was not given {', '.join(f'`{name}`' for name in names)}")
        groups = (group for each in self.kept.of_type(torch.optim.Optimizer) for group in each.param_groups)
        has_scheduler = any(
            hasattr(value, "step") and not hasattr(value, "param_groups") and not hasattr(value, "unscale_")
            for value in self.kept.held.values()
        )
        if not self.lacks and not has_scheduler and any("initial_lr" in group for group in groups):
            self.doubt("trainguard.Run was not given the job's learning-rate scheduler")

    def count_if_untrained(self, step_before: int) -> None:
        """In a loop with no optimizer, each turn is a step."""
        if not self.trains and _library.get_step() == step_before:
            _library.step()

    def rest(self, in_pass: bool) -> None:
        self.snapshot_if_due(lambda: self.state(in_pass), forced=self.must_take)
        self.must_take = False

    def obstacle(self) -> str:
        return _together.obstacle(self.kept.held.values())

    def replicates(self) -> bool:
        return _together.replicates(self.kept.of_type(torch.optim.Optimizer))

    def label(self) -> str:
        return self.framework

    def write_record(self) -> None:
        """A loop has no record."""

    def load_onto(self) -> str | None:
        return None

    def state(self, in_pass: bool) -> State:
        self.doubt_what_is_missing()
        workers = sum(position.workers for position in set(self.positions.values()))
        strangers = [OTHER_WORKERS] if len(multiprocessing.active_children()) > workers else []
        return {
            **self.kept.get(),
            "epoch": self.epoch,
            "in_pass": in_pass,
            "positions": {**self.saved_positions, **{key: at.state() for key, at in self.positions.items()}},
            "random": _randomness.capture(),
            "doubts": [*self.lacks, *strangers],
        }

    def is_saved_epoch(self) -> bool:
        """By its number where it has one, since a script that also resumes itself starts its range later."""
        if not self.saved or not self.saved["epoch"] or not self.epoch:
            return False
        index, value = self.saved["epoch"]
        return bool(self.epoch[0] == index if value is None else self.epoch[1] == value)

    def restore(self, last_time: bool, position: Position | None = None) -> None:
        saved: Any = self.saved
        with self.restoring():
            if position is not None and not (saved["in_pass"] and bool(saved["epoch"]) == bool(self.epoch)):
                raise ValueError("the script's loops have changed")
            self.kept.set(saved if last_time else {**saved, "variables": copy.deepcopy(saved["variables"])})
            if position is not None:
                self.saved_positions = saved["positions"]
                self.doubts += position.restore(self.saved_positions.pop(1))
            _randomness.restore(saved["random"])
        if last_time:
            self.doubts += saved["doubts"]
            if _count_saves() != self.saves_before:
                self.doubts.append(
                    "the top of the epoch ran again and saved a file, with the state of mid-epoch"
                )
            self.confirm()
            self.saved = None
