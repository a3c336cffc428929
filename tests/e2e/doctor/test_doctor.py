"""The doctor's tests of this machine's real CPU and RAM, healthy and with faults injected."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import PROGRAM, trainguard, wait_until
from support.doctor import FIRST_CPU, Checkup, doctor, fake_gpu

pytestmark = pytest.mark.windows

ONE_CORE = ("--cpus", FIRST_CPU)


@pytest.fixture(scope="module")
def several_cores():
    result = trainguard("doctor", "cpu", "--json", "--seconds", 0.01)
    return not Checkup(result.returncode, result.stdout)["cores"]["summary"].startswith("1 of")


def assert_blames_the_core(checkup, several_cores):
    (failed,) = checkup.failed
    assert checkup.code == 1 and checkup.json["result"] == "failed"
    assert "a fault was injected" in failed["evidence"][0]
    if several_cores:
        assert (failed["part"], failed["name"]) == ("cpu", "core") and FIRST_CPU in failed["cpus"]
    else:
        assert failed["cpus"] == []
    return "\n".join(failed["evidence"])


def test_a_pass_says_what_was_tested_for_how_long_and_that_it_proves_no_health():
    result = trainguard("doctor", "cpu", "--seconds", 0.1, *ONE_CORE)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(
        r"passed +cores +1 of \d+ cores?, one at a time, for [\d.]+ s of CPU time", result.stdout
    )
    assert "A pass does not prove health" in result.stdout


@pytest.mark.parametrize("workload", ["decompression", "branches", "hashing", "vectors"])
def test_one_flipped_bit_in_any_workload_fails_the_core_that_it_happened_on(workload, several_cores):
    checkup = doctor("cpu", *ONE_CORE, fault=f"{workload}@{FIRST_CPU}")
    assert f"{workload} gave" in assert_blames_the_core(checkup, several_cores)


def test_a_crash_on_a_core_is_a_result(several_cores):
    checkup = doctor("cpu", *ONE_CORE, fault=f"cpu-crash@{FIRST_CPU}")
    assert "crashed with" in assert_blames_the_core(checkup, several_cores)


@pytest.mark.slow
@pytest.mark.wine
def test_a_hang_on_a_core_is_a_result(several_cores):
    checkup = doctor("cpu", *ONE_CORE, fault=f"cpu-hang@{FIRST_CPU}")
    assert "hung" in assert_blames_the_core(checkup, several_cores)


def test_errors_on_every_core_accuse_none_of_them():
    (failed,) = doctor("cpu", *ONE_CORE, fault="hashing").failed
    assert failed["cpus"] == [] and "none passed" in failed["summary"]


def test_a_stuck_bit_is_the_rams(several_cores):
    checkup = doctor("ram", fault="ram-cell")
    (failed,) = checkup.failed
    assert checkup.code == 1 and (failed["part"], failed["cpus"]) == ("ram", [])
    assert ("errors follow an address" in failed["summary"]) == several_cores


def test_memory_errors_that_follow_a_core_are_the_cores(several_cores):
    assert "wrote" in assert_blames_the_core(doctor("ram", fault=f"ram-core@{FIRST_CPU}"), several_cores)


def test_memory_errors_anywhere_from_any_core_fail_and_accuse_no_core():
    (failed,) = doctor("ram", fault="ram-core").failed
    assert (failed["part"], failed["cpus"]) == ("ram", []) and "neither" in failed["summary"]


@pytest.mark.parametrize(
    ("fault", "words"), [("ram-crash", "crashed"), pytest.param("ram-hang", "hung", marks=pytest.mark.slow)]
)
def test_a_crash_or_a_hang_of_the_ram_test_is_a_result(fault, words):
    (failed,) = doctor("ram", fault=fault).failed
    assert failed["part"] == "ram" and words in failed["summary"]


@pytest.mark.slow
def test_a_hundred_short_runs_on_a_healthy_machine_raise_no_alarm():
    gpu = fake_gpu()
    for _ in range(100):
        checkup = doctor("cpu", "ram", "gpu", *ONE_CORE, env=gpu, seconds=0.01, megabytes=10)
        assert checkup.code == 0, checkup
        assert set(checkup.results("cores", "patterns", "transfers", "memory", "arithmetic")) == {"passed"}
        assert checkup["patterns"]["bytes"] == 8 << 20


def children_of(parent):
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (folder / "stat").read_text().rpartition(")")[2].split()[1] == str(parent)
            if is_ours and b"--doctor-child" in (folder / "cmdline").read_bytes():
                found.add(int(folder.name))
        except OSError:
            pass
    return found


def next_child(parent, but=()):
    """Once it has blocked signals, after which it renames itself."""
    wait_until(lambda: children_of(parent) - set(but))
    (child,) = children_of(parent) - set(but)
    wait_until(lambda: Path(f"/proc/{child}/comm").read_text() == "tg-helper\n")
    return child


@pytest.mark.slow
@pytest.mark.posix
def test_a_child_that_is_stopped_or_signalled_from_outside_is_no_failing_core(start):
    process = start("doctor", "cpu", "--json", "--seconds", 2000, *ONE_CORE)
    first = next_child(process.pid)
    os.kill(first, signal.SIGSEGV)
    os.kill(first, signal.SIGSTOP)
    time.sleep(2.5)  # longer than a hang may last
    assert children_of(process.pid) == {first}
    os.kill(first, signal.SIGKILL)
    os.kill(next_child(process.pid, but=[first]), signal.SIGKILL)
    output = process.communicate(timeout=120)[0]
    checkup = Checkup(process.returncode, output)
    assert (checkup.code, checkup.failed, checkup["cores"]["result"]) == (2, [], "not-run")
    assert "ended from outside" in checkup["cores"]["summary"]


@pytest.mark.posix
def test_a_stop_signal_ends_the_child_and_what_was_cut_short_has_not_passed(start):
    process = start("doctor", "cpu", "ram", "--json", "--seconds", 2000)
    child = next_child(process.pid)
    process.terminate()
    result = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, result["result"]) == (128 + signal.SIGTERM, "not-run")
    assert not any(check["result"] == "passed" and check["seconds"] for check in result["checks"])
    assert not Path(f"/proc/{child}").exists()


def ram_test_on(meminfo, group=None):
    """With files of ours in place of /proc/meminfo and the cgroups. Sizes are in MiB."""
    Path("meminfo").write_text("".join(f"{name}: {size * 1024} kB\n" for name, size in meminfo.items()))
    Path("groups").mkdir()
    for name, size in {"memory.stat": 0, **(group or {})}.items():
        Path("groups", name).write_text(f"{size << 20}\n")
    mounts = "mount --bind meminfo /proc/meminfo && mount --bind groups /sys/fs/cgroup"
    inside = ["unshare", "-rm", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*inside, "true"], capture_output=True, check=False).returncode
    ):
        pytest.skip("needs user namespaces")
    if group and "0::" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("needs cgroup v2")
    command = [*inside, PROGRAM, "doctor", "ram", "--json", "--seconds", "0.3"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    (check,) = [check for check in json.loads(result.stdout)["checks"] if check["name"] == "patterns"]
    return result.returncode, check


ROOMY = {"MemTotal": 2048, "MemFree": 2000, "MemAvailable": 2000, "Inactive(file)": 0, "SwapTotal": 0}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("meminfo", "group"),
    [
        ({"MemAvailable": 256 + 8}, None),
        ({"SwapTotal": 4096, "MemFree": 256, "Inactive(file)": 16}, None),
        ({}, {"memory.max": 1024, "memory.current": 1024 - 256 - 8}),
        ({}, {"memory.max": 2000, "memory.high": 256 + 8, "memory.current": 0}),
    ],
    ids=["available", "before-swap", "group-limit", "group-high"],
)
def test_the_ram_test_takes_only_what_is_free_beyond_a_reserve(meminfo, group):
    code, check = ram_test_on({**ROOMY, **meminfo}, group)
    assert (code, check["result"], check["bytes"]) == (0, "passed", 8 << 20)


@pytest.mark.posix
def test_with_no_ram_to_spare_the_test_has_not_passed():
    code, check = ram_test_on({**ROOMY, "MemAvailable": 200})
    assert (code, check["result"], check["bytes"]) == (2, "not-run", 0)


@pytest.mark.posix
def test_uncorrected_ecc_errors_are_a_warning_which_can_be_made_to_fail():
    controller = Path("sys/devices/system/edac/mc/mc0")
    controller.mkdir(parents=True)
    (controller / "ce_count").write_text("12\n")
    (controller / "ue_count").write_text("1\n")
    env = {"TRAINGUARD_SYSFS": "sys"}
    checkup = doctor("ram", env=env)
    assert (checkup.code, checkup["ecc"]["result"]) == (0, "warning")
    assert "1 uncorrected and 12 corrected" in checkup["ecc"]["summary"]
    assert doctor("ram", "--fail-on-warning", env=env).code == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["disk"], "there is no part 'disk'"),
        (["--cpus", "3-x"], "takes a list such as"),
        (["--cpus", "1023"], "no CPU 1023"),
        (["--deep", "--seconds", "5"], "give one"),
        (["--memory-mb", "1"], "from 10"),
    ],
)
def test_a_wrong_command_line_names_the_cause(arguments, words):
    result = trainguard("doctor", *arguments)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr
