"""The routines through which a plane touches memory. No other native code does, and each checks its bounds first.

One takes the machine, the plane, a mask of lanes, and the addresses of three arrays by lane: the low words of their
addresses, the high words, and their rows of data. For a read-modify-write it puts a pointer in each row.
"""

from enum import Enum, auto
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from app.simulator.machine.layout import LOCAL, PARAMETERS, REGION_SHIFT, SHARED
from app.simulator.machine.threads import WARP
from app.simulator.native import shadow
from app.simulator.native.state import Cube, Machine, Plane, Region, Status
from app.simulator.native.tracing.functions import Function, any_of, lowest_bit, to_flags, to_mask
from app.simulator.native.tracing.listing import WORD, Routine, Traced
from app.simulator.native.tracing.values import lift

SPACES = ("global", "shared", "local", "param", "generic")
NUMBER_SHIFT = REGION_SHIFT - 32
"""From an address's high word to its region's number."""
_U32 = np.dtype(np.uint32)
_LANES = np.arange(WARP, dtype=_U32)
_RUN = 8
"""So many neighbouring lanes often read one item, or neighbouring ones, and can then load as one."""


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
        if self.kind in _STORES:
            self.machine.idle_rounds = 0
        self.offsets = function.spill(offsets)
        firsts = offsets[_LANES // _RUN * _RUN]
        self.unlike_first = to_mask(offsets != firsts)
        self.out_of_sequence = to_mask(offsets != firsts + _LANES % _RUN * _U32.type(self.size))
        is_watched = self.space in ("global", "shared")
        if is_watched:
            with function.when(region.is_written != 0):
                self._check_races()
        marks = region.marks
        with function.when(marks != 0):
            self._check_marks(marks)
        if not (is_watched and self.kind is Kind.STORE):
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

    def _check_races(self) -> None:
        """A plain store is made here too, since each lane must see what those before it have stored."""
        function, region, kind = self.function, self.region, self.kind
        if kind is Kind.READ_ONLY_LOAD:
            function.leave(Status.RACE)
            return
        writers, readers, atomics = region.writers, region.readers, region.atomics
        if self.space == "shared":
            writers = self._note_in_cube(writers, readers)
        own, *rivals = {
            Kind.STORE: (writers, readers, atomics),
            Kind.LOAD: (readers, writers, atomics),
        }.get(kind, (atomics, writers, readers))
        with function.when(writers | readers | atomics != 0):
            visitor = shadow.Visitor(self.machine, self.plane)
            shift, data = region.cell_shift, region.data
            with function.each_bit(self.lanes) as lane:
                visitor.become(lane)
                offset = self._offset(lane)
                if kind is Kind.STORE:
                    row = self._row(self.rows + lane * self.size)
                    changes_nothing = ~any_of(self._row(data + offset) != row)
                    function.store(data + offset, row)
                with function.count(offset >> shift, (offset + self.size) >> shift) as cell:
                    for table in rivals:
                        with function.when(table != 0):
                            visitor.require_order(table + cell * WORD.itemsize)
                    entry = own + cell * WORD.itemsize
                    if kind is Kind.STORE:
                        visitor.write(entry, self.size, changes_nothing, self.space == "shared")
                    else:
                        with function.when(own != 0):
                            visitor.join(entry)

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

    def _gather(self, table: Traced, rows: Traced) -> None:
        """Copy each lane's bytes."""
        function = self.function
        for start in range(0, WARP, _RUN):
            run = ((1 << _RUN) - 1) << start
            first, target = table + self._offset(function.word(start)), rows + start * self.size
            shape = (_RUN, *self.words)
            is_uniform, is_dense = self.unlike_first & run == 0, self.out_of_sequence & run == 0
            with function.when(is_uniform):
                function.store(target, lift(function, self._row(first), self.word, shape))
            with function.when(is_dense):
                function.store(target, function.load(first, self.word, shape))
            with function.when(~is_uniform & ~is_dense), function.count(start, start + _RUN) as lane:
                function.store(rows + lane * self.size, self._row(table + self._offset(lane)))

    def _check_marks(self, marks: Traced) -> None:
        function = self.function
        tag = self.region.tag.astype(np.uint8)
        if self.kind in (*LOADS, Kind.UPDATE):
            found = function.scratch(WARP * self.size)
            self._gather(marks, found)
            parts = (function.load(found, np.uint8, (WARP,), WARP * part) ^ tag for part in range(self.size))
            function.leave_if(any_of(reduce(np.bitwise_or, parts) != 0), Status.UNDEFINED)
        else:
            with function.count(0, WARP) as lane:
                function.store(marks + self._offset(lane), lift(function, tag, tag.dtype, (self.size,)))

    def _move(self, data: Traced) -> None:
        function = self.function
        if self.kind in LOADS:
            self._gather(data, self.rows)
            return
        with function.each_bit(self.lanes) as lane:
            if self.kind in _STORES:
                function.store(data + self._offset(lane), self._row(self.rows + lane * self.size))
            else:
                function.store(self.rows + lane * WORD.itemsize, data + self._offset(lane))
