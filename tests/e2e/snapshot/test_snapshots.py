"""The snapshot engine through the real program, with a job that starts in milliseconds."""

import os
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from support import BUILD, ROOT, first_steps, is_alive, status, trainguard, wait_until
from support.snapshots import bytes_job, count_buffers, hooks, loads, stored

pytestmark = [pytest.mark.windows, pytest.mark.sanitized]

slow = pytest.mark.slow


def run(*options, steps=9, size=4096, env=None):
    return trainguard("run", "--snapshot-every", 2, *options, "--", *bytes_job(steps, size), env=env)


@slow
@pytest.mark.wine
def test_a_kill_in_the_middle_of_a_copy_leaves_the_snapshot_before():
    tear = """
        if (attempt, step) == (1, 6):
            take(byte, midway=lambda: (ctypes.memset(library.tg_job_snapshot_storage(0), 7, 999), kill()))
        if (attempt, step) == (2, 9):
            kill()
    """
    done = run(size=9_000_000, env=hooks(tear))
    assert done.returncode == 0, done.stderr
    assert loads(done.stdout) == ["step 4 from memory", "step 8 from memory"]
    assert first_steps(".") == [1, 5, 9]
    assert not list(Path().glob(".trainguard/*/generations/*/*"))


@slow
@pytest.mark.wine
def test_resume_after_the_supervisor_was_killed_uses_the_newest_whole_file(start):
    wait = "if step in (3, 5, 7): wait_until_written(step - 1)\nif step == 7: wait_for('never')"
    options = ["--snapshot-every", 2, "--snapshot-write", 0.001]
    process = start("run", *options, "--", *bytes_job(9), env=hooks(wait))
    wait_until(lambda: Path("never.waiting").exists() and sorted(stored()) == [4, 6])
    process.kill()
    process.wait()
    wait_until(lambda: status()["state"] != "running")
    content = bytearray(stored()[6].read_bytes())
    content[2000] ^= 1
    stored()[6].write_bytes(content)

    done = trainguard("resume")
    assert done.returncode == 0, done.stderr
    assert "the snapshot of step 6 is damaged: tensor weight fails its CRC" in done.stderr
    assert (loads(done.stdout), first_steps(".")) == (["step 4 from disk"], [1, 5])


STALLED_DISK = {"LD_PRELOAD": str(BUILD / "tests" / "libstalled_disk.so")}
# The snapshot of step 2 reaches the disk, and that of step 4 gets stuck on its way.
STALL = """
    if (attempt, step) == (1, 3):
        wait_until_written(2), Path("stall").touch()
    while (attempt, step) == (1, 5) and not list(Path().glob("*.stalled")):
        time.sleep(0.01)
"""


def start_with_a_stalled_write(start, then):
    options = ["--snapshot-every", 2, "--snapshot-write", 0.001]
    process = start("run", *options, "--", *bytes_job(9), env=hooks(STALL + then, **STALLED_DISK))
    wait_until(Path("go.waiting").exists)
    return process, int(next(Path().glob("*.stalled")).stem)


@slow
@pytest.mark.posix
def test_a_restart_does_not_wait_for_a_write_out_nor_overwrite_its_buffer(start):
    then = """
    if (attempt, step) == (1, 7): kill()
    if (attempt, step) == (2, 8): Path("go.waiting").touch()
    if (attempt, step) == (2, 9): sys.exit(1)
    """
    process, _ = start_with_a_stalled_write(start, then)
    assert first_steps(".") == [1, 7]
    assert sorted(stored()) == [2]
    Path("stall").unlink()
    output, errors = process.communicate()
    assert (process.returncode, loads(output)) == (1, ["step 6 from memory"]), errors
    assert "cannot be used" not in errors and "could not" not in errors
    assert max(stored()) == 8
    for step, path in stored().items():
        assert zipfile.ZipFile(path).read("archive/data/0") == bytes([step]) * 4096


@slow
@pytest.mark.posix
def test_a_supervisor_killed_in_a_write_out_leaves_the_file_before_and_no_process(start):
    process, writer = start_with_a_stalled_write(start, "    if step == 5: wait_for('go')")
    process.kill()
    process.wait()
    wait_until(lambda: status()["state"] != "running" and not is_alive(writer))
    Path("stall").unlink()
    assert len(list(Path().glob(".trainguard/*/generations/*/snapshot.pt"))) == 2
    done = trainguard("resume", "--no-snapshots", env=hooks("sys.exit(1)"))
    assert loads(done.stdout) == ["step 2 from disk"]
    assert list(Path().glob(".trainguard/*/generations/*/snapshot.pt")) == [stored()[2]]


@slow
@pytest.mark.posix
def test_a_write_out_that_dies_is_reported_and_costs_the_job_nothing(start):
    process, writer = start_with_a_stalled_write(
        start, "    if (attempt, step) == (1, 5): wait_for('go'), kill()"
    )
    os.kill(writer, signal.SIGKILL)
    assert "could not write a snapshot out, so a power cut would lose it" in process.stderr.readline()
    Path("stall").unlink()
    Path("go").touch()
    output, errors = process.communicate()
    assert (process.returncode, loads(output)) == (0, ["step 4 from memory"]), errors


