"""Bytes, the arrays that lie in them, and accesses to those."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple

import numpy as np

from app.simulator.machine.budget import Meter
from app.simulator.machine.layout import round_up
from app.simulator.numerics.arrays import Array
from ir.formats.foreign.declarations import TILE_SCRATCH

WIDEST_ACCESS = 32
Owner = Literal["grid", "cube", "thread"]
Engine = Literal["unit", "mbarrier.init", "cp.async", "st.async", "bulk", "tma", "wgmma"]
"""What makes an access."""


class Use(StrEnum):
    READ = "read"
    WRITE = "write"
    ATOMIC_READ = "atomic read"
    ATOMIC_WRITE = "atomic"
    BARRIER = "use"
    """Of a barrier object. It races with the object's `init` as an atomic read would."""
    PENDING_READ = "async read"
    PENDING_WRITE = "async write"
    PENDING_UPDATE = "async reduction"


class MemoryScope(IntEnum):
    """The threads that an atomic or a fence holds for."""

    CUBE = 0
    CLUSTER = 1
    GRID = 2


LOADS = (Use.READ, Use.ATOMIC_READ)
"""Those that bring a value to a register, and change nothing."""


class Request(NamedTuple):
    """What one instruction asks of memory."""

    space: str
    size: int
    """Of each access, and its alignment: a power of two."""
    line: int
    use: Use
    engine: Engine = "unit"
    scope: MemoryScope = MemoryScope.GRID
    """An atomic is atomic only with those within it."""
    is_read_only: bool = False
    """A load through the cache that no write refreshes."""
    is_volatile: bool = False
    reaches_cluster: bool = False
    """Its address may be in another cube's shared memory."""

    @property
    def is_async_proxy(self) -> bool:
        """It takes another path to memory than a unit's own accesses do."""
        return self.engine in ("bulk", "tma", "wgmma")


class Storage:
    """An allocation of the grid, or a batch's shared or local memory with a copy for each owner."""

    def __init__(
        self, size: int, meter: Meter, owner: Owner = "grid", owners: int = 1, is_written: bool = True
    ) -> None:
        self.owner = owner
        self.is_written = is_written
        """When false, the kernel only reads it."""
        self.stride = round_up(size, WIDEST_ACCESS)
        """Between the owners' copies."""
        meter.allocate(self.stride * owners)
        self.data = np.zeros(self.stride * owners, np.uint8)
        self.copies_landing = 0
        self.landing: Array | None = None
        """All ones in the bytes that a copy has yet to fill."""

    @property
    def is_as_given(self) -> bool:
        """Whether it is a buffer that the kernel only reads. Its `data` is then read-only, and may be the request's."""
        return not self.data.flags.writeable

    def admit_writes(self) -> None:
        """A wild index can lead to a buffer that the kernel means only to read."""
        if self.is_as_given:
            self.data = self.data.copy()


@dataclass(slots=True, eq=False)
class MemoryRegion:
    """A buffer, a shared array or the like: bytes that an access must stay within."""

    name: str
    address: int
    size: int
    storage: Storage
    item_bytes: int = 1
    offset: int = 0
    """Of the region in its owner's copy, or in the allocation that it shares."""
    is_constant: bool = False
    number: int = 0
    """Tells apart shared arrays that take turns in the same bytes."""

    @property
    def is_tile_scratch(self) -> bool:
        """Only NVIDIA's headers use it, and they count on more than PTX promises. So the checks leave it alone."""
        return self.name == TILE_SCRATCH

    def part_of(self, table: Array) -> Array:
        """Of a region of the grid: its entries in a table with one for each byte of its storage."""
        return table[self.offset : self.offset + self.size]

    def overlaps(self, other: "MemoryRegion") -> bool:
        """For two of one storage."""
        return self.offset < other.offset + other.size and other.offset < self.offset + self.size


class Touch(NamedTuple):
    """Aligned accesses of one size to one region. A lane may make several."""

    region: MemoryRegion
    lanes: Array
    slots: Array
    """Where each access is in the region's storage, in units of its size."""
    request: Request
    room: tuple[int, int] = (0, 0)
    """How many of the region's bytes are known to lie before, and after, all of them."""
    is_uniform: bool = False
    """All are of the same bytes."""

    @property
    def span(self) -> tuple[int, int]:
        """Bounds on its bytes in the owner's copy."""
        region = self.region
        return region.offset + self.room[0], region.offset + region.size - self.room[1]

    @property
    def owners(self) -> Array:
        """The cube or thread in whose copy of the storage each access is."""
        owners: Array = self.slots * self.request.size // self.region.storage.stride
        return owners

    def moved(self, distance: int, request: Request) -> "Touch | None":
        """The same accesses a multiple of their size further on, if that is known to be within the region."""
        before, after = self.room
        if not -before <= distance <= after:
            return None
        slots = self.slots + distance // request.size if distance else self.slots
        return Touch(self.region, self.lanes, slots, request, (before + distance, after - distance), self.is_uniform)

    def only(self, positions: Array) -> "Touch":
        return Touch(self.region, self.lanes[positions], self.slots[positions], self.request, self.room)

    def item(self, position: int) -> int:
        """The index that the kernel's author would give to one of the accesses."""
        region = self.region
        byte = int(self.slots[position]) * self.request.size % region.storage.stride
        return (byte - region.offset) // region.item_bytes

    def view(self, dtype: np.dtype, table: Array | None = None) -> Array:
        """The storage's data, or a table of its bytes, with a row of `dtype` for each slot."""
        data = self.region.storage.data if table is None else table
        return data.view(dtype).reshape(-1, self.request.size // dtype.itemsize)

    def fill(self, table: Array, byte: int) -> None:
        """Set the accesses' bytes in a table of the storage's."""
        word = np.dtype(f"u{min(self.request.size, 8)}")
        self.view(word, table)[self.slots] = np.full(word.itemsize, byte, np.uint8).view(word)[0]


Piece = tuple[Array | None, Touch]
"""The accesses that an instruction makes to one region, with their positions among its lanes unless it has them all."""


@dataclass(slots=True, eq=False)
class Transfer:
    """One end of the copies that one instruction started."""

    touch: Touch
    is_pending: Array


Part = tuple[Transfer, Array]
"""Some positions of a transfer."""
