"""Which of the job's processes this is, in terms that hold from one attempt to the next.

Every Python of a job imports this as it starts, so it imports nothing heavy.
"""

from __future__ import annotations

import os
import sys

from trainguard._core import ffi, job

# A child that does its parent's work, as a rank or a worker, goes by its parent's name.
_VARIABLE = "TRAINGUARD_PROCESS"
_LONGEST_COMMAND = 8000
_SEPARATOR = "\x1f"


def digest(text: str) -> int:
    encoded = text.encode(errors="surrogateescape" if os.name == "posix" else "replace")
    number: int = ffi.tg_job_digest(encoded, len(encoded))
    return number


def without_resume_option(arguments: list[str]) -> list[str]:
    """Remove the words that `--resume-with` has added, since the process is the same without them."""
    if not (template := os.environ.get("TRAINGUARD_ADDED_WORDS")):
        return arguments
    added = template.replace("{checkpoint}", job.resume_checkpoint()).split(_SEPARATOR)[1:]
    for at in reversed(range(len(arguments))):
        if arguments[at : at + len(added)] == added:
            del arguments[at : at + len(added)]
    return arguments


def _own_command() -> list[str]:
    first, arguments = sys.argv[0], without_resume_option(sys.argv[1:])
    if first in ("-m", "-c"):  # Python 3.9 does not say which module or code
        program = [first, *getattr(sys, "orig_argv", [])[-len(sys.argv) :][:1]]
    else:
        program = [os.path.abspath(first)]
    return program + [word for word in arguments if not word.startswith(("--local-rank=", "--local_rank="))]


def _encode(command: list[str]) -> tuple[bytes, int]:
    """A launcher's ranks start in no fixed order, so their numbers must tell them apart."""
    rank = os.environ.get("LOCAL_RANK", "0")
    encoded = job.encode(_SEPARATOR.join([os.getcwd(), *command, *[rank] * (rank != "0")]))
    return encoded, len(encoded)


def _pass_on(name: str, command: list[str]) -> list[str]:
    """Tell our children who we are, and return the command as they will know it."""
    text = _SEPARATOR.join(command)[:_LONGEST_COMMAND]
    os.environ[_VARIABLE] = name + _SEPARATOR + text
    return text.split(_SEPARATOR)


def _identify() -> tuple[str, list[str], bool, bool]:
    command = _own_command()
    name, *parents = os.environ.get(_VARIABLE, "").split(_SEPARATOR)
    program = 1 + (command[0] in ("-m", "-c"))
    is_rank = "LOCAL_RANK" in os.environ and parents[:program] == command[:program]
    is_worker = command[0] == "-c" and (
        command[-1] == "--multiprocessing-fork" or command[-1].startswith("from multiprocessing.")
    )
    if name and (is_rank or is_worker):
        ffi.tg_job_inherit_name(name.encode())
        return name, parents, True, is_worker
    name = ffi.tg_job_claim_command(*_encode(command)).decode()
    return name, _pass_on(name, command), False, False


def confirm() -> bool:
    """A standby has seeded its libraries by its name. Return whether the name is right, now that it has its
    arguments and its channel."""
    global command
    if is_child:
        return True
    own = _own_command()
    command = _pass_on(name, own)
    return bool(ffi.tg_job_confirm_command(*_encode(own)))


_parent = os.environ.get(_VARIABLE, "").partition(_SEPARATOR)[0]
#: `name` is a digest of the command line and the folder, and how many times this attempt has started that.
#: `command` is the script or module, and its arguments, and is the same on all ranks.
name, command, is_child, is_worker = _identify()
pid = os.getpid()
#: A launcher's ranks each have a name of their own, so this is the launcher's name for them all.
lineage = _parent if "LOCAL_RANK" in os.environ and _parent else name
