"""Looks for the pair of atomics to blame when two orders of a launch give different results.

Atomics never race, and the order of read-modify-writes is meant to be free, as in a float sum or an append. So is the
number of rounds that a loop takes to wait for a flag, or to win a compare-and-swap. What is left is an atomic load or
store that nothing orders with another atomic's write.
"""

from collections import defaultdict
from enum import Enum

import numpy as np

from app.runtime.results import Finding
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.races import changes_nothing, is_watched, overruled
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shadows.visitors import Clash
from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Touch, Use
from app.simulator.numerics.arrays import Array


class _Kind(Enum):
    LOAD = "atomic read"
    STORE = "atomic store"
    UPDATE = "atomic"


class AtomicOrder(Observer):
    def __init__(self, code: Code, ordering: Ordering, visits: Visits, report: Report) -> None:
        self.suspect: Finding | None = None
        self.has_updated = False
        self._waits = _lines_of_waits(code)
        self._ordering = ordering
        self._visits = visits
        self._report = report

    def read(self, touch: Touch) -> None:
        if touch.request.use is Use.ATOMIC_READ and touch.request.line not in self._waits:
            self._check(touch, _Kind.LOAD, (_Kind.STORE, _Kind.UPDATE))

    def updating(self, touch: Touch, operation: str) -> None:
        self.has_updated = True
        if operation != "cas":
            self._check(touch, _Kind.UPDATE, (_Kind.STORE, _Kind.LOAD))

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.request.use is not Use.ATOMIC_WRITE or self.suspect or not is_watched(touch):
            return
        changing = np.flatnonzero(~changes_nothing(touch, rows, np.arange(len(touch.slots))))
        if len(changing):
            self._blame_any(touch.only(changing), (_Kind.STORE,))
        losers, winners = overruled(touch, rows)
        if len(losers):
            record = self._ordering.clocks.records(self._ordering.time_of(touch), touch.lanes[winners[:1]])[0]
            self._blame(touch, _Kind.STORE, Clash(losers, int(record)))
        self._check(touch, _Kind.STORE, (_Kind.UPDATE, _Kind.LOAD))

    def _check(self, touch: Touch, kind: _Kind, rivals: tuple[_Kind, ...]) -> None:
        if not self.suspect and is_watched(touch):
            self._blame_any(touch, rivals)
            self._visits.add(kind, touch, self._ordering.time_of(touch))

    def _blame_any(self, touch: Touch, rivals: tuple[_Kind, ...]) -> None:
        for earlier, clash in self._visits.clashes(rivals, touch):
            self._blame(touch, earlier, clash)

    def _blame(self, touch: Touch, earlier: _Kind, clash: Clash) -> None:
        report = self._report
        remedy = "Cubes run in any order, and share no barrier."
        if report.is_same_cube(touch, clash.positions[0], clash.record):
            remedy = f"Put {report.words.cube_barrier} between them."
        problem = f"may come before or after the {earlier.value} by {{}}. {remedy}"
        self.suspect = self.suspect or report.about(
            "race", touch, clash.positions, problem, (earlier.value, clash.record)
        )


def _lines_of_waits(code: Code) -> set[int]:
    """Of the atomic loads whose values go only to a compare-and-swap, or to the branches of loops that poll."""
    readers: defaultdict[int, list[Instruction]] = defaultdict(list)
    for instruction in code.instructions:
        for register in instruction.traits.reads:
            readers[register].append(instruction)
    polls = [any(each.traits.polls for each in section.instructions) for section in code.sections]
    polling = {place for loop in code.loops if any(polls[loop.start : loop.stop]) for place in loop}
    decide_elsewhere = {
        register
        for place, section in enumerate(code.sections)
        if section.branch and place not in polling
        for register in section.branch.reads
    }

    def only_waits(load: Instruction) -> bool:
        reached = set(load.traits.writes)
        work = list(reached)
        while work:
            for reader in readers[work.pop()]:
                if "cas" in reader.modifiers:
                    continue
                if reader.traits.spaces:
                    return False
                work += set(reader.traits.writes) - reached
                reached.update(reader.traits.writes)
        return not reached & decide_elsewhere

    loads = [each for each in code.instructions if each.traits.polls and each.traits.direction == "load"]
    return {load.line for load in loads if only_waits(load)}
