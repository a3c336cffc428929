"""Warnings, requeues and a requeued job's folder, with a stand-in for scontrol."""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import JOBS, ROOT, endings, first_steps, python, status, trainguard, wait_until
from support.snapshots import bytes_job, hooks

pytestmark = [pytest.mark.posix, pytest.mark.slow]

UNTIL_NOTICE = hooks("""
    if step == 3 and attempt == 1:
        Path("ready").touch()
        while not snapshots.due():
            time.sleep(0.01)
    if step == 4 and attempt == 1:
        time.sleep(600)
""")
SLEEPS = python("import pathlib, time; pathlib.Path('ready').touch(); time.sleep(600)")


class Slurm:
    def __init__(self, start, monkeypatch):
        self.folder, self.start, self.monkeypatch = Path("fake").resolve(), start, monkeypatch
        self.folder.mkdir()
        (self.folder / "scontrol").symlink_to(ROOT / "tests" / "fakes" / "scontrol.sh")
        monkeypatch.setenv("PATH", str(self.folder), prepend=os.pathsep)
        self.export(FAKE_SLURM=self.folder, SLURM_JOB_ID=4210, SLURM_CLUSTER_NAME="big")
        self.allocate(0)

    def export(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))

    def allocate(self, restarts, **fields):
        self.export(SLURM_RESTART_COUNT=restarts)
        (self.folder / "job").write_text("")
        self.set(restarts=restarts, start=1700000000 + restarts)
        self.set(**fields)

    def set(self, **fields):
        with open(self.folder / "job", "a") as file:
            print(*(f"{name}={shlex.quote(str(value))}" for name, value in fields.items()), file=file)

    def launch(self, *arguments, env=None):
        Path("ready").unlink(missing_ok=True)
        process = self.start("run", *arguments, env=env, start_new_session=True, stdin=subprocess.DEVNULL)
        (self.folder / "tasks").write_text(str(process.pid))
        wait_until(lambda: Path("ready").exists() or process.poll() is not None)
        return process

    def warn(self, *arguments, env=None, number=signal.SIGUSR1, send=os.kill, then=None):
        """Returns what trainguard said."""
        process = self.launch(*arguments, env=env)
        self.set(**then or {})
        send(process.pid, number)
        return process.communicate(timeout=300)[1]

    def requeues(self):
        path = self.folder / "requeues"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def slurm(start, monkeypatch):
    return Slurm(start, monkeypatch)


def run(*arguments, **options):
    return trainguard("run", *arguments, input="", **options)


def folders():
    return sorted(path.name for path in Path(".trainguard").glob("slurm-*"))


@pytest.mark.parametrize(
    ("number", "send", "folder"),
    [(signal.SIGUSR1, os.killpg, []), (signal.SIGTERM, os.kill, ["--dir", "run"])],
)
def test_a_warned_job_saves_is_requeued_goes_on_and_once_finished_stays_so(slurm, number, send, folder):
    slurm.export(SLURM_ARRAY_JOB_ID=4200, SLURM_ARRAY_TASK_ID=3)
    arguments = [*folder, "--snapshot-every", 1000, "--", *bytes_job(5)]
    said = slurm.warn(*arguments, env=UNTIL_NOTICE, number=number, send=send)
    assert slurm.requeues() == ["Incomplete 4200_3"], said
    assert "requeued job 4200_3; step 3 is saved" in said
    assert "to go on" not in said
    shown = trainguard("status", *folder[1:]).stdout
    assert "job 4200_3 on big, requeued 1 time; it has not started again yet" in shown

    for restarts in 1, 2:
        slurm.allocate(restarts)
        done = run(*arguments)
        assert (done.returncode, first_steps(".")) == (0, [1, 4]), done.stderr
    assert "has finished" in done.stderr
    job = status(*folder[1:])["slurm"]
    assert (job["job"], job["cluster"], job["restarts"], job["queued"]) == ("4200_3", "big", 1, False)
    (requeue,) = job["requeues"]
    assert requeue | {"time": 0} == {
        "time": 0,
        "attempt": 1,
        "job": "4200_3",
        "cause": "time-limit",
        "by": "trainguard",
        "saved_step": 3,
    }


