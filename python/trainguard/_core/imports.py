"""Run a hook just after the job imports a module, so that we never import a framework ourselves."""

from __future__ import annotations

import sys

from trainguard._core import exit_code, job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def run_hooks(module: ModuleType, hooks: Sequence[str]) -> None:
    for hook in hooks:
        with job.guarded(f"hook {module.__name__}"):
            ours, function = hook.split(":")
            getattr(__import__(f"trainguard.{ours}", fromlist=[function]), function)(module)


class _Loader:
    """This stands in for a module's loader until the module runs, and leaves no trace on the module."""

    def __init__(self, spec: ModuleSpec, hooks: Sequence[str]) -> None:
        self.loader: Any = spec.loader
        self.spec = spec
        self.hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        run_hooks(module, self.hooks)


class Finder:
    """A finder for sys.meta_path. `hooks` has the form of `_bootstrap.HOOKS`."""

    def __init__(self, hooks: dict[str, list[str]]) -> None:
        self.hooks = hooks
        self.searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        exit_code.look_for_script()
        if name not in self.hooks or name in self.searching:
            return None
        self.searching.add(name)  # other import hooks ask every finder too, and so come back here
        try:
            for finder in list(sys.meta_path):
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec, self.hooks[name])  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self.searching.discard(name)
