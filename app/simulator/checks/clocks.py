"""Happens-before: which earlier accesses each thread is ordered after.

Every access has a time. A thread knows of another's accesses below some time, through four means, cheapest first:
a floor for its cube, a floor for its warp, a vector clock taken from barrier objects, and fences around atomics.
"""

import array

import numpy as np

from app.simulator.machine.threads import WARP, Array, Threads, partition

# A record of an access is one int64: its time, two flags, and its thread's number in the grid. Zero is no access.
THREAD_MASK = (1 << 35) - 1
ASYNC = 1 << 35
"""A copy that a barrier object completed. Program order says nothing about it: only that barrier's channel does."""
MANY = 1 << 36
"""Other threads wrote the same value."""
TIME_SHIFT = 37
CHANNELS = 64


class Timeline:
    """The accesses of a whole run, by time."""

    def __init__(self) -> None:
        self.lines = array.array("i", [0])
        self.channels = array.array("B", [0])
        self.published = np.zeros(0, np.int32)
        """By thread of the grid: its accesses below this time were fenced and then announced by an atomic."""

    @property
    def now(self) -> int:
        return len(self.lines)

    def tick(self, line: int, channel: int = 0) -> int:
        self.lines.append(line)
        self.channels.append(channel)
        return len(self.lines) - 1


