"""Compiles and runs, served ahead of FastAPI's router, which would take most of a hit's time."""

from collections.abc import Awaitable, Callable
from types import MappingProxyType
from typing import NamedTuple

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.errors import respond
from app.api.inputs import server_of
from app.api.kernel_routes import compile_answer, media_type_of, run_answer
from app.api.tokens import require_token
from app.problems import ProblemError


class _Route(NamedTuple):
    path: str
    """The label of its requests' metrics."""
    answer: Callable[[Request], Awaitable[bytes]]


_POSTS = MappingProxyType(
    {route.path: route for route in (_Route("/v1/compile", compile_answer), _Route("/v1/run", run_answer))}
)


class Shortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _POSTS.get(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            return await self._app(scope, receive, send)
        scope["route"] = route
        request = Request(scope, receive)
        try:
            if server_of(request).settings.token:
                await require_token(request)
            answer = await route.answer(request)
        except ProblemError as refusal:
            return await respond(refusal.problem)(scope, receive, send)
        headers = [(b"content-length", b"%d" % len(answer)), (b"content-type", media_type_of(answer).encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": answer})
