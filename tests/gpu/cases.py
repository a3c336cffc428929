"""What `make test-gpu` runs, the most important first."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str
    #: pytest's ids, from tests/; or a program in bench/ and its arguments.
    words: list[str]
    #: What runs against the stand-ins instead: the same for True, and nothing for False.
    rehearsal: bool | list[str] = False
    #: It needs the whole GPU. Other cases that follow each other run side by side.
    alone: bool = False
    modules: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()

    @property
    def is_benchmark(self) -> bool:
        return self.words[0].startswith("bench/")


def _in(file: str, *tests: str) -> list[str]:
    return [f"{file}::test_{test}" for test in tests]


def _card(*tests: str) -> list[str]:
    return _in("gpu/test_card.py", *tests)


def _loops(name: str, kind: str, alone: bool = False) -> list[Case]:
    test = "a_loop_resumes_to_the_same_weights"
    return [
        Case(f"{name}, unedited", _card(f"{test}[{kind}-unedited]"), True, alone),
        Case(f"{name}, with Run", _card(f"{test}[{kind}-run]"), True, alone),
    ]


def _framework(name: str) -> Case:
    tests = _in(f"e2e/frameworks/test_{name}.py", "on_a_gpu_with_mixed_precision_the_weights_are_the_same")
    needs = {"transformers": ("accelerate",), "ultralytics": ("polars",)}
    return Case(name, tests, modules=(name, *needs.get(name, ())))


_SNAPSHOTS, _WAITS = "e2e/snapshot/test_snapshot_torch.py", "e2e/hang/test_gpu_waits.py"
_ANY_STATE = "any_state_comes_back_from_memory_and_from_a_file_that_torch_load_opens[cuda]"
_TORN = "a_job_killed_in_the_middle_of_a_snapshot_resumes_from_the_one_before_and_repeats_its_steps[cuda]"
_TO_DISK = "with_no_memory_to_spare_the_job_writes_its_snapshots_itself[cuda]"
_LATE = "a_copy_that_goes_on_behind_the_next_step_has_the_state_of_its_own"
_CUDNN = "e2e/remedy/test_job_remedies.py::test_remedies_act_on_real_cudnn_and_cuda_tensors"
_SPINS = "a_kernel_that_really_spins_is_caught_however_the_program_waits"
_REPRODUCER = "e2e/diagnose/test_reproducer.py"

CASES = [
    Case("snapshots: the driver's copy", _card("the_drivers_copies_pass_their_check"), True),
    Case("snapshots: any state", _in(_SNAPSHOTS, _ANY_STATE), modules=("numpy",)),
    Case("snapshots: a kill during one", _in(_SNAPSHOTS, _TORN)),
    Case("snapshots: behind the next step", _in(_SNAPSHOTS, f"{_LATE}[False]")),
    Case("snapshots: a meddling script", _in(_SNAPSHOTS, f"{_LATE}[True]")),
    Case("snapshots: straight to the disk", _in(_SNAPSHOTS, _TO_DISK)),
    Case("snapshots: beside a busy stream", _card("a_ranks_snapshot_does_not_wait_for_another_stream")),
    *_loops("80% of the card", "full", alone=True),
    *_loops("mixed precision", "mixed"),
    *_loops("CUDA graph", "graph"),
    Case("standby", _card("the_standby_leaves_the_gpu_alone_and_takes_over"), True),
    *map(_framework, ("lightning", "transformers", "ultralytics")),
    Case("spinning kernel", _card("long_work_is_left_alone_and_a_kernel_that_spins_is_ended"), alone=True),
    *(
        Case(f"cuDNN remedies: {each}", [f"{_CUDNN}[{each}]"])
        for each in ("convolution", "synchronize", "stage")
    ),
    Case("wait remedies in PyTorch", _in(_WAITS, "both_waits_take_effect_in_pytorch")),
    Case("NCCL with one rank", _card("a_rank_resumes_under_torchrun"), True),
    Case("wait remedies in C", _in(_WAITS, f"{_SPINS}[blocking-wait]"), alone=True, programs=("nvcc",)),
    Case("doctor", ["e2e/doctor/test_doctor_gpu.py"], True, alone=True),
    Case(
        "benchmark of snapshots",
        ["bench/snapshot.py", "--only", "cuda", "--cases", "4096x192", "--rounds", "2"],
        ["bench/snapshot.py", "--only", "cpu", "--cases", "3x6", "--rounds", "1", "--peers"],
        alone=True,
    ),
    Case("benchmark of cuDNN remedies", ["bench/convolution.py", "--rounds", "5"], alone=True),
    Case("device-side assert", _in(_REPRODUCER, "a_real_device_side_assert_has_its_line_named")),
    Case("the reproducer's kernels", _in(_REPRODUCER, "each_script_reaches_the_same_kernel_on_a_gpu")),
    Case("random kills", _in("e2e/frameworks/test_loop.py", "loop_on_a_gpu_ends_as_if_undisturbed")),
    Case("a full GPU", _in(_REPRODUCER, "a_really_full_gpu_behind_a_cudnn_error_is_told_apart"), alone=True),
    Case("polling in C", _in(_WAITS, f"{_SPINS}[polling-wait]"), alone=True, programs=("nvcc",)),
]
