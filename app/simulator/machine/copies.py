"""Async copies between their start and the wait that completes them.

The bytes move at once, but both ends stay marked as pending, and the destination reads as all ones, until a wait
covers the copy. That is as late as the ISA allows.
"""

from dataclasses import dataclass, field

import numpy as np

from app.simulator.checks.shadow import Touch, Use
from app.simulator.machine.memory import Memory, Request
from app.simulator.machine.threads import Array, spread

_BYTE = np.dtype(np.uint8)


@dataclass(slots=True, eq=False)
class Transfer:
    """One end of the copies that one instruction started."""

    touch: Touch
    use: Use
    is_bulk: bool
    is_pending: Array


Part = tuple[Transfer, Array]
"""Some positions of a transfer."""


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
    def __init__(self, memory: Memory) -> None:
        self.plain = CommitGroups(np.zeros(memory.threads.count, np.int32))
        self.bulk = CommitGroups(np.zeros(memory.threads.count, np.int32))
        self._memory = memory
        self._checker = memory.checker
        self._in_flight: dict[Transfer, None] = {}

    def read(self, request: Request, addresses: Array, lanes: Array, is_bulk: bool) -> tuple[Array, list[Transfer]]:
        """Start on the source. Gives a row of bytes for each access."""
        rows, transfers = np.empty((len(lanes), request.size), _BYTE), []
        for positions, touch in self._memory.resolve(request, addresses, lanes) if len(lanes) else ():
            rows[slice(None) if positions is None else positions] = self._memory.read(touch, request.use, _BYTE)
            if is_bulk:
                self._checker.check_proxy_fence(touch, request.use)
            if touch.region.is_written:
                transfers.append(self._start(touch, request.use, is_bulk))
        return rows, transfers

    def write(self, request: Request, addresses: Array, lanes: Array, rows: Array, is_bulk: bool) -> list[Transfer]:
        transfers = []
        for positions, touch in self._memory.resolve(request, addresses, lanes) if len(lanes) else ():
            if is_bulk:
                self._checker.check_proxy_fence(touch, request.use)
            self._memory.write(touch, request.use, spread(rows, len(lanes)) if positions is None else rows[positions])
            transfers.append(self._start(touch, request.use, is_bulk))
        return transfers

    def _start(self, touch: Touch, use: Use, is_bulk: bool) -> Transfer:
        self._checker.start_copy(touch, use)
        transfer = Transfer(touch, use, is_bulk, np.ones(len(touch.slots), bool))
        self._in_flight[transfer] = None
        return transfer

    def complete(self, parts: list[Part], channel: int | None = None) -> None:
        for transfer, positions in parts:
            if len(positions := positions[transfer.is_pending[positions]]):
                self._checker.finish_copy(transfer.touch.only(positions), transfer.use, channel)
                transfer.is_pending[positions] = False
                if not transfer.is_pending.any():
                    del self._in_flight[transfer]

    def finish_all(self) -> None:
        """The cubes have ended, and their shared memory goes to other cubes. A bulk copy can outlive its cube."""
        findings = self._checker.output.findings
        touched_early = {each.array for each in findings if each.kind == "pending-copy" and len(each.accesses) == 2}
        for transfer in list(self._in_flight):
            touch, positions = transfer.touch, np.flatnonzero(transfer.is_pending)
            if touch.region.owner == "grid":
                self.complete([(transfer, positions)])
            elif transfer.use is Use.PENDING_READ:
                problem = "is still pending when its cube ends. Commit the copy and wait for its group first."
                self._checker.report("pending-copy", touch, transfer.use, positions, problem)
            elif transfer.is_bulk and touch.region.name not in touched_early:
                problem = "is still pending when its cube ends. Wait on its barrier first, or do not start it."
                self._checker.report("pending-copy", touch, transfer.use, positions, problem)


def whole(transfers: list[Transfer]) -> list[Part]:
    return [(transfer, np.arange(len(transfer.is_pending))) for transfer in transfers]
