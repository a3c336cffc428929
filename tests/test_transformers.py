"""A Hugging Face Trainer job with no resume code goes on after a kill at any moment."""

import pytest

from frameworks import job, marks, need_gpu, results, resumes, supervised, undisturbed
from support import first_steps

pytestmark = marks("transformers")
STAGES = ["plain", "workers", "early-stop"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("undisturbed"), job("transformers_job.py", *STAGES))


def test_three_trainings_killed_at_every_kind_of_moment_end_as_if_undisturbed(baseline):
    supervised(
        job("transformers_job.py", *STAGES),
        FAULTS="torn-save@7 segfault@13 kill@110 abort@220",
        FAULTS_TEAR_AT="20000",
        KILL_AT="saved-12 train-end-0 after-training",
    )
    assert first_steps(".") == [1, 5, 9, 13, 101, 109, 219]
    assert [how for how, _ in resumes()] == ["exact"] * 7
    assert results() == results(baseline)


def test_the_users_own_resume_is_followed_and_then_overtaken(baseline):
    own = baseline / "plain" / "checkpoint-20"
    supervised(job("transformers_job.py", "own-resume"), FAULTS="kill@26", RESUME=str(own))
    assert first_steps(".") == [21, 25]
    assert results()[0]["output"][0] == 32


def test_on_a_gpu_with_mixed_precision_the_weights_are_the_same(tmp_path_factory):
    need_gpu()
    command = job("transformers_job.py", "gpu")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    output = supervised(command, FAULTS="kill@10")
    assert first_steps(".") == [1, 9]
    assert "GPU kernels" in output
    assert results() == results(folder)


def test_an_unknown_version_is_resumed_with_a_warning():
    python, script, *arguments = job("transformers_job.py", "plain")
    # Importing processing_utils replaces the package's module, so the version is set after that.
    code = "import runpy, sys, transformers.processing_utils; "
    code += "sys.modules['transformers'].__version__ = '99.0'; "
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    output = supervised([python, "-c", code, *arguments], FAULTS="kill@14")
    assert "has not been tested with" in output
    ((resume, step),) = resumes()
    assert (resume, first_steps(".")) == ("approximate", [1, step + 1])
