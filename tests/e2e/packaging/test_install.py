"""Each way of installing gives a program that finds its layer, and a failed set-up says what to do."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support import BUILD, ROOT, call

# In one worker, so that the wheel is built once.
pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.unsanitized]

# Prints the folder of the layer, which must have been loaded before the script began.
JOB = "import os, sys; print(os.path.dirname(sys.modules['trainguard'].__file__))"


def run(*command, env=None, check=True):
    downloads = os.environ.get("TG_DOWNLOADS", str(BUILD / "downloads"))
    return call(*command, env={"TG_DOWNLOADS": downloads, **(env or {})}, check=check, timeout=None)


def pip(*arguments, python=sys.executable, env=None):
    return run(sys.executable, "-m", "pip", "--python", python, *arguments, env=env)


def make_venv(folder, *options):
    run(sys.executable, "-m", "venv", "--without-pip", *options, folder)
    return folder / "bin" / "python"


def assert_supervises_from(prefix, program=None, python=sys.executable):
    done = run(program or prefix / "bin" / "trainguard", "run", "--", python, "-c", JOB)
    assert Path(done.stdout.strip()).resolve() == prefix.resolve() / "lib" / "trainguard" / "trainguard"
    assert "cannot watch" not in done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by pip from a git URL, of the files that a commit would hold."""
    folder = tmp_path_factory.mktemp("wheel")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    git = ["git", f"--git-dir={folder / 'trainguard.git'}", f"--work-tree={ROOT}"]
    run("git", "init", "--bare", folder / "trainguard.git")
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "test")
    unoptimised = "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"  # which builds much sooner
    pip("wheel", unoptimised, "--wheel-dir", folder, f"git+{(folder / 'trainguard.git').as_uri()}")
    (path,) = folder.glob("*.whl")
    return path


@pytest.mark.slow
def test_wheel_suits_any_python_and_holds_only_our_files(wheel):
    assert "-py3-none-linux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = [Path(name).name for name in archive.namelist() if not name.endswith((".py", "/"))]
    assert sorted(names) == [
        "LICENSE",
        "METADATA",
        "NOTICE",
        "RECORD",
        "WHEEL",
        "_trainguard",
        "libtrainguard.so",
        "libtrainguard_cuda.so",
        "libtrainguard_exec.so",
        "py.typed",
        "trainguard",
        "trainguard-config-version.cmake",
        "trainguard-config.cmake",
        "trainguard.1",
        "trainguard.bash",
        "trainguard.fish",
        "trainguard.h",
        "trainguard.pc",
    ]


@pytest.mark.slow
def test_wheel_in_a_venv_works_alone_and_leaves_nothing_behind(wheel, tmp_path):
    prefix = tmp_path / "my venv"
    python = make_venv(prefix)
    pip("install", "--no-index", wheel, python=python)

    assert list((prefix / "lib" / "trainguard").rglob("_bootstrap.*.pyc"))
    assert_supervises_from(prefix, python=python)
    assert "site-packages" in run(python, "-c", "import trainguard; print(trainguard.__file__)").stdout
    assert (prefix / "include" / "trainguard.h").exists()
    libraries = run("ldd", prefix / "bin" / "trainguard", prefix / "lib/trainguard/libtrainguard.so").stdout
    assert not [
        name for name in ("libuv", "libjansson", "libdeflate", "libpcre2", "libdw") if name in libraries
    ]

    pip("uninstall", "--yes", "trainguard", python=python)
    assert not list(prefix.rglob("*trainguard*"))


