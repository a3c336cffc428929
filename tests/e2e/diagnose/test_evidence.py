"""What the supervisor reads of the machine while a job runs, and what that does to the verdict."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import BUILD, ROOT, SAVE_WITHOUT_MEMORY
from support.evidence import attempt

KILL = "import os; os.kill(os.getpid(), 9)\n"
# Long enough for a sample, on a busy machine too.
LINGER = "import time; time.sleep(2.5)\n"
CUDNN_ERROR = "raise RuntimeError('cuDNN error: CUDNN_STATUS_INTERNAL_ERROR')\n"
LAUNCH_FAILURE = "raise RuntimeError('CUDA error: unspecified launch failure')\n"


def with_mounts(commands):
    """A command that runs its arguments after these, which no other process sees."""
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    probe = [*unshare, "mount -t tmpfs tmpfs /dev/shm"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    return [*unshare, commands + '\nexec "$@"', "sh"]


@pytest.mark.slow
@pytest.mark.posix
def test_a_memory_error_that_a_save_swallowed_is_the_cause():
    result = attempt(SAVE_WITHOUT_MEMORY)
    assert "closed file" in result.done.stderr
    assert (result.cause, result.confidence) == ("resource.host-memory", "likely")
    assert result.evidence.startswith("a save ran into a MemoryError")
    assert result.outcome["process_memory_limit"] > result.outcome["process_memory_used"] > 0


def cgroup(version):
    """A fixture with the kernel's files: a group of 1 GB that is full, and mostly not with cache."""
    folder, limit, usage, events, prefix = {
        1: ("/sys/fs/cgroup/memory", "limit_in_bytes", "usage_in_bytes", "oom_control", "total_"),
        2: ("/sys/fs/cgroup", "max", "current", "events", ""),
    }[version]
    listed = {1: "4:memory:/job/step", 2: "0::/job/step"}[version]
    mounts = f"""
mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir -p {folder}/job/step
echo {listed} > listed; mount --bind listed /proc/$$/cgroup
echo 1000000000 | tee {folder}/job/memory.{limit} > {folder}/job/memory.{usage}
printf 'anon 1\\n{prefix}inactive_file 15000000\\n{prefix}active_file 5000000\\n' > {folder}/job/memory.stat
printf 'oom 0\\noom_kill 3\\n' > {folder}/job/step/memory.{events}"""
    kill = f"with open('{folder}/job/step/memory.{events}', 'r+') as f: f.write('oom 1\\noom_kill 4\\n')\n"
    return with_mounts(mounts), kill


@pytest.mark.parametrize("version", [1, 2])
def test_a_kill_that_the_cgroup_counted_is_host_memory(version):
    inside, count_a_kill = cgroup(version)
    result = attempt(count_a_kill + KILL, inside=inside)
    assert (result.cause, result.confidence) == ("resource.host-memory", "certain")
    assert "OOM killer ended a process in the job's cgroup" in result.evidence
    assert "98% of the memory that the job's cgroup may have" in result.evidence


def test_an_oom_kill_of_another_process_does_not_explain_a_typo():
    inside, count_a_kill = cgroup(2)
    result = attempt(count_a_kill + "modle\n", inside=inside)
    assert (result.cause, result.outcome["oom_kills"]) == ("code.error", 1)


@pytest.mark.posix
def test_a_kill_with_memory_to_spare_came_from_outside():
    result = attempt(KILL, restarts=3)
    if not result.outcome["oom_counted"]:
        pytest.skip("this kernel does not count OOM kills")
    assert (result.cause, result.confidence) == ("external.signal", "likely")
    assert "no OOM kill" in result.evidence
    assert not Path(os.environ["TRAINGUARD_STATE"], "failures.jsonl").exists()


