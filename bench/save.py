"""What a protected save costs, beside a plain save and an fsync. See docs/benchmarks.md.

Both kinds take turns in one job, with the store verifying and pruning beside it as it does in a real run.
"""

from __future__ import annotations

import argparse
import inspect
import io
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from measure import PROGRAM, describe_machine, interval, print_table


def flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def take_turns(rounds: int, step: Callable[[], None], **savers: Callable[[], None]) -> dict[str, list[float]]:
    generator = random.Random(0)
    seconds: dict[str, list[float]] = {name: [] for name in savers}
    for _ in range(rounds + 1):
        for name in generator.sample(list(savers), len(savers)):
            step()
            start = time.perf_counter()
            savers[name]()
            seconds[name].append(time.perf_counter() - start)
            time.sleep(seconds[name][-1])  # as if training: the disk and the store catch up
    return {name: samples[1:] for name, samples in seconds.items()}


def job(megabytes: list[int], rounds: int) -> None:
    import safetensors.torch
    import torch

    step = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1).step
    plain_save, protected_file = inspect.unwrap(torch.save), safetensors.torch.serialize_file

    def to_path(save: Any, state: object, path: str) -> None:
        save(state, path)

    def to_open_file(save: Any, state: object, path: str) -> None:
        with open(path, "wb") as file:
            save(state, file)

    def to_buffer(save: Any, state: object, path: str) -> None:
        save(state, buffer := io.BytesIO())
        Path(path).write_bytes(buffer.getbuffer())

    def to_pickle(save: Any, state: Any, path: str) -> None:
        with open(path, "wb") as file:
            pickle.dump({name: tensor.numpy() for name, tensor in state.items()}, file)

    def to_safetensors(save: Any, state: Any, path: str) -> None:
        plain = save is plain_save
        safetensors.torch.serialize_file = inspect.unwrap(protected_file) if plain else protected_file
        safetensors.torch.save_file(state, path)

    routes = {
        "torch.save to a path": to_path,
        "torch.save to an open file": to_open_file,
        "torch.save to a buffer, then written": to_buffer,
        "pickle.dump": to_pickle,
        "safetensors": to_safetensors,
    }
    cases = [("torch.save to a path", size, False) for size in megabytes if size != 100]
    cases += [(name, 100, is_new) for name in routes for is_new in (False, True)]
    numbers = itertools.count()
    for name, size, is_new in cases:
        state = {f"layer{index}": torch.rand(size * 5000) for index in range(50)}

        def plain(route: Any = routes[name], state: object = state, is_new: bool = is_new) -> None:
            route(plain_save, state, path := f"plain{next(numbers) if is_new else ''}.pt")
            flush(path)

        def protected(route: Any = routes[name], state: object = state, is_new: bool = is_new) -> None:
            route(torch.save, state, f"step{next(numbers)}.pt" if is_new else "last.pt")

        turns = max(5, min(rounds * 4, rounds * 100 // size))
        label = f"{name}, {size:,} MB" + ", under a new name" * is_new
        print(json.dumps([label, take_turns(turns, step, plain=plain, protected=protected)]))
        for path in Path().glob("*[0-9].pt"):
            path.unlink()

    def cache(save: Any) -> None:
        folder = tempfile.mkdtemp(dir=".")
        for index in range(2000):
            save(torch.zeros(256), f"{folder}/{index}.pt")

    samples = take_turns(5, step, plain=lambda: cache(plain_save), protected=lambda: cache(torch.save))
    print(json.dumps(["2,000 cache files of 1 kB (plain: no fsync)", samples]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 10, 100, 500])
    parser.add_argument("--rounds", type=int, default=8, help="at 100 MB")
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return job(options.megabytes, options.rounds)
    print(describe_machine())
    command = [PROGRAM, "run", "--", sys.executable, os.path.abspath(__file__), "--job", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        lines = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    rows = []
    for name, seconds in map(json.loads, lines):
        ratio, low, high = interval([b / a for a, b in zip(seconds["plain"], seconds["protected"])])
        times = [f"{1000 * median(seconds[kind]):,.1f} ms" for kind in ("plain", "protected")]
        rows.append([name, *times, f"{ratio:.2f} ({low:.2f} to {high:.2f})"])
    return print_table("One save", ["", "Plain and fsync", "Protected", "Ratio (95% interval)"], rows)


if __name__ == "__main__":
    main()
