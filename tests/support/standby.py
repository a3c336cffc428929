"""A job that shows how it was started, and a library for it that a standby may preload."""

import json
import sys
import textwrap
from pathlib import Path

from support import status, trainguard

# Stands in for a library that may be preloaded, and does on import all that makes that hard.
LIBRARY = """
import os, random, time
import einops.part
saw = os.environ.get("BEFORE"), os.environ.get("AFTER")
os.environ["ITS_OWN"] = "set"
drawn = random.random() if os.environ.get("DRAW") else None
with open("importer.pid", "w") as file:
    file.write(str(os.getpid()))
with open("imports.log", "a") as log:
    print("standby" if "TRAINGUARD_CHANNEL" not in os.environ else "attempt", file=log)
if os.environ.get("STALL") and "TRAINGUARD_CHANNEL" not in os.environ:
    open("die", "w").close()
    time.sleep(60)
    raise ImportError
"""

# Its first attempt steps, and dies when told to. Each attempt prints what it can observe.
JOB = """
import json, os, random, sys, time
from trainguard._core import job
attempt = int(os.environ["TRAINGUARD_ATTEMPT"])
seen = {"before": ["einops" in sys.modules, os.environ.get("ITS_OWN"), os.environ.get("BEFORE")]}
os.environ["BEFORE"] = "same"
print("top", attempt, file=sys.stderr, flush=True)
%s
import einops
os.environ["AFTER"] = "late"
seen.update(saw=einops.saw, drawn=einops.drawn, own=os.environ["ITS_OWN"], part=einops.part.value,
            lazy=hasattr(einops, "lazy"), argv=sys.argv, path=sys.path, main=__name__,
            variables=sorted(os.environ), next=os.environ.get("DRAW") and random.random())
import einops.lazy
print(json.dumps(seen), flush=True)
job.step()
while attempt == 1:
    time.sleep(0.05)
    if os.path.exists("die"):
        os.kill(os.getpid(), 137 if os.name == "nt" else 9)
"""


def make_job(start, monkeypatch):
    """Return a function that starts the job, with more lines before its import."""
    library = Path("site-packages", "einops")
    library.mkdir(parents=True)
    (library / "__init__.py").write_text(LIBRARY)
    (library / "part.py").write_text("value = 1")
    (library / "lazy.py").write_text("import einops.lazier")
    (library / "lazier.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(library.parent.resolve()))

    def begin(before_import="", options=("--standby", "on"), command=(sys.executable, "job.py")):
        Path("job.py").write_text(JOB % textwrap.dedent(before_import))
        with open("out.log", "w") as output:
            return start("run", *options, "--", *command, stdout=output)

    return begin


def standby_is_ready():
    result = trainguard("status", "--json")
    return result.returncode == 0 and any(
        one["standby_ready"] for one in json.loads(result.stdout)["attempts"]
    )


def finish(supervisor):
    """Let the first attempt die. Returns what each attempt saw, and whether the second was warm."""
    Path("die").touch()
    assert supervisor.wait(120) == 0
    first, second = map(json.loads, Path("out.log").read_text().splitlines())
    return first, second, status()["attempts"][1]["warm"]


def importers():
    return Path("imports.log").read_text().split()
