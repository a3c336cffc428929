"""Process 1 of a namespace that ends with the test."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import wait_until


def unshare(*more):
    """The command's prefix. Skips the test where it would not work."""
    prefix = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *more]
    if not shutil.which("unshare") or not shutil.which("nsenter"):
        pytest.skip("needs unshare and nsenter")
    tried = subprocess.run([*prefix, "true"], capture_output=True, text=True, check=False)
    if tried.returncode:
        pytest.skip(f"needs root, for namespaces of its own: {tried.stderr.strip()}")
    return prefix


def children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(path.read_text().rsplit(")", 1)[1].split()[1]) == pid:
                found.append(int(path.parent.name))
        except OSError:  # it has just ended
            continue
    return found


def first_process(process):
    """Its number outside the namespace that `process` has made."""
    wait_until(lambda: children(process.pid))
    return children(process.pid)[0]
