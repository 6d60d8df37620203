"""Keeps other sites' pages from using the server through their visitors' browsers."""

from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.bodies import discard_body
from app.api.errors import respond
from app.problems import ProblemError, refuse
from app.settings import ServeSettings, host_name, is_loopback
from cubekiln.core.diagnostics import quote

Headers = dict[bytes, bytes]

_HEALTH_CHECKS = ("/healthz", "/livez")
"""A load balancer sends these with a `Host` of its own choice."""
_READS = ("GET", "HEAD")
"""They change nothing, and a browser hides their answers from another site."""


class OriginGuard:
    def __init__(self, app: ASGIApp, settings: ServeSettings) -> None:
        self.app = app
        self.settings = settings
        self._answers_to = lru_cache(64)(self._answers_to_afresh)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            return _answer(refusal, scope, receive, send)
        return self.app(scope, receive, send)

    def _refusal(self, scope: Scope) -> ProblemError | None:
        headers = dict(scope["headers"])
        if not self._answers_to(headers.get(b"host", b"")) and scope["path"] not in _HEALTH_CHECKS:
            host = _text(headers, b"host")
            message = f"This server has no token, and {quote(host)} is not its name. Give it --token or --allow-host."
            return refuse(403, "foreign-host", message)
        origin = _text(headers, b"origin") if b"origin" in headers else ""
        if origin and scope["method"] not in _READS and not self._admits(origin, headers):
            message = f"A page of {quote(origin)} may not use this server, unless it is started with --allow-origin."
            return refuse(403, "foreign-origin", message)
        return None

    def _answers_to_afresh(self, host: bytes) -> bool:
        """A site can point its own name at our address (DNS rebinding), and its pages then count as ours."""
        settings = self.settings
        if settings.token or not host:
            return True
        return _is_own_name(host.decode("latin-1"), settings.host, settings.allow_host)

    def _admits(self, origin: str, headers: Headers) -> bool:
        if origin in self.settings.allow_origin:
            return True
        # The browser's own verdict holds behind any proxy. It gives one only over TLS, or to the local machine.
        if verdict := _text(headers, b"sec-fetch-site"):
            return verdict == "same-origin"
        # Another site's page can add neither `X-` header without a CORS preflight, which is refused here.
        if _text(headers, b"x-requested-with") == "cubekiln":
            return True
        hosts = (_text(headers, b"host"), _text(headers, b"x-forwarded-host"))
        return any(origin in (f"http://{host}", f"https://{host}") for host in hosts)


async def _answer(refusal: ProblemError, scope: Scope, receive: Receive, send: Send) -> None:
    await discard_body(Request(scope, receive))
    await respond(refusal.problem)(scope, receive, send)


def _text(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1").lower()


def _is_own_name(host: str, listening_on: str, allowed: tuple[str, ...]) -> bool:
    with suppress(ValueError):
        name = host_name(host)
        if is_loopback(name) or name.endswith(".localhost") or name in (listening_on.lower(), *allowed):
            return True
        ip_address(name)  # No site can rebind an address, and behind NAT we do not know our own.
        return not is_loopback(listening_on)
    return False
