"""The kinds of objects that we know how to take apart and put together again. Python's own are here.

A kind reads an object as its `data`, which is plain, and the objects that it holds. It runs none of the
object's code, so a class needs no `state_dict`, and cannot leave anything out of one.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import gc
import importlib
import logging
import marshal
import sys
import threading
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Optional

from trainguard._core import packages
from trainguard._follow import slots
from trainguard._follow.slots import EMPTY

Name = tuple[str, str]  # a module, and a qualified name in it
#: An object's data; its values; and the keys of the last of those, if it has keys.
Parts = tuple[Any, Sequence[Any], Optional[Sequence[Any]]]
#: This makes a saved object's values: those at the places that it is given, or else all.
Values = Callable[..., list[Any]]

BY_NAME: dict[str, Kind] = {}


class Lost(Exception):
    """An object cannot be made again."""


def name_of(kind: Any) -> Name:
    return str(kind.__module__), kind.__qualname__


def look_up(name: Name) -> Any:
    """Return what an imported module has under the name, or EMPTY."""
    found: Any = sys.modules.get(name[0], EMPTY)
    for part in filter(None, name[1].split(".")):
        found = getattr(found, "__dict__", {}).get(part, EMPTY)
    return found


def is_of_module(variables: Any) -> bool:
    """Whether this dict has an imported module's variables. Code that a script loads by hand has its own."""
    name = variables.get("__name__")
    return type(name) is str and getattr(sys.modules.get(name), "__dict__", None) is variables


def find(name: Name) -> Any:
    """Import what has this name. A class that a function has defined is looked for among all classes."""
    with contextlib.suppress(Exception):
        importlib.import_module(name[0])
    found = look_up(name)
    waiting, seen = [object] * (found is EMPTY), set()
    while waiting:
        for each in type.__subclasses__(waiting.pop()):
            if id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)
                found = each if name_of(each) == name else found
    if found is EMPTY:
        raise Lost
    return found


class Kind:
    """By itself, this is a kind that holds nothing, and that only the script can make."""

    #: Such an object is written to. Any other is kept if it is as it was, and else made from its values.
    is_mutable: ClassVar[bool] = True
    #: Such an object can change without any dict, list or set changing.
    is_volatile: ClassVar[bool] = False
    #: To build such an object, the lists and cells among its values must have been filled.
    needs_whole_values: ClassVar[bool] = False
    #: Why such an object rules out an exact resume.
    doubt: ClassVar[str] = ""

    def __init__(self) -> None:
        self.name = type(self).__name__
        BY_NAME[self.name] = self

    def read(self, value: Any) -> Parts:
        return None, (), None

    def fits(self, value: Any, data: Any) -> bool:
        """Whether this object of the same class can become the one that had this data."""
        return True

    def is_alike(self, now: Any, data: Any) -> bool:
        """Whether an object with the first data needs no write to have the second."""
        return bool(now == data)

    def prepare(self, value: Any, data: Any) -> None:
        """Bring the object to where it has the saved one's values."""

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        """Make such an object. A mutable one is written to afterwards."""
        raise Lost

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        pass


class Sink(Kind):
    """An object that the training does not depend on, or that never changes. The script's own is kept."""

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        makers = {
            type(make()): make for make in (object, threading.Lock, threading.RLock, threading.Condition)
        }
        if kind() not in makers:
            raise Lost
        return makers[kind()]()


class Logger(Kind):
    """Its data is its name and its level. Its values are what the script's own code has added to it."""

    is_volatile = True
    STOCK = frozenset(vars(logging.Logger("")))

    def read(self, value: Any) -> Parts:
        own = {
            name: each for name, each in vars(value).items() if name not in self.STOCK and name != "manager"
        }
        parts = [
            each for each in (*value.handlers, *value.filters) if packages.is_script(type(each).__module__)
        ]
        return (value.name, value.level), [tuple(parts), *own.values()], list(own)

    def fits(self, value: Any, data: Any) -> bool:
        return bool(value.name == data[0])

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return logging.getLogger(data[0])

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        value.setLevel(data[1])
        for each in values[0]:
            value.addHandler(each) if isinstance(each, logging.Handler) else value.addFilter(each)
        vars(value).update(zip(keys or (), values[1:]))


