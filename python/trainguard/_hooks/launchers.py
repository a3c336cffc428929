"""Keep launchers from restarting their ranks, and pass on what only they know: how a rank ended."""

from __future__ import annotations

from typing import Any

from trainguard._core import ffi, job, patch
from trainguard._hooks import ending


def hook_elastic_launch(api: Any) -> None:
    """torchrun, accelerate and Ultralytics all end up here, however their restarts were asked for."""

    def launch_agent(original: patch.Method, config: Any, *arguments: Any, **keywords: Any) -> Any:
        with job.guarded("turn off the launcher's restarts"):
            ffi.tg_job_become_launcher()
            # A launcher whose nodes are no one run is the only party that can restart them all.
            is_apart = config.max_nodes > 1 and not ffi.tg_job_shares_run()
            asked = 0 if is_apart else config.max_restarts
            config.max_restarts -= asked
            if asked > 0 and job.attempt() == 1:
                job.notice(
                    f"the launcher's own restarts ({asked}) are turned off, so that only one of us restarts; "
                    "`trainguard run --max-restarts N` sets the limit"
                )
        return original(config, *arguments, **keywords)

    patch.around(api, "launch_agent", launch_agent)


_has_waited = False


def _report(pid: int, code: int | None, local_rank: int = -1) -> None:
    """The first report waits, so that the supervisor sees who is alive before the launcher ends them."""
    global _has_waited
    if code:
        ffi.tg_job_rank_ended(ffi.tg_job_standby_behind(pid), local_rank, code, not _has_waited)
        _has_waited = True


def _report_spawned(context: Any) -> None:
    with job.guarded("tell how a rank ended"):
        for process in context.processes:
            _report(process.pid, process.exitcode)


def hook_elastic_failures(errors: Any) -> None:

    def __post_init__(original: patch.Method, self: Any) -> None:
        with job.guarded("tell how a rank ended"):
            _report(self.pid, self.exitcode, self.local_rank)
        original(self)

    patch.around(errors.ProcessFailure, "__post_init__", __post_init__)


def _run_rank(original: patch.Method, function: Any, *rest: Any) -> None:
    def run(*arguments: Any) -> None:
        try:
            function(*arguments)
        except Exception as error:
            ending.report(error)
            raise

    original(run, *rest)


def _join(original: patch.Method, context: Any, *arguments: Any, **keywords: Any) -> Any:
    try:
        return original(context, *arguments, **keywords)
    except Exception:
        _report_spawned(context)
        raise


def _await_the_rest(original: patch.Method, context: Any, *arguments: Any, **keywords: Any) -> Any:
    _report_spawned(context)
    return original(context, *arguments, **keywords)


def hook_spawn(spawn: Any) -> None:
    """Follow mp.spawn and Lightning's ddp_spawn, where a child's exception goes to its parent in a file."""
    patch.around(spawn, "_wrap", _run_rank)
    patch.around(spawn.ProcessContext, "join", _join)
    if hasattr(spawn.ProcessContext, "_join_procs_with_timeout"):  # in newer releases
        patch.around(spawn.ProcessContext, "_join_procs_with_timeout", _await_the_rest)


def hook_lightning(subprocess_script: Any) -> None:
    """Rank 0 starts the others. When one of them fails, it kills them all, and itself."""
    observer = getattr(subprocess_script, "_ChildProcessObserver", None)  # older releases have none
    if observer is None:
        return

    def _terminate_all(original: patch.Method, self: Any) -> None:
        with job.guarded("tell how a rank ended"):
            for process in self._child_processes:
                _report(process.pid, process.returncode)
        original(self)

    patch.around(observer, "_terminate_all", _terminate_all)
