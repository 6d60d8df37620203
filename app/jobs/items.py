"""The queue of a batch's items, and its form on a server without Redis. An item's key is `BATCH:INDEX`."""

import asyncio
from collections.abc import Iterable
from typing import Protocol

from app.jobs.background import PAUSE_AFTER_FAULT_SECONDS
from app.jobs.executor import Handler
from app.store.batches import Batch
from app.store.records import StoreError

RESERVE_ITEMS = 64
"""What is kept queued beyond the items being compiled: enough for a worker between two top-ups."""


class ItemQueue(Protocol):
    async def vacancies(self) -> int: ...

    async def takes(self, batch: Batch) -> bool: ...

    async def add(self, keys: Iterable[str]) -> None:
        """A key that is already waiting or running is left alone."""


class LocalItems:
    def __init__(self, handle: Handler, children: int) -> None:
        self._handle = handle
        self._slots = asyncio.Semaphore(children + 1)  # One more than children, so that none waits for the store.
        self._window = RESERVE_ITEMS + children
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def vacancies(self) -> int:
        return 2 * self._window if len(self._tasks) < self._window else 0

    async def takes(self, batch: Batch) -> bool:
        return True

    async def add(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._deliver(key))

    async def aclose(self) -> None:
        """What is left stays pending in the store, for the next start."""
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _deliver(self, key: str) -> None:
        try:
            async with self._slots:
                await self._handle(key, None)
        except StoreError:  # The store has logged it, and still lists the item as pending.
            await asyncio.sleep(PAUSE_AFTER_FAULT_SECONDS)
        finally:
            del self._tasks[key]
