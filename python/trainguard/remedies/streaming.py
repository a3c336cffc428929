"""stream-save: a framework that builds its checkpoint in a buffer writes it straight to the file instead."""

from __future__ import annotations

import contextlib
import io
import os
import pathlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from trainguard import remedies
from trainguard._core import ffi, job, patch
from trainguard._saves import saves


def is_wanted() -> bool:
    """Ask before each save that would go through a buffer."""
    job.offer("stream-save")
    return "stream-save" in remedies.IN_FORCE


def save(path: str | os.PathLike[str], state: object, *arguments: Any, **keywords: Any) -> None:
    """Save through a file object, so that the file gets the bytes that a buffer would have got."""

    def write_to(file: Any) -> None:
        sys.modules["torch"].serialization.save(state, file, *arguments, **keywords)

    def write(to: str) -> None:
        with open(to, "wb") as file:
            write_to(file)

    remedies.confirm("stream-save")
    saves.save_file(os.fspath(path), write, ffi.TG_SAVE_IMPORTANT, lambda: saves.count_bytes(write_to))


class _Unwritten:
    """The buffer gives this in place of its bytes. Code that takes it for bytes gets a TypeError."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.arguments, self.keywords = arguments, keywords


@contextlib.contextmanager
def _deferring(written: list[pathlib.Path]) -> Iterator[None]:
    """Puts off this thread's torch.save(state, buffer) until path.write_bytes(buffer.getvalue())."""
    torch: Any = sys.modules["torch"]
    thread, torch_save, write_bytes = threading.get_ident(), torch.save, pathlib.Path.write_bytes

    def defer(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> None:
        # Pickling a tensor saves its storage to a buffer.
        if type(f) is not io.BytesIO or not isinstance(obj, dict) or threading.get_ident() != thread:
            torch_save(obj, f, *arguments, **keywords)
            return
        f.close()  # any other use of it must fail, and not find it empty
        vars(f)["getvalue"] = lambda: _Unwritten(obj, *arguments, **keywords)

    def write(self: pathlib.Path, data: Any) -> int:
        if not isinstance(data, _Unwritten):
            return write_bytes(self, data)
        written.append(self)
        save(self, *data.arguments, **data.keywords)
        return self.stat().st_size

    try:
        torch.save, pathlib.Path.write_bytes = defer, write  # type: ignore[method-assign]
        yield
    finally:
        torch.save, pathlib.Path.write_bytes = torch_save, write_bytes  # type: ignore[method-assign]


def hook_ultralytics(engine: Any) -> None:
    """This runs before the adapter's hook, so that its wrapper is the innermost."""

    def save_model(original: patch.Method, *arguments: Any, **keywords: Any) -> Any:
        if is_wanted():
            written: list[pathlib.Path] = []
            try:
                with _deferring(written):
                    return original(*arguments, **keywords)
            except (TypeError, ValueError):
                if written:
                    raise
            remedies.refuse("stream-save", "this version of Ultralytics uses its buffer in another way")
        return original(*arguments, **keywords)

    patch.around(engine.BaseTrainer, "save_model", save_model)
