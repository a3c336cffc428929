"""Read PyTorch's flight recorder when the supervisor asks, which it does only while the job is silent."""

from __future__ import annotations

import _thread
import json
import os
from typing import Any

from trainguard._core import ffi, job

# The recorder of gloo and of most other backends, and that of NCCL.
_PLAIN_DUMP, _GPU_DUMP = "_dump_fr_trace_json", "_dump_nccl_trace_json"
# Every rank must give these a tensor of the same size.
_EVEN = ("all_reduce", "allreduce", "broadcast", "reduce")

_listener = 0  # the process that has one; a fork does not inherit threads


def _is_behind(status: dict[str, str]) -> bool:
    return int(status["last_enqueued_collective"]) > int(status["last_completed_collective"])


def _oldest_pending(entries: list[dict[str, Any]]) -> dict[str, Any] | None:
    """A collective that the script never waited for can stay open after later ones have completed."""
    pending: dict[str, dict[str, Any]] = {}
    for entry in entries:
        group = entry["process_group"][0]
        if entry["retired"] or entry["state"] == "completed":
            pending.pop(group, None)
        else:
            pending.setdefault(group, entry)
    return next(iter(pending.values()), None)


class _Recorder:
    def __init__(self, dump: Any, on_gpu: bool) -> None:
        self.dump = dump
        self.on_gpu = on_gpu
        self.is_in_use = False
        self.statuses: object = None
        self.entry: dict[str, Any] | None = None

    def read(self, in_detail: bool) -> dict[str, Any] | None:
        """The oldest collective that has not completed; empty if all that is known is that there is one."""
        statuses = json.loads(self.dump(False, False)).get("pg_status", {})
        self.is_in_use = bool(statuses)
        if not any(map(_is_behind, statuses.values())):
            return None
        if self.on_gpu and not in_detail:  # listing them queries CUDA events, which a graph's capture forbids
            return {}
        if statuses != self.statuses or in_detail:
            self.statuses = statuses
            self.entry = _oldest_pending(json.loads(self.dump(True, False)).get("entries", []))
        return self.entry


def _describe(entry: dict[str, Any]) -> tuple[int, str, str, str]:
    operation = entry["profiling_name"].partition(":")[2] or entry["profiling_name"]
    name, description = entry["process_group"]
    sizes = ", ".join(map(str, entry["input_sizes"])) if operation in _EVEN else ""
    number = 0 if entry.get("is_p2p") else entry["collective_seq_id"]  # a send is answered by a receive
    return number, operation, "" if description == "default_pg" else name, sizes


def _serve(recorders: list[_Recorder]) -> None:
    with job.guarded("read PyTorch's flight recorder"):
        while True:
            in_detail = bool(ffi.tg_job_recorder_await())
            entries = (recorder.read(in_detail) for recorder in recorders)
            entry = next((entry for entry in entries if entry is not None), None)
            number, *texts = _describe(entry) if entry else (0, "", "", "")
            # A recorder that is turned off, or that this backend does not use, would say "in no collective".
            if entry is not None or any(recorder.is_in_use for recorder in recorders):
                ffi.tg_job_recorder_answer(entry is not None, number, *map(job.encode, texts))


def listen(c10d: Any) -> None:
    global _listener
    names = (name for name in (_GPU_DUMP, _PLAIN_DUMP) if hasattr(c10d, name))
    recorders = [_Recorder(getattr(c10d, name), name == _GPU_DUMP) for name in names]
    if recorders and _listener != os.getpid():
        _listener = os.getpid()
        _thread.start_new_thread(_serve, (recorders,))  # unknown to `threading`, so that nothing waits for it
