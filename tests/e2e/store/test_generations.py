"""Which generation a job resumes from, what is put back for it, and what the store keeps."""

import io
import os
import shutil
import tempfile
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
import torch

from support import ROOT
from support.checkpoint_files import flip, verify
from support.store import (
    Raises,
    Run,
    die,
    layer,
    names,
    optimizer,
    serialized,
    state,
    step_in,
    train_to,
    weights,
)


def by_path(content, path):
    torch.save(content, path)


def by_open_file(content, path):
    with open(path, "wb") as file:
        torch.save(content, file)


def by_buffer(content, path):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    Path("notes.txt").write_text("a file that is not the checkpoint")
    Path(path).write_bytes(buffer.getvalue())


def by_buffer_into_a_file_opened_first(content, path):
    with open(path, "wb") as file:
        buffer = io.BytesIO()
        torch.save(content, buffer)
        file.write(buffer.getvalue())


def by_rename(content, path):
    torch.save(content, f"{path}.tmp")
    os.replace(f"{path}.tmp", path)


def by_temporary_file(content, path):
    descriptor, name = tempfile.mkstemp(dir=".")
    with os.fdopen(descriptor, "wb") as file:
        torch.save(content, file)
    shutil.move(name, path)


def by_buffer_and_rename(content, path):
    by_buffer(content, f"{path}.part")
    Path(f"{path}.part").replace(path)


def by_rotation(content, path):
    if os.path.exists(path):
        os.replace(path, f"{path}.bak")
    torch.save(content, path)


ROUTES = [by_path, by_open_file, by_buffer, by_buffer_into_a_file_opened_first]
ROUTES += [by_rename, by_temporary_file, by_buffer_and_rename, by_rotation]


