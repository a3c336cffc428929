"""Make each file of a torch.distributed.checkpoint folder a save, at the step whose state it holds."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from trainguard._core import job
from trainguard._saves import saves
from trainguard._steps import progress

# Kept on the writer, which async_save hands to another thread or process while the steps go on.
_STEP, _WEIGHTS = "_trainguard_step", "_trainguard_weights"


def hook_filesystem(filesystem: Any) -> None:
    create_stream = filesystem.FileSystem.create_stream
    set_up = filesystem._FileSystemWriter.set_up_storage_writer

    @contextlib.contextmanager
    def create_staged_stream(self: Any, path: Any, mode: str) -> Iterator[Any]:
        with contextlib.ExitStack() as stack:
            if mode == "wb":
                flags = saves.IMPORTANT | vars(self).get(_WEIGHTS, 0)
                path = stack.enter_context(saves.staging(os.fspath(path), flags, vars(self).get(_STEP)))
            yield stack.enter_context(create_stream(self, path, mode))

    @functools.wraps(set_up)
    def set_up_storage_writer(self: Any, *arguments: Any, **keywords: Any) -> Any:
        vars(self.fs)[_STEP] = vars(self).pop(_STEP, None)
        vars(self.fs)[_WEIGHTS] = vars(self).pop(_WEIGHTS, 0) or saves.weight_flags()
        return set_up(self, *arguments, **keywords)

    filesystem.FileSystem.create_stream = create_staged_stream
    filesystem._FileSystemWriter.set_up_storage_writer = set_up_storage_writer


def hook_saver(saver: Any) -> None:
    original, make_writer = saver.async_save, saver._storage_setup
    on_disk = sys.modules["torch.distributed.checkpoint.filesystem"].FileSystemWriter

    @functools.wraps(original)
    def async_save(*arguments: Any, **keywords: Any) -> Any:
        writer = keywords.get("storage_writer")
        if writer is None:
            # As the save itself would, which is also the one to complain of a bad path.
            with contextlib.suppress(Exception):
                writer = make_writer(None, keywords.get("checkpoint_id"), reader=False)
        if isinstance(writer, on_disk):
            vars(writer)[_STEP] = job.get_step()
            vars(writer)[_WEIGHTS] = saves.weight_flags()
            keywords["storage_writer"] = writer
        return original(*arguments, **keywords)

    saver.async_save = async_save


def hook_state_dict(module: Any) -> None:
    """Before a load, PyTorch has a fresh optimizer make its state by an update that changes nothing."""
    module._init_optim_state = progress.paused()(module._init_optim_state)
