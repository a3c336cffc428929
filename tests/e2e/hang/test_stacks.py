"""The report of where every thread of a job is."""

import ctypes.util
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.probe import INSPECTOR, PROBE, await_wait, eventually, inspect, linux_only, started

pytestmark = linux_only
needs_libdw = pytest.mark.skipif(not ctypes.util.find_library("dw"), reason="needs libdw.so.1")

STUCK = """
    import threading
    lock = threading.Lock(); lock.acquire()
    def idle(): lock.acquire()
    for _ in range(3): threading.Thread(target=idle).start()
    input()
    def step(): holding.poll_nothing()
    step()
"""


def report(*roots, capture="none", program=INSPECTOR, **options):
    """The summary, the Python stacks and the native stacks."""
    command = [program, "report", capture, "stacks.txt", *map(str, roots)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300, **options)
    text = Path("stacks.txt").read_text(encoding="utf-8")
    return done.stdout.strip(), *re.split("^== .* ==$", text, flags=re.MULTILINE)[2:]


def await_stuck(job):
    await_wait(job.pid, "waiting on a pipe")
    for thread in set(os.listdir(f"/proc/{job.pid}/task")) - {str(job.pid)}:
        await_wait(job.pid, "waiting for a lock", thread)
    print(file=job.stdin, flush=True)
    await_wait(job.pid, "sleeping")


@needs_libdw
def test_process_that_holds_the_gil_gives_both_stacks_with_like_threads_folded():
    with started(STUCK) as job:
        await_stuck(job)
        summary, python, native = report(job.root)
    assert summary == f"trainer {job.pid}: sleeping at job.py:9 in step"
    assert f"trainer {job.pid}: {sys.executable} -u job.py\n  thread {job.pid} (main): sleeping\n" in python
    assert re.search(r"job.py:9 in step\n.*job.py:10 in <module>\n", python)
    for stacks in python, native:
        assert re.search(r"threads \d+, \d+, \d+: waiting for a lock\n", stacks)
    assert python.count(" in idle\n") == 1
    assert re.search(r"\n    _PyEval_EvalFrameDefault in \S+\+0x", native) and "__libc_start_main" in native


@needs_libdw
def test_offset_leads_to_the_named_function():
    with started("print(); probe.spin()") as job:
        job.stdout.readline()
        native = eventually(lambda: report(job.root)[2], lambda native: "libprobe" in native)
    offset = re.search(r"running\n    spin in libprobe.so\+(0x\w+)\n", native)[1]
    assert subprocess.check_output(["addr2line", "-fe", PROBE, offset], text=True).split()[0] == "spin"


def test_stopped_process_is_read_and_stays_stopped():
    with started(
        "with open('ticks', 'wb', 0) as file: any(not file.write(b'.') for _ in iter(int, 1))"
    ) as job:
        eventually(Path("ticks").exists, bool)
        job.send_signal(signal.SIGSTOP)
        await_wait(job.pid, "stopped")
        ticks = Path("ticks").stat().st_size
        summary, _, native = report(job.root)
        assert "stopped at job.py:3" in summary and re.search(r"\(main\): stopped\n.*\+0x", native)
        await_wait(job.pid, "stopped")
        assert Path("ticks").stat().st_size == ticks
        job.send_signal(signal.SIGCONT)
        eventually(lambda: Path("ticks").stat().st_size, lambda size: size > ticks)


def test_wait_that_a_pause_would_fail_goes_on():
    with started("print(probe.epoll_input())") as job:
        await_wait(job.pid, "waiting on a pipe")
        report(job.root)
        await_wait(job.pid, "waiting on a pipe")
        assert job.communicate("\n", timeout=60)[0] == "1\n"


def test_half_done_write_is_not_cut_short():
    with started("print(probe.write_to_full_pipe())", stderr=subprocess.PIPE) as job:
        await_wait(job.pid, "waiting on a pipe")
        assert re.search(r"\+0x\w+\n.*not paused: a pause would cut", report(job.root)[2])
        assert job.communicate(timeout=60)[0] == "0\n"


def test_thread_held_in_the_kernel_is_read_without_a_pause():
    with started("probe.hold_in_kernel()") as job:
        await_wait(job.pid, "waiting for a disk or a driver")
        assert re.search(r"\+0x\w+\n.*not paused: it is held in the kernel", report(job.root)[2])


@needs_libdw
def test_program_that_is_not_python_is_placed_by_its_native_stack():
    with started("os.execvp('sleep', ['sleep', '500'])") as job:
        await_wait(job.pid, "sleeping")
        summary, python, _ = report(job.pid)
    assert re.fullmatch(rf"trainer {job.pid}: sleeping at .*\+0x\w+", summary) and "libc" not in summary
    assert "sleep 500\n  none: it is not Python" in python


