"""What the stores hold, under which names, and the envelope that every entry is kept in."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import astuple
from typing import TypeVar

import msgspec
import zstandard
from blake3 import blake3

from app.toolchain.resources import Remark
from cubekiln.core.diagnostics import Diagnostic, Place
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import Target
from cubekiln.wire.compiles import Output, Resources
from ir.cuda.ptx.table import LineTable
from ir.options import Options

T = TypeVar("T")
TEXTS: tuple[Output, ...] = ("cuda", "listing")
"""The outputs that are for people, and are printed only on request."""
COSTLY_OUTPUTS: tuple[Output, ...] = ("sass", "map")
"""The outputs that cost more than the compile. Each is always an entry of its own."""
KEY_CHARS = 40
_KEY = re.compile(rf"[0-9a-f]{{{KEY_CHARS}}}")

# Change the version when an older release could misread a record. A new field with a default needs no change.
_VERSION = b"cubekiln/1\n"
_HEADER_BYTES = len(_VERSION) + blake3.digest_size
_INLINE_BYTES = 128 << 10
"""Up to this size, the work on an entry costs less than handing it to a thread."""


class StoreError(Exception):
    """A store could not be read or written."""

    def __init__(self, cause: object, code: str = "store-unavailable") -> None:
        super().__init__(cause)
        self.code = code


class Artifact(msgspec.Struct, frozen=True):
    """One kernel, compiled for one target with one set of options."""

    key: str
    compiler: str
    options: Options
    manifest: Manifest
    resources: Resources
    outputs: dict[Output, bytes]
    """`ptx`, `cubin`, `ir`, and the texts that its first request asked for. Any other is an entry of its own."""
    line_ops: list[int | None]
    """From NVRTC: for each line of the CUDA source, the number of the op that it comes from."""
    table: LineTable | None = None
    """From our own back end."""
    remarks: list[Remark] = msgspec.field(default_factory=list)
    source: bytes | None = None
    """The canonical JSON of a `ptx` or `cuda` kernel, which has no `ir`."""
    warnings: list[Diagnostic] = msgspec.field(default_factory=list)
    """About such a kernel. Its key covers its text, so they hold for each request."""

    @property
    def canonical(self) -> bytes:
        return self.source or self.outputs["ir"]

    def can_have(self, output: Output) -> bool:
        return self.source is None or output in self.outputs or output in COSTLY_OUTPUTS


class Receipt(msgspec.Struct, frozen=True):
    """What one request body came to. With it, the same bytes are answered without being parsed."""

    key: str
    outputs: list[Output]
    warnings: list[Diagnostic]
    places: list[Place] | None = None
    """Where each op stands in the request, if that asks for `map`."""


def artifact_key(compiler: str, canonical_kernel: bytes, target: Target, options: Options) -> str:
    return digest(f"{compiler} {target.name} {astuple(options)}", canonical_kernel)


def digest(context: str, content: bytes) -> str:
    """BLAKE3, because SHA-256 is a quarter of a hit's time on a processor with no instructions for it."""
    return blake3(context.encode() + b"\0").update(content).hexdigest(KEY_CHARS // 2)


def may_be_key(text: str) -> bool:
    """A client's text becomes part of a file's name only if this holds."""
    return _KEY.fullmatch(text) is not None


def artifact_name(key: str) -> str:
    return f"{key}.artifact"


def output_name(key: str, output: Output) -> str:
    return f"{key}.{output}"


def maths_name(key: str) -> str:
    return f"{key}.maths"


def receipt_name(request_digest: str) -> str:
    return f"{request_digest}.receipt"


def answer_name(request_digest: str) -> str:
    return f"{request_digest}.answer"


async def seal(name: str, value: bytes) -> bytes:
    return await _without_blocking(_seal, name, value)


async def unseal(name: str, entry: bytes) -> bytes | None:
    """None for an entry that is damaged, is of another version, or was written under another name."""
    return await _without_blocking(_unseal, name, entry)


async def _without_blocking(work: Callable[[str, bytes], T], name: str, data: bytes) -> T:
    return work(name, data) if len(data) <= _INLINE_BYTES else await asyncio.to_thread(work, name, data)


def _seal(name: str, value: bytes) -> bytes:
    payload = zstandard.compress(value, level=1)
    return _header(name, payload) + payload


def _unseal(name: str, entry: bytes) -> bytes | None:
    payload = entry[_HEADER_BYTES:]
    return zstandard.decompress(payload) if entry[:_HEADER_BYTES] == _header(name, payload) else None


def _header(name: str, payload: bytes) -> bytes:
    return _VERSION + blake3(name.encode()).update(payload).digest()
