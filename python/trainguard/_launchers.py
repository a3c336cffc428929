"""Keep launchers from restarting their ranks."""

from __future__ import annotations

import functools
from typing import Any

from trainguard import _library


def hook_elastic_launch(api: Any) -> None:
    """torchrun, accelerate and Ultralytics all end up here, however their restarts were asked for."""
    original = api.launch_agent

    @functools.wraps(original)
    def launch_agent(config: Any, *arguments: Any, **keywords: Any) -> Any:
        with _library.guarded("turn off the launcher's restarts"):
            _library.quick["tg_job_become_launcher"]()
            asked, config.max_restarts = config.max_restarts, 0
            if asked > 0 and _library.attempt() == 1:
                _library.notice(
                    f"the launcher's own restarts ({asked}) are turned off, so that only one of us restarts; "
                    "`trainguard run --max-restarts N` sets the limit"
                )
        return original(config, *arguments, **keywords)

    api.launch_agent = launch_agent
