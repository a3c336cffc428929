"""One training call across attempts: how it starts, what it keeps, and the judgement of its resume.

A driver (an adapter, or the loop behind `Run`) subclasses `Resume`, and makes one for each training call. It
knows what the state is and where the loop is at rest. All the rest is here. In this order, a driver must:

1. `place` the call, with values that tell it from the script's other calls. That sets `start`, and loads
   `saved`. The driver reads no checkpoint before this.
2. Do the rest inside `running()`.
3. If the call `resumes` or is `skipped`: put `saved` back inside `restoring()`, add to `doubts` whatever may
   now go otherwise, and `confirm`, all before the first step. A skipped call then makes no step.
4. Wherever the loop is at rest, on every rank alike: `commit` the files that the framework has just saved,
   and offer `snapshot_if_due`. A state is a dict of live tensors and plain values.
5. `finish` once the training has come to its end, with all that the code after the call may use.

Only `fail` and `restoring` end the attempt. Any other failure of ours is one warning.
"""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ClassVar, NoReturn, Union

import torch

from trainguard import _library, _progress, _saves, _snapshot, _snapshot_pickle, _together, remedies
from trainguard._resume import calls, states
from trainguard._resume.states import State

PathLike = Union[str, os.PathLike[str]]

SEVERAL_RANKS = "with several ranks, random numbers start afresh"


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
    """For updates that are no steps of the run: a search for a learning rate, or a call made over again."""
    with _progress.paused(), _saves.untracked():
        yield


