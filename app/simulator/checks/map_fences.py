"""Finds a copy through a tensor map that the kernel has written, with no fence that lets TMA see the new one."""

from collections.abc import Mapping

import numpy as np

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import TIME_SHIFT
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.writes import Writes
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Storage, Touch, Use
from app.simulator.machine.threads import Threads


class MapFences(Observer):
    """A fence by any unit counts for its whole cube."""

    def __init__(self, ordering: Ordering, writes: Mapping[Storage, Writes], report: Report) -> None:
        self._ordering = ordering
        self._writes = writes
        self._report = report
        self._acquired: dict[tuple[Storage, int, int], int] = {}
        """The time of the last fence, by a map's storage and slot, and a cube."""

    def batch_started(self, threads: Threads) -> None:
        self._acquired.clear()

    def map_acquired(self, touch: Touch) -> None:
        places = np.unique([touch.slots, self._report.threads.cube[touch.lanes]], axis=1)
        for slot, cube in places.T.tolist():
            self._acquired[touch.region.storage, slot, cube] = self._ordering.timeline.now

    def map_used(self, touch: Touch) -> None:
        storage, report = touch.region.storage, self._report
        if storage not in self._writes or not (written := self._writes[storage].at(touch)):
            return
        record = int(written.records.max())
        key = storage, int(touch.slots[0]), int(report.threads.cube[touch.lanes[0]])
        if self._acquired.get(key, 0) <= record >> TIME_SHIFT:
            problem = "is of a tensor map that {} wrote, and TMA may still have the old one."
            problem += " Put `fence.proxy.tensormap::generic.acquire` between them, in each cube that uses it."
            report.findings.add(report.about("race", touch, np.zeros(1, int), problem, (Use.WRITE.value, record)))
