"""What becomes of the job's files across a restart. test_habits.py has the same with PyTorch, by chance."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, PROGRAM, ROOT, kept_files, status, trainguard, wait_until
from support.restarts import run, write_job
from support.store import on_small_disk

pytestmark = pytest.mark.windows

LARGE = 2_000_000
FAULTY_DISK = str(BUILD / "tests" / "libfaulty_disk.so")


def files(folder="out"):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def undisturbed(job, folder="out"):
    os.mkdir("bare")
    subprocess.run(job, cwd="bare", check=True)
    return files(Path("bare", folder))


# It resumes from a pickle that lies outside the folder which its top clears.
SELF_RESUMING = f"""
    first = pickle.loads(Path("state.pkl").read_bytes()) if os.path.exists("state.pkl") else 1
    shutil.rmtree("out", ignore_errors=True) if attempt != 2 else subprocess.run(
        [sys.executable, "-I", "-c", "import shutil; shutil.rmtree('out')"], check=True)
    os.makedirs("out")
    log = open("out/log.csv", "w")
    print("step", file=log)
    exec(os.environ.get("IN_TOP", ""))
    for number in range(first, 9):
        step(1 / number)
        print(number, file=log)
        Path("out/last.bin").write_bytes(bytes([number]) * {LARGE}) if number % 3 == 0 else None
        Path("state.pkl").write_bytes(pickle.dumps(number + 1)) if number % 3 == 0 else None
        print("made", number, flush=True)
        if (attempt, number) == (1, 5):
            log.flush(), die()
