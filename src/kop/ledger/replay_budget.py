"""Bounds what must be read after a broker is killed, over all of its logs together, and how many load at once."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kop.errors import StorageError
from kop.system.tasks import Tasks

MAX_COST = 32 * 1024 * 1024
ENTRY_COST = 2048
"""Costs are in bytes. Fetching and replaying an entry takes about as long as this many more would."""
LEAST_COST = 512 * 1024
"""Less is not worth a snapshot: loading a log takes longer than replaying it."""
EMBEDDED_COSTS = 512 * 1024 * 1024, 4 * 1024 * 1024
"""The most and the least for a broker that replays its own disk, which is far quicker than reading from bookies."""
LOADS_AT_ONCE = 256

Save = Callable[[], Awaitable[None]]


class ReplayBudget:
    """Logs report what follows their snapshots, at least `least_cost` at a time, so only a few are ever listed."""

    def __init__(self, tasks: Tasks, *, for_successors: bool) -> None:
        self.for_successors = for_successors
        """In a cluster another broker replays, and clients wait for it meanwhile."""
        self._max_cost, self.least_cost = (MAX_COST, LEAST_COST) if for_successors else EMBEDDED_COSTS
        self.loading = asyncio.Semaphore(LOADS_AT_ONCE)
        """Held while a log loads. Thousands in step would fill memory with their reads, and each turn of the loop."""
        self._tasks = tasks
        self._costs: dict[Save, int] = {}

    def spend(self, save: Save, cost: int) -> None:
        """Has the costliest logs saved, until the rest fit."""
        costs = self._costs
        costs[save] = costs.get(save, 0) + cost
        while sum(costs.values()) > self._max_cost:
            del costs[costliest := max(costs, key=costs.__getitem__)]
            self._tasks.start(_attempt(costliest))

    def forget(self, save: Save) -> None:
        self._costs.pop(save, None)


async def _attempt(save: Save) -> None:
    with suppress(StorageError):  # Maintenance tries again, and reports it.
        await save()
