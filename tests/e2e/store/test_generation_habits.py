"""Ways in which jobs and people commonly handle checkpoints, besides saving and loading them."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from test_generations import (
    MODEL,
    OPTIMIZER,
    ROUTES,
    by_open_file,
    by_path,
    by_rename,
    pair,
    poisoned,
    rot,
    saving,
)

from support.checkpoint_files import flip
from support.store import Raises, Run, die, names, state, step_in, train_to, weights


@pytest.mark.parametrize("route", ROUTES)
def test_weights_under_a_plain_name_are_a_resume_point_by_every_route(route):
    run = Run()
    run.job(saving(10, 20, route=route, path="model.pt", content=weights))
    answer = run.restore()
    assert (answer.name, answer.step, answer.notices) == ("model.pt", 20, "")


@pytest.mark.parametrize("route", [by_path, by_rename])
def test_a_folder_whose_first_save_was_killed_moves_aside(route):
    def job():
        for step in (10, 20, 30):
            os.mkdir(f"step_{train_to(step)}")
            Path(f"step_{step}/config.json").write_text("{}")
            route(Raises(die) if step == 30 else weights(step), f"step_{step}/model.pt")

    run = Run()
    run.job(job)
    assert run.restore().step == 20
    assert names() == ["incomplete.step_30.aside", "step_10", "step_20"]
    assert names("incomplete.step_30.aside") == ["config.json"]


def test_an_output_folder_with_a_number_in_its_name_is_no_checkpoint():
    run = Run()
    run.job(pair(("last.pt", state), ("ema.pt", weights), folder="lr3_epoch100"))
    assert run.restore().name == "lr3_epoch100/last.pt"


def by_link(source, target):
    Path(target).unlink(missing_ok=True)
    os.link(source, target)


def by_symbolic_link(source, target):
    Path(target).unlink(missing_ok=True)
    os.symlink(source, target)


@pytest.mark.parametrize("route", [by_path, by_open_file])
@pytest.mark.parametrize("publish", [shutil.copy, shutil.copy2, by_link, by_symbolic_link])
def test_latest_goes_back_with_the_numbered_file_that_it_was_made_from(route, publish):
    def job():
        for step in (10, 20, 30):
            route((poisoned if step == 30 else state)(train_to(step)), f"step_{step}.pt")
            publish(f"step_{step}.pt", "latest.pt")
            run.tend()

    run = Run()
    run.job(job)
    assert (run.restore().step, step_in("latest.pt")) == (20, 20)
    assert not os.path.exists("step_30.pt")


def test_a_copy_to_latest_that_is_cut_short_is_replaced():
    def job():
        for step in (10, 20, 30):
            torch.save(state(train_to(step)), f"step_{step}.pt")
            shutil.copy(f"step_{step}.pt", "latest.pt")
        os.truncate("latest.pt", 5000)

    run = Run()
    run.job(job)
    answer = run.restore()
    assert (answer.name, answer.step, step_in("latest.pt")) == ("latest.pt", 20, 20)


def test_a_link_to_a_damaged_folder_leads_to_the_one_before():
    run = Run()
    run.job(pair(MODEL, OPTIMIZER, folder="step_{}"))
    os.symlink("step_30", "latest")
    os.symlink("step_10", "first")
    rot("step_30/model.pt")
    assert "latest now leads to step_20" in run.restore().notices
    assert (os.readlink("latest"), os.readlink("first")) == ("step_20", "step_10")


def by_safetensors(content, path):
    from safetensors.torch import save_file

    save_file(content, path)


@pytest.mark.parametrize(("route", "path"), [(by_path, "last.pt"), (by_safetensors, "last.safetensors")])
def test_touching_every_file_loses_no_generation(route, path):
    run = Run()
    run.job(saving(10, 20, route=route, path=path, content=weights))
    for file in [*Path().rglob("*")]:
        os.utime(file, (2e9, 2e9))
    answer = run.restore()
    assert (answer.step, answer.notices, names()) == (20, "", [path])


def test_another_save_of_the_same_size_is_not_taken_for_a_touch():
    def content(step):
        return {
            "a.weight": torch.full((50,), float(step)),
            **{f"frozen{n}": torch.ones(9) for n in range(200)},
        }

    run = Run()
    run.job(saving(10, 20, content=content))
    size = os.path.getsize("last.pt")
    torch.save(content(99), "last.pt")
    assert os.path.getsize("last.pt") == size
    assert (run.restore().step, step_in("last.pt")) == (10, 10)


def test_a_numbered_file_that_something_wrote_into_is_not_left_as_the_newest():
    run = Run()
    run.job(saving(10, 20, route=by_safetensors, path="step_{}.safetensors", content=weights))
    for offset in (1000, 2000):
        flip("step_20.safetensors", offset)
    os.utime("step_20.safetensors", (2e9, 2e9))
    assert run.restore().step == 10
    assert not os.path.exists("step_20.safetensors")
