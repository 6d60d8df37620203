"""Every access of a kind that many threads may make at once, such as reads, to each cell of a storage.

A table has the latest, which is most often the only one. The rest go to a crowd, unless some other access that is kept
would race with all that they would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.simulator.checks.cells import CellTable, accesses_at
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import AUTHOR_MASK, TIME_SHIFT
from app.simulator.checks.shadows.crowd import Crowd
from app.simulator.checks.shadows.log import AccessLog, Logged
from app.simulator.machine.budget import Meter
from app.simulator.machine.regions import Storage, Touch
from app.simulator.numerics.arrays import Array


class Clash(NamedTuple):
    positions: Array
    """Of accesses in the new touch."""
    record: int
    """The earlier access that the first of them is not ordered after."""


class Pairs(NamedTuple):
    """Earlier accesses, each with one in a new touch that shares a cell with it."""

    positions: Array
    """In the new touch."""
    records: Array
    cells: Array
    cell_bytes: int

    @property
    def clash(self) -> Clash:
        return Clash(self.positions, int(self.records[0]))

    def only(self, chosen: Array) -> "Pairs":
        return Pairs(self.positions[chosen], self.records[chosen], self.cells[chosen], self.cell_bytes)


class Visitors:
    def __init__(self, storage: Storage, ordering: Ordering, meter: Meter, cubes_can_meet: bool) -> None:
        """Unless `cubes_can_meet` through fences, visitors from two cubes are enough: any access races with one."""
        self.is_settled = True
        """All that it has is ordered before every later access."""
        self._ordering = ordering
        self._is_shared = storage.owner == "cube" and ordering.clocks.cluster_size == 1
        """Only one cube can reach it."""
        self._log = AccessLog()
        self._latest = CellTable(storage, np.int64, meter)
        self._foreign = None if cubes_can_meet or self._is_shared else CellTable(storage, np.int64, meter)
        """One from another cube than the latest."""
        self._crowd = Crowd(meter)

    def add(self, time: int, touch: Touch, flags: int = 0) -> None:
        self.is_settled = False
        self._log.add(Logged(time, touch, self._ordering.clocks.cube_floor, flags))
        if self._log.is_full:
            self._apply(self._log.take_all())

    def pairs(self, touch: Touch, only_unordered: bool) -> Iterator[Pairs]:
        """None of them is empty."""
        self._apply(self._log.take_near(touch))
        if not self._latest.cell:
            return
        cells, lanes = self._cells(touch)
        for positions, records in self._at(cells):
            visitors = lanes if positions is None else lanes[positions]
            at = self._ordering.unordered(records, visitors) if only_unordered else np.flatnonzero(records)
            if len(at):
                found = at if positions is None else positions[at]
                yield Pairs(accesses_at(found, len(cells), touch), records[at], cells[found], self._latest.cell)

    def _at(self, cells: Array) -> Iterator[tuple[Array | None, Array]]:
        yield None, self._latest.entries.take(cells)
        if self._foreign and self._foreign.cell:
            yield None, self._foreign.entries.take(cells)
        yield from self._crowd.at(cells)

    def _cells(self, touch: Touch) -> tuple[Array, Array]:
        """All three keep cells of one size."""
        size = touch.request.size
        if size < self._latest.cell:
            self._crowd.split(self._latest.cell // size)
            if self._foreign and self._foreign.cell:
                self._foreign.fit(touch)
        return self._latest.cells(touch)

    def _apply(self, entries: list[Logged]) -> None:
        clocks = self._ordering.clocks
        for entry in entries:
            cells, lanes = self._cells(entry.touch)
            latest = self._latest.entries
            records = clocks.records(entry.time, lanes, entry.flags)
            displaced = latest.take(cells)
            latest[cells] = np.maximum(records, displaced)
            winners = latest.take(cells)
            for losers in (records, displaced):
                at = np.flatnonzero(((losers ^ winners) & AUTHOR_MASK != 0) & (losers != 0))
                if len(at):
                    self._keep(entry, cells[at], losers[at], winners[at])

    def _keep(self, entry: Logged, cells: Array, losers: Array, winners: Array) -> None:
        clocks = self._ordering.clocks
        cubes = clocks.cubes_of(losers)
        same_cube = cubes == clocks.cubes_of(winners)
        # Another cube may learn of the winner alone, so there only a barrier between the two makes the loser needless.
        floors = clocks.cube_floor if self._is_shared else entry.cube_floor
        needed = ~same_cube | (losers >> TIME_SHIFT >= floors.take(cubes - clocks.threads.first_cube, mode="clip"))
        if self._foreign and (self._foreign.cell or not same_cube.all()):
            self._foreign.fit(entry.touch._replace(request=entry.touch.request._replace(size=self._latest.cell)))
            self._foreign.entries[cells[~same_cube]] = losers[~same_cube]
            needed &= self._foreign.entries.take(cells) == 0
        if needed.any():
            self._crowd.add(cells[needed], losers[needed])

    def settle(self) -> None:
        self.is_settled = True
        self._log.clear()
        self._crowd.clear()

    def end_batch(self) -> None:
        """Of a buffer, with more cubes to come."""
        self._apply(self._log.take_all())
        if self._foreign:
            self._crowd.clear()

    def free(self) -> None:
        self.settle()
        self._latest.free()
