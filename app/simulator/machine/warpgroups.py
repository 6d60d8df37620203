"""The products that warpgroups have started.

A product reads its tiles and writes its registers at once. For the checks, it goes on reading until a wait covers it.
"""

import numpy as np

from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.copies import CommitGroups, Copies
from app.simulator.machine.events import Events
from app.simulator.machine.layout import VariableLayout, Window
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, partition
from ir.dialects import wgmma

WARPGROUP = wgmma.UNITS


def count_warpgroups(threads: Threads) -> int:
    return threads.cubes * _in_a_cube(threads)


def warpgroups_of(threads: Threads, lanes: Array) -> Array:
    """Their numbers in the batch."""
    numbers: Array = threads.cube[lanes] * _in_a_cube(threads) + threads.unit[lanes] // WARPGROUP
    return numbers


def _in_a_cube(threads: Threads) -> int:
    return -(-threads.units // WARPGROUP)


class Warpgroups:
    def __init__(self, threads: Threads, layout: VariableLayout, copies: Copies, events: Events) -> None:
        self.reads = CommitGroups(np.zeros(threads.count, np.int32))
        self.tiles: dict[str, Array] = {}
        """The values of A and B, from one step of a product to the next."""
        self._threads = threads
        self._layout = layout
        self._copies = copies
        self._events = events
        ranks = range(threads.grid.cluster_size)
        self._channels = [Channel(-1 - number, rank) for rank in ranks for number in range(_in_a_cube(threads))]

    def origins(self, starts: Array) -> Array:
        """What turns offsets into addresses of the shared array in which each tile starts."""
        origins = np.zeros_like(starts)
        for start, positions in partition(starts):
            if window := self._array_at(start):
                origins[positions] = window.address - window.offset
        return origins

    def _array_at(self, offset: int) -> Window | None:
        """Or else the one before it, which the access then overruns. Of two that take turns, a tile is in the first."""
        first_users = {array.name for array in self._layout.manifest.shared_arrays if array.is_asynchronous}
        before = [window for window in self._layout.windows["shared"] if window.offset <= offset]
        return max(
            before,
            key=lambda window: (offset < window.offset + window.size, window.name in first_users, window.offset),
            default=None,
        )

    def wait(self, lanes: Array, keep: int) -> None:
        """Each unit learns that its whole warpgroup has read the tiles, so one may hand them on, as in CUTLASS."""
        threads = self._threads
        for number, positions in partition(warpgroups_of(threads, lanes) % len(self._channels)):
            members = lanes[positions]
            parts = self.reads.pending(members, keep)
            if not parts:
                continue
            channel = self._channels[number]
            self._copies.complete(parts, channel)
            self._events.all_arrived(channel)
            for of_one_cube in members.reshape(-1, WARPGROUP):
                self._events.passed(of_one_cube, channel)
