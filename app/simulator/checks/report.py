"""Collects what the checks find."""

import math
from dataclasses import replace

import numpy as np

from app.runtime.results import Finding
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import THREAD_MASK, TIME_SHIFT
from app.simulator.checks.wording import Wording
from app.simulator.machine.faults import who
from app.simulator.machine.regions import Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array
from cubekiln.wire.findings import FindingKind


class Findings:
    """Those of one kind, between the same lines and on the same array, merge into the first."""

    def __init__(self, most: float = math.inf) -> None:
        self.truncated = False
        self._most = most
        self._merged: dict[object, Finding] = {}
        self._certain: set[object] = set()

    @property
    def all(self) -> tuple[Finding, ...]:
        return tuple(self._merged.values())

    @property
    def doubted(self) -> frozenset[Finding]:
        """Those that stand only if a loaded value matters."""
        return frozenset(finding for key, finding in self._merged.items() if key not in self._certain)

    def add(self, finding: Finding, stops_run: bool = False, is_doubted: bool = False) -> None:
        """One that another order has already given adds nothing."""
        key = (finding.kind, finding.array, frozenset(access.cuda_line for access in finding.accesses), stops_run)
        if not is_doubted:
            self._certain.add(key)
        if first := self._merged.get(key):
            if first.seed == finding.seed:
                self._merged[key] = replace(first, count=first.count + finding.count)
        elif len(self._merged) < self._most:
            self._merged[key] = finding
        else:
            self.truncated = True
            if stops_run and self._merged:
                self._merged.popitem()
                self._merged[key] = finding


class Report:
    """Of one order of a launch. It has no cap, since those in doubt must not take the place of others."""

    def __init__(self, ordering: Ordering, words: Wording) -> None:
        self.findings = Findings()
        self.warnings = Findings()
        self.words = words
        self.product_lines: set[int] = set()
        """Those of the warpgroups' products, whose reads are tracked as those of copies."""
        self._ordering = ordering

    @property
    def threads(self) -> Threads:
        return self._ordering.clocks.threads

    def is_same_cube(self, touch: Touch, position: int, record: int) -> bool:
        threads = self.threads
        return bool((record & THREAD_MASK) // threads.units == threads.first_cube + threads.cube[touch.lanes[position]])

    def meets_copy(self, end: Use, record: int) -> str:
        """The `problem` of an access that comes too early for the copy on record."""
        if end is Use.PENDING_READ and self._ordering.timeline.lines[record >> TIME_SHIFT] in self.product_lines:
            return f"comes while a wgmma, started by {{}}, may still be reading it. {self.words.wait_for_product}"
        direction = "out of" if end is Use.PENDING_READ else "into"
        return f"comes while a copy {direction} it, started by {{}}, may be pending. Wait for the copy first."

    def about(
        self,
        kind: FindingKind,
        touch: Touch,
        positions: Array,
        problem: str,
        earlier: tuple[str, int] | None = None,
        action: str = "",
    ) -> Finding:
        """`problem` ends a sentence about the first of `positions`.

        `earlier` is the action and the record of another access, and whoever made it takes the place of a `{}`.
        """
        threads = self.threads
        action = action or touch.request.use.value
        accesses = [threads.access(action, touch.lanes[positions[0]], touch.request.line)]
        if earlier:
            earlier_action, record = earlier
            line = self._ordering.timeline.lines[record >> TIME_SHIFT]
            accesses.append(threads.grid.access(earlier_action, record & THREAD_MASK, line))
            problem = problem.format(who(accesses[1]))
        name = touch.region.name
        index = touch.item(positions[0])
        message = f"The {action} of `{name}`[{index}] by {who(accesses[0])} {problem}"
        return Finding(kind, message, tuple(accesses), name, index, len(np.unique(positions)))
