"""What an adapter adds to the resume engine: its hooks in a framework.

No version's number decides anything. An adapter asks what the framework has, and each resume is checked.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch

from trainguard._core import job, packages, patch
from trainguard._core.patch import Method
from trainguard._resume import calls
from trainguard._resume.attributes import Attributes
from trainguard._resume.resume import PathLike, Resume, Snapshots
from trainguard._saves import saves
from trainguard._snapshot import snapshots
from trainguard._state import states
from trainguard._state.states import State


def can_hook(framework: str, version: str, needs: Mapping[Any, str]) -> bool:
    """`needs` has the names, between spaces, that each class or module must have."""
    missing = [name for owner, names in needs.items() for name in names.split() if not hasattr(owner, name)]
    if missing:
        job.notice(
            f"{framework} {version} has no {missing[0]}, so trainguard cannot resume it unaided; "
            "use --resume-with and the script's own resume option"
        )
    return not missing


class Training(Resume):
    """A framework's training call. A subclass's methods stand in for the framework's while it lasts."""

    open: ClassVar[dict[int, Training]] = {}  # by the id of the framework's trainer

    def __init__(self, trainer: Any, rank: int, ranks: int) -> None:
        super().__init__(rank, ranks)
        self.trainer = trainer
        self.attributes = Attributes((), set)
        self.attribute_doubts: list[str] = []
        self.until_confirmed = contextlib.ExitStack()
        self.files_changed = False  # by a save that makes no generation
        self.is_confirmed = self.is_lost = False

    @classmethod
    def route(cls, owner: Any, name: str, hook: Method, trainer_of: Method = lambda trainer: trainer) -> None:
        """While a trainer's call is open, its method `name` is hook(training, original bound to it, ...)."""

        def dispatch(original: Method, self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            training = cls.open.get(id(trainer_of(self)))
            if training is None:
                return original(self, *arguments, **keywords)
            return hook(training, functools.partial(original, self), *arguments, **keywords)

        def may_go_on() -> bool:
            return all(training.give_up() for training in Resume.under_way if isinstance(training, cls))

        patch.around(owner, name, dispatch, may_go_on=may_go_on)

    def give_up(self) -> bool:
        """A hook has failed, so we may have lost track of the training, and keep no more of it. Return
        whether the job may go on, which it may not with half of its state restored."""
        self.is_lost = True
        snapshots.stop()
        return self.is_confirmed or not (self.resumes or self.skipped)

    @property
    def keeps(self) -> bool:
        return super().keeps and not self.is_lost

    def follow(self, owners: Iterable[object]) -> None:
        """Call this before the first hook that may change the script's objects. A stored state knows each
        owner by its place, so new kinds come last."""
        self.attributes = Attributes(owners, self.kept_ids)

    def kept_ids(self) -> set[int]:
        """Return the ids of the tensors, optimizers and schedulers that the adapter keeps by itself."""
        raise NotImplementedError

    def set_attributes(self, saved: State) -> None:
        """Only the last call's doubts count, since a hook may yet make what an earlier one misses."""
        self.attribute_doubts = self.attributes.set(saved["attributes"], self.has_own_state)

    def forgive(self, hook: str) -> None:
        """A resume in mid-epoch repeats the epoch's first hook, on attributes that it has already changed. It
        may then find a list used up. This holds until the resume is confirmed."""

        def forgiving(method: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                return method(*arguments, **keywords)
            except Exception as error:
                self.doubts.append(f"{method.__qualname__} ran again, and raised {type(error).__name__}")
                return None

        for owner in self.attributes.owners:
            method = getattr(owner, hook, None)
            if (
                inspect.ismethod(method)
                and hook not in vars(owner)
                and not packages.is_trusted(method.__module__)
            ):
                vars(owner)[hook] = functools.partial(forgiving, method)
                self.until_confirmed.callback(vars(owner).pop, hook, None)

    def confirm(self) -> None:
        self.until_confirmed.close()
        if not (self.skipped or self.stops_early()):
            self.doubts += self.attribute_doubts
        super().confirm()
        self.is_confirmed = True

    def join(self, call: calls.Call, is_unchanged: bool = True) -> None:
        super().join(call, is_unchanged)
        Training.open[id(self.trainer)] = self

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What a callback saves on the side must not take the place of a generation that can be resumed."""
        try:
            with super().running(), saves.untracked():
                yield
        finally:
            del Training.open[id(self.trainer)]

    def first_resume(self, asked: PathLike | None) -> str | None:
        """The user's own resume point, as it was on the first attempt. Asked again, a script that looks for
        its newest checkpoint could find a half-written one."""
        first = self.call.notes.get("resume", ...)
        if first is ... or (first and not os.path.exists(first)):
            self.note(resume=os.fspath(asked) if asked else None)
        path: str | None = self.call.notes["resume"]
        return path

    def snapshot_if_due(self, state: Callable[[], State], forced: bool = False) -> None:
        # After a save that made no generation, an older snapshot may name as the best a file that is gone.
        forced |= self.files_changed and self.snapshots is Snapshots.TAKEN
        self.files_changed = False
        super().snapshot_if_due(state, forced)


def get_file(path: Path) -> torch.Tensor | None:
    """Read a framework's log, to be kept in a state."""
    content = path.read_bytes() if path.exists() else b""
    return states.as_tensor(content) if content else None


def set_file(path: Path, content: torch.Tensor | bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        saves.write_bytes(path, content if isinstance(content, bytes) else states.as_bytes(content))
