"""An automatic restart has the code, the settings and the variables that the run began with."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import ROOT, endings, final_weights, status, trainguard, wait_until

pytestmark = pytest.mark.windows

# A job calls this once it has read its inputs. In the first attempt it waits for the test, and is killed.
PAUSE = """
import os, time
def pause(attempts=("1",)):
    if os.environ["TRAINGUARD_ATTEMPT"] in attempts:
        os.mkdir("paused")
        while os.path.exists("paused"):
            time.sleep(0.02)
        os.abort() if os.name == "nt" else os.kill(os.getpid(), 9)
"""
JOB = (sys.executable, "job.py")
TOKEN = "hf_" + "aB3dE6gH9" * 4


def write(files):
    for name, text in files.items():
        if text is None:
            shutil.rmtree(name) if os.path.isdir(name) else os.remove(name)
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text))


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".trainguard").rglob("*") if path.is_file())


def is_stored(name):
    return any(name in index.read_text() for index in Path().rglob("kept-inputs/index.json"))


@pytest.fixture
def edit_and_crash(start):
    """Runs a job, edits files while it pauses, and lets it die. Returns the exit code, output and errors."""

    def run(files, edits, command=JOB, options=(), env=None):
        write({"pausing.py": PAUSE, **files})
        supervisor = start("run", *options, "--", *command, env=env)
        wait_until(lambda: os.path.exists("paused") or supervisor.poll() is not None)
        write(edits)
        shutil.rmtree("paused", ignore_errors=True)
        output, errors = supervisor.communicate(timeout=120)
        return supervisor.returncode, output.splitlines(), errors

    return run


PROJECT = {
    "job.py": """
        import json, multiprocessing, pathlib, pickle, sys, traceback
        import helper, package.inner, space.part, pausing
        def child(queue):
            queue.put(["old child", helper.value])
        if __name__ == "__main__":
            with open("config.yaml") as file:
                settings = [file.read(), file.name, pathlib.Path("conf/extra.json").read_bytes().decode()]
            exec(open("overrides.py").read())
            context = multiprocessing.get_context("spawn")
            queue = context.Queue()
            context.Process(target=child, args=(queue,)).start()
            try:
                helper.fail()
            except ValueError:
                trace = traceback.format_exc()
            own = [__file__, sys.argv, sys.path, __spec__, __package__, type(__loader__).__name__]
            opens = [repr(open), pickle.loads(pickle.dumps(open)) is open, open.__doc__]
            print(json.dumps([helper.value, package.inner.value, space.part.value, settings, rate,
                              queue.get(), trace, own, opens]), flush=True)
            pausing.pause()
    """,
    "helper.py": "value = 1\ndef fail():\n    raise ValueError('old line')\n",
    "package/__init__.py": "",
    "package/inner.py": "value = 'old'",
    "space/part.py": "value = 'old'",
    "config.yaml": "rate: 1",
    "conf/extra.json": "[1]",
    "overrides.py": "rate = 1",
}


@pytest.mark.parametrize("how", ["edited", "deleted"])
def test_restart_runs_the_code_and_reads_the_settings_that_the_run_began_with(edit_and_crash, how):
    code = {"job.py": "print('new')", "helper.py": "value = 2", "package/inner.py": "", "space/part.py": ""}
    edits = code if how == "edited" else dict.fromkeys(["job.py", "helper.py", "package", "space"])
    edits |= {"config.yaml": "rate: 2", "conf/extra.json": "[2]", "overrides.py": "rate = 2"}
    write(PROJECT)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "."], check=True)
    exit_code, (first, second), errors = edit_and_crash({}, edits)
    first, second = json.loads(first), json.loads(second)
    if how == "deleted":  # Python shows no line of a file that is gone
        del first[6], second[6]
    assert exit_code == 0 and second == first
    assert "job.py, helper.py" in errors and "our copy" in errors
    assert all(
        Path(name).read_text() == text if text is not None else not Path(name).exists()
        for name, text in edits.items()
    )
    assert not Path(status()["folder"], "kept-inputs").exists()
    if how == "edited":
        assert (
            subprocess.check_output([sys.executable, "-c", "import helper; print(helper.value)"]).strip()
            == b"2"
        )


def test_module_run_with_dash_m_is_the_old_one_though_size_and_date_are_the_same(start):
    write({"pausing.py": PAUSE, "tool/__main__.py": "import pausing; print(1, flush=True); pausing.pause()"})
    supervisor, path = start("run", "--", sys.executable, "-B", "-m", "tool"), Path("tool/__main__.py")
    wait_until(Path("paused").exists)
    before = path.stat()
    path.write_text(path.read_text().replace("1", "2"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.rmdir("paused")
    assert supervisor.communicate(timeout=120)[0].split() == ["1", "1"]


def test_file_that_the_job_writes_is_no_input(edit_and_crash):
    job = """
        import json, os, pausing
        state = json.load(open("state.json"))
        print(state, flush=True)
        with open("state.tmp", "w") as file:
            json.dump(state + 1, file)
        os.replace("state.tmp", "state.json")
        with open("generated.py", "w") as file:
            file.write(f"value = {state}" + " " * state)
        import generated
        print(generated.value, flush=True)
        pausing.pause()
    """
    exit_code, output, errors = edit_and_crash({"job.py": job, "state.json": "5"}, {})
    assert (exit_code, output) == (0, ["5", "5", "6", "6"]) and "changed" not in errors


def test_file_that_steers_the_job_goes_on_doing_so(edit_and_crash):
    job = """
        import os, pausing
        from trainguard._core import job
        def read(name):
            return open(name).read() if os.path.exists(name) else "none"
        top = read("config.yaml")
        for step in range(3):
            last = top, read("config.yaml"), read("control.txt"), read("hold.txt")
            job.step()
        print(*last, flush=True)
        pausing.pause()
    """
    files = {"job.py": job, "config.yaml": "old", "control.txt": "slow", "hold.txt": "hold"}
    exit_code, output, _ = edit_and_crash(
        files, {"config.yaml": "new", "control.txt": "fast", "hold.txt": None}
    )
    assert (exit_code, output) == (0, ["old old slow hold", "old new fast none"])


def test_settings_that_were_edited_before_the_job_read_them_are_kept_too(start):
    job = """
        import os, time, pausing
        os.makedirs("waiting", exist_ok=True)
        while open("state.txt").read() != "ready":
            time.sleep(0.01)
        print(open("late.yaml").read(), flush=True)
        pausing.pause()
    """
    write({"pausing.py": PAUSE, "job.py": job, "state.txt": "", "late.yaml": "1"})
    supervisor = start("run", "--", *JOB)
    wait_until(Path("waiting").exists)
    write({"late.yaml": "2", "state.txt": "ready"})
    wait_until(Path("paused").exists)
    write({"late.yaml": "3"})
    os.rmdir("paused")
    assert supervisor.communicate(timeout=120)[0].split() == ["2", "2"]


def test_package_that_was_installed_again_is_named(edit_and_crash):
    files = {"job.py": "import pausing, tool; pausing.pause()", "site-packages/tool/__init__.py": ""}
    env = {"PYTHONPATH": os.path.abspath("site-packages")}
    exit_code, _, errors = edit_and_crash(files, {"site-packages/tool/__init__.py": ""}, env=env)
    assert exit_code == 0 and "the package tool changed" in errors


def test_data_set_of_small_files_is_no_input(edit_and_crash):
    job = "import glob, pausing; [open(name) for name in sorted(glob.glob('labels/*'))]; pausing.pause()"
    labels = {f"labels/{number:03}.txt": "cat" for number in range(200)}
    exit_code, _, errors = edit_and_crash({"job.py": job, **labels}, {"labels/000.txt": None})
    assert exit_code == 0 and "changed" not in errors


@pytest.mark.posix
@pytest.mark.parametrize("command", [("bash", "-eu", "bin/run.sh", "word"), ("bin/run.sh", "word")])
def test_edited_shell_script_runs_as_it_was_from_its_own_folder(edit_and_crash, command):
    script = f"""\
        #!/usr/bin/env bash
        echo "old $0 $1 $(dirname "${{BASH_SOURCE[0]}}") ${{TRAINGUARD_SCRIPT-}}"
        exec {sys.executable} job.py
    """
    write({"bin/run.sh": script})
    os.chmod("bin/run.sh", 0o755)
    job = {"job.py": "import pausing; pausing.pause()"}
    exit_code, output, _ = edit_and_crash(job, {"bin/run.sh": "echo new"}, command)
    assert (exit_code, output) == (0, ["old bin/run.sh word bin "] * 2)


@pytest.mark.posix
def test_each_stage_of_a_sweep_gets_what_the_script_made_for_it(edit_and_crash):
    files = {
        "run.sh": "set -e; for n in 1 2 3; do sed -i s/=.*/=$n/ rate.py; echo $n > n.yaml\n"
        f"{sys.executable} -B job.py; done",
        "job.py": "import pausing, rate; print(rate.n, open('n.yaml').read().strip(), flush=True)\n"
        "if rate.n == 2: pausing.pause()",
        "rate.py": "n=0",
        "n.yaml": "0",
    }
    exit_code, output, _ = edit_and_crash(files, {}, ("sh", "run.sh"))
    assert exit_code == 0 and output[-2:] == ["2 2", "3 3"]


@pytest.mark.posix
@pytest.mark.parametrize("name", ["env.sh", "config.yaml", "job.py", "trainer"])
def test_run_stops_and_names_what_cannot_be_supplied(edit_and_crash, name):
    shutil.copy(shutil.which("env"), "trainer")
    files = {
        "run.sh": f'. "$(dirname "$0")/env.sh"; exec {sys.executable} job.py',
        "env.sh": "A=1",
        "config.yaml": "",
        "job.py": PAUSE + "os.path.exists('config.yaml') and open('config.yaml').read(); pause()",
    }
    command, edits = {
        "env.sh": (("sh", "run.sh"), {"env.sh": "A=2"}),
        "config.yaml": (JOB, {"config.yaml": None}),
        "job.py": ((sys.executable, "-I", "job.py"), {"job.py": "pass"}),
        "trainer": (("./trainer", *JOB), {"trainer": "#!/bin/sh"}),
    }[name]
    exit_code, _, errors = edit_and_crash(files, edits, command)
    assert exit_code == 137 and endings() == ["crash"]
    assert f"{name} has changed" in errors and "trainguard resume" in errors
    resumed = trainguard("resume")
    assert resumed.returncode == 0 and f"{name} has changed" in resumed.stderr


def test_secret_in_a_file_is_supplied_and_never_stored(edit_and_crash):
    job = """
        import pausing
        print(open("login.yaml").read()[-3:], open(".env").read()[-3:], flush=True)
        pausing.pause()
        raise SystemExit(3)
    """
    files = {"job.py": job, "login.yaml": f"hub: {TOKEN}", ".env": "DB=opensesame"}
    exit_code, output, _ = edit_and_crash(files, {"login.yaml": "hub: none", ".env": "DB=other"})
    assert (exit_code, output) == (3, ["gH9 ame"] * 2)
    assert (
        is_stored("login.yaml") and TOKEN.encode() not in stored_bytes() and b"sesame" not in stored_bytes()
    )


def test_edit_that_resume_takes_is_the_runs_code_from_then_on(start):
    job = "import pausing; print('%s', open('config.yaml').read(), flush=True); pausing.pause(('2',))"
    write({"pausing.py": PAUSE, "job.py": job % "first" + "; typo", "config.yaml": "1"})
    assert trainguard("run", "--", *JOB).returncode == 1
    write({"job.py": job % "mended", "config.yaml": "2"})
    supervisor = start("resume")
    wait_until(Path("paused").exists)
    write({"job.py": job % "next", "config.yaml": "3"})
    os.rmdir("paused")
    output, errors = supervisor.communicate(timeout=120)
    assert output.splitlines() == ["mended 2"] * 2
    assert "job.py and config.yaml have changed since the last attempt" in errors


def test_start_by_a_service_manager_runs_the_stored_code_with_the_stored_variables(start):
    job = "import os, pausing; print('old', os.getenv('SMOOTH'), flush=True); pausing.pause()"
    write({"pausing.py": PAUSE, "job.py": job})
    command = ("run", "--unattended", "--dir", "run", "--", *JOB)
    supervisor = start(*command, env={"SMOOTH": "0.3"})
    wait_until(lambda: os.path.exists("paused") and is_stored("pausing.py"))
    supervisor.kill()
    supervisor.wait()
    write({"job.py": "print('new')"})
    done = trainguard(*command)
    assert done.stdout.split() == ["old", "0.3"], done.stderr


VARIABLES = """
    import os, sys
    seen = [os.environ.get("SMOOTH"), os.getenv("WARMUP"), os.environ.get("RANK")]
    seen += [os.environ.get(name.upper()) for name in ["depth"]]
    seen += [value for name, value in os.environ.items() if name.startswith("EXP_")]
    print(*seen, len(os.environ.get("HUB_TOKEN", "")), flush=True)
    sys.exit(os.environ["TRAINGUARD_ATTEMPT"] == "1")
