"""What a server and a worker have in common: stores, child processes, and the taking of queued work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

import structlog

from app.jobs.background import repeating
from app.jobs.executor import Executor
from app.jobs.items import ItemQueue, LocalItems
from app.jobs.messages import Limits
from app.jobs.pool import Pool
from app.runtime.gpu import Gpu, GpuError, find
from app.runtime.limits import MAX_STEPS
from app.service.batch_runner import FEED_SECONDS, BatchRunner
from app.settings import Settings
from app.sizes import MB
from app.store.batches import BatchStore
from app.store.cache import Cache, Layer
from app.store.disk_cache import DiskCache
from app.store.records import StoreError
from app.store.sqlite_batches import SqliteBatches
from app.telemetry import Metrics
from app.toolchain.identity import identify
from cubekiln.wire.capabilities import Versions

if TYPE_CHECKING:
    from app.jobs.cluster import Cluster

log = structlog.get_logger()

PURGE_SECONDS = 600


class Watched(Protocol):
    trouble: StoreError | None


@dataclass(frozen=True, slots=True)
class Node:
    settings: Settings
    versions: Versions
    executor: Executor
    batches: BatchStore
    store: Watched
    gpu: Gpu | None
    cluster: "Cluster | None"


@asynccontextmanager
async def open_node(settings: Settings, metrics: Metrics, is_a_daemon: bool = True) -> AsyncIterator[Node]:
    """A daemon's children are warm on return. A command starts them only if its cache misses."""
    versions = identify()
    lasting: Layer
    batches: BatchStore
    store: Watched
    async with AsyncExitStack() as stack:
        if settings.redis_url:
            from app.jobs.cluster import open_cluster

            cluster = await stack.enter_async_context(open_cluster(settings.redis_url, settings, versions))
            lasting, batches, store, fleet = cluster.cache, cluster.batches, cluster.condition, cluster.fleet
            metrics.workers.set_function(lambda: len(fleet.members))
        else:
            lasting = DiskCache(settings.cache_dir / "entries", settings.cache_mb * MB, settings.cache_seconds)
            on_disk = stack.enter_context(closing(SqliteBatches(settings.cache_dir)))
            cluster, batches, store = None, on_disk, on_disk.file
        cache = Cache(settings.memory_cache_mb * MB, lasting, metrics)
        stack.push_async_callback(cache.flush)
        finding = asyncio.create_task(_find_gpu(settings)) if settings.workers else None
        pool = Pool(settings.workers, _limits(settings), is_shared=is_a_daemon, is_lazy=not is_a_daemon)
        await stack.enter_async_context(pool)
        gpu = await finding if finding else None
        gpu_pool = await stack.enter_async_context(Pool(1, pool.limits)) if gpu else None
        yield Node(settings, versions, Executor(pool, cache, metrics, gpu_pool), batches, store, gpu, cluster)


@asynccontextmanager
async def taking_work(node: Node) -> AsyncIterator[None]:
    """Compile batches and, on Redis, take other processes' jobs. Leaving the block finishes the jobs in hand."""
    runner = BatchRunner(node.batches, node.executor, node.versions.compiler, node.settings.batch_store_mb * MB)
    items: ItemQueue
    async with AsyncExitStack() as stack:
        if node.cluster:
            items = await stack.enter_async_context(node.cluster.working(node.executor, node.gpu, runner.compile_item))
        else:
            items = await stack.enter_async_context(aclosing(LocalItems(runner.compile_item, node.executor.pool.size)))
        await stack.enter_async_context(repeating(partial(runner.feed, items), FEED_SECONDS))
        await stack.enter_async_context(repeating(node.batches.stored_bytes, PURGE_SECONDS))
        yield


def _limits(settings: Settings) -> Limits:
    if settings.run_steps > MAX_STEPS:
        log.warning(f"--run-steps is lowered to {MAX_STEPS:,}, the most that the simulator can count")
    return Limits(
        allow_asm=settings.inline_asm,
        compile_seconds=settings.compile_seconds,
        run_seconds=settings.run_seconds,
        run_steps=min(settings.run_steps, MAX_STEPS),
        memory_bytes=settings.job_memory_mb * MB,
        buffer_bytes=settings.run_buffers_mb * MB,
        native_engine=settings.native_engine,
        native_cache=str(settings.cache_dir / "native") if settings.cache_mb else None,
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
