"""Tell the user's own source files from Python's, ours and those of installed packages."""

import os

#: The folders of this package and of the standard library, each with a separator at its end.
OURS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
STANDARD = os.path.join(os.path.dirname(os.__file__), "")


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def is_script(path: str) -> bool:
    """Whether the file is the user's own."""
    return not (is_installed(path) or path.startswith((OURS, STANDARD, "<frozen")))
