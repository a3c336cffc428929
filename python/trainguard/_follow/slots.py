"""Read and replace what a frame holds: its variables, and the values on its stack.

A loop's iterator is on the stack, which Python shows to nobody. So we go to the frame's memory, where its
variables and then its stack lie in one array of pointers. `is_supported` finds that array in a frame of our
own, and tries a read and a write there, before any of the job's frames is touched.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

EMPTY: Any = type("Empty", (), {})()

WORD = ctypes.sizeof(ctypes.c_void_p)
_TAGS, _BORROWED = 3, 1  # from Python 3.14, in a pointer's lowest bits
_NEWEST = (3, 14)
_MOST_WORDS_OF_HEADER = 64

_offset: Any = None  # of the array, once `is_supported` has found it
_lent: list[object] = []  # replaced values that a frame still borrows


def word(address: int) -> ctypes.c_size_t:
    return ctypes.c_size_t.from_address(address)


def items_of(members: list[Any]) -> int:
    """A list has the address of its members just after its length."""
    return word(id(members) + object.__basicsize__ + WORD).value


def _start(frame: FrameType) -> int:
    """From Python 3.11, a frame object only points to the frame, just after its `f_back`."""
    return word(id(frame) + object.__basicsize__ + WORD).value if sys.version_info >= (3, 11) else id(frame)


@functools.lru_cache(maxsize=1024)
def names(code: CodeType) -> tuple[str, ...]:
    """Name the slots before the stack. The slot of a variable that a closure shares holds a cell."""
    if sys.version_info < (3, 11):
        own = (f"{name} " if name in code.co_cellvars else name for name in code.co_varnames)
        return (*own, *code.co_cellvars, *code.co_freevars)
    found: list[str] = []
    with contextlib.suppress(IndexError):
        while True:
            found.append(code._varname_from_oparg(len(found)))  # type: ignore[attr-defined]
    return tuple(found)


@functools.cache
def _array_type(count: int) -> Any:
    """Making such a type is slow, and ctypes itself keeps it only until the next collection of garbage."""
    return ctypes.c_size_t * count


def _words(frame: FrameType, count: int) -> Any:
    return _array_type(count).from_address(_start(frame) + _offset)


def _value(pointer: int) -> Any:
    if pointer <= _TAGS or pointer & _TAGS == _TAGS:
        return EMPTY
    return ctypes.cast(pointer & ~_TAGS, ctypes.py_object).value


def read(frame: FrameType, count: int) -> list[Any]:
    """Return the first slots. The caller must know that the frame has so many in use."""
    return [_value(pointer) for pointer in _words(frame, count)[:]]


def read_suspended(generator: Any, count: int) -> list[Any]:
    """A suspended frame tells the garbage collector what it holds, so here we need not trust the count."""
    frame = generator.gi_frame
    held = {id(each): each for each in gc.get_referents(generator, frame)}
    pointers = _words(frame, count)[:]
    return [held[each & ~_TAGS] if each > _TAGS and each & _TAGS != _TAGS else EMPTY for each in pointers]


def read_one(frame: FrameType, slot: int) -> Any:
    return _value(_words(frame, slot + 1)[slot])


def _running() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def _is_borrowed(pointer: int) -> bool:
    sizes = ((frame, len(names(frame.f_code)) + frame.f_code.co_stacksize) for frame in _running())
    return any(pointer | _BORROWED in _words(frame, size)[:] for frame, size in sizes)


def replace(place: ctypes.c_size_t, value: object, holds_object: bool) -> None:
    """Make a word of a frame or an object own `value`, and give up the object that it held."""
    before = place.value
    if value is not EMPTY:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    place.value = 0 if value is EMPTY else id(value)
    if holds_object and before and not before & _TAGS:
        if sys.version_info >= (3, 14) and _is_borrowed(before):
            _lent.append(_value(before))
        ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(before))


def write(frame: FrameType, slot: int, value: object) -> None:
    replace(word(_start(frame) + _offset + slot * WORD), value, holds_object=True)


def _find(frame: FrameType, first: object) -> int:
    places = range(0, _MOST_WORDS_OF_HEADER * WORD, WORD)
    return next(at for at in places if word(_start(frame) + at).value & ~_TAGS == id(first))


def _try_out(marker: object) -> list[int]:
    global _offset
    frame, seen, iterator = sys._getframe(), [], iter([1, 2])
    for item in iterator:
        seen.append(item)
        if item == 1:
            _offset, slot = _find(frame, marker), len(names(frame.f_code))
            if _words(frame, slot + 1)[slot] & ~_TAGS == id(iterator):
                write(frame, slot, itertools.repeat(3, 1))
    return seen


@functools.cache
def is_supported() -> bool:
    if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST:
        return False
    with contextlib.suppress(StopIteration):
        return _try_out(object()) == [1, 3]
    return False
