"""The examples under a real Slurm of one node, which has a network and process numbers of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from support import (
    EXAMPLES,
    JOBS,
    PROGRAM,
    final_weights,
    first_steps,
    journal,
    status,
    trainguard,
    wait_until,
)
from support.namespaces import first_process, unshare

pytestmark = [pytest.mark.posix, pytest.mark.slow]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge,cred_expire=3600
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
KillWait=120
UnkillableStepTimeout=300
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=usual Nodes=ALL Default=YES State=UP GraceTime=600
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""
# Without the second address, Slurm's getaddrinfo finds none. The namespace ends with its input, so also when
# pytest is killed.
BOOT = """
set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile key
munged -F -f --key-file="$PWD/key" --socket="$PWD/munge" --pid-file="$PWD/pid" --seed-file="$PWD/seed" &
until munge --no-input --socket="$PWD/munge" >/dev/null 2>&1; do sleep 0.2; done
slurmctld -D &
slurmd -D &
touch booted
cat
exit
"""


class Cluster:
    def __init__(self, pid, environment):
        self.pid, self.environment = pid, environment

    def call(self, *words, folder=".", check=True):
        inside = ["nsenter", f"--target={self.pid}", "--net", "--pid", "--mount", "--uts"]
        command = [*inside, f"--wd={Path(folder).resolve()}", *map(str, words)]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def submit(self, folder, example, job, *options, ours=""):
        """Runs the example as it is, but for its GPUs. `options` are sbatch's, and `ours` trainguard's."""
        Path(folder).mkdir()
        lines = (EXAMPLES / "slurm" / example).read_text().splitlines(keepends=True)
        script = "".join(line for line in lines if "--gpus" not in line)
        script = script.replace("trainguard run", f"trainguard run --standby=off {ours}")
        Path(folder, example).write_text(script.replace("--nproc-per-node auto", "--nproc-per-node 1"))
        Path(folder, "train.py").write_text(job)
        return self.call("sbatch", "--parsable", "--output=log", *options, example, folder=folder)

    def show(self, job, field):
        return self.call("scontrol", "show", "job", job).split(f" {field}=")[1].split()[0]

    def wait_for(self, job, wanted):
        for _ in range(600):
            state = self.show(job, "JobState")
            if state == wanted or state not in ("PENDING", "RUNNING", "SIGNALING", "COMPLETING"):
                break
            time.sleep(0.5)
        assert state == wanted, [path.read_text() for path in Path().glob("*/log")]

    def start_again(self, job):
        """Slurm would wait for `cred_expire`. The new start's credential must be of a later second."""
        self.wait_for(job, "PENDING")
        time.sleep(2)
        self.call("scontrol", "update", f"JobId={job}", "TimeLimit=240", "StartTime=now")


