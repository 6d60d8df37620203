"""Order that fences and atomics make: a fence and an atomic write, then a read of that same atomic and a fence.

Everything is kept for each level of scope. A level counts the fences and atomics that are at least that wide, and
orders the threads of one cube, of one cluster or of the grid. A barrier may stand between a fence and its atomic, so
that they are different threads'.
"""

from collections.abc import Hashable

import numpy as np

from app.simulator.checks.cells import CellTable
from app.simulator.checks.ordering.clocks import Accesses, Clocks, Snapshot
from app.simulator.checks.ordering.fences import Fences
from app.simulator.checks.ordering.release_graph import ReleaseGraph, Releases
from app.simulator.machine.regions import MemoryScope, Touch
from app.simulator.numerics.arrays import Array, partition, run_starts


class HandOffs:
    """Of one batch."""

    def __init__(self, clocks: Clocks, graph: ReleaseGraph, has_tickets: bool) -> None:
        self._clocks = clocks
        self._threads = clocks.threads
        self._graph = graph
        self._levels = levels = len(graph.spans)
        self._fences = [Fences.none(clocks)] * levels
        """They are one object until a fence has a narrow scope."""
        self._nodes: Array | None = None
        """Each thread's, in the rows below."""
        self._observed = slice(0, levels)
        """What it has read becomes acquired at its next fence."""
        self._acquired = slice(levels, 2 * levels)
        self._rows = 2 * levels + has_tickets
        """The last has what it has read by a ticket."""
        self._brought: dict[Hashable, Array] = {}
        self._released: dict[Hashable, Array] = {}

    @property
    def has_fenced(self) -> bool:
        return bool(self._fences[0].recent)

    @property
    def has_observed(self) -> bool:
        return self._nodes is not None

    def acquired_by(self, lanes: Array) -> Array:
        """A row of nodes for each level."""
        if self._nodes is None:
            return np.zeros((self._levels, len(lanes)), np.int64)
        return self._nodes[self._acquired][:, lanes]

    def one_of_each_kind(self, lanes: Array) -> Array:
        """Some of these threads of one cube, who between them have acquired all that any has."""
        if self._nodes is None:
            return lanes[:0]
        return lanes[np.unique(self.acquired_by(lanes), axis=1, return_index=True)[1]]

    def _levels_within(self, scope: MemoryScope) -> int:
        """How many it holds for."""
        return 1 if scope is MemoryScope.CUBE else self._levels - (scope is MemoryScope.CLUSTER)

    def _levels_of(self, touch: Touch) -> int:
        widest = MemoryScope.GRID if touch.region.storage.owner == "grid" else MemoryScope.CLUSTER
        return self._levels_within(min(touch.request.scope, widest))

    def fence(self, lanes: Array, scope: MemoryScope, releases: bool, acquires: bool) -> None:
        levels = self._levels_within(scope)
        if releases:
            self._release(self._clocks.fence(lanes), levels)
        if acquires and self._nodes is not None:
            observed = self._nodes[self._observed][:levels]
            acquired = self._nodes[self._acquired][:levels]
            acquired[:, lanes] = self._graph.join(acquired[:, lanes], observed[:, lanes])
            observed[:, lanes] = 0

    def _release(self, fence: Snapshot, levels: int) -> None:
        before = [*self._fences]
        for level in range(levels):
            is_shared = level > 0 and before[level] is before[level - 1]
            self._fences[level] = self._fences[level - 1] if is_shared else before[level].followed_by(fence)

    def fenced_by(self, lanes: Array) -> Array:
        """A clock of what the fences that these threads of one cube follow have released."""
        known = self._clocks.known_to(lanes)
        released: Array = np.minimum(known, self._fences[0].covered(self._threads.cube[lanes[:1]], known[None])[0])
        return released

    def publish(self, touch: Touch, table: CellTable, continues: bool) -> Array:
        """`table` has the node at each atomic, which a read-modify-write `continues`. Gives each access's node."""
        previous = table.take_one(touch) if continues else np.zeros(len(touch.slots), np.int64)
        if not self.has_fenced:
            table.put(touch, previous)
            return previous
        order = np.argsort(touch.slots, kind="stable")
        lanes = touch.lanes[order]
        writers = self._clocks.snapshot(lanes)
        is_new_address = run_starts(touch.slots[order])
        is_new_node = is_new_address | run_starts(writers.cubes)
        firsts = np.flatnonzero(is_new_node)
        node_of = np.cumsum(is_new_node) - 1
        places = np.arange(len(firsts))
        acquired = np.zeros((self._levels, len(firsts)), np.int64)
        if self._nodes is not None:
            acquired = self._graph.join_by_team(node_of, self.acquired_by(lanes), len(firsts))
        levels = self._levels_of(touch)
        releases = Releases(
            writers=writers,
            first_cube=self._threads.first_cube,
            bounds=np.append(firsts, len(lanes)),
            chain_starts=np.maximum.accumulate(places * is_new_address[firsts]) if continues else places,
            previous=previous[order[firsts]],
            acquired=acquired,
            fences=tuple(fences if level < levels else None for level, fences in enumerate(self._fences)),
        )
        nodes = np.empty(len(lanes), np.int64)
        nodes[order] = self._graph.add(releases)[node_of]
        table.put(touch, nodes)
        return nodes

    def observe(self, touch: Touch, nodes: Array, is_ticket: bool = False) -> None:
        if not nodes.any():
            return
        if self._nodes is None:
            self._nodes = np.zeros((self._rows, self._threads.count), np.int64)
        levels = self._levels_of(touch)
        rows = np.arange(-1 if is_ticket and levels == self._levels else 0, levels)
        at = np.ix_(rows, touch.lanes)
        before = self._nodes[at]
        self._nodes[at] = self._graph.join(before, np.broadcast_to(nodes, before.shape))

    def share_within(self, teams: Array, lanes: Array) -> None:
        """At a barrier. `teams` has a number for each thread of the batch."""
        if self._nodes is not None:
            of_lanes = teams[lanes]
            shared = self._graph.join_by_team(of_lanes, self._nodes[:, lanes], int(teams[-1]) + 1)
            self._nodes[:, lanes] = shared[:, of_lanes]

    def share_in_cubes(self, cubes: Array) -> None:
        if self._nodes is not None:
            self.share_within(self._threads.cube, self._threads.all.reshape(self._threads.cubes, -1)[cubes].ravel())

    def bring(self, lanes: Array, meeting: Hashable) -> None:
        if self._nodes is not None:
            own = self._graph.join_by_team(np.zeros_like(lanes), self._nodes[:, lanes], 1)
            self._brought[meeting] = self._graph.join(self._brought.get(meeting, own), own)

    def close(self, meeting: Hashable) -> None:
        if meeting in self._brought:
            self._released[meeting] = self._brought[meeting]

    def take(self, lanes: Array, meeting: Hashable) -> None:
        if self._nodes is not None and meeting in self._released:
            own = self._nodes[:, lanes]
            self._nodes[:, lanes] = self._graph.join(own, np.broadcast_to(self._released[meeting], own.shape))

    def known(self, records: Array, lanes: Array) -> Array:
        if self._nodes is None:
            return np.zeros(len(records), bool)
        return self._covered(records, lanes, self.acquired_by(lanes))

    def known_by_ticket(self, records: Array, lanes: Array) -> Array:
        """Whether each would be known, had a fence followed the lane's tickets."""
        nodes = np.zeros((self._levels, len(lanes)), np.int64)
        if self._nodes is not None and self._rows > 2 * self._levels:
            nodes[-1] = self._nodes[-1, lanes]
        return self._covered(records, lanes, nodes)

    def _covered(self, records: Array, lanes: Array, nodes: Array) -> Array:
        known = np.zeros(len(records), bool)
        clusters, columns, times = self._clocks.accesses_of(records)
        kinds = nodes[0] << 32 | nodes[1]
        if self._levels > 2:
            kinds = np.unique(kinds, return_inverse=True)[1] << 32 | nodes[2]
        for _, alike in partition(kinds):
            own = nodes[:, alike[0]].tolist()
            for cube, within in partition(self._threads.cube[lanes[alike]]) if any(own) else ():
                at = alike[within]
                accesses = Accesses(clusters[at], columns[at], times[at])
                known[at] = self._graph.covers(own, self._threads.first_cube + cube, accesses)
        return known
