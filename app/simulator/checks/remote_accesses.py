"""Finds accesses to the shared memory of another cube that may not have started yet, or may have exited already."""

from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.report import Report
from app.simulator.machine.barrier_objects import Mbarrier
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import who
from app.simulator.machine.regions import Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, partition

_REMEDY = "a cluster barrier, such as `cluster.sync()`,"


class _Visit(NamedTuple):
    """Of some threads to one other cube."""

    touch: Touch
    time: int
    arrivals: Array
    """How often each had arrived at the cluster's barrier."""


class RemoteAccesses(Observer):
    """A copy into another cube is left to the barrier object that completes it."""

    def __init__(self, ordering: Ordering, report: Report) -> None:
        self._ordering = ordering
        self._report = report

    def batch_started(self, threads: Threads) -> None:
        self._latest: dict[tuple[int, int, bytes], _Visit] = {}
        """By the cube that is visited, the line, and the visitors."""
        self._barrier_use: dict[int, _Visit] = {}
        """By the cube that is visited, for the instruction in hand."""
        self._unawaited: dict[Mbarrier, dict[int, _Visit]] = {}
        """By phase, the last visit to each barrier object."""

    def read(self, touch: Touch) -> None:
        self._note(touch)

    def writing(self, touch: Touch, rows: Array) -> None:
        self._note(touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._note(touch)

    def _note(self, touch: Touch) -> None:
        request = touch.request
        if touch.region.storage.owner != "cube" or not request.reaches_cluster:
            return
        owners = touch.owners
        remote = np.flatnonzero(owners != self._report.threads.cube[touch.lanes])
        for cube, positions in partition(owners[remote]):
            visiting = touch.only(remote[positions])
            visit = _Visit(visiting, self._ordering.time_of(touch), self._ordering.phases.arrivals[visiting.lanes])
            self._require_started(cube, visit)
            if request.use is Use.BARRIER:
                self._barrier_use[cube] = visit
            elif request.engine == "unit":
                self._latest[cube, request.line, visiting.lanes.tobytes()] = visit

    def _require_started(self, cube: int, visit: _Visit) -> None:
        ordering, threads = self._ordering, self._report.threads
        lanes = visit.touch.lanes
        early = np.flatnonzero(ordering.phases.awaited[threads.cube[lanes]] == 0)
        if len(early) and not ordering.hand_offs.has_observed:
            self._add(cube, visit, early, f"may not have started yet. Put {_REMEDY} before it.")

    def phase_held(self, barrier: Mbarrier, lanes: Array, releases: bool) -> None:
        visit = self._barrier_use.get(barrier.cube)
        if visit and self._report.threads.cube[lanes[0]] != barrier.cube:
            self._unawaited.setdefault(barrier, {})[barrier.phase] = visit

    def waited(self, barrier: Mbarrier, touch: Touch) -> None:
        if visits := self._unawaited.get(barrier):
            self._unawaited[barrier] = {phase: visit for phase, visit in visits.items() if phase >= barrier.phase}

    def batch_ended(self) -> None:
        visits = [(cube, visit) for (cube, _, _), visit in self._latest.items()]
        visits += [(barrier.cube, visit) for barrier, each in self._unawaited.items() for visit in each.values()]
        for cube, visit in visits:
            if len(late := self._unknown_at_exit(cube, visit)):
                self._add(cube, visit, late, f"may have exited already. Put {_REMEDY} before the kernel's end.")

    def _unknown_at_exit(self, cube: int, visit: _Visit) -> Array:
        """A cube lasts as long as any of its units, so it is enough that one of them follows the visit."""
        ordering, threads = self._ordering, self._report.threads
        late = np.flatnonzero(visit.arrivals >= ordering.phases.awaited[cube])
        if not len(late):
            return late
        members = threads.all.reshape(threads.cubes, -1)[cube]
        records = ordering.clocks.records(visit.time, visit.touch.lanes)
        known = ordering.clocks.known_to(members)
        late = late[known[ordering.clocks.columns_of(records[late])] <= visit.time]
        for member in ordering.hand_offs.one_of_each_kind(members):
            late = late[~ordering.hand_offs.known(records[late], np.full(len(late), member))]
        return late

    def _add(self, cube: int, visit: _Visit, positions: Array, problem: str) -> None:
        threads, touch = self._report.threads, visit.touch
        access = threads.access(touch.request.use.value, touch.lanes[positions[0]], touch.request.line)
        owner = threads.access("", cube * threads.units, 0).cube
        name, index = touch.region.name, touch.item(positions[0])
        message = f"The {access.action} of `{name}`[{index}] by {who(access)} is in cube {owner}, which {problem}"
        self._report.findings.add(Finding("race", message, (access,), name, index, len(positions)))
