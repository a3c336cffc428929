"""No secret is stored or reported. tests/unit/base/test_secrets.c has the spellings; these are made up."""

import json
import os
import random
import string
import sys
from pathlib import Path

import pytest

from support import endings, journal, python, status, trainguard

pytestmark = pytest.mark.windows


def made_up(seed):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=24))


def leaks(secrets, *folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return [
        (str(path), secret) for path in paths for secret in secrets if secret.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "ending", ["raise", pytest.param("hang", marks=[pytest.mark.slow, pytest.mark.posix])]
)
def test_secrets_that_a_job_prints_reach_its_terminal_and_nothing_that_we_keep_or_send(ending):
    secrets = [made_up(seed) for seed in range(6)]
    Path("train.py").write_text(
        "import os, sys, time\n"
        "for letter in f'{sys.argv} {os.environ[\"MY_TOKEN\"]}\\n':\n"
        "    os.write(2, letter.encode())\n"
        "time.sleep(600 if sys.argv[1] == 'hang' else 0)\n"
        "raise ValueError('refused ' + ' '.join(sys.argv[2:][::-1]))\n"
    )
    Path("kept").mkdir()
    Path("hook.py").write_text("import sys; open('kept/events', 'a').write(sys.stdin.read())")
    command = [sys.executable, "train.py", ending, secrets[0], "--password", f"two {secrets[1]}"]
    command += [json.dumps({"api_key": secrets[2]}), f"https://example.invalid/?sig={secrets[3]}&a=1"]
    command += ["-H", f"Authorization: Bearer {secrets[4]}"]
    options = ["--max-restarts", 0, "--on-event", f'"{sys.executable}" hook.py']
    options += ["--hang-after", 2] if ending == "hang" else []
    variables = {"MY_TOKEN": secrets[0], "TF_VAR_db_pass": secrets[5], "HF_ANYTHING": secrets[0]}
    done = trainguard("run", *options, "--", *command, env=variables)
    assert all(secret in done.stderr.splitlines()[0] for secret in secrets[:5])
    attempt = Path(status()["folder"], "attempt-1")
    assert "?sig=***&a=1" in (attempt / ("stacks.txt" if ending == "hang" else "crash.txt")).read_text()
    assert "'--password', '***'" in (attempt / "output.log").read_text()
    for name in ("kept/bug.md", "kept/page.html"):
        assert trainguard("report", "-o", name).returncode == 0
    assert Path("kept/events").read_text()
    assert leaks(secrets, ".trainguard", "kept", os.environ["TRAINGUARD_STATE"]) == []


def test_a_run_goes_on_with_a_new_secret_and_as_an_earlier_release_stored_it():
    job = python("""
        from trainguard._core import job
        from trainguard._resume import recall
        print(recall.same("the first attempt", job.attempt))
        assert job.attempt() == 3
    """)

    def run(seed, folder="data"):
        url = f"https://me:{made_up(seed)}@example.invalid/{folder}"
        return trainguard("run", "--dir", "run", "--", *job, url, "--db-pass", made_up(seed))

    assert [run(seed).stdout.strip() for seed in (1, 2)] == ["1", "1"]
    assert "another command" in run(2, "other").stderr
    assert "trainguard run --dir run" in trainguard("resume", "run").stderr
    old = {**journal("run", "run")[-1], "command": [*job, "https://***", "--db-pass", made_up(2)]}
    with open("run/journal.0.jsonl", "a") as file:
        file.write(json.dumps(old) + "\n")
    assert (run(3).returncode, endings("run")) == (0, ["crash", "crash", "finished"])
    assert leaks([made_up(1), made_up(3)], "run") == []


def test_a_command_that_only_sounds_secret_can_be_resumed():
    job = python("import os; assert os.environ['TRAINGUARD_ATTEMPT'] == '2'")
    words = [
        "--pad-token",
        "<pad>",
        "--use_auth_token",
        "True",
        "--credentials",
        "keys/a.json",
        "--db",
        "postgres",
    ]
    assert trainguard("run", "--", *job, *words, env={"PGPASSWORD": "postgres"}).returncode == 1
    assert (trainguard("resume").returncode, status()["command"][3:]) == (0, words)
