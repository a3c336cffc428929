"""A failed operation is written out as a script, which is run alone to tell the causes apart."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from test_gpu_evidence import FILL

from support import BUILD, JOBS, UNDER_WINE, attempt_file, journal, python, status, trainguard, wait_until

pytestmark = pytest.mark.windows

CUDNN = "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"

# A bug in a library, as every process that starts with this path sees it: one layout of one kernel fails.
BUGGY_LIBRARY = f"""
import os, torch
library, real = torch.library.Library("aten", "IMPL"), torch.ops.aten._slow_conv2d_backward.output_mask
def convolution_backward(gradient, image, weight, bias, stride, padding, *rest):
    if image.shape[-1] == 13 and os.environ.get("CUDNN_IS_BUGGY"):
        raise RuntimeError("{CUDNN}")
    return real(gradient, image, weight, weight.shape[2:], stride, padding, rest[-1])
library.impl("convolution_backward", convolution_backward, "CPU")
"""
if UNDER_WINE:  # where PyTorch hangs after any exception in a backward pass
    BUGGY_LIBRARY = f"""
import os, torch
class Buggy(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is torch.conv2d and arguments[0].shape[-1] == 13 and os.environ.get("CUDNN_IS_BUGGY"):
            raise RuntimeError("{CUDNN}")
        return function(*arguments, **keywords or {{}})
Buggy().__enter__()
"""


@pytest.fixture(autouse=True)
def _ample_time(monkeypatch):
    monkeypatch.setenv("TRAINGUARD_REPRODUCER_SECONDS", "280")


def run(code, *options, env=None):
    Path("train.py").write_text(code)
    done = trainguard(
        "run", "--standby", "off", "--no-snapshots", *options, "--", sys.executable, "train.py", env=env
    )
    print(done.stderr[-6000:])
    return done


def verdict(number=1):
    found = status()["attempts"][number - 1]["verdict"]
    return found["cause"], found["confidence"], "\n".join(item["text"] for item in found["evidence"])


def outcomes():
    return journal("outcome")


def check_each_operation(device):
    job = [sys.executable, JOBS / "failing_operations.py", device]
    done = trainguard("run", "--standby", "off", "--max-restarts", 0, "--", *job)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("reproduced") == 24


@pytest.mark.slow
def test_each_script_reaches_the_same_kernel_and_gives_nothing_of_the_job_away():
    check_each_operation("cpu")


@pytest.mark.slow
def test_an_operation_that_fails_alone_is_a_library_bug(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(BUGGY_LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=os.pathsep)
    code = """
import os, torch
os.environ["CUDNN_IS_BUGGY"] = "1"  # the script's own variables must reach the reproducer
model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.ReLU(), torch.nn.Conv2d(3, 4, 3))
model(torch.ones(1, 2, 13, 13)).sum().backward()
"""
    done = run(code, "--max-restarts", 0)
    cause, confidence, evidence = verdict()
    assert (cause, confidence) == ("library.cudnn", "likely")
    operation = "conv2d" if UNDER_WINE else "the backward pass of convolution"
    assert f"{operation} failed the same way every time" in evidence
    assert "reproducer.py" in done.stderr
    assert "(1, 2, 13, 13)" in attempt_file(1, "reproducer.py").read_text()
    assert CUDNN in attempt_file(1, "reproducer.log").read_text()
    assert outcomes()[0]["reproducer"] == "failed"


@pytest.mark.slow
def test_an_operation_that_passes_alone_had_met_a_full_gpu():
    Path("gpu").write_text("used=15900")
    nvml = {"TRAINGUARD_NVML": str(next((BUILD / "tests").glob("*fake_nvml.*"))), "FAKE_NVML": "gpu"}
    code = f"""
