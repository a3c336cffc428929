"""The run folder is private, goes elsewhere if it must, and takes nothing from a job that shares it."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from support import PROGRAM, call, endings, python, status, trainguard

pytestmark = pytest.mark.windows

# The store keeps what a job of any kind saves through these calls.
SAVING = """
        import os, shutil
        from pathlib import Path
        from trainguard._core import job
        from trainguard._saves import saves

        def save(path):
            job.step()
            saves.write_bytes(Path(path), b"weights of step %d" % job.get_step())
"""


def files(folder):
    return {path.as_posix(): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture
def umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


def test_no_file_of_a_job_is_touched_whatever_its_name_and_whenever_it_comes():
    names = ["adapters/lora/a.bin", "adapters/choice-of-rank.txt", "generations/ranks/a", "generations/5/a"]
    names += ["generations/000001/0-a.txt", "generations/000002/a", "generations/000100/a", "nodes/post-a"]
    names += ["attempt-1/a", "attempt-2/output.log", "node-1/a", "files/versions/a", "inputs/a"]
    names += ["hardware-evidence.txt", "stop.jsonl", "job.1.lock", "report.html"]
    job = f"""{SAVING}
        for _ in range(2):
            save("last.pt")
        if job.attempt() == 1:
            for folder in ("generations", "generations/000001", "generations/000002", "attempt-1"):
                os.makedirs("out/" + folder)
            for name in {names}:
                Path("out", name).parent.mkdir(parents=True, exist_ok=True)
                Path("out", name).write_text("the job's")
            for _ in range(6):
                save("last.pt")
            print("serials", sorted(path.name for path in os.scandir("out/generations")), flush=True)
            os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
        print("second")
    """
    done = trainguard("run", "--dir", "out", "--resume-with", "{checkpoint}", "--", *python(job))
    assert (done.returncode, endings("out")) == (0, ["crash", "finished"]), done.stderr
    assert "serials ['000001', '000002', '000100', '5', 'ranks']" in done.stdout
    assert Path("out/.trainguard-attempt-2/output.log").read_text().strip() == "second"
    assert sorted(os.listdir("out/generations")) == ["000001", "000002", "000100", "5", "ranks"]
    assert trainguard("report", "out").returncode == 125
    assert trainguard("clean", "out").returncode == 0
    assert files("out") == {f"out/{name}": "the job's" for name in names}


@pytest.mark.parametrize("folder", ["out", "out/guard"])
def test_a_job_makes_checks_and_clears_its_folder_as_without_us(folder):
    job = f"""{SAVING}
        if job.attempt() == 1:
            assert "out" not in os.listdir()
            os.makedirs("out")
            assert not os.listdir("out") and not list(Path("out").glob("j*"))
        shutil.rmtree("out")
        os.mkdir("out")
        assert set(os.listdir("out")) <= {{"old"}}
        Path("out/old").touch()
        save("last.pt")
        print("kept", Path(job.run_folder(), "generations/000001/record").exists(), flush=True)
        if job.attempt() == 1:
            os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
    """
    done = trainguard("run", "--dir", folder, "--resume-with", "{checkpoint}", "--", *python(job))
    assert (done.returncode, endings(folder)) == (0, ["crash", "finished"]), done.stderr
    assert done.stdout.split() == ["kept", "True"] * 2
    assert "was removed" not in done.stderr


def test_a_top_that_removes_a_folder_that_must_exist_can_do_so_again():
    job = """
        import os, shutil
        shutil.rmtree("out")
        os.mkdir("out")
        if os.environ["TRAINGUARD_ATTEMPT"] == "1":
            os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
    """
    os.mkdir("out")
    done = trainguard("run", "--", *python(job))
    assert (done.returncode, endings()) == (0, ["crash", "finished"]), done.stderr


@pytest.mark.parametrize("folder", ["out", "out/guard"])
def test_a_top_that_wants_its_folder_new_can_make_it_again_after_a_crash(folder):
    job = """
        import os
        os.makedirs("out")
        open("out/log", "w").write("whole")
        if os.environ["TRAINGUARD_ATTEMPT"] == "1":
            os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
    """
    done = trainguard("run", "--dir", folder, "--", *python(job))
    assert (done.returncode, endings(folder)) == (0, ["crash", "finished"]), done.stderr
    assert Path("out/log").read_text() == "whole"


def test_a_job_that_clears_its_working_folder_leaves_the_runs_there():
    job = """
        import os, shutil
        assert type(os.listdir) is type(len)
        for name in os.listdir():
            shutil.rmtree(name)
        if os.environ["TRAINGUARD_ATTEMPT"] == "1":
            os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
    """
    done = trainguard("run", "--", *python(job))
    assert (done.returncode, endings()) == (0, ["crash", "finished"]), done.stderr


@pytest.mark.posix
def test_a_run_folder_that_a_shell_removes_comes_back_and_is_not_cleared_twice():
    script = "echo before; rm -rf out; mkdir out; echo weights > out/result; [ -e mended ] || kill -9 $$"
    done = trainguard("run", "--dir", "out", "--", "sh", "-c", script)
    assert (done.returncode, endings("out"), "removes the run folder" in done.stderr) == (
        137,
        ["crash"],
        True,
    )
    assert Path("out/attempt-1/output.log").read_text() == "before\n"
    assert (trainguard("resume", "out").returncode, endings("out")) == (125, ["crash"])
    Path("mended").touch()
    shutil.copytree("out", "copy")
    assert (trainguard("resume", "copy").returncode, endings("copy")) == (0, ["crash", "finished"])


@pytest.mark.posix
def test_a_hunt_removes_none_of_the_files_that_a_trial_puts_in_its_folder():
    script = "mkdir -p h/originals/a; echo mine > h/originals/a/record; echo mine > h/originals/b.png"
    for runs in (1, 2):
        assert trainguard("hunt", "--dir", "h", "--runs", runs, "--", "sh", "-c", script).returncode == 0
        assert files("h/originals") == {"h/originals/a/record": "mine\n", "h/originals/b.png": "mine\n"}


def test_a_trial_that_clears_the_hunts_folder_leaves_the_hunt_whole():
    job = python("import os, shutil; shutil.rmtree('h'); os.mkdir('h'); assert not os.listdir('h')")
    assert trainguard("hunt", "--dir", "h", "--runs", 2, "--", *job).returncode == 0
    assert [endings(f"h/trial-{number}") for number in (1, 2)] == [["finished"]] * 2


@pytest.mark.posix
@pytest.mark.usefixtures("umask")
def test_what_we_make_is_private_and_what_the_job_makes_is_as_it_would_be():
    job = f"""{SAVING}
        from trainguard._resume import recall
        os.makedirs("made/generations", exist_ok=True)
        recall.same("a question", lambda: 1)
        save("made/last.pt")
        for number in range(100):  # so many are staged in the store
            saves.write_bytes(Path(f"made/{{number}}.bin"), b"data")
        raise ValueError
    """
    os.mkdir("existing", 0o750)
    for folder in ([], ["--dir", "alone/"], ["--dir", "existing"], ["--dir", "made"]):
        shutil.rmtree("made", ignore_errors=True)
        assert trainguard("run", *folder, "--", *python(job)).returncode == 1
        theirs = [Path("made/last.pt"), *Path("made").glob("*.bin")]
        assert ({mode(path) for path in theirs}, mode("made"), mode("made/generations")) == (
            {0o664},
            0o775,
            0o775,
        )
        run = Path(status(*folder[1:])["folder"])
        trainguard("report", run)
        ours = {*run.iterdir(), *run.glob("generations/*")} - {*theirs, Path("made/generations")}
        assert len(ours) > 8
        assert {path: oct(mode(path)) for path in ours if mode(path) & 0o077} == {}
        assert mode(run) == {"existing": 0o750, "made": 0o775}.get(run.name, 0o700)
    trainguard("run", "--dir", "native", "--", "touch", "native/result")
    trainguard("hunt", "--dir", "hunt", "--runs", 1, "--", "true")
    assert [mode(path) for path in ("native", "hunt", "hunt/hunt.json", "hunt/trial-1")] == [
        0o775,
        0o700,
        0o600,
        0o700,
    ]
    trainguard("run", "--max-restarts", 0, "--", *python("import os; os.abort()"))
    history = list(Path(os.environ["TRAINGUARD_STATE"]).glob("*.jsonl"))
    assert history
    assert {mode(path) for path in history} == {0o600}


@pytest.mark.parametrize("place", ["state", "temporary"])
def test_a_run_goes_elsewhere_if_it_cannot_be_here_and_is_found_there(place, tmp_path, monkeypatch):
    for name in ("here", "other", "temporary"):
        Path(name).mkdir()
    Path("here/.trainguard").touch()  # which stops root too
    if place == "temporary":
        Path("state").touch()
    monkeypatch.setenv("TRAINGUARD_STATE", str(tmp_path / "state"))
    for name in ("TMPDIR", "TMP"):
        monkeypatch.setenv(name, str(tmp_path / "temporary"))
    monkeypatch.chdir("here")
    done = trainguard("run", "--", *python("import os; assert os.environ['TRAINGUARD_ATTEMPT'] == '2'"))
    folder = status()["folder"]
    assert (tmp_path / place in Path(folder).parents, folder in done.stderr.splitlines()[0]) == (True, True)
    assert [run["folder"] for run in json.loads(trainguard("list", "--json").stdout)] == [folder]
    assert trainguard("list", "--json", cwd="../other").stdout.strip() == "[]"
    assert "AssertionError" in trainguard("explain").stdout
    assert (trainguard("resume").returncode, endings()) == (0, ["crash", "finished"])
    assert (trainguard("stop").returncode, trainguard("report").returncode) == (0, 0)
    assert "from 1 run" in trainguard("clean", "--older-than", 0).stdout
    assert trainguard("hunt", "--runs", 1, "--", *python("pass")).returncode == 0
    assert os.listdir() == [".trainguard"]


@pytest.mark.posix
def test_a_job_runs_from_a_read_only_mount():
    if not shutil.which("unshare") or call("unshare", "-rm", "true", check=False).returncode:
        pytest.skip("needs a mount namespace")
    Path("image/.trainguard").mkdir(parents=True)
    script = (
        'mount --bind image image && mount -o remount,bind,ro image && cd image && "$0" run -- echo hello'
    )
    done = call("unshare", "-rm", "sh", "-c", script, PROGRAM)
    assert (done.stdout, len(done.stderr.splitlines())) == ("hello\n", 1)
    assert "finished" in trainguard("status", cwd="image").stdout
