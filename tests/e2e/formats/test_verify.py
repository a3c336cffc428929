"""`trainguard verify` on files that PyTorch and safetensors really wrote."""

import contextlib
import io
import os
import pickle
import random
import shutil
import subprocess
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy
import pytest
import torch
from safetensors.torch import save, save_file

from support import PROGRAM, trainguard
from support.checkpoint_files import (
    TORCHSCRIPT,
    flip,
    offset_of,
    overwrite,
    record,
    rezip,
    trained,
    verify,
    verify_all,
    weights,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.windows, pytest.mark.not_wine]


def everything():
    model, optimizer = trained()
    base = torch.arange(100.0)
    loop = [base]
    loop.append(loop)
    deep = base + 1
    for _ in range(210):
        deep = [deep]
    return {
        "module": model,
        "optimizer": optimizer.state_dict(),
        "views": (base[10:20], base.view(10, 10).t(), base),
        "odd": [
            torch.empty(0),
            torch.tensor(3),
            torch.empty(3, device="meta"),
            torch.zeros(5).untyped_storage(),
        ],
        "sparse": [torch.eye(4).to_sparse(), torch.eye(4).to_sparse_csr()],
        "python": [
            {1, 2},
            frozenset("a"),
            b"\xff",
            bytearray(b"x"),
            2**80,
            -1,
            1.5,
            None,
            True,
            numpy.ones(3),
        ],
        "loop": loop,
        "deep": deep,
    }


def test_every_kind_of_file_that_pytorch_writes_is_whole():
    for protocol in range(1, 6):
        torch.save(everything(), f"protocol{protocol}.pt", pickle_protocol=protocol)
    types = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    for dtype in types:
        try:
            torch.save(torch.zeros(32, dtype=torch.uint8).view(dtype), buffer := io.BytesIO())
        except (RuntimeError, KeyError):
            continue
        Path(f"{dtype}.pt").write_bytes(buffer.getvalue())
    torch.save(
        torch.quantize_per_channel(torch.ones(2, 3), torch.ones(2), torch.zeros(2), 0, torch.qint8), "q.pt"
    )
    torch.save(None, "nothing.pt")
    torch.save(torch.ones(2), "名前 with spaces.v2.pth.tar")
    torch.save(torch.frombuffer(bytearray(Path("q.pt").read_bytes()), dtype=torch.uint8), "nested.pt")
    torch.save([torch.ones(1) for _ in range(3000)], "many.ckpt")
    model = trained()[0].eval()
    shutil.copy(TORCHSCRIPT, "script.pt")
    with torch.package.PackageExporter("package.pt") as exporter:
        exporter.extern("**")
        exporter.save_pickle("model", "model.pkl", model)
    rezip("protocol2.pt", "deflated.pt", zipfile.ZIP_DEFLATED)

    found = {Path(each["path"]).name: each for each in verify_all(".")}
    assert set(found) == set(os.listdir()) and len(found) > 35
    assert [each for each in found.values() if each["state"] != "whole"] == []
    assert len({found[f"protocol{protocol}.pt"]["tensors"] for protocol in range(1, 6)}) == 1
    assert found["protocol2.pt"]["optimizer"] and not found["script.pt"]["optimizer"]
    assert (found["script.pt"]["format"], found["script.pt"]["tensors"]) == ("torchscript", 4)
    assert found["many.ckpt"]["tensors"] == 3000


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch no longer writes TorchScript")
def test_scripted_and_frozen_modules_are_whole():
    model = trained()[0].eval()
    torch.jit.script(model).save("script.pt")
    torch.jit.freeze(torch.jit.trace(model, torch.ones(2, 16))).save("frozen.torchscript")
    found = [(each["state"], each["format"], each["tensors"] > 0) for each in verify_all(".")]
    assert found == [("whole", "torchscript", True)] * 2


@pytest.mark.slow
def test_an_exported_program_is_whole():
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), "model.pt2")
    assert verify("model.pt2")["state"] == "whole"


