"""Snapshots by several ranks through the real program, with ranks that start in milliseconds."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, status, trainguard, wait_until
from support.snapshots import bytes_job, hooks, loads

pytestmark = [pytest.mark.posix, pytest.mark.slow]
TO_DISK = ("--snapshot-gb", 1e-6)


def ranks(count, steps):
    return [sys.executable, JOBS / "launch_ranks.py", count, *bytes_job(steps)]


def run(*options, count=2, steps=12, env=None):
    return trainguard(
        "run", "--dir", "run", "--snapshot-every", 2, *options, "--", *ranks(count, steps), env=env
    )


@pytest.mark.parametrize(("options", "source"), [((), "memory"), (TO_DISK, "disk")])
def test_a_snapshot_counts_only_once_every_rank_has_finished_it(options, source):
    tear = """
        if (attempt, step, rank) == (1, 6, 1):
            wait_for("took-6")
            snapshots.due(), take(byte, midway=kill)
        if (attempt, step, rank) == (1, 6, 0):
            snapshots.due(), take(byte), Path("took-6").touch()
    """
    done = run(*options, count=3, env=hooks(tear))
    assert done.returncode == 0, done.stderr
    assert loads(done.stdout) == [f"step 4 from {source}"] * 3
    assert not list(Path().glob("run/generations/*/*"))


@pytest.mark.parametrize("options", [(), TO_DISK])
def test_nans_in_one_ranks_part_spoil_the_whole(options):
    spoil = """
        if (attempt, rank) == (1, 1) and step > 4: byte = NAN
        if (attempt, step, rank) == (1, 9, 0): kill()
    """
    done = run(*options, env=hooks(spoil))
    assert done.returncode == 0, done.stderr
    assert [words.split()[1] for words in loads(done.stdout)] == ["4", "4"]


def test_a_rank_that_misses_its_turn_costs_only_that_snapshot():
    miss = """
        if (attempt, step, rank) == (1, 4, 1) and snapshots.due():
            library.tg_job_snapshot_start(0), library.tg_job_snapshot_end(0, 1)
        if (attempt, step, rank) == (1, 7, 1): kill()
    """
    done = run(env=hooks(miss))
    assert (done.returncode, loads(done.stdout)) == (0, ["step 6 from memory"] * 2), done.stderr


def test_the_default_pace_takes_one_unasked():
    die = "attempt == 1 and on_disk() and kill()\nattempt == 2 and sys.exit()\ntime.sleep(0.02)"
    done = trainguard("run", "--", *ranks(2, 100_000), env=hooks(die))
    assert (done.returncode, len(loads(done.stdout)), len(set(loads(done.stdout)))) == (0, 2, 1), done.stderr


@pytest.mark.parametrize(("send", "options"), [("kill", ()), ("killpg", ()), ("kill", TO_DISK)])
def test_a_notice_that_ranks_hear_at_different_steps_still_gives_a_whole_snapshot(start, send, options):
    late = """
        if (attempt, step, rank) == (1, 3, 0):
            snapshots.due(), Path("passed").touch()
        if (attempt, step, rank) == (1, 3, 1):
            wait_for("sent")
        if attempt == 1 and step > 4:
            time.sleep(0.01)
        if attempt == 2:
            sys.exit()
    """
    options = ("--dir", "run", "--snapshot-every", 100_000, *options)
    process = start("run", *options, "--", *ranks(2, 99_999), env=hooks(late), start_new_session=True)
    wait_until(lambda: Path("passed").exists() and Path("sent.waiting").exists())
    getattr(os, send)(process.pid, signal.SIGTERM)
    Path("sent").touch()
    _, errors = process.communicate()
    assert status("run")["state"] == "interrupted", errors
    loaded = loads(trainguard("resume", "run", env=hooks(late)).stdout)
    assert len(loaded) == 2 and loaded[0] == loaded[1] and int(loaded[0].split()[1]) > 3, errors


def test_a_rank_is_not_kept_from_its_launchers_signal_once_another_has_died():
    stuck = """
        if (attempt, step, rank) == (1, 3, 1): wait_for("stuck"), kill()
        if (attempt, step, rank) == (1, 3, 0):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]), Path("stuck").touch()
            while signal.SIGTERM not in signal.sigpending(): time.sleep(0.01)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM]), print("lived on", flush=True)
    """
    done = run(env=hooks(stuck))
    assert (done.returncode, "lived on" in done.stdout) == (0, False), done.stderr


def test_a_rank_that_is_killed_in_its_last_step_after_another_has_exited_is_restarted():
    late = """
        if (step, rank) == (1, 1): Path("pid").write_text(str(os.getpid()))
        if (attempt, step, rank) == (1, 12, 0):
            while Path("/proc", Path("pid").read_text()).exists(): time.sleep(0.01)
            kill()
    """
    done = run(env=hooks(late))
    assert (done.returncode, len(loads(done.stdout))) == (0, 2), done.stderr


def test_stored_parts_are_resumed_from_but_not_by_another_number_of_ranks():
    assert run(env=hooks("sys.exit(1)")).returncode == 1
    shutil.copytree(ROOT / "tests" / "fixtures" / "snapshots-2", "run/generations", dirs_exist_ok=True)
    refuse = """
        try: snapshots.load()
        except ValueError as error: job.resumed(job.FAILED, str(error))
    """
    done = trainguard("resume", "run", env=hooks(setup=refuse, TRAINGUARD_TEST_RANKS="3"))
    assert done.returncode != 0 and "the number of ranks has changed from 2 to 3" in done.stderr
    done = trainguard("resume", "run")
    assert (done.returncode, loads(done.stdout)) == (0, ["step 2 from disk"] * 2), done.stderr


@pytest.mark.parametrize("count_of_rank_1", [7, 4])
def test_ranks_that_load_different_steps_by_themselves_are_stopped(count_of_rank_1):
    own = f"""
        if (attempt, step, rank) == (1, 6, 0): save("last.txt", "6")
        if (attempt, step, rank) == (1, 8, 0): kill()
        if (attempt, step) == (2, 7): ffi.tg_job_probe(b"", 0, {count_of_rank_1} if rank else 7, 0)
    """
    options = ("--no-snapshots", "--checkpoint", "last.txt")
    done = trainguard("run", *options, "--", *ranks(2, 12), env=hooks(own))
    assert ("ranks resumed from different steps" in done.stderr) == (count_of_rank_1 != 7), done.stderr
    assert (done.returncode == 0) == (count_of_rank_1 == 7)


def on_two_nodes(start, *options, env):
    def start_node(node):
        place = ("--dir", "run", "--standby", "off", "--nodes", 2, "--node", node)
        job = ranks(2, 100_000)
        return start("run", *place, *options, "--", *job, env={**env, "NODE": str(node), "NODES": "2"})

    return [start_node(0), start_node(1)]


def test_on_two_machines_the_pace_and_the_parts_go_through_the_store(start):
    die = """
        if (attempt, rank) == (1, 3) and any(on_disk().count(each) == 4 for each in on_disk()): kill()
        if attempt == 2: sys.exit()
        time.sleep(0.02)
    """
    outputs = [node.communicate() for node in on_two_nodes(start, env=hooks(die))]
    loaded = loads("".join(output for output, _ in outputs))
    assert (status("run")["state"], len(loaded), len(set(loaded))) == ("finished", 4, 1), outputs


def test_a_notice_to_one_machine_has_the_ranks_of_both_take_their_parts(start):
    note = """
        if step == 3: Path("ready").touch()
        if rank == 3 and any(on_disk().count(each) == 4 for each in on_disk()): Path("whole").touch()
        time.sleep(0.02)
    """
    nodes = on_two_nodes(start, "--snapshot-every", 1_000_000, "--grace", 600, env=hooks(note))
    wait_until(Path("ready").exists)
    nodes[0].send_signal(signal.SIGUSR1)
    wait_until(Path("whole").exists)
