"""What a server and a worker have in common: stores, child processes, and the taking of queued work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import structlog

from app.jobs.background import repeating
from app.jobs.delivery import BATCH, INTERACTIVE, Handler
from app.jobs.executor import Executor
from app.jobs.fleet import BEAT_SECONDS, Fleet, Member
from app.jobs.messages import Limits
from app.jobs.pool import Pool
from app.jobs.queue import JobQueue
from app.runtime.gpu import Gpu, GpuError, find
from app.service.batch_runner import FEED_SECONDS, RESERVE_ITEMS, BatchRunner, LocalItems, SharedItems
from app.settings import MB, Settings
from app.store import redis_client
from app.store.batches import BatchStore
from app.store.cache import Cache, Layer
from app.store.disk_cache import DiskCache
from app.store.redis_batches import RedisBatches
from app.store.redis_cache import RedisCache
from app.store.sqlite_batches import SqliteBatches
from app.telemetry import Metrics
from app.toolchain.identity import Versions, identify

if TYPE_CHECKING:
    from app.jobs.lanes import Lanes

log = structlog.get_logger()

PURGE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Cluster:
    """The other processes on the same Redis."""

    fleet: Fleet
    lanes: "Lanes"
    queue: JobQueue


@dataclass(frozen=True, slots=True)
class Node:
    settings: Settings
    versions: Versions
    executor: Executor
    batches: BatchStore
    gpu: Gpu | None
    cluster: Cluster | None


@asynccontextmanager
async def open_node(settings: Settings, metrics: Metrics, look_for_gpu: bool = True) -> AsyncIterator[Node]:
    """Returns once the children are warm. Redis need not be up."""
    versions = identify()
    bounds = settings.cache_mb * MB, settings.cache_days * 86_400
    lasting: Layer
    batches: BatchStore
    async with AsyncExitStack() as stack:
        if settings.redis_url:
            from app.jobs.lanes import Lanes  # Late, because Docket takes longer to import than all the rest.

            redis = await stack.enter_async_context(aclosing(redis_client.connect(settings.redis_url)))
            lasting, batches = RedisCache(redis, *bounds), RedisBatches(redis)
            fleet = Fleet(redis, versions.compiler)
            lanes = await stack.enter_async_context(Lanes(redis, settings.redis_url, versions.compiler))
            cluster = Cluster(fleet, lanes, JobQueue(redis, lanes, fleet, versions.compiler))
            await stack.enter_async_context(repeating(fleet.refresh, BEAT_SECONDS))
            metrics.workers.set_function(lambda: len(fleet.members))
        else:
            lasting, cluster = DiskCache(settings.cache_dir / "entries", *bounds), None
            batches = stack.enter_context(closing(SqliteBatches(settings.cache_dir)))
        cache = Cache(settings.memory_cache_mb * MB, lasting, metrics)
        stack.push_async_callback(cache.flush)
        finding = asyncio.create_task(_find_gpu(settings)) if look_for_gpu and settings.workers else None
        pool = await stack.enter_async_context(Pool(settings.workers, _limits(settings)))
        gpu = await finding if finding else None
        gpu_pool = await stack.enter_async_context(Pool(1, pool.limits)) if gpu else None
        yield Node(settings, versions, Executor(pool, cache, metrics, gpu_pool), batches, gpu, cluster)


@asynccontextmanager
async def taking_work(node: Node) -> AsyncIterator[None]:
    """Compile batches and, on Redis, take other processes' jobs. Leaving the block finishes the jobs in hand."""
    size, compiler = node.executor.pool.size, node.versions.compiler
    runner = BatchRunner(node.batches, node.executor, compiler, node.settings.batch_store_mb * MB)
    slots = size + 1  # One more item than children, so that none waits for the store.
    async with AsyncExitStack() as stack:
        if cluster := node.cluster:
            await stack.enter_async_context(cluster.fleet.membership(Member(size, node.gpu)))
            serve = partial(cluster.queue.serve, node.executor.execute)
            lanes: dict[str, tuple[Handler, int]] = {INTERACTIVE: (serve, size), BATCH: (runner.compile_item, slots)}
            if node.gpu:
                lanes[node.gpu.target] = (serve, 1)
            await stack.enter_async_context(cluster.lanes.consuming(lanes, node.settings.lease_seconds))
            items: LocalItems | SharedItems = SharedItems(cluster.lanes, cluster.fleet, compiler)
        else:
            local = LocalItems(runner.compile_item, asyncio.Semaphore(slots), RESERVE_ITEMS + size)
            items = await stack.enter_async_context(aclosing(local))
        await stack.enter_async_context(repeating(partial(runner.feed, items), FEED_SECONDS))
        await stack.enter_async_context(repeating(node.batches.stored_bytes, PURGE_SECONDS))
        yield


def _limits(settings: Settings) -> Limits:
    return Limits(
        allow_asm=settings.inline_asm,
        compile_seconds=settings.compile_seconds,
        run_seconds=settings.run_seconds,
        run_steps=settings.run_steps,
        memory_bytes=settings.job_memory_mb * MB,
        buffer_bytes=settings.run_buffers_mb * MB,
    )


async def _find_gpu(settings: Settings) -> Gpu | None:
    if settings.gpu == "off" or (settings.gpu == "auto" and not find_spec("cupy")):
        return None
    try:
        return await asyncio.to_thread(find)
    except GpuError as fault:
        if settings.gpu == "required":
            log.error("--gpu is required, but there is no GPU to run on", cause=str(fault))
            raise
        log.warning("CuPy is installed, but there is no GPU to run on", cause=str(fault))
        return None