def test_a_full_dev_shm_is_seen_though_the_job_frees_it_by_dying():
    script = f"""
import mmap, tempfile
file = tempfile.TemporaryFile(dir="/dev/shm")
file.truncate(8 << 20)
memory = mmap.mmap(file.fileno(), 0)
memory[: 4 << 20] = bytes(4 << 20)
{LINGER}
memory[-1] = 1
"""
    result = attempt(script, inside=with_mounts("mount -t tmpfs -o size=4m tmpfs /dev/shm"))
    assert (result.cause, result.confidence) == ("resource.shared-memory", "likely")
    assert "100% of /dev/shm" in result.evidence


def test_a_full_disk_is_seen_behind_an_error_that_does_not_name_it():
    script = """
try:
    with open("filler", "wb") as file:
        file.write(bytes(2 << 20))
except OSError:
    pass
raise RuntimeError("basic_ios::clear: iostream error")
"""
    # The run's folder and the script stay outside the small disk, which covers only the working folder.
    moved = 'mkdir small; mount -t tmpfs -o size=1m tmpfs small; ln -s "$PWD"/tmp* small; cd small'
    result = attempt(script, inside=with_mounts(moved))
    assert (result.cause, result.confidence) == ("resource.disk", "likely")
    assert "100% of the working folder's disk" in result.evidence


@pytest.mark.posix
def test_a_full_descriptor_table_is_seen_behind_an_error_that_does_not_name_it():
    result = attempt(f"""
import os, resource, time, traceback
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
try:
    while True:
        os.dup(0)
except OSError:
    pass
{LINGER}
raise RuntimeError("Pin memory thread exited unexpectedly")
""")
    assert result.cause == "resource.file-handles"
    assert "(100 of 100)" in result.evidence


@pytest.mark.parametrize(("ending", "cause"), [(LAUNCH_FAILURE, "hardware.gpu"), ("modle", "code.error")])
def test_the_kernels_log_explains_only_what_it_could_have_caused(ending, cause):
    inside = with_mounts("echo '4,1,1,-;NVRM: Xid (PCI:0:1:0): 119' > log; mount --bind log /dev/kmsg")
    write = "with open('log', 'a') as log: log.write('4,2,9,-;NVRM: Xid (PCI:0:1:0): 48, pid=7\\n')\n"
    result = attempt(write + ending, inside=inside)
    assert result.cause == cause
    assert result.outcome["system_log"] == "NVRM: Xid (PCI:0:1:0): 48, pid=7\n"


TRAINING = """
import time, torch
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0)
def train(factors):
    for factor in factors:
        (weight * factor).sum().backward()
        optimizer.zero_grad()  # as a scaler skips a step that overflowed
        optimizer.step()
        time.sleep(0.02)
nan, inf = float("nan"), float("inf")
"""


@pytest.mark.slow
def test_a_loss_that_stays_nan_is_told_once_and_overflows_are_not():
    result = attempt(TRAINING + "train([1, nan, nan, inf] * 15 + [1] * 30 + [nan] * 80)")
    assert result.done.returncode == 0
    assert result.done.stderr.count("the loss has been NaN") == 1
    assert 90 < result.outcome["nan_step"] <= 120
    assert result.cause == "code.numerics"


@pytest.fixture
def nvml(monkeypatch):
    monkeypatch.setenv("TRAINGUARD_NVML", str(next((BUILD / "tests").glob("*fake_nvml.*"))))
    monkeypatch.setenv("FAKE_NVML", "gpu")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def run(before, later, ending):
        Path("gpu").write_text(before)
        return attempt(f"""
import os, pathlib, time
while not os.path.exists("sampled"):
    time.sleep(0.05)
time.sleep(0.3)
pathlib.Path("gpu").write_text("{later}")
{ending}""")

    return run


def test_a_cudnn_error_on_a_gpu_that_another_process_fills_is_gpu_memory(nvml):
    result = nvml("used=15800 pid=4242", "used=15800 pid=4242", CUDNN_ERROR)
    assert (result.cause, result.confidence) == ("resource.gpu-memory", "likely")
    assert "99% of the GPU's memory" in result.evidence
    assert "above all by process 4242" in result.evidence


