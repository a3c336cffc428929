"""Ultralytics, by its Python API or the `yolo` command.

Its own resume rebuilds the model from last.pt, which holds only half-precision averaged weights. So we let it
set the training up just as it did the first time, and then put the whole state in from the sidecar. Its own
resume is the fallback for when there is no usable sidecar. A snapshot is such a sidecar, from any step.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import pathlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainguard._core import distributed, job, patch
from trainguard._core.patch import Method
from trainguard._resume import calls
from trainguard._resume.resume import SEVERAL_RANKS
from trainguard._saves import saves
from trainguard._snapshot import snapshots
from trainguard._state import placement, randomness, states
from trainguard._state.states import State
from trainguard.adapters import base
from trainguard.adapters.base import Training
from trainguard.adapters.ultralytics import data

# Tells the ranks that Ultralytics launches for several GPUs which call they are part of.
_CALL_VARIABLE = "TRAINGUARD_ULTRALYTICS_CALL"
_NO_PART_OF_THE_TRAINING = {"resume", "device", "workers", "cache", "plots", "verbose", "save_period"}
_TRAINER_FIELDS = (
    "epoch",
    "epochs",
    "accumulate",
    "best_fitness",
    "fitness",
    "metrics",
    "loss",
    "loss_items",
    "loss_names",
    "tloss",
    "lr",
    "stop",
    "epoch_time",
)


class _NoEpochsLeft(BaseException):
    """We raise this to leave Ultralytics' loop, which always runs at least one epoch."""


@contextlib.contextmanager
def _atomic_writes(folder: Path) -> Iterator[None]:
    """Ultralytics saves with Path.write_bytes, over the old file."""
    original = pathlib.Path.write_bytes

    def write_bytes(self: Path, data: Any) -> int:
        if self.parent != folder:
            return original(self, data)
        saves.write_bytes(self, data)
        return len(data)

    pathlib.Path.write_bytes = write_bytes  # type: ignore[method-assign]
    try:
        yield
    finally:
        pathlib.Path.write_bytes = original  # type: ignore[method-assign]


