"""For the tests of live evidence: run a script once, and read what was made of it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from support import PROGRAM, journal, trainguard


def attempt(script, *, inside=(), restarts=0):
    """`inside` is a command that runs its arguments."""
    folder = tempfile.mkdtemp(dir=".")
    Path(folder + ".py").write_text(script)
    command = [PROGRAM, "run", "--dir", folder, "--max-restarts", str(restarts), "--", sys.executable]
    done = subprocess.run(
        [*inside, *command, folder + ".py"], capture_output=True, text=True, timeout=300, check=False
    )
    verdict = json.loads(trainguard("explain", "--json", folder).stdout)
    print(done.stderr[-3000:], json.dumps(verdict, indent=1))
    return SimpleNamespace(
        done=done,
        cause=verdict["cause"],
        confidence=verdict["confidence"],
        evidence="\n".join(item["text"] for item in verdict["evidence"]),
        outcome=journal("outcome", folder)[-1],
    )