def test_a_requeued_job_runs_the_code_that_it_began_with(slurm):
    waits = "os.environ['TRAINGUARD_ATTEMPT'] == '1' and (open('ready', 'w'), time.sleep(600))"
    Path("job.py").write_text(f"import os, time; print('old'); {waits}")
    slurm.warn("--", sys.executable, "job.py", number=signal.SIGTERM)
    Path("job.py").write_text("print('new')")
    slurm.allocate(1)
    assert run("--", sys.executable, "job.py").stdout == "old\n"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"state": "COMPLETING"}, "is not requeued: it was cancelled"),
        ({"before_requeue": "state=COMPLETING"}, "could not be requeued: it has just been ended"),
        ({"left": 86400}, "only a signal to trainguard in its last hour"),
        ({"requeue": 0}, "the job does not allow it"),
        ({"batch": 0}, "stopped by SIGTERM"),
        ({"state": "COMPLETING", "reason": "TimeLimit"}, "ran out with no warning"),
        ({"state": "COMPLETING", "restarts": 1}, "job 4210 is requeued already"),
        ({"before": "echo Unable to contact >&2; exit 1"}, "a cancellation (scontrol: Unable to contact)"),
        ({"before_requeue": "echo Access denied >&2; exit 1"}, "not be requeued: scontrol: Access denied"),
        pytest.param({"before": "exec sleep 600"}, "did not answer in time", marks=pytest.mark.thorough),
    ],
)
def test_a_stop_that_is_not_ours_to_requeue_is_left_and_explained(slurm, fields, words):
    said = slurm.warn("--", *SLEEPS, number=signal.SIGTERM, then=fields)
    assert (slurm.requeues(), status()["state"], words in said) == ([], "interrupted", True), said


HANDLES = """
    import os, pathlib, signal, subprocess, sys, time
    def save(number, frame):
        time.sleep({seconds})
        with open("saved", "a") as file:
            print(signal.Signals(number).name, file=file)
        {then}
    signal.signal(signal.{name}, save)
    pathlib.Path("ready").touch()
    while True:
        time.sleep(0.05)
"""


def handles(name, then="sys.exit(0)", seconds=0):
    return python(HANDLES.format(name=name, then=then, seconds=seconds))


def test_a_handler_has_time_to_save_after_the_warning_has_killed_its_shell(slurm):
    script = shlex.join(handles("SIGUSR1", seconds=5)) + "; exit $?"
    said = slurm.warn("--", "sh", "-c", script, send=os.killpg)
    assert (Path("saved").read_text(), slurm.requeues()) == ("SIGUSR1\n", ["Incomplete 4210"]), said


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_job_gets_the_signal_that_it_handles_and_has_not_finished_when_it_leaves_with_0(slurm, name):
    said = slurm.warn("--", *handles(name), then={"preempted": 1700000500})
    assert (Path("saved").read_text(), endings()) == (f"{name}\n", ["interrupted"]), said
    assert [requeue["cause"] for requeue in status()["slurm"]["requeues"]] == ["preemption"]


def test_a_requeue_is_an_event_and_its_run_is_not_cleaned_away_while_it_waits(slurm):
    slurm.warn("--on-event", "tee -a events", "--", *SLEEPS)
    events = {each["event"]: each for each in map(json.loads, Path("events").read_text().splitlines())}
    assert sorted(events) == ["interrupt", "requeue", "start"]
    assert "requeued job 4210" in events["requeue"]["message"]
    assert "kept 1 that is in Slurm's queue" in trainguard("clean", "--unfinished", "--older-than", 0).stdout


def test_a_job_that_requeues_itself_is_not_requeued_again(slurm):
    said = slurm.warn("--", *handles("SIGUSR1", then="subprocess.call(['scontrol', 'requeue', '4210'])"))
    assert slurm.requeues() == ["4210"], said
    assert [requeue["by"] for requeue in status()["slurm"]["requeues"]] == ["other"]


