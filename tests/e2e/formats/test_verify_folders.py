"""`trainguard verify` on folders: searches, Trainer checkpoints, shards and distributed checkpoints."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from support import trainguard
from support.checkpoint_files import flip, offset_of, record, trained, verify, verify_all, weights

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.windows, pytest.mark.not_wine]


@pytest.mark.posix
def test_a_search_finds_checkpoints_by_name_or_content_and_passes_over_the_rest():
    for folder in ("a/b", ".hidden", "venv/site-packages"):
        os.makedirs(folder)
    torch.save(weights(), "a/b/epoch_3")
    for name in ("a/last.pt", "a/tokens.bin", "a/._last.pt", ".hidden/x.pt", "venv/site-packages/x.pth"):
        Path(name).touch()
    os.symlink("..", "a/loop")
    found = [(each["path"], each["state"]) for each in verify_all(".")]
    assert found == [("./a/b/epoch_3", "whole"), ("./a/last.pt", "damaged")]
    assert trainguard("verify", ".").stdout.endswith("\n1 whole, 1 damaged\n")


def test_another_file_counts_only_when_it_fails_its_recorded_checksum():
    torch.save(weights(), "last.pt")
    Path("state.dat").write_bytes(b"x" * 100)
    os.utime("state.dat", (1e9, 1e9))
    record("state.dat")
    assert verify(".")["state"] == "whole"
    flip("state.dat", 5)
    os.utime("state.dat", (1e9, 1e9))
    assert [each["state"] for each in verify_all(".")] == ["whole", "damaged"]


@pytest.fixture(scope="module")
def _trainer_output(tmp_path_factory):
    import transformers

    output = tmp_path_factory.mktemp("trainer")
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=20, n_positions=8)
    model = transformers.GPT2LMHeadModel(config)
    arguments = transformers.TrainingArguments(output, max_steps=1, save_steps=1, use_cpu=True, report_to=[])
    data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 8
    transformers.Trainer(model, arguments, train_dataset=data).train()
    model.save_pretrained(output / "sharded", max_shard_size="2KB")
    return output


@pytest.fixture
def checkpoint(_trainer_output):
    return Path(shutil.copytree(_trainer_output / "checkpoint-1", "checkpoint-1"))


@pytest.fixture
def shards(_trainer_output):
    return sorted(Path(shutil.copytree(_trainer_output / "sharded", "sharded")).glob("*.safetensors"))


@pytest.mark.slow
def test_a_trainer_checkpoint_is_whole_once_its_weights_have_a_checksum(checkpoint):
    assert verify(checkpoint)["state"] == "unchecked"
    record(checkpoint / "model.safetensors")
    (checkpoint / "trainer_state.json").write_text('{"loss": NaN, "norm": -Infinity}')
    finding = verify(".")
    assert (finding["state"], finding["format"], finding["optimizer"]) == ("whole", "trainer", True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trainer_state.json", "optimizer.pt", "scheduler.pt", "model.safetensors"])
def test_a_trainer_checkpoint_with_a_file_cut_or_missing_is_damaged(checkpoint, name):
    os.truncate(checkpoint / name, os.path.getsize(checkpoint / name) // 2)
    finding = verify(checkpoint)
    assert finding["state"] == "damaged" and name in finding["reason"]
    os.remove(checkpoint / name)
    finding = verify(checkpoint)
    assert finding["state"] == "damaged" and "missing" in finding["reason"]


@pytest.mark.slow
def test_a_trainer_save_stopped_after_any_file_is_never_whole(checkpoint):
    record(checkpoint / "model.safetensors")
    for path in sorted(
        checkpoint.iterdir(), key=lambda path: (path.name == "trainer_state.json", os.path.getmtime(path))
    )[::-1]:
        path.unlink()
        assert verify(checkpoint)["state"] != "whole", path


@pytest.mark.slow
def test_shards_are_checked_against_their_index(shards):
    record(*shards)
    assert [each["state"] for each in verify_all("sharded")] == ["whole"] * len(shards)
    shutil.copy(shards[0], "other")
    os.replace("other", shards[1])
    assert f"{shards[1].name} lacks tensor transformer." in verify_all("sharded")[-1]["reason"]
    shards[1].unlink()
    assert f"{shards[1].name} is missing" in verify_all("sharded")[-1]["reason"]
    os.remove("sharded/model.safetensors.index.json")
    assert "has no index" in verify_all("sharded")[-1]["reason"]


@pytest.fixture
def distributed():
    import torch.distributed.checkpoint as dcp

    model, optimizer = trained()
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "mask": torch.tensor([torch.inf]),
    }
    dcp.save(state, storage_writer=dcp.FileSystemWriter("dcp"), no_dist=True)
    return state


def test_a_distributed_checkpoint_is_whole_and_a_flip_names_its_tensor(distributed):
    finding = verify("dcp")
    assert (finding["state"], finding["format"], finding["optimizer"]) == ("whole", "distributed", True)
    assert (finding["tensors"], finding["infinite"]["first"]) == (9 + 18 + 1, "mask")
    flip("dcp/__0_0.distcp", offset_of("dcp/__0_0.distcp", distributed["model"]["2.weight"]))
    assert verify("dcp")["reason"] == "__0_0.distcp: tensor model.2.weight fails its CRC"


@pytest.mark.parametrize("name", [".metadata", "__0_0.distcp"])
def test_a_distributed_checkpoint_with_a_file_cut_or_missing_is_damaged(distributed, name):
    os.truncate(f"dcp/{name}", os.path.getsize(f"dcp/{name}") - 1)
    finding = verify("dcp")
    assert finding["state"] == "damaged" and "cut short" in finding["reason"]
    os.remove(f"dcp/{name}")
    finding = verify("dcp")
    assert finding["state"] == "damaged" and f"{name} is missing" in finding["reason"]
