"""Starting Python with jobs/probe.c loaded, and looking at it with programs/inspector.c."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from support import BUILD

PROBE = BUILD / "tests" / "libprobe.so"
INSPECTOR = BUILD / "tests" / "inspector"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the probe library is written for Linux")


def _find_pythons():
    """Ours, those in TG_PYTHONS (a list like PATH), and any python3.N on the PATH; the first of a version."""
    named = [path for path in os.environ.get("TG_PYTHONS", "").split(os.pathsep) if path]
    found = {sys.version_info[1]: sys.executable}
    for path in named + [shutil.which(f"python3.{minor}") for minor in range(9, 15)]:
        if path:
            ask = [path, "-SE", "-c", "import ctypes, sys; print(sys.version_info[1], sys.executable)"]
            answer = subprocess.run(ask, capture_output=True, text=True, check=path in named)
            if answer.returncode == 0:
                minor, program = answer.stdout.strip().split(" ", 1)
                found.setdefault(int(minor), program)
    return found


PYTHONS = _find_pythons()
every_python = pytest.mark.parametrize(
    "python",
    [
        pytest.param(
            PYTHONS.get(minor),
            id=f"3.{minor}",
            marks=pytest.mark.skipif(minor not in PYTHONS, reason=f"name a Python 3.{minor} in TG_PYTHONS"),
        )
        for minor in range(9, 15)
    ],
)


def script(code, probe=PROBE):
    """Write job.py, in which `probe` releases the GIL during a call and `holding` does not."""
    head = f"import ctypes, os, sys, time; probe = ctypes.CDLL({str(probe)!r}); "
    head += "holding = ctypes.PyDLL(probe._name); probe.allow_inspection()\n"
    Path("job.py").write_text(head + textwrap.dedent(code), encoding="utf-8")
    return "job.py"


@contextlib.contextmanager
def started(code, python=sys.executable, probe=PROBE, **options):
    """Run `code` until the block ends. The job's `root` names it to the inspector."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
    command = [python, "-u", script("probe.print_root()\n" + textwrap.dedent(code), probe)]
    with subprocess.Popen(command, start_new_session=True, **options) as job:
        try:
            job.root = job.stdout.readline().strip() if job.stdout else str(job.pid)
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def inspect(*arguments, stdin=subprocess.DEVNULL):
    command = [INSPECTOR, *map(str, arguments)]
    output = subprocess.run(command, stdin=stdin, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    return [json.loads(line) for line in output.splitlines()]


def eventually(look, accept, seconds=60):
    deadline = time.monotonic() + seconds
    while not accept(seen := look()):
        assert time.monotonic() < deadline, f"still {seen}"
        time.sleep(0.02)
    return seen


def await_wait(pid, words, thread=0, **options):
    look = lambda: inspect("thread", pid, thread, **options)[0]  # noqa: E731
    return eventually(look, lambda seen: seen["wait"] == words)
