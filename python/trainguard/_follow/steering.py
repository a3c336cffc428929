"""The way back to a snapshot, in a restart.

The script runs from its top, traced, until it begins the first turn of the snapshot's outermost loop. There
we put the saved state back, and let the turn run on to the next loop inside it, so that the script itself
makes what a turn's top makes: loaders, files, frames. So it goes down to the innermost loop, where we put the
state back for the last time, and the stacks with it. A loop that was still in its first turn needs no help.

An earlier training of the same process is passed through in the same way, by its last snapshot.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import FrameType

from trainguard._core import ffi
from trainguard._follow import bytecode, kinds, slots, state, tracer
from trainguard._follow.driver import Training, has_last_snapshots
from trainguard._follow.route import Address, Level, Route, function_of
from trainguard._resume import awaited, calls, recall
from trainguard._resume.resume import Start
from trainguard._state import randomness


class Descent:
    """From the outermost loop of one training down to its point of rest."""

    def __init__(self, training: Training, snapshot: state.Snapshot) -> None:
        self.training, self.snapshot = training, snapshot
        self.restored: tuple[int, bytecode.Loop] | None = None  # the last frame and loop in which we did
        self.next = 0
        self.rehearsal = contextlib.ExitStack()  # the top of a turn may train
        self.rehearsal.enter_context(awaited.rehearsing())

    def on_arrival(self, frame: FrameType, route: Route) -> bool:
        """Return whether the script is now where it was."""
        if self.restored and self.restored[0] == id(frame):
            loop = self.restored[1]
            if frame.f_lasti == loop.head or frame.f_lasti in bytecode.shape(frame.f_code).exits(loop):
                self.training.fail("the script did not come back to the loop in which its snapshot was taken")
        positions = self.snapshot.positions if self.training.is_at(route) else []
        for depth, (level, position) in enumerate(zip(route.levels, positions)):
            is_last = depth == len(positions) - 1
            if not route.address(level).is_at(position.address):
                break
            is_here = route.frames[level.at] is frame and frame.f_lasti == (
                level.loop.fetched if is_last else level.loop.body
            )
            if is_here and is_last:
                self.arrive(route)
                return True
            if is_here and depth >= self.next and any(each.turns != 0 for each in positions[: depth + 1]):
                with self.training.restoring():
                    self.training.keeper.set(self.snapshot, route, False, self.training.fail)
                    randomness.restore({**self.snapshot.random, **(position.random or {})})
                self.next, self.restored = depth + 1, (id(frame), level.loop)
                tracer.watch(frame, [level.loop.head, *bytecode.shape(frame.f_code).exits(level.loop)])
        return False

    def arrive(self, route: Route) -> None:
        training, snapshot = self.training, self.snapshot
        del route.levels[len(snapshot.positions) :]
        with training.restoring():
            for level, position in zip(route.levels, snapshot.positions):
                if position.is_replayed:
                    _advance(route, level, position.turns or 0)
            doubts = training.keeper.set(snapshot, route, True, training.fail)
            randomness.restore(snapshot.random)
            training.follow(route, snapshot.positions)
        self.rehearsal.close()
        if training.holds_resume_point:
            training.doubts += [*snapshot.doubts, *doubts]
            training.confirm()
            training.note(is_over=False)
        training.saved = None


def _advance(route: Route, level: Level, count: int) -> None:
    """The innermost loop has its item on the stack, and gets the saved one in its place."""
    iterator = slots.read_one(route.frames[level.at], route.slot(level))
    for _ in range(count):
        next(iterator)


class Steering:
    def __init__(self, pending: list[calls.Call], on_training: Callable[[Training], None]) -> None:
        """`pending` has this process's calls up to the resume point, in order."""
        self.pending, self.on_training = pending, on_training
        self.training: Training | None = None
        self.descent: Descent | None = None
        self.wanted: list[Address] = []
        kinds.Code.is_edited = bool(ffi.tg_job_is_edited())
        self.want([Address(*call.notes["root"]) for call in pending], Route.here())

    def want(self, addresses: list[Address], route: Route) -> None:
        self.wanted += addresses
        tracer.start(self.on_arrival, [each.functions[-1][1] for each in addresses], self.on_call)
        for frame in route.frames:
            self.on_call(frame)

    def on_call(self, frame: FrameType) -> None:
        numbers = {each.number for each in self.wanted if each.functions[-1] == function_of(frame)}
        for loop in bytecode.shape(frame.f_code).loops if numbers else ():
            if loop.number in numbers:
                tracer.watch(frame, [loop.fetched, loop.body])

    def on_arrival(self, frame: FrameType) -> None:
        for depth in range(0 if self.descent else len(Route(frame).levels)):
            route = Route(frame)
            del route.levels[:depth]
            level, current = route.levels[0], self.training
            is_head = route.frames[level.at] is frame and frame.f_lasti == level.loop.fetched
            if (
                is_head
                and not self.descent
                and not (current and not current.has_ended and current.is_at(Route(frame)))
            ):
                self.open(route)
        if self.descent and self.descent.on_arrival(frame, Route(frame)):
            self.descent = None
        if not self.descent and not (self.pending and awaited.pending()):
            tracer.stop()

    def open(self, route: Route) -> None:
        """The script may have skipped some trainings by itself."""
        training = Training(route)
        call = next((call for call in self.pending if training.repeats(call)), None)
        if call is None or not recall.take(call.folder.name, training.rank):
            return
        del self.pending[: self.pending.index(call) + 1]
        self.on_training(training)
        self.training = training
        holder = awaited.pending()
        if holder and holder.number == call.number:
            training.join(call)
        elif has_last_snapshots(call, training.ranks):
            training.call, training.start = call, Start.REHEARSAL
            with training.restoring():
                training.saved = training.load_final(training.rank)
        else:
            training.join(call)
        training.begin()
        if training.saved:
            with training.restoring():
                self.descent = Descent(training, state.unpack(training.saved))
            self.want([each.address for each in self.descent.snapshot.positions], route)
        else:
            training.follow(route)
