"""What a process is waiting for, and samples of one that runs."""

import os
import shutil
import signal
import subprocess

import pytest

from support.probe import PROBE, await_wait, eventually, every_python, inspect, linux_only, started

pytestmark = linux_only

LOCK, TIMED_LOCK = "waiting for a lock", "waiting for a lock with a time limit"
TERMINAL = "waiting for the terminal or standard input"
PIPE, NETWORK = "waiting on a pipe", "waiting for the network"
SERVER = "import select, socket; server = socket.create_server(('127.0.0.1', 0)); pipe = os.pipe()[0]\n"
HELD = "import threading; lock = threading.Lock(); lock.acquire()\n"


def check_wait(job, words, limit):
    """Also after a stop, which turns some calls into restart_syscall."""
    for _ in range(2):
        seconds = await_wait(job.pid, words)["seconds"]
        assert limit - 120 < seconds <= limit
        job.send_signal(signal.SIGSTOP)
        await_wait(job.pid, "stopped")
        job.send_signal(signal.SIGCONT)


@every_python
@pytest.mark.parametrize(
    ("code", "words", "limit"),
    [
        ("time.sleep(500)", "sleeping", 500),
        (HELD + "lock.acquire()", LOCK, 0),
        (HELD + "lock.acquire(timeout=500)", TIMED_LOCK, 500),
    ],
    ids=["sleep", "lock", "timed lock"],
)
def test_each_pythons_own_waits_are_named(python, code, words, limit):
    with started(code, python) as job:
        check_wait(job, words, limit)


WAITS = {
    "coreutils sleep": ("os.execvp('sleep', ['sleep', '500'])", "sleeping", 500),
    "relative sleep": ("probe.relative_sleep()", "sleeping", 500),
    "old sleep": ("probe.old_sleep()", "sleeping", 500),
    "poll on nothing": ("probe.poll_nothing()", "sleeping", 500),
    "signal": ("import signal; signal.pause()", LOCK, 0),
    "child": ("os.system('sleep 500')", "waiting for a child process", 0),
    "queue": ("import multiprocessing as m; m.get_context('fork').Queue().get(timeout=500)", PIPE, 500),
    "two-way pipe": ("import multiprocessing as m; a, b = m.Pipe(); a.recv()", PIPE, 0),
    "full pipe": ("open(os.pipe()[1], 'wb').write(bytes(1 << 21))", PIPE, 0),
    "piped input that is not ours": ("input()", PIPE, 0),
    "accept": (SERVER + "server.accept()", NETWORK, 0),
    "receive": (SERVER + "socket.create_connection(server.getsockname(), 500).recv(1)", NETWORK, 500),
    "select on both": (SERVER + "select.select([pipe, server], [], [], 500)", NETWORK, 500),
    "select on a pipe": (SERVER + "select.select([pipe], [], [])", PIPE, 0),
    "epoll on both": (
        SERVER + "e = select.epoll(); e.register(pipe); e.register(server); e.poll()",
        NETWORK,
        0,
    ),
    "epoll on a pipe": (SERVER + "e = select.epoll(); e.register(pipe); e.poll(500)", PIPE, 500),
}


@pytest.mark.parametrize("name", WAITS)
def test_wait_is_named(name):
    code, words, limit = WAITS[name]
    with started(code) as job:
        check_wait(job, words, limit)


@pytest.mark.parametrize("code", ["input()", "import readline; input()", "breakpoint()"])
@pytest.mark.parametrize("terminal", [True, False], ids=["terminal", "our own piped input"])
def test_prompt_is_a_wait_for_the_user(code, terminal):
    other, ours = os.openpty() if terminal else reversed(os.pipe())
    with started(code, stdin=ours, stdout=ours if terminal else subprocess.PIPE) as job:
        await_wait(job.pid, TERMINAL, stdin=subprocess.DEVNULL if terminal else ours)
    os.close(other)
    os.close(ours)


def test_process_shows_its_work_and_its_stop():
    code = """
        while time.process_time() < 0.2: pass
        open(os.devnull, "wb").write(bytes(50_000_000))
        time.sleep(500)
    """
    with started(code) as job:
        await_wait(job.pid, "sleeping")
        (seen,) = inspect("process", job.pid)
        assert seen["name"].startswith("python") and seen["command"].endswith(" -u job.py")
        assert seen["parent"] == os.getpid() and seen["cpu"] > 0.15 and seen["io"] > 50_000_000
        assert not seen["stopped"] and not seen["traced"]
        job.send_signal(signal.SIGSTOP)
        eventually(lambda: inspect("process", job.pid)[0], lambda seen: seen["stopped"])


def test_debugger_is_noticed_and_left_alone():
    with started("ctypes.CDLL(None).ptrace(0, 0, 0, 0); print(); probe.spin()") as job:  # PTRACE_TRACEME
        job.stdout.readline()
        assert inspect("process", job.pid)[0]["traced"]
        assert inspect("sample", job.pid, 2) == []


def let_run(pid, seconds):
    start = inspect("process", pid)[0]["cpu"]
    eventually(lambda: inspect("process", pid)[0], lambda seen: seen["cpu"] > start + seconds)


def samples(code, count=20, **options):
    """On a busy machine a thread may get no turn between two samples, so each waits until it has had one."""
    seen = []
    with started(code, **options) as job:
        let_run(job.pid, 0.05)
        for _ in range(count):
            let_run(job.pid, 0)
            seen += inspect("sample", job.pid, 1)
    return seen


def test_spin_repeats_its_states_and_work_does_not():
    spin, work = ([seen["state"] for seen in samples(code)] for code in ("probe.spin()", "probe.work()"))
    assert len(spin) > 10 and len(set(spin)) <= 4
    assert len(set(work)) > 10


def test_sample_finds_the_thread_that_runs():
    assert samples("import threading; threading.Thread(target=probe.spin).start()", 3)


def test_sleeping_process_gives_no_sample():
    with started("time.sleep(500)") as job:
        await_wait(job.pid, "sleeping")
        assert inspect("sample", job.pid, 2) == []


@pytest.mark.parametrize("function", ["spin", "spin_yielding"])
def test_spin_in_the_gpu_driver_is_told_from_any_other(function, tmp_path):
    driver = shutil.copy(PROBE, tmp_path / "libcuda.so.1")
    assert {seen["gpu"] for seen in samples(f"probe.{function}()", 5, probe=driver)} == {True}
    assert {seen["gpu"] for seen in samples(f"probe.{function}()", 5)} == {False}


def test_samples_neither_lose_nor_add_a_signal():
    with started("print(probe.count_own_signals())") as job:
        assert len(inspect("sample", job.pid, 200)) > 100
        assert job.communicate("\n", timeout=60)[0] == "0\n"
