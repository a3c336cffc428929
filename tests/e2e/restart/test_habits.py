"""Generated scripts, killed at random moments, against the same scripts run bare."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROGRAM, random_scripts, status

pytestmark = [pytest.mark.slow, pytest.mark.posix]

# In seed 27 an earlier training removes a checkpoint again. In 46 a second stage dies before it has saved.
IN_CI = {*range(6), 27, 46}


def contents(folder):
    """Each file by its path, with times left out of the names. Pickles of tensors hold addresses."""
    paths = (path for path in Path(folder).rglob("*") if ".trainguard" not in path.parts)
    found = {}
    for path in paths:
        name = re.sub(r"\d{8}[-\d]+", "TIME", str(path.relative_to(folder)))
        assert name not in found, f"the job's files are in two folders: {name}"
        found[name] = path.is_file() and (path.suffix == ".pkl" or path.read_bytes())
    return found


def supervise(arguments, folder):
    process = subprocess.Popen(
        [PROGRAM, *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    Path("supervisor").write_text(str(process.pid))
    return process.communicate(timeout=900)[0], process.returncode


def check_nothing_is_lost(left, folder):
    """What a crash left is in the job's folder or the run's, or has been made again in full."""
    everything = [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]
    for path in Path(left).rglob("*.ckpt"):
        if ".trainguard" not in path.parts:
            assert path.read_bytes() in everything, f"{path} is lost"


@pytest.mark.parametrize(
    "seed", [seed if seed in IN_CI else pytest.param(seed, marks=pytest.mark.thorough) for seed in range(200)]
)
def test_killed_script_leaves_what_an_undisturbed_one_would(seed, monkeypatch):
    job = random_scripts.draw(seed)
    print(job.habits, job.options, job.kills)
    monkeypatch.setenv("PYTHON", sys.executable)
    Path("train.py").write_text(job.script)
    Path("launch.sh").write_text(job.launch)
    for folder in ("bare", "guarded", "kills"):
        os.mkdir(folder)
    command = ["sh", "../launch.sh"] if job.launch else [sys.executable, "../train.py", ",".join(job.names)]
    subprocess.run(command, cwd="bare", stdout=subprocess.DEVNULL, check=True)

    story = Path("story")
    story.write_text("\n")
    for kill in job.kills:
        Path("kills", kill).touch()
    said, code = supervise(["run", "--standby", "off", *job.options, "--", *command], "guarded")
    for _ in job.kills:
        if code != -9:
            break
        moment = re.findall(r"^dies (\S+)", story.read_text(), re.MULTILINE)[-1]
        check_nothing_is_lost(f"left-at-{moment}", "guarded")
        more, code = supervise(["resume"], "guarded")
        said += more
    print(said, story.read_text().split("\n"))
    assert code == 0 and "goes on without" not in said
    is_opaque = job.habits["hidden"] in random_scripts.OPAQUE
    assert contents("guarded") == contents("bare") or is_opaque

    said = story.read_text()
    os.chdir("guarded")
    attempts = status()["attempts"]
    assert len(attempts) == 1 + said.count("\ndies ") > 1
    # Each attempt's steps of the last stage, and the step at which each failure struck.
    legs = [
        [int(step) for step in re.findall(rf"^step {job.names[-1]} (\d+)", leg, re.MULTILINE)]
        for leg in said.split("\ndies ")
    ]
    legs = [steps for steps in legs if steps]
    assert said.count("\nstep a 1\n") == 1 or len(job.names) == 1
    if job.habits["resume"] in ("its option", "a pickle of its own"):
        assert all(
            0 <= before[-1] + 1 - after[0] <= random_scripts.BATCHES for before, after in zip(legs, legs[1:])
        )
    elif job.habits["resume"] == "unedited":
        assert all(
            before[-1] + 1 - after[0] <= job.options[1] + random_scripts.BATCHES
            for before, after in zip(legs, legs[1:])
        )
        assert attempts[-1]["resume"] in (["approximate"] if is_opaque else ["exact", "confirmed"])
    elif job.habits["resume"] == "Run" and not any(kill.endswith("supervisor") for kill in job.kills):
        assert all(before[-1] + 1 - after[0] <= job.options[1] + 1 for before, after in zip(legs, legs[1:]))
    for attempt in attempts:
        assert attempt["resume"] != "exact" or attempt["compared_steps"] > 0
