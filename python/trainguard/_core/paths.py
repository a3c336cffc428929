"""Tell the user's own source files from Python's, ours and those of installed packages.

A file is installed if it lies in site-packages, or if an installer has listed it in a folder of `sys.path`,
as `pip install --target` does. The list of an editable install does not name its sources, so they stay the
user's.
"""

from __future__ import annotations

import io
import os
import sys

#: The folders of this package and of the standard library, each with a separator at its end.
OURS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
STANDARD = os.path.join(os.path.dirname(os.__file__), "")

_MOST_ANSWERS = 4096
_answers: dict[str, bool] = {}
_records: dict[str, set[str]] = {}


def _read_records(folder: str) -> set[str]:
    """Return the modules that were installed into the folder, and their folders with a "/" at the end.

    This bypasses our stand-ins for `os.listdir` and `open`, which would take the lists for the job's inputs.
    """
    try:
        names = sys.modules[os.name].listdir(folder)
    except (OSError, ValueError):
        return set()
    files = set()
    for name in (name for name in names if name.endswith(".dist-info")):
        try:
            with io.FileIO(os.path.join(folder, name, "RECORD")) as record:
                rows = record.readall().decode(errors="replace").splitlines()
        except OSError:
            continue
        files |= {row.rsplit(",", 2)[0].strip('"') for row in rows}
    modules = {file for file in files if file.endswith((".py", ".so", ".pyd"))}
    return modules | {file[: at + 1] for file in modules for at, letter in enumerate(file) if letter == "/"}


def _is_recorded(path: str) -> bool:
    for entry in [entry for entry in sys.path if isinstance(entry, str)]:
        try:
            folder = os.path.join(os.path.abspath(entry), "")
            whole = os.path.abspath(path) + os.sep * path.endswith(os.sep)
        except OSError:  # The working folder is gone.
            continue
        if whole.startswith(folder):
            if folder not in _records:
                _records[folder] = _read_records(folder)
            if whole[len(folder) :].replace(os.sep, "/") in _records[folder]:
                return True
    return False


def is_installed(path: str) -> bool:
    """`path` names a module's file, or a package's folder with a separator at its end."""
    if "site-packages" in path or "dist-packages" in path:
        return True
    answer = _answers.get(path)
    if answer is None:
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        answer = _answers[path] = _is_recorded(path)
    return answer


def is_script(path: str) -> bool:
    """Whether the file is the user's own."""
    return not (path.startswith((OURS, STANDARD, "<frozen")) or is_installed(path))
