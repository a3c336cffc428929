"""A pipe that nobody reads, or a disk that does not answer, keeps no stop from the job."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, endings, is_alive, python, status, wait_until

pytestmark = [pytest.mark.posix, pytest.mark.slow]

# The channel holds 64 events, so the job gets past its notices only while the supervisor's loop runs.
JOB = python("""
    import os, sys, threading, time
    from pathlib import Path
    from trainguard._core import job
    def wait_for(name):
        while not Path(name).exists():
            time.sleep(0.01)
    Path("pid.part").write_text(str(os.getpid()))
    os.rename("pid.part", "pid")
    wait_for("go")
    threading.Thread(target=os.write, args=(2, b"." * 1_000_000), daemon=True).start()
    time.sleep(0.5)
    for number in range(100):
        job.notice(f"notice {number}")
    os.mkfifo("told")  # which the ledger, in the run folder, has no entry for
    time.sleep(600)
""")


def stop_job(process):
    Path("go").touch()
    wait_until(Path("told").exists)
    process.send_signal(signal.SIGTERM)
    wait_until(lambda: not is_alive(int(Path("pid").read_text())))


def test_a_signal_reaches_the_job_and_ends_the_run_while_nobody_reads_our_errors(start):
    process = start("run", "--", *JOB, stderr=subprocess.STDOUT)
    stop_job(process)
    assert (process.wait(120), endings()) == (128 + signal.SIGTERM, ["interrupted"])


def test_a_signal_reaches_the_job_while_the_run_folder_hangs_and_no_record_is_lost(start):
    env = {"LD_PRELOAD": str(BUILD / "tests" / "libhung_folder.so")}
    process = start("run", "--dir", "run", "--", *JOB, env=env, stderr=subprocess.DEVNULL)
    wait_until(Path("pid").exists)
    Path("hung").touch()
    try:
        stop_job(process)
        assert Path("waited").exists()
    finally:
        os.remove("hung")
    assert (process.wait(120), status("run")["state"]) == (128 + signal.SIGTERM, "interrupted")
    assert Path("run/journal.0.jsonl").read_text().count(':"notice ') == 100
