"""Finds atomics of different cubes on one address, of which one has a scope that leaves the other out."""

from typing import NamedTuple

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shadows.visitors import Clash
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryScope, Touch, Use
from app.simulator.numerics.arrays import Array


class _Kind(NamedTuple):
    use: Use
    scope: MemoryScope


_KINDS = [_Kind(use, scope) for use in (Use.ATOMIC_WRITE, Use.ATOMIC_READ) for scope in MemoryScope]
_NAMES = {MemoryScope.CUBE: "cube", MemoryScope.CLUSTER: "cluster"}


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
        kind = _Kind(touch.request.use, touch.request.scope)
        cluster_size = self._ordering.clocks.cluster_size
        owner = touch.region.storage.owner
        if kind not in _KINDS or owner == "thread" or (owner == "cube" and cluster_size == 1):
            return
        self._visits.add(kind, touch, self._ordering.time_of(touch))  # First, as its own lanes may meet.
        for earlier in _KINDS:
            scope = min(kind.scope, earlier.scope)
            if scope is MemoryScope.GRID or Use.ATOMIC_WRITE not in (kind.use, earlier.use):
                continue
            span = 1 if scope is MemoryScope.CUBE else cluster_size
            for _, clash in self._visits.clashes([earlier], touch, beyond=span):
                self._add(touch, earlier, _NAMES[scope], clash)

    def _add(self, touch: Touch, earlier: _Kind, scope: str, clash: Clash) -> None:
        problem = f"races with the {earlier.use.value} by {{}}, since an atomic of {scope} scope is not atomic with"
        problem += f" those of other {scope}s. Give both the scope `.gpu`."
        finding = self._report.about("race", touch, clash.positions, problem, (earlier.use.value, clash.record))
        self._report.findings.add(finding)
