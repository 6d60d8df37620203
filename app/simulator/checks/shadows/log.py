"""Accesses that are only noted, since most never meet one that they could conflict with."""

from typing import NamedTuple

from app.simulator.machine.regions import MemoryRegion, Touch
from app.simulator.numerics.arrays import Array

_MOST_ACCESSES = 4_000_000
_MOST_PASSED_OVER = 256
_ACCESSES_IN_AN_ENTRY = 64
"""What an entry's own objects weigh."""


class Logged(NamedTuple):
    time: int
    touch: Touch
    cube_floor: Array
    """As it was at that time."""
    flags: int = 0


def _weight(entry: Logged) -> int:
    return len(entry.touch.slots) + _ACCESSES_IN_AN_ENTRY


class AccessLog:
    """Of one storage."""

    def __init__(self) -> None:
        self._entries: dict[MemoryRegion, list[Logged]] = {}
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size > _MOST_ACCESSES

    def add(self, entry: Logged) -> None:
        self._entries.setdefault(entry.touch.region, []).append(entry)
        self._size += _weight(entry)

    def take_all(self) -> list[Logged]:
        taken = [entry for entries in self._entries.values() for entry in entries]
        self.clear()
        return taken

    def take_near(self, touch: Touch) -> list[Logged]:
        """At least those that could share a byte with `touch`."""
        low, high = touch.span
        taken: list[Logged] = []
        for region, entries in self._entries.items():
            if not entries or not region.overlaps(touch.region):
                continue
            left: list[Logged] = []
            for entry in entries:
                start, end = entry.touch.span
                (taken if start < high and low < end else left).append(entry)
            if len(left) > _MOST_PASSED_OVER:  # Or each access would look through them all again.
                taken += left
                left = []
            entries[:] = left
        self._size -= sum(map(_weight, taken))
        return taken

    def clear(self) -> None:
        self._entries.clear()
        self._size = 0
