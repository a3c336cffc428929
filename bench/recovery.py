"""The steps that a crashing job keeps, as a share of those that it makes bare and undisturbed.

    python bench/recovery.py [--rows NAME...] [--peers NAME...] [--crashes N] [--picture docs/recovery.svg]
    python bench/recovery.py --calm ROUNDS [--rows NAME...]

Each row and peer takes a minute or five for each crash. docs/benchmarks.md has the method.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import itertools
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measure import PROGRAM, ROOT, describe_machine, interval, print_table

JOB = str(ROOT / "bench" / "jobs" / "recovers.py")
WAIT, STEPS_BETWEEN_OWN_SAVES, CALM_STEPS = 0.05, 6000, 800
# `period` is the mean time between crashes.
ROWS = {
    "100 MB": {"megabytes": 100},
    "1,200 tensors": {"megabytes": 100, "tensors": 1200},
    "1 GB": {"megabytes": 1000},
    "4 GB": {"megabytes": 4000, "period": 300},
    "4 GB, frozen": {"megabytes": 4000, "frozen": 0.98},
}
USUAL = {"tensors": 120, "frozen": 0, "period": 60, "wait": WAIT}
RESTARTS = ["--standalone", "--max-restarts=999", "--monitor-interval=0.1"]
# What goes before the script, and what saves in it.
PEERS = {
    "trainguard": ([PROGRAM, "run", "--", sys.executable], "torch"),
    "torchrun": ([sys.executable, "-m", "torch.distributed.run", *RESTARTS], "torch"),
    "Ravex": (["sh", "-c", 'while :; do "$@"; done', "sh", sys.executable], "ravex"),
}
LOSSES = ["Snapshots, hooks", "Saves", "Repeated steps", "No snapshot yet", "Restart", "Building the model"]


class Step(NamedTuple):
    pid: int
    number: int
    time: float
    building: float  # seconds that its process took to build the model


@contextlib.contextmanager
def started(prefix: list[str], asked: dict) -> Iterator[Callable[..., list[Step]]]:
    """Yield a function that waits until the job's steps meet a condition, and returns them."""
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("a") as output:
        variables = {**os.environ, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "TRAINGUARD_STATE": folder}
        command = [*prefix, JOB, json.dumps(asked)]
        job = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, stderr=output, start_new_session=True
        )

        def steps_once(condition: Callable[[list[Step]], bool]) -> list[Step]:
            while True:
                printed = Path(output.name).read_text()
                lines = re.findall(r"^step (\d+) (\d+) (\S+)\n", printed, re.MULTILINE)
                built = dict(re.findall(r"^built (\d+) (\S+)\n", printed, re.MULTILINE))
                steps = [
                    Step(int(pid), int(number), float(at), float(built[pid])) for pid, number, at in lines
                ]
                if steps and condition(steps):
                    return steps
                if job.poll() is not None:
                    sys.exit(f"{command} gave up:\n{printed[-3000:]}")
                time.sleep(0.5)

        try:
            yield steps_once
        finally:
            for notice in re.findall(r"snapshots now go .*", Path(output.name).read_text()):
                print(f"trainguard said: {notice}")
            job.terminate()
            job.wait()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)  # a shell leaves its child behind


def seconds_for(count: int, prefix: list[str], asked: dict) -> float:
    """Time `count` undisturbed steps, from the first one after a save."""
    skipped = min(asked["save_every"], 20)
    with started(prefix, asked) as steps_once:
        steps = steps_once(lambda steps: len(steps) > skipped + count)
        return steps[skipped + count].time - steps[skipped].time


def best_stride(prefix: list[str], asked: dict, step: float) -> int:
    """Return the steps between saves by Young's rule, from what three saves cost."""
    cost = max(seconds_for(60, prefix, {**asked, "save_every": 20}) - 60 * step, 0) / 3
    return max(1, round((2 * cost * asked["period"]) ** 0.5 / step))


def crash(prefix: list[str], asked: dict, crashes: int) -> list[list[Step]]:
    """Return each process's steps. A crash that is due during a restart comes after its first step."""
    seconds, draw = crashes * asked["period"], random.Random(0)
    moments = [*sorted(draw.uniform(0, seconds) for _ in range(crashes - 1)), seconds]
    with started(prefix, asked) as steps_once:
        steps = steps_once(bool)
        for moment in moments:
            time.sleep(max(0, steps[0].time + moment - time.time()))
            os.kill(victim := steps[-1].pid, signal.SIGSEGV)
            steps = steps_once(lambda steps, victim=victim: steps[-1].pid != victim)
        return [list(each) for _, each in itertools.groupby(steps, lambda step: step.pid)]


def account(steps: list[Step], restart: Step, step: float, save_every: int) -> Counter[str]:
    """Divide the seconds from a process's first step until the next one's into those kept and those lost."""
    seconds = Counter(all=restart.time - steps[0].time, kept=(restart.number - steps[0].number) * step)
    for before, after in zip(steps, steps[1:]):
        seconds[LOSSES[before.number % save_every == 0]] += after.time - before.time - step
    seconds[LOSSES[2 if seconds["kept"] > 0 else 3]] = (steps[-1].number + 1 - restart.number) * step
    seconds["Restart"] = restart.time - steps[-1].time - step - restart.building
    seconds["Building the model"] = restart.building
    return seconds


