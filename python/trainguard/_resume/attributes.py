"""The state that a script keeps in the attributes of its objects, where no framework looks for it.

Only what training has changed is kept, so that what the script set before it stays the script's.
"""

from __future__ import annotations

import functools
import operator
import weakref
import zlib
from collections.abc import Iterable
from typing import Any

import torch

from trainguard._resume import holders, values
from trainguard._resume.holders import WHOLE, Holder
from trainguard._resume.values import Kept
from trainguard._state import randomness, states
from trainguard._state.states import State

# These are beside the attributes' names in a holder's state.
_IN_PLACE, _LOST = "<in place>", "<lost>"
# A state with this key has every change. Without it, it has only some of the owners' own attributes.
_ALL = "<all>"
_MOST_DOUBTS = 3
_NUMBERS = {bool, int, float}


def _is_setting(value: Any) -> bool:
    return values.is_atom(value) or (type(value) is tuple and all(map(values.is_atom, value)))


class _First:
    """What a holder had as the training began."""

    def __init__(self, holder: Holder, kept: Kept) -> None:
        self.identity = id(holder.value), type(holder.value)
        self.signatures: dict[str, object] = {}
        self.tensors: dict[str, list[Any]] = {}  # weak references
        self.changed: set[str] = set()
        for name, value in holder.attributes.items():
            found: list[Any] = []
            self.signatures[name] = values.signature(value, kept, found)
            self.tensors[name] = [*map(weakref.ref, found)]
        is_fixed = (_is_setting(each) or id(each) in kept() for each in holder.attributes.values())
        is_simple = issubclass(type(holder.value), torch.nn.Module) and all(is_fixed)
        self.simple = [*vars(holder.value).values()] if is_simple else None

    def is_surely_unchanged(self, holder: Any) -> bool:
        """Most holders are layers with nothing but settings, and this look at one is quick."""
        if self.simple is None or holder._non_persistent_buffers_set:
            return False
        now = vars(holder).values()
        return len(now) == len(self.simple) and all(map(operator.is_, now, self.simple))

    def changes(self, holder: Holder, kept: Kept) -> dict[str, Any]:
        attributes = holder.attributes
        for name in attributes.keys() - self.changed:
            if self.signatures.get(name, ...) != values.signature(attributes[name], kept, []):
                self.changed.add(name)
        if self.simple is not None:  # a layer's mode, or what a framework has put on it, is no change
            self.simple = None if self.changed else [*vars(holder.value).values()]
        return {name: each for name, each in attributes.items() if name in self.changed}

    def has_the_same(self, name: str, tensors: list[Any]) -> bool:
        firsts = [each() for each in self.tensors.get(name, ())]
        return len(firsts) == len(tensors) and all(map(operator.is_, firsts, tensors))


class Attributes:
    """With `whole`, all that the owners have counts as changed."""

    def __init__(self, owners: Iterable[object], kept: Kept, whole: bool = False) -> None:
        self.owners, self.kept = list(owners), kept
        kept = functools.cache(kept)
        found = () if whole else holders.find(self.owners, kept, lambda *_: False)
        self.firsts = {holder.key: _First(holder, kept) for holder in found}

    def first_of(self, key: str, holder: object) -> _First | None:
        first = self.firsts.get(key)
        return first if first and first.identity == (id(holder), type(holder)) else None

    def is_surely_unchanged(self, key: str, holder: object) -> bool:
        first = self.first_of(key, holder)
        return first is not None and first.is_surely_unchanged(holder)

    def get(self) -> State:
        kept = functools.cache(self.kept)
        state: State = {_ALL: {}}
        for holder in holders.find(self.owners, kept, self.is_surely_unchanged):
            first = self.first_of(holder.key, holder.value)
            changes = first.changes(holder, kept) if first else holder.attributes
            if holder.is_kept and changes:
                state[holder.key] = _stored(changes, first, kept)
            elif not holder.is_kept and hasattr(type(holder.value), "__next__"):
                state[holder.key] = {WHOLE: None}  # nothing shows how far an iterator has come
            elif changes:
                state[holder.key] = {WHOLE: _outline(holder.attributes, kept)}
        return state

    def set(self, state: State, is_own: bool = True) -> list[str]:
        """Return the doubts. Unless it `is_own`, the state is rank 0's, whose random numbers no other rank
        may have."""
        kept, left, lost = functools.cache(self.kept), dict(state), []
        for holder in list(holders.find(self.owners, kept, lambda *_: False)):
            saved = left.pop(holder.key, {})
            if holder.is_kept and (is_own or not randomness.is_generator(holder.value)):
                lost += [f"{holder.key}.{name}" for name in _put_back(holder, saved, kept)]
                if is_own and _ALL in state and (first := self.first_of(holder.key, holder.value)):
                    _undo_hooks(holder, first, saved)
            elif not holder.is_kept and saved and saved.get(WHOLE) != _outline(holder.attributes, kept):
                lost.append(holder.key)
        return _describe([*lost, *(key for key in left if "." in key)])


def _describe(lost: list[str]) -> list[str]:
    """Name the first few, and none that is part of another."""
    named: list[str] = []
    for key in lost:
        if len(named) < _MOST_DOUBTS and not any(key.startswith((f"{each}.", f"{each}[")) for each in named):
            named.append(key)
    return [f"`{key.partition(':')[2]}` had changed, and could not be put back" for key in named]


def _outline(value: object, kept: Kept) -> int:
    """Digest a value that we cannot keep, to see whether the restarted script has made the same."""
    return zlib.crc32(ascii(values.signature(value, kept, [])).encode())


def _stored(changes: dict[str, Any], first: _First | None, kept: Kept) -> State:
    state: State = {_IN_PLACE: [], _LOST: {}}
    for name, value in changes.items():
        if states.is_secret(name, value):
            continue
        found: list[Any] = []
        try:
            state[name] = values.stored(value, kept, found)
        except values.NotPlain:
            state[_LOST][name] = _outline(value, kept), states.is_container(value)
            continue
        # A tensor that has been replaced may have shared its numbers with another at first.
        if found and first and first.has_the_same(name, found):
            state[_IN_PLACE].append(name)
    return state


def _put_back(holder: Holder, saved: State, kept: Kept) -> list[str]:
    """Return the names that are in doubt. A lost object that matters is a holder, and is missed as one."""
    live, lost = holder.attributes, saved.get(_LOST, {})
    unmade = [name for name, (outline, _) in lost.items() if outline != _outline(live.get(name), kept)]
    doubtful = [name for name in unmade if lost[name][1]]
    for name, value in saved.items():
        if unmade and type(value) is bool and value is not live.get(name):
            doubtful.append(name)  # it may say that the missing object has been made
        elif name not in (_IN_PLACE, _LOST):
            holders.write(holder.value, name, live.get(name), value, name in saved.get(_IN_PLACE, ()))
    return doubtful


def _undo_hooks(holder: Holder, first: _First, saved: State) -> None:
    """A hook that a resume repeats may change a number that training had since brought back to its start."""
    for name, value in holder.attributes.items():
        was = first.signatures.get(name)
        if name not in saved and {type(value), type(was)} <= _NUMBERS and name not in saved.get(_LOST, ()):
            vars(holder.value)[name] = was
