"""Follow the loops of a script that knows nothing of us, and take snapshots in them.

No source is read or rewritten. At a step, the stack shows which loops the script is in (`route.py`). We put a
relay in front of each `for` loop's iterator, and so hear of its turns. A `while` loop is traced for a moment
when a snapshot is due. The start of a turn that follows a step is a point of rest, where all that the
script's variables and stacks lead to goes into a snapshot (`state.py`). Each outermost loop is one training
call of the resume engine's. `steering.py` has the way back.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from trainguard._core import distributed, identity, job
from trainguard._follow import bytecode, iterators, state, tracer
from trainguard._follow.relays import Place, Relay
from trainguard._follow.route import Address, Route
from trainguard._follow.slots import EMPTY
from trainguard._resume import calls, recall
from trainguard._resume.description import Description
from trainguard._resume.resume import Resume, Snapshots
from trainguard._snapshot import snapshots
from trainguard._source import site
from trainguard._state.states import NotAtRest, State

_MOST_PUT_OFF, _MOST_DOUBTED = 4, 2  # points of rest in a row, and snapshots


class _FrameEnd:
    """A frame lets go of its `f_trace` as it returns, which is all that shows of a `while` loop's end."""

    def __init__(self, training: Training) -> None:
        self.training = training

    def __call__(self, *_: object) -> None:
        pass

    def __del__(self) -> None:
        self.training.end()


def _describe(ranks: int, root: object = "") -> Description:
    description = Description.of_process(ranks)
    description.settings["loop"] = recall.digest(repr(root))
    return description


def own_calls() -> list[calls.Call]:
    """List this process's trainings of earlier attempts that it has yet to repeat."""
    found = calls.unclaimed(Training.framework, _describe(1), distributed.rank())
    return [call for call in found if call.notes.get("lineage") == identity.lineage]


def _task(route: Route) -> str:
    """The children of one process go by its name, so their arguments must tell them apart."""
    if distributed.ranks() > 1 or not (identity.is_worker or os.getpid() != identity.pid):
        return ""
    at = max(
        at
        for at, frame in enumerate(route.frames[: route.levels[0].at + 1])
        if not at or frame.f_back is not route.frames[at - 1]
    )
    table: dict[str, str] = {}
    for (*_, name), value in itertools.islice(route.variables(at), route.frames[at].f_code.co_argcount):
        Description.add(table, name, value, name)
    return recall.digest(repr(table))


