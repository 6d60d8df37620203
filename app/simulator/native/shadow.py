"""The native check for races. It may suspect one that is not there, and never misses one.

Each cell of memory has a record of its writes, one of its reads and one of its atomics. A record has a time, a thread,
and a scope: it stands for that thread alone, or for any of its plane, its cube or the grid. Only barriers of whole
planes and cubes order two threads here. Fences do not.

The engines run cubes in different orders, so each rule here holds whichever of two accesses comes first.
"""

import numpy as np

from app.simulator.machine.threads import WARP
from app.simulator.native.state import Cube, Machine, Plane, Status
from app.simulator.native.tracing.listing import Traced

MOST_THREADS = 1 << 32
_THREAD, _PLANE, _CUBE, _GRID = range(4)
_SCOPE_SHIFT = 32
_FORM_SHIFT = 34
"""The form of a cell's writes is the logarithm of their size, as long as all have had one size and one value."""
_MIXED = 7
_TIME_SHIFT = 37


def tick(machine: Machine) -> Traced:
    """Gives a time that is later than that of every access so far."""
    machine.now = now = machine.now + 1
    machine.function.leave_if(now >= 1 << (63 - _TIME_SHIFT), Status.OUT_OF_STEPS)
    return now


class Visitor:
    """A thread of one plane. Each method takes the address of a record."""

    def __init__(self, machine: Machine, plane: Plane) -> None:
        self._function = machine.function
        self._first_thread = self._thread = machine.first_thread + plane.first_lane
        self._now = machine.now
        self._cube_first_thread = machine.first_thread + plane.cube_first_lane
        self._cube_threads = machine.cube_threads
        self._cube_floor = Cube(plane.cube).floor
        self._plane_floor = plane.floor

    def become(self, lane: Traced) -> None:
        self._thread = self._first_thread + lane

    def require_order(self, entry: Traced) -> None:
        record = self._function.load(entry)
        with self._function.when(record != 0):
            self._function.leave_if(~self._follows(record), Status.RACE)

    def join(self, entry: Traced, form: int = 0) -> None:
        """Whoever follows this thread also follows all that it follows, so only the others widen the scope."""
        function = self._function
        record = function.load(entry)
        function.store(entry, self._record(_THREAD, form))
        with function.when(record != 0), function.when(~self._follows(record)):
            function.store(entry, self._record(self._scope_with(record), form))

    def write(self, entry: Traced, size: int, changes_nothing: Traced, is_shared: bool) -> None:
        """Writes need no order among them while all are alike. In shared memory, a cube barrier starts that anew."""
        function = self._function
        form = size.bit_length() - 1
        record = function.load(entry)
        if is_shared:
            record = np.where(record >> _TIME_SHIFT < self._cube_floor, 0, record)
        is_alike = changes_nothing & ((record >> _FORM_SHIFT) & _MIXED == form)
        with function.when(record == 0):
            function.store(entry, self._record(_THREAD, form))
        with function.when(record != 0):
            with function.when(is_alike):
                self.join(entry, form)
            with function.when(~is_alike):
                self.require_order(entry)
                function.store(entry, self._record(_THREAD, _MIXED))

    def _scope_with(self, record: Traced) -> Traced:
        """The smallest that has both this thread and all whom the record stands for."""
        thread = record & (MOST_THREADS - 1)
        is_in_cube = _is_below(thread - self._cube_first_thread, self._cube_threads)
        is_in_plane = _is_below(thread - self._first_thread, self._function.word(WARP))
        nearest = np.where(is_in_plane, _PLANE, np.where(is_in_cube, _CUBE, _GRID))
        return np.maximum(np.where(thread == self._thread, _THREAD, nearest), (record >> _SCOPE_SHIFT) & _GRID)

    def _follows(self, record: Traced) -> Traced:
        """Whether it is ordered after every access that the record stands for."""
        scope = self._scope_with(record)
        time = record >> _TIME_SHIFT
        by_plane = (scope <= _PLANE) & (time < self._plane_floor)
        by_cube = (scope <= _CUBE) & (time < self._cube_floor)
        return (scope == _THREAD) | by_plane | by_cube

    def _record(self, scope: Traced, form: int) -> Traced:
        return (self._now << _TIME_SHIFT) | (form << _FORM_SHIFT) | (scope << _SCOPE_SHIFT) | self._thread


def _is_below(distance: Traced, limit: Traced) -> Traced:
    return distance.view(np.uint64) < limit.view(np.uint64)