def test_process_that_has_ended_is_no_error():
    with started("") as job:
        job.wait()
    assert "it has ended" in report(job.root)[1]


def test_names_from_the_job_stay_text():
    with started(r"exec(compile('time.sleep(500)', '\x1b[31mred\x07\udcff\n.py', 'exec'))") as job:
        await_wait(job.pid, "sleeping")
        summary, python, _ = report(job.root)
    assert summary.endswith("at red?? .py:1 in <module>") and "\x1b" not in python


def test_summary_outlasts_a_report_that_cannot_be_written():
    with started("time.sleep(500)") as job:
        await_wait(job.pid, "sleeping")
        command = [INSPECTOR, "report", "none", "missing/stacks.txt", job.root]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "missing/stacks.txt" in done.stderr
    assert "sleeping at job.py:3" in done.stdout


def test_without_libdw_the_instruction_is_given_and_the_package_named():
    Path("libdw.so.1").write_text("not a library")
    with started("time.sleep(500)") as job:
        await_wait(job.pid, "sleeping")
        native = report(job.root, env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})[2]
    assert "install libdw1" in native and re.search(r"\(main\): sleeping\n    \S+\+0x\w+\n$", native)


@needs_libdw
def test_no_debug_server_is_asked():
    with socket.create_server(("127.0.0.1", 0)) as server, started("time.sleep(500)") as job:
        await_wait(job.pid, "sleeping")
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        report(job.root, env={**os.environ, "DEBUGINFOD_URLS": address, "DEBUGINFOD_TIMEOUT": "1"})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@needs_libdw
def test_capture_is_unwound_later_and_a_cut_one_is_passed_over():
    with started("probe.epoll_input(); probe.relative_sleep()") as job:
        await_wait(job.pid, "waiting on a pipe")
        subprocess.run([INSPECTOR, "capture", "capture", str(job.pid)], check=True, timeout=300)
        print(file=job.stdin, flush=True)
        await_wait(job.pid, "sleeping")
        assert "epoll_input in libprobe.so" in report(job.root, capture="capture")[2]
        os.truncate("capture", 2000)
        assert "relative_sleep in libprobe.so" in report(job.root, capture="capture")[2]


@pytest.fixture
def unprivileged(monkeypatch):
    """Options for `started` and for `report` that give up root, in a folder that anybody may use."""
    python = shutil.which("python3", path=os.defpath) if os.getuid() == 0 else sys.executable
    if not python:
        pytest.skip("needs a system Python that any user may run")
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        probe, program = shutil.copy(PROBE, folder), shutil.copy(INSPECTOR, folder)
        yield {"python": python, "probe": probe, **user}, {"program": program, **user}


@needs_libdw
def test_root_is_not_needed(unprivileged):
    with started(STUCK, **unprivileged[0]) as job:
        await_stuck(job)
        summary, _, native = report(job.root, **unprivileged[1])
    assert summary.endswith("sleeping at job.py:9 in step") and "__libc_start_main" in native


def test_process_that_we_may_not_read_is_said_to_be(unprivileged):
    forbid = "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)"  # PR_SET_DUMPABLE
    with started(forbid + "; print(); time.sleep(500)", **unprivileged[0]) as job:
        job.stdout.readline()
        _, python, native = report(job.root, **unprivileged[1])
    assert "may not read its memory" in python and "(not read: not allowed to attach" in native


@needs_libdw
@pytest.mark.slow
def test_pytorch_job_with_stuck_loader_workers():
    code = """
        import torch
        class Data:
            def __len__(self): return 9
            def __getitem__(self, index): probe.print_root(); time.sleep(500)
        class Fetch(torch.autograd.Function):
            @staticmethod
            def forward(context, x): return x.clone()
            @staticmethod
            def backward(context, x):
                list(torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context="fork"))
        Fetch.apply(torch.ones(1, requires_grad=True)).backward()
    """
    with started(code) as job:
        workers = [job.stdout.readline().strip() for _ in range(2)]
        for worker in workers:
            await_wait(worker, "sleeping")
        await_wait(job.pid, "waiting on a pipe")
        summary, python, native = report(job.root, *workers)
        assert not inspect("process", job.pid)[0]["stopped"]
    trainer, worker = summary.splitlines()
    assert re.search(r"waiting on a pipe at selectors.py:\d+ in select, from job.py:13 in backward$", trainer)
    assert worker.endswith(" and 1 more: sleeping at job.py:7 in __getitem__")
    assert python.count(" in __getitem__") == 1 and "the same as thread" in python
    assert re.search(r"torch::autograd::Engine::execute\(.* in libtorch_cpu.so\+0x", native)
