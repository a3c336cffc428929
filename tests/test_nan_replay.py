"""When asked, a job whose weights become NaN is ended, and replayed once from its last healthy checkpoint."""

import math
import sys

import pytest

from support import JOBS, final_weights, first_steps, status, steps_by_attempt, trainguard

pytestmark = pytest.mark.slow


def run(kind):
    job = [sys.executable, JOBS / "diverging.py", kind]
    asked = ("--with-remedy", "end-on-nan")
    return trainguard(
        "run", *asked, "--no-snapshots", "--dir", "run", "--resume-with", "{checkpoint}", "--", *job
    )


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("forward", "the forward pass of encoder.1 (Root)"),
        ("backward", "the backward pass of encoder.1 (Root), in MulBackward0; an infinity had come from"),
    ],
)
def test_a_nan_that_recurs_stops_the_run_and_names_its_step_and_module(kind, source):
    done = run(kind)
    assert done.returncode == 1, done.stderr
    assert first_steps(".") == [1, 41]
    assert f"in step 50, the first NaN came from {source}" in done.stderr
    assert "The last healthy checkpoint, of step 40" in done.stderr
    last = status("run")["attempts"][-1]
    assert (last["remedy"], last["verdict"]["cause"]) == ("replay", "code.numerics")
    assert "set_detect_anomaly" not in str(last["verdict"]["next_steps"])
    assert trainguard("verify", "--fail-on-nan", "last.pt").returncode == 0


def test_a_nan_that_does_not_recur_costs_one_replay_and_changes_nothing():
    done = run("once")
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == [1, 41]
    assert "attempt 2 resumed exactly" in done.stderr
    assert "replay worked" in done.stderr
    assert math.isfinite(float(final_weights(done.stdout)))


def test_a_loop_that_skips_nan_batches_or_goes_back_by_itself_is_left_alone_even_so():
    done = run("survives")
    assert done.returncode == 0, done.stderr
    assert "the loss has been NaN" in done.stderr
    assert steps_by_attempt(".") == [list(range(1, 161))]
    assert math.isfinite(float(final_weights(done.stdout)))
