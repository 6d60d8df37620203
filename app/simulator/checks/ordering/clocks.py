"""What barriers tell the threads of a cluster about each other.

A thread knows of another's accesses below some time, through three means, cheapest first: a floor for its cube, a floor
for its warp, and a vector clock. A clock has a block of columns for each cube of a cluster. A block has a column for
each unit, and one for each channel, which stands for the copies that one barrier object completes.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from app.simulator.checks.ordering.records import ASYNC, AUTHOR_MASK, THREAD_MASK, TIME_SHIFT, Timeline
from app.simulator.machine.threads import WARP, Threads
from app.simulator.numerics.arrays import Array, partition

CHANNELS = 64
Numbers = TypeVar("Numbers", int, Array)


class Accesses(NamedTuple):
    """What a clock needs to know of some records."""

    clusters: Array
    columns: Array
    times: Array


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What some threads knew at one time. Each array but `clocks` has an entry for each of them."""

    time: int
    cubes: Array
    units: Array
    cube_floors: Array
    warp_floors: Array
    views: Array
    clocks: Array
    cluster_size: int

    def columns(self, positions: Array) -> Array:
        """Of these threads themselves."""
        block = self.clocks.shape[1] // self.cluster_size
        columns: Array = self.cubes[positions] % self.cluster_size * block + self.units[positions]
        return columns

    @property
    def bytes(self) -> int:
        return 32 * len(self.cubes) + self.clocks.nbytes

    def pooled(self, positions: slice | Array = slice(None)) -> tuple[Array, Array]:
        """The cubes of these threads, and for each a clock of all that its threads among them knew."""
        cubes, rows = np.unique(self.cubes[positions], return_inverse=True)
        units = self.units[positions]
        width = self.clocks.shape[1] // self.cluster_size
        floors = np.zeros((len(cubes), width // WARP + 1), np.int32)
        floors[rows, units // WARP] = self.warp_floors[positions]
        known = floors.repeat(WARP, axis=1)[:, :width]
        known[:, -CHANNELS:] = 0
        floors[rows, 0] = self.cube_floors[positions]
        known = np.maximum(known, floors[:, :1])
        known[rows, units] = self.time
        if self.cluster_size > 1:
            blocks = np.zeros((len(cubes), self.cluster_size, width), np.int32)
            blocks[np.arange(len(cubes)), cubes % self.cluster_size] = known
            known = blocks.reshape(len(cubes), -1)
        if len(self.clocks) > 1 or self.clocks.any():
            views, firsts = np.unique(self.views[positions], return_index=True)
            np.maximum.at(known, rows[firsts], self.clocks[views])
        return cubes, known


class Clocks:
    """Of one batch."""

    def __init__(self, threads: Threads, timeline: Timeline) -> None:
        self.threads = threads
        self.timeline = timeline
        self.cluster_size = threads.grid.cluster_size
        self.block = threads.units + CHANNELS
        self.width = self.cluster_size * self.block
        self.cube_floor = np.zeros(threads.cubes, np.int32)
        """It is replaced and never changed, so an old one says what was known then."""
        self.warp_floor = np.zeros(threads.warps, np.int32)
        # Threads that synchronised alike share a vector clock, so a table of a few rows serves them all.
        self._view = np.zeros(threads.count, np.int32)
        self._rows = self.new_clock()[None]
        self._row_count = 1

    def new_clock(self) -> Array:
        return np.zeros(self.width, np.int32)

    def records(self, time: int | Array, lanes: Array, flags: int = 0) -> Array:
        return lanes + ((time << TIME_SHIFT) + flags + self.threads.first)

    def lanes_of(self, records: Array) -> Array:
        return (records & THREAD_MASK) - self.threads.first

    def are_in_one_plane(self, records: Array, lanes: Array) -> Array:
        """For each record and the lane beside it."""
        authors, planes = self.lanes_of(records), self.threads.warp
        are_together: Array = (authors >= 0) & (planes.take(authors, mode="clip") == planes[lanes])
        return are_together

    def cubes_of(self, records: Array) -> Array:
        """Their slots in the grid."""
        return (records & THREAD_MASK) // self.threads.units

    def clusters_of(self, records: Array) -> Array:
        return (records & THREAD_MASK) // (self.threads.units * self.cluster_size)

    def columns_of(self, records: Array) -> Array:
        """A copy's is in the block of the cube that it completes in."""
        units = self.threads.units
        channels = np.frombuffer(self.timeline.channels, np.uint16)[records >> TIME_SHIFT].astype(np.int64)
        if self.cluster_size == 1:
            return np.where(records & ASYNC, units + channels, (records & THREAD_MASK) % units)
        cubes, own = np.divmod(records & THREAD_MASK, units)
        of_threads = cubes % self.cluster_size * self.block + own
        columns: Array = np.where(records & ASYNC, self.column_of_channel(channels), of_threads)
        return columns

    def column_of_channel(self, channels: Numbers) -> Numbers:
        """They count through the cubes of a cluster."""
        columns: Numbers = channels // CHANNELS * self.block + self.threads.units + channels % CHANNELS
        return columns

    def accesses_of(self, records: Array) -> Accesses:
        return Accesses(self.clusters_of(records), self.columns_of(records), records >> TIME_SHIFT)

    def block_of(self, clock: Array, cube: int) -> Array:
        """A view."""
        start = cube % self.cluster_size * self.block
        return clock[start : start + self.block]

    def unordered(self, records: Array, lanes: Array) -> Array:
        """The positions at which a record is of an access that the lane is not ordered after."""
        threads = self.threads
        at = np.flatnonzero((records != 0) & ((records & AUTHOR_MASK) != lanes + threads.first))
        if not len(at):
            return at
        if len(at) < len(records):
            records = records[at]
            lanes = lanes[at]
        cube = threads.cube.take(lanes)
        unit = (records & THREAD_MASK) - (cube * threads.units + threads.first)
        same_cube = same_cluster = unit.view(np.uint64) < threads.units
        if self.cluster_size > 1:
            same_cluster = self.clusters_of(records) == (cube + threads.first_cube) // self.cluster_size
            same_cube = same_cluster & (self.columns_of(records) // self.block == cube % self.cluster_size)
        left = np.flatnonzero(~same_cube | (records >> TIME_SHIFT >= self.cube_floor.take(cube)))
        if len(left):
            left = left[~self._known(records[left], lanes[left], unit[left], same_cube[left], same_cluster[left])]
        return at[left]

    def _known(self, records: Array, lanes: Array, unit: Array, same_cube: Array, same_cluster: Array) -> Array:
        threads = self.threads
        time = records >> TIME_SHIFT
        same_warp = same_cube & (records & ASYNC == 0) & (unit // WARP == threads.unit[lanes] // WARP)
        known: Array = same_warp & (time < self.warp_floor[threads.warp[lanes]])
        if self._row_count > 1:
            known |= same_cluster & (time < self._rows[self._view[lanes], self.columns_of(records)])
        return known

    def sync_cubes(self, cubes: Array) -> None:
        self.cube_floor = self.cube_floor.copy()
        self.cube_floor[cubes] = self.timeline.now
        if self._row_count == 1:
            return
        views = self._view.reshape(self.threads.cubes, -1)
        if self.cluster_size == 1:
            views[cubes] = 0
            return
        for cube in cubes[(views[cubes] != views[cubes, :1]).any(axis=1)]:  # They pool what they know of other cubes.
            pooled = self._rows[np.unique(self._view.reshape(views.shape)[cube])].max(axis=0)
            row = self._add_row(pooled)
            self._view.reshape(views.shape)[cube] = row

    def sync_warps(self, lanes: Array) -> None:
        """`lanes` holds every living thread of its warps."""
        warps = self.threads.pick(self.threads.warp, lanes)
        self.warp_floor[warps] = self.timeline.now
        if self._row_count > 1:
            view = self._view[lanes]
            differs = (warps[1:] == warps[:-1]) & (view[1:] != view[:-1])
            for warp in np.unique(warps[1:][differs]) if differs.any() else ():
                self.sync_lanes(lanes[warps == warp])

    def sync_lanes(self, lanes: Array) -> None:
        """Order some threads of one cube after each other."""
        clock = self.new_clock()
        self.release(lanes, clock)
        self.acquire(lanes, clock)

    def release(self, lanes: Array, clock: Array) -> None:
        """Add to a clock all that these threads of one cube know."""
        threads = self.threads
        np.maximum(clock, self._rows[np.unique(self._view[lanes])].max(axis=0), out=clock)
        cube = threads.cube[lanes[0]]
        floors = np.zeros(threads.warps_per_cube, np.int32)
        floors[threads.warp[lanes] - cube * threads.warps_per_cube] = self.warp_floor[threads.warp[lanes]]
        own = self.block_of(clock, cube)
        np.maximum(own, self.cube_floor[cube], out=own)
        np.maximum(own[: threads.units], floors.repeat(WARP)[: threads.units], out=own[: threads.units])
        own[threads.unit[lanes]] = self.timeline.now

    def known_to(self, lanes: Array) -> Array:
        """A clock of all that these threads of one cube know."""
        clock = self.new_clock()
        self.release(lanes, clock)
        return clock

    def likeness(self, lanes: Array) -> Array:
        """Barriers have told the same to all threads that have one number here."""
        numbers: Array = self.threads.warp[lanes] << 32 | self._view[lanes]
        return numbers

    def acquire(self, lanes: Array, clock: Array) -> None:
        """Let these threads of one cube know all that a clock holds."""
        for _, positions in partition(self._view[lanes]):
            row = self._add_row(np.maximum(self._rows[self._view[lanes[positions[0]]]], clock))
            self._view[lanes[positions]] = row

    def _add_row(self, clock: Array) -> int:
        """`_view` may be a new array afterwards."""
        if self._row_count == len(self._rows):
            self._drop_unused_rows()
        self._rows[self._row_count] = clock
        self._row_count += 1
        return self._row_count - 1

    def _drop_unused_rows(self) -> None:
        used = np.union1d(self._view, [0])
        self._view = np.searchsorted(used, self._view).astype(np.int32)
        self._rows = np.pad(self._rows[used], ((0, len(used) + 256), (0, 0)))
        self._row_count = len(used)

    def fence(self, lanes: Array) -> Snapshot:
        """It takes a time of its own, which tells the barriers before it from those after."""
        self.timeline.tick(0)
        return self.snapshot(lanes)

    def snapshot(self, lanes: Array) -> Snapshot:
        """Its cubes are numbered within the batch."""
        threads = self.threads
        cubes = threads.cube[lanes]
        used, views = np.unique(self._view[lanes], return_inverse=True)
        warp_floors = self.warp_floor[threads.warp[lanes]]
        floors = self.cube_floor[cubes], warp_floors
        rows = self._rows[used]
        return Snapshot(self.timeline.now, cubes, threads.unit[lanes], *floors, views, rows, self.cluster_size)
