"""The fences of one kind that a batch has made.

A fence covers what its thread was ordered after. It counts only for those who are in turn ordered after the fence.
"""

from dataclasses import dataclass

import numpy as np

from app.simulator.checks.ordering.clocks import Clocks, Snapshot
from app.simulator.numerics.arrays import Array, partition, run_starts

_MOST_RECENT = 16
"""Any before these counts for its whole cluster. That bounds the work of a question, and can only hide a race."""


@dataclass(frozen=True, slots=True)
class Fences:
    """It never changes, so an old one says what had been fenced then."""

    older: Array
    """A clock for each cluster."""
    cluster_size: int
    recent: tuple[Snapshot, ...] = ()

    @staticmethod
    def none(clocks: Clocks) -> "Fences":
        size = clocks.cluster_size
        return Fences(np.zeros((clocks.threads.cubes // size, clocks.width), np.int32), size)

    @property
    def time(self) -> int:
        """No access from this time on is covered."""
        return self.recent[-1].time if self.recent else 0

    def followed_by(self, fence: Snapshot) -> "Fences":
        if len(self.recent) < _MOST_RECENT:
            return Fences(self.older, self.cluster_size, (*self.recent, fence))
        older = self.older.copy()
        clusters, known = self._by_cluster(self.recent[0], slice(None))
        older[clusters] = np.maximum(older[clusters], known)
        return Fences(older, self.cluster_size, (*self.recent[1:], fence))

    def _by_cluster(self, fence: Snapshot, positions: slice | Array) -> tuple[Array, Array]:
        cubes, known = fence.pooled(positions)
        if self.cluster_size == 1:
            return cubes, known
        firsts = np.flatnonzero(run_starts(cubes // self.cluster_size))
        return cubes[firsts] // self.cluster_size, np.maximum.reduceat(known, firsts)

    def covered(self, cubes: Array, known: Array) -> Array:
        """From a clock for each of some cubes, in rising order, to a clock of what the fences within that cover."""
        covered = np.empty_like(known)
        for _, at in partition(cubes % self.cluster_size):
            covered[at] = self._covered_in(cubes[at] // self.cluster_size, known[at])
        return covered

    def _covered_in(self, clusters: Array, awaited: Array) -> Array:
        """No two are the same cluster. It changes `awaited`."""
        size = self.cluster_size
        covered: Array = self.older[clusters]
        first, end = int(clusters[0]) * size, (int(clusters[-1]) + 1) * size
        for fence in reversed(self.recent):
            if fence.cubes[0] >= end or fence.cubes[-1] < first:
                continue
            at = np.arange(*np.searchsorted(fence.cubes, (first, end)))
            homes, columns = fence.cubes[at] // size, fence.columns(at)
            rows = np.searchsorted(clusters, homes)
            counts = (clusters[rows] == homes) & (awaited[rows, columns] >= fence.time)
            if counts.any():
                awaited[rows[counts], columns[counts]] = 0  # A thread's earlier fences cover less.
                fenced, clocks = self._by_cluster(fence, at[counts])
                fenced_rows = np.searchsorted(clusters, fenced)
                covered[fenced_rows] = np.maximum(covered[fenced_rows], clocks)
        return covered
