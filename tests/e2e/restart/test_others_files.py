"""A restart among files that are not the failed process's alone: older ones, a shell's, another program's."""

import os
import shlex
from pathlib import Path

import pytest

from support import BUILD, kept_files
from support.restarts import run, write_job


def words(path):
    return Path(path).read_text().split()


def counted(last):
    return [str(number) for number in range(1, last + 1)]


def write_old(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content)
    os.utime(path, (1e9, 1e9))


def in_shell(script, job):
    Path("go.sh").write_text(script.replace("JOB", shlex.join(job)))
    return ["sh", "go.sh"]


def test_a_forked_child_does_not_write_out_its_parents_buffers():
    job = write_job("""
        import multiprocessing
        with open("log", "w") as log:
            for number in 1, 2, 3:
                print(number, file=log)
                child = multiprocessing.get_context("fork").Process(target=step, args=[1.0])
                child.start(), child.join()
    """)
    run(job)
    assert words("log") == counted(3)


@pytest.mark.parametrize(
    "back_up",
    [
        "os.makedirs('old', exist_ok=True); os.replace('out/model', 'old/model')",
        "os.makedirs('old', exist_ok=True); shutil.copy('out/model', 'old')",
        "shutil.copytree('out', 'old', dirs_exist_ok=True)",
        "shutil.rmtree('old', ignore_errors=True); shutil.move('out', 'old'); os.mkdir('out')",
    ],
)
def test_a_tops_backup_of_an_earlier_run_outlasts_two_restarts(back_up):
    write_old("out/model", b"yesterday")
    job = write_job(f"""
        {back_up}
        for number in range(1, 9):
            step(1 / number)
            Path("out/model").write_text(f"{{number}} " * 50)
            if number == 3 * attempt:
                die()
    """)
    run(job)
    assert words("old/model") == ["yesterday"] and words("out/model") == ["8"] * 50


def test_what_the_job_took_from_an_inbox_is_there_to_take_again():
    job = write_job("""
        os.makedirs("done", exist_ok=True)
        for number in range(1, 7):
            step(1 / number)
            if attempt == 1:
                subprocess.run(f"seq 100 > inbox/game{number}", shell=True)
            for name in os.listdir("inbox"):
                os.rename("inbox/" + name, "done/" + name)
            Path("model.bin").write_bytes(bytes([number]) * 200)
            if (attempt, number) == (1, 5):
                die()
    """)
    os.mkdir("inbox")
    run(job)
    assert sorted(os.listdir("done")) == ["game" + number for number in counted(5)]


def test_a_shell_that_copies_over_the_model_does_not_reach_what_is_held():
    write_old("init.bin", b"untrained")
    job = write_job("""
        assert attempt == 1
        step(1.0), Path("model.bin").write_text("trained"), step(0.5), die()
    """)
    run(in_shell("cp init.bin model.bin\nJOB\n", job), expect=1)
    assert words("model.bin") == ["trained"]


@pytest.mark.parametrize("first", ["a", "b"])
def test_two_trainings_side_by_side_each_go_back_to_their_own_checkpoint(first):
    job = write_job(f"""
        me, every = sys.argv[1], int(sys.argv[2])
        start = pickle.loads(Path(me + ".pkl").read_bytes()) if os.path.exists(me + ".pkl") else 1
        while attempt == 2 and me != "{first}" and not os.path.exists("trains"):
            time.sleep(0.01)
        for number in range(start, 13):
            step(1 / number)
            if (attempt, me, number) == (2, "{first}", 12):  # as the supervisor does, past the failure's step
                os.system('"{BUILD}/tests/held_driver" pass .trainguard/2* 2 12; touch trains')
            with open(me + ".log", "a") as log:
                print(number, file=log)
            if number % every == 0:
                Path(me + ".pkl").write_bytes(pickle.dumps(number + 1))
            if (attempt, number) == (1, 9):
                die()
    """)
    run(in_shell("JOB a 5 & A=$!\nJOB b 2; B=$?\nwait $A && exit $B\n", job))
    assert words("a.log") == words("b.log") == counted(12)


def test_a_job_that_goes_on_from_a_database_is_not_taken_back_to_a_note_that_it_read():
    job = write_job("""
        import sqlite3
        state = sqlite3.connect("state.db", isolation_level=None)
        state.execute("create table if not exists steps(number)")
        os.path.exists("best.json") and Path("best.json").read_text()
        for number in range((state.execute("select max(number) from steps").fetchone()[0] or 0) + 1, 9):
            step(1 / number)
            with open("log", "a") as log:
                print(number, file=log)
            Path("best.json").write_text("{}") if number == 2 else time.sleep(0.02)
            state.execute("insert into steps values(?)", [number])
            if (attempt, number) == (1, 6):
                die()
    """)
    run(job)
    assert words("log") == counted(8)


def test_a_table_that_another_run_adds_to_is_not_cut():
    job = write_job("""
        for number in range(1, 7):
            step(1 / number)
            if (attempt, number) == (1, 3):
                os.system("echo other >> results.csv")
            with open("results.csv", "a") as table:
                print(number, file=table)
            if (attempt, number) == (1, 4):
                die()
    """)
    run(job)
    assert "other" in words("results.csv")


def test_a_bystanders_log_keeps_its_repeated_lines():
    job = write_job("""
        os.system("echo ok >> other.log"), time.sleep(0.05)
        step(1.0), step(0.5)
        attempt == 1 and die()
    """)
    run(in_shell("echo began >> launch.log\nJOB\n", job))
    assert words("other.log") == ["ok", "ok"] and words("launch.log") == ["began"]


