"""The plain writes that gave each cell of a storage its value.

A write is ordered after the one before it, or is reported, so the last is enough. The exception is an *echo*, which
stores the same value as a write that it is not ordered after. A table has the first write, and a crowd its echoes.
"""

import numpy as np

from app.simulator.checks.cells import CellTable, accesses_at
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import MANY, TIME_SHIFT
from app.simulator.checks.shadows.crowd import Crowd
from app.simulator.checks.shadows.visitors import Pairs
from app.simulator.machine.budget import Meter
from app.simulator.machine.regions import Storage, Touch
from app.simulator.numerics.arrays import Array, run_starts


class Writes:
    def __init__(self, storage: Storage, ordering: Ordering, meter: Meter) -> None:
        self._ordering = ordering
        self._first = CellTable(storage, np.int64, meter)
        self._echoes = Crowd(meter)
        self._last_echo_time = 0

    def _cells(self, touch: Touch) -> tuple[Array, Array]:
        if touch.request.size < self._first.cell:
            self._echoes.split(self._first.cell // touch.request.size)
        return self._first.cells(touch)

    def _pairs(self, touch: Touch, cells: Array, at: Array, records: Array) -> Pairs | None:
        return Pairs(accesses_at(at, len(cells), touch), records, cells[at], self._first.cell) if len(at) else None

    def at(self, touch: Touch) -> Pairs | None:
        """The first write of each cell that has one."""
        cells, _ = self._cells(touch)
        records = self._first.entries.take(cells)
        at = np.flatnonzero(records)
        return self._pairs(touch, cells, at, records[at])

    def unseen_by(self, touch: Touch) -> Pairs | None:
        """For a read, which must be ordered after one of a cell's writes."""
        cells, lanes = self._cells(touch)
        records = self._first.entries.take(cells)
        at = self._ordering.unordered(records, lanes)
        if len(at) and not self._echoes.is_empty:
            at = at[~self._follow_an_echo(cells[at], lanes[at], records[at])]
        return self._pairs(touch, cells, at, records[at])

    def _follow_an_echo(self, cells: Array, lanes: Array, firsts: Array) -> Array:
        """A cell may have thousands, so each thread looks first for its own, and then among those of its cube."""
        threads = self._ordering.clocks.threads
        circles = [(lanes, 1), (lanes - threads.unit[lanes], threads.units)]
        if (size := threads.grid.cluster_size * threads.units) > threads.units:
            circles.append((lanes - lanes % size, size))
        if self._ordering.hand_offs.has_observed:
            circles.append((np.full_like(lanes, -threads.first), threads.first + threads.count))
        follows = np.zeros(len(cells), bool)
        for first_lanes, count in circles:
            rest = np.flatnonzero(~follows & (firsts & MANY != 0))
            for positions, echoes in self._echoes.at(cells[rest], first_lanes[rest] + threads.first, count):
                at = rest[positions]
                is_current = echoes >> TIME_SHIFT >= firsts[at] >> TIME_SHIFT
                at = at[is_current]
                follows[np.delete(at, self._ordering.unordered(echoes[is_current], lanes[at]))] = True
        return follows

    def unordered_with(self, touch: Touch) -> Pairs | None:
        """For an access that may change the value, which must be ordered after all of a cell's writes."""
        cells, lanes = self._cells(touch)
        records = self._first.entries.take(cells)
        at = self._ordering.unordered(records, lanes)
        if not self._echoes.is_empty:
            is_open = (records & MANY != 0) & self._stand_for_the_rest(cells, lanes)
            is_open[at] = False
            rest = np.flatnonzero(is_open)
            for positions, echoes in self._echoes.at(cells[rest]):
                late = self._ordering.unordered(echoes, lanes[rest[positions]])
                late = late[echoes[late] >> TIME_SHIFT >= self._times_of(cells[rest[positions[late]]])]
                records[rest[positions[late]]] = echoes[late]
                at = np.union1d(at, rest[positions[late]])
        return self._pairs(touch, cells, at, records[at])

    def _stand_for_the_rest(self, cells: Array, lanes: Array) -> Array:
        """The first and last of a run of threads at one cell that know the same. One alone would know its own write."""
        clocks = self._ordering.clocks
        cubes = clocks.threads.cube[lanes]
        have_met_since = (clocks.cube_floor[cubes] > self._last_echo_time) & (clocks.cluster_size == 1)
        starts = run_starts(cells) | run_starts(np.where(have_met_since, -1 - cubes, clocks.likeness(lanes)))
        chosen: Array = starts | np.roll(starts, -1)
        return chosen

    def _times_of(self, cells: Array) -> Array:
        times: Array = self._first.entries[cells] >> TIME_SHIFT
        return times

    def landed_since(self, time: int, touch: Touch) -> Array | None:
        """The cells of a copy that other copies of the same bytes have filled since it started, unknown to it."""
        cells, lanes = self._cells(touch)
        records = self._first.entries.take(cells)
        at = np.flatnonzero(records >> TIME_SHIFT > time)
        return cells[at[self._ordering.unordered(records[at], lanes[at])]] if len(at) else None

    def echoed_since(self, touch: Touch, echoed: Array) -> Array:
        """For each access of a write that is at one of these cells, when its value first came there. Else -1."""
        cells = self._cells(touch)[0].reshape(len(touch.slots), -1)
        return np.where(np.isin(cells, echoed).any(axis=1), self._times_of(cells).max(axis=1), -1)

    def record(self, touch: Touch, time: int, flags: int, echoed: Array | None) -> bool:
        """The `echoed` cells keep their earlier writes. Says whether any cell now has several."""
        cells, lanes = self._cells(touch)
        entries = self._first.entries
        records = self._ordering.clocks.records(time, lanes, flags)
        if echoed is None:
            entries[cells] = records
        else:
            kept = entries[echoed]
            entries[cells] = records
            entries[echoed] = kept
        others = np.flatnonzero(entries.take(cells) != records)
        if len(others):
            entries[cells[others]] |= MANY
            self._echoes.add(cells[others], records[others])
            self._last_echo_time = time
        return len(others) > 0

    def forget_echoes(self) -> None:
        self._echoes.clear()

    def free(self) -> None:
        self._echoes.clear()
        self._first.free()