class Opaque(Kind):
    doubt = "we cannot see inside {}"


class Named(Kind):
    """A module, a class, a member of an enumeration, or a library's function."""

    is_mutable = False

    def read(self, value: Any) -> Parts:
        if isinstance(value, types.ModuleType):
            return (vars(value).get("__name__", ""), ""), (), None
        if member := getattr(value, "__dict__", {}).get("_name_"):
            return (*name_of(type(value)), member), (), None
        module = str(value.__module__)
        is_at_top = look_up((module, value.__name__)) is value
        return (module, value.__name__ if is_at_top else value.__qualname__), (), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(self.read(value)[0] == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return getattr(find(data[:2]), data[2]) if data[2:] else find(data)


_BASES: tuple[Any, ...] = (
    *(collections.OrderedDict, collections.defaultdict, dict, list, collections.deque, set, tuple, frozenset),
    *(types.SimpleNamespace, threading.local, functools.partial, weakref.ref, object),
)


@functools.lru_cache(maxsize=4096)
def _layout(kind: type) -> tuple[Any, tuple[str, ...], dict[str, Any]]:
    """Return a class's built-in base, the names of its objects' fields, and the descriptors of its slots."""
    base = next(base for base in _BASES if base in kind.__mro__)
    classes = [each for each in kind.__mro__ if "__slots__" in vars(each) or each is collections.defaultdict]
    slots = {
        name: member
        for each in classes
        for name, member in vars(each).items()
        if type(member) is types.MemberDescriptorType
    }
    has_dict = (kind.__dictoffset__ or base is threading.local) and kind is not collections.OrderedDict
    return base, (*["__dict__"] * bool(has_dict), *slots), slots


layout: Callable[[Any], tuple[Any, tuple[str, ...], dict[str, Any]]] = _layout


def is_plain(kind: type) -> bool:
    """Whether the objects of a class have no more than its built-in base and its fields."""
    base, _, slots = layout(kind)
    own = [each for each in slots.values() if each.__objclass__ is not base]
    added = (
        len(own)
        + (kind.__dictoffset__ > 0 >= base.__dictoffset__)
        + (kind.__weakrefoffset__ > 0 >= base.__weakrefoffset__)
    )
    return bool(
        kind.__basicsize__ <= base.__basicsize__ + tuple.__itemsize__ * added
        and kind.__itemsize__ == base.__itemsize__
    )


def fields(value: Any) -> list[Any]:
    base, names, slots = layout(type(value))
    found = [base.__getattribute__(value, "__dict__")] if len(names) > len(slots) else []
    for slot in slots.values():
        try:
            found.append(slot.__get__(value))
        except AttributeError:
            found.append(EMPTY)
    return found


class Instance(Kind):
    """An object that is no more than its fields. Its data is their names."""

    def read(self, value: Any) -> Parts:
        return layout(type(value))[1], fields(value), None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(layout(type(value))[1] == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return layout(kind())[0].__new__(kind())

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        _, names, slots = layout(type(value))
        for name, held, member in zip(names, fields(value), values):
            if held is member:
                continue
            if name in slots:
                slots[name].__delete__(value) if member is EMPTY else slots[name].__set__(value, member)
                continue
            try:
                object.__setattr__(value, name, member)
            except (AttributeError, TypeError):  # its base keeps its dict
                raise Immovable(member, held) from None


class Immovable(Exception):
    """An object cannot take the first of these as its `__dict__`, and keeps the second."""


class Dict(Instance):
    def read(self, value: Any) -> Parts:
        if type(value) is dict or type(value) is collections.OrderedDict:
            return (), list(value.values()), list(value)
        base, names, _ = layout(type(value))
        return names, [*fields(value), *base.values(value)], list(base.keys(value))

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        super().write(value, data, values, keys)
        base = layout(type(value))[0]
        base.clear(value)
        for key, member in zip(keys or (), values[len(data) :]):
            base.__setitem__(value, key, member)


class List(Instance):
    """A list or a deque. The last of its data is a deque's limit."""

    def read(self, value: Any) -> Parts:
        if type(value) is list:
            return (None,), value[:], None
        base, names, _ = layout(type(value))
        limit = value.maxlen if base is collections.deque else None
        return (*names, limit), [*fields(value), *base.__iter__(value)], None

    def fits(self, value: Any, data: Any) -> bool:
        return not isinstance(value, collections.deque) or value.maxlen == data[-1]

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        made = super().build(kind, data, values)
        if data[-1] is not None:
            collections.deque.__init__(made, (), data[-1])
        return made

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        super().write(value, data, values, keys)
        base = layout(type(value))[0]
        base.clear(value)
        base.extend(value, values[len(data) - 1 :])


class Set(Instance):
    """A set's members are keys without values."""

    LOST_ORDER = "{} may now give its members in another order"

    @staticmethod
    def is_worn(value: Any) -> bool:
        """A set that has lost members has marks in their places, which shape its order from then on. It
        counts its places in use first, and has the place at which `pop` goes on five words later."""
        first = id(value) + object.__basicsize__
        return len(value) > 1 and bool(
            slots.word(first).value != len(value) or slots.word(first + 5 * slots.WORD).value
        )

    def read(self, value: Any) -> Parts:
        return (
            layout(type(value))[1],
            [*fields(value), *[None] * set.__len__(value)],
            list(set.__iter__(value)),
        )

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        super().write(value, data, values, keys)
        set.clear(value)
        set.update(value, keys or ())


class Frozen(Kind):
    """An object of a built-in base that gets its content as it is made. Its fields come first, as in
    `Instance`."""

    is_mutable = False

    def content(self, value: Any) -> Sequence[Any]:
        return list(layout(type(value))[0].__iter__(value))

    def make(self, kind: Any, content: list[Any]) -> Any:
        return kind(content) if hasattr(kind, "n_fields") else layout(kind)[0].__new__(kind, content)

    def read(self, value: Any) -> Parts:
        return layout(type(value))[1], [*fields(value), *self.content(value)], None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        parts = values()
        made = self.make(kind(), parts[len(data) :])
        INSTANCE.write(made, data, parts, None)
        return made


class Partial(Frozen):
    def content(self, value: Any) -> Sequence[Any]:
        return value.func, value.args, value.keywords

    def make(self, kind: Any, content: list[Any]) -> Any:
        made = functools.partial.__new__(kind, print)
        functools.partial.__setstate__(made, (*content, None))  # type: ignore[attr-defined]
        return made


class WeakReference(Frozen):
    def content(self, value: Any) -> Sequence[Any]:
        target = weakref.ref.__call__(value)
        return target, None if target is None else value.__callback__

    def make(self, kind: Any, content: list[Any]) -> Any:
        return weakref.ref.__new__(kind, set() if content[0] is None else content[0], content[1])


class Method(Kind):
    is_mutable = False

    def read(self, value: Any) -> Parts:
        if type(value) is types.MethodType:
            return None, (value.__func__, value.__self__), None
        return value.__name__, (value.__self__,), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return types.MethodType(*values()) if data is None else getattr(values()[0], data)


class Decorated(Kind):
    """A static method, a class method or a property."""

    is_mutable = False

    def read(self, value: Any) -> Parts:
        return (
            None,
            (value.fget, value.fset, value.fdel) if type(value) is property else (value.__func__,),
            None,
        )

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return kind()(*values())


class LooseModule(Kind):
    """A module that the script has loaded by hand, as it may a file of settings."""

    is_mutable = False

    def read(self, value: Any) -> Parts:
        return None, (vars(value),), None


class Cell(Kind):
    def read(self, value: Any) -> Parts:
        try:
            return None, (value.cell_contents,), None
        except ValueError:
            return None, (EMPTY,), None

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        return types.CellType()

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        if values[0] is EMPTY:
            del value.cell_contents
        else:
            value.cell_contents = values[0]


class ContextVariable(Kind):
    is_volatile = True

    def read(self, value: Any) -> Parts:
        return None, (value.get(EMPTY),), None

    def write(self, value: Any, data: Any, values: list[Any], keys: list[Any] | None) -> None:
        value.set(values[0])


class Code:
    """A function's code and module. It stands for the same function after an edit that only moves it."""

    __slots__ = ("code", "module")
    #: The user has edited the job since the snapshot, and so a function's line says nothing.
    is_edited: ClassVar[bool] = False

    def __init__(self, code: types.CodeType | bytes, module: str) -> None:
        self.code, self.module = marshal.loads(code) if isinstance(code, bytes) else code, module

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (marshal.dumps(self.code), self.module)

    def key(self) -> tuple[object, ...]:
        return (
            self.module,
            self.code.co_name,
            self.code.co_freevars,
            self.is_edited or self.code.co_firstlineno,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.key() == other.key()

    def function(self, closure: Sequence[Any], variables: Any = None) -> types.FunctionType:
        variables = vars(find((self.module, ""))) if variables is None else variables
        return types.FunctionType(self.code, variables, None, None, tuple(closure))


class Function(Kind):
    """A function keeps state in its closure, its defaults and its attributes."""

    is_mutable = False

    def read(self, value: Any) -> Parts:
        own = None if is_of_module(value.__globals__) else value.__globals__
        parts = (value.__dict__, value.__defaults__, value.__kwdefaults__, own, *(value.__closure__ or ()))
        return Code(value.__code__, value.__globals__.get("__name__")), parts, None

    def fits(self, value: Any, data: Any) -> bool:
        return bool(Code(value.__code__, value.__globals__.get("__name__")) == data)

    def build(self, kind: Callable[[], Any], data: Any, values: Values) -> Any:
        attributes, defaults, keyword_defaults, variables, *closure = values()
        made = data.function(closure, variables)
        made.__dict__, made.__defaults__, made.__kwdefaults__ = attributes, defaults, keyword_defaults
        return made


class Cache(Kind):
    """A function of `functools.lru_cache`. Only one without a limit has its results in a plain dict."""

    is_volatile = True

    def read(self, value: Any) -> Parts:
        is_plain = value.cache_info().maxsize is None
        tables = [each for each in gc.get_referents(value) if type(each) is dict and each is not vars(value)]
        return None, (value.__wrapped__, *tables[:is_plain]), None


SINK, OPAQUE, NAMED, INSTANCE, DICT, LIST, SET = Sink(), Opaque(), Named(), Instance(), Dict(), List(), Set()
LOGGER = Logger()
FROZEN, METHOD, FUNCTION, CACHE, LOOSE_MODULE = Frozen(), Method(), Function(), Cache(), LooseModule()
#: The kinds of plain classes, by their built-in base.
BY_BASE: dict[type, Kind] = {
    **dict.fromkeys((collections.OrderedDict, collections.defaultdict, dict), DICT),
    **dict.fromkeys((list, collections.deque), LIST),
    **dict.fromkeys((tuple, frozenset), FROZEN),
    **dict.fromkeys((types.SimpleNamespace, threading.local, object), INSTANCE),
    set: SET,
    functools.partial: Partial(),
    weakref.ref: WeakReference(),
}
BY_TYPE: dict[type, Kind] = {
    **dict.fromkeys((staticmethod, classmethod, property), Decorated()),
    types.MethodType: METHOD,
    types.CellType: Cell(),
    contextvars.ContextVar: ContextVariable(),
}
