"""What a default `trainguard doctor` covers, how fast it tests memory, and what the instant checks cost.

It takes about 80 s, and most of the free RAM. With --rates it leaves the default run out.
"""

from __future__ import annotations

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy

from measure import PROGRAM, describe_machine, print_table

GIGABYTE = 10**9


def doctor(*arguments: str) -> tuple[dict[str, Any], float]:
    """Its JSON, and the CPU time that it and its children took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(
        [PROGRAM, "doctor", "--json", *arguments], capture_output=True, check=False
    ).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def default_run() -> None:
    checkup, _ = doctor("--python", sys.executable)
    rows = [
        (f"{check['part']} {check['name']}", check["result"], check["summary"])
        for check in checkup["checks"]
        if check["seconds"] or check["result"] == "not-run"
    ]
    print_table(f"A default run: {checkup['seconds']:.0f} s", ("Test", "Result", "Covered"), rows)


def doctor_rate() -> float:
    checkup, cpu_seconds = doctor("ram", "--seconds", "5", "--memory-mb", "1000")
    (check,) = [check for check in checkup["checks"] if check["name"] == "patterns"]
    held = re.search(r"held ([\d,]+) patterns", check["summary"])
    assert held, check
    return float(check["bytes"] * int(held[1].replace(",", "")) / cpu_seconds)


def numpy_rate(patterns: int = 6) -> float:
    start = time.process_time()
    words = numpy.empty(GIGABYTE // 8, numpy.uint64)
    for pattern in range(patterns):
        words.fill(pattern)
        assert (words == pattern).all()
    return patterns * GIGABYTE / (time.process_time() - start)


def instant_checks(runs: int = 30) -> None:
    times: dict[str, list[float]] = {"": [], "1": []}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(runs):
            for off, samples in times.items():
                env = {**os.environ, "TRAINGUARD_STATE": folder, "TRAINGUARD_NO_CHECKS": off}
                start = time.perf_counter()
                subprocess.run(
                    [PROGRAM, "run", "--", "true"], cwd=folder, env=env, capture_output=True, check=True
                )
                samples.append(time.perf_counter() - start)
    rows = [
        (name, f"{1000 * statistics.median(times[off]):.1f}")
        for name, off in (("With", ""), ("Without", "1"))
    ]
    print_table(f"`trainguard run -- true`, median of {runs}", ("Instant checks", "ms"), rows)


def main() -> None:
    print(describe_machine())
    instant_checks()
    rates = [("trainguard doctor ram", doctor_rate()), ("NumPy fill and compare", numpy_rate())]
    rows = [(name, f"{rate / GIGABYTE:.1f}") for name, rate in rates]
    print_table(
        "Writing a pattern to 1 GB and checking it, claiming included", ("", "GB per CPU second"), rows
    )
    if "--rates" not in sys.argv:
        default_run()


if __name__ == "__main__":
    main()
