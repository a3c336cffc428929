"""Keep launchers from restarting their ranks, and pass on what only they know: how a rank ended."""

from __future__ import annotations

import functools
from typing import Any

from trainguard._core import job
from trainguard._hooks import ending


def hook_elastic_launch(api: Any) -> None:
    """torchrun, accelerate and Ultralytics all end up here, however their restarts were asked for."""
    original = api.launch_agent

    @functools.wraps(original)
    def launch_agent(config: Any, *arguments: Any, **keywords: Any) -> Any:
        with job.guarded("turn off the launcher's restarts"):
            job.quick["tg_job_become_launcher"]()
            # A launcher whose nodes are no one run is the only party that can restart them all.
            is_apart = config.max_nodes > 1 and not job.quick["tg_job_shares_run"]()
            asked = 0 if is_apart else config.max_restarts
            config.max_restarts -= asked
            if asked > 0 and job.attempt() == 1:
                job.notice(
                    f"the launcher's own restarts ({asked}) are turned off, so that only one of us restarts; "
                    "`trainguard run --max-restarts N` sets the limit"
                )
        return original(config, *arguments, **keywords)

    api.launch_agent = launch_agent


_has_waited = False


def _report(pid: int, code: int | None, local_rank: int = -1) -> None:
    """The first report waits, so that the supervisor sees who is alive before the launcher ends them."""
    global _has_waited
    if code:
        types = (job._int64, job._int, job._int64, job._int)
        ended = job.declare(job.blocking, "tg_job_rank_ended", None, *types)
        ended(pid, local_rank, code, not _has_waited)
        _has_waited = True


def _report_spawned(context: Any) -> None:
    with job.guarded("tell how a rank ended"):
        for process in context.processes:
            _report(process.pid, process.exitcode)


def hook_elastic_failures(errors: Any) -> None:
    original = errors.ProcessFailure.__post_init__

    @functools.wraps(original)
    def __post_init__(self: Any) -> None:
        with job.guarded("tell how a rank ended"):
            _report(self.pid, self.exitcode, self.local_rank)
        original(self)

    errors.ProcessFailure.__post_init__ = __post_init__


def hook_spawn(spawn: Any) -> None:
    """mp.spawn, and Lightning's ddp_spawn. A child's exception goes to its parent, through a file."""
    original_wrap, original_join = spawn._wrap, spawn.ProcessContext.join
    original_await: Any = getattr(spawn.ProcessContext, "_join_procs_with_timeout", None)  # in newer releases

    @functools.wraps(original_wrap)
    def _wrap(function: Any, *rest: Any) -> None:
        def run(*arguments: Any) -> None:
            try:
                function(*arguments)
            except Exception as error:
                ending.report(error)
                raise

        original_wrap(run, *rest)

    @functools.wraps(original_join)
    def join(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return original_join(self, *arguments, **keywords)
        except Exception:
            _report_spawned(self)
            raise

    def await_the_rest(self: Any, *arguments: Any, **keywords: Any) -> Any:
        _report_spawned(self)
        return original_await(self, *arguments, **keywords)

    spawn._wrap, spawn.ProcessContext.join = _wrap, join
    if original_await:
        spawn.ProcessContext._join_procs_with_timeout = await_the_rest


def hook_lightning(subprocess_script: Any) -> None:
    """Rank 0 starts the others. When one of them fails, it kills them all, and itself."""
    observer = getattr(subprocess_script, "_ChildProcessObserver", None)  # older releases have none
    if observer is None:
        return
    original = observer._terminate_all

    @functools.wraps(original)
    def _terminate_all(self: Any) -> None:
        with job.guarded("tell how a rank ended"):
            for process in self._child_processes:
                _report(process.pid, process.returncode)
        original(self)

    observer._terminate_all = _terminate_all
