"""What `Run` does under the supervisor. Each outermost loop through it is one training call of the engine's.

A resume skips whole epochs, then runs the top of one epoch again to reach its loop over batches. We restore
before that code, so that it sees the right values, and again after it, so that it changes nothing twice.

A loop that had finished gives no items, and we put back all that it had changed. If that would not lead the
script where it went the first time, as after a `return`, we keep no final state and the loop runs again.
"""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from trainguard._core import distributed, ffi, job, patch
from trainguard._loop import side_effects, untracked
from trainguard._loop.surveys import Survey
from trainguard._resume import awaited, calls, recall, regroup
from trainguard._resume.resume import Resume, Start
from trainguard._snapshot import snapshots
from trainguard._source import frames, site
from trainguard._state import loader_position, randomness
from trainguard._state.loader_position import Position
from trainguard._state.states import State
from trainguard._state.tracked import Kept
from trainguard._steps import progress, tracing

COUNTED = (
    "enumerate, zip, islice or a comprehension would start afresh after a resume in mid-epoch, so snapshots "
    "are taken only as an epoch begins. Write `for ... in run.enumerate(loader)` to have them at any batch"
)
OTHER_WORKERS = (
    "the job has other worker processes. If a loader with persistent workers owns them, put it through "
    "run.batches too: starting them draws a random number"
)
# A larger final state is kept only if writing it, at a slow disk's rate, adds little to the loop's time.
_SMALL_STATE, _BYTES_A_SECOND, _SHARE_OF_TIME = 64 << 20, 200 << 20, 0.05


class Loops:
    """All the loops through one `Run`."""

    def __init__(self, kept: Kept) -> None:
        self.kept = kept
        self.open: Loop | None = None

    def epochs(self, items: Iterable[Any]) -> Iterator[Any]:
        yield from self.drive(items, lambda loop: loop.epochs(items), getattr(items, "stop", None))

    def batches(self, loader: Iterable[Any]) -> Iterator[Any]:
        return self.numbered(loader, None)

    def numbered(self, loader: Iterable[Any], start: int | None) -> Iterator[Any]:
        if self.open:
            yield from self.open.walk(loader, start)
        else:
            yield from self.drive(_numbered(loader, start), lambda loop: loop.walk(loader, start))

    def drive(
        self, plain: Iterable[Any], walk: Callable[[Loop], Iterator[Any]], epochs: object = None
    ) -> Iterator[Any]:
        """A loop inside a training call is part of that call, and so runs as a plain loop."""
        loop = None
        if not self.open and not any(call.trains for call in Resume.under_way):
            with job.guarded("prepare to resume a loop"):
                loop = Loop(self.kept, untracked.askers()[-1], epochs)
        if loop is None:
            yield from plain
            return
        self.open = loop
        try:
            with loop.running():
                if loop.skipped:
                    loop.skip()
                    return
                try:
                    yield from walk(loop)
                except GeneratorExit:
                    loop.leave()
                    raise
                loop.end()
        finally:
            self.open = None


def _numbered(items: Iterable[Any], start: int | None) -> Iterator[Any]:
    yield from items if start is None else enumerate(items, start)


def _is_bar(items: object) -> bool:
    return isinstance(items, getattr(sys.modules.get("tqdm"), "tqdm", ()))


def _batches(position: Position, bar: Any) -> Iterator[Any]:
    """Begin one pass, through tqdm's `bar` unless that is None."""
    return position.batches() if bar is None else _shown(position, bar)


def _shown(position: Position, bar: Any) -> Iterator[Any]:
    if position.used and not bar.disable:
        bar.n = bar.last_print_n = bar.initial = bar.n + position.used
    bar.iterable = position.batches()
    try:
        yield from bar
    finally:
        bar.iterable = position.given


