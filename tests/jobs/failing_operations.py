"""failing_operations.py DEVICE: make one operation after another fail, and check each one's reproducer.

The script must reach the same kernel with the same shapes, strides, types and constants as the job did. Run
it under trainguard, whose layer it uses. Every name of its own starts with "secret".
"""

import sys
import traceback

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from trainguard import _reproducer
from trainguard._reproducer import find, script

DEVICE = sys.argv[1]
looked_up = []


class Failing(TorchDispatchMode):
    def __init__(self, *kernels):
        super().__init__()
        self.kernels = kernels

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name = "backward_" * bool(torch._C._current_autograd_node()) + function.overloadpacket.__name__
        if name.endswith(self.kernels) and not any(getattr(each, "is_meta", False) for each in arguments):
            error = RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR for secret_patient")
            error.call = str(function), tree_map(layout, (arguments, keywords))
            raise error
        return function(*arguments, **keywords or {})


def layout(value):
    return (tuple(value.shape), value.stride(), value.dtype) if torch.is_tensor(value) else value


def data(*shape):
    return torch.full(shape, 0.4242, device=DEVICE, requires_grad=True)


def backward(secret_output):
    secret_output.backward(torch.ones_like(secret_output))


class SecretModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.secret_weight = nn.Parameter(data(6, 5))

    @property
    def secret_property(self):
        looked_up.append(True)
        return self.secret_weight

    def forward(self, secret):
        return F.linear(secret["x"][:, 1:6], self.secret_weight * 2.0)

    def through_property(self, secret_input):
        return F.linear(secret_input, self.secret_property)


def mixed(secret_function, *secret_arguments):
    with torch.autocast(torch.device(DEVICE).type, dtype=torch.bfloat16):
        return secret_function(*secret_arguments)


def unmixed(secret_layer, secret_input):
    with torch.autocast(torch.device(DEVICE).type, enabled=False):
        return secret_layer(secret_input)


def fail(kernels, work):
    try:
        with Failing(*kernels.split()):
            work()
    except RuntimeError as error:
        assert hasattr(error, "call"), traceback.format_exc()
        return error
    raise AssertionError(f"{kernels} did not run")


torch.backends.cudnn.benchmark = True
secret_images = data(2, 4, 9, 9).contiguous(memory_format=torch.channels_last)
secret_rows, secret_q, secret_k = data(3, 5), data(2, 2, 16, 8), data(2, 2, 16, 8)
secret_indices = torch.tensor([1, 2], device=DEVICE)
with torch.device(DEVICE):
    secret_conv = nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2)
    secret_up = nn.ConvTranspose3d(2, 3, 2, stride=2, bias=False)
    secret_reflect = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
    secret_linear, secret_batch, secret_layer = nn.Linear(5, 7), nn.BatchNorm2d(4), nn.LayerNorm(5)
    secret_model, secret_table = SecretModel(), nn.Embedding(9, 4)
secret_volume, secret_batch_of = data(1, 2, 3, 4, 5), {"x": data(3, 8)}
ATTENTION = "attention attention_for_cpu"

CASES = [
    ("convolution", lambda: secret_conv(secret_images)),
    ("convolution", lambda: secret_reflect(data(2, 4, 9, 9))),
    ("convolution", lambda: secret_up(secret_volume)),
    ("convolution", lambda: mixed(secret_conv, secret_images)),
    ("convolution", lambda: mixed(unmixed, secret_conv, secret_images)),
    ("convolution_backward", lambda: backward(secret_conv(data(2, 4, 9, 9)).tanh())),
    ("convolution_backward", lambda: backward(mixed(secret_conv, data(2, 4, 9, 9)))),
    ("addmm", lambda: secret_linear(secret_rows)),
    ("mm", lambda: secret_model(secret_batch_of)),
    ("bmm", lambda: secret_q @ secret_k.transpose(-2, -1)),
    ("bmm", lambda: secret_q.matmul(secret_k.mT)),
    ("bmm", lambda: torch.einsum("zyid,zyjd->zyij", secret_q, secret_k)),
    ("mm", lambda: torch.ops.aten.mm.default(secret_rows, secret_rows.t())),
    ("batch_norm", lambda: secret_batch(secret_images)),
    ("layer_norm", lambda: secret_layer(secret_rows)),
    (
        ATTENTION,
        lambda: mixed(lambda: F.scaled_dot_product_attention(secret_q, secret_k, secret_k, is_causal=True)),
    ),
    ("embedding", lambda: secret_table(secret_indices)),
    ("_fft_r2c", lambda: torch.fft.rfft(secret_rows, dim=-1, norm="ortho")),
    ("batch_norm_backward", lambda: backward(secret_batch(data(2, 4, 9, 9)))),
    ("layer_norm_backward", lambda: backward(secret_layer(secret_rows).exp())),
    ("_softmax_backward_data", lambda: backward(secret_rows.softmax(-1))),
    (
        "attention_backward attention_for_cpu_backward",
        lambda: backward(mixed(F.scaled_dot_product_attention, secret_q, secret_k, secret_k)),
    ),
    ("backward_mm", lambda: backward(secret_linear(secret_rows))),
    ("backward_bmm", lambda: backward(torch.bmm(data(2, 3, 4), data(2, 4, 5)))),
]

wrong = 0
for kernels, work in CASES:
    text = ""
    try:
        error = fail(kernels, work)
        operation = find.operation(error)
        autocast = {} if operation.backward else getattr(error, _reproducer._AUTOCAST, {})
        text, names = script.compose(operation, error, autocast), {"__name__": "reproducer"}
        assert not any(word in text.lower() for word in ("secret", "4242", "zy", "failing_operations"))
        assert "CUDNN_STATUS_INTERNAL_ERROR" in text
        torch.backends.cudnn.benchmark = False
        exec(text, names)
        assert torch.backends.cudnn.benchmark
        assert all(torch.is_tensor(result) for result in names["run"]())
        again = fail(kernels, names["run"])
        assert again.call == error.call, f"\n{again.call}\n{error.call}"
        print("reproduced", operation)
    except Exception:
        wrong += 1
        print(
            "WRONG", kernels, f"at line {work.__code__.co_firstlineno}", traceback.format_exc(), text[-700:]
        )

error = fail("mm", lambda: secret_model.through_property(secret_rows))
assert find.operation(error) is None
assert len(looked_up) == 1, "the job's code was run again"
error = fail("lift_fresh _to_copy", lambda: secret_rows.new_tensor([0.4242, 42.0]))
assert find.operation(error) is None, "the job's values would be in the script"
sys.exit(wrong)
