"""Finds reads of shared memory that nothing has written."""

import numpy as np

from app.simulator.checks.cells import CellTable, CellTables
from app.simulator.checks.doubts import Doubts
from app.simulator.checks.report import Report
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import LOADS, MemoryRegion, Touch
from app.simulator.numerics.arrays import Array

_CELLS_WORTH_A_LOOK = 64
"""For each cell that is read, how many are worth looking at to learn that an array needs no more checks."""


class SharedReads(Observer):
    def __init__(self, report: Report, doubts: Doubts, meter: Meter) -> None:
        self._doubts = doubts
        self._report = report
        self._writers = CellTables(np.uint16, meter)
        """The number of the array through which a cell was last written."""
        self._is_filled: dict[MemoryRegion, bool] = {}
        """Whether an array has been written in full in every cube. Absent when that is not known."""

    def batch_ended(self) -> None:
        self._writers.drop_shared()
        self._is_filled.clear()

    def updating(self, touch: Touch, operation: str) -> None:
        """An exchange is how CubeCL stores to an atomic, so it needs no value to be there."""
        if operation == "exch":
            self._note_written(touch)
        else:
            self.read(touch)

    def writing(self, touch: Touch, rows: Array) -> None:
        self._note_written(touch)

    def _note_written(self, touch: Touch) -> None:
        region = touch.region
        if region.storage.owner == "cube" and not self._is_filled.get(region):
            self._writers[region.storage].put(touch, np.array([region.number]))
            self._is_filled = {other: known for other, known in self._is_filled.items() if not other.overlaps(region)}

    def read(self, touch: Touch) -> None:
        region = touch.region
        if region.storage.owner != "cube" or self._is_filled.get(region) or region.is_tile_scratch:
            return
        table = self._writers[region.storage]
        writers = table.take(touch)
        if region not in self._is_filled:
            whole = _cells_of(region, table)
            if whole.size < _CELLS_WORTH_A_LOOK * writers.size:
                self._is_filled[region] = bool((whole == region.number).all())
        unwritten = writers != region.number
        if unwritten.any():
            positions = np.flatnonzero(unwritten.any(axis=1))
            problem = "comes before any write to it. Shared memory does not start as zero: write it first."
            is_load = touch.request.use in LOADS
            if is_load:
                self._doubts.add_unwritten(region, touch.request.line)
            finding = self._report.about("uninitialised", touch, positions, problem)
            self._report.findings.add(finding, is_doubted=is_load)

    def unwritten_bytes(self, touch: Touch) -> Array:
        """A row of flags for each access."""
        table = self._writers[touch.region.storage]
        unwritten: Array = table.take(touch) != touch.region.number
        return unwritten.repeat(table.cell, axis=1)


def _cells_of(region: MemoryRegion, table: CellTable) -> Array:
    """With a row for each cube."""
    first = region.offset // table.cell
    end = -(-(region.offset + region.size) // table.cell)
    return table.entries.reshape(-1, region.storage.stride // table.cell)[:, first:end]
