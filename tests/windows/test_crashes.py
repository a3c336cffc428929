"""Crashes and hangs on Windows: exit codes, fault records, waits, stacks and minidumps."""

import os
import re
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import first_steps, status, trainguard

pytestmark = pytest.mark.windows

ACCESS_VIOLATION, FAIL_FAST, FATAL_APP_EXIT = 0xC0000005, 0xC0000409, 0x40000015
PYTHONS = [sys.executable, *filter(None, os.environ.get("TG_WINDOWS_PYTHONS", "").split(";"))]
every_python = pytest.mark.parametrize("python", PYTHONS, ids=lambda path: Path(path).parent.name)

# A trainer inside its second step, without the seconds that importing PyTorch takes.
HEAD = """\
import ctypes, os, subprocess, sys, threading, time
from trainguard._core import job
kernel = ctypes.PyDLL("kernel32")  # keeps the GIL
def violate(): ctypes.cast(8, ctypes.POINTER(ctypes.c_int))[0]  # no call, so ctypes does not catch it
job.step(); job.forward(1)
"""
FIRST_LINE = HEAD.count("\n") + 1


def arguments(code, *options, python=sys.executable, name="job"):
    Path(f"{name}.py").write_text(HEAD + textwrap.dedent(code).lstrip("\n"), encoding="utf-8")
    return ["run", "--dir", name, "--max-restarts", "0", *options, "--", python, f"{name}.py"]


def run(code, *options, **keywords):
    result = trainguard(*arguments(code, *options, **keywords), stdin=subprocess.DEVNULL, timeout=120)
    return result, status("job")["attempts"][0]


def read_dump(path):
    """The numbers of a minidump's threads, and its exception as (thread, code) or None."""
    data = Path(path).read_bytes()
    magic, _, count, directory = struct.unpack_from("<4sIII", data)
    assert magic == b"MDMP"
    streams = {kind: at for kind, _, at in struct.iter_unpack("<III", data[directory:][: 12 * count])}
    (thread_count,) = struct.unpack_from("<I", data, streams[3])
    threads = [struct.unpack_from("<I", data, streams[3] + 4 + 48 * i)[0] for i in range(thread_count)]
    return threads, struct.unpack_from("<I4xI", data, streams[6]) if 6 in streams else None


@pytest.mark.parametrize(
    ("code", "ended", "words"),
    [
        (ACCESS_VIOLATION, "crash", "crashed.*0xC0000005 .access violation"),
        (FAIL_FAST, "crash", "crashed.*0xC0000409 .fail-fast"),
        (0xC00000FD, "crash", "crashed.*0xC00000FD .stack overflow"),
        (0xC000001D, "crash", "crashed.*0xC000001D .illegal instruction"),
        (0xC0000374, "crash", "crashed.*0xC0000374 .heap corruption"),
        (0xC0001234, "crash", "crashed.*0xC0001234"),
        (0xC0000135, "crash", "failed.*0xC0000135 .a DLL was not found"),
        (0xC000013A, "interrupted", "stopped by 0xC000013A .Ctrl-C"),
        (3, "crash", "failed.*: exit code 3\n"),
        (0xFFFFFFFF, "crash", "failed.*: exit code -1\n"),
    ],
    ids=lambda value: hex(value) if isinstance(value, int) else "",
)
def test_exit_code_is_put_in_words_and_passed_on(code, ended, words):
    result, attempt = run(f"kernel.TerminateProcess(ctypes.c_void_p(-1), ctypes.c_uint({code}))")
    assert result.returncode == attempt["exit_code"] == code
    assert (attempt["ended"], attempt["fault"], attempt["dump"]) == (ended, None, None)
    assert re.search(words, result.stderr)


