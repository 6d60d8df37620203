"""Turns addresses into accesses that are in bounds and aligned, and moves their bytes."""

from collections.abc import Mapping

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine import cluster_addresses
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Events
from app.simulator.machine.faults import GUARD_THE_INDEX, FaultError, items, who
from app.simulator.machine.layout import LOCAL, PARAMETERS, REGION_SHIFT, SHARED, VariableLayout, Window, region_base
from app.simulator.machine.regions import MemoryRegion, Piece, Request, Storage, Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import BYTE, LOW_32_BITS, Array, partition, spread, subset
from cubekiln.wire.findings import FindingKind

_SPACES_AMONG_GENERIC = {SHARED: "shared", LOCAL: "local", PARAMETERS: "param"}
_KINDS_OF_ARRAY = {"shared": "shared array", "local": "local array"}
_WRITES = (Use.WRITE, Use.ATOMIC_WRITE, Use.PENDING_WRITE, Use.PENDING_UPDATE)


def _bounds(addresses: Array) -> tuple[int, int]:
    if len(addresses) == 1:
        return (addresses.item(),) * 2
    return int(np.minimum.reduce(addresses)), int(np.maximum.reduce(addresses))


def _regions_in(storage: Storage, windows: list[Window]) -> dict[int, MemoryRegion]:
    return {
        number: MemoryRegion(each.name, each.address, each.size, storage, each.item_bytes, each.offset, number=number)
        for number, each in enumerate(windows, 1)
    }


