"""A job that fits on its disk without us fits with us."""

import sys
import textwrap
from pathlib import Path

import pytest

from support import EXAMPLES, JOBS, first_steps, trainguard
from support.store import on_small_disk

pytestmark = [pytest.mark.slow, pytest.mark.posix]
FAULTS = str(EXAMPLES)


def crash_and_export():
    Path("../job.py").write_text("""if True:
        import shutil, torch, trainguard
        from faults import record_step
        model = torch.nn.Linear(1000, 1000)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        run = trainguard.Run(model, optimizer)
        for step, batch in run.enumerate(torch.utils.data.DataLoader(torch.ones(20, 1000)), 1):
            model(batch).sum().backward()
            optimizer.step()
            if step % 4 == 0:
                torch.save(model.state_dict(), "last.pt")
            record_step(".", step)
        with open("export.bin", "wb") as file:
            file.write(bytes(shutil.disk_usage(".").total - 5_000_000))
    """)
    job = [sys.executable, "../job.py"]
    done = trainguard(
        "run", "--snapshot-every", 2, "--", *job, env={"FAULTS": "kill@11:now", "PYTHONPATH": FAULTS}
    )
    assert done.returncode == 0, done.stderr
    assert first_steps(".") == [1, 11]
    assert "no snapshot is kept on it" in done.stderr
    assert "step 10 of a snapshot in memory" in done.stderr
    assert "a save failed" not in done.stderr


def test_on_a_small_disk_a_crash_costs_no_work_and_an_export_can_take_all_the_rest():
    on_small_disk(40, crash_and_export)


def stop_and_resume():
    job = [sys.executable, JOBS / "snapshot_bytes.py", 6, 2_000_000]
    variables = {"PYTHONPATH": FAULTS, "TRAINGUARD_TEST_STEP": "assert step < 5 or attempt > 1"}
    variables["TRAINGUARD_TEST_END"] = "while 4 in on_disk(): time.sleep(0.01)"
    assert trainguard("run", "--snapshot-every", 2, "--", *job, env=variables).returncode == 1
    done = trainguard("resume", env=variables)
    assert (done.returncode, done.stdout) == (0, "loaded step 4 from disk\n"), done.stderr


def test_a_run_that_stops_there_leaves_its_snapshot_which_goes_once_it_is_loaded():
    on_small_disk(40, stop_and_resume)


# The disk shrinks under it, as when it fills, but with nothing to write.
SHRINKS = """
    from subprocess import check_call, getoutput

    def left():
        files = getoutput("find run -size +900k")
        return sorted(map(os.path.basename, files.split()))

    def await_left(*names):
        while left() != sorted(names):
            job.beat(), time.sleep(0.05)

    for folder, name in ((".trainguard-work/files/versions", "old"), ("adapters/call-1", "final.pt")):
        Path(job.run_folder(), folder).mkdir(parents=True, exist_ok=True)
        Path(job.run_folder(), folder, name).write_bytes(bytes(1_000_000))
    Path("run/adapters/lora.pt").write_bytes(bytes(500_000))  # the job's own
    for number in range(2):
        job.step()
        save("last.pt", "x" * 1_000_000)
    while not getoutput("find run -name spare"):
        job.step(), time.sleep(0.05)
    kept = ["old", "0-last.pt", "snapshot.pt", "final.pt", "0-last.pt"]
    await_left(*kept)
    for megabytes in (230, 180, 130, 80, 30):
        check_call(["mount", "--options-mode", "ignore", "-o", f"remount,size={megabytes}m", "."])
        kept.pop(0)
        await_left(*kept)
"""


def shrink():
    job = [sys.executable, JOBS / "snapshot_bytes.py", 1, 1_000_000]
    variables = {"PYTHONPATH": FAULTS, "TRAINGUARD_TEST_END": textwrap.dedent(SHRINKS)}
    done = trainguard("run", "--dir", "run", "--snapshot-every", 1, "--", *job, env=variables, timeout=100)
    assert done.returncode == 0, done.stderr
    said = [line for line in done.stderr.splitlines() if "the disk is short of room" in line]
    costs = ["old versions", "spare generations", "no snapshot", "no training state", "no copy"]
    assert all(cost in line for cost, line in zip(costs, said, strict=True)), said
    assert Path("last.pt").exists() and Path("run/adapters/lora.pt").exists()


def test_our_copies_give_way_in_order_as_the_room_goes():
    on_small_disk(8192, shrink)
