"""What atomics have carried from thread to thread, as a graph that is searched only when a race is in doubt.

A node stands for a set of accesses, and 0 for none. A vector clock for each would take a time for every thread of the
grid, where a node takes a few words.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.simulator.checks.ordering.clocks import Accesses, Snapshot
from app.simulator.checks.ordering.fences import Fences
from app.simulator.machine.budget import Meter
from app.simulator.numerics.arrays import LOW_32_BITS, Array, partition, run_starts

Reach = tuple[int, int]
"""Of a path: the level of its narrowest fence or atomic, and the cube, cluster or grid that it stays within."""
Start = tuple[int, Reach]
_ALL_CUBES = 1 << 62
_MOST_CLOCKS_KEPT = 50_000


@dataclass(frozen=True, slots=True)
class Joins:
    """Nodes that each stand for two earlier ones."""

    left: Array
    right: Array


@dataclass(frozen=True, slots=True)
class Releases:
    """The nodes of one atomic instruction: one for each address and cube, in the order in which they wrote.

    A read-modify-write passes on what was at its address, so the nodes of one address make a chain.
    """

    writers: Snapshot
    first_cube: int
    bounds: Array
    """Where each node's threads start in `writers`, and where the last one's end."""
    chain_starts: Array
    previous: Array
    """The node that was at the address before this instruction."""
    acquired: Array
    """A row for each level."""
    fences: tuple[Fences | None, ...]
    """For each level, those of that scope or a wider one. None where the atomic's own scope is narrower."""


