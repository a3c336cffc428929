"""Checks the shape of src/. Usage: check_layers.py BUILD, a folder that has been built.

A folder may include only from the layers below its own, and no .c files may call each other in a circle.
"""

from __future__ import annotations

import graphlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"

# From the bottom up. Folders on one line do not know each other.
LAYERS = [
    "base",
    "os",
    "model disk pystack process",
    "channel formats gpu host inject output rules",
    "diagnose evidence launcher settings store watch",
    "journal",
    "doctor inputs ledger loop notify recover snapshot",
    "outcome readings report restart slurm standby",
    "monitor remedy",
    "nodes",
    "supervise",
    "hunt",
    "cli job",
]


def find_wrong_includes(source: Path, layers: list[str]) -> Iterator[str]:
    levels = {folder: level for level, line in enumerate(layers) for folder in line.split()}
    for folder in sorted(path.name for path in source.iterdir() if path.is_dir()):
        if folder not in levels:
            yield f"src/{folder}/ is in no layer"
            continue
        for path in sorted((source / folder).rglob("*.[ch]")):
            for other, name in re.findall(r'^#include "(\w+)/(.+)"', path.read_text("utf-8"), re.MULTILINE):
                if other != folder and levels.get(other, -1) >= levels[folder]:
                    shown = path.relative_to(source).as_posix()
                    yield f"src/{shown} includes {other}/{name}, but {other}/ is not below {folder}/"


def read_uses(build: Path) -> dict[str, dict[str, list[str]]]:
    """For each .c file of src/, the files whose functions and variables it uses, with the names of those."""
    defined: dict[str, str] = {}
    wanted: dict[str, list[str]] = {}
    for unit in json.loads((build / "compile_commands.json").read_text("utf-8")):
        path = Path(unit["file"]).resolve()
        if SOURCE not in path.parents:
            continue
        name = path.relative_to(SOURCE.parent).as_posix()
        words = unit["command"].split()
        command = ["nm", "--extern-only", "--portability", words[words.index("-o") + 1]]
        for line in subprocess.check_output(command, cwd=unit["directory"], text=True).splitlines():
            symbol, kind = line.split()[:2]
            if kind == "U":
                wanted.setdefault(name, []).append(symbol)
            else:
                defined[symbol] = name
    uses: dict[str, dict[str, list[str]]] = {}
    for name, symbols in wanted.items():
        for symbol in filter(defined.__contains__, symbols):
            uses.setdefault(name, {}).setdefault(defined[symbol], []).append(symbol)
    return uses


def find_circles(uses: dict[str, dict[str, list[str]]]) -> Iterator[str]:
    """After each circle, drops its thinnest link from `uses` and looks for another."""
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        links = list(zip(circle, circle[1:]))
        lines = [f"\n  {user} uses {used}: {', '.join(uses[user][used])}" for user, used in links]
        yield "these files call each other in a circle:" + "".join(lines)
        user, used = min(links, key=lambda link: len(uses[link[0]][link[1]]))
        del uses[user][used]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    faults = [*find_wrong_includes(SOURCE, LAYERS), *find_circles(read_uses(Path(sys.argv[1])))]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
