"""One training call across attempts: how it starts, what it keeps, and the judgement of its resume.

A driver (an adapter, or the loop behind `Run`) subclasses `Resume`, and makes one for each training call. It
knows what the state is and where the loop is at rest. All the rest is here. In this order, a driver must:

1. `place` the call, with values that tell it from the script's other calls. That sets `start`, and loads
   `saved`. The driver reads no checkpoint before this.
2. Do the rest inside `running()`.
3. If the call `resumes` or is `skipped`: put `saved` back inside `restoring()`, add to `doubts` whatever may
   now go otherwise, and `confirm`, all before the first step. A skipped call then makes no step. `saved` is
   on the host: copy it into the job's tensors, and pass what the job keeps by value through `placed`.
4. Wherever the loop is at rest, on every rank alike: `commit` the files that the framework has just saved,
   and offer `snapshot_if_due`. A state is a dict of live tensors and plain values.
5. `finish` once the training has come to its end, with all that the code after the call may use.
6. Answer `stops_early`, so that a training which a stop signal has ended does not count as finished.

Only `fail` and `restoring` end the attempt. Any other failure of ours is one warning.
"""

from __future__ import annotations

import contextlib
import enum
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ClassVar, NoReturn, Union

import torch

from trainguard import remedies
from trainguard._core import distributed, ffi, job, stop_signals
from trainguard._files import ledger
from trainguard._resume import awaited, calls
from trainguard._resume.description import Description, differences
from trainguard._saves import saves
from trainguard._snapshot import loading, pickling, snapshots
from trainguard._state import placement, states
from trainguard._state.states import State
from trainguard._steps import progress

PathLike = Union[str, os.PathLike[str]]

SEVERAL_RANKS = "with several ranks, random numbers start afresh"
_SKIPS_NAMED = 3  # a sweep may have hundreds


class Start(enum.Enum):
    FRESH = enum.auto()  # from its first step
    SNAPSHOT = enum.auto()  # `saved` has all the state, and `checkpoint` is only a name
    GENERATION = enum.auto()  # from `checkpoint`; `saved` is its sidecar, or None if that is unusable
    SKIPPED = enum.auto()  # it finished in an earlier attempt, and `saved` is its final state
    REHEARSAL = enum.auto()  # from its first step, before the call to resume; it counts and keeps nothing


class Snapshots(enum.Enum):
    OFF = enum.auto()
    WANTED = enum.auto()
    TAKEN = enum.auto()  # the last try gave one


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """The updates in the block are no steps of the run, as in a search for a learning rate."""
    with progress.paused(), saves.untracked():
        yield


