"""After a restart, W&B, MLflow and TensorBoard hold what they would after an undisturbed run."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import RESUME_WITH, ROOT, first_steps, trainguard
from support.frameworks import ENVIRONMENT, job, marks, supervised, undisturbed
from support.trackers import assert_tracked_alike, mlflow_runs, tensorboard_runs, wandb_runs

pytestmark = marks("wandb")
ROWS = [sys.executable, "-m", "tracked_rows"]
WITH_PACKAGE = os.pathsep.join([str(ROOT / "python"), ENVIRONMENT["PYTHONPATH"]])


@pytest.fixture(autouse=True)
def _file_store(monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")


@pytest.fixture
def compare(tmp_path_factory):
    def compare(command, *options, **variables):
        baseline = undisturbed(tmp_path_factory.mktemp("undisturbed"), command, PYTHONPATH=WITH_PACKAGE)
        stops = "exception" in variables["FAULTS"]
        output = supervised(command, *options, expect=stops, **variables)
        if stops:
            done = trainguard("resume", "run", env={**ENVIRONMENT, **variables}, timeout=1500)
            assert done.returncode == 0 and "goes on without that" not in done.stderr, done.stderr
        assert_tracked_alike(".", baseline)
        return output

    return compare


def test_a_sweep_that_skips_its_finished_folds_keeps_each_in_its_own_runs(compare):
    compare(job("tracked.py", "sweep"), FAULTS="kill@6:now exception@107:now kill@200:now")
    assert first_steps(".") == [0, 0, 100, 200]


def test_a_job_that_resumes_by_its_own_option_logs_each_step_once(compare):
    output = compare(job("tracked.py", "own"), *RESUME_WITH, FAULTS="kill@7 exception@11")
    assert first_steps(".") == [1, 5, 9]
    assert "MLflow's parameter process has another value now" in output
    assert len(list(Path("wandb").glob("*run-*/files/last.pt"))) == 1


@pytest.mark.thorough
def test_a_loop_that_resumes_from_snapshots_logs_each_step_once(compare):
    compare(job("tracked.py", "run"), "--snapshot-every", "3", FAULTS="segfault@8 kill@99:now")


@pytest.mark.thorough
def test_a_job_that_starts_over_logs_each_step_once(compare):
    compare(job("tracked.py", "zero"), FAULTS="kill@7 exception@11")
    assert first_steps(".") == [1, 1, 1]


@pytest.mark.parametrize(
    "framework",
    ["lightning", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("trainer", "accelerate"))],
)
def test_a_frameworks_own_integrations_go_on_and_a_skipped_fold_adds_nothing(compare, framework):
    compare(job("tracked_frameworks.py", framework), "--no-snapshots", FAULTS="kill@6:now exception@107:now")


@pytest.mark.thorough
def test_two_ranks_under_lightning_go_on_in_the_runs_of_rank_0(compare):
    output = compare(job("tracked_frameworks.py", "ranks"), "--no-snapshots", FAULTS="kill@3:now")
    assert "another logger" not in output


@pytest.mark.thorough
def test_ultralytics_goes_on_and_a_stage_that_is_skipped_stays_finished(
    tmp_path, tmp_path_factory, monkeypatch
):
    from jobs import yolo_data

    for name in ("PYTEST_CURRENT_TEST", "GITHUB_ACTIONS"):  # with either, Ultralytics logs nothing
        monkeypatch.delenv(name, raising=False)

    def prepare(folder):
        yolo_data.make(folder)
        variables = {**yolo_data.environment(folder), "MLFLOW_TRACKING_URI": "file:./mlruns"}
        settings = "from ultralytics import settings; settings.update(wandb=True, tensorboard=True)"
        undisturbed(folder, [sys.executable, "-c", settings], **variables)
        return variables

    command, baseline = job("yolo_job.py", "2", '{"epochs": 3}'), tmp_path_factory.mktemp("undisturbed")
    undisturbed(baseline, command, **prepare(baseline))
    supervised(command, "--no-snapshots", FAULTS="kill@2 kill@107", **prepare(tmp_path))
    assert_tracked_alike(".", baseline)
    assert [run[0] for run in mlflow_runs(".")] == ["FINISHED"] * 2


def assert_one_wandb_run_of(steps):
    (run,) = wandb_runs(".")
    assert run["rows"] == [{"_step": step, "loss": 1 / (step + 1)} for step in range(steps)]
    assert (run["exits"], run["aggregates"]) == ([0], {"loss": {"max": 1}})


def test_a_torn_wandb_file_is_joined_with_the_next_and_no_text_is_stored():
    variables = {"STEPS": "40", "KILL_AT": "30", "RESUME_AT": "20", "PADDING": "6000"}
    supervised(ROWS, "--max-restarts", "0", expect=1, **variables)
    stored = [path for path in Path("run").rglob("*") if path.is_file() and "tracker" in path.name]
    assert len(stored) >= 3 and not any(b"hunter2" in path.read_bytes() for path in stored)
    supervised(ROWS, **variables)
    assert_one_wandb_run_of(40)


def test_the_stored_files_of_version_1_bring_back_a_runs_rows():
    supervised(ROWS, "--max-restarts", "0", expect=1, STEPS="1", KILL_AT="0")
    for folder in ("wandb", "run/adapters"):
        shutil.rmtree(folder)
    shutil.copytree(ROOT / "tests" / "fixtures" / "trackers-1", "run/adapters")
    supervised(ROWS, STEPS="8", RESUME_AT="4")
    assert_one_wandb_run_of(8)


def test_a_scalar_that_comes_out_otherwise_replaces_the_first_after_a_torn_record():
    script = """
import faults, glob, os, tensorboardX
attempt = int(os.environ["TRAINGUARD_ATTEMPT"])
writer = tensorboardX.SummaryWriter("board")
for step in range(1 if attempt == 1 else 3, 7):
    writer.add_scalar("loss", 10 * attempt + step, step)
    if (attempt, step) == (1, 4):
        writer.close()
        os.truncate(*glob.glob("board/*"), os.path.getsize(*glob.glob("board/*")) - 5)
        faults.kill()
"""
    supervised([sys.executable, "-c", script])
    assert tensorboard_runs("board") == (
        [[(step, "loss", step + (10 if step < 3 else 20)) for step in range(1, 7)]],
        1,
    )
