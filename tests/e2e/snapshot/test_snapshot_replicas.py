"""What the ranks of DDP have alike is kept once, and only if it is alike."""

import shutil
import sys

import pytest

from support import JOBS, ROOT, first_steps, python, status, trainguard
from support.snapshots import stored

pytestmark = [pytest.mark.slow, pytest.mark.posix]

JOB = (
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--nproc-per-node",
    2,
    JOBS / "replicated.py",
)


def check_resume(output):
    """Each rank has printed its weights twice."""
    lines = sorted(line for line in output.splitlines() if line.startswith("rank "))
    assert len(lines) == 4 and lines[::2] == lines[1::2]
    assert (first_steps("."), status()["attempts"][-1]["resume"]) == ([1, 7], "exact")


@pytest.mark.parametrize("style", ["unedited", pytest.param("run", marks=pytest.mark.thorough)])
def test_ranks_resume_from_the_one_copy_in_memory(style):
    done = trainguard("run", "--snapshot-every", 3, "--", *JOB, style)
    assert done.returncode == 0 and "could not" not in done.stderr, done.stderr
    check_resume(done.stdout)


@pytest.mark.parametrize(("how", "mebibytes"), [("alike", 0), ("apart", 36)])
def test_a_rank_has_its_own_copy_on_the_disk_only_if_one_number_differs(how, mebibytes):
    first = trainguard("run", "--max-restarts", 0, "--snapshot-every", 3, "--", *JOB, "run", how)
    files = stored()[6], stored()[6].with_name("snapshot-1.pt")
    assert [each.stat().st_size >> 20 for each in files] == [36, mebibytes]
    assert trainguard("verify", *files).returncode == 0
    again = trainguard("resume")
    assert again.returncode == 0, again.stderr
    check_resume(first.stdout + again.stdout)


def test_a_stored_part_finds_rank_0s_weights_and_the_frozen_ones_in_a_run_folder_that_has_moved():
    shutil.copytree(ROOT / "tests" / "fixtures" / "snapshots-3", "moved")
    code = """if True:
        from trainguard._core import job
        from trainguard._snapshot import loading
        job.run_folder = lambda: "moved"
        state = loading.from_file("moved/generations/000002/snapshot-1.pt", "cpu")
        print(state.pop("rank"), {name: each.tolist() for name, each in state.items()})
    """
    done = trainguard("run", "--", *python(code))
    assert done.stdout == f"1 { {'weight': [-4.0] * 4, 'base': [*map(float, range(8))]} }\n", done.stderr
