"""The real dlib trainers of examples/dlib, stopped and killed from outside."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import EXAMPLES, ROOT, endings, status, trainguard, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.posix, pytest.mark.xdist_group("dlib")]


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    """dlib's templates take 13 s, so both are compiled as one, and each link drops the other trainer."""
    if subprocess.run([ROOT / "scripts/require.sh", "dlib"], capture_output=True).returncode != 0:
        pytest.skip("needs dlib; scripts/require.sh dlib says how to install it")
    folder = tmp_path_factory.mktemp("dlib")
    dlib = subprocess.check_output(["pkg-config", "--cflags", "--libs", "dlib-1"], text=True).split()
    flags = {"train": [], "train_guarded": trainguard("flags").stdout.split()}
    source = '#include "network.h"\n'
    for name in flags:
        source += f'extern "C" int {name}(int, char **);\n'
        source += f'#define main {name}\n#include "{name}.cpp"\n#undef main\n'
    (folder / "both.cpp").write_text(source)
    options = ["-Wall", "-Werror", "-ffunction-sections", "-fdata-sections", "-I", EXAMPLES / "dlib"]
    subprocess.run(
        ["c++", "-c", "both.cpp", *options, *dlib, *flags["train_guarded"]], cwd=folder, check=True
    )
    for name, ours in flags.items():
        link = ["c++", "both.o", "-o", name, f"-Wl,--gc-sections,--defsym=main={name}", *dlib, *ours]
        subprocess.run(link, cwd=folder, check=True)
    return folder


class Follower:
    """Reads the job's output slowly. The pipe holds the job back, so it cannot finish before its faults."""

    def __init__(self, supervisor):
        self.supervisor, self.output = supervisor, ""

    def until(self, condition):
        while not condition(self.attempts()):
            more = os.read(self.supervisor.stdout.fileno(), 4096)
            assert more, self.supervisor.stderr.read()
            self.output += more.decode()
            time.sleep(0.05)

    def attempts(self):
        return self.output.split("process ")[1:]

    def pid(self):
        return int(self.attempts()[-1].split()[0])

    def finish(self):
        rest, errors = self.supervisor.communicate(timeout=600)
        self.output += rest
        assert self.supervisor.returncode == 0, errors
        return errors


def follow(start, *options, program, steps):
    command = ["sh", "-c", f"echo process $$; exec {program} {steps}"]
    return Follower(start("run", *options, "--", *command, pipesize=4096))


def steps_in(output):
    return [int(step) for step in re.findall(r"finished step (\d+)\n", output)]


def stop_between_saves(pid):
    process = Path("/proc", str(pid))
    while True:
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: (process / "stat").read_text().rsplit(")")[-1].split()[0] in "Tt")
        if not any("circle" in os.readlink(file) for file in (process / "fd").iterdir()):
            return
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.05)


def test_unmodified_trainer_goes_on_from_its_synchronisation_file_after_a_hang_and_a_kill(start, trainers):
    job = follow(
        start, "--checkpoint", "circle.sync*", "--hang-after", 3, program=trainers / "train", steps=50_000
    )

    job.until(lambda attempts: attempts and attempts[0].count("Saved state") >= 2)
    stop_between_saves(job.pid())
    job.until(lambda attempts: len(attempts) == 2 and "Saved state" in attempts[1])
    stop_between_saves(job.pid())
    os.kill(job.pid(), signal.SIGKILL)
    errors = job.finish()

    assert endings() == ["hang", "crash", "finished"]
    attempts = job.attempts()
    assert set(re.findall(r"Saved state to (\S+)", attempts[0])) == {"circle.sync", "circle.sync_"}
    saved = []
    for before, after in zip(attempts, attempts[1:]):
        saved += [steps_in(before[: save.start()])[-1] for save in re.finditer("Saved state", before)]
        # It may have been stopped between a save and its line. And a file that the kill left us no time
        # to see closed is not always trusted.
        allowed = {saved[-1], steps_in(before)[-1], *(saved[-2:] if "going back" in errors else [])}
        assert steps_in(after)[0] - 1 in allowed
    assert [attempt["resume"] for attempt in status()["attempts"][1:]] == ["confirmed"] * 2
    assert steps_in(attempts[-1])[-1] == 50_000
    assert Path("circle.dat").exists()


def test_trainer_with_the_calls_resumes_at_a_known_step_and_ends_with_the_same_weights(start, trainers):
    subprocess.run([trainers / "train_guarded", "16000"], stdout=subprocess.DEVNULL, check=True)
    undisturbed = Path("circle.dat").read_bytes()
    Path("circle.dat").unlink()
    job = follow(start, program=trainers / "train_guarded", steps=16_000)

    job.until(lambda attempts: attempts and "finished step 2001\n" in attempts[0])
    os.kill(job.pid(), signal.SIGKILL)
    job.finish()

    killed, resumed = status()["attempts"]
    assert killed["last_step"] - 2000 <= resumed["resumed_from_step"] <= killed["last_step"]
    assert resumed["resumed_from_step"] >= 2000
    assert steps_in(job.attempts()[1])[0] == resumed["resumed_from_step"] + 1
    assert resumed["resume"] == "confirmed"
    assert Path("circle.dat").read_bytes() == undisturbed
