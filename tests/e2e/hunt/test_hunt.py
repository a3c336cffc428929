"""`trainguard hunt`: many trials of one command, their failures, and the checkpoints that they spare."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import JOBS, ROOT, TRAIN, final_weights, python, status, trainguard, wait_until

pytestmark = pytest.mark.windows

FLAKY = [sys.executable, JOBS / "flaky.py", "{run}"]


def hunt(runs, *arguments, **options):
    done = trainguard("hunt", "--json", "--runs", runs, *arguments, **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def counts(result):
    return [(variant["failed"], variant["runs"]) for variant in result["variants"]]


def shell(script):
    return ["--", "sh", "-c", script]


def log(result, number):
    return Path(result["folder"], f"trial-{number}", "attempt-1", "output.log").read_text()


@pytest.mark.slow
@pytest.mark.wine
def test_failures_are_grouped_and_each_trial_is_a_run_folder():
    result, done = hunt(4, "--", *FLAKY, "error@2", "abort@3", "error@4")

    assert (done.returncode, result["state"], counts(result)) == (1, "finished", [(3, 4)])
    error, abort = result["failures"]
    assert (error["trials"], error["verdict"]["cause"]) == ([2, 4], "code.error")
    assert abort["trials"] == [3]
    assert [line[12:17] for line in done.stderr.splitlines() if "] trial" in line] == [
        f"[{number}/4]" for number in range(1, 5)
    ]
    assert "at work" in log(result, 1)
    assert "at work" not in done.stderr
    for number, ended in enumerate(["finished", "crash", "crash"], 1):
        (attempt,) = status(Path(result["folder"], f"trial-{number}"))["attempts"]
        assert attempt["ended"] == ended
    assert "ValueError: bad batch" in trainguard("explain", Path(result["folder"], "trial-2")).stdout


@pytest.mark.slow
@pytest.mark.wine
def test_hung_trial_is_ended_and_counts():
    result, done = hunt(1, "--hang-after", 1, "--", *FLAKY, "hang@1")

    assert (done.returncode, counts(result), result["trials"][0]["ended"]) == (1, [(1, 1)], "hang")


@pytest.mark.posix
@pytest.mark.slow
def test_none_in_20_after_3_in_57_does_not_read_as_fixed():
    done = trainguard("hunt", "--runs", 20, "--earlier", "3/57", "--", "true")

    assert done.returncode == 0
    assert "now: 0 of 20 runs failed: 0% (95% interval 0% to 16.8%)" in done.stdout
    assert "not shown to differ from before" in done.stdout
    assert "76 more runs" in done.stdout


@pytest.mark.posix
@pytest.mark.slow
def test_variants_take_turns_and_going_on_settles_the_difference():
    script = 'echo "$TRAINGUARD_REMEDIES"; read line && exit 9; test "$FIX" = "yes {run}"'
    options = ["--dir", "h", "--variant", "FIX='yes {run}'", "--variant", "no-benchmark", *shell(script)]

    early, _ = hunt(2, *options, input="a line that no trial may get\n")
    result, done = hunt(5, *options)

    assert early["variants"][1]["comparison"]["difference"] == "undecided"
    assert early["variants"][1]["comparison"]["runs_needed"] == 5
    assert (done.stderr.count("] trial"), counts(result)) == (9, [(5, 5), (0, 5), (5, 5)])
    assert [variant["comparison"]["difference"] for variant in result["variants"][1:]] == [
        "lower",
        "undecided",
    ]
    order = [trial["variant"] for trial in result["trials"]]
    assert all(sorted(order[at : at + 3]) == [0, 1, 2] for at in range(0, 15, 3))
    assert [log(result, trial["number"]).strip() for trial in result["trials"]] == [
        "no-benchmark" if variant == 2 else "" for variant in order
    ]
    assert [failure["summary"] for failure in result["failures"]] == ["failed with exit code 1"]
    assert [variant["remedy_idle"] for variant in result["variants"]] == [0, 0, 5]
    assert "other variants" in trainguard("hunt", "--runs", 9, "--dir", "h", *shell(script)).stderr
    assert "another command" in trainguard("hunt", "--runs", 9, "--dir", "h", "--", "true").stderr


def test_command_that_cannot_start_has_no_rate():
    missing, done = hunt(50, "--", "no-such-program")
    assert (done.returncode, counts(missing), missing["variants"][0]["rate"]) == (127, [(0, 0)], None)
    assert "command not found" in done.stderr

    done = trainguard("hunt", "--runs", 50, "--", sys.executable, "typo.py")
    assert (done.returncode, done.stdout) == (126, "")
    assert "does not seem to start" in done.stderr
    assert "typo.py" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--runs", 0], "needs --runs N"),
        (["--runs", 10_001], "needs --runs N"),
        (["--earlier", "57/3"], "FAILED/RUNS"),
        (["--earlier", "5%"], "FAILED/RUNS"),
        (["--variant", " "], "it is empty"),
        (["--variant", "A=1", "--variant", " A=1"], "given twice"),
        (["--variant", "HF_TOKEN=abc"], "password or a token"),
        (["--variant", "poling-wait"], "poling-wait"),
        (["--dir", "."], "is not empty"),
    ],
)
def test_wrong_option_is_named_before_any_trial(options, message):
    Path("mine").touch()
    done = trainguard("hunt", "--runs", 1, *options, "--", sys.executable, "-V")

    assert done.returncode == 125
    assert message in done.stderr
    assert os.listdir() == ["mine"]


STOPS_IN_THIRD = (
    "test {run} = 1 && exit 1; test {run} != 3 || { echo new > last.pt; touch ready; exec sleep 600; }"
)


@pytest.mark.posix
@pytest.mark.parametrize("kill", ["killpg", "kill"], ids=["terminal", "alone"])
def test_ctrl_c_prints_the_result_so_far_without_the_trial_that_it_cut_short(start, kill):
    Path("last.pt").write_text("old")
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start("hunt", "--runs", 9, *shell(STOPS_IN_THIRD), **options)
    wait_until(Path("ready").exists)

    getattr(os, kill)(process.pid, signal.SIGINT)
    output, errors = process.communicate(timeout=120)

    assert process.returncode == 130
    assert "1 of 2 runs failed" in output
    assert "stopped by Ctrl-C" in errors
    assert Path("last.pt").read_text() == "old"


@pytest.mark.posix
def test_going_on_after_a_kill_puts_the_checkpoint_back_and_keeps_the_count(start):
    Path("last.pt").write_text("old")
    process = start("hunt", "--runs", 4, "--dir", "h", *shell(STOPS_IN_THIRD))
    wait_until(Path("ready").exists)
    process.kill()
    process.communicate(timeout=120)  # which ends only with the trial

    result, _ = hunt(4, "--dir", "h", *shell(STOPS_IN_THIRD))

    assert [trial["number"] for trial in result["trials"]] == [1, 2, 4, 5]
    assert counts(result) == [(1, 4)]
    assert (Path("last.pt").read_text(), Path("h/saved/last.pt").read_text()) == ("old", "new\n")


@pytest.mark.posix
def test_going_on_after_a_kill_leaves_what_was_trained_since(start):
    Path("best.pt").write_text("old")
    job = python("""
        import pathlib, sys, time
        if sys.argv[1] == "1":
            pathlib.Path("last.pt").write_text("the trial's")
            pathlib.Path("ready").touch()
            time.sleep(600)
    """)
    process = start("hunt", "--runs", 1, "--dir", "h", "--", *job, "{run}")
    wait_until(Path("ready").exists)
    process.kill()
    process.communicate(timeout=120)
    for file in Path("h/trial-1").rglob("*"):
        os.utime(file, (1e9, 1e9))
    for name in ("best.pt", "last.pt"):
        Path(name).write_text("a week of training")

    _, done = hunt(1, "--dir", "h", "--", *job, "{run}")

    assert done.returncode == 0, done.stderr
    assert Path("best.pt").read_text() == Path("last.pt").read_text() == "a week of training"
    assert Path("h/saved/original.best.pt").read_text() == "old"
    assert "original.best.pt" in done.stderr


def test_another_jobs_save_is_not_undone_where_the_trials_own_would_have_been_seen():
    Path("theirs.pt").write_text("old")
    job = python("""
        import ctypes, os, subprocess, sys
        ctypes.CDLL(os.environ["TRAINGUARD_LIBRARY"]).tg_train_step(ctypes.c_int64(1))
        subprocess.run([sys.executable, "-I", "-c", "open('theirs.pt', 'w').write('newer')"], check=True)
    """)

    result, done = hunt(2, "--", *job, "theirs.pt")

    assert (done.returncode, counts(result), Path("theirs.pt").read_text()) == (125, [(0, 1)], "newer")
    assert Path(result["folder"], "trial-1/saved/original.theirs.pt").read_text() == "old"


def test_original_whose_record_is_damaged_is_not_deleted():
    shutil.copytree(ROOT / "tests/fixtures/hunt-1", "h")
    Path("h/hunt.json").write_text('{"version": 1, "trials": []}')
    (record,) = Path("h/originals").glob("*/record")
    record.write_bytes(record.read_bytes().replace(b"\n", b"\r\n"))

    done = trainguard("hunt", "--runs", 1, "--dir", "h", "--", sys.executable, "-V")

    assert (done.returncode, record.with_name("content").exists()) == (125, True)
    assert "cannot read" in done.stderr


def test_working_folder_that_starts_with_a_trials_number_is_not_its_own(monkeypatch):
    Path("1-project").mkdir()
    monkeypatch.chdir("1-project")

    hunt(1, "--", *python("open('last.pt', 'w')"), "--seed", "{run}")

    assert os.listdir() == [".trainguard"]


def test_stored_hunt_of_version_1_is_read_and_its_original_put_back():
    shutil.copytree(ROOT / "tests/fixtures/hunt-1", "h")
    stored = json.loads(Path("h/hunt.json").read_text())
    Path("h/hunt.json").write_text(json.dumps({**stored, "working_folder": os.getcwd()}))
    (record,) = Path("h/originals").glob("*/record")
    record.write_bytes(record.read_bytes().replace(b"/home/me/last.pt", os.fsencode(Path.cwd() / "last.pt")))
    options = ["--dir", "h", "--variant", "FIX=1", "--", "./train", "{run}"]

    result, done = hunt(2, *options)

    assert done.returncode == 1
    assert [result[part] for part in ("trials", "failures")] == [stored["trials"], stored["failures"]]
    assert Path("last.pt").read_text() == "old\n"
    Path("h/hunt.json").write_text('{"version": 1, "trials": [')
    assert "it is damaged" in trainguard("hunt", "--runs", 2, *options).stderr


def test_python_jobs_saves_are_undone_wherever_they_go_so_no_trial_resumes(tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    (far / "best.pt").write_text("old")
    os.utime(far / "best.pt", (1e9, 1e9))
    Path("out-1").mkdir()
    job = python("""
        import os, pathlib, sys
        far, own = pathlib.Path(os.environ["FAR"]), pathlib.Path(sys.argv[1])
        assert (far / "best.pt").read_text() == "old" and not os.path.exists("last.pt")
        for folder in (own, pathlib.Path("checkpoint-5")):
            folder.mkdir()
            (folder / "model.pt").write_text("new")
        (far / "best.pt").write_text("newer")
        pathlib.Path("last.pt").write_text("new")
        with open("train.log", "a") as log:
            log.write("line")
    """)

    result, done = hunt(2, "--", *job, "out-{run}", env={"FAR": str(far)})

    assert (counts(result), result["shared_checkpoint"]) == ([(0, 2)], None), done.stderr
    assert ((far / "best.pt").read_text(), (far / "best.pt").stat().st_mtime) == ("old", 1e9)
    assert sorted(os.listdir()) == [".trainguard", "out-1", "out-2", "out-3", "train.log"]
    assert (os.listdir("out-1"), os.listdir("out-3")) == ([], ["model.pt"])
    assert Path("train.log").read_text() == "lineline"
    assert sorted(os.listdir(Path(result["folder"], "trial-3/saved"))) == [
        "best.pt",
        "checkpoint-5",
        "last.pt",
    ]
    assert not Path(result["folder"], "originals").exists()


@pytest.mark.posix
def test_unhooked_programs_files_are_put_back_and_the_hunt_goes_on_only_if_they_were_named():
    Path("net.sync").write_text("old")
    Path("train.sh").write_text("sleep 0.05; test ! -e net.sync_ && echo new | tee net.sync net.sync_")

    named, _ = hunt(3, "--checkpoint", "net.sync*", "--", "sh", "train.sh")
    assert (counts(named), Path("net.sync").read_text()) == ([(0, 3)], "old")
    assert not Path("net.sync_").exists()

    unnamed, done = hunt(3, "--", "sh", "train.sh")
    assert (done.returncode, counts(unnamed), Path("net.sync").read_text()) == (125, [(0, 1)], "old")
    assert "name it with --checkpoint" in unnamed["reason"]
    assert Path(unnamed["folder"], "trial-1/saved/net.sync").read_text() == "new\n"
    assert unnamed["shared_checkpoint"].endswith("net.sync_")


@pytest.mark.slow
def test_pytorch_trials_each_train_from_zero_and_leave_the_old_checkpoint():
    Path("out").mkdir()
    Path("out/last.pt").write_text("not to be lost")
    job = [sys.executable, TRAIN, "out", "--epochs", 2]

    result, done = hunt(1, "--variant", "FAULTS=segfault@55", "--", *job)

    assert counts(result) == [(0, 1), (1, 1)], done.stderr
    healthy, crashed = sorted(result["trials"], key=lambda trial: trial["variant"])
    assert final_weights(log(result, healthy["number"]))
    assert crashed["last_step"] == 55
    assert len(status(Path(result["folder"], f"trial-{crashed['number']}"))["attempts"]) == 1
    assert [path.name for path in Path("out").glob("*.pt")] == ["last.pt"]
    assert Path("out/last.pt").read_text() == "not to be lost"
