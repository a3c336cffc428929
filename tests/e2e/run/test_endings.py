"""`finished` means that the training ended, whatever stands between it and the command's exit code.

tests/unit/outcome/test_decide.c has the whole table. These show that its facts reach it from real processes.
"""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from support import (
    JOBS,
    PROGRAM,
    call,
    endings,
    first_steps,
    is_alive,
    python,
    status,
    trainguard,
    wait_until,
)
from support.snapshots import bytes_job, hooks, stored

pytestmark = pytest.mark.posix

RUN = ("run", "--snapshot-every", 1, "--standby", "off")
TRAIN = shlex.join(map(str, bytes_job(8)))
SEGFAULT, KILL = "ctypes.string_at(0)", "kill()"


def at_step_5(failure):
    return hooks(f"if (step, attempt) == (5, 1): wait_until_written(1); {failure}")


def launcher(answer):
    return python(f"import subprocess, sys\nif subprocess.call({TRAIN!r}.split()): {answer}")


def resumed():
    first, second = first_steps(".")
    return first == 1 and second > 1 and Path("steps.log").read_text().splitlines()[-1].startswith("step 8 ")


@pytest.mark.parametrize("failure", [SEGFAULT, KILL], ids=["segfault", "kill"])
@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", f"{TRAIN} 2>&1 | tee log"],
        ["sh", "-c", f"{TRAIN}; {sys.executable} -c 'print(1)'"],
        launcher("sys.exit(138)"),
        launcher("sys.exit(-9)"),
        launcher("raise type('DeadKernelError', (Exception,), {})"),
    ],
    ids=["tee", "next-command", "code-138", "code-247", "launchers-error"],
)
def test_a_trainers_death_is_a_crash_whatever_the_command_makes_of_it(command, failure):
    done = trainguard(*RUN, "--", *command, env=at_step_5(failure))
    assert (done.returncode, endings(), resumed()) == (0, ["crash", "finished"], True), done.stderr
    assert ("trainguard stop" in done.stderr) == (failure == KILL)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV", "SIGTERM"])
def test_a_launcher_that_passes_on_its_trainers_death_changes_neither_ending_nor_cause(name, monkeypatch):
    commands = [
        bytes_job(8),
        launcher("raise subprocess.CalledProcessError(1, 'train') from RuntimeError('its output')"),
    ]
    if name != "SIGTERM":
        commands += [launcher("raise RuntimeError('training failed')"), launcher("sys.exit(1)")]
    env = at_step_5(f"os.kill(os.getpid(), {getattr(signal, name):d})")
    top, results = Path.cwd(), []
    for number, command in enumerate(commands):
        (top / str(number)).mkdir()
        monkeypatch.chdir(top / str(number))
        done = trainguard(*RUN, "--", *command, env=env)
        told = done.stderr.partition("trainguard: attempt 1")[2]
        assert "RuntimeError" not in told, done.stderr
        assert name != "SIGSEGV" or name in told.splitlines()[0], done.stderr
        results.append((endings(), [line for line in told.splitlines() if line.startswith("  cause ")]))
    assert results == [results[0]] * len(commands)
    assert bool(results[0][1]) == (name != "SIGTERM")


@pytest.mark.parametrize(("failure", "code"), [("raise KeyError('x')", 1), ("raise SystemExit(3)", 3)])
def test_an_error_behind_tee_fails_the_run_and_keeps_its_snapshots(failure, code):
    env = at_step_5(failure)
    done = trainguard(*RUN, "--", "sh", "-c", f"{TRAIN} | tee log", env=env)
    assert (done.returncode, status()["state"], bool(stored())) == (code, "failed", True), done.stderr
    assert (trainguard("resume", env=env).returncode, resumed()) == (0, True)


@pytest.mark.slow
def test_an_error_behind_tee_before_the_first_step_fails_the_run():
    done = trainguard(*RUN, "--", "sh", "-c", f"{sys.executable} -c 'import torch; open(\"data\")' | tee log")
    assert (done.returncode, endings()) == (1, ["crash"]), done.stderr


def test_a_kill_behind_tee_is_told_from_a_stop_though_the_job_takes_no_snapshots():
    Path("end").touch()
    done = trainguard(*RUN, "--", "sh", "-c", f"{sys.executable} {JOBS / 'stepping.py'} 1 | tee log")
    assert (done.returncode, endings()) == (0, ["crash", "finished"]), done.stderr


def test_a_trainer_that_its_script_stops_is_neither_restarted_nor_finished():
    script = f"""{sys.executable} {JOBS / "stepping.py"} &
        until [ -e attempt-1.ready ]; do sleep 0.1; done; kill $!; wait"""
    done = trainguard(*RUN, "--", "sh", "-c", script)
    assert (done.returncode, endings()) == (0, ["interrupted"]), done.stderr


