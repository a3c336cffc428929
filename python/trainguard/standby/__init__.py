"""The warm standby's side inside Python: `record` in a cold attempt, `preload` and `reveal` in a standby.

A library may read the process's state as it is imported, and may change it. So each import is repeated under
the state in which the attempt made it, and then hidden until the script asks for it. Once the script has
begun there is no way back, so an import is left out if what it reads could be otherwise by then.
"""

from __future__ import annotations

import os
import sys

from trainguard._core import ffi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

    Generator = tuple[Callable[[], Any], Callable[[Any], object]]

VARIABLE = "TRAINGUARD_STANDBY"

#: Each is called as a standby hands PyTorch to the script, which is later than its hooks have run.
after_torch: list[Callable[[], None]] = []

is_connected = is_direct = False
#: A standby was started with these variables.
first_variables: dict[str, str] = {}

has_stepped = ffi.tg_job_standby_has_stepped


def connect(is_standby: bool) -> None:
    """Open the standbys' shared memory, before the process has changed anything. A Python for which a standby
    is waiting does not return from this."""
    global is_connected, is_direct
    is_connected = bool(ffi.tg_job_standby_open(os.fsencode(os.environ[VARIABLE]), len(sys.argv) - 1))
    if is_connected and not is_standby:
        ffi.tg_job_standby_hand_over()
    elif is_connected:
        first_variables.update(os.environ)
        is_direct = not ffi.tg_job_standby_take_place()
        if not is_direct and sys.platform != "win32":
            ffi.tg_job_standby_split(os.fork())


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    return {name: after.get(name) for name in {*before, *after} if before.get(name) != after.get(name)}


def surroundings(more_finders: Iterable[object] = ()) -> dict[str, object]:
    """Return what else an import depends on and a script can change. A standby does not imitate these."""
    finders = (getattr(finder, "__module__", "") for finder in (*sys.meta_path, *more_finders))
    return {
        "the working folder": os.getcwd(),
        "sys.stdout or sys.stderr": sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__,
        "an import hook": sorted(
            {name for name in finders if not name.startswith("trainguard.") and not name.endswith("six")}
        ),
        "sys.modules": sorted(name for name, module in list(sys.modules.items()) if module is None),
        "the CPU affinity": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
    }


def generators() -> dict[str, Generator]:
    """For each global random generator that is loaded, how to get its state as plain data, and to set it.
    They go on working once their modules are hidden."""

    def loaded(name: str) -> Any:
        module = sys.modules.get(name)
        return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module

    found: dict[str, Generator] = {}
    if random := loaded("random"):
        found["random"] = (random.getstate, random.setstate)
    if numpy := loaded("numpy.random"):
        found["numpy"] = (
            lambda: tuple(part.tolist() if hasattr(part, "tolist") else part for part in numpy.get_state()),
            numpy.set_state,
        )
    # torch.compile imports modules while every new tensor is a fake one.
    if (torch := loaded("torch")) and not torch._C._len_torch_dispatch_stack():
        found["torch"] = (
            lambda: bytes(torch.get_rng_state().tolist()),
            lambda state: torch.set_rng_state(torch.ByteTensor(list(state))),
        )
    return found
