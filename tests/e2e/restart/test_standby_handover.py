"""A Python that a shell script or a launcher starts hands over to its standby, and nobody can tell."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from support import JOBS, ROOT, call, final_weights, status, wait_until
from support.standby import finish, importers, make_job, standby_is_ready

pytestmark = [pytest.mark.slow, pytest.mark.posix]

# The job writes down what it has inherited, and who its descriptors lead to.
OBSERVE = """
    import resource, signal
    paths = (f"/proc/self/fd/{n}" for n in range(20))
    files = {path: os.readlink(path) for path in paths if os.path.exists(path)}
    seen["inherited"] = [
        sys.executable, os.getcwd(), os.umask(0o22), resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0),
        str(signal.getsignal(signal.SIGQUIT)), os.getpgrp(), open("/proc/self/comm").read(),
        {n: file.partition(":")[0] for n, file in files.items()}, sys.stdout.seekable(),
        os.environ.get("MODE"),
    ]
"""

# The second attempt counts its signals, until it is told to end.
LISTEN = """
    import atexit, signal
    def note(number, frame):
        with open("signals.log", "a") as log:
            print(signal.Signals(number).name, file=log)
    def listen():
        open("job.pid", "w").write(str(os.getpid()))
        while not os.path.exists("end"):
            time.sleep(0.02)
    if attempt == 2:
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM):
            signal.signal(number, note)
        atexit.register(listen)
"""


@pytest.fixture
def script(start, monkeypatch):
    """Start a shell script in which $RUN is the job's command, and wait for its standby."""
    job = make_job(start, monkeypatch)
    monkeypatch.setenv("RUN", f"{sys.executable} job.py")

    def begin(text, before_import="", options=()):
        Path("train.sh").write_text(text + "\n")
        supervisor = job(before_import, ("--standby", "on", *options), ("bash", "train.sh"))
        wait_until(standby_is_ready)
        return supervisor

    return begin


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def second_attempt():
    """Let the first attempt die, and return the second one's Python once it listens."""
    Path("die").touch()
    wait_until(lambda: lines("job.pid"))
    return psutil.Process(int(lines("job.pid")[0]))


@pytest.mark.parametrize(
    "text",
    [
        "$RUN",
        "exec $RUN 'two words'",
        "ulimit -Sn 300; umask 077; export MODE=a; $RUN 3>>three 9<train.sh </dev/null",
        "set -o pipefail; $RUN 2>>errors | cat",
        "$RUN >>out.log & wait $!",
    ],
)
def test_script_runs_once_an_attempt_and_its_python_is_as_a_fresh_one(script, text):
    supervisor = script(f"echo top >>ran.log\n{text}", OBSERVE)
    assert lines("ran.log") == ["top"]
    first, second, warm = finish(supervisor)
    assert warm and "attempt" not in importers()[1:] and lines("ran.log") == ["top", "top"]
    assert second == first and "left processes" not in supervisor.stderr.read()


@pytest.mark.parametrize(
    "change",
    [
        "export MODE=b",
        "ulimit -Sn 200",
        'RUN="nice $RUN"',
        'RUN="$RUN more"',
        "exec </dev/zero 2>errors",
        "touch site-packages/einops/part.py",
    ],
)
def test_python_that_starts_otherwise_than_before_starts_cold(script, change):
    supervisor = script(f"if [ $TRAINGUARD_ATTEMPT = 2 ]; then {change}; fi; $RUN")
    *_, warm = finish(supervisor)
    assert not warm and importers()[:3] == ["attempt", "standby", "attempt"]
    assert "left processes" not in supervisor.stderr.read()


def test_python_whose_start_cannot_be_repeated_gets_no_standby(start, monkeypatch):
    supervisor = make_job(start, monkeypatch)(command=("nice", sys.executable, "job.py"))
    wait_until(lambda: Path("out.log").read_text() and status()["attempts"][0]["seconds"] > 2)
    *_, warm = finish(supervisor)
    assert not warm and importers() == ["attempt", "attempt"]


def test_unused_standby_ends_with_the_script(script):
    supervisor = script("[ $TRAINGUARD_ATTEMPT = 2 ] && exit 3; $RUN", options=("--max-restarts", "1"))
    standby = psutil.Process(int(Path("importer.pid").read_text()))
    Path("die").touch()
    assert supervisor.wait(120) == 3 and not standby.is_running()
    assert "left processes" not in supervisor.stderr.read() and not status()["attempts"][1]["warm"]


