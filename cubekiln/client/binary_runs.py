"""A run in binary form, so that no buffer is written as text, and none travels that need not."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from cubekiln.client.connection import Session, Subject, decode
from cubekiln.core.diagnostics import Diagnostic, KernelError
from cubekiln.core.errors import ServiceError
from cubekiln.launch import base64_text
from cubekiln.launch.json_answers import with_data
from cubekiln.wire import binary
from cubekiln.wire.binary import Bytes
from cubekiln.wire.runs import BufferAfter, RunAnswer

T = TypeVar("T")

_OTHER_CONTENTS = ("values", "length", "size", "at")


@dataclass(frozen=True, slots=True)
class Reply:
    json: bytes
    attachment: memoryview
    sent: Mapping[int, Bytes]
    """By position: the bytes that the launch gave as `data`."""

    def read(self, record: type[T]) -> T:
        return decode(self.json, record)

    def contents(self, answer: RunAnswer) -> list[Bytes | None]:
        """Each buffer's bytes after the run. None for one that has `values`."""
        return [self._contents(position, buffer) for position, buffer in enumerate(answer.buffers)]

    def as_json(self) -> bytes:
        """The answer that a JSON request would have got."""
        contents = enumerate(self.contents(self.read(RunAnswer)))
        return with_data(self.json, {position: data for position, data in contents if data is not None})

    def _contents(self, position: int, buffer: BufferAfter) -> Bytes | None:
        if buffer.size is None:
            return None
        if buffer.at is None:
            return self.sent[position] if position in self.sent else bytes(buffer.size)
        contents = self.attachment[buffer.at : buffer.at + buffer.size]
        if len(contents) != buffer.size:
            raise ServiceError(f"The server's answer lacks the bytes of buffer {position}.")
        return contents


def ask(session: Session, subject: Subject, launch: Any, fields: Mapping[str, object]) -> Reply:
    """`launch` is a launch's JSON value, in which a buffer's `data` may also be bytes. The service judges it."""
    entries = launch.get("buffers") if isinstance(launch, dict) else None
    entries = list(entries) if isinstance(entries, list) else []
    sent = {position: data for position, entry in enumerate(entries) if (data := _bytes_of(entry)) is not None}
    attachment = binary.Attachment()
    for position, data in sent.items():
        entry = entries[position] = entries[position] | {"size": len(data)}
        del entry["data"]
        # Zeros that are left out would give way to the bytes of an overlapping buffer.
        if "allocation" in entry or np.count_nonzero(np.frombuffer(data, np.uint8)):
            entry["at"] = attachment.add(data)
    request = subject.request(**fields, launch=launch | {"buffers": entries} if sent else launch)
    try:
        answer = session.ask("run", attachment.body(request))
    except KernelError as refusal:
        raise KernelError([_as_given(each, sent) for each in refusal.diagnostics], refusal.truncated) from None
    with suppress(ValueError):
        if binary.is_binary(answer):
            json, returned = binary.split(answer)
            return Reply(bytes(json), returned, sent)
    raise ServiceError("The server does not answer as a cubekiln server does. Its answer is no whole binary body.")


def _bytes_of(entry: object) -> Bytes | None:
    """None also for an entry that is wrong, which goes as it is."""
    if not isinstance(entry, dict) or any(entry.get(field) is not None for field in _OTHER_CONTENTS):
        return None
    data = entry.get("data")
    if isinstance(data, str):
        with suppress(ValueError):
            return base64_text.decode(data)
    return data if isinstance(data, Bytes) else None


def _as_given(diagnostic: Diagnostic, sent: Mapping[int, Bytes]) -> Diagnostic:
    """The caller wrote `data` where the service read `size`."""
    entry, _, field = diagnostic.pointer.rpartition("/")
    is_ours = field == "size" and entry in (f"/launch/buffers/{position}" for position in sent)
    return replace(diagnostic, pointer=f"{entry}/data") if is_ours else diagnostic
