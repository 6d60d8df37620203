"""Turns addresses into checked accesses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding, FindingKind
from app.simulator.checks.checker import Checker
from app.simulator.checks.findings import FaultError, who
from app.simulator.checks.shadow import WIDEST_ACCESS, MemoryRegion, Piece, Shadow, Touch, Use
from app.simulator.machine.budget import Meter
from app.simulator.machine.layout import LOCAL, PARAMETERS, REGION_SHIFT, SHARED, VariableLayout, region_base, round_up
from app.simulator.machine.threads import Array, Threads, partition, spread, subset

_LOW_32_BITS = 0xFFFF_FFFF


class Request(NamedTuple):
    """What one instruction asks of memory."""

    space: str
    size: int
    """Of each access, and its alignment: a power of two."""
    line: int
    use: Use


def allocate(size: int, meter: Meter) -> Array:
    meter.allocate(size)
    return np.zeros(round_up(size, WIDEST_ACCESS), np.uint8)


def _bounds(addresses: Array) -> tuple[int, int]:
    if len(addresses) == 1:
        return (addresses.item(),) * 2
    return int(np.minimum.reduce(addresses)), int(np.maximum.reduce(addresses))


class Memory:
    """One batch's view: its own shared and local memory, and the regions of the whole grid."""

    def __init__(
        self,
        threads: Threads,
        layout: VariableLayout,
        regions: Mapping[int, MemoryRegion],
        checker: Checker,
        meter: Meter,
    ) -> None:
        self.threads = threads
        self.checker = checker
        self.changes = 0
        """Rises with every write, so that a stall can be told from progress."""
        self._window_shift = layout.window_shift
        self._regions = dict(regions)
        stride = round_up(layout.local_bytes, WIDEST_ACCESS)
        local = allocate(stride * threads.count, meter)
        self._regions[LOCAL] = MemoryRegion("local memory", 0, layout.local_bytes, local, 1, "thread", stride)
        stride = round_up(layout.shared_bytes, WIDEST_ACCESS)
        shared = allocate(stride * threads.cubes, meter)
        self.shared_shadow = Shadow(len(shared), meter)
        self.owned_bytes = len(local) + len(shared)
        self._windows = {
            number: MemoryRegion(
                w.name, w.address, w.size, shared, w.item_bytes, "cube", stride, w.offset, number=number
            )
            for number, w in enumerate(layout.windows, 1)
        }
        for window in self._windows.values():
            window.shadow = self.shared_shadow

    def load(self, pieces: list[Piece], use: Use, dtype: np.dtype) -> Array:
        """A row of `dtype` for each lane, or one row for all."""
        first = pieces[0][1]
        if len(pieces) == 1:
            return self.read(first, use, dtype, first.is_uniform)
        rows = np.empty((sum(len(touch.slots) for _, touch in pieces), first.size // dtype.itemsize), dtype)
        for positions, touch in pieces:
            rows[positions] = self.read(touch, use, dtype)
        return rows

    def read(self, touch: Touch, use: Use, dtype: np.dtype, is_uniform: bool = False) -> Array:
        pending = self.checker.read(touch, use, record=use is not Use.PENDING_READ)
        rows = touch.view(dtype).take(touch.slots[:1] if is_uniform else touch.slots, axis=0)
        if pending is not None:
            # All ones is a NaN in every float type, so a missing wait spoils the results too.
            rows.view(np.uint8)[0 if is_uniform else pending] = 0xFF
        return rows

    def store(self, pieces: list[Piece], use: Use, rows: Array) -> None:
        for positions, touch in pieces:
            self.write(touch, use, rows if positions is None else subset(rows, positions))

    def write(self, touch: Touch, use: Use, rows: Array) -> None:
        self.changes += 1
        words = np.ascontiguousarray(rows).view(f"u{min(touch.size, 8)}")
        target = touch.view(words.dtype)
        if words.shape[1] == 1:
            words, target = words[:, 0], target[:, 0]
        if touch.region.shadow is None:
            target[touch.slots] = words
            return
        unchanged = target.take(touch.slots, axis=0) == words
        target[touch.slots] = words
        landed = target.take(touch.slots, axis=0) == words
        if words.ndim == 2:
            unchanged, landed = unchanged.all(axis=1), landed.all(axis=1)
        self.checker.write(touch, unchanged, landed, use)

    def resolve(self, request: Request, addresses: Array, lanes: Array) -> list[Piece]:
        """Faults on an access that is out of bounds or misaligned."""
        if request.space == "shared":
            return self._in_space(request, addresses & _LOW_32_BITS, lanes, self._windows, self._window_shift)
        if request.space in ("local", "param"):
            region = self._regions[LOCAL if request.space == "local" else PARAMETERS]
            return [(None, self._touch(request, region, addresses, lanes))]
        return self._in_space(request, addresses, lanes, self._regions, REGION_SHIFT)

    def _in_space(
        self, request: Request, addresses: Array, lanes: Array, regions: Mapping[int, MemoryRegion], shift: int
    ) -> list[Piece]:
        bounds = _bounds(addresses)
        if (number := bounds[0] >> shift) != bounds[1] >> shift:
            return [
                (positions if within is None else positions[within], touch)
                for _, positions in partition(addresses >> shift)
                for within, touch in self._in_space(request, addresses[positions], lanes[positions], regions, shift)
            ]
        if request.space == "generic" and number in (SHARED, LOCAL, PARAMETERS):
            space = "shared" if number == SHARED else "local" if number == LOCAL else "param"
            return self.resolve(request._replace(space=space), addresses - region_base(number), lanes)
        if number not in regions:
            access = self.threads.access(request.use.value, lanes[0], request.line)
            where = "shared array" if request.space == "shared" else "buffer"
            message = f"The {access.action} by {who(access)} is far outside every {where}. Check its index."
            raise FaultError(Finding("out-of-bounds", message, (access,), count=len(lanes)))
        return [(None, self._touch(request, regions[number], addresses, lanes, bounds))]

    def _touch(
        self,
        request: Request,
        region: MemoryRegion,
        addresses: Array,
        lanes: Array,
        bounds: tuple[int, int] | None = None,
    ) -> Touch:
        size, threads = request.size, self.threads
        low, high = bounds or _bounds(addresses)
        if low < region.address or high + size > region.address + region.size:
            raise self._out_of_bounds(request, region, addresses, lanes)
        if (low if low == high else int(np.bitwise_or.reduce(addresses))) & (size - 1):
            problem = f"takes {size} bytes at once, so its address must be a multiple of {size}."
            raise self.fault("misaligned", request, region, addresses, lanes, addresses % size != 0, problem)
        if region.is_constant and request.use in (Use.WRITE, Use.ATOMIC_WRITE, Use.PENDING_WRITE):
            raise self.fault("out-of-bounds", request, region, addresses, lanes, addresses >= 0, "is to a constant.")
        offsets = addresses + (region.offset - region.address)
        if region.owner == "thread":
            offsets = offsets + lanes * region.stride
        elif region.owner == "cube" and threads.cubes > 1:
            offsets = offsets + threads.pick(threads.cube, lanes) * region.stride
        offsets >>= size.bit_length() - 1
        room = low - region.address, region.address + region.size - size - high
        is_uniform = low == high and (region.owner == "grid" or (region.owner == "cube" and threads.cubes == 1))
        return Touch(region, lanes, spread(offsets, len(lanes)), size, request.line, room, is_uniform)

    def _out_of_bounds(self, request: Request, region: MemoryRegion, addresses: Array, lanes: Array) -> FaultError:
        """An access that starts inside, such as two loads that NVVM made one, is at fault from the end on."""
        end, items = region.address + region.size, region.size // region.item_bytes
        outside = (addresses < region.address) | (addresses > end - request.size)
        if region.owner == "thread":
            access = self.threads.access(request.use.value, lanes[np.argmax(outside)], request.line)
            message = f"The {access.action} by {who(access)} is outside its local arrays. Guard the index."
            return FaultError(Finding("out-of-bounds", message, (access,), count=int(np.count_nonzero(outside))))
        culprits = np.where(addresses < region.address, addresses, np.maximum(addresses, end))
        problem = f"is out of bounds: it has {items} item{'s' * (items != 1)}. Guard the index."
        return self.fault("out-of-bounds", request, region, culprits, lanes, outside, problem)

    def require_aligned(self, request: Request, addresses: Array, lanes: Array, alignment: int, what: str) -> None:
        """For a copy or a matrix, whose first address needs more than each of its accesses does."""
        if (wrong := addresses % alignment != 0).any():
            first = int(np.argmax(wrong))
            touch = self.resolve(request._replace(size=1), addresses[first : first + 1], lanes[first : first + 1])[0][1]
            access = self.threads.access(request.use.value, lanes[first], request.line)
            name, index = touch.region.name, touch.item(0)
            message = f"The {access.action} of `{name}`[{index}] by {who(access)} is misaligned: {what} must be"
            message += f" at a multiple of {alignment} bytes, but is {addresses[first] % alignment} past one."
            raise FaultError(Finding("misaligned", message, (access,), name, index))

    def fault(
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
        message = f"The {access.action} of `{region.name}`[{index}] by {who(access)} {problem}"
        count = int(spread(wrong, len(lanes)).sum())
        return FaultError(Finding(kind, message, (access,), region.name, index, count))
