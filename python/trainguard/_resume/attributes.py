"""The state that a script keeps in the attributes of its objects, where no framework looks for it.

Only what training has changed is kept, so that what the script set before it stays the script's.
"""

from __future__ import annotations

import inspect
import operator
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from trainguard._resume import holders, values
from trainguard._resume.holders import BUFFER, LATE, WEIGHT, WHOLE, Holder
from trainguard._resume.values import Kept, Look
from trainguard._state import randomness
from trainguard._state.states import State

# A holder's state has these beside its attributes: the names whose tensors are still the first ones, those
# whose containers are not, those that were deleted, and the class from which it can be made.
_IN_PLACE, _REPLACED, _GONE, _CLASS = _NOTES = "<in place>", "<replaced>", "<gone>", "<class>"
# A state with this key has every change. Without it, it has only some of the owners' own attributes.
_ALL = "<all>"
_MOST_DOUBTS = 3
_NUMBERS = {bool, int, float}


def _is_passing(value: object) -> bool:
    """Whether this is a step's result that we cannot store, and that the next step makes anew."""
    kind = type(value)
    is_output = any(each.__name__ == "ModelOutput" for each in kind.__mro__)
    is_result = is_output or issubclass(kind, (torch.Tensor, torch.distributions.Distribution))
    return is_result and not values.has_numbers(value)


def _is_under_way(value: object) -> bool:
    """Whether this is an iterator that may have a place, which nothing shows."""
    if inspect.isgenerator(value):
        return inspect.getgeneratorstate(value) == inspect.GEN_SUSPENDED
    return hasattr(type(value), "__next__")


class _First:
    """What a holder had as the training began."""

    def __init__(self, holder: Holder, look: Look) -> None:
        value, attributes = holder.value, holder.attributes or {}
        self.key = holder.key
        self.holder: Callable[[], Any] = (
            weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value
        )
        self.signatures: dict[str, object] = {}
        self.tensors: dict[str, list[Any]] = {}  # weak references
        self.ids = {name: id(each) for name, each in attributes.items()}
        self.changed: set[str] = set()
        for name, each in attributes.items():
            found: list[Any] = []
            self.signatures[name] = look.signature(each, found)
            self.tensors[name] = [*map(weakref.ref, found)]
        is_fixed = (values.is_constant(each) or id(each) in look.kept() for each in attributes.values())
        is_simple = issubclass(type(value), torch.nn.Module) and all(is_fixed)
        self.simple = [*vars(value).values()] if is_simple else None

    def is_surely_unchanged(self, holder: Any) -> bool:
        """Most holders are layers with nothing but settings, and this look at one is quick."""
        if self.simple is None or holder._non_persistent_buffers_set:
            return False
        now = vars(holder).values()
        return len(now) == len(self.simple) and all(map(operator.is_, now, self.simple))

    def changes(self, attributes: dict[str, Any], look: Look) -> dict[str, Any]:
        for name in attributes.keys() - self.changed:
            if self.signatures.get(name, ...) != look.signature(attributes[name], []):
                self.changed.add(name)
        self.changed |= self.ids.keys() - attributes.keys()
        if self.simple is not None:  # a layer's mode, or what a framework has put on it, is no change
            self.simple = None if self.changed else [*vars(self.holder()).values()]
        return {name: each for name, each in attributes.items() if name in self.changed}

    def has_the_same(self, name: str, tensors: list[Any]) -> bool:
        firsts = [each() for each in self.tensors.get(name, ())]
        return len(firsts) == len(tensors) and all(map(operator.is_, firsts, tensors))


