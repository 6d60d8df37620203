"""Barrier objects in shared memory: phases, arrival counts and transaction bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from app.runtime.results import Finding, FindingKind
from app.simulator.checks.clocks import CHANNELS
from app.simulator.checks.findings import FaultError, who
from app.simulator.checks.shadow import Touch, Use
from app.simulator.machine.copies import Copies, Part
from app.simulator.machine.memory import Memory, Request
from app.simulator.machine.threads import Array, partition

MAX_COUNT = 2**20 - 1
_VALID = 0x5AB4_22A5 << 32
"""What `init` leaves in the object's bytes, above its count. Any later store there invalidates it."""
_WORD = np.dtype(np.uint64)


@dataclass(slots=True, eq=False)
class Mbarrier:
    expected: int
    pending: int
    channel: int
    clock: Array
    released: Array
    """The clock as of the last completed phase."""
    is_valid: bool = True
    phase: int = 0
    expected_bytes: int = 0
    bulk_copies: list[tuple[int, list[Part]]] = field(default_factory=list)
    """Each with its size in bytes."""
    plain_copies: list[Part] = field(default_factory=list)
    unawaited_phases: int = 0
    """Phases completed since a wait last succeeded."""
    most_arrivals: int = 0
    """The most that came between two successful waits. The ISA allows one phase's."""

    @property
    def copied_bytes(self) -> int:
        return sum(size for size, _ in self.bulk_copies)

    @property
    def arrivals_seen(self) -> int:
        return (self.unawaited_phases + 1) * self.expected - self.pending


