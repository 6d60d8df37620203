"""Finds races, uninitialised reads and touches of pending copies. None of these stops a run."""

from types import MappingProxyType

import numpy as np

from app.runtime.results import Finding, FindingKind
from app.simulator.checks.clocks import ASYNC, MANY, THREAD_MASK, TIME_SHIFT, Clocks
from app.simulator.checks.findings import Output, who
from app.simulator.checks.shadow import Shadow, Touch, Use
from app.simulator.machine.threads import Array

_READS = (Use.READ, Use.ATOMIC_READ, Use.BARRIER, Use.PENDING_READ)
_ATOMICS = (Use.ATOMIC_READ, Use.ATOMIC_WRITE, Use.BARRIER)
_RECORDED = (Use.WRITE, Use.ATOMIC_WRITE, Use.READ, Use.ATOMIC_READ)
_PENDING = (Use.PENDING_WRITE, Use.PENDING_READ)
_WRITER = "the number of the array through which a cell was last written"
_COPIED = "the time at which a copy last wrote a cell"


def _conflict(use: Use, earlier: Use) -> bool:
    return not (use in _READS and earlier in _READS) and not (use in _ATOMICS and earlier in _ATOMICS)


_RIVALS = MappingProxyType(
    {use: [earlier for earlier in (*_RECORDED, *_PENDING) if _conflict(use, earlier)] for use in Use}
)


