"""Settings come from flags, variables and trainguard.toml, in that order."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from support import PROGRAM, python, status, trainguard

pytestmark = pytest.mark.windows

FAILS = python("raise SystemExit(3)")


def settings(*options, **more):
    done = trainguard("settings", "--json", *options, **more)
    assert done.returncode == 0, done.stderr
    every = json.loads(done.stdout)["settings"]
    return {
        name: each["value"]
        for name, each in every.items()
        if each["source"] != "default" and name != "no-checks"
    }


def stored(*run):
    """The settings of the newest supervisor."""
    lines = Path(status(*run)["folder"], "journal.0.jsonl").read_text().splitlines()
    return [record for record in map(json.loads, lines) if record["record"] == "run"][-1]


def write(text, folder="."):
    Path(folder, "trainguard.toml").write_text(text)
    Path(folder, "trainguard.toml").chmod(0o644)  # whatever the umask


def test_a_flag_beats_a_variable_which_beats_the_file_and_resume_keeps_the_result(monkeypatch):
    write("""
        max-restarts = 1
        grace = 11
        log_mb = 2.5
        no-snapshots = true
        checkpoint = ["out/last.pt"]
        without-remedy = ["no-cudnn", "fewer-workers"]
    """)
    project = Path.cwd()
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    env = {"TRAINGUARD_MAX_RESTARTS": "2", "TRAINGUARD_GRACE": "22", "TRAINGUARD_REMEDIES_MODE": "advise"}
    flags = ("--max-restarts", 3, "--snapshot-every", 5, "--with-remedy", "fewer-workers=1")
    done = trainguard("run", *flags, "--", *FAILS, env=env)
    assert f"using {project / 'trainguard.toml'}: checkpoint, without-remedy, log-mb\n" in done.stderr
    expected = {"max_restarts": 3, "grace": 22, "log_megabytes": 2.5, "remedies": "advise"}
    expected |= {"no_snapshots": False, "snapshot_every": 5, "without_remedies": ["no-cudnn"]}
    expected |= {"checkpoints": [str(project / "out" / "last.pt")]}
    assert expected.items() <= stored().items()

    write("log-mb = 9", project)
    trainguard("resume", "--grace", 33, env={"TRAINGUARD_MAX_RESTARTS": "9"})
    assert (expected | {"grace": 33}).items() <= stored().items()


@pytest.mark.slow
def test_settings_shows_each_value_and_its_source_but_no_secret():
    write("# ours\nkeep = 5\non-event = 'curl https://hook/T0PSECRET'\nno-snapshots = true")
    env = {"TRAINGUARD_WATCH": os.pathsep.join(["my logs", "b"]), "TRAINGUARD_NO_SNAPSHOTS": "0"}
    text = trainguard("settings", env=env).stdout
    for row in ["keep +line 2 of the file +5", "watch +TRAINGUARD_WATCH +.my logs. b", "grace +default +60"]:
        assert re.search(f"^  {row}$", text, re.MULTILINE)
    assert "T0PSECRET" not in text
    assert settings(env=env) == {
        "keep": 5,
        "on-event": "curl ***",
        "watch": ["my logs", "b"],
        "no-snapshots": False,
    }
    assert settings("--no-config") == {}
    Path("other.toml").write_text("keep = 7")
    assert (
        settings("--config", "other.toml") == settings(env={"TRAINGUARD_CONFIG": "other.toml"}) == {"keep": 7}
    )
    assert trainguard("settings", "--config", "missing.toml").returncode == 125


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nmax-restart = 5", ":2: there is no setting 'max-restart'; the nearest is 'max-restarts'"),
        ("keep = 0", ":1: --keep takes 1 or more"),
        ("standby = 'never'", ":1: standby takes auto, on or off, not 'never'"),
        ("no-snapshots = 'maybe'", ":1: no-snapshots takes true or false"),
        ("keep = 1\nkeep = 2", ":2: keep is set on line 1 already"),
        ("keep = [1]", ":1: keep takes one value"),
        ("dir = 'runs'", ":1: --dir can be given only on the command line"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line_and_starts_nothing(text, complaint):
    write(text)
    done = trainguard("run", "--", *FAILS)
    assert (done.returncode, os.listdir()) == (125, ["trainguard.toml"])
    assert "trainguard.toml" + complaint in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "code", "complaint"),
    [
        ("TRAINGUARD_KEEP=many", 125, "TRAINGUARD_KEEP: keep takes a whole number"),
        ("TRAINGUARD_STANDBY=off", 125, "Set TRAINGUARD_STANDBY_MODE=off"),
        ("TRAINGUARD_MAX_RESTART=1", 0, "did you mean TRAINGUARD_MAX_RESTARTS?"),
    ],
)
def test_a_wrong_variable_is_named(variable, code, complaint):
    done = trainguard("settings", env=dict([variable.split("=")]))
    assert (done.returncode, complaint in done.stderr) == (code, True)


@pytest.mark.slow
def test_a_trainguard_inside_the_job_inherits_no_setting_and_misreads_none_of_the_jobs_variables():
    env = {"TRAINGUARD_KEEP": "9", "TRAINGUARD_WITH_REMEDY": "no-cudnn"}
    done = trainguard("run", "--", PROGRAM, "settings", "--json", env=env)
    every = json.loads(done.stdout)["settings"]
    assert [name for name in every if every[name]["source"] != "default"] == ["no-checks"]
    assert (stored()["keep"], "did you mean" in done.stderr) == (9, False)


@pytest.mark.slow
def test_a_hunt_takes_only_what_describes_the_job():
    write("hang-after = 77\nwith-remedy = 'no-cudnn'\non-event = 'no-such-program'")
    done = trainguard("hunt", "--runs", 1, "--dir", "hunt", "--", sys.executable, "-c", "pass")
    assert "trainguard.toml: hang-after\n" in done.stderr
    trial = stored("hunt/trial-1")
    assert (trial["hang_after"], trial["with_remedies"], "no-such" in done.stderr) == (77, [], False)


@pytest.mark.posix
@pytest.mark.parametrize("whose", ["everybody's", "another's", "another's link"])
def test_a_file_that_somebody_else_could_have_written_is_used_only_by_name(whose):
    write("keep = 5")
    file = Path("trainguard.toml")
    if whose == "everybody's":
        file.chmod(0o666)
    else:
        if whose == "another's link":
            file.symlink_to(file.rename("ours.toml"))
        try:
            os.lchown(file, os.getuid() + 1, -1)
        except OSError:
            pytest.skip("only root can give a file away")
    assert (settings(), settings("--config", file)) == ({}, {"keep": 5})
    assert "not using" in trainguard("settings").stderr
