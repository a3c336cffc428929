"""Saves inside the job: atomic, durable, and otherwise as they would have been."""

import ctypes
import errno
import gzip
import io
import os
import pickle
import stat
import tempfile
import threading
from pathlib import Path

import pytest
import torch

from support.checkpoint_files import flip, verify
from support.probe import PYTHONS
from support.store import Raises, Run, die, layer, names, serialized, state, step_in, train_to, weights


def save_every_way():
    from torch import save

    save(state(1), "a.pt")
    torch.serialization.save(state(1), Path("b.tar.pt"))
    torch.save(obj=state(1), f="no_extension", pickle_protocol=4)
    torch.save(state(1), "modèle.pt")
    torch.save(state(1), os.path.abspath("absolute.pt"))
    os.symlink("a target.pt", "link.pt")
    torch.save(state(1), "link.pt")
    with open("file.pt", "wb") as file:
        torch.save(state(1), file)


@pytest.mark.parametrize("folder", ["ascii", "größe"])
def test_saved_bytes_are_those_of_a_plain_save(folder, tmp_path):
    run = Run()
    for name, call in (("plain", lambda function: function()), ("guarded", run.job)):
        (tmp_path / folder / name).mkdir(parents=True)
        os.chdir(tmp_path / folder / name)
        call(save_every_way)
    assert names() == names("../plain")
    for name in names():
        assert Path(name).read_bytes() == Path("../plain", name).read_bytes(), name
    assert os.readlink("link.pt") == "a target.pt"
    assert len(run.said("saved")) == run.progress["saves"] == 7


def test_a_save_keeps_the_files_permissions_and_obeys_the_umask():
    Path("old.pt").write_bytes(b"old")
    os.chmod("old.pt", 0o604)

    def job():
        os.umask(0o027)
        torch.save(state(1), "old.pt")
        torch.save(state(1), "new.pt")

    Run().job(job)
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("old.pt", "new.pt")] == [0o604, 0o640]


def errors_of_bad_saves():
    found = []
    for target in ("missing/a.pt", ".", "", "a.pt/", b"bytes.pt", 5, None, "x" * 300, io.StringIO()):
        with pytest.raises(Exception) as caught:
            torch.save(state(1), target)
        found.append((type(caught.value).__name__, str(caught.value).splitlines()[0]))
    return found


def test_a_bad_target_raises_what_it_would_have():
    expected = errors_of_bad_saves()

    def job():
        assert errors_of_bad_saves() == expected

    Run().job(job)
    assert names() == []


@pytest.mark.parametrize("error", [KeyboardInterrupt, pickle.PicklingError, SystemExit])
def test_an_exception_in_a_save_leaves_the_old_file(error):
    def fail():
        raise error

    def job():
        torch.save(state(train_to(1)), "last.pt")
        with pytest.raises(error):
            torch.save([state(train_to(2)), Raises(fail)], "last.pt")

    run = Run()
    run.job(job)
    assert (names(), step_in("last.pt")) == (["last.pt"], 1)
    assert run.said("failed", "title") == [error.__name__]
    assert run.said("failed", "number") == [0]
    assert run.restore().step == 1


def test_the_supervisor_hears_of_a_save_and_the_phase_comes_back():
    run = Run()
    run.job(lambda: torch.save(state(train_to(1)), "last.pt"))
    path = os.path.realpath("last.pt")
    assert [(event["kind"], event["text"], event["phase"]) for event in run.events] == [
        ("saving", path, "save"),
        ("saved", path, "save"),
    ]
    assert run.progress["phase"] == "between"


def test_a_target_that_is_no_regular_file_is_written_directly():
    os.mkfifo("pipe")

    def job():
        got = []
        reader = threading.Thread(target=lambda: got.append(Path("pipe").read_bytes()))
        reader.start()
        torch.save(state(3), "pipe")
        reader.join()
        assert step_in(io.BytesIO(got[0])) == 3
        torch.save(state(1), os.devnull)

    run = Run()
    run.job(job)
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    assert not run.restore().exists


def test_a_handle_that_is_open_on_the_target_sees_the_save():
    def job():
        with tempfile.NamedTemporaryFile(dir=".") as file:
            for step in (1, 2):
                torch.save(state(step), file.name)
                file.seek(0)
                assert step_in(file) == step
        with tempfile.TemporaryFile(dir=".") as nameless:
            torch.save(state(3), f"/proc/self/fd/{nameless.fileno()}")
            assert step_in(nameless) == 3

    Run().job(job)


