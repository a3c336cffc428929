"""What a snapshot costs, beside other ways to keep the same state. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from statistics import mean, median

from measure import PROGRAM, ROOT, describe_machine, print_table

JOBS = ROOT / "bench" / "jobs"
# Mebibytes and tensors: a first case, then ten times the state, and ten times the tensors.
CASES = {"cpu": ["100x192", "1000x192", "100x1920"], "cuda": ["410x192", "4096x192", "1024x192", "1024x1920"]}
PEERS = ["torch.save", "DCP async_save", "NVRx", "DLRover"]


def run(*command: str, quiet: bool = True) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, text=True, capture_output=True, check=False)
    if done.returncode != 0 or (quiet and "trainguard:" in done.stderr):
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return [line[len("result ") :] for line in done.stdout.splitlines() if line.startswith("result ")]


def compare_waits(device: str, cases: list[str], peers: list[str], rounds: int) -> None:
    job = [sys.executable, str(JOBS / "snapshot_waits.py"), device, str(rounds), json.dumps(peers)]
    supervised = [
        PROGRAM,
        "run",
        "--snapshot-every",
        "1",
        "--snapshot-write",
        "1e6",
        "--standby",
        "off",
        "--",
    ]
    # DLRover can be set up only once in a process.
    results = [json.loads(run(*supervised, *job, case)[0]) for case in cases]
    rows = [[name, *(f"{1e3 * each[name]:,.1f} ms" for each in results)] for name in results[0]]

    def add_ratio(title: str, others: list[str], inverse: bool) -> None:
        if others := [name for name in others if name in results[0]]:
            ratios = [each["trainguard"] / min(each[name] for name in others) for each in results]
            rows.append([title, *(f"1/{1 / ratio:.1f}" if inverse else f"{ratio:.2f}" for ratio in ratios)])

    add_ratio("Of memcpy (target: at most 1.3)", ["memcpy"], inverse=False)
    add_ratio("Of torch.save" + " (target: at most 1/30)" * (device == "cuda"), ["torch.save"], inverse=True)
    add_ratio("Of the best peer" + " (target: at most 1/5)" * (device == "cuda"), PEERS, inverse=True)
    header = ["{:,} MiB, {:,} tensors".format(*map(int, case.split("x"))) for case in cases]
    print_table(f"The loop's wait for one snapshot, on {device}", ["", *header], rows)
    if absent := [name for name in peers if name not in results[0]]:
        print(f"\nNot installed, or not for this device: {', '.join(absent)}")


def compare_slowdown(seconds: float, rounds: int, mebibytes: int) -> None:
    """Whole runs, and their mean step: a median would leave the steps with a snapshot out."""
    job = [sys.executable, str(JOBS / "snapshot_loop.py"), str(seconds), str(mebibytes)]
    prefixes = {
        "bare": [],
        "bare again": [],
        "trainguard --no-snapshots": [PROGRAM, "run", "--no-snapshots", "--"],
        "trainguard": [PROGRAM, "run", "--"],
    }
    results: dict[str, list[list[float]]] = {name: [] for name in prefixes}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(prefixes), len(prefixes)):
            results[name].append(json.loads(run(*prefixes[name], *job)[0]))
    bare, bare_late = (median(each[at] for each in results["bare"]) for at in (0, 1))
    rows = [
        [
            name,
            f"{median(each[0] for each in runs) / bare - 1:+.2%}",
            f"{median(each[1] for each in runs) / bare_late - 1:+.2%}",
            f"{mean(each[2] for each in runs):.1f}",
            f"{mean(each[3] for each in runs):.2%}",
        ]
        for name, runs in results.items()
        if name != "bare"
    ]
    print_table(
        f"Slowdown of {seconds:g} s in steps of {bare * 1e3:.1f} ms, with {mebibytes} MiB of state "
        "(target: at most 1%)",
        ["", "slowdown", "in the second half", "snapshots", "of the time spent taking them"],
        rows,
    )


def time_restarts(rounds: int) -> None:
    sizes = [1, 100, 1000]
    job = [sys.executable, str(JOBS / "snapshot_dies.py"), *map(str, sizes * rounds)]
    lines = run(PROGRAM, "run", "--standby", "off", "--remedies", "off", "--", *job, quiet=False)
    results = [json.loads(line) for line in lines]
    rows = [
        [
            title,
            *(f"{1e3 * median(each[at] for each in results if each[0] == size):,.0f} ms" for size in sizes),
        ]
        for at, title in enumerate(["From the kill to the next attempt's first statement", "Loading it"], 1)
    ]
    print_table(
        "A restart from a snapshot that has just been taken", ["", *(f"{size:,} MiB" for size in sizes)], rows
    )


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cpu", "cuda", "restart", "slowdown"])
    parser.add_argument("--cases", nargs="+", metavar="MEBIBYTESxTENSORS")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, help="3 for the waits, and 1 for the rest")
    parser.add_argument("--seconds", type=float, default=60, help="of each run, for the slowdown")
    parser.add_argument("--mebibytes", type=int, default=100, help="of state, for the slowdown")
    options = parser.parse_args()
    os.environ["TRAINGUARD_NO_CHECKS"] = "1"
    print(describe_machine())
    for device in CASES:
        if options.only == device or (not options.only and (device == "cpu" or has_gpu())):
            compare_waits(device, options.cases or CASES[device], options.peers, options.rounds or 3)
    if options.only in (None, "restart"):
        time_restarts(options.rounds or 1)
    if options.only in (None, "slowdown"):
        compare_slowdown(options.seconds, options.rounds or 1, options.mebibytes)


if __name__ == "__main__":
    main()
