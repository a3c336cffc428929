"""A real two-rank gloo job under torchrun, across two network namespaces that a veth pair joins."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import JOBS, PROGRAM, RESUME_WITH, final_weights, first_steps, status, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.posix, pytest.mark.xdist_group("nodes")]

HOSTS = {"alder": "10.77.0.1", "birch": "10.77.0.2"}
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 1)
JOB = (JOBS / "ranked.py", "out")


def inside(holder):
    return ["nsenter", "--preserve-credentials", "-U", "-n", "-u", "-t", str(holder.pid)]


@pytest.fixture
def machines():
    """For each of two machines, what to put before a command to run it there. They reach nothing else."""
    search = os.environ["PATH"] + ":/usr/sbin:/sbin"
    tools = [shutil.which(name, path=search) for name in ("ip", "unshare", "nsenter")]
    if not all(tools):
        pytest.skip("needs ip, unshare and nsenter")
    holders = []

    def hold(*prefix):
        command = [*prefix, "sh", "-c", "echo ready; exec cat"]
        holders.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return holders[-1].stdout.readline()

    try:
        if not hold("unshare", "-rnu") or not hold(*inside(holders[0]), "unshare", "-nu"):
            pytest.skip("user and network namespaces are not allowed here")
        pair = f"link add name alder type veth peer name birch netns {holders[1].pid}"
        if subprocess.run([*inside(holders[0]), tools[0], *pair.split()], check=False).returncode:
            pytest.skip("this kernel makes no veth pair")
        for holder, (host, address) in zip(holders, HOSTS.items()):
            subprocess.run([*inside(holder), "hostname", host], check=True)
            lines = f"address add {address}/24 dev {host}\nlink set dev {host} up\nlink set dev lo up\n"
            subprocess.run([*inside(holder), tools[0], "-batch", "-"], input=lines, text=True, check=True)
        yield [[*inside(holder), "env", f"GLOO_SOCKET_IFNAME={host}"] for holder, host in zip(holders, HOSTS)]
    finally:
        for holder in holders:
            holder.communicate()


@pytest.fixture
def launch(machines):
    started = []

    def launch(number, *arguments, **env):
        with open(f"said-{number}", "a") as log:
            command = [*machines[number], PROGRAM, *map(str, arguments)]
            started.append(subprocess.Popen(command, env={**os.environ, **env}, stdout=log, stderr=log))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    command = [sys.executable, *JOB, "--spawn", "2", "--fork"]
    env = {**os.environ, "PYTHONPATH": str(JOBS.parent.parent / "examples"), "GLOO_SOCKET_IFNAME": "lo"}
    folder = tmp_path_factory.mktemp("bare")
    return final_weights(subprocess.check_output(command, cwd=folder, env=env, text=True))


def said():
    return Path("said-0").read_text() + Path("said-1").read_text()


def static(number):
    return (*TORCHRUN, "--node-rank", number, "--master-addr", HOSTS["alder"], *JOB)


def c10d(number):
    meeting = ("--rdzv-backend", "c10d", "--rdzv-endpoint", HOSTS["alder"], "--rdzv-id", "job")
    own = ("--local-addr", list(HOSTS.values())[number], "--rdzv-conf", f"is_host={int(number == 0)}")
    return (*TORCHRUN, *meeting, *own, *JOB)


def accelerate(number):
    place = ("--num_machines", 2, "--num_processes", 2, "--machine_rank", number)
    meeting = ("--main_process_ip", HOSTS["alder"], "--main_process_port", 29500)
    return (sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", *place, *meeting, *JOB)


def run(command):
    return ("run", "--dir", "run", "--hang-after", 10, "--standby", "off", *RESUME_WITH, "--", *command)


def finish(nodes, undisturbed):
    assert [node.wait(600) for node in nodes] == [0, 0], said()
    assert final_weights(said()) == undisturbed
    return [(each["ended"], each["rank"], each["host"]) for each in status("run")["attempts"]]


def test_a_crash_and_a_hang_are_each_blamed_on_their_rank_and_the_weights_are_the_same(launch, undisturbed):
    faults = {"FAULTS_1": "segfault@15", "FAULTS_0": "deadlock@25"}
    nodes = [launch(number, *run(static(number)), **faults) for number in range(2)]
    blamed = [("crash", 1, "birch"), ("hang", 0, "alder"), ("finished", None, None)]
    assert finish(nodes, undisturbed) == blamed, said()
    assert first_steps("out/rank-0") == first_steps("out/rank-1") == [1, 11, 21]
    crash, hang, _ = status("run")["attempts"]
    assert (crash["node"], hang["node"]) == (1, 0)
    assert crash["fault"]
    assert not crash["exception"]
    assert [each["state"] for each in hang["ranks"]] == ["working", "waiting"]


@pytest.mark.thorough
def test_a_killed_node_rejoins_and_the_weights_are_the_same(launch, undisturbed):
    nodes = [launch(number, *run(static(number)), FAULTS_1="stop@35") for number in range(2)]
    wait_until(lambda: Path("out/rank-1/stop@35.struck").exists() or nodes[1].poll() is not None, 600)
    nodes[1].send_signal(signal.SIGKILL)
    nodes[1].wait()
    nodes[1] = launch(1, "resume", "run")
    assert finish(nodes, undisturbed) == [("interrupted", None, "birch"), ("finished", None, None)], said()
    assert first_steps("out/rank-0") == first_steps("out/rank-1") == [1, 31]
    assert status("run")["attempts"][0]["node_lost"]


@pytest.mark.thorough
def test_nodes_without_numbers_meet_through_c10d(launch, undisturbed):
    faults = {"FAULTS_0": "kill@15", "FAULTS_1": "deadlock@25"}
    nodes = [launch(number, *run(c10d(number)), **faults) for number in range(2)]
    blamed = [("crash", 0, "alder"), ("hang", 1, "birch"), ("finished", None, None)]
    assert finish(nodes, undisturbed) == blamed, said()
    assert first_steps("out/rank-0") == first_steps("out/rank-1") == [1, 11, 21]


@pytest.mark.thorough
def test_the_rank_that_a_collective_timed_out_on_is_blamed_under_accelerate(launch, undisturbed):
    pytest.importorskip("accelerate")
    commands = [("run", "--dir", "run", *RESUME_WITH, "--", *accelerate(number)) for number in range(2)]
    nodes = [launch(number, *commands[number], "--timeout", 5, FAULTS_1="deadlock@15") for number in range(2)]
    assert finish(nodes, undisturbed) == [("hang", 1, "birch"), ("finished", None, None)], said()
    assert first_steps("out/rank-0") == first_steps("out/rank-1") == [1, 11]
    assert "deadlock" in Path("run/node-1/attempt-1/stacks.txt").read_text()