class ReleaseGraph:
    def __init__(self, meter: Meter, cluster_size: int) -> None:
        self.cluster_size = cluster_size
        self.spans = (1, _ALL_CUBES) if cluster_size == 1 else (1, cluster_size, _ALL_CUBES)
        """A *level* is a scope that this launch can tell from the others, narrowest first. These are their cubes."""
        self.has_narrow_releases = False
        self.meter = meter
        self._size = 1
        self._last_fence_kept = 0
        self._firsts: list[int] = []
        self._parts: list[Joins | Releases] = []
        self._searches: dict[tuple[Start, ...], _Search] = {}
        self.clocks_kept = 0

    def _append(self, part: Joins | Releases, count: int, size: int) -> Array:
        self.meter.allocate(size)
        self._firsts.append(self._size)
        self._parts.append(part)
        self._size += count
        return np.arange(self._size - count, self._size)

    def add(self, releases: Releases) -> Array:
        fences = releases.fences[0]
        assert fences
        self.has_narrow_releases |= releases.fences[-1] is not fences
        count = len(releases.previous)
        size = releases.writers.bytes + 40 * count + 1024
        if fences.time > self._last_fence_kept:
            size += fences.older.nbytes + sum(each.bytes for each in fences.recent if each.time > self._last_fence_kept)
            self._last_fence_kept = fences.time
        return self._append(releases, count, size)

    def part_of(self, node: int) -> tuple[Joins | Releases, int]:
        """With the number of its first node."""
        place = bisect_right(self._firsts, node) - 1
        return self._parts[place], self._firsts[place]

    def join(self, left: Array, right: Array) -> Array:
        """Equal pairs give one node."""
        joined = np.maximum(left, right)
        are_two = (left != right) & (left != 0) & (right != 0)
        if are_two.any():
            pairs, which = np.unique(left[are_two] << 32 | right[are_two], return_inverse=True)
            nodes = self._append(Joins(pairs >> 32, pairs & LOW_32_BITS), len(pairs), 2 * pairs.nbytes)
            joined[are_two] = nodes[which]
        return joined

    def join_by_team(self, teams: Array, nodes: Array, count: int) -> Array:
        """`nodes` has rows with an entry for each of `teams`. Each comes back with one for each team's number."""
        pairs = ((np.arange(len(nodes))[:, None] * count + teams) << 32 | nodes)[nodes != 0]
        pairs = np.unique(pairs[run_starts(pairs)])
        places = pairs >> 32
        members = pairs & LOW_32_BITS
        while not (starts := run_starts(places)).all():
            positions = np.arange(len(places))
            is_second = (positions - np.maximum.accumulate(positions * starts)) % 2 == 1
            seconds = positions[is_second]
            members[seconds - 1] = self.join(members[seconds - 1], members[seconds])
            places = places[~is_second]
            members = members[~is_second]
        joined = np.zeros(len(nodes) * count, np.int64)
        joined[places] = members
        return joined.reshape(len(nodes), count)

    def covers(self, nodes: Sequence[int], reader: int, accesses: Accesses) -> Array:
        """For each access, whether a thread of the cube `reader` knows of it, by its node at each level."""
        starts = self.starts(nodes, reader)
        if self.clocks_kept > _MOST_CLOCKS_KEPT:
            self._searches.clear()
            self.clocks_kept = 0
        if starts not in self._searches:
            self._searches[starts] = _Search(starts)
            self.clocks_kept += 1
        return self._searches[starts].covers(self, *accesses)

    def starts(self, nodes: Sequence[int], cube: int) -> tuple[Start, ...]:
        """Without those that add nothing to the widest."""
        widest = len(nodes) - 1
        return tuple(
            (node, (level, cube // self.spans[level]))
            for level, node in enumerate(nodes)
            if node and (level == widest or node != nodes[widest] or self.has_narrow_releases)
        )


class _Search:
    """Goes back from the newest nodes, and only as far as it must. The next question takes it on from there."""

    def __init__(self, starts: Sequence[Start]) -> None:
        self._clocks: dict[int, Array] = {}
        """By cluster."""
        self._frontier: list[Start] = []
        self._seen: dict[Start, int] = {}
        """By a join or the start of a chain, and a reach: how far it has been followed."""
        for start in starts:
            self._push(*start)

    def _push(self, node: int, reach: Reach) -> None:
        if node:
            heapq.heappush(self._frontier, (-int(node), reach))

    def covers(self, graph: ReleaseGraph, clusters: Array, columns: Array, times: Array) -> Array:
        covered = np.zeros(len(clusters), bool)
        in_doubt = dict(partition(clusters))
        learnt = [cluster for cluster in in_doubt if cluster in self._clocks]
        while True:
            for cluster in learnt:
                if cluster in in_doubt:
                    at = in_doubt[cluster]
                    covered[at] = times[at] < self._clocks[cluster][columns[at]]
                    if covered[at].all():
                        del in_doubt[cluster]
            if not in_doubt or not self._frontier:
                return covered
            graph.meter.count(0)
            learnt = list(self._visit_next(graph))

    def _visit_next(self, graph: ReleaseGraph) -> Iterator[int]:
        """Gives the clusters of which it has learnt more."""
        negated, reach = heapq.heappop(self._frontier)
        part, first = graph.part_of(-negated)
        place = -negated - first
        start = place if isinstance(part, Joins) else int(part.chain_starts[place])
        unseen = self._seen.get((first + start, reach), start)
        if unseen > place:
            return
        self._seen[first + start, reach] = place + 1
        if isinstance(part, Joins):
            self._push(part.left[place], reach)
            self._push(part.right[place], reach)
        else:
            self._push(part.previous[place], reach)
            yield from self._learn(graph, part, np.arange(unseen, place + 1), reach)

    def _learn(self, graph: ReleaseGraph, releases: Releases, places: Array, reach: Reach) -> Iterator[int]:
        level, domain = reach
        fences = releases.fences[level]
        writers = releases.writers.cubes[releases.bounds[places]] + releases.first_cube
        are_within = writers // graph.spans[level] == domain  # A chain has a node for each cube, in their order.
        places, writers = places[are_within], writers[are_within]
        if fences is None or not len(places):
            return
        for nodes, cube in zip(releases.acquired[:, places].T.tolist(), writers.tolist(), strict=True):
            for start in graph.starts(nodes, cube):
                self._push(*start)
        cubes, known = releases.writers.pooled(slice(releases.bounds[places[0]], releases.bounds[places[-1] + 1]))
        published = np.minimum(known, fences.covered(cubes, known))
        graph.clocks_kept += len(cubes)
        clusters = (cubes + releases.first_cube) // graph.cluster_size
        for cluster, clock in zip(clusters.tolist(), published, strict=True):
            self._clocks[cluster] = np.maximum(self._clocks[cluster], clock) if cluster in self._clocks else clock
            yield cluster
