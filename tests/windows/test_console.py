"""On a Windows console: output, the keyboard, Ctrl-C, Ctrl-Break and closing the window."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROGRAM, attempt_file, endings, python, status
from support.snapshots import bytes_job, hooks, stored

pytestmark = pytest.mark.windows

CTRL_BREAK, CTRL_CLOSE = 1, 2
SLEEPER = python("""
    import os, pathlib, time
    pathlib.Path("job.pid").write_text(str(os.getpid()))
    print("ready")
    while True:
        time.sleep(0.05)
""")


def on_console(job, *script, command="run", options=()):
    host = [sys.executable, Path(__file__).with_name("console_host.py"), json.dumps(script)]
    hidden = {"creationflags": subprocess.CREATE_NO_WINDOW, "stdin": subprocess.DEVNULL, "text": True}
    done = subprocess.run([*host, PROGRAM, command, *options, "--", *job], capture_output=True, **hidden)
    assert Path("console.json").exists(), (done.returncode, done.stderr)
    result = json.loads(Path("console.json").read_text())
    assert done.returncode == 0, done.stderr + " ".join(result["screen"].split())
    return result


def test_the_job_sees_a_console_and_its_text_arrives_and_is_kept():
    job = python(r"""
        import os, subprocess, sys, tqdm
        assert sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()
        print("na\xefve \u03bb", os.get_terminal_size().columns, "\U0001f680")
        list(tqdm.trange(3))
        piped = subprocess.check_output([sys.executable, "-c", "import sys; print(sys.stdout.isatty())"])
        assert piped.strip() == b"False"
    """)
    result = on_console(job)
    assert (result["code"], result["restored"]) == (0, True), result["screen"]
    assert "naïve λ" in result["screen"]
    first, *rest = attempt_file(1, "output.log").read_text(encoding="utf-8").splitlines()
    bar = next(line for line in rest if "100%" in line)
    *_, columns, rocket = first.split()
    assert (rocket, len(bar), "█" in bar) == ("🚀", int(columns) - 1, True)


def test_pdb_takes_commands_from_the_keyboard():
    job = python("secret = 6 * 7\nbreakpoint()\nprint('went on')")
    result = on_console(
        job, ["wait", "(Pdb)"], ["type", "p secret + 9000\r"], ["wait", "9042"], ["type", "c\r"]
    )
    assert (result["code"], "went on" in result["screen"]) == (0, True)


def test_ctrl_c_reaches_the_job_once_and_nothing_restarts():
    job = python("""
        import time
        try:
            print("ready")
            while True: time.sleep(0.05)
        except KeyboardInterrupt:
            time.sleep(1)
            open("saved", "w").close()
    """)
    on_console(job, ["wait", "ready"], ["ctrl-c", None])
    assert Path("saved").exists()
    assert (status()["state"], endings()) == ("interrupted", ["interrupted"])


def test_a_third_ctrl_c_kills_a_job_that_will_not_stop():
    job = python("""
        import itertools, signal, time
        count = itertools.count(1)
        signal.signal(signal.SIGINT, lambda *_: print("refused", next(count)))
        print("ready")
        while True: time.sleep(0.05)
    """)
    press = ["ctrl-c", None]
    result = on_console(
        job, ["wait", "ready"], press, ["wait", "refused 1"], press, ["wait", "one more"], press
    )
    assert (result["code"], endings()) == (137, ["interrupted"])


@pytest.mark.parametrize(
    ("event", "words"), [(CTRL_BREAK, "Ctrl-Break"), (CTRL_CLOSE, "closing of its window")]
)
def test_ctrl_break_and_a_closed_window_end_the_run_with_its_journal_whole(event, words):
    on_console(SLEEPER, ["wait", "ready"], ["event", event])
    run = status()
    assert (run["state"], endings()) == ("interrupted", ["interrupted"])
    assert words in run["reason"]


def test_a_closed_window_takes_a_snapshot_at_the_next_step_and_writes_it_out(monkeypatch):
    waits = """
        if step == 3:
            Path("job.pid").write_text(str(os.getpid()))
            print("ready")
            while not snapshots.due():
                time.sleep(0.01)
        if step == 4:
            time.sleep(600)
    """
    monkeypatch.setenv("TRAINGUARD_TEST_STEP", hooks(waits)["TRAINGUARD_TEST_STEP"])
    job = [str(word) for word in bytes_job(5)]
    on_console(job, ["wait", "ready"], ["event", CTRL_CLOSE], options=["--snapshot-every", "1000"])
    assert (endings(), list(stored())) == (["interrupted"], [3])


def test_ctrl_c_ends_a_hunt_with_the_result_so_far():
    job = python("import time\nopen('began-{run}', 'w').close()\nwhile {run} > 1: time.sleep(0.05)")
    result = on_console(
        job, ["wait", "[1/9]"], ["file", "began-2"], ["ctrl-c", None], command="hunt", options=["--runs", "9"]
    )
    assert "0 of 1 run failed" in result["screen"]
