"""Wait as a standby, take over, and hand the script each preloaded library when it imports it."""

from __future__ import annotations

import copy
import ctypes
import gc
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import ModuleType
from typing import NoReturn

from trainguard import standby
from trainguard._core import ffi, identity, job
from trainguard._files import kept_inputs, stages
from trainguard.standby.preload import Import, file_of, preload, set_variables


class Revealer:
    """A finder and loader for sys.meta_path."""

    def __init__(self, imports: list[Import]) -> None:
        self.hidden = imports
        self.owners = {name: done for done in imports for name in done.modules}
        self.first_variables = dict(os.environ)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.owners or not self.fits(self.owners[name]):
            return None
        real = getattr(self.owners[name].modules[name], "__spec__", None)
        spec = copy.copy(real) if real and real.name == name else ModuleSpec(name, None)
        spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Python returns what sys.modules holds after this, not the empty module that it has made."""
        wanted = self.owners[module.__name__]
        while self.hidden and self.hidden[0].line <= wanted.line:
            self.reveal(self.hidden.pop(0))

    def difference(self, done: Import, pending: dict[str, str | None], finders: list[object]) -> str:
        """By then, earlier imports will have set the `pending` variables and added the `finders`."""
        now = {**standby.changes(self.first_variables, os.environ), **pending}
        names = [name for name in {*now, *done.variables} if now.get(name, 0) != done.variables.get(name, 0)]
        names = list(filter(done.depends_on, names))
        around = standby.surroundings(finders)
        names += [name for name, value in around.items() if value != done.surroundings[name]]
        return min(names, default="")

    def fits(self, wanted: Import) -> bool:
        """Whether to hand over what is preloaded. If not, it is forgotten, and Python imports it afresh."""
        # Once training is under way, it is enough that the library is as an undisturbed run would have it.
        if standby.has_stepped():
            return True
        pending: dict[str, str | None] = {}
        finders: list[object] = []
        for at, done in enumerate(self.hidden[: self.hidden.index(wanted) + 1]):
            if name := self.difference(done, pending, finders):
                return self.make_do(at, f"{name} differs from when the job first imported {done.name}")
            pending.update(done.variables_set)
            finders += [finder for _, finder in done.finders_added]
        return True

    def make_do(self, at: int, reason: str) -> bool:
        """The script has begun, and its top must not run twice. Native code loads only once."""
        rest = self.hidden[at:]
        files = [file_of(module) for done in rest for module in done.modules.values()]
        is_native = any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files)
        ffi.tg_job_standby_refuse(rest[0].line, not is_native and at == 0)
        if is_native:
            job.notice(
                f"{reason}, and the warm standby had loaded that already. If it matters: --standby off"
            )
        else:
            del self.hidden[at:]
            self.owners = {name: done for done in self.hidden for name in done.modules}
        return is_native

    def reveal(self, done: Import) -> None:
        for (get, put), before, after in done.drew_from:
            if get() == before:  # else the script has not seeded it, and any state will do
                put(after)
        sys.modules.update(done.modules)
        for name, module in done.modules.items():
            del self.owners[name]
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and parent not in done.modules:
                getattr(sys.modules[parent], "__dict__", {}).setdefault(child, module)
        set_variables(done.variables_set)
        sys.path += done.path_added
        for first, finder in done.finders_added:
            sys.meta_path.insert(0 if first else len(sys.meta_path), finder)
        for call in standby.after_torch if "torch" in done.modules else ():
            call()


def _stamp(path: str) -> int:
    """There are thousands of files, and `os.stat` is our slower stand-in."""
    try:
        return int(sys.modules[os.name].stat(path).st_mtime_ns)
    except OSError:
        return 0


def _interpreters_words() -> list[str]:
    """Return this Python's command line, up to the script's name."""
    count, words = ctypes.c_int(), ctypes.POINTER(ctypes.c_wchar_p)()
    ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))  # sys.orig_argv, before 3.10
    return [sys.executable, *words[1 : count.value - len(sys.argv[1:])]]


def _start_cold(command: list[str], variables: dict[str, str]) -> NoReturn:
    """Start Python afresh. This is possible only before the script has begun."""
    ffi.tg_job_standby_refuse(0, 1)
    if sys.platform == "win32":  # where exec would look like the job's end
        import subprocess

        os._exit(subprocess.call(command, env=variables))
    os.execve(command[0], command, variables)


def _words(read: Callable[[int], bytes | None]) -> list[str]:
    words: list[str] = []
    while (word := read(len(words))) is not None:
        words.append(os.fsdecode(word))
    return words


def stand_by() -> None:
    """Returns when this process is part of the next attempt."""
    del os.environ["TRAINGUARD_CHANNEL"]  # a Python that an import starts is no standby
    if not standby.is_connected:
        os._exit(1)
    imports = preload()
    # Someone may mend a library, or install another, while we wait. So may the job's own shell script.
    files = [file_of(module) for done in imports for module in done.modules.values()]
    files += [folder for folder in sys.path if folder.endswith("-packages")]
    stamps = list(map(_stamp, files))
    gc.collect()  # or Python would soon look through all that the imports made, while the job waits
    while not ffi.tg_job_standby_await(len(imports)):
        continue

    variables = dict(word.split("=", 1) for word in _words(ffi.tg_job_standby_variable))
    renewed = standby.changes(standby.first_variables, {**standby.first_variables, **variables})
    del renewed["TRAINGUARD_CHANNEL"]
    is_stale = list(map(_stamp, files)) != stamps
    if not standby.is_direct and (is_stale or any(done.asked & renewed.keys() for done in imports)):
        os._exit(1)  # the Python that has asked goes on by itself
    ffi.tg_job_standby_accept()
    os.environ.update(variables)
    interpreter, old_count = _interpreters_words(), len(sys.argv) - 1
    sys.argv[len(sys.argv) if standby.is_direct else 1 :] = _words(ffi.tg_job_standby_argument)
    if whole := getattr(sys, "orig_argv", None):
        whole[len(whole) - old_count :] = sys.argv[1:]
    ffi.tg_job_open(variables["TRAINGUARD_CHANNEL"].encode())
    if ffi.tg_job_attach() or is_stale or not identity.confirm():
        if is_stale:
            job.notice("starting Python again, without the warm standby: a library has changed on disk")
        _start_cold(interpreter + sys.argv[1:], {**standby.first_variables, **variables})
    importlib.invalidate_caches()  # a folder on the path may have been made meanwhile
    sys.meta_path.insert(0, Revealer(imports))
    ffi.tg_job_inputs_begin()
    kept_inputs.begin()
    with job.guarded("follow the job's files"):
        stages.begin()
