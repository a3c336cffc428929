"""Several supervisors carry one run through a shared folder. test_nodes_torch.py has the real jobs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, JOBS, PROGRAM, ROOT, endings, first_steps, status, trainguard, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.posix]

JOB = (sys.executable, JOBS / "lockstep.py")
HOLD_AT_7 = "if step == 7 and attempt == 1: await_file('go')"


class Node:
    def __init__(self, number, arguments, host, env):
        self.log = Path(f"said-{number}-{len(list(Path().glob('said-*')))}")
        prefix = ["unshare", "-ru", "sh", "-c", f'hostname {host} && exec "$@"', "-"] if host else []
        with self.log.open("w") as log:
            command = [*prefix, PROGRAM, *map(str, arguments)]
            self.process = subprocess.Popen(command, env={**os.environ, **env}, stdout=log, stderr=log)

    @property
    def said(self):
        return self.log.read_text()

    def await_words(self, words):
        wait_until(lambda: self.process.poll() is not None or words in self.said)
        assert words in self.said

    def ends_with(self, code):
        assert self.process.wait(180) == code, self.said

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def node():
    started = []

    def node(rank, *options, count=2, numbered=True, job=JOB, resume=False, host=None, **env):
        place = ("--nodes", count, *(("--node", rank) if numbered else ()))
        command = ("run", "--dir", "run", *place, *options, "--", *job)
        env = {"RANK": str(rank), "WORLD_SIZE": str(count), **env}
        started.append(Node(rank, ("resume", *options, "run") if resume else command, host, env))
        return started[-1]

    yield node
    for each in started:
        each.kill()


@pytest.fixture
def _hosts():
    probe = ["unshare", "-ru", "hostname", "other"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("needs a user namespace, to give a node another host name")


def all_end_with(code, *nodes):
    for each in nodes:
        each.ends_with(code)


def await_hold(count=2):
    wait_until(lambda: len(list(Path().glob("at-go-*"))) == count)


def states():
    return [each["state"] for each in status("run")["nodes"]]


@pytest.mark.sanitized
def test_the_first_failure_is_blamed_and_all_nodes_restart_as_one(node):
    faults = "if (rank, step, attempt) in [(2, 7, 1), (1, 12, 2)]: segfault()"
    nodes = [node(rank, "--standby", "on", count=3, TRAINGUARD_TEST_STEP=faults) for rank in range(3)]
    all_end_with(0, *nodes)
    assert [first_steps(f"rank-{rank}") for rank in range(3)] == [[1, 6, 11]] * 3
    report = status("run")
    assert report["state"] == "finished"
    assert [(each["ended"], each["node"], each["resumed_from_step"]) for each in report["attempts"]] == [
        ("crash", 2, None),
        ("crash", 1, 5),
        ("finished", None, 10),
    ]
    assert [(each["state"], each["step"]) for each in report["nodes"]] == [("left", 20)] * 3
    for each in nodes:
        told = [line for line in each.said.splitlines() if line.startswith("trainguard: attempt 1 ")]
        assert len(told) == 1
        assert "crashed on rank 2 of node 2 (" in told[0]
        assert "run/node-2/attempt-1/crash.txt" in each.said
    assert "segfault" in Path("run/node-2/attempt-1/crash.txt").read_text()
    assert trainguard("report", "run", "-o", "report.html").returncode == 0
    page = Path("report.html").read_text()
    assert "rank 2, node 2" in page
    assert "in segfault" in page
    assert page.count("<td>left</td>") == 3
    assert trainguard("clean", "run").returncode == 0
    assert not Path("run").exists()


# A full pipe in the ledger's place makes each append wait, as a server that has stopped answering does.
STALLS_ITS_LEDGER = """
if (rank, step) == (1, 3):
    ledger = Path("run/node-1/.trainguard-work/files/ledger")
    ledger.rename(ledger.with_name("aside"))
    os.mkfifo(ledger)
    pipe = os.open(ledger, os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, bytes(fcntl.fcntl(pipe, 1031, 4096)))  # F_SETPIPE_SZ
    for number in range(100):
        Path(f"while-stalled-{number}").touch()
    ledger.with_name("aside").rename(ledger)
    os.read(pipe, 4096)
    while "afterwards" not in ledger.read_text():
        Path(f"afterwards-{time.time()}").touch()
