"""What live evidence costs: the CPU and memory of sampling, and the restart's wait for a verdict.

With an NVIDIA GPU, the helper that reads NVML is measured too. Linux only; about a minute.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PROGRAM, cpu_seconds, describe_machine, print_table

SECONDS = 20
# It prints, because a silent job is also searched for a hang.
SLEEPERS = f"""
for i in $(seq 7); do sleep {SECONDS + 4} & done
for i in $(seq {2 * SECONDS + 8}); do echo; sleep 0.5; done
"""
# Prints a log, notes the time, and fails; its second attempt notes the time and finishes.
FAILS_ONCE = """
import os, sys, time
started = time.monotonic()
if os.path.exists("failed"):
    sys.exit(print(started - float(open("failed").read())))
sys.stderr.write("RuntimeError: CUDA error: an illegal memory access was encountered\\n" * int(sys.argv[1]))
time.sleep(0.3)
with open("failed", "w") as file:
    file.write(str(time.monotonic()))
os._exit(1)
"""


def resident(pid: int) -> str:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return f"{pages * os.sysconf('SC_PAGESIZE') / 1e6:.1f} MB"


def gpu_helpers(supervisor: int) -> list[int]:
    found = subprocess.run(
        ["pgrep", "-P", str(supervisor), "-f", "helper gpu"], capture_output=True, check=False
    )
    return [int(pid) for pid in found.stdout.split()]


def sampling(folder: str) -> None:
    supervisor = subprocess.Popen(
        [PROGRAM, "run", "--", "sh", "-c", SLEEPERS], cwd=folder, stdout=subprocess.DEVNULL
    )
    peer = subprocess.Popen(["top", "-b", "-d", "1", "-n", str(SECONDS + 4)], stdout=subprocess.DEVNULL)
    time.sleep(2)
    pids = {"the supervisor, with 9 processes": supervisor.pid, "`top -b -d 1`": peer.pid}
    pids.update(("its NVML helper", pid) for pid in gpu_helpers(supervisor.pid))
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    time.sleep(SECONDS)
    rows = [
        [name, f"{(cpu_seconds(pid) - before[name]) / SECONDS:.2%}", resident(pid)]
        for name, pid in pids.items()
    ]
    supervisor.wait()
    peer.wait()
    print_table("Sampling", ["", "Of a core", "Resident"], rows)


def restart_gap(prefix: list[str], lines: int, folder: str) -> str:
    gaps = []
    for _ in range(5):
        with tempfile.TemporaryDirectory(dir=folder) as own:
            command = [*prefix, sys.executable, "-S", "-c", FAILS_ONCE, str(lines)]
            done = subprocess.run(
                command, cwd=own, env={**os.environ, "TRAINGUARD_STATE": own}, capture_output=True, check=True
            )
            gaps.append(float(done.stdout))
    return f"{statistics.median(gaps) * 1000:.0f} ms"


def main() -> None:
    print(describe_machine())
    ours, shell = [PROGRAM, "run", "--"], ["sh", "-c", '"$@" || "$@"', "sh"]
    with tempfile.TemporaryDirectory() as folder:
        sampling(folder)
        rows = [
            [name, restart_gap(ours, lines, folder), restart_gap(shell, lines, folder)]
            for name, lines in [("one error", 1), ("7 MB of errors", 105_000)]
        ]
    print_table(
        "From a failure to the next attempt's first line", ["Log", "trainguard", "A shell's retry"], rows
    )


if __name__ == "__main__":
    main()
