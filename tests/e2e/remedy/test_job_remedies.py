"""What the remedies that act inside a PyTorch job do, once they are in force."""

import subprocess
from pathlib import Path

import pytest

from support import PROGRAM, endings, python, status, trainguard
from support.frameworks import ENVIRONMENT, job, need_gpu

pytestmark = pytest.mark.slow


def check(remedies, checks, *options, script="remedied.py", **variables):
    presets = [word for remedy in remedies.split() for word in ("--with-remedy", remedy)]
    command = job(script, *checks)
    done = trainguard(
        "run", "--max-restarts", 0, *presets, *options, "--", *command, env={**ENVIRONMENT, **variables}
    )
    assert done.stdout.split()[1::2] == [name for name in checks if name != "die"], done.stderr
    assert "goes on without that" not in done.stderr
    return done.stderr


def test_the_remedies_for_one_convolution_a_save_a_loader_and_the_compiler_change_nothing_else():
    said = check(
        "conv-no-benchmark=3x2x3x3,s2x1 conv-no-cudnn=3x4x3x3,t cap-workspace stage-on-host eager-all "
        "fewer-workers=0 less-prefetch sharing-strategy=file_system",
        [
            "only_the_chosen_convolutions_lose_their_flags",
            "a_convolution_that_was_not_chosen_joins_when_it_fails",
            "a_staged_save_is_the_same_file",
            "loaders_keep_the_workers_that_they_need",
            "batches_hold_no_descriptors",
            "eager_mode_keeps_the_keys_of_a_checkpoint",
            "models_still_compile_export_and_pickle",
            "die",
        ],
    )
    assert "running it again with conv-no-benchmark=7x1x3x3" in said
    assert "random augmentations" in said
    shared = Path("shared.txt").read_text().split()
    assert len(shared) >= 100
    assert not any(Path(path).exists() for path in shared)


def test_the_failing_convolution_is_found_and_flags_that_are_held_off_stay_off():
    check("", ["the_failing_convolution_is_found"])
    check("no-benchmark no-cudnn", ["the_flags_stay_off"])


def test_a_save_that_meets_a_full_disk_gives_its_room_back_and_lands_when_there_is_more():
    script = """
        import os, shutil, torch

        class Tries:
            room = []

            def __reduce__(self):
                self.room.append(shutil.disk_usage(".").free)
                if len(self.room) == 2:
                    assert torch.load("last.pt") == "old"
                    os.remove("filler")
                return int, (len(self.room),)

        torch.save("old", "last.pt")
        with open("filler", "wb") as file:
            file.write(bytes(12 << 20))
        torch.save([Tries(), torch.ones(2 << 20)], "last.pt")
        tries, ones = torch.load("last.pt", weights_only=False)
        assert (tries, ones.sum()) == (2, 2 << 20)
        assert Tries.room[1] > 3 << 20
    """
    mount = "mkdir -p disk; mount -t tmpfs -o size=16m tmpfs disk; cd disk"
    unshare = ["env", "unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*unshare, mount], capture_output=True, check=False).returncode:
        pytest.skip("mounting a small file system needs unshare and user namespaces")
    command = [
        *unshare,
        f'{mount}; exec "$@"',
        "sh",
        PROGRAM,
        "run",
        "--dir",
        "../run",
        "--",
        *python(script),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert endings("run") == ["finished"]
    assert [(trial["name"], trial["took_effect"]) for trial in status("run")["remedies"]] == [
        ("wait-for-disk", True)
    ]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("remedies", "checks"),
    [
        (
            "conv-no-benchmark=40x32x3x3 conv-no-cudnn=56x32x3x3",
            "only_the_chosen_convolution_is_not_benchmarked only_the_chosen_convolution_goes_without_cudnn",
        ),
        ("sync-before-save", "a_save_waits_for_every_stream a_real_failure_on_autograds_thread_is_found"),
        (
            "stage-on-host cap-workspace",
            "a_save_waits_for_every_stream a_staged_save_is_the_same_file the_workspace_is_capped",
        ),
    ],
    ids=["convolution", "synchronize", "stage"],
)
def test_remedies_act_on_real_cudnn_and_cuda_tensors(remedies, checks):
    need_gpu()
    check(remedies, checks.split(), script="remedied_gpu.py", DEVICE="cuda")
