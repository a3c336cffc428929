"""A loader goes back to its exact place, cheaply, or says that it could not. There is no supervisor here."""

import json

import pytest

from support import ROOT
from support.frameworks import job, marks, run_bare

pytestmark = [*marks("torch"), pytest.mark.unsanitized]

DRAWING = "sampler that draws as it goes"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    done = run_bare(tmp_path_factory.mktemp("job"), job("positions.py"), PYTHONPATH=str(ROOT / "python"))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_following_a_loader_changes_no_batch_and_no_random_number(reports):
    assert [kind for kind, report in reports.items() if not report["unchanged"]] == ["unseeded"]


def test_every_seeded_loader_goes_on_exactly(reports):
    inexact = {kind for kind in reports for resume in reports[kind]["resumes"] if not resume["exact"]}
    assert inexact == {"unseeded", DRAWING}


def test_doubt_is_voiced_only_where_there_is_reason(reports):
    doubted = {
        (kind, resume["used"] > 0)
        for kind in reports
        for resume in reports[kind]["resumes"]
        if resume["doubts"]
    }
    assert doubted == {("unseeded", True), (DRAWING, True), ("iterable", False), ("iterable, workers", False)}


def test_used_batches_are_loaded_again_only_where_that_helps(reports):
    last = {kind: report["resumes"][-1] for kind, report in reports.items()}
    assert (last["shuffled"]["used"], last["shuffled"]["loads"]) == (11, 1)
    assert last["workers"]["loads"] == last["persistent"]["loads"] == 1
    assert last["hidden state"]["loads"] >= 11
    assert last["unseeded"]["loads"] == 3
    assert last[DRAWING]["loads"] < 11


def test_workers_go_on_from_the_random_state_that_version_0_1_stored(tmp_path):
    """That state is a pickle, which names a function in a module that has moved since."""
    stored = ROOT / "tests" / "fixtures" / "resume-0.1" / "loader-position.pt"
    bare, resumed = (
        run_bare(tmp_path, job("released_workers.py", *arguments), PYTHONPATH=str(ROOT / "python"))
        for arguments in ([], [stored])
    )
    assert bare.stdout.startswith("["), bare.stderr
    assert resumed.stdout == bare.stdout, resumed.stderr
