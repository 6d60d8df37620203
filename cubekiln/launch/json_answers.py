"""A run's answer as plain JSON, from the JSON of its binary form."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw

from cubekiln.wire.binary import Bytes


def with_data(answer: bytes, contents: Mapping[int, Bytes]) -> bytes:
    """The buffers at these positions get `data`. Its base64 is written once, straight into the result."""
    if not contents:
        return answer
    fields = msgspec.json.decode(answer, type=dict[str, Raw])
    buffers: list[dict[str, object]] = []
    for position, entry in enumerate(msgspec.json.decode(fields["buffers"], type=list[dict[str, Raw]])):
        kept = {name: value for name, value in entry.items() if name not in ("size", "at")}
        buffers.append({**kept, "data": contents[position]} if position in contents else {**kept})
    return msgspec.json.encode({**fields, "buffers": buffers})
