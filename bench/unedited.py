"""What following an unedited loop costs: in its steps, its start, its snapshots and its memory.

    python bench/unedited.py [steps] [start] [snapshots] [memory] [ravex]

Times are the job's CPU time, which a busy machine disturbs least. The last part needs `pip install ravex`.
"""

from __future__ import annotations

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PROGRAM, ROOT, describe_machine, print_table

JOB = str(ROOT / "bench" / "jobs" / "unedited.py")
GUARD = [PROGRAM, "run", "--standby", "off", "--no-checks"]
MODELS = {
    "100 MB, 64 weights": {"width": 512, "layers": 32},
    "13 MB, 512 weights": {"width": 64, "layers": 256},
    "A Transformer, 384 weights in 321 modules": {"width": 32, "layers": 32, "attends": True},
}
PART = "".join(f"def function{each}(value, scale={each}):\n    return value * scale\n" for each in range(8))
PART += (
    "class Block:\n    def forward(self, value):\n        return value\nTABLE = {'size': 3, 'names': ['a']}\n"
)


def start(prefix: list[str], folder: str, **asked: object) -> subprocess.CompletedProcess:
    command = [*prefix, *["--"] * bool(prefix), sys.executable, JOB, json.dumps(asked)]
    variables = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")]).strip(os.pathsep),
        "TRAINGUARD_STATE": folder,
    }
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)


def run(prefix: list[str], folder: str, **asked: object) -> dict:
    done = start(prefix, folder, **asked)
    assert done.returncode == 0 and "goes on without" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def steps(folder: str) -> None:
    """Each step is 50 ms of waiting, so the CPU time that we add is time that the job loses."""
    count, rows = 600, []
    for name, prefix in (("Bare", []), ("trainguard", GUARD), ("Bare again", [])):
        first, last = run(prefix, folder, steps=count, wait=0.05, width=64, layers=8)["marks"]
        rows.append((name, (last - first) / (count - 2)))
    shown = [
        (name, f"{each * 1e3:.2f} ms", f"{(each - rows[0][1]) / (0.05 + rows[0][1]):.2%}")
        for name, each in rows
    ]
    print_table("Steps of 50 ms (target: at most 1% slower)", ["", "CPU time a step", "Slower"], shown)


def begin(folder: str) -> None:
    Path(folder, "project").mkdir()
    for number in range(2000):
        Path(folder, "project", f"part{number}.py").write_text(PART)
    rows = []
    for modules in (0, 2000):
        times = [
            [run(prefix, folder, steps=2, modules=modules)["marks"][0] for prefix in ([], GUARD)]
            for _ in range(3)
        ]
        bare, guarded = map(min, zip(*times))
        rows.append((f"{modules:,}", f"{bare:.2f} s", f"{guarded - bare:.2f} s"))
    print_table(
        "Up to the second step, the least of 3 (target: 0.3 s added)",
        ["Files imported", "Bare", "Added"],
        rows,
    )


def snapshots(folder: str) -> None:
    def cost(**asked: object) -> float:
        """A snapshot lies between the end of every fourth step and the next."""
        waits = run([*GUARD, "--snapshot-every", "4"], folder, steps=50, waits=True, **asked)["waits"]
        return statistics.median(waits[12::4]) - statistics.median(waits[13::4])

    rows = []
    for name, model in MODELS.items():
        peer = cost(run=True, **model)
        cases = ({}, {"samples": 1_300_000}, {"samples": 1_300_000, "as_dicts": True})
        costs = [cost(**model, **case) for case in cases]
        rows.append(
            (name, f"{peer * 1e3:.1f} ms", *(f"{each * 1e3:.1f} ms ({each / peer:.2f})" for each in costs))
        )
    header = ["Model", "`Run`", "Unedited", "With 1.3 million tuples", "With 1.3 million dicts"]
    print_table("One snapshot, and its ratio to `Run`'s (target: 1.5)", header, rows)


def memory(folder: str) -> None:
    sizes = run(GUARD, folder, steps=1_000_000, layers=1)["sizes"]
    print(
        "\nResident memory at each tenth of a million steps, in MB:", *(f"{each / 1e6:.1f}" for each in sizes)
    )


def ravex(folder: str) -> None:
    if not importlib.util.find_spec("ravex"):
        return print("\nRavex is not installed.")
    asked, rows = {"steps": 330, "wait": 0.05, "samples": 240}, []
    end = run([], folder, **{**asked, "wait": 0})["end"]
    for name, prefix, edits in (("trainguard", GUARD, "None"), ("Ravex", [], "An import and a decorator")):
        own = tempfile.mkdtemp(dir=folder)
        lines = start(prefix, own, kill=270, ravex=not prefix, **asked).stdout.splitlines()
        if not prefix:
            lines += start(prefix, own, kill=0, ravex=True, **asked).stdout.splitlines()
        lost, is_same = sum(map(str.isdigit, lines)) - asked["steps"], json.loads(lines[-1])["end"] == end
        rows.append((name, edits, str(lost), "Yes" if is_same else "No"))
    return print_table("A kill at step 270 of 330", ["", "Edits", "Steps lost", "The same end"], rows)


if __name__ == "__main__":
    parts = {"steps": steps, "start": begin, "snapshots": snapshots, "memory": memory, "ravex": ravex}
    print(describe_machine())
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](scratch)
