"""Whether a proxy fence stands between an access and a copy: after the one, and before the other."""

from typing import NamedTuple

import numpy as np

from app.simulator.checks.ordering.clocks import Accesses, Snapshot
from app.simulator.checks.ordering.fences import Fences
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import TIME_SHIFT
from app.simulator.machine.budget import Meter
from app.simulator.machine.threads import WARP
from app.simulator.numerics.arrays import Array, partition


class _Fence(NamedTuple):
    snapshot: Snapshot
    first_cube: int
    records: Array
    """Of the fence itself, in each of its threads."""
    acquired: Array


class ProxyOrder:
    """Of one state space."""

    _fences: Fences

    def __init__(self, ordering: Ordering, meter: Meter, has_hand_offs: bool) -> None:
        self._ordering = ordering
        self._meter = meter
        self._history: list[_Fence] | None = [] if has_hand_offs else None
        """All fences of the run, since atomics may order one with any cube."""

    def start_batch(self) -> None:
        self._fences = Fences.none(self._ordering.clocks)

    def add(self, lanes: Array) -> None:
        clocks = self._ordering.clocks
        snapshot = clocks.fence(lanes)
        self._fences = self._fences.followed_by(snapshot)
        if self._history is not None:
            records = clocks.records(snapshot.time - 1, lanes)
            acquired = self._ordering.hand_offs.acquired_by(lanes)
            self._meter.allocate(snapshot.bytes + records.nbytes + acquired.nbytes)
            self._history.append(_Fence(snapshot, clocks.threads.first_cube, records, acquired))

    def covered_by_any(self, time: int) -> Array | None:
        """A clock for each cluster, of what some fence follows. None if there has been no fence since this time."""
        older = self._fences.older
        if self._fences.time <= time:
            return None
        first_cubes = np.arange(len(older)) * self._fences.cluster_size
        return self._fences.covered(first_cubes, np.full_like(older, self._fences.time))

    def are_fenced(self, records: Array, lanes: Array) -> Array:
        """The lanes of one plane must have met, as they do for a product."""
        clocks = self._ordering.clocks
        threads = clocks.threads
        fenced = np.zeros(len(records), bool)
        times = records >> TIME_SHIFT
        is_at_home = clocks.clusters_of(records) == (threads.cube[lanes] + threads.first_cube) // clocks.cluster_size
        candidates = np.flatnonzero(is_at_home & (times < self._fences.time))
        for _, positions in partition(threads.unit[lanes[candidates]] // WARP):
            at = candidates[positions]
            cubes, known = clocks.snapshot(np.unique(lanes[at])).pooled()
            rows = np.searchsorted(cubes, threads.cube[lanes[at]])
            fenced[at] = times[at] < self._fences.covered(cubes, known)[rows, clocks.columns_of(records[at])]
        if self._history and self._ordering.hand_offs.has_observed:
            rest = np.flatnonzero(~fenced)
            for _, positions in partition(threads.warp[lanes[rest]]):
                at = rest[positions]
                fenced[at] = self._are_fenced_through_atomics(records[at], int(lanes[at[0]]))
        return fenced

    def _are_fenced_through_atomics(self, records: Array, lane: int) -> Array:
        """The fence may be on either side of a hand-off."""
        clocks = self._ordering.clocks
        size = clocks.cluster_size
        accesses = clocks.accesses_of(records)
        own_cluster = (clocks.threads.first_cube + clocks.threads.cube[lane]) // size
        involved = np.append(np.unique(accesses.clusters), own_cluster)
        earliest = accesses.times.min()
        fenced = np.zeros(len(records), bool)
        for fence in reversed(self._history or ()):
            if fence.snapshot.time <= earliest or fenced.all():
                break
            self._meter.count(0)
            at = np.flatnonzero(np.isin((fence.snapshot.cubes + fence.first_cube) // size, involved))
            at = np.delete(at, self._ordering.unordered(fence.records[at], np.full(len(at), lane)))
            if len(at):
                fenced |= self._covers(fence, at, accesses)
        return fenced

    def _covers(self, fence: _Fence, at: Array, accesses: Accesses) -> Array:
        """Whether any of the fence's threads at these positions was ordered after each access."""
        clusters, columns, times = accesses
        covered = np.zeros(len(clusters), bool)
        for cube, clock in zip(*fence.snapshot.pooled(at), strict=True):
            covered |= (clusters == (cube + fence.first_cube) // fence.snapshot.cluster_size) & (times < clock[columns])
        readers = np.vstack([fence.acquired[:, at], fence.snapshot.cubes[at] + fence.first_cube])
        for *nodes, cube in np.unique(readers, axis=1).T.tolist():
            covered |= self._ordering.graph.covers(nodes, cube, accesses)
        return covered
