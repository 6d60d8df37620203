"""Finds accesses to the shared memory of another cube that may not have started yet, or may have exited already."""

from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.report import Report
from app.simulator.machine.barrier_objects import Mbarrier
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import who
from app.simulator.machine.regions import MemoryRegion, Request, Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, partition

_REMEDY = "a cluster barrier, such as `cluster.sync()`,"
_VISIT = np.dtype([(name, np.int64) for name in ("lane", "cube", "slot", "time", "arrivals", "site")])
"""A thread's access to another cube. `arrivals` says how often it had arrived at the cluster's barrier by then."""


class _Site(NamedTuple):
    region: MemoryRegion
    request: Request


class RemoteAccesses(Observer):
    """A copy into another cube is left to the barrier object that completes it."""

    def __init__(self, ordering: Ordering, report: Report) -> None:
        self._ordering = ordering
        self._report = report

    def batch_started(self, threads: Threads) -> None:
        self._sites: dict[_Site, int] = {}
        self._latest = np.zeros((threads.count, threads.grid.cluster_size), _VISIT)
        """Of each thread to each rank. The time is 0 for none."""
        self._barrier_uses = np.zeros(threads.count, _VISIT)
        """Each thread's last."""
        self._unawaited: dict[Mbarrier, dict[int, Array]] = {}
        """By phase, the last visits to each barrier object."""

    def read(self, touch: Touch) -> None:
        self._note(touch)

    def writing(self, touch: Touch, rows: Array) -> None:
        self._note(touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._note(touch)

    def _note(self, touch: Touch) -> None:
        if touch.region.storage.owner != "cube" or not touch.request.reaches_cluster:
            return
        ordering, threads = self._ordering, self._report.threads
        remote = touch.only(np.flatnonzero(touch.owners != threads.cube[touch.lanes]))
        if not len(remote.lanes):
            return
        visits = np.empty(len(remote.lanes), _VISIT)
        visits["lane"] = remote.lanes
        visits["cube"] = remote.owners
        visits["slot"] = remote.slots
        visits["time"] = ordering.time_of(touch)
        visits["arrivals"] = ordering.phases.arrivals[remote.lanes]
        visits["site"] = self._sites.setdefault(_Site(touch.region, touch.request), len(self._sites))
        if not ordering.hand_offs.has_observed:
            early = visits[ordering.phases.awaited[threads.cube[remote.lanes]] == 0]
            self._add(early, f"may not have started yet. Put {_REMEDY} before it.")
        if touch.request.use is Use.BARRIER:
            self._barrier_uses[remote.lanes] = visits
        elif touch.request.engine == "unit":
            self._latest[remote.lanes, visits["cube"] % threads.grid.cluster_size] = visits

    def phase_held(self, barrier: Mbarrier, lanes: Array, releases: bool) -> None:
        if self._report.threads.cube[lanes[0]] != barrier.cube:
            self._unawaited.setdefault(barrier, {})[barrier.phase] = self._barrier_uses[lanes]

    def waited(self, barrier: Mbarrier, touch: Touch) -> None:
        if visits := self._unawaited.get(barrier):
            self._unawaited[barrier] = {phase: each for phase, each in visits.items() if phase >= barrier.phase}

    def batch_ended(self) -> None:
        on_barriers = [each for phases in self._unawaited.values() for each in phases.values()]
        visits = np.concatenate([self._latest[self._latest["time"] > 0], *on_barriers])
        visits = visits[visits["arrivals"] >= self._ordering.phases.awaited[visits["cube"]]]
        for cube, positions in partition(visits["cube"]):
            late = self._unknown_at_exit(cube, visits[positions])
            self._add(late, f"may have exited already. Put {_REMEDY} before the kernel's end.")

    def _unknown_at_exit(self, cube: int, visits: Array) -> Array:
        """A cube lasts as long as any of its units, so it is enough that one of them follows a visit."""
        clocks, hand_offs, threads = self._ordering.clocks, self._ordering.hand_offs, self._report.threads
        members = threads.all.reshape(threads.cubes, -1)[cube]
        records = clocks.records(visits["time"], visits["lane"])
        is_known = visits["time"] < clocks.known_to(members)[clocks.columns_of(records)]
        for member in hand_offs.one_of_each_kind(members):
            is_known |= hand_offs.known(records, np.full(len(records), member))
        unknown: Array = visits[~is_known]
        return unknown

    def _add(self, visits: Array, problem: str) -> None:
        threads = self._report.threads
        for site, positions in partition(visits["site"]):
            region, request = list(self._sites)[site]
            first = visits[positions[:1]]
            access = threads.access(request.use.value, first["lane"][0], request.line)
            owner = threads.access("", first["cube"][0] * threads.units, 0).cube
            index = Touch(region, first["lane"], first["slot"], request).item(0)
            message = f"The {access.action} of `{region.name}`[{index}] by {who(access)} is in cube {owner}, which"
            finding = Finding("race", f"{message} {problem}", (access,), region.name, index, len(positions))
            self._report.findings.add(finding)
