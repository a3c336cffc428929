"""The in-job fault handlers: what they record, and that the process ends as it would without them."""

import os
import platform
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.probe import PROBE, await_wait, every_python, inspect, linux_only, script, started

pytestmark = [linux_only, pytest.mark.unsanitized]
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's traps and signal frames")

CRASHES = {
    "bad_address": signal.SIGSEGV,
    "past_file_end": signal.SIGBUS,
    "bad_instruction": signal.SIGILL,
    "divide_by_zero": signal.SIGFPE,
    "call_abort": signal.SIGABRT,
    "fail_assertion": signal.SIGABRT,
    "overflow_stack": signal.SIGSEGV,
}
WATCH, ENABLE = "probe.watch()\n", "import faulthandler; faulthandler.enable()\n"
ORDERS = {
    "alone": WATCH + WATCH,
    "after faulthandler": ENABLE + WATCH,
    "before faulthandler": WATCH + ENABLE,
    "around faulthandler": WATCH + ENABLE + WATCH + WATCH,
    "faulthandler on and off": WATCH + (ENABLE + WATCH + "faulthandler.disable()\n" + WATCH) * 12,
}


def faults_in(output):
    names = ["pid", "thread", "code", "address", "offset", "core", "sent"]
    lines = [line.split(" ", 8)[1:] for line in output.splitlines() if line.startswith("fault ")]
    return [SimpleNamespace(module=line[7], **dict(zip(names, map(int, line)))) for line in lines]


def crash(code, python=sys.executable, core_size=0):
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (core_size, core_size))

    ended = subprocess.run(
        [python, script(code)], capture_output=True, text=True, timeout=300, preexec_fn=limit
    )
    ended.faults = faults_in(ended.stdout)
    return ended


def function_at(offset):
    """By the library's own table of exports."""
    table = subprocess.run(["nm", "-DS", "--defined-only", PROBE], capture_output=True, text=True, check=True)
    rows = [line.split() for line in table.stdout.splitlines()]
    return [row[3] for row in rows if len(row) == 4 and 0 <= offset - int(row[0], 16) < int(row[1], 16)]


@x86_only
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("function", CRASHES)
def test_fault_is_recorded_once_and_still_ends_the_process(function, order):
    ended = crash(ORDERS[order] + f"def step(): probe.{function}()\nstep()")
    (fault,) = ended.faults
    assert ended.returncode == -CRASHES[function] and fault.code == 128 + CRASHES[function]
    assert (fault.module, function_at(fault.offset), fault.sent) == (str(PROBE), [function], 0)
    assert function != "bad_address" or fault.address == 0x1230
    assert "place step\n" in ended.stdout
    assert ended.stderr.count("Fatal Python error") == order.endswith(" faulthandler")


@every_python
@pytest.mark.parametrize("order", ["alone", "before faulthandler"])
def test_fault_names_its_thread_core_and_python_frame(python, order):
    core = max(os.sched_getaffinity(0))
    code = f"""
import threading
def load():
    os.sched_setaffinity(0, [{core}])
    print(threading.get_native_id(), flush=True)
    probe.bad_address()
threading.Thread(target=load).start()
"""
    ended = crash(ORDERS[order] + code, python)
    (fault,) = ended.faults
    assert (fault.thread, fault.core, fault.address) == (int(ended.stdout.split()[0]), core, 0x1230)
    assert fault.thread != fault.pid and ended.stdout.endswith("place load\n")


@x86_only
@pytest.mark.parametrize("order", ["alone", "before faulthandler"])
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE])
def test_signal_from_another_process_blames_no_module(number, order):
    ended = crash(ORDERS[order] + f"os.system(f'kill -{int(number)} {{os.getpid()}}'); time.sleep(60)")
    assert ended.returncode == -number
    assert [(fault.sent, fault.module) for fault in ended.faults] == [(1, "")]


def test_ignored_signal_stays_ignored():
    ended = crash("import signal; signal.signal(6, signal.SIG_IGN)\n" + WATCH + "signal.raise_signal(6)")
    assert (ended.returncode, ended.faults) == (0, [])


def test_handler_that_survives_faults_goes_on_working():
    code = "for _ in range(50): probe.touch_closed_page()\nprobe.call_abort()"
    ended = crash("probe.install_surviving_handler()\n" + WATCH + code)
    assert ended.returncode == -signal.SIGABRT
    assert [fault.code for fault in ended.faults] == [128 + signal.SIGSEGV, 128 + signal.SIGABRT]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_core_dump_shows_the_fault_and_not_the_handler():
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("core dumps are limited here")
    crash(WATCH + "probe.bad_address()", core_size=resource.RLIM_INFINITY)
    cores = list(Path().glob("core*"))
    if not cores:
        pytest.skip("this machine keeps core dumps elsewhere")
    ask = ["-iex", "set debuginfod enabled off", "-ex", "p $_siginfo._sifields._sigfault", "-ex", "bt 1"]
    said = subprocess.run(["gdb", "-batch", *ask, sys.executable, cores[0]], capture_output=True, text=True)
    cores[0].unlink()
    assert "si_addr = 0x1230" in said.stdout and "bad_address ()" in said.stdout.split("#0")[-1]


@pytest.mark.slow
def test_loader_worker_fault_is_recorded_and_pytorch_still_reports_it():
    code = """
import torch
class Data:
    def __len__(self): return 1
    def __getitem__(self, index): return probe.bad_address()
list(torch.utils.data.DataLoader(
    Data(), num_workers=1, multiprocessing_context="fork", worker_init_fn=lambda _: probe.watch()))
"""
    ended = crash(WATCH + code)
    (fault,) = ended.faults
    assert (fault.module, fault.address) == (str(PROBE), 0x1230) and "place __getitem__" in ended.stdout
    assert "Unexpected segmentation fault encountered in worker" in ended.stderr
    assert f"(pid {fault.pid}) is killed by signal: Segmentation fault" in ended.stderr


@pytest.mark.parametrize("code", [0, 3])
def test_process_that_hangs_on_exit_can_be_made_to_exit(code):
    with started("import atexit; atexit.register(holding.relative_sleep); probe.allow_exit()") as job:
        await_wait(job.pid, "sleeping")
        inspect("exit", job.pid, code)
        assert job.wait(60) == code


def test_process_that_has_not_allowed_it_is_not_made_to_exit():
    with started("print(input())") as job:
        with pytest.raises(subprocess.CalledProcessError):
            inspect("exit", job.pid, 0)
        assert job.communicate("alive\n", timeout=60)[0] == "alive\n"
