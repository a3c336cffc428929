"""Each kind of state comes back as it was or is named as a doubt, in each Python."""

import json
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, trainguard
from support.probe import every_python

OPAQUE = {"hash_in_c", "compressor", "database", "c_library", "mailbox", "cached_draws", "popped_set"}


def run(python, name, *arguments):
    done = trainguard("run", "--no-snapshots", "--max-restarts", 0, "--", python, JOBS / name, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.windows
def test_state_comes_back_or_is_in_doubt():
    said = run(sys.executable, "round_trips.py")
    found = json.loads(Path("outcomes.json").read_text())
    assert found["outcomes"] == {
        name: ["in doubt" if name in OPAQUE else "same"] for name in found["outcomes"]
    }, said
    assert found["outcomes"].keys() > OPAQUE and found["sizes"]["large_and_still"] < 10_000


@pytest.mark.slow
@pytest.mark.oldest
def test_no_change_slips_past_what_a_snapshot_reuses():
    assert run(sys.executable, "changes.py") == "as expected\n"


@every_python
def test_frames_are_read_and_changed_as_this_python_lays_them_out(python):
    assert run(python, "frame_slots.py") == "as expected\n"


@pytest.mark.slow
def test_stored_snapshot_of_an_unedited_script_opens():
    said = run(sys.executable, "stored_graph.py", ROOT / "tests" / "fixtures" / "unedited-1" / "snapshot.pt")
    assert json.loads(said) == {
        "doubts": [],
        "turns": [1, 4],
        "losses": 16,
        "weights": [1, 2],
        "batches left": 7,
    }
