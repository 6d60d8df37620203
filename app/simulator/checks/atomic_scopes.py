"""Finds atomics of different cubes on one address, of which one has cube scope. They are not atomic with each other."""

from typing import NamedTuple

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Touch, Use
from app.simulator.numerics.arrays import Array


class _Kind(NamedTuple):
    use: Use
    has_cube_scope: bool

    def conflicts_with(self, other: "_Kind") -> bool:
        return Use.ATOMIC_WRITE in (self.use, other.use) and (self.has_cube_scope or other.has_cube_scope)


_KINDS = [_Kind(use, scope) for use in (Use.ATOMIC_WRITE, Use.ATOMIC_READ) for scope in (True, False)]
_RIVALS = {kind: [other for other in _KINDS if kind.conflicts_with(other)] for kind in _KINDS}


class AtomicScopes(Observer):
    def __init__(self, ordering: Ordering, visits: Visits, report: Report) -> None:
        self._ordering = ordering
        self._visits = visits
        self._report = report

    def read(self, touch: Touch) -> None:
        self._check(touch)

    def writing(self, touch: Touch, rows: Array) -> None:
        self._check(touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._check(touch)

    def _check(self, touch: Touch) -> None:
        kind = _Kind(touch.request.use, touch.request.has_cube_scope)
        if kind not in _RIVALS or touch.region.storage.owner != "grid":
            return
        self._visits.add(kind, touch, self._ordering.time_of(touch))  # First, as its own lanes may meet.
        for earlier, clash in self._visits.clashes(_RIVALS[kind], touch, only_other_cubes=True):
            problem = f"races with the {earlier.use.value} by {{}}, since an atomic of cube scope is not atomic with"
            problem += " those of other cubes. Give both the scope `.gpu`."
            finding = self._report.about("race", touch, clash.positions, problem, (earlier.use.value, clash.record))
            self._report.findings.add(finding)
