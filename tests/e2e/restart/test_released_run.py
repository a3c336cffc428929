"""A whole run folder that release 0.1 left behind, with snapshots, is resumed by this build.

The fixture is a working folder as it was after a kill of the supervisor. Its journal and its records name it
/srv, and its PATH starts with /srv/bin, so the test shows it there in a mount namespace of its own.
"""

import shutil
import sys
from pathlib import Path

import pytest

from support import PROGRAM, ROOT, call, endings, status, steps_by_attempt
from support.namespaces import unshare

pytestmark = pytest.mark.slow
FIXTURE = ROOT / "tests" / "fixtures" / "run-0.1"


def saved_weights(folder):
    import torch

    states = {path.name: torch.load(path) for path in Path(folder, "out").iterdir()}
    return {
        name: torch.cat([part.flatten() for part in state.values()]).tolist()
        for name, state in states.items()
    }


def test_a_run_of_release_0_1_goes_on_from_its_snapshot_and_ends_as_if_undisturbed(tmp_path, monkeypatch):
    Path("undisturbed").mkdir()
    monkeypatch.chdir("undisturbed")
    bare = call(sys.executable, FIXTURE / "train.py", env={"PYTHONPATH": str(ROOT / "python")})

    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "released"))
    Path("bin").mkdir()
    Path("bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    Path("bin/python").chmod(0o755)
    done = call(*unshare(), "sh", "-c", 'mount --bind . /srv && exec "$0" resume /srv/run', PROGRAM)

    assert "goes on without" not in done.stderr, done.stderr
    assert steps_by_attempt(".")[-1] == list(range(10, 17)), done.stderr
    run = status("run")
    assert (run["state"], run["attempts"][2]["resumed_from_step"]) == ("finished", 9)
    assert endings("run")[::2] == ["crash", "finished"]
    # The first nine steps were computed on another processor, which may round otherwise.
    assert list(map(float, done.stdout.split())) == pytest.approx(
        list(map(float, bare.stdout.split())), abs=1e-5
    )
    expected = saved_weights(tmp_path / "undisturbed")
    assert len(expected) == 5
    assert saved_weights(".") == {
        name: pytest.approx(weights, abs=1e-5) for name, weights in expected.items()
    }
