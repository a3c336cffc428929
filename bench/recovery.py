"""What a crash costs, beside torchrun: the time to the next step, and the useful share of wall time.

    python bench/recovery.py [--crashes N] [--sizes N] [--picture docs/recovery.svg]

Each job is sent SIGSEGV every 60 s. Both save after each epoch of about 16 s. All of it takes 20 minutes.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from measure import PROGRAM

JOB = str(Path(__file__).resolve().parent / "jobs" / "recovers.py")
PERIOD, EPOCH_SECONDS = 60, 16
SIZES = [(100, 20), (1000, 20), (100, 200)]  # megabytes of state, and layers
PEERS = {
    "trainguard": ([PROGRAM, "run", "--", sys.executable, JOB], "run"),
    "torchrun": (
        [sys.executable, "-m", "torch.distributed.run", "--standalone", "--max-restarts=99", JOB],
        "own",
    ),
}


class Step(NamedTuple):
    pid: int
    number: int
    time: float
    cpu: float


def read_steps(folder):
    log = Path(folder, "steps.log")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [Step(int(a), int(b), float(c), float(d)) for a, b, c, d in map(str.split, lines)]


def train(command, epoch_steps, crashes, seconds):
    """Returns the steps of `seconds` from the first one, and the times of the crashes."""
    variables = {"EPOCH_STEPS": str(epoch_steps), "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    # Or some processes give their gradients' memory back at each step, by chance, and are a tenth slower.
    variables |= {"MALLOC_TRIM_THRESHOLD_": str(4 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, **variables, "TRAINGUARD_STATE": folder}
        job = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
        while not read_steps(folder):
            assert job.poll() is None, f"{command} ended early"
            time.sleep(0.1)
        start, faults = read_steps(folder)[0].time, []
        for crash in range(crashes):
            time.sleep(start + PERIOD * (crash + 2 / 3) - time.time())
            victim = read_steps(folder)[-1].pid
            faults.append(time.time())
            os.kill(victim, signal.SIGSEGV)
        time.sleep(start + seconds - time.time())
        assert job.poll() is None, f"{command} gave up"
        steps = [step for step in read_steps(folder) if step.time <= start + seconds]
        job.terminate()
        job.wait()
    return steps, faults


def useful_share(steps, seconds):
    """Each step counts once, with the CPU time that its arithmetic took."""
    return sum({step.number: step.cpu for step in steps[1:]}.values()) / seconds


def delays(steps, fault):
    """From a fault to the next process's first step, and to the first step that had not been made before."""
    before = [step for step in steps if step.time <= fault]
    after = [step for step in steps if step.time > fault and step.pid != before[-1].pid]
    highest = max(step.number for step in before)
    return after[0].time - fault, next(
        (step.time for step in after if step.number > highest), steps[-1].time
    ) - fault


def picture(results, seconds):
    left, right, top, bottom = 48, 560, 44, 240
    most = max(step.number for steps, _ in results.values() for step in steps)
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 284" style="font: 13px sans-serif">',
        '<rect width="720" height="284" rx="6" fill="#fff"/>',
        f'<text x="{left}" y="24" font-size="15" font-weight="bold">'
        f"Useful share of the time, with a crash every {PERIOD} s</text>",
        f'<path d="M{left} {top}V{bottom}H{right}" fill="none" stroke="#777"/>',
        f'<text transform="translate(36 {bottom}) rotate(-90)" fill="#555">steps that are kept</text>',
    ]
    for second in range(0, seconds + 1, 30):
        x = left + (right - left) * second / seconds
        parts.append(
            f'<text x="{x:.0f}" y="{bottom + 20}" text-anchor="middle" fill="#555">{second} s</text>'
        )
    for (name, (steps, _)), colour in zip(results.items(), ("#0b6bcb", "#b45309")):
        points = {}
        for step in steps:
            x = left + (right - left) * (step.time - steps[0].time) / seconds
            points[round(x)] = y = round(bottom - (bottom - top) * step.number / most)
        line = " ".join(f"{x},{y}" for x, y in points.items())
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        share = useful_share(steps, seconds)
        parts.append(
            f'<text x="{right + 8}" y="{y + 5}" fill="{colour}" font-weight="bold">{name} {share:.1%}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crashes", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=range(len(SIZES)), help="which of SIZES")
    parser.add_argument("--picture", type=Path, help="an SVG file, for the first size")
    arguments = parser.parse_args()
    seconds = PERIOD * arguments.crashes
    for size in arguments.sizes:
        megabytes, layers = SIZES[size]
        bare, _ = train([sys.executable, JOB, str(megabytes), str(layers), "own"], 10**4, 0, 6)
        step = statistics.median(step.cpu for step in bare)
        print(f"{megabytes} MB in {6 * layers} tensors, {1000 * step:.0f} ms a step", flush=True)
        results = {}
        for name, (command, mode) in PEERS.items():
            command = [*command, str(megabytes), str(layers), mode]
            results[name] = steps, faults = train(
                command, round(EPOCH_SECONDS / step), arguments.crashes, seconds
            )
            first, new = map(statistics.median, zip(*(delays(steps, fault) for fault in faults)))
            print(
                f"  {name:11} fault to first step {first:5.2f} s, to first new step {new:5.2f} s, "
                f"useful {useful_share(steps, seconds):.1%}, {steps[-1].number} steps kept, "
                f"of {1000 * statistics.median(step.cpu for step in steps):.0f} ms each",
                flush=True,
            )
        if arguments.picture and size == 0:
            arguments.picture.write_text(picture(results, seconds))


if __name__ == "__main__":
    main()