@every_python
def test_access_violation_is_recorded_with_thread_module_core_and_dump(python):
    code = """
        def work():
            core = os.cpu_count() - 1 & 31
            assert kernel.SetThreadAffinityMask(ctypes.c_void_p(-2), ctypes.c_size_t(1 << core))
            time.sleep(0.01)
            print(threading.get_native_id(), core, flush=True)
            violate()
        (thread := threading.Thread(target=work)).start(); thread.join()
    """
    result, attempt = run(code, python=python)
    thread, core = map(int, result.stdout.split())
    fault = attempt["fault"]
    assert result.returncode == fault["code"] == ACCESS_VIOLATION
    assert (fault["thread"], fault["core"], fault["address"]) == (thread, core, "0x8")
    assert Path(fault["module"]).name.lower() in ("_ctypes.pyd", "vcruntime140.dll")
    assert attempt["place"].endswith("job.py:4 in violate")
    text = Path("job/attempt-1/crash.txt").read_text()
    assert re.search(rf"thread {thread} .faulted.*\n.*in violate\n.*job.py:{FIRST_LINE + 5} in work\n", text)
    assert re.search(r"dump +\S+crash.dmp", result.stderr)
    threads, exception = read_dump("job/attempt-1/crash.dmp")
    assert thread in threads
    assert exception == (thread, ACCESS_VIOLATION)


HANDLED = """
for _ in range(500):  # more than the channel holds
    try: ctypes.string_at(16)
    except OSError as error: assert "access violation" in str(error)
    else: sys.exit(9)
"""


def test_handled_access_violation_is_no_crash():
    result, attempt = run(HANDLED + "sys.exit(1)")
    assert (result.returncode, attempt["fault"], attempt["dump"]) == (1, None, None)
    assert not Path("job/attempt-1/crash.txt").exists()


@pytest.mark.parametrize(
    "before",
    [HANDLED, "kernel.SetUnhandledExceptionFilter(None)", "import faulthandler; faulthandler.enable()"],
    ids=["handled violations", "a replaced filter", "faulthandler"],
)
def test_real_violation_is_recorded_after(before):
    result, attempt = run(before + "\nviolate()")
    assert (result.returncode, attempt["fault"]["address"]) == (ACCESS_VIOLATION, "0x8")
    assert Path("job/attempt-1/crash.txt").read_text().count("native fault") == 1


@pytest.mark.parametrize(
    "before", ["pass", "import faulthandler; faulthandler.enable()"], ids=["alone", "faulthandler"]
)
def test_abort_is_a_fault_and_keeps_its_exit_code(before):
    unwatched = [
        sys.executable,
        "-c",
        f"import ctypes, os; ctypes.windll.kernel32.SetErrorMode(2); {before}; os.abort()",
    ]
    expected = subprocess.run(
        unwatched, stdin=subprocess.DEVNULL, capture_output=True, check=False
    ).returncode
    result, attempt = run(f"{before}; os.abort()")
    assert result.returncode == expected
    assert re.search("crashed.*abort", result.stderr)
    assert re.fullmatch(r"python3\d+\.dll", Path(attempt["fault"]["module"]).name)
    assert read_dump("job/attempt-1/crash.dmp")[1] == (attempt["fault"]["thread"], FATAL_APP_EXIT)


NEVER_SET = "ctypes.c_void_p(kernel.CreateEventW(None, 0, 0, None))"
HANGS = {
    "deadlock with the GIL": (
        f"kernel.WaitForSingleObject({NEVER_SET}, -1)",
        "waiting for a lock",
    ),
    "deadlock in Python": (
        "time.sleep(0.1); (lock := threading.Lock()).acquire(); lock.acquire()",
        "waiting for a lock",
    ),
    "spin": ("import itertools; sum(itertools.repeat(0))", "running"),
}


@pytest.mark.parametrize(("code", "wait"), HANGS.values(), ids=HANGS)
def test_hang_is_ended_with_stacks_and_a_dump(code, wait):
    result, attempt = run(
        f"print(threading.get_native_id(), flush=True)\ndef stuck(): {code}\nstuck()", "--hang-after", "2"
    )
    assert attempt["ended"] == "hang"
    stacks = Path("job/attempt-1/stacks.txt").read_text()
    assert f": {wait} at job.py:{FIRST_LINE + 1} in stuck" in stacks
    assert re.search(r"(python3\d+\.dll\+0x[0-9a-f]+\n.*){3}", stacks)
    assert re.search(r"dump +\S+hang.dmp", result.stderr)
    threads, exception = read_dump("job/attempt-1/hang.dmp")
    assert int(result.stdout) in threads
    assert exception is None


