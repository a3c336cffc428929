"""How fast `trainguard verify` reads a checkpoint, and in how much memory, beside Python's zipfile.testzip.

Usage: python bench/verify.py [--gigabytes 2 20] [--rounds 3] [--folder DIR]

Linux only. A size counts as cached only if the machine has the free memory for it: see "from disk".
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from measure import PROGRAM

TENSOR_BYTES = 8_000_000


def write_checkpoint(path: Path, gigabytes: float) -> None:
    import torch

    # Separate storages over one buffer, so that writing 20 GB does not take 20 GB.
    buffer = bytearray(torch.randn(TENSOR_BYTES // 4).numpy().tobytes())
    count = round(gigabytes * 1e9 / TENSOR_BYTES)
    with path.open("wb") as file:
        torch.save(
            {f"layers.{n}.weight": torch.frombuffer(buffer, dtype=torch.float32) for n in range(count)}, file
        )
        os.fsync(file.fileno())


def command(path: Path, *options: str) -> list[str]:
    return [PROGRAM, "verify", *options, str(path)]


def testzip(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None


def usage() -> tuple[float, float, float]:
    """Seconds on the clock and on a CPU, and bytes read from the disk, children included."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu = sum(each.ru_utime + each.ru_stime for each in both)
    return time.perf_counter(), cpu, 512 * sum(each.ru_inblock for each in both)


def peak_megabytes(path: Path) -> float:
    """Peak resident memory, shared libraries included. getrusage would count this script's, from the fork."""
    peak = 0
    with subprocess.Popen(command(path), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.005)
            if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(match[1])
    return peak * 1024 / 1e6


def compare(path: Path, rounds: int) -> None:
    size = path.stat().st_size
    readers: dict[str, Callable[[], object]] = {
        "zipfile.testzip": lambda: testzip(path),
        "verify --threads 1": lambda: subprocess.check_output(command(path, "--threads", "1")),
        "verify": lambda: subprocess.check_output(command(path)),
    }
    print(f"{size / 1e9:.1f} GB on {os.cpu_count()} cores; verify peaks at {peak_megabytes(path):.1f} MB")
    samples: dict[str, list[list[float]]] = {name: [] for name in readers}
    for _ in range(rounds):
        for name, read in readers.items():
            before = usage()
            read()
            samples[name].append([after - start for after, start in zip(usage(), before)])
    medians = {name: [statistics.median(column) for column in zip(*rows)] for name, rows in samples.items()}
    for name, (wall, cpu, disk) in medians.items():
        ratio = medians["zipfile.testzip"][0] / wall
        speed = f"{size / wall / 1e9:6.2f} GB/s {ratio:5.1f}x"
        print(f"  {name:20}{speed} {cpu:6.2f} CPU s {disk / size:5.0%} from disk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[2, 20])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where to write the checkpoint")
    arguments = parser.parse_args()
    for gigabytes in arguments.gigabytes:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            path = Path(folder, "model.pt")
            writer = multiprocessing.Process(target=write_checkpoint, args=(path, gigabytes))
            writer.start()
            writer.join()
            compare(path, arguments.rounds)


if __name__ == "__main__":
    main()