class Resume:
    framework: ClassVar[str]  # names its calls in their records and labels
    measurements: ClassVar[tuple[str, ...]] = ()  # the parts of its state that may rightly hold NaNs
    every_rank: ClassVar[bool] = True  # keeps its own state; else only rank 0 does
    earlier_doubts: ClassVar[list[str]] = []  # from the calls that this process has skipped

    def __init__(self, rank: int, ranks: int) -> None:
        self.rank, self.ranks = rank, ranks
        _together.set_rank(rank, ranks)
        self.together = ranks > 1 and self.every_rank
        self.start = Start.FRESH
        self.snapshots = Snapshots.WANTED
        self.holds_resume_point = False  # else it is fresh, or finished before the one that does
        self.checkpoint = ""
        self.saved: State | None = None
        self.has_own_state = ranks == 1  # `saved` is this rank's, and not rank 0's for all
        self.doubts: list[str] = []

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
        return self.takes_part and self.start not in (Start.REHEARSAL, Start.SKIPPED)

    @property
    def writes(self) -> bool:
        return self.rank == 0 and self.keeps

    # How the call starts.

    def place(
        self, values: Mapping[str, object], continues: Callable[[calls.Call], bool] = lambda call: False
    ) -> None:
        """Find this call among those of earlier attempts, and so decide how it starts."""
        description = calls.Description.of(values)
        label = _library.resume_label()
        unfinished = next((call for call in calls.recorded() if call.label(False) == label), None)
        awaited = (
            unfinished if unfinished and self.takes_part and not unfinished.is_claimed(self.rank) else None
        )
        call = calls.recognise(self.framework, description, self.rank, continues)
        if call is None and awaited and awaited == calls.next_in_order(self.rank):
            changed = ", ".join(calls.differences(awaited.settings, description.settings)) or "framework"
            self.fail(f"this is not the training that saved the checkpoint: it has another {changed}")
        if (
            call
            and not continues(call)
            and (changed_names := calls.differences(call.names, description.names))
        ):
            self.doubts.append(f"the script now gives another {', '.join(changed_names)}")
        self.join(call or calls.add(self.framework, description, self.rank))
        if self.start is not Start.FRESH:
            return
        if awaited:
            self.start = Start.REHEARSAL
        if self.call.saved and label:
            self.notice(
                f"training call {self.call.number} starts over: it did not finish, and has no generation"
            )
        if label.endswith(":finished") and self.rank == 0:
            self.vouch_if_skipped()

    def vouch_if_skipped(self) -> None:
        """A script may itself skip the finished call that the resume point belongs to."""
        final = next((call for call in calls.recorded() if call.label(True) == _library.resume_label()), None)
        if final and not final.is_claimed(0):
            _library.resumed(_library.CONFIRMED, "the script went on to its next training call")

    def join(self, call: calls.Call) -> None:
        """In place of `place`, for a process that is told which call it is part of."""
        self.call = call
        label = _library.resume_label()
        unfinished = next((other for other in calls.recorded() if other.label(False) == label), None)
        self.holds_resume_point = label in (call.label(False), call.label(True))
        if label == call.label(False):
            self.has_own_state |= _together.resume_ranks() == self.ranks
            self.load(Start.SNAPSHOT if _snapshot.resumes() else Start.GENERATION)
        elif self.holds_resume_point or (
            call.finished
            and (call.folder / "final.pt").exists()
            and not (unfinished and unfinished.number < call.number)
        ):
            self.load(Start.SKIPPED)
        if not self.has_own_state:
            self.doubts.append(SEVERAL_RANKS)
        if call.finished != self.skipped:
            call.finished = self.skipped
            self.write_record()

    def load(self, start: Start) -> None:
        """Every call that resumes or is skipped is opened here, before any of its files is read."""
        self.start = start
        if start is Start.SKIPPED:
            with self.restoring():
                self.saved = self.unpacked(states.load(self.call.folder / "final.pt", self.load_onto()))
        elif start is Start.SNAPSHOT:
            self.checkpoint, self.snapshots = _library.resume_checkpoint() or "a snapshot", Snapshots.TAKEN
            with self.restoring():
                self.saved = self.unpacked(states.checked(_snapshot.load(self.load_onto())))
        else:
            self.checkpoint = _library.resume_checkpoint()
            if not os.path.exists(self.checkpoint):
                self.fail(
                    f"{self.checkpoint} is gone; does the script empty its output folder when it starts?"
                )
            try:
                self.saved = self.unpacked(states.load(_library.resume_part(), self.load_onto()))
            except Exception as error:
                self.doubts.append(
                    f"only {self.framework}'s own checkpoint was usable ({type(error).__name__})"
                )

    def load_onto(self) -> str | None:
        """Rank 0's tensors must not land on its device in every rank."""
        return None if self.has_own_state and torch.cuda.is_available() else "cpu"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            with uncounted() if self.start is Start.REHEARSAL else contextlib.nullcontext():
                yield
        finally:
            _snapshot.stop()

    # Putting its state back.

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Unlike our other failures, one that leaves half a state behind must not be trained on."""
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:350]
            way_around = "; `trainguard resume --no-snapshots` prefers a checkpoint"
            self.fail(
                f"its saved state could not be restored ({cause})"
                + way_around * (self.start is Start.SNAPSHOT and self.call.saved)
            )

    def fail(self, why: str) -> NoReturn:
        _library.resumed(_library.FAILED, why[:500])
        raise SystemExit(1)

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
        Resume.earlier_doubts[:] = dict.fromkeys(
            [*Resume.earlier_doubts, *self.doubts, *self.common_doubts(), *remedies.doubts()]
        )
        if self.saved and self.skipped:
            self.notice(
                f"training call {self.call.number} had finished; its result is restored, not trained again"
            )
            _library.set_step(max(_library.get_step(), self.saved["step"]))
        if self.holds_resume_point and (self.rank == 0 or self.has_own_state):
            how = _library.APPROXIMATE if Resume.earlier_doubts else _library.EXACT
            _library.resumed(how, "; ".join(Resume.earlier_doubts))

    def common_doubts(self) -> Iterator[str]:
        """Why the steps to come may round otherwise, whatever drives them."""
        if self.skipped:
            return
        if self.ranks > 2 and self.has_own_state and self.replicates():
            yield _together.BUCKETS
        if self.saved and self.saved["threads"] != torch.get_num_threads():
            yield "another number of threads rounds sums differently"

    # What it keeps.

    def notice(self, text: str) -> None:
        if self.rank == 0:
            _library.notice(text)

    def note(self, **notes: object) -> None:
        """Keep JSON values in the call's record, as `call.notes`."""
        if any(self.call.notes.get(key, ...) != value for key, value in notes.items()):
            self.call.notes.update(notes)
            self.write_record()

    def write_record(self) -> None:
        if self.rank == 0:
            with _library.guarded("record a training call"):
                self.call.write()

    def note_saved(self) -> None:
        if not self.call.saved:
            self.call.saved = True
            self.write_record()

    def label(self) -> str:
        """Rank 0 numbers a new call. The others have trained with it since, so its record is there."""
        if not self.call.number:
            self.call.number = calls.recorded()[-1].number
        return self.call.label(False)

    def packed(self, state: State) -> State:
        """What we store: a sidecar, a snapshot or a final state."""
        measurements = {name: states.as_bits(state[name]) for name in state.keys() & self.measurements}
        return {**state, **measurements, "version": states.VERSION, "threads": torch.get_num_threads()}

    def unpacked(self, state: State) -> State:
        return state | {name: states.from_bits(state[name]) for name in state.keys() & self.measurements}

    def write_state(self, state: State, path: PathLike) -> bool:
        """False if the disk cannot spare the room. Such a file may also be removed later, to make room."""
        pickled = _snapshot_pickle.Pickled(state, (), on_gpus=False)
        fits = _saves.has_room(len(pickled.bytes) + sum(storage.nbytes() for storage in pickled.storages))
        if fits:
            torch.save(state, path)
        return fits

    def commit(self, paths: Iterable[PathLike], state: Callable[[], State]) -> None:
        """Make a generation of files that the framework has written; the first is the checkpoint."""
        if not self.keeps:
            return
        with (
            _library.guarded("keep a generation"),
            _saves.generation(self.label(), self.together) as generation,
        ):
            for path in paths if self.rank == 0 else ():
                generation.keep(os.path.abspath(path))
            with _library.guarded("keep what an exact resume needs"):
                self.write_state(self.packed(state()), generation.sidecar)
        self.note_saved()

    def obstacle(self) -> str:
        """Why this training cannot have snapshots, if so."""
        return ""

    def snapshot_due(self) -> bool:
        """Ask only where the loop is at rest, or about to be."""
        return self.snapshots is not Snapshots.OFF and self.keeps and _snapshot.due()

    def snapshot_if_due(self, state: Callable[[], State], forced: bool = False) -> None:
        if self.snapshot_due() or (forced and self.snapshots is not Snapshots.OFF and self.keeps):
            self.snapshot(state, wait=forced)

    def snapshot(self, state: Callable[[], State], wait: bool) -> None:
        self.snapshots = Snapshots.OFF  # and so they stay, if anything here fails
        with _library.guarded("take a snapshot"):
            alone = "each rank trains by itself" * (_together.ranks() > self.ranks)
            if why := alone or self.obstacle():
                if self.call.notes.get("obstacle") != why:
                    self.notice(f"this training has no snapshots, and resumes from its checkpoints: {why}")
                self.note(obstacle=why)
            else:
                taken = _snapshot.take(self.label(), lambda: self.packed(state()), wait)
                self.snapshots = Snapshots.TAKEN if taken else Snapshots.WANTED
        if self.snapshots is Snapshots.TAKEN:
            self.note_saved()
        elif self.snapshots is Snapshots.OFF:
            _snapshot.stop()

    def finish(self, paths: Iterable[PathLike], state: Callable[[], State]) -> None:
        """Every call that has finished keeps here what a later attempt needs to skip it."""
        if not self.writes:
            return
        final = self.call.folder / "final.pt"
        with _library.guarded("keep the result of training"):
            with _saves.generation(self.call.label(True)) as generation:
                if not self.write_state({**self.packed(state()), "step": _library.get_step()}, final):
                    return
                for path in (*paths, final):
                    generation.keep(os.path.abspath(path))
            self.call.finished = True
            self.call.write()