@slow
def test_poisoned_snapshots_do_not_push_out_the_last_healthy_one():
    poison = "if attempt == 1 and step > 4: byte = NAN\nif (attempt, step) == (1, 11): kill()"
    done = run("--snapshot-write", 0.001, steps=12, env=hooks(poison))
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("has new NaNs") == 1
    assert "the snapshot of step 6 has new NaNs (the first NaN is in weight)" in done.stderr
    assert loads(done.stdout) == ["step 4 from memory"]


@slow
@pytest.mark.wine
def test_nor_do_they_when_they_go_straight_to_the_disk():
    poison = "if attempt == 1 and step > 4: byte = NAN\nif (attempt, step) == (1, 11): kill()"
    done = run("--snapshot-gb", 1e-6, steps=12, env=hooks(poison))
    assert done.returncode == 0, done.stderr
    assert "they would take 131.1 kB of memory, past --snapshot-gb" in done.stderr
    assert loads(done.stdout) == ["step 4 from disk"]


@slow
def test_a_snapshot_that_the_dying_job_wrote_into_is_not_resumed_from():
    scribble = """
        if (attempt, step) == (1, 3):
            wait_until_written(2)
        if (attempt, step) == (1, 4):
            take(byte, midway=lambda: globals().update(place=library.tg_job_snapshot_storage(0)))
            take(byte, midway=lambda: (ctypes.memset(ctypes.c_void_p(place), 1, 1), kill()))
    """
    done = run(env=hooks(scribble))
    assert "the snapshot of step 4 cannot be used: it has changed in memory" in done.stderr
    assert (done.returncode, loads(done.stdout)) == (0, ["step 2 from disk"])


@slow
def test_the_memory_is_given_up_once_host_memory_has_run_out():
    done = run(
        env=hooks("if (attempt, step) in [(1, 5), (2, 9)]: raise MemoryError('Unable to allocate 9 GiB')")
    )
    assert done.returncode == 0, done.stderr
    assert "straight to the disk, and less often: host memory ran out" in done.stderr
    assert loads(done.stdout) == ["step 4 from disk", "step 8 from disk"]


@slow
@pytest.mark.posix
@pytest.mark.parametrize(("room", "source"), [(4.5, "memory"), (2.8, "disk")])
def test_little_address_space_leaves_one_buffer_and_less_leaves_the_disk(room, source):
    limit = f"""
        import resource
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + int({room} * size), resource.RLIM_INFINITY))
    """
    done = run(steps=6, size=28_000_000, env=hooks(setup=limit, FAULTS="kill@5:now"))
    assert ("over half of the memory that is left" in done.stderr) == (source == "disk"), done.stderr
    assert (done.returncode, loads(done.stdout)) == (0, [f"step 4 from {source}"])


@slow
@pytest.mark.posix
def test_the_buffers_are_written_out_and_freed_when_memory_runs_short(start):
    squeeze = """
        if step == 5:
            import resource
            from support.snapshots import count_buffers
            print(count_buffers("self"))
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + size // 2, resource.RLIM_INFINITY))
            while count_buffers("self"):
                snapshots.due(), time.sleep(0.01)
            wait_for("go")
    """
    env = hooks(squeeze, setup=f"sys.path.append({str(ROOT / 'tests')!r})")
    process = start("run", "--snapshot-every", 2, "--", *bytes_job(5, 20_000_000), env=env)
    assert "memory is running short" in process.stderr.readline()
    wait_until(lambda: Path("go.waiting").exists() and 4 in stored() and not count_buffers(process.pid))
    Path("go").touch()
    assert (process.communicate()[0], process.returncode) == ("2\n", 0)


@slow
@pytest.mark.posix
def test_a_fork_neither_takes_snapshots_nor_has_their_memory():
    fork = """
        if step == 3:
            buffers = lambda: open("/proc/self/maps").read().count("memfd:trainguard")
            before = buffers()
            if os.fork() == 0:
                job.step(), job.step()
                os._exit(10 * snapshots.due() + before - buffers())
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(steps=4, env=hooks(fork)).stdout == "1\n"


SAVES = """
    if attempt == 1 and step in (2, 5):
        save("last.pt", f"last of {step}"), save("best.pt", f"best of {step}")
        save(f"epoch{step}.pt", "archived" * 20)
