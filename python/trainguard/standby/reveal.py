"""Wait as a standby, take over, and hand the script each preloaded library when it imports it."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from trainguard import _library, standby
from trainguard.standby.preload import Import, file_of, preload, set_variables


class Revealer:
    """A finder and loader for sys.meta_path."""

    def __init__(self, imports: list[Import], command: list[str], block: str) -> None:
        self.hidden = imports
        self.owners = {name: done for done in imports for name in done.modules}
        self.command, self.block = command, block
        self.first_variables, self.first_folder = dict(os.environ), os.getcwd()
        self.process = os.getpid()
        self.unseeded = {read: read() for done in imports for read in done.drew_from}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.owners:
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

    def difference(self, done: Import) -> str:
        variables = standby.changes(self.first_variables, os.environ)
        names = [
            name
            for name in {*variables, *done.variables}
            if variables.get(name, 0) != done.variables.get(name, 0)
        ]
        names += [name for name, value in standby.surroundings().items() if value != done.surroundings[name]]
        names += ["a random generator" for read in done.drew_from if read() != self.unseeded[read]]
        return min(names, default="")

    def reveal(self, done: Import) -> None:
        # Once training is under way, it is enough that the library is as an undisturbed run would have it.
        if os.getpid() == self.process and not standby.has_stepped() and (name := self.difference(done)):
            self.start_cold(done.line, f"{name} differs from when it first imported {done.name}")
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

    def start_cold(self, line: int, reason: str) -> NoReturn:
        _library.quick["tg_job_standby_refuse"](line, 1)
        _library.notice(f"starting Python again, without the warm standby: {reason}")
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        os.chdir(self.first_folder)
        variables = {**self.first_variables, standby.VARIABLE: self.block}
        if sys.platform == "win32":  # where exec would look like the job's end
            import subprocess

            os._exit(subprocess.call(self.command, env=variables))
        os.execve(self.command[0], self.command, variables)


def _stamps(paths: list[str]) -> list[int]:
    return [os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths]


def _command() -> list[str]:
    import ctypes

    count, words = ctypes.c_int(), ctypes.POINTER(ctypes.c_wchar_p)()
    ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))  # sys.orig_argv, before 3.10
    return [sys.executable, *words[1 : count.value]]


def stand_by() -> None:
    """Returns when this process is the next attempt."""
    block = os.environ[standby.VARIABLE]
    del os.environ["TRAINGUARD_CHANNEL"]  # a Python that an import starts is no standby
    if not standby.connect():
        os._exit(1)
    imports = preload()
    # Someone may mend a library, or install another, while we wait.
    files = [file_of(module) for done in imports for module in done.modules.values()]
    files += [folder for folder in sys.path if folder.endswith("-packages")]
    stamps = _stamps(files)
    while not _library.blocking["tg_job_standby_await"](len(imports)):
        continue

    word = _library.declare(_library.quick, "tg_job_standby_order", _library._text, _library._int)
    channel, *added = map(
        os.fsdecode, itertools.takewhile(lambda text: text is not None, map(word, itertools.count()))
    )
    os.environ["TRAINGUARD_CHANNEL"] = channel
    sys.argv += added
    revealer = Revealer(imports, _command() + added, block)
    _library.quick["tg_job_open"](channel.encode())
    if _library.attach() or _stamps(files) != stamps:
        revealer.start_cold(0, "a library has changed on disk")
    sys.meta_path.insert(0, revealer)