import os, pathlib, time, torch
from torch.overrides import TorchFunctionMode
class Full(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        raise RuntimeError("{CUDNN}")
layer, images = torch.nn.Conv2d(2, 3, 3), torch.ones(1, 2, 8, 8)
for _ in range(2):  # once a second sample has begun, the first is on record
    pathlib.Path("sampled").unlink(missing_ok=True)
    while not os.path.exists("sampled"):
        time.sleep(0.05)
with torch.autocast("cpu"), Full():
    layer(images)
"""
    run(code, "--max-restarts", 0, env=nvml)
    cause, confidence, evidence = verdict()
    assert (cause, confidence) == ("resource.gpu-memory", "likely")
    assert re.search(r"conv2d passed \d times; in the job it had failed with the GPU 99% full", evidence)
    assert 'torch.autocast("cpu", dtype=torch.bfloat16)' in attempt_file(1, "reproducer.py").read_text()


@pytest.mark.slow
def test_the_mark_on_autocast_leaves_torchscript_and_dynamo_alone():
    done = run("""
import torch
def product(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return x @ x
def broken(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        x = x @ x
        torch._dynamo.graph_break()
        return x @ x
graphs, script = [], getattr(torch.jit, "script", lambda function: function)  # the newest PyTorch has none
for function in script(product), torch.compile(broken, backend=lambda g, _: graphs.append(g) or g):
    assert function(torch.ones(2, 2)).dtype == torch.bfloat16
assert len(graphs) == 2
""")
    assert done.returncode == 0
    assert "trainguard" not in done.stderr


def stand_in(trial, error=CUDNN):
    """A job that reports an operation as the layer does. `trial` runs in place of the real one."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"import json, os, pathlib, sys, time\n{trial}\nos._exit(0)")
    code = f"""
        import os, sys
        from trainguard import _reproducer
        from trainguard._core import ffi
        _reproducer._write("")
        launch = "\\n".join(["conv2d", sys.executable, "PYTHONPATH=" + os.path.abspath("site")])
        ffi.tg_job_operation(b"RuntimeError: {error}", b"", launch.encode(), 10, 100)
        raise RuntimeError("{error}")
    """
    return ["--", *python(code)]


def test_a_failure_that_stays_with_one_card_points_to_it_and_is_tried_only_once():
    trial = f"""
found = {{"stage": "done", "on_gpu": True, "used": 1, "total": 100, "twin": 1}}
failed = {{"failures": 5, "error": "RuntimeError: {CUDNN}"}}
found.update({{"passes": 5}} if sys.argv[3:] == ["cuda:1"] else failed)
pathlib.Path(sys.argv[2]).write_text(json.dumps(found))
print("ran", file=open("runs", "a"), flush=True)
print("said", flush=True)
"""
    trainguard("run", "--max-restarts", 1, *stand_in(trial))
    for number in (1, 2):
        cause, confidence, evidence = verdict(number)
        assert (cause, confidence) == ("hardware.gpu", "likely")
        assert "it passed on another card of the same model" in evidence
    assert Path("runs").read_text().split() == ["ran", "ran"]
    assert attempt_file(1, "reproducer.log").read_text().split() == ["said", "said"]


def test_a_reproducer_that_hangs_is_ended_and_shows_nothing():
    limit = {"TRAINGUARD_REPRODUCER_SECONDS": "0.2"}
    done = trainguard("run", "--max-restarts", 0, *stand_in("time.sleep(1000)"), env=limit)
    assert "the reproducer did not finish (it took too long)" in done.stderr
    assert verdict()[:2] == ("library.cudnn", "possible")


@pytest.mark.posix
def test_a_stop_signal_ends_the_reproducer_and_the_run(start):
    job = start("run", *stand_in("open('started', 'w'); time.sleep(1000)"))
    wait_until(Path("started").exists)
    job.send_signal(signal.SIGTERM)
    assert "it was interrupted" in job.communicate(timeout=100)[1]
    assert (status()["state"], len(status()["attempts"])) == ("interrupted", 1)


def test_an_error_in_the_jobs_own_arguments_is_not_run_alone():
    trainguard("run", *stand_in("open('started', 'w')", "mat1 and mat2 shapes cannot be multiplied"))
    assert outcomes()[0]["operation"] == "conv2d"
    assert not Path("started").exists()


BAD_INDEX = """
table, layer = torch.nn.Embedding(10, 64).to(device), torch.nn.Linear(64, 64).to(device)
def forward(tokens):
    hidden = table(tokens)
    hidden = layer(hidden)
    return hidden.sum().item()
for last in (3, 4, 12):
    forward(torch.tensor([1, 2, last], device=device))
"""
# As on a GPU, a kernel's failed check is raised by a later call, unless launches block.
LATE_ERRORS = """
import os, torch
from torch.overrides import TorchFunctionMode
class Late(TorchFunctionMode):
    failed = False
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if not self.failed:
            try:
                return function(*arguments, **keywords or {})
            except IndexError:
                self.failed = True
            if os.environ.get("CUDA_LAUNCH_BLOCKING") != "1":
                return torch.zeros(3, 64)
        raise RuntimeError("CUDA error: device-side assert triggered")
device = "cpu"
Late().__enter__()
"""


def check_the_true_line_is_named(done):
    assert done.returncode == 1
    assert [attempt["remedy"] for attempt in status()["attempts"]].count("replay-blocking") == 1
    assert len(status()["attempts"]) == 2
    assert "did not help" not in done.stderr
    assert verdict(2)[0] == "code.bad-index"
    assert "with blocking launches, it failed at train.py:" in done.stderr
    assert "in forward: hidden = table(tokens)" in verdict(2)[2]
    assert not attempt_file(1, "reproducer.log").exists()


@pytest.mark.slow
def test_a_device_side_assert_is_replayed_once_to_name_its_line():
    Path("site-packages").mkdir()
    Path("site-packages/late.py").write_text(LATE_ERRORS)
    code = "import sys, torch; sys.path.append('site-packages'); from late import device" + BAD_INDEX
    check_the_true_line_is_named(run(code))
    assert "layer(hidden)" in outcomes()[0]["operation_line"]


@pytest.mark.slow
@pytest.mark.gpu
def test_a_real_device_side_assert_has_its_line_named():
    check_the_true_line_is_named(run("import torch; device = 'cuda'" + BAD_INDEX))


@pytest.mark.slow
@pytest.mark.gpu
def test_each_script_reaches_the_same_kernel_on_a_gpu():
    check_each_operation("cuda")


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
def test_a_really_full_gpu_behind_a_cudnn_error_is_told_apart():
    code = """
layer, images = torch.nn.Conv2d(8, 8, 3).cuda(), torch.ones(1, 8, 16, 16, device="cuda")
fill()
layer(images).sum().backward()
"""
    run(FILL + code, "--max-restarts", 0)
    cause, confidence, evidence = verdict()
    assert "CUDNN_STATUS" in outcomes()[0]["exception"]
    assert (cause, confidence) == ("resource.gpu-memory", "likely")
    assert "times; in the job it had failed with the GPU" in evidence
