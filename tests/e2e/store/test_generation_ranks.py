"""A generation counts only when every rank has finished it. The ranks here are forks that take turns."""

import os
import time
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp

from support.store import Run, layer, names, state, step_in, train_to, weights

pytestmark = pytest.mark.slow


def as_rank(rank, step, action, ranks=3):
    if not (pid := os.fork()):
        try:
            layer().ffi.tg_job_join(rank, ranks)
            layer().library.set_step(max(step - 1, 0))
            train_to(step)
            action(rank, step)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def saving(action, *rounds, then_step=None):
    """Each round is a step and the ranks that get to save in it."""

    def job():
        for step, ranks in rounds:
            for rank in ranks:
                as_rank(rank, step, action)
        if then_step:
            as_rank(0, then_step, lambda rank, step: None)

    return job


def to(path, content=state):
    def save(rank, step):
        target = Path(path.format(rank=rank, step=step))
        target.parent.mkdir(exist_ok=True)
        torch.save(content(step), target)

    return save


def model_and_random(rank, step):
    if rank == 0:
        torch.save(state(step), "last.pt")
    torch.save(weights(step), f"rng_state_{rank}.pth")


ALL = (2, 0, 1)


@pytest.mark.parametrize("path", ["ckpt-rank{rank}.pt", "state_{rank}.pt", "gpu{rank}/model.pt"])
@pytest.mark.parametrize("then_step", [None, 25])
def test_a_step_that_one_rank_did_not_save_is_undone_for_all(path, then_step):
    run = Run()
    run.job(saving(to(path), (10, ALL), (20, (0, 2)), (22, (0, 2)), then_step=then_step))
    answer = run.restore()
    assert (answer.step, answer.name) == (10, path.format(rank=0))
    assert [step_in(path.format(rank=rank)) for rank in ALL] == [10] * 3
    assert "was not saved by every rank" in answer.notices


@pytest.mark.parametrize("savers", [(0,), (0, 1), (1, 2)])
def test_each_ranks_random_state_goes_with_the_checkpoint_of_rank_0(savers):
    run = Run()
    run.job(saving(model_and_random, (10, ALL), (20, savers)))
    assert run.restore().name == "last.pt"
    assert {step_in(name) for name in ("last.pt", *(f"rng_state_{rank}.pth" for rank in ALL))} == {10}


def test_a_folder_that_lacks_a_rank_is_moved_aside():
    run = Run()
    run.job(saving(to("step-{step}/shard_{rank}.pt"), (10, ALL), (20, (0, 1))))
    assert (run.restore().name, names()) == ("step-10", ["newer.step-20.aside", "step-10"])


@pytest.mark.parametrize(("path", "savers"), [("ckpt-rank{rank}.pt", (0,)), ("state_{rank}.pt", (0, 2))])
def test_a_first_generation_that_lacks_a_rank_leaves_no_rank_a_file_to_resume_from(path, savers):
    run = Run()
    run.job(saving(to(path), (10, savers)))
    assert not run.restore().exists
    assert names() == [f"incomplete.{path.format(rank=rank)}.aside" for rank in savers]


@pytest.mark.parametrize(
    ("path", "rounds"),
    [
        ("last.pt", [(10, (0,))]),
        ("epoch_0.pt", [(10, (0,))]),
        ("lora_rank8.pt", [(10, (0,))]),
        ("ckpt-rank{rank}.pt", [(10, (0,)), (20, (0,))]),
        ("ckpt-rank{rank}.pt", [(10, (0, 2)), (20, (0, 2))]),
        ("step_{step}.pt", [(10, (0,)), (20, (1,)), (30, (2,))]),
    ],
)
def test_ranks_that_never_save_are_not_waited_for(path, rounds):
    run = Run()
    run.job(saving(to(path), *rounds))
    assert run.restore().step == rounds[-1][0]


def test_ranks_that_never_save_are_not_waited_for_when_only_one_generation_is_kept():
    def job():
        saving(to("ckpt-rank{rank}.pt"), (10, (0,)), (20, (0,)))()
        train_to(20)
        run.tend()

    run = Run(keep=1)
    run.job(job)
    assert run.restore().step == 20


def test_an_epochs_number_is_no_ranks_when_all_ranks_write_one_path():
    def job():
        saving(to("epoch_0.pt"), (10, (2, 1, 0)))()
        time.sleep(2.1)  # longer than the pause between two ranks' files
        saving(to("epoch_1.pt"), (20, ALL))()

    run = Run()
    run.job(job)
    assert (run.restore().name, names()) == ("epoch_1.pt", ["epoch_0.pt", "epoch_1.pt"])


def test_a_cache_that_ranks_share_out_before_training_is_left_alone():
    def save(rank, step):
        for index in range(rank + 1):
            torch.save(weights(index), f"tokens_rank{rank}_{index}.pt")

    run = Run()
    run.job(saving(save, (0, ALL), then_step=5))
    before = names()
    assert (run.restore().notices, names()) == ("", before)


def test_ranks_whose_steps_differ_still_make_one_generation():
    run = Run()
    rounds = [(10, (0, 2)), (11, (1,)), (21, (1,)), (20, (0, 2)), (30, (0, 2))]
    run.job(saving(model_and_random, *rounds))
    assert run.restore().step == 20
    assert [step_in(name) for name in ("last.pt", "rng_state_1.pth", "rng_state_2.pth")] == [20, 21, 20]


def test_an_adapters_generation_needs_every_ranks_sidecar():
    def commit(rank, step):
        with layer().saves.generation("adapter", every_rank=True) as generation:
            if rank == 0:
                torch.save(state(step), "last.pt"), generation.keep("last.pt")
            torch.save(weights(step + rank), generation.sidecar)

    run = Run()
    run.job(saving(commit, (10, ALL), (20, (0, 1)), then_step=21))
    answer = run.restore()
    assert (answer.step, step_in("last.pt"), step_in(answer.sidecar)) == (10, 10, 10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fault", ["unfinished", "damaged", "poisoned"])
def test_a_distributed_checkpoint_that_is_saved_over_gets_its_earlier_files_back(fault):
    def job():
        dcp.save(state(train_to(10)), checkpoint_id="out", no_dist=True)
        later = state(train_to(20))
        if fault == "poisoned":
            later["model"]["a.weight"][5] = torch.nan
        if fault == "unfinished":
            dcp.FileSystemWriter.finish = lambda *arguments, **keywords: os._exit(0)
        dcp.save(later, checkpoint_id="out", no_dist=True)

    run = Run()
    run.job(job)
    if fault == "damaged":
        data = Path("out/__0_0.distcp")
        content, info = data.read_bytes(), data.stat()
        data.write_bytes(content.replace(b"\0\0\xa0A" * 99, b"\0\0\xa0B" * 99, 1))
        os.utime(data, ns=(info.st_atime_ns, info.st_mtime_ns))
    answer = run.restore()
    assert (answer.step, answer.name, answer.verified) == (10, "out", True), answer.notices
    dcp.load(loaded := state(0), checkpoint_id="out", no_dist=True)
    assert loaded["model"]["a.weight"][5] == 10
