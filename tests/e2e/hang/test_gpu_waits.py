"""Case C: a CUDA program that is not rebuilt hangs, or crashes, in its wait for the GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, JOBS, endings, journal, python, trainguard

pytestmark = pytest.mark.windows

WINDOWS = os.name == "nt"
WAITER = BUILD / "tests" / ("gpu_waiter.exe" if WINDOWS else "gpu_waiter")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def install(fake, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(next((BUILD / "tests").glob(f"*{fake}.{'dll' if WINDOWS else 'so'}")), path)


@pytest.fixture
def waiter(tmp_path, monkeypatch):
    """Runs a C trainer on the fake driver, with a toolkit whose CUPTI has to be found."""
    driver = install("fake_cuda_waits", tmp_path / ("nvcuda.dll" if WINDOWS else "libcuda.so.1"))
    cupti = "cupti64_2025.3.1.dll" if WINDOWS else "libcupti.so.13"
    install("fake_cupti", tmp_path / "toolkit" / "extras" / "CUPTI" / "lib64" / cupti)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    for name in ("CUDA_INJECTION64_PATH", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING", "TRAINGUARD_CUPTI"):
        monkeypatch.delenv(name, raising=False)

    def run(*options, steps=40, **env):
        job = [WAITER, driver, "checkpoint", steps]
        done = trainguard("run", "--checkpoint", "checkpoint", *options, "--", *job, env=env)
        print(done.stderr)
        return done

    return run


def trials():
    """The last word on each remedy, in the order of their first."""
    return {record["name"]: record for record in journal("remedy")}


def starts(done):
    return [int(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("from step")]


@pytest.mark.slow
@pytest.mark.wine
def test_a_hang_in_the_wait_lasts_until_the_wait_polls(waiter):
    done = waiter("--hang-after", 2, FAKE_CUDA_CURE="polling")
    assert done.returncode == 0
    assert endings() == ["hang", "hang", "hang", "finished"]
    assert starts(done) == [0, 5, 10, 15]
    assert Path("checkpoint").read_text() == "40\n"
    assert [(name, trial["effect"]) for name, trial in trials().items()] == [
        ("blocking-wait", "taken"),
        ("polling-wait", "taken"),
    ]
    assert trials()["blocking-wait"]["state"] == "failed"
    assert "polling-wait" in done.stderr
    assert "a thread is in a call to the GPU's driver" in done.stderr


@pytest.mark.slow
@pytest.mark.wine
@pytest.mark.parametrize(
    ("cure", "remedies"),
    [
        ("blocking", ["blocking-wait"]),
        ("CUDA_MODULE_LOADING", ["blocking-wait", "polling-wait", "launch-blocking", "eager-modules"]),
    ],
)
def test_a_crash_in_the_wait_climbs_the_ladder_until_it_is_cured(waiter, cure, remedies):
    done = waiter(steps=60, FAKE_CUDA_CURE=cure, FAKE_CUDA_FAULT="crash")
    assert done.returncode == 0
    assert list(trials()) == remedies
    assert [trial["state"] == "failed" for trial in trials().values()] == [
        name != remedies[-1] for name in remedies
    ]
    assert starts(done) == list(range(0, 5 * len(endings()), 5))
    assert remedies[-1] in done.stderr


@pytest.mark.slow
def test_a_hang_outside_the_driver_gets_none_of_these_remedies(waiter):
    done = waiter("--hang-after", 1, "--max-restarts", 2, GPU_WAITER_STALL="1")
    assert endings() == ["hang"] * 3
    assert "GPU's driver" not in done.stderr
    assert not trials()


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ({"FAKE_CUPTI_TAKEN": "1"}, "a profiler or debugger is using CUPTI"),
        ({"TRAINGUARD_CUPTI": "missing"}, "none was found"),
        ({"CUDA_INJECTION64_PATH": "profiler"}, "CUDA_INJECTION64_PATH is set already"),
    ],
)
def test_a_wait_that_cannot_be_changed_says_why_and_the_job_runs(waiter, env, why):
    done = waiter("--with-remedy", "polling-wait", steps=5, **env)
    assert done.returncode == 0
    assert trials()["polling-wait"]["effect"] == "none"
    assert why in done.stderr


def test_nothing_is_injected_unasked_or_over_a_profiler(monkeypatch):
    monkeypatch.delenv("CUDA_INJECTION64_PATH", raising=False)
    job = ["--", *python("import os; print(os.environ.get('CUDA_INJECTION64_PATH'))")]
    preset, profiler = ["--with-remedy", "blocking-wait"], {"CUDA_INJECTION64_PATH": "profiler"}
    assert trainguard("run", *job).stdout == "None\n"
    assert "libtrainguard_cuda" in trainguard("run", *preset, *job).stdout
    assert trainguard("run", *preset, *job, env=profiler).stdout == "profiler\n"


@pytest.fixture(scope="module")
def spinning(tmp_path_factory):
    program = tmp_path_factory.mktemp("cuda") / "spinning"
    command = ["nvcc", "-arch=native", "-cudart=static", "-o", program, JOBS / "spinning.cu"]
    subprocess.run(command, check=True)
    return program


@pytest.mark.slow
@pytest.mark.gpu
@needs_nvcc
@pytest.mark.parametrize("remedy", [None, "blocking-wait", "polling-wait"])
def test_a_kernel_that_really_spins_is_caught_however_the_program_waits(spinning, remedy):
    options = [
        "--hang-after",
        4,
        "--checkpoint",
        "checkpoint",
        *(["--with-remedy", remedy] if remedy else []),
    ]
    done = trainguard("run", *options, "--", spinning, "checkpoint", 40, 12)
    print(done.stdout[-40:], done.stderr, trials())
    assert endings() == ["hang", "finished"]
    assert starts(done) == [0, 10]
    assert "weight 40," in done.stdout
    assert "a thread is in a call to the GPU's driver" in done.stderr
    assert {name: trial["effect"] for name, trial in trials().items()} == (
        {remedy: "taken"} if remedy else {}
    )
    # Only a wait that sleeps leaves the CPU idle.
    assert remedy != "blocking-wait" or float(done.stdout.split()[-1]) < 0.5


@pytest.mark.slow
@pytest.mark.gpu
def test_both_waits_take_effect_in_pytorch():
    code = (
        "import time, torch\nfor _ in range(50): torch.ones(9, device='cuda').sum().item(); time.sleep(0.01)"
    )
    presets = ["--with-remedy", "blocking-wait", "--with-remedy", "polling-wait"]
    done = trainguard("run", *presets, "--", sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr
    assert [trial["effect"] for trial in trials().values()] == ["taken", "taken"], done.stderr
