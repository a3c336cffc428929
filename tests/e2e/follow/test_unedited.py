"""Scripts that know nothing of trainguard, killed in mid-epoch."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import JOBS, ROOT, first_steps, journal, status, steps_by_attempt, trainguard, wait_until
from support.frameworks import ENVIRONMENT, run_bare
from support.unedited import assert_ends_as_if_undisturbed, bare, killed, result, resumes, script

pytestmark = [pytest.mark.slow, pytest.mark.windows]

LIBRARY = """
class _Counter:
    __slots__ = ("count",)

_counter = _Counter()
_counter.count, _ticks = 0, []

def tick():
    _counter.count += 1
    _ticks.append(None)

def read():
    return _counter.count, len(_ticks)
"""


@pytest.mark.parametrize("workers", [2, pytest.param(0, marks=pytest.mark.thorough)])
def test_epochs_across_functions_go_on_in_mid_epoch(workers):
    assert_ends_as_if_undisturbed(script("epochs.py", workers), [7, 32], 5, [1, 6, 31], "--standby", "on")


@pytest.mark.wine
def test_loop_with_a_spawned_worker_goes_on_in_mid_epoch():
    assert_ends_as_if_undisturbed(script("spawning.py"), [11], 4, [1, 9])


@pytest.mark.oldest
def test_while_loop_goes_on_with_its_endless_iterators():
    assert_ends_as_if_undisturbed(script("endless.py"), [27], 12, [1, 26])


@pytest.mark.oldest
def test_later_training_goes_on_after_only_the_last_steps_of_the_earlier_ones():
    command = script("stages.py")
    done = killed(command, [58, 95], 4)
    assert done.returncode == 0, done.stderr
    assert [how for how, _ in resumes()] == ["exact", "exact"], done.stderr
    _, second, third = steps_by_attempt(".")
    passed = [*range(10, 13), *range(29, 33), *range(49, 53)]
    assert second == [*passed, *range(57, 96)]
    assert third == [*passed, *range(69, 73), *range(93, 103)]
    assert result(done, ".") == bare(command)


@pytest.mark.posix
def test_accelerate_goes_on_in_two_ranks():
    pytest.importorskip("accelerate")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    assert_ends_as_if_undisturbed([*launch, *script("accelerated.py")[1:]], [19], 4, [1, 17])


@pytest.mark.posix
def test_while_loop_goes_on_in_two_ranks():
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    assert_ends_as_if_undisturbed([*launch, *script("while_ranks.py")[1:]], [13], 10, [1, 12])


def test_state_in_libraries_classes_and_the_process_comes_back_and_secrets_are_not_stored():
    folder = Path("site-packages").resolve()
    folder.mkdir()
    (folder / "counting_library.py").write_text(LIBRARY)
    command = script("hidden.py", folder)
    done = killed(command, [7], 5, "--standby", "off", "--max-restarts", "0")
    (snapshot,) = Path(status()["folder"]).glob("generations/*/snapshot.pt")
    assert b"notToBeStored" not in snapshot.read_bytes()
    show = f"import torch; print(list(torch.load({str(snapshot)!r})['weights']['model'])[:3])"
    assert (
        subprocess.check_output([sys.executable, "-c", show], text=True).strip()
        == "['0.weight', '0.bias', '1.weight']"
    )

    done = trainguard("resume", env={**ENVIRONMENT, "KILLS": "7"})
    assert [how for how, _ in resumes()] == ["exact"], done.stderr
    assert done.stdout.startswith("2 6\n") and result(done, ".") == bare(command)


@pytest.mark.posix
def test_restart_reads_its_snapshot_in_place_and_then_lets_go_of_it():
    done = killed(command := script("mapped.py"), [6], 4)
    assert first_steps(".") == [1, 5] and resumes()[0][0] == "exact", done.stderr
    before, after = done.stdout.splitlines()[5:7]
    # The buffer for the next snapshot is mapped ahead, but not yet in a restart's first step.
    assert before in ("step 6 maps 1", "step 6 maps 2") and after == "step 5 maps 0"
    assert result(done, ".") == bare(command)


@pytest.mark.parametrize("arguments", [[], pytest.param(["with Run"], marks=pytest.mark.thorough)])
def test_spent_gradients_of_two_optimizers_are_left_out(arguments):
    import torch

    killed(command := script("gan.py", *arguments), [9], 4, "--standby", "off", "--max-restarts", 0)
    newest = max(Path(status()["folder"]).glob("generations/*/snapshot.pt"))
    assert 2 < newest.stat().st_size / (4 * 200 * 200) < 3 and trainguard("verify", newest).returncode == 0
    assert "'weight'" in repr(torch.load(newest))
    done = trainguard("resume", env={**ENVIRONMENT, "KILLS": "9"})
    assert [how for how, _ in resumes()] == ["exact"] and first_steps(".") == [1, 9], done.stderr
    assert result(done, ".") == bare(
        command, PYTHONPATH=f"{ROOT / 'python'}{os.pathsep}{ENVIRONMENT['PYTHONPATH']}"
    )


def test_prefetching_thread_is_named_before_it_matters_and_rules_out_exact():
    command = script("prefetching.py")
    done = killed(command, [18], 5)
    ((how, detail),) = resumes()
    assert how == "approximate" and "the thread prefetcher runs beside the loop" in detail
    assert done.stderr.index("the thread prefetcher") < done.stderr.index("attempt 1 crashed")
    assert first_steps(".") == [1, 16] and result(done, ".") == bare(command)


@pytest.mark.posix
@pytest.mark.parametrize(("listed", "how"), [("caching.py", "exact"), ("editable.pth", "approximate")])
def test_module_outside_site_packages_is_a_library_only_if_its_installer_lists_it(listed, how):
    Path("target/caching-1.0.dist-info").mkdir(parents=True)
    Path("target/caching-1.0.dist-info/RECORD").write_text(f"{listed},sha256=x,1\n")
    Path("target/caching.py").write_text(
        "import functools\n@functools.lru_cache\ndef scale():\n    return 2\n"
    )
    done = killed(script("cached.py", Path("target").resolve()), [7], 5)
    assert [each for each, _ in resumes()] == [how], done.stderr
    assert ("cannot see inside" in done.stderr) == (how == "approximate")


def test_stage_of_a_shell_script_starts_over_after_one_that_had_finished():
    first, second = (shlex.join(map(str, script(*each))) for each in (["prefetching.py"], ["epochs.py", 0]))
    command = ["sh", "-ec", f"KILLS= {first} > first.txt; {second}"]
    done = killed(command, [2, 17], 5)
    assert done.returncode == 0, done.stderr
    assert [steps[0] for steps in steps_by_attempt(".")] == [1, 1, 1, 15]
    assert resumes()[-1][0] == "exact" and result(done, ".") == bare(command)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a hook's own frame stays in a traceback")
def test_healthy_job_cannot_tell():
    command = script("watchful.py")
    done = killed(command, [], 2)
    assert done.stdout == run_bare(".", command).stdout and "line " in done.stdout
    assert "trainguard" not in done.stderr
    assert journal("outlook")[-1]["ours"] == "exact", "no snapshot has read the script's state"


@pytest.mark.posix
def test_run_goes_on_after_a_stop_and_after_an_edit(start):
    source = Path(script("edited.py")[1]).read_text()
    Path("train.py").write_text(source)
    Path("stop-me").touch()
    variables = {"PYTHONPATH": os.pathsep.join([ENVIRONMENT["PYTHONPATH"], str(JOBS / "unedited")])}
    run = start("run", "--snapshot-every", 18, "--", sys.executable, "train.py", env=variables)
    wait_until(Path("awaits-stop").exists)
    run.terminate()
    time.sleep(1)
    Path("stop-me").unlink()
    run.wait(120)
    assert status()["state"] == "interrupted"
    assert "KeyError" in trainguard("resume", env=variables).stderr

    mended = source.replace("EPOCHS, MISTAKE = 3, True", "\n\nEPOCHS, MISTAKE = 4, False").replace(
        "    model, step =", "    torch.ones(1)\n    model, step ="
    )
    Path("train.py").write_text(mended.replace("optimizer.zero_grad", "optimizer.zero_gard"))
    assert "zero_gard" in trainguard("resume", env=variables).stderr and resumes()[-1][0] != "failed"

    Path("train.py").write_text(mended)
    done = trainguard("resume", env=variables)
    assert first_steps(".") == [1, 8, 19], done.stderr
    assert done.stdout == run_bare(".", [sys.executable, "train.py"], **variables).stdout
