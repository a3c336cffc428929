"""A stop signal or a scheduler's warning takes a snapshot at the next step, which is written out."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from support import endings, first_steps, status, steps_by_attempt, trainguard, wait_until
from support.snapshots import bytes_job, hooks, loads, stored, torch_job

pytestmark = [pytest.mark.posix, pytest.mark.slow]

# Step 3 lasts until the notice has come.
WAITS_FOR_NOTICE = """
    if step == 3:
        Path("ready").touch()
        while not snapshots.due():
            time.sleep(0.01)
    if step == 4:
        time.sleep(600)
"""
HANDLES = """
    def handle(number, frame):
        with open("handled", "a") as file:
            print(signal.Signals(number).name, file=file)
    signal.signal(signal.SIGTERM, handle), signal.signal(signal.SIGUSR1, handle)
"""
NEVER = ["--snapshot-every", 1000]


def start_job(start, job, env, *options):
    process = start("run", *NEVER, *options, "--", *job, env=env, start_new_session=True)
    wait_until(Path("ready").exists)
    return process


@pytest.mark.parametrize(
    ("name", "send", "in_a_shell"),
    [
        ("SIGTERM", "kill", False),
        ("SIGTERM", "killpg", True),
        ("SIGUSR1", "killpg", False),
        ("SIGUSR2", "kill", True),
    ],
)
def test_a_job_with_no_handler_dies_of_the_signal_only_after_a_snapshot(start, name, send, in_a_shell):
    job, number = bytes_job(5), getattr(signal, name)
    job = ["sh", "-c", shlex.join(map(str, job)) + "; exit $?"] if in_a_shell else job
    process = start_job(start, job, hooks(WAITS_FOR_NOTICE))
    getattr(os, send)(process.pid, number)
    _, errors = process.communicate()
    assert (process.returncode, endings(), list(stored())) == (128 + number, ["interrupted"], [3]), errors
    assert loads(trainguard("resume").stdout) == ["step 3 from disk"]
    assert first_steps(".") == [1, 4]


@pytest.mark.parametrize("send", ["kill", "killpg"])
def test_a_job_with_a_handler_gets_its_signal_once_and_goes_on(start, send):
    goes_on = WAITS_FOR_NOTICE.replace("time.sleep(600)", "wait_for('go')")
    process = start_job(start, bytes_job(9), hooks(goes_on, HANDLES))
    getattr(os, send)(process.pid, signal.SIGUSR1)
    wait_until(lambda: list(stored()) == [3] and Path("handled").exists())
    Path("go").touch()
    process.communicate()
    assert (process.returncode, status()["state"]) == (0, "finished")
    assert Path("handled").read_text() == "SIGUSR1\n"


@pytest.mark.parametrize("send", ["kill", "killpg"])
def test_a_job_that_makes_no_next_step_still_gets_its_signal_and_its_last_snapshot_is_written(start, send):
    stuck = """
        if step < 3: take(byte)
        if step == 3: Path("ready").touch(), time.sleep(600)
    """
    process = start_job(start, bytes_job(5), hooks(stuck), "--grace", 4)
    getattr(os, send)(process.pid, signal.SIGTERM)
    _, errors = process.communicate()
    assert (process.returncode, max(stored())) == (128 + signal.SIGTERM, 2), errors


def test_what_a_handler_raises_in_the_middle_of_a_snapshot_is_not_taken_for_our_failure():
    raises = """
        def stop(number, frame):
            raise RuntimeError("preempted")
        signal.signal(signal.SIGTERM, stop)
        with job.guarded("take a snapshot"):
            signal.raise_signal(signal.SIGTERM)
    """
    done = trainguard("run", *NEVER, "--", *bytes_job(1), env=hooks(raises))
    assert (done.returncode, "could not take" in done.stderr) == (1, False), done.stderr


def test_once_the_loop_has_ended_a_signal_waits_for_nothing():
    ends = hooks(at_the_end="os.kill(os.getpid(), signal.SIGTERM); print('survived')")
    done = trainguard("run", *NEVER, "--", *bytes_job(2), env=ends)
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "")


def test_a_child_that_the_job_terminates_dies_at_once_and_asks_for_no_snapshot():
    ends = """
        if step == 2:
            if (child := os.fork()) == 0:
                time.sleep(600)
            os.kill(child, signal.SIGTERM)
            print(os.waitstatus_to_exitcode(os.wait()[1]), snapshots.due())
    """
    done = trainguard("run", *NEVER, "--", *bytes_job(2), env=hooks(ends))
    assert (done.returncode, done.stdout) == (0, "-15 False\n")


def test_loader_workers_outlive_a_signal_to_the_whole_group_until_the_snapshot_is_taken(start):
    setup = "batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=1, prefetch_factor=1))"
    needs_batches = """
        if step == 3:
            open("ready", "w").close()
            while not snapshots.due():
                import time; time.sleep(0.01)
            for _ in range(5):
                next(batches)
    """
    process = start_job(start, torch_job(5), hooks(needs_batches, setup))
    os.killpg(process.pid, signal.SIGTERM)
    _, errors = process.communicate()
    assert (process.returncode, list(stored())) == (128 + signal.SIGTERM, [3]), errors
    assert steps_by_attempt(".") == [[1, 2, 3]]