SLEEPER = "[sys.executable, '-c', 'import time; time.sleep(7)']"
DEBUGGER = "import ctypes, sys; k, pid = ctypes.windll.kernel32, int(sys.argv[1]); "
DEBUGGER += "assert k.DebugActiveProcess(pid); k.Sleep(7000); k.DebugActiveProcessStop(pid)"
# Each waits for 7 s, and is excused in these words.
HEALTHY = {
    "sleep": ("time.sleep(7)", "in a timed sleep"),
    "native_sleep": ("kernel.Sleep(7000)", "in a timed sleep"),
    "timed_wait": ("threading.Event().wait(7)", "in a timed sleep"),
    "native_timed_wait": (f"kernel.WaitForSingleObject({NEVER_SET}, 7000)", "as if waiting for something"),
    "child": (f"subprocess.run({SLEEPER})", "another of its processes"),
    "child_output": (f"subprocess.run({SLEEPER}, capture_output=True)", "another of its processes"),
    "network": (
        "import socket; a, b = socket.socketpair(); threading.Timer(7, b.close).start(); a.recv(1)",
        "waiting for the network",
    ),
    "debugger": (
        f"subprocess.run([sys.executable, '-c', {DEBUGGER!r}, str(os.getpid())], check=True)",
        "a debugger",
    ),
}
# On a loaded machine one round may pass without a look.
UNTIL_EXCUSED = """
import pathlib
def excused(): return {why!r} in pathlib.Path({name!r}, "journal.0.jsonl").read_text()
while not excused():
    job.forward(1)
    {wait}
"""


@every_python
def test_healthy_silences_are_left_alone(start, python):
    """All at once, since they only wait."""
    codes = {
        name: UNTIL_EXCUSED.format(name=name, wait=wait, why=why) for name, (wait, why) in HEALTHY.items()
    }
    jobs = {
        name: start(*arguments(code, "--hang-after", "4", python=python, name=name), stdin=subprocess.PIPE)
        for name, code in {**codes, "typing": "input()"}.items()
    }
    for name, job in jobs.items():  # the line is typed last
        said = job.communicate("\n", timeout=120)[1]
        assert job.returncode == 0, f"{name}: {said}"


def test_script_that_hangs_on_its_way_out_has_finished():
    result, attempt = run("threading.Thread(target=threading.Event().wait).start()", "--hang-after", "2")
    assert (result.returncode, attempt["ended"]) == (0, "finished")
    assert "hung on its way out" in result.stderr


CASE_A = """
import ctypes, os, sys, torch
from faults import record_step

class Mine:
    def __reduce__(self):
        if step == 6 and len(sys.argv) == 1:
            ctypes.cast(8, ctypes.POINTER(ctypes.c_int))[0]
        return int, ()

torch.manual_seed(0)
model, inputs = torch.nn.Linear(64, 64), torch.randn(8, 64)
optimizer, step = torch.optim.SGD(model.parameters(), lr=0.1), 0
if len(sys.argv) > 1:
    state = torch.load(sys.argv[1], weights_only=False)
    model.load_state_dict(state["model"])
    step = state["step"]
while step < 9:
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    record_step(".", step := step + 1)
    if step % 3 == 0:
        torch.save({"model": model.state_dict(), "step": step, "mine": Mine()}, "last.pt")

torch.manual_seed(0)
unbroken = torch.nn.Linear(64, 64)
for _ in range(9):
    gradients = torch.autograd.grad(unbroken(inputs).square().mean(), list(unbroken.parameters()))
    for weights, gradient in zip(unbroken.parameters(), gradients):
        weights.data.add_(gradient, alpha=-0.1)
print("same weights:", torch.equal(model.weight, unbroken.weight))
"""


def test_access_violation_in_a_save_keeps_the_checkpoint_and_the_job_resumes():
    Path("train.py").write_text(CASE_A)
    result = trainguard(
        "run",
        "--dir",
        "run",
        "--resume-with",
        "{checkpoint}",
        "--",
        sys.executable,
        "train.py",
        stdin=subprocess.DEVNULL,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    assert re.search(r"attempt 1 crashed at step 6, while saving last.pt: 0xC0000005", result.stderr)
    assert re.search(r"\.(pyd|dll)\+0x[0-9a-f]+, on core \d", result.stderr)
    crashed, resumed = status("run")["attempts"]
    assert crashed["place"].endswith("in __reduce__")
    assert (resumed["resumed_from_step"], resumed["ended"]) == (3, "finished")
    assert first_steps(".") == [1, 4]
    assert "same weights: True" in result.stdout
    assert trainguard("verify", "last.pt").returncode == 0
    assert not [path for path in Path().iterdir() if "last.pt" in path.name and path.name != "last.pt"]
