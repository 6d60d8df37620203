"""The binary form of a run's request and answer: the usual JSON, with the buffers' bytes after it.

magic (8 bytes) | the JSON's length (8 bytes, little-endian) | the JSON | the attachment
"""

import struct
from typing import NamedTuple

MEDIA_TYPE = "application/vnd.cubekiln.run"
MAGIC = b"cubekiln"
ALIGNMENT = 16
"""No reader needs it. The simulator copies no input that starts at a multiple of this in the body."""

_HEADER = struct.Struct("<8sQ")

Bytes = bytes | memoryview


class Parts(NamedTuple):
    json: memoryview
    attachment: memoryview


def is_binary(body: bytes) -> bool:
    """No JSON starts so."""
    return body.startswith(MAGIC)


def split(body: bytes) -> Parts:
    """Views of a binary body. Raises `ValueError` if it is cut short."""
    if len(body) < _HEADER.size:
        raise ValueError(f"It ends within its header of {_HEADER.size} bytes")
    _, length = _HEADER.unpack_from(body)
    rest = memoryview(body)[_HEADER.size :]
    if length > len(rest):
        raise ValueError(f"Its header gives {length:,} bytes of JSON, and only {len(rest):,} follow")
    return Parts(rest[:length], rest[length:])


class Attachment:
    """Collects the bytes for a body, which copies each of them once."""

    def __init__(self) -> None:
        self._pieces: list[Bytes] = []
        self._size = 0

    def add(self, contents: Bytes) -> int:
        """Gives the `at` of their entry."""
        gap = -self._size % ALIGNMENT
        self._pieces += [bytes(gap), contents]
        self._size += gap + len(contents)
        return self._size - len(contents)

    def body(self, json: bytes) -> bytes:
        spaces = b" " * (-len(json) % ALIGNMENT)
        return b"".join([_HEADER.pack(MAGIC, len(json) + len(spaces)), json, spaces, *self._pieces])
