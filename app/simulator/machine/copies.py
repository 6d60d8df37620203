"""Async copies between their start and the wait that completes them.

The bytes move at once, but the destination reads as all ones until a wait covers the copy. That is as late as the ISA
allows. In an order whose copies land early, it has them from the start.
"""

from dataclasses import dataclass, field

import numpy as np

from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.memory import Memory
from app.simulator.machine.regions import Part, Request, Touch, Transfer, Use
from app.simulator.numerics.arrays import BYTE, Array, spread


@dataclass(slots=True)
class CommitGroups:
    """Each thread's own queue of copies, in the groups that it has committed."""

    commits: Array
    queue: list[tuple[Transfer, Array]] = field(default_factory=list)
    """Each transfer, with the group that each of its accesses is in."""

    def add(self, transfers: list[Transfer]) -> None:
        self.queue += [(transfer, self.commits[transfer.touch.lanes]) for transfer in transfers]

    def commit(self, lanes: Array) -> None:
        self.commits[lanes] += 1

    def pending(self, lanes: Array, keep: int) -> list[Part]:
        """What these threads have pending outside their latest `keep` groups. With -1, the uncommitted part too."""
        self.queue = [entry for entry in self.queue if entry[0].is_pending.any()]
        limits = np.zeros_like(self.commits)
        limits[lanes] = self.commits[lanes] - keep
        parts = [(t, np.flatnonzero(t.is_pending & (groups < limits[t.touch.lanes]))) for t, groups in self.queue]
        return [part for part in parts if len(part[1])]


class Copies:
    def __init__(self, memory: Memory, meter: Meter) -> None:
        self.plain = CommitGroups(np.zeros(memory.threads.count, np.int32))
        self.bulk = CommitGroups(np.zeros(memory.threads.count, np.int32))
        self.land_early = memory.threads.grid.order.copies_land_early
        self._memory = memory
        self._events = memory.events
        self._meter = meter
        self._in_flight: dict[Transfer, None] = {}

    def read(self, request: Request, addresses: Array, lanes: Array) -> tuple[Array, list[Transfer]]:
        """Start on the source. Gives a row of bytes for each access."""
        rows = np.empty((len(lanes), request.size), BYTE)
        transfers = []
        for positions, touch in self._memory.resolve(request, addresses, lanes) if len(lanes) else ():
            rows[slice(None) if positions is None else positions] = self._memory.read(touch, BYTE)
            if touch.region.storage.is_written:
                transfers.append(self.start(touch))
        return rows, transfers

    def write(self, request: Request, addresses: Array, lanes: Array, rows: Array) -> list[Transfer]:
        transfers = []
        for positions, touch in self._memory.resolve(request, addresses, lanes) if len(lanes) else ():
            self._memory.write(touch, spread(rows, len(lanes)) if positions is None else rows[positions])
            if not self.land_early:
                self._hide(touch)
            transfers.append(self.start(touch))
        return transfers

    @property
    def routes_are_wanted(self) -> bool:
        return self._events.is_heard(Observer.copied)

    def announce_route(
        self, reading: Request, sources: Array, writing: Request, destinations: Array, lanes: Array
    ) -> None:
        """After `write`. Both requests have one size."""
        everything = np.arange(len(lanes))
        for read_at, source in self._memory.resolve(reading, sources, lanes) if len(lanes) else ():
            chosen = everything if read_at is None else read_at
            for at, destination in self._memory.resolve(writing, destinations[chosen], lanes[chosen]):
                self._events.copied(source if at is None else source.only(at), destination)

    def _hide(self, touch: Touch) -> None:
        storage = touch.region.storage
        if storage.landing is None:
            self._meter.allocate(len(storage.data))
            storage.landing = np.zeros(len(storage.data), BYTE)
        storage.copies_landing += len(touch.slots)
        touch.fill(storage.landing, 0xFF)

    def start(self, touch: Touch) -> Transfer:
        """Its bytes have moved."""
        transfer = Transfer(touch, np.ones(len(touch.slots), bool))
        self._in_flight[transfer] = None
        self._events.copy_started(transfer)
        return transfer

    def complete(self, parts: list[Part], barrier: Channel | None = None) -> None:
        for transfer, covered in parts:
            positions = covered[transfer.is_pending[covered]]
            if not len(positions):
                continue
            storage = transfer.touch.region.storage
            if transfer.touch.request.use is Use.PENDING_WRITE and storage.landing is not None:
                storage.copies_landing -= len(positions)
                transfer.touch.only(positions).fill(storage.landing, 0)
            transfer.is_pending[positions] = False
            self._events.copy_completed(transfer, positions, barrier)
            if not transfer.is_pending.any():
                del self._in_flight[transfer]

    def finish_all(self) -> None:
        """The cubes have ended, and their shared memory goes to other cubes."""
        for transfer in list(self._in_flight):
            positions = np.flatnonzero(transfer.is_pending)
            if transfer.touch.region.storage.owner == "grid":
                self.complete([(transfer, positions)])
            else:
                self._events.copy_outlived_cube(transfer, positions)


def whole(transfers: list[Transfer]) -> list[Part]:
    return [(transfer, np.arange(len(transfer.is_pending))) for transfer in transfers]
