"""How a later attempt knows a script's training calls again. No framework is needed."""

import json
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, python, steps_by_attempt, trainguard

RELEASED_WEIGHTS = {"loop": [-0.090485, 0.048621, 0.191147], "lightning": [0.087623, 0.010068, -0.089505]}

# Each attempt makes its list of calls, [values, whether it finishes], and all but the last then die.
SCRIPT = """
import json, os, sys
from trainguard._core import job
from trainguard._resume import calls
from trainguard._resume.description import Description

attempts = json.loads(sys.argv[1])
known = []
for values, finishes in attempts[job.attempt() - 1]:
    description = Description.of(values, {}, 1)
    unfinished = next((call for call in calls.unclaimed("Test", description, 0) if not call.finished), None)
    call = calls.recognise("Test", description, 0, unfinished)
    known.append(call and call.number)
    call = call or calls.add("Test", description, 0)
    call.finished = finishes
    call.write()
if job.attempt() < len(attempts):
    os.kill(os.getpid(), 9)
print(json.dumps(known))
"""


def recognised(*attempts, script=SCRIPT):
    done = trainguard("run", "--dir", "run", "--", sys.executable, "-c", script, json.dumps(attempts))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def finished(folder, **values):
    return [{"folder": folder, **values}, True]


def unfinished(folder, **values):
    return [{"folder": folder, **values}, False]


def test_calls_that_look_alike_are_told_apart_by_their_order():
    assert recognised([finished("out"), unfinished("out")], [finished("out")] * 3) == [1, 2, None]


def test_a_fold_is_found_when_the_script_skips_those_before_it():
    assert recognised([finished("fold1"), unfinished("fold2")], [finished("fold2"), finished("fold3")]) == [
        2,
        None,
    ]


def test_the_next_fold_is_not_taken_for_the_finished_one_that_the_script_skipped():
    assert recognised([finished("fold1")], [finished("fold2")]) == [None]


@pytest.mark.parametrize(
    "names", [("2026-01-02_10-11-12", "2026-01-02_10-19-47"), ("tmp-3f9a01bc", "tmp-77e0d2aa")]
)
def test_a_time_or_an_id_in_a_path_does_not_hide_a_finished_call(names):
    assert recognised([finished(names[0])], [finished(names[1])]) == [1]


def test_made_up_names_do_not_hide_the_call_to_resume():
    assert recognised([finished("calm-sun"), unfinished("red-fox")], [finished("a"), finished("b")]) == [1, 2]


def test_another_setting_is_another_training():
    assert recognised([unfinished("out", batch=8)], [finished("out", batch=4)]) == [None]


COMMANDS = [
    # Each line's commands are one, and no two lines' are.
    ["a.py", "/moved/a.py", "a.py --local-rank 3", "a.py --resume last.pt"],
    ["b.py"],
    ["a.py --out runs/2026-01-02_10-11-12", "a.py --out runs/20260103-090000", "a.py --out runs/1767225600"],
    ["a.py --out runs/3f9a01bc/x", "a.py --out runs/0b7c6a52-91d4-4c0e-8f6a-5d2e9c1b7a30/x"],
    ["a.py --out /tmp/tmp.Xk29fLqzPa", "a.py --out /tmp/tmpab_xyzqw"],
    ["a.py --url tcp://host:29500 --master_port=1", "a.py --url tcp://host:41234 --master_port=2"],
    *([f"a.py --seed {seed}"] for seed in (1, 2, 20260101, 20260102, 1767225600, 1767225601)),
    *([f"a.py lr={rate}"] for rate in ("0.0001", "0.0003", "1e-5", "-1", "0.20260101", "0.20260102")),
    *([f"a.py --steps {steps}"] for steps in (100000, 200000, 10000000, 20000000, 1000000000, 2000000000)),
    *([f"a.py {name}"] for name in ("resnet18", "resnet50", "fold1", "fold2", "--report 1", "--report 2")),
]


