"""A snapshot costs what has changed: frozen weights are kept once, and no change to them is missed."""

import sys
from pathlib import Path

import pytest

from support import JOBS, call, final_weights, first_steps, python, status, trainguard
from support.snapshots import hooks, stored

pytestmark = [pytest.mark.slow, pytest.mark.windows]

JOB = (sys.executable, JOBS / "frozen_base.py")
OPENS = """if True:
    import sys, torch
    waiting = [torch.load(sys.argv[1], weights_only=False)]
    for each in waiting:
        waiting += each.values() if isinstance(each, dict) else each if type(each) in (list, tuple) else ()
    large = [each for each in waiting if torch.is_tensor(each) and each.shape == (1024, 1024)]
    print(sum(bool(each.std() > 0.01) for each in large), "trainguard" in sys.modules)
"""


def crash(style, variables):
    """Return the weights that the job had as it died. Its last snapshot is of step 9."""
    done = trainguard("run", "--max-restarts", 0, "--snapshot-every", 3, "--", *JOB, style, env=variables)
    assert done.returncode != 0 and "could not" not in done.stderr, done.stderr
    return final_weights(done.stdout)


def resume(variables):
    done = trainguard("resume", env=variables)
    assert done.returncode == 0 and "could not" not in done.stderr, done.stderr
    assert (first_steps("."), status()["attempts"][-1]["resume"]) == ([1, 10], "exact")
    return done.stdout


def frozen_files():
    return sorted(Path().glob(".trainguard/*/adapters/frozen/*.pt"))


@pytest.mark.parametrize(
    "style",
    [
        "unedited",
        "run",
        *(pytest.param(each, marks=pytest.mark.thorough) for each in ("lightning", "trainer")),
    ],
)
def test_frozen_weights_stay_out_of_snapshots_but_for_those_that_change_unseen(style):
    """Neither change moves the version that PyTorch counts. The second is outside the watched pages."""
    variables = hooks("""
        if step == 8:
            model.base[10].weight.data[500, 500] += 1
            model.base[11].weight.numpy()[-1, -1] += 1
    """)
    weights = crash(style, variables)
    assert 8 << 20 < stored()[9].stat().st_size < 9 << 20
    assert trainguard("verify", stored()[9], *frozen_files()).returncode == 0
    assert final_weights(resume(variables)) == weights
    assert not frozen_files()


def test_a_snapshot_opens_whole_without_trainguard_and_resumes_a_base_that_is_not_built_again():
    setup = "attempt == 2 and [nn.init.zeros_(each) for each in model.base.parameters()]"
    weights = crash("run", hooks(setup=setup))
    assert call(*python(OPENS), stored()[9]).stdout == "12 False\n"
    times = {str(path): path.stat().st_mtime_ns for path in frozen_files()}
    assert len(times) == 12
    is_as_written = f"print({{path: os.stat(path).st_mtime_ns for path in {[*times]}}} == {times})"
    output = resume(hooks(setup=setup, at_the_end=is_as_written))
    assert (final_weights(output), output.split()[-1]) == (weights, "True")


def test_a_resume_takes_what_the_script_has_built_for_a_frozen_file_that_is_gone_or_damaged():
    weights = crash("run", {})
    gone, damaged = frozen_files()[:2]
    gone.unlink()
    with damaged.open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"rot")
    assert final_weights(resume({})) == weights


def test_a_frozen_block_goes_quietly_once_python_has_cleared_pytorch():
    code = """if True:
        import torch
        from trainguard._snapshot import frozen
        block = frozen.Block(torch.ones(3).untyped_storage(), ("storage", torch.FloatStorage, "0", "cpu", 3))
        torch.storage.UntypedStorage = None
        del block
    """
    done = trainguard("run", "--", *python(code))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.posix
def test_a_change_that_another_process_makes_to_shared_weights_is_not_missed():
    change = """
        if step == 8 and not os.fork():
            model.base[11].weight.numpy()[500, 500] += 1
            os._exit(0)
        step == 8 and os.wait()
    """
    variables = hooks(change, "model.base[11].share_memory()")
    weights = crash("unedited", variables)
    assert final_weights(resume(variables)) == weights
