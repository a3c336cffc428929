"""Where the built program is, and how to call it."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TG_BUILD", ROOT / "build" / "dev")).resolve()
PROGRAM = str(BUILD / "bin" / "trainguard")


def trainguard(*arguments, env=None, timeout=300, **options):
    """Run to the end. `env` adds to the environment."""
    options = {"capture_output": True, "text": True, **options}
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **(env or {})}, timeout=timeout, check=False, **options)


def status(*run):
    return json.loads(trainguard("status", "--json", *run).stdout)
