"""Which variables an import depends on, and whether a script is sure to give them the same values."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Native code reads variables unseen, as it is loaded. These are the first words of their names.
# fmt: off
_NATIVE = frozenset((
    "ARROW", "ATEN", "BLIS", "C10", "CAFFE2", "CUBLAS", "CUDA", "CUDNN", "DNNL", "FBGEMM", "GLOG", "GLOO",
    "GOMP", "GOTO", "HIP", "HSA", "KINETO", "KMP", "LANG", "LC", "LD", "MALLOC", "MKL", "MKLDNN", "NCCL",
    "NPY", "NUMEXPR", "NVIDIA", "OMP", "ONEDNN", "OPENBLAS", "OPENCV", "POLARS", "PYTORCH", "QT", "RAYON",
    "ROCR", "TORCH", "TORCHDYNAMO", "TORCHINDUCTOR", "TRITON", "TZ", "VECLIB",
))
# fmt: on
_SETS = re.compile(
    r"""(?:environ(?:\[|\.setdefault\(|\.pop\()|putenv\()\s*["'](\w+)["']\s*(?:\]\s*=(?!=)|[,)])"""
)
_SETS_FOR_GOOD = re.compile(
    r"""os\.environ(?:\[|\.setdefault\()["'](\w+)["']\s*(?:\]\s*=|,)\s*(?:"[^"]*"|'[^']*')\)?\s*(?:#.*)?"""
)


def is_native(name: str) -> bool:
    return name.partition("_")[0].upper() in _NATIVE


def set_above(sources: list[tuple[str, int]]) -> tuple[set[str], set[str]]:
    """Return the variables that the files set above these lines: to one literal, and in any other way."""
    steady: set[str] = set()
    unsteady: set[str] = set()
    for path, number in sources:
        try:
            with open(path, errors="replace") as file:
                lines = file.read().splitlines()[:number]
        except OSError:
            continue
        for line in lines:
            if found := _SETS_FOR_GOOD.fullmatch(line):
                steady.add(found[1])
            elif not line.lstrip().startswith("#"):
                unsteady.update(_SETS.findall(line))
    return steady - unsteady, unsteady


@contextmanager
def reads() -> Iterator[set[str]]:
    """Collects the names that Python code asks os.environ for. A copy of it all asks for none."""
    environ: Any = os.environ
    encode, decode = environ.encodekey, environ.decodekey
    asked: set[str] = set()
    listed: dict[int, str] = {}

    def encode_key(name: str) -> Any:
        if id(name) not in listed and sys._getframe(1).f_code.co_name == "__getitem__":
            asked.add(name)
        return encode(name)

    def decode_key(key: Any) -> str:
        name = "".join(list(decode(key)))  # a string of its own, on Windows too
        return listed.setdefault(id(name), name)

    environ.encodekey, environ.decodekey = encode_key, decode_key
    try:
        yield asked
    finally:
        environ.encodekey, environ.decodekey = encode, decode
