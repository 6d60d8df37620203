"""Which cubes of a launch run, and how cubes, planes and copies take turns.

A cube's *slot* is its place in the order in which they start. The machine and its observers count in slots.
"""

import numpy as np

from app.simulator.numerics.arrays import Array

_TURNS = 4
_WAVES = 3


class Order:
    """With the seed 0 everything goes by its number, and all planes keep step. Any other seed is one random order."""

    def __init__(self, cubes: int, resident: int, seed: int = 0, sample: int | None = None) -> None:
        self.seed = seed
        self.resident = resident
        """How many cubes the chip holds at once."""
        self.cubes = cubes if sample is None else min(sample, cubes)
        """How many run."""
        self._random = np.random.default_rng(seed)
        self.is_sample = self.cubes < cubes
        self._sample = _spread_out(self.cubes, cubes) if self.is_sample else None
        self.copies_land_early = seed % 4 in (2, 3)
        self._has_waves = seed % 2 == 0 and seed > 0
        if seed:
            self._shuffled = self._random.permutation(resident)
            self._shuffled_rest = self._random.permutation(self.cubes % resident)

    def cubes_at(self, slots: Array) -> Array:
        """A GPU starts cubes roughly in order, and some scans rely on it. So only those resident together swap."""
        if self.seed:
            places = slots % self.resident
            is_rest = slots >= self.cubes - len(self._shuffled_rest)
            shuffled = self._shuffled[places]
            shuffled[is_rest] = self._shuffled_rest[places[is_rest]]
            slots = slots - places + shuffled
        return slots if self._sample is None else self._sample[slots]

    def waves(self, cubes: int) -> list[range]:
        """Parts of a batch, each of which starts only when those before it have ended or wait."""
        count = min(_WAVES, cubes) if self._has_waves else 1
        return [range(wave * cubes // count, (wave + 1) * cubes // count) for wave in range(count)]

    def draw_turns(self, planes: int) -> Array:
        """Planes with a later turn run only when the others can go no further."""
        return self._random.integers(_TURNS, size=planes)


def _spread_out(count: int, cubes: int) -> Array:
    """One cube from each of `count` equal stretches. A fixed step would keep to the same columns of the grid."""
    edges = np.array([stretch * cubes // count for stretch in range(count + 1)])
    return np.random.default_rng(cubes).integers(edges[:-1], edges[1:])
