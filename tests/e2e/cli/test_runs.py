"""`trainguard list`, `clean` and `status --watch`."""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import pytest

from support import ROOT, python, trainguard
from support.runs import CONTROLS, HOSTILE, start_stepping, write_run

pytestmark = pytest.mark.windows


def listed(*folder):
    return json.loads(trainguard("list", "--json", *folder).stdout)


def left():
    return sorted(path.name for path in Path(".trainguard").glob("[!.]*"))


def test_list_shows_each_run_and_names_one_that_it_cannot_read():
    assert (listed(), trainguard("list").returncode, trainguard("list", "missing").returncode) == ([], 0, 125)
    write_run(".trainguard/b", "failed", days_ago=3, attempts=2)
    write_run(".trainguard/a")
    (write_run(".trainguard/c") / "journal.0.jsonl").write_text('{"record": "run", "version": 99}')
    Path(".trainguard/not-a-run").mkdir()
    done = trainguard("list")
    heading, _, row = done.stdout.splitlines()
    assert heading.split() == ["RUN", "STATE", "STARTED", "ATTEMPTS", "STEP", "SIZE", "COMMAND"]
    assert re.fullmatch(r".trainguard/b +failed +3 days ago +2 +2,400 +5\d\.\d kB +python plain", row)
    assert "later trainguard" in done.stderr
    fields = ("folder", "state", "attempt_count", "last_step", "last_cause")
    assert [[run[field] for field in fields] for run in listed(".trainguard/")] == [
        [".trainguard/a", "finished", 1, 1200, "code.error"],
        [".trainguard/b", "failed", 2, 2400, "code.error"],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["status", "status --watch", "list", "stop"])
def test_the_words_of_an_edited_journal_stay_text(command):
    write_run(".trainguard/edited", "failed", text=HOSTILE + "\nsecond line", attempts=2)
    output = trainguard(*command.split(), text=False).stdout.decode()
    assert "<img src=x onerror=alert(1)> <!channel> $(touch pwned)" in output
    assert not CONTROLS & set(output)
    assert not Path("pwned").exists()
    if command == "list":
        assert len(output.splitlines()) == 2
    if command != "stop":
        output = trainguard(*command.split(), "--json", text=False).stdout.decode()
        assert not CONTROLS & set(output)
        assert not re.search(r"\\(u001b|u0007|u009b|r)", output, re.IGNORECASE)  # nor after `jq -r`


def test_clean_removes_only_old_finished_runs_unless_asked():
    for name, state, days in [("old", "finished", 8), ("new", "finished", 6), ("cut", "interrupted", 90)]:
        write_run(f".trainguard/{name}", state, days)
    assert "would remove .trainguard/old" in trainguard("clean", "--dry-run").stdout
    assert left() == ["cut", "new", "old"]
    done = trainguard("clean")
    assert re.search(
        r"freed 5\d\.\d kB from 1 run\n.*1 that is too recent.*\n.*1 that is unfinished", done.stdout
    )
    assert (done.returncode, left()) == (0, ["cut", "new"])
    assert trainguard("clean", ".trainguard/cut", ".trainguard/new").returncode == 1
    assert left() == ["cut"]
    assert trainguard("clean", "--unfinished").returncode == 0
    assert left() == []


def test_clean_leaves_the_jobs_own_files_in_a_run_folder_and_does_not_count_them():
    folder = write_run("out")
    (folder / "attempt-7").mkdir()
    (folder / "generations/000001").mkdir(parents=True)
    (folder / "generations/000001/record").write_bytes(
        b"trainguard save 1\nname 0-last.pt\nname 1-a.pt\nname 2-a.pt\n"
    )
    (folder / "last.pt").write_bytes(bytes(900_000))
    os.link(folder / "last.pt", folder / "generations/000001/0-last.pt")
    (folder / "generations/000001/1-a.pt").write_bytes(bytes(100_000))
    os.link(folder / "generations/000001/1-a.pt", folder / "generations/000001/2-a.pt")
    assert re.search(r"folder stays.*\nfreed 15\d\.\d kB", trainguard("clean", "out").stdout)
    assert sorted(os.listdir("out")) == ["attempt-7", "last.pt"]
    done = trainguard("clean", "out")
    assert (done.returncode, "not a run folder" in done.stderr) == (1, True)


@pytest.mark.slow
def test_a_jobs_files_with_names_like_ours_outlast_the_run_and_clean():
    names = ["adapters/lora.pt", "generations/100/a.txt", "nodes/a.csv", "samples.0.jsonl", "journal.1.jsonl"]
    job = f"""
        from pathlib import Path
        from trainguard._core import job
        for name in {names}:
            Path("out", name).parent.mkdir(parents=True, exist_ok=True)
            Path("out", name).write_text('{{"text": "ours"}}')
        job.step()
        Path("out/adapters/call-1").mkdir()
    """
    assert trainguard("run", "--dir", "out", "--", *python(job)).returncode == 0
    assert os.listdir("out/adapters") == ["lora.pt"]
    assert trainguard("clean", "out").returncode == 0
    kept = {path: path.read_text() for path in Path("out").rglob("*") if path.is_file()}
    assert kept == {Path("out", name): '{"text": "ours"}' for name in names}


