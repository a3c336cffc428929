"""What one attempt has chosen, for the later ones to choose again. It is kept in RUN/adapters."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from trainguard._core import distributed, identity, job
from trainguard._saves import saves

VERSION = 1
_Answer = TypeVar("_Answer")


def own_rank() -> int:
    """Before the ranks have joined, only their variables tell them apart."""
    return int(
        max(distributed.rank(), *(int(os.environ.get(name) or 0) for name in ("LOCAL_RANK", "NODE_RANK")))
    )


def folder() -> Path:
    return Path(job.run_folder(), "adapters")


def digest(text: str) -> str:
    return hashlib.sha256(job.encode(text)).hexdigest()[:16]


def make_folder(path: Path, exist_ok: bool = True) -> None:
    """Make a folder under `folder()`, and those between. The job may share that one, so each is private."""
    if path != folder() and folder() in path.parents and not path.parent.is_dir():
        make_folder(path.parent)
    path.mkdir(mode=0o700, parents=True, exist_ok=exist_ok)


def write(path: Path, fields: Mapping[str, Any]) -> None:
    make_folder(path.parent)
    with saves.untracked():
        saves.write_bytes(path, json.dumps({"version": VERSION, **fields}, indent=1).encode())
    with contextlib.suppress(OSError):  # some file systems have no modes
        path.chmod(0o600)


def read(path: Path) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(path.read_bytes())
    if fields.pop("version") != VERSION:
        raise ValueError(f"{path} is from a newer trainguard")
    return fields


def claims(rank: int) -> Path:
    return folder() / "claims" / f"attempt-{job.attempt()}-rank-{rank}"


def take(name: str, rank: int) -> bool:
    """Claim a name, which only the first to ask in an attempt gets. A job may be several programs, so it is
    on disk."""
    try:
        make_folder(claims(rank) / name, exist_ok=False)
    except FileExistsError:
        return False
    return True


def _next_choice(question: str, rank: int) -> Path:
    names = (f"choice-{digest(question)}-{count}" for count in itertools.count(1))
    return folder() / f"{next(name for name in names if take(name, rank))}.json"


def same(question: str, choose: Callable[[], _Answer], shared: bool = False) -> _Answer:
    """The answer, a JSON value, that this process got in an earlier attempt when it had asked this question
    as many times. Each rank has its own answers, unless they are `shared`: then rank 0's are kept for all."""
    rank = own_rank()
    path = _next_choice(f"{identity.name} {0 if shared else rank} {question}", rank)
    # Version 0.1 kept the answers of all processes in one series.
    for kept in (path, _next_choice(question, rank)) if shared else (path,):
        if kept.exists():
            answer: _Answer = read(kept)["answer"]
            return answer
    answer = choose()
    if rank == 0 or not shared:
        write(path, {"answer": answer})
    return answer
