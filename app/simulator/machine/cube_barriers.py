"""`bar.sync` and its relatives: the barriers that hardware gives each cube."""

from dataclasses import dataclass

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine.counted_barriers import BARRIERS, Arrival, CountedBarrier, Mode, require_in_range
from app.simulator.machine.events import Events
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, partition, spread, subset


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """One barrier instruction."""

    line: int
    mode: Mode
    is_aligned: bool
    """All threads of a warp must use this same instruction."""


class CubeBarriers:
    """As on a GPU, a thread that has exited counts as arrived, and different warps may use different instructions."""

    def __init__(self, threads: Threads, events: Events) -> None:
        self.threads = threads
        self.changes = 0
        self.waiting_count = 0
        self.is_waiting = np.zeros(threads.count, bool)
        self.votes = np.zeros(threads.count, bool)
        self.tallies = np.zeros((2, threads.count), np.uint32)
        """For `bar.red`: how many threads voted true at each thread's last barrier, and how many voted."""
        self.parked_at = np.full(threads.cubes, -1)
        """The rank of a block at which some of the cube's threads wait for all the others."""
        self._events = events
        self._arrived = np.zeros(threads.cubes, np.int64)
        self._names = np.zeros(threads.count, np.int64)
        self._sites: list[Site] = []
        self._site_of_warp = np.full(threads.warps, -1)
        self._bypass_line = np.full(threads.count, -1)
        self._counted: dict[tuple[int, int], CountedBarrier] = {}
        """Those in use, by cube and number."""
        self._has_had_count = np.zeros(BARRIERS, bool)

    def arrive(self, lanes: Array, names: Array, site: Site, votes: Array | None) -> None:
        """At a barrier for the whole cube."""
        threads = self.threads
        if names.any():
            require_in_range(lanes, names, np.zeros(1, np.int64), site.mode, site.line, threads)
        if votes is not None:
            self.votes[lanes] = votes
        if self._has_had_count[names].any():
            rest = self._join_counted(lanes, spread(names, len(lanes)), site)
            lanes, names = lanes[rest], subset(names, rest)
            if not len(lanes):
                return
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
        self.waiting_count += len(lanes)
        self._arrived += np.bincount(threads.cube[lanes], minlength=threads.cubes)
        self._release_complete_cubes()

    def arrive_counted(self, lanes: Array, names: Array, counts: Array, site: Site, votes: Array | None) -> None:
        """Whole warps, at a barrier for `counts` threads."""
        threads = self.threads
        require_in_range(lanes, names, counts, site.mode, site.line, threads)
        if votes is not None:
            self.votes[lanes] = votes
        self._has_had_count[names] = True
        for _, at in partition(threads.warp[lanes]):
            arrival = Arrival(lanes[at], int(names[at[0]]), int(counts[at[0]]), site.mode, site.line)
            key = int(threads.cube[lanes[at[0]]]), arrival.number
            for each in (*self._withdraw_uncounted(*key), arrival):
                self._count(key, each)
            self._open_if_complete(key)

    def _join_counted(self, lanes: Array, names: Array, site: Site) -> Array:
        """Threads that give no count join a barrier for which another plane gave one. Says which found none."""
        rest = np.ones(len(lanes), bool)
        for _, at in partition(self.threads.warp[lanes]):
            arrival = Arrival(lanes[at], int(names[at[0]]), 0, site.mode, site.line)
            key = int(self.threads.cube[lanes[at[0]]]), arrival.number
            if key in self._counted:
                rest[at] = False
                self._count(key, arrival)
                self._open_if_complete(key)
            else:
                self._events.plane_arriving(arrival, None)
        return rest

    def _withdraw_uncounted(self, cube: int, number: int) -> list[Arrival]:
        """The arrivals of those that already wait there with no count."""
        if not self._arrived[cube]:
            return []
        threads = self.threads
        lanes = threads.all.reshape(threads.cubes, -1)[cube]
        is_uncounted = self.is_waiting[lanes] & (self._site_of_warp[threads.warp[lanes]] >= 0)
        lanes = lanes[is_uncounted & (self._names[lanes] == number)]
        arrivals = []
        for warp, at in partition(threads.warp[lanes]):
            site = self._sites[self._site_of_warp[warp]]
            arrivals.append(Arrival(lanes[at], number, 0, site.mode, site.line))
            self._site_of_warp[warp] = -1
        if arrivals:
            self._arrived[cube] -= len(lanes)
            self.waiting_count -= len(lanes)
            self.parked_at[cube] = -1
            self._bypass_line.reshape(threads.cubes, -1)[cube] = -1
        return arrivals

    def _count(self, key: tuple[int, int], arrival: Arrival) -> None:
        barrier = self._counted.setdefault(key, CountedBarrier(key[0]))
        self._events.plane_arriving(arrival, barrier)
        barrier.add(arrival, self.threads)
        self._events.arrived(arrival.lanes, barrier)
        self.changes += 1
        if arrival.mode != "arrive":
            self.is_waiting[arrival.lanes] = True
            self.waiting_count += len(arrival.lanes)

    def _open_if_complete(self, key: tuple[int, int]) -> None:
        barrier = self._counted[key]
        if not barrier.is_complete(self.threads):
            return
        del self._counted[key]
        self.changes += 1
        self._events.all_arrived(barrier)
        waiters = [each.lanes for each in barrier.arrivals if each.mode != "arrive"]
        for lanes in waiters:
            self._events.passed(lanes, barrier)
            self.is_waiting[lanes] = False
            self.waiting_count -= len(lanes)
        if barrier.arrivals[0].mode == "red":
            voters = np.concatenate(waiters)
            self.tallies[0, voters] = np.count_nonzero(self.votes[voters])
            self.tallies[1, voters] = len(voters)

    def note_parked(self, lanes: Array, rank: int) -> None:
        cubes = self.threads.cube[lanes]
        self.parked_at[cubes[self._site_of_warp[self.threads.warp[lanes]] >= 0]] = rank

    def note_bypass(self, lanes: Array, line: int) -> None:
        self._bypass_line[lanes[self._bypass_line[lanes] < 0]] = line

    def retire(self, lanes: Array) -> None:
        if not self.waiting_count:
            return
        for key in list(self._counted):
            self._open_if_complete(key)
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
        if any(site.mode == "red" for site in self._sites):
            tallies = self.tallies.reshape(2, threads.cubes, -1)
            tallies[0, cubes] = (self.votes.reshape(threads.cubes, -1)[cubes] & waiting[cubes]).sum(axis=1)[:, None]
            tallies[1, cubes] = self._arrived[cubes, None]
        self.waiting_count -= int(self._arrived[cubes].sum())
        waiting[cubes], self._arrived[cubes], self.parked_at[cubes] = False, 0, -1
        self._site_of_warp.reshape(threads.cubes, -1)[cubes] = -1
        self._bypass_line.reshape(threads.cubes, -1)[cubes] = -1

    def _announce_sites(self, cubes: Array) -> None:
        threads = self.threads
        lanes = np.flatnonzero(self.is_waiting & np.isin(threads.cube, cubes))
        sites = self._site_of_warp[threads.warp[lanes]]
        are_aligned = np.array([site.is_aligned for site in self._sites])[sites]
        lines = np.array([site.line for site in self._sites])[sites]
        self._events.planes_met(lanes[are_aligned], lines[are_aligned])

    def _divergence(self, lane: int, action: str, line: int, among: Array, problem: str) -> FaultError:
        threads, waiter = self.threads, int(np.argmax(among & self.is_waiting))
        waits = threads.access("wait", waiter, self._sites[self._site_of_warp[threads.warp[waiter]]].line)
        strays = threads.access(action, lane, int(line))
        message = f"The units diverge: {who(strays)} {problem.format(who(waits))}. Move the barrier out of the branch."
        return FaultError(Finding("divergent-barrier", message, (waits, strays)))
