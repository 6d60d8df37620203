"""Counts bytes: those of local memory and of copies, and the parts of the buffers that a launch must move at all."""

from collections import Counter, defaultdict

import numpy as np

from app.simulator.counters.costs import SECTOR_BYTES
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Storage, Touch
from app.simulator.numerics.arrays import Array

_COPY_COUNTERS = {"cp.async": "async_copy_bytes", "bulk": "bulk_copy_bytes", "tma": "tma_bytes"}


class Traffic(Observer):
    def __init__(self, meter: Meter) -> None:
        self.counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        """By line."""
        self._meter = meter
        self._sectors: dict[tuple[Storage, bool], Array] = {}
        """Those that were written, and those that were read."""

    def read(self, touch: Touch) -> None:
        self._note(touch, is_write=False)

    def writing(self, touch: Touch, rows: Array) -> None:
        self._note(touch, is_write=True)
        if counter := _COPY_COUNTERS.get(touch.request.engine):
            self._count(counter, touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._note(touch, is_write=False)
        self._note(touch, is_write=True)

    def _count(self, counter: str, touch: Touch) -> None:
        self.counts[touch.request.line][counter] += len(touch.slots) * touch.request.size

    def _note(self, touch: Touch, is_write: bool) -> None:
        storage = touch.region.storage
        if storage.owner == "thread":
            self._count("local_store_bytes" if is_write else "local_load_bytes", touch)
        elif storage.owner == "grid" and not touch.region.is_constant:
            if (storage, is_write) not in self._sectors:
                self._meter.allocate(len(storage.data) // SECTOR_BYTES)
                self._sectors[storage, is_write] = np.zeros(len(storage.data) // SECTOR_BYTES, bool)
            shift = (SECTOR_BYTES // touch.request.size).bit_length() - 1
            self._sectors[storage, is_write][touch.slots >> shift] = True

    def buffer_bytes(self, scale: float) -> int:
        """Scaled up from a sample, but never past a buffer's size."""
        touched = (min(round(np.count_nonzero(each) * scale), len(each)) for each in self._sectors.values())
        return sum(touched) * SECTOR_BYTES
