"""Which cubes of a launch run, and how cubes, planes and copies take turns.

A cube's *slot* is its place in the order in which they start. The machine and its observers count in slots.
The cubes of a cluster start together, and have neighbouring slots in the order of their ranks.
"""

import math
from typing import Any

import numpy as np

from app.simulator.numerics.arrays import Array

Triple = tuple[int, int, int]
_TURNS = 4
_WAVES = 3


def position(index: Any, extent: Triple) -> tuple[Any, Any, Any]:
    """The x, y and z of a flat index, or of an array of them."""
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


class Order:
    """With the seed 0 everything goes by its number, and all planes keep step. Any other seed is one random order."""

    def __init__(
        self, cube_count: Triple, cluster_dim: Triple, resident: int, seed: int = 0, sample: int | None = None
    ) -> None:
        self._cube_count = cube_count
        self._cluster_dim = cluster_dim
        self.cluster_size = size = math.prod(cluster_dim)
        all_clusters = math.prod(cube_count) // size
        self._clusters = all_clusters if sample is None else min(-(-sample // size), all_clusters)
        self._resident_clusters = max(resident // size, 1)
        self.seed = seed
        self.resident = self._resident_clusters * size
        """How many cubes the chip holds at once."""
        self.cubes = self._clusters * size
        """How many run."""
        self._random = np.random.default_rng(seed)
        self.is_sample = self._clusters < all_clusters
        self._sample = _spread_out(self._clusters, all_clusters) if self.is_sample else None
        self.copies_land_early = seed % 4 in (2, 3)
        self._has_waves = seed % 2 == 0 and seed > 0
        if seed:
            self._shuffled = self._random.permutation(self._resident_clusters)
            self._shuffled_rest = self._random.permutation(self._clusters % self._resident_clusters)

    def cubes_at(self, slots: Array) -> Array:
        """Their flat numbers in the grid."""
        if self.cluster_size == 1:
            return self._clusters_at(slots)
        places, ranks = np.divmod(slots, self.cluster_size)
        width, height, depth = self._cube_count
        across, down, deep = self._cluster_dim
        cluster = position(self._clusters_at(places), (width // across, height // down, depth // deep))
        within = position(ranks, self._cluster_dim)
        x, y, z = (at * size + offset for at, size, offset in zip(cluster, self._cluster_dim, within, strict=True))
        numbers: Array = x + width * (y + height * z)
        return numbers

    def _clusters_at(self, slots: Array) -> Array:
        """A GPU starts them roughly in order, and some scans rely on it. So only those resident together swap."""
        if self.seed:
            places = slots % self._resident_clusters
            is_rest = slots >= self._clusters - len(self._shuffled_rest)
            shuffled = self._shuffled[places]
            shuffled[is_rest] = self._shuffled_rest[places[is_rest]]
            slots = slots - places + shuffled
        return slots if self._sample is None else self._sample[slots]

    def waves(self, cubes: int) -> list[range]:
        """Parts of a batch, each of which starts only when those before it have ended or wait."""
        clusters = cubes // self.cluster_size
        count = min(_WAVES, clusters) if self._has_waves else 1
        edges = [wave * clusters // count * self.cluster_size for wave in range(count + 1)]
        return list(map(range, edges, edges[1:]))

    def draw_turns(self, planes: int) -> Array:
        """Planes with a later turn run only when the others can go no further."""
        return self._random.integers(_TURNS, size=planes)


def _spread_out(count: int, cubes: int) -> Array:
    """One cube from each of `count` equal stretches. A fixed step would keep to the same columns of the grid."""
    edges = np.array([stretch * cubes // count for stretch in range(count + 1)])
    return np.random.default_rng(cubes).integers(edges[:-1], edges[1:])
