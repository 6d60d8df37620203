"""An HTTP client that costs little next to the server that it measures."""

import socket


class Connection:
    def __init__(self, url: str) -> None:
        host, _, port = url.removeprefix("http://").partition(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._answers = self._socket.makefile("rb", 1 << 16)

    def compile(self, body: bytes) -> bytes:
        self.send(body)
        return self.receive()

    def send(self, body: bytes, route: bytes = b"compile") -> None:
        self._socket.sendall(
            b"POST /v1/%b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (route, len(body), body)
        )

    def receive(self) -> bytes:
        status, length = self._answers.readline(), 0
        while header := self._answers.readline().strip():
            if header.startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        body = self._answers.read(length)
        assert b" 200 " in status, (status, body[:400])
        return body
