"""Faults that strike in every attempt, until the ladder finds the remedy that really removes their cause."""

import importlib.util
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import RESUME_WITH, final_weights, first_steps, status, trainguard
from support.frameworks import ENVIRONMENT, job, results, resumes, undisturbed

pytestmark = [pytest.mark.slow, pytest.mark.windows]
stubborn = pytest.mark.xdist_group("stubborn")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder, variables = tmp_path_factory.mktemp("undisturbed"), {**os.environ, **ENVIRONMENT}
    command = job("stubborn.py", "none")
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as bare:
        line = bare.stdout.readline()
        bare.kill()  # under Wine, it does not always get through its exit
    return final_weights(line)


def carry(command, *options, **variables):
    done = trainguard(
        "run", "--dir", "run", *options, "--", *command, env={**ENVIRONMENT, **variables}, timeout=1500
    )
    assert done.returncode == 0, done.stderr
    assert "goes on without that" not in done.stderr
    return done


def remedies():
    return [attempt["remedy"] for attempt in status("run")["attempts"]]


@stubborn
def test_a_crash_in_every_save_ends_once_the_collector_is_paused(weights):
    done = carry(job("stubborn.py", "save"), *RESUME_WITH)
    assert remedies() == [None, None, "stage-on-host"]
    assert "stage-on-host worked" in done.stderr
    assert first_steps(".") == [1, 3, 3]
    assert final_weights(done.stdout) == weights


@pytest.mark.posix
@pytest.mark.skipif(not importlib.util.find_spec("ultralytics"), reason="ultralytics is not installed")
def test_ultralytics_without_memory_for_its_buffer_streams_the_save(tmp_path):
    from jobs import yolo_data

    arguments, bare = ("1", json.dumps({"epochs": 3, "close_mosaic": 0})), tmp_path / "bare"
    for folder in (tmp_path, bare):
        yolo_data.make(folder)
    done = carry(job("yolo_starved.py", *arguments), "--no-snapshots", **yolo_data.environment(tmp_path))
    assert "I/O operation on closed file" in done.stderr
    assert status("run")["attempts"][0]["verdict"]["cause"] == "resource.host-memory"
    assert remedies() == [None, "stream-save"]
    assert "stream-save" in done.stderr
    assert first_steps(".") == [1, 5]
    assert [how for how, _ in resumes()] == ["exact"]
    undisturbed(bare, job("yolo_job.py", *arguments), **yolo_data.environment(bare))
    assert results() == results(bare)


@stubborn
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_cudnn_error_ends_once_that_convolution_alone_is_not_benchmarked(direction, weights):
    done = carry(job("stubborn.py", direction), *RESUME_WITH)
    assert f"the {direction} pass of the transposed convolution with 4x5x3x3 weights" in done.stderr
    assert remedies() == [None, None, "conv-no-benchmark"]
    assert "conv-no-benchmark=4x5x3x3,s2,t" in done.stderr
    assert Path("benchmarked.txt").read_text() == repr(["2x5x3x3", "4x1x3x3"])
    assert first_steps(".") == [1, 3, 3]
    assert final_weights(done.stdout) == weights


@stubborn
@pytest.mark.thorough
def test_a_compiler_crash_outlasts_a_fresh_cache_and_ends_once_that_graph_alone_is_eager(weights, tmp_path):
    shared = tmp_path / "cache"
    shared.mkdir()
    (shared / "of-another-job").touch()
    options = [*RESUME_WITH, "--without-remedy", "one-compile-worker"]
    done = carry(job("stubborn.py", "compiler"), *options, TORCHINDUCTOR_CACHE_DIR=str(shared))
    assert remedies() == [None, None, "clear-compile-cache", "eager-graph"]
    assert "first_product@stubborn.py" in done.stderr
    assert "second_product" not in done.stderr
    # The last attempt compiled too, and the remedy that had not helped was undone.
    caches = dict(re.findall(r"^compiling (\d+) (.*)$", done.stdout, re.MULTILINE)).values()
    assert [Path(cache) == shared for cache in caches] == [True, True, False, True]
    assert (shared / "of-another-job").exists()
    assert final_weights(done.stdout) == weights
