"""Weights & Biases. `wandb.init` settles every run's id, and all rows and summaries leave by one interface.

W&B numbers its rows itself, and can take none back. So repeats are left out, and the rows that a crash lost
are sent again under their numbers. W&B's counter then stands where it stood at the crash.
"""

from __future__ import annotations

import atexit
import collections
import json
import os
import re
import sys
import weakref
from pathlib import Path
from typing import Any

from trainguard._core import job
from trainguard._core.patch import Method, around
from trainguard._files import ledger
from trainguard._resume import recall
from trainguard.trackers import entries, runs, wandb_files

_GUARD = "keep W&B's run as one"
_COUNTER = re.compile(r"(step|epoch|iter|iteration|episode|update)s?$", re.I)
_OF_A_RESUME = re.compile(r"resume|ckpt|checkpoint|^start_", re.I)
_AGGREGATES: dict[str, Method] = {
    "min": min,
    "max": max,
    "mean": lambda values: sum(values) / len(values),
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
_SUMMARY = "summary "  # starts the name of a series

_opening: weakref.WeakKeyDictionary[Any, runs.Run] = weakref.WeakKeyDictionary()  # by W&B's _WandbInit
_opened: dict[str, runs.Run] = {}  # by the run's id, as the next is
_logs: dict[str, _Log | None] = {}
_fresh_ids: collections.deque[str] = collections.deque(maxlen=100)


def _messages() -> Any:
    return sys.modules["wandb.proto.wandb_internal_pb2"]


def _without_text(value: Any) -> Any:
    """Text may be a secret, so the journal keeps only numbers, and W&B's own references to media."""
    if isinstance(value, dict):
        if "_type" in value:
            return {key: item for key, item in value.items() if not key.startswith("caption")}
        return {key: _without_text(item) for key, item in value.items() if not isinstance(item, str)}
    if isinstance(value, list):
        return [_without_text(item) for item in value if not isinstance(item, str)]
    return value


def _values(items: Any) -> dict[str, Any]:
    return {item.key: json.loads(item.value_json) for item in items if item.key and item.value_json}


def _digest(values: dict[str, Any]) -> int:
    """The path of an image has the number of its row in it, but its checksum tells it as well."""
    kept = [
        (key, value.get("sha256", value) if isinstance(value, dict) else value)
        for key, value in sorted(values.items())
        if not entries.TIMING.search(key)
    ]
    return entries.digest("", repr(kept).encode())


class _Log:
    """What this process logs to one run. A note in the journal is a row's number, whether the entry closed
    the row, and its values; for a summary, the first two are None."""

    def __init__(self, name: str) -> None:
        self.journal = entries.Journal(f"wandb {name}")
        self.earlier = self.journal.earlier()
        self.journal.expect(self.earlier)
        self.has_news = False
        self.aggregates: dict[str, list[str]] = {}  # what `define_metric` wants in the summary, by pattern
        self.row = 0  # W&B's counter
        self.closed_early = -1  # a row that W&B closed when an attempt ended, though more of it was to come
        self.owed: dict[str, Any] = {}  # the last values of metrics that came out otherwise the second time

    def go_on(self, interface: Any, held: int, resends: bool) -> None:
        """W&B has the rows before number `held`."""
        summary: dict[str, Any] = {}
        self.row = held
        self.send_row(interface, held, False, {})
        for entry in self.earlier:
            row, closes, values = entry.note
            summary.update(values)  # the script may read it, and offline it starts empty
            if row is None:
                continue
            self.closed_early = row if row == held - 1 and not closes else -1
            if row >= held and resends:
                self.send_row(interface, row, closes, values)
                self.row = row + closes
        self.send_summary(interface, {key: value for key, value in summary.items() if key != "_timestamp"})

    def send_row(self, interface: Any, row: int | None, closes: bool, values: dict[str, Any]) -> None:
        request = _messages().PartialHistoryRequest()
        request.action.flush = closes
        if row is not None:
            request.step.num = row
        for key, value in values.items():
            request.item.add(key=key, value_json=json.dumps(value))
        interface._publish_partial_history.__wrapped__(interface, request)
        if media := re.findall(r'"(media/[^"]+)"', json.dumps(values)):
            interface.publish_files({"files": [(path, "now") for path in media]})

    def send_summary(self, interface: Any, values: dict[str, Any]) -> None:
        summary = _messages().SummaryRecord()
        for key, value in values.items():
            summary.update.add(key=key, value_json=json.dumps(value))
        if values:
            interface._publish_summary.__wrapped__(interface, summary)

    def admits_row(self, request: Any) -> bool:
        values = _values(request.item)
        step = request.step.num if request.HasField("step") else None
        closes = request.action.flush if request.HasField("action") else step is None
        counters = [value for key, value in sorted(values.items()) if _COUNTER.search(key)]
        counters = [value for value in (step, *counters) if isinstance(value, (int, float))]
        series, label = recall.digest(" ".join(sorted(values))), " ".join(map(str, counters))
        digest, values = _digest(values), _without_text(values)
        self.forget(values)
        if old := self.journal.repeated(series, label, digest):
            self.owed.update(values if self.journal.is_outdated(old, digest) else {})
            return False
        self.has_news = True
        if step == self.closed_early and self.row == step + 1:  # W&B would refuse it, so it joins the next
            request.step.num, request.action.flush = step, closes = self.row, False
        if step is None or step >= self.row:
            row = self.row if step is None else step
            self.journal.add(series, label, digest, [row, closes, values])
            self.row = row + closes
        return True

    def admits_summary(self, summary: Any) -> bool:
        values = _values(summary.update)
        series, digest = _SUMMARY + recall.digest(" ".join(sorted(values))), _digest(values)
        if not values or len(values) < len(summary.update) + len(summary.remove):
            return True
        old = self.journal.repeated(series, "", digest)
        # The script's top, or a call that is skipped, would put an early value in the place of a later one.
        if old and old.step < self.journal.resume_step and _without_text(values) == values:
            return False
        self.forget(values)
        if not old or old.digest != digest:
            self.journal.add(series, "", digest, [None, None, _without_text(values)])
        return True

    def forget(self, values: dict[str, Any]) -> None:
        for key in self.owed.keys() & values.keys():
            del self.owed[key]

    def aggregated(self) -> dict[str, Any]:
        """W&B itself would take the lowest or highest value of this attempt alone."""
        series: dict[str, list[float]] = collections.defaultdict(list)
        for entry in self.journal.read() if self.earlier and self.aggregates else ():
            for key, value in entry.note[2].items():
                if entry.note[0] is None:  # the script has set it itself
                    series.pop(key, None)
                elif isinstance(value, (int, float)):
                    series[key].append(value)
        for key in series.keys() & self.owed.keys():
            series[key][-1] = self.owed[key]
        summary = {
            key: {kind: _AGGREGATES[kind](values) for kind in kinds}
            for pattern, kinds in self.aggregates.items()
            for key, values in series.items()
            if key == pattern or (pattern.endswith("*") and key.startswith(pattern[:-1]) and key[0] != "_")
        }
        self.aggregates = {}
        return summary

    def settle(self, interface: Any) -> None:
        """The summary is the run's result, and must be that of the weights that the job ends with."""
        with job.guarded(_GUARD):
            self.owed = {key: value for key, value in self.owed.items() if isinstance(value, (int, float))}
            summary, self.owed = {**self.owed, **self.aggregated()}, {}
            if summary:
                self.send_row(interface, None, True, {})  # a row that is still open would come after it
                self.send_summary(interface, summary)


def _pointer(run_id: str) -> Path:
    """Name the file that holds the time in the run's folder name. A child that attaches reads it too."""
    return recall.folder() / f"tracker-wandb-{recall.digest(run_id)}.json"


def _timespec(original: Method, settings: Any) -> Any:
    """A run keeps its folder, since scripts save their checkpoints in `wandb.run.dir`."""
    with job.guarded(_GUARD):
        if job.attempt() > 1 and settings.run_id and _pointer(settings.run_id).exists():
            return recall.read(_pointer(settings.run_id))["time"]
    return original(settings)


def _given_config() -> object:
    """`wandb.init` is imported by name in too many places to be replaced, so its frame is asked."""
    frame: Any = sys._getframe()
    while frame and not (frame.f_code.co_name == "init" and "config" in frame.f_code.co_varnames):
        frame = frame.f_back
    config = frame.f_locals["config"] if frame else None
    config = getattr(config, "__dict__", config)
    items = config.items() if isinstance(config, dict) else ()
    return {key: value for key, value in items if not _OF_A_RESUME.search(str(key))}


def _is_ours_to_keep(init: Any, settings: Any) -> bool:
    is_active = getattr(init._wl, "most_recent_active_run", None) is not None
    returns_that = is_active and settings.reinit in (False, "default", "return_previous")
    starts_anew = settings.fork_from or settings.resume_from or settings.resume == "never"
    return bool(job.attempt()) and not (settings._noop or returns_that or starts_anew)


def _generate_id(original: Method, *arguments: Any, **keywords: Any) -> Any:
    _fresh_ids.append(made := original(*arguments, **keywords))
    return made


def _recall_run(run: runs.Run, settings: Any) -> bool:
    """The script's own id wins, unless it has only just made that up, by the clock or at random."""
    given = settings.run_id
    if not given:
        return run.recall()
    is_assigned = settings.sweep_id or settings.resume == "must" or given == os.environ.get("WANDB_RUN_ID")
    is_made_up = not is_assigned and (given in _fresh_ids or runs.has_generated_part(given))

    def has_it(facts: dict[str, Any]) -> bool:
        return given in (facts["id"], *facts.get("aliases", ()))

    # A restart replays the clock and random ids, so a sweep that skips a fold may make up that fold's id.
    may_be_anothers = is_made_up and not settings.resume
    if not may_be_anothers and run.recall(has_it):
        return True
    if not is_made_up or not run.recall():
        if may_be_anothers and job.attempt() > 1 and any(map(has_it, runs.facts_of_all_ranks("wandb"))):
            settings.run_id = None
        return False
    run.remember(aliases=[*run.facts.get("aliases", ()), given])  # the script may put it in a checkpoint
    return True


def _set_run_id(original: Method, init: Any, settings: Any) -> None:
    run = None
    with job.guarded(_GUARD):
        if _is_ours_to_keep(init, settings):
            run = runs.Run(
                "wandb", [settings.project, settings.run_name, settings.run_group, _given_config()]
            )
            if _recall_run(run, settings):
                settings.run_id = run.facts["id"]
    original(init, settings)
    with job.guarded(_GUARD):
        if run and run.facts:
            recall.write(_pointer(settings.run_id), {"time": run.facts["time"]})
            settings.resume = "must" if settings.resume == "must" else "allow"
        elif run:
            _pointer(settings.run_id).unlink(missing_ok=True)
        if run:
            environment = sys.modules["wandb.env"]
            for folder in (settings.wandb_dir, environment.get_data_dir(), environment.get_cache_dir()):
                ledger.leave(os.path.abspath(folder))
            _opening[init] = run


def _set_suffix(original: Method, init: Any, settings: Any) -> None:
    """W&B would take a folder that exists for another run's."""
    if init in _opening and _opening[init].facts:
        settings.x_sync_dir_suffix = _opening[init].facts["suffix"]
    else:
        original(init, settings)


def _init(original: Method, init: Any, settings: Any, *others: Any, **keywords: Any) -> Any:
    run, held = _opening.pop(init, None), None
    with job.guarded(_GUARD):
        if run and run.facts:
            run.remember(file=os.path.abspath(settings.sync_file))
            held = wandb_files.set_aside(Path(run.facts["file"]))
        elif run:
            run.remember(
                id=settings.run_id, time=settings.timespec, suffix=getattr(settings, "x_sync_dir_suffix", "")
            )
            recall.write(_pointer(settings.run_id), {"time": run.facts["time"]})
        if run or settings.run_id not in _logs:
            _logs[settings.run_id] = None
    opened = original(init, settings, *others, **keywords)
    with job.guarded(_GUARD):
        if run:
            _opened[opened.id] = run
            _begin(opened, _Log(f"{opened.id} {run.facts['time']}"), held)
    return opened


def _interface(opened: Any) -> Any:
    return getattr(opened, "_interface", None) or opened._backend.interface


def _begin(opened: Any, log: _Log, held: int | None) -> None:
    """`held` is the number after the last row in the earlier attempts' files, if there were such attempts."""
    interface, settings = _interface(opened), opened._settings
    if settings.resumed and not settings._shared:  # online, where the server knows best
        log.send_row(interface, None, False, {})  # W&B sets its counter at the first request
        log.row = opened.step
    if held is not None and not settings._shared:
        # With `sync_tensorboard`, W&B adds rows that we do not see, so our numbers are not its own.
        resends = not sys.modules["wandb"].patched["tensorboard"]
        log.go_on(interface, held if settings._offline else log.row, resends)
        atexit.register(log.settle, interface)
    _logs[opened.id] = log


def _log_of(run_id: str) -> _Log | None:
    if run_id not in _logs and job.attempt():  # another process has opened it
        _logs[run_id] = None
        if _pointer(run_id).exists():
            _logs[run_id] = log = _Log(f"{run_id} {recall.read(_pointer(run_id))['time']}")
            rows = (entry.note for entry in reversed(log.journal.read()) if entry.note[0] is not None)
            log.row = sum(next(rows, [])[:2])
    return _logs.get(run_id)


def _publish_row(original: Method, interface: Any, request: Any) -> None:
    with job.guarded(_GUARD):
        if (log := _log_of(interface._stream_id)) and not log.admits_row(request):
            return
    original(interface, request)


def _publish_summary(original: Method, interface: Any, summary: Any) -> None:
    with job.guarded(_GUARD):
        if (log := _log_of(interface._stream_id)) and not log.admits_summary(summary):
            return
    original(interface, summary)


def _publish_metric(original: Method, interface: Any, metric: Any) -> None:
    with job.guarded(_GUARD):
        kinds = [kind for kind in _AGGREGATES if getattr(metric.summary, kind, False)]
        if kinds and (log := _log_of(interface._stream_id)):
            log.aggregates[metric.name or metric.glob_name] = kinds
    original(interface, metric)


def _log(original: Method, opened: Any, *arguments: Any, **keywords: Any) -> None:
    """The run has a copy of the counter, which must not count the repeats."""
    original(opened, *arguments, **keywords)
    if (log := _logs.get(opened._settings.run_id)) and log.earlier:
        for name in vars(opened).keys() & {"_step", "_local_step"}:
            vars(opened)[name] = log.row


def _finish(original: Method, opened: Any, exit_code: Any = None, **more: Any) -> Any:
    run = _opened.pop(opened._settings.run_id, None)
    with job.guarded(_GUARD):
        if log := _logs.get(opened._settings.run_id):
            log.settle(_interface(opened))
        # A framework may take the call that was skipped for one that failed.
        if log and run and run.had_ended and not log.has_news:
            run, exit_code = None, 0
    result = original(opened, exit_code, **more)
    with job.guarded(_GUARD):
        if run and not exit_code:
            run.end()
    return result


def _sanitize(original: Method, config: Any, key: str, val: Any, allow_val_change: Any = None) -> Any:
    """Online, a resumed run starts with its old configuration, and a changed value would be an error."""
    goes_on = any("file" in run.facts for run in _opened.values())
    return original(config, key, val, True if goes_on else allow_val_change)


def _join_files() -> None:
    """Join the files of each run, including the runs that this attempt has skipped."""
    with job.guarded("join W&B's files"):
        if job.attempt() > 1 and not hasattr(sys, "last_value"):
            for facts in runs.facts_of_all_ranks("wandb"):
                if "file" in facts:
                    wandb_files.join(Path(facts["file"]))


def hook(library: Any) -> None:
    interface = sys.modules["wandb.sdk.interface.interface_shared"].InterfaceShared
    if not hasattr(library._WandbInit, "set_run_id"):
        raise NotImplementedError("this version of W&B is too old")
    around(library.runid, "generate_id", _generate_id)
    around(interface, "_publish_partial_history", _publish_row)
    around(interface, "_publish_summary", _publish_summary)
    around(interface, "_publish_metric", _publish_metric)
    around(library.Run, "_log", _log)
    around(library.Run, "_finish", _finish)
    around(sys.modules["wandb.sdk.wandb_config"].Config, "_sanitize", _sanitize)
    timespec = library.Settings.timespec.fget
    library.Settings.timespec = property(lambda settings: _timespec(timespec, settings))
    if hasattr(library._WandbInit, "set_sync_dir_suffix"):
        around(library._WandbInit, "set_sync_dir_suffix", _set_suffix)
    around(library._WandbInit, "init", _init)
    around(library._WandbInit, "set_run_id", _set_run_id)
    atexit.register(_join_files)  # W&B registers its own later, and so has closed the files by then
