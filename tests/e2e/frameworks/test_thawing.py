"""A training that gives its optimizer more weights as it goes is resumed, and skipped once it is over."""

import os

import pytest

from support import ROOT, first_steps
from support.frameworks import ENVIRONMENT, marks
from support.unedited import bare, killed, result, resumes, script

thorough, oldest = pytest.mark.thorough, pytest.mark.oldest


@pytest.mark.parametrize(
    ("way", "every", "firsts"),
    [
        pytest.param("run", 2, [1, 7, 11, 99], marks=[*marks("torch"), oldest]),
        pytest.param("trainer", 2, [1, 7, 11, 99], marks=marks("transformers")),
        pytest.param("lightning", 2, [1, 7, 11, 99], marks=marks("lightning")),
        pytest.param("trainer", 100, [1, 6, 11, 99], marks=[*marks("transformers"), thorough]),
        pytest.param("lightning", 100, [1, 5, 9, 99], marks=[*marks("lightning"), thorough]),
        pytest.param("finetuning", 2, [1, 7, 11, 99], marks=[*marks("lightning"), thorough]),
    ],
)
def test_it_ends_as_if_undisturbed(way, every, firsts):
    """Without a snapshot, it goes on from the framework's checkpoint."""
    command = script("thawing.py", way)
    done = killed(command, [7, 11, 99], every)
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == firsts
    assert [how for how, _ in resumes()][:2] == ["exact"] * 2, done.stderr
    path = os.pathsep.join([str(ROOT / "python"), ENVIRONMENT["PYTHONPATH"]])
    assert result(done, ".") == bare(command, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="1")