"""


def test_a_job_goes_on_writing_while_its_ledger_does_not_answer_and_uses_it_again_afterwards(node):
    all_end_with(0, *[node(rank, TRAINGUARD_TEST_STEP=STALLS_ITS_LEDGER) for rank in range(2)])
    assert len(list(Path().glob("while-stalled-*"))) == 100 and len(status("run")["attempts"]) == 1


def test_an_ordinary_error_stops_every_node_even_one_that_waits_for_ever(node):
    error = "if (rank, step) == (1, 7): raise ValueError('bad shape')"
    nodes = [node(rank, numbered=False, TRAINGUARD_TEST_STEP=error, PATIENT="1") for rank in range(2)]
    all_end_with(1, *nodes)
    report = status("run")
    assert report["state"] == "failed"
    assert [each["exception"] for each in report["attempts"]] == ["ValueError: bad shape"]
    assert all("nothing suggests that a restart" in each.said for each in nodes)


def test_a_killed_node_is_waited_for_and_rejoins_at_no_cost_in_restarts(node):
    first, second = (node(rank, "--max-restarts", 0, TRAINGUARD_TEST_STEP=HOLD_AT_7) for rank in range(2))
    await_hold()
    wait_until(lambda: [each["step"] for each in status("run")["nodes"]] == [7, 7])
    assert states() == ["running", "running"]
    twin = node(1)
    twin.ends_with(125)
    assert "is running as node 1" in twin.said
    second.kill()
    subprocess.run(["flock", "rank-1/lock", "true"], check=True, timeout=180)  # until its job is gone too
    Path("go").touch()
    first.await_words("to come back")
    assert "waiting up to 30 min (--wait-limit) for node 1 (" in first.said
    assert states() == ["waiting", "down"]
    assert "down at step 7" in trainguard("status", "run").stdout
    all_end_with(0, node(1, resume=True), first)
    assert first_steps("rank-0") == first_steps("rank-1") == [1, 6]
    lost = status("run")["attempts"][0]
    assert (lost["ended"], lost["node"], lost["node_lost"], lost["verdict"]) == ("interrupted", 1, True, None)
    assert ") went down" in first.said


def test_a_run_goes_on_after_all_its_nodes_were_killed(node):
    nodes = [node(rank, TRAINGUARD_TEST_STEP=HOLD_AT_7) for rank in range(2)]
    await_hold()
    for each in nodes:
        each.kill()
    assert status("run")["state"] == "interrupted"
    stranger = node(2, count=3)
    stranger.ends_with(125)
    assert "holds a run on 2 nodes" in stranger.said
    all_end_with(0, node(1), node(0))
    assert first_steps("rank-1") == [1, 6]
    assert [(each["ended"], each["node"]) for each in status("run")["attempts"]] == [
        ("interrupted", None),
        ("finished", None),
    ]


@pytest.mark.sanitized
def test_a_stop_on_one_node_stops_all_and_they_resume_together(node):
    nodes = [node(rank, TRAINGUARD_TEST_STEP=HOLD_AT_7) for rank in range(2)]
    await_hold()
    nodes[1].process.terminate()
    all_end_with(143, *nodes)
    assert "was asked to stop, so this one stops too" in nodes[0].said
    assert status("run")["state"] == "interrupted"
    early = node(1, "--node", 1, resume=True)
    early.await_words("for node 0 (")
    all_end_with(0, node(0, resume=True), early)
    assert first_steps("rank-0") == [1, 6]
    assert endings("run") == ["interrupted", "finished"]


def test_the_stop_command_reaches_every_node_and_each_event_is_sent_by_one(node):
    faults = (
        "if (rank, step, attempt) == (1, 7, 1): segfault()\nif (step, attempt) == (8, 2): await_file('go')"
    )
    nodes = [node(rank, "--on-event", "tee -a events", TRAINGUARD_TEST_STEP=faults) for rank in range(2)]
    await_hold()
    assert "stopped by `trainguard stop`" in trainguard("stop", "run").stdout
    all_end_with(143, *nodes)
    kinds = [json.loads(line)["event"] for line in Path("events").read_text().splitlines()]
    assert sorted(kinds) == ["failure", "interrupt", "resume", "start"]


def test_a_node_that_finishes_first_waits_and_restarts_with_the_rest(node):
    late = "if (rank, step, attempt) == (1, 12, 1): await_file('go'); segfault()"
    nodes = [node(rank, job=(*JOB, 12), TRAINGUARD_TEST_STEP=late) for rank in range(2)]
    await_hold(1)
    wait_until(lambda: states() == ["waiting", "running"])
    assert status("run")["state"] == "running"
    Path("go").touch()
    all_end_with(0, *nodes)
    assert first_steps("rank-0") == [1, 11]


def test_no_hang_is_declared_while_another_node_is_at_work(node):
    script = """
