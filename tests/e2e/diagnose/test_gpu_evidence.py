"""Live evidence on a real NVIDIA GPU, which these tests fill. Run them alone, on a GPU that is free."""

import shutil
import subprocess
import sys

import pytest

from support.evidence import attempt

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gpu")]

FILL = """
import time, torch
held = []
def fill(leave=0):
    spare = torch.empty(leave, dtype=torch.uint8, device="cuda")
    size = 1 << 36
    while size >= 1 << 21:
        try:
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.cuda.OutOfMemoryError:
            size //= 2
    del spare
    torch.cuda.empty_cache()
"""


@pytest.fixture(scope="module", autouse=True)
def _needs_a_gpu():
    probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    if not shutil.which("nvidia-smi") or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("needs an NVIDIA GPU, and a PyTorch built for it")


def test_whatever_error_a_full_gpu_gives_a_convolution_is_gpu_memory():
    result = attempt(f"""{FILL}
layer, images = torch.nn.Conv2d(8, 8, 3).cuda(), torch.ones(1, 8, 16, 16, device="cuda")
fill()
time.sleep(2.5)
layer(images).sum().backward()
torch.cuda.synchronize()
held.append(torch.empty(1 << 30, device="cuda"))
""")
    assert result.cause == "resource.gpu-memory"
    assert result.confidence != "possible"
    assert "of the GPU's memory was in use" in result.evidence
    assert result.outcome["gpu"]
    assert result.outcome["gpu_celsius"] > 0
    assert "after the job had gone" not in result.evidence


def test_the_same_cudnn_error_is_memory_on_a_full_gpu_and_a_bug_on_a_free_one():
    ending = "time.sleep(2.5); raise RuntimeError('cuDNN error: CUDNN_STATUS_INTERNAL_ERROR')"
    assert attempt(f"{FILL}fill(); {ending}").cause == "resource.gpu-memory"
    assert attempt(f"import time; {ending}").cause == "library.cudnn"


def test_another_process_that_holds_the_memory_is_named_as_such():
    command = [sys.executable, "-c", FILL + "fill(leave=2 << 30); print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline()
            result = attempt("import torch; torch.empty(4 << 30, dtype=torch.uint8, device='cuda')")
        finally:
            other.kill()
    assert result.cause == "resource.gpu-memory"
    assert "still in use after the job had gone" in result.evidence


def test_a_device_side_assert_is_a_bad_index_whatever_xid_it_raises():
    result = attempt("""
import torch
scores, labels = torch.ones(4, 3, device="cuda"), torch.tensor([0, 1, 2, 7], device="cuda")
print(torch.nn.functional.cross_entropy(scores, labels).item())
""")
    print("system log:", result.outcome.get("system_log"))
    assert result.cause == "code.bad-index"
    assert not result.outcome["gpu_lost"]


def test_a_nan_loss_is_noticed_without_a_synchronisation_and_a_capture_survives():
    result = attempt("""
import time, torch
weight = torch.ones(8, device="cuda", requires_grad=True)
def passes(factor, count):
    for _ in range(count):
        (weight * factor).sum().backward()
        time.sleep(0.02)
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    passes(1.0, 3)
torch.cuda.current_stream().wait_stream(side)
weight.grad, graph = None, torch.cuda.CUDAGraph()
time.sleep(0.6)
with torch.cuda.graph(graph):
    passes(2.0, 1)
graph.replay()
assert weight.grad.sum().item() == 16
torch.cuda.set_sync_debug_mode("error")
passes(float("nan"), 100)
""")
    assert result.done.returncode == 0
    assert "could not" not in result.done.stderr
    assert result.done.stderr.count("the loss has been NaN") == 1
