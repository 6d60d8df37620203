"""A run's request and its answer, as JSON or in binary form. An answer has its request's form."""

import msgspec
import numpy as np

from app.models.answers import to_json
from app.problems import refuse
from app.runtime.packing import PackedLaunch, unpack
from app.runtime.results import RunResult
from cubekiln.core.manifest import Manifest
from cubekiln.launch.json_answers import with_data
from cubekiln.wire import binary
from cubekiln.wire.binary import Bytes
from cubekiln.wire.launches import Launch
from cubekiln.wire.runs import BufferAfter, RunAnswer

_COMPARED_BYTES = 1 << 18


class Exchange:
    def __init__(self, body: bytes) -> None:
        self.json = body
        self.attachment: memoryview | None = None
        self._answered = binary.Attachment()
        self._for_json: dict[int, Bytes] = {}
        if binary.is_binary(body):
            try:
                json, self.attachment = binary.split(body)
            except ValueError as fault:
                raise refuse(400, "cut-short", f"This binary body is cut short. {fault}.") from None
            self.json = bytes(json)

    def buffers(self, manifest: Manifest, launch: Launch, packed: PackedLaunch, result: RunResult) -> list[BufferAfter]:
        def attach(binding: int, contents: Bytes) -> int | None:
            if self.attachment is None:
                self._for_json[binding] = contents
                return None
            # One that was left out stands for zeros, even if it has taken the bytes of a buffer that overlaps it.
            given = packed.buffers[binding] if launch.buffers[binding].gives_contents else bytes(len(contents))
            return None if _are_equal(given, contents) else self._answered.add(contents)

        after = unpack(manifest, launch, result.buffers, result.unwritten, attach)
        return [msgspec.convert(buffer, BufferAfter, from_attributes=True) for buffer in after]

    def answer(self, answer: RunAnswer) -> bytes:
        json = to_json(answer)
        return with_data(json, self._for_json) if self.attachment is None else self._answered.body(json)


def _are_equal(before: Bytes, after: Bytes) -> bool:
    """A piece at a time, to stop at the first change. Python would compare two views byte by byte."""
    if before is after:
        return True
    old, new = (np.frombuffer(contents, np.uint8) for contents in (before, after))
    pieces = (slice(start, start + _COMPARED_BYTES) for start in range(0, len(old), _COMPARED_BYTES))
    return all(np.array_equal(old[piece], new[piece]) for piece in pieces)
