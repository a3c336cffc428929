"""What the doctor learns from the Python that the user names."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

from support.doctor import doctor, fake_gpu

pytestmark = pytest.mark.windows

FAKE_TORCH = """
from types import SimpleNamespace as Some
__version__, version = "2.5.1+cu124", Some(cuda="12.4", hip=None)
_cudnn = Some(getCompileVersion=lambda: (9, 1, 0), getRuntimeVersion=lambda: (8, 9, 7))
_C = Some(_cuda_getArchFlags=lambda: "sm_50 sm_80 sm_90", _cudnn=_cudnn)
ones = lambda *shape: Some(matmul=lambda other: Some(sum=int))
"""


def inspect(torch, **env):
    Path("site").mkdir(exist_ok=True)
    Path("site/torch.py").write_text(textwrap.dedent(torch))
    Path("site/numpy.py").write_text("class ones:\n    __init__ = dot = lambda self, other: None\n")
    return doctor("install", "--python", sys.executable, env={"PYTHONPATH": os.path.abspath("site"), **env})


def install(name, version, *requirements):
    folder = Path(f"site/{name.replace('-', '_')}-{version}.dist-info")
    folder.mkdir(parents=True)
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requirements)]
    (folder / "METADATA").write_text("\n".join(lines) + "\n")


@pytest.mark.slow
def test_a_real_pytorch_passes_and_suits_a_gpu_that_it_was_built_for():
    checkup = doctor("install", "--python", sys.executable, env=fake_gpu("version=99000 capability=90"))
    assert checkup.code == 0 and checkup.results("python", "openmp") == ["passed", "passed"], checkup
    if "built for CUDA" in checkup["pytorch"]["summary"]:
        assert set(checkup.results("pytorch", "driver", "architecture", "cudnn")) == {"passed"}
    else:
        assert "cannot use this machine's NVIDIA GPU" in checkup["pytorch"]["summary"]


def test_an_old_driver_a_new_gpu_the_wrong_cudnn_and_a_stray_torchvision_are_each_named():
    install("torch", "2.5.1+cu124", "nvidia-cudnn-cu12==9.1.0.70; platform_system == 'Linux'")
    install("nvidia-cudnn-cu12", "9.1.0.70")
    install("torchvision", "0.19.0", "torch (==2.4.0)")
    install("torchaudio", "2.5.1", "torch==2.5.1")
    checkup = inspect(FAKE_TORCH, **fake_gpu("version=11080 capability=120"))
    assert checkup.code == 1 and [check["name"] for check in checkup.failed] == [
        "driver",
        "architecture",
        "cudnn",
    ]
    assert checkup["packages"]["evidence"] == ["torchvision needs torch 2.4.0, but 2.5.1+cu124 is installed"]


@pytest.mark.parametrize(
    ("torch", "words"),
    [
        ("raise ImportError('libcudnn.so.9: cannot open\\nshared object file')", "cannot open shared object"),
        ("import os; os.write(2, b'OMP: Error #15: twice\\nOMP: Hint\\n'); os.abort()", "OMP: Error #15"),
        ("import os; os.write(2, b'\\x1b[31m\\xff\\0' * 99999 + b'\\nan error\\n'); os._exit(1)", "an error"),
    ],
    ids=["raises", "aborts", "floods"],
)
def test_a_pytorch_that_cannot_be_imported_fails_with_its_own_words(torch, words):
    checkup = inspect(torch)
    (failed,) = checkup.failed
    assert failed["name"] == "python" and words in " ".join([failed["summary"], *failed["evidence"]])


def test_a_named_python_that_is_not_there_has_not_passed():
    checkup = doctor("install", "--python", "no-such-python")
    assert (checkup.code, checkup["python"]["result"]) == (2, "not-run")
    assert "cannot start no-such-python" in checkup["python"]["summary"]


@pytest.mark.posix
def test_by_default_it_takes_python3_where_python_is_not_one_and_needs_neither():
    Path("bin").mkdir()
    env = {"PATH": os.path.abspath("bin")}
    checkup = doctor("install", env=env)
    assert (checkup.code, checkup["python"]["result"]) == (0, "note")
    for name, line in {"python": "exit 9", "python3": f'exec "{sys.executable}" -IS "$@"'}.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{line}\n")
        Path("bin", name).chmod(0o755)
    checkup = doctor("install", env=env)
    assert checkup.code == 0 and "has no PyTorch" in checkup["python"]["summary"]
    assert not {"pytorch", "openmp"} & {check["name"] for check in checkup.checks}
