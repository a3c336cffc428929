"""What the trackers hold, read from their files, in a form that two folders can be compared in."""

import json
import re
import struct
from pathlib import Path

TIMING = re.compile(r"runtime|per_second|speed|^_timestamp|^_wandb")


def wandb_records(path):
    """A .wandb file has blocks of 32 KiB, and each chunk in them says whether it ends a record."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, record = path.read_bytes(), 7, b""
    while at < len(content):
        if -at % 32768 < 7:
            at += -at % 32768
        length, place = struct.unpack_from("<HB", content, at + 4)
        record += content[at + 7 : at + 7 + length]
        at += 7 + length
        if place in (1, 4):
            yield Record.FromString(record)
            record = b""


def wandb_values(items):
    values = {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
    return {key: value for key, value in values.items() if not TIMING.search(key)}


def wandb_runs(folder):
    """Each run's rows, its exit codes, and what the script put in its summary. Text is left out."""
    runs = []
    for path in Path(folder).glob("**/wandb/*run-2*/*.wandb"):
        records = list(wandb_records(path))
        rows = [wandb_values(record.history.item) for record in records if record.HasField("history")]
        for row in rows:
            row.pop("remark", None)
            if "picture.path" in row:
                assert (path.parent / "files" / row.pop("picture.path")).exists()
        summary = {}
        for record in records:
            summary.update(wandb_values(record.summary.update))
        aggregates = {
            key: value for key, value in summary.items() if isinstance(value, dict) and "max" in value
        }
        exits = [record.exit.exit_code for record in records if record.HasField("exit")]
        runs.append({"rows": rows, "exits": exits, "early": summary.get("early"), "aggregates": aggregates})
    return sorted(runs, key=lambda run: json.dumps(run, sort_keys=True))


def mlflow_runs(folder):
    from mlflow import MlflowClient

    client = MlflowClient(Path(folder, "mlruns").absolute().as_uri())
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = []
    for run in sorted(client.search_runs(experiments), key=lambda run: run.info.start_time):
        metrics = {}
        for key in run.data.metrics:
            history = sorted(client.get_metric_history(run.info.run_id, key), key=lambda metric: metric.step)
            metrics[key] = [(metric.step, None if TIMING.search(key) else metric.value) for metric in history]
        is_nested = "mlflow.parentRunId" in run.data.tags
        runs.append([run.info.status, is_nested, run.data.params.get("fold"), metrics])
    return runs


def tensorboard_runs(folder):
    """The events of each file, in their order there."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    files = []
    for path in Path(folder).rglob("*tfevents*"):
        events = LegacyEventFileLoader(str(path)).Load()
        values = [(event.step, value) for event in events for value in event.summary.value]
        files.append(
            [
                (step, value.tag, 0 if TIMING.search(value.tag) else value.simple_value)
                for step, value in values
            ]
        )
    return sorted(files), len({path.parent for path in Path(folder).rglob("*tfevents*")})


def assert_tracked_alike(folder, baseline):
    for read in (mlflow_runs, tensorboard_runs, wandb_runs):
        assert read(folder) == read(baseline)
        assert len(str(read(baseline))) > 100