def test_in_an_unwritable_folder_the_file_is_written_in_place_with_one_notice(tmp_path):
    run = Run()
    Path("locked").mkdir()
    for name, mode in (("last.pt", 0o666), ("read_only.pt", 0o444)):
        Path("locked", name).write_bytes(b"old")
        Path("locked", name).chmod(mode)
    os.chmod("locked", 0o555)

    def job():
        # Root would write anywhere: give up its capabilities, here and (by SECBIT_NOROOT) in the driver.
        libc = ctypes.CDLL(None)
        libc.prctl(28, 1, 0, 0, 0)
        assert libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), bytes(24)) == 0
        for step in (1, 2):
            torch.save(state(train_to(step)), "locked/last.pt")
        with pytest.raises(RuntimeError, match=r"Permission denied|cannot be opened"):
            torch.save(state(1), "locked/read_only.pt")
        with pytest.raises(ZeroDivisionError):
            torch.save([state(train_to(3)), Raises(lambda: 1 / 0)], "locked/last.pt")
        assert run.restore().step == 2

    run.job(job)
    os.chmod("locked", 0o755)
    (notice,) = run.said("notice")
    assert "last.pt is written in place" in notice
    assert step_in("locked/last.pt") == 2
    assert Path("run/damaged.last.pt.aside").exists()


def test_threads_and_forked_children_can_save_at_once():
    def saver(name):
        for step in range(10):
            torch.save(state(step), "shared.pt")
            torch.save(state(step), f"{name}.pt")

    def job():
        train_to(1)
        threads = [threading.Thread(target=saver, args=(f"thread_{name}",)) for name in "abc"]
        for thread in threads:
            thread.start()
        if not (child := os.fork()):
            saver("child")
            os._exit(0)
        for thread in threads:
            thread.join()
        assert os.waitpid(child, 0)[1] == 0

    run = Run()
    run.job(job)
    assert [step_in(name) for name in names()] == [9] * 5
    assert (len(run.said("saved")), run.said("notice"), run.progress["phase"]) == (80, [], "between")


def test_a_cache_of_many_small_files_floods_neither_the_store_nor_the_supervisor():
    os.mkdir("cache")

    def job():
        torch.save(state(train_to(1)), "last.pt")
        train_to(2)
        for index in range(1000):
            torch.save({"x": torch.zeros(3), "y": torch.ones(1)}, f"cache/{index}.pt")
        torch.save(state(train_to(3)), "last.pt")

    run = Run()
    run.job(job)
    assert len(names("cache")) == 1000
    assert len(run.held()) < 150
    assert len(run.events) < 300
    answer = run.restore()
    assert (answer.name, answer.step) == ("last.pt", 3)
    assert not list(run.folder.glob("generations/.*"))


def test_cache_files_have_the_bytes_and_group_of_plain_ones():
    for folder in ("plain", "cache"):
        os.mkdir(folder)
        os.chown(folder, -1, 12345 if os.getuid() == 0 else [os.getgid(), *os.getgroups()][-1])
        os.chmod(folder, 0o2775)

    def fill(folder):
        for index in range(5):
            torch.save(weights(index), f"{folder}/{index}.pt")
            assert len(names(folder)) == index + 1

    fill("plain")
    Run().job(lambda: [layer().ffi.tg_job_become_worker(), fill("cache")])
    for name in names("plain"):
        ours, plain = Path("cache", name), Path("plain", name)
        assert (ours.read_bytes(), ours.stat().st_gid) == (plain.read_bytes(), plain.stat().st_gid)


def test_a_loader_workers_saves_are_atomic_but_no_generations():
    def job():
        layer().ffi.tg_job_become_worker()
        torch.save(state(1), "model.pt")
        torch.save([state(2), Raises(die)], "model.pt")

    run = Run()
    run.job(job)
    assert (step_in("model.pt"), run.held()) == (1, [])
    assert len(run.said("saving")) == 1


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_large_save_to_an_open_file_is_held_whole_once_it_returns(is_zip):
    """The store's copy is made while the file grows, and the job may then do anything with its handle."""

    def job():
        content = {**state(train_to(1)), "more": [torch.rand(700_001) for _ in range(7)]}
        with open("last.pt", "wb") as file:
            torch.save(content, file, _use_new_zipfile_serialization=is_zip)
            Path("expected").write_bytes(Path("last.pt").read_bytes())
            file.truncate(0)
            die()

    run = Run()
    run.job(job)
    assert [held.read_bytes() == Path("expected").read_bytes() for held in run.held()] == [True]
    assert not list(run.folder.glob("generations/.trainguard-*"))


