"""A script that `trainguard doctor` runs in the user's Python: print facts for src/doctor/inventory.c.

Each fact goes out at once, since the next import may crash. Nothing here touches a GPU, which may be busy.
"""

from __future__ import annotations

import ctypes
import faulthandler
import importlib.metadata
import importlib.util
import os
import re
import sys

_LONGEST_LIFE = 3600  # seconds, should it hang after the doctor was killed
_OF_INTEREST = re.compile(r"(lib)?cudnn|lib(iomp5(md)?|omp\d*)[-.]")


def _say(name: str, value: object) -> None:
    words = " ".join(str(value).splitlines())[:1000]
    os.write(1, f"\ntrainguard-fact {name} {words}\n".encode(errors="replace"))


def _loaded_libraries() -> list[str]:
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        modules, size = (ctypes.c_void_p * 4096)(), ctypes.c_ulong()
        path = ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        return [
            path.value
            for module in modules
            if module and kernel.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path))
        ]
    with open("/proc/self/maps", errors="replace") as maps:
        return [line.split(None, 5)[-1].rstrip("\n") for line in maps]


def _release(version: str) -> str:
    """Strip a version of what does not tell releases apart: "2.5.0+cu124" becomes "2.5"."""
    return re.sub(r"(\.0)+$", "", version.partition("+")[0])


def _installed(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _list_packages() -> None:
    for name in (f"nvidia-cudnn-cu{major}" for major in range(11, 20)):
        if _installed(name):
            _say("packages", name)
    for name in filter(_installed, ("torch", "torchvision", "torchaudio")):
        for requirement in importlib.metadata.requires(name) or ():
            pin = re.match(r"(torch|nvidia-[\w-]+) ?\(?==([\w.+]+)\)? *(;|$)", requirement)
            found = pin and "extra" not in requirement and _installed(pin[1])
            if pin and found and _release(found) != _release(pin[2]):
                _say("pins", f"{name} {pin[1]} {pin[2]} {found}")


def _describe_torch() -> None:
    _say("doing", "importing PyTorch")
    import torch

    _say("torch", torch.__version__)
    _say("cuda", torch.version.cuda or "")
    _say("hip", getattr(torch.version, "hip", None) or "")
    # The public functions start CUDA, and give nothing where it does not work.
    if torch.version.cuda and hasattr(torch._C, "_cuda_getArchFlags"):
        _say("architectures", torch._C._cuda_getArchFlags() or "")
    if torch.version.cuda and hasattr(torch._C, "_cudnn"):
        _say("doing", "loading cuDNN")
        _say("cudnn_built", ".".join(map(str, torch._C._cudnn.getCompileVersion())))
        _say("cudnn_loaded", ".".join(map(str, torch._C._cudnn.getRuntimeVersion())))
    # An OpenMP library starts, and objects to another, only when it is first given work.
    _say("doing", "multiplying in PyTorch")
    torch.ones(256, 256).matmul(torch.ones(256, 256)).sum()
    if importlib.util.find_spec("numpy"):
        _say("doing", "multiplying in NumPy after PyTorch")
        import numpy

        numpy.ones((256, 256)).dot(numpy.ones((256, 256)))
    for path in sorted(set(_loaded_libraries())):
        if _OF_INTEREST.match(os.path.basename(path)):
            _say("libraries", path)


def _main() -> None:
    faulthandler.dump_traceback_later(_LONGEST_LIFE, exit=True)
    # Our other files are no top-level modules, and must not hide any.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]
    _say("python", sys.version.split()[0])
    _say("executable", sys.executable)
    try:
        _say("doing", "listing its packages")
        _list_packages()
        if importlib.util.find_spec("torch"):
            _describe_torch()
    except Exception as error:
        _say("error", f"{type(error).__name__}: {error}")
    else:
        _say("doing", "nothing")
    os._exit(0)


if __name__ == "__main__":
    _main()
