"""The warm standby takes over as a fresh start would, or not at all."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from support import PROGRAM, RESUME_WITH, TRAIN, final_weights, first_steps, status, trainguard, wait_until
from support.standby import finish, importers, make_job, standby_is_ready

pytestmark = [pytest.mark.slow, pytest.mark.windows]


@pytest.fixture
def job(start, monkeypatch):
    return make_job(start, monkeypatch)


@pytest.mark.wine
def test_script_cannot_tell_a_standby_from_a_fresh_start(job):
    supervisor = job()
    wait_until(standby_is_ready)
    first, second, warm = finish(supervisor)
    assert warm and importers()[:2] == ["attempt", "standby"] and "attempt" not in importers()[1:]
    assert first["before"] == [False, None, None] and first["saw"] == ["same", None] and not first["lazy"]
    assert second == first


def tops(supervisor):
    return [line.split()[1] for line in supervisor.stderr.read().splitlines() if line.startswith("top ")]


@pytest.mark.parametrize(
    "before_import", ["os.environ['RUN_NAME'] = str(time.time())", "os.environ['DRAW'] = '1'\nrandom.seed(0)"]
)
def test_standby_serves_past_an_unread_variable_or_a_seeded_generator(job, before_import):
    supervisor = job(before_import)
    wait_until(standby_is_ready)
    first, second, warm = finish(supervisor)
    assert warm and tops(supervisor) == ["1", "2"]
    assert second == first


@pytest.mark.parametrize(
    "before_import",
    ["os.environ['BEFORE'] = str(attempt)", "if attempt == 2: os.environ['OMP_NUM_THREADS'] = '2'"],
)
def test_import_that_may_meet_other_variables_is_not_preloaded(job, before_import):
    supervisor = job(before_import)
    wait_until(lambda: Path("imports.log").exists() and "standby" in importers())
    _, second, warm = finish(supervisor)
    assert not warm and importers() == ["attempt", "standby", "attempt"] and tops(supervisor) == ["1", "2"]
    assert second["saw"][0] == ("2" if "BEFORE" in before_import else "same")


def test_library_is_imported_afresh_when_the_script_surprises_the_standby(job):
    supervisor = job("os.environ.update({'BEFORE': 'other'} if attempt == 2 else {})")
    wait_until(standby_is_ready)
    _, second, warm = finish(supervisor)
    assert not warm and second["saw"][0] == "other" and tops(supervisor) == ["1", "2"]


def test_import_hook_of_a_library_that_is_still_hidden_is_no_surprise(job):
    library = Path("site-packages", "timm")
    library.mkdir()
    (library / "__init__.py").write_text(
        "import sys\nclass Finder:\n    def find_spec(*_): pass\nsys.meta_path.append(Finder())"
    )
    supervisor = job("if attempt == 1: import timm")
    wait_until(standby_is_ready)
    _, _, warm = finish(supervisor)
    assert warm and importers().count("attempt") == 1


def test_standby_runs_the_script_that_the_run_began_with(job):
    supervisor = job()
    wait_until(standby_is_ready)
    Path("job.py").write_text("print('{}')")
    first, second, warm = finish(supervisor)
    assert warm and second == first


@pytest.mark.wine
def test_library_that_is_mended_meanwhile_is_imported_again(job):
    supervisor = job()
    wait_until(standby_is_ready)
    Path("site-packages", "einops", "part.py").write_text("value = 22")
    _, second, warm = finish(supervisor)
    assert second["part"] == 22 and not warm


def test_import_that_brings_in_pytorch_and_starts_the_gpu_is_not_preloaded(job):
    library = Path("site-packages", "einops")
    with open(library / "__init__.py", "a") as source:
        source.write("import torch\ntry:\n    torch._C._cuda_init()\nexcept Exception:\n    pass\n")
        source.write("open('gpu.log', 'a').write(str('TRAINGUARD_CHANNEL' in os.environ) + ' ')\n")
    supervisor = job()
    wait_until(lambda: Path("imports.log").exists() and "standby" in importers())
    standby = int(Path("importer.pid").read_text())
    wait_until(lambda: not psutil.pid_exists(standby) or standby_is_ready())
    _, _, warm = finish(supervisor)
    assert not warm and Path("gpu.log").read_text().split() == ["True", "True"]


def test_run_that_has_trained_for_long_gets_its_next_standby_at_once(job):
    """A new run gets one after 10 s, which the second attempt does not last."""
    second = """
        if attempt == 2:
            import einops
            job.step()
            for _ in range(160):
                time.sleep(0.05 * (open("imports.log").read().count("standby") < 2))
    """
    supervisor = job(second, options=())
    wait_until(standby_is_ready)
    finish(supervisor)
    assert importers().count("standby") == 2


def test_standby_that_is_still_importing_does_not_take_over(job):
    supervisor = job("os.environ['STALL'] = '1'")
    wait_until(Path("die").exists)
    first, second, warm = finish(supervisor)
    assert not warm and second == first and len(status()["attempts"]) == 2


def test_no_standby_when_off(job):
    supervisor = job(options=("--standby", "off"))
    wait_until(lambda: Path("out.log").read_text() and status()["attempts"][0]["last_step"])
    *_, warm = finish(supervisor)
    assert not warm and importers() == ["attempt", "attempt"]


@pytest.mark.posix
@pytest.mark.parametrize("number", ["SIGTERM", "SIGKILL"])
def test_standby_ends_with_the_supervisor_and_never_runs_the_script(job, number):
    supervisor = job()
    wait_until(standby_is_ready)
    process = Path("/proc", Path("importer.pid").read_text())
    assert process.exists() and importers() == ["attempt", "standby"]
    supervisor.send_signal(getattr(signal, number))
    wait_until(lambda: not process.exists())
    supervisor.wait(120)
    assert len(Path("out.log").read_text().splitlines()) == 1


def test_real_job_resumes_exactly_through_a_standby():
    undisturbed = trainguard("run", "--", sys.executable, TRAIN, "plain", "--epochs", 2)
    # The first attempt waits, in a step, for its standby.
    Path("waits.py").write_text(f"""if True:
        import json, os, runpy, subprocess, sys, time
        sys.path.insert(0, {os.path.dirname(TRAIN)!r})
        import faults
        record_step = faults.record_step
        def ready():
            answer = subprocess.run([{PROGRAM!r}, "status", "--json"], capture_output=True).stdout
            return any(attempt["standby_ready"] for attempt in json.loads(answer)["attempts"])
        def wait_then_record(folder, step, loss):
            while step == 50 and not ready():
                time.sleep(0.3)
            record_step(folder, step, loss)
        faults.record_step = wait_then_record
        runpy.run_path({TRAIN!r}, run_name="__main__")
    """)
    command = (sys.executable, "waits.py", "out", "--epochs", 2)
    result = trainguard("run", "--standby", "on", *RESUME_WITH, "--", *command, env={"FAULTS": "kill@50"})
    assert result.returncode == 0, result.stderr
    second = status()["attempts"][1]
    assert (second["warm"], second["resume"], first_steps("out")) == (True, "exact", [1, 41])
    assert final_weights(result.stdout) == final_weights(undisturbed.stdout)
