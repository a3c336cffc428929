"""What the tests of snapshots share."""

import sys
import textwrap
from pathlib import Path

from support import JOBS

# For a PyTorch job to run first, where ./libcuda.so.1 is the stand-in for the driver. Its snapshots then take
# every tensor to be on a GPU, and check them in pieces that are smaller than most.
ON_FAKE_GPU = """
import array, ctypes, types
from trainguard._core import ffi
from trainguard._snapshot import capture, pickling

class OnGpu(pickling.Pickled):
    def __init__(self, state, late, on_gpus, *others):
        super().__init__(state, late, on_gpus, *others)
        lane = ffi.TG_LANE_GPU if on_gpus else ffi.TG_LANE_OTHER
        self.sources[3::4] = array.array("Q", [lane] * len(self.storages))

driver = ctypes.CDLL("./libcuda.so.1")
pickling.Pickled, capture._PIECE, capture._can_use_driver = OnGpu, 100, ffi.tg_job_snapshot_can_use_gpu
torch.cuda.current_stream = lambda gpu: types.SimpleNamespace(cuda_stream=77)
"""


def bytes_job(steps, size=4096):
    return [sys.executable, JOBS / "snapshot_bytes.py", steps, size]


def torch_job(steps, device="cpu"):
    return [sys.executable, JOBS / "snapshots.py", steps, device]


def hooks(after_step="", setup="", at_the_end="", **variables):
    """A resume gives the job its old variables back, but for those that are named as ours."""
    code = {
        "TRAINGUARD_TEST_STEP": after_step,
        "TRAINGUARD_TEST_SETUP": setup,
        "TRAINGUARD_TEST_END": at_the_end,
    }
    return {name: textwrap.dedent(text) for name, text in code.items()} | variables


def stored():
    """The files of the snapshots in the store, by step."""
    files = {}
    for record in Path().glob(".trainguard/*/generations/*/record"):
        try:
            words = record.read_text().split()
        except OSError:  # it has just been dropped
            continue
        if "snapshot" in words and "end" in words:
            files[int(words[words.index("step") + 1])] = record.with_name("snapshot.pt")
    return files


def loads(output):
    return [line[len("loaded ") :] for line in output.splitlines() if line.startswith("loaded ")]


def count_buffers(pid):
    """Those of 10 to 30 MB that a process has mapped. The table of its inputs is larger."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memfd:trainguard" in line]
    return sum(10e6 <= int(end, 16) - int(start, 16) <= 30e6 for start, end in spans)
