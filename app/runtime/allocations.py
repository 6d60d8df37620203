"""Which bindings share memory. Both devices give each `Allocation` one block, and each binding its place in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cubekiln.core.diagnostics import Invalid
from cubekiln.wire.binary import Bytes
from cubekiln.wire.launches import Buffer

ALIGNMENT = 256
"""Of the start of any allocation, as with `cudaMalloc`."""


@dataclass(frozen=True, slots=True)
class Allocation:
    size: int
    offsets: Mapping[int, int]
    """In bytes, by binding."""


def group(entries: Sequence[Buffer], sizes: Sequence[int]) -> Iterator[Allocation]:
    """Only bindings that really overlap stay together, so the gaps in a client's memory pool cost nothing."""
    members: list[int] = []
    end = 0
    for binding in sorted(range(len(entries)), key=lambda at: (entries[at].allocation or 0, _offset(entries[at]))):
        entry = entries[binding]
        if entry.allocation is None or not sizes[binding]:
            yield _allocation(entries, [binding], _offset(entry) + sizes[binding])
            continue
        if members and (entry.allocation != entries[members[0]].allocation or _offset(entry) >= end):
            yield _allocation(entries, members, end)
            members, end = [], 0
        members.append(binding)
        end = max(end, _offset(entry) + sizes[binding])
    if members:
        yield _allocation(entries, members, end)


def _offset(entry: Buffer) -> int:
    return entry.offset or 0


def _allocation(entries: Sequence[Buffer], members: list[int], end: int) -> Allocation:
    start = _offset(entries[members[0]]) // ALIGNMENT * ALIGNMENT
    return Allocation(end - start, {binding: _offset(entries[binding]) - start for binding in sorted(members)})


def share_contents(allocation: Allocation, entries: Sequence[Buffer], contents: list[Bytes]) -> None:
    """Fill in the entries that give no contents. Raises `Invalid` if two others disagree on a byte."""
    memory, is_given = np.zeros(allocation.size, np.uint8), np.zeros(allocation.size, bool)
    spans = {binding: slice(at, at + len(contents[binding])) for binding, at in allocation.offsets.items()}
    for binding, span in spans.items():
        if not entries[binding].gives_contents:
            continue
        given = np.frombuffer(contents[binding], np.uint8)
        if (differs := is_given[span] & (memory[span] != given)).any():
            message = f"Byte {np.argmax(differs)} of this buffer differs from the same byte of an earlier one in its"
            raise Invalid("launch-overlap", f"{message} allocation. Make them agree, or give `length`.", binding)
        memory[span], is_given[span] = given, True
    for binding, span in spans.items():
        contents[binding] = memory[span].tobytes()
