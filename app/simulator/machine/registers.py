"""Registers, and the threads that run an instruction together.

A group reads each register once into a dense array of its own, so no instruction needs a mask, and a value that all its
threads share costs no more than one thread's. Only when a group splits, merges or waits does it write back.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from app.simulator.checks.shadow import Touch
from app.simulator.machine.threads import Array

if TYPE_CHECKING:
    from app.simulator.machine.batch import CubeBatch


class RegisterFile:
    def __init__(self, count: int, initial: Callable[[int], Array]) -> None:
        self._count = count
        self._initial = initial
        self._values: dict[int, Array] = {}
        self._private: set[int] = set()
        """Registers whose array nothing else refers to, and which may therefore change in place."""

    def load(self, register: int, lanes: Array) -> Array:
        values = self._values.get(register)
        if values is None:
            values = self._values[register] = self._initial(register)
        if len(values) == 1 or len(lanes) == self._count:
            self._private.discard(register)
            return values
        return values.take(lanes)

    def save(self, register: int, values: Array, lanes: Array, is_everyone: bool) -> None:
        old = self._values.get(register)
        if len(values) == self._count or (len(values) == 1 and (is_everyone or old is None)):
            self._values[register] = values
            self._private.discard(register)
            return
        if old is None:
            old = np.zeros(self._count, values.dtype)
        elif len(old) == len(values) == 1 and old.tobytes() == values.tobytes():
            return
        elif register not in self._private:
            old = old.repeat(self._count // len(old))
        old[lanes] = values.view(old.dtype)
        self._values[register] = old
        self._private.add(register)


class Group(dict[int, Array]):
    """Maps a register to its values in these lanes. Steps replace a value; they never change one in place."""

    def __init__(self, batch: "CubeBatch", lanes: Array) -> None:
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

    def save(self) -> None:
        is_everyone = self.is_everyone
        for register in self.unsaved:
            self.batch.registers.save(register, self[register], self.lanes, is_everyone)
        self.unsaved.clear()
