"""Memory, and the record of who last touched each part of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

from app.simulator.checks.clocks import Clocks
from app.simulator.machine.budget import Meter
from app.simulator.machine.threads import Array

WIDEST_ACCESS = 32
_MAX_LOGGED = 4_000_000


class Use(StrEnum):
    READ = "read"
    WRITE = "write"
    ATOMIC_READ = "atomic read"
    ATOMIC_WRITE = "atomic"
    BARRIER = "use"
    """Of a barrier object. It races with the object's `init` as an atomic read would."""
    PENDING_READ = "async read"
    PENDING_WRITE = "async write"


class Shadow:
    """One record for each cell and use. A cell starts wide, and splits when something narrower is accessed.

    Uses that many threads may make at once keep two records: the latest, and one that is not ordered before it. They
    are only logged until a conflicting access needs them, as most reads never meet one before the next cube barrier.
    """

    def __init__(self, size: int, meter: Meter) -> None:
        self.bytes = 0
        self.recent: set[Use] = set()
        """The uses that have records with which a new access could conflict."""
        self.copies_in_flight = 0
        self.filled: dict[MemoryRegion, bool] = {}
        """Whether a shared array has been written in full in every cube. Absent when that is not known."""
        self._size = size
        self._meter = meter
        self._cell = WIDEST_ACCESS
        self._tables: dict[object, Array] = {}
        self._log: list[tuple[Use, int, Touch]] = []
        self._logged = 0

    def cells(self, touch: "Touch") -> tuple[Array, Array]:
        """The cells that an access covers, and the lane at each. Tables taken before this call may be stale."""
        if touch.size < self._cell:
            factor, self._cell = self._cell // touch.size, touch.size
            self._allocate(self.bytes * (factor - 1))
            self._tables = {key: table.repeat(factor) for key, table in self._tables.items()}
        width = touch.size // self._cell
        if width == 1:
            return touch.slots, touch.lanes
        return (touch.slots[:, None] * width + np.arange(width)).ravel(), touch.lanes.repeat(width)

    def cells_of(self, region: "MemoryRegion", table: Array) -> Array:
        """The part of a table for a shared array, with a row for each cube."""
        first, end = region.offset // self._cell, -(-(region.offset + region.size) // self._cell)
        return table.reshape(-1, region.stride // self._cell)[:, first:end]

    def table(self, key: object, dtype: type = np.int64) -> Array:
        if key not in self._tables:
            self._allocate(self._size // self._cell * np.dtype(dtype).itemsize)
            self._tables[key] = np.zeros(self._size // self._cell, dtype)
        return self._tables[key]

    def tables_of(self, use: Use) -> list[Array]:
        return [self._tables[key] for key in (use, (use, "other")) if key in self._tables]

    def _allocate(self, size: int) -> None:
        self._meter.allocate(size)
        self.bytes += size

    def log(self, use: Use, time: int, touch: "Touch", clocks: Clocks) -> None:
        self.recent.add(use)
        self._log.append((use, time, touch))
        self._logged += len(touch.slots) + 64
        if self._logged > _MAX_LOGGED:
            self.apply_log(clocks)

    def apply_log(self, clocks: Clocks) -> None:
        for use, time, touch in self._log:
            cells, lanes = self.cells(touch)
            latest, records = self.table(use), clocks.records(time, lanes)
            displaced = latest.take(cells)
            latest[cells] = records
            winners = latest.take(cells)
            # Backwards, so that of the lanes that share a cell the first is kept beside the last.
            if len(losers := np.flatnonzero(winners != records)[::-1]):
                self._keep_other(use, cells[losers], records[losers], winners[losers], clocks)
            if len(at := clocks.unordered(displaced, clocks.lanes_of(winners))):
                self._keep_other(use, cells[at], displaced[at], winners[at], clocks)
        self._log, self._logged = [], 0

    def _keep_other(self, use: Use, cells: Array, records: Array, winners: Array, clocks: Clocks) -> None:
        other = self.table((use, "other"))
        kept = other.take(cells)
        at = clocks.unordered(kept, clocks.lanes_of(winners))
        records[at] = kept[at]
        other[cells] = records

    def settle(self) -> None:
        """Every access so far is ordered before every later one."""
        self.recent.clear()
        self._log, self._logged = [], 0

    def close(self) -> None:
        """Drop the links back to its regions, so that its arrays are freed now and not at the next collection."""
        self.settle()
        self.filled.clear()


@dataclass(slots=True, eq=False)
class MemoryRegion:
    """A buffer, a shared array or the like: bytes that an access must stay within."""

    name: str
    address: int
    size: int
    data: Array
    item_bytes: int = 1
    owner: Literal["grid", "cube", "thread"] = "grid"
    stride: int = 0
    """Between the owners' copies in `data`."""
    offset: int = 0
    """Of the region in its owner's copy, or in the allocation that it shares."""
    shadow: Shadow | None = None
    is_constant: bool = False
    is_written: bool = True
    """When false, the kernel only reads it, so its reads need no record."""
    number: int = 0
    """Tells apart shared arrays that take turns in the same bytes."""

    def contents(self) -> bytes:
        """Of a region of the grid."""
        return self.data[self.offset : self.offset + self.size].tobytes()


class Touch(NamedTuple):
    """Aligned accesses of one size to one region. A lane may make several."""

    region: MemoryRegion
    lanes: Array
    slots: Array
    """Where each access is in the region's data, in units of `size`."""
    size: int
    line: int
    room: tuple[int, int] = (0, 0)
    """How many of the region's bytes are known to lie before, and after, all of them."""
    is_uniform: bool = False
    """All are of the same bytes."""

    def moved(self, distance: int, line: int) -> "Touch | None":
        """The same accesses a multiple of their size further on, if that is known to be within the region."""
        before, after = self.room
        if not -before <= distance <= after:
            return None
        slots, room = self.slots + distance // self.size, (before + distance, after - distance)
        return Touch(self.region, self.lanes, slots, self.size, line, room, self.is_uniform)

    def only(self, positions: Array) -> "Touch":
        return Touch(self.region, self.lanes[positions], self.slots[positions], self.size, self.line)

    def item(self, position: int) -> int:
        """The index that the kernel's author would give to one of the accesses."""
        region, byte = self.region, int(self.slots[position]) * self.size
        return ((byte % region.stride if region.stride else byte) - region.offset) // region.item_bytes

    def view(self, dtype: np.dtype) -> Array:
        """The data, with a row of `dtype` for each slot."""
        return self.region.data.view(dtype).reshape(-1, self.size // dtype.itemsize)


Piece = tuple[Array | None, Touch]
"""The accesses that an instruction makes to one region, with their positions among its lanes unless it has them all."""
