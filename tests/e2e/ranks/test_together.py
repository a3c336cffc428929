"""Real gloo ranks, killed at awkward moments, go on from one step and end as if undisturbed."""

import os
import sys

import pytest

from support import first_steps, kept_files
from support.frameworks import job, results, resumes, supervised, undisturbed

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("together")]
STAGES = ["ddp-loop", "fsdp-loop", "ddp-files", "fsdp-folders"]
EVERY_STEP = ("--snapshot-every", "1")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("undisturbed"), job("together_job.py", *STAGES))


def torchrun(ranks, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", str(ranks)]
    return [*launcher, *job("together_job.py", *arguments)[1:]]


def check(stage, baseline, starts):
    for rank in ("rank-0", "rank-1"):
        assert first_steps(rank) == starts
        assert results(rank)[stage] == results(baseline / rank)[stage]


@pytest.mark.parametrize("stage", ["ddp-loop", "fsdp-loop"])
def test_a_loop_goes_on_from_the_last_snapshot_that_every_rank_finished(stage, baseline):
    supervised(job("together_job.py", stage), *EVERY_STEP, KILL_AT="1:saving-9")
    assert resumes() == [("exact", 8)]
    check(stage, baseline, [1, 9])


@pytest.mark.thorough
def test_under_torchrun_a_loop_outlasts_the_death_of_either_rank(baseline):
    supervised(torchrun(2, "ddp-loop"), *EVERY_STEP, KILL_AT="1:saving-9 0:step-13")
    assert resumes() == [("exact", 8), ("exact", 12)]
    check("ddp-loop", baseline, [1, 9, 13])


@pytest.mark.thorough
@pytest.mark.parametrize("last_to_save", [0, 1])
def test_a_kill_between_two_ranks_saves_puts_the_earlier_files_back(last_to_save, baseline):
    output = supervised(job("together_job.py", "ddp-files"), KILL_AT=f"{last_to_save}:saving-12")
    assert f"ckpt-rank{1 - last_to_save}.pt of step 12 was not saved by every rank" in output
    assert resumes() == [("exact", 8)]
    check("ddp-files", baseline, [1, 9])


def test_an_unfinished_distributed_checkpoint_gives_way_to_one_saved_in_the_background(baseline):
    options = ("--resume-with", "{checkpoint}")
    output = supervised(job("together_job.py", "fsdp-folders"), *options, KILL_AT="0:finishing-12")
    assert "step-12 of step 12 is a distributed checkpoint that was not finished" in output
    assert kept_files("run")["newer.step-12.aside"].is_dir()
    assert [step for _, step in resumes()] == [8]
    check("fsdp-folders", baseline, [1, 9])
    assert sorted(os.listdir("step-8")) == sorted(os.listdir(baseline / "step-8"))


@pytest.mark.thorough
def test_three_ranks_of_ddp_are_not_called_exact():
    output = supervised(torchrun(3, "ddp-loop"), *EVERY_STEP, KILL_AT="2:step-9")
    assert resumes() == [("approximate", 8)]
    assert "three or more ranks" in output
