"""The connection to a server: its address, its token, and when to try again."""

import socket
import threading
import time
from contextlib import suppress
from functools import partial
from typing import IO, Any
from weakref import WeakSet

import httpx

from cubekiln.client.connection import RETRY_SECONDS, Connection, Route, Session, decode
from cubekiln.core.errors import CubekilnError, ServiceError
from cubekiln.wire import binary
from cubekiln.wire.problems import ProblemAnswer

_PAUSE_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 0.25
_PIECE_BYTES = 1 << 20
_TRANSIENT = (429, 502, 503, 504)


class Http(Connection):
    """A server that is busy, or that has answered before and may be restarting, is tried again for `retry_seconds`."""

    def __init__(self, url: str, token: str | None, retry_seconds: float = RETRY_SECONDS) -> None:
        """Raises `ValueError`."""
        super().__init__()
        self._settings = _client_settings(url, token)
        self._retry_seconds = retry_seconds
        self._has_answered = False
        self._client = httpx.Client(**self._settings)
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._lock = threading.RLock()  # A signal handler may close the service.

    def send(self, session: Session, route: Route, body: bytes) -> bytes:
        headers = {"Content-Length": str(len(body))}
        if binary.is_binary(body):
            headers["Content-Type"] = binary.MEDIA_TYPE
        # HTTPX would copy all that is left of one large piece after each write to the socket.
        pieces = [memoryview(body)[start : start + _PIECE_BYTES] for start in range(0, len(body), _PIECE_BYTES)]
        return self.request(session, "POST", f"v1/{route}", content=pieces, headers=headers)

    def request(self, session: Session, method: str, path: str, into: IO[bytes] | None = None, **more: Any) -> bytes:
        """The answer's body, unless that goes `into` a file. `more` is as HTTPX takes it."""
        trouble: CubekilnError
        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                answer = self.attempt(session, method, path, into, **more)
            except httpx.HTTPError as fault:
                url = self._client.base_url.copy_with(userinfo=b"")
                trouble = ServiceError(f"{url} cannot be reached: {str(fault) or type(fault).__name__}")
                pause = _PAUSE_SECONDS if self._has_answered else None
            else:
                self._has_answered = True
                if answer.is_success:
                    return b"" if into else answer.content
                trouble, pause = _failure(answer)
            if pause is None or time.monotonic() + pause > deadline:
                raise trouble
            session.closed.wait(pause)

    def attempt(self, session: Session, method: str, path: str, into: IO[bytes] | None, **more: Any) -> httpx.Response:
        with self._lock:
            session.require_open()
            if self._client.is_closed:
                self._client = httpx.Client(**self._settings)
            client = self._client
        with client.stream(method, path, extensions={"trace": partial(self._keep_socket, session)}, **more) as answer:
            if into and answer.is_success:
                into.seek(0)
                into.truncate()
                into.writelines(answer.iter_bytes())
            else:
                answer.read()
            return answer

    def _keep_socket(self, session: Session, event: str, facts: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(facts["return_value"].get_extra_info("socket"))
                session.require_open()

    def _release(self) -> None:
        with self._lock:
            for connection in list(self._sockets):
                with suppress(OSError):  # Closing a socket would not wake a thread that reads it.
                    connection.shutdown(socket.SHUT_RDWR)
            self._client.close()


def _client_settings(url: str, token: str | None) -> dict[str, Any]:
    if not url.startswith(("http://", "https://")):
        raise ValueError("The server's address must start with http:// or https://.")
    headers = {"Content-Type": "application/json"}
    if tokens := (token or "").split():  # The variable may be the server's own, which can hold several.
        headers["Authorization"] = f"Bearer {tokens[0]}"
    try:
        return {
            "base_url": httpx.URL(url),
            "headers": httpx.Headers(headers, encoding="ascii"),
            "timeout": httpx.Timeout(600, connect=10),
        }
    except (httpx.InvalidURL, UnicodeEncodeError) as fault:
        raise ValueError(f"The server's address or token is not valid: {fault}") from None


def _failure(answer: httpx.Response) -> tuple[CubekilnError, float | None]:
    """Its error, and the seconds to wait before another try. None if waiting would not help."""
    lead = f"The server answered {answer.status_code} {answer.reason_phrase}."
    error: CubekilnError = ServiceError(lead)
    may_pass = answer.status_code in _TRANSIENT
    with suppress(ServiceError):  # A proxy's answer is not of our form.
        problem = decode(answer.content, ProblemAnswer)
        error = problem.error(f"{lead} ")
        may_pass &= all(diagnostic.code != "no-gpu" for diagnostic in problem.diagnostics)
    if answer.status_code == 401:
        error = ServiceError(f"{error} Give it with --token, CUBEKILN_TOKEN or `Client(url, token)`.")
    if not may_pass:
        return error, None
    retry_after = answer.headers.get("Retry-After", "")
    return error, max(float(retry_after), _LEAST_PAUSE_SECONDS) if retry_after.isdecimal() else _PAUSE_SECONDS
