"""A memory layer over a lasting one. Nothing here fails: a broken store or entry is a miss."""

import asyncio
from typing import Protocol

import structlog
from cachetools import TTLCache

from app.store.records import StoreError, seal, unseal
from app.telemetry import Metrics

log = structlog.get_logger()

ENTRY_OVERHEAD_BYTES = 400
ANSWER_FIRST_SECONDS = 0.002
MOST_BEHIND = 16
"""Writes that may wait for a slow disk."""
MEMORY_SECONDS = 3600
"""After this an entry is read from the lasting layer again, which would otherwise take a busy one for unused."""


class Layer(Protocol):
    """A bounded store of entries, which raises `StoreError` when it cannot be used."""

    name: str
    is_shared: bool
    """Whether another machine may be asked for an entry as soon as we have named it."""

    async def get(self, name: str) -> bytes | None: ...

    async def put(self, name: str, entry: bytes) -> None: ...


class Cache:
    def __init__(self, memory_bytes: int, lasting: Layer, metrics: Metrics) -> None:
        self._memory: TTLCache[str, bytes] = TTLCache(memory_bytes, MEMORY_SECONDS, getsizeof=_weight)
        self._lasting = lasting
        self._lookups = metrics.cache_lookups
        self._memory_hits = self._lookups.labels("memory", "hit")
        self._writes: set[asyncio.Task[None]] = set()

    def recall(self, name: str) -> bytes | None:
        """From memory alone."""
        try:
            value = self._memory[name]
        except KeyError:
            return None
        self._memory_hits.inc()
        return value

    def remember(self, name: str, value: bytes) -> None:
        """In memory alone."""
        if _weight(value) <= self._memory.maxsize:
            self._memory[name] = value

    async def get(self, name: str) -> bytes | None:
        if (value := self.recall(name)) is None:
            self._lookups.labels("memory", "miss").inc()
            value, result = await self._read(name)
            self._lookups.labels(self._lasting.name, result).inc()
            if value is not None:
                self.remember(name, value)
        return value

    async def put(self, name: str, value: bytes) -> None:
        """It can be read on return. The answer waits for the lasting layer only where that takes it."""
        if self._lasting.is_shared or _weight(value) > self._memory.maxsize // 4 or len(self._writes) > MOST_BEHIND:
            self.remember(name, value)
            await self._write(name, value)
        else:
            self.put_soon(name, value)

    def put_soon(self, name: str, value: bytes) -> None:
        """For an entry that is cheap to lose, so that no answer waits for the lasting layer."""
        self.remember(name, value)
        self._writes.add(write := asyncio.create_task(self._write_later(name, value)))
        write.add_done_callback(self._writes.discard)

    async def flush(self) -> None:
        await asyncio.gather(*self._writes)

    async def _write_later(self, name: str, value: bytes) -> None:
        await asyncio.sleep(ANSWER_FIRST_SECONDS)
        await self._write(name, value)

    async def _write(self, name: str, value: bytes) -> None:
        try:
            await self._lasting.put(name, await seal(name, value))
        except StoreError as fault:
            log.warning("cache write failed", layer=self._lasting.name, cause=str(fault))

    async def _read(self, name: str) -> tuple[bytes | None, str]:
        try:
            entry = await self._lasting.get(name)
        except StoreError as fault:
            log.warning("cache read failed", layer=self._lasting.name, cause=str(fault))
            return None, "error"
        if entry is None:
            return None, "miss"
        value = await unseal(name, entry)
        return value, "corrupt" if value is None else "hit"


def _weight(value: bytes) -> int:
    return len(value) + ENTRY_OVERHEAD_BYTES
