"""A log that a launch script writes through a pipe, as with `| tee train.log`, which a restart empties."""

import shlex
import sys
from pathlib import Path

import pytest

from support import JOBS, call, final_weights, first_steps, kept_files, trainguard, wait_until
from support.restarts import run, write_job

# It saves after every second step. Its first argument names its checkpoint, and DIES has `ATTEMPT:NAME:STEP`.
JOB = """
    name, dies = sys.argv[1], os.environ["DIES"].split()
    state = Path(name + ".pkl")
    first = pickle.loads(state.read_bytes()) if state.exists() else 1
    print("heading", flush=True)
    log = Path(os.environ.get("LOG", "train.log"))
    while not log.exists() or log.read_text() != "heading\\n":
        time.sleep(0.01)
    exec(os.environ.get("IN_TOP", ""))
    for number in range(first, 8):
        f"{attempt}:{name}:0" in dies and die()
        step(1 / number)
        print(name + str(number) + f"@{attempt}" * ("DATES" in os.environ))
        state.write_bytes(pickle.dumps(number + 1)) if number % 2 == 0 else None
        if f"{attempt}:{name}:{number}" in dies:
            sys.stdout.flush() if "FLUSHES" in os.environ else None
            die()
"""
WHOLE = ["heading", *(f"a{number}" for number in range(1, 8))]


def launch(script, *options, expect=0, **variables):
    Path("go.sh").write_text("set -eo pipefail\n" + script.replace("JOB", shlex.join(write_job(JOB))))
    return run(["bash", "go.sh"], *options, expect=expect, env=variables)


def words(path="train.log"):
    return Path(path).read_text().split()


@pytest.mark.slow
def test_a_training_behind_tee_ends_with_the_log_of_an_undisturbed_run():
    Path("job.py").write_text(
        (JOBS / "own_way.py")
        .read_text()
        .replace("    record_step(", "    print(step, loss.item())\n    record_step(")
    )
    Path("bare").mkdir()
    script = f"{shlex.quote(sys.executable)} {shlex.quote(str(Path('job.py').resolve()))} itself"
    expected = call("sh", "-c", "cd bare && " + script).stdout
    options = ("--snapshot-every", 4, "--standby", "off")
    done = trainguard(
        "run", *options, "--", "sh", "-c", script + " | tee train.log", env={"FAULTS": "kill@20:now"}
    )
    assert done.returncode == 0 and final_weights(done.stdout) == final_weights(expected), done.stderr
    assert first_steps(".")[1] in (13, 17) and Path("train.log").read_text() == expected
    assert not kept_files()


@pytest.mark.parametrize(
    "script",
    [
        "JOB a | tee train.log",
        "JOB a 2>&1 | cat | tee copy > train.log",
        "exec > >(tee train.log); trap 'exec >&-; wait $!' EXIT; JOB a",
    ],
)
def test_a_log_behind_a_pipe_has_each_line_once_after_two_restarts(script):
    done = launch(script, DIES="1:a:3 2:a:5", FLUSHES="1")
    assert [word for word in words() if word.startswith(("heading", "a"))] == WHOLE
    assert "kept in" not in done.stderr and not kept_files()


def test_lines_that_python_still_held_at_a_checkpoint_reach_the_log():
    launch("JOB a | tee train.log", DIES="1:a:5")
    assert words() == WHOLE


def test_a_restart_that_dies_in_its_top_costs_the_log_nothing():
    launch("JOB a | tee train.log", DIES="1:a:3 2:a:0")
    assert words() == WHOLE


def test_a_run_that_stops_has_its_log_in_place_and_goes_on_in_it():
    launch("JOB a | tee train.log", "--max-restarts", 1, expect=1, DIES="1:a:3 2:a:5", FLUSHES="1")
    assert words() == WHOLE[:6]
    assert trainguard("resume", env={"DIES": ""}).returncode == 0
    assert words() == WHOLE


@pytest.mark.parametrize(("torn", "left"), [("a", []), ("x", ["x"])])
def test_a_line_that_the_crash_tore_is_mended_or_ended(torn, left):
    tear = f"kill = die; die = lambda: (os.write(1, b'{torn}'), kill())"
    launch("JOB a | tee train.log", DIES="1:a:3", IN_TOP=tear)
    assert words() == WHOLE[:3] + left + WHOLE[3:]


def test_a_job_that_starts_from_zero_gets_no_earlier_part():
    done = launch("rm -f a.pkl; JOB a | tee train.log", DIES="1:a:3", DATES="1", FLUSHES="1")
    assert words() == ["heading", *(word + "@2" for word in WHOLE[1:])]
    assert "train.log had before the restart is kept in" in done.stderr
    assert [words(path) for path in kept_files().values()] == [["heading", "a1@1", "a2@1", "a3@1"]]


def test_only_the_stage_that_resumes_gets_its_earlier_part():
    script = "rm -f b.pkl; for n in b a c; do LOG=$n.log JOB $n | tee all.log $n.log; done"
    launch(script, DIES="1:a:3", DATES="1")
    assert words("a.log") == ["heading", "a1@1", "a2@1", *(word + "@2" for word in WHOLE[3:])]
    for log, name in (("b.log", "b"), ("c.log", "c"), ("all.log", "c")):
        assert words(log) == ["heading", *(f"{name}{number}@2" for number in range(1, 8))]


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ("JOB a | tee train.log | tail -n 1 > result", "a7"),
        ("JOB a | tee train.log result; echo other > result", "other"),
    ],
)
def test_a_file_that_is_made_anew_gets_no_earlier_part(script, result):
    launch(script, DIES="1:a:3", LOG="result" if result == "other" else "train.log")
    assert words() == WHOLE and words("result") == [result]


def test_a_log_that_the_script_has_moved_is_not_put_back_after_a_stop():
    launch(
        "JOB a | tee train.log; mv train.log done.log; exit 3", "--max-restarts", 1, expect=1, DIES="1:a:3"
    )
    assert not Path("train.log").exists() and words("done.log") == ["heading", *WHOLE[3:]]
    assert [words(path) for path in kept_files().values()] == [WHOLE[:3]]


def test_a_log_that_is_still_open_for_writing_is_left_and_its_earlier_part_kept(start):
    Path("go.sh").write_text(f"set -eo pipefail\n{shlex.join(write_job(JOB))} a | tee train.log")
    wait = "while attempt == 2 and not Path('go').exists(): Path('waits').touch(), time.sleep(0.01)"
    process = start("run", "--", "bash", "go.sh", env={"DIES": "1:a:3", "IN_TOP": wait})
    wait_until(Path("waits").exists)
    with open("train.log", "a"):
        Path("go").touch()
        assert process.wait(60) == 0
    assert words() == ["heading", *WHOLE[3:]]
    assert [words(path) for path in kept_files().values()] == [WHOLE[:3]]
