"""MLflow. The fluent API, MlflowClient and every framework's logger all end in TrackingServiceClient."""

from __future__ import annotations

import atexit
import collections
import contextlib
import copy
import functools
import os
import sys
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from trainguard._core import job
from trainguard._core.patch import Method, around
from trainguard._files import ledger
from trainguard.trackers import entries, runs

_opened: dict[str, runs.Run] = {}  # by the run's id, as the next is
_logs: dict[str, _Log] = {}
_GUARD = "keep MLflow's run as one"


def _entities() -> Any:
    return sys.modules["mlflow.entities"]


def _refusal() -> Any:
    return sys.modules["mlflow.exceptions"].MlflowException


@functools.cache
def _leave(uri: str) -> None:
    """A store's files are consistent only with each other, so a resume must not take some of them back."""
    parts = urlparse(uri)
    if parts.scheme == "sqlite":
        ledger.leave(os.path.abspath(parts.path[1:]))
    elif parts.scheme == "file":
        ledger.leave(os.path.abspath(url2pathname(parts.path)))
    elif len(parts.scheme) < 2:  # none, or a drive's letter
        ledger.leave(os.path.abspath(uri))


class _Log:
    """What this process logs to one run. MLflow can take nothing back, so a repeat is left out."""

    def __init__(self, client: Any, run_id: str, name: str) -> None:
        self.store, self.run_id = client.store, run_id
        self.journal = entries.Journal(f"mlflow {name}")
        self.params: dict[str, str] = {}
        self.system_steps = 0
        self.owed: dict[str, Any] = {}  # the last values of metrics that came out otherwise the second time
        self.has_news = False
        if job.attempt() > 1:
            data = client.get_run(run_id).data
            self.params = dict(data.params)
            earlier = self.journal.earlier()
            self.resend(client, earlier)
            self.journal.expect(earlier)
            # MLflow's monitor goes on counting by itself only in a run that the script opened by its id.
            for key in [key for key in data.metrics if key.startswith("system/") and run_id in _opened][:1]:
                self.system_steps = 1 + max(metric.step for metric in client.get_metric_history(run_id, key))
            atexit.register(self.settle)

    def resend(self, client: Any, earlier: list[entries.Entry]) -> None:
        """Asynchronous logging loses its queue in a crash."""
        by_key = collections.defaultdict(list)
        for entry in earlier:
            by_key[entry.series].append(_entities().Metric(entry.series, *entry.note, entry.label))
        for key, metrics in by_key.items():
            job.beat()
            with contextlib.suppress(_refusal()):  # as it was refused then
                history = client.get_metric_history(self.run_id, key)
                held = {(metric.step, metric.timestamp) for metric in history}
                self.send([metric for metric in metrics if (metric.step, metric.timestamp) not in held])

    def send(self, metrics: list[Any]) -> None:
        for at in range(0, len(metrics), 1000):
            self.store.log_batch(self.run_id, metrics=metrics[at : at + 1000], params=[], tags=[])

    def admit(self, metric: Any) -> Any:
        """The metric to log, or None."""
        key, step = metric.key, metric.step
        if isinstance(key, str) and key.startswith("system/"):
            moved = copy.copy(metric)
            moved._step = step + self.system_steps
            return moved
        try:
            value, label, timestamp = float(metric.value), int(step), int(metric.timestamp)
        except (TypeError, ValueError, RuntimeError):
            return metric  # for MLflow to refuse
        digest = entries.digest(key, repr(value).encode())
        self.owed.pop(key, None)
        if old := self.journal.repeated(key, label, digest):
            if self.journal.is_outdated(old, digest):
                self.owed[key] = _entities().Metric(key, value, max(timestamp, old.note[1] + 1), label)
            return None
        self.has_news = True
        self.journal.add(key, label, digest, [value, timestamp])
        return metric

    def admits_param(self, key: str, value: str) -> bool:
        """MLflow raises an error for a changed parameter, which would end a job that is otherwise well."""
        if self.params.get(key, value) == value:
            return True
        job.notice(f"MLflow's parameter {key} has another value now; the run keeps its first")
        return False

    def settle(self) -> None:
        """A metric's last value is the run's result, so it must be that of the job's final weights."""
        with job.guarded(_GUARD):
            owed, self.owed = list(self.owed.values()), {}
            self.send(owed)


def _log_of(client: Any, run_id: str) -> _Log | None:
    if run_id not in _logs and job.attempt():
        with contextlib.suppress(_refusal()):  # the call will raise it
            _logs[run_id] = _Log(client, run_id, run_id)
    return _logs.get(run_id)