class Loop(Resume):
    framework = "loop"
    measurements = ("strays", "changes")
    takes_edits = True
    bytes_kept: ClassVar[int] = 0  # in this process's final states

    def __init__(self, kept: Kept, reader: FrameType, epochs: object) -> None:
        super().__init__(distributed.rank(), distributed.ranks())
        self.kept = kept
        self.trains = any(kept.of_type(torch.optim.Optimizer))
        self.epoch: tuple[int, int | None] | None = None  # its index; and its value, if that is an int
        self.is_left = False  # before its last item
        self.passes = 0  # begun in this epoch
        self.positions: dict[int, Position] = {}  # by which pass of an epoch first used the loader
        self.saved_positions: dict[int, State] = {}
        self.lacks: dict[str, None] = {}  # why a resume from this attempt's snapshots may not be exact
        self.strays = untracked.Strays(kept)
        self.told: set[str] = set()  # the strays that are in a doubt
        self.can_skip: dict[object, bool] = {}  # by the place in the script that asks for batches
        self.number = site.loop_number(reader.f_code, reader.f_lasti)
        self.survey: Survey | None = None
        with job.guarded("follow the script's variables"):
            self.survey = Survey(kept, reader)
        self.place(self.describe(reader), context={"number of epochs": epochs})
        self.began, self.first_step, self.saves_before = time.monotonic(), job.get_step(), ffi.tg_job_saves()
        # Or a restart would repeat lines.
        self.must_take = not self.saved and any(kept.of_type(io.IOBase))

    def describe(self, reader: FrameType) -> dict[str, object]:
        parts = [type(part).__name__ for part in self.kept.parts]
        values: dict[str, object] = {
            "loop": zlib.crc32(f"{reader.f_code.co_name} {self.number}".encode()),
            "list of parts": zlib.crc32(repr(parts).encode()),
        }
        for optimizer in reversed(list(self.kept.of_type(torch.optim.Optimizer))):
            defaults = getattr(optimizer, "defaults", {})
            values.update({name: value for name, value in defaults.items() if type(value) in (int, float)})
        return values

    def join(self, call: calls.Call, is_unchanged: bool = True) -> None:
        has_all_parts = (
            all(call.final(rank).exists() for rank in range(self.ranks)) if call.finished else False
        )
        super().join(call, is_unchanged and has_all_parts and self.survey is not None)
        # Version 0.1 recorded no loops, and only a script's first one took snapshots.
        if job.resume_label() == self.framework and snapshots.resumes() and recall.take("loop", self.rank):
            self.holds_resume_point = self.has_own_state = True
            self.load(Start.SNAPSHOT)
            self.saved = {"strays": {}, "accelerators": [], "other_loaders": {}, **(self.saved or {})}

    def stops_early(self) -> bool:
        return self.is_left

    def obstacle(self) -> str:
        return distributed.obstacle(self.kept.held.values())

    def replicates(self) -> bool:
        return distributed.replicates(self.kept.of_type(torch.optim.Optimizer))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        on_step = patch.guard("follow the loop's optimizers", self.on_step)
        with super().running(), register_optimizer_step_post_hook(on_step):
            yield

    # The loops.

    def epochs(self, items: Iterable[Any]) -> Iterator[Any]:
        with job.guarded("read the script's loops"):
            self.strays.look_at(untracked.askers()[-1])
        may_repeat = isinstance(items, (list, tuple))  # such as each stage's size of image
        for index, item in enumerate(items):
            self.epoch, self.passes = (index, item if type(item) is int and not may_repeat else None), 0
            if self.saved:
                if not self.is_saved_epoch():
                    continue
                self.restore(last_time=not self.saved["in_pass"])
            elif not self.positions:
                self.rest(in_pass=False)
            step = job.get_step()
            with (
                awaited.rehearsing() if self.saved else contextlib.nullcontext()
            ):  # the epoch's top may train
                yield item
            if self.saved:
                self.fail("the epoch did not reach run.batches, where its snapshot was taken")
            if not self.positions:
                self.count_if_untrained(step)
        if self.saved:
            self.fail("the loop no longer has the epoch in which its snapshot was taken")

    def walk(self, loader: Any, start: int | None) -> Iterator[Any]:
        self.passes += 1
        bar = loader if _is_bar(loader) else None  # a resume could pass over its batches only by loading them
        position = self.position_of(loader if bar is None else bar.iterable)
        # Only an epoch's first pass can be gone back to without running or skipping another.
        return (self.first_pass if self.passes == 1 else self.other_pass)(position, bar, start)

    def first_pass(self, position: Position, bar: Any, start: int | None) -> Iterator[Any]:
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
        for batch in _batches(position, bar):
            step = job.get_step()
            yield batch if start is None else (start + used, batch)
            used += 1
            del batch
            self.count_if_untrained(step)
            # After the last batch, a resume would skip the body, and leave the script's variables unset.
            if anywhere and used != length and (not position.ahead or position.used):
                self.rest(in_pass=True)

    def read_batch_loop(self) -> bool:
        """Read the source of the loop over batches, and return whether it can resume at any batch."""
        askers = untracked.askers()
        place = tuple((frame.f_code, frame.f_lasti) for frame in askers)
        if place not in self.can_skip:
            self.can_skip[place] = False
            with job.guarded("read the script's loops"):
                if untracked.can_skip(askers):
                    self.can_skip[place] = True
                    self.strays.look_at(askers[-1])
                elif self.epoch:
                    job.notice(COUNTED)
        return self.can_skip[place]

    def other_pass(self, position: Position, bar: Any, start: int | None) -> Iterator[Any]:
        number = next(number for number, known in self.positions.items() if known is position)
        if saved := self.saved_positions.pop(number, None):
            with job.guarded("restore a loader"):
                position.restore({**saved, "epochs": {}})  # the script has set its epoch by now
        return _numbered(_batches(position, bar), start)

    def position_of(self, loader: Any) -> Position:
        known = next((known for known in self.positions.values() if known.given is loader), None)
        if known is None or self.passes == 1:
            self.positions[self.passes] = known = loader_position.follow(loader) if known is None else known
        return known

    def count_if_untrained(self, step_before: int) -> None:
        """In a loop with no optimizer, each turn is a step."""
        if not self.trains and job.get_step() == step_before and not awaited.pending():
            job.step()

    # What a snapshot lacks.

    def on_step(self, optimizer: Any, arguments: object, keywords: object) -> None:
        if not tracing.is_compiling() and id(optimizer) not in self.kept.held:
            wrappers = (
                getattr(value, "optimizer", None)
                for value in self.kept.held.values()
                if hasattr(value, "step")
            )
            if all(inner is not optimizer for inner in wrappers) and Resume.under_way[-1] is self:
                self.doubt(f"trainguard.Run was not given the job's {type(optimizer).__name__}")

    def expected_doubts(self) -> Iterator[str]:
        yield from super().expected_doubts()
        yield from self.lacks

    def doubt(self, text: str) -> None:
        if text not in self.lacks:
            self.lacks[text] = None
            job.notice(f"a resume may not be exact: {text}")

    def get_strays(self) -> State:
        """Return the state that `Run` was not given, and add a doubt for what cannot be kept."""
        state: State = {}
        with job.guarded("read the script's loops"):
            state, lost = self.strays.get()
            lost += self.strays.changed(self.positions.values())
            if names := [name for name in lost if name not in self.told]:
                self.told.update(names)
                self.doubt(f"trainguard.Run was not given {', '.join(f'`{name}`' for name in names)}")
        groups = (group for each in self.kept.of_type(torch.optim.Optimizer) for group in each.param_groups)
        has_scheduler = any(
            hasattr(value, "step") and not hasattr(value, "param_groups") and not hasattr(value, "unscale_")
            for value in self.kept.held.values()
        )
        if not self.lacks and not has_scheduler and any("initial_lr" in group for group in groups):
            self.doubt("trainguard.Run was not given the job's learning-rate scheduler")
        return state

    # Snapshots.

    @property
    def has_stepped(self) -> bool:
        """A loop that only validates is soon run again, and must not become the resume point."""
        return self.resumes or job.get_step() != self.first_step

    def rest(self, in_pass: bool) -> None:
        if self.must_take or self.has_stepped:
            self.snapshot_if_due(lambda: self.state(in_pass), forced=self.must_take)
        self.must_take = False

    @property
    def accelerators(self) -> list[Any]:
        return self.survey.accelerators if self.survey else []

    def other_loaders(self) -> Iterator[tuple[int, Position]]:
        """Yield the loaders with persistent workers outside `run.batches`. Starting workers draws a seed."""
        ours = {
            id(each) for position in self.positions.values() for each in (position.given, position.loader)
        }
        for number, reference in enumerate(self.survey.lasting_loaders if self.survey else ()):
            if (loader := reference()) is not None and id(loader) not in ours:
                yield number, loader_position.follow(loader)

    def state(self, in_pass: bool) -> State:
        strays = self.get_strays()
        others = {number: at for number, at in self.other_loaders() if at.has_started and not at.is_loading}
        workers = sum(position.workers for position in {*self.positions.values(), *others.values()})
        reads_gradients = any("grad" in frame.f_code.co_names for frame in frames.stack())
        strangers = [OTHER_WORKERS] if len(multiprocessing.active_children()) > workers else []
        return {
            **self.kept.get({} if reads_gradients else progress.spent_gradients()),
            "strays": strays,
            "accelerators": [
                (each.step, each.scaler and each.scaler.state_dict()) for each in self.accelerators
            ],
            "epoch": self.epoch,
            "in_pass": in_pass,
            "positions": {**self.saved_positions, **{key: at.state() for key, at in self.positions.items()}},
            "other_loaders": {number: position.state() for number, position in others.items()},
            "random": randomness.capture(),
            "doubts": [*self.lacks, *strangers],
        }

    def is_saved_epoch(self) -> bool:
        """Compare the epoch's value if it has one, since a script that resumes itself starts its range
        later."""
        if not self.saved or not self.saved["epoch"] or not self.epoch:
            return False
        index, value = self.saved["epoch"]
        return bool(self.epoch[0] == index if value is None else self.epoch[1] == value)

    def restore(self, last_time: bool, position: Position | None = None) -> None:
        saved: Any = self.saved
        with self.restoring():
            if position is not None and not (saved["in_pass"] and bool(saved["epoch"]) == bool(self.epoch)):
                raise ValueError("the script's loops have changed")
            doubts = self.strays.set(saved["strays"])
            regroup.restore(saved, *self.kept.trained())
            self.kept.set(saved)
            for accelerator, (step, scaler) in zip(self.accelerators, saved["accelerators"]):
                accelerator.step = step
                if scaler:
                    accelerator.scaler.load_state_dict(scaler)
            for number, other in self.other_loaders():
                if number in saved["other_loaders"] and not other.has_started:
                    self.doubts += other.restore(saved["other_loaders"][number])
            if position is not None:
                self.saved_positions = saved["positions"]
                self.doubts += position.restore(self.saved_positions.pop(1))
            randomness.restore(saved["random"])
        if last_time:
            self.doubts += saved["doubts"] + doubts
            for model in self.kept.of_type(torch.nn.Module):
                self.doubts += randomness.doubts(model)
            if ffi.tg_job_saves() != self.saves_before:
                self.doubts.append(
                    "the top of the epoch ran again and saved a file, with the state of mid-epoch"
                )
            self.confirm()
            self.saved = None

    # The final state.

    def leave(self) -> None:
        """The script has let go of the loop before its end."""
        self.is_left = True
        with job.guarded("read the script's loops"):
            *generators, reader = untracked.askers() or [None]
            if (
                reader
                and self.survey
                and reader.f_code is self.survey.reader
                and site.is_leaving_loop(reader)
            ):
                if not generators and self.survey.site.is_plain_break(reader.f_lineno):
                    self.end()
                else:
                    self.note(unkept="it was not left by a plain `break`")

    def end(self) -> None:
        if not (self.keeps and self.has_stepped and self.survey and not self.saved):
            return
        with job.guarded("keep the result of training"):
            try:
                if why := self.obstacle() or "it is no `for` statement's" * (not self.number):
                    raise side_effects.Lost(why)
                self.afford(self.kept.size())
                changes = side_effects.get(self.survey)
                size = self.afford(self.kept.size() + side_effects.size(changes))
            except side_effects.Lost as lost:
                self.note(unkept=str(lost))
                return
            Loop.bytes_kept += size
            self.finish([], lambda: {**self.kept.get(), "changes": changes, "random": randomness.capture()})

    def afford(self, size: int) -> int:
        """Return the size of all ranks' final states, or raise `Lost`. A sweep may fill a quarter of the free
        room."""
        seconds = time.monotonic() - self.began
        if size > _SMALL_STATE and size / _BYTES_A_SECOND > _SHARE_OF_TIME * seconds and not self.resumes:
            raise side_effects.Lost("it was too short for its state to be worth keeping")
        size *= self.ranks
        room = shutil.disk_usage(job.run_folder()).free
        if 4 * (Loop.bytes_kept + size) > room + Loop.bytes_kept:
            raise side_effects.Lost("the disk had no room for its state")
        return size

    def skip(self) -> None:
        saved, survey = self.saved, self.survey
        with self.restoring():
            assert saved and survey
            self.doubts += side_effects.restore(survey, saved["changes"])
            regroup.restore(saved, *self.kept.trained())
            self.kept.set(saved)
            randomness.restore(saved["random"])
        self.confirm()
