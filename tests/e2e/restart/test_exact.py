"""The steps that run twice are compared, and `exact` is said only of those that agree."""

import json
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, first_steps, python, status, steps_by_attempt, trainguard

RECORDED = (sys.executable, JOBS / "recorded.py")
RECORDS = Path("run/.trainguard-work/steps.0.bin")
RUN = ("run", "--dir", "run", "--standby", "off")


def stand_in(steps, kill_at, *options, **variables):
    own = () if "OURS" in variables else ("--checkpoint", "last.txt")
    return trainguard(*RUN, *own, *options, "--", *RECORDED, steps, kill_at, env=variables)


def last_resume():
    attempt = status("run")["attempts"][-1]
    return attempt["resume"], attempt["compared_steps"]


@pytest.mark.parametrize("route", [{}, {"OURS": "1"}])
def test_every_step_that_runs_twice_is_compared(route):
    done = stand_in(30, 27, **route)
    assert last_resume() == ("exact", 7)
    assert done.stderr.count("attempt 2 resumed") == 1
    assert "resumed exactly from step 20: 7 steps (21 to 27) agree" in done.stderr
    assert not RECORDS.exists()


def test_a_difference_in_the_last_of_them_is_found_and_the_run_goes_on():
    done = stand_in(30, 27, OURS="1", LOSS="1 / step + (step == 27 and made == 7)")
    assert (done.returncode, last_resume()) == (0, ("approximate", 7))
    assert "6 steps agree, but its loss is 1.037 at step 27" in done.stderr


def test_with_nothing_to_compare_a_resume_is_only_confirmed():
    done = stand_in(30, 20, OURS="1")
    assert (done.returncode, last_resume()) == (0, ("confirmed", 0))
    assert "exact" not in done.stderr


def test_a_schedule_that_our_resume_lost_stops_the_run_until_the_user_allows_it():
    lost = {"OURS": "1", "RATE": "made / 100"}
    done = stand_in(40, 27, **lost)
    assert (status("run")["state"], last_resume()[0]) == ("failed", "failed")
    assert "its learning rate is 0.01 at step 21, and was 0.21 the first time" in done.stderr
    assert (first_steps("."), Path("last.txt").read_text()) == ([1], "20")
    assert trainguard("resume", "run", env=lost).returncode != 0

    way_on = done.stderr.split("to go on trainguard ")[1].split()
    assert trainguard(*way_on, env=lost).returncode == 0
    assert (steps_by_attempt(".")[1], last_resume()) == (list(range(21, 41)), ("approximate", 7))


@pytest.mark.parametrize(
    "variables",
    [
        {"RATE": "made / 100"},
        {"OURS": "1", "RATE": "step / 100 + (step > made) / 1000"},
        {"OURS": "1", "LOSS": "1 / made", "RATE": "0.05 if step > made > 3 else 0.1"},
    ],
    ids=["the script's own resume", "by the clock", "on a plateau of other losses"],
)
def test_other_rates_are_named_and_stop_nothing(variables):
    done = stand_in(30, 27, **variables)
    assert (done.returncode, last_resume()) == (0, ("approximate", 7))
    assert "its learning rate is" in done.stderr


def test_the_stored_records_serve_a_later_supervisor_and_a_damaged_one_is_passed_over():
    assert stand_in(30, 27, "--max-restarts", 0, OURS="1").returncode != 0
    stored = bytearray((ROOT / "tests" / "fixtures" / "step-records-1.bin").read_bytes())
    stored[8 + 22 * 72 + 16] ^= 1  # the loss of step 23
    RECORDS.write_bytes(stored + b"torn")
    done = trainguard("resume", "run", "--max-restarts", 1, env={"OURS": "1"})
    assert (done.returncode, last_resume()) == (0, ("exact", 6)), done.stderr


def test_a_run_without_records_resumes_and_is_not_called_exact():
    stand_in(30, 27, "--max-restarts", 0)
    RECORDS.unlink()
    assert trainguard("resume", "run").returncode == 0
    assert (first_steps("."), last_resume()) == ([1, 21], ("confirmed", 0))


def test_clean_removes_the_records():
    stand_in(30, 27, "--max-restarts", 0)
    assert RECORDS.exists()
    assert trainguard("clean", "--unfinished", "run").returncode == 0
    assert not Path("run").exists()


OWN_RESUME = """
import os, torch
from faults import record_step

def train(flaws):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [55])
    parts, done = {"model": model, "optimizer": optimizer, "scheduler": scheduler}, 0
    if os.path.exists("last.pt"):
        state = torch.load("last.pt")
        flaw = flaws[state["step"]]
        for name in parts.keys() - {flaw}:
            parts[name].load_state_dict(state[name])
        if flaw != "random":
            torch.set_rng_state(state["random"])
        done = state["step"] * (flaw != "counter")
    for index in range(done, 60):
        optimizer.zero_grad()
        model(torch.ones(8, 4)).square().mean().backward()
        optimizer.step()
        scheduler.step()
        if index % 10 == 9:
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**state, "step": index + 1, "random": torch.get_rng_state()}, "last.pt")
        record_step(".", index + 1)

train({10: None, 20: "random", 30: "scheduler", 40: "optimizer", 50: "counter"})
"""