class Checker:
    def __init__(self, clocks: Clocks, output: Output) -> None:
        self.clocks = clocks
        self.output = output

    def read(self, touch: Touch, use: Use = Use.READ, record: bool = True) -> Array | None:
        """Check a read, or any atomic. Gives the positions at which a pending copy has left no usable value."""
        shadow = touch.region.shadow
        if shadow is None:
            return None
        pending = self._check(shadow, touch, use, None)
        if touch.region.owner == "cube":
            self._check_initialised(shadow, touch, use)
        if use is Use.ATOMIC_WRITE or (record and touch.region.is_written):
            shadow.log(use, self.clocks.timeline.tick(touch.line), touch, self.clocks)
        return pending

    def exchange(self, touch: Touch) -> None:
        """An atomic exchange is how CubeCL stores to an atomic, so it needs no value to be there."""
        if touch.region.shadow:
            self._mark_written(touch.region.shadow, touch)
        self.read(touch, Use.ATOMIC_WRITE)

    def _mark_written(self, shadow: Shadow, touch: Touch) -> None:
        region = touch.region
        if region.owner == "cube" and not shadow.filled.get(region):
            cells, _ = shadow.cells(touch)
            shadow.table(_WRITER, np.uint16)[cells] = region.number
            shadow.filled = {
                other: is_filled
                for other, is_filled in shadow.filled.items()
                if other.offset >= region.offset + region.size or region.offset >= other.offset + other.size
            }

    def write(self, touch: Touch, unchanged: Array, landed: Array, use: Use = Use.WRITE) -> None:
        """`unchanged` says which accesses wrote what was there already, and `landed` whose value is there now.

        Two writes of the same value are no race: whole cubes store one result that way.
        """
        shadow = touch.region.shadow
        if shadow is None:
            return
        self._check(shadow, touch, use, unchanged)
        cells, lanes = shadow.cells(touch)
        table = shadow.table(use)
        records = self.clocks.records(self.clocks.timeline.tick(touch.line), lanes)
        width = len(cells) // len(touch.slots)
        if not landed.all():
            table[cells] = records
            at = np.flatnonzero(~landed) * width
            self._report_conflict(touch, use, use, at // width, table[cells[at]])
        if use is Use.WRITE:
            self._record_write(shadow, cells, lanes, records, unchanged.repeat(width))
        else:
            table[cells] = records
        self._mark_written(shadow, touch)

    def _record_write(self, shadow: Shadow, cells: Array, lanes: Array, records: Array, unchanged: Array) -> None:
        table, clocks = shadow.table(Use.WRITE), self.clocks
        clocks.last_write[lanes] = clocks.timeline.now
        if Use.WRITE in shadow.recent and len(same := np.flatnonzero(unchanged)):
            again = same[clocks.unordered(table[cells[same]] & ~MANY, lanes[same])]
            records[again] = table[cells[again]] | MANY
        table[cells] = records
        table[cells[table.take(cells) != records]] |= MANY
        shadow.recent.add(Use.WRITE)

    def start_copy(self, touch: Touch, use: Use) -> None:
        """Follows `read` or `write`."""
        if shadow := touch.region.shadow:
            shadow.copies_in_flight += len(touch.slots)
            if use is Use.PENDING_READ:
                cells, lanes = shadow.cells(touch)
                shadow.table(use)[cells] = self.clocks.records(self.clocks.timeline.tick(touch.line), lanes)

    def finish_copy(self, touch: Touch, use: Use, channel: int | None) -> None:
        """The copy becomes an access of this moment: by its own thread, or else seen through a barrier's channel."""
        if not (shadow := touch.region.shadow):
            return
        shadow.copies_in_flight -= len(touch.slots)
        cells, lanes = shadow.cells(touch)
        time = self.clocks.timeline.tick(touch.line, channel or 0)
        records, pending = self.clocks.records(time, lanes, 0 if channel is None else ASYNC), shadow.table(use)
        if use is Use.PENDING_WRITE:
            self._record_write(shadow, cells, lanes, records, pending.take(cells) == 0)
            shadow.table(_COPIED, np.int32)[cells] = time
            pending[cells] = 0
            return
        pending[cells[self.clocks.lanes_of(pending.take(cells)) == lanes]] = 0
        if channel is None:
            shadow.log(Use.READ, time, touch, self.clocks)
        else:
            shadow.table(Use.READ)[cells] = records
            shadow.recent.add(Use.READ)

    def _check(self, shadow: Shadow, touch: Touch, use: Use, unchanged: Array | None) -> Array | None:
        rivals = [
            earlier
            for earlier in _RIVALS[use]
            if earlier in shadow.recent or (shadow.copies_in_flight and earlier in _PENDING)
        ]
        if not rivals:
            return None
        if any(earlier in (Use.READ, *_ATOMICS) for earlier in rivals):
            shadow.apply_log(self.clocks)
        cells, lanes = shadow.cells(touch)
        width, pending = len(cells) // len(touch.slots), None
        for earlier in rivals:
            for table in shadow.tables_of(earlier):
                records = table.take(cells)
                at = self.clocks.unordered(records, lanes) if earlier in _RECORDED else np.flatnonzero(records)
                both_write = earlier is Use.WRITE or earlier is use is Use.PENDING_WRITE
                if len(at) and unchanged is not None and both_write:
                    at = at[~unchanged[at // width]]
                if len(at):
                    self._report_conflict(touch, use, earlier, at // width, records[at])
                    pending = at // width if earlier is Use.PENDING_WRITE else pending
                    break
        return pending

    def _check_initialised(self, shadow: Shadow, touch: Touch, use: Use) -> None:
        region = touch.region
        if shadow.filled.get(region):
            return
        cells, _ = shadow.cells(touch)
        writers = shadow.table(_WRITER, np.uint16)
        if region not in shadow.filled and (whole := shadow.cells_of(region, writers)).size < 64 * len(cells):
            shadow.filled[region] = bool((whole == region.number).all())
        if (unwritten := writers.take(cells) != region.number).any():
            positions = np.flatnonzero(unwritten) // (len(cells) // len(touch.slots))
            problem = "comes before any write to it. Shared memory does not start as zero: write it first."
            self.report("uninitialised", touch, use, positions, problem)

    def check_proxy_fence(self, touch: Touch, use: Use) -> None:
        """Bulk copies go through another path to memory, which sees a thread's writes only after a proxy fence."""
        if not (shadow := touch.region.shadow) or not shadow.tables_of(Use.WRITE):
            return
        cells, _ = shadow.cells(touch)
        records = shadow.table(Use.WRITE).take(cells)
        writers, time = self.clocks.lanes_of(records), records >> TIME_SHIFT
        unfenced = (records != 0) & (writers >= 0) & (time >= self.clocks.proxy_fenced.take(writers, mode="clip"))
        if unfenced.any() and len(at := np.flatnonzero(unfenced & (time != shadow.table(_COPIED, np.int32)[cells]))):
            problem = "follows a write by {} with no proxy fence between them. Add `sync.sync_async_proxy` after it."
            self.report("race", touch, use, at // (len(cells) // len(touch.slots)), problem, Use.WRITE, records[at[0]])

    def _report_conflict(self, touch: Touch, use: Use, earlier: Use, positions: Array, records: Array) -> None:
        kind: FindingKind = "race"
        if records[0] & ASYNC:
            earlier = Use.PENDING_WRITE if earlier is Use.WRITE else Use.PENDING_READ
        if earlier in (Use.PENDING_READ, Use.PENDING_WRITE):
            kind, direction = "pending-copy", "into" if earlier is Use.PENDING_WRITE else "out of"
            problem = f"comes while a copy {direction} it, started by {{}}, may be pending. Wait for the copy first."
        else:
            threads, other = self.clocks.threads, self.clocks.lanes_of(records[:1])[0]
            same_cube = other // threads.units == threads.cube[touch.lanes[positions[0]]]
            remedy = "Put a barrier between them." if same_cube else "Cubes run in any order, and share no barrier."
            problem = f"races with the {earlier.value} by {{}}. {remedy}"
        self.report(kind, touch, use, positions, problem, earlier, records[0])

    def report(
        self,
        kind: FindingKind,
        touch: Touch,
        use: Use,
        positions: Array,
        problem: str,
        earlier: Use | None = None,
        record: int = 0,
    ) -> None:
        """`problem` ends a sentence about the first of `positions`. Its `{}` is whoever made the earlier access."""
        threads, name, index = self.clocks.threads, touch.region.name, touch.item(positions[0])
        accesses = [threads.access(use.value, touch.lanes[positions[0]], touch.line)]
        if earlier:
            line = self.clocks.timeline.lines[record >> TIME_SHIFT]
            accesses.append(threads.grid.access(earlier.value, record & THREAD_MASK, line))
        message = f"The {use.value} of `{name}`[{index}] by {who(accesses[0])} {problem.format(who(accesses[-1]))}"
        self.output.report(Finding(kind, message, tuple(accesses), name, index, len(np.unique(positions))))
