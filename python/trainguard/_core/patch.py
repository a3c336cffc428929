"""Stand in for a method of a library."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]


def around(owner: Any, name: str, hook: Method) -> None:
    """Replace a method by hook(original, self, ...)."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    setattr(owner, name, method)
