"""Where the built program is, and how to call it."""

import ctypes
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TG_BUILD", ROOT / "build" / "dev")).resolve()
PROGRAM = str(BUILD / "bin" / ("trainguard.exe" if os.name == "nt" else "trainguard"))
EXAMPLES = ROOT / "examples"
TRAIN = str(EXAMPLES / "train.py")
JOBS = ROOT / "tests" / "jobs"
UNDER_WINE = os.name == "nt" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
RESUME_WITH = ("--resume-with", "--resume {checkpoint}")

# A save into a buffer that cannot grow, retried as Ultralytics does: it ends in "closed file".
SAVE_WITHOUT_MEMORY = """
import io, resource, torch
state, buffer = [torch.ones(1 << 23) for _ in range(12)], io.BytesIO()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 150_000_000, resource.RLIM_INFINITY))
for attempt in range(3):
    try:
        torch.save(state, buffer)
    except RuntimeError:
        pass
"""


def trainguard(*arguments, env=None, timeout=300, **options):
    """Run to the end. `env` adds to the environment."""
    options = {"capture_output": True, "text": True, **options}
    if options["text"] and os.name == "nt":  # we write UTF-8, and the job its code page
        options.update(encoding="utf-8", errors="replace")
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **(env or {})}, timeout=timeout, check=False, **options)


def call(*command, env=None, check=True, timeout=300):
    """Run any other program to its end. `env` adds to the environment."""
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def status(*run):
    return json.loads(trainguard("status", "--json", *run).stdout)


def journal(kind, folder=None):
    """The records of one kind in the first node's journal, by default of the latest run."""
    lines = Path(folder or status()["folder"], "journal.0.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["record"] == kind]


def steps_by_attempt(folder):
    """The steps that faults.record_step logged in `folder`: one list for each process that made any."""
    steps = {}
    for line in Path(folder, "steps.log").read_text().splitlines():
        words = line.split()
        steps.setdefault(words[-1], []).append(int(words[1]))
    return list(steps.values())


def first_steps(folder):
    return [steps[0] for steps in steps_by_attempt(folder)]


def final_weights(output):
    """The digest that examples/train.py prints last."""
    return output.rsplit("final weights ", 1)[1].split()[0]


def python(code):
    """A command that runs `code`, which may be indented."""
    return [sys.executable, "-c", textwrap.dedent(code)]


def endings(*run):
    return [attempt["ended"] for attempt in status(*run)["attempts"]]


def attempt_file(number, name):
    return Path(status()["folder"], f"attempt-{number}", name)


def kept_files(*run):
    """What a run has kept of the job's files in its attempts' folders, by name."""
    return {path.name: path for path in Path(status(*run)["folder"]).glob("attempt-*/kept-files/*")}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