def test_clean_keeps_the_last_good_checkpoint_of_a_finished_run_unless_asked():
    shutil.copytree(ROOT / "tests/fixtures/snapshots-2", write_run(".trainguard/a") / "generations")
    assert ("last good checkpoint" in trainguard("clean").stdout, left()) == (True, ["a"])
    assert (trainguard("clean", "--unfinished").returncode, left()) == (0, [])


@pytest.mark.posix
def test_clean_follows_no_link():
    elsewhere = write_run("elsewhere").resolve()
    (write_run(".trainguard/real") / "generations").symlink_to(elsewhere)
    Path(".trainguard/real/attempt-1/inner").symlink_to(elsewhere)
    Path(".trainguard/linked").symlink_to(elsewhere)
    Path(".trainguard/posing/generations").mkdir(parents=True)
    Path(".trainguard/posing/journal.0.jsonl").symlink_to(elsewhere / "journal.0.jsonl")
    before = sorted(elsewhere.rglob("*"))
    assert re.search(r"freed 5\d\.\d kB from 1 run", trainguard("clean").stdout)
    assert "is a link" in trainguard("clean", ".trainguard/linked/").stderr
    assert (left(), sorted(elsewhere.rglob("*"))) == (["linked", "posing", "real"], before)
    assert os.listdir(".trainguard/real") == ["generations"]


@pytest.mark.slow
@pytest.mark.wine
def test_a_running_run_is_listed_watched_to_its_end_and_only_then_cleaned(start):
    process = start_stepping(start, failures=1)
    assert [(run["state"], run["attempt_count"]) for run in listed()] == [("running", 2)]
    assert "kept 1 that is running" in trainguard("clean", "--unfinished", "--older-than", 0).stdout

    as_json = start("status", "--watch", "--json", "--every", 0.1)
    as_text = start("status", "--watch", "--every", 0.1)
    looks = [json.loads(as_json.stdout.readline())]
    while not looks[-1]["steps_per_second"]:
        looks.append(json.loads(as_json.stdout.readline()))
    assert looks[-1]["attempts"][1]["last_step"] > looks[0]["attempts"][1]["last_step"]
    lines = [as_text.stdout.readline()]
    while not re.search(r"attempt 2, step [\d,]+, .*(steps/s|a step)", lines[-1]):
        lines.append(as_text.stdout.readline())
        assert lines[-1]
    Path("end").touch()
    text = "".join(lines) + as_text.stdout.read()
    assert (text.count("attempt 1 "), text.endswith(": finished\n"), "\x1b" in text) == (1, True, False)
    assert json.loads(as_json.stdout.readlines()[-1])["state"] == "finished"
    assert (process.wait(), as_json.wait(), as_text.wait()) == (0, 0, 0)

    trainguard("clean", "--older-than", 0)
    assert left() == []  # so `clean` knows every name that a run has left


@pytest.mark.slow
@pytest.mark.posix
def test_on_a_terminal_the_watch_fits_it_and_sets_no_mode(start):
    import fcntl
    import termios

    folder = write_run("run", "interrupted", text=HOSTILE + "模型" * 40, attempts=30)
    lock = (folder / "supervisor.0.lock").open("w")
    fcntl.lockf(lock, fcntl.LOCK_EX)
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 20, 150, 0, 0))
    modes = termios.tcgetattr(theirs)
    watch = start("status", "--watch", "--every", 0.1, "run", stdout=theirs, env={"TERM": "xterm"})

    def next_frame(held=[b""]):  # noqa: B006
        while b"\x1b[J" not in held[0]:
            held[0] += os.read(ours, 65536)
        frame, held[0] = held[0].split(b"\x1b[J", 1)
        lines = frame.decode().split("\x1b[H")[1].replace("\x1b[K", "").split("\r\n")
        assert not CONTROLS & set("".join(lines))
        return lines

    def width(lines):
        return max(len(line) + line.count("模") + line.count("型") for line in lines)

    lines = next_frame()
    assert (len(lines) <= 20, 140 < width(lines) < 150) == (True, True)
    assert re.search(r"earlier attempts not shown.*attempt 30 .*<img src=x", "".join(lines))
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 6, 30, 0, 0))
    while len(lines := next_frame()) > 6:
        pass
    assert width(lines) < 30
    watch.terminate()
    watch.wait()
    assert termios.tcgetattr(theirs) == modes
