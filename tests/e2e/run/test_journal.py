"""The journal opens after a kill at any byte, restores a run's surroundings, and holds no secret."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, endings, python, status, trainguard

pytestmark = pytest.mark.windows

FIXTURE = ROOT / "tests" / "fixtures" / "run-1"
JOURNAL = "journal.0.jsonl"


def test_format_1_opens_whole():
    run = status(FIXTURE)
    assert run["state"] == "finished"
    facts = [(a["ended"], a["resumed_from_step"], a["last_step"], a["resume"]) for a in run["attempts"]]
    assert facts == [("crash", None, 50, None), ("hang", 40, 90, "exact"), ("finished", 80, 120, "exact")]
    assert run["attempts"][0]["fault"]["module"].endswith("libc.so.6")
    assert run["attempts"][1]["verdict"]["evidence"]


def test_a_journal_saved_with_crlf_and_blank_lines_reads_the_same():
    shutil.copytree(FIXTURE, "run")
    Path("run", JOURNAL).write_bytes((FIXTURE / JOURNAL).read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert status("run")["attempts"] == status(FIXTURE)["attempts"]


def test_a_later_format_is_refused_and_left_alone():
    Path("run").mkdir()
    text = json.dumps({"record": "run", "version": 2, "command": ["true"]}) + "\n"
    Path("run", JOURNAL).write_text(text)
    for command in (["status", "run"], ["resume", "run"], ["run", "--dir", "run", "true"]):
        done = trainguard(*command)
        assert done.returncode == 125
        assert "upgrade" in done.stderr
    assert Path("run", JOURNAL).read_text() == text


def test_resume_restores_listed_variables_and_stores_no_secret():
    job = python("""
        import os, sys
        print(*(os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "MINE", "OTH" + "ER", "HF_TOKEN")))
        sys.exit(os.environ["TRAINGUARD_ATTEMPT"] == "1")
    """)
    secrets = {
        "HF_TOKEN": "hunter2",
        "HF_ENDPOINT": "https://me:hunter2@example.com",
        "MY_API_KEY": "hunter2",
    }
    variables = {"CUDA_VISIBLE_DEVICES": "3", "MINE": "kept", "OTHER": "hunter2", **secrets}
    trainguard("run", "--dir", "run", "--keep-env", "M*", "--", *job, env=variables)
    assert b"hunter2" not in Path("run", JOURNAL).read_bytes()
    assert "HF_TOKEN" in trainguard("resume", "run").stderr
    assert trainguard("resume", "run", env=secrets).stdout.split() == ["3", "kept", "None", "hunter2"]


def test_a_secret_in_the_command_is_masked_and_asked_for_again():
    job = [
        *python("import os, sys; sys.exit(os.environ['TRAINGUARD_ATTEMPT'] == '1')"),
        "--api-key",
        "hunter2",
    ]
    trainguard("run", "--dir", "run", "--", *job)
    assert b"hunter2" not in Path("run", JOURNAL).read_bytes()
    assert "run --dir run" in trainguard("resume", "run").stderr
    assert trainguard("run", "--dir", "run", "--", *job).returncode == 0


@pytest.mark.posix
def test_an_argument_that_is_not_utf8_comes_back_exactly():
    job = python("import os, sys; print(os.fsencode(sys.argv[1]).hex()); sys.exit(1)")
    trainguard("run", "--", *job, os.fsdecode(b"caf\xe9"))
    assert trainguard("resume").stdout.strip() == b"caf\xe9".hex()
    assert endings() == ["crash", "crash"]


def test_the_latest_run_is_the_default():
    for code in (1, 2, 3):
        trainguard("run", "--", *python(f"raise SystemExit({code})"))
    assert status()["attempts"][0]["exit_code"] == 3
