"""Read from a `for` statement's source what it carries from one iteration to the next.

Without the source, it finds nothing.
"""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator

_LARGEST_SOURCE = 300_000
_GROWERS = ("append", "extend")
CLOCKS = ("time", "perf_counter", "monotonic", "now")
_SHOWERS = ("print", "log", "info", "debug", "add_scalar", "set_postfix", "set_description")
_SUMMARIES = ("len", "sum", "float", "round", "min", "max", "mean", "item")


@functools.lru_cache(maxsize=8)
def parse(path: str) -> ast.Module:
    source = "".join(linecache.getlines(path))
    return ast.parse(source if len(source) < _LARGEST_SOURCE else "")


def dotted(node: ast.AST) -> str:
    """`name` or `name.attribute`; "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))


def _changed_in_place(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.AugAssign):
        return node.target
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _GROWERS:
        return node.func.value
    return None


def uses(node: ast.AST, sometimes: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each name with what is done to it, in the order in which Python gets there."""
    iterator = node.args[0] if isinstance(node, ast.Call) and node.args and called(node) == "next" else None
    if changed := iterator or _changed_in_place(node):
        yield dotted(changed), "change"
    if name := dotted(node):
        is_set = isinstance(getattr(node, "ctx", None), ast.Store)
        yield name, "read" if not is_set else "set sometimes" if sometimes else "set"
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.ListComp, ast.DictComp, ast.GeneratorExp)):
        children.reverse()
    for child in children:
        if not (isinstance(node, ast.AugAssign) and child is node.target):
            yield from uses(
                child, isinstance(node, ast.If) or (sometimes and child is not vars(node).get("target"))
            )


def is_only_shown(name: str, scope: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
    """Whether the variable's value goes nowhere but into a message, as a running loss does."""

    def is_used(node: ast.AST) -> bool:
        if called(node) in _SHOWERS:
            return False
        if dotted(node) == name:
            return isinstance(getattr(node, "ctx", None), ast.Load)
        changed = _changed_in_place(node)
        if changed and dotted(changed) == name:
            return False
        if not any(map(is_used, ast.iter_child_nodes(node))):
            return False
        if isinstance(node, ast.Assign) and all(called(part) in ("", *_SUMMARIES) for part in ast.walk(node)):
            others = {dotted(target) for target in node.targets} - seen - {name}
            return not all(
                other.isidentifier() and is_only_shown(other, scope, seen | {name}) for other in others
            )
        return True

    return not is_used(scope)