def test_processes_that_write_into_one_held_file_at_once_all_reach_it():
    job = write_job("""
        if attempt == 1:
            step(1.0), Path("table.bin").write_bytes(bytes(30_000_000)), step(0.5), step(0.4), die()
        open("table.bin", "rb").close(), step(0.3)
        for place in range(4):
            if not os.fork():
                with open("table.bin", "r+b") as table:
                    table.seek(place), table.write(b"X")
                os._exit(0)
        [os.wait() for _ in range(4)]
    """)
    run(job)
    assert Path("table.bin").read_bytes()[:5] == b"XXXX\0"


def test_a_lock_that_another_program_has_taken_since_is_left_to_it():
    job = write_job("""
        attempt == 2 and os.system("echo other > gpu0.pid")
        try:
            open("gpu0.pid", "x").close()
        except FileExistsError:
            sys.exit()
        step(1.0), os.remove("gpu0.pid"), die()
    """)
    run(job)
    assert words("gpu0.pid") == ["other"]


@pytest.mark.parametrize("resumes", [False, True])
def test_a_link_to_the_newest_file_goes_back_with_the_files(resumes):
    job = write_job(f"""
        first = pickle.loads(Path("s.pkl").read_bytes()) if {resumes} and os.path.exists("s.pkl") else 1
        for number in range(first, 7):
            step(1 / number)
            assert os.path.lexists("latest") == (number > 1)
            if number > 1:
                assert os.readlink("latest") == f"{{number - 1}}.png"
                os.remove("latest")
            Path(f"{{number}}.png").write_bytes(bytes(200)), os.symlink(f"{{number}}.png", "latest")
            Path("s.pkl").write_bytes(pickle.dumps(number + 1)) if number == 2 else None
            if (attempt, number) == (1, 4):
                die()
    """)
    run(job)
    assert os.readlink("latest") == "6.png"


def test_a_log_too_large_to_copy_at_the_restart_is_whole_again_after_a_stop():
    job = write_job("""
        for number in range(pickle.loads(Path("s.pkl").read_bytes()) if attempt > 1 else 1, 5):
            step(1 / number)
            attempt == 2 and os._exit(3)
            with open("log", "a") as log:
                log.write(str(number) * 17_000_000)
            Path("s.pkl").write_bytes(pickle.dumps(number + 1)) if number == 1 else None
        die()
    """)
    run(job, expect=1)
    assert os.path.getsize("log") == 4 * 17_000_000 and not kept_files()


def test_a_file_opened_in_another_folder_by_its_descriptor_leaves_its_namesake_alone():
    job = write_job("""
        os.mkdir("out"), Path("data.bin").write_bytes(bytes(2_000_000)), step(1.0)
        os.open("data.bin", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, dir_fd=os.open("out", os.O_RDONLY))
    """)
    run(job)
    assert os.path.getsize("data.bin") == 2_000_000


def test_a_job_that_tries_a_batch_before_it_looks_for_its_checkpoint_still_finds_it():
    job = write_job("""
        step(9.0)
        for number in range(pickle.loads(Path("s.pkl").read_bytes())[0] if os.path.exists("s.pkl") else 1, 9):
            step(1 / number), print(number, flush=True)
            Path("s.pkl").write_bytes(pickle.dumps((number + 1, "x" * 200)))
            if (attempt, number) == (1, 6):
                die()
    """)
    assert run(job).stdout.split() == counted(8)


def test_a_shell_that_moves_each_stages_model_finds_a_skipped_stages_model_again():
    job = write_job("""
        for number in 1, 2, 3:
            step(1 / number)
            Path("model.bin").write_text(f"{sys.argv[1]}:{number}" + " " * 2_000_000)
            if (attempt, sys.argv[1], number) == (1, "b", 2):
                die()
    """)
    run(in_shell("set -e\nfor seed in a b; do JOB $seed; mv model.bin $seed.bin; done\n", job))
    assert words("a.bin") + words("b.bin") == ["a:3", "b:3"] and not Path("model.bin").exists()


def test_a_skipped_stage_does_not_bring_back_what_a_later_one_wrote_natively_and_removed():
    job = write_job("""
        name, latest = sys.argv[1], Path(f"{sys.argv[1]}.pkl")
        for number in range(pickle.loads(latest.read_bytes()) if latest.exists() else 0, 5):
            step(1 / (number + 1)), time.sleep(0.02)
            write_natively(f"{name}-{number}.bin", bytes(100_000))
            if number:
                os.remove(f"{name}-{number - 1}.bin")
            latest.write_bytes(pickle.dumps(number + 1) + bytes(2_000_000))
            if (attempt, name, number) == (1, "b", 3):
                die()
    """)
    run(in_shell("set -e\nJOB a\nJOB b\n", job))
    assert sorted(path.name for path in Path().glob("*.bin")) == ["a-4.bin", "b-4.bin"]


def test_what_native_code_wrote_outlasts_two_tops_that_remove_it():
    job = write_job("""
        latest = Path("latest.pkl")
        first = pickle.loads(latest.read_bytes()) if latest.exists() else 0
        os.makedirs("out", exist_ok=True)
        for name in os.listdir("out"):
            os.remove(f"out/{name}")
        if attempt == 2:
            time.sleep(0.05), die()
        for number in range(first, 4):
            step(1 / (number + 1)), time.sleep(0.02)
            write_natively(f"out/{number}.bin", bytes(1000))
            latest.write_bytes(pickle.dumps(number + 1) + bytes(2_000_000))
            if (attempt, number) == (1, 2):
                time.sleep(0.02), die()
    """)
    run(job)
    assert sorted(os.listdir("out")) == ["0.bin", "1.bin", "2.bin", "3.bin"]