def _reopen(client: Any, run: runs.Run, tags: dict[str, str]) -> Any:
    try:
        found = client.get_run(run.facts["id"])
    except Exception as error:
        if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    if found.info.lifecycle_stage != "active":
        return None
    if not run.ended:
        client.update_run(found.info.run_id, status="RUNNING")
    if missing := [_entities().RunTag(key, tags[key]) for key in tags.keys() - found.data.tags.keys()]:
        client.store.log_batch(found.info.run_id, metrics=[], params=[], tags=missing)
    return client.get_run(found.info.run_id)


def _create_run(
    original: Method,
    client: Any,
    experiment_id: Any,
    start_time: Any = None,
    tags: Any = None,
    run_name: Any = None,
) -> Any:
    run = found = None
    with job.guarded(_GUARD):
        if job.attempt():
            given = dict(tags or {})
            traits = [run_name or given.get("mlflow.runName"), given.get("mlflow.parentRunId") is None]
            run = runs.Run("mlflow", traits)
            found = _reopen(client, run, given) if run.recall() else None
    if found is None:
        found = original(client, experiment_id, start_time=start_time, tags=tags, run_name=run_name)
    with job.guarded(_GUARD):
        if run:
            run_id = found.info.run_id
            # If the script has deleted its store, the new run gets the old one's metrics from the journal.
            run.remember(id=run_id, journal=run.facts.get("journal", run_id))
            _leave(found.info.artifact_uri)
            _opened[run_id] = run
            _logs[run_id] = _Log(client, run_id, run.facts["journal"])
    return found


def _nothing_to_wait_for(synchronous: bool) -> Any:
    return None if synchronous else sys.modules["mlflow.utils.async_logging.run_operations"].RunOperations([])


def _log_metric(
    original: Method, client: Any, run_id: str, key: str, value: Any, timestamp: Any = None, step: Any = None,
    synchronous: bool = True, **more: Any,
) -> Any:  # fmt: skip
    with job.guarded(_GUARD):
        timestamp = int(time.time() * 1000) if timestamp is None else timestamp
        if log := _log_of(client, run_id):
            metric = log.admit(_entities().Metric(key, value, timestamp, step or 0))
            if metric is None:
                return _nothing_to_wait_for(synchronous)
            step = metric.step
    return original(client, run_id, key, value, timestamp, step, synchronous=synchronous, **more)


def _log_param(
    original: Method, client: Any, run_id: str, key: str, value: Any, synchronous: bool = True
) -> Any:
    with job.guarded(_GUARD):
        if (log := _log_of(client, run_id)) and not log.admits_param(key, str(value)):
            return value if synchronous else _nothing_to_wait_for(synchronous)
    return original(client, run_id, key, value, synchronous=synchronous)


def _log_batch(
    original: Method, client: Any, run_id: str, metrics: Iterable[Any] = (), params: Iterable[Any] = (),
    tags: Any = (), synchronous: bool = True, **more: Any,
) -> Any:  # fmt: skip
    with job.guarded(_GUARD):
        if (metrics or params) and (log := _log_of(client, run_id)):
            params = [param for param in params if log.admits_param(param.key, param.value)]
            metrics = [metric for metric in map(log.admit, metrics) if metric is not None]
            if not (metrics or params or tags):
                return _nothing_to_wait_for(synchronous)
    return original(client, run_id, metrics, params, tags, synchronous=synchronous, **more)


def _set_terminated(
    original: Method, client: Any, run_id: str, status: Any = None, end_time: Any = None
) -> Any:
    run, log = _opened.get(run_id), _logs.get(run_id)
    with job.guarded(_GUARD):
        if log:
            log.settle()
        # A framework may take the call that was skipped for one that failed.
        if run and log and run.had_ended and not log.has_news:
            status, end_time = run.facts["end"]
            run = None
    result = original(client, run_id, status=status, end_time=end_time)
    with job.guarded(_GUARD):
        if run:
            run.facts["end"] = status, end_time or int(time.time() * 1000)
            run.end()
    return result


def _connect(original: Method, client: Any, tracking_uri: str, *arguments: Any, **keywords: Any) -> None:
    with job.guarded(_GUARD):
        _leave(str(tracking_uri))
    original(client, tracking_uri, *arguments, **keywords)


def hook(module: Any) -> None:
    client = module.TrackingServiceClient
    around(client, "__init__", _connect)
    around(client, "create_run", _create_run)
    around(client, "log_metric", _log_metric)
    around(client, "log_param", _log_param)
    around(client, "log_batch", _log_batch)
    around(client, "set_terminated", _set_terminated)
