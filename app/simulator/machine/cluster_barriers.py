"""`barrier.cluster`: the one barrier that hardware gives each cluster, with its arrival apart from its wait."""

from dataclasses import dataclass

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine.events import Events
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, partition

_NOT_ARRIVED = np.iinfo(np.int32).max


@dataclass(frozen=True, slots=True)
class _Meeting:
    cluster: int


class ClusterBarriers:
    """A thread that has exited counts as arrived."""

    def __init__(self, threads: Threads, events: Events) -> None:
        self.changes = 0
        self._threads = threads
        self._events = events
        self._size = threads.grid.cluster_size
        self._phases = np.zeros(threads.cubes // self._size, np.int32)
        self._arrived = np.zeros(len(self._phases), np.int64)
        self._arrived_in = np.full(threads.count, _NOT_ARRIVED, np.int32)
        """The phase of each thread's arrival, until its wait."""

    def _clusters_of(self, lanes: Array) -> Array:
        return lanes // (self._size * self._threads.units)

    def arrive(self, lanes: Array, releases: bool, line: int) -> None:
        clusters = self._clusters_of(lanes)
        if (again := self._arrived_in[lanes] == self._phases[clusters]).any():
            access = self._threads.access("arrive", lanes[np.argmax(again)], line)
            message = f"The cluster barrier has not opened since {who(access)} last arrived. Wait for it first."
            raise FaultError(Finding("divergent-barrier", message, (access,), count=int(np.count_nonzero(again))))
        self._arrived_in[lanes] = self._phases[clusters]
        self._arrived += np.bincount(clusters, minlength=len(self._arrived))
        self.changes += 1
        announce = self._events.arrived if releases else self._events.arrived_relaxed
        for cube, positions in partition(self._threads.cube[lanes]):
            self._events.cluster_arriving(lanes[positions], releases)
            announce(lanes[positions], _Meeting(cube // self._size))
        self._open_complete_clusters()

    def admits(self, lanes: Array) -> Array:
        are_open: Array = self._arrived_in[lanes] < self._phases[self._clusters_of(lanes)]
        return are_open

    def leave(self, lanes: Array) -> None:
        """Their wait is over."""
        self._arrived_in[lanes] = _NOT_ARRIVED
        for cube, positions in partition(self._threads.cube[lanes]):
            self._events.passed(lanes[positions], _Meeting(cube // self._size))
            self._events.cluster_passed(cube)

    def retire(self, lanes: Array) -> None:
        if self._threads.alive and self._arrived.any():
            clusters = self._clusters_of(lanes)
            were_counted = self._arrived_in[lanes] == self._phases[clusters]
            self._arrived -= np.bincount(clusters[were_counted], minlength=len(self._arrived))
            self._open_complete_clusters()

    def _open_complete_clusters(self) -> None:
        alive = self._threads.alive_in_cube.reshape(-1, self._size).sum(axis=1)
        for cluster in np.flatnonzero((self._arrived == alive) & (alive > 0)).tolist():
            self._arrived[cluster] = 0
            self._phases[cluster] += 1
            self.changes += 1
            self._events.all_arrived(_Meeting(cluster))
            self._events.cluster_opened(cluster)
