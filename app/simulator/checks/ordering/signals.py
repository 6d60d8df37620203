"""What a cube learns from flags that have no fences. They order no memory, but they do tell how far a unit has come."""

import numpy as np

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryRegion, Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array


class Signals(Observer):
    """It goes by whole arrays and cubes, which can only hide a race."""

    def __init__(self, ordering: Ordering, flags: set[int]) -> None:
        """`flags` has the lines of the atomics whose values may hold a unit back."""
        self._ordering = ordering
        self._flags = flags
        self._is_listening = False
        self._sent: dict[MemoryRegion, Array] = {}
        """A clock for each cube."""
        self._heard: Array | None = None

    def batch_started(self, threads: Threads) -> None:
        self._sent.clear()
        self._heard = None

    def listen(self) -> None:
        """Most kernels never ask, so nothing is kept before this."""
        self._is_listening = True

    def known_to(self, lanes: Array, cube: int | None = None) -> Array:
        """What has run before these threads of one cube, by barriers or by flags: the block of `cube`, or their own."""
        clocks = self._ordering.clocks
        own = int(clocks.threads.cube[lanes[0]])
        known = clocks.known_to(lanes)
        if self._heard is not None:
            known = np.maximum(known, self._heard[own])
        return clocks.block_of(known, own if cube is None else cube)

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.request.use is Use.ATOMIC_WRITE:
            self._send(touch)

    def read(self, touch: Touch) -> None:
        if touch.request.use is Use.ATOMIC_READ:
            self._hear(touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._send(touch)
        self._hear(touch)

    def _send(self, touch: Touch) -> None:
        if not self._is_listening:
            return
        clocks = self._ordering.clocks
        if touch.region not in self._sent:
            self._sent[touch.region] = np.zeros((clocks.threads.cubes, clocks.width), np.int32)
        sent = self._sent[touch.region]
        cubes, known = clocks.snapshot(touch.lanes).pooled()
        sent[cubes] = np.maximum(sent[cubes], known)

    def _hear(self, touch: Touch) -> None:
        sent = self._sent.get(touch.region)
        if sent is None or touch.request.line not in self._flags:
            return
        if self._heard is None:
            self._heard = np.zeros_like(sent)
        cubes = np.unique(self._ordering.clocks.threads.cube[touch.lanes])
        self._heard[cubes] = np.maximum(self._heard[cubes], sent[cubes])
