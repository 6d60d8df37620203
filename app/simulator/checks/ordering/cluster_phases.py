"""How far each cube has come by its cluster's barrier. A relaxed arrival tells that too, and orders no memory."""

import numpy as np

from app.simulator.checks.ordering.clocks import Clocks
from app.simulator.checks.ordering.records import TIME_SHIFT
from app.simulator.numerics.arrays import Array


class ClusterPhases:
    """Of one batch. A wait by any unit counts for its whole cube, which can only hide a race."""

    def __init__(self, clocks: Clocks) -> None:
        threads = clocks.threads
        self._clocks = clocks
        self.arrivals = np.zeros(threads.count, np.int32)
        """By thread."""
        self.awaited = np.zeros(threads.cubes, np.int32)
        """By cube, how many phases it has seen end."""
        self._opened = np.zeros(threads.cubes // clocks.cluster_size, np.int32)
        """By cluster, how many have ended."""
        self._fenced_inits = np.zeros(threads.cubes, np.int32)
        """By cube, the time of its last `fence.mbarrier_init`."""
        self._published_inits = np.zeros(threads.cubes, np.int32)
        """The same, as of the end of the last phase."""

    def fence_inits(self, lanes: Array) -> None:
        self._fenced_inits[self._clocks.threads.cube[lanes]] = self._clocks.timeline.now

    def open(self, cluster: int) -> None:
        size = self._clocks.cluster_size
        cubes = slice(cluster * size, (cluster + 1) * size)
        self._opened[cluster] += 1
        self._published_inits[cubes] = self._fenced_inits[cubes]

    def wait(self, cube: int) -> None:
        self.awaited[cube] = self._opened[cube // self._clocks.cluster_size]

    def know_of_inits(self, records: Array, lanes: Array) -> Array:
        """Whether a fence and the cluster's barrier stand between each `init` of a barrier object and its use."""
        threads = self._clocks.threads
        initialisers = self._clocks.cubes_of(records) - threads.first_cube
        has_waited = self.awaited[threads.cube[lanes]] > 0
        known: Array = has_waited & (records >> TIME_SHIFT < self._published_inits[initialisers])
        return known
