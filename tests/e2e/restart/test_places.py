"""A restarted top comes to the same folders and seeds, and a script's finished stages are not repeated."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import python, status, trainguard
from support.restarts import run, write_job

pytestmark = pytest.mark.windows

TRAINS = """
for number in range(1, 4):
    step(1 / number)
    print(number, file=open(os.path.join(out, "log.txt"), "a"))
    if (attempt, number) == (1, 2):
        time.sleep(PAUSE), die()
"""

NAMES = {
    "strftime": "out = time.strftime('runs/%Y%m%d-%H%M%S'); os.makedirs(out)",
    "read, then formatted": "now = datetime.datetime.now(datetime.timezone.utc)\n"
    "out = f'runs/{now:%b%d_%H-%M-%S}'\nos.makedirs(out)",
    "seconds": "stamp = time.time()\nout = f'runs/ppo__{int(stamp)}'\nPath(out).mkdir(parents=True)",
    "nanoseconds": "out = f'runs/{time.time_ns()}'; os.makedirs(out)",
    "id": "out = 'runs/' + uuid.uuid4().hex[:8]; os.makedirs(out)",
    "random": "out = f'runs/{random.random()}'; os.makedirs(out)",
    "made by a program": "out = time.strftime('runs-%H%M%S'); os.system('mkdir ' + out)",
    "first free": "out = next(p for n in itertools.count(1) if not (p := Path(f'runs/exp{n}')).exists())\n"
    "out.mkdir(parents=True)",
    "counted": "os.makedirs('runs', exist_ok=True); out = f'runs/{len(os.listdir(\"runs\"))}'; os.mkdir(out)",
    "must be new": "out = 'runs'; assert not os.path.isdir(out)\n"
    "shutil.copytree(os.path.dirname(os.__file__) + '/wsgiref', out, copy_function=shutil.copy)\n"
    "open('runs/lock', 'x')",
}


@pytest.mark.parametrize("way", NAMES)
def test_a_restart_goes_on_in_the_same_folder(way):
    pause = 1.1 * ("%S" in NAMES[way] or way == "seconds")
    run(write_job(f"import datetime, itertools, random, uuid\nPAUSE = {pause}\n{NAMES[way]}{TRAINS}"))
    assert len(status()["attempts"]) == 2
    assert [path.read_text().split() for path in Path().glob("runs*/**/log.txt")] == [["1", "2", "3"]]


def test_a_reading_that_names_nothing_stays_true_and_a_cache_is_not_filled_again():
    job = write_job(f"""import datetime
PAUSE, began, stamp = 0.3, time.time(), datetime.datetime.now()
out = f"runs/{{datetime.datetime.now():%Y%m%d-%H%M%S}}"
os.makedirs(out)
if not os.path.isdir("data"):
    os.mkdir("data"), Path("data/all.bin").write_bytes(bytes(2_000_000)), print("filled")
print(began, stamp.timestamp(), flush=True){TRAINS}""")
    filled, first, second = (line.split() for line in run(job).stdout.splitlines())
    assert filled == ["filled"] and all(float(then) + 0.3 < float(now) for then, now in zip(first, second))


def test_an_unseeded_top_draws_the_same_in_each_attempt_and_otherwise_in_each_run():
    job = write_job("""
        import numpy, random
        drawn = random.random(), numpy.random.rand(), numpy.random.default_rng().random(), hash("a")
        print(*drawn, flush=True)
        attempt == 1 and die()
    """)
    (first, again), (other, _) = ([line.split() for line in run(job).stdout.splitlines()] for _ in range(2))
    assert first == again and not set(first) & set(other)


@pytest.mark.posix
def test_unseeded_ranks_draw_the_same_whichever_starts_first():
    Path("rank.py").write_text("import os, random; print(os.environ['LOCAL_RANK'], random.random())")
    job = write_job("""
        import os, subprocess, sys
        for rank in "01" if attempt == 1 else "10":
            subprocess.run([sys.executable, "rank.py"], env={**os.environ, "LOCAL_RANK": rank}, check=True)
        attempt == 1 and die()
    """)
    lines = run(job).stdout.splitlines()
    assert lines == lines[::-1] and len({line.split()[1] for line in lines}) == 2 and len(lines) == 4


@pytest.mark.slow
def test_hydras_folder_is_the_same():
    pytest.importorskip("hydra")
    job = write_job(f"""import hydra, logging
