"""Repeat an attempt's imports, and leave the process looking as if they had not happened."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, NoReturn

from trainguard import standby
from trainguard._core import ffi
from trainguard._core.imports import Finder
from trainguard.standby import variables as environment

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# A resume would import these of ours on its way to the first step.
_FOR_A_RESUME = ("_follow.follower", "_loop.loops", "_snapshot.capture")


@dataclass(eq=False)
class Import:
    """One line of the recipe, once it has been preloaded."""

    line: int
    name: str
    variables: dict[str, str | None]  # those that differed from the start, just before it
    path: list[str]
    surroundings: dict[str, object]
    modules: dict[str, ModuleType]
    asked: set[str]  # the variables that it read through os.environ
    drew_from: list[tuple[standby.Generator, object, object]]  # with the states before it and after
    variables_set: dict[str, str | None]
    path_added: list[str]
    finders_added: list[tuple[bool, Any]]  # with whether each went before Python's own

    def depends_on(self, variable: str) -> bool:
        return variable in self.asked or environment.is_native(variable)


def set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _give_up(line: int) -> NoReturn:
    """An import cannot be undone. The supervisor starts another standby, which stops short of this one."""
    ffi.tg_job_standby_refuse(line, 0)
    os._exit(1)


def file_of(module: object) -> str:
    """Return a module's file, without waking a module that loads its attributes lazily."""
    return (vars(module).get("__file__") if isinstance(module, ModuleType) else "") or ""


def _is_library(name: str) -> bool:
    top = name.partition(".")[0]
    file = file_of(sys.modules.get(top))
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return top not in ("trainguard", "__mp_main__", *sys.builtin_module_names) and not is_standard


_importing = 0  # the recipe's line
_gpu_guards = contextlib.ExitStack()


def guard_gpu(torch: Any) -> None:
    for owner, attribute, stand_in in (
        (torch.cuda, "_nvml_based_avail", lambda: True),  # is_available() then starts no driver
        (torch._C, "_cuda_init", lambda: _give_up(_importing)),
    ):
        if hasattr(owner, attribute):
            _gpu_guards.callback(setattr, owner, attribute, getattr(owner, attribute))
        else:
            _gpu_guards.callback(delattr, owner, attribute)
        setattr(owner, attribute, stand_in)


def _import_away_from_gpu(name: str, line: int) -> None:
    """The import may itself be the one that brings PyTorch in."""
    global _importing
    _importing = line
    with _gpu_guards:
        if "torch" in sys.modules:
            guard_gpu(sys.modules["torch"])
        else:
            finder = Finder({"torch": ["standby.preload:guard_gpu"]})
            sys.meta_path.insert(0, finder)
            _gpu_guards.callback(sys.meta_path.remove, finder)
        importlib.import_module(name)


def _is_shadowed(names: set[str], folders: list[str]) -> bool:
    """Whether the script's own folders, which we leave off the path, have a module of one of these names."""
    specs = (PathFinder.find_spec(name, folders) for name in names if "." not in name)
    return any(spec and spec.origin for spec in specs)


def _repeat(
    line: int, noted: dict[str, Any], first_variables: dict[str, str], states: dict[str, object]
) -> Import:
    set_variables(standby.changes(os.environ, first_variables))
    set_variables(noted["variables"])
    sys.argv[0] = noted["script"]
    variables, path, finders = dict(os.environ), list(sys.path), list(sys.meta_path)
    modules = set(sys.modules)
    generators = [
        (each, each[0](), states[key]) for key, each in standby.generators().items() if key in states
    ]
    for (_, put), _, before in generators:
        put(before)
    try:
        with environment.reads() as asked:
            _import_away_from_gpu(noted["name"], line)
    except Exception:
        _give_up(line)
    draws = [(each, before, each[0]()) for each, _, before in generators]
    for (_, put), own_state, _ in generators:
        put(own_state)
    added = sys.modules.keys() - modules
    if _is_shadowed(added, [folder for folder in noted["path"] if folder not in path]):
        _give_up(line)
    own = sys.meta_path.index(PathFinder)
    return Import(
        line,
        noted["name"],
        noted["variables"],
        noted["path"],
        noted["surroundings"],
        modules={name: sys.modules[name] for name in added if _is_library(name)},
        asked=asked,
        drew_from=[(each, before, after) for each, before, after in draws if after != before],
        variables_set=standby.changes(variables, os.environ),
        path_added=[folder for folder in sys.path if folder not in path],
        finders_added=[
            (at < own, finder) for at, finder in enumerate(sys.meta_path) if finder not in finders
        ],
    )


def _unsteady_variables(noted: dict[str, Any], earlier: list[Import]) -> set[str]:
    """Name the variables that the script may have set otherwise when it next reaches this import."""
    steady, unsteady = environment.set_above(noted["sources"])
    by_libraries = [setting for done in earlier for setting in done.variables_set.items()]
    return (
        unsteady
        | {name for name, value in noted["variables"].items() if (name, value) not in by_libraries} - steady
    )


def _hide(done: Import) -> None:
    for name, module in done.modules.items():
        sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        attributes = getattr(sys.modules.get(parent), "__dict__", {}) if parent not in done.modules else {}
        if attributes.get(child) is module:
            del attributes[child]
    sys.path[:] = [folder for folder in sys.path if folder not in done.path_added]
    sys.meta_path[:] = [
        finder for finder in sys.meta_path if all(finder is not f for _, f in done.finders_added)
    ]


def preload() -> list[Import]:
    recipe = ffi.tg_job_standby_recipe()
    first_variables, script = dict(os.environ), sys.argv[0]
    # The script may have silenced these, and if not, the first attempt has shown them.
    warnings.filterwarnings("ignore", module=".*")
    silence = warnings.filters[0]
    imports: list[Import] = []
    states: dict[str, object] = {}
    for line, text in enumerate(recipe.decode().splitlines(), 1):
        noted = ast.literal_eval(text)
        if noted["surroundings"] != standby.surroundings():
            break
        states.update(noted["states"])
        if "random" in states:  # the script had imported it, and so may have seeded it
            importlib.import_module("random")
        unsteady = _unsteady_variables(noted, imports)
        imports.append(_repeat(line, noted, first_variables, states))
        if any(map(imports[-1].depends_on, unsteady)):
            _give_up(line)
    warnings.filters[:] = [entry for entry in warnings.filters if entry is not silence]  # type: ignore[index]
    for name in _FOR_A_RESUME if "torch" in sys.modules else ():
        importlib.import_module(f"trainguard.{name}")
    for done in reversed(imports):
        _hide(done)
    set_variables(standby.changes(os.environ, first_variables))
    sys.argv[0] = script
    return imports
