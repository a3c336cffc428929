"""A Lightning job with no resume code goes on after a kill at any moment."""

from pathlib import Path

import pytest

from support import first_steps, python
from support.frameworks import (
    assert_exact_where_steps_ran_twice,
    files,
    job,
    marks,
    need_gpu,
    results,
    resumes,
    supervised,
    undisturbed,
    until_notice,
)

pytestmark = marks("lightning")
STAGES = ["plain", "mid-epoch", "workers", "weights-only", "tuned", "stream", "own-hooks", "own-resume"]
COMMAND = job("lightning_job.py", "lightning.pytorch", *STAGES)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("undisturbed"), COMMAND)


def metrics(folder):
    return [path.read_text() for path in sorted(Path(folder).glob("logs/*/*/metrics.csv"))]


def assert_as_undisturbed(baseline):
    assert results() == results(baseline)
    assert files("logs") == files(baseline / "logs")
    assert metrics(".") == metrics(baseline)


def test_fits_go_on_from_their_checkpoints_and_end_as_if_undisturbed(baseline):
    supervised(
        COMMAND,
        "--no-snapshots",
        FAULTS="torn-save@11 kill@110 kill@308 kill@408",
        FAULTS_TEAR_AT="40000",
        KILL_AT="train-end-0",
    )
    assert first_steps(".") == [1, 7, 101, 110, 307, 407]
    assert_exact_where_steps_ran_twice()
    assert_as_undisturbed(baseline)


@pytest.mark.oldest
def test_fits_go_on_from_snapshots_in_mid_epoch_and_end_as_if_undisturbed(baseline):
    output = supervised(
        COMMAND,
        *("--snapshot-every", "1"),
        FAULTS="segfault@108 kill@212:now abort@315:now kill@510:now kill@609",
    )
    assert first_steps(".") == [1, 109, 212, 315, 510, 607]
    assert_exact_where_steps_ran_twice()
    assert output.count("no snapshots, and resumes from its checkpoints: Keeper keeps state") == 1
    assert_as_undisturbed(baseline)
    assert Path("saves.log").read_text() == (baseline / "saves.log").read_text()


def test_the_other_package_follows_the_users_own_resume_and_saves_on_notice(baseline, start):
    pytest.importorskip("pytorch_lightning")
    own = baseline / results(baseline)[0]["best"]
    command = job("lightning_job.py", "pytorch_lightning", "own-resume")
    until_notice(start, command, 33, to_all=True, RESUME=str(own))
    supervised(command, RESUME=str(own))
    assert first_steps(".") == [25, 34]
    assert_exact_where_steps_ran_twice(some_did=False)
    assert results()[0]["weights"] == results(baseline)[-1]["weights"]
    assert own.exists()


@pytest.mark.thorough
@pytest.mark.parametrize(("options", "step"), [(("--snapshot-every", "1"), 14), (("--no-snapshots",), 12)])
def test_two_ranks_resume_together_and_end_as_if_undisturbed(options, step, tmp_path_factory):
    command = job("lightning_job.py", "lightning.pytorch", "two-ranks")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    supervised(command, *options, FAULTS="kill@15:now")
    assert first_steps(".") == [1, step + 1]
    assert resumes() == [("exact", step)]
    assert (results(), metrics(".")) == (results(folder), metrics(folder))


def test_on_a_gpu_with_mixed_precision_the_weights_are_the_same(tmp_path_factory):
    need_gpu()
    command = job("lightning_job.py", "lightning.pytorch", "gpu")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    output = supervised(command, "--snapshot-every", "1", FAULTS="kill@15")
    assert first_steps(".")[1] in (13, 15)  # a snapshot may still be on its way from the GPU
    assert "GPU kernels" not in output  # the job asks for deterministic ones
    assert results() == results(folder)


@pytest.mark.thorough
def test_two_ranks_skip_a_finished_fit_each_with_its_own_state(tmp_path_factory):
    command = job("lightning_job.py", "lightning.pytorch", "two-ranks", "two-ranks")
    folder = undisturbed(tmp_path_factory.mktemp("undisturbed"), command)
    supervised(command, "--snapshot-every", "1", FAULTS="kill@115:now")
    assert first_steps(".") == [1, 115] and resumes() == [("exact", 38)]
    assert results() == results(folder)


@pytest.mark.thorough
def test_spent_gradients_are_left_out_under_manual_optimization():
    command = python("""
        import lightning, torch
        from unedited.kills import digest, stepped

        class Two(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.automatic_optimization = False
                self.first, self.second = torch.nn.Linear(200, 200), torch.nn.Linear(200, 200)

            def configure_optimizers(self):
                return [torch.optim.SGD(each.parameters(), 0.01) for each in self.children()]

            def training_step(self, batch, index):
                for layer, optimizer in zip(self.children(), self.optimizers()):
                    optimizer.zero_grad(set_to_none=layer is self.first)
                    self.manual_backward(layer(batch).square().mean())
                    optimizer.step()
                stepped(index + 1)

        torch.manual_seed(0)
        trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
        trainer.fit(model := Two(), torch.utils.data.DataLoader(torch.randn(12, 200)))
        open("digest.txt", "w").write(digest(model))
    """)
    supervised(command, "--snapshot-every", 4, "--max-restarts", 0, expect=1, KILLS="10")
    newest = max(Path().glob("run/generations/*/snapshot.pt"))
    assert 2 < newest.stat().st_size / (4 * 200 * 200) < 3
    supervised(command, KILLS="10")
    (bare := Path("bare")).mkdir()
    assert Path("digest.txt").read_text() == (undisturbed(bare, command) / "digest.txt").read_text()
    assert first_steps(".") == [1, 9]
