"""Fixtures for the end-to-end tests, which drive the built program."""

import os
import shutil
import subprocess

import pytest

from support import EXAMPLES, PROGRAM, ROOT, UNDER_WINE


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _jobs_can_import_faults(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES), prepend=os.pathsep)


@pytest.fixture
def start():
    """Start trainguard in the background. Whatever a test leaves running is killed, and its job with it."""
    started = []

    def start(*arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [PROGRAM, *map(str, arguments)]
        started.append(subprocess.Popen(command, env={**os.environ, **(env or {})}, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


# The rest fork, trace, preload or build, or need a framework that requirements/wine.txt leaves out.
# fmt: off
ON_WINDOWS = {
    "c_api", "cases", "doctor", "doctor_install", "events", "explain", "explain_run", "fence", "gpu_waits",
    "hang", "hunt", "inputs", "job_files", "journal", "layer", "loop", "places", "ranks", "remedies",
    "report", "reproducer", "resume", "run", "run_checkpoints", "run_folder", "runs", "secrets", "settings",
    "snapshot_torch", "snapshots", "standby", "stop",
}
# fmt: on
if not UNDER_WINE:  # these start the program too often for it
    ON_WINDOWS |= {"salvage", "verify", "verify_folders", "doctor_fake_gpu"}
if os.name == "nt":
    import _winapi

    if UNDER_WINE:  # Wine 8 aborts in this call, and shutil can do without
        vars(_winapi).pop("CopyFile2", None)
    collect_ignore = [
        path.name
        for path in (ROOT / "tests").glob("test_*.py")
        if path.stem[len("test_") :] not in ON_WINDOWS
    ]


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs signals, a pseudo-terminal or a POSIX shell")
    if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def _own_machine_history(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRAINGUARD_STATE", str(tmp_path_factory.mktemp("state")))
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)  # or a test's signal could requeue the job that runs the tests
    monkeypatch.setenv("TRAINGUARD_NO_CHECKS", "1")  # what they find depends on the machine


@pytest.fixture(autouse=True)
def _trackers_stay_offline(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.getbasetemp() / "wandb"
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
