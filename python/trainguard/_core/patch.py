"""Replace a function or a method of a library, under the same name and signature."""

from __future__ import annotations

import functools
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Method = Callable[..., "Any"]


def replace(owner: Any, name: str) -> Callable[[Method], Method]:
    """Return a decorator that puts its function in the place of `owner.name`.

    Use it for what every step calls, and for what torch.compile may trace. `around` costs one more call, and
    all of its wrappers share one code object, of which Dynamo compiles only a few variants.
    """

    def put(function: Method) -> Method:
        setattr(owner, name, functools.wraps(getattr(owner, name))(function))
        return function

    return put


def around(owner: Any, name: str, hook: Method) -> None:
    """Make `owner.name(...)` call `hook(original, ...)`."""
    original = getattr(owner, name)

    @replace(owner, name)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)
