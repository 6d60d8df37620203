"""The service behind a URL."""

import time

import httpx

from cubekiln._http import RETRY_SECONDS, Patience, client_settings
from cubekiln._service import Call, Service


class Client(Service):
    """The service on a server. One that is busy or restarting is tried again for `retry_seconds`."""

    def __init__(self, url: str, token: str | None = None, *, retry_seconds: float = RETRY_SECONDS) -> None:
        self._settings = client_settings(url, token)
        self._patience = Patience(url, retry_seconds)
        self._http = httpx.Client(**self._settings)

    def close(self) -> None:
        self._http.close()

    def _post(self, call: Call) -> bytes:
        if self._http.is_closed:
            self._http = httpx.Client(**self._settings)
        started = time.monotonic()
        while True:
            try:
                answer = self._http.post(f"v1/{call.route}", content=call.body)
            except httpx.HTTPError as fault:
                time.sleep(self._patience.pause_after(fault, started))
                continue
            if self._patience.accepts(answer):
                return answer.content
            time.sleep(self._patience.pause_after(answer, started))
