"""Recover the call into PyTorch that a frame was making, from its source and its variables.

The arguments are evaluated again, without running any of the job's code: names and attributes are looked up,
and PyTorch's functions run on twins of the tensors, which have their layout but no storage.
"""

from __future__ import annotations

import ast
import dis
import inspect
import itertools
import linecache
import operator
import types
from typing import Any

import torch

from trainguard._reproducer.operation import Operation, Unrecoverable, describe, is_plain

_OPERATORS: dict[type, tuple[Any, str]] = {
    ast.MatMult: (operator.matmul, "torch.matmul"),
    ast.Add: (operator.add, "torch.add"),
    ast.Sub: (operator.sub, "torch.sub"),
    ast.Mult: (operator.mul, "torch.mul"),
    ast.Div: (operator.truediv, "torch.div"),
    ast.FloorDiv: (operator.floordiv, "torch.floor_divide"),
    ast.Pow: (operator.pow, "torch.pow"),
}
_NAMESPACES = ("", ".nn.functional", ".linalg", ".fft", ".special", "._VF", "._C._nn")
# Their lists are values, where those of other functions are sizes or dimensions.
_FROM_VALUES = ("new", "new_tensor", "tensor", "as_tensor", "asarray")
_HELPERS = ("torch.nn.functional", "torch.nn.modules.utils", "torch.nn._reduction", "math")


def name_of(function: Any) -> str | None:
    """How a script would spell one of PyTorch's native functions. None for anything else."""
    if type(function) in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}" if str(function).startswith("aten.") else None
    if isinstance(function, types.MethodDescriptorType) and function.__objclass__ in torch.Tensor.__mro__:
        return f"torch.Tensor.{function.__name__}"
    if isinstance(function, types.BuiltinFunctionType):
        for space in _NAMESPACES:
            owner = operator.attrgetter(space[1:])(torch) if space else torch
            for name in (function.__name__, function.__name__.partition("_")[2]):  # fft_rfft is fft.rfft
                if getattr(owner, name, None) is function:
                    return f"torch{space}.{name}"
    return None


