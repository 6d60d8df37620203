"""The threads of the cubes that run together.

A `lanes` array lists some of them by their number in the batch, in rising order. An array of values has one entry for
each of those lanes, or just one entry when all share it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.runtime.results import Access

Array = NDArray[Any]
Triple = tuple[int, int, int]
WARP = 32


@dataclass(frozen=True, slots=True)
class Grid:
    cube_count: Triple
    cube_dim: Triple
    cluster_dim: Triple

    @property
    def units(self) -> int:
        return math.prod(self.cube_dim)

    @property
    def cubes(self) -> int:
        return math.prod(self.cube_count)

    def access(self, action: str, thread: int, line: int) -> Access:
        """`thread` counts through the whole grid."""
        cube, unit = divmod(int(thread), self.units)
        return Access(action, position(cube, self.cube_count), position(unit, self.cube_dim), line or None)


def position(index: Any, extent: Triple) -> tuple[Any, Any, Any]:
    """The x, y and z of a flat index, or of an array of them."""
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


class Threads:
    def __init__(self, grid: Grid, first_cube: int, cubes: int) -> None:
        self.grid = grid
        self.units = grid.units
        self.first_cube = first_cube
        self.cubes = cubes
        self.first = first_cube * self.units
        self.count = cubes * self.units
        self.warps_per_cube = math.ceil(self.units / WARP)
        self.warps = cubes * self.warps_per_cube
        self.all = np.arange(self.count)
        self.cube = np.repeat(np.arange(cubes), self.units)
        self.unit = np.tile(np.arange(self.units), cubes)
        self.lane = self.unit & (WARP - 1)
        self.warp = self.cube * self.warps_per_cube + (self.unit >> 5)
        self.lane_bit = np.uint32(1) << self.lane.astype(np.uint32)
        self.alive = self.count
        self.alive_in_cube = np.full(cubes, self.units)
        self.alive_in_warp = self.warp_masks(self.all)

    def pick(self, table: Array, lanes: Array) -> Array:
        """The lanes' entries of a table by thread. The result may be the table itself."""
        return table if lanes is self.all else table.take(lanes)

    def warp_masks(self, lanes: Array) -> Array:
        """For each warp of the batch, a bit for each of its threads that is among `lanes`."""
        return np.bincount(self.pick(self.warp, lanes), self.pick(self.lane_bit, lanes), self.warps).astype(np.uint32)

    def retire(self, lanes: Array) -> None:
        self.alive -= len(lanes)
        if self.alive:
            self.alive_in_cube -= np.bincount(self.cube[lanes], minlength=self.cubes)
            self.alive_in_warp &= ~self.warp_masks(lanes)

    def access(self, action: str, lane: int, line: int) -> Access:
        return self.grid.access(action, self.first + lane, line)


def spread(values: Array, count: int) -> Array:
    """One entry for each lane."""
    return values if len(values) == count else values.repeat(count, axis=0)


def subset(values: Array, chosen: Array) -> Array:
    """The chosen lanes' values; a shared value stays shared."""
    return values if len(values) == 1 else values[chosen]


def partition(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, with the positions at which it occurs."""
    if len(keys) and (keys == keys[0]).all():
        yield int(keys[0]), np.arange(len(keys))
    elif len(keys):
        order = np.argsort(keys, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[positions[0]]), positions
