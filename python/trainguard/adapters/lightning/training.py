"""Lightning's Trainer.fit, as `lightning.pytorch` or `pytorch_lightning`.

Lightning saves from inside a hook, before it has finished the batch or epoch, and guesses at the rest when it
resumes. We make the generation a moment later, where the loop is at rest, and note in the sidecar how things
stood there. A resume loads Lightning's checkpoint and then moves the loop on to that point. A snapshot is a
checkpoint and its sidecar in one, made at the same points of rest.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import io
import os
import sys
import time
from collections.abc import Mapping
from typing import Any

import torch

from trainguard._core import distributed, job, patch
from trainguard._core.patch import Method
from trainguard._files import replayed_folders
from trainguard._resume import regroup
from trainguard._resume.resume import Snapshots, Start, uncounted
from trainguard._saves import saves
from trainguard._state import groups, placement, randomness, states
from trainguard._state.states import State
from trainguard._steps import progress
from trainguard.adapters import base, datasets
from trainguard.adapters.base import Training
from trainguard.adapters.lightning import checkpoints, data, logs, metrics
from trainguard.remedies import streaming

_TRAINER_SETTINGS = ("max_epochs", "max_steps", "accumulate_grad_batches", "world_size")
# A subclass may not load its paths, which the scores that come back as its plain attributes refer to.
_CHECKPOINT_FIELDS = (
    "current_score",
    "_last_global_step_saved",
    "_last_checkpoint_saved",
    "best_model_path",
    "kth_best_model_path",
    "last_model_path",
)
_KEPT_BY_VALUE = ("schedulers", "bookkeepers", "callback_metrics", "logged_metrics")
_PATIENCE = 20  # a checkpoint of our own takes at most one part in this many of the time


def _scalars(values: Mapping[Any, object], prefix: str) -> dict[str, object]:
    plain = (int, float, str, os.PathLike)
    return {f"{prefix}{key}": value for key, value in values.items() if isinstance(value, plain)}


def _moved(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {_moved(key, old, new): _moved(member, old, new) for key, member in value.items()}
    is_inside = isinstance(value, str) and (value + os.sep).startswith(old + os.sep)
    return new + value[len(old) :] if is_inside else value


def _come_to_rest(loop: Any) -> None:
    loop._restarting = loop._loaded_from_state_dict = loop._resuming_from_checkpoint = False
    for inner in vars(loop).values():
        if hasattr(inner, "_restarting"):
            _come_to_rest(inner)


class _Training(Training):
    framework = "Lightning"
    measurements = ("callback_metrics", "logged_metrics", "metrics", "attributes")
    tuned = False  # a Tuner has run in this process, and may have chosen another rate this time

    def __init__(self, trainer: Any, package: Any) -> None:
        rank = trainer.node_rank * trainer.num_devices + trainer.local_rank  # its global_rank is set later
        super().__init__(trainer, rank if trainer.world_size > 1 else 0, trainer.world_size)
        self.package = package
        self.loop = trainer.fit_loop
        self.before_loop = contextlib.ExitStack()
        self.in_stage = self.in_loop = False
        self.uncommitted: list[str] = []  # whole checkpoints of the present weights
        self.weights_saved: object = None
        self.own_checkpoint_due = 0.0
        self.data = data.Data(self.loop)
        self.to_restore: State | None = None
        self.loaded: State = {}  # the checkpoint, until the resume is done
        self.weights_loaded: object = None
        self.started_at = 0
        self.files_then: list[str] | None = None  # the checkpoints that the resume point knew of

    def describe(self, model: Any) -> dict[str, object]:
        trainer, source = self.trainer, self.loop._data_source
        values = {name: getattr(trainer, name) for name in _TRAINER_SETTINGS}
        values.update(
            _scalars(model.hparams, ""), model=type(model).__name__, folder=trainer.default_root_dir
        )
        if _Training.tuned:
            values = {key: values[key] for key in values.keys() - {"lr", "learning_rate"}}
        # To learn its `name`, MLFlowLogger opens a run, even in a rank that does not yet know its rank.
        names = [
            getattr(each, "_experiment_name", None) if self.ranks > 1 else None for each in trainer.loggers
        ]
        values["logger"] = [(each.save_dir, name or each.name) for each, name in zip(trainer.loggers, names)]
        values["checkpoint folder"] = [
            getattr(each, "dirpath", None) for each in trainer.checkpoint_callbacks
        ]
        if self.ranks > 1:  # every rank must come to the same description
            return values
        if trainer.datamodule is not None:
            values["data module"] = repr(_scalars(vars(trainer.datamodule), "")).encode()
        elif not source.is_module():
            values["training data"] = datasets.fingerprint(source.instance)
        return values

    def run(self, original: Method, arguments: inspect.BoundArguments) -> Any:
        self.asked = self.first_resume(arguments.arguments.get("ckpt_path"))
        ours = str(self.call.folder / "checkpoint.ckpt") if self.skipped else self.checkpoint
        arguments.arguments["ckpt_path"] = ours or self.asked
        if ours and "weights_only" in arguments.signature.parameters:
            arguments.arguments["weights_only"] = False  # this job wrote it, with whatever it holds
        with self.running(), self.before_loop:
            self.before_loop.enter_context(uncounted())  # a callback may search for a rate
            return original(*arguments.args, **arguments.kwargs)

    def run_stage(self, original: Method) -> Any:
        self.before_loop.close()
        self.in_stage = True
        with job.guarded("follow Lightning's callbacks"):
            callbacks = [each for each in self.trainer.callbacks if not checkpoints.is_lightnings(type(each))]
            self.follow([self.trainer.lightning_module, *callbacks, self.trainer.datamodule])
        return original()

    def kept_ids(self) -> set[int]:
        trainer = self.trainer
        return {
            *states.saved_ids([trainer.lightning_module]),
            *map(id, (*trainer.optimizers, *self.schedulers)),
        }

    def load_checkpoint(self, original: Method, *arguments: Any, **keywords: Any) -> Any:
        if not (self.resumes or self.skipped) or self.loaded or self.in_stage:
            return original(*arguments, **keywords)
        ours = self.saved if self.start is Start.SNAPSHOT else None
        loaded = ours.pop("checkpoint") if ours else original(*arguments, **keywords)
        with self.restoring():
            self.keep_checkpoint_folders(loaded)
        self.loaded = {} if self.skipped else loaded
        return dict(loaded)

    def keep_checkpoint_folders(self, checkpoint: State) -> None:
        """A ModelCheckpoint forgets its best scores if its folder is not the one in its state. So it goes on
        in the first attempt's folder. If that is gone, the project may have moved, and the state follows."""
        for key, callback in self.bookkeepers.items():
            state = checkpoint.get("callbacks", {}).get(key, {})
            first = state.get("dirpath")
            if first is None or first == callback.dirpath:
                continue
            if "://" in str(first) or replayed_folders.is_there(first):
                callback.dirpath = first
                continue
            ours = self.saved["bookkeepers"].get(key, ()) if self.saved else ()
            for each in (state, *ours):
                each.update(_moved(each, str(first), str(callback.dirpath)))

    def run_loop(self, original: Method) -> None:
        if not self.in_stage or self.in_loop:
            original()
            return
        self.in_loop = True
        trainer, loop = self.trainer, self.loop
        if self.resumes or self.skipped:
            with self.data.idling() if self.saved and self.saved["positions"] else contextlib.nullcontext():
                loop.setup_data()
            with self.restoring():
                self.resume()
        else:
            with job.guarded("tidy metrics.csv"):
                logs.start_over(trainer)
        self.started_at = trainer.global_step
        if self.skipped:
            self.restore_script()
            self.end_resume()
        elif self.to_restore and loop.done:  # only the hooks of the training's end are left
            loop.on_run_start()
            self.restore_script()
            self.end_resume()
            with patch.as_job():
                loop.on_run_end()
        else:
            original()
        if not self.skipped:
            with job.guarded("keep the result of training"):
                if final := self.save_own_checkpoint():
                    self.finish([final], self.state)
                elif self.rank and self.can_dump:
                    self.finish([], self.state)
        self.in_stage = self.in_loop = False

    @property
    def loaders(self) -> list[Any]:
        return self.data.loaders

    @property
    def bookkeepers(self) -> dict[str, Any]:
        """Callbacks that go on working after the checkpoint of their state is written."""
        kinds = (self.package.callbacks.ModelCheckpoint, self.package.callbacks.EarlyStopping)
        return {each.state_key: each for each in self.trainer.callbacks if isinstance(each, kinds)}

    @property
    def schedulers(self) -> list[Any]:
        return [config.scheduler for config in self.trainer.lr_scheduler_configs]

    def random(self) -> State:
        return states.get_random(datasets.generators(self.loaders))

    def batch_sizes(self) -> list[int | None]:
        return [getattr(getattr(each, "batch_sampler", None), "batch_size", None) for each in self.loaders]

    def state(self, mid_epoch: bool = False) -> State:
        trainer, model = self.trainer, self.trainer.lightning_module
        parts = states.Parts(model)
        state = {
            "global_step": trainer.global_step,
            "batch_sizes": self.batch_sizes(),
            "data": datasets.fingerprint(self.loaders),
            "loop": self.loop.state_dict(),
            "loaded_data_in": self.loop._last_train_dl_reload_epoch,
            "should_stop": trainer.should_stop,
            "rates": [states.get_rates(optimizer) for optimizer in trainer.optimizers],
            "groups": groups.get(parts.weights, trainer.optimizers, self.schedulers),
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
            "bookkeepers": {
                key: (
                    each.state_dict(),
                    {name: vars(each)[name] for name in _CHECKPOINT_FIELDS if name in vars(each)},
                )
                for key, each in self.bookkeepers.items()
            },
            "callback_metrics": dict(trainer.callback_metrics),
            "logged_metrics": dict(trainer.logged_metrics),
            "files": [path for path in self.call.notes.get("written", ()) if not self.is_left_over(path)],
            "logs": logs.get(trainer),
            "modes": parts.modes(),
            "attributes": self.attributes.get(),
            "metrics": metrics.get(trainer),
            "positions": self.data.state(mid_epoch),
            "random": self.random(),
            "epoch_so_far": None,
        }
        if mid_epoch:
            results = self.loop.epoch_loop._results.values()
            pending = self.loop._should_accumulate() or not model.automatic_optimization
            looks = "grad" in getattr(getattr(model.training_step, "__code__", None), "co_names", ())
            spent = progress.spent_gradients() if pending and not looks else {}
            state["epoch_so_far"] = {
                "batches": self.loop.epoch_loop.batch_progress.current.completed,
                "gradients": parts.gradients(spent) if pending else {},
                "averages": any(result.meta.on_epoch for result in results),
            }
        return state

    def resume(self) -> None:
        """Lightning has loaded the checkpoint and made the loaders."""
        trainer, saved = self.trainer, self.saved
        # Lightning never prunes the checkpoint that it was told to resume from.
        trainer._checkpoint_connector._ckpt_path = self.asked
        if saved is None:
            if not getattr(self.loop, "_loaded_from_state_dict", self.loaded):
                self.fail(f"Lightning did not go on from {self.checkpoint}")
            self.expect(
                "batch size", self.batch_sizes(), self.call.notes.get("batch_sizes", self.batch_sizes())
            )
            self.doubts.append("it holds no random state")
            self.confirm()
            return
        self.expect("global step", trainer.global_step, saved["global_step"])
        self.expect("batch size", self.batch_sizes(), saved["batch_sizes"])
        if self.data.stateful and not self.skipped:
            self.doubts.append("the loaders went on from a state of their own")
            saved["epoch_so_far"] = None
        else:
            self.restore_progress(saved)
        trainer.should_stop = saved["should_stop"]
        self.restore_trainer(saved)
        self.files_then = saved["files"]
        self.to_restore, self.weights_loaded = saved, self.weights()[1]
        self.find_doubts(saved)

    def find_doubts(self, saved: State) -> None:
        model, so_far = self.trainer.lightning_module, saved["epoch_so_far"]
        if self.has_own_state and saved["data"] != datasets.fingerprint(self.loaders):
            self.doubts.append("the script now gives other training data")
        if self.skipped:
            return
        self.doubts += randomness.doubts(model)
        if saved["positions"]:
            return
        self.doubts += datasets.doubts(self.loaders) + self.call.notes.get("doubts", [])
        if so_far and so_far["averages"]:
            self.doubts.append("this epoch's averaged training metrics leave out its earlier batches")

    def restore_progress(self, saved: State) -> None:
        self.loop.load_state_dict(saved["loop"])
        self.loop._last_train_dl_reload_epoch = saved["loaded_data_in"]
        _come_to_rest(self.loop)

    def restore_groups(self, saved: State) -> None:
        weights = states.Parts(self.trainer.lightning_module).weights
        regroup.restore(saved, weights, self.trainer.optimizers, self.schedulers)

    def load_optimizers(self, original: Method, *arguments: Any, **keywords: Any) -> None:
        if self.saved and not self.in_stage:
            with self.restoring():
                self.restore_groups(self.saved)
        original(*arguments, **keywords)

    def restore_trainer(self, saved: State) -> None:
        trainer = self.trainer
        self.restore_groups(saved)
        saved = saved | placement.placed({name: saved[name] for name in _KEPT_BY_VALUE})
        for optimizer, rates in zip(trainer.optimizers, saved["rates"]):
            states.set_rates(optimizer, rates)
        for scheduler, state in zip(self.schedulers, saved["schedulers"]):
            scheduler.load_state_dict(state)
        for key, callback in self.bookkeepers.items():
            if key in saved["bookkeepers"]:
                state, fields = saved["bookkeepers"][key]
                callback.load_state_dict(state)
                vars(callback).update(fields)
        trainer.callback_metrics.update(saved["callback_metrics"])
        trainer.logged_metrics.update(saved["logged_metrics"])
        logs.restore(trainer, saved["logs"])

    def undo_hooks(self, saved: State) -> None:
        """The hooks of the training's start, and of this epoch's, had their effect in an earlier attempt."""
        connector = self.trainer._checkpoint_connector
        if self.loaded and self.weights_loaded != self.weights()[1]:
            connector._loaded_checkpoint = dict(self.loaded)
            connector.restore_model()
            self.restore_groups(saved)
            connector.restore_optimizers()
            connector.restore_callbacks()
            connector._loaded_checkpoint = {}
        for callback in self.trainer.callbacks:
            if state := self.loaded.get("callbacks", {}).get(callback.state_key):
                callback.load_state_dict(copy.deepcopy(state))

    def restore_script(self) -> None:
        """Call this after the hooks that would reset what it puts back, or would do their work twice."""
        saved = self.to_restore
        if saved is None:
            return
        with self.restoring():
            self.undo_hooks(saved)
            self.restore_trainer(saved)
            if saved["metrics"] and self.has_own_state:
                metrics.restore_torchmetrics(self.trainer, saved["metrics"])
            states.set_modes(self.trainer.lightning_module, saved["modes"])
            self.set_attributes(saved)
            self.set_random(saved["random"], datasets.generators(self.loaders))

    def end_resume(self) -> None:
        self.confirm()
        self.to_restore, self.saved, self.loaded = None, None, {}

    def before_epoch(self, original: Method) -> None:
        saved = self.to_restore
        if saved and not saved["epoch_so_far"]:
            if saved["positions"]:
                self.doubts += self.data.restore(saved["positions"])
            self.restore_script()
            self.end_resume()
        elif saved:  # the epoch's hooks may read these
            with self.restoring():
                self.set_attributes(saved)
            self.forgive("on_train_epoch_start")
        original()

    def before_batches(self, original: Method, fetcher: Any) -> None:
        if self.in_loop and self.to_restore:
            with self.data.idling():
                original(fetcher)
            self.catch_up(self.to_restore, fetcher)
            self.end_resume()
            return
        original(fetcher)
        if self.in_loop:
            with job.guarded("follow Lightning's loaders"):
                validation = filter(datasets.is_indexed, data.loaders_of(self.loop.epoch_loop.val_loop))
                self.note(batch_sizes=self.batch_sizes(), doubts=datasets.doubts(validation))

    def catch_up(self, saved: State, fetcher: Any) -> None:
        so_far = saved["epoch_so_far"]
        if saved["positions"]:
            self.doubts += self.data.restore(saved["positions"])
        else:
            self.doubts.append("its loaders could not be followed, so this epoch's data starts again")
            iter(fetcher)
        self.restore_script()
        with self.restoring():
            self.restore_progress(saved)
            states.set_gradients(self.trainer.lightning_module, so_far["gradients"])
            if saved["metrics"]:
                metrics.restore_logged(self.trainer, saved["metrics"])

    def stops_early(self) -> bool:
        return bool(self.trainer.should_stop)

    def obstacle(self) -> str:
        if not self.data.training.followed:
            return "its loaders keep a state of their own"
        return checkpoints.obstacle(self.trainer)

    def snapshot_state(self, mid_epoch: bool = False) -> State:
        return {**self.state(mid_epoch), "checkpoint": checkpoints.dump(self.trainer)}

    @staticmethod
    def advance(original: Method, *arguments: Any) -> SystemExit | None:
        """After SIGTERM, the last thing that Lightning does in a batch or an epoch is to raise."""
        try:
            original(*arguments)
        except SystemExit as leaving:
            if type(leaving).__name__ != "SIGTERMException":
                raise
            return leaving
        return None

    def after_batch(self, original: Method, *arguments: Any) -> None:
        leaving, loop = self.advance(original, *arguments), self.loop.epoch_loop
        wanted = self.uncommitted or self.files_changed or leaving or self.snapshot_due()
        if self.in_loop and wanted and not loop.done:
            with job.guarded("keep a generation"):
                if paths := self.take_uncommitted():
                    self.commit(paths, lambda: self.state(mid_epoch=True))
            if leaving or self.files_changed or not loop._should_accumulate():
                self.snapshot_if_due(lambda: self.snapshot_state(mid_epoch=True), forced=leaving is not None)
        if leaving:
            raise leaving

    def after_epoch(self, original: Method) -> None:
        leaving = self.advance(original)
        if self.in_loop:
            with job.guarded("keep a generation"):
                self.keep_epoch(stops=leaving is not None)
        if leaving:
            raise leaving

    def keep_epoch(self, stops: bool) -> None:
        if paths := self.take_uncommitted():
            self.commit(paths, self.state)
        self.snapshot_if_due(self.snapshot_state, stops)
        began = time.monotonic()
        if paths or self.snapshots is Snapshots.TAKEN or self.ranks > 1 or began < self.own_checkpoint_due:
            return
        if path := self.save_own_checkpoint():  # the script saves only its best weights, or none
            self.commit([path], self.state)
            self.own_checkpoint_due = began + _PATIENCE * (time.monotonic() - began)

    def weights(self) -> tuple[int, object]:
        model = self.trainer.lightning_module
        return self.trainer.global_step, [
            states.revision(each) for each in (*model.parameters(), *model.buffers())
        ]

    def take_uncommitted(self) -> list[str]:
        paths, self.uncommitted = self.uncommitted, []
        # Only rank 0 names them, and another machine may not see them yet.
        return [
            path
            for path in paths
            if (self.rank or os.path.exists(path)) and self.weights_saved == self.weights()
        ]

    def save_checkpoint(self, original: Method, filepath: Any, *arguments: Any, **keywords: Any) -> None:
        if not self.in_loop or "://" in str(filepath):
            original(filepath, *arguments, **keywords)
            return
        path = os.path.abspath(filepath)
        with job.guarded("follow Lightning's checkpoints"):
            written = {
                each: step
                for each, step in self.call.notes.get("written", {}).items()
                if os.path.exists(each)
            }
            self.note(written={**written, path: [job.attempt(), self.trainer.global_step]})
        original(filepath, *arguments, **keywords)
        with job.guarded("follow Lightning's checkpoints"):
            weights_only = arguments[0] if arguments else keywords.get("weights_only")
            if not weights_only and "Async" not in type(self.trainer.strategy.checkpoint_io).__name__:
                self.uncommitted = [*self.take_uncommitted(), path]
                self.weights_saved = self.weights()
            else:
                self.files_changed = True

    def is_left_over(self, path: Any) -> bool:
        """A checkpoint written after the resume point is written over, and gets no twin named "-v1"."""
        path = os.path.abspath(path)
        attempt, step = self.call.notes.get("written", {}).get(path, (0, 0))
        later = step > self.started_at or (self.files_then is not None and path not in self.files_then)
        return bool(self.in_loop and 0 < attempt < job.attempt() and later)

    @property
    def can_dump(self) -> bool:
        return type(self.trainer.strategy).__name__ in ("SingleDeviceStrategy", "DDPStrategy")

    def save_own_checkpoint(self) -> str | None:
        trainer = self.trainer
        if not self.can_dump or self.rehearses:
            return None
        checkpoint = checkpoints.dump(trainer)  # on every rank: hooks may gather
        size = states.size(trainer.lightning_module.parameters()) + sum(
            map(states.optimizer_size, trainer.optimizers)
        )
        if not self.writes or not saves.has_room(size):
            return None
        path = str(self.call.folder / "checkpoint.ckpt")
        torch.save(checkpoint, path)
        return path


