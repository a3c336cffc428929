"""What a resume does on a device, shown on the stand-in for one."""

import json
import os
from pathlib import Path

import pytest

from support import ROOT, first_steps, python, status, steps_by_attempt
from support.frameworks import ENVIRONMENT, job, marks, results, resumes, supervised, undisturbed

pytestmark = marks("lightning")

# Steps on this device are not compared, so the best that a resume can be is "confirmed".
SLACK = 8192  # bytes, for the few numbers by which steps are compared; a layer has 16,384


def resume_on_a_full_device(stages, *options, **variables):
    """The device has only as much memory as each stage needs without trainguard."""
    command, bare = job("device_job.py", *stages), Path("bare")
    bare.mkdir()
    undisturbed(bare, command, PYTHONPATH=os.pathsep.join([str(ROOT / "python"), ENVIRONMENT["PYTHONPATH"]]))
    peaks = json.loads((bare / "peaks.json").read_text())
    Path("limits.json").write_text(json.dumps({stage: peak + SLACK for stage, peak in peaks.items()}))
    output = supervised(command, *options, **variables)
    assert results() == results(bare)
    return output


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.thorough)])
def test_a_resume_needs_no_more_device_memory_than_training_does(count):
    stages, faults = ["loop", "lightning", "transformers"][:count], "kill@8:now kill@107:now kill@207:now"
    resume_on_a_full_device(stages, "--snapshot-every", 2, FAULTS=faults)
    assert first_steps(".") == [1, 7, 107, 207][: count + 1]
    assert resumes() == [("confirmed", 6), ("confirmed", 18), ("confirmed", 30)][:count]


def test_a_resume_of_an_unedited_loop_needs_no_more_device_memory_either():
    resume_on_a_full_device(["unedited"], "--snapshot-every", 1, FAULTS="kill@7:now")
    assert first_steps(".") == [1, 7] and resumes() == [("confirmed", 6)]


@pytest.mark.thorough
def test_a_resume_from_a_checkpoint_needs_no_more_device_memory_either():
    resume_on_a_full_device(["lightning"], "--no-snapshots", FAULTS="kill@7:now")
    assert first_steps(".") == [1, 5] and resumes() == [("confirmed", 4)]


def test_a_loop_that_replays_a_captured_step_resumes_in_the_graphs_own_memory():
    """Its warm-up and its capture make four steps before the loop, which are no start from zero."""
    output = resume_on_a_full_device(["graph"], "--snapshot-every", 1, FAULTS="kill@7:now")
    assert "began to train" not in output and "cannot be resumed" not in output
    assert steps_by_attempt(".") == [list(range(1, 8)), list(range(7, 13))]
    assert resumes() == [("confirmed", 10)] and status("run")["attempts"][1]["last_step"] == 16
    losses = Path("losses.txt").read_text()
    assert losses == Path("bare/losses.txt").read_text() and len(set(losses.split()[1::2])) == 12


def test_snapshots_leave_out_only_the_gradients_that_the_script_drops():
    supervised(
        python("""
            import stand_in_device, torch
            from trainguard._state import randomness, states
            from trainguard._steps import progress

            def kept(clear, passes=1):
                model = torch.nn.Linear(1, 1)
                optimizer = torch.optim.SGD(model.parameters(), 0.1)
                for step in range(8):
                    clear(model, step)
                    model(torch.ones(1)).backward()
                    optimizer.step()
                    progress.spent_gradients()
                for _ in range(passes - 1):
                    model(torch.ones(1)).backward()
                gradients = states.get_gradients(model, progress.spent_gradients())
                return [name for name, gradient in gradients.items() if torch.is_tensor(gradient)]

            assert kept(lambda model, step: model.zero_grad()) == []
            assert kept(lambda model, step: setattr(model.bias, "grad", None)) == ["weight"]
            assert kept(lambda model, step: step % 3 or model.zero_grad()) == ["weight", "bias"]
            assert kept(lambda model, step: model.zero_grad(), passes=2) == ["weight", "bias"]
            assert kept(lambda model, step: model.zero_grad(set_to_none=False)) == []
            decay = lambda model, step: step and (model.weight.grad.mul_(0.9), model.bias.grad.mul_(0.9))
            assert kept(decay) == ["weight", "bias"]

            def kept_of_two(script):
                first, second = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
                one, other = (torch.optim.SGD([each], 0.1, foreach=True) for each in (first, second))
                for _ in range(8):
                    exec(script)
                    spent = progress.spent_gradients()
                return [id(each) not in spent for each in (first, second)]

            both = "(first * second).backward(); "
            steps = "one.step(); other.step()"
            assert kept_of_two(f"one.zero_grad(); other.zero_grad(False); {both}{steps}") == [False, False]
            assert kept_of_two(f"one.zero_grad(); {both}{steps}") == [False, True]
            in_turn = "one.zero_grad(); {}one.step(); other.zero_grad(); " + both + "other.step()"
            assert kept_of_two(in_turn.format("first.backward(); ")) == [False, False]
            assert kept_of_two(in_turn.format(both)) == [False, True]
            clipped = "first.backward(); torch.nn.utils.clip_grad_norm_([first, second], 0.1); "
            assert kept_of_two(in_turn.format(clipped)) == [False, True]
        """),
        *("--max-restarts", 0),
    )


def test_any_devices_generator_is_kept_and_an_rnns_own_is_doubted():
    supervised(
        python("""
            import stand_in_device, torch
            from trainguard._state import randomness

            torch.xpu = torch.standin  # as on a machine with Intel's GPU
            draw = lambda: torch.rand(1, device=stand_in_device.DEVICE).item()
            draw()
            state = randomness.capture()
            randomness.restore(state)
            assert torch.standin.generator_sets == 0
            for name in ("xpu", "standin"):
                first = draw()
                randomness.restore({key: state[key] for key in ("python", "torch", name)})
                assert draw() == first
                randomness.restore(state)

            network = torch.nn.LSTM(2, 2, num_layers=2, dropout=0.5)
            assert not randomness.doubts(network)
            assert "inside LSTM" in randomness.doubts(network.to(stand_in_device.DEVICE))[0]
        """),
        *("--max-restarts", 0),
    )