class Attributes:
    """With `whole`, all that the owners have counts as changed."""

    def __init__(self, owners: Iterable[object], kept: Kept, whole: bool = False) -> None:
        self.owners, self.kept = list(owners), kept
        look = Look(kept)
        found = () if whole else holders.find(self.owners, look, lambda holder, way: way)
        self.firsts = {id(holder.value): _First(holder, look) for holder in found}

    def first_of(self, holder: object) -> _First | None:
        first = self.firsts.get(id(holder))
        return first if first and first.holder() is holder else None

    def key_of(self, holder: object, way: str) -> str:
        first = self.first_of(holder)
        return first.key if first else way + LATE * ("." in way)

    def is_surely_unchanged(self, holder: object) -> bool:
        first = self.first_of(holder)
        return first is not None and first.is_surely_unchanged(holder)

    def get(self) -> State:
        look = Look(self.kept)
        state: State = {_ALL: {}}
        for holder in holders.find(self.owners, look, self.key_of, self.is_surely_unchanged):
            if holder.attributes is None:
                continue
            first = self.first_of(holder.value)
            changes = first.changes(holder.attributes, look) if first else holder.attributes
            if not holder.is_kept and _is_under_way(holder.value):
                state[holder.key] = {WHOLE: None}
            elif not first or first.changed:
                state[holder.key] = (
                    _stored(holder, changes, first, look)
                    if holder.is_kept
                    else {WHOLE: look.outline(holder.attributes)}
                )
        return state

    def set(self, state: State, is_own: bool = True) -> list[str]:
        """Return the doubts. Unless it `is_own`, the state is rank 0's, whose random numbers no other rank
        may have."""
        look = Look(self.kept)
        found = self.match(state, look)
        objects = {key: holder.value for key, holder in found.items()}
        lost = [key for key in state if key not in found and "." in key]
        # Weights come first, since an attribute may be another name for one.
        for of_weights in (True, False):
            for key, holder in found.items():
                saved, first = state.get(key, {}), self.first_of(holder.value)
                if not holder.is_kept:
                    is_same = not saved or of_weights or saved.get(WHOLE) == look.outline(holder.attributes)
                    lost += [] if is_same else [key]
                elif is_own or not randomness.is_generator(holder.value):
                    plan = values.Plan(look, objects)
                    names = [name for name in saved if name.startswith((WEIGHT, BUFFER)) == of_weights]
                    lost += [f"{key}.{name}" for name in _put_back(holder, saved, names, first, plan)]
                    if first and is_own and _ALL in state and not of_weights:
                        _undo_hooks(holder, first, saved)
        return _describe(lost)

    def match(self, state: State, look: Look) -> dict[str, Holder]:
        """Return the holders by their keys in the state. For one that training had made, and that no hook has
        made again, we make one if we can. Else the one that it had replaced takes its state."""
        found = {each.key: each for each in holders.find(self.owners, look, self.key_of)}
        unmade = [key for key in state if key not in found]
        made = {key: state[key][_CLASS] for key in unmade if _CLASS in state[key]}
        found.update((key, Holder(key, kind.__new__(kind), {}, True)) for key, kind in made.items())
        for key in unmade:
            if key not in made and (replaced := key.replace(LATE, "")) in found and replaced not in state:
                found[key] = found[replaced]
        while True:
            plan = values.Plan(look, {key: holder.value for key, holder in found.items()})
            if not (broken := [key for key in made if _plan(found[key], state[key], state[key], plan)[1]]):
                return found
            for key in broken:
                del made[key], found[key]


def _stored(holder: Holder, changes: dict[str, Any], first: _First | None, look: Look) -> State:
    state: State = {_IN_PLACE: [], _REPLACED: []}
    if first:
        state[_GONE] = [*first.ids.keys() - (holder.attributes or {}).keys()]
    elif holders.can_be_made(holder):
        state[_CLASS] = type(holder.value)
    for name, value in changes.items():
        is_elsewhere = bool(first) and id(value) in look.kept()
        if is_elsewhere or _is_passing(value) or not holders.is_state(name, value):
            continue
        found: list[Any] = []
        state[name] = look.stored(value, found)
        # A tensor or a container that has been replaced may at first have been one of the script's constants.
        if first.has_the_same(name, found) if first else name.startswith(BUFFER):
            state[_IN_PLACE].append(name)
        if first and first.ids.get(name) != id(value):
            state[_REPLACED].append(name)
    return state


def _plan(holder: Holder, saved: State, names: Iterable[str], plan: values.Plan) -> tuple[State, list[str]]:
    """Return the values for these attributes, and the names of those that can have none."""
    new, missing, live = {}, [], holder.attributes or {}
    for name in (each for each in names if each not in _NOTES):
        try:
            in_place = name in saved.get(_IN_PLACE, ())
            new[name] = saved[name] if name == WHOLE else plan.value(live.get(name), saved[name], in_place)
        except values.Missing:
            missing.append(name)
    return new, missing


def _put_back(
    holder: Holder, saved: State, names: list[str], first: _First | None, plan: values.Plan
) -> list[str]:
    """Return the names that are in doubt. A holder that needs a missing object starts afresh as a whole,
    since a flag or a count of its own may say that the object is there."""
    new, missing = _plan(holder, saved, names, plan)
    if needed := [name for name in missing if not holders.does_without(type(holder.value), name)]:
        return needed
    plan.carry_out()
    for name, value in new.items():
        live = (holder.attributes or {}).get(name)
        is_first = first is not None and first.ids.get(name) == id(live)
        holders.write(holder.value, name, live, value, not (is_first and name in saved.get(_REPLACED, ())))
    for name in saved.get(_GONE, ()):
        vars(holder.value).pop(name, None)
    return [name for name in missing if values.may_matter(saved[name], (holder.attributes or {}).get(name))]


def _undo_hooks(holder: Holder, first: _First, saved: State) -> None:
    """A hook that a resume repeats may change a number that training had since brought back to its start."""
    for name, value in (holder.attributes or {}).items():
        was = first.signatures.get(name)
        is_number = {type(value), type(was)} <= _NUMBERS and holders.is_state(name, value)
        if is_number and name not in saved and name not in saved.get(_GONE, ()):
            vars(holder.value)[name] = was


def _describe(lost: list[str]) -> list[str]:
    """Name the first few, and none that is part of another."""
    named: list[str] = []
    for key in sorted({each.replace(LATE, "") for each in lost}, key=len):
        if len(named) < _MOST_DOUBTS and not any(key.startswith((f"{each}.", f"{each}[")) for each in named):
            named.append(key)
    return [f"`{key.partition(':')[2]}` had changed, and could not be put back" for key in named]
