"""The Hugging Face Trainer.

Its own resume does much of the work. We choose the folder, and add what it misses: the place in the data with
its random numbers, whatever follows the last save of an epoch, the callbacks' counters, and a stop already
decided. For a snapshot it starts as if afresh, and we put in what it would have loaded.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import inspect
import json
import os
import sys
from pathlib import Path
from types import CodeType
from typing import Any

from trainguard._core import distributed, job, patch
from trainguard._core.patch import Method
from trainguard._files import replayed_folders
from trainguard._resume import regroup
from trainguard._resume.resume import Start
from trainguard._state import groups, placement, randomness, states
from trainguard._state.states import State
from trainguard.adapters import base, datasets
from trainguard.adapters.base import Training
from trainguard.adapters.transformers import data, loop, peft_base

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
_TRAINER_FIELDS = ("_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step", "current_flos")
# A subclass that has its own may run another loop.
_NOT_TO_OVERRIDE = ("_init_training_state", "_run_epoch")
_LARGEST_FINAL_OPTIMIZER = 1 << 30


class _Training(Training):
    framework = "Transformers"
    measurements = ("loss", "attributes", "variables")
    module: Any  # transformers.trainer
    loop_code: CodeType | None = None

    def __init__(self, trainer: Any) -> None:
        super().__init__(trainer, trainer.args.process_index, trainer.args.world_size)
        self.uncommitted: str | None = None
        self.stopped = False
        self.data = data.Data()
        self.base = peft_base.Base()
        self.place_in_data: State | None = None  # to go back to; None leaves that to the Trainer
        self.catching_up = False
        self.restores_random = False
        self.variables = loop.Variables(self.loop_code)
        self.epoch_has_ended = False  # but for its evaluation and its save
        self.variables_to_set: State | None = None  # at the first step of an epoch that we have caught up in
        self.counts_updates = False  # in that epoch
        self.arguments = {name: getattr(trainer.args, name) for name in ("eval_on_start", "ignore_data_skip")}

    def describe(self) -> dict[str, object]:
        trainer = self.trainer
        values = {name: getattr(trainer.args, name) for name in _SETTINGS}
        values["model"] = type(trainer.model).__name__
        if self.ranks == 1:  # every rank must come to the same description
            values["training data"] = datasets.fingerprint(trainer.train_dataset)
        return values

    def train(self, original: Method, arguments: inspect.BoundArguments) -> Any:
        trainer = self.trainer
        self.keep_folder()
        if self.module._is_peft_model(trainer.model) and not self.is_sharded():
            with job.guarded("look at the frozen weights"):
                self.base.look(trainer.model)
        asked = arguments.arguments.get("resume_from_checkpoint")
        if asked is True and os.path.isdir(trainer.args.output_dir):
            asked = self.module.get_last_checkpoint(trainer.args.output_dir) or True
        if asked is not True:  # then there is nothing to resume, and the Trainer will say so
            asked = self.first_resume(asked)
        afresh = self.skipped or self.start is Start.SNAPSHOT
        arguments.arguments["resume_from_checkpoint"] = None if afresh else self.checkpoint or asked
        if trainer.args.save_only_model:
            self.notice(
                "with save_only_model, the Trainer's checkpoints cannot be resumed; only snapshots can"
            )
        with self.running(), contextlib.ExitStack() as ending:
            ending.callback(self.data.close)
            ending.callback(self.put_arguments_back)
            output = original(*arguments.args, **arguments.kwargs)
            if self.keeps and not self.is_sharded():
                with job.guarded("keep the result of training"):
                    self.keep_result(output)
            return output

    def is_sharded(self) -> bool:
        return bool(self.trainer.is_deepspeed_enabled or self.trainer.is_fsdp_enabled)

    def keep_folder(self) -> None:
        """The Trainer looks for its best checkpoint, and those to delete, in its output folder alone."""
        args = self.trainer.args
        parent = os.path.dirname(self.checkpoint) if self.start is Start.GENERATION else ""
        first = self.call.notes.get("folder", parent)  # version 0.1 did not note it
        if not (self.resumes or self.skipped) or not replayed_folders.is_there(first):
            self.note(folder=os.fspath(args.output_dir))
        elif os.path.realpath(first) != os.path.realpath(args.output_dir):
            args.output_dir = first

    def follow_script(self) -> None:
        trainer = self.trainer
        callbacks = (
            callback
            for callback in trainer.callback_handler.callbacks
            if not type(callback).__module__.startswith("transformers.") or hasattr(callback, "state")
        )
        self.follow([*callbacks, *(() if self.is_sharded() else (trainer.model, trainer))])

    def kept_ids(self) -> set[int]:
        trainer = self.trainer
        wrappers = trainer.model_wrapped, trainer.optimizer, trainer.lr_scheduler
        inner = (
            getattr(trainer.optimizer, "optimizer", None),
            getattr(trainer.lr_scheduler, "scheduler", None),
        )
        return {*states.saved_ids([trainer.model]), *map(id, (*wrappers, *inner))}

    def training_loop(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        with job.guarded("follow the Trainer's callbacks"):
            self.follow_script()
        if not (self.skipped and self.saved):
            return original(*arguments, **keywords)
        with self.restoring():
            self.restore_result(self.saved)
        self.confirm()
        return self.module.TrainOutput(*self.saved["output"])

    def exportable(self) -> dict[str, Any]:
        """Return the callbacks with a state by name, since the Trainer's own resume may replace them."""
        callbacks = self.trainer.callback_handler.callbacks
        names = collections.Counter(type(each).__name__ for each in callbacks)
        exportable = (each for each in callbacks if isinstance(each, self.module.ExportableState))
        return {type(each).__name__: each for each in exportable if names[type(each).__name__] == 1}

    def common_state(self) -> State:
        state, parts = self.trainer.state, states.Parts(self.trainer.model)
        return {
            "trainer_state": {field.name: getattr(state, field.name) for field in dataclasses.fields(state)},
            "modes": parts.modes(),
            "groups": groups.get(parts.weights, [self.trainer.optimizer], [self.trainer.lr_scheduler]),
            "base": self.base.state(self.trainer.model),
            "attributes": self.attributes.get(),
            "exported": {
                name: each.state().get("attributes", {}) for name, each in self.exportable().items()
            },
            "random": states.get_random(),
        }

    def restore_trainer_state(self, saved: State) -> None:
        state = self.trainer.state
        vars(state).update(copy.deepcopy(saved["trainer_state"]))
        if not self.skipped and not os.path.isdir(state.best_model_checkpoint or "."):
            state.best_model_checkpoint = None  # a later save, which will be made again, has removed it

    def restore_groups(self, saved: State) -> None:
        trainer = self.trainer
        if not self.is_sharded():
            weights = states.Parts(trainer.model).weights
            regroup.restore(saved, weights, [trainer.optimizer], [trainer.lr_scheduler])

    def load_optimizer(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        if self.saved:
            with self.restoring():
                self.restore_groups(self.saved)
        original(*arguments, **keywords)

    def restore_common(self, saved: State) -> None:
        self.restore_trainer_state(saved)
        states.set_modes(self.trainer.model, saved["modes"])
        if base := saved.pop("base", None):
            self.doubts += self.base.restore(self.trainer.model, base)
        for name, callback in self.exportable().items():
            for attribute, value in saved["exported"].get(name, {}).items():
                setattr(callback, attribute, placement.placed(value))
        self.set_attributes(saved)
        self.set_random(saved["random"])

    def weights(self) -> State:
        """The frozen base of a model that PEFT tunes is left to `self.base`."""
        model, optimizer = self.trainer.model, self.trainer.optimizer
        if not self.module._is_peft_model(model):
            return dict(model.state_dict())
        parameters = model.named_parameters(remove_duplicate=False)
        kept = {name for name, weight in parameters if weight.requires_grad or weight in optimizer.state}
        kept |= {name for name, _ in model.named_buffers(remove_duplicate=False)}
        return {name: value for name, value in model.state_dict().items() if name in kept}

    def restore_weights(self, weights: State) -> None:
        unexpected = self.trainer.model.load_state_dict(weights, strict=False).unexpected_keys
        if unexpected:
            self.fail(f"the model has no {unexpected[0]}, which the trained one had")

    def keep_result(self, output: Any) -> None:
        """The script may delete the Trainer's checkpoints, so this is a copy. Rank 0 keeps it for all."""
        own = {"evaluation": self.data.evaluation.state(), "output": tuple(output)}
        if self.rank:
            self.finish([], lambda: {**self.common_state(), **own})
            return
        weights, optimizer = self.weights(), self.trainer.optimizer
        small = states.optimizer_size(optimizer) <= _LARGEST_FINAL_OPTIMIZER
        result = {"weights": weights, "optimizer": optimizer.state_dict() if small else None}
        self.finish([], lambda: {**self.common_state(), **result, **own})

    def load_final(self, rank: int) -> State:
        return super().load_final(0) | (super().load_final(rank) if rank else {})

    def restore_result(self, saved: State) -> None:
        trainer = self.trainer
        self.restore_weights(saved["weights"])
        if saved["optimizer"]:
            trainer.create_optimizer()
            self.restore_groups(saved)
            states.load_optimizer(trainer.optimizer, saved["optimizer"])
        else:
            self.doubts.append("a finished call's optimizer was too large to keep, should it be used again")
        if trainer.neftune_noise_alpha is not None:
            trainer.neftune_hook_handle.remove()
        trainer.is_in_train = False
        # Training had started these persistent workers. A later evaluation must not draw a seed for them.
        self.data.evaluation.waiting = dict(saved["evaluation"])
        for name in saved["evaluation"] if trainer.eval_dataset is not None else ():
            trainer.get_eval_dataloader(name if isinstance(trainer.eval_dataset, dict) else None)
        self.restore_common(saved)

    def state(self) -> State:
        trainer = self.trainer
        # Some releases ask for batches in mid-step, if an epoch's batches do not divide into steps.
        gradients = states.get_gradients(trainer.model)
        return {
            **self.common_state(),
            "gradients": gradients,
            "buffers": dict(trainer.model.named_buffers()) if gradients else {},
            "accumulated": trainer.accelerator.step,
            "variables": self.variables.state(mid_epoch=self.data.fetched),
            "trainer": {name: vars(trainer)[name] for name in _TRAINER_FIELDS if name in vars(trainer)},
            "loss": self.running_loss(),
            "stop": trainer.control.should_training_stop,
            "rates": states.get_rates(trainer.optimizer),
            "scheduler": None if trainer.is_deepspeed_enabled else trainer.lr_scheduler.state_dict(),
            "place": self.data.state(),
        }

    def running_loss(self) -> Any:
        return self.variables.get().get("tr_loss", getattr(self.trainer, "_tr_loss", None))

    def snapshot_state(self) -> State:
        trainer, scaler = self.trainer, self.trainer.accelerator.scaler
        return {
            **self.state(),
            "weights": self.weights(),
            "optimizer": trainer.optimizer.state_dict(),
            "scaler": None if scaler is None else scaler.state_dict(),
        }

    def stops_early(self) -> bool:
        state = self.trainer.state
        return bool(self.trainer.control.should_training_stop and state.global_step < state.max_steps)

    def obstacle(self) -> str:
        trainer, kind = self.trainer, type(self.trainer)
        if self.is_sharded():
            return "it uses DeepSpeed or FSDP"
        if why := distributed.obstacle([getattr(trainer.optimizer, "optimizer", None)]):
            return why
        if trainer.args.auto_find_batch_size:
            return "auto_find_batch_size may start it over"
        for name in _NOT_TO_OVERRIDE + ("_inner_training_loop",) * bool(self.loop_code):
            if getattr(kind, name, None) is not getattr(self.module.Trainer, name, None):
                return f"{kind.__name__} has its own {name}"
        if self.data.whole is None:
            return "its training loop is of a kind that we cannot follow"
        return "" if self.data.position is not None else "its loader is of a kind that we cannot follow"

    def init_state(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        """Returns the epochs, and the batches of the next, that are done. The Trainer would reckon them from
        the step, which goes wrong once an epoch has been cut short or an iterable data set has run out."""
        done, saved = original(*arguments, **keywords), self.saved
        if not saved or not saved["place"]:
            return done
        self.place_in_data = place = saved["place"]
        if self.start is Start.SNAPSHOT:
            with self.restoring():
                self.restore_trainer_state(saved)
        return (
            (self.trainer.state.num_train_epochs, 0) if saved["stop"] else (place["epoch"], place["batches"])
        )

    def begin_loop(self, saved: State) -> None:
        """Do for a loop that is one function what `init_state` and `run_epoch` do before the first epoch."""
        with self.restoring():
            if done := self.init_state(lambda: None) or (
                saved["stop"] and (self.trainer.state.num_train_epochs, 0)
            ):
                self.variables.set(epochs_trained=done[0], steps_trained_in_current_epoch=done[1])
                self.variables.set(resume_from_checkpoint=self.checkpoint)

    def train_begin(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        trainer, saved = self.trainer, self.saved
        if saved and self.variables.frame():
            self.begin_loop(saved)
        if saved and self.start is Start.SNAPSHOT:
            with self.restoring():
                self.restore_weights(saved.pop("weights"))
                self.restore_groups(saved)
                states.load_optimizer(trainer.optimizer, saved.pop("optimizer"))
                if saved["scaler"]:
                    trainer.accelerator.scaler.load_state_dict(saved["scaler"])
        control = original(*arguments, **keywords)
        if not self.resumes:
            return control
        with self.restoring():
            if saved:
                then = saved["trainer_state"]
            else:
                then = json.loads(Path(self.checkpoint, "trainer_state.json").read_bytes())
            self.expect("global step", trainer.state.global_step, then["global_step"])
            self.expect("batch size", trainer._train_batch_size, then["train_batch_size"])
            trainer.args.eval_on_start = False  # it is in the log already
            if saved:
                self.restore(saved)
                self.find_doubts()
            else:
                self.doubts.append("random numbers drawn for data, and callbacks' counters, start afresh")
        if saved and self.place_in_data and not self.stopped:
            self.restores_random, self.catching_up = True, self.place_in_data["batches"] > 0
            if self.catching_up:
                trainer.args.ignore_data_skip = False
                self.forgive("on_epoch_begin")
                return control
            self.doubts += self.data.restore(self.place_in_data, trainer.callback_handler.train_dataloader)
        self.confirm()
        return control

    def restore(self, saved: State) -> None:
        trainer = self.trainer
        self.restore_common(saved)
        vars(trainer).update(saved["trainer"])
        if saved["loss"] is not None:
            self.running_loss().copy_(saved["loss"])
        if "variables" in saved:  # a state from version 0.1 has none of these
            states.set_gradients(trainer.model, saved["gradients"])
            placement.copied_into(dict(trainer.model.named_buffers()), saved["buffers"])
            trainer.accelerator.step = saved["accumulated"]
            self.variables_to_set = placement.placed(saved["variables"])
        self.restore_groups(saved)
        states.set_rates(trainer.optimizer, saved["rates"])
        if saved["scheduler"]:  # a copy, since a callback may change it before it is loaded once more
            trainer.lr_scheduler.load_state_dict(placement.placed(saved["scheduler"]))
        self.stopped = saved["stop"]

    def find_doubts(self) -> None:
        if self.stopped:
            return
        self.doubts += randomness.doubts(self.trainer.model)
        if not self.place_in_data and self.has_own_state:
            self.doubts.append("the Trainer finds its own place in the data, with other random numbers")

    def load_random(self, original: Method, *arguments: Any) -> None:
        if not self.restores_random:
            original(*arguments)

    def put_arguments_back(self) -> None:
        for name, value in self.arguments.items():
            setattr(self.trainer.args, name, value)

    def run_epoch(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        if self.stopped:  # the Trainer would make one more step before it looked
            self.trainer.control.should_training_stop = True
            return
        if self.catching_up:  # a snapshot gave it none, and without one it would not skip
            keywords["resume_from_checkpoint"] = self.checkpoint
        if "train_dataloader" in keywords:
            with job.guarded("follow the Trainer's loader"):
                keywords["train_dataloader"] = self.data.begin(
                    keywords["epoch"], keywords["train_dataloader"]
                )
        original(*arguments, **keywords)
        self.data.end()
        self.rest()

    def epoch_begin(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        control = original(*arguments, **keywords)
        if now := self.variables.get():
            self.epoch_has_ended = self.counts_updates = False
            self.variables.set(epoch_dataloader=self.data.begin(now["epoch"], now["epoch_dataloader"]))
        return control

    def epoch_end(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        self.epoch_has_ended = self.variables.frame() is not None
        return original(*arguments, **keywords)

    def log_save_evaluate(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        if self.epoch_has_ended:
            self.epoch_has_ended = False
            self.data.end()
            self.rest()
        return result

    def skip_batches(self, original: Method, loader: Any, count: int) -> Any:
        """The Trainer wants a loader for the rest of an epoch."""
        if not (self.catching_up and self.saved and self.place_in_data):
            return self.data.skip(original, loader, count)
        self.catching_up = False
        loader, doubts = self.data.catch_up(original, self.place_in_data)
        self.doubts += doubts
        with self.restoring():
            self.restore(self.saved)  # the callbacks have begun this epoch for a second time
        self.confirm()
        return loader

    def make_loader(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        loader = original(*arguments, **keywords)
        # Some releases prepare the loader anew for each evaluation, and so start new workers.
        if getattr(self.trainer, "_eval_dataloaders", {}).get(keywords.get("dataloader_key")) is loader:
            with job.guarded("follow the Trainer's loader"):
                self.data.follow_evaluation(keywords["dataloader_key"], loader)
        return loader

    def get_batches(
        self, original: Method, epoch_iterator: Any, num_batches: int, *rest: Any, **keywords: Any
    ) -> Any:
        if self.catching_up:
            self.fail("the Trainer did not go on in the middle of its epoch")
        if self.variables_to_set:
            self.variables.set(**self.variables_to_set)
            self.counts_updates, self.variables_to_set = "update_step" in self.variables_to_set, None
        wanted = (
            self.variables.batches_wanted(self.trainer.args.gradient_accumulation_steps)
            if self.counts_updates
            else None
        )
        if not self.data.fetched:
            self.put_arguments_back()
        elif not self.data.exhausted and wanted != 0:
            self.rest()
        batches = original(epoch_iterator, num_batches if wanted is None else wanted, *rest, **keywords)
        self.data.count(len(batches[0]))
        return batches

    def save_checkpoint(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        trainer = self.trainer
        if self.ranks > 1:
            with patch.as_job():
                trainer.accelerator.wait_for_everyone()  # each rank has files of its own in the folder
        if trainer.args.save_only_model:
            self.files_changed = True
        else:
            self.uncommitted = os.path.join(
                trainer.args.output_dir, f"checkpoint-{trainer.state.global_step}"
            )

    def rest(self) -> None:
        """Keep the state. Call this between two steps, or after an epoch's evaluation."""
        folder, self.uncommitted = self.uncommitted, None
        if folder and os.path.isdir(folder):
            self.commit([folder], self.state)
        self.snapshot_if_due(self.snapshot_state)


def _train(original: Method, trainer: Any, *arguments: Any, **keywords: Any) -> Any:
    bound = inspect.signature(original).bind(trainer, *arguments, **keywords)
    if Training.open:
        return original(trainer, *arguments, **keywords)
    if bound.arguments.get("trial") is not None or distributed.is_apart():
        job.notice(
            "a hyperparameter search, or a Trainer whose machines share no folder, is not resumed unaided"
        )
        return original(trainer, *arguments, **keywords)
    with job.guarded("prepare to resume the Trainer"):
        training = _Training(trainer)
        training.place(training.describe())
    if id(trainer) not in Training.open:
        return original(trainer, *arguments, **keywords)
    return training.train(original, bound)


def _handler_owner(handler: Any) -> object:
    trainers = (training.trainer for training in Training.open.values() if isinstance(training, _Training))
    return next((trainer for trainer in trainers if trainer.callback_handler is handler), None)


def _skip_first_batches(original: Method, loader: Any, count: int = 0) -> Any:
    for training in Training.open.values():
        if isinstance(training, _Training):
            return training.skip_batches(original, loader, count)
    return original(loader, count)


def hook(module: Any) -> None:
    trainer, version = module.Trainer, sys.modules["transformers"].__version__
    routes: dict[str, Method] = {
        "_inner_training_loop": _Training.training_loop,
        "get_batch_samples": _Training.get_batches,
        "_load_optimizer_and_scheduler": _Training.load_optimizer,
        "_load_rng_state": _Training.load_random,
        "_save_checkpoint": _Training.save_checkpoint,
    }
    needs = {
        trainer: " ".join(["train", *routes]),
        module: "CallbackHandler ExportableState TrainOutput _is_peft_model skip_first_batches",
    }
    if not base.can_hook(_Training.framework, version, needs):
        return
    of_handler: dict[str, Method] = {"on_train_begin": _Training.train_begin}
    if hasattr(trainer, "_get_dataloader"):  # before it, each evaluation had new workers
        routes["_get_dataloader"] = _Training.make_loader
    if hasattr(trainer, "_run_epoch") and hasattr(trainer, "_init_training_state"):
        routes.update(_run_epoch=_Training.run_epoch, _init_training_state=_Training.init_state)
    elif code := loop.find_code(trainer):
        _Training.loop_code = code
        routes["_maybe_log_save_evaluate"] = _Training.log_save_evaluate
        of_handler.update(on_epoch_begin=_Training.epoch_begin, on_epoch_end=_Training.epoch_end)
    patch.around(module, "skip_first_batches", _skip_first_batches)
    _Training.module = module
    for name, method in routes.items():
        _Training.route(trainer, name, method)
    for name, method in of_handler.items():
        _Training.route(module.CallbackHandler, name, method, _handler_owner)
    patch.around(trainer, "train", _train)