def test_a_large_save_to_an_open_file_that_fails_leaves_no_copy():
    class Failing(io.FileIO):
        def write(self, data):
            if self.tell() > 15_000_000:
                raise OSError(errno.EIO, "no more")
            return super().write(data)

    def job():
        with Failing("last.pt", "w") as file, pytest.raises((OSError, RuntimeError)):
            torch.save([train_to(1), *(torch.rand(700_001) for _ in range(9))], file)

    run = Run()
    run.job(job)
    assert not run.held() and not list(run.folder.glob("generations/.trainguard-*"))


def test_a_compressed_file_is_left_alone():
    def job():
        with gzip.open("last.pt.gz", "wb") as file:
            torch.save(state(train_to(1)), file)

    run = Run()
    run.job(job)
    assert not run.restore().exists
    assert step_in(io.BytesIO(gzip.decompress(Path("last.pt.gz").read_bytes()))) == 1


def test_safetensors_get_a_checksum():
    def job():
        from safetensors.torch import save_file

        for step in (1, 2):
            save_file(weights(train_to(step)), "model.safetensors")

    run = Run()
    run.job(job)
    assert verify("model.safetensors")["state"] == "whole"
    assert run.tend().verified
    before = os.stat("model.safetensors")
    flip("model.safetensors", 4000)
    os.utime("model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verify("model.safetensors")["state"] == "damaged"
    assert run.restore().step == 1
    assert verify("model.safetensors")["state"] == "whole"


REAL_START = """
import io, pickle, torch
from torch import save
from safetensors.torch import save_file

model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2)).sum().backward()
optimizer.step()
save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
save_file(model.state_dict(), "weights.safetensors")
assert pickle.loads(pickle.dumps(torch.save)) is torch.save
if hasattr(torch.jit, "save"):
    torch.jit.save(torch.jit.trace(model, torch.ones(2)), "traced.pt")

graphs = []

def backend(graph, inputs):
    graphs.append(graph)
    return graph

@torch.compile(backend=backend)
def compiled(x):
    torch.save(x + 1, "inside.pt")
    return x * 2

for _ in range(3):
    compiled(torch.ones(2))
    torch.save(model.state_dict(), io.BytesIO())
assert len(graphs) == 2, graphs
assert torch.load("inside.pt").tolist() == [2, 2]
"""


@pytest.mark.slow
def test_every_saver_is_hooked_in_a_real_start_and_under_torch_compile():
    run = Run()
    done = run.script(REAL_START)
    assert done.returncode == 0, done.stderr
    saved = [os.path.basename(path) for path in run.said("saved")]
    traced = ["traced.pt"] * hasattr(torch.jit, "save")
    assert saved == ["last.pt", "weights.safetensors", *traced, *["inside.pt"] * 3]
    assert run.said("notice") == []
    assert "trainguard" not in done.stderr


SAVER = "from trainguard._core import job; from trainguard._saves import saves\njob.step()\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def resume(): return torch.load('last.pt')", True),
        ("def resume():\n import torch as th\n return th.load('last.pt')", True),
        ("def resume():\n from torch import load as read\n return read('last.pt')", True),
        ("def resume(model, state): model.load_state_dict(state)", True),
        ("# torch.load('last.pt')\n'model.load_state_dict(x)'", False),
        ("def settings(): return json.load(open('a')), numpy.load('b')", False),
    ],
)
def test_the_store_knows_whether_the_script_can_load(source, expected):
    Path("helper.py").write_text(f"{SAVER}def save(): saves.write_bytes('last.pt', {serialized(state(1))!r})")
    run = Run()
    assert run.script(f"import helper\nhelper.save()\n{source}").returncode == 0
    assert run.restore().job_can_load == expected


@pytest.mark.parametrize("minor", sorted(PYTHONS))
def test_each_python_reports_the_files_that_the_job_opens_and_renames(minor):
    source = f"""{SAVER}import os, pathlib
saves.write_bytes("last.tmp", {serialized(state(1))!r})
pathlib.Path("last.tmp").replace("last.pt")
with open(os.open("last.pt", os.O_WRONLY | os.O_TRUNC), "wb") as file:
    file.write(b"PK\\3\\4 and no more")
try:
    open("missing/file", "w")
except OSError as error:
    print(error.errno)
"""
    run = Run()
    done = run.script(source, python=PYTHONS[minor])
    assert (done.stdout, done.stderr) == (f"{errno.ENOENT}\n", "")
    assert (run.restore().name, step_in("last.pt")) == ("last.pt", 1)
