"""What it costs to read a PyTorch job's stacks, beside py-spy where it is on the PATH."""

from __future__ import annotations

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from measure import BUILD, describe_machine, print_table

INSPECTOR = str(BUILD / "tests" / "inspector")
WORKERS = 4
JOB = f"""
import ctypes, time, torch
probe = ctypes.CDLL({str(BUILD / "tests" / "libprobe.so")!r})
def announce(): probe.allow_inspection(); probe.print_root()
class Data:
    def __len__(self): return 99
    def __getitem__(self, index): announce(); time.sleep(3600)
class Fetch(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x.clone()
    @staticmethod
    def backward(context, x):
        list(torch.utils.data.DataLoader(Data(), num_workers={WORKERS}, multiprocessing_context="fork"))
announce()
Fetch.apply(torch.ones(1, requires_grad=True)).backward()
"""


def time_of(commands: list[list[str]], runs: int) -> str:
    if not shutil.which(commands[0][0]):
        return "not installed"
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        if any(subprocess.run(command, capture_output=True).returncode for command in commands):
            return "failed"
        samples.append(time.perf_counter() - start)
    return f"{statistics.median(samples) * 1e3:,.0f} ms"


def measure(roots: list[str], folder: str) -> list[list[str]]:
    pids = [root.split(":")[0] for root in roots]
    walk = json.loads(subprocess.check_output([INSPECTOR, "python", roots[0], "1000"]))
    report = [INSPECTOR, "report", "none", f"{folder}/stacks.txt", *roots]
    return [
        [f"trainguard: one read of {walk['frames']} Python frames", f"{walk['seconds'] * 1e3:.2f} ms"],
        ["trainguard: copy all threads", time_of([[INSPECTOR, "capture", f"{folder}/capture", *pids]], 5)],
        ["trainguard: the whole report", time_of([report], 5)],
        ["py-spy dump --native", time_of([["py-spy", "dump", "--native", "-p", pid] for pid in pids], 3)],
    ]


def main() -> None:
    print(describe_machine())
    command = [sys.executable, "-W", "ignore", "-c", JOB]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as job:
        try:
            assert job.stdout
            roots = [job.stdout.readline().strip() for _ in range(1 + WORKERS)]
            with tempfile.TemporaryDirectory() as folder:
                rows = measure(roots, folder)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    print_table(f"Stacks of a trainer and {WORKERS} stuck loader workers", ["", "Time"], rows)


if __name__ == "__main__":
    main()
