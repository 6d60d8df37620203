"""The threads of the cubes that run together.

A `lanes` array lists some of them by their number in the batch, in rising order.
"""

import math
from dataclasses import dataclass

import numpy as np

from app.runtime.results import Access
from app.simulator.machine.order import Order, Triple, position
from app.simulator.numerics.arrays import Array
from ir.limits import PLANE_DIM

WARP = PLANE_DIM


@dataclass(frozen=True, slots=True)
class Grid:
    cube_count: Triple
    cube_dim: Triple
    cluster_dim: Triple
    order: Order
    sms: int

    @property
    def cluster_size(self) -> int:
        return self.order.cluster_size

    @property
    def units(self) -> int:
        return math.prod(self.cube_dim)

    @property
    def cubes(self) -> int:
        """How many run."""
        return self.order.cubes

    def access(self, action: str, thread: int, line: int) -> Access:
        """`thread` counts through all cubes, by their slots."""
        slot, unit = divmod(int(thread), self.units)
        cube = int(self.order.cubes_at(np.array([slot]))[0])
        return Access(action, position(cube, self.cube_count), position(unit, self.cube_dim), line or None)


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

    @property
    def is_last_batch(self) -> bool:
        return self.first_cube + self.cubes == self.grid.cubes

    @property
    def cubes_finished(self) -> int:
        """In the whole run."""
        return self.first_cube + (int(np.count_nonzero(self.alive_in_cube == 0)) if self.alive else self.cubes)

    def ranks_of(self, lanes: Array) -> Array:
        """Of their cubes, in their clusters. A batch has whole clusters."""
        return self.pick(self.cube, lanes) % self.grid.cluster_size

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
