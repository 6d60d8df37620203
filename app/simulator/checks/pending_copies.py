"""Finds accesses to the ends of an async copy that no wait has covered yet, and copies that outlive their cube."""

from collections import Counter

import numpy as np

from app.simulator.checks.cells import CellTables
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.races import changes_nothing, overruled
from app.simulator.checks.report import Report
from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryRegion, Storage, Touch, Transfer, Use
from app.simulator.numerics.arrays import Array

_OUTLIVES = "is still pending when its cube ends."
_SHARED_ENDS = (Use.PENDING_READ, Use.PENDING_UPDATE)


class PendingCopies(Observer):
    def __init__(self, ordering: Ordering, report: Report, meter: Meter) -> None:
        self._ordering = ordering
        self._report = report
        self._in_flight: Counter[tuple[Storage, Use]] = Counter()
        self._latest = {use: CellTables(np.int64, meter) for use in (Use.PENDING_WRITE, *_SHARED_ENDS)}
        self._counts = {use: CellTables(np.int32, meter) for use in _SHARED_ENDS}
        """Several copies may read or reduce a cell, which is free after the last. Writers bring one value."""
        self._touched_early: set[MemoryRegion] = set()

    def batch_ended(self) -> None:
        self._in_flight.clear()
        self._touched_early.clear()
        for tables in (*self._latest.values(), *self._counts.values()):
            tables.drop_shared()

    def read(self, touch: Touch) -> None:
        self._check(touch, Use.PENDING_WRITE, None)
        if touch.request.use is not Use.ATOMIC_READ:
            self._check(touch, Use.PENDING_UPDATE, None)

    def updating(self, touch: Touch, operation: str) -> None:
        self._check(touch, Use.PENDING_WRITE, None)
        self._check(touch, Use.PENDING_READ, None)

    def writing(self, touch: Touch, rows: Array) -> None:
        is_copy = touch.request.use is Use.PENDING_WRITE
        self._check(touch, Use.PENDING_WRITE, rows if is_copy else None)
        self._check(touch, Use.PENDING_READ, None)
        self._check(touch, Use.PENDING_UPDATE, None)
        if not is_copy:
            return
        table = self._latest[Use.PENDING_WRITE][touch.region.storage]
        records = self._ordering.clocks.records(self._ordering.time_of(touch), touch.lanes)
        table.put(touch, records)
        if (table.take_one(touch) != records).any():
            losers, winners = overruled(touch, rows)
            if len(losers):
                self._report_early(touch, losers, Use.PENDING_WRITE, int(records[winners[0]]))

    def _check(self, touch: Touch, end: Use, harmless_rows: Array | None) -> None:
        """A copy may bring again the `harmless_rows` that another is bringing."""
        storage = touch.region.storage
        if not self._in_flight.get((storage, end)):
            return
        are_pending = self._counts.get(end, self._latest[end])
        entries = are_pending[storage].take(touch)
        if not entries.any():
            return
        positions = np.flatnonzero(entries.any(axis=1))
        if harmless_rows is not None:
            positions = positions[~changes_nothing(touch, harmless_rows, positions)]
        if len(positions):
            record = self._latest[end][storage].take(touch.only(positions[:1])).max()
            self._report_early(touch, positions, end, int(record))

    def _report_early(self, touch: Touch, positions: Array, end: Use, record: int) -> None:
        self._touched_early.add(touch.region)
        report = self._report
        problem = report.meets_copy(end, record)
        report.findings.add(report.about("pending-copy", touch, positions, problem, (end.value, record)))

    def copy_started(self, transfer: Transfer) -> None:
        touch = transfer.touch
        self._in_flight[touch.region.storage, touch.request.use] += len(touch.slots)
        if touch.request.use in _SHARED_ENDS:
            records = self._ordering.clocks.records(self._ordering.time_of(touch), touch.lanes)
            self._latest[touch.request.use][touch.region.storage].put(touch, records)
            self._count(touch, 1)

    def copy_completed(self, transfer: Transfer, positions: Array, barrier: Channel | None) -> None:
        touch = transfer.touch.only(positions)
        self._in_flight[touch.region.storage, touch.request.use] -= len(positions)
        if touch.request.use in _SHARED_ENDS:
            self._count(touch, -1)
        else:
            self._latest[Use.PENDING_WRITE][touch.region.storage].put(touch, np.zeros(1, np.int64))

    def _count(self, touch: Touch, change: int) -> None:
        table = self._counts[touch.request.use][touch.region.storage]
        cells, _ = table.cells(touch)
        np.add.at(table.entries, cells, np.int32(change))

    def copy_outlived_cube(self, transfer: Transfer, positions: Array) -> None:
        touch = transfer.touch
        report = self._report
        if touch.request.engine == "wgmma":
            problem = f"{_OUTLIVES} {report.words.wait_for_product}"
            report.findings.add(report.about("pending-copy", touch, positions, problem))
        elif touch.request.use is Use.PENDING_READ:
            problem = f"{_OUTLIVES} Commit the copy and wait for its group first."
            report.findings.add(report.about("pending-copy", touch, positions, problem))
        elif touch.region not in self._touched_early:
            problem = f"{_OUTLIVES} Wait on its barrier first, or do not start it."
            among = report.warnings if touch.request.engine == "cp.async" else report.findings
            among.add(report.about("pending-copy", touch, positions, problem))
