"""Small real checkpoints, and ways to damage them, for the tests of verify and salvage."""

import json
import subprocess
import zipfile
from pathlib import Path

import torch

from support import BUILD, ROOT, trainguard

# Linear(4, 4) and Linear(4, 2), scripted by PyTorch 2.13, then zipped again without debug records.
# Parameter N holds 100 N + 0.5, 100 N + 1.5 and so on.
TORCHSCRIPT = ROOT / "tests" / "fixtures" / "torchscript.pt"


def weights(count=6, size=300):
    generator = torch.Generator().manual_seed(1)
    return {f"layer{index}.weight": torch.randn(size, generator=generator) for index in range(count)}


def trained():
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.BatchNorm1d(32), torch.nn.Linear(32, 8))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 16)).square().sum().backward()
    optimizer.step()
    return model, optimizer


def offset_of(path, tensor):
    return Path(path).read_bytes().index(tensor.detach().numpy().tobytes())


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, bit=0):
    overwrite(path, offset, bytes([Path(path).read_bytes()[offset] ^ 1 << bit]))


def rezip(source, target, method=zipfile.ZIP_STORED, without=()):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", method) as new:
        for name in old.namelist():
            if name.split("/", 1)[1] not in without:
                new.writestr(name, old.read(name))


def record(*paths):
    subprocess.run([BUILD / "tests" / "record_checksum", *paths], check=True)


def verify_all(*paths):
    done = trainguard("verify", "--json", *paths)
    report = json.loads(done.stdout)
    assert done.returncode == {"whole": 0, "damaged": 1, "unchecked": 2}[report["state"]]
    assert done.stderr == ""
    return report["checkpoints"]


def verify(path):
    (finding,) = verify_all(path)
    return finding
