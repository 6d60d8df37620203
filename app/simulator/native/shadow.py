"""The native check for races. It may suspect one that is not there, and never misses one.

Each cell of memory has a record of its last write, one for its reads and one for its atomics. A record has a time, a
thread, and a scope: it stands for that thread alone, or for any of its plane, its cube or the grid. Only barriers of
whole planes and cubes order two threads here. Fences do not.
"""

from collections.abc import Sequence

import numpy as np

from app.simulator.machine.threads import WARP
from app.simulator.native.state import Cube, Machine, Plane, Region, Status
from app.simulator.native.tracing.listing import WORD, Traced

THREAD, PLANE, CUBE, GRID = range(4)
MOST_THREADS = 1 << 32
_SCOPE_SHIFT = 32
_TIME_SHIFT = 34


def tick(machine: Machine) -> Traced:
    """Gives a time that is later than that of every access so far."""
    machine.now = now = machine.now + 1
    machine.function.leave_if(now >= 1 << (63 - _TIME_SHIFT), Status.OUT_OF_STEPS)
    return now


class Visitor:
    """One thread, or with the scope `PLANE` several that act as one."""

    def __init__(self, machine: Machine, plane: Plane, scope: Traced) -> None:
        """Its `thread` is set for each lane."""
        self.function = machine.function
        self.first_thread = machine.first_thread + plane.first_lane
        self.thread = self.first_thread
        self._scope = scope
        self._now = machine.now
        self._cube_first_thread = machine.first_thread + plane.cube_first_lane
        self._cube_threads = machine.cube_threads
        self._cube_floor = Cube(plane.cube).floor
        self._plane_floor = plane.floor

    def _scope_with(self, record: Traced) -> Traced:
        """The smallest that has both this visitor and all whom the record stands for."""
        thread = record & (MOST_THREADS - 1)
        is_in_cube = _is_below(thread - self._cube_first_thread, self._cube_threads)
        is_in_plane = _is_below(thread - self.first_thread, self.function.word(WARP))
        nearest = np.where(
            thread == self.thread, THREAD, np.where(is_in_plane, PLANE, np.where(is_in_cube, CUBE, GRID))
        )
        return np.maximum(np.maximum(nearest, self._scope), (record >> _SCOPE_SHIFT) & GRID)

    def follows(self, record: Traced) -> Traced:
        """Whether it is ordered after every access that the record stands for."""
        scope = self._scope_with(record)
        time = record >> _TIME_SHIFT
        by_plane = (scope <= PLANE) & (time < self._plane_floor)
        by_cube = (scope <= CUBE) & (time < self._cube_floor)
        return (scope == THREAD) | by_plane | by_cube

    def require_order(self, entry: Traced) -> None:
        record = self.function.load(entry)
        with self.function.when(record != 0):
            self.function.leave_if(~self.follows(record), Status.RACE)

    def replace(self, entry: Traced) -> None:
        self.function.store(entry, self._record(self._scope))

    def join(self, entry: Traced) -> None:
        """Whoever follows this visitor also follows all that it follows, so only the others widen the scope."""
        record = self.function.load(entry)
        self.replace(entry)
        with self.function.when(record != 0), self.function.when(~self.follows(record)):
            self.function.store(entry, self._record(self._scope_with(record)))

    def _record(self, scope: Traced) -> Traced:
        return (self._now << _TIME_SHIFT) | (scope << _SCOPE_SHIFT) | self.thread


def _is_below(distance: Traced, limit: Traced) -> Traced:
    return distance.view(np.uint64) < limit.view(np.uint64)


def visit(
    visitor: Visitor,
    region: Region,
    lanes: Traced,
    offsets: Traced,
    size: int,
    rivals: Sequence[Traced],
    own: Traced,
    is_write: bool,
) -> None:
    """Check the lanes' accesses against the `rivals` tables, and record them in their `own`. Any table may be 0."""
    function = visitor.function
    shift = region.cell_shift
    any_table = own
    for table in rivals:
        any_table = any_table | table
    with function.when(any_table != 0), function.each_bit(lanes) as lane:
        visitor.thread = visitor.first_thread + lane
        offset = function.load(offsets + 4 * lane, np.uint32).astype(WORD)
        with function.count(offset >> shift, (offset + size) >> shift) as cell:
            for table in rivals:
                with function.when(table != 0):
                    visitor.require_order(table + cell * WORD.itemsize)
            with function.when(own != 0):
                (visitor.replace if is_write else visitor.join)(own + cell * WORD.itemsize)
