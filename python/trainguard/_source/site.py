"""What the source says of the line that a frame is running: the loops around it, and what comes after it.

Without the source, every answer is the cautious one.
"""

from __future__ import annotations

import ast
import dis
import functools
from collections.abc import Iterator
from types import CodeType, FrameType

from trainguard._source import loop_analysis
from trainguard._source.loop_analysis import called, dotted

_LOOPS = (ast.For, ast.While)
_BRANCHES = (ast.If, ast.Try, ast.ExceptHandler, ast.FunctionDef, *_LOOPS)
_COUNTERS = ("enumerate", "zip", "islice")
_COLLECTS = ("LIST_APPEND", "SET_ADD", "MAP_ADD")


def _has(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _rereads(assignment: ast.Assign | ast.AugAssign, name: str) -> bool:
    return name in _names(assignment if isinstance(assignment, ast.AugAssign) else assignment.value)


class Site:
    def __init__(self, path: str, line: int) -> None:
        try:
            self.tree = loop_analysis.parse(path)
        except (SyntaxError, ValueError):  # the file has been edited since Python read it
            self.tree = ast.parse("")
        self.line = line
        self.scope: ast.AST = self.tree
        self.loop: ast.For | None = None  # if the line is the head of one
        self.around: list[ast.For | ast.While] = []  # the other loops of its scope, outermost first
        for node in ast.walk(self.tree):
            if isinstance(node, ast.FunctionDef) and _has(node, line):
                self.scope, self.around = node, []
            elif isinstance(node, ast.For) and node.lineno <= line <= (node.iter.end_lineno or 0):
                self.loop = node
            elif isinstance(node, _LOOPS) and _has(node, line):
                self.around.append(node)
        self.assignments = [node for node in ast.walk(self.scope) if isinstance(node, ast.Assign)]
        #: The targets of the loops around it, and those of them that are `enumerate`'s count.
        self.swept: set[str] = set()
        self.counters: set[str] = set()
        for loop in self.around:
            if isinstance(loop, ast.For):
                self.swept |= _names(loop.target)
                if called(loop.iter) == "enumerate" and isinstance(loop.target, ast.Tuple):
                    self.counters |= _names(loop.target.elts[0])
        self.clocks = {
            name
            for each in self.assignments
            if any(called(part) in loop_analysis.CLOCKS for part in ast.walk(each.value))
            for name in _names(each.targets[0])
        }

    def assigned_before(self, whole_scope: bool) -> set[str]:
        """Return the names that the enclosing loops, or the whole function, assign before this line."""
        first = 0 if whole_scope else self.around[0].lineno if self.around else self.line
        return {
            name
            for each in self.assignments
            if first < each.lineno < self.line
            for name in _names(each.targets[0])
        }

    @functools.cached_property
    def mentions(self) -> set[str]:
        """The names, dotted ones too, that occur in the loop, or that the file passes to `next`."""
        nexts = (
            node.args for node in ast.walk(self.tree) if isinstance(node, ast.Call) and called(node) == "next"
        )
        nodes = [*(ast.walk(self.loop) if self.loop else ()), *(each[0] for each in nexts if each)]
        return set(map(dotted, nodes)) - {""}

    @functools.cached_property
    def loop_uses(self) -> dict[str, list[str]]:
        """Each name in the loop, with all that an iteration does to it, in order."""
        found: dict[str, list[str]] = {}
        for part in (self.loop.target, *self.loop.body) if self.loop else ():
            for name, use in loop_analysis.uses(part):
                found.setdefault(name, []).append(use)
        return found

    def counts(self) -> bool:
        """Whether the items pass through something that would start again from its own first."""
        assignments = self.assignments
        waiting = [self.loop.iter] if self.loop else []
        while waiting:
            node = waiting.pop()
            if isinstance(node, ast.Call):
                if called(node) in _COUNTERS and not dotted(node.func).endswith(".enumerate"):
                    return True
                waiting += [] if called(node) in ("batches", "enumerate") else node.args[:1]
            elif name := dotted(node):
                waiting += [each.value for each in assignments if dotted(each.targets[0]) == name]
                assignments = [each for each in assignments if dotted(each.targets[0]) != name]
        return False

    def carries(self, name: str) -> bool:
        """Whether an iteration may find in the variable what an earlier one did to it."""
        uses = self.loop_uses[name]
        if uses[0] == "set" or set(uses) == {"read"}:
            return False
        return not any(
            dotted(each.targets[0]) == name and called(each.value) in loop_analysis.CLOCKS
            for each in self.assignments
        )

    def only_shows(self, name: str, is_local: bool) -> bool:
        return loop_analysis.is_only_shown(name, self.scope if is_local else self.tree)

    def is_plain_break(self, line: int) -> bool:
        """Whether the loop, when left at that line without an exception, goes on to the next statement."""
        if self.loop is None or self.loop.orelse:
            return False
        nodes = list(ast.walk(self.loop))
        returns = [node for node in nodes if isinstance(node, ast.Return)]
        is_break = any(isinstance(node, ast.Break) and node.lineno == line for node in nodes)
        return not returns or (is_break and not any(_has(node, line) for node in returns))

    def _uses(self, name: str) -> Iterator[tuple[int, bool, set[ast.AST]]]:
        """Yield each use of the name: its line, whether it only stores, and the branches that it is in."""
        waiting: list[tuple[ast.AST, set[ast.AST]]] = [(self.scope, set())]
        while waiting:
            node, branches = waiting.pop()
            if isinstance(node, ast.Name) and node.id == name:
                yield node.lineno, isinstance(node.ctx, ast.Store), branches
            elif isinstance(node, (ast.AugAssign, ast.Assign)) and _rereads(node, name):
                yield node.lineno, False, branches
            else:
                inner = branches | {node} if isinstance(node, _BRANCHES) else branches
                other_arm = getattr(node, "orelse", []) if isinstance(node, _BRANCHES) else []
                for child in ast.iter_child_nodes(node):
                    waiting.append((child, branches | {other_arm[0]} if child in other_arm else inner))

    def _stale_reads(self, name: str) -> list[int]:
        """List the lines that may read what an iteration of the loop has left in the variable."""
        assert self.loop
        first, last, uses = self.loop.lineno, self.loop.end_lineno or 0, list(self._uses(name))
        stores = [(line, branches) for line, is_store, branches in uses if is_store]

        def is_fresh(read: int, within: set[ast.AST]) -> bool:
            # A line above the loop comes after it too, in the next turn of a loop around both.
            top = max((each.lineno for each in self.around if each.lineno <= read), default=0)
            since = last + 1 if read > last else first if read >= first else top
            return any(
                since <= line <= read
                and branches <= within
                and not any(isinstance(each, ast.FunctionDef) for each in within - branches)
                for line, branches in stores
            )

        return [line for line, is_store, within in uses if not is_store and not is_fresh(line, within)]

    def is_passing(self, name: str) -> bool:
        """Whether each turn of its loop is done with the variable, as with a file that an `if` opens."""
        return self.loop is not None and name.isidentifier() and not self._stale_reads(name)

    def is_dead_after(self, name: str) -> bool:
        """Whether nothing reads the value that its loop leaves in a variable of its scope."""
        is_argument = any(isinstance(each, ast.arg) and each.arg == name for each in ast.walk(self.scope))
        if self.loop is None or (is_argument and self.scope is not self.tree):
            return False
        # A loop around it runs it again, and it then goes on with what it left.
        goes_on = bool(self.around) and not any(
            self.around[-1].lineno <= each.lineno < self.line and name in _names(each.targets[0])
            for each in self.assignments
        )
        return not any(goes_on or not _has(self.loop, line) for line in self._stale_reads(name))


_site = functools.lru_cache(maxsize=64)(Site)


def of(frame: FrameType) -> Site:
    return _site(frame.f_code.co_filename, frame.f_lineno or 0)


@functools.lru_cache(maxsize=64)
def loop_number(code: CodeType, offset: int) -> int:
    """Which of the code's `for` statements has its head at that instruction, from 1. It is 0 for any other
    reader of an iterator, such as a comprehension, which would miss the items of a skipped loop."""
    instructions = list(dis.get_instructions(code))
    loops = [each for each in instructions if each.opname == "FOR_ITER"]
    # Python may place the frame at a long instruction's prefix, or at its cache.
    start = max(each.offset for each in instructions if each.offset <= offset)
    head = next(each for each in instructions if each.offset >= start and each.opname != "EXTENDED_ARG")
    if head not in loops or code.co_name.endswith(("comp>", "expr>")):
        return 0
    body = [each.opname for each in instructions if head.offset < each.offset < head.argval]
    return 0 if len(body) > 1 and body[-2] in _COLLECTS else loops.index(head) + 1


def is_leaving_loop(frame: FrameType) -> bool:
    """Whether the frame is dropping an iterator for a `break` or a `return`, and not for an exception."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("POP_TOP", "POP_ITER")
