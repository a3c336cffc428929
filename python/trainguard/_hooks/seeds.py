"""A script that sets no seed gets the same one in every attempt, so that its top splits the data as before.

Each run, process and rank still has a seed of its own.
"""

from __future__ import annotations

import os

from trainguard._core import identity, stand_ins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _seed(library: str) -> int | None:
    """Return None in a worker, since all workers of a process share one name."""
    run = os.environ.get("TRAINGUARD_SEED")
    if not run or identity.is_worker or os.getpid() != identity.pid:
        return None
    ranks = (os.environ.get(name, "") for name in ("RANK", "LOCAL_RANK", "NODE_RANK"))
    return identity.digest(" ".join((run, identity.name, library, *ranks)))


def hook_random(random: Any) -> None:
    if (seed := _seed("random")) is not None:
        random.seed(seed)


def hook_numpy(numpy_random: Any) -> None:
    if (seed := _seed("numpy")) is None:
        return
    numpy_random.seed(seed & 0xFFFFFFFF)
    if hasattr(numpy_random.bit_generator, "randbits"):  # where default_rng() gets its entropy
        import random

        entropy, original = random.Random(seed), numpy_random.bit_generator.randbits

        def randbits(count: int) -> Any:
            return entropy.getrandbits(count) if os.getpid() == identity.pid else original(count)

        numpy_random.bit_generator.randbits = stand_ins.make(original, randbits, "secrets")


def hook_torch(torch: Any) -> None:
    if (seed := _seed("torch")) is not None:
        torch.default_generator.manual_seed(seed)
