"""A resume runs the start of its epoch again, where the script may give its optimizer a group of weights.

The restored optimizer has that group already, and PyTorch would refuse it.
"""

from __future__ import annotations

from typing import Any

import torch

from trainguard._core import job, patch
from trainguard._core.patch import Method

_allowed_at: int | None = None  # a step


def _add_param_group(original: Method, *arguments: Any, **keywords: Any) -> None:
    try:
        original(*arguments, **keywords)
    except ValueError:
        if job.get_step() != _allowed_at:
            raise


def allow() -> None:
    """Ignore such a group until the job's next step."""
    global _allowed_at
    if _allowed_at is None:
        patch.around(torch.optim.Optimizer, "add_param_group", _add_param_group)
    _allowed_at = job.get_step()