@pytest.mark.slow
def test_link_to_the_program_supervises_another_environment(wheel, tmp_path):
    """As pipx and `uv tool` install it."""
    pip("install", "--no-index", wheel, python=make_venv(tmp_path / "tool"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "trainguard").symlink_to(tmp_path / "tool" / "bin" / "trainguard")
    job_python = make_venv(tmp_path / "job")
    assert_supervises_from(tmp_path / "tool", tmp_path / "bin" / "trainguard", job_python)


@pytest.mark.slow
def test_wheel_installs_for_one_user(wheel, tmp_path):
    python = make_venv(tmp_path / "system", "--system-site-packages")
    pip(
        "install",
        "--no-index",
        "--user",
        wheel,
        python=python,
        env={"PYTHONUSERBASE": str(tmp_path / "home")},
    )
    assert_supervises_from(tmp_path / "home")


def test_cmake_install_can_be_staged_and_moved(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", "/opt/tg", env={"DESTDIR": str(tmp_path / "stage")})
    prefix = (tmp_path / "stage" / "opt" / "tg").rename(tmp_path / "elsewhere")
    assert list(prefix.rglob("_bootstrap.*.pyc"))
    assert_supervises_from(prefix)


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize(("tool", "verb"), [("pipx", ["install"]), ("uv", ["tool", "install"])])
def test_pipx_and_uv_give_a_whole_install(tool, verb, wheel, tmp_path):
    pip("install", tool, python=make_venv(tmp_path / "manager"))
    places = {
        **dict.fromkeys(["PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"], str(tmp_path / "bin")),
        **dict.fromkeys(["PIPX_HOME", "PIPX_MAN_DIR", "XDG_DATA_HOME"], str(tmp_path / "home")),
        "UV_CACHE_DIR": str(tmp_path / "cache"),
        "UV_TOOL_DIR": str(tmp_path / "home/venvs"),
    }
    run(tmp_path / "manager/bin" / tool, *verb, "--python", sys.executable, wheel, env=places)
    job_python = make_venv(tmp_path / "job")
    assert_supervises_from(tmp_path / "home/venvs/trainguard", tmp_path / "bin/trainguard", job_python)


def test_a_compiler_without_atomics_is_named_before_anything_is_downloaded(tmp_path):
    """Visual Studio before 17.5 has a header that only says so."""
    (tmp_path / "stdatomic.h").write_text("#error <stdatomic.h> is not yet supported when compiling as C\n")
    done = run(
        "cmake",
        "-GNinja",
        "-S",
        ROOT,
        "-B",
        "build",
        "-DTG_BUNDLE=ON",
        f"-DCMAKE_C_FLAGS=-I{tmp_path}",
        check=False,
    )
    assert (done.returncode, "from source" in done.stdout) == (1, False)
    assert "Visual Studio 2022 17.5" in " ".join(done.stderr.split())


def configure_from_mirrors(folder):
    return run(
        *("cmake", "-GNinja", "-S", ROOT, "-B", folder / "build", "-DTG_BUNDLE=ON"),
        f"-DTG_DOWNLOADS={folder / 'downloads'}",
        f"-DTG_DEBIAN_MIRROR={(folder / 'debian').as_uri()}",
        f"-DTG_GITHUB_MIRROR={(folder / 'github').as_uri()}",
        check=False,
    )


def test_source_with_the_wrong_hash_is_refused_and_the_packages_are_named(tmp_path):
    tampered = tmp_path / "debian/pool/main/libu/libuv1/libuv1_1.50.0.orig.tar.gz"
    tampered.parent.mkdir(parents=True)
    tampered.write_text("something else")

    done = configure_from_mirrors(tmp_path)

    assert done.returncode != 0
    assert "not the pinned one" in done.stderr
    assert run(ROOT / "scripts/require.sh", "--command", "libraries").stdout.strip() in done.stderr
    assert not list((tmp_path / "downloads").iterdir())


@pytest.mark.slow
@pytest.mark.usefixtures("wheel")  # which downloads the sources
def test_source_comes_from_the_second_address_when_the_first_fails(tmp_path):
    shutil.copytree(os.environ.get("TG_DOWNLOADS", BUILD / "downloads"), tmp_path / "downloads")
    second = tmp_path / "github/akheron/jansson/archive/v2.14.tar.gz"
    second.parent.mkdir(parents=True)
    (tmp_path / "downloads/jansson-2.14.tar.gz").rename(second)

    done = configure_from_mirrors(tmp_path)

    assert done.returncode == 0, done.stderr
    assert (tmp_path / "downloads/jansson-2.14.tar.gz").read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    ("manager", "command"),
    [
        ("apt-get", "sudo apt-get install -y --no-install-recommends cmake ninja-build\n"),
        ("dnf", "sudo dnf install -y cmake ninja-build\n"),
        ("pacman", "sudo pacman -S --needed --noconfirm cmake ninja\n"),
    ],
    ids=["apt", "dnf", "pacman"],
)
def test_missing_tools_get_the_command_that_installs_them(tmp_path, manager, command):
    for tool in ("awk", "tr", "make"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / manager).touch(0o755)

    done = run(
        ROOT / "scripts/require.sh", "make", "cmake", "ninja", env={"PATH": str(tmp_path)}, check=False
    )

    assert done.returncode == 1
    assert command in done.stderr
