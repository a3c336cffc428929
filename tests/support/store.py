"""Run a job's saves and the supervisor's tending one call at a time (tests/programs/store_driver.c).

A job is a function, run in a forked child with the in-job layer attached, so PyTorch is imported only once.
"""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from support import BUILD, ROOT

DRIVER = str(BUILD / "tests" / "store_driver")
LAYER = BUILD / "lib" / "trainguard"
FAULTY_DISK = str(BUILD / "tests" / "libfaulty_disk.so")


def weights(step, size=2000):
    return {"a.weight": torch.full((size,), float(step)), "b.weight": torch.arange(50.0) + step}


def optimizer(step):
    return {"state": {0: {"exp_avg": torch.full((500,), float(step))}}, "param_groups": [{"params": [0]}]}


def state(step, size=2000):
    return {"model": weights(step, size), "optimizer": optimizer(step)}


def serialized(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def step_in(path):
    content = torch.load(path)
    content = content.get("model", content)
    return int((content["a.weight"] if "a.weight" in content else content["state"][0]["exp_avg"])[-1])


def layer():
    """In a job: the modules that adapters use."""
    from trainguard._core import ffi, job
    from trainguard._saves import saves

    return SimpleNamespace(ffi=ffi, library=job, saves=saves)


def train_to(step):
    while layer().library.get_step() < step:
        layer().library.step()
    return step


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Raises:
    """Put in a checkpoint, it makes the save call `action` half way."""

    def __init__(self, action):
        self.action = action

    def __reduce__(self):
        self.action()


def names(folder="."):
    return sorted(set(os.listdir(folder)) - {"run"})


class Run:
    def __init__(self, *patterns, folder="run", keep=3, budget=0):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.options = [keep, budget]
        self.patterns = [os.path.abspath(pattern) for pattern in patterns]
        self.attempt, self.step, self.resume_step = 0, -1, 0
        self.events, self.progress = [], {}

    @contextlib.contextmanager
    def listening(self):
        """One attempt. Yields the job's variables."""
        self.attempt += 1
        command = [DRIVER, "listen", self.folder, str(self.attempt), str(self.resume_step)]
        with tempfile.TemporaryFile("w+") as log:
            driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            channel = json.loads(driver.stdout.readline())
            copier = subprocess.Popen(["cat"], stdin=driver.stdout, stdout=log)
            try:
                yield {
                    "TRAINGUARD_CHANNEL": channel,
                    "TRAINGUARD_LIBRARY": str(LAYER / "libtrainguard.so"),
                    "PYTHONPATH": str(LAYER),
                }
            finally:
                driver.stdin.close()
                assert (driver.wait(), copier.wait()) == (0, 0)
                driver.stdout.close()
            log.seek(0)
            *self.events, self.progress = map(json.loads, log)
            self.step = self.progress["step"]

    def job(self, function, meanwhile=lambda pid: None):
        """Run it as the next attempt. It may be killed, but must raise nothing."""
        with self.listening() as variables, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            if not (pid := os.fork()):
                _be_job(function, variables)
            meanwhile(pid)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGKILL)
        assert not [text for text in self.said("notice") if "the job goes on without that" in text]

    def script(self, source, *arguments, env=None, python=sys.executable):
        """The same in a Python of its own, as the supervisor starts one."""
        Path("job.py").write_text(source)
        with self.listening() as variables:
            variables = {**os.environ, **variables, **(env or {})}
            command = [python, "job.py", *map(str, arguments)]
            return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    def said(self, kind, field="text"):
        return [event[field] for event in self.events if event["kind"] == kind]

    def command(self, mode):
        in_job = "trainguard._core.job" in sys.modules
        step = layer().library.get_step() if in_job else self.step
        words = [DRIVER, "tend", self.folder, self.attempt, step, *self.options, mode, *self.patterns]
        return list(map(str, words))

    def tend(self, mode="tend"):
        """A job may call this too, to stand for the supervisor's work at that moment."""
        done = subprocess.run(self.command(mode), stdout=subprocess.PIPE, check=True)
        answer = SimpleNamespace(**json.loads(done.stdout))
        if mode != "stamp":
            answer.name = os.path.relpath(answer.checkpoint) if answer.checkpoint else None
        if mode in ("restore", "disown"):
            self.resume_step = max(answer.step, 0)
        return answer

    def restore(self):
        return self.tend("restore")

    def held(self):
        """The files that the store holds, oldest first."""
        return sorted(self.folder.glob("generations/*/[0-9]*-*"))


def _be_job(function, variables):
    code = 1
    try:
        os.environ.update(variables)
        sys.path.insert(0, str(LAYER))
        for name in [name for name in sys.modules if name.startswith("safetensors")]:
            del sys.modules[name]
        from trainguard import _bootstrap

        _bootstrap.start()
        function()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(code)


def on_small_disk(megabytes, function):
    """Call a test module's function in a new Python, on a file system of its own that can really fill up."""
    unshare = ["env", "unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mkdir -p disk && mount -t tmpfs -o size={megabytes}m tmpfs disk && cd disk"
    if subprocess.run([*unshare, mount], capture_output=True, check=False).returncode:
        pytest.skip("mounting a small file system needs unshare and user namespaces")
    call = f"import {function.__module__} as tests; tests.{function.__name__}()"
    path = [ROOT / "tests", Path(sys.modules[function.__module__].__file__).parent]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path)), "TG_BUILD": str(BUILD)}
    subprocess.run(
        [*unshare, f'{mount} && exec "$0" -c "$1"', sys.executable, call], env=variables, check=True
    )
