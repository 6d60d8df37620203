"""`bar.sync` and its relatives: the barriers that hardware gives each cube."""

from dataclasses import dataclass, field

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine.events import Events
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.threads import WARP, Threads
from app.simulator.numerics.arrays import Array, partition


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """One barrier instruction."""

    line: int
    is_aligned: bool
    """All threads of a warp must use this same instruction."""


@dataclass(slots=True, eq=False)
class _CountedBarrier:
    arrived: int = 0
    waiters: list[Array] = field(default_factory=list)


class CubeBarriers:
    """As on a GPU, a thread that has exited counts as arrived, and different warps may use different instructions."""

    def __init__(self, threads: Threads, events: Events) -> None:
        self.threads = threads
        self.changes = 0
        self.waiting_count = 0
        self.is_waiting = np.zeros(threads.count, bool)
        self.votes = np.zeros(threads.count, bool)
        self.tallies = np.zeros((2, threads.cubes), np.uint32)
        """For `bar.red`: how many threads voted true at each cube's last barrier, and how many voted."""
        self.parked_at = np.full(threads.cubes, -1)
        """The rank of a block at which some of the cube's threads wait for all the others."""
        self._events = events
        self._arrived = np.zeros(threads.cubes, np.int64)
        self._names = np.zeros(threads.count, np.int64)
        self._sites: list[Site] = []
        self._site_of_warp = np.full(threads.warps, -1)
        self._bypass_line = np.full(threads.count, -1)
        self._counted: dict[tuple[int, int], _CountedBarrier] = {}

    def arrive(self, lanes: Array, names: Array, site: Site, votes: Array | None) -> None:
        """At a barrier for the whole cube."""
        threads = self.threads
        if len(lanes) == threads.alive and len(names) == 1 and votes is None:
            self.changes += 1
            self._events.cubes_synced(np.arange(threads.cubes), True)
            return
        if site not in self._sites:
            self._sites.append(site)
        number, warps = self._sites.index(site), threads.warp[lanes]
        elsewhere = (self._site_of_warp[warps] >= 0) & (self._site_of_warp[warps] != number)
        if site.is_aligned and elsewhere.any():
            lane = lanes[elsewhere][0]
            problem = "is at one cube barrier while {}, of the same plane, is at another"
            raise self._divergence(lane, "wait", site.line, threads.warp == threads.warp[lane], problem)
        self._site_of_warp[warps] = number
        self.is_waiting[lanes], self._names[lanes] = True, names
        self.votes[lanes] = False if votes is None else votes
        self.waiting_count += len(lanes)
        self._arrived += np.bincount(threads.cube[lanes], minlength=threads.cubes)
        self._release_complete_cubes()

    def arrive_counted(self, lanes: Array, names: Array, counts: Array, waits: bool) -> None:
        """Whole warps, at a barrier for `counts` threads."""
        for _, positions in partition(self.threads.warp[lanes]):
            members, key = lanes[positions], (int(self.threads.cube[lanes[positions[0]]]), int(names[positions[0]]))
            barrier = self._counted.setdefault(key, _CountedBarrier())
            self._events.arrived(members, barrier)
            self.changes += 1
            barrier.arrived += WARP
            if waits:
                barrier.waiters.append(members)
                self.is_waiting[members] = True
                self.waiting_count += len(members)
            if barrier.arrived >= counts[positions[0]]:
                self._events.all_arrived(barrier)
                for waiters in self._counted.pop(key).waiters:
                    self._events.passed(waiters, barrier)
                    self.is_waiting[waiters] = False
                    self.waiting_count -= len(waiters)

    def note_parked(self, lanes: Array, rank: int) -> None:
        self.parked_at[self.threads.cube[lanes]] = rank

    def note_bypass(self, lanes: Array, line: int) -> None:
        self._bypass_line[lanes[self._bypass_line[lanes] < 0]] = line

    def retire(self, lanes: Array) -> None:
        if not self.waiting_count:
            return
        if len(bypassers := lanes[self._bypass_line[lanes] >= 0]):
            lane, cube = bypassers[0], self.threads.cube
            problem = "skipped the cube barrier at which {} waits, and went on to the code after it"
            raise self._divergence(lane, "skip", self._bypass_line[lane], cube == cube[lane], problem)
        self._release_complete_cubes()

    def _release_complete_cubes(self) -> None:
        threads = self.threads
        cubes = np.flatnonzero((self._arrived == threads.alive_in_cube) & (self._arrived > 0))
        if not len(cubes):
            return
        waiting = self.is_waiting.reshape(threads.cubes, -1)
        names = self._names.reshape(threads.cubes, -1)[cubes]
        highest = np.where(waiting[cubes], names, 0).max(axis=1, keepdims=True)
        cubes = cubes[((names == highest) | ~waiting[cubes]).all(axis=1)]
        if not len(cubes):
            return
        self.changes += 1
        self._events.cubes_synced(cubes, self._arrived[cubes].sum() == threads.alive)
        if len(self._sites) > 1:
            self._announce_sites(cubes)
        self.tallies[0, cubes] = (self.votes.reshape(threads.cubes, -1)[cubes] & waiting[cubes]).sum(axis=1)
        self.tallies[1, cubes] = self._arrived[cubes]
        self.waiting_count -= int(self._arrived[cubes].sum())
        waiting[cubes], self._arrived[cubes], self.parked_at[cubes] = False, 0, -1
        self._site_of_warp.reshape(threads.cubes, -1)[cubes] = -1
        self._bypass_line.reshape(threads.cubes, -1)[cubes] = -1

    def _announce_sites(self, cubes: Array) -> None:
        threads = self.threads
        lanes = np.flatnonzero(self.is_waiting & np.isin(threads.cube, cubes))
        lines = np.array([site.line for site in self._sites])
        self._events.planes_met(lanes, lines[self._site_of_warp[threads.warp[lanes]]])

    def _divergence(self, lane: int, action: str, line: int, among: Array, problem: str) -> FaultError:
        threads, waiter = self.threads, int(np.argmax(among & self.is_waiting))
        waits = threads.access("wait", waiter, self._sites[self._site_of_warp[threads.warp[waiter]]].line)
        strays = threads.access(action, lane, int(line))
        message = f"The units diverge: {who(strays)} {problem.format(who(waits))}. Move the barrier out of the branch."
        return FaultError(Finding("divergent-barrier", message, (waits, strays)))
