"""The regions of one native launch, with their marks and shadows."""

from collections.abc import Iterable, Mapping

import numpy as np

from app.runtime.packing import PackedLaunch
from app.runtime.results import ByteRanges
from app.simulator.checks.undefined.memory import longest_ranges
from app.simulator.machine.arguments import grid_regions
from app.simulator.machine.budget import Meter
from app.simulator.machine.layout import FIRST_BUFFER, VariableLayout, Window, round_up
from app.simulator.machine.regions import WIDEST_ACCESS, MemoryRegion, Storage
from app.simulator.native.accesses import ATOMICS, Access, Kind
from app.simulator.native.frames import CACHE_LINE
from app.simulator.native.state import UNWRITTEN, Cube, Region
from app.simulator.native.support import NotSupportedError
from app.simulator.native.tracing.listing import WORD
from app.simulator.numerics.arrays import LOW_32_BITS, Array

_MOST_BYTES = 1 << 31
"""Offsets have 32 bits."""


class Arena:
    """Keeps arrays alive for as long as native code has their addresses."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._arrays: list[Array] = []

    def keep(self, array: Array) -> int:
        self._arrays.append(array)
        return int(array.ctypes.data)

    def zeros(self, size: int) -> tuple[Array, int]:
        """With its address."""
        self.meter.allocate(size)
        padded = np.zeros(size + CACHE_LINE, np.uint8)
        address = self.keep(padded)
        skipped = -address % CACHE_LINE
        return padded[skipped : skipped + size], address + skipped


class _Shadows:
    """Those that one state space needs. A cell is as wide as the narrowest access that could race."""

    def __init__(self, accesses: Iterable[Access], space: str) -> None:
        unwatched = (Kind.PROBE, Kind.READ_ONLY_LOAD)
        watched = [each for each in accesses if each.space in (space, "generic") and each.kind not in unwatched]
        self.cell_shift = min((each.size for each in watched), default=WIDEST_ACCESS).bit_length() - 1
        users = {"writers": (Kind.STORE,), "readers": (Kind.LOAD,), "atomics": ATOMICS}
        self.tables = [name for name, kinds in users.items() if any(each.kind in kinds for each in watched)]

    def bytes_for(self, size: int) -> int:
        return (size >> self.cell_shift) * WORD.itemsize


def _require_addressable(size: int) -> None:
    if size >= _MOST_BYTES:
        raise NotSupportedError("so much memory")


class GridMemory:
    """Its own copy of the launch's buffers."""

    def __init__(
        self,
        layout: VariableLayout,
        launch: PackedLaunch,
        unwritten: Mapping[int, ByteRanges],
        accesses: frozenset[Access],
        arena: Arena,
    ) -> None:
        regions = grid_regions(layout, launch, arena.meter)
        self.buffers = [regions[FIRST_BUFFER + binding] for binding in range(len(launch.buffers))]
        self._marks: dict[Storage, Array] = {}
        for binding, ranges in unwritten.items():
            self._mark(self.buffers[binding], ranges, arena)
        shadows = _Shadows(accesses, "global")
        tables: dict[Storage, dict[str, int]] = {}
        self.table = np.zeros(max(regions) + 1, Region.dtype())
        for number, region in regions.items():
            storage = region.storage
            if storage not in tables:
                tables[storage] = self._tables_of(storage, shadows, arena)
            high, low = region.address >> 32, region.address & LOW_32_BITS
            _require_addressable(low + region.size)
            _fill(self.table[number], high=high, low=low, length=region.size, offset=region.offset, **tables[storage])

    def _mark(self, region: MemoryRegion, ranges: ByteRanges, arena: Arena) -> None:
        if ranges and region.storage not in self._marks:
            self._marks[region.storage] = arena.zeros(len(region.storage.data))[0]
        for start, end in ranges:
            region.part_of(self._marks[region.storage])[start:end] = UNWRITTEN

    def _tables_of(self, storage: Storage, shadows: _Shadows, arena: Arena) -> dict[str, int]:
        size = len(storage.data)
        _require_addressable(size)
        tables = {"data": arena.keep(storage.data), "cell_shift": shadows.cell_shift}
        if storage in self._marks:
            tables["marks"] = arena.keep(self._marks[storage])
        if storage.is_written:
            tables["is_written"] = 1
            tables |= {name: arena.zeros(shadows.bytes_for(size))[1] for name in shadows.tables}
        return tables

    def unwritten_in(self, region: MemoryRegion) -> ByteRanges:
        marks = self._marks.get(region.storage)
        return () if marks is None else longest_ranges(region.part_of(marks))


class SliceMemory:
    """All that a slice's cubes have to themselves, in one piece that the scheduler clears for the next."""

    def __init__(
        self,
        layout: VariableLayout,
        cubes: int,
        lanes: int,
        accesses: frozenset[Access],
        has_readers: bool,
        arena: Arena,
    ) -> None:
        """Without `has_readers`, reads of shared memory are only noted for the whole cube."""
        self.shared_stride = round_up(layout.shared_bytes, WIDEST_ACCESS)
        self.local_stride = round_up(layout.local_bytes, WIDEST_ACCESS)
        shadows = _Shadows(accesses, "shared")
        shared_bytes, local_bytes = cubes * self.shared_stride, lanes * self.local_stride
        sizes = {("cubes", ""): cubes * Cube.size}
        for space, size in (("shared", shared_bytes), ("local", local_bytes)):
            _require_addressable(size)
            sizes[space, "data"] = sizes[space, "marks"] = size
        for name in shadows.tables:
            if name != "readers" or has_readers:
                sizes["shared", name] = shadows.bytes_for(shared_bytes)
        ends = np.cumsum([round_up(size, CACHE_LINE) for size in sizes.values()]).tolist()
        self.size = ends[-1]
        self.address = self.cubes = arena.zeros(self.size)[1]
        places = {key: self.address + start for key, start in zip(sizes, [0, *ends], strict=False)}
        self.tables = {}
        for space, stride in (("shared", self.shared_stride), ("local", self.local_stride)):
            tables = {name: address for (owner, name), address in places.items() if owner == space}
            self.tables[space] = _windows(layout.windows[space], stride, cell_shift=shadows.cell_shift, **tables)
        shared = self.tables["shared"]
        if len(shared) > UNWRITTEN:
            raise NotSupportedError("so many shared arrays")
        shared["tag"] = np.arange(len(shared))  # Bytes count as written only through the same array.


def _windows(windows: list[Window], stride: int, **tables: int) -> Array:
    table = np.zeros(len(windows) + 1, Region.dtype())
    for record, window in zip(table[1:], windows, strict=True):
        if window.offset + window.size > stride:
            raise NotSupportedError("an array that leaves its memory")
        _fill(record, low=window.address, length=window.size, offset=window.offset, is_written=1, **tables)
    return table


def _fill(record: Array, **fields: int) -> None:
    for name, value in fields.items():
        record[name] = value
