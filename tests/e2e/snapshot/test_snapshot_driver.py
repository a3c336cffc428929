"""How a snapshot is copied from a GPU, against a stand-in for NVIDIA's driver (fakes/fake_copies.c)."""

import shutil

import pytest

from support import BUILD, endings, final_weights, first_steps, status, trainguard
from support.snapshots import ON_FAKE_GPU, bytes_job, hooks, torch_job

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _driver():
    shutil.copy(BUILD / "tests" / "libfake_copies.so", "libcuda.so.1")


def test_a_gpu_copies_the_early_lane_at_once_and_the_late_one_before_the_snapshot_counts():
    """Then a copy fails: that snapshot does not count, and the driver is not used again."""
    copies = """
        ctypes.CDLL("./libcuda.so.1")
        weight = ctypes.create_string_buffer(bytes([byte]) * size, size)
        address = ctypes.addressof(weight) if step == 1 else 0
        sources = (ctypes.c_uint64 * 8)(address, size, 3, 3, ctypes.addressof(weight), size, 3, 2)
        arrived = lambda: [ctypes.string_at(library.tg_job_snapshot_storage(at), 1)[0] for at in (0, 1)]
        if attempt == 1:
            assert library.tg_job_snapshot_can_use_gpu() and library.tg_job_snapshot_start(1)
            library.tg_job_snapshot_begin(b"bytes", PICKLE, ctypes.c_uint64(len(PICKLE)), sources, 2)
            copied = library.tg_job_snapshot_copy(1)
            step == 1 and print(arrived(), library.tg_job_snapshot_is_copying())
            print(library.tg_job_snapshot_end(copied, 1), flush=True)
            step == 2 and not library.tg_job_snapshot_can_use_gpu() and kill()
    """
    done = trainguard("run", "--snapshot-every", 9, "--", *bytes_job(2), env=hooks(copies))
    assert done.stdout.splitlines() == ["[0, 1] 1", "1", "0", "loaded step 1 from memory"], done.stderr
    assert done.stderr.count("could not copy a snapshot from the GPU (CUDA driver error 1)") == 1


# `snap` takes a snapshot of a page in each of the lanes, and returns the first byte of each in the buffer.
PAGES = """
    import mmap
    driver, memory = ctypes.CDLL("./libcuda.so.1"), mmap.mmap(-1, 2 * size)
    pages = [ctypes.addressof(ctypes.c_char.from_buffer(memory, at * size)) for at in (0, 1)]

    def snap(*lanes):
        words = [word for page, lane in zip(pages, lanes) for word in (page, size, 0, lane)]
        sources = (ctypes.c_uint64 * len(words))(*words)
        assert ffi.tg_job_snapshot_can_use_gpu() and ffi.tg_job_snapshot_start(1)
        ffi.tg_job_snapshot_begin(b"bytes", PICKLE, len(PICKLE), sources, len(lanes))
        assert ffi.tg_job_snapshot_copy(1)
        found = [ctypes.string_at(ffi.tg_job_snapshot_storage(at), 1)[0] for at in range(len(lanes))]
        ffi.tg_job_snapshot_end(False, 1)
        return found
"""


