"""The job's own way to resume: when ours fails, how we know beforehand, and the rehearsal."""

import os
import sys
from pathlib import Path

import pytest

from support import (
    JOBS,
    PROGRAM,
    call,
    endings,
    final_weights,
    first_steps,
    journal,
    kept_files,
    status,
    trainguard,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("own_way")]

JOB = (sys.executable, JOBS / "own_way.py")
KILLED = {"FAULTS": "kill@19:now"}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        output = call(*JOB, "itself", env={"PYTHONPATH": str(JOBS.parents[1] / "examples")}).stdout
    return final_weights(output), (folder / "log.txt").read_text()


def result(done):
    assert done.returncode == 0, done.stderr
    return final_weights(done.stdout), Path("log.txt").read_text()


def resumes():
    return [attempt["resume"] for attempt in status()["attempts"]]


@pytest.mark.parametrize(
    ("spoil", "way"),
    [
        ("stumbles", "option"),
        pytest.param("unreadable", "itself", marks=pytest.mark.thorough),
        pytest.param("raises", "option", marks=pytest.mark.thorough),
    ],
)
def test_when_our_resume_fails_the_job_resumes_in_its_own_way_and_stays_with_it(undisturbed, spoil, way):
    env = {"FAULTS": "kill@19:now kill@25:now", "TRAINGUARD_TEST_SPOIL": spoil}
    done = trainguard("run", "--snapshot-every", 4, "--max-restarts", 2, "--", *JOB, way, env=env)
    assert result(done) == undisturbed
    assert first_steps(".") == [1, 11, 21]
    assert resumes() == [None, "failed", "exact", "exact"]
    assert "cannot be resumed" not in done.stderr


def test_when_both_ways_fail_the_run_stops_with_its_files_and_says_where_the_weights_are(undisturbed):
    import torch

    env = {**KILLED, "TRAINGUARD_TEST_SPOIL": "ends"}
    done = trainguard("run", "--snapshot-every", 4, "--", *JOB, "deaf", env=env)
    assert (done.returncode, resumes()) == (137, [None, "failed", "failed"])
    assert Path("log.txt").read_text().splitlines() == undisturbed[1].splitlines()[:19]
    run = status()
    snapshot, checkpoint = run["weights"]["snapshot"], run["weights"]["checkpoint"]
    assert (checkpoint["step"], torch.load(checkpoint["path"])["step"]) == (10, 10)
    assert snapshot["step"] > 10 and os.path.relpath(snapshot["path"]) in done.stderr
    weights = torch.load(snapshot["path"], map_location="cpu", weights_only=False)["weights"]
    torch.nn.Linear(4, 1).load_state_dict(weights["model"])
    assert run["outlook"]["resume"] == "failed"

    assert result(trainguard("resume", env={"TRAINGUARD_TEST_SPOIL": ""})) == undisturbed
    assert first_steps(".") == [1, snapshot["step"] + 1]
    assert status()["weights"] is None


@pytest.mark.parametrize(
    ("way", "first_step"), [("repeats", 101), pytest.param("skips", 301, marks=pytest.mark.thorough)]
)
def test_a_sweep_that_falls_back_to_its_start_has_each_row_once(monkeypatch, way, first_step):
    """Both look for their models and have the same first loss, so their first step looks the same."""
    sweep = (sys.executable, JOBS / "plain_sweep.py", way)
    os.mkdir("bare")
    with monkeypatch.context() as patch:
        patch.chdir("bare")
        expected = call(*sweep).stdout
    options = ("--snapshot-every", 2, "--standby", "off")
    done = trainguard("run", *options, "--", *sweep, env={"FAULTS": "kill@307:now"})
    assert (done.returncode, resumes()[:2]) == (0, [None, "failed"]), done.stderr
    assert first_steps(".")[-1] == first_step and final_weights(done.stdout) == final_weights(expected)
    for name in ("results.csv", "model1.pkl", "model2.pkl", "model3.pkl"):
        assert Path(name).read_bytes() == Path("bare", name).read_bytes(), name
    uncut = [path.read_text().count("\n") for name, path in kept_files().items() if "repeated" in name]
    assert uncut == [5] * (way == "repeats")


def test_a_rehearsal_kills_the_job_once_and_is_no_failure(undisturbed):
    options = ("--rehearse", "--max-restarts", 0, "--snapshot-every", 8, "--dir", "run")
    command = ("run", *options, "--", *JOB, "option", "--pause", 0.1)
    stopped = trainguard(*command, env={"FAULTS": "kill@28:now"})
    assert "attempt 1 was killed for the rehearsal" in stopped.stderr
    assert "attempt 2 resumed exactly" in stopped.stderr
    run = status("run")
    first, second = run["attempts"]
    assert (first["rehearsed"], first["ended"], first["verdict"]) == (True, "interrupted", None)
    assert second["compared_steps"] >= 2
    assert run["outlook"] | {"step": None} == {
        "route": "adapter",
        "resume": "exact",
        "has_resume_point": True,
        "step": None,
        "detail": None,
        "option": "--resume {checkpoint}",
    }
    assert f"it would resume at step {run['outlook']['step']}" in trainguard("status", "run").stdout

    assert result(trainguard(*command)) == undisturbed
    assert endings("run") == ["interrupted", "crash", "finished"]
    assert first_steps(".") == [1, second["resumed_from_step"] + 1, run["outlook"]["step"] + 1]


