"""Tables with an entry for each cell of a storage. A cell starts wide, and splits when a narrower access comes."""

import numpy as np

from app.simulator.machine.budget import Meter
from app.simulator.machine.regions import Storage, Touch
from app.simulator.numerics.arrays import Array


class CellTable:
    def __init__(self, storage: Storage, dtype: type, meter: Meter) -> None:
        self.cell = 0
        """In bytes. It is 0 until the first access."""
        self.entries: Array = np.zeros(0, dtype)
        self._size = len(storage.data)
        self._meter = meter

    def fit(self, touch: Touch) -> int:
        """How many cells each access covers. `entries` may be a new array afterwards."""
        size = touch.request.size
        if not self.cell:
            self._meter.allocate(self._size // size * self.entries.itemsize)
            self.entries = np.zeros(self._size // size, self.entries.dtype)
            self.cell = size
        elif size < self.cell:
            self._meter.allocate(self.entries.nbytes * (self.cell // size - 1))
            self.entries = self.entries.repeat(self.cell // size)
            self.cell = size
        return size // self.cell

    def cells(self, touch: Touch) -> tuple[Array, Array]:
        """The cells that the accesses cover, and the lane at each."""
        width = self.fit(touch)
        if width == 1:
            return touch.slots, touch.lanes
        return (touch.slots[:, None] * width + np.arange(width)).ravel(), touch.lanes.repeat(width)

    def take(self, touch: Touch) -> Array:
        """A row for each access."""
        width = self.fit(touch)
        return self.entries.reshape(-1, width).take(touch.slots, axis=0)

    def take_one(self, touch: Touch) -> Array:
        """The first entry of each access."""
        return self.take(touch)[:, 0]

    def put(self, touch: Touch, values: Array) -> None:
        """One for each access, or one for all."""
        width = self.fit(touch)
        if width == 1:
            self.entries[touch.slots] = values
        else:
            self.entries.reshape(-1, width)[touch.slots] = values[:, None]

    def free(self) -> None:
        self._meter.free(self.entries.nbytes)


class CellTables(dict[Storage, CellTable]):
    """A table for each storage, made when it is first asked for."""

    def __init__(self, dtype: type, meter: Meter) -> None:
        self._dtype = dtype
        self._meter = meter

    def __missing__(self, storage: Storage) -> CellTable:
        table = self[storage] = CellTable(storage, self._dtype, self._meter)
        return table

    def drop_shared(self) -> None:
        """At the end of a batch."""
        for storage in [storage for storage in self if storage.owner != "grid"]:
            self.pop(storage).free()


def accesses_at(cells: Array, count: int, touch: Touch) -> Array:
    """From some positions among the `count` cells of a touch to the positions of their accesses."""
    return cells // (count // len(touch.slots))
