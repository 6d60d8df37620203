"""The undefined bits in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.runtime.results import ByteRanges
from app.simulator.checks.report import Report
from app.simulator.checks.undefined.origins import ORIGIN, TAINTED, Origin, Origins
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryRegion, Storage, Touch, Use
from app.simulator.numerics.arrays import BYTE, Array

MOST_RANGES = 4_096


class Marks(NamedTuple):
    bits: Array
    origins: Array
    """In memory there is one for each byte, which counts only if some of its bits are set."""


def longest_ranges(marks: Array) -> ByteRanges:
    """Of the marked bytes. If some are left out, whoever relies on them may miss a bug, but sees no false one."""
    if not np.count_nonzero(marks):
        return ()
    ranges = np.flatnonzero(np.diff(marks != 0, prepend=False, append=False)).reshape(-1, 2)
    longest = np.argsort(ranges[:, 0] - ranges[:, 1], kind="stable")[:MOST_RANGES]
    return tuple((start, end) for start, end in ranges[np.sort(longest)].tolist())


class MemoryMarks(Observer):
    def __init__(self, origins: Origins, report: Report, meter: Meter, has_structs: bool) -> None:
        self._has_structs = has_structs
        self.were_loaded = False
        """Set when a load meets any."""
        self._origins = origins
        self._report = report
        self._meter = meter
        self._marks: dict[Storage, Marks] = {}

    def _of(self, storage: Storage) -> Marks:
        if storage not in self._marks:
            size = len(storage.data)
            self._meter.allocate(size * (1 + ORIGIN.itemsize))
            self._marks[storage] = Marks(np.zeros(size, BYTE), np.zeros(size, ORIGIN))
        return self._marks[storage]

    def batch_ended(self) -> None:
        for storage in [storage for storage in self._marks if storage.owner != "grid"]:
            self._meter.free(sum(table.nbytes for table in self._marks.pop(storage)))

    def mark_buffer(self, region: MemoryRegion, ranges: Sequence[tuple[int, int]]) -> None:
        bits, origins = map(region.part_of, self._of(region.storage))
        number = self._origins.number(Origin("read", region.name, 0))
        for start, end in ranges:
            bits[start:end] = 0xFF
            origins[start:end] = number

    def unwritten_in(self, region: MemoryRegion) -> ByteRanges:
        return longest_ranges(region.part_of(self._marks[region.storage].bits)) if region.storage in self._marks else ()

    def mark_local(self, region: MemoryRegion, lanes: Array, number: int) -> None:
        """All of these threads' copies of an array."""
        array = slice(region.offset, region.offset + region.size)
        bits, origins = (table.reshape(-1, region.storage.stride) for table in self._of(region.storage))
        bits[lanes, array] = 0xFF
        origins[lanes, array] = number

    def are_at(self, touch: Touch) -> bool:
        marks = self._marks.get(touch.region.storage)
        return marks is not None and bool(touch.view(BYTE, marks.bits).take(touch.slots, axis=0).any())

    def take(self, touch: Touch) -> Marks:
        """A row of bytes for each access."""
        shape = len(touch.slots), touch.request.size
        if touch.region.storage not in self._marks:
            return Marks(np.zeros(shape, BYTE), np.zeros(shape, ORIGIN))
        bits, origins = (table.reshape(-1, shape[1])[touch.slots] for table in self._marks[touch.region.storage])
        return Marks(bits, origins * (bits != 0))

    def put(self, touch: Touch, marks: Marks) -> None:
        """After the write. A buffer takes only what is an unchanged copy; the rest is reported, and so ends here."""
        bits = marks.bits
        if self._is_padding(touch, marks):
            return
        if touch.region.storage.owner == "grid":
            are_tainted = marks.origins >= TAINTED
            self._report_any(touch, marks.origins * are_tainted)
            bits = bits * ~are_tainted
        if bits.any():
            for table, rows in zip(self._of(touch.region.storage), (bits, marks.origins), strict=True):
                table.reshape(-1, touch.request.size)[touch.slots] = rows

    def _is_padding(self, touch: Touch, marks: Marks) -> bool:
        """A struct goes to a buffer with its padding. That is the same bytes of each access, and never the first."""
        if not self._has_structs or touch.region.storage.owner != "grid" or marks.bits[0, 0]:
            return False
        return bool((marks.bits == marks.bits[0]).all())

    def _report_any(self, touch: Touch, origins: Array) -> None:
        positions = np.flatnonzero(origins.any(axis=1))
        if not len(positions):
            return
        first = positions[0]
        region = touch.region
        access = self._report.threads.access(touch.request.use.value, touch.lanes[first], touch.request.line)
        index = touch.item(first) + int(np.argmax(origins[first] != 0)) // region.item_bytes
        subject = f"The {access.action} of `{region.name}`[{index}]"
        self._origins.report(access, subject, int(origins[first].max()), len(positions), region.name, index)

    def _clear(self, touch: Touch) -> None:
        if touch.region.storage in self._marks:
            touch.fill(self._marks[touch.region.storage].bits, 0)

    def read(self, touch: Touch) -> None:
        if touch.request.use is not Use.PENDING_READ and self.are_at(touch):
            self.were_loaded = True

    def writing(self, touch: Touch, rows: Array) -> None:
        self._clear(touch)

    def updating(self, touch: Touch, operation: str) -> None:
        if self.are_at(touch):
            if operation != "exch":
                self._report_any(touch, self.take(touch).origins)
            self._clear(touch)

    def copied(self, source: Touch, destination: Touch) -> None:
        if self.are_at(source):
            self.put(destination, self.take(source))
