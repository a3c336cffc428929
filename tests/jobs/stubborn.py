"""A small job whose fault strikes every time, until what causes it has really changed.

    python stubborn.py FAULT [--resume PATH]

No fault reads trainguard's variables. With no GPU at hand, a kernel under PyTorch's convolution stands in
for cuDNN, and reads the flags that cuDNN would.
"""

import gc
import hashlib
import os
import sys
from pathlib import Path

import torch
from torch import nn

import faults

STEPS, SAVE_EVERY, FROM_STEP = 16, 2, 3
CUDNN_ERROR = "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"
library = torch.library.Library("aten", "IMPL")


def intercept_convolutions(look):
    """Calls look(backward, weight) as each runs."""
    aten = torch.ops.aten
    for operator, backward in ((aten.convolution.default, False), (aten.convolution_backward.default, True)):

        def kernel(*arguments, operator=operator, backward=backward):
            look(backward, arguments[1 + backward])
            return operator._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments)

        library.impl(operator, kernel, "CPU")


class Collected:
    """Crashes the process if it is pickled while the garbage collector may run."""

    def __reduce__(self):
        if gc.isenabled():
            faults.segfault()
        return set, ()


def first_product(rows, weight):
    return rows @ weight


def second_product(rows, weight):
    return rows @ weight


class Job:
    def __init__(self, fault):
        self.fault, self.step, self.benchmarked = fault, 0, set()
        self.products = [first_product, second_product]
        layers = [nn.Conv2d(1, 4, 3), nn.ConvTranspose2d(4, 5, 3, stride=2), nn.Conv2d(5, 2, 3)]
        self.model = nn.ModuleList([*layers, nn.Linear(98, 6, bias=False), nn.Linear(6, 3, bias=False)])
        if fault in ("forward", "backward"):
            torch.backends.cudnn.benchmark = True
            intercept_convolutions(self.look_at_convolution)
        if fault == "compiler":
            from torch._inductor import config

            # Products need no C++ compiler, which would take most of the test's time.
            config.cpp.vec_isa_ok = False
            config.post_grad_custom_post_pass = self.look_at_graph
            self.products = [torch.compile(product) for product in self.products]

    def look_at_convolution(self, backward, weight):
        if not torch.backends.cudnn.benchmark:
            return
        self.benchmarked.add("x".join(map(str, weight.shape)))
        if self.step >= FROM_STEP and weight.shape[:2] == (4, 5) and backward == (self.fault == "backward"):
            raise RuntimeError(CUDNN_ERROR)

    def look_at_graph(self, graph):
        """The first graph's backward half crashes the compiler, after the second graph has been compiled."""
        shapes = [node.meta["val"].shape for node in graph.nodes if node.op == "placeholder"]
        print("compiling", os.getpid(), os.environ["TORCHINDUCTOR_CACHE_DIR"], flush=True)
        if len(shapes) == 3 and any(98 in shape for shape in shapes):
            print("LLVM ERROR: Broken module found, compilation aborted!", file=sys.stderr, flush=True)
            os.abort()

    def loss(self):
        values = torch.randn(8, 1, 6, 6, generator=torch.Generator().manual_seed(self.step))
        for layer in self.model[:3]:
            values = layer(values).tanh()
        values = values.flatten(1)
        for product, layer in zip(self.products, self.model[3:]):
            values = product(values, layer.weight.t().contiguous())
        return (values - 1).square().mean()

    def train(self, checkpoint):
        optimizer = torch.optim.SGD(self.model.parameters(), lr=0.05)
        if checkpoint:
            state = torch.load(checkpoint, weights_only=False)
            self.model.load_state_dict(state["model"])
            self.step = state["step"]
        while self.step < STEPS:
            optimizer.zero_grad()
            self.loss().backward()
            optimizer.step()
            self.step += 1
            faults.record_step(".", self.step)
            if self.step % SAVE_EVERY == 0:
                extra = Collected() if self.fault == "save" and self.step >= FROM_STEP else None
                torch.save({"model": self.model.state_dict(), "step": self.step, "extra": extra}, "last.pt")
                assert gc.isenabled()


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    job = Job(sys.argv[1])
    job.train(sys.argv[3] if sys.argv[2:] else None)
    Path("benchmarked.txt").write_text(repr(sorted(job.benchmarked)))
    weights = repr([tensor.tolist() for tensor in job.model.state_dict().values()])
    print("final weights", hashlib.sha256(weights.encode()).hexdigest(), flush=True)


if __name__ == "__main__":
    main()
