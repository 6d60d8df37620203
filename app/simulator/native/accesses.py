"""The routines through which a plane touches memory. No other native code does, and each checks its bounds first.

One takes the machine, the plane, a mask of lanes, and the addresses of three arrays by lane: the low words of their
addresses, the high words, and their rows of data. For a read-modify-write it puts a pointer in each row.
"""

from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from app.simulator.machine.layout import LOCAL, PARAMETERS, REGION_SHIFT, SHARED
from app.simulator.machine.threads import WARP
from app.simulator.native import shadow
from app.simulator.native.state import Cube, Machine, Plane, Region, Status
from app.simulator.native.tracing.functions import Function, Variable, any_of, lowest_bit, to_flags, to_mask
from app.simulator.native.tracing.listing import WORD, Routine, Traced
from app.simulator.native.tracing.values import lift

SPACES = ("global", "shared", "local", "param", "generic")
NUMBER_SHIFT = REGION_SHIFT - 32
"""From an address's high word to its region's number."""
_U32 = np.dtype(np.uint32)
_LANES = np.arange(WARP, dtype=_U32)


class Kind(Enum):
    PROBE = auto()
    """Only its bounds are checked."""
    READ_ONLY_LOAD = auto()
    LOAD = auto()
    ATOMIC_LOAD = auto()
    STORE = auto()
    ATOMIC_STORE = auto()
    UPDATE = auto()
    EXCHANGE = auto()
    """An update that needs no value to be there."""


LOADS = (Kind.READ_ONLY_LOAD, Kind.LOAD, Kind.ATOMIC_LOAD)
ATOMICS = (Kind.ATOMIC_LOAD, Kind.ATOMIC_STORE, Kind.UPDATE, Kind.EXCHANGE)
_STORES = (Kind.STORE, Kind.ATOMIC_STORE)
_WRITES = (*_STORES, Kind.UPDATE, Kind.EXCHANGE)


class Access(NamedTuple):
    space: str
    kind: Kind
    size: int


@cache
def routine_for(access: Access) -> Routine:
    function = Function(6)
    if access.space == "generic":
        _dispatch(function, access)
    else:
        _Accessor(function, access).emit()
    return function.finish()


def _dispatch(function: Function, access: Access) -> None:
    """The first lane says which space it is, and the others must be in the same."""
    _, _, lanes, _, highs, _ = function.arguments
    high = function.load(highs, _U32, (WARP,))
    first = high.element(lowest_bit(lanes))
    function.leave_if(to_mask(high != first) & lanes != 0, Status.OUTSIDE)
    for number, space in ((SHARED, "shared"), (LOCAL, "local")):
        with function.when(first == (2 * number + 1) << (NUMBER_SHIFT - 1)):
            function.call(routine_for(access._replace(space=space)), *function.arguments)
            function.leave(Status.GO_ON)
    function.call(routine_for(access._replace(space="global")), *function.arguments)


