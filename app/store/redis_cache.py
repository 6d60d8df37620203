"""The cache in Redis. It evicts its own entries: Redis's eviction would drop queued jobs and batches too."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis.asyncio import Redis
from redis.exceptions import RedisError
from redis.exceptions import TimeoutError as RedisTimeoutError

from app.store.records import StoreError
from app.store.redis_client import store_errors

ENTRY = "cubekiln:cache:entry:"
LAST_USED = "cubekiln:cache:used"
SIZES = "cubekiln:cache:sizes"
REST_SECONDS = 5

_PUT = """
local entry, used, sizes = unpack(KEYS)
local now, idle, room = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local function forget(name)
    redis.call('HINCRBY', sizes, 'total', 0 - (redis.call('HGET', sizes, name) or 0))
    redis.call('HDEL', sizes, name)
    redis.call('ZREM', used, name)
end
redis.call('SET', entry, ARGV[1], 'EX', idle)
forget(entry)
redis.call('ZADD', used, now, entry)
redis.call('HSET', sizes, entry, #ARGV[1])
redis.call('HINCRBY', sizes, 'total', #ARGV[1])
while true do
    local oldest = redis.call('ZRANGE', used, 0, 0, 'WITHSCORES')
    local fits = tonumber(redis.call('HGET', sizes, 'total')) <= room
    if #oldest == 0 or (fits and tonumber(oldest[2]) > now - idle) then return end
    redis.call('UNLINK', oldest[1])
    forget(oldest[1])
end
"""


class RedisCache:
    name = "redis"
    is_shared = True

    def __init__(self, redis: Redis, max_bytes: int, max_idle_seconds: float) -> None:
        self._redis = redis
        self._put = redis.register_script(_PUT)
        self._max_bytes = max_bytes
        self._max_idle_seconds = max(1, round(max_idle_seconds))
        self._resting_until = 0.0

    async def get(self, name: str) -> bytes | None:
        with self._guard():
            pipeline = self._redis.pipeline(transaction=False)
            pipeline.getex(ENTRY + name, ex=self._max_idle_seconds)
            pipeline.zadd(LAST_USED, {ENTRY + name: time.time()}, xx=True)
            entry, _ = await pipeline.execute(raise_on_error=False)  # A full Redis refuses only the second.
            if isinstance(entry, RedisError):
                raise entry
            return entry if isinstance(entry, bytes) else None

    async def put(self, name: str, entry: bytes) -> None:
        with self._guard():
            keys = [ENTRY + name, LAST_USED, SIZES]
            await self._put(keys, [entry, time.time(), self._max_idle_seconds, self._max_bytes])

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Leave a silent Redis alone for a while, or every miss would wait for it several times."""
        if time.monotonic() < self._resting_until:
            raise StoreError("Redis timed out a moment ago")
        with store_errors():
            try:
                yield
            except RedisTimeoutError:
                self._resting_until = time.monotonic() + REST_SECONDS
                raise
