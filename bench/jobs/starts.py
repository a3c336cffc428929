"""Time `python -c pass` in this job's environment and in the one outside it, in turns.

Usage: starts.py ROUNDS OUTSIDE.json. Prints the seconds of each start, as JSON.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

environments = {"outside": json.loads(Path(sys.argv[2]).read_text()), "inside": dict(os.environ)}
if "TRAINGUARD_CHANNEL" in os.environ:
    # As when the folder is read-only, and the job's Python is not the one that installed it.
    layer, *others = os.environ["PYTHONPATH"].split(os.pathsep)
    copy = shutil.copytree(layer, os.path.abspath("layer"), ignore=shutil.ignore_patterns("__pycache__"))
    path = os.pathsep.join([copy, *others])
    environments["no bytecode"] = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}

seconds = {name: [] for name in environments}
for _ in range(int(sys.argv[1])):
    for name, environment in environments.items():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=environment, check=True)
        seconds[name].append(time.perf_counter() - start)
print(json.dumps(seconds))
