"""A resume in mid-epoch does not load the used batches again, but where docs/reference/limits.md says so."""

import os
import re
from pathlib import Path

import pytest

from support import ROOT, first_steps, status
from support.frameworks import ENVIRONMENT, job, marks, run_bare, supervised

USED = 40
SEARCH_PATH = os.pathsep.join([ENVIRONMENT["PYTHONPATH"], str(ROOT / "python")])
NEEDS = {"run-fabric": "lightning", "lightning": "lightning", "trainer": "transformers", "run-tqdm": "tqdm"}
IN_CI = [("plain", "sampler", 2), ("run-tqdm", "shuffled", 2)]
OTHERS = [
    *(("plain", *each) for each in [("shuffled", 0), ("iterable", 0), ("iterable", 1)]),
    *(("run", *each) for each in [("sampler", 0), ("iterable", 0)]),
    ("run-fabric", "shuffled", 2),
    ("lightning", "shuffled", 0),
    ("lightning", "sampler", 2),
    ("trainer", "shuffled", 0),
    ("trainer", "shuffled", 2),
]


def numbers(word, output):
    return re.findall(rf"{word} (\d+)\n", output)


@pytest.mark.parametrize(
    ("style", "kind", "workers"),
    [
        pytest.param(
            *case, marks=[*marks(NEEDS.get(case[0], "torch")), *[pytest.mark.thorough] * (case in OTHERS)]
        )
        for case in IN_CI + OTHERS
    ],
)
def test_used_batches_are_passed_over(style, kind, workers):
    command = job("counted_loads.py", style, kind, str(workers))
    supervised(command, "--snapshot-every", USED, FAULTS=f"kill@{USED + 10}")
    assert (first_steps("."), status("run")["attempts"][1]["resume"]) == ([1, USED + 1], "exact")
    Path("bare").mkdir()
    bare, resumed = (
        run_bare("bare", command, PYTHONPATH=SEARCH_PATH).stdout,
        Path("run/attempt-2/output.log").read_text(),
    )
    assert numbers("use", resumed) == numbers("use", bare)[USED:]
    assert bare.splitlines()[-1] in resumed.splitlines()

    again = [number for number in numbers("load", resumed) if number in numbers("use", bare)[:USED]]
    if kind == "iterable" and (workers or style != "plain"):
        assert len(set(again)) == USED
    else:  # a round to compare, or what the loader fetches as the script begins its pass
        assert len(again) <= 2 * workers + 1, again
