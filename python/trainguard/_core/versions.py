"""Tell the supervisor which software the job has imported, for a bug report (src/model/platform.h)."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from trainguard._core import ffi, job
from trainguard._core.frameworks import FRAMEWORKS

_LIBRARIES = (
    "accelerate",
    "deepspeed",
    "torchvision",
    "triton",
    "numpy",
    "flash_attn",
    "xformers",
    "bitsandbytes",
)


def _describe_cudnn(torch: Any) -> str | None:
    """cuDNN itself is not asked: that loads more of it, and in a broken install ends the process."""
    if not hasattr(torch._C, "_cudnn") or not torch.version.cuda:
        return None
    built = ".".join(map(str, torch._C._cudnn.getCompileVersion()))
    beside = os.listdir(os.path.dirname(os.path.dirname(torch.__file__)))
    wheels = [name for name in beside if name.startswith("nvidia_cudnn_cu") and name.endswith(".dist-info")]
    installed = "".join(f"; {name.removesuffix('.dist-info')} is installed" for name in sorted(wheels))
    return f"{built} (that PyTorch was built with){installed}"


def _version_of(module: object) -> object:
    """Avoid getattr, which makes a lazy module import. Transformers keeps its version in a table."""
    names = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    return names.get("__version__") or names.get("_objects", {}).get("__version__")


def send(_imported: object = None) -> None:
    torch: Any = sys.modules.get("torch")
    if os.environ.get("LOCAL_RANK", "0") != "0" or not hasattr(torch, "version"):
        return
    versions = {
        "Python": sys.version.split()[0],
        "PyTorch": torch.__version__,
        "CUDA": torch.version.cuda,
        "ROCm": getattr(torch.version, "hip", None),
        "cuDNN": _describe_cudnn(torch),
    }
    for name in (*FRAMEWORKS, *_LIBRARIES):
        versions[name] = _version_of(sys.modules.get(name))
    text = "\n".join(f"{name} {version}" for name, version in versions.items() if version)
    ffi.tg_job_software(job.encode(text))


@functools.cache
def send_at_first_step() -> None:
    """By its first step, a script has imported all that it trains with."""
    with job.guarded("list the job's packages"):
        send()