"""


@slow
def test_the_jobs_own_files_go_back_with_a_snapshot_but_not_while_the_run_is_stopped():
    done = run(env=hooks(SAVES + "    if step == 5 and attempt == 1: sys.exit(1)"))
    assert done.returncode == 1, done.stderr
    assert (Path("last.pt").read_text(), Path("best.pt").read_text()) == ("last of 5", "best of 5")

    done = trainguard("resume")
    assert (done.returncode, loads(done.stdout)) == (0, ["step 4 from disk"]), done.stderr
    assert (Path("last.pt").read_text(), Path("best.pt").read_text()) == ("last of 2", "best of 2")
    assert sorted(path.name for path in Path().glob("*.pt*")) == ["best.pt", "epoch2.pt", "last.pt"]


@slow
def test_of_a_snapshot_and_an_adapters_generation_the_later_is_chosen():
    commit = """
        if (attempt, step) in [(1, 3), (2, 5)]:
            with saves.generation("adapter") as generation:
                save("state.pt", "state"), generation.keep("state.pt")
        if (attempt, step) in [(1, 3), (2, 7)]:
            kill()
    """
    done = run(env=hooks(commit, setup="print(repr(job.resume_label()), flush=True)"))
    assert done.stdout.splitlines() == ["''", "'adapter'", "'bytes'", "loaded step 6 from memory"]
    assert first_steps(".") == [1, 4, 7]


@slow
def test_a_snapshot_that_cannot_be_restored_has_a_way_around_it():
    commit = """
        if (attempt, step) == (1, 3):
            with saves.generation("adapter") as generation:
                save("state.pt", "state"), generation.keep("state.pt")
        if (attempt, step) == (1, 7):
            kill()
    """
    refuse = 'if snapshots.resumes(): job.resumed(job.FAILED, "no"), sys.exit(1)'
    assert run(env=hooks(commit, refuse)).returncode != 0
    done = trainguard("resume", "--no-snapshots", env=hooks(commit, refuse))
    assert (done.returncode, first_steps(".")[-1]) == (0, 4), done.stderr


@slow
def test_the_default_pace_takes_a_snapshot_unasked():
    die = "attempt == 1 and on_disk() and kill()\nattempt == 2 and sys.exit()\ntime.sleep(0.05)"
    done = trainguard("run", "--", *bytes_job(100_000), env=hooks(die))
    assert (done.returncode, len(loads(done.stdout))) == (0, 1), done.stderr


@slow
@pytest.mark.thorough
def test_a_job_with_long_steps_has_a_snapshot_after_its_second():
    die = "attempt == 1 and step == 2 and time.sleep(10)\nattempt == 1 and step == 3 and kill()"
    done = trainguard("run", "--", *bytes_job(4), env=hooks(die))
    assert (done.returncode, loads(done.stdout)) == (0, ["step 2 from memory"]), done.stderr
    assert first_steps(".") == [1, 3]


@pytest.mark.parametrize("apart", [False, True])
def test_none_is_taken_when_they_are_off_or_by_machines_that_share_no_folder(apart):
    options = ["--snapshot-every", 1] if apart else ["--no-snapshots"]
    sizes = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"} if apart else {}
    check = hooks("assert not snapshots.due() and not snapshots.take('x', dict)", **sizes)
    done = trainguard("run", *options, "--", *bytes_job(3), env=check)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("takes no snapshots") == apart


def test_options_that_contradict_each_other_are_refused():
    done = trainguard("run", "--no-snapshots", "--snapshot-every", 5, "--", "true")
    assert (done.returncode, "give only one of" in done.stderr) == (125, True)
    done = trainguard("run", "--snapshot-every", 0, "--", "true")
    assert (done.returncode, "takes 1 or more" in done.stderr) == (125, True)


@slow
def test_a_snapshot_that_an_earlier_release_stored_is_resumed_from():
    assert run("--dir", "run", env=hooks("sys.exit(1)")).returncode == 1
    shutil.copytree(ROOT / "tests" / "fixtures" / "snapshots-1", "run/generations", dirs_exist_ok=True)
    done = trainguard("resume", "run")
    assert (done.returncode, loads(done.stdout)) == (0, ["step 2 from disk"]), done.stderr


# The checkpoint rots as soon as it is saved, and a snapshot follows. Should the store be in time to verify
# it, the outcome is the same.
ROTS = """
    if (attempt, step) == (1, 3):
        with zipfile.ZipFile("whole", "w") as file:
            for name, content in {"data.pkl": PICKLE, "data/0": bytes(size), "version": "3"}.items():
                file.writestr(f"archive/{name}", content)
        saves.write_bytes("last.pt", Path("whole").read_bytes())
        saved = os.stat("last.pt")
        link = next(Path(job.run_folder()).glob("generations/*/0-last.pt"))
        os.pwrite(os.open(link, os.O_WRONLY), b"x", 999)
        os.utime("last.pt", ns=(saved.st_atime_ns, saved.st_mtime_ns))
    if (attempt, step) == (1, 5):
        kill()
    if (attempt, step) == (2, 7):
        wait_for("go")
"""


@slow
@pytest.mark.posix
@pytest.mark.parametrize("restarts", [0, 1])
def test_verifying_that_a_restart_has_put_off_is_done_while_the_job_trains_or_as_the_run_ends(
    start, restarts
):
    options = ["--snapshot-every", 2, "--max-restarts", restarts]
    process = start("run", *options, "--", *bytes_job(9, 20_000_000), env=hooks(ROTS))
    words = "last.pt of step 3 is damaged" if restarts else "damaged.last.pt.aside"
    assert any(words in line for line in process.stderr)
    Path("go").touch()
    assert loads(process.communicate()[0]) == ["step 4 from memory"] * restarts
