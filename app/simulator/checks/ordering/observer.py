"""Keeps happens-before up to date. It comes first among the observers, and the other checks ask it."""

from collections.abc import Hashable

import numpy as np

from app.simulator.checks.cells import CellTables
from app.simulator.checks.ordering.clocks import CHANNELS, Clocks
from app.simulator.checks.ordering.cluster_phases import ClusterPhases
from app.simulator.checks.ordering.hand_offs import HandOffs
from app.simulator.checks.ordering.records import Timeline
from app.simulator.checks.ordering.release_graph import ReleaseGraph
from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryScope, Touch, Transfer, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array


class Ordering(Observer):
    clocks: Clocks
    hand_offs: HandOffs
    phases: ClusterPhases

    def __init__(self, meter: Meter, cluster_size: int, tickets: set[int]) -> None:
        """`tickets` has the lines of the atomics whose readers are let off with a warning if they make no fence."""
        self.timeline = Timeline()
        self.graph = ReleaseGraph(meter, cluster_size)
        self.tickets = tickets
        self._channels: dict[int, int] = {}
        self._stamped: Touch | None = None
        self._stamp = 0
        self._brought: dict[Hashable, Array] = {}
        self._released: dict[Hashable, Array] = {}
        """A meeting's clock as of its last completed phase."""
        self._unfenced: dict[Hashable, Array] = {}
        """The threads that have passed a meeting by a relaxed wait, and made no fence since."""

    def batch_started(self, threads: Threads) -> None:
        self.clocks = Clocks(threads, self.timeline)
        self.hand_offs = HandOffs(self.clocks, self.graph, bool(self.tickets))
        self.phases = ClusterPhases(self.clocks)
        self._unfenced.clear()
        self._brought.clear()
        self._released.clear()

    def time_of(self, touch: Touch) -> int:
        """Of the access that is being announced, which is the same for every check."""
        if touch is not self._stamped:
            self._stamped = touch
            self._stamp = self.timeline.tick(touch.request.line)
        return self._stamp

    def time_of_completion(self, transfer: Transfer, barrier: Channel | None) -> int:
        """A copy counts as an access of the moment at which it completes."""
        return self.timeline.tick(transfer.touch.request.line, self.channel_of(barrier) if barrier else 0)

    def channel_of(self, barrier: Channel) -> int:
        rank = barrier.cube % self.clocks.cluster_size
        return rank * CHANNELS + self._channels.setdefault(barrier.offset, len(self._channels) % CHANNELS)

    def unordered(self, records: Array, lanes: Array) -> Array:
        """The positions at which a record is of an access that the lane is not ordered after."""
        at = self.clocks.unordered(records, lanes)
        return at[~self.hand_offs.known(records[at], lanes[at])] if len(at) else at

    def cubes_synced(self, cubes: Array, is_everyone: bool) -> None:
        self.clocks.sync_cubes(cubes)
        self.hand_offs.share_in_cubes(cubes)

    def planes_synced(self, lanes: Array) -> None:
        self.clocks.sync_warps(lanes)
        self.hand_offs.share_within(self.clocks.threads.warp, lanes)

    def lanes_synced(self, lanes: Array) -> None:
        self.clocks.sync_lanes(lanes)
        self.hand_offs.share_within(self.clocks.threads.cube, lanes)

    def _clock_of(self, meeting: Hashable) -> Array:
        if meeting not in self._brought:
            self._brought[meeting] = self.clocks.new_clock()
        return self._brought[meeting]

    def arrived(self, lanes: Array, meeting: Hashable) -> None:
        self.clocks.release(lanes, self._clock_of(meeting))
        self.hand_offs.bring(lanes, meeting)

    def arrived_relaxed(self, lanes: Array, meeting: Hashable) -> None:
        if self.hand_offs.has_fenced:
            clock = self._clock_of(meeting)
            np.maximum(clock, self.hand_offs.fenced_by(lanes), out=clock)
            self.hand_offs.bring(lanes, meeting)

    def all_arrived(self, meeting: Hashable) -> None:
        clock = self._clock_of(meeting)
        if isinstance(meeting, Channel):
            clock[self.clocks.column_of_channel(self.channel_of(meeting))] = self.timeline.now
        self._released[meeting] = clock.copy()
        self.hand_offs.close(meeting)

    def passed(self, lanes: Array, meeting: Hashable) -> None:
        if meeting in self._released:
            self.clocks.acquire(lanes, self._released[meeting])
            self.hand_offs.take(lanes, meeting)

    def passed_relaxed(self, lanes: Array, meeting: Hashable) -> None:
        self._unfenced[meeting] = np.union1d(self._unfenced.get(meeting, lanes), lanes)

    def fenced(self, lanes: Array, scope: MemoryScope, releases: bool, acquires: bool) -> None:
        for meeting in list(self._unfenced) if acquires else ():
            waiters = self._unfenced.pop(meeting)
            are_fencing = np.isin(waiters, lanes)
            self.passed(waiters[are_fencing], meeting)
            if not are_fencing.all():
                self._unfenced[meeting] = waiters[~are_fencing]

    def cluster_arriving(self, lanes: Array, releases: bool) -> None:
        self.phases.arrivals[lanes] += 1

    def cluster_opened(self, cluster: int) -> None:
        self.phases.open(cluster)

    def cluster_passed(self, cube: int) -> None:
        self.phases.wait(cube)

    def inits_fenced(self, lanes: Array) -> None:
        self.phases.fence_inits(lanes)


class Atomics(Observer):
    """Tells the ordering of fences, and of what each atomic holds. It is needed only in a kernel that has fences.

    It comes last among the observers, since an access is not ordered by what it goes on to read.
    """

    def __init__(self, ordering: Ordering, meter: Meter) -> None:
        self._ordering = ordering
        self._nodes = CellTables(np.int64, meter)

    def batch_ended(self) -> None:
        self._nodes.drop_shared()

    def fenced(self, lanes: Array, scope: MemoryScope, releases: bool, acquires: bool) -> None:
        self._ordering.hand_offs.fence(lanes, scope, releases, acquires)

    def read(self, touch: Touch) -> None:
        if touch.request.use is Use.ATOMIC_READ and touch.region.storage in self._nodes:
            self._ordering.hand_offs.observe(touch, self._nodes[touch.region.storage].take_one(touch))

    def writing(self, touch: Touch, rows: Array) -> None:
        storage = touch.region.storage
        hand_offs = self._ordering.hand_offs
        if touch.request.use is Use.ATOMIC_WRITE and hand_offs.has_fenced and storage.owner != "thread":
            hand_offs.publish(touch, self._nodes[storage], continues=False)
        elif storage in self._nodes:
            self._nodes[storage].put(touch, np.zeros(1, np.int64))

    def updating(self, touch: Touch, operation: str) -> None:
        storage = touch.region.storage
        hand_offs = self._ordering.hand_offs
        if storage.owner != "thread" and (hand_offs.has_fenced or storage in self._nodes):
            nodes = hand_offs.publish(touch, self._nodes[storage], continues=True)
            hand_offs.observe(touch, nodes, touch.request.line in self._ordering.tickets)