class Mbarriers:
    """A phase that has copies completes only once a thread waits for it, or arrives for the next one."""

    def __init__(self, memory: Memory, copies: Copies) -> None:
        self.changes = 0
        self.failed_waits: dict[Mbarrier, Touch] = {}
        self._memory = memory
        self._copies = copies
        self._clocks = memory.checker.clocks
        self._barriers: dict[int, Mbarrier] = {}
        self._channels: dict[int, int] = {}

    def init(self, request: Request, addresses: Array, lanes: Array, counts: Array) -> None:
        for key, positions, touch in self._each(request, addresses, lanes):
            count = int(counts[positions[-1]])
            if not 1 <= count <= MAX_COUNT:
                raise FaultError(self._finding("trap", touch, "init", f"needs 1 to {MAX_COUNT} arrivals, not {count}."))
            self._memory.write(touch, Use.WRITE, counts[positions, None].astype(_WORD) | _VALID)
            self._barriers[key] = self._create(touch, count)

    def invalidate(self, request: Request, addresses: Array, lanes: Array) -> None:
        for barrier, _, _ in self.find(request, addresses, lanes, "invalidate"):
            barrier.is_valid = False

    def _create(self, touch: Touch, count: int) -> Mbarrier:
        offset = int(touch.slots[0]) * touch.size % touch.region.stride
        channel = self._channels.setdefault(offset, len(self._channels) % CHANNELS)
        return Mbarrier(count, count, channel, self._clocks.new_clock(), self._clocks.new_clock())

    def _each(self, request: Request, addresses: Array, lanes: Array) -> Iterator[tuple[int, Array, Touch]]:
        for within, touch in self._memory.resolve(request, addresses, lanes):
            if touch.region.owner != "cube":
                raise FaultError(self._finding("out-of-bounds", touch, "use", "is not in shared memory."))
            for key, positions in partition(touch.slots):
                yield key, positions if within is None else within[positions], touch.only(positions)

    def find(
        self, request: Request, addresses: Array, lanes: Array, action: str
    ) -> list[tuple[Mbarrier, Array, Touch]]:
        """Each barrier that the lanes name, with the positions of those that name it."""
        found = []
        for key, positions, touch in self._each(request, addresses, lanes):
            barrier = self._barriers.get(key)
            if barrier and barrier.is_valid and int(touch.view(_WORD)[key, 0]) >> 32 == _VALID >> 32:
                self._memory.checker.read(touch, Use.BARRIER, record=False)
            else:
                problem = "is not initialised. Let one unit initialise it, and sync the cube, before any use."
                self._memory.checker.output.report(self._finding("uninitialised", touch, action, problem))
                barrier = self._create(touch, MAX_COUNT)
                barrier.is_valid = False
            found.append((barrier, positions, touch))
        return found

    def arrive(
        self, barrier: Mbarrier, touch: Touch, counts: Array, sizes: Array, releases: bool, drops: bool
    ) -> Array:
        """Each lane first expects its `sizes` bytes. Gives each one's token."""
        self.changes += 1
        tokens, start = np.empty(len(counts), np.int64), 0
        while start < len(counts):
            self._complete(barrier, touch)
            arrived = np.cumsum(counts[start:], dtype=np.int64)
            fitting = int(np.searchsorted(arrived, barrier.pending, side="right"))
            if not fitting:
                raise self._overrun(barrier, touch.only(np.arange(start, len(counts))), int(arrived[-1]))
            now, arrived = slice(start, start + fitting), arrived[:fitting]
            tokens[now] = (barrier.pending - arrived + counts[now]) << 32 | barrier.phase & 1
            if releases:
                self._clocks.release(touch.lanes[now], barrier.clock)
            barrier.expected_bytes += int(sizes[now].sum())
            barrier.expected -= int(arrived[-1]) * drops
            barrier.pending -= int(arrived[-1])
            if not barrier.expected_bytes and not barrier.plain_copies:
                self._complete(barrier, touch)
            start += fitting
        return tokens

    def expect_bytes(self, barrier: Mbarrier, touch: Touch, size: int) -> None:
        self.changes += 1
        self._complete(barrier, touch)
        barrier.expected_bytes += size

    def track_bulk(self, barrier: Mbarrier, size: int, parts: list[Part]) -> None:
        self.changes += 1
        barrier.bulk_copies.append((size, parts))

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
            if barrier.unawaited_phases > 1:
                self._memory.checker.output.report(self._finding("race", touch, "wait", _too_many(barrier)))
            barrier.unawaited_phases = 0
            if acquires:
                self._clocks.acquire(touch.lanes[over], barrier.released)
        return over

    def _complete(self, barrier: Mbarrier, touch: Touch) -> None:
        """End the phase, if all have arrived and its copies bring the bytes that it expects."""
        if barrier.pending:
            return
        totals = np.cumsum([0, *(size for size, _ in barrier.bulk_copies)]).tolist()
        if barrier.expected_bytes not in totals:
            return
        if totals[-1] != barrier.expected_bytes:
            problem = f"{_wrong_bytes(barrier)} Its phase can end while the rest is pending."
            self._memory.checker.output.report(self._finding("pending-copy", touch, "use", problem))
        count = len(totals) - 1 - totals[::-1].index(barrier.expected_bytes)
        parts = barrier.plain_copies + [part for _, parts in barrier.bulk_copies[:count] for part in parts]
        self._copies.complete(parts, barrier.channel)
        barrier.clock[self._clocks.threads.units + barrier.channel] = self._clocks.timeline.now
        barrier.released = barrier.clock.copy()
        barrier.bulk_copies, barrier.plain_copies, barrier.expected_bytes = barrier.bulk_copies[count:], [], 0
        barrier.pending = barrier.expected
        barrier.phase += 1
        barrier.unawaited_phases += 1
        self.changes += 1

    def _overrun(self, barrier: Mbarrier, touch: Touch, arrivals: int) -> FaultError:
        seen = barrier.expected - barrier.pending + arrivals
        problem = f"expected {barrier.expected} arrivals in this phase, but saw {seen}. Make its count match them."
        return FaultError(self._finding("deadlock", touch, "arrive", problem))

    def stalls(self) -> list[Finding]:
        """Why each wait that is still failing will never succeed."""
        findings = []
        for barrier, touch in sorted(self.failed_waits.items(), key=lambda item: item[0].pending > 0):
            if not barrier.is_valid:
                problem = "never completes, as it is not initialised."
            elif not barrier.pending:
                problem = f"{_wrong_bytes(barrier)} Its phase never ends."
            elif max(barrier.most_arrivals, barrier.arrivals_seen) > barrier.expected:
                problem = _too_many(barrier)
            else:
                seen = barrier.expected - barrier.pending
                problem = f"expected {barrier.expected} arrivals in phase {barrier.phase}, but saw {seen}."
                problem += " Check its count, the arrivals, and the phase that is waited for."
            findings.append(self._finding("deadlock", touch, "wait", problem))
        return findings

    def _finding(self, kind: FindingKind, touch: Touch, action: str, problem: str) -> Finding:
        access = self._clocks.threads.access(action, touch.lanes[0], touch.line)
        name, index = touch.region.name, touch.item(0)
        message = f"At the {action} by {who(access)}, the barrier `{name}`[{index}] {problem}"
        return Finding(kind, message, (access,), name, index, len(touch.lanes))


def _wrong_bytes(barrier: Mbarrier) -> str:
    return (
        f"expected {barrier.expected_bytes} bytes in phase {barrier.phase}, but saw copies of {barrier.copied_bytes}."
    )


def _too_many(barrier: Mbarrier) -> str:
    seen = max(barrier.most_arrivals, barrier.arrivals_seen)
    problem = f"expected {barrier.expected} arrivals before a wait, but saw {seen}."
    return f"{problem} Its phases run ahead of those who wait: raise its count, or add the missing wait."