class _Accessor:
    def __init__(self, function: Function, access: Access) -> None:
        self.function = function
        self.space, self.kind, self.size = access
        machine, plane, self.lanes, self.lows, self.highs, self.rows = function.arguments
        self.machine = Machine(machine)
        self.plane = Plane(plane)
        self.first = lowest_bit(self.lanes)
        self.word = np.dtype(f"u{min(self.size, WORD.itemsize)}")
        self.words = (self.size // self.word.itemsize,)
        """The shape of one lane's row."""

    def emit(self) -> None:
        function = self.function
        self.region = region = self._find_region()
        offsets = self._offsets()
        if self.kind is Kind.PROBE:
            return
        if self.kind in _WRITES:
            function.leave_if(region.is_written == 0, Status.OUTSIDE)
        self.offsets = function.spill(offsets)
        self.is_dense = ~any_of(offsets != offsets.element(self.first) + _LANES * _U32.type(self.size))
        self.first_offset = self._offset(self.first)
        if self.space in ("global", "shared"):
            with function.when(region.is_written != 0):
                self._check_races(offsets)
        marks = region.marks
        with function.when(marks != 0):
            self._check_marks(marks)
        self._move(region.data)

    def _find_region(self) -> Region:
        machine, function = self.machine, self.function
        if self.space == "param":
            return Region(machine.regions + PARAMETERS * Region.size)
        if self.space == "global":
            table, count, shift, words = machine.regions, machine.region_count, NUMBER_SHIFT, self.highs
        elif self.space == "shared":
            table, count, shift, words = machine.shared_regions, machine.shared_count, machine.shared_shift, self.lows
        else:
            table, count, shift, words = machine.local_regions, machine.local_count, machine.local_shift, self.lows
        number = function.load(words + 4 * self.first, _U32).astype(WORD) >> shift
        function.leave_if(number >= count, Status.OUTSIDE)
        return Region(table + number * Region.size)

    def _offsets(self) -> Traced:
        """In the region's storage. An absent lane gets the first one's, so a load need not skip it."""
        function, region = self.function, self.region
        low = function.load(self.lows, _U32, (WARP,))
        within = low - region.low.astype(_U32)
        room = region.length - self.size
        is_wrong = (within > room.astype(_U32)) | (low & (self.size - 1) != 0)
        if self.space in ("global", "param"):
            is_wrong = is_wrong | (function.load(self.highs, _U32, (WARP,)) != region.high.astype(_U32))
        function.leave_if((room < 0) | (to_mask(is_wrong) & self.lanes != 0), Status.OUTSIDE)
        offsets = within + region.offset.astype(_U32)
        if self.space == "shared":
            offsets = offsets + self.plane.shared_offset.astype(_U32)
        elif self.space == "local":
            offsets = offsets + (_LANES + self.plane.first_lane.astype(_U32)) * self.machine.local_stride.astype(_U32)
        return np.where(to_flags(self.lanes, WARP), offsets, offsets.element(self.first))

    def _offset(self, lane: Traced) -> Traced:
        return self.function.load(self.offsets + 4 * lane, _U32).astype(WORD)

    def _row(self, address: Traced) -> Traced:
        return self.function.load(address, self.word, self.words)

    def _check_races(self, offsets: Traced) -> None:
        function, region, kind = self.function, self.region, self.kind
        if kind is Kind.READ_ONLY_LOAD:
            function.leave(Status.RACE)
            return
        writers, readers, atomics = region.writers, region.readers, region.atomics
        if self.space == "shared":
            writers = self._note_in_cube(writers, readers)
        scope, lanes = function.word(shadow.THREAD), self.lanes
        if kind is Kind.STORE:
            is_one_write = self._stores_one_value(offsets)
            scope = np.where(is_one_write, shadow.PLANE, scope)
            lanes = np.where(is_one_write, lanes & -lanes, lanes)
            rivals, own = [writers, readers, atomics], writers
        elif kind is Kind.LOAD:
            rivals, own = [writers, atomics], readers
        else:
            rivals, own = [writers, readers], atomics
        visitor = shadow.Visitor(self.machine, self.plane, scope)
        shadow.visit(visitor, region, lanes, self.offsets, self.size, rivals, own, kind is Kind.STORE)

    def _note_in_cube(self, writers: Traced, readers: Traced) -> Traced:
        """Most kernels only read, or only write, shared memory between two barriers. Their reads then need no table.

        Gives the table of writers, or 0 if this access need not look there.
        """
        cube = Cube(self.plane.cube)
        now = self.machine.now
        if self.kind is Kind.LOAD:
            cube.last_read = now
            return np.where(cube.last_write < cube.floor, 0, writers)
        may_meet_a_read = (cube.last_read != 0) & (cube.last_read >= cube.floor)
        self.function.leave_if(may_meet_a_read & (readers == 0), Status.NEEDS_READERS)
        cube.last_write = now
        return writers

    def _stores_one_value(self, offsets: Traced) -> Traced:
        """Whether several lanes all store the same bytes to one place, which is no race among them."""
        function, lanes = self.function, self.lanes
        are_alike = Variable(function, (lanes & (lanes - 1) != 0) & ~any_of(offsets != offsets.element(self.first)))
        with function.when(are_alike.value), function.each_bit(lanes) as lane:
            differs = self._row(self.rows + lane * self.size) != self._row(self.rows + self.first * self.size)
            are_alike.value = are_alike.value & ~any_of(differs)
        return are_alike.value

    def _check_marks(self, marks: Traced) -> None:
        function = self.function
        tag = self.region.tag.astype(np.uint8)
        tags = lift(function, tag, tag.dtype, (self.size,)).view(self.word)
        if self.kind in (*LOADS, Kind.UPDATE):
            wrong = Variable(function, tags ^ tags)
            with function.count(0, WARP) as lane:
                wrong.value = wrong.value | (self._row(marks + self._offset(lane)) ^ tags)
            function.leave_if(any_of(wrong.value != 0), Status.UNDEFINED)
        else:
            with function.count(0, WARP) as lane:
                function.store(marks + self._offset(lane), tags)

    def _move(self, data: Traced) -> None:
        function = self.function
        if self.kind in LOADS:
            with function.when(self.is_dense):
                function.store(self.rows, function.load(data + self.first_offset, np.uint8, (WARP * self.size,)))
                function.leave(Status.GO_ON)
            with function.count(0, WARP) as lane:
                function.store(self.rows + lane * self.size, self._row(data + self._offset(lane)))
            return
        with function.each_bit(self.lanes) as lane:
            if self.kind in _STORES:
                function.store(data + self._offset(lane), self._row(self.rows + lane * self.size))
            else:
                function.store(self.rows + lane * WORD.itemsize, data + self._offset(lane))
