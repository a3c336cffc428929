"""For an error in cuDNN: cap-workspace, conv-no-benchmark, conv-no-cudnn, no-benchmark and no-cudnn.

The first three put a kernel of ours in the dispatcher, below autograd and every tracer, for aten.convolution
and aten.convolution_backward alone. It sees each convolution that really runs, whether a layer, a function or
compiled code asks for it, and on autograd's threads too. Models and other operators are left as they are.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trainguard import remedies
from trainguard._core import job
from trainguard.remedies import failing_convolution

WORKSPACE_CAP = 256 << 20
# Each remedy's flag in torch.backends.cudnn.
_FOR_ONE = {"conv-no-benchmark": "benchmark", "conv-no-cudnn": "enabled"}
_FOR_ALL = {"no-benchmark": "benchmark", "no-cudnn": "enabled"}


def offer(error: BaseException) -> None:
    """The job is ending with this error."""
    if not any(map(failing_convolution.is_cudnn_error, job.causes(error))):
        return
    torch, convolution = sys.modules["torch"], failing_convolution.find(error)
    if convolution:
        job.notice(
            f"cuDNN failed in the {'backward' if convolution.backward else 'forward'} pass of {convolution}, "
            f"on an input of {'x'.join(map(str, convolution.input.shape))}"
        )
    if torch.cuda.is_initialized():
        job.offer("cap-workspace")
    for name, flag in _FOR_ONE.items():
        if convolution.flags[flag] if convolution else getattr(torch.backends.cudnn, flag):
            # Without an argument, the next attempt finds the convolution as it fails.
            known = convolution and remedies.extended(name, convolution.key)
            job.offer(name, known or remedies.IN_FORCE.get(name, ""))


def _hold_off(torch: Any, name: str, flag: str) -> None:
    """Scripts set the flag as an attribute or through cudnn.flags(), and each way has its own setter."""
    setter = f"_set_cudnn_{flag}"
    set_flag = getattr(torch._C, setter)

    def keep_off(wanted: bool) -> None:
        if wanted:
            remedies.confirm(name)

    keep_off(getattr(torch.backends.cudnn, flag))
    set_flag(False)
    setattr(torch._C, setter, keep_off)
    vars(type(torch.backends.cudnn))[flag].setter = keep_off


class _Convolutions:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.chosen = {name: set(remedies.listed(name)) for name in _FOR_ONE if name in remedies.IN_FORCE}
        self.capping = "cap-workspace" in remedies.IN_FORCE
        self.planned: set[object] = set()
        self.lock = threading.RLock()  # flags and memory limits are the whole process's

    def kernel(self, operator: Any, backward: bool) -> Any:
        ours = self.torch._C.DispatchKey.BackendSelect

        def convolve(keys: Any, *arguments: Any) -> Any:
            run: Callable[[], Any] = functools.partial(operator.redispatch, keys.remove(ours), *arguments)
            image, weight, _, stride, _, dilation, transposed, _, groups = arguments[backward:][:9]
            if image.is_meta:
                return run()
            key = failing_convolution.key(weight.shape, stride, dilation, transposed, groups)
            if self.capping and image.is_cuda:
                plan = backward, key, image.shape, image.dtype, image.device
                if plan not in self.planned:
                    self.planned.add(plan)
                    run = functools.partial(self.run_capped, run, backward, arguments)
            return self.run_chosen(run, key, backward, arguments)

        return self.torch._disable_dynamo(convolve)

    def run_chosen(self, run: Callable[[], Any], key: str, backward: bool, arguments: Sequence[Any]) -> Any:
        """A convolution that fails joins the chosen ones there and then: running it again is harmless."""
        while True:
            names = [name for name, keys in self.chosen.items() if key in keys]
            try:
                if not names:
                    return run()
                with self.flags_off(names, key):
                    return run()
            except RuntimeError as error:
                convolution = failing_convolution.from_arguments(backward, arguments)
                failing_convolution.note(error, convolution)
                left = [
                    name for name in self.chosen if name not in names and convolution.flags[_FOR_ONE[name]]
                ]
                if not left or not failing_convolution.is_cudnn_error(error):
                    raise
                self.chosen[left[0]].add(key)
                job.notice(
                    f"{convolution} failed ({str(error).splitlines()[0]}); "
                    f"running it again with {left[0]}={key}"
                )

    @contextlib.contextmanager
    def flags_off(self, names: list[str], key: str) -> Iterator[None]:
        """PyTorch reads them as each convolution runs, in backward too."""
        native = self.torch._C
        with self.lock:
            on = [name for name in names if getattr(native, f"_get_cudnn_{_FOR_ONE[name]}")()]
            try:
                for name in on:
                    remedies.confirm(name, f"for the convolution {key}")
                    getattr(native, f"_set_cudnn_{_FOR_ONE[name]}")(False)
                yield
            finally:
                for name in on:
                    getattr(native, f"_set_cudnn_{_FOR_ONE[name]}")(True)

    def run_capped(self, run: Callable[[], Any], backward: bool, arguments: Sequence[Any]) -> Any:
        """PyTorch picks an algorithm when it first meets a shape, keeps it, and passes over those whose
        workspace it cannot allocate. So for that one call, the allocator gets a limit."""
        torch, cuda, device = self.torch, self.torch.cuda, arguments[0].device
        if cuda.is_current_stream_capturing():
            return run()
        with self.lock, contextlib.ExitStack() as limited:
            with job.guarded("cap cuDNN's workspace"):
                tensors = list(arguments[: 2 + backward])
                if not backward:
                    shapes = (torch.empty_like(tensor, device="meta") for tensor in tensors)
                    tensors.append(torch.convolution(*shapes, None, *arguments[3:]))
                cuda.empty_cache()
                # Room for the results, and for a copy of each tensor in another layout.
                limit = cuda.memory_reserved(device) + sum(each.nbytes for each in tensors) + WORKSPACE_CAP
                before = cuda.get_per_process_memory_fraction(device)
                limited.callback(cuda.set_per_process_memory_fraction, before, device)
                total = cuda.get_device_properties(device).total_memory
                cuda.set_per_process_memory_fraction(min(before, limit / total), device)
                remedies.confirm("cap-workspace", f"at about {WORKSPACE_CAP >> 20} MiB")
            try:
                return run()
            except RuntimeError as error:
                if not isinstance(error, cuda.OutOfMemoryError) and "an engine" not in str(error):
                    raise
        return run()  # no algorithm can do with so little


_registered: list[Any] = []  # a kernel lasts as long as its library


def hook_torch(torch: Any) -> None:
    for name, flag in _FOR_ALL.items():
        if name in remedies.IN_FORCE:
            _hold_off(torch, name, flag)
    convolutions = _Convolutions(torch)
    if convolutions.chosen or convolutions.capping:
        aten, library = torch.ops.aten, torch.library.Library("aten", "IMPL")
        _registered.append(library)
        # Every call passes BackendSelect last, and these two have no kernel there that ours would replace.
        for operator, backward in (
            (aten.convolution.default, False),
            (aten.convolution_backward.default, True),
        ):
            library.impl(operator, convolutions.kernel(operator, backward), "BackendSelect", with_keyset=True)