@pytest.fixture
def slurm():
    path = [str(Path(PROGRAM).parent), str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]
    path = os.pathsep.join(path)
    for name in "slurmctld", "slurmd", "sbatch", "munged", "ip":
        if not shutil.which(name, path=path):
            pytest.skip(f"needs {name}: scripts/require.sh slurm")
    prefix = unshare("--net", "--uts")
    with tempfile.TemporaryDirectory() as home, open("slurm.log", "w") as log:  # a socket's path is short
        Path(home, "slurm.conf").write_text(CONFIGURATION.format(home=home))
        environment = {**os.environ, "PATH": path, "SLURM_CONF": f"{home}/slurm.conf"}
        process = subprocess.Popen(
            [*prefix, "sh", "-c", BOOT],
            cwd=home,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
        try:
            wait_until(lambda: Path(home, "booted").exists() or process.poll() is not None)
            assert process.poll() is None, Path("slurm.log").read_text()
            cluster = Cluster(first_process(process), environment)
            wait_until(lambda: cluster.call("sinfo", "-h", "-p", "usual", "-o", "%T", check=False) == "idle")
            yield cluster
            process.communicate(timeout=120)
        finally:
            process.kill()
            process.wait()


STEPS_SLOWLY = f"""
import os, runpy, sys
os.environ["TRAINGUARD_TEST_STEP"] = "time.sleep(0.2 * (attempt == 1))"
sys.argv[1:] = ["3000"]
runpy.run_path({str(JOBS / "snapshot_bytes.py")!r})
"""


def has_stepped(folder):
    return Path(folder, "steps.log").exists() and Path(folder, "steps.log").read_text().count("\n") > 2


def only_run(folder):
    (run,) = Path(folder).glob(".trainguard/slurm-test-*")
    return status(run)


def test_the_time_limit_requeues_a_job_that_then_resumes_and_scancel_ends_one_for_good(slurm):
    only_on_notice = "--snapshot-every=100000"
    limited = slurm.submit(
        "limited", "one-node.sbatch", (JOBS / "queued.py").read_text(), ours=only_on_notice
    )
    one_task = ["--nodes=1", "--ntasks-per-node=1", "--time=30"]
    cancelled = slurm.submit("cancelled", "task-per-gpu.sbatch", STEPS_SLOWLY, *one_task)
    wait_until(lambda: has_stepped("limited") and has_stepped("cancelled"), 300)
    step_before_warning = Path("limited/steps.log").read_text().count("\n")
    # The warning is now due, and Slurm looks at limits every 30 s.
    slurm.call("scontrol", "update", f"JobId={limited}", "EndTime=now+300")

    slurm.call("scancel", cancelled)
    slurm.wait_for(cancelled, "CANCELLED")
    assert slurm.show(cancelled, "Restarts") == "0"
    notices = journal("notice", only_run("cancelled")["folder"])  # srun may be yet to write the log
    assert f"job {cancelled} is not requeued: it was cancelled" in str(notices)
    assert only_run("cancelled")["attempts"][0]["saved_step"] >= 3

    undisturbed = trainguard("run", "--standby=off", "--", sys.executable, JOBS / "queued.py")
    slurm.start_again(limited)
    slurm.wait_for(limited, "COMPLETED")
    (requeue,) = only_run("limited")["slurm"]["requeues"]
    assert (requeue["cause"], requeue["by"], slurm.show(limited, "Restarts")) == (
        "time-limit",
        "trainguard",
        "1",
    )
    assert first_steps("limited") == [1, requeue["saved_step"] + 1]
    assert requeue["saved_step"] >= step_before_warning
    assert final_weights(Path("limited/log").read_text()) == final_weights(undisturbed.stdout)


@pytest.mark.thorough
def test_jobs_chained_to_a_requeued_one_wait_for_it_and_leave_its_run_alone(slurm):
    first = slurm.submit("job", "one-node.sbatch", STEPS_SLOWLY, "--signal=B:TERM@300", ours="--dir run")
    chained = [
        slurm.call("sbatch", "--parsable", "--output=later", link, "one-node.sbatch", folder="job")
        for link in (f"--dependency=afterany:{first}", "--dependency=singleton")
    ]
    wait_until(lambda: has_stepped("job"))
    slurm.call("scontrol", "update", f"JobId={first}", "EndTime=now+300")
    slurm.start_again(first)
    for job in chained:
        slurm.wait_for(job, "FAILED")
    assert "has finished" in Path("job/later").read_text()
    run = status("job/run")
    assert (run["state"], run["slurm"]["job"], len(run["attempts"])) == ("finished", first, 2)


@pytest.mark.thorough
@pytest.mark.parametrize("example", ["one-node.sbatch", "task-per-gpu.sbatch"])
def test_a_preempted_job_is_requeued_once_and_resumes(slurm, example):
    """The grace's SIGTERM reaches only srun's tasks. A batch script hears once Slurm has requeued it."""
    by_srun = example != "one-node.sbatch"
    slurm.call("scontrol", "update", "PartitionName=usual", f"GraceTime={600 if by_srun else 0}")
    job = slurm.submit("job", example, STEPS_SLOWLY, "--nodes=1", "--ntasks-per-node=1")
    wait_until(lambda: has_stepped("job"))
    slurm.call("sbatch", "--partition=urgent", "--cpus-per-task=4", "--wrap=true")
    slurm.start_again(job)
    slurm.wait_for(job, "COMPLETED")
    (requeue,) = only_run("job")["slurm"]["requeues"]
    assert (requeue["cause"], requeue["by"]) == (
        ("preemption", "trainguard") if by_srun else ("unknown", "other")
    )
    assert (slurm.show(job, "Restarts"), first_steps("job")) == ("1", [1, requeue["saved_step"] + 1])


@pytest.mark.thorough
@pytest.mark.parametrize("example", ["several-nodes.sbatch", "task-per-gpu.sbatch"])
def test_two_tasks_are_requeued_once_and_resume_together(slurm, example):
    job = f"""if True:
        import os, runpy, sys
        if "RANK" not in os.environ:  # as Lightning does
            os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE="2")
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29400")
        pause = "1" if os.environ["TRAINGUARD_ATTEMPT"] == "1" else "0"
        sys.argv[1:1] = ["out", "--steps", "300", "--pause", pause]
        runpy.run_path({str(JOBS / "ranked.py")!r}, run_name="__main__")
    """
    options = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1"]
    number = slurm.submit("job", example, job, *options, ours="--resume-with '--resume {checkpoint}'")
    wait_until(Path("job/out/last.pt").exists, 300)
    slurm.call("scontrol", "update", f"JobId={number}", "EndTime=now+300")
    slurm.start_again(number)
    slurm.wait_for(number, "COMPLETED")
    run = only_run("job")
    (requeue,) = run["slurm"]["requeues"]
    assert (slurm.show(number, "Restarts"), len(run["nodes"]), requeue["by"]) == ("1", 2, "trainguard")
    for rank in 0, 1:
        assert first_steps(f"job/out/rank-{rank}") == [1, requeue["saved_step"] + 1]
