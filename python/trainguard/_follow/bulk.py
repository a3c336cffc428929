"""What is too large to walk or to copy for every snapshot: data sets and frozen weights, above all.

What the script had built before its first step, and has not changed since, it builds again in a restart. So a
snapshot has only its digest. Every snapshot checks all of it, since a sample would miss one changed item.
Where the system can watch a block for writes, that reads none of it (src/job/snapshot_digests.h).
"""

from __future__ import annotations

import collections
import contextlib
import copy
import io
import itertools
import pickle
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from trainguard._core import ffi
from trainguard._follow import arrays, slots
from trainguard._follow.kinds import Kind, Lost
from trainguard._snapshot.frozen import LEAST_BLOCK, LEAST_IN_ALL
from trainguard._state import states

LONG, LONG_TEXT = 1024, 1 << 16  # members of a container, and characters
CONTAINERS = {list, tuple, dict, set, frozenset, collections.deque}
CONTAINERS |= {collections.OrderedDict, collections.defaultdict, collections.Counter}

_MOST_FOR_A_MEMBER = 1 << 24  # bytes; past this, the members share something large
_DEEPEST = 8


class Pickled(Kind):
    """A native object that pickles, or a long container. Its data is its digest, whether it is a container,
    and whether what it holds can change."""

    is_volatile, is_mutable = True, False

    def load(self, content: torch.Tensor, held: Any) -> Any:
        """Put the content into the object that the script holds, if that can take it."""
        made = pickle.loads(states.as_bytes(content))
        if type(held) is not type(made):
            return made
        if isinstance(made, (list, dict, set, collections.deque, bytearray)):
            states.refill(held, made)
        elif isinstance(made, (io.StringIO, io.BytesIO)):
            held.__setstate__(made.__getstate__())
        else:
            return made
        return held


PICKLED = Pickled()


class _Digester(pickle.Pickler):
    """Without a memo it is several times as fast, and equal values give equal digests."""

    def __init__(self, has_memo: bool, limit: float) -> None:
        self.sum = self.size = 0
        self.limit = limit
        self.storages: dict[int, int] = {}
        super().__init__(self, pickle.HIGHEST_PROTOCOL)
        self.fast = not has_memo

    def write(self, content: Any) -> None:
        content = pickle.PickleBuffer(content).raw()
        self.sum, self.size = zlib.crc32(content, self.sum), self.size + len(content)
        if self.size > self.limit:
            raise Lost

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Module) or (isinstance(value, torch.Tensor) and value.requires_grad):
            raise Lost  # it is part of the training, and a copy would not do
        if type(value) is torch.TypedStorage or type(value) is torch.UntypedStorage:
            value = torch.empty(0, dtype=torch.uint8, device=value.device).set_(
                getattr(value, "_untyped_storage", value)
            )
        if type(value) is not torch.Tensor or value.layout is not torch.strided or value.is_quantized:
            return NotImplemented
        storage = value.untyped_storage()
        if storage._cdata not in self.storages:
            self.storages[storage._cdata] = arrays.STORAGE.checksum(storage)
            self.size += storage.nbytes()
        return tuple, (
            (self.storages[storage._cdata], value.storage_offset(), *value.shape, *value.stride()),
        )


def digest(value: Any, is_container: bool) -> tuple[int, int]:
    """Return the digest and the size of an object's pickle. Raise Lost if it has none."""
    digester = _Digester(not is_container, len(value) * _MOST_FOR_A_MEMBER if is_container else float("inf"))
    try:
        digester.dump(value)
    except Exception as error:
        raise Lost from error
    return digester.sum, digester.size


def _is_flat(container: Any, is_atom: Callable[[type], bool]) -> bool:
    """Whether nothing in the container can change."""
    level = [*container, *container.values()] if isinstance(container, dict) else container
    for _ in range(_DEEPEST):
        others = {kind for kind in set(map(type, level)) if not is_atom(kind)}
        if not others:
            return True
        if not all(issubclass(kind, tuple) and not kind.__dictoffset__ for kind in others):
            return False
        tuples = itertools.compress(level, map(others.__contains__, map(type, level)))
        level = list(itertools.chain.from_iterable(tuples))
    return False


class Summary(NamedTuple):
    digest: int
    content: torch.Tensor | None  # None if the script builds it again
    copy: Any = None  # of a flat container, to compare it with the next time
    pointers: int = 0


class Bulk:
    def __init__(self, is_atom: Callable[[type], bool]) -> None:
        self.is_atom = is_atom
        self.is_first_look = False
        #: The digest of each object that the script had built before its first step, by its identity.
        self.originals: dict[int, int] = {}
        self.flat: dict[int, Summary] = {}
        self.last_flat: dict[int, Summary] = {}
        self.has_blocks = False  # among the originals, and enough of them to leave out
        self.bytes_seen = 0

    def begin(self) -> None:
        self.last_flat, self.flat = self.flat, {}

    def end(self) -> None:
        self.last_flat = {}

    def is_original(self, key: int, found: int, size: int) -> bool:
        if self.is_first_look and size >= LEAST_BLOCK:
            self.originals[key] = found
        if self.originals.get(key) != found:
            self.originals.pop(key, None)
        return key in self.originals

    def may_omit(self, tensor: torch.Tensor) -> bool:
        return self.is_first_look or (self.has_blocks and tensor.untyped_storage()._cdata in self.originals)

    def of_block(self, key: int, kind: arrays.Block, value: Any, size: int) -> int | None:
        """Return the digest of a block that need not be copied."""
        if size < LEAST_BLOCK:
            return None
        if self.is_first_look:
            self.bytes_seen += size
            self.has_blocks = self.bytes_seen > LEAST_IN_ALL
        elif not (self.has_blocks and key in self.originals):
            return None
        found = kind.checksum(value)
        return found if self.is_original(key, found, size) else None

    def of_native(self, value: Any) -> Summary:
        found, size = digest(value, is_container=False)
        return Summary(found, None if self.is_original(id(value), found, size) else self.pack(value))

    def of_container(self, value: Any) -> Summary | None:
        """Return None if it is to be walked: its members may change, and other objects may hold them too."""
        key = id(value)
        known = self.flat.get(key) or self.last_flat.get(key)
        with contextlib.suppress(Exception):  # a new member may be a tensor, which has no plain `==`
            if (
                known
                and type(known.copy) is type(value)
                and (known.copy is value or _are_alike(known.copy, known.pointers, value))
            ):
                self.flat[key] = known
                return known
        if isinstance(value, (str, bytes)) or _is_flat(value, self.is_atom):
            with contextlib.suppress(Lost):
                found, size = digest(value, is_container=True)
                content = None if self.is_original(key, found, size) else self.pack(value)
                self.flat[key] = Summary(
                    found, content, copy.copy(value), _pointers(value) if type(value) is list else 0
                )
                return self.flat[key]
        elif self.is_first_look or key in self.originals:
            with contextlib.suppress(Lost):
                if self.is_original(key, found := digest(value, is_container=True)[0], LEAST_BLOCK):
                    return Summary(found, None)
        return None

    @staticmethod
    def pack(value: Any) -> torch.Tensor:
        return states.as_tensor(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def _pointers(members: list[Any]) -> int:
    return int(ffi.tg_job_snapshot_checksum(0, slots.items_of(members), len(members) * slots.WORD))


def _are_alike(first: Any, pointers: int, second: Any) -> bool:
    """Python is quick to compare members that are the same object, and a checksum of pointers is quicker."""
    if type(first) is list and len(first) == len(second) and pointers == _pointers(second):
        return True
    return bool(first == second and (not isinstance(first, dict) or list(first) == list(second)))
