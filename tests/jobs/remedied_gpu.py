"""As remedied.py, for what only real cuDNN and CUDA tensors can show."""

import sys

import torch
from remedied import a_staged_save_is_the_same_file, failure  # noqa: F401
from torch import nn
from torch.profiler import ProfilerActivity, profile

from trainguard.remedies import failing_convolution


def profiled(work):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as recording:
        result = work()
        torch.cuda.synchronize()
    events = recording.events()
    kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in events)
    return result, kernels, {event.name for event in events}


def both_passes(channels):
    layer = nn.Conv2d(32, channels, 3).cuda()
    images = torch.randn(8, 32, 32, 32, device="cuda", requires_grad=True)
    output, *forward = profiled(lambda: layer(images))
    _, *backward = profiled(output.sum().backward)
    return forward, backward


def only_the_chosen_convolution_is_not_benchmarked():
    """Benchmarking shows as the kernels of all the algorithms that it tries."""
    torch.backends.cudnn.benchmark = True
    for (chosen, _), (other, _) in zip(both_passes(40), both_passes(48)):
        assert 0 < 2 * chosen < other, (chosen, other)


def only_the_chosen_convolution_goes_without_cudnn():
    (_, forward), (_, backward) = both_passes(56)
    assert "aten::_slow_conv2d_forward" in forward
    assert "aten::_slow_conv2d_backward" in backward
    (_, forward), (_, backward) = both_passes(64)
    assert "aten::cudnn_convolution" in forward
    assert "aten::_slow_conv2d_backward" not in backward


def a_real_failure_on_autograds_thread_is_found():
    """The middle layer's saved input is swapped for one that no longer fits its gradient."""
    torch.backends.cudnn.benchmark = False
    images = torch.randn(2, 4, 8, 8, device="cuda", requires_grad=True)
    layers = nn.Sequential(nn.Conv2d(4, 5, 3), nn.Conv2d(5, 6, 3), nn.Conv2d(6, 7, 3)).cuda()
    hidden = layers[0](images)
    loss = layers[1:](hidden).sum()
    hidden.data = hidden.data[:, :3]
    found = failing_convolution.find(failure(loss.backward))
    assert (found.key, found.backward, found.weight.device) == ("6x5x3x3", True, "cuda:0"), found


def the_workspace_is_capped():
    torch.backends.cudnn.benchmark = True
    weight = torch.randn(128, 128, 5, 5, device="cuda")

    def extra_memory(convolve, size):
        images = torch.randn(16, 128, size, size, device="cuda")
        allocated = torch.cuda.memory_allocated()
        torch.cuda.memory._record_memory_history(context=None)
        convolve(images)
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        torch.cuda.memory._record_memory_history(None)
        assert torch.cuda.memory_allocated() == allocated
        return max(event["size"] for event in trace if event["action"] == "alloc") >> 20

    capped = extra_memory(lambda images: nn.functional.conv2d(images, weight), 64)
    ones = [1, 1]
    free = extra_memory(
        lambda images: torch.cudnn_convolution(images, weight, [0, 0], ones, ones, 1, True, False, True), 63
    )
    print(f"largest allocation: {capped} MiB capped, {free} MiB not", file=sys.stderr)
    assert capped < 256 + 80 < free
    assert torch.cuda.get_per_process_memory_fraction() == 1
    layer = nn.ConvTranspose3d(16, 16, 3, stride=2).cuda()
    layer(torch.randn(2, 16, 16, 16, 16, device="cuda", requires_grad=True)).sum().backward()
    assert torch.cuda.get_per_process_memory_fraction() == 1


def a_save_waits_for_every_stream():
    done = torch.cuda.Event()

    class Witness:
        def __reduce__(self):
            return bool, (done.query(),)

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1_000_000_000)
        done.record()
    torch.save(Witness(), "witness.pt")
    assert torch.load("witness.pt", weights_only=False)


if __name__ == "__main__":
    for check in sys.argv[1:]:
        globals()[check]()
        print("passed", check, flush=True)