class _Training(Training):
    framework = "Ultralytics"
    measurements = ("trainer", "attributes")
    every_rank = False
    engine: Any  # ultralytics.engine.trainer

    def __init__(self, trainer: Any) -> None:
        rank = self.engine.RANK
        super().__init__(trainer, max(rank, 0), int(os.environ.get("WORLD_SIZE", "1")) if rank >= 0 else 1)
        self.launched = _CALL_VARIABLE in os.environ and rank >= 0
        self.loader = data.Loader(trainer)
        self.no_epochs_left = False
        self.started = False
        self.torn_down = False
        self.in_epoch = self.saved_this_epoch = False
        # Gradients add up over batches, across the end of an epoch too. Batches count from the run's start.
        self.batch = -1
        self.stepped_at = -1
        self.updates = 0
        self.true_accumulate: int | None = None

    def begin(self, check_resume: Method) -> None:
        args = self.trainer.args
        asked = Path(args.resume).resolve().parent.parent if self.trainer.resume else None
        if self.launched:
            self.join(
                next(call for call in calls.recorded() if str(call.number) == os.environ[_CALL_VARIABLE])
            )
        else:
            values = {key: value for key, value in vars(args).items() if key not in _NO_PART_OF_THE_TRAINING}
            self.place(values, lambda call: asked is not None and call.notes.get("folder") == str(asked))
        folder = self.call.notes.get("folder")
        if self.saved:
            args.batch = self.saved["batch_size"]  # as autobatch, or a lack of memory, had settled it
            args.resume = self.checkpoint or str(Path(folder or "", "weights", "last.pt"))  # spares the logs
        elif self.checkpoint:
            with self.restoring():
                args.resume = self.checkpoint
                check_resume({"device": args.device})
        if folder:
            self.trainer.args.save_dir = folder

    @property
    def model(self) -> Any:
        utils = sys.modules["ultralytics.utils.torch_utils"]
        return (getattr(utils, "unwrap_model", None) or utils.de_parallel)(self.trainer.model)

    @property
    def launches_ranks(self) -> bool:
        """An older trainer has no `ddp`, and counts its devices only inside `train`."""
        devices = self.trainer.args.device
        several = (
            "," in devices
            if isinstance(devices, str)
            else isinstance(devices, (list, tuple)) and len(devices) > 1
        )
        return bool(getattr(self.trainer, "ddp", several and "LOCAL_RANK" not in os.environ))

    def train(self, original: Method) -> Any:
        trainer = self.trainer
        self.note(folder=str(trainer.save_dir))
        with self.running():
            if self.launches_ranks:
                return self.launch_ranks(original)
            result = original()
            if self.no_epochs_left and not self.torn_down:
                getattr(self.engine, "unset_deterministic", lambda: None)()
                with patch.as_job():
                    trainer.run_callbacks("teardown")
            if self.skipped and self.saved:
                self.set_random(self.saved["random"])
            elif not self.launched:
                self.finish(self.weights(), self.final_state)
            return result

    def launch_ranks(self, original: Method) -> None:
        """Ultralytics starts the ranks, and this process only waits for them."""
        if self.skipped:
            self.doubts.append(SEVERAL_RANKS)
            with self.restoring():
                self.put_weights_back()
            self.confirm()
            return
        self.trainer.resume = self.trainer.resume or self.resumes  # or it would delete the folder
        self.saved = None  # each rank loads its own
        os.environ[_CALL_VARIABLE] = str(self.call.number)
        try:
            original()
        finally:
            del os.environ[_CALL_VARIABLE]
        self.finish(self.weights(), lambda: {"files": self.files(), "batch_size": self.trainer.batch_size})

    def setup_model(self, original: Method) -> Any:
        if self.checkpoint and not self.saved:
            self.trainer.model = self.checkpoint  # Model.train has put a fresh network here
        return original()

    def resume_training(self, original: Method, checkpoint: State | None) -> None:
        trainer = self.trainer
        if self.saved:
            fields = self.saved["trainer"]
            trainer.start_epoch = fields["epoch"] + (not self.saved["batches_done"])
            trainer.epochs = fields["epochs"]
            self.no_epochs_left = self.skipped or fields["stop"]
        elif self.checkpoint:
            self.resume_from_own_checkpoint(original, checkpoint)
        else:
            original(checkpoint)
            if trainer.resume and self.call.attempt < job.attempt():
                self.drop_later_results()

    def resume_from_own_checkpoint(self, original: Method, checkpoint: State | None) -> None:
        trainer = self.trainer
        if checkpoint is None:
            self.fail(f"Ultralytics did not load {self.checkpoint}")
        if checkpoint["epoch"] + 1 >= trainer.epochs:
            self.no_epochs_left = True
            trainer.epoch, trainer.start_epoch = checkpoint["epoch"], checkpoint["epoch"] + 1
        else:
            original(checkpoint)
        self.expect("number of finished epochs", trainer.start_epoch, checkpoint["epoch"] + 1)
        self.expect("batch size", trainer.batch_size, checkpoint["train_args"]["batch"])
        self.doubts.append(
            "it holds averaged weights and the optimizer in half precision, and no random state"
        )
        self.drop_later_results()
        self.confirm()

    def drop_later_results(self) -> None:
        """Ultralytics logs an epoch before it saves it."""
        with job.guarded("tidy results.csv"):
            if self.rank == 0 and self.trainer.csv.exists():
                header, *rows = self.trainer.csv.read_bytes().splitlines(keepends=True)
                done = self.trainer.start_epoch
                kept = [row for row in rows if row.endswith(b"\n") and int(row.split(b",")[0]) <= done]
                saves.write_bytes(self.trainer.csv, b"".join([header, *kept]))

    def do_train(self, original: Method, *arguments: Any) -> None:
        trainer = self.trainer
        try:
            original(*arguments)
        except _NoEpochsLeft:
            if self.skipped:
                return
            with patch.as_job():
                trainer.final_eval()
                if self.rank == 0:
                    if trainer.args.plots:
                        trainer.plot_metrics()
                    trainer.run_callbacks("on_train_end")

    def run_callbacks(self, original: Method, event: str) -> None:
        if event == "on_train_start" and self.skipped:
            self.before_epochs()
            raise _NoEpochsLeft
        if event == "on_train_epoch_start" and not self.started:
            self.before_epochs()
        if event == "on_train_batch_start" and self.saved:
            self.fail("Ultralytics did not go on in the middle of its epoch")
        with job.guarded("follow Ultralytics' training"):
            self.before_callbacks(event)
        original(event)
        if event == "on_train_start" and self.no_epochs_left:
            self.before_epochs()
            raise _NoEpochsLeft
        # An epoch's end needs what only a batch sets up, so a resume must have one left to make.
        if event == "on_train_batch_end" and self.stepped_at == self.batch and self.batches_done():
            self.snapshot_if_due(lambda: self.state(mid_epoch=True))
        if event == "on_fit_epoch_end" and self.in_epoch:  # the final evaluation sends this event too
            self.end_epoch()

    def batches_done(self) -> int:
        """Count the batches that this epoch has had. The count is 0 again after its last batch."""
        return 0 if self.trainer.stop else (self.batch + 1) % len(self.trainer.train_loader)

    def end_epoch(self) -> None:
        """Only now is the epoch over: callbacks have logged it, and may have stopped the training."""
        saved, self.saved_this_epoch, self.in_epoch = self.saved_this_epoch, False, False
        if saved:
            self.commit(self.weights(), self.state)
        self.snapshot_if_due(self.state)
        if self.trainer.stop:
            snapshots.stop()

    def stops_early(self) -> bool:
        trainer = self.trainer
        return bool(
            self.started and trainer.stop and self.batch + 1 < trainer.epochs * len(trainer.train_loader)
        )

    def obstacle(self) -> str:
        if self.ranks > 1:
            return "it has several ranks"
        kind = type(self.trainer)
        if kind._do_train is not self.engine.BaseTrainer._do_train:
            return f"{kind.__name__} has a training loop of its own"
        return "" if self.loader.followed else "its loader is of a kind that we cannot follow"

    def kept_ids(self) -> set[int]:
        trainer = self.trainer
        models = [self.model, trainer.ema.ema]
        return {
            *states.saved_ids(models),
            *map(id, (*models, trainer.model, trainer.optimizer, trainer.scheduler)),
        }

    def before_callbacks(self, event: str) -> None:
        trainer = self.trainer
        if event == "on_pretrain_routine_start":
            self.note(folder=str(trainer.save_dir))
        elif event == "on_pretrain_routine_end":
            owners = (
                getattr(callback, "__self__", None)
                for each in trainer.callbacks.values()
                for callback in each
            )
            unique = {id(owner): owner for owner in owners if owner is not None and owner is not trainer}
            self.follow(unique.values())
            self.first_epoch = self.saved["first_epoch"] if self.saved else trainer.start_epoch
        elif event == "on_train_epoch_start":
            self.batch = trainer.epoch * len(trainer.train_loader) - 1
            self.updates, self.in_epoch = trainer.ema.updates, True
        elif event == "on_train_batch_start":
            self.batch += 1
            self.loader.batch_came()
            # Ultralytics halves the batch if memory runs out in `start_epoch`, and won't recover a NaN there.
            trainer.start_epoch = self.first_epoch
        elif event == "on_train_batch_end":
            if self.true_accumulate is not None:
                trainer.accumulate, self.true_accumulate = self.true_accumulate, None
            if trainer.ema.updates != self.updates:
                self.updates, self.stepped_at = trainer.ema.updates, self.batch
                vars(trainer).pop("preprocess_batch", None)
        elif event == "on_model_save":
            self.saved_this_epoch = True
        elif event == "teardown":
            self.torn_down = True

    def keep_rhythm(self) -> None:
        """The loop steps when `batch - last_opt_step >= accumulate`, and starts that local variable at -1. So
        until the first step we add the difference to `accumulate`, after warm-up has set it for the batch."""
        trainer, original = self.trainer, self.trainer.preprocess_batch

        def preprocess_batch(batch: Any) -> Any:
            self.true_accumulate = trainer.accumulate
            trainer.accumulate += self.stepped_at + 1
            return original(batch)

        trainer.preprocess_batch = preprocess_batch

    def save_model(self, original: Method) -> Any:
        with _atomic_writes(self.trainer.wdir):
            return original()

    def close_mosaic(self, original: Method) -> None:
        original()
        self.loader.mosaic_closed = True

    def weights(self) -> list[Path]:
        return [path for path in (self.trainer.last, self.trainer.best) if path.exists()]

    def files(self) -> dict[str, bytes]:
        return {str(path): path.read_bytes() for path in self.weights()}

    def put_weights_back(self) -> None:
        """Model.train ends by loading best.pt, which the script may have moved after the first time."""
        for path, content in self.saved["files"].items() if self.saved and self.rank == 0 else ():
            if not os.path.exists(path):
                saves.write_bytes(path, content)

    def state(self, mid_epoch: bool = False) -> State:
        trainer, model = self.trainer, self.model
        fields = {name: getattr(trainer, name) for name in _TRAINER_FIELDS if hasattr(trainer, name)}
        return {
            "trainer": {**fields, "loss": None if trainer.loss is None else trainer.loss.detach()},
            "batches_done": self.batches_done() if mid_epoch else 0,
            "first_epoch": self.first_epoch,
            "batch_size": trainer.batch_size,
            "batches": len(trainer.train_loader),
            "amp": trainer.amp,
            "model": model.state_dict(),
            "modes": states.get_modes(model),
            "gradients": states.get_gradients(model),
            "stepped_at": self.stepped_at,
            "loss_updates": getattr(getattr(model, "criterion", None), "updates", None),
            "ema": trainer.ema.ema.state_dict(),
            "ema_updates": trainer.ema.updates,
            "optimizer": trainer.optimizer.state_dict(),
            "scaler": trainer.scaler.state_dict(),
            "stopper": vars(trainer.stopper),
            "seconds": time.time() - trainer.train_time_start,
            "results": base.get_file(trainer.csv),
            "attributes": self.attributes.get(),
            "loader": self.loader.state(),
            "random": states.get_random(),
        }

    def final_state(self) -> State:
        validator = self.trainer.validator
        metrics = copy.copy(validator.metrics)
        if getattr(metrics, "on_plot", None):  # in older releases it leads to the validator and its data
            metrics.on_plot = None
        return {**self.state(), "files": self.files(), "metrics": metrics, "speed": validator.speed}

    def before_epochs(self) -> None:
        """Restore the state, once Ultralytics and the script's callbacks have set up."""
        self.started = True
        if not self.saved:
            return
        trainer, saved = self.trainer, self.saved
        done = saved["batches_done"]
        if not self.no_epochs_left:
            self.expect("number of finished epochs", trainer.epoch, saved["trainer"]["epoch"] + (not done))
        self.expect("batch size", trainer.batch_size, saved["batch_size"])
        self.expect("number of batches in an epoch", len(trainer.train_loader), saved["batches"])
        with self.restoring():
            self.restore(saved)
            if self.skipped:
                trainer.validator.metrics, trainer.validator.speed = saved["metrics"], saved["speed"]
                self.put_weights_back()
            if not self.no_epochs_left:
                trainer.epoch = trainer.start_epoch
                self.doubts += self.loader.restore(saved["loader"], done)
                self.keep_rhythm()
                self.find_doubts(saved)
            self.set_random(saved["random"])
        if done:
            self.engine.enumerate = self.enumerate_rest
        else:
            self.end_resume()

    def end_resume(self) -> None:
        self.confirm()
        if not self.skipped:
            self.saved = None

    def enumerate_rest(self, items: Any, start: int = 0) -> Iterator[tuple[int, Any]]:
        """Stands in for `enumerate` in Ultralytics' module. The loop's warm-up, steps and mean loss all go by
        the batch's number in `enumerate(self.train_loader)`, which is the only way to set it."""
        return self.rest_of_epoch() if items is self.trainer.train_loader else enumerate(items, start)

    def rest_of_epoch(self) -> Iterator[tuple[int, Any]]:
        del self.engine.enumerate
        trainer, saved = self.trainer, self.saved
        assert saved is not None
        with self.restoring():  # the scheduler and the callbacks have begun this epoch for a second time
            self.restore(saved)
            self.set_random(saved["random"])
        done = saved["batches_done"]
        self.batch += done
        self.end_resume()
        del saved
        loader = trainer.train_loader
        yield from enumerate(itertools.islice(loader, len(loader) - done), done)

    def restore(self, saved: State) -> None:
        trainer, model = self.trainer, self.model
        vars(trainer).update(placement.placed(saved["trainer"]))
        model.load_state_dict(saved["model"])
        states.set_modes(model, saved["modes"])
        states.set_gradients(model, saved["gradients"])
        self.stepped_at = saved["stepped_at"]
        if saved["loss_updates"]:  # an end-to-end head shifts weight between its two losses each epoch
            model.criterion = model.init_criterion()
            model.criterion.updates = saved["loss_updates"] - 1
            model.criterion.update()
        trainer.ema.ema.load_state_dict(saved["ema"])
        trainer.ema.updates = saved["ema_updates"]
        states.load_optimizer(trainer.optimizer, saved["optimizer"])
        if saved["scaler"]:
            trainer.scaler.load_state_dict(saved["scaler"])
        vars(trainer.stopper).update(saved["stopper"])
        trainer.train_time_start = time.time() - saved["seconds"]
        if self.rank == 0:
            base.set_file(trainer.csv, saved["results"])
        self.set_attributes(saved)

    def find_doubts(self, saved: State) -> None:
        if self.trainer.amp != saved["amp"]:
            self.doubts.append(
                f"Ultralytics has now turned mixed precision {'on' if self.trainer.amp else 'off'}"
            )
        if self.trainer.args.time:
            self.doubts.append("with time=, the schedule follows the clock")
        if getattr(self.trainer.args, "quantize", None) == 8:
            self.doubts.append("quantization was calibrated again")
        self.doubts += randomness.doubts(self.model)


