"""Warns of volatile accesses that count on the units of a plane keeping step, which they have not done since Volta.

PTX counts a volatile access as a relaxed atomic, so these are no race to the other checks.
"""

from enum import Enum

import numpy as np

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.races import changes_nothing, is_watched
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Touch
from app.simulator.numerics.arrays import Array


class _Kind(Enum):
    LOAD = "volatile read"
    STORE = "volatile write"


class Lockstep(Observer):
    def __init__(self, waits: set[int], ordering: Ordering, visits: Visits, report: Report) -> None:
        """`waits` has the lines of the loads that only poll."""
        self._waits = waits
        self._ordering = ordering
        self._visits = visits
        self._report = report

    def read(self, touch: Touch) -> None:
        if touch.request.is_volatile and touch.request.line not in self._waits and is_watched(touch):
            self._check(touch, _Kind.LOAD, _Kind.STORE)
            self._visits.add(_Kind.LOAD, touch, self._ordering.time_of(touch))

    def writing(self, touch: Touch, rows: Array) -> None:
        if not touch.request.is_volatile or not is_watched(touch):
            return
        time = self._ordering.time_of(touch)
        changing = np.flatnonzero(~changes_nothing(touch, rows, np.arange(len(touch.slots))))
        if len(changing):
            self._check(touch.only(changing), _Kind.STORE, _Kind.LOAD)
        self._visits.add(_Kind.STORE, touch, time)

    def _check(self, touch: Touch, kind: _Kind, earlier: _Kind) -> None:
        report = self._report
        for pairs in self._visits.pairs(earlier, touch):
            in_its_plane = self._ordering.clocks.are_in_one_plane(pairs.records, touch.lanes[pairs.positions])
            if in_its_plane.any():
                positions, record = pairs.only(in_its_plane).clash
                problem = f"may come before or after the {earlier.value} by {{}}, since the units of a plane need not"
                problem += " keep step. Put a plane barrier, such as `__syncwarp()`, between them."
                report.warnings.add(
                    report.about("race", touch, positions, problem, (earlier.value, record), kind.value)
                )
                return
