"""Find the training that each step belongs to. A process has one follower, on its main thread."""

from __future__ import annotations

import sys
import threading
import time
import weakref
from collections.abc import Callable

from trainguard._core import identity, job
from trainguard._files import ledger
from trainguard._follow import slots, tracer
from trainguard._follow.driver import Training, own_calls
from trainguard._follow.route import Route
from trainguard._follow.steering import Steering
from trainguard._resume import awaited
from trainguard._resume.resume import Resume
from trainguard._steps import manual

# A few steps outside any loop are a warm-up.
_MOST_STRAY_STEPS, _MOST_STRAY_SECONDS = 16, 60


class Follower:
    def __init__(self) -> None:
        self.training: Training | None = None
        self.steering: Steering | None = None
        self.stray_steps, self.strays_since = 0, 0.0
        self.first_weight: Callable[[], object] = type(None)  # of the last training, while it lives
        Resume.before_join = self.give_way
        if holder := awaited.pending():
            pending = [call for call in own_calls() if call.number <= holder.number]
            if pending and slots.is_supported():
                self.steering = Steering(pending, self.replace)
                if not identity.is_worker:  # a spawned worker ends like a script, while the real one goes on
                    ledger.before_end.append(self.on_script_end)

    def replace(self, training: Training | None) -> None:
        if self.training:
            self.training.end()
            self.training.keep_last()
        self.training = training

    def give_way(self, other: Resume) -> None:
        """`Run` and the adapters know their trainings better."""
        if not isinstance(other, Training) and not (self.steering and self.steering.descent):
            if self.training and self.training.is_inside():
                self.training.end()
                self.training = None
            self.replace(None)

    def on_script_end(self) -> None:
        if self.steering and not self.training and awaited.pending() and awaited.may_be_passed_by():
            awaited.pass_by()

    def on_backward(self) -> None:
        if training := self.training:
            training.has_stepped = False
        if not training or training.has_ended or training.has_left_a_loop:
            self.survey(is_step=False)

    def on_step(self) -> None:
        if training := self.training:
            training.steps += 1
            if (relay := training.innermost()) and relay.has_turned:
                relay.has_turned, training.has_stepped = False, not training.has_ended
                return
        self.survey(is_step=True)

    def survey(self, is_step: bool) -> None:
        if any(not isinstance(call, Training) for call in Resume.under_way):
            return
        if self.steering and self.steering.descent:
            return
        if threading.current_thread() is not threading.main_thread():
            return self.note_stray(is_step, "it trains in a thread other than the main one")
        if not slots.is_supported():
            return self.note_stray(is_step, f"we do not know the frames of Python {sys.version.split()[0]}")
        route, training = Route.here(), self.training
        if not route.levels:
            return self.note_stray(is_step, "its steps are in no loop that we can follow")
        if not training or training.has_ended or not training.is_at(route):
            if awaited.pending() and not awaited.may_be_passed_by():
                return None
            tracer.stop()
            if self.has_new_weights():
                route.leave_out_sweeps(manual.newest[1])
            self.replace(training := Training(route))
            training.start_afresh(route)
        training.follow(route)
        relay, training.has_left_a_loop = route.relay(route.levels[-1]), False
        training.innermost = weakref.ref(relay) if relay else type(None)
        if is_step:
            training.has_stepped, self.stray_steps = True, 0
            training.await_while(route)
        return None

    def has_new_weights(self) -> bool:
        """Some scripts build an optimizer for each epoch, over the same weights."""
        groups = getattr(manual.newest[0](), "param_groups", ())
        before, first = (
            self.first_weight(),
            next((each for group in groups for each in group["params"]), None),
        )
        self.first_weight = type(None) if first is None else weakref.ref(first)
        return first is not before

    def note_stray(self, is_step: bool, why: str) -> None:
        if not is_step or self.stray_steps < 0:
            return
        self.stray_steps, self.strays_since = self.stray_steps + 1, self.strays_since or time.monotonic()
        if (
            self.stray_steps >= _MOST_STRAY_STEPS
            or time.monotonic() - self.strays_since > _MOST_STRAY_SECONDS
        ):
            self.stray_steps = -1
            job.outlook(job.FAILED, why)
