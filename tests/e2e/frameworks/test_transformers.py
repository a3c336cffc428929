"""A Hugging Face Trainer job with no resume code goes on after a kill at any moment."""

import sys
from pathlib import Path

import pytest

from support import first_steps, status, trainguard, unedited
from support.frameworks import (
    ENVIRONMENT,
    assert_exact_where_steps_ran_twice,
    job,
    marks,
    need_gpu,
    results,
    resumes,
    supervised,
    undisturbed,
    until_notice,
)

pytestmark = marks("transformers")
STAGES = ["plain", "workers", "early-stop", "stream", "own-resume", "unknown"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("undisturbed"), job("transformers_job.py", *STAGES))


def test_trainings_go_on_from_their_checkpoints_and_end_as_if_undisturbed(baseline):
    supervised(
        job("transformers_job.py", *STAGES[:3]),
        "--no-snapshots",
        FAULTS="torn-save@7 kill@110",
        FAULTS_TEAR_AT="20000",
        KILL_AT="train-end-200",
    )
    assert first_steps(".") == [1, 5, 109]
    assert_exact_where_steps_ran_twice()
    assert results() == results(baseline)[:3]


@pytest.mark.oldest
def test_trainings_go_on_from_snapshots_whatever_the_versions_number(baseline):
    supervised(
        job("transformers_job.py", *STAGES),
        *("--snapshot-every", "1"),
        FAULTS="segfault@8:now kill@110:now abort@221:now kill@310:now kill@505:now",
    )
    assert first_steps(".") == [1, 8, 110, 221, 310, 505]
    assert [how for how, _ in resumes()] == ["exact"] * 5
    assert results() == results(baseline)


@pytest.mark.parametrize(("every", "first"), [(3, 7), pytest.param(100, 5, marks=pytest.mark.thorough)])
def test_the_base_of_a_peft_model_is_left_out_but_for_what_has_changed(every, first):
    """Without a snapshot, it goes on from the Trainer's checkpoint."""
    command = unedited.script("peft_trainer.py")
    unedited.killed(command, [8], every, "--standby", "off", "--max-restarts", 0)
    kept = Path(status()["folder"], "generations").rglob("*")
    assert max(path.stat().st_size for path in kept) < 1 << 20
    done = trainguard("resume", env={**ENVIRONMENT, "KILLS": "8"})
    assert (first_steps("."), status()["attempts"][-1]["resume"]) == ([1, first], "exact"), done.stderr
    assert unedited.result(done, ".") == unedited.bare(command)


def test_the_users_own_resume_is_followed_and_a_notice_saves_the_step(baseline, start):
    own = str(baseline / "plain" / "checkpoint-20")
    command = job("transformers_job.py", "own-resume")
    until_notice(start, command, 22, RESUME=own)
    supervised(command, RESUME=own)
    assert first_steps(".") == [21, 23]
    assert_exact_where_steps_ran_twice(some_did=False)
    assert results() == [results(baseline)[STAGES.index("own-resume")]]


@pytest.mark.thorough
def test_two_ranks_resume_together_and_end_as_if_undisturbed(tmp_path_factory, monkeypatch):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    command = [*launcher, *job("transformers_job.py", "two-ranks")[1:]]
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    for options, step in ((("--snapshot-every", "1"), 10), (("--no-snapshots",), 8)):
        monkeypatch.chdir(tmp_path_factory.mktemp("killed"))
        supervised(command, *options, FAULTS="kill@11:now")
        assert first_steps(".") == [1, step + 1]
        assert resumes() == [("exact", step)]
        assert results() == results(folder)


def test_on_a_gpu_with_mixed_precision_the_weights_are_the_same(tmp_path_factory):
    need_gpu()
    command = job("transformers_job.py", "gpu")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    supervised(command, "--snapshot-every", "1", FAULTS="kill@11")
    assert first_steps(".")[1] in (11, 12)  # a snapshot may still be on its way from the GPU
    assert resumes()[0][0] in ("exact", "confirmed")
    assert results() == results(folder)


@pytest.mark.thorough
def test_two_ranks_skip_a_finished_training_each_with_its_own_state(tmp_path_factory):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    command = [*launcher, *job("transformers_job.py", "two-ranks", "two-ranks")[1:]]
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    supervised(command, "--snapshot-every", "1", FAULTS="kill@111:now")
    assert first_steps(".") == [1, 111] and resumes() == [("exact", 30)]
    resumed, expected = results(), results(folder)
    # Both trainings use one folder, and the second's files stay in it while the first is skipped.
    assert set(resumed[0].pop("checkpoints")) >= set(expected[0].pop("checkpoints"))
    assert resumed == expected