def rot(path, offset=None):
    """Damage that leaves the file's time as it was."""
    before = os.stat(path)
    flip(path, before.st_size // 3 if offset is None else offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def poisoned(step):
    content = state(step)
    content["model"]["b.weight"][3] = float("nan")
    return content


def saving(*steps, route=by_path, path="last.pt", content=state):
    def job():
        for step in steps:
            route(content(train_to(step)), path.format(step))

    return job


@pytest.mark.parametrize("route", ROUTES)
def test_a_death_in_the_next_save_resumes_from_the_last_one(route):
    def job():
        saving(10, 20, route=route)()
        route([state(train_to(30)), Raises(die)], "last.pt")

    run = Run()
    run.job(job)
    answer = run.restore()
    assert (answer.name, answer.step, answer.verified, answer.attempt) == ("last.pt", 20, True, 1)
    assert step_in("last.pt") == 20


@pytest.mark.parametrize("route", ROUTES)
def test_a_damaged_file_is_moved_aside_for_the_one_before(route):
    run = Run()
    run.job(saving(10, 20, route=route))
    for path in (
        "last.pt",
        *(path for path in run.held() if step_in(path) == 20 and path.stat().st_nlink == 1),
    ):
        rot(path)
    damaged = Path("last.pt").read_bytes()
    answer = run.restore()
    assert (answer.step, step_in("last.pt")) == (10, 10)
    assert (
        "last.pt of step 10, which is not the newest checkpoint: last.pt of step 20 is damaged"
        in answer.notices
    )
    assert Path("damaged.last.pt.aside").read_bytes() == damaged
    again = run.restore()
    assert (again.serial, again.notices) == (answer.serial, "")


def test_a_buffer_that_is_half_written_over_the_last_save_loses_nothing():
    def job():
        saving(10, 20, route=by_buffer)()
        content = serialized(state(train_to(30)))
        with open("last.pt", "wb", buffering=0) as file:
            file.write(content[:5000])
            die()

    run = Run()
    run.job(job)
    assert (run.restore().step, step_in("last.pt")) == (20, 20)
    assert names() == ["damaged.last.pt.aside", "last.pt", "notes.txt"]


@pytest.mark.parametrize("damage", ["copy", "file"])
def test_of_a_file_and_its_copy_the_whole_one_serves(damage):
    run = Run()
    run.job(saving(10, route=by_open_file))
    run.tend()
    rot(run.held()[0] if damage == "copy" else "last.pt")
    assert run.restore().step == 10
    assert verify("last.pt")["state"] == "whole"


def test_a_write_in_place_by_the_job_does_not_reach_the_linked_generation():
    def job():
        saving(10)()
        assert os.stat("last.pt").st_nlink == 2
        with open("last.pt", "r+b") as file:
            file.truncate(100)

    run = Run()
    run.job(job)
    assert (run.restore().step, step_in("last.pt")) == (10, 10)


def test_a_write_in_place_by_another_program_is_not_taken_for_the_save():
    run = Run()
    run.job(saving(10, 20))
    Path("last.pt").write_bytes(serialized(state(99, size=10)))
    answer = run.restore()
    assert (answer.step, step_in("last.pt"), step_in("newer.last.pt.aside")) == (10, 10, 99)
    assert "step 20 was overwritten" in answer.notices


@pytest.mark.parametrize("route", [by_path, by_open_file])
def test_a_file_that_the_job_deleted_comes_back(route):
    def job():
        os.mkdir("out")
        saving(10, route=route, path="out/last.pt")()
        shutil.rmtree("out")

    run = Run()
    run.job(job)
    assert (run.restore().name, step_in("out/last.pt")) == ("out/last.pt", 10)


def test_a_restore_goes_through_a_symbolic_link():
    os.mkdir("elsewhere")
    os.symlink("elsewhere/real.pt", "last.pt")
    run = Run()
    run.job(saving(10, 20))
    rot("last.pt")
    assert (run.restore().name, step_in("elsewhere/real.pt")) == ("last.pt", 10)
    assert os.readlink("last.pt") == "elsewhere/real.pt"


def test_new_nans_poison_a_generation_and_its_series_is_cleared():
    def job():
        saving(10, 20, path="step_{}.pt")()
        saving(30, 40, 50, 60, 70, path="step_{}.pt", content=poisoned)()

    run = Run()
    run.job(job)
    answer = run.tend()
    assert (answer.step, answer.notices.count("has new NaNs")) == (20, 1)
    assert run.tend().notices == ""
    answer = run.restore()
    assert (answer.name, answer.step) == ("step_20.pt", 20)
    assert "5 are passed over" in answer.notices
    assert "b.weight" in answer.notices
    assert sorted(path.name for path in Path().glob("step_*")) == ["step_10.pt", "step_20.pt"]
    assert step_in("poisoned.step_70.pt.aside") == 70


def test_infinities_and_nans_that_were_always_there_poison_nothing():
    def content(step):
        return {**poisoned(step), "mask": torch.full((4,), float("-inf") if step > 10 else 0.0)}

    run = Run()
    run.job(saving(10, 20, 30, content=content))
    answer = run.restore()
    assert (answer.step, answer.notices) == (30, "")


def pair(first, second, stop_after_first_at=None, folder="."):
    def job():
        for step in (10, 20, 30):
            os.makedirs(folder.format(step), exist_ok=True)
            for name, content in (first, second):
                torch.save(content(train_to(step)), Path(folder.format(step), name))
                if step == stop_after_first_at:
                    die()

    return job


MODEL, OPTIMIZER = ("model.pt", weights), ("optim.pt", optimizer)


@pytest.mark.parametrize(
    "files", [(MODEL, OPTIMIZER), (OPTIMIZER, MODEL), (("rank0.pt", state), ("rank1.pt", state))]
)
@pytest.mark.parametrize("step", [20, 30])
def test_a_crash_between_two_files_does_not_mix_steps(files, step):
    run = Run()
    run.job(pair(*files, stop_after_first_at=step))
    answer = run.restore()
    assert [answer.step, *(step_in(name) for name, _ in files)] == [step - 10] * 3
    assert f"has no {files[1][0]} to go with it" in answer.notices
    assert step_in(f"newer.{files[0][0]}.aside") == step


def test_the_files_of_a_background_save_stay_together_while_steps_go_on():
    def job():
        with ThreadPoolExecutor(1) as saver:
            for step in (10, 20, 30):
                train_to(step)
                first = saver.submit(
                    torch.save, Pausing(step, saving := Event(), stepped := Event()), "model.pt"
                )
                second = (
                    saver.submit(die) if step == 30 else saver.submit(torch.save, optimizer(step), "optim.pt")
                )
                saving.wait()
                train_to(step + 3)
                stepped.set()
                first.result(), second.result()

    class Pausing:
        def __init__(self, *arguments):
            self.step, self.saving, self.stepped = arguments

        def __reduce__(self):
            self.saving.set()
            self.stepped.wait()
            return OrderedDict, (), None, None, iter(weights(self.step).items())

    run = Run()
    run.job(job)
    assert [run.restore().step, step_in("model.pt"), step_in("optim.pt")] == [20] * 3


def test_ranks_that_all_write_the_same_files_make_one_generation():
    def by_two_ranks(content, path):
        if not (rank := os.fork()):
            torch.save(content, path)
            os._exit(0)
        os.waitpid(rank, 0)
        torch.save(content, path)

    def job():
        for step in (10, 20):
            by_two_ranks(weights(train_to(step)), "model.pt")
            by_two_ranks(optimizer(step), "optim.pt")
        by_two_ranks(weights(train_to(30)), "model.pt")

    run = Run()
    run.job(job)
    assert [run.restore().step, step_in("model.pt"), step_in("optim.pt")] == [20] * 3


def test_quick_saves_of_weights_under_new_names_are_not_taken_for_a_cache():
    run = Run()
    run.job(saving(*range(1, 61), path="model_{}.pt", content=weights))
    assert run.restore().name == "model_60.pt"


def test_a_backlog_of_saves_does_not_hide_an_adapters_generation():
    def job():
        with layer().saves.generation("framework") as generation:
            saving(10)()
            generation.keep("last.pt")
        saving(11, 12, 13, 14, 15)()

    run = Run()
    run.job(job)
    assert run.tend().step == 10


def test_a_failed_save_that_the_job_ignores_does_not_mix_steps():
    def job():
        pair(OPTIMIZER, MODEL)()
        torch.save(optimizer(train_to(40)), "optim.pt")
        with pytest.raises(ZeroDivisionError):
            torch.save(Raises(lambda: 1 / 0), "model.pt")
        train_to(45)

    run = Run()
    run.job(job)
    assert [run.restore().step, step_in("model.pt"), step_in("optim.pt")] == [30] * 3


@pytest.mark.parametrize("extra", [("best.pt", weights), ("best.pt", state), ("epoch_3.pt", state)])
def test_last_is_used_when_only_the_extra_file_after_it_died(extra):
    run = Run()
    run.job(pair(("last.pt", state), extra, stop_after_first_at=30))
    answer = run.restore()
    assert (answer.name, answer.step, answer.notices) == ("last.pt", 30, "")
    assert step_in(extra[0]) == 20


def test_a_damaged_best_is_replaced_and_costs_no_step():
    run = Run()
    run.job(pair(("last.pt", state), ("best.pt", weights)))
    rot("best.pt")
    assert (run.restore().step, step_in("best.pt")) == (30, 20)
    assert "damaged.best.pt.aside" in names()


@pytest.mark.parametrize("later", [("best.pt", weights), ("best.pt", state), ("export.pt", weights)])
def test_a_later_file_that_cannot_resume_does_not_displace_last(later):
    def job():
        saving(10, 20)()
        saving(25, 26, 27, 28, 29, path=later[0], content=later[1])()

    run = Run()
    run.job(job)
    run.tend()
    answer = run.restore()
    assert (answer.name, answer.step, answer.notices, step_in(later[0])) == ("last.pt", 20, "", 29)


def test_a_save_before_any_step_does_not_displace_a_trained_one():
    run = Run()
    run.job(saving(10))
    run.restore()
    run.job(lambda: torch.save(state(0), "last.pt"))
    answer = run.restore()
    assert (answer.attempt, step_in("last.pt")) == (1, 10)


def test_data_that_was_cached_before_training_is_no_checkpoint():
    def job():
        torch.save({"x": torch.ones(3), "y": torch.ones(3)}, "features.pt")
        torch.save(weights(0), "initial_model.pt")
        train_to(5)

    run = Run()
    run.job(job)
    assert not run.restore().exists


def test_a_job_that_shows_no_steps_has_generations_too():
    def job():
        for epoch in (1, 2, 3):
            torch.save(weights(epoch), f"model_{epoch}.pt")

    run = Run()
    run.job(job)
    rot("model_3.pt")
    assert run.restore().name == "model_2.pt"


def test_a_folder_of_files_is_one_checkpoint_and_a_partial_one_moves_aside():
    run = Run()
    run.job(pair(MODEL, OPTIMIZER, stop_after_first_at=30, folder="step_{}"))
    answer = run.restore()
    assert (answer.name, answer.verified) == ("step_20", True)
    assert names() == ["newer.step_30.aside", "step_10", "step_20"]


def test_a_folder_that_is_renamed_into_place_is_followed():
    def job():
        os.mkdir("staging")
        train_to(10)
        for name, content in (MODEL, OPTIMIZER):
            torch.save(content(10), f"staging/{name}")
        os.rename("staging", "checkpoint-10")

    run = Run()
    run.job(job)
    assert (run.restore().name, names()) == ("checkpoint-10", ["checkpoint-10"])


def test_a_pattern_decides_which_file_is_the_checkpoint():
    run = Run("model*.pt")
    run.job(pair(MODEL, OPTIMIZER))
    rot("optim.pt")
    assert [run.restore().name, step_in("model.pt"), step_in("optim.pt")] == ["model.pt", 20, 20]


def test_what_an_attempt_that_started_over_saved_does_not_count():
    run = Run()
    run.job(saving(10, 20))
    run.restore()
    run.job(saving(21, 22, 23, 24))
    answer = run.tend("disown")
    assert (answer.attempt, answer.step, step_in("last.pt"), step_in("newer.last.pt.aside")) == (
        1,
        20,
        20,
        24,
    )
    assert run.restore().step == 20


def test_serials_grow_even_after_the_newest_was_dropped():
    run = Run()
    run.job(saving(10, 20))
    dropped = run.tend().serial
    rot("last.pt")
    run.restore()
    run.job(saving(20))
    assert run.tend().serial > dropped


@pytest.mark.parametrize(
    ("keep", "budget", "expected"), [(3, 0, [4, 5, 6]), (1, 0, [6]), (5, 15000, [5, 6]), (5, 1, [6])]
)
def test_the_last_few_are_kept_within_the_budget(keep, budget, expected):
    run = Run(keep=keep, budget=budget)
    run.job(saving(1, 2, 3, 4, 5, 6))
    assert run.tend().step == 6
    assert [step_in(path) for path in run.held()] == expected


def test_the_stamp_changes_with_a_save_and_only_then():
    run = Run()

    def job():
        stamps = [run.tend("stamp").stamp]
        for step in (1, 2):
            content = serialized(state(train_to(step)))
            with open("last.pt", "wb") as file:
                stamps.append(run.tend("stamp").stamp)
                file.write(content)
            stamps.append(run.tend("stamp").stamp)
            assert run.tend("stamp").stamp == stamps[-1]
        assert len(set(stamps)) == 5

    run.job(job)


def test_a_finished_run_leaves_an_empty_store():
    run = Run()
    run.job(saving(10, 20, 30))
    answer = run.tend("finished")
    assert (answer.step, answer.notices, run.held(), os.stat("last.pt").st_nlink) == (30, "", [], 1)


def test_a_finished_run_reports_a_damaged_final_file_and_keeps_the_last_good_one():
    run = Run()
    run.job(saving(10, 20, 30))
    run.tend()
    rot("last.pt")
    notices = run.tend("finished").notices
    (kept,) = run.held()
    assert "last.pt is damaged" in notices
    assert str(kept) in notices
    assert (step_in(kept), names()) == (20, ["last.pt"])


def labelled(step, fail=lambda: None):
    with layer().saves.generation("framework 1") as generation:
        folder = Path(f"checkpoint-{train_to(step)}")
        folder.mkdir()
        torch.save(state(step), folder / "optimizer.pt")
        (folder / "progress.json").write_text(str(step))
        (folder / "done").touch()
        layer().saves.write_bytes("best.pt", serialized(weights(step)))
        generation.keep(folder)
        torch.save(weights(step), generation.sidecar)
        fail()


@pytest.mark.parametrize("fail", [die, lambda: 1 / 0])
def test_an_adapters_generation_is_all_or_nothing(fail):
    def job():
        labelled(10)
        with pytest.raises(ZeroDivisionError):
            labelled(20, fail)

    run = Run()
    run.job(job)
    shutil.rmtree("checkpoint-10")
    answer = run.restore()
    assert (answer.name, answer.label, answer.step, answer.verified) == (
        "checkpoint-10",
        "framework 1",
        10,
        True,
    )
    assert [step_in(path) for path in (answer.sidecar, "checkpoint-10/optimizer.pt", "best.pt")] == [10] * 3
    assert Path("checkpoint-10/progress.json").read_text() == "10"
    assert len(list(run.folder.glob("generations/*/sidecar"))) == 1


def test_only_files_that_were_replaced_by_rename_are_linked():
    run = Run()
    run.job(lambda: labelled(10))
    assert [os.stat(f"checkpoint-10/{name}").st_nlink for name in ("optimizer.pt", "progress.json")] == [2, 1]


def test_unlabelled_and_untracked_saves_do_not_displace_an_adapters_generation():
    def job():
        labelled(10)
        saving(20, 30, 40, 50)()
        with layer().saves.untracked():
            torch.save(state(50), "private.pt")
        with layer().saves.generation("names nothing"):
            torch.save(state(50), "unnamed.pt")

    run = Run()
    run.job(job)
    assert not [path for path in run.held() if path.name.endswith(("private.pt", "unnamed.pt"))]
    run.tend()
    assert run.restore().name == "checkpoint-10"


def test_a_damaged_sidecar_rejects_its_generation():
    run = Run()
    run.job(lambda: [labelled(10), labelled(20)])
    rot(run.tend().sidecar)
    answer = run.restore()
    assert (answer.step, step_in(answer.sidecar)) == (10, 10)


def test_odd_characters_in_a_path_survive_the_record():
    path = "100%0A of\nit\\ .pt"
    run = Run()
    run.job(saving(10, path=path))
    os.remove(path)
    assert (run.restore().name, step_in(path)) == (path, 10)


def test_a_store_of_format_1_is_still_read():
    run = Run()
    shutil.copytree(ROOT / "tests" / "fixtures" / "generations-1", run.folder / "generations")
    run.attempt, run.step = 2, 250
    answer = run.tend()
    assert (answer.checkpoint, answer.label) == ("/runs/100% done/checkpoint-200", "example 1")
    assert (answer.attempt, answer.serial, answer.step, answer.time) == (2, 7, 200, 1700000000.5)
    assert Path(answer.sidecar).read_text() == "an adapter's state\n"
    assert answer.job_can_load
    # A later release's save is passed over, and left as it is.
    assert (run.folder / "generations" / "000009" / "record").exists()


@pytest.mark.parametrize("case", ["data", "structure", "later than the snapshot", "small"])
def test_a_restart_from_a_snapshot_leaves_only_the_data_of_a_large_earlier_checkpoint_for_later(case):
    def job():
        torch.save(state(train_to(5)), "last.pt")
        run.tend()
        torch.save(state(train_to(10), 500_000 if case == "small" else 5_000_000), "last.pt")

    run = Run()
    run.job(job)
    rot("last.pt", 0 if case == "structure" else 1_000_000)
    run.step = 9 if case == "later than the snapshot" else 12
    answer = run.tend("hurry")
    assert (answer.step, answer.has_put_off) == (run.step, case == "data")
    if case == "data":
        assert (answer.notices, names()) == ("", ["last.pt"])
        assert "last.pt of step 10 is damaged: tensor model.a.weight fails its CRC" in run.tend().notices
        run.restore()
    assert step_in("last.pt") == 5 and "damaged.last.pt.aside" in names()
