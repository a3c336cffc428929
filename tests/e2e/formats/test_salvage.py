"""`trainguard salvage`: what it writes loads, is bit-exact, and lacks just what it lists."""

import json
import os
import random
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from support import trainguard
from support.checkpoint_files import (
    TORCHSCRIPT,
    flip,
    offset_of,
    overwrite,
    record,
    rezip,
    trained,
    verify,
    weights,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.windows, pytest.mark.not_wine]


def salvage(path, output="out"):
    before = Path(path).read_bytes()
    Path(output).unlink(missing_ok=True)
    done = trainguard("salvage", "--json", path, "-o", output)
    report = json.loads(done.stdout)
    assert Path(path).read_bytes() == before
    assert os.path.exists(output) == (done.returncode == 0) == (report["rescued"] != "nothing")
    report["missing"] = [each["name"] for each in report["missing"]]
    return report


def assert_same_but_for(missing, loaded, original):
    assert set(loaded) == set(original) - set(missing) and set(missing) <= set(original)
    assert all(torch.equal(loaded[name], original[name]) for name in loaded)


@pytest.mark.parametrize("kind", ["zip", "deflated", "legacy", "safetensors"])
def test_a_cut_file_gives_every_tensor_before_the_cut(kind):
    state = weights()
    torch.save(state, "zip")
    rezip("zip", "deflated", zipfile.ZIP_DEFLATED)
    torch.save(state, "legacy", _use_new_zipfile_serialization=False)
    save_file(state, "safetensors")
    if kind == "deflated":
        entries = [each for each in zipfile.ZipFile(kind).infolist() if "/data/" in each.filename]
        ends = [each.header_offset + 30 + len(each.filename) + each.compress_size for each in entries]
    else:
        ends = [offset_of(kind, tensor) + tensor.nbytes + 16 * (kind == "zip") for tensor in state.values()]
    for length in sorted({end - short for end in ends for short in (0, 1, 600)}, reverse=True):
        os.truncate(kind, length)
        report = salvage(kind)
        lost = [name for name, end in zip(state, ends) if end > length]
        if len(lost) == len(state):
            assert report["rescued"] == "nothing"
            continue
        assert (report["missing"], report["checked"]) == (lost, kind in ("zip", "deflated"))
        loaded = load_file("out") if kind == "safetensors" else torch.load("out", weights_only=bool(lost))
        assert_same_but_for(lost, loaded, state)


def test_random_damage_never_yields_a_wrong_tensor_and_spares_those_it_missed():
    state = weights()
    torch.save(state, "whole.pt")
    whole = Path("whole.pt").read_bytes()
    starts = [offset_of("whole.pt", tensor) for tensor in state.values()]
    generator = random.Random(1)
    for _ in range(150):
        shutil.copy("whole.pt", "x.pt")
        at, size = generator.randrange(starts[0], len(whole)), generator.choice([1, 8, 200, 2000])
        overwrite("x.pt", at, generator.choice([bytes, generator.randbytes])(min(size, len(whole) - at)))
        report = salvage("x.pt")
        near = {name for name, start in zip(state, starts) if start - 80 < at + size and at < start + 1216}
        assert set(report["missing"]) <= near, (at, size)
        assert_same_but_for(report["missing"], torch.load("out"), state)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickled_module_keeps_its_shape_and_its_shared_objects(protocol, zipped):
    model = trained()[0]
    loop = {"set": {1, 2}, "list": [model[2].weight, model[0].bias], "pair": (model[2].weight, 3)}
    loop["self"] = loop
    torch.save(
        {"model": model, "loop": loop},
        "x.pt",
        pickle_protocol=protocol,
        _use_new_zipfile_serialization=zipped,
    )
    record("x.pt")
    flip("x.pt", offset_of("x.pt", model[2].weight))
    assert salvage("x.pt")["missing"] == ["model.2.weight", "loop.list.0", "loop.pair.0"]
    loaded = torch.load("out", weights_only=False)
    assert_same_but_for(["2.weight"], loaded["model"].state_dict(), model.state_dict())
    loop = loaded["loop"]
    assert loop["self"] is loop and loop["list"][1] is loaded["model"][0].bias
    assert (loop["list"][0], loop["pair"], loop["set"]) == (None, (None, 3), {1, 2})


def test_the_output_is_whole_to_other_readers_even_when_the_first_tensor_is_lost():
    state = {**weights(), "empty": torch.empty(0), "sparse": torch.eye(3).to_sparse()}
    state["view"] = state["layer0.weight"][5:]
    torch.save(state, "x.pt")
    flip("x.pt", offset_of("x.pt", state["layer0.weight"]))
    assert salvage("x.pt")["missing"] == ["layer0.weight", "view"]
    assert verify("out")["state"] == "whole" and zipfile.ZipFile("out").testzip() is None
    loaded = torch.load("out", mmap=True)
    assert torch.equal(loaded.pop("sparse").to_dense(), state.pop("sparse").to_dense())
    assert_same_but_for(["layer0.weight", "view"], loaded, state)