def test_the_tasks_of_a_step_find_one_folder_and_requeue_once_when_all_have_saved(slurm, start):
    saves_on_the_warning = textwrap.dedent("""
        import signal
        if (attempt, step) == (1, 7):
            signal.signal(signal.SIGUSR1, lambda *_: Path(f"warned-{rank}").touch())
            await_file(f"warned-{rank}")
            if rank == 0:
                time.sleep(3), save()
            sys.exit(0)
    """)
    slurm.export(SLURM_STEP_NUM_TASKS=2, WORLD_SIZE=2, TRAINGUARD_TEST_STEP=saves_on_the_warning)

    def srun():
        command = ["run", "--nodes", 2, "--", sys.executable, JOBS / "lockstep.py", 10]
        places = [{"SLURM_PROCID": task, "RANK": task} for task in "01"]
        return [start(*command, env=place, stdin=subprocess.DEVNULL) for place in places]

    tasks = srun()
    (slurm.folder / "tasks").write_text(" ".join(str(task.pid) for task in tasks))
    wait_until(lambda: len(list(Path().glob("at-warned-*"))) == 2)
    for task in tasks:
        task.send_signal(signal.SIGUSR1)
    said = [task.communicate(timeout=300)[1] for task in tasks]
    assert slurm.requeues() == ["Incomplete 4210"], said
    assert all("requeued job 4210; step 7 is saved" in words for words in said), said

    for restarts in 1, 2:
        slurm.allocate(restarts)
        assert [task.wait(300) for task in srun()] == [0, 0]
    assert (len(folders()), first_steps("rank-0"), first_steps("rank-1")) == (1, [1, 8], [1, 8])


def test_the_tasks_of_a_sweep_are_runs_of_their_own_and_none_requeues_the_rest(slurm):
    slurm.export(SLURM_STEP_NUM_TASKS=2)
    job = ["--", "sh", "-c", '[ "$SLURM_RESTART_COUNT" = 1 ] || { touch ready; exec sleep 600; }']
    for task in "01":
        said = slurm.warn(*job, env={"SLURM_PROCID": task})
        assert "is not requeued: its other tasks are separate runs" in said
    assert slurm.requeues() == []
    slurm.allocate(1)
    assert [run(*job, env={"SLURM_PROCID": task}).returncode for task in "10"] == [0, 0]
    assert [endings(f".trainguard/{name}") for name in folders()] == [["interrupted", "finished"]] * 2


def test_tasks_that_turn_out_to_be_one_job_are_told_once_how_to_be_one_run(slurm, start):
    slurm.export(SLURM_STEP_NUM_TASKS=2, WORLD_SIZE=2, TRAINGUARD_TEST_STEP="await_file('go')")
    command = ["run", "--", sys.executable, JOBS / "lockstep.py", 2]
    tasks = [start(*command, env={"SLURM_PROCID": n, "RANK": n}, stdin=subprocess.DEVNULL) for n in "01"]
    advice = "give every trainguard --nodes 2"
    wait_until(lambda: any(advice in path.read_text() for path in Path().glob(".trainguard/slurm-*/*.jsonl")))
    Path("go").touch()
    assert [task.communicate(timeout=300)[1].count(advice) for task in tasks] == [1, 0]
    assert [task.returncode for task in tasks] == [0, 0]


def test_a_signal_long_before_the_limit_reaches_the_job_as_it_would_outside_slurm(slurm):
    process = slurm.launch("--", *SLEEPS)
    slurm.set(left=86400)
    process.send_signal(signal.SIGUSR1)
    process.communicate()
    assert (process.returncode, slurm.requeues()) == (128 + signal.SIGUSR1, [])


@pytest.mark.thorough
def test_a_job_that_will_not_stop_is_killed_in_time_to_be_requeued(slurm):
    ignores = "signal.signal(signal.SIGTERM, save)"
    said = slurm.warn("--", *handles("SIGUSR1", then=ignores), then={"left": 15})
    assert Path("saved").read_text() == "SIGUSR1\nSIGTERM\n"
    assert ("killing it" in said, slurm.requeues()) == (True, ["Incomplete 4210"])


def test_a_job_that_always_starts_from_zero_is_requeued_only_twice(slurm):
    for restarts in range(3):
        slurm.allocate(restarts)
        said = slurm.warn("--", *SLEEPS)
    assert (len(slurm.requeues()), len(folders())) == (2, 1)
    assert "3 allocations in a row reached no newer checkpoint" in said


