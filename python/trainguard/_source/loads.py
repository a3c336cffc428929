"""Could the code that saves a checkpoint also load one? If so, a restart may resume with no help."""

from __future__ import annotations

import ast
import functools
import sys
import warnings

from trainguard._core import paths

_SOURCE_LIMIT = 2_000_000
_LOADERS = {
    "load_state_dict",
    "load_checkpoint",
    "load_from_checkpoint",
    "load_state",
    "load_file",
    "load_model",
    "safe_open",
}


def _names_of_torch_load(tree: ast.AST) -> set[str]:
    names = {"torch.load"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {f"{name.asname}.load" for name in node.names if name.name == "torch"}
        elif isinstance(node, ast.ImportFrom) and node.module in ("torch", "torch.serialization"):
            names |= {name.asname or name.name for name in node.names if name.name == "load"}
    return names


@functools.cache
def _has_load(path: str) -> bool:
    if not paths.is_script(path):
        return False
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has already given them, when it read the file itself
            tree = ast.parse(file.read(_SOURCE_LIMIT))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False
    torch_load = _names_of_torch_load(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, (ast.Name, ast.Attribute)):
            called = ast.unparse(node.func)
            if called in torch_load or called.rpartition(".")[2] in _LOADERS:
                return True
    return False


def caller_can_load() -> bool:
    """Whether the script, or a module of the user's that is on the stack, has a call that loads one."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if script and _has_load(script):
        return True
    frame = sys._getframe().f_back
    while frame and not _has_load(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None
