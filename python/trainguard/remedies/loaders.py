"""For a lack of memory, shared memory or descriptors: less-prefetch, fewer-workers and sharing-strategy.

A DataLoader is changed just before it starts its workers, so its attributes always say what it really does.
"""

from __future__ import annotations

from typing import Any

from trainguard import remedies
from trainguard._core import job, patch


class _Loaders:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.next_limit = 0  # halves the largest loader
        self.limit: int | None = None
        if (limit := remedies.IN_FORCE.get("fewer-workers")) is not None:
            if limit.isdecimal():
                self.limit = int(limit)
            else:
                remedies.refuse("fewer-workers", "it needs a number, as in fewer-workers=2")
        self.strategy_held = "sharing-strategy" in remedies.IN_FORCE and self.hold_strategy()

    def hold_strategy(self) -> bool:
        """Set the strategy as torch is imported, because a spawned worker must set it too."""
        sharing = self.torch.multiprocessing
        strategy = remedies.IN_FORCE["sharing-strategy"] or "file_system"
        known = sorted(sharing.get_all_sharing_strategies())
        if strategy not in known or len(known) == 1:
            remedies.refuse("sharing-strategy", f"this system has only {' and '.join(known)}")
            return False
        sharing.set_sharing_strategy(strategy)
        sharing.set_sharing_strategy = lambda new_strategy: None
        return True

    def fewest_workers(self, loader: Any) -> int:
        if isinstance(loader.dataset, self.torch.utils.data.IterableDataset):
            return int(loader.num_workers)  # each worker has its own share of the data
        # Without workers, worker_init_fn is not run and a timeout is refused. And each epoch draws a seed
        # that persistent workers do not, which would change the shuffle.
        return int(bool(loader.worker_init_fn or loader.timeout or loader.persistent_workers))

    def limit_workers(self, loader: Any) -> None:
        before, fewest = loader.num_workers, self.fewest_workers(loader)
        if self.limit is not None and before > max(self.limit, fewest):
            loader.num_workers = max(self.limit, fewest)
            if not loader.num_workers:  # or a framework could not make a copy of the loader
                loader.prefetch_factor = loader.multiprocessing_context = None
            remedies.confirm(
                "fewer-workers",
                f"{loader.num_workers} instead of {before}; random augmentations, if the data set has any, "
                "get other random numbers",
            )
        if loader.num_workers > fewest:
            self.next_limit = max(self.next_limit, loader.num_workers // 2)
            job.offer("fewer-workers", self.next_limit)

    def limit_prefetch(self, loader: Any) -> None:
        ahead = loader.prefetch_factor if loader.num_workers else 1
        if ahead == 1 and not loader.pin_memory:
            return
        if "less-prefetch" not in remedies.IN_FORCE:
            job.offer("less-prefetch")
            return
        changes = [f"each worker loads 1 batch ahead instead of {ahead}"] * (ahead > 1)
        changes += ["batches are not pinned"] * bool(loader.pin_memory)
        loader.prefetch_factor, loader.pin_memory = 1 if loader.num_workers else None, False
        remedies.confirm("less-prefetch", "; ".join(changes))

    def note_strategy(self) -> None:
        sharing = self.torch.multiprocessing
        if self.strategy_held:
            remedies.confirm("sharing-strategy")
            return
        for other in sharing.get_all_sharing_strategies() - {sharing.get_sharing_strategy()}:
            job.offer("sharing-strategy", other)


def hook_torch(torch: Any) -> None:
    """A loader that makes its own kind of iterator, as torchdata's does, is left alone."""
    loaders = _Loaders(torch)

    def _get_iterator(original: patch.Method, self: Any) -> Any:
        with job.guarded("look at a data loader"):
            loaders.limit_workers(self)
            loaders.limit_prefetch(self)
            if self.num_workers:
                loaders.note_strategy()
        return original(self)

    patch.around(torch.utils.data.DataLoader, "_get_iterator", _get_iterator)