"""


def test_resume_gives_the_job_the_variables_that_it_read():
    write({"job.py": VARIABLES})
    first = {"SMOOTH": "0.3", "DEPTH": "4", "EXP_RATE": "7", "RANK": "0", "UNREAD": "private words"}
    trainguard("run", "--", *JOB, env=first)
    assert b"private words" not in stored_bytes()
    resumed = trainguard("resume", env={"WARMUP": "5", "DEPTH": "8", "RANK": "1"})
    assert resumed.stdout.split() == ["0.3", "None", "1", "4", "7", "0"]
    assert all(name in resumed.stderr for name in ("SMOOTH", "WARMUP", "DEPTH", "EXP_RATE"))


def test_variable_that_only_the_command_names_is_restored():
    trainguard("run", "--", sys.executable, "-c", VARIABLES.replace("\n    ", "\n"), env={"SMOOTH": "0.3"})
    assert trainguard("resume", env={"WARMUP": "5"}).stdout.split()[:2] == ["0.3", "None"]


def test_run_typed_again_takes_the_present_variables_and_names_them():
    write({"job.py": VARIABLES})
    trainguard("run", "--dir", "run", "--", *JOB, env={"SMOOTH": "0.3"})
    again = trainguard("run", "--dir", "run", "--", *JOB, env={"SMOOTH": "0.5"})
    assert again.stdout.split()[0] == "0.5" and "SMOOTH has changed" in again.stderr


def test_resume_stops_for_a_secret_that_is_missing():
    write({"job.py": VARIABLES})
    trainguard("run", "--", *JOB, env={"HUB_TOKEN": TOKEN})
    refused = trainguard("resume")
    assert refused.returncode == 125 and "HUB_TOKEN" in refused.stderr and not refused.stdout
    assert TOKEN.encode() not in stored_bytes()
    assert trainguard("resume", env={"HUB_TOKEN": TOKEN}).returncode == 0


def test_stored_format_of_version_1_is_read():
    write({"job.py": "raise SystemExit(1)"})
    trainguard("run", "--dir", "run", "--", *JOB)
    shutil.rmtree("run/kept-inputs")
    shutil.copytree(ROOT / "tests" / "fixtures" / "kept-inputs-1", "run/kept-inputs")
    index = Path("run/kept-inputs/index.json")
    index.write_text(index.read_text().replace('"/project/job.py"', json.dumps(os.path.abspath("job.py"))))
    write({"job.py": "import os; print(os.environ['SMOOTH'])"})
    resumed = trainguard("resume", "run")
    assert resumed.stdout.split() == ["0.3"] and "job.py has changed" in resumed.stderr


@pytest.mark.slow
@pytest.mark.posix
def test_ranks_under_torchrun_run_the_kept_code(edit_and_crash):
    job = """
        import os, helper, pausing
        os.write(1, f"old {helper.value}\\n".encode())
        os.makedirs("ranks/" + os.environ["RANK"], exist_ok=True)
        while len(os.listdir("ranks")) < 2:
            pausing.time.sleep(0.02)
        if os.environ["RANK"] == "0":
            pausing.pause()
    """
    command = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "job.py")
    edits = {"job.py": "print('new')", "helper.py": "value = 22"}
    exit_code, output, _ = edit_and_crash({"job.py": job, "helper.py": "value = 1"}, edits, command)
    assert (exit_code, output) == (0, ["old 1"] * 4)


@pytest.mark.slow
def test_hydra_job_ends_with_the_same_weights_and_only_the_users_resume_takes_an_edit(edit_and_crash):
    job = """
        import os, hydra, torch, trainguard, pausing
        @hydra.main(config_path="conf", config_name="config", version_base="1.3")
        def main(config):
            torch.manual_seed(0)
            model = torch.nn.Linear(4, 1)
            optimizer = torch.optim.Adam(model.parameters(), config.optimizer.rate)
            run = trainguard.Run(model, optimizer)
            for step in run.epochs(30):
                optimizer.zero_grad()
                (model(torch.ones(4)) - config.target).pow(2).sum().backward()
                optimizer.step()
                if step == 20 and os.path.exists("crash"):
                    pausing.pause()
            print("final weights", model.weight.sum().item())
        main()
    """
    files = {
        "job.py": job,
        "conf/config.yaml": "defaults: [_self_, {optimizer: adam}]\ntarget: ${oc.decode:${oc.env:TARGET}}",
        "conf/optimizer/adam.yaml": "rate: 0.1",
    }
    options, env = ("--snapshot-every", 5), {"TARGET": "5"}
    calm = final_weights("\n".join(edit_and_crash(files, {}, options=options, env=env)[1]))
    edits = {"conf/optimizer/adam.yaml": "rate: 0.2", "job.py": job.replace("- config", "+ config")}
    _, output, errors = edit_and_crash({"crash": ""}, edits, options=options, env=env)
    second = status()["attempts"][1]
    assert final_weights("\n".join(output)) == calm, errors
    assert second["resume"] == "exact" and second["resumed_from_step"] > 0

    edits = {"conf/config.yaml": files["conf/config.yaml"].replace("TARGET}", "TARGET}0")}
    edit_and_crash(files, edits, options=(*options, "--max-restarts", 0), env=env)
    resumed = trainguard("resume")
    assert resumed.returncode == 0 and final_weights(resumed.stdout) != calm
    assert status()["attempts"][1]["resume"] == "approximate" and "config.yaml has changed" in resumed.stderr