class Training(Resume):
    framework = "script"
    only_copies = True

    def __init__(self, route: Route) -> None:
        super().__init__(distributed.rank(), distributed.ranks())
        self.trains = False  # a `Run` or a framework inside it takes over
        self.root, self.task, self.pid = route.address(route.levels[0]), _task(route), os.getpid()
        self.keeper = state.Keeper()
        self.innermost: Any = type(None)  # a weak reference to a relay
        self.long: set[Place] = set()  # the places of loops in which it rests
        self.steps = self.put_off = self.doubted = 0
        self.has_stepped = self.has_left_a_loop = self.has_run_out = self.has_ended = False
        self.is_unreadable = self.has_warned = False
        self.last_step: int | None = None  # of its last snapshot
        self.told: list[str] | None = None
        self.awaited: tuple[int, int] | None = None  # a frame's identity, and a `while`'s head
        self.context = contextlib.ExitStack()

    def is_at(self, route: Route) -> bool:
        """If the script is in this training, the route then starts at its outermost loop."""
        return route.start_at(self.root)

    def is_inside(self) -> bool:
        return not self.has_ended and self.is_at(Route.here())

    def repeats(self, call: calls.Call) -> bool:
        return Address(*call.notes["root"]).is_at(self.root) and call.notes.get("task", "") == self.task

    def start_afresh(self, route: Route) -> None:
        """An earlier attempt may have begun this training, and made no snapshot of it."""
        again = (
            call for call in own_calls() if self.repeats(call) and recall.take(call.folder.name, self.rank)
        )
        description = _describe(self.ranks, self.root)
        self.join(next(again, None) or calls.add(self.framework, description, self.rank, self.ranks))
        self.note(root=list(self.root), task=self.task, lineage=identity.lineage, is_over=False)
        self.begin()
        job.outlook(job.CONFIRMED)
        self.keeper.look(route)

    def begin(self) -> None:
        self.context.enter_context(self.running())

    def end(self, is_over: bool = False) -> None:
        """It `is_over` if the script has gone on from it, and may leave it out in a restart."""
        if not self.has_ended and self.pid == os.getpid() and not sys.is_finalizing():
            self.has_ended, self.has_stepped = True, False
            with job.guarded("follow the script's loops"):
                if self.awaited:
                    self.stop_waiting()
                del self.keeper
                if is_over and self.keeps and not self.signals.has_signal():
                    self.note(is_over=True)
                self.context.close()

    def keep_last(self) -> None:
        """Another training begins. A resume goes through this one's last snapshot, and so need not repeat
        it."""
        if self.last_step is not None and snapshots.keep_last(self.call.final(self.rank)):
            recall.write(self.call.folder / f"last-{self.rank}.json", {"step": self.last_step})

    def stops_early(self) -> bool:
        return not self.has_run_out

    def follow(self, route: Route, positions: Sequence[state.Position] = ()) -> None:
        """Put a relay in each loop of the route that has none. A resume has `positions` for them."""
        for depth, level in enumerate(route.levels):
            frame, relay = route.frames[level.at], route.relay(level)
            if relay:
                relay.listener = self
            elif level.loop.is_for:
                relay = Relay(self, frame, route.slot(level), level.loop, is_root=not depth)
            elif not (depth or getattr(frame.f_trace, "training", None) is self or sys.gettrace()):
                frame.f_trace = _FrameEnd(self)
            if relay and positions:
                relay.turns, relay.random = positions[depth].turns or 0, positions[depth].random
                self.long.add(relay.place)

    def on_turn(self, relay: Relay, frame: FrameType, item: Any) -> None:
        if self.is_due():
            self.rest(Route(frame, relay.place[1].fetched), frame, item)

    def on_loop_end(self, relay: Relay, frame: FrameType | None) -> None:
        self.has_left_a_loop |= relay.place in self.long
        if relay.is_root:
            self.has_run_out = relay.has_run_out
            self.end(is_over=relay.has_run_out or bool(frame and site.is_leaving_loop(frame)))

    def await_while(self, route: Route) -> None:
        """Rest at the next turn of a `while` loop, unless a long `for` loop inside it serves."""
        for level in reversed(route.levels):
            if relay := route.relay(level):
                if relay.is_long():
                    return
            else:
                frame = route.frames[level.at]
                if not tracer.is_on and not sys.gettrace() and self.is_due():
                    self.awaited = id(frame), level.loop.head
                    tracer.start(self.on_arrival)
                    tracer.watch(frame, [level.loop.head, *bytecode.shape(frame.f_code).exits(level.loop)])
                return

    def on_arrival(self, frame: FrameType) -> None:
        is_head = self.awaited == (id(frame), frame.f_lasti)
        self.stop_waiting()
        with job.guarded("follow the script's loops"):
            # Ranks agree on a snapshot for one step, and the count has moved on since `await_while` asked.
            if is_head and self.has_stepped and self.is_due():
                self.rest(Route(frame), frame, EMPTY)

    def stop_waiting(self) -> None:
        self.awaited = None
        tracer.stop()

    def is_due(self) -> bool:
        return not self.has_ended and self.snapshot_due()

    def rest(self, route: Route, frame: FrameType, item: Any) -> None:
        if not self.is_at(route) or route.frames[-1] is not frame:
            return
        self.follow(route)
        relays = [route.relay(level) for level in route.levels]
        for relay in filter(None, relays[:-1]):
            relay.has_inner = True
        turns = [
            state.Turn(each.iterator, each.turns, each.random) if each else state.Turn() for each in relays
        ]
        if self.put_off < _MOST_PUT_OFF and not all(iterators.is_settled(each.iterator) for each in turns):
            self.put_off += 1
            return
        self.has_stepped, self.put_off = False, 0
        self.snapshot(lambda: self.read(route, turns, item), wait=False)
        if self.is_unreadable:
            self.snapshots = Snapshots.OFF
            snapshots.stop()
        elif self.snapshots is Snapshots.TAKEN:
            self.last_step = job.get_step()

    def read(self, route: Route, turns: list[state.Turn], item: Any) -> State:
        try:
            found = self.keeper.get(route, turns, item)
        except NotAtRest:
            raise
        except state.Unsupported as reason:
            self.is_unreadable = True
            job.outlook(job.FAILED, str(reason))
            raise NotAtRest from None
        except Exception:
            self.is_unreadable = True
            job.outlook(job.FAILED, "we could not read its state")
            raise
        # A new doubt is often work that will soon be over, such as a save in the background.
        self.doubted = self.doubted + 1 if self.keeper.doubts else 0
        if self.told == [] and 0 < self.doubted <= _MOST_DOUBTED:
            raise NotAtRest
        if self.keeper.doubts != self.told:
            if self.keeper.doubts and not self.has_warned:
                self.has_warned = True
                self.notice(f"a resume may not be exact: {'; '.join(self.keeper.doubts)}")
            self.told = self.keeper.doubts
            job.outlook(job.APPROXIMATE if self.told else job.EXACT, "; ".join(self.told))
        return found


def has_last_snapshots(call: calls.Call, ranks: int) -> bool:
    """Whether each rank has kept a last snapshot of the call, and all of one step."""
    records = [call.folder / f"last-{rank}.json" for rank in range(ranks)]
    if not all(record.exists() and call.final(rank).exists() for rank, record in enumerate(records)):
        return False
    return len({recall.read(record)["step"] for record in records}) == 1
