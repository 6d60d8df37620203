"""What routes take from a request."""

import asyncio
from collections.abc import Awaitable

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from app.service.server import Server


def server_of(request: Request) -> Server:
    server: Server = request.scope["state"]["server"]
    return server


async def unless_abandoned(receive: Receive, work: Awaitable[bytes]) -> bytes:
    """Cancels the work if the client leaves. The body must have been read, so that nothing else can arrive."""

    async def watch() -> None:
        await receive()
        limit.reschedule(0)

    watching = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise ClientDisconnect from None
        raise
    finally:
        watching.cancel()