@pytest.mark.thorough
def test_a_job_that_fails_its_rehearsal_is_told_so_and_still_gets_to_its_end(undisturbed):
    done = trainguard("run", "--rehearse", "--no-snapshots", "--", *JOB, "deaf", "--pause", 0.2)
    assert result(done) == undisturbed
    assert "the rehearsal has shown that this job does not resume" in done.stderr
    assert (first_steps("."), resumes()) == ([1, 1], [None, "failed", None])


def test_a_job_with_no_way_to_resume_is_told_so_once_and_is_not_rehearsed():
    Path("job.py").write_text(
        "import time, torch, faults\n"
        "model = torch.nn.Linear(1, 1)\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
        "for step in range(1, 11):\n"
        "    model(torch.ones(1)).backward()\n"
        "    optimizer.step()\n"
        "    time.sleep(0.1)\n"
        "    faults.record_step('.', step)\n"
    )
    command = ("--rehearse", "--no-snapshots", "--", sys.executable, "job.py")
    done = trainguard("run", *command, env={"FAULTS": "kill@8:now"})
    before = done.stderr.split("attempt 1 crashed")[0]
    assert "cannot be resumed after a failure: snapshots are off" in before
    assert "there is no rehearsal" in before
    assert done.stderr.count("cannot be resumed") == done.stderr.count("no rehearsal") == 1
    assert endings() == ["crash", "finished"]
    assert {record["resume"] for record in journal("outlook") if record["warned"]} == {"failed"}


def test_a_job_that_ends_before_its_rehearsal_is_told_so():
    done = trainguard("run", "--rehearse", "--", sys.executable, "-c", "pass")
    assert (done.returncode, endings()) == (0, ["finished"])
    assert "there is no rehearsal" in done.stderr


def test_the_option_reaches_a_trainer_whose_shell_script_drops_its_arguments(undisturbed):
    Path("train.sh").write_text(f'set -e\n"{JOB[0]}" "{JOB[1]}" option\n')
    done = trainguard("run", "--no-snapshots", "--", "sh", "train.sh", env=KILLED)
    assert result(done) == undisturbed
    assert (first_steps("."), resumes()) == ([1, 11], [None, "exact"])
    assert "by the script's option --resume" in done.stderr and "cannot be resumed" not in done.stderr


PARSERS = """
import argparse, os, sys
from trainguard._core import ffi, job
ffi.tg_job_gives_option, job.resume_checkpoint = lambda: True, lambda: os.path.abspath("last.pt")
open("last.pt", "w").close()
file, folder = os.path.abspath("last.pt"), os.getcwd()

def given(*options, words=()):
    parser = argparse.ArgumentParser()
    for *names, keywords in options:
        parser.add_argument(*names, **keywords)
    return list(vars(parser.parse_args(words)).values())

assert given(("-r", "--resume", {}), words=["-r", "older.pt"]) == [file]
assert given(("--resume", dict(action="store_true"))) == [True]
assert given(("--resume", dict(nargs="?", const=True, default=False))) == [file]
assert given(("--resume", dict(type=bool, default=False))) == [True]
assert given(("--resume", dict(choices=["never", "auto"]))) == ["auto"]
assert given(("--resume_from_checkpoint", dict(help="Continue from a checkpoint folder."))) == [folder]
assert given(("--resume-from", {}), ("--auto-resume", dict(action="store_true"))) == [file, False]
assert given(("--ckpt", dict(help="to resume from"))) == [file]
assert given(("--resume", {}), ("rest", dict(nargs=argparse.REMAINDER)), words=["a"]) == [file, ["a"]]
for other in ("--resume-epoch", "--no-resume-opt", "--checkpoint", "--pretrained", "--wandb-resume"):
    assert given((other, {})) == [None], other
assert given(("--resume", dict(type=int, default=0))) == [0]

parser = argparse.ArgumentParser()
parser.add_subparsers().add_parser("train").add_argument("--resume")
assert parser.parse_args(["train"]).resume == file

import click
@click.command()
@click.option("--resume", type=click.Path(exists=True))
@click.option("--fast", is_flag=True)
def main(resume, fast):
    return resume, fast
assert main([], standalone_mode=False) == (file, False)

from absl import flags
flags.DEFINE_boolean("resume", False, "Go on.")
flags.FLAGS(["train.py"])
assert flags.FLAGS.resume is True
"""


def test_the_resume_option_is_found_in_each_kind_of_parser_and_given_what_it_takes():
    done = call(PROGRAM, "run", "--", sys.executable, "-c", PARSERS)
    assert done.stderr == ""