@pytest.mark.parametrize(
    ("before", "later", "cause", "quote"),
    [
        ("ecc=2", "ecc=3", "hardware.gpu", "1 uncorrectable ECC error "),
        ("", "xid=119", "environment.driver", "Xid (GPU 0): 119"),
        ("", "lost=1", "hardware.gpu", "GPU is lost"),
        ("", "slowdown=0x40 celsius=93", "hardware.power", "93 C"),
    ],
)
def test_what_nvml_reports_explains_a_vague_cuda_error(nvml, before, later, cause, quote):
    result = nvml(before, later, LAUNCH_FAILURE)
    assert result.cause == cause
    assert quote in result.evidence


def test_old_errors_a_power_cap_and_unknown_readings_are_no_evidence(nvml):
    result = nvml("ecc=5", "ecc=5 slowdown=0x4 xid=45", CUDNN_ERROR)
    assert (result.cause, result.evidence.count("\n")) == ("library.cudnn", 0)
    assert (result.outcome["gpu"], result.outcome["gpu_memory_limit"]) == ("Fake GPU", 0)


@pytest.mark.parametrize("trouble", ["crash=1", "wedge=1"])
@pytest.mark.posix
def test_nvml_that_dies_or_blocks_does_not_hold_the_run_up(nvml, trouble):
    os.mkfifo("wedge")
    assert nvml("", trouble, "modle").cause == "code.error"


def remember_other_crashes():
    """The committed history, as if it were this machine's and recent."""
    lines = (ROOT / "tests" / "fixtures" / "failures-1.jsonl").read_text().splitlines()
    now = {"machine": socket.gethostname(), "time": int(time.time())}
    history = Path(os.environ["TRAINGUARD_STATE"], "failures.jsonl")
    history.write_text("".join(json.dumps({**json.loads(line), **now}) + "\n" for line in lines))
    return history


# A fault inside an installed library, with no frame of ctypes' own Python code.
SEGFAULT = "import ctypes; ctypes.CDLL(None).strlen(8)\n"


@pytest.mark.posix
def test_a_crash_after_others_of_unrelated_kinds_points_to_the_cpu():
    remember_other_crashes()
    result = attempt(SEGFAULT)
    assert result.cause == "hardware.cpu"
    assert "in an earlier failure: " in result.evidence


@pytest.mark.posix
def test_scripts_that_crash_on_purpose_are_never_blamed_on_hardware():
    for call in ["strlen(8)", "free(24)", "abort()", "atoi(8)", "strcmp(8, 16)", "strchr(8, 1)", "puts(8)"]:
        script = "\n" * len(call) + f"import ctypes; ctypes.CDLL(None).{call}\n"
        result = attempt(script)
        assert not result.cause.startswith("hardware.")
        assert "earlier failure" not in result.evidence


@pytest.mark.posix
def test_a_segfault_that_repeats_is_never_blamed_on_hardware():
    remember_other_crashes()
    result = attempt(SEGFAULT, restarts=1)
    assert not result.cause.startswith("hardware.")
    assert "at this very place before" in result.evidence


@pytest.mark.posix
def test_a_bad_address_given_to_ctypes_is_the_jobs_own_error():
    remember_other_crashes()
    assert attempt("import ctypes; ctypes.string_at(0)").cause == "code.error"


@pytest.mark.posix
def test_the_history_is_bounded_and_outlives_damage():
    history = remember_other_crashes()
    history.write_bytes(b'{"version": 2}\n\0\0{"vers\n' * 10_000 + history.read_bytes())
    assert attempt(SEGFAULT).cause == "hardware.cpu"
    assert history.stat().st_size < 192 * 1024
    assert "SIGSEGV" in json.loads(history.read_text().splitlines()[-1])["text"]
