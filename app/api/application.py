"""The web application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from app.api import batch_routes, errors, kernel_routes, openapi_routes, pages
from app.api.inputs import server_of
from app.api.middleware import Observed
from app.api.origins import OriginGuard
from app.api.shortcut import Shortcut
from app.api.tokens import BEARER, require_token
from app.service.server import Server, open_server
from app.settings import ServeSettings
from app.telemetry import Metrics
from cubekiln.wire.capabilities import Health

DESCRIPTION = """Verifies a CubeCL, CUDA C++ or PTX kernel, compiles it to a cubin, and runs it, with or without a GPU.

Open a route, choose an example and press **Execute**. A compile's answer has `links` to each output as plain text,
under `/v1/artifacts`. Every op is under **Schemas**, by its name.

The words are CubeCL's: a unit is CUDA's thread, a plane a warp, and a cube a block.

To edit a kernel beside its CUDA, PTX and SASS, use [the explorer](./). For a code generator, use
[openapi.json](openapi.json)."""


def create_app(settings: ServeSettings) -> FastAPI:
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Server]]:
        async with open_server(settings, metrics) as server:
            yield {"server": server}

    app = FastAPI(
        title="cubekiln",
        version=version("cubekiln"),
        description=DESCRIPTION,
        lifespan=lifespan,
        openapi_url=None,
        # Otherwise each request looks for an OpenTelemetry provider, which is a tenth of a cache hit's time.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    # A request meets these from the last to the first.
    app.add_middleware(Shortcut)
    if settings.allow_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allow_origin,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(OriginGuard, settings=settings)
    app.add_middleware(Observed, metrics=metrics)
    errors.install(app)
    guard = [Depends(BEARER), Depends(require_token)] if settings.token else []  # The first is for OpenAPI.
    failures = errors.documented(401, 403, 500) if settings.token else errors.documented(403, 500)
    for router in (kernel_routes.router, batch_routes.router, _metrics_router(metrics)):
        app.include_router(router, dependencies=guard, responses=failures)
    app.include_router(_open_router())
    app.include_router(openapi_routes.router(has_tokens=bool(settings.token)))
    pages.install(app)
    return app


def _metrics_router(metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["operation"])

    @router.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """This process's metrics, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _open_router() -> APIRouter:
    """The routes that need no token."""
    router = APIRouter(tags=["operation"])

    @router.get("/healthz", responses=errors.documented(503))
    async def get_health(request: Request) -> Health:
        """Whether the server can take work: it has child processes, or a live worker and a Redis with room."""
        return await server_of(request).readiness.health()

    @router.get("/livez")
    async def get_liveness() -> Health:
        """Whether the process answers. Restarting it helps only when this fails."""
        return Health()

    return router
