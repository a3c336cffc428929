"""What each remedy does to PyTorch, checked from inside a job: python remedied.py CHECK...

test_job_remedies.py presets the remedies that each check needs.
"""

import contextlib
import copy
import gc
import io
import os
import pickle
import sys
import zipfile
from unittest import mock

import torch
from stubborn import CUDNN_ERROR, intercept_convolutions
from torch import nn
from torch.utils import checkpoint, data

from trainguard.remedies import failing_convolution, saving

cudnn = torch.backends.cudnn
DEVICE = os.environ.get("DEVICE", "cpu")
ran, failing = [], set()


def look(backward, weight):
    ran.append((len(weight), backward, cudnn.benchmark, cudnn.enabled))
    if ran[-1] in failing:
        raise RuntimeError(CUDNN_ERROR)


def network():
    layers = [nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Conv2d(2, 3, 3, stride=(2, 1), bias=False), nn.BatchNorm2d(3)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(3, 4, 3), nn.Conv2d(4, 6, 3, padding="same", groups=2))


def images():
    return torch.randn(2, 1, 9, 9)


def failure(work, *fails):
    failing.update(fails)
    try:
        work()
    except RuntimeError as error:
        return error
    finally:
        failing.clear()
    raise AssertionError("nothing failed")


def the_failing_convolution_is_found():
    model, find = network(), failing_convolution.find
    found = find(failure(lambda: model(images()), (6, False, False, True)))
    assert (found.key, found.backward, found.padding, found.exact) == ("6x2x3x3,g2", False, (1, 1), False)
    assert found.input == ((2, 4, 5, 7), (140, 35, 7, 1), "float32", "cpu")

    def train(**options):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(images()).square().mean()
        loss.backward(**options)

    found = find(failure(train, (2, True, False, True)))
    assert (found.key, found.backward, found.bias, found.weight.dtype) == ("2x1x3x3", True, True, "bfloat16")
    assert found.output_mask == (False, True, True)
    assert find(failure(train, (3, True, False, True))).key == "3x4x3x3,t"
    assert (
        find(failure(lambda: model[:3](images()).sum().backward(), (3, True, False, True))).key
        == "3x2x3x3,s2x1"
    )

    # Where it cannot be told, no other is blamed.
    assert find(failure(lambda: train(retain_graph=True), (2, True, False, True))) is None
    output = checkpoint.checkpoint(model, images(), use_reentrant=False)
    assert find(failure(output.sum().backward, (2, True, False, True))) is None
    hidden = model[:4](images())
    hidden.register_hook(lambda _: torch.ones(2) + torch.ones(3))
    assert find(failure(model[4:](hidden).sum().backward)) is None


def only_the_chosen_convolutions_lose_their_flags():
    cudnn.benchmark = True
    model = network()
    ran.clear()
    model(images()).sum().backward()
    forward = [
        (2, False, True, True),
        (3, False, False, True),
        (3, False, True, False),
        (6, False, True, True),
    ]
    assert ran == forward + [(size, True, *flags) for size, _, *flags in reversed(forward)], ran
    assert cudnn.benchmark
    assert cudnn.enabled


def a_convolution_that_was_not_chosen_joins_when_it_fails():
    weight = torch.randn(7, 1, 3, 3, requires_grad=True)
    failing.update([(7, True, True, True), (7, True, False, True)])
    ran.clear()
    for _ in range(2):
        torch.autograd.grad(nn.functional.conv2d(images(), weight).sum(), weight)
    assert [flags for _, _, *flags in ran] == [[True, True]] * 2 + [[False, True]] + [[False, False]] * 3, ran
    error = failure(lambda: nn.functional.conv2d(images(), weight), (7, False, False, False))
    assert failing_convolution.find(error).key == "7x1x3x3"
    assert cudnn.benchmark


