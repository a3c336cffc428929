"""Tell the supervisor which rank this process is."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from trainguard._core import ffi, job, patch
from trainguard._hooks import ending


def hook_process_groups(c10d: Any) -> None:
    """Under mp.spawn, and in Lightning's first process, nothing else gives the rank away."""

    def init(original: patch.Method, *arguments: Any, **keywords: Any) -> Any:
        with job.guarded("tell this process's rank"):  # already now, since the others may never come
            given = {**dict(zip(inspect.signature(original).parameters, arguments)), **keywords}
            numbers = (given.get(name) for name in ("rank", "world_size"))
            ffi.tg_job_join(*(number if isinstance(number, int) else -1 for number in numbers))
        result = original(*arguments, **keywords)
        with job.guarded("tell this process's rank"):
            ffi.tg_job_join(c10d.get_rank(), c10d.get_world_size())
            if c10d.get_world_size() > 1:
                from trainguard._hooks import flight_recorder

                flight_recorder.listen(c10d.torch._C._distributed_c10d)
        return result

    def destroy(original: patch.Method, *arguments: Any, **keywords: Any) -> Any:
        # In a `finally`, this makes the peers fail, or blocks, before the exception has ended the script.
        error = sys.exc_info()[1]
        if isinstance(error, Exception):
            ending.send(error)
        return original(*arguments, **keywords)

    patch.around(c10d, "init_process_group", init)
    patch.around(c10d, "destroy_process_group", destroy)