PAUSE = 1.1
@hydra.main(version_base=None)
def main(config):
    out = hydra.core.hydra_config.HydraConfig.get().runtime.output_dir
    logging.getLogger().info("begins"){TRAINS.replace(chr(10), chr(10) + "    ")}
main()""")
    run(job)
    (folder,) = Path("outputs").glob("*/*")
    assert (folder / "log.txt").read_text().split() == ["1", "2", "3"]
    assert (folder / "job.log").read_text().count("begins") == 1


STAGE = """
    name = os.environ.get("NAME") or sys.argv[1]
    os.write(2, f"trains {name}\\n".encode())
    for number in range(1, 4):
        step(1 / number)
        if (attempt, name, number) == (1, "b", 2):
            die()
    print(name, "exact", time.time(), file=open(os.environ.get("OUT", ".") + "/results.csv", "a"))
    print("score of", name)
"""


def launch(script):
    write_job(STAGE)
    Path("launch.sh").write_text("set -e\n" + script)
    return run(["sh", "launch.sh"], env={"PY": sys.executable})


def trained(done):
    return [line.split()[1] for line in done.stderr.splitlines() if line.startswith("trains ")]


def results(folder="."):
    return [line.split()[0] for line in Path(folder, "results.csv").read_text().splitlines()]


@pytest.mark.posix
def test_a_launch_scripts_dated_folder_is_the_same_and_its_finished_stage_is_skipped():
    done = launch("""
        export OUT=runs/$(date +%Y%m%d-%H%M%S.%N); mkdir -p $OUT
        for name in a b c; do $PY job.py $name >> scores.txt; echo "$name ends" >> stages.txt; done
    """)
    (folder,) = Path("runs").iterdir()
    assert (trained(done), results(folder)) == (["a", "b", "b", "c"], ["a", "b", "c"])
    assert (
        Path("scores.txt").read_text().split()[2::3]
        == Path("stages.txt").read_text().split()[::2]
        == ["a", "b", "c"]
    )


@pytest.mark.posix
def test_a_finished_stage_whose_output_the_script_reads_runs_again_but_adds_nothing():
    done = launch('for name in a b; do score=$($PY job.py $name); all="$all $score"; done; echo $all')
    assert (trained(done), results()) == (["a", "b", "a", "b"], ["a", "b"])
    assert done.stdout == "score of a score of b\n"


@pytest.mark.posix
def test_a_stage_is_not_taken_for_a_finished_one_that_the_script_skips_by_itself():
    done = launch("""
        for name in a b; do
            test -e $name.done || { OUT=runs/$(date +%s%N); mkdir -p $OUT; OUT=$OUT NAME=$name $PY job.py; }
            touch $name.done
        done
    """)
    assert trained(done) == ["a", "b", "b"]
    assert sorted(results(path.parent) for path in Path("runs").glob("*/results.csv")) == [["a"], ["b"]]


def test_a_sweep_that_skips_its_finished_settings_keeps_their_files():
    job = write_job("""
        for name in "ab":
            if os.path.exists(f"{name}.done"):
                continue
            for number in range(1, 4):
                step(1 / number)
                if (attempt, name, number) == (1, "b", 2):
                    die()
            print(name, file=open("results.csv", "a"))
            Path(f"{name}.done").touch()
    """)
    run(job)
    assert results() == ["a", "b"]


def test_a_top_that_lists_its_folder_only_to_empty_it_is_seen_to_start_over():
    job = write_job("""
        os.makedirs("out", exist_ok=True)
        for name in os.listdir("out"):
            os.remove(f"out/{name}")
        for number in range(1, 4):
            step(1 / number)
            Path("out/model.bin").write_bytes(bytes(2_000_000))
            print(number, file=open("out/log.txt", "a"))
            if (attempt, number) == (1, 2):
                die()
    """)
    run(job)
    assert Path("out/log.txt").read_text().split() == ["1", "2", "3"]


def test_a_healthy_job_cannot_tell_our_stand_ins_from_pythons_own():
    code = """
        import datetime, inspect, io, logging, os, pickle, time, traceback, uuid
        for function in (open, time.time, time.localtime, datetime.datetime.now):
            assert pickle.loads(pickle.dumps(function)) == function
        class Later(datetime.datetime):
            pass
        assert open is io.open and type(Later.now()) is Later and type(Later.today()) is Later
        assert uuid.uuid4().version == 4 and abs(time.time_ns() / 1e9 - time.time()) < 60
        assert datetime.datetime.now(datetime.timezone.utc).tzinfo is datetime.timezone.utc
        print(open, time.time, inspect.signature(open), logging.Formatter().converter(0).tm_year)
        try:
            open("no/such/file", "w")
        except OSError:
            print(traceback.format_exc())
    """
    job = python(code)
    bare = subprocess.run(job, capture_output=True, text=True, check=True).stdout
    assert trainguard("run", "--", *job).stdout == bare


def test_a_plain_loop_that_skips_finished_folds_does_not_come_to_the_first_folds_folder():
    job = write_job("""
        import uuid
        for fold in range(3):
            if os.path.exists(f"done{fold}"):
                continue
            folder = Path("runs", uuid.uuid4().hex)
            folder.mkdir(parents=True)
            step(1.0), step(0.5)
            if (attempt, fold) == (1, 2):
                die()
            (folder / "model").write_text(str(fold))
            Path(f"done{fold}").touch()
    """)
    run(job)
    assert sorted(path.read_text() for path in Path("runs").glob("*/model")) == ["0", "1", "2"]


@pytest.mark.parametrize(
    "top",
    [
        "os.path.exists('0.log') and sys.exit(); log = open('0.log', 'w')",
        "log = open('0.log', 'x')",
        "log = open(next(f'{n}.log' for n in range(9) if not os.path.exists(f'{n}.log')), 'w')",
    ],
)
def test_a_top_does_not_see_the_log_that_it_started(top):
    job = write_job(f"""
        {top}
        for number in range(1, 5):
            step(1 / number), print(number, file=log, flush=True)
            if (attempt, number) == (1, 3):
                die()
    """)
    run(job)
    assert {path.name: path.read_text().split() for path in Path().glob("*.log")} == {"0.log": list("1234")}


@pytest.mark.slow
def test_a_script_that_leaves_out_its_unfinished_training_has_not_finished():
    job = write_job("""
        import torch, trainguard
        os.path.exists("begun") and sys.exit()
        os.system("echo > begun")
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        loop = trainguard.Run(model, optimizer)
        for epoch in loop.epochs(60):
            for _ in loop.batches(range(2)):
                model(torch.ones(2)).backward(), optimizer.step(), time.sleep(0.02)
            epoch == 50 and die()
    """)
    assert "without coming to its unfinished training" in run(job, expect=1).stderr


def test_a_library_that_spells_out_a_time_it_has_just_read_gets_the_same_folder():
    Path("site-packages").mkdir()
    Path("site-packages/runner.py").write_text(
        "import os, time\nos.mkdir(time.strftime('%Y%m%d_%H%M%S', time.localtime(float(time.time()))))"
    )
    job = python("""
        import os, sys, time, faults
        sys.path.append(os.path.abspath("site-packages"))
        import runner
        time.sleep(1.1)
        if os.environ["TRAINGUARD_ATTEMPT"] == "1":
            faults.kill()
    """)
    assert trainguard("run", "--", *job).returncode == 0
    assert len(status()["attempts"]) == 2 and len(list(Path().glob("2*_*"))) == 1
