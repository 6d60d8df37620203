"""A client that falls silent keeps neither its connection nor its request's memory."""

import asyncio
import socket
from typing import cast

from starlette.requests import Request
from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.problems import refuse

_HAS_ARRIVED = "cubekiln.body_has_arrived"
"""A key in a request's scope. Most bodies come with their headers, and a timer would be much of a cache hit's time."""


async def receive_in_time(request: Request, seconds: float) -> Message:
    """The limit is on a pause, and not on the whole body, which may be many megabytes on a slow link."""
    if _HAS_ARRIVED in request.scope:
        return await request.receive()
    try:
        async with asyncio.timeout(seconds):
            return await request.receive()
    except TimeoutError:
        cause = f"The rest of the body did not come within {seconds:g} seconds. Send the request again."
        raise refuse(408, "stalled-body", cause) from None


def protocol_with_timeouts(seconds: float) -> type[HttpToolsProtocol]:
    """For the pauses that the application cannot see. Uvicorn times only the one after an answer."""

    class Protocol(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            # Linux then drops a client that has stopped reading its answer.
            connection = transport.get_extra_info("socket")
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(seconds * 1000))
            self._close_if_silent()

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self.cycle is None or self.cycle.response_complete:  # Part of a header, or of a body that was refused.
                self._close_if_silent()
            elif not self.cycle.more_body:
                cast(dict[str, object], self.cycle.scope)[_HAS_ARRIVED] = True

        def _close_if_silent(self) -> None:
            """Uvicorn cancels this timer when anything arrives."""
            self.timeout_keep_alive_task = self.loop.call_later(seconds, self.timeout_keep_alive_handler)

    return Protocol
