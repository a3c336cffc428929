"""`--checkpoint`: generations of a program whose saves we cannot see. The test itself is that program."""

import itertools
import os
import time
from pathlib import Path

import pytest
import torch

from support.store import Run, die, names, optimizer, serialized, state, step_in, train_to, weights

_ticks = itertools.count()


def write(path, content, seconds_ago=0):
    """The file system's clock is too coarse to order a test's writes."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content)
    moment = time.time_ns() - int(seconds_ago * 1e9) + next(_ticks)
    os.utime(path, ns=(moment, moment))


def opaque(step):
    return b"some program's own format, step %06d;" % step * 100


def started(*patterns, **options):
    run = Run(*patterns, **options)
    run.attempt = 1
    return run


def test_files_from_before_the_run_are_of_attempt_0():
    for step in range(1, 30):
        write(f"step_{step}.pt", serialized(state(step)), seconds_ago=100 - step)
    run = Run("step_*.pt")
    answer = run.restore()
    assert (answer.name, answer.attempt, answer.verified, answer.notices) == ("step_29.pt", 0, True, "")
    run.attempt = 1
    for _ in range(3):
        assert run.tend().serial == answer.serial
    assert [step_in(path) for path in run.held()] == [27, 28, 29]


def test_a_file_is_taken_only_once_it_is_closed():
    run = started("sync")
    with open("sync", "wb", buffering=0) as file:
        file.write(opaque(1))
        stamp = run.tend("stamp").stamp
        assert not run.tend().exists
    assert run.tend("stamp").stamp != stamp
    answer = run.tend()
    assert (answer.name, answer.verified, answer.attempt) == ("sync", False, 1)
    assert [(path.read_bytes(), path.stat().st_nlink) for path in run.held()] == [(opaque(1), 1)]


def test_a_file_that_the_death_cut_short_is_not_taken():
    run = started("sync")
    write("sync", opaque(1))
    run.tend()
    write("sync", opaque(2)[:1000])
    answer = run.restore()
    assert "sync may be cut short" in answer.notices
    assert Path("sync").read_bytes() == opaque(1)
    assert Path("doubtful.sync.aside").read_bytes() == opaque(2)[:1000]
    run.attempt = 2
    assert run.tend().serial == answer.serial


def test_a_whole_file_that_was_closed_just_before_the_death_is_taken():
    run = started("sync")
    write("sync", opaque(1))
    run.tend()
    write("sync", opaque(2))
    assert run.restore().notices == ""
    assert (names(), Path("sync").read_bytes()) == (["sync"], opaque(2))


def test_a_first_file_of_unknown_wholeness_is_taken_with_a_warning():
    run = started("sync")
    write("sync", opaque(1))
    answer = run.restore()
    assert (answer.name, answer.verified) == ("sync", False)
    assert "cannot tell whether it is whole" in answer.notices


@pytest.mark.parametrize("tended", [True, False])
def test_dlibs_two_names_are_one_series(tended):
    run = started("sync*")
    for step, name in enumerate(["sync", "sync_", "sync", "sync_"]):
        write(name, opaque(step))
        assert not tended or run.tend().name == name
    write("sync", opaque(4)[:500])
    assert run.restore().name == "sync_"
    assert Path("sync_").read_bytes() == opaque(3)
    assert not Path("sync").exists()


def test_a_folder_is_handed_over_whole_and_never_with_mixed_steps():
    run = started("out")
    for step in (1, 2):
        write("out/model.pt", serialized(weights(step)))
        write("out/optim.pt", serialized(optimizer(step)))
        write("out/train.log", b"step %d" % step)
        run.tend()
    write("out/model.pt", serialized(weights(3)))
    assert run.restore().name == "out"
    assert [step_in("out/model.pt"), step_in("out/optim.pt")] == [2, 2]
    assert Path("out/train.log").read_bytes() == b"step 2"


def test_a_wildcard_names_a_series_of_folders():
    run = started("out-*")
    for step in (1, 2):
        write(f"out-{step}/weights.bin", opaque(step))
        write(f"out-{step}/progress.json", b"%d" % step)
        run.tend()
    write("out-3/weights.bin", opaque(3))
    assert run.restore().name == "out-2"
    assert sorted(path.name for path in Path().glob("out-*")) == ["out-1", "out-2"]


def test_a_file_written_by_other_means_joins_the_save_beside_it():
    run = Run("out")
    os.mkdir("out")

    def job():
        for step in (10, 20, 30):
            torch.save(state(train_to(step)), "out/model.pt")
            if step == 30:
                die()
            write("out/progress.json", b"%d" % step)
            train_to(step + 5)
            run.tend()

    run.job(job)
    answer = run.restore()
    assert (answer.name, answer.step, step_in("out/model.pt")) == ("out", 20, 20)
    assert Path("out/progress.json").read_text() == "20"


def test_a_pattern_that_matches_nothing_gives_no_resume_point():
    run = Run("missing/*.pt")
    run.job(lambda: torch.save(state(train_to(1)), "last.pt"))
    assert not run.restore().exists
