"""What the checks before the first attempt add, and what sampling a job's cores costs the supervisor."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from measure import PROGRAM, cpu_seconds, describe_machine, print_table

SECONDS = 12
# Its threads wake often and use little CPU, so that they leave room for the supervisor on a small machine.
JOB = """
import sys, threading, time
from trainguard._core import job
def idle():
    while True:
        time.sleep(0.05)
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=idle, daemon=True).start()
print(flush=True)
while True:
    job.step()
    time.sleep(0.01)
"""


def checks(folder: str) -> None:
    commands = {
        "`trainguard run -- true`": [PROGRAM, "run", "--", "true"],
        "with `--no-checks`": [PROGRAM, "run", "--no-checks", "--", "true"],
        "`true`": ["true"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(30):
        for name, command in commands.items():
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, stderr=subprocess.DEVNULL)
            times[name].append(1000 * (time.perf_counter() - started))
    rows = [
        [name, f"{statistics.median(each):.1f} ms", f"{max(each):.1f} ms"] for name, each in times.items()
    ]
    print_table("A whole run; the checks may add 200 ms", ["", "Median of 30", "Slowest"], rows)


def supervise(folder: str, threads: int) -> list[str]:
    job = [sys.executable, "-c", JOB, str(threads)]
    with subprocess.Popen(
        [PROGRAM, "run", "--standby", "off", "--", *job], cwd=folder, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        time.sleep(2)
        top = psutil.Process(run.pid)
        ours = [each for each in (top, *top.children(recursive=True)) if each.cmdline() != job]
        before = sum(cpu_seconds(each.pid) for each in ours)
        time.sleep(SECONDS)
        share = (sum(cpu_seconds(each.pid) for each in ours) - before) / SECONDS
        memory = sum(each.memory_info().rss for each in ours)
        run.kill()
    return [str(threads), f"{share:.2%}", f"{memory / 1e6:.1f} MB"]


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRAINGUARD_STATE"] = str(Path(folder, "state"))
        os.environ.pop("TRAINGUARD_NO_CHECKS", None)
        checks(folder)
        rows = [supervise(folder, threads) for threads in (1, 64, 512)]
    print_table(
        "The supervisor; at most 0.5% and 15 MB", ["The job's threads", "Share of a core", "Memory"], rows
    )


if __name__ == "__main__":
    main()