@pytest.mark.parametrize(
    ("script", "env"),
    [
        (f"{TRAIN} | cat", hooks(at_the_end="os._exit(0)")),
        (f"{TRAIN} | cat", hooks(at_the_end="os.execlp('echo', 'echo')")),
        (f"{TRAIN}; {sys.executable} -c 'raise OSError' || true", {}),
        (
            f"{TRAIN} || {TRAIN}",
            hooks("if step == 5 and not Path('once').exists(): Path('once').touch(); kill()"),
        ),
        (
            f"{TRAIN}; touch larger; {shlex.join(launcher('pass'))}",
            hooks("assert not Path('larger').exists()"),
        ),
    ],
    ids=["hard-exit", "exec", "failed-upload", "own-retry", "parent-goes-on"],
)
def test_a_training_that_reached_its_end_or_whose_failure_was_handled_has_finished(script, env):
    done = trainguard(*RUN, "--", "sh", "-c", script, env=env)
    assert (done.returncode, endings()) == (0, ["finished"]), done.stderr


@pytest.mark.parametrize("errors", ["subprocess.DEVNULL", "None"], ids=["hidden", "printed"])
def test_a_childs_error_that_the_job_went_on_from_is_not_the_cause(errors):
    probe = python("raise OSError('probe.so: undefined symbol: f')")
    env = at_step_5("raise ConnectionResetError(104, 'Connection reset by peer')")
    env["TRAINGUARD_TEST_SETUP"] = f"import subprocess; subprocess.run({probe}, stderr={errors})"
    done = trainguard(*RUN, "--", *bytes_job(8), env=env)
    assert (endings(), resumed()) == (["crash", "finished"], True), done.stderr
    assert "undefined symbol" not in str(status()["attempts"][0])


@pytest.mark.parametrize(
    "way", ["{run} < job.py", "{run} <<'END'\n{script}\nEND"], ids=["file", "here-document"]
)
def test_a_script_on_standard_input_is_there_again_for_the_restart(way):
    script = f"import sys; sys.argv[1:] = ['8']; exec(open({str(JOBS / 'snapshot_bytes.py')!r}).read())"
    Path("job.py").write_text(script)
    run = shlex.join(map(str, [PROGRAM, *RUN, "--", sys.executable, "-"]))
    done = call("sh", "-c", way.format(run=run, script=script), env=at_step_5(SEGFAULT))
    assert (endings(), resumed()) == (["crash", "finished"], True), done.stderr


def test_a_job_that_has_read_from_an_open_pipe_is_not_restarted_on_the_rest():
    reader, writer = os.pipe()
    os.write(writer, b"first\n")
    done = trainguard(*RUN, "--", *python("import os; input(); os.abort()"), stdin=reader, timeout=60)
    os.close(reader), os.close(writer)
    assert (done.returncode, endings(), "standard input" in status()["reason"]) == (134, ["crash"], True)


def test_input_that_the_job_does_not_read_is_left_for_the_loop_around_us():
    run = shlex.join(map(str, [PROGRAM, *RUN, "--", sys.executable, JOBS / "stepping.py", 1]))
    Path("end").touch()
    assert (
        call("sh", "-c", f"printf 'a\\nb\\n' | while read name; do {run} >&2; echo $name; done").stdout
        == "a\nb\n"
    )


def test_a_resume_that_never_trains_is_not_finished():
    env = at_step_5("raise KeyError")
    trainguard(*RUN, "--", "sh", "-c", f"test -e skip || {TRAIN}", env=env)
    Path("skip").touch()
    done = trainguard("resume", env=env)
    assert (done.returncode, status()["state"], bool(stored())) == (1, "failed", True), done.stderr


UPLOAD = "until [ -e go ]; do sleep 0.05; done; echo uploading; touch uploaded"


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", f"nohup sh -c '{UPLOAD}' >/dev/null 2>&1 &"],
        ["sh", "-c", f"({UPLOAD}) &"],
        python(f"import subprocess; subprocess.Popen({UPLOAD!r}, shell=True, start_new_session=True)"),
        python(f"import subprocess; subprocess.Popen({UPLOAD!r}, shell=True)"),
    ],
    ids=["nohup", "ampersand", "new-session", "not-waited-for"],
)
def test_what_a_finished_job_has_detached_lives_on_and_can_still_print(start, command):
    process = start("run", "--", *command)
    try:
        assert (process.wait(120), endings()) == (0, ["finished"])
    finally:
        Path("go").touch()
    wait_until(Path("uploaded").exists)
    assert process.communicate(timeout=60) == ("" if "nohup" in command[-1] else "uploading\n", "")


def test_a_worker_that_a_finished_job_has_forked_and_forgotten_is_ended(start):
    def heed_signals():
        for number in (signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    job = python("import os, time; print(os.fork() or time.sleep(600))")
    output, errors = start("run", "--", *job, preexec_fn=heed_signals).communicate(timeout=120)
    assert (is_alive(int(output)), "left processes running" in errors, endings()) == (
        False,
        True,
        ["finished"],
    )
