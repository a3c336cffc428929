"""include/trainguard.h, with and without the supervisor, and the ways to build against it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, PROGRAM, endings, status, trainguard

pytestmark = pytest.mark.windows

TRAINER = str(BUILD / "tests" / ("c_trainer" + Path(PROGRAM).suffix))
either_way = pytest.mark.parametrize("prefix", [(), (PROGRAM, "run", "--")], ids=["alone", "supervised"])


@pytest.fixture(autouse=True)
def _windows_finds_the_library(monkeypatch):
    monkeypatch.setenv("PATH", str(BUILD / "lib" / "trainguard"), prepend=os.pathsep)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)


def numbers(output):
    return [int(word) for word in output.split()]


def staging_folders():
    return [path for path in Path().glob(".trainguard-*") if path.is_dir()]


def test_alone_a_death_in_a_save_keeps_the_old_file_and_the_next_save_tidies_up():
    assert run(TRAINER, 30, "torn@20").returncode != 0
    assert Path("state.bin").read_text() == "step 10"
    assert staging_folders()

    done = run(TRAINER, 30)

    assert (done.returncode, done.stderr) == (0, "")
    assert numbers(done.stdout) == list(range(1, 31))
    assert os.listdir() == ["state.bin"]
    assert Path("state.bin").read_text() == "step 30"


def test_crashes_resume_from_the_last_save_with_no_options():
    done = trainguard("run", "--", TRAINER, 50, "segfault@15", "torn@30")

    assert done.returncode == 0, done.stderr
    assert numbers(done.stdout) == [*range(1, 15), *range(11, 31), *range(21, 51)]
    first, second, third = status()["attempts"]
    assert (first["last_step"], first["phase"]) == (14, "step")
    assert "c_trainer" in first["fault"]["module"]
    assert (second["resumed_from_step"], second["resume"], second["phase"]) == (10, "confirmed", "save")
    assert (third["resumed_from_step"], third["ended"]) == (20, "finished")
    assert "to see if it resumes" not in done.stderr
    assert not staging_folders()


@pytest.mark.slow
@pytest.mark.wine
def test_hang_is_placed_by_its_step_and_phase_and_resumed():
    done = trainguard("run", "--hang-after", 3, "--", TRAINER, 30, "hang@25")

    assert done.returncode == 0, done.stderr
    assert numbers(done.stdout) == [*range(1, 25), *range(21, 31)]
    assert "hung at step 24, while waiting for a batch" in done.stderr


def test_restart_that_ignores_its_resume_point_is_stopped_before_it_saves():
    done = trainguard("run", "--", TRAINER, 50, "segfault@25", "forget@0")

    assert done.returncode != 0
    assert status()["attempts"][1]["resume"] == "failed"
    assert Path("state.bin").read_text() == "step 20"


@either_way
def test_threads_may_report_and_save_at_once(prefix):
    done = run(*prefix, TRAINER, "threads")

    assert (done.returncode, done.stderr) == (0, "")
    assert [Path(f"{name}.bin").read_text() for name in "abcd"] == ["step 20000"] * 4
    if prefix:
        assert (endings(), status()["attempts"][0]["last_step"]) == (["finished"], 20000)


@either_way
def test_failed_saves_say_why_and_keep_the_old_file(prefix):
    done = run(*prefix, TRAINER, "mistakes")

    assert done.returncode == 0, done.stderr
    unwritten, no_folder, *no_files = done.stdout.splitlines()
    assert "state.bin': nothing was written" in unwritten
    assert no_folder.startswith("cannot save 'missing/state.bin'")
    assert [line.endswith("not the path of a file") for line in no_files] == [True] * 3
    assert Path("state.bin").read_text() == "step 1"
    assert not staging_folders()


def test_supervisor_that_has_gone_costs_one_warning():
    done = run(TRAINER, 20, env={**os.environ, "TRAINGUARD_CHANNEL": "gone"})

    assert done.returncode == 0
    assert done.stderr.count("cannot watch") == 1
    assert Path("state.bin").read_text() == "step 20"


SMALLEST = """
#include <trainguard.h>
int main(void) {
    tg_train_step(7);
    return tg_train_resume_point() != 0;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(smallest C)
find_package(trainguard 0.1 REQUIRED)
add_executable(a.out smallest.c)
target_link_libraries(a.out PRIVATE trainguard::trainguard)
"""
STRICT = "-Wall -Wextra -pedantic -Werror"


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize(
    "line",
    [
        f"cc -std=c99 {STRICT} smallest.c $(trainguard flags)",
        f"c++ -std=c++11 {STRICT} -x c++ smallest.c $(trainguard flags)",
        "cc smallest.c $(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs trainguard)",
        "cmake -GNinja . && ninja",
    ],
    ids=["c", "c++", "pkg-config", "cmake"],
)
def test_one_line_builds_against_an_installation_that_was_moved(line, tmp_path, monkeypatch):
    if "pkg-config" in line and not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix", check=True)
    prefix = (tmp_path / "prefix").rename(tmp_path / "moved")
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    Path("smallest.c").write_text(SMALLEST)
    Path("CMakeLists.txt").write_text(PROJECT)

    built = run("sh", "-c", line)

    assert built.returncode == 0, built.stdout + built.stderr
    assert str(prefix) in run("ldd", "a.out").stdout
    assert run("./a.out").returncode == 0
    assert run("trainguard", "run", "--", "./a.out").returncode == 0
    assert status()["attempts"][0]["last_step"] == 7
