"""The state of a training that no variable of the script leads to: the process's own, and libraries'
switches."""

from __future__ import annotations

import decimal
import logging
import os
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from trainguard._core import packages
from trainguard._follow import graph
from trainguard._follow.slots import EMPTY
from trainguard._state import states
from trainguard._state.states import State


def _attribute(owner: Any, name: str) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


_SWITCHES: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
    "folder": (os.getcwd, os.chdir),
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "gradients": (torch.is_grad_enabled, torch.set_grad_enabled),
    "threads": (torch.get_num_threads, torch.set_num_threads),
    "precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "deterministic": (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    "recursion": (sys.getrecursionlimit, sys.setrecursionlimit),
    "path": (
        lambda: list(sys.path),
        lambda saved: sys.path.extend(each for each in saved if each not in sys.path),
    ),
    "logging": (lambda: logging.root.level, logging.root.setLevel),
    "digits": (lambda: decimal.getcontext().prec, lambda saved: setattr(decimal.getcontext(), "prec", saved)),
    "errors": (lambda: sys.modules["numpy"].geterr(), lambda saved: sys.modules["numpy"].seterr(**saved)),
    "printing": (
        lambda: {
            name: each
            for name, each in sys.modules["numpy"].get_printoptions().items()
            if type(each) in (int, bool)
        },
        lambda saved: sys.modules["numpy"].set_printoptions(**saved),
    ),
    "benchmark": _attribute(torch.backends.cudnn, "benchmark"),
    "cudnn deterministic": _attribute(torch.backends.cudnn, "deterministic"),
}


def _switches() -> dict[str, Any]:
    found = {}
    for name, (get, _) in _SWITCHES.items():
        try:
            found[name] = get()
        except (RuntimeError, OSError, KeyError):  # the script has set it in a newer way, or has no NumPy
            continue
    return found


def _mark(value: Any) -> object:
    return (id(value), len(value)) if type(value) in (list, dict, set) else id(value)


class Process:
    """Only what has changed since the first step is kept, since the rest may rightly differ in a restart."""

    def __init__(self) -> None:
        self.variables, self.switches = dict(os.environ), _switches()
        self.raw: dict[Any, Any] | None = None  # the variables at the last snapshot
        self.touched: set[str] = set()  # one that changes back is kept too
        self.libraries: dict[str, dict[str, object]] = {}
        self.changed: set[tuple[str, str]] = set()

    def library_variables(self, held: Iterable[Any], used: set[str]) -> Iterator[tuple[graph.Key, Any]]:
        """Yield the variables of trusted modules that the script holds, names and has changed."""
        for module in (each for each in held if issubclass(type(each), types.ModuleType)):
            if packages.is_trusted(name := vars(module).get("__name__", "")):
                marks = {each: _mark(vars(module)[each]) for each in used & vars(module).keys()}
                first = self.libraries.setdefault(name, marks)
                self.changed.update((name, each) for each in marks if first.get(each) != marks[each])
        for name, each in self.changed - _MOVING:
            yield (name, "", each), vars(sys.modules[name]).get(each, EMPTY)

    def get(self) -> State:
        if (raw := getattr(os.environ, "_data", os.environ)) != self.raw:  # this spares decoding them all
            self.raw = dict(raw)
            self.touched.update(name for name, _ in self.variables.items() ^ os.environ.items())
        switches = {name: value for name, value in _switches().items() if self.switches.get(name) != value}
        self.switches.update(dict.fromkeys(switches, EMPTY))
        return {
            "variables": {
                name: os.environ.get(name)
                for name in self.touched
                if not states.is_secret(name, os.environ.get(name))
            },
            "switches": switches,
            "hooks": torch.utils.hooks.RemovableHandle.next_id,
        }

    def set(self, state: State) -> None:
        for name, value in state["variables"].items():
            self.touched.add(name)
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        for name, value in state["switches"].items():
            self.switches[name] = EMPTY
            _SWITCHES[name][1](value)
        handles = torch.utils.hooks.RemovableHandle
        handles.next_id = max(handles.next_id, state["hooks"])


_MOVING = {("sys", name) for name in ("modules", "path", "stdout", "stderr", "meta_path", "argv")}


def thread_doubts() -> Iterator[str]:
    for thread in threading.enumerate():
        target = vars(thread).get("_target") or vars(thread).get("function")
        modules = (type(thread).__module__, getattr(target, "__module__", "threading"))
        if not all(map(packages.is_trusted, modules)):
            yield f"the thread {thread.name} runs beside the loop"
