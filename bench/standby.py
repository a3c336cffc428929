"""The time from a crash to the next attempt's first step, under each launcher. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PROGRAM, ROOT, describe_machine, print_table

JOB = str(ROOT / "tests" / "jobs" / "standby_job.py")
COMMANDS = {
    "python": [sys.executable, JOB],
    "A shell script": ["bash", "-c", '"$@"; exit $?', "train.sh", sys.executable, JOB],
    "uv run": ["uv", "run", "--offline", "--no-project", "--python", sys.executable, JOB],
    "accelerate launch": ["accelerate", "launch", "--cpu", JOB],
    "torchrun, 2 ranks": ["torchrun", "--standalone", "--nproc-per-node", "2", JOB],
}


def attempts(folder: str) -> list[dict[str, object]]:
    answer = subprocess.run([PROGRAM, "status", "--json"], cwd=folder, capture_output=True, check=False)
    return json.loads(answer.stdout)["attempts"] if answer.returncode == 0 else []


def time_restart(command: list[str], is_warm: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        supervisor = subprocess.Popen(
            [PROGRAM, "run", "--standby", "on" if is_warm else "off", "--", *command],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while supervisor.poll() is None and not any(
            each["standby_ready"] if is_warm else each["last_step"] == 25 for each in attempts(folder)
        ):
            time.sleep(0.5)
        crashed = time.time()
        Path(folder, "die").touch()
        if supervisor.wait() != 0 or attempts(folder)[1]["warm"] != is_warm:
            sys.exit(f"{command[0]} did not restart as it should")
        return float(Path(folder, "steps.0.2.log").read_text().split()[1]) - crashed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(describe_machine())
    rows = [
        [
            name,
            *(f"{min(time_restart(command, warm) for _ in range(rounds)):.2f} s" for warm in (False, True)),
        ]
        for name, command in COMMANDS.items()
    ]
    print_table(f"From a crash to the first step, least of {rounds}", ["", "No standby", "Standby"], rows)


if __name__ == "__main__":
    main()