def _atomic_save(original: Method, checkpoint: State, path: Any) -> None:
    """Lightning's own is not durable, and is a copy over the old file when /tmp is on another disk."""
    if "://" in str(path):
        original(checkpoint, path)
        return
    if streaming.is_wanted():
        streaming.save(os.path.expanduser(path), checkpoint)
        return
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    saves.write_bytes(os.path.expanduser(path), buffer.getvalue())


def _run(package: Any, original: Method, trainer: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each rank gets here, however it was launched."""
    if trainer.state.fn != "fit" or trainer.fast_dev_run or Training.open:
        return original(trainer, model, *arguments, **keywords)
    if any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks):
        _Training.tuned = True
        with uncounted():
            return original(trainer, model, *arguments, **keywords)
    if (trainer.num_nodes > 1 and not distributed.shares_run()) or distributed.is_apart():
        job.notice(f"Lightning is not resumed unaided, since {distributed.APART}; use --resume-with")
        return original(trainer, model, *arguments, **keywords)
    with job.guarded("prepare to resume Lightning"):
        bound = inspect.signature(original).bind(trainer, model, *arguments, **keywords)
        training = _Training(trainer, package)
        training.place(training.describe(model))
    if id(trainer) not in Training.open:
        return original(trainer, model, *arguments, **keywords)
    return training.run(original, bound)


def _strategy_owner(strategy: Any) -> object:
    return getattr(strategy.lightning_module, "_trainer", None)


def _iterate(original: Method, fetcher: Any) -> Any:
    for training in Training.open.values():
        if isinstance(training, _Training) and training.data.owns(fetcher):
            return training.data.iterate(lambda: original(fetcher), fetcher)
    return original(fetcher)


def hook(module: Any) -> None:
    name = module.__name__.removesuffix(".trainer.trainer")
    fabric = "lightning.fabric" if name == "lightning.pytorch" else "lightning_fabric"
    package, modules = sys.modules[name], sys.modules
    version = getattr(package, "__version__", "(of no known version)")
    fit_loop = getattr(module, "_FitLoop", None)
    epoch_loop = getattr(module, "_TrainingEpochLoop", None)
    checkpoint = modules[f"{name}.callbacks.model_checkpoint"].ModelCheckpoint
    fetcher = getattr(modules.get(f"{name}.loops.fetchers"), "_DataFetcher", None)
    strategy = package.strategies.Strategy
    needs = {
        strategy: "load_checkpoint load_optimizer_state_dict",
        module.Trainer: "_run _run_stage save_checkpoint",
        fit_loop: "run setup_data on_run_start on_advance_start on_advance_end on_run_end",
        epoch_loop: "on_run_start on_advance_end",
        checkpoint: "file_exists",
        fetcher: "__iter__",
    }
    if not base.can_hook(_Training.framework, version, needs):
        return

    def of_loop(loop: Any) -> Any:
        return loop.trainer

    def file_exists(original: Method, callback: Any, filepath: Any, trainer: Any) -> Any:
        training = Training.open.get(id(trainer))
        exists = original(callback, filepath, trainer)
        return exists and not (isinstance(training, _Training) and training.is_left_over(filepath))

    _Training.route(module.Trainer, "_run_stage", _Training.run_stage)
    _Training.route(module.Trainer, "save_checkpoint", _Training.save_checkpoint)
    _Training.route(fit_loop, "run", _Training.run_loop, of_loop)
    _Training.route(fit_loop, "on_advance_start", _Training.before_epoch, of_loop)
    _Training.route(fit_loop, "on_advance_end", _Training.after_epoch, of_loop)
    _Training.route(epoch_loop, "on_run_start", _Training.before_batches, of_loop)
    _Training.route(epoch_loop, "on_advance_end", _Training.after_batch, of_loop)
    _Training.route(strategy, "load_checkpoint", _Training.load_checkpoint, _strategy_owner)
    _Training.route(strategy, "load_optimizer_state_dict", _Training.load_optimizers, _strategy_owner)
    patch.around(fetcher, "__iter__", _iterate)
    patch.around(checkpoint, "file_exists", file_exists)
    patch.around(module.Trainer, "_run", lambda *arguments, **keywords: _run(package, *arguments, **keywords))
    patch.around(modules[f"{fabric}.plugins.io.torch_io"], "_atomic_save", _atomic_save)
    logs.hook(modules[f"{name}.loggers.csv_logs"], modules[f"{name}.loggers.tensorboard"])
