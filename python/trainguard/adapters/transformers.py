"""The Hugging Face Trainer.

Its own resume does most of the work. We choose the folder, and add what it misses: random numbers drawn while
loading data, whatever follows the last save of an epoch, the callbacks' counters, and a stop already decided.
"""

from __future__ import annotations

import dataclasses
import inspect
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch

from trainguard import _library
from trainguard.adapters import _data, _state, _training
from trainguard.adapters._state import State
from trainguard.adapters._training import Method, Training

_SETTINGS = (
    "output_dir",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "num_train_epochs",
    "max_steps",
    "learning_rate",
    "weight_decay",
    "lr_scheduler_type",
    "seed",
    "world_size",
)
_TRAINER_FIELDS = ("_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step")
# Workers draw the same random numbers only if they load the epoch's used batches again. Past this many, no.
_MOST_BATCHES_TO_RELOAD = 2000
_LARGEST_FINAL_OPTIMIZER = 1 << 30


class _Training(Training):
    framework = "Transformers"
    tested = ((5, 17), (5, 27))
    module: Any  # transformers.trainer

    def __init__(self, trainer: Any) -> None:
        super().__init__(trainer, trainer.args.process_index, trainer.args.world_size)
        self.uncommitted: str | None = None
        self.stopped = False
        self.restores_random = False
        self.catching_up: State | None = None
        self.caught_up: Iterator[Any] | None = None  # stands in for the Trainer's, for the rest of the epoch
        self.eval_on_start = trainer.args.eval_on_start
        self.epoch = 0
        # The loader runs one batch ahead, so the next batch was drawn for during the last fetch.
        self.batches = self.last_fetched = 0
        self.random_at_epoch: State | None = None
        self.random_at_fetch: State | None = None

    def describe(self) -> dict[str, object]:
        trainer = self.trainer
        values = {name: getattr(trainer.args, name) for name in _SETTINGS}
        values["model"] = type(trainer.model).__name__
        if self.ranks == 1:  # every rank must come to the same description
            values["training data"] = _data.fingerprint(trainer.train_dataset)
        return values

    def train(self, original: Method, arguments: inspect.BoundArguments) -> Any:
        trainer = self.trainer
        asked = arguments.arguments.get("resume_from_checkpoint")
        if asked is True and os.path.isdir(trainer.args.output_dir):
            asked = self.module.get_last_checkpoint(trainer.args.output_dir) or True
        if asked is not True:  # then there is nothing to resume, and the Trainer will say so
            asked = self.first_resume(asked)
        arguments.arguments["resume_from_checkpoint"] = None if self.finished else self.checkpoint or asked
        if trainer.args.save_only_model:
            self.notice(
                "with save_only_model, the Trainer's checkpoints have no optimizer and cannot be resumed"
            )
        with self.running():
            output = original(*arguments.args, **arguments.kwargs)
            if self.writes and not (trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled):
                with _library.guarded("keep the result of training"):
                    self.keep_result(output)
            return output

    def follow_callbacks(self) -> None:
        self.attributes = _state.Attributes(
            callback
            for callback in self.trainer.callback_handler.callbacks
            if not type(callback).__module__.startswith("transformers.") or hasattr(callback, "state")
        )

    def training_loop(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        with _library.guarded("follow the Trainer's callbacks"):
            self.follow_callbacks()
        if not (self.finished and self.saved):
            return original(*arguments, **keywords)
        with self.restoring():
            self.restore_result(self.saved)
        self.confirm(self.trainer.args.device)
        return self.module.TrainOutput(*self.saved["output"])

    def common_state(self) -> State:
        return {
            "trainer_state": dataclasses.asdict(self.trainer.state),
            "modes": _state.get_modes(self.trainer.model),
            "attributes": self.attributes.get(),
            "random": _state.get_random(),
        }

    def restore_common(self, saved: State) -> None:
        vars(self.trainer.state).update(saved["trainer_state"])
        _state.set_modes(self.trainer.model, saved["modes"])
        self.attributes.set(saved["attributes"])
        self.set_random(saved["random"])

    def keep_result(self, output: Any) -> None:
        """The script may delete the Trainer's checkpoints, so this is a copy. It leaves out weights that
        training never changed, which are most of a model that is tuned with LoRA."""
        model, optimizer = self.trainer.model, self.trainer.optimizer
        frozen = {
            name
            for name, weight in model.named_parameters(remove_duplicate=False)
            if not weight.requires_grad and weight not in optimizer.state
        }
        if self.call.notes.get("resume"):
            frozen.clear()  # they came from the user's checkpoint, which a skipped call does not load
        weights = {name: value for name, value in model.state_dict().items() if name not in frozen}
        optimizer_size = _state.optimizer_size(optimizer)
        small = optimizer_size <= _LARGEST_FINAL_OPTIMIZER
        if self.has_room(_state.size(filter(torch.is_tensor, weights.values())) + small * optimizer_size):
            result = {"weights": weights, "optimizer": optimizer.state_dict() if small else None}
            self.finish([], lambda: {**self.common_state(), **result, "output": tuple(output)})

    def load_onto(self) -> str | None:
        return "cpu" if self.finished else super().load_onto()  # a second model may not fit on the GPU

    def restore_result(self, saved: State) -> None:
        trainer = self.trainer
        unexpected = trainer.model.load_state_dict(saved["weights"], strict=False).unexpected_keys
        if unexpected:
            self.fail(f"the model has no {unexpected[0]}, which the trained one had")
        if saved["optimizer"]:
            trainer.create_optimizer()
            trainer.optimizer.load_state_dict(saved["optimizer"])
        else:
            self.doubts.append("a finished call's optimizer was too large to keep, should it be used again")
        if trainer.neftune_noise_alpha is not None:
            trainer.neftune_hook_handle.remove()
        trainer.is_in_train = False
        self.restore_common(saved)

    def state(self) -> State:
        trainer = self.trainer
        return {
            **self.common_state(),
            "trainer": {name: vars(trainer)[name] for name in _TRAINER_FIELDS if name in vars(trainer)},
            "loss": getattr(trainer, "_tr_loss", None),
            "stop": trainer.control.should_training_stop,
            "rates": _state.get_rates(trainer.optimizer),
            "scheduler": None if trainer.is_deepspeed_enabled else trainer.lr_scheduler.state_dict(),
            "epoch_so_far": {
                "batches": self.batches,
                "last_fetched": self.last_fetched,
                "random_at_epoch": self.random_at_epoch,
                "random_at_fetch": self.random_at_fetch,
            },
        }

    def train_begin(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        control = original(*arguments, **keywords)
        if not self.checkpoint:
            return control
        trainer, saved = self.trainer, self.saved
        with self.restoring():
            on_disk = type(trainer.state).load_from_json(os.path.join(self.checkpoint, "trainer_state.json"))
            self.expect("global step", trainer.state.global_step, on_disk.global_step)
            self.expect("batch size", trainer._train_batch_size, on_disk.train_batch_size)
            trainer.args.eval_on_start = False  # it is in the log already
            if saved:
                self.restore(saved)
            else:
                self.doubts.append("random numbers drawn for data, and callbacks' counters, start afresh")
        self.confirm(trainer.args.device)
        return control

    def restore(self, saved: State) -> None:
        trainer, loader = self.trainer, self.trainer.callback_handler.train_dataloader
        self.restore_common(saved)
        vars(trainer).update(saved["trainer"])
        if saved["loss"] is not None:
            trainer._tr_loss.copy_(saved["loss"])
        _state.set_rates(trainer.optimizer, saved["rates"])
        if saved["scheduler"]:
            trainer.lr_scheduler.load_state_dict(saved["scheduler"])
        self.stopped = saved["stop"]
        if self.stopped:
            return
        self.doubts += _data.doubts([loader])
        self.doubts += [
            f"{name} holds a network that was not saved"
            for name in self.attributes.unsaved(trainer.model, "")
        ]
        if self.ranks > 1 or not _data.is_indexed(loader) or not hasattr(trainer, "_run_epoch"):
            return
        steps_in_epoch = -(-len(loader) // trainer.args.gradient_accumulation_steps)
        will_skip = trainer.state.global_step % steps_in_epoch * trainer.args.gradient_accumulation_steps
        so_far = saved["epoch_so_far"]
        if so_far["batches"] != will_skip or (will_skip and trainer.args.ignore_data_skip):
            self.doubts.append("the Trainer goes on at another place in the epoch's data")
            return
        if loader.num_workers and will_skip > _MOST_BATCHES_TO_RELOAD:
            self.doubts.append(
                "if loader workers augment at random, they do so differently until the epoch ends"
            )
        self.restores_random = True
        self.catching_up = saved if will_skip else None

    def load_random(self, original: Method, *arguments: Any) -> None:
        if not self.restores_random:
            original(*arguments)

    def run_epoch(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        self.trainer.args.eval_on_start = self.eval_on_start
        if self.stopped:  # the Trainer would make one more step before it looked
            self.trainer.control.should_training_stop = True
            return
        self.epoch = keywords["epoch"] if "epoch" in keywords else arguments[1]
        self.batches, self.random_at_epoch = 0, None
        original(*arguments, **keywords)
        self.batches, self.caught_up = 0, None
        self.commit_saved()

    def get_batches(
        self, original: Method, iterator: Iterator[Any], count: int, *arguments: Any, **keywords: Any
    ) -> Any:
        self.trainer.args.eval_on_start = self.eval_on_start
        self.commit_saved()
        if self.catching_up:
            self.caught_up, self.catching_up = self.catch_up(self.catching_up), None
        self.random_at_fetch = _state.get_random(devices=False)
        self.random_at_epoch = self.random_at_epoch or self.random_at_fetch
        self.batches, self.last_fetched = self.batches + count, count
        return original(self.caught_up or iterator, count, *arguments, **keywords)

    def catch_up(self, saved: State) -> Iterator[Any]:
        """An iterator that stands where the epoch's did, with the batch that it had loaded ahead."""
        skip_first_batches = sys.modules["accelerate"].skip_first_batches
        so_far, loader = saved["epoch_so_far"], self.trainer.callback_handler.train_dataloader
        before_last_fetch = so_far["batches"] - so_far["last_fetched"]
        reload = loader.num_workers and so_far["batches"] <= _MOST_BATCHES_TO_RELOAD
        skipped = 0 if reload else max(before_last_fetch - 1, 0)
        if hasattr(loader, "set_epoch"):
            loader.set_epoch(self.epoch)
        if skipped:
            loader = skip_first_batches(loader, skipped)
            if hasattr(loader, "set_epoch"):
                loader.set_epoch(self.epoch)
        self.set_random(so_far["random_at_epoch"])
        iterator: Iterator[Any] = iter(loader)
        for at in range(skipped, so_far["batches"]):
            if at == before_last_fetch and at > 0:
                self.set_random(so_far["random_at_fetch"])
            next(iterator)
        self.set_random(saved["random"])
        self.batches, self.random_at_epoch = so_far["batches"], so_far["random_at_epoch"]
        return iterator

    def save_checkpoint(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        trainer = self.trainer
        if self.ranks > 1:
            trainer.accelerator.wait_for_everyone()  # each rank has files of its own in the folder
        if not trainer.args.save_only_model:
            self.uncommitted = os.path.join(
                trainer.args.output_dir, f"checkpoint-{trainer.state.global_step}"
            )

    def commit_saved(self) -> None:
        """Where the loop is at rest: before a step, or after an epoch's evaluation."""
        folder, self.uncommitted = self.uncommitted, None
        if folder and os.path.isdir(folder):
            self.commit([folder], self.state)


def _train(original: Method, trainer: Any, *arguments: Any, **keywords: Any) -> Any:
    bound = inspect.signature(original).bind(trainer, *arguments, **keywords)
    if Training.open:
        return original(trainer, *arguments, **keywords)
    if bound.arguments.get("trial") is not None or _training.on_several_machines():
        _library.notice("a hyperparameter search, or a Trainer on several machines, is not resumed unaided")
        return original(trainer, *arguments, **keywords)
    with _library.guarded("prepare to resume the Trainer"):
        training = _Training(trainer)
        training.place(training.describe())
    if id(trainer) not in Training.open:
        return original(trainer, *arguments, **keywords)
    return training.train(original, bound)


def _handler_owner(handler: Any) -> object:
    trainers = (training.trainer for training in Training.open.values() if isinstance(training, _Training))
    return next((trainer for trainer in trainers if trainer.callback_handler is handler), None)


def hook(module: Any) -> None:
    trainer, version = module.Trainer, sys.modules["transformers"].__version__
    routes: dict[str, Method] = {
        "_inner_training_loop": _Training.training_loop,
        "get_batch_samples": _Training.get_batches,
        "_load_rng_state": _Training.load_random,
        "_save_checkpoint": _Training.save_checkpoint,
    }
    needs = {trainer: " ".join(["train", *routes]), module: "CallbackHandler TrainOutput"}
    if not _training.can_hook(_Training.framework, version, needs):
        return
    if hasattr(trainer, "_run_epoch"):  # from version 5
        routes["_run_epoch"] = _Training.run_epoch
    _Training.module, _Training.version = module, version
    for name, method in routes.items():
        _Training.route(trainer, name, method)
    _Training.route(module.CallbackHandler, "on_train_begin", _Training.train_begin, _handler_owner)
    _training.around(trainer, "train", _train)