if (rank, step, attempt) == (0, 7, 1):
    while not Path('go').exists():
        library.tg_train_phase(4)
        time.sleep(0.05)
if (rank, step, attempt) == (1, 12, 1): deadlock()
"""
    nodes = [node(rank, "--hang-after", 3, TRAINGUARD_TEST_STEP=script) for rank in range(2)]
    nodes[1].await_words("progress is overdue, but another node's job is at work")
    Path("go").touch()
    all_end_with(0, *nodes)
    assert [(each["ended"], each["last_step"]) for each in status("run")["attempts"]] == [
        ("hang", 12),
        ("finished", 20),
    ]
    assert "deadlock" in Path("run/node-1/attempt-1/stacks.txt").read_text()
    assert "barrier" in Path("run/attempt-1/stacks.txt").read_text()


def test_a_node_that_only_seems_dead_costs_the_job_nothing(node):
    first, second = (node(rank, TRAINGUARD_TEST_STEP=HOLD_AT_7) for rank in range(2))
    await_hold()
    second.process.send_signal(signal.SIGSTOP)
    first.await_words("has gone silent")
    second.process.send_signal(signal.SIGCONT)
    Path("go").touch()
    all_end_with(0, first, second)
    assert endings("run") == ["finished"]


@pytest.mark.sanitized
def test_a_folder_that_hangs_neither_holds_the_job_up_nor_ends_it(node):
    script = """
