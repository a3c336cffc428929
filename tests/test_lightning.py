"""A Lightning job with no resume code goes on after a kill at any moment."""

from pathlib import Path

import pytest

from frameworks import files, job, marks, need_gpu, results, resumes, supervised, undisturbed
from support import first_steps

pytestmark = marks("lightning")
STAGES = ["plain", "mid-epoch", "workers", "weights-only", "tuned"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return undisturbed(
        tmp_path_factory.mktemp("undisturbed"), job("lightning_job.py", "lightning.pytorch", *STAGES)
    )


def metrics(folder):
    return [path.read_text() for path in sorted(Path(folder).glob("logs/*/*/metrics.csv"))]


def test_five_fits_killed_at_every_kind_of_moment_end_as_if_undisturbed(baseline):
    supervised(
        job("lightning_job.py", "lightning.pytorch", *STAGES),
        FAULTS="segfault@2 torn-save@11 kill@110 abort@210 kill@308 kill@408",
        FAULTS_TEAR_AT="40000",
        KILL_AT="saved-18 train-end-0 after-training",
    )
    assert first_steps(".") == [1, 1, 7, 13, 101, 110, 209, 307, 407]
    assert [how for how, _ in resumes()[1:]] == ["exact"] * 8
    assert results() == results(baseline)
    assert files("logs") == files(baseline / "logs")
    assert metrics(".") == metrics(baseline)


def test_the_other_package_name_resumes_too(baseline):
    pytest.importorskip("pytorch_lightning")
    supervised(job("lightning_job.py", "pytorch_lightning", "plain"), FAULTS="kill@14")
    assert first_steps(".") == [1, 13]
    assert resumes() == [("exact", 12)]
    assert results() == results(baseline)[:1]


def test_the_users_own_resume_is_followed_and_then_overtaken(baseline):
    own = baseline / results(baseline)[0]["best"]
    supervised(job("lightning_job.py", "lightning.pytorch", "own-resume"), FAULTS="kill@32", RESUME=str(own))
    assert first_steps(".") == [25, 31]
    assert results()[0]["steps"] == 42
    assert own.exists()


def test_persistent_workers_are_not_called_exact():
    output = supervised(job("lightning_job.py", "lightning.pytorch", "persistent"), FAULTS="kill@14")
    assert first_steps(".") == [1, 13]
    assert resumes() == [("approximate", 12)]
    assert "persistent loader workers" in output


def test_two_ranks_resume_together_and_are_not_called_exact():
    output = supervised(job("lightning_job.py", "lightning.pytorch", "two-ranks"), FAULTS="kill@14")
    assert first_steps(".") == [1, 13]
    assert resumes() == [("approximate", 12)]
    assert "several ranks" in output
    assert results()[0]["steps"] == 24
    assert len(metrics(".")) == 1


def test_on_a_gpu_with_mixed_precision_the_weights_are_the_same(tmp_path_factory):
    need_gpu()
    command = job("lightning_job.py", "lightning.pytorch", "gpu")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    output = supervised(command, FAULTS="kill@14")
    assert first_steps(".") == [1, 13]
    assert "GPU kernels" in output
    assert results() == results(folder)