def run_pages(after_step, driver=""):
    variables = hooks(after_step, PAGES, FAKE_CUDA=driver)
    done = trainguard("run", "--snapshot-every", 9, "--", *bytes_job(1), env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(("driver", "pins"), [("", 1), ("windows", 0), ("unpinnable", 0)])
def test_nothing_is_pinned_where_the_job_may_need_all_that_can_be_and_the_copy_is_as_good(driver, pins):
    assert run_pages("memory[0] = 7; print(snap(2), driver.fake_cuda_count_pins())", driver) == [
        f"[7] {pins}"
    ]


def test_nothing_is_pinned_after_an_attempt_that_ran_out_of_memory():
    after_step = """
        print(snap(2), driver.fake_cuda_count_pins(), flush=True)
        if attempt == 1:
            class OutOfMemoryError(RuntimeError): pass
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    """
    assert run_pages(after_step) == ["[0] 1", "[0] 0"]
    assert status()["attempts"][0]["verdict"]["cause"] == "resource.gpu-memory"


def test_managed_memory_is_read_before_the_gpu_starts_to_copy():
    after_step = """
        memory[0], memory[size] = 7, 8
        driver.fake_cuda_manage(ctypes.c_void_p(pages[1]), ctypes.c_size_t(size))
        print(snap(2, 0))
    """
    assert run_pages(after_step, "exclusive") == ["[7, 8]"]


def test_a_lone_process_waits_for_all_its_streams():
    after_step = """
        driver.fake_cuda_fill_later(ctypes.c_void_p(pages[0]), ctypes.c_size_t(size), 7, ctypes.c_void_p(88))
        print(snap(2))
    """
    assert run_pages(after_step) == ["[7]"]


def test_a_late_lane_is_checked_once_it_has_arrived_and_each_buffer_only_once():
    after_step = """
        memory[0] = 7
        for _ in range(4):
            sources = (ctypes.c_uint64 * 4)(pages[0], size, 0, 3)
            assert ffi.tg_job_snapshot_can_use_gpu() and ffi.tg_job_snapshot_start(1)
            ffi.tg_job_snapshot_begin(b"bytes", PICKLE, len(PICKLE), sources, 1)
            if ffi.tg_job_snapshot_copy(1) and ffi.tg_job_snapshot_needs_check():
                print(ffi.tg_job_snapshot_storage(0), ffi.tg_job_snapshot_check(0, 0, pages[0], size))
            assert ffi.tg_job_snapshot_end(True, 1)
    """
    checked = run_pages(after_step)
    assert len(checked) == len(set(checked)) == 2


def test_a_rank_waits_for_its_current_stream_and_not_for_a_receive_that_it_has_posted():
    """A kernel that zeroes a weight is still queued on the current stream."""
    after_step = """
        if step == 2:
            bias = model[0].bias
            stream = ctypes.c_void_p(torch.cuda.current_stream(0).cuda_stream)
            driver.fake_cuda_fill_later(ctypes.c_void_p(bias.data_ptr()), ctypes.c_size_t(64), 0, stream)
            distributed.ranks = lambda: 2
            print(snapshots.take("loop", gather, wait=True), bias.abs().sum().item())
    """
    setup = ON_FAKE_GPU + "from trainguard._core import distributed"
    variables = hooks(after_step, setup, FAKE_CUDA="receiving")
    done = trainguard("run", "--snapshot-every", 9, "--", *torch_job(2), env=variables)
    assert (done.stdout.splitlines()[0], endings()) == ("True 0.0", ["finished"]), done.stderr
    assert "differed" not in done.stderr


@pytest.mark.parametrize(
    "driver", ["garbling", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("", "hasty"))]
)
def test_each_buffers_first_snapshot_is_compared_with_pytorchs_copy_and_mended_if_it_differs(driver):
    """Attempt 1 dies after its first snapshot, and attempt 2 at the end, having taken four more."""
    after_step = """
        if (attempt, step) in ((1, 3), (2, 11)):
            print("checked", len(checks), "final weights", digest(), flush=True)
            kill()
        if (attempt, step) == (2, 3):
            print("final weights", digest(), flush=True)
    """
    counting = "checks, check = [], capture._check\ncapture._check = lambda *all: checks.append(check(*all))"
    variables = hooks(after_step, ON_FAKE_GPU + counting, FAKE_CUDA=driver)
    done = trainguard("run", "--snapshot-every", 2, "--", *torch_job(11), env=variables)
    assert (done.returncode, first_steps(".")) == (0, [1, 3, 11]), done.stderr
    lines = done.stdout.splitlines()
    weights = list(map(final_weights, lines))
    assert weights[0] == weights[1] and weights[2] == weights[3]
    assert [lines[0].split()[1], lines[2].split()[1]] == ["1", "1" if driver else "2"]
    assert done.stderr.count("differed from PyTorch's own") == (2 if driver else 0)
