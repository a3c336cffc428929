"""In an automatic restart, give the job the code and the settings that it read before.

The library says, at each read, whether it has other bytes than the disk. The user's files are never touched.
"""

from __future__ import annotations

import _io
import builtins
import io
import itertools
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder, SourceFileLoader, spec_from_file_location

from trainguard._core import ffi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_open = io.open
_get_code = SourceFileLoader.get_code


def _holding(content: bytes) -> int:
    """Open a nameless file that holds `content`. Where the system allows, it is never on a disk."""
    if hasattr(os, "memfd_create"):
        descriptor: int = os.memfd_create("trainguard")
    else:
        import tempfile

        memory = os.path.abspath("/dev/shm")
        with tempfile.TemporaryFile(dir=memory if os.access(memory, os.W_OK) else None) as file:
            descriptor = os.dup(file.fileno())
    with _open(descriptor, "wb", closefd=False) as writer:
        writer.write(content)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor


def _open_kept(file: Any, *arguments: Any, **options: Any) -> Any:
    content = ffi.tg_job_inputs_kept(file, False)
    # Python would cache what its importer reads as the bytecode of the file on the disk.
    caller = sys._getframe().f_back
    is_import = caller and caller.f_back and caller.f_back.f_code is _get_code.__code__
    if content is not None and not is_import:
        arguments, options["opener"] = arguments[:6], lambda *_: _holding(content)
    return _open(file, *arguments, **options)


def _get_kept_code(self: Any, fullname: str) -> Any:
    path = self.get_filename(fullname)
    source = ffi.tg_job_inputs_kept(path, True)
    try:
        return _get_code(self, fullname) if source is None else self.source_to_code(source, path)
    except BaseException as error:
        _drop_our_frame(error)
        raise


def _drop_our_frame(error: BaseException) -> None:
    """Shorten the traceback. From Python 3.11 on, a bare `raise` goes on with the shorter one."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def install() -> None:
    """Call this before any library is imported, since a library may hold on to `open`."""
    original: Any = _open
    documentation = f"open{original.__text_signature__}\n--\n\n{original.__doc__}"
    ours = ffi.tg_job_inputs_make_open(original, _open_kept, documentation.encode(), _io)
    tokenize = sys.modules.get("tokenize")  # which reads the lines of a traceback
    for owner, name in ((builtins, "open"), (io, "open"), (_io, "open"), (tokenize, "_builtin_open")):
        if getattr(owner, name, None) is original:
            setattr(owner, name, ours)
    SourceFileLoader.get_code = _get_kept_code  # type: ignore[method-assign]


class _DeletedModules:
    """A finder for sys.meta_path that supplies the modules which have been deleted since."""

    def __init__(self, paths: set[str]) -> None:
        self.paths = paths

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        for folder in sys.path if path is None else path:
            stem = os.path.abspath(os.path.join(folder, name.rpartition(".")[2]))
            for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
                if file in self.paths:
                    return spec_from_file_location(name, file)
                if os.path.exists(file):
                    return None
            if not os.path.isdir(stem) and any(file.startswith(stem + os.sep) for file in self.paths):
                spec = ModuleSpec(name, None, is_package=True)  # it was a package without __init__.py
                spec.submodule_search_locations = [stem]
                return spec
        return None


def _run_instead_of_script(source: bytes) -> None:
    """Python reads its script in C. But if the script's path has an importer, Python takes it for a zip file,
    puts it on sys.path, and calls runpy."""
    import runpy

    runner: Any = runpy
    run_module = runner._run_module_as_main
    script = os.path.abspath(sys.argv[0]) if os.name == "nt" else os.path.join(os.getcwd(), sys.argv[0])

    def _run_module_as_main(*_: object) -> None:  # `exit_code` knows the frame by this name
        runner._run_module_as_main = run_module
        del sys.path_importer_cache[script], sys.path[0]
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(script if os.name == "nt" else os.path.realpath(script)))
        main = vars(sys.modules["__main__"])
        main.update(__file__=script, __cached__=None, __loader__=SourceFileLoader("__main__", script))
        try:
            exec(compile(source, script, "exec", dont_inherit=True), main)
        except BaseException as error:
            _drop_our_frame(error)
            raise

    runner._run_module_as_main = _run_module_as_main
    sys.path_importer_cache[script] = _run_module_as_main  # type: ignore[assignment]


def begin() -> None:
    """Call this once the process belongs to an attempt, and before Python looks at its script."""
    if not ffi.tg_job_inputs_supplies():
        return
    paths = itertools.takewhile(bool, map(ffi.tg_job_inputs_missing, itertools.count()))
    if deleted := {os.path.abspath(os.fsdecode(path)) for path in paths}:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _DeletedModules(deleted))
    if (
        sys.argv[0] not in ("", "-", "-c", "-m")
        and (source := ffi.tg_job_inputs_kept(sys.argv[0], True)) is not None
    ):
        _run_instead_of_script(source)
