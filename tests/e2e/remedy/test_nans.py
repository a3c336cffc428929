"""Only a NaN in what is trained poisons a resume point, and no NaN ends a job or undoes a sweep's results."""

import math
import os
import re
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from support import JOBS, call, first_steps, status, trainguard
from support.store import Run, die, names, state, train_to

NAN = float("nan")


def trainer():
    """In a job: a weight whose name says nothing, and a function that makes a step."""
    weight = torch.nn.Parameter(torch.ones(4))
    optimizer = torch.optim.SGD([weight], lr=0.1)

    def step(by=1.0):
        (weight * by).sum().backward()
        optimizer.step()

    return weight, step


@pytest.mark.parametrize("first", [0.0, NAN])
def test_metrics_poison_nothing_whatever_their_names_and_however_many(first):
    def job():
        from safetensors.torch import save_file

        weight, step = trainer()
        for score in (first, NAN, NAN):
            step()
            metrics = {name: torch.tensor([score]) for name in ("best", "forecast.bias", "loss.weight")}
            torch.save({"w": weight.detach(), **metrics}, "last.pt")
            save_file(metrics, "scores.safetensors")

    run = Run()
    run.job(job)
    assert run.tend().notices == ""
    answer = run.restore()
    assert (answer.step, answer.notices, names()) == (3, "", ["last.pt", "scores.safetensors"])
    assert load_file("scores.safetensors")["best"].isnan()


def test_nor_do_they_where_the_job_shows_no_optimizer():
    def job():
        for step in (10, 20):
            history = [torch.tensor(NAN) for _ in range(step)]
            torch.save({**state(train_to(step)), "history": history}, "last.pt")

    run = Run()
    run.job(job)
    answer = run.restore()
    assert (answer.step, answer.notices) == (20, "")


def test_a_trained_weight_poisons_whatever_its_name():
    def job():
        weight, step = trainer()
        for by in (1.0, NAN):
            step(by)
            torch.save({"w": weight.detach()}, "last.pt")
        die()

    run = Run()
    run.job(job)
    assert run.restore().step == 1
    assert names() == ["last.pt", "poisoned.last.pt.aside"]


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("next_work", ["process", "optimizer"])
def test_a_diverged_training_keeps_its_files_when_the_next_work_fails(next_work):
    Path("job.py").write_text("""if True:
        import sys, torch
        weight = torch.nn.Parameter(torch.ones(4))
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for step in range(1, 41):
            (weight * (1 if step < 15 else torch.nan)).sum().backward()
            optimizer.step()
            if step % 10 == 0:
                torch.save({"w": weight.detach(), "step": step}, "last.pt")
        if sys.argv[1] == "optimizer":
            torch.optim.SGD([torch.nn.Parameter(torch.ones(4))], lr=0.01).step()
            sys.exit(1)
    """)
    sweep = f'"{sys.executable}" job.py {next_work}; exit 3'
    done = trainguard("run", "--dir", "run", "--", "sh", "-c", sweep)
    assert done.returncode == 3, done.stderr
    assert (names(), torch.load("last.pt")["step"]) == (["job.py", "last.pt"], 40)


@pytest.mark.slow
def test_a_buffer_that_gains_nan_costs_no_work_and_a_diverged_end_leaves_the_last_healthy_snapshot():
    Path("job.py").write_text("""if True:
        import torch, trainguard
        from faults import record_step
        model = torch.nn.Linear(4, 1)
        model.register_buffer("recall", torch.zeros(3))
        optimizer = torch.optim.Adam(model.parameters())
        run = trainguard.Run(model, optimizer)
        for step, batch in run.enumerate(torch.utils.data.DataLoader(torch.ones(80, 4)), 1):
            optimizer.zero_grad()
            (model(batch) * (1 if step < 43 else torch.nan)).sum().backward()
            optimizer.step()
            if step == 8:
                model.recall = torch.zeros(3) / torch.zeros(3)
            record_step(".", step)
    """)
    done = trainguard(
        "run", "--snapshot-every", 5, "--", sys.executable, "job.py", env={"FAULTS": "kill@23:now"}
    )
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == [1, 21]
    assert "the snapshot of step 45 has new NaNs" in done.stderr
    assert "the weights are NaN too. The job goes on" in done.stderr
    kept = re.search("the last healthy snapshot, of step 40, is (.*)", done.stderr)[1]
    assert list(Path(status()["folder"]).resolve().glob("generations/*/*.pt")) == [Path(kept)]
    assert trainguard("verify", kept).returncode == 0


@pytest.mark.slow
def test_a_sweep_goes_on_past_a_diverged_setting_and_resumes_in_a_later_one():
    job = [sys.executable, JOBS / "diverging_sweep.py"]
    os.mkdir("bare")
    bare = call(*job, "bare")
    assert math.isnan(float(bare.stdout.split()[0]))
    done = trainguard("run", "--no-snapshots", "--", *job, "out", env={"FAULTS": "kill@41:now kill@95:now"})
    assert done.returncode == 0, done.stderr
    assert first_steps("out") == [1, 41, 91]
    assert done.stdout == bare.stdout
    files = [sorted(path.relative_to(top) for path in Path(top).glob("*/*")) for top in ("bare", "out")]
    assert files[0] == files[1]
    assert torch.load("out/setting-0/last.ckpt")["state_dict"]["layer.weight"].isnan().all()