def _check_resume(original: Method, trainer: Any, overrides: Any) -> None:
    """This is the first thing that a trainer does with its arguments, before it makes its folder."""
    original(trainer, overrides)
    if distributed.is_apart():
        job.notice(f"Ultralytics is not resumed unaided, since {distributed.APART}; use --resume-with")
        return
    with job.guarded("prepare to resume Ultralytics"):
        _Training(trainer).begin(lambda overrides: original(trainer, overrides))


def hook(engine: Any) -> None:
    trainer, version = engine.BaseTrainer, sys.modules["ultralytics"].__version__
    routes: dict[str, Method] = {
        "train": _Training.train,
        "_do_train": _Training.do_train,
        "setup_model": _Training.setup_model,
        "resume_training": _Training.resume_training,
        "run_callbacks": _Training.run_callbacks,
        "save_model": _Training.save_model,
        "_close_dataloader_mosaic": _Training.close_mosaic,
    }
    needs = {trainer: " ".join(["check_resume", *routes]), engine: "RANK"}
    if not base.can_hook(_Training.framework, version, needs):
        return
    _Training.engine = engine
    data.hook(sys.modules.get("ultralytics.data.build"))
    patch.around(trainer, "check_resume", _check_resume)
    for name, method in routes.items():
        _Training.route(trainer, name, method)
