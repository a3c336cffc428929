"""The stack reader, against each Python's own account of its frames."""

import json
import signal
import subprocess

import pytest

from support.probe import await_wait, eventually, every_python, inspect, linux_only, started

pytestmark = linux_only

THREADS = r"""
import json, threading, traceback

def park():
    yield time.sleep(500)

class Model:
    def __init__(self, go):
        if go:
            [next(
                park()
            ) for _ in range(1)]

def build():
    for turn in range(200):  # often enough for the interpreter to inline __init__
        Model(turn == 199)

def compiled(name, file, gap):
    body = "".join(f"    x = [{n}, len('{'y' * (n % 200)}')]\n" for n in range(gap)) + "\n" * gap
    source = f"def {name}(then):\n  for _ in range(1):\n{body}    (then\n{chr(10) * gap}())\n"
    exec(compile(source, file, "exec"), scope := {})
    return scope[name]

def deep(left):
    return deep(left - 1) if left else sorted([1], key=lambda _: build())

def start():
    files = ["données.py", "/模型/训练.py", "🔥" * 99 + ".py"]
    for name, file, gap in zip(["étape", "训练", "f"], files, [0, 700, 130]):
        threading.Thread(target=compiled(name, file, gap), args=[lambda: deep(30)], daemon=True).start()

def account():
    input()
    stacks = {
        thread.native_id if thread is not threading.main_thread() else os.getpid():
        [(f.f_code.co_filename, line, f.f_code.co_name)
         for f, line in traceback.walk_stack(sys._current_frames()[thread.ident])]
        for thread in threading.enumerate() if thread is not threading.current_thread()
    }
    print(json.dumps(stacks))

def main():
    start()
    threading.Thread(target=account).start()
    build()
"""


def stacks_of(root):
    stacks = {}
    for thread, is_main, depth, *frame in inspect("python", root):
        assert is_main == (thread == int(root.split(":")[0]))
        assert depth == len(stacks.setdefault(thread, []))
        stacks[thread].append(frame)
    return stacks


def end_of(path):
    return path.encode()[-255:].decode(errors="ignore")


@every_python
@pytest.mark.parametrize("forked", [False, True], ids=["first process", "fork"])
def test_every_thread_matches_pythons_own_traceback(python, forked):
    fork = "if os.fork(): os.wait()\nprobe.print_root()\n" if forked else ""
    with started(THREADS + fork + "main()", python) as job:
        root = job.stdout.readline().strip() if forked else job.root
        parked = lambda stacks: [t for t in stacks if stacks[t][0][2] == "park"]  # noqa: E731
        eventually(lambda: stacks_of(root), lambda stacks: len(parked(stacks)) == 4)
        for thread in parked(stacks_of(root)):
            await_wait(root, "sleeping", thread)
        seen = stacks_of(root)
        print(file=job.stdin, flush=True)
        expected = json.loads(job.stdout.readline())
    assert len(expected) == 4
    for thread, frames in expected.items():
        assert seen[int(thread)] == [[end_of(file), line, name] for file, line, name in frames]


@every_python
def test_stopped_process_that_holds_the_gil_is_read(python):
    with started("def stuck(): holding.relative_sleep()\nstuck()", python) as job:
        await_wait(job.pid, "sleeping")
        job.send_signal(signal.SIGSTOP)
        await_wait(job.pid, "stopped")
        assert [frame[1:] for frame in stacks_of(job.root)[job.pid]] == [[3, "stuck"], [4, "<module>"]]


@every_python
def test_reading_a_process_that_keeps_changing_is_safe(python):
    code = """
        import threading
        def climb(left): return left and eval("climb(left - 1)")
        while True:
            thread = threading.Thread(target=climb, args=[40])
            thread.start(); thread.join()
    """
    with started(code, python) as job:
        assert inspect("python", job.root, 500)[0]["frames"] > 0
        assert job.poll() is None


def test_runaway_recursion_is_cut_short():
    code = """
        sys.setrecursionlimit(9000)
        def deep(left): deep(left - 1) if left else time.sleep(500)
        deep(3000)
    """
    with started(code) as job:
        await_wait(job.pid, "sleeping")
        assert len(stacks_of(job.root)[job.pid]) == 1024


@pytest.mark.parametrize(("part", "value"), [(1, 0x030800F0), (1, 0x036300F0), (1, 0), (4, 4096)])
def test_unknown_version_or_stale_root_is_refused(part, value):
    with started("time.sleep(500)") as job:
        parts = job.root.split(":")
        parts[part] = str(value)
        with pytest.raises(subprocess.CalledProcessError, match="exit status 1"):
            inspect("python", ":".join(parts))
