"""The threads that run an instruction together.

A group reads each register once into a dense array of its own, so no instruction needs a mask, and a value that all its
threads share costs no more than one thread's. Only when a group splits, merges or waits does it write back.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.simulator.machine.batch import CubeBatch
from app.simulator.machine.regions import Touch
from app.simulator.numerics.arrays import Array, run_starts


class Partners(NamedTuple):
    """The threads that have met at different instructions. Each array has an entry for each warp."""

    masks: Array
    offers: Array
    """The bits that each lane gives."""


class Group(dict[int, Array]):
    """Maps a register to its values in these lanes. Steps replace a value; they never change one in place."""

    partners: Partners | None = None
    """Set for the one block that follows such a meeting."""

    def __init__(self, batch: CubeBatch, lanes: Array) -> None:
        self.batch = batch
        self.lanes = batch.threads.all if len(lanes) == batch.threads.count else lanes
        self.unsaved: set[int] = set()
        self.accesses: dict[object, tuple[Array, int, Touch]] = {}
        """Some recent loads and stores: the base's values, the offset from them, and what that came to."""

    def __missing__(self, register: int) -> Array:
        values = self[register] = self.batch.registers.load(register, self.lanes)
        return values

    @property
    def is_everyone(self) -> bool:
        return len(self.lanes) == self.batch.threads.alive

    @cached_property
    def warp(self) -> Array:
        return self.batch.threads.pick(self.batch.threads.warp, self.lanes)

    @cached_property
    def present(self) -> Array:
        """For each lane, the mask of its warp's threads that are in this group."""
        return self.batch.threads.warp_masks(self.lanes).take(self.warp)

    @cached_property
    def plane_starts(self) -> Array:
        """The position of each warp's first lane."""
        return np.flatnonzero(run_starts(self.warp))

    def save(self) -> None:
        is_everyone = self.is_everyone
        for register in self.unsaved:
            self.batch.registers.save(register, self[register], self.lanes, is_everyone)
        self.unsaved.clear()
