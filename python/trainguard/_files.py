"""The job's files across a restart (src/job/ledger.h)."""

from __future__ import annotations

import os
from collections.abc import Callable

#: Each is called just before a resume point is made, to flush what a writer still holds in memory.
before_mark: list[Callable[[], object]] = []


def leave(path: str | os.PathLike[str]) -> None:
    """A resume is never to cut or remove this file, or any in this folder."""
