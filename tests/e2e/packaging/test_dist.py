"""What `make dist` gives runs on the oldest glibc that it claims, wherever it is put."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support import ROOT, call

pytestmark = [
    pytest.mark.slow,
    pytest.mark.thorough,
    pytest.mark.xdist_group("dist"),
    pytest.mark.unsanitized,
]

TOOLCHAIN = ROOT / "build" / "toolchain"
COMPILER = TOOLCHAIN / "bin" / "x86_64-conda-linux-gnu-gcc"
SYSROOT = TOOLCHAIN / "x86_64-conda-linux-gnu" / "sysroot"

# Crashes once, after it has saved step 2.
TRAINER = """
#include <stdio.h>
#include <stdlib.h>
#include <trainguard.h>
int main(void) {
    int resumed = tg_train_resume_point() != NULL;
    for (int step = resumed ? 3 : 1; step <= 4; step++) {
        tg_train_step(step);
        printf("%d\\n", step);
        fflush(stdout);
        if (step == 2) {
            tg_train_save *save = tg_train_save_begin("last.bin");
            FILE *file = fopen(tg_train_save_path(save), "w");
            fputs("step 2", file);
            fclose(file);
            tg_train_save_commit(save);
            abort();
        }
    }
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(trainer C)
find_package(trainguard 0.1 REQUIRED)
add_executable(a.out trainer.c)
target_link_libraries(a.out PRIVATE trainguard::trainguard)
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    if platform.machine() != "x86_64" or not (shutil.which("micromamba") or COMPILER.exists()):
        pytest.skip("needs x86_64, and micromamba for the compiler")
    if not importlib.util.find_spec("auditwheel"):
        pytest.skip("needs requirements/dist.txt")
    folder = tmp_path_factory.mktemp("dist")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    call(ROOT / "scripts" / "dist.sh", folder, env={"PATH": path}, timeout=1800)
    return folder


@pytest.fixture
def prefix(dist, tmp_path):
    call("tar", "xf", *dist.glob("*-linux-x86_64.tar.gz"))
    return (tmp_path / "trainguard").rename(tmp_path / "moved")


def test_wheel_is_manylinux2014_and_the_tarball_holds_no_trace_of_the_build(dist, prefix):
    (wheel,) = dist.glob("*.whl")
    assert "manylinux2014_x86_64" in wheel.name
    assert (prefix / "share/doc/trainguard/NOTICE").exists()
    assert (prefix / "share/man/man1/trainguard.1").exists()
    for binary in (prefix / "bin/trainguard", *prefix.glob("lib/trainguard/*.so")):
        dynamic = call("readelf", "--dynamic", binary).stdout
        assert "NEEDED" in dynamic
        assert "RPATH" not in dynamic and "RUNPATH" not in dynamic


@pytest.mark.parametrize(
    "line",
    ["$CC trainer.c $(pkg-config --cflags --libs trainguard)", "cmake -GNinja . && ninja"],
    ids=["pkg-config", "cmake"],
)
def test_trainer_links_to_the_moved_tarball_and_resumes_with_only_glibc_2_17(line, prefix, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a user namespace")
    Path("trainer.c").write_text(TRAINER)
    Path("CMakeLists.txt").write_text(PROJECT)
    places = {"CMAKE_PREFIX_PATH": str(prefix), "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    call("sh", "-c", line, env={"CC": str(COMPILER), **places})

    root = tmp_path / "root"
    shutil.copytree(SYSROOT / "lib64", root / "lib64", symlinks=True, ignore=shutil.ignore_patterns("*.a"))
    assert (root / "lib64/libc-2.17.so").exists()
    shutil.copytree(prefix, root / prefix.relative_to("/"))
    shutil.copy("a.out", root)
    enter = """
        mkdir root/proc root/dev && mount --rbind /proc root/proc && mount --rbind /dev root/dev &&
        exec unshare --root root "$@"
    """
    job = [prefix / "bin/trainguard", "run", "--", "/a.out"]
    done = call("unshare", "-rm", "sh", "-c", enter, "sh", *job)

    assert done.stdout.split() == ["1", "2", "3", "4"]
    assert "SIGABRT" in done.stderr


def test_source_archive_builds(dist):
    (archive,) = dist.glob("trainguard-*[0-9].[0-9].tar.gz")
    with tarfile.open(archive) as tar:
        assert not [name for name in tar.getnames() if name.split("/")[1] in ("build", "dist")]

    call(sys.executable, "-m", "pip", "install", "--prefix", "prefix", archive, timeout=1800)

    (program,) = Path("prefix").rglob("bin/trainguard")
    assert "cannot watch" not in call(program, "run", "--", sys.executable, "-c", "pass").stderr
