"""The child's end of its pipes."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

import msgspec

from app.jobs.messages import HEADER, Found, FromChild, Lookup, Message, frame, with_bulk

M = TypeVar("M", bound=Message)


class Parent:
    def __init__(self) -> None:
        self._incoming = sys.stdin.buffer
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever a library prints must not be taken for a message.

    def send(self, message: FromChild) -> None:
        self._outgoing.writelines(frame(message))
        self._outgoing.flush()

    def receive(self, kind: type[M]) -> M:
        if not (header := self._incoming.read(HEADER.size)):
            sys.exit()
        length, bulk_length = HEADER.unpack(header)
        message = msgspec.msgpack.decode(self._incoming.read(length), type=kind)
        return with_bulk(message, self._incoming.read(bulk_length)) if bulk_length else message

    def lookup(self, name: str, meanwhile: Callable[[], object] | None = None) -> bytes | None:
        """`meanwhile` works while the parent looks."""
        self.send(Lookup(name))
        try:
            if meanwhile:
                meanwhile()
        finally:
            found = self.receive(Found)
        return found.value
