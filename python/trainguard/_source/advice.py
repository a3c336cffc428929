"""Work out, from a hand-written loop's source, the lines that would let it resume through `Run`."""

from __future__ import annotations

import ast
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from trainguard._core import ffi, job, paths
from trainguard._source import loop_analysis

# Whatever has one of these called on it has state.
_STATEFUL = ("parameters", "train", "step", "zero_grad", "state_dict", "update_parameters")


def _loops(frame: Any) -> Iterator[tuple[str, ast.AST, ast.For | ast.While]]:
    """The script's loops that are running, innermost first, each with its file and its function."""
    while frame:
        path = frame.f_code.co_filename
        tree = loop_analysis.parse(path) if paths.is_script(path) else ast.parse("")
        around = [
            node
            for node in ast.walk(tree)
            if isinstance(node, (ast.For, ast.While, ast.FunctionDef))
            and node.lineno <= (frame.f_lineno or 0) <= (node.end_lineno or 0)
        ]
        scope = next((node for node in reversed(around) if isinstance(node, ast.FunctionDef)), tree)
        yield from ((path, scope, node) for node in reversed(around) if not isinstance(node, ast.FunctionDef))
        frame = frame.f_back


def _stateful_names(scope: ast.AST) -> list[str]:
    uses = [node for node in ast.walk(scope) if isinstance(node, ast.Attribute) and node.attr in _STATEFUL]
    calls = {id(node.func) for node in ast.walk(scope) if isinstance(node, ast.Call)}
    owners = [
        use.value for use in sorted(uses, key=lambda use: _STATEFUL.index(use.attr)) if id(use) in calls
    ]
    passing = {node.id for loop in ast.walk(scope) if isinstance(loop, (ast.For, ast.comprehension))
               for node in ast.walk(loop.target) if isinstance(node, ast.Name)}  # fmt: skip
    names = [ast.unparse(owner) for owner in owners if isinstance(owner, (ast.Name, ast.Attribute))]
    for node in ast.walk(scope):  # these may be stepped in another function
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            maker = ast.unparse(node.value.func).lower()
            if any(word in maker for word in ("optim.", "scheduler", "gradscaler")):
                names.append(ast.unparse(node.targets[0]))
    return [name for name in dict.fromkeys(names) if name not in passing]


def _through_run(items: ast.expr, method: str) -> str:
    """Run goes inside a progress bar, and takes the place of `enumerate`."""
    if isinstance(items, ast.Call) and items.args:
        function = ast.unparse(items.func)
        rest = "".join(f", {ast.unparse(other)}" for other in (*items.args[1:], *items.keywords))
        if function.endswith("tqdm"):
            return f"{function}({_through_run(items.args[0], method)}{rest})"
        if function == "enumerate" and method == "batches":
            return _through_run(items.args[0], "enumerate") if not rest else f"run.{ast.unparse(items)}"
    return f"run.{method}({ast.unparse(items)})"


def _edited(loop: ast.For | ast.While, method: str) -> str:
    if isinstance(loop, ast.While):
        return f"for _ in run.epochs():  # and break unless {ast.unparse(loop.test)}"
    target = ast.unparse(loop.target)
    return f"for {target[1:-1] if target.startswith('(') else target} in {_through_run(loop.iter, method)}:"


def lines(frame: Any) -> str:
    loops = list(_loops(frame))[::-1]
    if not loops:
        return ""
    path, scope, outer = loops[0]
    is_batches = len(loops) == 1 and isinstance(outer, ast.For) and "range(" not in ast.unparse(outer.iter)
    names = ", ".join(_stateful_names(scope)) or "model, optimizer"
    changes = [
        (f"add before {os.path.basename(path)}:{outer.lineno}", text)
        for text in ("import trainguard", f"run = trainguard.Run({names})")
    ]
    for (path, _, loop), method in zip(loops, ["batches"] if is_batches else ["epochs", "batches"]):
        if method == "epochs" or isinstance(loop, ast.For):
            changes.append((f"change {os.path.basename(path)}:{loop.lineno} to", _edited(loop, method)))
    width = max(len(where) for where, _ in changes)
    return "\n".join(f"  {where:{width}}  {text}" for where, text in changes)


@functools.cache
def send() -> None:
    """Call from inside a step. The supervisor shows it if the job fails."""
    if os.environ.get("WORLD_SIZE", "1") != "1" or "trainguard._run" in sys.modules:
        return
    frame: Any = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith("trainguard.adapters."):
        frame = frame.f_back
    with job.guarded("read the script's loops"):
        if not frame and (text := lines(sys._getframe())):
            ffi.tg_job_advise(job.encode(text))
