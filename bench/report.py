"""How long a report on a week-long run takes, and how large it is. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measure import PROGRAM, ROOT, describe_machine, print_table

WEEK, ATTEMPTS, TURNS = 7 * 86400, 100, 7
STEPS_A_SECOND, START_SECONDS, SAVE_SECONDS, HANG_SECONDS = 3.0, 95.0, 60.0, 600.0
SAMPLES_BYTES = 600_000  # at which the supervisor thins the file
FAILURES = [
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of "
    "23.52 GiB of which 1.31 GiB is free.",
    "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    "RuntimeError: DataLoader worker (pid 4242) is killed by signal: Bus error. It is possible that "
    "dataloader's workers are out of shared memory.",
]
FRAME = '  File "/home/someone/venv/site-packages/torch/nn/modules/module.py", line 1775\n    call()\n'
PARSE = "import json, sys\nfor name in sys.argv[1:]:\n    for line in open(name): json.loads(line)"


def sample_records(name: str) -> dict[str, dict[str, Any]]:
    """The last of each kind in a real journal."""
    lines = (ROOT / "tests/fixtures" / name / "journal.0.jsonl").read_text().splitlines()
    return {record.get("ended", record["record"]): record for record in map(json.loads, lines)}


class Week:
    """A run folder as the supervisor would have left it, with a checkpoint each minute."""

    def __init__(self, folder: Path, log_megabytes: float) -> None:
        self.folder, self.random = folder, random.Random(0)
        self.like = {**sample_records("run-samples-1"), **sample_records("run-1")}
        self.verdicts = [self.explain(failure) for failure in FAILURES]
        self.records: list[dict[str, Any]] = []
        self.spans: list[tuple[int, float, float, int]] = []
        self.clock, self.step, self.serial = time.time() - WEEK, 0, 0
        line = "epoch 12 | step 40,210 | loss 0.4312 | lr 3.0e-4 | 3.01 it/s | key=train/loss <eta 4:12:09>\n"
        self.log = line * int(log_megabytes * 1e6 / len(line))

    def explain(self, failure: str) -> Any:
        command = [PROGRAM, "explain", "--json", "-"]
        log = f"Traceback (most recent call last):\n{FRAME}{failure}\n"
        return json.loads(
            subprocess.run(command, input=log, text=True, capture_output=True, check=False).stdout
        )

    def add(self, kind: str, attempt: int, seconds: float = 0, **fields: Any) -> None:
        self.records.append(
            {**self.like[kind], "time": round(self.clock + seconds, 3), "attempt": attempt, **fields}
        )

    def add_attempt(self, number: int, length: float) -> None:
        first = self.step
        origin = {"route": "adapter", "from_step": first, "from_generation": self.serial}
        zero = {"route": "from-zero", "from_step": None, "from_generation": 0, "checkpoint": ""}
        self.add("attempt", number, automatic=number > 1, **(origin if number > 1 else zero))
        self.add("platform", number)
        ended = "finished" if number == ATTEMPTS else "hang" if self.random.random() < 0.15 else "crash"
        silence = HANG_SECONDS * (ended == "hang")
        length, seconds, saved_at = max(length, START_SECONDS + silence + 200), 0.0, START_SECONDS
        self.add("probe", number, START_SECONDS, step=first + 1)
        if number > 1:
            self.add("resume", number, START_SECONDS)
        while (seconds := seconds + min(1 + seconds / 20, 60)) < length:
            step = first + int(STEPS_A_SECOND * (min(seconds, length - silence) - START_SECONDS))
            if saved_at + SAVE_SECONDS <= seconds < length - silence:
                saved_at, self.step, self.serial = seconds, step, self.serial + 1
                self.add("probe", number, seconds, step=step + 1)
            state = {"saved_step": self.step, "saved_generation": self.serial}
            self.add("progress", number, seconds, step=step if step > first else None, **state)
            self.records[-1]["seconds"] = seconds
        last = first + int(STEPS_A_SECOND * (length - silence - START_SECONDS))
        self.add(ended, number, length, step=last, silent_seconds=silence, **state)
        self.records[-1].update(seconds=length, lost_seconds=length - silence - saved_at)
        failure = self.random.choices(range(len(FAILURES)), [6, 3, 1])[0]
        if ended == "crash":
            self.records[-1].update(verdict=self.verdicts[failure], exception=FAILURES[failure])
        folder = self.folder / f"attempt-{number}"
        folder.mkdir()
        traceback = f"Traceback (most recent call last):\n{FRAME * 60}{FAILURES[failure]}\n"
        (folder / "output.log").write_text(self.log + traceback * (ended == "crash"))
        (folder / ("stacks.txt" if silence else "crash.txt")).write_text(
            FRAME * 2000 if silence else traceback
        )
        self.spans.append((number, self.clock, length, first))
        self.clock += length + 2

    def samples(self, seconds: float) -> Iterator[dict[str, Any]]:
        for number, start, length, first in self.spans:
            for age in range(int(seconds), int(length), int(seconds)):
                step, jitter = first + int(STEPS_A_SECOND * max(age - START_SECONDS, 0)), self.random.random
                loss = 0.35 + 4 / math.sqrt(1 + step / 5000) + 0.03 * jitter()
                job = int(9e9 + 6e5 * age + 1e8 * jitter())
                yield {
                    **{"attempt": number, "time": round(start + age, 2), "seconds": seconds, "step": step},
                    **{"loss": round(loss, 6), "losses": 600, "loss_low": round(loss * 0.85, 6)},
                    "loss_high": round(loss * (7 if jitter() < 0.002 else 1.15), 6),
                    **({"nans": 3} if jitter() < 0.002 else {}),
                    **{"job_memory": job, "memory": job + 4_000_000_000, "memory_limit": 33_500_000_000},
                    **{"gpu_memory": int(2.05e10 + 1e5 * age), "gpu_memory_limit": 25_250_000_000},
                    "gpu_load": round(88 + 9 * jitter(), 1),
                    "gpu_celsius": round(71 + 4 * math.sin((start + age) / 13751) + 2 * jitter()),
                }

    def write(self) -> list[Path]:
        self.folder.mkdir(parents=True)
        self.add("run", 0)
        weights = [0.15 + self.random.expovariate(1) for _ in range(ATTEMPTS)]
        for number, weight in enumerate(weights, 1):
            self.add_attempt(number, WEEK * weight / sum(weights))
        self.add("end", ATTEMPTS, state="finished", exit_code=0, reason="")
        files = [self.folder / "journal.0.jsonl", self.folder / "samples.0.jsonl"]
        samples = [{"version": 1}, *self.samples(WEEK // (SAMPLES_BYTES // 300))]
        for path, lines in zip(files, (self.records, samples)):
            path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
        return files


def measure(command: list[str]) -> list[str]:
    """The medians of the time by the clock and of the CPU's."""
    walls, cpus = [], []
    for _ in range(TURNS):
        start, before = time.perf_counter(), os.times()
        subprocess.run(command, capture_output=True, check=True)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return [f"{median(walls):.2f} s", f"{median(cpus):.2f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the run and its reports")
    parser.add_argument(
        "--log-mb", type=float, default=8, help="for each attempt; 8 is the most that `run` keeps"
    )
    given = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch, "run")
        week = Week(folder, given.log_mb)
        files = week.write()
        rows = []
        for name in ("report.html", "report.md"):
            times = measure([PROGRAM, "report", str(folder), "-o", str(folder / name)])
            rows.append(
                [f"trainguard report -o {name}", *times, f"{(folder / name).stat().st_size / 1e6:.2f} MB"]
            )
        rows.append(
            ["Python's json, only parsing", *measure([sys.executable, "-c", PARSE, *map(str, files)]), ""]
        )
        sizes = [f"{path.stat().st_size / 1e6:.1f} MB" for path in files]
        title = (
            f"A week and {ATTEMPTS} attempts: {len(week.records):,} records ({sizes[0]}), "
            f"{sizes[1]} of samples, {ATTEMPTS * given.log_mb:.0f} MB of logs"
        )
        print_table(title, ["", "Time", "CPU", "Output"], rows)


if __name__ == "__main__":
    main()