class Memory:
    """One batch's view: its own shared and local memory, and the regions of the whole grid."""

    def __init__(
        self,
        threads: Threads,
        layout: VariableLayout,
        regions: Mapping[int, MemoryRegion],
        events: Events,
        meter: Meter,
    ) -> None:
        self.threads = threads
        self.events = events
        self.changes = 0
        """Rises with every write, so that a stall can be told from progress."""
        self.shared = Storage(layout.shared_bytes, meter, "cube", threads.cubes)
        self.local = Storage(layout.local_bytes, meter, "thread", threads.count)
        self._regions = regions
        self._has_ranks = layout.cluster_size > 1
        self._window_shifts = layout.window_shifts
        self._windows = {
            "shared": _regions_in(self.shared, layout.windows["shared"]),
            "local": _regions_in(self.local, layout.windows["local"]),
        }

    def load(self, pieces: list[Piece], dtype: np.dtype) -> Array:
        """A row of `dtype` for each lane, or one row for all."""
        first = pieces[0][1]
        if len(pieces) == 1:
            return self.read(first, dtype, first.is_uniform)
        rows = np.empty((sum(len(touch.slots) for _, touch in pieces), first.request.size // dtype.itemsize), dtype)
        for positions, touch in pieces:
            rows[positions] = self.read(touch, dtype)
        return rows

    def read(self, touch: Touch, dtype: np.dtype, is_uniform: bool = False) -> Array:
        self.events.read(touch)
        storage = touch.region.storage
        slots = touch.slots[:1] if is_uniform else touch.slots
        rows = touch.view(dtype).take(slots, axis=0)
        if storage.copies_landing:
            # All ones is a NaN in every float type, so a missing wait spoils the results too.
            bytes_read = rows.view(BYTE)
            bytes_read |= touch.view(BYTE, storage.landing).take(slots, axis=0)
        return rows

    def store(self, pieces: list[Piece], rows: Array) -> None:
        for positions, touch in pieces:
            self.write(touch, rows if positions is None else subset(rows, positions))

    def write(self, touch: Touch, rows: Array) -> None:
        self.changes += 1
        words = np.ascontiguousarray(rows).view(f"u{min(touch.request.size, 8)}")
        self.events.writing(touch, words)
        target = touch.view(words.dtype)
        if words.shape[1] == 1:
            target[:, 0][touch.slots] = words[:, 0]
        else:
            target[touch.slots] = words

    def resolve(self, request: Request, addresses: Array, lanes: Array) -> list[Piece]:
        """Faults on an access that is out of bounds or misaligned."""
        space = request.space
        if space == "shared" and self._has_ranks:
            return self._in_cluster(request, spread(addresses & LOW_32_BITS, len(lanes)), lanes)
        if space in self._windows:
            within = addresses & LOW_32_BITS
            return self._in_space(request, within, lanes, self._windows[space], self._window_shifts[space])
        if space == "param":
            return [(None, self._touch(request, self._regions[PARAMETERS], addresses, lanes, _bounds(addresses)))]
        return self._in_space(request, addresses, lanes, self._regions, REGION_SHIFT)

    def resolve_one(self, request: Request, address: int, lane: int) -> Touch:
        return self.resolve(request, np.array([address]), np.array([lane]))[0][1]

    def own_shared(self, plain: Array, lanes: Array) -> Array:
        """From addresses as the layout gives them to those of each lane's own cube."""
        if not self._has_ranks:
            return plain
        return cluster_addresses.with_rank(cluster_addresses.in_first_cube(plain), self.threads.ranks_of(lanes))

    def _in_cluster(self, request: Request, addresses: Array, lanes: Array) -> list[Piece]:
        plain = cluster_addresses.plain_of(addresses)
        pieces = self._in_space(request, plain, lanes, self._windows["shared"], self._window_shifts["shared"])
        ranks = cluster_addresses.rank_of(addresses)
        distances = ranks - self.threads.ranks_of(lanes)
        if not distances.any():
            return pieces
        wrong = ranks >= self.threads.grid.cluster_size if request.reaches_cluster else distances != 0
        if wrong.any():
            access = self.threads.access(request.use.value, lanes[np.argmax(wrong)], request.line)
            message = f"The {access.action} by {who(access)} has an address in the cube of rank {ranks[wrong][0]}, "
            message += "which its cluster lacks." if request.reaches_cluster else "but can reach only its own cube."
            raise FaultError(Finding("out-of-bounds", message, (access,), count=int(np.count_nonzero(wrong))))
        slots = distances * (self.shared.stride // request.size)
        return [(at, touch._replace(slots=touch.slots + (slots if at is None else slots[at]))) for at, touch in pieces]

    def _in_space(
        self, request: Request, addresses: Array, lanes: Array, regions: Mapping[int, MemoryRegion], shift: int
    ) -> list[Piece]:
        bounds = _bounds(addresses)
        number = bounds[0] >> shift
        if number != bounds[1] >> shift:
            return [
                (positions if within is None else positions[within], touch)
                for _, positions in partition(addresses >> shift)
                for within, touch in self._in_space(request, addresses[positions], lanes[positions], regions, shift)
            ]
        if request.space == "generic" and number in _SPACES_AMONG_GENERIC:
            in_its_space = request._replace(space=_SPACES_AMONG_GENERIC[number])
            return self.resolve(in_its_space, addresses - region_base(number), lanes)
        if number not in regions:
            access = self.threads.access(request.use.value, lanes[0], request.line)
            where = _KINDS_OF_ARRAY.get(request.space, "buffer")
            message = f"The {access.action} by {who(access)} is far outside every {where}. Check its index."
            raise FaultError(Finding("out-of-bounds", message, (access,), count=len(lanes)))
        return [(None, self._touch(request, regions[number], addresses, lanes, bounds))]

    def _touch(
        self, request: Request, region: MemoryRegion, addresses: Array, lanes: Array, bounds: tuple[int, int]
    ) -> Touch:
        size = request.size
        threads = self.threads
        storage = region.storage
        low, high = bounds
        if low < region.address or high + size > region.address + region.size:
            raise self._out_of_bounds(request, region, addresses, lanes)
        if (low if low == high else int(np.bitwise_or.reduce(addresses))) & (size - 1):
            problem = f"takes {size} bytes at once, so its address must be a multiple of {size}."
            raise self._fault("misaligned", request, region, addresses, lanes, addresses % size != 0, problem)
        if not storage.is_written and request.use in _WRITES:
            if region.is_constant:
                problem = "is to a constant."
                raise self._fault("out-of-bounds", request, region, addresses, lanes, addresses >= 0, problem)
            storage.admit_writes()
        offsets = addresses + (region.offset - region.address)
        if storage.owner == "thread":
            offsets = offsets + lanes * storage.stride
        elif storage.owner == "cube" and threads.cubes > 1:
            offsets = offsets + threads.pick(threads.cube, lanes) * storage.stride
        offsets >>= size.bit_length() - 1
        room = low - region.address, region.address + region.size - size - high
        has_one_copy = storage.owner == "grid" or (storage.owner == "cube" and threads.cubes == 1)
        return Touch(region, lanes, spread(offsets, len(lanes)), request, room, low == high and has_one_copy)

    def _out_of_bounds(self, request: Request, region: MemoryRegion, addresses: Array, lanes: Array) -> FaultError:
        """An access that starts inside, such as two loads that NVVM made one, is at fault from the end on."""
        end = region.address + region.size
        outside = (addresses < region.address) | (addresses > end - request.size)
        if not region.name:
            access = self.threads.access(request.use.value, lanes[np.argmax(outside)], request.line)
            message = f"The {access.action} by {who(access)} is outside its local arrays. Guard the index."
            return FaultError(Finding("out-of-bounds", message, (access,), count=int(np.count_nonzero(outside))))
        culprits = np.where(addresses < region.address, addresses, np.maximum(addresses, end))
        problem = f"is out of bounds: it has {items(region.size // region.item_bytes)}. {GUARD_THE_INDEX}"
        return self._fault("out-of-bounds", request, region, culprits, lanes, outside, problem)

    def require_aligned(self, request: Request, addresses: Array, lanes: Array, alignment: int, what: str) -> None:
        """For a copy or a matrix, whose first address needs more than each of its accesses does."""
        wrong = addresses % alignment != 0
        if not wrong.any():
            return
        first = int(np.argmax(wrong))
        touch = self.resolve_one(request._replace(size=1), addresses[first], lanes[first])
        access = self.threads.access(request.use.value, lanes[first], request.line)
        name = touch.region.name
        message = f"The {access.action} of `{name}`[{touch.item(0)}] by {who(access)} is misaligned: {what} must be"
        message += f" at a multiple of {alignment} bytes, but is {addresses[first] % alignment} past one."
        raise FaultError(Finding("misaligned", message, (access,), name, touch.item(0)))

    def _fault(
        self,
        kind: FindingKind,
        request: Request,
        region: MemoryRegion,
        addresses: Array,
        lanes: Array,
        wrong: Array,
        problem: str,
    ) -> FaultError:
        first = int(np.argmax(wrong))
        access = self.threads.access(request.use.value, lanes[first], request.line)
        index = (int(addresses[first]) - region.address) // region.item_bytes
        name = region.name or "local memory"
        message = f"The {access.action} of `{name}`[{index}] by {who(access)} {problem}"
        count = int(spread(wrong, len(lanes)).sum())
        return FaultError(Finding(kind, message, (access,), name, index, count))
