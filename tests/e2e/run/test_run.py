"""`trainguard run` as a prefix: the job's streams, exit code and environment are its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROGRAM, attempt_file, endings, python, status, trainguard, wait_until

pytestmark = pytest.mark.windows

WAITING = python("import sys; open('ready', 'w'); sys.exit(int(sys.stdin.readline()))")


def test_streams_pass_byte_for_byte_and_stay_apart():
    job = python("""
        import sys
        assert not sys.stdout.isatty()
        sys.stdout.buffer.write(sys.stdin.buffer.read())
        sys.stderr.buffer.write(b"no newline")
    """)
    data = bytes(range(256)) * 1000
    done = trainguard("run", "--", *job, input=data, text=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, data, b"no newline")
    assert len(attempt_file(1, "output.log").read_bytes()) == len(data) + len(b"no newline")


def test_merged_streams_keep_their_order():
    job = python("import os\nfor n in range(500): os.write(1 + n % 2, b'%d ' % n)")
    done = subprocess.run([PROGRAM, "run", "--", *job], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert list(map(int, done.stdout.split())) == list(range(500))


def test_arguments_reach_the_job_unchanged():
    words = ["", "a b", '"', "'", "\\", 'x\\"y', "$HOME;", "%PATH%", "--help", "--", "naïve 模型"]
    done = trainguard("run", *python("import sys; print(ascii(sys.argv[1:]))"), *words)
    assert done.stdout.strip() == ascii(words)


def test_status_has_the_contracts_fields():
    trainguard("run", "--dir", "here", "--", *python(""))
    run = status("here")
    assert run["state"] == "finished"
    wanted = {
        "ended": "finished",
        "resumed_from_step": None,
        "last_step": None,
        "verdict": None,
        "remedy": None,
    }
    assert [{name: attempt[name] for name in wanted} for attempt in run["attempts"]] == [wanted]


@pytest.mark.parametrize(
    ("job", "code", "words"),
    [
        (python("prnit('hello')"), 1, "NameError"),
        (python("open('missing.yaml')"), 1, "FileNotFoundError"),
        (python("import sys; sys.exit(3)"), 3, "exit code 3"),
        ([sys.executable, "missing.py"], 2, "can't open file"),
    ],
)
def test_an_ordinary_error_fails_at_once_with_its_own_words(job, code, words):
    done = trainguard("run", "--", *job)
    assert done.returncode == code
    assert words in done.stderr
    assert (status()["state"], endings()) == ("failed", ["crash"])


def test_a_missing_command_exits_127():
    done = trainguard("run", "--", "no-such-program")
    assert done.returncode == 127
    assert "no-such-program" in done.stderr


@pytest.mark.posix
def test_a_command_that_cannot_run_exits_126():
    Path("script").write_text("#!/bin/sh\n")
    assert trainguard("run", "--", "./script").returncode == 126


@pytest.mark.posix
def test_a_script_saved_with_crlf_is_named_as_such():
    Path("script").write_bytes(b"#!/bin/sh\r\necho hello\r\n")
    Path("script").chmod(0o755)
    assert "line endings" in trainguard("run", "--", "./script").stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--hang-after", "soon", "x"],
        ["--max-restarts", "-1", "x"],
        ["--resume-with", "'open", "x"],
        ["--nope", "x"],
    ],
)
def test_a_wrong_command_line_exits_125_and_leaves_nothing(arguments):
    done = trainguard("run", *arguments)
    assert done.returncode == 125
    assert "--help" in done.stderr
    assert not os.listdir()


@pytest.mark.parametrize("command", ["run", "resume", "status"])
def test_help_has_examples(command):
    assert f"Examples:\n  trainguard {command}" in trainguard(command, "--help").stdout


@pytest.mark.parametrize("command", ["resume", "status"])
def test_no_run_gets_a_clear_message(command):
    for operands, words in [([], "there is no run"), (["."], "not a run folder"), (["missing"], "missing")]:
        done = trainguard(command, *operands)
        assert done.returncode == 125
        assert words in done.stderr
    assert not os.listdir()


def test_kept_output_is_capped_and_holds_the_start_and_the_end():
    done = trainguard("run", "--log-mb", 0.1, "--", *python("for n in range(200_000): print(n)"))
    assert len(done.stdout.split()) == 200_000
    assert attempt_file(1, "output.log").stat().st_size <= 100_000
    kept = attempt_file(1, "output.log").read_text()
    assert kept.startswith("0\n1\n")
    assert kept.endswith("199998\n199999\n")
    assert kept.count("trainguard left out") == 1


def test_crashes_are_restarted_up_to_the_cap():
    done = trainguard("run", "--max-restarts", 1, "--", *python("import faults; faults.segfault()"))
    assert done.returncode == status()["attempts"][-1]["exit_code"] != 0
    assert endings() == ["crash", "crash"]
    assert "--max-restarts is 1" in done.stderr


def test_two_supervisors_cannot_share_a_run_folder(start):
    first = start("run", "--dir", "shared", "--", *WAITING, stdin=subprocess.PIPE)
    wait_until(Path("ready").exists)
    assert (status("shared")["state"], endings("shared")) == ("running", [None])
    for second in (["run", "--dir", "shared", "--", *WAITING], ["resume", "shared"]):
        done = trainguard(*second)
        assert done.returncode == 125
        assert "another trainguard is running" in done.stderr
    first.communicate("0\n", timeout=60)
    assert endings("shared") == ["finished"]


def test_a_run_folder_goes_on_only_with_its_own_unfinished_command():
    assert trainguard("run", "--dir", "run", "--", *WAITING, input="4\n").returncode == 4
    other = trainguard("run", "--dir", "run", "--", *python(""))
    assert other.returncode == 125
    assert "another command" in other.stderr
    assert trainguard("run", "--dir", "run", "--", *WAITING, input="0\n").returncode == 0
    assert trainguard("run", "--dir", "run", "--", *WAITING, input="0\n").returncode == 125
    assert trainguard("resume", "run").returncode == 0
    assert endings("run") == ["crash", "finished"]


def test_a_folder_of_the_users_own_is_not_taken_for_our_store():
    Path("out/generations/000001").mkdir(parents=True)
    Path("out/generations/000001/sample.txt").write_text("mine")
    done = trainguard("run", "--dir", "out", "--", *python(""))
    assert done.returncode == 125
    assert "generations" in done.stderr
    assert Path("out/generations/000001/sample.txt").read_text() == "mine"


def test_job_text_stays_text_in_what_we_print():
    job = python(r"raise ValueError('\x1b]0;title\x07\x1b[2Jboom')")
    trainguard("run", "--", *job, "\x1b[2J")
    text = trainguard("status").stdout
    assert "boom" in text
    assert not set(text) & set("\x1b\x07")


@pytest.mark.posix
def test_work_outside_our_tree_is_never_restarted():
    Path("docker").write_text("#!/bin/sh\nexit 139\n")
    Path("docker").chmod(0o755)
    done = trainguard("run", "--", "./docker", "run", "image")
    assert (done.returncode, endings()) == (139, ["crash"])
    assert "outside our process tree" in done.stderr


@pytest.mark.posix
def test_a_closed_pipe_ends_the_job_as_it_would_without_us():
    assert subprocess.check_output(f"'{PROGRAM}' run -- yes | head -n 1", shell=True, timeout=60) == b"y\n"
    assert endings() == ["interrupted"]


@pytest.mark.posix
@pytest.mark.parametrize(("load", "resume", "kept"), [("cat state", "confirmed", "2"), (":", "failed", "1")])
def test_a_program_that_never_reads_its_checkpoint_is_not_said_to_resume(load, resume, kept):
    script = f"""
        [ $TRAINGUARD_ATTEMPT = 1 ] || {{ sleep 1.5; {load}; }}
        echo $TRAINGUARD_ATTEMPT > state; sleep 2
        [ $TRAINGUARD_ATTEMPT = 2 ] || kill -9 $$
    """
    trainguard("run", "--checkpoint", "state", "--", "sh", "-c", script)
    assert (status()["attempts"][1]["resume"], Path("state").read_text().strip()) == (resume, kept)


@pytest.mark.slow
@pytest.mark.wine
def test_two_nodes_restart_together_when_the_job_crashes_on_one(start):
    job = python("""
        import os, sys, time
        if os.environ["TRAINGUARD_ATTEMPT"] == "1":
            os.abort() if sys.argv[1] == "1" else time.sleep(600)
    """)
    nodes = [start("run", "--dir", "run", "--nodes", 2, "--node", node, "--", *job, node) for node in (0, 1)]
    said = [node.communicate(timeout=300)[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], said
    assert [(each["ended"], each["node"]) for each in status("run")["attempts"]] == [
        ("crash", 1),
        ("finished", None),
    ]
