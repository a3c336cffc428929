"""How a later attempt knows a script's training calls again. No framework is needed."""

import json
import sys
from pathlib import Path

import pytest

from support import ROOT, python, trainguard

# Each attempt makes its list of calls, [values, whether it finishes], and all but the last then die.
SCRIPT = """
import json, os, sys
from trainguard import _library
from trainguard._resume import calls

attempts = json.loads(sys.argv[1])
known = []
for values, finishes in attempts[_library.attempt() - 1]:
    description = calls.Description.of(values)
    call = calls.recognise("Test", description, 0, lambda call: False)
    known.append(call and call.number)
    call = call or calls.add("Test", description, 0)
    call.finished = finishes
    call.write()
if _library.attempt() < len(attempts):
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


@pytest.mark.slow
def test_a_choice_a_sidecar_and_a_final_state_of_version_1_are_read():
    pytest.importorskip("torch")
    script = """
        import json, pathlib, random, sys, numpy, torch
        from trainguard import _recall
        from trainguard._resume import states

        fixture = pathlib.Path(sys.argv[1])
        sidecar, final = states.load(fixture / "sidecar"), states.load(fixture / "final.pt")
        states.set_random(final["random"])
        numbers = [random.random(), numpy.random.rand(), torch.rand(1).item()]
        steps = [sidecar["global_step"], sidecar["threads"], final["step"]]
        print(json.dumps([_recall.read(fixture / "choice.json")["answer"], steps, numbers]))
    """
    done = trainguard("run", "--", *python(script), ROOT / "tests" / "fixtures" / "adapters-v1")
    assert done.returncode == 0, done.stderr
    # The numbers are those that the job which wrote final.pt went on to draw.
    numbers = [0.8444218515250481, 0.5488135039273248, 0.27086687088012695]
    assert json.loads(done.stdout) == [1, [24, 1, 24], numbers]