def test_it_says_whether_a_resume_or_only_weights_were_rescued():
    model, optimizer = trained()
    torch.save({"epoch": 7, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "x.pt")
    cuts = [
        (os.path.getsize("x.pt") - 50, "everything", "included: a full resume"),
        (offset_of("x.pt", optimizer.state[model[2].weight]["exp_avg"]), "weights", "not a full resume"),
        (offset_of("x.pt", model[2].weight), "part", "missing    model.2.weight is cut off"),
    ]
    for length, extent, words in cuts:
        os.truncate("x.pt", length)
        assert salvage("x.pt")["rescued"] == extent and torch.load("out")["epoch"] == 7
        assert words in trainguard("salvage", "x.pt", "-o", "out").stdout


def test_safetensors_loses_only_the_flipped_tensor_and_keeps_its_metadata():
    state = weights()
    save_file(state, "x.safetensors", {"format": "pt"})
    record("x.safetensors")
    flip("x.safetensors", offset_of("x.safetensors", state["layer2.weight"]))
    assert salvage("x.safetensors")["missing"] == ["layer2.weight"]
    assert_same_but_for(["layer2.weight"], load_file("out"), state)
    assert safe_open("out", "pt").metadata() == {"format": "pt"} and verify("out")["state"] == "whole"


def test_zeros_are_not_passed_off_as_weights():
    state = weights(6, 5000)
    save_file(state, "x.safetensors")
    tail = offset_of("x.safetensors", state["layer4.weight"]) + 1000
    overwrite("x.safetensors", offset_of("x.safetensors", state["layer1.weight"]) + 1000, bytes(9000))
    overwrite("x.safetensors", tail, bytes(os.path.getsize("x.safetensors") - tail))
    report = salvage("x.safetensors")
    assert report["missing"] == ["layer4.weight", "layer5.weight"]
    assert [each["name"] for each in report["doubtful"]] == ["layer1.weight"]


def test_a_header_with_only_zeros_after_it_has_nothing_to_rescue():
    save_file(weights(3, 5000), "x.safetensors")
    content = Path("x.safetensors").read_bytes()
    data = 8 + int.from_bytes(content[:8], "little")
    overwrite("x.safetensors", data, bytes(len(content) - data))
    done = trainguard("salvage", "x.safetensors", "-o", "out")
    assert (done.returncode, os.path.exists("out")) == (1, False)


def test_a_tensor_that_was_saved_as_zeros_is_kept():
    state = {"lora_A": torch.ones(5000), "lora_B": torch.zeros(5000)}
    save_file(state, "x.safetensors")
    assert salvage("x.safetensors")["missing"] == []
    assert_same_but_for([], load_file("out"), state)


def test_an_archive_inside_a_cut_tensor_is_not_taken_for_tensors():
    torch.save(weights(), "inner.pt")
    inner = torch.frombuffer(bytearray(Path("inner.pt").read_bytes()), dtype=torch.uint8)
    torch.save({"a": torch.ones(300), "inner": inner, "b": torch.ones(300)}, "x.pt")
    os.truncate("x.pt", offset_of("x.pt", inner) + inner.nbytes - 100)
    assert salvage("x.pt")["missing"] == ["inner", "b"]


def test_torchscript_becomes_a_state_dict():
    state = {"0.weight": (4, 4), "0.bias": (4,), "1.weight": (2, 4), "1.bias": (2,)}
    for index, (name, shape) in enumerate(state.items()):
        state[name] = torch.arange(torch.Size(shape).numel()).view(shape) + 100 * index + 0.5
    shutil.copy(TORCHSCRIPT, "x.pt")
    flip("x.pt", offset_of("x.pt", state["0.bias"]))
    assert salvage("x.pt")["missing"] == ["0.bias"]
    assert_same_but_for(["0.bias"], torch.load("out"), state)


def test_nothing_is_written_when_the_names_cannot_be_trusted():
    torch.save(weights(), "x.pt")
    flip("x.pt", Path("x.pt").read_bytes().index(b"layer3") + 5)
    done = trainguard("salvage", "x.pt", "-o", "out")
    assert done.returncode == 1 and "data.pkl" in done.stdout and os.listdir() == ["x.pt"]


@pytest.mark.posix
def test_the_input_is_never_the_output_and_a_full_disk_is_named():
    torch.save(weights(), "x.pt")
    os.truncate("x.pt", 5000)
    os.symlink("x.pt", "link.pt")
    for output, words in [
        ("x.pt", "input itself"),
        ("link.pt", "input itself"),
        ("/dev/full", "No space left"),
    ]:
        done = trainguard("salvage", "x.pt", "-o", output)
        assert done.returncode == 2 and words in done.stderr and os.path.getsize("x.pt") == 5000
