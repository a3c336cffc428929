"""Under a framework, what a script keeps in its objects' attributes comes back, or the resume says not."""

from pathlib import Path

import pytest

from support import first_steps
from support.frameworks import marks
from support.unedited import bare, killed, result, resumes, script

thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    ("way", "every", "firsts"),
    [
        pytest.param("trainer", 2, [1, 7, 11, 99], marks=marks("transformers")),
        pytest.param("lightning", 2, [1, 7, 11, 99], marks=marks("lightning")),
        pytest.param("trainer", 100, [1, 6, 11, 99], marks=[*marks("transformers"), thorough]),
        pytest.param("lightning", 100, [1, 5, 9, 99], marks=[*marks("lightning"), thorough]),
    ],
)
def test_it_ends_as_if_undisturbed(way, every, firsts):
    """Without a snapshot, it goes on from the framework's checkpoint. The last attempt skips the training."""
    command = script("habits.py", way)
    done = killed(command, [7, 11, 99], every)
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == firsts
    assert [how for how, _ in resumes()][:2] == ["exact"] * 2, done.stderr
    assert result(done, ".") == bare(command)
    assert not [path for path in Path().rglob("*.pt") if b"hf_later_secret" in path.read_bytes()]


@pytest.mark.parametrize(
    ("way", "habit", "doubt"),
    [
        pytest.param("trainer", "network", "`Own.habits.late` had changed", marks=marks("transformers")),
        pytest.param("lightning", "file", "`Model._habits.file` had changed", marks=marks("lightning")),
        pytest.param(
            "lightning", "iterator", "`Model._habits.supply`", marks=[*marks("lightning"), thorough]
        ),
        pytest.param("lightning", "used up", "raised IndexError", marks=[*marks("lightning"), thorough]),
    ],
)
def test_what_cannot_come_back_is_named_and_the_job_goes_on(way, habit, doubt):
    done = killed(script("habits.py", way, habit), [7], 2)
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == [1, 7]
    [(how, detail)] = resumes()
    assert how == "approximate"
    assert doubt in detail
