"""Where the script is: the frames that are its own, the loops that they are in, and their variables."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from trainguard._core import packages
from trainguard._follow import bytecode, kinds, relays, slots
from trainguard._follow.bytecode import Loop
from trainguard._follow.graph import Key
from trainguard._follow.slots import EMPTY
from trainguard._source import frames

LOCAL, GLOBAL, STACK = range(3)  # the first part of a key, unless that is a module's name


class Level(NamedTuple):
    """A loop that the script is in."""

    at: int  # its frame's place in the route
    loop: Loop


class Address(NamedTuple):
    """A level, in terms that hold in another attempt."""

    functions: list[list[str]]  # each frame's file and function, down to the loop's
    calls: list[int]  # the offset at which each of the others has called the next
    number: int  # of the loop

    def is_at(self, other: Address) -> bool:
        """An edit moves the calls."""
        is_same_loop = self.functions == other.functions and self.number == other.number
        return is_same_loop and (kinds.Code.is_edited or self.calls == other.calls)


def function_of(frame: FrameType) -> list[str]:
    return [os.path.basename(frame.f_code.co_filename), frame.f_code.co_name]


class Route:
    """Drop it before the script goes on, since a frame that we hold outlives its call."""

    def __init__(self, innermost: FrameType | None, offset: int | None = None) -> None:
        """`offset` is where the innermost frame counts as being."""
        stack = []
        while innermost:
            stack.append(innermost)
            innermost = innermost.f_back
        self.frames: list[FrameType] = []
        self.offsets: list[int] = []
        self.levels: list[Level] = []
        self.scopes: dict[Key, Any] = {}  # the modules and classes that keys have named
        for frame in reversed(stack):
            at = frame.f_lasti if offset is None or frame is not stack[0] else offset
            if packages.is_followed(frame.f_globals.get("__name__")):
                self.levels += [
                    Level(len(self.frames), each) for each in bytecode.shape(frame.f_code).around(at)
                ]
                self.frames.append(frame)
                self.offsets.append(at)
            elif self.levels and bytecode.shape(frame.f_code).around(at):
                break  # we could not go back to the same turn of a library's loop

    @classmethod
    def here(cls) -> Route:
        return cls(sys._getframe(2))

    def address(self, level: Level) -> Address:
        above = zip(self.frames[: level.at], self.offsets)
        calls = [bytecode.shape(frame.f_code).index(offset) for frame, offset in above]
        return Address([function_of(each) for each in self.frames[: level.at + 1]], calls, level.loop.number)

    def start_at(self, root: Address) -> bool:
        """Leave out the loops around this one, and return whether the script is in it."""
        depth = next((at for at, level in enumerate(self.levels) if self.address(level).is_at(root)), None)
        del self.levels[: depth or 0]
        return depth is not None

    def leave_out_sweeps(self, birth: list[tuple[CodeType, int]]) -> None:
        """A loop in which the optimizer was built runs one training after another, each with its own folder
        and logs. `birth` has the code and the offset of each frame at that time."""
        for depth in reversed(range(len(self.levels) - 1)):
            code, loop = self.frames[self.levels[depth].at].f_code, self.levels[depth].loop
            if any(each is code and loop in bytecode.shape(code).around(offset) for each, offset in birth):
                del self.levels[: depth + 1]
                return

    def line_of(self, level: Level) -> int:
        """Return the loop's first line."""
        starts = dis.findlinestarts(self.frames[level.at].f_code)
        return [line for offset, line in starts if line and offset <= level.loop.head][-1]

    def slot(self, level: Level) -> int:
        """Return where a `for` loop has its iterator."""
        code = self.frames[level.at].f_code
        return len(slots.names(code)) + bytecode.shape(code).depth(level.loop.head) - 1

    def relay(self, level: Level) -> relays.Relay | None:
        return (
            relays.behind(slots.read_one(self.frames[level.at], self.slot(level)))
            if level.loop.is_for
            else None
        )

    def stack_size(self, at: int) -> int:
        """The innermost frame is at the start of a turn, and may not have its item on the stack yet."""
        shape = bytecode.shape(self.frames[at].f_code)
        if at == len(self.frames) - 1:
            return shape.depth(self.levels[-1].loop.head)
        return shape.depth_in_call(self.offsets[at])

    def variables(self, at: int) -> Iterator[tuple[Key, Any]]:
        frame = self.frames[at]
        names = slots.names(frame.f_code)
        yield from (((LOCAL, at, name), value) for name, value in zip(names, slots.read(frame, len(names))))
        if not frames.is_function(frame):
            named = list(frame.f_globals.items())
            yield from (
                ((GLOBAL, at, name), value) for name, value in named if not str(name).startswith("__")
            )

    def passing(self, at: int) -> dict[str, int]:
        """Return the variables that a frame's loops assign, each with the depth of the innermost that
        does."""
        shape = bytecode.shape(self.frames[at].f_code)
        own = ((depth, level) for depth, level in enumerate(self.levels, 1) if level.at == at)
        return {name: depth for depth, level in own for name in shape.assigned(level.loop)}

    def needed(self, at: int) -> set[str]:
        """Return the variables that may be read: from here, or as a resume runs a turn's top again."""
        frame = self.frames[at]
        shape, code = bytecode.shape(frame.f_code), frame.f_code
        offsets = [self.offsets[at], *(level.loop.body for level in self.levels[:-1] if level.at == at)]
        shared = (*code.co_cellvars, *code.co_freevars) if frames.is_function(frame) else shape.inner_names
        return {*shared, *(name for offset in offsets for name in shape.live(offset))}

    # The places that a restorer reads and writes.

    def slot_of(self, key: Key) -> int | None:
        names = slots.names(self.frames[key[1]].f_code)
        return len(names) + key[2] if key[0] == STACK else names.index(key[2]) if key[2] in names else None

    def get(self, key: Key) -> Any:
        if key[0] == GLOBAL:
            return self.frames[key[1]].f_globals.get(key[2], EMPTY)
        if type(key[0]) is str:
            return vars(self.scope(key)).get(key[2], EMPTY)
        return EMPTY if (slot := self.slot_of(key)) is None else slots.read_one(self.frames[key[1]], slot)

    def set(self, key: Key, value: Any) -> None:
        if key[0] == GLOBAL:
            self.frames[key[1]].f_globals[key[2]] = value
        elif type(key[0]) is str:
            owner = self.scope(key)
            (type.__setattr__ if isinstance(owner, type) else setattr)(owner, key[2], value)
        elif (slot := self.slot_of(key)) is not None:
            slots.write(self.frames[key[1]], slot, value)

    def has(self, key: Key) -> bool:
        """A variable may be gone after an edit, and so may a module."""
        if type(key[0]) is not str:
            return key[1] < len(self.frames) and (key[0] == GLOBAL or self.slot_of(key) is not None)
        if key[:2] not in self.scopes:
            try:
                self.scopes[key[:2]] = kinds.find(key[:2])
            except kinds.Lost:
                self.scopes[key[:2]] = None
        return self.scopes[key[:2]] is not None

    def scope(self, key: Key) -> Any:
        return self.scopes[key[:2]]

    def is_passing(self, key: Key) -> bool:
        return key[0] == STACK or (type(key[0]) is not str and key[2] in self.passing(key[1]))