class Resume:
    framework: ClassVar[str]  # names its calls in their records and labels
    measurements: ClassVar[tuple[str, ...]] = ()  # the parts of its state that may rightly hold NaNs
    every_rank: ClassVar[bool] = True  # keeps its own state; else only rank 0 does
    takes_edits: ClassVar[bool] = False  # its state fits a script in which the user has changed a setting
    only_copies: ClassVar[bool] = False  # from `saved`, and so hands none of its tensors to the job
    under_way: ClassVar[list[Resume]] = []  # in this process, outermost first
    before_join: ClassVar[Callable[[Resume], None] | None] = None  # for the follower of unedited loops
    skips: ClassVar[int] = 0
    earlier_doubts: ClassVar[list[str]] = []  # from the calls that this process has skipped

    def __init__(self, rank: int, ranks: int) -> None:
        self.rank, self.ranks = rank, ranks
        distributed.set_rank(rank, ranks)
        self.together = ranks > 1 and self.every_rank
        self.trains = True  # else it may be the loop over a sweep's calls
        self.start = Start.FRESH
        self.snapshots = Snapshots.WANTED
        self.holds_resume_point = False  # else it is fresh, or finished before the one that does
        self.checkpoint = ""
        self.saved: State | None = None
        self.has_own_state = ranks == 1  # `saved` is this rank's, and not rank 0's for all
        self.doubts: list[str] = []
        self.foretold: str | None = None
        self.signals = stop_signals.Watch()

    @property
    def is_unasked(self) -> bool:
        """Whether the call is a loop that we follow unasked. Its driver tells the supervisor how it would
        resume, and the script's own checkpoints stay as a way to fall back to."""
        return self.framework == "script"

    @property
    def resumes(self) -> bool:
        return self.start in (Start.SNAPSHOT, Start.GENERATION)

    @property
    def skipped(self) -> bool:
        return self.start is Start.SKIPPED

    @property
    def takes_part(self) -> bool:
        return self.rank == 0 or self.together

    @property
    def keeps(self) -> bool:
        """Whether this rank adds its state to generations and snapshots."""
        return self.takes_part and not self.skipped and not self.rehearses

    @property
    def rehearses(self) -> bool:
        """A rehearsal becomes a training once the job gets to its resume point, as another process may."""
        return self.start is Start.REHEARSAL and bool(not self.call.number or awaited.pending())

    @property
    def writes(self) -> bool:
        return self.rank == 0 and self.keeps

    def stops_early(self) -> bool:
        """Whether the training has been told to stop before its planned end."""
        return False

    def is_cut_short(self) -> bool:
        """Whether a stop signal is ending the training. Its state then says so, and must not be kept: a
        resume from that state would stop at once."""
        return self.signals.has_signal() and self.stops_early()

    # How the call starts.

    def place(
        self,
        values: Mapping[str, object],
        continues: Callable[[calls.Call], bool] = lambda call: False,
        context: Mapping[str, object] | None = None,
    ) -> None:
        """Find this call among those of earlier attempts, and so decide how it starts. A call with another
        number among its `values` is another training. One with another `context` is only not skipped."""
        description = Description.of(values, context or {}, self.ranks)
        unfinished = None if awaited.has_finished() else awaited.pending()
        edited = self.takes_edits and bool(ffi.tg_job_is_edited())
        call = calls.recognise(self.framework, description, self.rank, unfinished, continues, edited)
        if call is None and unfinished:
            self.complain(description, unfinished)
            self.join(calls.unrecorded(self.framework, description))
        elif call is None:
            self.join(calls.add(self.framework, description, self.rank, self.ranks))
        elif continues(call):
            self.join(call)
        else:
            changed = differences(call.settings, description.settings)
            others = (
                call.changes(description)
                if ffi.tg_job_is_edited()
                else differences(call.context, description.context)
            )
            is_unchanged = not changed and not others
            if changed := changed + differences(call.names, description.names):
                self.doubts.append(f"the script now gives another {', '.join(changed)}")
            self.join(call, is_unchanged)

    def complain(self, description: Description, unfinished: calls.Call) -> None:
        """Note how a call that no earlier attempt made differs. It is harmless until it trains."""
        changed = differences(unfinished.settings, description.settings)
        what = ", ".join(changed) or "place in the script"
        if unfinished.command not in ("", description.command):
            what = "command line"
        elif unfinished.framework != self.framework:
            what = "framework"
        awaited.complaint = f"this is not the training that saved the checkpoint: it has another {what}"
        if (
            calls.unclaimed(self.framework, description, self.rank)[:1] == [unfinished]
            and "loop" not in changed
        ):
            self.fail(awaited.complaint)

    def join(self, call: calls.Call, is_unchanged: bool = True) -> None:
        """Do the second half of `place`. A process that is told its call needs only this half."""
        if Resume.before_join:
            Resume.before_join(self)
        self.call = call
        self.holds_resume_point = job.resume_label() in (call.label(False), call.label(True))
        if self.holds_resume_point and not awaited.has_finished():
            self.has_own_state |= distributed.resume_ranks() == self.ranks
            self.load(Start.SNAPSHOT if snapshots.resumes() else Start.GENERATION)
        elif self.holds_resume_point or (is_unchanged and awaited.follows(call) and call.final(0).exists()):
            self.has_own_state |= all(call.final(rank).exists() for rank in range(self.ranks))
            self.load(Start.SKIPPED)
        else:
            self.start_over()
        if not self.has_own_state:
            self.doubts.append(SEVERAL_RANKS)
            placement.forget_homes()  # rank 0's tensors must not land on its device in every rank

    def start_over(self) -> None:
        call, holder = self.call, awaited.pending()
        if holder and (not awaited.has_finished() or 0 < call.number < holder.number):
            self.start = Start.REHEARSAL
        elif holder:
            awaited.pass_by()
        if job.resume_label() and (call.saved or "unkept" in call.notes):
            why = call.notes.get("unkept", "the resume point is another call's")
            self.notice(f"training call {call.number} starts over: {why}")
        if call.finished:
            call.finished = False
            self.write_record()

    def load(self, start: Start) -> None:
        """Every call that resumes or is skipped is opened here, before any of its files is read."""
        self.start = start
        ledger.rewind(self.call.label(start is Start.SKIPPED))
        if start is Start.SKIPPED:
            with self.restoring():
                self.saved = self.load_final(self.rank if self.has_own_state else 0)
        elif start is Start.SNAPSHOT:
            self.checkpoint, self.snapshots = job.resume_checkpoint() or "a snapshot", Snapshots.TAKEN
            with self.restoring():
                self.saved = self.unpacked(states.checked(snapshots.load(self.load_onto(), self.only_copies)))
        else:
            self.checkpoint = job.resume_checkpoint()
            if not os.path.exists(self.checkpoint):
                self.fail(
                    f"{self.checkpoint} is gone; does the script empty its output folder when it starts?"
                )
            try:
                self.saved = self.unpacked(states.load(job.resume_part(), self.load_onto()))
            except Exception as error:
                self.doubts.append(
                    f"only {self.framework}'s own checkpoint was usable ({type(error).__name__})"
                )

    def load_final(self, rank: int) -> State:
        return self.unpacked(states.checked(loading.from_file(self.call.final(rank), self.load_onto())))

    def load_onto(self) -> str | None:
        """The device may be full, or not yet chosen. `placement.placed` sends a value back there."""
        return "cpu"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        is_known = self.start is Start.REHEARSAL and self.call.number
        Resume.under_way.append(self)
        ledger.begin_call(marks_saves=self.is_unasked)
        self.foretell()
        try:
            with (
                self.signals.watching(self.stops_early),
                awaited.rehearsing() if is_known else contextlib.nullcontext(),
            ):
                yield
        finally:
            Resume.under_way.remove(self)
            ledger.end_call()
            snapshots.stop()
            if self.keeps and self.call.last_step != job.get_step() and not sys.is_finalizing():
                self.call.last_step = job.get_step()
                self.write_record()

    # Putting its state back.

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """End the attempt if the block fails, since the job must not train on half a state."""
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:350]
            way_around = "; `trainguard resume --no-snapshots` prefers a checkpoint"
            self.fail(
                f"its saved state could not be restored ({cause})"
                + way_around * (self.start is Start.SNAPSHOT and self.call.saved and not self.is_unasked)
            )

    def fail(self, why: str) -> NoReturn:
        awaited.fail(why)

    def expect(self, what: str, actual: object, saved: object) -> None:
        if actual != saved:
            self.fail(f"the {what} is {actual}, but it was {saved} at the checkpoint")

    def set_random(self, state: State, generators: Iterable[torch.Generator] = ()) -> None:
        if self.has_own_state:  # else all ranks would get the numbers of rank 0
            states.set_random(state, generators)

    def replicates(self) -> bool:
        """Whether every rank has the whole weights, as under DDP."""
        return True

    def confirm(self) -> None:
        """Every call that resumes or is skipped gets here once, when its state is wholly back."""
        ledger.rewind(self.call.label(self.skipped), rejoins=self.holds_resume_point)
        Resume.earlier_doubts[:] = dict.fromkeys(
            [*Resume.earlier_doubts, *self.doubts, *self.common_doubts(), *remedies.doubts()]
        )
        if self.saved and self.skipped:
            Resume.skips += 1
            first = (
                f"training call {self.call.number} had finished; its result is restored, not trained again"
            )
            self.notice(first if Resume.skips <= _SKIPS_NAMED else "so are those of more finished calls")
            job.set_step(max(job.get_step(), self.saved["step"]))
        if self.holds_resume_point and (self.rank == 0 or self.has_own_state):
            how = job.APPROXIMATE if Resume.earlier_doubts else job.EXACT
            job.resumed(how, "; ".join(Resume.earlier_doubts))
        if self.holds_resume_point:
            awaited.reach()

    def common_doubts(self) -> Iterator[str]:
        """Why the steps to come may round otherwise, whatever drives them."""
        if self.skipped:
            return
        if self.ranks > 2 and self.has_own_state and self.replicates():
            yield distributed.BUCKETS
        if self.saved and self.saved["threads"] != torch.get_num_threads():
            yield "another number of threads rounds sums differently"

    # What it keeps.

    def notice(self, text: str) -> None:
        if self.rank == 0:
            job.notice(text)

    def note(self, **notes: object) -> None:
        """Keep JSON values in the call's record, as `call.notes`."""
        if any(self.call.notes.get(key, ...) != value for key, value in notes.items()):
            self.call.notes.update(notes)
            self.write_record()

    def write_record(self) -> None:
        if self.rank == 0 and self.call.number:
            with job.guarded("record a training call"):
                self.call.write()

    def expected_doubts(self) -> Iterator[str]:
        """Why a resume from what the call keeps now may not be exact."""
        if self.ranks > 1 and not self.together:
            yield SEVERAL_RANKS
        elif self.ranks > 2 and self.replicates():
            yield distributed.BUCKETS

    def foretell(self) -> None:
        """Tell the supervisor how a resume would go now, if that is news."""
        with job.guarded("tell how the job would resume"):
            doubts = "; ".join(self.expected_doubts())
            if self.keeps and self.trains and doubts != self.foretold and not self.is_unasked:
                self.foretold = doubts
                job.outlook(job.APPROXIMATE if doubts else job.EXACT, doubts)

    def note_saved(self) -> None:
        self.foretell()
        if not self.call.saved:
            self.call.saved = True
            self.write_record()

    def packed(self, state: State) -> State:
        """Return the form in which we store a sidecar, a snapshot or a final state."""
        measurements = {name: states.as_bits(state[name]) for name in state.keys() & self.measurements}
        return {**state, **measurements, "version": states.VERSION, "threads": torch.get_num_threads()}

    def unpacked(self, state: State) -> State:
        return state | {name: states.from_bits(state[name]) for name in state.keys() & self.measurements}

    def write_state(self, state: State, path: PathLike) -> bool:
        """Return False if the disk cannot spare the room. The file may also be removed later, to make
        room."""
        pickled = pickling.Pickled(state, (), on_gpus=False, apart={})
        fits = saves.has_room(len(pickled.bytes) + sum(storage.nbytes() for storage in pickled.storages))
        if fits:
            torch.save(state, path)
        return fits

    def commit(self, paths: Iterable[PathLike], state: Callable[[], State]) -> None:
        """Make a generation of files that the framework has written; the first is the checkpoint."""
        if not self.keeps or self.is_cut_short():
            return
        with (
            job.guarded("keep a generation"),
            saves.generation(self.call.label(False), self.together) as generation,
        ):
            for path in paths if self.rank == 0 else ():
                generation.keep(os.path.abspath(path))
            with job.guarded("keep what an exact resume needs"):
                self.write_state(self.packed(state()), generation.sidecar)
        self.note_saved()

    def obstacle(self) -> str:
        """Why this training cannot have snapshots, if so."""
        return ""

    def snapshot_due(self) -> bool:
        """Ask only where the loop is at rest, or about to be."""
        return self.snapshots is not Snapshots.OFF and self.keeps and snapshots.due()

    def snapshot_if_due(self, state: Callable[[], State], forced: bool = False) -> None:
        if self.snapshot_due() or (forced and self.snapshots is not Snapshots.OFF and self.keeps):
            self.snapshot(state, wait=forced)

    def snapshot(self, state: Callable[[], State], wait: bool) -> None:
        if self.is_cut_short():
            return
        self.snapshots = Snapshots.OFF  # and so they stay, if anything here fails
        with job.guarded("take a snapshot"):
            alone = "each rank trains by itself" * (distributed.ranks() > self.ranks)
            if why := alone or self.obstacle():
                if self.call.notes.get("obstacle") != why:
                    self.notice(f"this training has no snapshots, and resumes from its checkpoints: {why}")
                self.note(obstacle=why)
            else:
                taken = snapshots.take(self.call.label(False), lambda: self.packed(state()), wait)
                self.snapshots = Snapshots.TAKEN if taken else Snapshots.WANTED
        if self.snapshots is Snapshots.TAKEN:
            self.note_saved()
        elif self.snapshots is Snapshots.OFF:
            snapshots.stop()

    def finish(self, paths: Iterable[PathLike], state: Callable[[], State]) -> None:
        """Every call that has finished keeps here what a later attempt needs to skip it."""
        if not self.keeps or self.is_cut_short():
            return
        call, final = self.call, self.call.final(self.rank)
        with job.guarded("keep the result of training"):
            call.last_step, call.finished_at = job.get_step(), time.time()
            with saves.generation(call.label(True), self.together) as generation:
                if not self.write_state({**self.packed(state()), "step": call.last_step}, final):
                    return
                for path in (*paths, final):
                    generation.keep(os.path.abspath(path))
            call.finished = True
            self.write_record()
