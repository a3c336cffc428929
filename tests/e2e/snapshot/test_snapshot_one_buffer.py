"""Snapshots where memory has room for only one, through the real program."""

import signal
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, first_steps, trainguard, wait_until
from support.snapshots import bytes_job, count_buffers, hooks, loads, stored
from support.unedited import bare, killed, result, script

pytestmark = [pytest.mark.slow, pytest.mark.windows, pytest.mark.sanitized]

SIZE = 12_000_000
OPTIONS = ("--snapshot-every", 2, "--snapshot-gb", 1.5 * SIZE / 1e9)
TEAR = "snapshots.due(), take(byte, midway=lambda: (ctypes.memset(place(), 7, 999), kill()))"
SETUP = f"sys.path.append({str(ROOT / 'tests')!r}); place = lambda: library.tg_job_snapshot_storage(0)"


def run(after_step):
    done = trainguard("run", *OPTIONS, "--", *bytes_job(12, SIZE), env=hooks(after_step, SETUP))
    assert done.returncode == 0 and "straight to the disk" not in done.stderr, done.stderr
    return done


@pytest.mark.wine
def test_each_restart_resumes_from_the_newest_though_it_was_on_offer():
    done = run("if (attempt, step) in [(1, 7), (2, 7), (3, 11)]: time.sleep(0.3), kill()")
    assert loads(done.stdout) == ["step 6 from memory", "step 6 from memory", "step 10 from memory"]
    assert first_steps(".") == [1, 7, 7, 11]


def test_a_kill_in_the_middle_of_a_copy_goes_back_to_the_disk_and_says_why():
    done = run(f"if (attempt, step) == (1, 8): {TEAR}")
    assert "the snapshot of step 6 cannot be used: the job was replacing it" in done.stderr
    assert (loads(done.stdout), first_steps(".")) == (["step 2 from disk"], [1, 3])


def test_one_that_is_due_for_the_disk_is_written_before_it_is_replaced():
    done = run(f"if (attempt, step) == (1, 7): kill()\nif (attempt, step) == (2, 8): {TEAR}")
    assert loads(done.stdout) == ["step 6 from memory", "step 6 from disk"]
    assert "cannot be used" not in done.stderr


def test_a_poisoned_snapshot_goes_back_to_the_disk():
    done = run("if attempt == 1 and step > 4: byte = NAN\nif (attempt, step) == (1, 9): kill()")
    assert loads(done.stdout) == ["step 2 from disk"]


@pytest.mark.posix
def test_a_stop_takes_a_last_one_and_writes_it(start):
    wait = """
        while step == 5 and not snapshots.due():
            Path("late").touch(), time.sleep(0.01)
        if step == 6: wait_for("never")
    """
    process = start("run", *OPTIONS, "--", *bytes_job(9, SIZE), env=hooks(wait))
    wait_until(Path("late").exists)
    assert count_buffers(process.pid) == 1
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert max(stored()) == 5


@pytest.mark.posix
def test_ranks_that_outgrow_two_buffers_keep_one_and_a_torn_part_spoils_it():
    grow = f"""
        size = {SIZE // 2} if step > 4 or attempt > 1 else {SIZE // 2 - 1_000_000}
        if (attempt, step) == (1, 9):
            from support.snapshots import count_buffers
            Path(f"buffers-{{rank}}").write_text(str(count_buffers("self")))
            rank and (wait_for("buffers-0"), kill())
        if (attempt, step, rank) == (2, 12, 1): {TEAR}
    """
    ranks = [sys.executable, JOBS / "launch_ranks.py", 2, *bytes_job(12, SIZE // 2)]
    options = ("--snapshot-every", 2, "--snapshot-gb", 0.023)
    done = trainguard("run", *options, "--", *ranks, env=hooks(grow, SETUP))
    assert done.returncode == 0, done.stderr
    assert loads(done.stdout) == ["step 8 from memory"] * 2 + ["step 8 from disk"] * 2
    assert [Path(f"buffers-{rank}").read_text() for rank in range(2)] == ["1", "1"]


def test_an_unedited_loop_ends_as_if_undisturbed():
    command = script("epochs.py", 0)
    done = killed(command, [7, 32], 5, "--snapshot-gb", 0.0002, "--standby", "off")
    assert done.returncode == 0 and "straight to the disk" not in done.stderr, done.stderr
    assert first_steps(".") == [1, 6, 31]
    assert result(done, ".") == bare(command)