@pytest.mark.slow
def test_no_flipped_bit_anywhere_passes_unless_the_file_loads_the_same():
    state = {"a": torch.tensor([1.5, -2.0]), "b": torch.tensor([7, 8, 9], dtype=torch.int16)}
    torch.save(state, "x.pt")
    whole = Path("x.pt").read_bytes()
    data = {
        name: range(at := offset_of("x.pt", tensor), at + tensor.nbytes) for name, tensor in state.items()
    }
    os.mkdir("flips")
    for bit in range(8 * len(whole)):
        copy = bytearray(whole)
        copy[bit // 8] ^= 1 << bit % 8
        Path(f"flips/{bit}.pt").write_bytes(copy)
    findings = verify_all("flips")
    assert len(findings) == 8 * len(whole)
    for finding in findings:
        offset = int(Path(finding["path"]).stem) // 8
        for name in (name for name in data if offset in data[name]):
            assert (finding["state"], finding["damaged"]["first"]) == ("damaged", name)
        if finding["state"] == "whole":
            loaded = torch.load(finding["path"])
            assert all(torch.equal(loaded[name], state[name]) for name in state), offset
    shutil.rmtree("flips")


@pytest.mark.parametrize("suffix", ["pt", "legacy.pt", "safetensors"])
def test_a_file_cut_at_any_length_is_damaged(suffix):
    torch.save(weights(2, 5), buffer := io.BytesIO(), _use_new_zipfile_serialization=suffix == "pt")
    whole = save(weights(2, 5)) if suffix == "safetensors" else buffer.getvalue()
    for length in range(len(whole)):
        Path(f"{length}.{suffix}").write_bytes(whole[:length])
    assert [each["state"] for each in verify_all(".")] == ["damaged"] * len(whole)


def test_a_nan_that_straddles_two_reads_is_found():
    count, boundary = 100_000, 256 << 10
    header = f'{{"a":{{"dtype":"F32","shape":[{count}],"data_offsets":[0,{4 * count}]}}}}'.encode()
    for padding in range(4):
        start = 8 + len(header) + padding
        data = torch.ones(count)
        data[(boundary - 1 - start) // 4] = torch.nan
        content = (start - 8).to_bytes(8, "little") + header + b" " * padding + data.numpy().tobytes()
        Path(f"{padding}.safetensors").write_bytes(content)
    assert [each["nan"]["count"] for each in verify_all(".")] == [1] * 4


@pytest.mark.parametrize("threads", [1, 3])
def test_damage_and_nan_are_found_across_the_spans_of_a_large_file(threads):
    state = weights(3, 2_500_000)
    state["layer2.weight"][-1] = torch.nan
    torch.save(state, "x.pt")
    (finding,) = verify_all("--threads", threads, "x.pt")
    assert (finding["state"], finding["nan"]) == ("whole", {"count": 1, "first": "layer2.weight"})
    flip("x.pt", 2 << 23)
    assert verify_all("--threads", threads, "x.pt")[0]["damaged"] == {"count": 1, "first": "layer1.weight"}


def test_a_tensor_of_a_pickled_module_is_named_as_in_its_state_dict():
    model = trained()[0]
    torch.save({"ema": model}, "x.pt")
    flip("x.pt", offset_of("x.pt", model[2].weight))
    assert trainguard("verify", "x.pt").stdout.splitlines() == [
        "damaged    x.pt",
        "           tensor ema.2.weight fails its CRC",
        "           `trainguard salvage` may rescue 8 of its 9 tensors",
    ]


def test_a_well_formed_zip_that_lacks_a_tensor_or_its_pickle_is_damaged():
    torch.save(weights(), "x.pt")
    rezip("x.pt", "interrupted.pt", without=["data/4", "data/5"])
    assert "tensor layer4.weight is not in the file (2 of 6" in verify("interrupted.pt")["reason"]
    with pytest.raises((pickle.PicklingError, AttributeError)):
        torch.save(lambda: 0, "x.pt")
    assert zipfile.ZipFile("x.pt").testzip() is None
    assert (verify("x.pt")["state"], "no data.pkl" in verify("x.pt")["reason"]) == ("damaged", True)


def test_damage_to_compressed_code_is_found():
    shutil.copy(TORCHSCRIPT, "x.pt")
    entry = next(
        each for each in zipfile.ZipFile("x.pt").infolist() if each.compress_type and each.compress_size > 200
    )
    flip("x.pt", entry.header_offset + 30 + len(entry.filename) + 100)
    assert "the record code/" in verify("x.pt")["reason"]


def save_without_checksum(kind, state, path):
    if kind == "safetensors":
        save_file(state, path)
    elif kind == "legacy":
        torch.save(state, path, _use_new_zipfile_serialization=False)
    else:
        torch.serialization.set_crc32_options(False)
        try:
            torch.save(state, path)
        finally:
            torch.serialization.set_crc32_options(True)


@pytest.mark.parametrize("kind", ["safetensors", "legacy", "no CRCs"])
def test_data_without_a_checksum_is_unchecked_until_one_is_recorded(kind):
    state = weights()
    save_without_checksum(kind, state, "x.bin")
    finding = verify("x.bin")
    assert (finding["state"], finding["tensors"]) == ("unchecked", 6) and "data is unchecked" in finding[
        "reason"
    ]
    record("x.bin")
    assert verify("x.bin")["state"] == "whole"
    flip("x.bin", offset_of("x.bin", state["layer3.weight"]), 5)
    assert verify("x.bin")["damaged"] == {"count": 1, "first": "layer3.weight"}


def test_legacy_files_of_every_protocol_are_sound():
    for protocol in range(1, 6):
        torch.save(
            everything(), f"{protocol}.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=False
        )
    assert [(each["format"], "is sound" in each["reason"]) for each in verify_all(".")] == [
        ("pytorch-legacy", True)
    ] * 5


def test_every_flipped_bit_of_a_recorded_file_is_damage_though_its_time_moved():
    whole = save({"a": torch.ones(9), "b": torch.ones(3, dtype=torch.half)})
    paths = [Path(f"{bit}.safetensors") for bit in range(8 * len(whole))]
    for path in paths:
        path.write_bytes(whole)
        os.utime(path, (1e9, 1e9))
    record(*paths)
    for bit, path in enumerate(paths):
        flip(path, bit // 8, bit % 8)
    assert [each["state"] for each in verify_all(".")] == ["damaged"] * len(paths)


def test_a_record_of_version_1_is_still_read():
    for name in ("recorded.safetensors", ".recorded.safetensors.trainguard"):
        shutil.copy(TORCHSCRIPT.with_name(name), name)
    assert verify(".")["state"] == "whole"
    flip("recorded.safetensors", 100)
    assert verify(".")["damaged"] == {"count": 1, "first": "weight"}


def test_a_recorded_checksum_follows_a_rename_and_a_move():
    os.mkdir("old")
    save_file(weights(), "old/model.safetensors")
    record("old/model.safetensors")
    os.rename("old/model.safetensors", "old/best.safetensors")
    os.rename("old", "new")
    assert verify("new/best.safetensors")["state"] == "whole"


@pytest.mark.parametrize("size", [300, 301])
def test_a_file_saved_anew_in_place_is_not_called_damaged(size):
    path = Path("x.safetensors")
    path.write_bytes(save(weights()))
    os.utime(path, (1e9, 1e9))
    record(path)
    path.write_bytes(save({name: tensor * 2 for name, tensor in weights(6, size).items()}))
    assert verify(path)["state"] == "unchecked"


def test_a_larger_change_is_damage_only_when_nothing_wrote_to_the_file():
    state = weights()
    save_file(state, "x.safetensors")
    os.utime("x.safetensors", (1e9, 1e9))
    record("x.safetensors")
    overwrite("x.safetensors", offset_of("x.safetensors", state["layer4.weight"]) + 500, bytes(40))
    finding = verify("x.safetensors")
    assert finding["state"] == "unchecked" and "near tensor layer4.weight" in finding["reason"]
    os.utime("x.safetensors", (1e9, 1e9))
    assert verify("x.safetensors")["damaged"] == {"count": 1, "first": "layer4.weight"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("kind", ["zip", "deflated", "legacy", "safetensors"])
def test_nan_and_infinity_are_told_apart_and_leave_the_file_whole(dtype, kind):
    state = {
        name: torch.full((1001,), torch.finfo(dtype).min, dtype=dtype) for name in ("fine", "mask", "bad")
    }
    state["mask"][3] = -torch.inf
    state["bad"][1000] = torch.nan
    state["integers"] = torch.full((8,), -1)
    torch.save(state, "zip")
    rezip("zip", "deflated", zipfile.ZIP_DEFLATED)
    if kind in ("legacy", "safetensors"):
        save_without_checksum(kind, state, kind)
        record(kind)
    finding = verify(kind)
    assert (finding["nan"], finding["infinite"]) == (
        {"count": 1, "first": "bad"},
        {"count": 1, "first": "mask"},
    )
    assert finding["state"] == "whole"


def test_nan_fails_only_on_request():
    torch.save({"w": torch.tensor(torch.nan)}, "nan.pt")
    torch.save({"w": torch.tensor(torch.inf)}, "mask.pt")
    done = trainguard("verify", "nan.pt")
    assert done.returncode == 0 and "warning: NaN in w" in done.stdout
    assert trainguard("verify", "--fail-on-nan", "nan.pt").returncode == 1
    assert trainguard("verify", "--fail-on-nan", "mask.pt").returncode == 0


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 12345\n"


@pytest.mark.parametrize("name", ["x.pt", "x.safetensors"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (POINTER, "Git LFS pointer"),
        (b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (b"\r\n <!DOCTYPE html><html>Sign in", "HTML"),
        (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied', "HTML or XML"),
    ],
)
def test_what_is_no_checkpoint_is_called_by_its_name(name, content, words):
    Path(name).write_bytes(content)
    finding = verify(name)
    assert finding["state"] == "damaged" and words in finding["reason"]


@pytest.mark.posix
def test_what_cannot_be_judged_is_unchecked():
    Path("model.dat").write_bytes(random.Random(1).randbytes(999))
    Path("plain.pkl").write_bytes(pickle.dumps(OrderedDict(a=1)))
    numpy.savez("arrays.npz", a=numpy.ones(3))
    os.mkfifo("pipe.pt")
    os.mkdir("empty")
    findings = verify_all("model.dat", "plain.pkl", "arrays.npz", "pipe.pt", "empty", "absent.pt")
    assert [each["state"] for each in findings] == ["unchecked"] * 6
    assert trainguard("verify").returncode == 2


@pytest.mark.posix
def test_names_stay_text_and_no_code_runs():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"\x1b]0;title\x07\nwhole": torch.tensor(torch.nan), "code": Payload()}, "x.pt")
    os.rename(b"x.pt", b"\xff\x1b[31m\n.pt")
    output = trainguard("verify", ".").stdout
    assert len(output.splitlines()) == 2 and output.replace("\n", "").isprintable()
    assert verify(".")["state"] == "whole" and not os.path.exists("ran")


@pytest.mark.posix
def test_a_file_truncated_while_it_is_read_is_unchecked_and_a_terminal_shows_progress():
    size = 1 << 40
    header = f'{{"a":{{"dtype":"F32","shape":[{size // 4}],"data_offsets":[0,{size}]}}}}'.encode()
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate("x.safetensors", 8 + len(header) + size)
    ours, theirs = os.openpty()
    process = subprocess.Popen([PROGRAM, "verify", "x.safetensors"], stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    try:
        shown = os.read(ours, 1000)
    finally:
        os.truncate("x.safetensors", 1000)
    with contextlib.suppress(OSError):
        while os.read(ours, 1000):
            pass
    os.close(ours)
    assert b"reading x.safetensors" in shown
    assert b"changed while it was read" in process.communicate()[0] and process.returncode == 2


def test_an_archive_after_a_header_of_the_jobs_own_is_not_called_damaged():
    state = weights()
    with open("x.pt", "wb") as file:
        file.write(b"my format 1\n")
        torch.save(state, file)
    report = verify("x.pt")
    assert (report["state"], report["tensors"]) == ("unchecked", len(state))
    assert "12 bytes come before" in report["reason"]
    flip("x.pt", offset_of("x.pt", state["layer1.weight"]))
    assert verify("x.pt")["damaged"]["first"] == "layer1.weight"
