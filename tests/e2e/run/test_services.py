"""Under a service manager, and as a container's first process."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import EXAMPLES, PROGRAM, endings, status, trainguard, wait_until
from support.namespaces import children, first_process, unshare
from support.snapshots import bytes_job, hooks

pytestmark = [pytest.mark.posix, pytest.mark.slow]

UNATTENDED = ["run", "--unattended", "--dir", "run", "--"]


@pytest.mark.parametrize(("code", "words"), [(0, "has finished"), (3, "trainguard resume run")])
def test_an_unattended_run_that_is_over_only_exits_as_it_did(code, words):
    for _ in range(2):
        done = trainguard(*UNATTENDED, "sh", "-c", f"echo started >>starts; exit {code}")
        assert done.returncode == code
    assert (Path("starts").read_text(), words in done.stderr) == ("started\n", True)
    assert "another command" in trainguard(*UNATTENDED, "true").stderr


def test_an_unattended_run_needs_a_folder():
    done = trainguard("run", "--unattended", "--", "true")
    assert (done.returncode, "needs --dir" in done.stderr) == (125, True)


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    done = subprocess.run(
        ["systemd-analyze", "verify", "--user", EXAMPLES / "systemd" / "training.service"],
        env={**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "training.service" in done.stderr) == (0, False), done.stderr


@pytest.fixture
def container():
    """Starts the same command as process 1, each time with the same process numbers and a new host name."""
    prefix, started = unshare("--uts"), []
    waits = hooks("""
        if (attempt, step) == (1, 3):
            Path("ready").touch()
            while not snapshots.due():
                time.sleep(0.01)
        if (attempt, step) in [(1, 4), (2, 5)]:
            Path("ready").touch()
            time.sleep(600)
    """)

    def start():
        Path("ready").unlink(missing_ok=True)
        shell = ["sh", "-c", f'hostname box{len(started)} && exec "$@"', "sh"]
        command = [*prefix, *shell, PROGRAM, *UNATTENDED[:-1], "--snapshot-every=1000", "--", *bytes_job(7)]
        started.append(subprocess.Popen(list(map(str, command)), env={**os.environ, **waits}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_process_1_reaps_orphans_saves_on_sigterm_and_goes_on_after_a_kill(container):
    process = container()
    wait_until(Path("ready").exists)
    first = first_process(process)
    (supervisor,) = children(first)
    # As `docker exec` leaves one.
    orphan = "sh -c 'until [ -e go ]; do sleep 0.05; done' >/dev/null 2>&1 &"
    subprocess.run(["nsenter", f"--target={first}", "--pid", "sh", "-c", orphan], check=True)
    assert len(children(first)) == 2
    Path("go").touch()
    wait_until(lambda: children(first) == [supervisor])
    os.kill(first, signal.SIGTERM)
    assert (process.wait(120), status("run")["attempts"][0]["saved_step"]) == (128 + signal.SIGTERM, 3)

    process = container()
    wait_until(Path("ready").exists)
    os.kill(first_process(process), signal.SIGKILL)
    process.wait(120)
    assert status("run")["state"] == "interrupted"

    assert [container().wait(120), container().wait(120)] == [0, 0]
    assert endings("run") == ["interrupted", "interrupted", "finished"]
    steps = [int(line.split()[1]) for line in Path("steps.log").read_text().splitlines()]
    assert (steps.count(1), steps[-6:]) == (1, [4, 5, 4, 5, 6, 7])


def test_what_another_host_left_staged_goes_after_a_day():
    old, fresh, theirs = (
        Path(".trainguard-0badcafe-7-0"),
        Path(".trainguard-0badcafe-7-1"),
        Path(".trainguard-state"),
    )
    for folder in old, fresh, theirs:
        folder.mkdir()
    for folder in old, theirs:
        os.utime(folder, (time.time() - 90000,) * 2)
    trainguard("run", "--", *bytes_job(1), env=hooks("save('last.pt', 'weights')"))
    assert [old.exists(), fresh.exists(), theirs.exists()] == [False, True, True]