"""


def test_a_job_that_finds_its_own_pickle_is_reported_as_resumed_and_gets_its_files_back():
    job = write_job(SELF_RESUMING)
    done = run(job)
    assert [int(line.split()[1]) for line in done.stdout.splitlines()] == [1, 2, 3, 4, 5, 4, 5, 6, 7, 8]
    assert "seen no checkpoint" not in done.stderr and "it read state.pkl by itself" in done.stderr
    assert status()["attempts"][1]["resume"] == "confirmed"
    assert files() == undisturbed(job)
    assert not kept_files() and not list(Path(status()["folder"]).rglob("ledger"))


@pytest.mark.posix
def test_repeated_rows_that_are_still_in_a_buffer_are_not_kept_as_unrepeated():
    driver = str(BUILD / "tests" / "held_driver")
    let_go = f"""
        if (attempt, number) == (2, 6):
            run_folder = next(Path(".trainguard").rglob("journal.0.jsonl")).parent
            subprocess.run([{driver!r}, "pass", run_folder, "2", "6"], check=True)
    """
    run(write_job(SELF_RESUMING + let_go))
    assert Path("out/log.csv").read_text().split() == ["step", *"12345678"]
    assert not kept_files()


def test_a_restart_that_fails_in_its_top_leaves_what_the_crash_left():
    job = write_job(SELF_RESUMING)
    run(job, env={"IN_TOP": "assert attempt == 1"}, expect=1)
    assert {name: content.split() for name, content in files().items()} == {
        "log.csv": b"step 1 2 3 4 5".split(),
        "last.bin": [b"\3" * LARGE],
    }


def test_a_restart_from_zero_that_stops_sooner_leaves_the_further_files():
    job = write_job("""
        os.makedirs("out", exist_ok=True)
        for number in range(1, 12):
            step(1 / number)
            Path("out/last.keras").write_bytes(bytes([0, number]) * 100)
            Path(f"out/epoch{number}.keras").write_bytes(bytes([0, number]) * 100)
            print(number, file=open("out/log.txt", "a"))
            if (attempt, number) in ((1, 10), (2, 3)):
                die()
    """)
    done = run(job, "--max-restarts", 1, expect=1)
    assert "unless it loads out" in done.stderr
    assert files()["last.keras"] == b"\0\x0a" * 100 and len(files()) == 12
    assert Path("out/log.txt").read_text().split() == [str(number) for number in range(1, 11)]

    assert trainguard("resume").returncode == 0
    assert files() == undisturbed(job)


@pytest.mark.posix
def test_what_python_wrote_is_held_by_a_link_and_what_native_code_wrote_by_a_copy():
    job = write_job(f"""
        os.makedirs("out", exist_ok=True)
        if attempt == 2:
            held = {{path.name.split("-", 1)[-1]: path for path in Path(".trainguard").rglob("held-2/*")}}
            print(*(os.path.samefile(held[name], "out/" + name) for name in ("a.npy", "b.h5")))
            open("out/a.npy", "wb").close(), write_natively("out/b.h5", b"")
            print(*(held[name].stat().st_size for name in ("a.npy", "b.h5")))
            sys.exit(1)
        step(1.0)
        time.sleep(0.05)
        Path("out/a.npy").write_bytes(bytes({LARGE})), write_natively("out/b.h5", bytes({LARGE}))
        die()
    """)
    assert run(job, expect=1).stdout.split() == ["True", "False", str(LARGE), str(LARGE)]
    assert files() == {"a.npy": bytes(LARGE), "b.h5": bytes(LARGE)}


def refuse_to_restart():
    job = write_job("""
        os.makedirs("out", exist_ok=True)
        step(1.0)
        write_natively("out/model.h5", bytes([0, attempt]) * 6_000_000)
        die()
    """)
    done = run(job, expect=1)
    assert "a restart could harm the job's files" in done.stderr and "model.h5 takes 12" in done.stderr
    assert len(status()["attempts"]) == 1 and files() == {"model.h5": b"\0\1" * 6_000_000}


@pytest.mark.posix
def test_a_job_whose_files_cannot_be_held_is_not_restarted():
    on_small_disk(20, refuse_to_restart)


@pytest.mark.posix
@pytest.mark.parametrize("through_a_shell", [False, True])
def test_inputs_and_another_programs_files_are_left_as_they_are(start, through_a_shell):
    os.mkdir("out")
    Path("out/data.bin").write_bytes(b"an input")
    before = os.stat("out/data.bin")
    job = write_job("""
        Path("out/data.bin").read_bytes()
        Path(f"top-{attempt}").touch()
        while not os.path.exists(f"go-{attempt}"):
            time.sleep(0.01)
        for number in range(1, 4):
            step(1 / number)
            for name in ("mine.log", "shared.log"):
                print("job", number, file=open("out/" + name, "a"))
            if (attempt, number) == (1, 2):
                Path("trained").touch()
                while not os.path.exists("die"):
                    time.sleep(0.01)
                die()
    """)
    Path("go-1").touch()
    command = ["sh", "-c", '"$@"', "sh", *job] if through_a_shell else job
    process = start("run", "--", *command)
    with open("out/shared.log", "a", buffering=1) as shared:
        for moment, number in (("trained", 1), ("top-2", 2)):
            wait_until(Path(moment).exists)
            print("other", number, file=shared)
            with open("out/other.log", "a") as log:
                print(number, file=log)
            Path("out/other.json").write_text(str(number))
            Path(f"out/other-{number}.ckpt").write_bytes(b"\0" * number)
            Path(f"out/other-{number - 1}.ckpt").unlink(missing_ok=True)
            Path("die" if number == 1 else "go-2").touch()
        assert process.wait(60) == 0, process.stderr.read()
    after = os.stat("out/data.bin")
    assert (after.st_ino, after.st_mtime_ns, after.st_ctime_ns) == (
        before.st_ino,
        before.st_mtime_ns,
        before.st_ctime_ns,
    )
    found = files()
    assert [line for line in found.pop("shared.log").split(b"\n") if b"other" in line] == [
        b"other 1",
        b"other 2",
    ]
    assert found == {
        "data.bin": b"an input",
        "mine.log": b"job 1\njob 2\njob 3\n",
        "other.log": b"1\n2\n",
        "other.json": b"2",
        "other-2.ckpt": b"\0\0",
    }


@pytest.mark.posix
def test_what_a_job_notes_for_its_own_restart_stays_and_a_flag_that_it_took_stays_away():
    job = write_job("""
        print("begins", time.time(), file=open("log.txt", "a"))
        print(attempt, file=open("starts.txt", "a"))
        for number in range(1, 5):
            step(1 / number)
            if (attempt, number) == (1, 2):
                os.system(f'"{sys.executable}" -I -c "open(\\'save-now\\', \\'w\\')"')
            if os.path.exists("save-now"):
                os.remove("save-now"), print("saved at", number)
            if number == 3 and not os.path.exists("skip-batch"):
                Path("skip-batch").write_text("3"), sys.stdout.flush(), die()
    """)
    assert run(job).stdout.split("\n")[:-1] == ["saved at 2"]
    assert Path("starts.txt").read_text().split() == ["1", "2"]
    assert Path("log.txt").read_text().count("begins") == 1


@pytest.mark.posix
@pytest.mark.parametrize("made", ["just before the run", "during the run"])
@pytest.mark.parametrize("dies_in_its_top", [False, True])
def test_a_flag_that_a_restarted_top_takes_stays_away_and_a_folder_that_it_clears_comes_back(
    made, dies_in_its_top
):
    job = write_job(f"""
        import json
        first = pickle.loads(Path("state.pkl").read_bytes()) if os.path.exists("state.pkl") else 1
        shutil.rmtree("out", ignore_errors=True), os.mkdir("out")
        if attempt == 2:
            os.remove("stop"), os.remove("pause")
            die() if {dies_in_its_top} else None
        for number in range(first, 4):
            step(1 / number)
            print(number, *sorted({{"stop", "pause"}} & set(os.listdir())), *os.listdir("out"), flush=True)
            write_natively("out/done", b"1") if number == 1 else None
            Path("state.pkl").write_bytes(pickle.dumps(number + 1))
            if (attempt, number) == (1, 2):
                journal = next(Path(".trainguard").rglob("journal.0.jsonl"))
                started = json.loads(journal.read_text().splitlines()[0])["time"]
                for flag in ("stop", "pause"):
                    write_natively(flag, b"")
                    os.utime(flag, (started - 0.005,) * 2) if "before" in {made!r} else None
                step(0.1), die()
    """)
    assert run(job).stdout.splitlines() == ["1", "2 done", "3 done"]
    assert not kept_files()


@pytest.mark.posix
def test_a_log_that_the_launch_script_redirects_to_goes_on_and_what_is_cut_from_it_is_kept():
    job = write_job("""
        first = pickle.loads(Path("state.pkl").read_bytes()) if os.path.exists("state.pkl") else 1
        print("heading")
        for number in range(first, 6):
            step(1 / number)
            print(number)
            Path("state.pkl").write_bytes(pickle.dumps(number + 1)) if number == 2 else None
            if (attempt, number) == (1, 4):
                print("last words", flush=True), die()
    """)
    run(["sh", "-c", '"$@" > train.log', "sh", *job])
    assert Path("train.log").read_text().split() == ["heading", "1", "2", "3", "4", "5"]
    assert [path.read_text() for path in kept_files().values()] == ["last words\n"]


@pytest.mark.posix
def test_a_log_that_native_code_starts_afresh_is_kept_and_named():
    job = write_job("""
        first = pickle.loads(Path("state.pkl").read_bytes()) if os.path.exists("state.pkl") else 1
        write_natively("native.log", b"")
        for number in range(first, 6):
            step(1 / number)
            time.sleep(0.02)
            write_natively("native.log", b"%d\\n" % number, b"ab")
            Path("state.pkl").write_bytes(pickle.dumps(number + 1))
            if (attempt, number) == (1, 3):
                step(0.1), die()
    """)
    assert "native.log had before the restart is kept in" in run(job).stderr
    assert [path.read_text().split() for path in kept_files().values()] == [["1", "2", "3"]]


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("work", ["secure", "settle", "rewind"])
def test_a_kill_at_any_operation_loses_nothing(work):
    job = write_job(SELF_RESUMING)
    expected = undisturbed(job)
    arm = "ctypes.CDLL(None).faulty_disk_arm(int(Path('../n').read_text()), 0)"
    in_top = {
        "secure": "",
        "settle": "attempt == 2 and (os.kill(int(Path('../pid').read_text()), 9), time.sleep(60))",
        "rewind": f"attempt == 2 and {arm}",
    }[work]
    for operation in itertools.count(1):
        shutil.rmtree("work", ignore_errors=True)
        os.mkdir("work")
        Path("n").write_text(str(operation))
        options = ["--max-restarts", "0"] if work == "secure" else []
        variables = {
            **os.environ,
            "IN_TOP": in_top,
            **({"LD_PRELOAD": FAULTY_DISK} if work == "rewind" else {}),
        }
        command = [PROGRAM, "run", "--dir", "run", *options, "--", *job]
        first = subprocess.Popen(
            command, cwd="work", env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        Path("pid").write_text(str(first.pid))
        output, errors = first.communicate(timeout=60)
        if work == "rewind":
            assert first.returncode == 0, errors
            is_past = output.count("made 4") > 2  # the kill came after the first repeated step
        else:
            task = [BUILD / "tests" / "held_driver", work, "run", "1" if work == "secure" else "2", "5"]
            faulty = {**os.environ, "LD_PRELOAD": FAULTY_DISK, "FAULTY_DISK": f"{operation} 0"}
            is_past = (
                subprocess.run(
                    task, cwd="work", env=faulty, stdout=subprocess.DEVNULL, check=False
                ).returncode
                == 0
            )
            done = trainguard("resume", "run", cwd="work")
            assert done.returncode == 0, done.stderr
        assert files("work/out") == expected, operation
        if is_past:
            break
    assert operation > 5


def test_a_job_that_shows_no_steps_has_the_rows_that_it_repeats_once():
    job = write_job("""
        print("fold,score", file=open("scores.csv", "a"))
        for fold in range(5):
            print(f"{fold},0.{fold}\\n--", file=open("scores.csv", "a"))
            (attempt, fold) == (1, 2) and die()
    """)
    run(job)
    undisturbed(job)
    assert Path("scores.csv").read_text() == Path("bare/scores.csv").read_text()


@pytest.mark.parametrize(
    ("row", "skips"), [("f'{fold},0.{fold}'", False), ("f'{fold},0.{fold}'", True), ("'fold 1 of 1'", True)]
)
def test_a_job_that_may_have_started_over_loses_only_the_measurements_that_it_has_written_again(row, skips):
    job = write_job(f"""
        print("fold,score", file=open("scores.csv", "a"))
        for fold in [fold for fold in range(6) if not (os.path.exists(f"{{fold}}.bin") and {skips})]:
            step(1.0)
            (attempt, fold) in ((1, 2), (2, 5)) and die()
            Path(f"{{fold}}.bin").write_bytes(bytes(100))
            print({row}, file=open("scores.csv", "a"))
    """)
    run(job)
    undisturbed(job)
    assert Path("scores.csv").read_text() == Path("bare/scores.csv").read_text()


@pytest.mark.posix  # the sample counts the bytes of lines that end in a newline alone
def test_a_ledger_of_version_1_is_read_and_a_newer_one_refused():
    """The sample is of SELF_RESUMING's first attempt."""
    job = write_job(SELF_RESUMING)
    run(job, "--dir", "run", "--max-restarts", 0, expect=1)
    ledger = Path("run/.trainguard-work/files/ledger")
    process = next(word for word in ledger.read_text().split() if word.endswith("-1") and word[0] == "=")
    sample = (ROOT / "tests/fixtures/ledger-1/ledger").read_text().replace("=PROCESS", process)
    here = os.path.realpath(".").replace("%", "%25").replace(" ", "%20")
    sample = sample.replace("/", os.sep).replace("=HERE", "=" + here)

    ledger.write_bytes(sample.replace(" 1 =1234", " 2 =1234").encode())
    assert "is from a newer trainguard" in trainguard("resume", "run").stderr
    ledger.write_bytes(sample.encode())
    assert trainguard("resume", "run").stdout.split()[:2] == ["made", "4"]
    assert files() == undisturbed(job)