def share(cycles: list[Counter[str]], part: str = "kept") -> float:
    return sum(each[part] for each in cycles) / sum(each["all"] for each in cycles)


def draw_picture(results: dict[str, tuple[list[list[Step]], float, float]], period: int) -> str:
    """Plot how far each job has fallen behind the undisturbed one."""
    left, right, top, bottom = 56, 560, 44, 240
    curves = {}
    for name, (processes, _, step) in results.items():
        steps, start = itertools.chain(*processes), processes[0][0].time
        curves[name] = [(each.time - start, each.time - start - (each.number - 1) * step) for each in steps]
    length, most = map(max, zip(*itertools.chain(*curves.values())))
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 284" style="font: 13px sans-serif">',
        '<rect width="720" height="284" rx="6" fill="#fff"/>',
        f'<text x="{left}" y="24" font-size="15" font-weight="bold">'
        f"Time lost, and the share of steps kept, with a crash every {period} s on average</text>",
        f'<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="#777"/>',
    ]
    for part in (0, 0.5, 1):
        x, y = left + (right - left) * part, bottom - (bottom - top) * part
        parts.append(
            f'<text x="{x}" y="{bottom + 20}" text-anchor="middle">{length * part / 60:.0f} min</text>'
        )
        parts.append(f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{most * part:.0f} s</text>')
    for (name, curve), colour in zip(curves.items(), ("#0b6bcb", "#b45309", "#15803d")):
        points = {
            round(left + (right - left) * at / length): round(bottom - (bottom - top) * lost / most)
            for at, lost in curve
        }
        line = " ".join(f"{x},{y}" for x, y in points.items())
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(
            f'<text x="{right + 8}" y="{points[max(points)] + 5}" fill="{colour}" font-weight="bold">'
            f"{name} {results[name][1]:.1%}</text>"
        )
    return "\n".join([*parts, "</svg>\n"])


def mean_step(steps: list[Step]) -> float:
    return (steps[-1].time - steps[0].time) / (len(steps) - 1)


def compare(row: str, peers: list[str], crashes: int, picture: Path | None) -> None:
    """The bare job runs beside each of the others, because a step's length drifts by up to 1%. Its tensors
    are as many but small, which leaves the memory to the others and does not change its steps."""
    usual = {**USUAL, **ROWS[row], "saver": "torch", "save_every": STEPS_BETWEEN_OWN_SAVES}
    results, rows = {}, []
    with started([sys.executable], {**usual, "saver": None, "megabytes": 100}) as bare_steps_once:
        step = mean_step(bare_steps_once(lambda steps: len(steps) > 120)[20:])
        for name in peers:
            prefix, saver = PEERS[name]
            if not importlib.util.find_spec(saver):
                print(f"{name} is not installed.")
                continue
            asked = {**usual, "saver": saver}
            if name != "trainguard":
                asked["save_every"] = best_stride(prefix, asked, step)
            processes = crash(prefix, asked, crashes)
            step = mean_step([each for each in bare_steps_once(bool) if each.time >= processes[0][0].time])
            cycles = [
                account(one, two[0], step, asked["save_every"]) for one, two in zip(processes, processes[1:])
            ]
            kept, least, most = interval(cycles, share)
            results[name] = processes, kept, step
            lost = [f"{share(cycles, part):.1%}" for part in LOSSES]
            rows.append([name, f"{asked['save_every']:,}", f"{kept:.2%} ({least:.1%} to {most:.1%})", *lost])
    title = f"{row}: {crashes} crashes, {usual['period']} s apart on average, in steps of {step * 1e3:.1f} ms"
    print_table(title, ["", "Steps between saves", "Kept (95% interval)", *LOSSES], rows)
    if picture:
        picture.write_text(draw_picture(results, usual["period"]))


def compare_calm(row: str, rounds: int) -> None:
    """The jobs of a round run side by side, so the machine's noise falls on all alike."""
    asked = {**USUAL, **ROWS[row], "saver": "torch", "save_every": STEPS_BETWEEN_OWN_SAVES}
    prefixes = {
        "Bare": [sys.executable],
        "trainguard": PEERS["trainguard"][0],
        "Bare again": [sys.executable],
    }
    with ThreadPoolExecutor() as pool:
        times = [
            [*pool.map(lambda prefix: seconds_for(CALM_STEPS, prefix, asked), prefixes.values())]
            for _ in range(rounds)
        ]
    rows = []
    for at, name in [*enumerate(prefixes)][1:]:
        found = interval([each[at] / each[0] - 1 for each in times], statistics.mean)
        rows.append([name, "{:.2%} ({:.2%} to {:.2%})".format(*found)])
    print_table(
        f"{row}: no crash, {rounds} rounds of {CALM_STEPS} steps", ["", "Slower (95% interval)"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="NAME")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--crashes", type=int, default=8)
    parser.add_argument("--picture", type=Path, help="an SVG file, for the first row")
    parser.add_argument("--calm", type=int, metavar="ROUNDS", help="measure the slowdown without crashes")
    options = parser.parse_args()
    print(describe_machine())
    for row in options.rows:
        if options.calm:
            compare_calm(row, options.calm)
        else:
            compare(row, options.peers, options.crashes, options.picture if row == options.rows[0] else None)


if __name__ == "__main__":
    main()
