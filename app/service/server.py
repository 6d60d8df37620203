"""The use cases of one API process, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, get_args

from app.jobs.background import repeating
from app.jobs.dispatch import Dispatcher
from app.models.requests import MAX_BATCH_ITEMS
from app.service.batches import Batches
from app.service.kernels import Kernels
from app.service.node import Node, open_node, taking_work
from app.service.readiness import Readiness
from app.settings import ServeSettings
from app.sizes import MAX_CUBIN_BYTES, MAX_OUTPUT_BYTES, MAX_PAGE_BYTES, MAX_SOURCES_BYTES, MB
from app.telemetry import Metrics
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from cubekiln.wire.capabilities import Capabilities, ElementType, Versions
from cubekiln.wire.compiles import Output
from ir import limits


@dataclass(frozen=True, slots=True)
class Server:
    settings: ServeSettings
    versions: Versions
    dispatcher: Dispatcher
    readiness: Readiness
    kernels: Kernels
    batches: Batches

    @classmethod
    def on(cls, node: Node, settings: ServeSettings) -> "Server":
        dispatcher = Dispatcher(settings, node.executor, node.gpu, node.cluster)
        readiness, fingerprint = Readiness(dispatcher, node.store), node.versions.compiler
        kernels = Kernels(dispatcher.submit, node.executor.cache, node.batches, fingerprint, settings.inline_asm)
        batches = Batches(node.batches, settings, fingerprint, readiness)
        return cls(settings, node.versions, dispatcher, readiness, kernels, batches)

    async def run(self, body: bytes, client: str = "") -> bytes:
        await self.dispatcher.can_take_work()  # A worker that has only just started may have a GPU.
        return await self.kernels.run(body, dict.fromkeys(gpu.target for gpu in self.dispatcher.gpus), client)

    async def capabilities(self) -> Capabilities:
        formats, ops = await asyncio.to_thread(_formats_and_ops)
        settings, has_workers = self.settings, await self.dispatcher.can_take_work()
        gpus = self.dispatcher.gpus
        return Capabilities(
            versions=self.versions,
            formats=formats,
            targets=list(TARGETS),
            default_target=DEFAULT_TARGET,
            outputs=list(get_args(Output)),
            ops=ops,
            elements={name: ElementType.of(element) for name, element in ELEMENTS.items()},
            devices=["simulator", "gpu"] if gpus else ["simulator"] if has_workers else [],
            gpus=gpus,
            ignored_workers=self.dispatcher.cluster.fleet.ignored if self.dispatcher.cluster else [],
            inline_asm=settings.inline_asm,
            limits={
                "body_bytes": settings.max_body_mb * MB,
                "ops": limits.MAX_OPS,
                "region_depth": limits.MAX_DEPTH,
                "params": limits.MAX_PARAMS,
                "ptx_bytes": limits.MAX_PTX_BYTES,
                "cuda_bytes": limits.MAX_CUDA_BYTES,
                "headers": limits.MAX_HEADERS,
                "diagnostics": MAX_DIAGNOSTICS,
                "cubin_bytes": MAX_CUBIN_BYTES,
                "output_bytes": MAX_OUTPUT_BYTES,
                "source_location_bytes": MAX_SOURCES_BYTES,
                "compile_seconds": settings.compile_seconds,
                "job_memory_bytes": settings.job_memory_mb * MB,
                "run_seconds": settings.run_seconds,
                "run_steps": self.dispatcher.executor.pool.limits.run_steps,
                "run_buffer_bytes": settings.run_buffers_mb * MB,
                "batch_items": MAX_BATCH_ITEMS,
                "batch_page_bytes": MAX_PAGE_BYTES,
                "batch_seconds": settings.batch_hours * 3600,
                "queue": settings.max_queue,
            },
        )


def _formats_and_ops() -> tuple[list[str], list[dict[str, Any]]]:
    """Only children need the compiler to serve. Its import is slow, and would hold up every other request."""
    from ir import compiler

    return list(compiler.FORMATS), compiler.op_catalog()


@asynccontextmanager
async def open_server(settings: ServeSettings, metrics: Metrics) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        node = await stack.enter_async_context(open_node(settings, metrics))
        if node.cluster:
            await stack.enter_async_context(repeating(node.cluster.queue.listen, 0))
        if settings.workers:
            await stack.enter_async_context(taking_work(node))
        server = Server.on(node, settings)
        stack.push_async_callback(server.dispatcher.aclose)
        metrics.queued_jobs.set_function(lambda: server.dispatcher.jobs_in_flight)
        yield server
