"""Barrier objects in shared memory: phases, arrival counts and transaction bytes."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine.barrier_objects import Mbarrier, about_barrier
from app.simulator.machine.copies import Copies
from app.simulator.machine.faults import FaultError
from app.simulator.machine.memory import Memory
from app.simulator.machine.regions import Part, Request, Touch, Use
from app.simulator.numerics.arrays import Array, partition
from cubekiln.wire.findings import FindingKind

MAX_COUNT = 2**20 - 1
_VALID = 0x5AB4_22A5 << 32
"""What `init` leaves in the object's bytes, above its count. Any later store there invalidates it."""
_WORD = np.dtype(np.uint64)


class Mbarriers:
    """Unless copies land early, a phase that has some ends only once a thread waits for it or arrives for the next."""

    def __init__(self, memory: Memory, copies: Copies) -> None:
        self.changes = 0
        self.failed_waits: dict[Mbarrier, Touch] = {}
        self._memory = memory
        self._events = memory.events
        self._copies = copies
        self._barriers: dict[int, Mbarrier] = {}

    def init(self, request: Request, addresses: Array, lanes: Array, counts: Array) -> None:
        for key, positions, touch in self._each(request, addresses, lanes):
            count = int(counts[positions[-1]])
            if not 1 <= count <= MAX_COUNT:
                raise self._fault("trap", touch, "init", f"needs 1 to {MAX_COUNT} arrivals, not {count}.")
            storing = touch._replace(request=touch.request._replace(use=Use.WRITE, engine="mbarrier.init"))
            self._memory.write(storing, counts[positions, None].astype(_WORD) | _VALID)
            self._barriers[key] = _new_barrier(touch, count)

    def invalidate(self, request: Request, addresses: Array, lanes: Array) -> None:
        for barrier, _, _ in self.find(request, addresses, lanes, "invalidate"):
            barrier.is_valid = False

    def _each(self, request: Request, addresses: Array, lanes: Array) -> Iterator[tuple[int, Array, Touch]]:
        """The lanes of each are of one cube."""
        size = self._memory.threads.grid.cluster_size
        for within, touch in self._memory.resolve(request, addresses, lanes):
            if touch.region.storage.owner != "cube":
                raise self._fault("out-of-bounds", touch, "use", "is not in shared memory.")
            for place, positions in partition(touch.slots * size + self._memory.threads.ranks_of(touch.lanes)):
                yield place // size, positions if within is None else within[positions], touch.only(positions)

    def find(
        self, request: Request, addresses: Array, lanes: Array, action: str
    ) -> list[tuple[Mbarrier, Array, Touch]]:
        """Each barrier that the lanes name, with the positions of those that name it."""
        found = []
        for key, positions, touch in self._each(request, addresses, lanes):
            barrier = self._barriers.get(key)
            if barrier and barrier.is_valid and int(touch.view(_WORD)[key, 0]) >> 32 == _VALID >> 32:
                self._events.read(touch)
            else:
                self._events.barrier_is_invalid(touch, action)
                barrier = _new_barrier(touch, MAX_COUNT)
                barrier.is_valid = False
            found.append((barrier, positions, touch))
        return found

    def arrive(
        self, barrier: Mbarrier, touch: Touch, counts: Array, sizes: Array, releases: bool, drops: bool
    ) -> Array:
        """Each lane first expects its `sizes` bytes. Gives each one's token."""
        self.changes += 1
        tokens = np.empty(len(counts), np.int64)
        start = 0
        while start < len(counts):
            self._complete(barrier, touch)
            arrived = np.cumsum(counts[start:], dtype=np.int64)
            fitting = int(np.searchsorted(arrived, barrier.pending, side="right"))
            if not fitting:
                raise self._overrun(barrier, touch.only(np.arange(start, len(counts))), int(arrived[-1]))
            now = slice(start, start + fitting)
            arrived = arrived[:fitting]
            tokens[now] = (barrier.pending - arrived + counts[now]) << 32 | barrier.phase & 1
            self._events.phase_held(barrier, touch.lanes[now], releases)
            announce = self._events.arrived if releases else self._events.arrived_relaxed
            announce(touch.lanes[now], barrier)
            barrier.expected_bytes += int(sizes[now].sum())
            barrier.expected -= int(arrived[-1]) * drops
            barrier.pending -= int(arrived[-1])
            if self._copies.land_early or not (barrier.expected_bytes or barrier.plain_copies):
                self._complete(barrier, touch)
            start += fitting
        return tokens

    def expect_bytes(self, barrier: Mbarrier, touch: Touch, size: int) -> None:
        self.changes += 1
        self._complete(barrier, touch)
        barrier.expected_bytes += size

    def track_bulk(self, barrier: Mbarrier, touch: Touch, size: int, parts: list[Part]) -> None:
        self.changes += 1
        self._require_beside(barrier, touch, parts)
        self._events.phase_held(barrier, touch.lanes, False)
        barrier.bulk_copies.append((size, parts))
        if self._copies.land_early:
            self._complete(barrier, touch)

    def _require_beside(self, barrier: Mbarrier, touch: Touch, parts: list[Part]) -> None:
        ends = (transfer.touch for transfer, _ in parts if self._memory.threads.grid.cluster_size > 1)
        if any(end.request.use is not Use.PENDING_READ and (end.owners != barrier.cube).any() for end in ends):
            raise self._fault("trap", touch, "copy", "is in another cube than the copy's destination. Map both to one.")

    def track_plain(self, barrier: Mbarrier, touch: Touch, parts: list[Part]) -> None:
        self._complete(barrier, touch)
        barrier.plain_copies += parts

    def test(self, barrier: Mbarrier, touch: Touch, parities: Array, acquires: bool) -> Array:
        """Whether the phase of each lane's parity is over."""
        if (parities == barrier.phase & 1).any():
            self._complete(barrier, touch)
        over: Array = parities != barrier.phase & 1
        if not over.all():
            self.failed_waits[barrier] = touch.only(np.flatnonzero(~over))
        if over.any():
            if barrier.unawaited_phases:
                barrier.most_arrivals = max(barrier.most_arrivals, barrier.arrivals_seen)
            self._events.wait_succeeding(barrier, touch)
            self._events.waited(barrier, touch.only(np.flatnonzero(over)))
            barrier.unawaited_phases = 0
            announce = self._events.passed if acquires else self._events.passed_relaxed
            announce(touch.lanes[over], barrier)
        return over

    def _complete(self, barrier: Mbarrier, touch: Touch) -> None:
        """End the phase, if all have arrived and its copies bring the bytes that it expects."""
        if barrier.pending:
            return
        totals = list(accumulate((size for size, _ in barrier.bulk_copies), initial=0))
        if barrier.expected_bytes not in totals:
            return
        self._events.phase_ending(barrier, touch)
        count = len(totals) - 1 - totals[::-1].index(barrier.expected_bytes)
        bulk_parts = [part for _, parts in barrier.bulk_copies[:count] for part in parts]
        self._copies.complete(barrier.plain_copies + bulk_parts, barrier)
        self._events.all_arrived(barrier)
        barrier.bulk_copies = barrier.bulk_copies[count:]
        barrier.plain_copies = []
        barrier.expected_bytes = 0
        barrier.pending = barrier.expected
        barrier.phase += 1
        barrier.unawaited_phases += 1
        self.changes += 1

    def _overrun(self, barrier: Mbarrier, touch: Touch, arrivals: int) -> FaultError:
        seen = barrier.expected - barrier.pending + arrivals
        problem = f"expected {barrier.expected} arrivals in this phase, but saw {seen}. Make its count match them."
        return self._fault("deadlock", touch, "arrive", problem)

    def stalls(self) -> list[Finding]:
        """Why each wait that is still failing will never succeed."""
        waits = sorted(self.failed_waits.items(), key=lambda item: item[0].pending > 0)
        threads = self._memory.threads
        return [about_barrier("deadlock", threads, touch, "wait", barrier.why_it_stalls) for barrier, touch in waits]

    def _fault(self, kind: FindingKind, touch: Touch, action: str, problem: str) -> FaultError:
        return FaultError(about_barrier(kind, self._memory.threads, touch, action, problem))


def _new_barrier(touch: Touch, count: int) -> Mbarrier:
    cube, offset = divmod(int(touch.slots[0]) * touch.request.size, touch.region.storage.stride)
    return Mbarrier(offset, cube, count, count)
