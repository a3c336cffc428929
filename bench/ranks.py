"""What watching 64 ranks costs, beside polling them with psutil. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from measure import PROGRAM, ROOT, describe_machine, print_table

JOB = str(ROOT / "bench" / "jobs" / "ranks.py")
READINGS = ["status", "cpu_times", "memory_info", "io_counters"]


def cpu_seconds(supervisors: list[psutil.Process]) -> float:
    """With threads that have ended and helpers that were reaped."""
    seconds = 0.0
    for process in supervisors:
        seconds += time.clock_gettime(~process.pid << 3 | 2)  # as clock_getcpuclockid(3) numbers it
        seconds += process.cpu_times().children_user + process.cpu_times().children_system
    return seconds


def watch(supervisors: list[psutil.Process], ranks: list[psutil.Process], seconds: int) -> list[str]:
    """The shares of a core that trainguard takes, and that we take by polling the ranks once a second."""
    began, theirs, ours = time.monotonic(), cpu_seconds(supervisors), time.process_time()
    for _ in range(seconds):
        for rank in ranks:
            rank.as_dict(READINGS)
        time.sleep(1)
    used = [cpu_seconds(supervisors) - theirs, time.process_time() - ours]
    return [f"{each / (time.monotonic() - began):.2%}" for each in used]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=25, help="of each measurement")
    arguments = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, JOB, str(arguments.ranks)]
        variables = {**os.environ, "TRAINGUARD_STATE": folder, "TRAINGUARD_NO_CHECKS": "1"}
        command = [PROGRAM, "run", "--standby", "off", "--", *job]
        with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as run:
            try:
                for _ in range(arguments.ranks):
                    if not run.stdout.readline():
                        sys.exit("the job ended early")
                top = psutil.Process(run.pid)
                everyone = [top, *top.children(recursive=True)]
                supervisors = [each for each in everyone if each.cmdline() != job]
                ranks = [each for each in everyone if "RANK" in each.environ()]
                rows = [["All ranks step ten times a second", *watch(supervisors, ranks, arguments.seconds)]]
                Path(folder, "silence").touch()
                time.sleep(5)  # until the surveys begin
                rows.append(["All are silent", *watch(supervisors, ranks, arguments.seconds)])
                resident = sum(each.memory_info().rss for each in supervisors) / 1e6
            finally:
                run.kill()
    title = f"Watching {len(ranks)} ranks: the share of one core (target: under 2%)"
    print_table(title, ["", "trainguard", "psutil, once a second"], rows)
    print(f"\ntrainguard's processes hold {resident:.1f} MB")


if __name__ == "__main__":
    main()
