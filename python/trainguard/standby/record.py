"""Note which libraries the script imports before its first step, and under what state."""

from __future__ import annotations

import os
import sys

from trainguard import standby
from trainguard._core import ffi, identity, job
from trainguard._core.frameworks import FRAMEWORKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Importing these does nothing but define them. Of any other module that is not known, so the script's own
# `import` runs it; what it imports from this list still counts.
# fmt: off
LIBRARIES = frozenset((
    "PIL", "accelerate", "albumentations", "cv2", "datasets", "diffusers", "einops", "huggingface_hub",
    "lightning_fabric", "matplotlib", "numpy", "pandas", "peft", "polars", "pyarrow", "safetensors", "scipy",
    "seaborn", "skimage", "sklearn", "sympy", "timm", "tokenizers", "torch", "torchaudio", "torchmetrics",
    "torchvision", "triton", *FRAMEWORKS,
))
# fmt: on


def _sources() -> list[tuple[str, int]]:
    """List the lines of the script and of its own modules that led to an import."""
    found = []
    frame: Any = sys._getframe(1)
    while frame:
        path, package = frame.f_code.co_filename, frame.f_globals.get("__package__") or ""
        if not path.startswith("<") and "-packages" not in path and not package.startswith("trainguard"):
            found.append((os.path.abspath(path), frame.f_lineno or 0))
        frame = frame.f_back
    return found


class Recorder:
    """A finder for sys.meta_path that finds nothing, and only notes what is asked for."""

    def __init__(self) -> None:
        self.first_variables = dict(os.environ)
        self.process = os.getpid()
        self.latest: dict[str, Any] = {"name": ""}
        self.states: dict[str, object] = {}  # of the generators, as the recipe has them so far
        self.written = False
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if not self.done:
            self.done = True  # and stays so if this fails
            with job.guarded("prepare a warm standby"):
                self.done = not self.note(name)

    def note(self, name: str) -> bool:
        """Returns whether to go on."""
        if standby.has_stepped() or os.getpid() != self.process:
            return False
        # Only now is it known that the latest name was imported, and not merely looked for.
        spec = getattr(sys.modules.get(self.latest["name"]), "__spec__", None)
        if spec and not self.written:
            self.written = True
            states = self.latest["states"]
            self.latest["states"] = {key: new for key, new in states.items() if new != self.states.get(key)}
            self.states = states
            if not ffi.tg_job_standby_record(f"{self.latest!a}\n".encode()):
                return False
        if name.partition(".")[0] in LIBRARIES and not getattr(spec, "_initializing", False):
            self.written = False
            self.latest = {
                "name": name,
                "variables": standby.changes(self.first_variables, os.environ),
                "path": list(map(str, sys.path)),
                "script": sys.argv[0],
                "surroundings": standby.surroundings(),
                "states": {key: get() for key, (get, _) in standby.generators().items()},
                "sources": _sources(),
            }
        return True


def start() -> None:
    if standby.is_connected and not identity.is_worker:
        ffi.tg_job_standby_begin_recipe(os.fsencode(os.path.basename(sys.argv[0])))
        sys.meta_path.insert(0, Recorder())
