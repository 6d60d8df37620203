"""The one Redis client of a process. It bears a slow link, and follows its address to a new primary."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from redis.asyncio import BlockingConnectionPool, ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import OutOfMemoryError, ReadOnlyError, RedisError, ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError

from app.store.records import StoreError

FULL = "redis-full"
TIMEOUT_SECONDS = 3
PIECE_BYTES = 1 << 20
SLOWEST_BYTES_PER_SECOND = 500_000
BUFFERED_BYTES = 16 << 20
"""What the kernels and proxies on the way may hold. Redis is silent until that has drained."""

_connections: WeakSet["_FollowsFailover"] = WeakSet()


class _FollowsFailover(AbstractConnection):
    """A demoted primary keeps its connections open, while the address already leads to its successor."""

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call, safe-super]
        _connections.add(self)

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except ReadOnlyError as fault:
            for connection in _connections:
                if connection._writer:
                    connection._writer.transport.abort()
            raise RedisConnectionError("This Redis is a replica.") from fault


class _KeepsCancellation(AbstractConnection):
    """A send goes through `asyncio.wait_for`, which in Python 3.11 can swallow its task's cancellation."""

    async def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        task = asyncio.current_task()
        assert task
        before = task.cancelling()
        await super().send_packed_command(*arguments, **options)
        if task.cancelling() > before:
            await self.disconnect(nowait=True)
            raise asyncio.CancelledError


class _TimesSilence(AbstractConnection):
    """The time limit is on a pause in the traffic, not on a whole command, which may be many megabytes."""

    _silence: asyncio.Timeout | None = None
    _patience: float = TIMEOUT_SECONDS

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call, safe-super]
        assert self._reader
        feed = self._reader.feed_data

        def hear(data: Any) -> None:
            if self._silence and not self._silence.expired():
                self._silence.reschedule(asyncio.get_running_loop().time() + self._patience)
            feed(data)

        self._reader.feed_data = hear  # type: ignore[method-assign]

    async def send_packed_command(self, command: bytes | str | Iterable[bytes], check_health: bool = True) -> None:
        await self.connect()  # type: ignore[no-untyped-call]  # First, or its handshake would reset the patience.
        whole = command.encode() if isinstance(command, str) else command
        data = memoryview(whole if isinstance(whole, bytes) else b"".join(whole))
        self._patience = TIMEOUT_SECONDS + min(len(data), BUFFERED_BYTES) / SLOWEST_BYTES_PER_SECOND
        self.socket_timeout = self._patience
        for start in range(0, len(data), PIECE_BYTES):
            await super().send_packed_command(data[start : start + PIECE_BYTES].tobytes(), check_health=False)

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        if options.get("timeout") is not None:
            return await super().read_response(*arguments, **options)
        options["timeout"] = math.inf
        try:
            async with asyncio.timeout(self._patience) as self._silence:
                return await super().read_response(*arguments, **options)
        except TimeoutError:
            raise RedisTimeoutError("Redis is silent.") from None
        finally:
            self._silence = None


def connect(url: str) -> Redis:
    """Connects on first use. One immediate retry replaces a connection that a restart of Redis closed."""
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=32,
        timeout=TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,)),
    )
    _extend(pool, _TimesSilence)
    harden(pool)
    return Redis.from_pool(pool)


def harden(pool: ConnectionPool) -> None:
    """For every pool, Docket's included."""
    _extend(pool, _FollowsFailover)
    _extend(pool, _KeepsCancellation)


def _extend(pool: ConnectionPool, behaviour: type) -> None:
    """The pool's own class depends on its URL's scheme."""
    pool.connection_class = type(behaviour.__name__, (behaviour, pool.connection_class), {})


def out_of_memory() -> OutOfMemoryError:
    return OutOfMemoryError("no room")


def as_store_error(fault: RedisError) -> StoreError:
    if isinstance(fault, OutOfMemoryError):
        return StoreError("Redis is out of memory. Raise its `maxmemory`, or lower --cache-mb.", FULL)
    if isinstance(fault.__cause__, ReadOnlyError):
        return StoreError("Redis is a read-only replica. Point its address at the primary.")
    # A pipeline's error can quote the whole command, so only its kind is shown.
    verb = "refuses a command" if isinstance(fault, ResponseError) else "does not answer"
    return StoreError(f"Redis {verb} ({type(fault).__name__}).")


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except RedisError as fault:
        raise as_store_error(fault) from fault