if step == 7: await_file('go')
if step == 8: print('.' * 3_000_000, flush=True)
if step == 9: await_file('on')
"""
    hanging = {"LD_PRELOAD": str(BUILD / "tests" / "libhung_folder.so"), "TRAINGUARD_TEST_STEP": script}
    nodes = [node(rank, **hanging) for rank in range(2)]
    await_hold()
    Path("hung").touch()
    wait_until(Path("waited").exists)
    Path("go").touch()
    wait_until(lambda: len(list(Path().glob("at-on-*"))) == 2)
    Path("hung").unlink()
    Path("on").touch()
    all_end_with(0, *nodes)
    assert endings("run") == ["finished"]
    assert "." * 3_000_000 in nodes[1].said
    assert "while the file system did not answer]" in Path("run/node-1/attempt-1/output.log").read_text()


@pytest.mark.usefixtures("_hosts")
def test_another_machine_replaces_a_silent_node_only_on_a_witnesses_word(node):
    first = node(0, host="alder", TRAINGUARD_TEST_STEP=HOLD_AT_7)
    second = node(1, host="birch", TRAINGUARD_TEST_STEP=HOLD_AT_7, SLURM_JOB_ID="7")
    await_hold()
    Path("run/supervisor.1.lock").unlink()  # as if locks reached no further than their own machine
    Path("run/job.1.lock").unlink()
    eager = node(1, "--take-over", host="cedar")
    eager.ends_with(125)
    assert "on birch is running as node 1" in eager.said
    second.kill()
    unsure = node(1, host="cedar")
    unsure.ends_with(125)
    assert "may still be writing checkpoints" in unsure.said
    all_end_with(0, node(1, host="cedar", SLURM_JOB_ID="7", SLURM_RESTART_COUNT="1"), first)
    report = status("run")
    assert [each["host"] for each in report["nodes"]] == ["alder", "cedar"]
    assert report["attempts"][0]["host"] == "birch"
    assert first_steps("rank-0") == [1, 6]


@pytest.mark.thorough
@pytest.mark.usefixtures("_hosts")
def test_a_node_that_was_replaced_ends_its_job_and_writes_no_more(node):
    first, second = (
        node(rank, host=host, TRAINGUARD_TEST_STEP=HOLD_AT_7) for rank, host in enumerate(["a", "b"])
    )
    await_hold()
    second.process.send_signal(signal.SIGSTOP)
    for name in ("run/supervisor.1.lock", "run/job.1.lock", "rank-1/lock"):
        Path(name).unlink()
    all_end_with(0, node(1, "--take-over", host="c"), first)
    second.process.send_signal(signal.SIGCONT)
    second.ends_with(125)
    assert "has taken this node's place" in second.said
    assert status("run")["state"] == "finished"
    assert [each["host"] for each in status("run")["nodes"]] == ["a", "c"]


def test_a_folder_that_is_not_shared_is_named_and_given_up_on(node):
    alone = node(1, "--wait-limit", 1)
    alone.ends_with(125)
    assert f"we waited 1.0 s for node 0 to appear in {Path('run').resolve()}" in alone.said
    assert "on a file system that they share" in alone.said
    assert not Path("rank-1").exists()
    assert states() == ["absent", "left"]
    all_end_with(0, node(0), node(1, "--wait-limit", 600))


def test_nodes_that_were_asked_for_need_a_folder():
    done = trainguard("run", "--nodes", 2, "--", "true")
    assert done.returncode == 125
    assert "Give every node the same --dir" in done.stderr
    assert not Path(".trainguard").exists()


LAUNCHER = """
import sys, types
from trainguard._hooks import launchers
api = types.SimpleNamespace(launch_agent=lambda config: print(config.max_restarts))
launchers.hook_elastic_launch(api)
api.launch_agent(types.SimpleNamespace(max_nodes=int(sys.argv[2][-1]), max_restarts=3))
sys.exit(7)
"""


def test_a_launcher_keeps_its_restarts_unless_its_nodes_are_one_run(node):
    Path("torchrun").write_text(LAUNCHER)
    launcher = (sys.executable, "torchrun", "--nnodes")
    for options, nnodes, notices in [
        ((), "2", 1),
        (("--dir", "elastic"), "2:4", 1),
        (("--dir", "own", "--nodes", 1), "2", 0),
        (("--dir", "own"), "2", 1),
    ]:
        done = trainguard("run", "--max-restarts", 0, *options, "--", *launcher, nnodes, "--node-rank", 1)
        assert (done.returncode, done.stdout) == (7, "3\n"), done.stderr
        assert done.stderr.count("we supervise this machine alone") == notices
    nodes = [node(rank, "--max-restarts", 0, job=(*launcher, 2)) for rank in range(2)]
    all_end_with(7, *nodes)
    assert any("0" in each.said.splitlines() for each in nodes)  # the first to fail may cut the other short


def test_nodes_of_different_jobs_start_nothing(node):
    nodes = [node(0), node(1, job=(*JOB, "--other"))]
    all_end_with(125, *nodes)
    assert all("nodes 0 and 1 are not of one run" in each.said for each in nodes)
    assert not Path("rank-0").exists()
    all_end_with(0, node(0), node(1))


def test_a_command_that_one_node_lacks_ends_the_run_on_all(node):
    Path("bin").mkdir()
    Path("bin/trainer").symlink_to(sys.executable)
    job = ("trainer", "-c", "import time; time.sleep(600)")
    nodes = [node(0, job=job, PATH=f"{Path('bin').resolve()}:{os.environ['PATH']}"), node(1, job=job)]
    all_end_with(127, *nodes)
    assert "trainer" in status("run")["reason"]


@pytest.mark.sanitized
def test_a_remedy_reaches_every_node(node):
    script = """
if (rank, step) == (1, 7) and 'expandable_segments' not in os.environ.get('PYTORCH_CUDA_ALLOC_CONF', ''):
    raise RuntimeError('CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of '
        '8.00 GiB of which 2.00 MiB is free. Of the allocated memory 4.00 GiB is allocated by PyTorch, '
        'and 3.50 GiB is reserved by PyTorch but unallocated.')
(folder / 'remedies').write_text(os.environ.get('TRAINGUARD_REMEDIES', ''))
"""
    all_end_with(0, *[node(rank, TRAINGUARD_TEST_STEP=script) for rank in range(2)])
    assert [Path(f"rank-{rank}/remedies").read_text() for rank in range(2)] == ["expandable-segments"] * 2
    assert [each["name"] for each in status("run")["remedies"]] == ["expandable-segments"]


def test_the_stored_sample_is_read_and_rejoined(node):
    shutil.copytree(ROOT / "tests" / "fixtures" / "run-nodes-1", "run")
    report = status("run")
    assert [(each["ended"], each["node"], each["node_lost"]) for each in report["attempts"]] == [
        ("crash", 1, False),
        ("interrupted", 0, True),
        ("finished", None, False),
    ]
    assert [(each["host"], each["state"]) for each in report["nodes"]] == [
        ("alder", "left"),
        ("birch", "left"),
    ]
    Path("run/journal.1.jsonl").unlink()  # so that it has only the decisions to learn from
    late = node(1)
    late.ends_with(0)
    assert "finished in attempt 3" in late.said
    assert not Path("rank-1").exists()