def test_command_lines_that_differ_only_in_generated_parts_are_the_same():
    script = """
        import json, sys
        from trainguard._resume.description import lasting_command
        groups = json.loads(sys.argv[1])
        print(json.dumps([[lasting_command(each.split()) for each in all] for all in groups]))
    """
    done = trainguard("run", "--", *python(script), json.dumps(COMMANDS))
    groups = json.loads(done.stdout)
    firsts = [group[0] for group in groups]
    assert groups == [[first] * len(group) for first, group in zip(firsts, groups)]
    assert [first for first in firsts if firsts.count(first) > 1] == []


def test_settings_are_not_stored_as_given():
    copy = "import shutil; shutil.copyfile('run/adapters/call-1/call.json', 'call.json')"
    recognised([finished("out", token="hunter-two")], script=SCRIPT + copy)
    assert not Path("run/adapters").exists()
    stored = Path("call.json").read_text()
    assert "token" in stored
    assert "hunter" not in stored


def test_a_record_of_version_1_is_read():
    fixture = ROOT / "tests" / "fixtures" / "adapters-v1"
    copy = f"import shutil; shutil.copytree({str(fixture)!r}, 'run/adapters/call-1', dirs_exist_ok=True)"
    assert recognised([], [finished("out", batch=8)], script=copy + SCRIPT) == [1]


def test_a_record_with_a_command_line_is_read_by_each_rank_and_claimed_by_no_other_command():
    fixture = ROOT / "tests" / "fixtures" / "adapters-v1" / "described"
    copy = f"import shutil; shutil.copytree({str(fixture)!r}, 'run/adapters/call-1', dirs_exist_ok=True)"
    check = (
        "assert [calls.recorded(rank)[0].context for rank in (0, 1)] == [{'`seed`': n * 16} for n in '01']"
    )
    assert recognised([], [finished("out", batch=8)], script=copy + SCRIPT + check) == [None]


@pytest.mark.slow
def test_a_choice_a_sidecar_and_a_final_state_of_version_1_are_read():
    pytest.importorskip("torch")
    script = """
        import json, pathlib, random, sys, numpy, torch
        from trainguard._resume import recall
        from trainguard._state import states

        fixture = pathlib.Path(sys.argv[1])
        sidecar, final = states.load(fixture / "sidecar"), states.load(fixture / "final.pt")
        states.set_random(final["random"])
        numbers = [random.random(), numpy.random.rand(), torch.rand(1).item()]
        steps = [sidecar["global_step"], sidecar["threads"], final["step"]]
        print(json.dumps([recall.read(fixture / "choice.json")["answer"], steps, numbers]))
    """
    done = trainguard("run", "--", *python(script), ROOT / "tests" / "fixtures" / "adapters-v1")
    assert done.returncode == 0, done.stderr
    # The numbers are those that the job which wrote final.pt went on to draw.
    numbers = [0.8444218515250481, 0.5488135039273248, 0.27086687088012695]
    assert json.loads(done.stdout) == [1, [24, 1, 24], numbers]


@pytest.mark.slow
@pytest.mark.parametrize("driver", ["loop", "lightning"])
def test_a_snapshot_and_the_calls_of_version_0_1_resume(driver):
    pytest.importorskip("torch" if driver == "loop" else driver)
    job = (sys.executable, JOBS / "released_job.py", driver)
    done = trainguard("run", "--standby", "off", "--", *job, ROOT / "tests" / "fixtures" / "resume-0.1")
    assert done.returncode == 0 and "goes on without that" not in done.stderr, done.stderr
    assert steps_by_attempt(".") == [list(range(7, 13))]
    # The job ended with these when nothing disturbed it. Another processor may round otherwise.
    assert list(map(float, done.stdout.split())) == pytest.approx(RELEASED_WEIGHTS[driver], abs=1e-5)