@pytest.mark.slow
def test_a_script_that_resumes_itself_is_told_what_its_checkpoint_lacks():
    Path("job.py").write_text(OWN_RESUME)
    kills = " ".join(f"kill@{step}:now" for step in (13, 23, 33, 43, 53))
    done = trainguard(*RUN, "--no-snapshots", "--", sys.executable, "job.py", env={"FAULTS": kills})
    assert (done.returncode, first_steps(".")) == (0, [1, 11, 21, 31, 41, 1]), done.stderr
    attempts = status("run")["attempts"][1:]
    assert [attempt["resume"] for attempt in attempts] == ["exact"] + ["approximate"] * 4
    assert done.stderr.count("exactly") == 1
    lacks = [
        "3 steps (11 to 13)",
        "the random state",
        "the scheduler's state",
        "the optimizer's",
        "`index` is 0",
    ]
    for words, attempt in zip(lacks, attempts):
        assert words in attempt["resume_detail"]


LOOP = """
import torch, trainguard
from faults import record_step
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 1))
body, head = (torch.optim.SGD(layer.parameters(), 0.01, momentum=0.9) for layer in model)
warm_up = torch.optim.lr_scheduler.LambdaLR(head, lambda count: (count + 1) / 20)
run = trainguard.Run(model, body, head)
for index, batch in run.enumerate(list(torch.randn(12, 8, 4))):
    model.zero_grad()
    model(batch).square().mean().backward()
    body.step(), head.step(), warm_up.step()
    record_step(".", index + 1)
"""


@pytest.mark.slow
def test_a_loop_whose_second_optimizer_loses_its_schedule_is_stopped_with_its_snapshot_kept():
    Path("job.py").write_text(LOOP)
    done = trainguard(
        *RUN, "--snapshot-every", 5, "--", sys.executable, "job.py", env={"FAULTS": "kill@8:now"}
    )
    assert (status("run")["state"], steps_by_attempt(".")[1:]) == ("failed", [[6]]), done.stderr
    assert "lacks the scheduler's state" in done.stderr
    assert trainguard("resume", "run", "--allow-lost-state").returncode == 0
    assert (steps_by_attempt(".")[-1], last_resume()) == (list(range(6, 13)), ("approximate", 3))


@pytest.mark.slow
def test_what_a_gpu_would_gather_is_sent_in_order_once_it_has_arrived():
    """The CPU stands in for the device, and so no more than our own handling is tested."""
    job = python("""
        import json, types, torch
        from trainguard._core import ffi
        from trainguard._steps import probe
        sent, arrived = [], []
        ffi.tg_job_record_step = lambda record: sent.append(probe._RECORD.unpack(record))
        torch.cuda.current_stream = lambda device: None
        torch.cuda.Event = lambda: types.SimpleNamespace(record=id, query=lambda: arrived, synchronize=int)

        class OnGpu(torch.Tensor):
            is_cpu, is_cuda = False, True
            __torch_function__ = torch._C._disabled_torch_function_impl

        weight = torch.ones(3, 70, 2, 2).to(memory_format=torch.channels_last).as_subclass(OnGpu)
        recorder = probe.Recorder(torch)
        for step in (1, 2, 3, 4):
            record = probe.Record(step, loss=torch.tensor(step / 2))
            record.counts = [torch.tensor(10.0 + step)]
            weight += step == 3
            recorder.send(record, [weight, torch.ones(5, dtype=torch.bfloat16)], waits=step == 4)
            print(len(sent))
            arrived += [True] * (step == 2)
        # Adam's count stays on the host, and has moved on by the time that the record is sent.
        optimizer = torch.optim.Adam([torch.ones(2, requires_grad=True)])
        count = optimizer.state[optimizer.param_groups[0]["params"][0]]["step"] = torch.tensor(15.0)
        recorder.describe(record := probe.Record(5, loss=2.5), optimizer)
        count += 1
        recorder.send(record, [weight], waits=True)
        print(json.dumps([(each[0], each[4], each[7], each[6] == sent[0][6]) for each in sent]))
    """)
    *counts, records = trainguard(*RUN, "--", *job).stdout.splitlines()
    assert counts == ["0", "0", "2", "4"]
    assert json.loads(records) == [
        [1, 0.5, 11, True],
        [2, 1, 12, True],
        [3, 1.5, 13, False],
        [4, 2, 14, False],
        [5, 2.5, 15, False],
    ]