class _Evaluator:
    def __init__(self, frame: types.FrameType) -> None:
        self.scopes = frame.f_locals, frame.f_globals, frame.f_builtins
        self.device = "cpu"  # of the tensors that twins stand for

    def twin(self, value: Any) -> Any:
        """Also refuses all that could run the job's code when computed with."""
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self.twin, value))
        if not is_plain(value):
            if type(value) not in (slice, type(...)):
                describe(value)
            return value
        if value.is_meta:
            return value
        self.device = self.device if value.device.type == "cpu" else str(value.device)
        storage = torch.empty(value.untyped_storage().nbytes(), dtype=torch.uint8, device="meta")
        twin = storage.new_empty(0, dtype=value.dtype)
        twin.set_(storage.untyped_storage(), value.storage_offset(), value.shape, value.stride())
        return twin.requires_grad_(value.requires_grad)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, torch.Tensor):
            return getattr(self.twin(owner), name)
        if isinstance(owner, types.ModuleType) and owner.__name__.partition(".")[0] == "torch":
            return getattr(owner, name)
        if isinstance(owner, torch.nn.Module):
            for table in (owner._parameters, owner._buffers, owner._modules):
                if name in table:
                    return table[name]
        found = inspect.getattr_static(owner, name)
        if type(found).__name__ in ("_tuplegetter", "member_descriptor"):  # a named tuple's, or a slot
            return found.__get__(owner)
        return found

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            spread = self.value(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
            if not isinstance(spread, (list, tuple)):
                raise Unrecoverable
            values += spread
        return values

    def call(self, node: ast.Call) -> tuple[Any, list[Any], dict[str, Any]]:
        """A tensor's method comes back unbound."""
        owner = self.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        if isinstance(node.func, ast.Attribute) and isinstance(owner, torch.Tensor):
            function, arguments = getattr(torch.Tensor, node.func.attr), [owner]
        else:
            function, arguments = self.value(node.func), []
        if isinstance(function, types.BuiltinMethodType) and type(function.__self__).__name__ == "PyCapsule":
            # An operator of torch.ops is running its own native function.
            function = self.scopes[0].get("self")
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else dict.items(value))
        return function, arguments + self.items(node.args), keywords

    def result(self, node: ast.Call) -> Any:
        function, arguments, keywords = self.call(node)
        arguments, keywords = self.twin(arguments), {name: self.twin(each) for name, each in keywords.items()}
        on_twins = name_of(function) and arguments and isinstance(arguments[0], (torch.Tensor, list, tuple))
        if on_twins or function in (len, int, tuple) or getattr(function, "__module__", "") in _HELPERS:
            return function(*arguments, **keywords)
        raise Unrecoverable

    def value(self, node: ast.expr | None) -> Any:
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        if isinstance(node, ast.Name):
            return next(scope[node.id] for scope in self.scopes if node.id in scope)
        if isinstance(node, ast.Attribute):
            return self.attribute(self.value(node.value), node.attr)
        if isinstance(node, (ast.Tuple, ast.List)):
            return (tuple if isinstance(node, ast.Tuple) else list)(self.items(node.elts))
        if isinstance(node, ast.Slice):
            return slice(*map(self.value, (node.lower, node.upper, node.step)))
        if isinstance(node, ast.Subscript):
            whole, index = self.value(node.value), self.value(node.slice)
            if type(whole) is dict and type(index) in (str, int):
                return whole[index]
            return (whole if type(whole) in (list, tuple) else self.twin(whole))[self.twin(index)]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.Not)):
            operand = self.twin(self.value(node.operand))
            return -operand if isinstance(node.op, ast.USub) else not operand
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)][0](*self.twin(self.items([node.left, node.right])))
        if isinstance(node, ast.BoolOp):
            for operand in map(self.value, node.values):
                if bool(operand if type(operand) is dict else self.twin(operand)) == isinstance(
                    node.op, ast.Or
                ):
                    break
            return operand
        if isinstance(node, ast.IfExp):
            return self.value(node.body if self.twin(self.value(node.test)) else node.orelse)
        if isinstance(node, ast.Compare) and [type(each) for each in node.ops] in ([ast.Is], [ast.IsNot]):
            return (self.value(node.left) is self.value(node.comparators[0])) == isinstance(
                node.ops[0], ast.Is
            )
        if isinstance(node, ast.Call):
            return self.result(node)
        raise Unrecoverable

    def operation(self, node: ast.Call | ast.BinOp) -> Operation | None:
        name: str | None
        keywords: dict[str, Any]
        if isinstance(node, ast.BinOp):
            name, arguments, keywords = _OPERATORS[type(node.op)][1], self.items([node.left, node.right]), {}
        else:
            function, arguments, keywords = self.call(node)
            name = name_of(function)
        if name is None:
            return None
        if name.rpartition(".")[2] in _FROM_VALUES:
            raise Unrecoverable
        described = {key: describe(each, self.device) for key, each in keywords.items()}
        found = Operation(name, [describe(each, self.device) for each in arguments], described)
        return found if any(found.tensors()) else None


def _candidates(entry: types.TracebackType) -> list[Any]:
    """List the calls or operators in the source that the frame's instruction could be."""
    code = entry.tb_frame.f_code
    opcode = dis.opname[code.co_code[entry.tb_lasti]]
    kind = ast.BinOp if opcode.startswith("BINARY_") and opcode != "BINARY_SUBSCR" else ast.Call
    if kind is ast.Call and "CALL" not in opcode and opcode != "CACHE":
        return []
    source = "".join(linecache.getlines(code.co_filename, entry.tb_frame.f_globals))
    nodes: list[Any] = [node for node in ast.walk(ast.parse(source)) if isinstance(node, kind)]
    if not hasattr(code, "co_positions"):  # before Python 3.11, only the line is known
        nodes = [node for node in nodes if node.lineno <= entry.tb_lineno <= node.end_lineno]
        multiplies = opcode == "BINARY_MATRIX_MULTIPLY"
        return [node for node in nodes if kind is ast.Call or isinstance(node.op, ast.MatMult) == multiplies]
    _, last_line, column, last_column = next(itertools.islice(code.co_positions(), entry.tb_lasti // 2, None))
    nodes = [node for node in nodes if (node.end_lineno, node.end_col_offset) == (last_line, last_column)]
    return [node for node in nodes if kind is ast.Call or node.col_offset == column]


def in_frame(entry: types.TracebackType) -> Operation | None:
    """Return the frame's operation, or None unless exactly one call fits."""
    nodes = _candidates(entry)
    found = []
    for node in nodes:
        try:
            found.append(_Evaluator(entry.tb_frame).operation(node))
        except Exception:  # it could be the one
            return None
    operations = list(filter(None, found))
    return operations[0] if len(operations) == 1 else None