@pytest.mark.parametrize(("ending", "code"), [("os._exit(7)", "7"), ("os.abort()", "134")])
def test_script_learns_how_its_python_ended(script, ending, code):
    supervisor = script(
        "$RUN; code=$?; echo $code >>codes; exit $code",
        f"if attempt == 2: import einops; {ending}",
        ("--max-restarts", "1"),
    )
    Path("die").touch()
    supervisor.wait(120)
    assert lines("codes") == ["137", code] and status()["attempts"][1]["warm"]


def test_each_signal_arrives_once(script):
    supervisor = script("trap '' ALRM; $RUN & echo $! >started.pid; wait $!", LISTEN)
    job = second_attempt()
    proxy = int(lines("started.pid")[0])
    assert proxy != job.pid
    os.kill(proxy, signal.SIGUSR2)
    wait_until(lambda: lines("signals.log"))
    for pid in (job.pid, job.ppid(), proxy):  # as a signal to the group does, or Slurm
        os.kill(pid, signal.SIGALRM)
    wait_until(lambda: len(lines("signals.log")) > 1)
    os.kill(proxy, signal.SIGUSR2)  # which the relay takes after the one before
    wait_until(lambda: len(lines("signals.log")) > 2)
    supervisor.send_signal(signal.SIGUSR1)
    wait_until(lambda: len(lines("signals.log")) > 3)
    assert lines("signals.log") == ["SIGUSR2", "SIGALRM", "SIGUSR2", "SIGUSR1"]


def test_killing_the_python_that_the_script_started_kills_the_job(script):
    script(
        "$RUN & echo $! >started.pid; wait $! || [ $TRAINGUARD_ATTEMPT = 1 ] || sleep 100; exit 137", LISTEN
    )
    job = second_attempt()
    os.kill(int(lines("started.pid")[0]), signal.SIGKILL)
    wait_until(lambda: not job.is_running(), 50)


def test_job_stays_a_zombie_until_its_proxy_is_reaped(script):
    """That is where the supervisor finds how a rank ended, before a slow launcher has told it."""
    script("$RUN & echo $! >started.pid; [ $TRAINGUARD_ATTEMPT = 1 ] || exec sleep 100; wait $!", LISTEN)
    job = second_attempt()
    Path("end").touch()
    wait_until(lambda: psutil.Process(int(lines("started.pid")[0])).status() == psutil.STATUS_ZOMBIE)
    assert job.status() == psutil.STATUS_ZOMBIE and str(job.pid) != lines("started.pid")[0]


@pytest.mark.thorough
def test_hang_behind_a_proxy_is_found(script):
    deadlock = """
        if attempt == 2:
            import einops, threading
            for _ in range(30):
                job.step()
            with (lock := threading.Lock()):
                lock.acquire()
    """
    supervisor = script("$RUN; exit $?", deadlock)
    Path("die").touch()
    assert supervisor.wait(200) == 0
    assert [(each["warm"], each["ended"]) for each in status()["attempts"][:2]] == [
        (False, "crash"),
        (True, "hang"),
    ]


def test_stage_that_has_finished_is_still_skipped(script):
    Path("first.py").write_text(
        "from trainguard._core import job\njob.step()\nprint(1, file=open('first.log', 'a'))"
    )
    *_, warm = finish(script(f"set -e; {sys.executable} first.py; $RUN"))
    assert warm and lines("first.log") == ["1"]


def test_unseeded_job_draws_as_before_though_its_arguments_grow(script):
    """The seed goes by the command without its resume option, and a standby needs it before it has that."""
    save = """
        from trainguard._saves import saves
        os.environ["DRAW"] = "1"
        if attempt < 3:
            import einops
            job.step()
            saves.write_bytes(f"step{attempt}.pt", open("sample.pt", "rb").read())
    """
    shutil.copy(ROOT / "tests" / "fixtures" / "torchscript.pt", "sample.pt")
    supervisor = script('$RUN "$@"', save, ("--resume-with", "--resume {checkpoint}"))
    first, second, warm = finish(supervisor)
    assert warm and second.pop("argv")[1] == "--resume" and first.pop("argv") == ["job.py"]
    assert second == first and first["drawn"]


