"""Writes the samples of each file in rules/ as one log."""

import sys
from pathlib import Path

for path in (Path(__file__).resolve().parents[2] / "rules").glob("*.rules"):
    lines = [line[8:] for line in path.read_text().splitlines(keepends=True) if line.startswith("sample ")]
    Path(sys.argv[1], path.stem).write_text("".join(lines))
Path(sys.argv[1], "wide").write_text("\x1b[31m[rank1]: KeyError: 'x'\x1b[0m\r\n", encoding="utf-16")
