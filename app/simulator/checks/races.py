"""Finds two accesses to the same bytes, at least one a write and one not atomic, that nothing orders."""

import numpy as np

from app.simulator.checks.cells import CellTables, accesses_at
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import ASYNC, MANY, TIME_SHIFT
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shadows.visitors import Clash
from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryRegion, Touch, Transfer, Use
from app.simulator.numerics.arrays import BYTE, Array, as_bytes, subset

_RIVALS = {
    Use.READ: (Use.ATOMIC_WRITE,),
    Use.PENDING_READ: (Use.ATOMIC_WRITE,),
    Use.ATOMIC_READ: (),
    Use.BARRIER: (),
    Use.ATOMIC_WRITE: (Use.READ,),
    Use.WRITE: (Use.ATOMIC_WRITE, Use.READ, Use.ATOMIC_READ),
    Use.PENDING_WRITE: (Use.ATOMIC_WRITE, Use.READ, Use.ATOMIC_READ),
}
"""What each use conflicts with, besides plain writes."""


def is_watched(touch: Touch) -> bool:
    """Whether another thread could write there."""
    storage = touch.region.storage
    return storage.is_written and storage.owner != "thread"


def changes_nothing(touch: Touch, rows: Array, positions: Array) -> Array:
    """For some positions of a write that is about to be made."""
    same: Array = touch.view(BYTE).take(touch.slots[positions], axis=0) == as_bytes(subset(rows, positions))
    return np.asarray(same.all(axis=1))


def overruled(touch: Touch, rows: Array) -> tuple[Array, Array]:
    """The positions of a write whose value a later position replaces with another, and that position for each."""
    if len(rows) == 1:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    _, from_the_end, which = np.unique(touch.slots[::-1], return_index=True, return_inverse=True)
    winners = (len(rows) - 1 - from_the_end)[which][::-1]
    losers = np.flatnonzero((as_bytes(rows) != as_bytes(rows)[winners]).any(axis=1))
    return losers, winners[losers]


