"""The remedies that act inside a PyTorch job (docs/reference/diagnosis.md), one file for each family.

A healthy job only offers them, at rare moments: a save, a new pass over a loader, a compile, its failure.
Nothing is put in the way of a step unless a remedy is in force.
"""

from __future__ import annotations

from trainguard._core import ffi, job

#: Each with its argument, or "".
IN_FORCE = job.remedies()

_said: set[tuple[str, bool]] = set()


def confirm(name: str, detail: str = "", took_effect: bool = True) -> None:
    """Tell the supervisor that a remedy took effect. Only the first call for a remedy is sent."""
    if (name, took_effect) not in _said:
        _said.add((name, took_effect))
        job.remedied(name, took_effect, detail)


def refuse(name: str, why: str) -> None:
    confirm(name, why, took_effect=False)


def listed(name: str) -> list[str]:
    """The convolutions or graphs that a remedy is in force for."""
    return [item for item in IN_FORCE.get(name, "").split("+") if item]


def extended(name: str, item: str) -> str:
    """The argument that covers this item too, or "" if that is too long."""
    argument = "+".join(dict.fromkeys([*listed(name), item]))
    return argument if len(job.encode(argument)) < ffi.TG_REMEDY_ARGUMENT else ""


def doubts() -> list[str]:
    """Why the remedies in force may keep a resume from being exact."""
    found = []
    if "fewer-workers" in IN_FORCE:
        found.append("with fewer loader workers, random augmentations get other random numbers")
    if IN_FORCE.keys() & {"eager-graph", "eager-all"}:
        found.append("in eager mode, rounding and random numbers differ from the compiled code's")
    return found