def test_two_jobs_take_turns_at_one_run_and_the_requeued_one_accepts_that_it_has_finished(slurm):
    arguments = ["--dir", "run", "--", "sh", "-c", "touch ready; until [ -e go ]; do sleep 0.1; done"]
    slurm.warn(*arguments, number=signal.SIGTERM)
    other = slurm.launch(*arguments, env={"SLURM_JOB_ID": "4211"})
    slurm.allocate(1)
    done = run(*arguments)
    assert (done.returncode, "another trainguard is running" in done.stderr) == (125, True)
    Path("go").touch()
    assert (other.wait(300), run(*arguments).returncode) == (0, 0)
    assert endings("run") == ["interrupted", "finished"]


def test_trainguard_stop_is_never_requeued(slurm):
    process = slurm.launch("--", *SLEEPS)
    trainguard("stop")
    process.communicate()
    assert (status()["state"], slurm.requeues()) == ("interrupted", [])


def test_a_failure_is_not_requeued(slurm):
    done = run("--", *python("raise ValueError('bad shape')"))
    assert (done.returncode, status()["state"], slurm.requeues()) == (1, "failed", [])
    assert "exclude" not in done.stderr


def test_a_suspect_node_is_named_with_the_command_that_excludes_it(slurm):
    slurm.export(SLURMD_NODENAME="gpu07")
    slurm.set(excluded="gpu[01-02]")
    fails = python("raise RuntimeError('CUDA error: uncorrectable ECC error encountered')")
    done = run("--max-restarts", 0, "--remedies", "off", "--", *fails)
    command = "scontrol update JobId=4210 ExcNodeList='gpu[01-02],gpu07' && scontrol release 4210"
    assert command in done.stderr
    assert command in status()["attempts"][0]["verdict"]["next_steps"][-1]
    assert "sbatch --exclude='gpu[01-02],gpu07'" in trainguard("status").stdout


def test_each_run_of_a_script_finds_its_own_folder_and_none_of_an_earlier_job_of_that_number(slurm):
    def script(*names):
        for name in names:
            run("--", "sh", "-c", 'echo "$NAME" >>done', env={"NAME": name})

    script("old")
    slurm.allocate(0, start=1800000000)
    script("first", "second")
    slurm.allocate(1)
    script("first", "second", "third")
    assert Path("done").read_text().split() == ["old", "first", "second", "third"]
    assert [name.split("-")[3] for name in folders()] == ["1700000000"] + 3 * ["1800000000"]


def test_a_requeued_job_whose_command_has_changed_does_not_start_from_zero(slurm):
    slurm.warn("--", *SLEEPS, "/scratch/1")
    slurm.allocate(1)
    done = run("--", *SLEEPS, "/scratch/2")
    assert (done.returncode, len(folders())) == (125, 1)
    assert f"trainguard resume .trainguard/{folders()[0]}" in done.stderr


def test_a_job_that_requeued_itself_may_change_its_command(slurm):
    slurm.warn("--", *handles("SIGUSR1", then="subprocess.call(['scontrol', 'requeue', '4210'])"))
    slurm.allocate(1)
    done = run("--", "echo", "--resume", "epoch-7.pt")
    assert (done.returncode, done.stdout, len(folders())) == (0, "--resume epoch-7.pt\n", 2)


def test_resume_keeps_the_gpus_that_slurm_has_given_it(slurm):
    run("--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; exit 1", env={"CUDA_VISIBLE_DEVICES": "3"})
    assert trainguard("resume", env={"CUDA_VISIBLE_DEVICES": "5"}).stdout == "5\n"


def test_a_session_at_a_terminal_is_never_requeued(slurm, start):
    ours, theirs = os.openpty()
    process = start("run", "--", *SLEEPS, stdin=theirs)
    wait_until(Path("ready").exists)
    process.terminate()
    process.communicate()
    os.close(ours), os.close(theirs)
    assert (slurm.requeues(), folders(), status()["slurm"]["job"]) == ([], [], "4210")


def test_the_stored_requeues_of_format_1_open():
    job = status(ROOT / "tests" / "fixtures" / "run-slurm-1")["slurm"]
    assert [(requeue["cause"], requeue["saved_step"]) for requeue in job["requeues"]] == [("time-limit", 3)]