class Clocks:
    """What the threads of one batch know."""

    def __init__(self, threads: Threads, timeline: Timeline) -> None:
        self.threads = threads
        self.timeline = timeline
        self.cube_floor = np.zeros(threads.cubes, np.int32)
        self.warp_floor = np.zeros(threads.warps, np.int32)
        self.last_write = np.zeros(threads.count, np.int32)
        self.proxy_fenced = np.zeros(threads.count, np.int32)
        self._fenced: Array | None = None
        self._observed = np.zeros(threads.cubes, np.int32)
        self._acquired = np.zeros(threads.count, np.int32)
        # Threads that synchronised alike share a vector clock, so a table of a few rows serves them all.
        self._view = np.zeros(threads.count, np.int32)
        self._rows = self.new_clock()[None]
        self._row_count = 1

    def new_clock(self) -> Array:
        """A time for each unit of a cube, one for each channel, and that of the last acquiring fence."""
        return np.zeros(self.threads.units + CHANNELS + 1, np.int32)

    def records(self, time: int, lanes: Array, flags: int = 0) -> Array:
        return lanes + ((time << TIME_SHIFT) + flags + self.threads.first)

    def lanes_of(self, records: Array) -> Array:
        return (records & THREAD_MASK) - self.threads.first

    def unordered(self, records: Array, lanes: Array) -> Array:
        """The positions at which a record is of an access that the lane is not ordered after."""
        threads = self.threads
        at = np.flatnonzero((records != 0) & ((records & (THREAD_MASK | ASYNC)) != lanes + threads.first))
        if not len(at):
            return at
        if len(at) < len(records):
            records, lanes = records[at], lanes[at]
        time, cube = records >> TIME_SHIFT, threads.cube.take(lanes)
        unit = (records & THREAD_MASK) - (cube * threads.units + threads.first)
        same_cube = unit.view(np.uint64) < threads.units
        left = np.flatnonzero(~same_cube | (time >= self.cube_floor.take(cube)))
        if len(left):
            left = left[~self._known(records[left], lanes[left], unit[left], same_cube[left])]
        return at[left]

    def _known(self, records: Array, lanes: Array, unit: Array, same_cube: Array) -> Array:
        threads, time, is_async = self.threads, records >> TIME_SHIFT, (records & ASYNC) != 0
        same_warp = same_cube & ~is_async & (unit // WARP == threads.unit[lanes] // WARP)
        known: Array = same_warp & (time < self.warp_floor[threads.warp[lanes]])
        known |= ((records & MANY) != 0) & (self.last_write[lanes] >= time)
        if self._row_count > 1:
            channel = np.frombuffer(self.timeline.channels, np.uint8)[time].astype(np.int64)
            column = np.where(is_async, threads.units + channel, unit * same_cube)
            known |= same_cube & (time < self._rows[self._view[lanes], column])
        if len(published := self.timeline.published):
            thread = records & THREAD_MASK
            announced = (thread < len(published)) & (time < published.take(thread, mode="clip"))
            known |= announced & (time < self._acquired[lanes])
        return known

    def sync_cubes(self, cubes: Array) -> None:
        self.cube_floor[cubes] = self.timeline.now
        if self._row_count > 1:
            self._view.reshape(self.threads.cubes, -1)[cubes] = 0
        if self._fenced is not None:
            acquired = self._acquired.reshape(self.threads.cubes, -1)
            acquired[cubes] = acquired[cubes].max(axis=1, keepdims=True)

    def sync_warps(self, lanes: Array) -> None:
        """`lanes` holds every living thread of its warps."""
        warps = self.threads.pick(self.threads.warp, lanes)
        self.warp_floor[warps] = self.timeline.now
        if self._row_count > 1 or self._fenced is not None:
            view, acquired = self._view[lanes], self._acquired[lanes]
            differs = (warps[1:] == warps[:-1]) & ((view[1:] != view[:-1]) | (acquired[1:] != acquired[:-1]))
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
        first_warp = threads.cube[lanes[0]] * threads.warps_per_cube
        floors = np.zeros(threads.warps_per_cube, np.int32)
        floors[threads.warp[lanes] - first_warp] = self.warp_floor[threads.warp[lanes]]
        np.maximum(clock[: threads.units], floors.repeat(WARP)[: threads.units], out=clock[: threads.units])
        clock[threads.unit[lanes]] = self.timeline.now
        clock[-1] = max(clock[-1], self._acquired[lanes].max())

    def acquire(self, lanes: Array, clock: Array) -> None:
        """Let these threads of one cube know all that a clock holds."""
        self._acquired[lanes] = np.maximum(self._acquired[lanes], clock[-1])
        for _, positions in partition(self._view[lanes]):
            if self._row_count == len(self._rows):
                self._drop_unused_rows()
            self._rows[self._row_count] = np.maximum(self._rows[self._view[lanes[positions[0]]]], clock)
            self._view[lanes[positions]] = self._row_count
            self._row_count += 1

    def _drop_unused_rows(self) -> None:
        used = np.union1d(self._view, [0])
        self._view = np.searchsorted(used, self._view).astype(np.int32)
        self._rows = np.pad(self._rows[used], ((0, len(used) + 256), (0, 0)))
        self._row_count = len(used)

    def _knowledge(self, lanes: Array) -> Array:
        """By thread: the time below which one of `lanes` in its cube knows of its accesses."""
        threads = self.threads
        floors = np.zeros(threads.warps, np.int32)
        floors[threads.warp[lanes]] = self.warp_floor[threads.warp[lanes]]
        known = floors[threads.warp].reshape(threads.cubes, -1)
        cubes = np.unique(threads.cube[lanes])
        known[cubes] = np.maximum(known[cubes], self.cube_floor[cubes, None])
        if self._row_count > 1:
            views, firsts = np.unique(self._view[lanes], return_index=True)
            np.maximum.at(known, threads.cube[lanes[firsts]], self._rows[views, : threads.units])
        known.ravel()[lanes] = self.timeline.now
        return known.ravel()

    def fence_proxy(self, lanes: Array) -> None:
        np.maximum(self.proxy_fenced, self._knowledge(lanes), out=self.proxy_fenced)

    def fence(self, lanes: Array, releases: bool = True, acquires: bool = True) -> None:
        if self._fenced is None:
            self._fenced = np.zeros(self.threads.count, np.int32)
        if releases:
            np.maximum(self._fenced, self._knowledge(lanes), out=self._fenced)
        if acquires:
            self._acquired[lanes] = self._observed[self.threads.cube[lanes]]

    def note_atomic_read(self, lanes: Array) -> None:
        self._observed[self.threads.pick(self.threads.cube, lanes)] = self.timeline.now

    def note_atomic_write(self, lanes: Array) -> None:
        if self._fenced is None:
            return
        timeline, end = self.timeline, self.threads.first + self.threads.count
        if len(timeline.published) < end:
            timeline.published = np.pad(timeline.published, (0, 2 * end - len(timeline.published)))
        published = timeline.published[self.threads.first : end]
        np.maximum(published, np.minimum(self._fenced, self._knowledge(lanes)), out=published)
