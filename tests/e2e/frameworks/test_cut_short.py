"""A training that a stop signal has ended is not finished, though its process exits with 0."""

import json
import sys

import pytest

from support import status, steps_by_attempt, trainguard
from support.frameworks import ENVIRONMENT, job, marks

pytestmark = marks("torch")
RUN = ("run", "--dir", "run", "--standby", "off", "--snapshot-every", 1, "--")


def assert_goes_on(command, steps, **variables):
    variables = {**ENVIRONMENT, **variables}
    done = trainguard(*RUN, *command, env=variables)
    assert status("run")["state"] == "interrupted", done.stderr
    done = trainguard("resume", "run", env=variables)
    assert status("run")["state"] == "finished", done.stderr
    first, second = steps_by_attempt(".")
    assert (first[-1], second[-1]) == (5, steps)
    assert second[0] in (5, 6)


@pytest.mark.parametrize(
    ("driver", "reaction"),
    [("loop", "flag"), ("loop", "catch"), ("lightning", "none"), ("transformers", "flag")],
)
def test_a_training_that_a_signal_ends_is_interrupted_and_goes_on(driver, reaction):
    assert_goes_on(job("signalled.py", driver, reaction), 12)


def test_ultralytics_is_interrupted_when_a_handler_stops_its_trainer(tmp_path):
    from jobs import yolo_data

    yolo_data.make(tmp_path)
    (tmp_path / "stopping.py").write_text("""
import os, signal, yolo_job
def on_train_batch_end(self, trainer, original=yolo_job.Log.on_train_batch_end):
    original(self, trainer)
    if self.batch == 5 and os.environ["TRAINGUARD_ATTEMPT"] == "1":
        signal.signal(signal.SIGTERM, lambda *_: setattr(trainer, "stop", True))
        signal.raise_signal(signal.SIGTERM)
yolo_job.Log.on_train_batch_end = on_train_batch_end
yolo_job.main()
""")
    command = [sys.executable, "stopping.py", 1, json.dumps({"epochs": 2, "nbs": 3})]
    assert_goes_on(command, 8, **yolo_data.environment(tmp_path))


def test_a_launcher_whose_rank_was_cut_short_is_no_finished_stage():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 1]
    assert_goes_on([*launcher, *job("signalled.py", "loop", "flag")[1:]], 12)


@pytest.mark.parametrize(("reaction", "steps"), [("break", 5), ("ignore", 12)])
def test_a_break_without_a_signal_is_finished_and_so_is_a_training_that_outlives_one(reaction, steps):
    done = trainguard(*RUN, *job("signalled.py", "loop", reaction), env=ENVIRONMENT)
    assert (done.returncode, status("run")["state"]) == (0, "finished"), done.stderr
    assert steps_by_attempt(".") == [list(range(1, steps + 1))]