class Races(Observer):
    """Two writes of the same value are no race: whole cubes store one result that way."""

    def __init__(self, ordering: Ordering, visits: Visits, report: Report, meter: Meter) -> None:
        self._ordering = ordering
        self._visits = visits
        self._report = report
        self._writes = CellTables(np.int64, meter)
        """A write is ordered after the one before it, or is reported. So the last one is enough."""
        self._written: set[MemoryRegion] = set()
        """Where a write may be unordered with what is to come."""
        self._copy_starts: dict[Transfer, int] = {}

    def cubes_synced(self, cubes: Array, is_everyone: bool) -> None:
        if is_everyone:
            self._forget_shared_writes()

    def batch_ended(self) -> None:
        self._forget_shared_writes()
        self._writes.drop_shared()
        self._copy_starts.clear()

    def _forget_shared_writes(self) -> None:
        self._written = {region for region in self._written if region.storage.owner == "grid"}

    def read(self, touch: Touch) -> None:
        if not is_watched(touch):
            return
        self._check(touch, None)
        use = touch.request.use
        if use is Use.READ or use is Use.ATOMIC_READ:
            self._visits.add(use, touch, self._ordering.time_of(touch))

    def updating(self, touch: Touch, operation: str) -> None:
        if is_watched(touch):
            self._check(touch, None)
            self._visits.add(Use.ATOMIC_WRITE, touch, self._ordering.time_of(touch))

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.region.storage.owner == "thread":
            return
        echoes = self._check(touch, rows)
        use = touch.request.use
        time = self._ordering.time_of(touch)
        if use is Use.ATOMIC_WRITE:
            self._visits.add(use, touch, time)
        elif use is Use.WRITE and self._record_write(touch, time, 0, echoes):
            losers, winners = overruled(touch, rows)
            if len(losers):
                record = int(self._ordering.clocks.records(time, touch.lanes[winners[:1]])[0])
                self._report_clash(touch, Use.WRITE, Clash(losers, record))

    def copy_started(self, transfer: Transfer) -> None:
        self._copy_starts[transfer] = self._ordering.time_of(transfer.touch)

    def copy_completed(self, transfer: Transfer, positions: Array, barrier: Channel | None) -> None:
        """The copy becomes an access of this moment: by its own thread, or else seen through a barrier's channel."""
        ordering = self._ordering
        touch = transfer.touch.only(positions)
        start = self._copy_starts[transfer] if transfer.is_pending.any() else self._copy_starts.pop(transfer)
        time = ordering.timeline.tick(touch.request.line, ordering.channel_of(barrier) if barrier else 0)
        flags = ASYNC if barrier else 0
        if touch.request.use is Use.PENDING_READ:
            self._visits.add(Use.READ, touch, time, flags)
            return
        table = self._writes[touch.region.storage]
        cells, lanes = table.cells(touch)
        earlier = table.entries.take(cells)
        twins = np.flatnonzero(earlier >> TIME_SHIFT > start)  # Other copies of the same bytes have landed meanwhile.
        if len(twins):
            twins = twins[ordering.unordered(earlier[twins] & ~MANY, lanes[twins])]
        self._record_write(touch, time, flags, twins)

    def _check(self, touch: Touch, rows: Array | None) -> Array | None:
        """For a write, gives the positions among its cells where it repeats the value of an unordered one."""
        echoes = self._check_against_writes(touch, rows) if self._follows_writes(touch.region) else None
        for earlier, clash in self._visits.clashes(_RIVALS[touch.request.use], touch):
            self._report_clash(touch, earlier, clash)
        return echoes

    def _follows_writes(self, region: MemoryRegion) -> bool:
        if region in self._written:
            return True
        return any(other.storage is region.storage and other.overlaps(region) for other in self._written)

    def _check_against_writes(self, touch: Touch, rows: Array | None) -> Array | None:
        records = self._writes[touch.region.storage].take(touch)
        lanes = touch.lanes if records.shape[1] == 1 else touch.lanes.repeat(records.shape[1])
        records = records.ravel()
        echoes = None
        if rows is None:
            at = self._ordering.unordered(records, lanes)
        else:
            at = self._ordering.unordered(records & ~MANY, lanes)
            if len(at):
                is_echo = changes_nothing(touch, rows, accesses_at(at, len(records), touch))
                echoes = at[is_echo]
                at = at[~is_echo]
                at = at[self._ordering.unordered(records[at], lanes[at])]
        if len(at):
            self._report_clash(touch, Use.WRITE, Clash(accesses_at(at, len(records), touch), int(records[at[0]])))
        return echoes

    def _record_write(self, touch: Touch, time: int, flags: int, echoes: Array | None) -> bool:
        """The first of several writers of one value stays on record. Says whether two of these threads met."""
        clocks = self._ordering.clocks
        table = self._writes[touch.region.storage]
        cells, lanes = table.cells(touch)
        entries = table.entries
        records = clocks.records(time, lanes, flags)
        clocks.last_write[touch.lanes] = clocks.timeline.now
        has_echoes = echoes is not None and len(echoes) > 0
        if has_echoes:
            records[echoes] = entries[cells[echoes]] | MANY
        entries[cells] = records
        met = cells[entries.take(cells) != records]
        entries[met] |= MANY
        self._written.add(touch.region)
        return len(met) > 0

    def _report_clash(self, touch: Touch, earlier: Use, clash: Clash) -> None:
        report = self._report
        if clash.record & ASYNC:
            copy = Use.PENDING_WRITE if earlier is Use.WRITE else Use.PENDING_READ
            problem = report.meets_copy(copy, clash.record)
            finding = report.about("pending-copy", touch, clash.positions, problem, (copy.value, clash.record))
        else:
            remedy = f"Put {report.words.cube_barrier} between them."
            if not report.is_same_cube(touch, clash.positions[0], clash.record):
                remedy = "Cubes run in any order, and share no barrier. Give each its own items, or hand these over"
                remedy += f" through one atomic, with {report.words.device_barrier} on both sides."
            problem = f"races with the {earlier.value} by {{}}. {remedy}"
            finding = report.about("race", touch, clash.positions, problem, (earlier.value, clash.record))
        report.findings.add(finding)