def models_still_compile_export_and_pickle():
    model, given = network().eval(), images()
    expected = model(given)
    assert b"trainguard" not in pickle.dumps(model)
    assert torch.equal(copy.deepcopy(model)(given), expected)
    for strict in (False, True):
        assert torch.equal(torch.export.export(model, (given,), strict=strict).module()(given), expected)
    assert torch.equal(torch.compile(model, backend="aot_eager", fullgraph=True)(given), expected)


def eager_mode_keeps_the_keys_of_a_checkpoint():
    model, given = network().eval(), images()
    compiled = torch.compile(model, fullgraph=True)
    assert all(key.startswith("_orig_mod.") for key in compiled.state_dict())
    assert torch.equal(compiled(given), model(given))
    assert not torch.compile()(lambda: torch.compiler.is_compiling())()


def the_flags_stay_off():
    cudnn.benchmark = cudnn.enabled = True
    ran.clear()
    network()(images())
    with cudnn.flags(enabled=True, benchmark=True):
        network()(images())
    assert {tuple(flags) for _, _, *flags in ran} == {(False, False)}


def a_staged_save_is_the_same_file():
    whole = torch.arange(24.0, device=DEVICE)
    state = {"whole": whole, "view": whole[4:16].view(3, 4).t(), "model": network().to(DEVICE)}
    torch.save(state, "staged.pt")
    loaded = torch.load("staged.pt", weights_only=False)
    loaded["whole"][5] = -1
    assert loaded["view"][1, 0] == -1
    assert (loaded["view"].device, loaded["view"].stride()) == (whole.device, (1, 4))

    staging, plain = torch.serialization._save, io.BytesIO()
    torch.serialization._save = staging.__wrapped__
    torch.save(state, plain)
    torch.serialization._save = staging
    with zipfile.ZipFile("staged.pt") as one, zipfile.ZipFile(plain) as other:
        assert [one.read(name) for name in one.namelist()] == [other.read(name) for name in other.namelist()]

    archive = mock.Mock()
    saving._Staging(archive).write_record("data/0", whole.data_ptr(), 96)  # as PyTorch 2.2 does
    archive.write_record.assert_called_once()

    with contextlib.suppress(pickle.PicklingError, AttributeError):
        torch.save(lambda: 0, "unpicklable.pt")
    assert gc.isenabled()
    gc.disable()
    torch.save(state, "staged.pt")
    assert not gc.isenabled()
    gc.enable()


class Stream(data.IterableDataset):
    def __iter__(self):
        yield data.get_worker_info().num_workers


class Workers(data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return data.get_worker_info().num_workers if data.get_worker_info() else 0


def loaders_keep_the_workers_that_they_need():
    def workers(dataset, **options):
        loader = data.DataLoader(dataset, num_workers=2, prefetch_factor=4, pin_memory=True, **options)
        (count,) = {int(batch) for _ in range(2) for batch in loader}
        assert (loader.num_workers, loader.prefetch_factor) == (count, 1 if count else None)
        assert not loader.pin_memory
        return count

    assert workers(Workers(), multiprocessing_context="fork") == 0
    assert workers(Workers(), worker_init_fn=int) == 1
    assert workers(Workers(), persistent_workers=True) == 1
    assert workers(Workers(), timeout=600) == 1
    assert workers(Stream()) == 2


def batches_hold_no_descriptors():
    torch.multiprocessing.set_sharing_strategy("file_descriptor")
    before = len(os.listdir("/proc/self/fd"))
    batches = list(data.DataLoader(range(100), num_workers=1, worker_init_fn=int))
    assert len(os.listdir("/proc/self/fd")) < before + len(batches) / 2
    with open("/proc/self/maps") as maps, open("shared.txt", "w") as listing:
        listing.writelines(line.split()[5] + "\n" for line in maps if "/dev/shm/torch_" in line)
    kept.extend(batches)


def die():
    os.kill(os.getpid(), 9)


kept = []
if __name__ == "__main__":
    intercept_convolutions(look)
    for check in sys.argv[1:]:
        globals()[check]()
        print("passed", check, flush=True)
