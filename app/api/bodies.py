"""Reading a request's body: within its limits on size and on pauses, and decompressed."""

import asyncio
import zlib
from contextlib import suppress

from fastapi import Request
from starlette.requests import ClientDisconnect

from app.api.inputs import server_of
from app.api.stalls import receive_in_time
from app.jobs.bulk import collector
from app.problems import ProblemError, refuse
from app.settings import ServeSettings
from app.sizes import MB
from cubekiln.wire import binary

DISCARD_SECONDS = 5

_GZIP = 16 + zlib.MAX_WBITS
_INLINE_BYTES = 1 * MB
"""To inflate more would hold up other requests."""


async def body_of(request: Request, is_a_run: bool = False) -> bytes:
    """The raw bytes. A cache hit never parses them."""
    settings, headers = server_of(request).settings, dict(request.scope["headers"])
    has_attachment = is_a_run and headers.get(b"content-type", b"").startswith(binary.MEDIA_TYPE.encode())
    most = (settings.max_body_mb + (settings.run_buffers_mb if has_attachment else 0)) * MB
    declared = int(headers.get(b"content-length", 0))
    if declared > most:
        await discard_body(request)
        raise _too_large(settings, is_a_run, has_attachment)
    body = await _received(request, declared, most, settings.stall_seconds)
    if body and (coding := headers.get(b"content-encoding")):
        body = await _decoded(body, coding.strip().lower(), most)
    if body is None:
        raise _too_large(settings, is_a_run, has_attachment)
    if has_attachment and _json_bytes(body) > settings.max_body_mb * MB:
        raise _too_large(settings, is_a_run=False, has_attachment=False)
    return body


async def discard_body(request: Request) -> None:
    """Many clients read nothing until they have sent everything, and would see a broken pipe for our answer."""
    if "expect" not in request.headers:
        with suppress(TimeoutError, ProblemError):
            async with asyncio.timeout(DISCARD_SECONDS):
                while (await _next_chunk(request, server_of(request).settings.stall_seconds))[1]:
                    pass


async def _received(request: Request, declared: int, most: int, seconds: float) -> bytes | None:
    """None if it is too large."""
    chunk, has_more = await _next_chunk(request, seconds)
    if not has_more:
        return chunk if len(chunk) <= most else None
    body = collector(declared)
    body.write(chunk)
    while has_more and body.tell() <= most:
        chunk, has_more = await _next_chunk(request, seconds)
        body.write(chunk)
    if has_more:
        await discard_body(request)
    body.truncate()
    return body.getvalue() if body.tell() <= most else None


async def _next_chunk(request: Request, seconds: float) -> tuple[bytes, bool]:
    """With whether more follows. Starlette's own stream would slow a cache hit."""
    message = await receive_in_time(request, seconds)
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


async def _decoded(body: bytes, coding: bytes, most: int) -> bytes | None:
    """None if it is too large."""
    if coding == b"identity":
        return body
    if coding != b"gzip":
        raise refuse(415, "unknown-encoding", "The only `Content-Encoding` here is `gzip`. Use that, or none.")
    inflater = zlib.decompressobj(_GZIP)
    try:
        inflated = inflater.decompress(body, min(most, _INLINE_BYTES) + 1)
        if inflater.unconsumed_tail:
            inflater = zlib.decompressobj(_GZIP)
            inflated = await asyncio.to_thread(inflater.decompress, body, most + 1)
    except zlib.error as fault:
        raise refuse(400, "not-gzip", f"The body is not gzip, as its `Content-Encoding` says ({fault}).") from None
    if len(inflated) > most:
        return None
    if not inflater.eof or inflater.unused_data:
        raise refuse(400, "not-gzip", "The body must be one whole gzip stream, with nothing after it.")
    return inflated


def _json_bytes(body: bytes) -> int:
    with suppress(ValueError):  # A child says what is wrong with it.
        return len(binary.split(body).json if binary.is_binary(body) else body)
    return 0


def _too_large(settings: ServeSettings, is_a_run: bool, has_attachment: bool) -> ProblemError:
    buffers = f"A launch's buffers may take {settings.run_buffers_mb} MB in all"
    if has_attachment:
        return refuse(413, "too-large", f"{buffers}. Use smaller ones, or raise `--run-buffers-mb`.")
    message = f"A request may take {settings.max_body_mb} MB. Send less, or raise --max-body-mb."
    return refuse(413, "too-large", f"{message} {buffers} if they go in a binary body." if is_a_run else message)
