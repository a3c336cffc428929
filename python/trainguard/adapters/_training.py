"""What every adapter does around a training call: place it, commit its generations, vouch for its resume."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Union

import torch

from trainguard import _library, _progress, _saves, _snapshot, _together, remedies
from trainguard.adapters import _calls, _state
from trainguard.adapters._state import State

PathLike = Union[str, os.PathLike[str]]
Method = Callable[..., Any]

SEVERAL_RANKS = "with several ranks, random numbers start afresh"


def around(owner: Any, name: str, hook: Method) -> None:
    """Replace a method by hook(original, self, ...)."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    setattr(owner, name, method)


def can_hook(framework: str, version: str, needs: Mapping[Any, str]) -> bool:
    """`needs` has the names, between spaces, that each class or module must have."""
    missing = [name for owner, names in needs.items() for name in names.split() if not hasattr(owner, name)]
    if missing:
        _library.notice(
            f"{framework} {version} has no {missing[0]}, so trainguard cannot resume it unaided; "
            "use --resume-with and the script's own resume option"
        )
    return not missing


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """For updates that are no steps of the run: a search for a learning rate, or a call made over again."""
    with _progress.paused(), _saves.untracked():
        yield


class Training:
    """One training call. A subclass's methods stand in for the framework's for as long as it lasts."""

    framework: ClassVar[str]
    tested: ClassVar[tuple[tuple[int, int], tuple[int, int]]]  # the lowest and highest version, to the minor
    version: ClassVar[str]
    measurements: ClassVar[tuple[str, ...]]  # the parts of its state that may rightly hold NaNs
    every_rank: ClassVar[bool] = True  # keeps its own state; else only rank 0 does
    open: ClassVar[dict[int, Training]] = {}  # by the id of the framework's trainer
    earlier_doubts: ClassVar[list[str]] = []  # from calls that this process skipped

    def __init__(self, trainer: Any, rank: int, ranks: int) -> None:
        self.trainer = trainer
        self.rank = rank
        self.ranks = ranks
        _together.set_rank(rank, ranks)
        self.together = ranks > 1 and self.every_rank
        self.has_own_state = ranks == 1  # `saved` is this rank's, and not rank 0's for all
        self.doubts: list[str] = []
        self.checkpoint = ""  # to resume from
        self.from_snapshot = False  # then `checkpoint` is only a name, and all the state is in `saved`
        self.saved: State | None = None  # the sidecar or snapshot; or if `finished`, the final state
        self.asks_for_snapshots = True
        self.has_snapshots = False  # the last turn gave one
        self.files_changed = False  # by a save that makes no generation
        self.finished = False  # in an earlier attempt
        self.rehearsal = False  # it comes before the call to resume, and never finished

    @classmethod
    def route(cls, owner: Any, name: str, hook: Method, trainer_of: Method = lambda trainer: trainer) -> None:
        """While a trainer's call is open, its method `name` is hook(training, original bound to it, ...)."""

        def dispatch(original: Method, self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            training = cls.open.get(id(trainer_of(self)))
            if training is None:
                return original(self, *arguments, **keywords)
            return hook(training, functools.partial(original, self), *arguments, **keywords)

        around(owner, name, dispatch)

    def place(
        self, values: Mapping[str, object], continues: Callable[[_calls.Call], bool] = lambda call: False
    ) -> None:
        """Find this call among those of earlier attempts, and so decide how it starts."""
        description = _calls.Description.of(values)
        label = _library.resume_label()
        unfinished = next((call for call in _calls.recorded() if call.label(False) == label), None)
        awaited = (
            unfinished if unfinished and self.takes_part and not unfinished.is_claimed(self.rank) else None
        )
        call = _calls.recognise(self.framework, description, self.rank, continues)
        if call is None and awaited and awaited == _calls.next_in_order(self.rank):
            changed = ", ".join(_calls.differences(awaited.settings, description.settings)) or "framework"
            self.fail(f"this is not the training that saved the checkpoint: it has another {changed}")
        if (
            call
            and not continues(call)
            and (changed_names := _calls.differences(call.names, description.names))
        ):
            self.doubts.append(f"the script now gives another {', '.join(changed_names)}")
        self.join(call or _calls.add(self.framework, description, self.rank), unfinished)
        if self.checkpoint or self.finished:
            return
        self.rehearsal = awaited is not None
        if self.call.saved and label:
            self.notice(
                f"training call {self.call.number} starts over: it did not finish, and has no generation"
            )
        if label.endswith(":finished") and self.rank == 0:
            self.vouch_if_skipped()

    def vouch_if_skipped(self) -> None:
        """A script may itself skip the finished call that the resume point belongs to."""
        final = next(
            (call for call in _calls.recorded() if call.label(True) == _library.resume_label()), None
        )
        if final and not final.is_claimed(0):
            _library.resumed(_library.CONFIRMED, "the script went on to its next training call")

    def join(self, call: _calls.Call, unfinished: _calls.Call | None) -> None:
        self.call = call
        label = _library.resume_label()
        self.has_own_state |= label == call.label(False) and _together.resume_ranks() == self.ranks
        if label == call.label(False) and _snapshot.resumes():
            self.checkpoint = _library.resume_checkpoint() or "a snapshot"
            self.from_snapshot = self.has_snapshots = True
            with self.restoring():
                self.saved = self.unpacked(_state.checked(_snapshot.load(self.load_onto())))
        elif label == call.label(False):
            self.checkpoint = _library.resume_checkpoint()
            if not os.path.exists(self.checkpoint):
                self.fail(
                    f"{self.checkpoint} is gone; does the script empty its output folder when it starts?"
                )
            try:
                self.saved = self.unpacked(_state.load(_library.resume_part(), self.load_onto()))
            except Exception as error:
                self.doubts.append(
                    f"only {self.framework}'s own checkpoint was usable ({type(error).__name__})"
                )
        elif label == call.label(True) or (
            call.finished and not (unfinished and unfinished.number < call.number)
        ):
            self.finished = True
            with self.restoring():
                self.saved = self.unpacked(_state.load(call.folder / "final.pt", self.load_onto()))
        if not self.has_own_state:
            self.doubts.append(SEVERAL_RANKS)
        elif self.ranks > 2:
            self.doubts.append(_together.BUCKETS)
        if call.finished != self.finished:
            call.finished = self.finished
            self.write_record()
        self.check_version()
        Training.open[id(self.trainer)] = self

    def load_onto(self) -> str | None:
        """Rank 0's tensors must not land on its device in every rank."""
        return None if self.has_own_state and torch.cuda.is_available() else "cpu"

    def check_version(self) -> None:
        numbers = tuple(int(number) for number in re.findall(r"\d+", self.version)[:2])
        if not self.tested[0] <= numbers <= self.tested[1]:
            untested = f"trainguard has not been tested with {self.framework} {self.version}"
            self.doubts.append(untested)
            self.asks_for_snapshots = False
            self.notice(
                f"{untested}; it will resume this job from its checkpoints, with no snapshots, "
                "and cannot promise that a resume is exact"
            )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What a callback saves on the side must not take the place of a generation that can be resumed."""
        try:
            with uncounted() if self.rehearsal else _saves.untracked():
                yield
        finally:
            del Training.open[id(self.trainer)]
            _snapshot.stop()

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Unlike our other failures, one that leaves half a state behind must not be trained on."""
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:350]
            way_around = "; `trainguard resume --no-snapshots` prefers a checkpoint" * self.from_snapshot
            self.fail(f"its saved state could not be restored ({cause}){way_around}")

    def fail(self, why: str) -> NoReturn:
        _library.resumed(_library.FAILED, why[:500])
        raise SystemExit(1)

    def expect(self, what: str, actual: object, saved: object) -> None:
        if actual != saved:
            self.fail(f"the {what} is {actual}, but it was {saved} at the checkpoint")

    def notice(self, text: str) -> None:
        if self.rank == 0:
            _library.notice(text)

    def note(self, **notes: Any) -> None:
        if any(self.call.notes.get(key, ...) != value for key, value in notes.items()):
            self.call.notes.update(notes)
            self.write_record()

    def write_record(self) -> None:
        if self.rank == 0:
            with _library.guarded("record a training call"):
                self.call.write()

    def first_resume(self, asked: PathLike | None) -> str | None:
        """The user's own resume point, as it was on the first attempt. Asked again, a script that looks for
        its newest checkpoint could find a half-written one."""
        first = self.call.notes.get("resume", ...)
        if first is ... or (first and not os.path.exists(first)):
            self.note(resume=os.fspath(asked) if asked else None)
        path: str | None = self.call.notes["resume"]
        return path

    def confirm(self, device: torch.device) -> None:
        """Call once the framework is known to stand where it stood."""
        if not self.finished and device.type != "cpu":
            self.doubts.append("GPU kernels may not be deterministic")
        if self.saved and not self.finished and self.saved["threads"] != torch.get_num_threads():
            self.doubts.append("another number of threads rounds sums differently")
        self.doubts += remedies.doubts()
        Training.earlier_doubts[:] = dict.fromkeys(Training.earlier_doubts + self.doubts)
        if self.saved and self.finished:
            self.notice(
                f"training call {self.call.number} had finished; its result is restored, not trained again"
            )
            _library.set_step(max(_library.get_step(), self.saved["step"]))
        speaks = self.rank == 0 or self.has_own_state
        if speaks and _library.resume_label() == self.call.label(self.finished):
            how = _library.APPROXIMATE if Training.earlier_doubts else _library.EXACT
            _library.resumed(how, "; ".join(Training.earlier_doubts))

    def set_random(self, state: State, generators: Iterable[torch.Generator] = ()) -> None:
        if self.has_own_state:  # else all ranks would get the numbers of rank 0
            _state.set_random(state, generators)

    @property
    def takes_part(self) -> bool:
        return self.rank == 0 or self.together

    @property
    def keeps(self) -> bool:
        """Whether this rank adds its state to generations and snapshots."""
        return self.takes_part and not self.rehearsal and not self.finished

    @property
    def writes(self) -> bool:
        return self.rank == 0 and self.keeps

    def label(self) -> str:
        """Rank 0 numbers a new call. The others have trained with it since, so its record is there."""
        if not self.call.number:
            self.call.number = _calls.recorded()[-1].number
        return self.call.label(False)

    def has_room(self, size: int) -> bool:
        """A file of ours must never be why the job's own next save finds the disk full."""
        if shutil.disk_usage(_library.run_folder()).free > 4 * size:
            return True
        self.notice(f"too little disk space to keep the training's state in {_library.run_folder()}")
        return False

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
                _state.save(self.packed(state()), generation.sidecar)
        self.note_saved()

    def note_saved(self) -> None:
        if not self.call.saved:
            self.call.saved = True
            self.write_record()

    def obstacle(self) -> str:
        """Why this training cannot have snapshots, if so."""
        return ""

    def snapshot_due(self) -> bool:
        """Ask only where the loop is at rest, or about to be."""
        return self.asks_for_snapshots and self.keeps and _snapshot.due()

    def snapshot_if_due(self, state: Callable[[], State], stops: bool = False) -> None:
        # After a save that made no generation, an older snapshot may name as the best a file that is gone.
        forced, self.files_changed = stops or (self.files_changed and self.has_snapshots), False
        if self.snapshot_due() or (forced and self.asks_for_snapshots and self.keeps):
            self.snapshot(state, wait=forced)

    def packed(self, state: State) -> State:
        """What we store: a sidecar, a snapshot or a final state."""
        measurements = {name: _state.as_bits(state[name]) for name in state.keys() & self.measurements}
        return {**state, **measurements, "version": _state.VERSION, "threads": torch.get_num_threads()}

    def unpacked(self, state: State) -> State:
        return state | {name: _state.from_bits(state[name]) for name in state.keys() & self.measurements}

    def snapshot(self, state: Callable[[], State], wait: bool) -> None:
        self.has_snapshots = self.asks_for_snapshots = False  # and so they stay, if anything here fails
        with _library.guarded("take a snapshot"):
            alone = "each rank trains by itself" * (_together.ranks() > self.ranks)
            if why := alone or self.obstacle():
                if self.call.notes.get("obstacle") != why:
                    self.notice(f"this training has no snapshots, and resumes from its checkpoints: {why}")
                self.note(obstacle=why)
            else:
                self.has_snapshots = _snapshot.take(self.label(), lambda: self.packed(state()), wait)
                self.asks_for_snapshots = True
        if self.has_snapshots:
            self.note_saved()
        elif not self.asks_for_snapshots:
            _snapshot.stop()

    def finish(self, paths: Iterable[PathLike], state: Callable[[], State]) -> None:
        """Keep what a later attempt needs to skip this call."""
        if not self.writes:
            return
        final = Path(self.call.folder, "final.pt")
        with _library.guarded("keep the result of training"):
            with _saves.generation(self.call.label(True)) as generation:
                _state.save({**self.packed(state()), "step": _library.get_step()}, final)
                for path in (*paths, final):
                    generation.keep(os.path.abspath(path))
            self.call.finished = True
            self.call.write()