def test_launchers_ranks_are_served_in_any_order_and_stopped_with_their_groups(start, monkeypatch):
    """This launcher treats its ranks as torchrun does. Each rank has a worker, and the last one dies."""
    Path("launch.py").write_text("""if True:
        import os, signal, subprocess, sys, time
        attempt, ranks = os.environ["TRAINGUARD_ATTEMPT"], []
        for rank in "01" if attempt == "1" else "10":
            variables = {**os.environ, "LOCAL_RANK": rank, "MASTER_PORT": attempt}
            ranks.append(subprocess.Popen([sys.executable, "job.py"], env=variables, start_new_session=True))
            while not os.path.exists(f"worker-{attempt}-{rank}"):
                time.sleep(0.02)
        open(f"go-{attempt}", "w").close()
        if attempt == "1":
            sys.exit(max(-each.wait() for each in ranks))
        for each in ranks:
            os.killpg(each.pid, signal.SIGUSR1)
        print([each.wait() for each in ranks], file=open("codes", "w"))
        while not (os.path.exists("stopped-0") and os.path.exists("stopped-1")):
            time.sleep(0.02)
    """)
    rank = """
        import einops, signal
        assert os.getsid(0) == os.getpid() and os.environ["MASTER_PORT"] == str(attempt)
        if not os.fork():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            open(f"worker-{attempt}-{os.environ['LOCAL_RANK']}", "w").close()
            if attempt == 2 and signal.sigwait([signal.SIGUSR1]):
                open(f"stopped-{os.environ['LOCAL_RANK']}", "w").close()
            os._exit(0)
        while attempt == 2 or not os.path.exists("go-1"):
            time.sleep(0.02)
    """
    supervisor = make_job(start, monkeypatch)(rank, command=(sys.executable, "launch.py"))
    wait_until(standby_is_ready)
    Path("die").touch()
    supervisor.wait(120)
    assert json.loads(Path("codes").read_text()) == [-signal.SIGUSR1] * 2
    assert importers() == ["attempt", "attempt", "standby", "standby"] and status()["attempts"][1]["warm"]


def test_uv_run_is_served(start, monkeypatch):
    command = ("uv", "run", "--offline", "--no-cache", "--no-project", "--python", sys.executable, "job.py")
    supervisor = make_job(start, monkeypatch)(OBSERVE, command=command)
    wait_until(standby_is_ready)
    first, second, warm = finish(supervisor)
    assert warm and second == first and "attempt" not in importers()[1:]


JOB = str(JOBS / "standby_job.py")
TORCHRUN = ("torchrun", "--standalone", "--nproc-per-node", "2", JOB)
LAUNCHES = {
    "script": ("bash", "-c", '"$@"; exit $?', "train.sh", sys.executable, JOB),
    "uv": ("uv", "run", "--offline", "--no-cache", "--no-project", "--python", sys.executable, JOB),
    "accelerate": ("accelerate", "launch", "--cpu", JOB),
    "torchrun": TORCHRUN,
    "torchrun in a script": ("bash", "-c", '"$@"; exit $?', "train.sh", *TORCHRUN),
}


@pytest.mark.parametrize(
    "launch",
    [pytest.param(name, marks=[pytest.mark.thorough] * bool(at)) for at, name in enumerate(LAUNCHES)],
)
def test_real_job_resumes_through_its_launchers_standbys(start, monkeypatch, launch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    undisturbed = call(*LAUNCHES[launch], "calm")
    Path("last.pt").unlink()
    supervisor = start("run", "--standby", "on", "--", *LAUNCHES[launch])
    wait_until(standby_is_ready, 200)
    waiting = [each for each in psutil.Process(supervisor.pid).children(True) if each.name() == "tg-standby"]
    assert len(waiting) == {"torchrun in a script": 3, "torchrun": 2}.get(launch, 1)
    assert not any(each.net_connections("inet") for each in waiting)
    Path("die").touch()
    output, errors = supervisor.communicate(timeout=200)
    _, second = status()["attempts"]
    assert (supervisor.returncode, second["warm"], second["resume"]) == (0, True, "exact"), errors
    assert {int(lines(log)[0]) for log in Path().glob("steps.*.2.log")} == {second["resumed_from_step"] + 1}
    assert second["resumed_from_step"] > 0
    assert final_weights(output) == final_weights(undisturbed.stdout)