def test_a_script_whose_checkpoint_forgets_its_best_and_its_heading_loses_neither():
    job = write_job("""
        first, best = pickle.loads(Path("s.pkl").read_bytes()) if os.path.exists("s.pkl") else 1, 9
        for number in range(first, 7):
            step(1 / number)
            with open("table.csv", "a") as table:
                print("step,error\\n" * (number == first) + f"{number},{abs(number - 2)}", file=table)
            if abs(number - 2) < best:
                best = abs(number - 2)
                Path("best.bin").write_bytes(bytes([number]) * 100)
            Path("s.pkl").write_bytes(pickle.dumps(number + 1))
            if (attempt, number) == (1, 4):
                step(0.1), die()
    """)
    assert "lacks the best score" in run(job).stderr
    assert [path.read_bytes() for path in kept_files().values()] == [b"\2" * 100]
    assert Path("table.csv").read_text().split() == ["step,error", "1,1", "2,0", "3,1", "4,2", "5,3", "6,4"]


def test_what_is_kept_stays_out_of_a_folder_of_the_jobs_that_has_an_attempts_name():
    job = write_job("""
        first = pickle.loads(Path("s.pkl").read_bytes()) if os.path.exists("s.pkl") else 1
        for number in range(first, 5):
            step(1 / number)
            os.makedirs("run/attempt-2", exist_ok=True), Path("run/attempt-2/notes.txt").touch()
            Path("best.bin").write_bytes(bytes([number]) * 100)
            print(number, file=open("log.txt", "a"))
            Path("s.pkl").write_bytes(pickle.dumps(number + 1))
            if attempt == number < 3:
                step(0.1), print("last words", file=open("log.txt", "a")), die()
    """)
    run(job, "--dir", "run")
    assert os.listdir("run/attempt-2") == ["notes.txt"]
    kept = Path("run/.trainguard-attempt-2/kept-files").iterdir()
    assert sorted(path.read_bytes().strip() for path in kept) == [b"\2" * 100, b"last words"]


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize(("words", "links"), [("", 2), (": last.bin;", 1)])
def test_a_file_is_copied_for_a_restart_only_if_the_shell_names_it(words, links):
    """The Python script names it too, but we hear of that one's writes in time."""
    job = write_job(f"""
        if attempt == 2:
            print(os.stat("last.bin").st_nlink)
        step(1.0)
        if attempt == 1:
            Path("last.bin").write_bytes(bytes({LARGE})), die()
    """)
    assert run(["sh", "-c", words + '"$@"', "sh", *job]).stdout == f"{links}\n"
