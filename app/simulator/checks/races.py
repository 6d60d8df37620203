"""Finds two accesses to the same bytes, at least one a write and one not atomic, that nothing orders."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from app.simulator.checks.doubts import Doubts
from app.simulator.checks.idioms import Idioms
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import ASYNC, THREAD_MASK, TIME_SHIFT
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shadows.visitors import Clash, Pairs
from app.simulator.checks.shadows.writes import Writes
from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import LOADS, MemoryRegion, Storage, Touch, Transfer, Use
from app.simulator.numerics.arrays import BYTE, Array, as_bytes, partition, subset

_READS = (*LOADS, Use.PENDING_READ)
_RIVALS = {
    Use.READ: (Use.ATOMIC_WRITE,),
    Use.PENDING_READ: (Use.ATOMIC_WRITE,),
    Use.ATOMIC_READ: (),
    Use.BARRIER: (),
    Use.ATOMIC_WRITE: (Use.READ, Use.PENDING_READ),
    Use.PENDING_UPDATE: (Use.READ, Use.PENDING_READ),
    Use.WRITE: (Use.ATOMIC_WRITE, *_READS),
    Use.PENDING_WRITE: (Use.ATOMIC_WRITE, *_READS),
}
"""What each use conflicts with, besides plain writes."""
_COPIES = {Use.WRITE: Use.PENDING_WRITE, Use.ATOMIC_WRITE: Use.PENDING_UPDATE, Use.PENDING_READ: Use.PENDING_READ}
"""By what a completed copy is kept as."""
_PEEK = "peek"
"""A guess or a pretest is kept apart from other reads, or it could take the place of one."""


def is_watched(touch: Touch) -> bool:
    """Whether another thread could write there."""
    storage = touch.region.storage
    return storage.is_written and storage.owner != "thread" and not touch.region.is_tile_scratch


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

    def __init__(
        self,
        ordering: Ordering,
        visits: Visits,
        report: Report,
        doubts: Doubts,
        meter: Meter,
        tickets: set[int],
        idioms: Idioms,
    ) -> None:
        """`tickets` has the lines of the atomics that count, and whose values may decide a branch."""
        self._tickets = np.array(sorted(tickets))
        self._idioms = idioms
        self._peeks = idioms.guesses | idioms.pretests
        self._ordering = ordering
        self._visits = visits
        self._report = report
        self._doubts = doubts
        self._meter = meter
        self.writes: dict[Storage, Writes] = {}
        self._written: set[MemoryRegion] = set()
        """Where a write may be unordered with what is to come."""
        self._copy_starts: dict[Transfer, int] = {}

    def cubes_synced(self, cubes: Array, is_everyone: bool) -> None:
        if is_everyone and self._ordering.clocks.cluster_size == 1:
            self._forget_shared_writes()

    def batch_ended(self) -> None:
        self._forget_shared_writes()
        self._copy_starts.clear()
        for storage in list(self.writes):
            if storage.owner != "grid":
                self.writes.pop(storage).free()
            elif not self._visits.cubes_can_meet:
                self.writes[storage].forget_echoes()

    def _forget_shared_writes(self) -> None:
        self._written = {region for region in self._written if region.storage.owner == "grid"}
        for storage, writes in self.writes.items():
            if storage.owner != "grid":
                writes.forget_echoes()

    def read(self, touch: Touch) -> None:
        if not is_watched(touch):
            return
        use = touch.request.use
        if use in LOADS and self._doubts.is_replay:
            touch = self._doubts.without_known_races(touch, self._report.threads)
            if not len(touch.slots):
                return
        self._check(touch)
        if use in LOADS:
            kind = _PEEK if touch.request.line in self._peeks else use
            self._visits.add(kind, touch, self._ordering.time_of(touch))

    def updating(self, touch: Touch, operation: str) -> None:
        if not is_watched(touch):
            return
        self._check(touch)
        if touch.request.use is Use.ATOMIC_WRITE:
            self._visits.add(Use.ATOMIC_WRITE, touch, self._ordering.time_of(touch))

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.region.storage.owner == "thread" or touch.region.is_tile_scratch:
            return
        echoed = self._check_write(touch, rows)
        self._check_rivals(touch, echoed)
        use = touch.request.use
        time = self._ordering.time_of(touch)
        if use is Use.ATOMIC_WRITE:
            self._visits.add(use, touch, time)
        elif use is Use.WRITE and self._record_write(touch, time, 0, echoed):
            losers, winners = overruled(touch, rows)
            if len(losers) and touch.request.line not in self._idioms.replicas:
                record = int(self._ordering.clocks.records(time, touch.lanes[winners[:1]])[0])
                self._report_clash(touch, Use.WRITE, Clash(losers, record))

    def copy_started(self, transfer: Transfer) -> None:
        self._copy_starts[transfer] = self._ordering.time_of(transfer.touch)

    def copy_completed(self, transfer: Transfer, positions: Array, barrier: Channel | None) -> None:
        """The copy becomes an access of this moment: by its own thread, or else seen through a barrier's channel."""
        touch = transfer.touch.only(positions)
        start = self._copy_starts[transfer] if transfer.is_pending.any() else self._copy_starts.pop(transfer)
        time = self._ordering.time_of_completion(transfer, barrier)
        flags = ASYNC if barrier else 0
        if (use := touch.request.use) is not Use.PENDING_WRITE:
            self._visits.add(Use.ATOMIC_WRITE if use is Use.PENDING_UPDATE else use, touch, time, flags)
            return
        writes = self.writes.get(touch.region.storage)
        self._record_write(touch, time, flags, writes.landed_since(start, touch) if writes else None)

    def _writes_before(self, region: MemoryRegion) -> Writes | None:
        """None if all are ordered before every access to come."""
        if region in self._written or any(
            other.storage is region.storage and other.overlaps(region) for other in self._written
        ):
            return self.writes[region.storage]
        return None

    def _check(self, touch: Touch) -> None:
        """Any access but a store."""
        if writes := self._writes_before(touch.region):
            pairs = writes.unseen_by(touch) if touch.request.use in _READS else writes.unordered_with(touch)
            if pairs and touch.request.use is Use.BARRIER:
                unknown = ~self._ordering.phases.know_of_inits(pairs.records, touch.lanes[pairs.positions])
                pairs = pairs.only(unknown) if unknown.any() else None
            if pairs:
                self._report_pairs(touch, Use.WRITE, [pairs])
        self._check_rivals(touch, None)

    def _check_write(self, touch: Touch, rows: Array) -> Array | None:
        """Gives the cells where it repeats the value of an unordered one."""
        writes = self._writes_before(touch.region)
        pairs = writes.unordered_with(touch) if writes else None
        if pairs is None:
            return None
        is_echo = changes_nothing(touch, rows, pairs.positions)
        if touch.request.line in self._idioms.replicas:
            is_echo |= self._lines_of(pairs.records) == touch.request.line
        if not is_echo.all():
            self._report_pairs(touch, Use.WRITE, [pairs.only(~is_echo)])
        return pairs.cells[is_echo] if is_echo.any() else None

    def _check_rivals(self, touch: Touch, echoed: Array | None) -> None:
        for earlier in _RIVALS[touch.request.use]:
            found = self._visits.pairs(earlier, touch)
            if self._peeks and earlier is Use.READ:
                found = chain(found, self._visits.pairs(_PEEK, touch))
            if found:
                if echoed is not None and earlier in _READS:
                    found = self._without_reads_of_the_same(touch, echoed, found)
                if earlier is Use.ATOMIC_WRITE and len(self._tickets):
                    found = self._without_counted_updates(touch, found)
                if self._peeks and {earlier, touch.request.use} == {Use.READ, Use.ATOMIC_WRITE}:
                    found = self._without_peeks(touch, earlier, found)
                if self._idioms.shuffled and earlier is Use.READ:
                    found = self._without_shuffled_loads(touch, found)
                self._report_pairs(touch, earlier, found)

    def _without_shuffled_loads(self, touch: Touch, found: Iterable[Pairs]) -> Iterable[Pairs]:
        """Those of the writer's own plane. They have ended, or it could not have passed the shuffle."""
        clocks = self._ordering.clocks
        for pairs in found:
            is_shuffled = np.isin(self._lines_of(pairs.records), list(self._idioms.shuffled))
            is_open = ~(is_shuffled & clocks.are_in_one_plane(pairs.records, touch.lanes[pairs.positions]))
            if is_open.any():
                yield pairs.only(is_open)

    def _without_peeks(self, touch: Touch, earlier: Use, found: Iterable[Pairs]) -> Iterable[Pairs]:
        """Between a plain load and an atomic, in either order. A pretest gets a warning."""
        for pairs in found:
            lines = self._lines_of_loads(touch, earlier, pairs)
            is_pretest = np.isin(lines, list(self._idioms.pretests))
            if is_pretest.any():
                problem = f"races with the {earlier.value} by {{}}. The read comes before an atomic on that item, and"
                problem += " may give an old value. If that does no harm, read it as `volatile` or through an atomic."
                self._warn(touch, earlier, pairs.only(is_pretest), problem)
            is_open = ~is_pretest & ~np.isin(lines, list(self._idioms.guesses))
            if is_open.any():
                yield pairs.only(is_open)

    def _without_counted_updates(self, touch: Touch, found: Iterable[Pairs]) -> Iterable[Pairs]:
        """Who branches on an atomic's last update has seen all the earlier ones, as the last cube at a counter has."""
        for pairs in found:
            latest = next(iter(self._visits.pairs(Use.ATOMIC_WRITE, touch, only_unordered=False)))
            has_seen = np.isin(self._lines_of(latest.records), self._tickets)
            has_seen[self._ordering.unordered(latest.records, touch.lanes[latest.positions])] = False
            is_open = ~np.isin(pairs.positions, latest.positions[has_seen])
            if is_open.any():
                yield pairs.only(is_open)

    def _lines_of(self, records: Array) -> Array:
        return np.frombuffer(self._ordering.timeline.lines, np.int32).take(records >> TIME_SHIFT)

    def _lines_of_loads(self, touch: Touch, earlier: Use, pairs: Pairs) -> Array:
        """One side of each pair is a load."""
        return self._lines_of(pairs.records) if earlier in LOADS else np.full(len(pairs.records), touch.request.line)

    def _without_reads_of_the_same(self, touch: Touch, echoed: Array, found: Iterable[Pairs]) -> Iterable[Pairs]:
        """A read that came after the first of several equal writes has nothing to fear from the others."""
        for pairs in found:
            since = self.writes[touch.region.storage].echoed_since(touch, echoed)[pairs.positions]
            is_older = (since < 0) | (pairs.records >> TIME_SHIFT < since)
            if is_older.any():
                yield pairs.only(is_older)

    def _record_write(self, touch: Touch, time: int, flags: int, echoed: Array | None) -> bool:
        storage = touch.region.storage
        if storage not in self.writes:
            self.writes[storage] = Writes(storage, self._ordering, self._meter)
        self._written.add(touch.region)
        return self.writes[storage].record(touch, time, flags, echoed)

    def _report_pairs(self, touch: Touch, earlier: Use, found: Iterable[Pairs]) -> None:
        """The first make the finding. If it is a load that races, its value may yet be dropped, so all are noted."""
        if self._ordering.tickets:
            found = self._without_ticket_holders(touch, earlier, found)
        for nth, pairs in enumerate(found):
            is_load = (earlier in LOADS or touch.request.use in LOADS) and not (pairs.records & ASYNC).any()
            is_doubted = is_load and self._doubts.would_doubt("race", touch.region)
            if nth == 0 or not is_doubted:
                self._report_clash(touch, earlier, pairs.clash, is_doubted)
            if not is_doubted:
                return
            self._doubt_loads(touch, earlier, pairs)

    def _without_ticket_holders(self, touch: Touch, earlier: Use, found: Iterable[Pairs]) -> Iterable[Pairs]:
        """They get a warning. NVIDIA's own last-block reduction fences only on the writers' side."""
        report = self._report
        for pairs in found:
            has_ticket = self._ordering.hand_offs.known_by_ticket(pairs.records, touch.lanes[pairs.positions])
            if has_ticket.any():
                problem = f"follows the {earlier.value} by {{}} through an atomic, with a fence on that side alone."
                problem += f" Add {report.words.device_barrier} on this side too, after the atomic."
                self._warn(touch, earlier, pairs.only(has_ticket), problem)
            if not has_ticket.all():
                yield pairs.only(~has_ticket)

    def _warn(self, touch: Touch, earlier: Use, pairs: Pairs, problem: str) -> None:
        positions, record = pairs.clash
        self._report.warnings.add(self._report.about("race", touch, positions, problem, (earlier.value, record)))

    def _doubt_loads(self, touch: Touch, earlier: Use, pairs: Pairs) -> None:
        if earlier in LOADS:
            threads = pairs.records & THREAD_MASK
        else:
            threads = touch.lanes[pairs.positions] + self._report.threads.first
        for line, at in partition(self._lines_of_loads(touch, earlier, pairs)):
            self._doubts.add_racing(touch.region, line, threads[at], pairs.cells[at], pairs.cell_bytes)

    def _is_from_a_neighbour(self, touch: Touch, clash: Clash) -> bool:
        """From another cube of the same cluster."""
        clocks = self._ordering.clocks
        ours = clocks.threads.first_cube + int(clocks.threads.cube[touch.lanes[clash.positions[0]]])
        theirs = (clash.record & THREAD_MASK) // clocks.threads.units
        return ours != theirs and ours // clocks.cluster_size == theirs // clocks.cluster_size

    def _report_clash(self, touch: Touch, earlier: Use, clash: Clash, is_doubted: bool = False) -> None:
        report = self._report
        if clash.record & ASYNC:
            copy = _COPIES[earlier]
            problem = report.meets_copy(copy, clash.record)
            finding = report.about("pending-copy", touch, clash.positions, problem, (copy.value, clash.record))
        else:
            remedy = f"Put {report.words.cube_barrier} between them."
            if self._is_from_a_neighbour(touch, clash):
                remedy = "Put a cluster barrier, such as `cluster.sync()`, between them."
            elif not report.is_same_cube(touch, clash.positions[0], clash.record):
                remedy = "Cubes run in any order, and share no barrier. Give each its own items, or hand these over"
                remedy += f" through one atomic, with {report.words.device_barrier} on both sides."
            problem = f"races with the {earlier.value} by {{}}. {remedy}"
            finding = report.about("race", touch, clash.positions, problem, (earlier.value, clash.record))
        report.findings.add(finding, is_doubted=is_doubted)
