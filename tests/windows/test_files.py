"""Saves on Windows: long and foreign paths, and files that something else holds open."""

import os
import sys
import textwrap
from pathlib import Path

import pytest

from support import status, trainguard

pytestmark = pytest.mark.windows

# Saves as the layer's hook on torch.save does, without the seconds that importing PyTorch takes.
HEAD = """\
import os, sys, threading, time
from pathlib import Path
from trainguard._core import job
from trainguard._saves import saves
def save(path, content):
    job.step()
    saves.save_file(path, lambda staged: Path(staged).write_bytes(content))
"""


def run(code, *options):
    Path("job.py").write_text(HEAD + textwrap.dedent(code), encoding="utf-8")
    done = trainguard("run", "--dir", "run", *options, "--", sys.executable, "job.py", encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done


def test_a_save_waits_for_a_scanner_and_is_still_atomic():
    run("""
        save("last.bin", b"old")
        os.link("last.bin", "witness")
        scanner = open("last.bin", "rb")
        threading.Timer(0.3, scanner.close).start()
        save("last.bin", b"new")
    """)
    assert (Path("last.bin").read_bytes(), Path("witness").read_bytes()) == (b"new", b"old")


def test_a_viewer_that_never_lets_go_does_not_cost_the_save():
    run("""
        save("last.bin", b"old")
        with open("last.bin", "rb"):
            save("last.bin", b"new")
    """)
    assert Path("last.bin").read_bytes() == b"new"
    assert sorted(os.listdir()) == ["job.py", "last.bin", "run"]


@pytest.mark.parametrize(
    "change",
    ["os.replace('new.bin', 'out/last.bin')", "Path('out/last.bin').unlink()", "save('out/last.bin', b'')"],
)
def test_the_job_outwaits_our_own_reader(change):
    """The thread stands for the helper that verifies a large checkpoint, which can take long."""
    run(f"""
        from trainguard._core import ffi
        def read():
            assert ffi.tg_job_file_access_take()
            with open("out/last.bin", "rb"):
                reading.set()
                time.sleep(4)
            ffi.tg_job_file_access_end()
        os.mkdir("out")
        Path("out/last.bin").write_bytes(b"old"), Path("new.bin").touch(), os.link("out/last.bin", "witness")
        reading = threading.Event()
        threading.Thread(target=read).start()
        reading.wait()
        {change}
    """)
    assert Path("witness").read_bytes() == b"old"
    assert not Path("out/last.bin").exists() or Path("out/last.bin").read_bytes() == b""


def test_the_jobs_renames_and_deletes_never_fail_while_we_keep_its_generations():
    run("""
        content = os.urandom(4_000_000)
        for step in range(40):
            save("next.bin", content)
            os.replace("next.bin", "last.bin")
            save(f"step-{step}.bin", content)
            if step:
                os.remove(f"step-{step - 1}.bin")
            time.sleep(0.05)
        assert os.listdir("run/generations")
    """)
    assert sorted(os.listdir()) == ["job.py", "last.bin", "run", "step-39.bin"]


def test_the_functions_that_we_wrap_behave_as_before():
    run("""
        import pickle
        assert pickle.loads(pickle.dumps(os.remove)) is os.remove
        class Accessor:
            unlink = os.unlink
        with open("held", "w"):
            try:
                Accessor().unlink("held")
            except PermissionError as error:
                assert (error.winerror, error.filename) == (32, "held")
        Accessor().unlink("held")
    """)


def test_a_checkpoint_at_a_long_and_foreign_path_is_put_back_and_resumed():
    folder = Path("模型 é", "x" * 120, "y" * 120).absolute()
    os.makedirs(f"\\\\?\\{folder}")
    done = run(
        f"""
        import faults
        path = {os.path.join("//?/".replace("/", os.sep) + str(folder), "last.bin")!a}
        if len(sys.argv) > 1:
            assert Path(path).read_bytes() == b"whole" and sys.argv[1] == path[4:]
            sys.exit()
        save(path, b"whole")
        os.remove(path)
        faults.kill()
        """,
        *("--resume-with", "{checkpoint}"),
    )
    assert "模型 é" in done.stderr
    assert [attempt["ended"] for attempt in status("run")["attempts"]] == ["crash", "finished"]


def test_a_program_without_steps_is_seen_to_read_its_checkpoint():
    Path("probe").write_text("x")
    os.utime("probe", (1e9, os.path.getmtime("probe")))
    Path("probe").read_text()
    if os.path.getatime("probe") < 1.1e9:
        pytest.skip("this volume keeps no times of last access")
    done = run(
        """
        import faults
        if len(sys.argv) > 1:
            print(Path(sys.argv[1]).read_text())
            sys.exit(time.sleep(2))
        Path("state").write_text("whole")
        while not Path("run/generations/000001/checks").exists():
            time.sleep(0.1)
        Path("state").write_text("")
        faults.kill()
        """,
        *("--checkpoint", "state", "--resume-with", "{checkpoint}"),
    )
    assert (done.stdout.strip(), status("run")["attempts"][1]["resume"]) == ("whole", "confirmed")
