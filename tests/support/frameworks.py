"""What the tests of the framework adapters share."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import EXAMPLES, ROOT, status, trainguard, wait_until

JOBS = ROOT / "tests" / "jobs"
SEARCH_PATH = filter(None, [str(EXAMPLES), str(JOBS), os.environ.get("PYTHONPATH")])
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(SEARCH_PATH), "OMP_NUM_THREADS": "1"}


def marks(package):
    missing = pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")
    return [pytest.mark.slow, pytest.mark.xdist_group(package), missing]


def need_gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU, and a PyTorch built for it")


def job(script, *arguments):
    return [sys.executable, JOBS / script, *arguments]


def run_bare(folder, command, **variables):
    variables = {**os.environ, **ENVIRONMENT, **variables}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)


def undisturbed(folder, command, **variables):
    """Without trainguard."""
    done = run_bare(folder, command, **variables)
    assert done.returncode == 0, done.stderr
    return folder


def supervised(command, *options, expect=0, **variables):
    done = trainguard(
        "run",
        "--dir",
        "run",
        "--standby",
        "off",
        *options,
        "--",
        *command,
        env={**ENVIRONMENT, **variables},
        timeout=1500,
    )
    assert (done.returncode == 0) == (expect == 0), done.stderr
    assert "goes on without that" not in done.stderr, done.stderr
    return done.stderr


def until_notice(start, command, step, to_all=False, **variables):
    """Run with no snapshot due, up to a SIGTERM during `step`. Then `supervised` goes on with the run."""
    # In a file that stays, since a resume with other variables is approximate.
    Path("notice.json").write_text(json.dumps({"step": step, "to_all": to_all}))
    variables = {**ENVIRONMENT, **variables}
    with open("first-leg.log", "w+") as log:
        options = ("--dir", "run", "--standby", "off", "--snapshot-every", "1000")
        run = start("run", *options, "--", *command, env=variables, stdout=log, stderr=log)
        wait_until(lambda: Path("awaits-notice").exists() or run.poll() is not None, 1500)
        run.terminate()
        run.wait(1500)
    assert status("run")["state"] == "interrupted", Path("first-leg.log").read_text()


def results(folder="."):
    return json.loads(Path(folder, "results.json").read_text())


def resumes():
    """How each attempt after the first resumed, and from which step."""
    return [(attempt["resume"], attempt["resumed_from_step"]) for attempt in status("run")["attempts"][1:]]


def assert_exact_where_steps_ran_twice(some_did=True):
    """The other resumes have no doubts. After a notice, a job may or may not get past its snapshot."""
    attempts = status("run")["attempts"]
    repeated = [
        max(0, one["last_step"] - then["resumed_from_step"]) for one, then in zip(attempts, attempts[1:])
    ]
    expected = [("exact" if count else "confirmed", count) for count in repeated]
    assert [(each["resume"], each["compared_steps"]) for each in attempts[1:]] == expected, attempts
    assert any(repeated) or not some_did


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in paths)
