"""Counts what planes execute: instructions, arithmetic and branches. A section is counted once, on entry."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from app.simulator.counters.arithmetic import operations_of
from app.simulator.instructions.decoded import Branch, Code, Section
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array


@dataclass(slots=True)
class _Tally:
    section: Section
    planes: int = 0
    lanes: int = 0
    divergent_planes: int = 0

    def enter(self, group: Group) -> None:
        self.planes += len(group.plane_starts)
        self.lanes += len(group.lanes)

    def watching(self, branch: Branch) -> Branch:
        def selector(group: Group) -> Array:
            choice = branch.selector(group)
            if len(choice) > 1 and len(changes := np.flatnonzero(choice[1:] != choice[:-1])):
                planes = group.warp[changes]
                self.divergent_planes += len(np.unique(planes[planes == group.warp[changes + 1]]))
            return choice

        return branch._replace(selector=selector)


class Issue:
    def __init__(self) -> None:
        self._tallies: list[_Tally] = []

    def instrument(self, code: Code) -> Code:
        self._tallies = [_Tally(section) for section in code.sections]
        return replace(code, sections=[_counted(tally) for tally in self._tallies])

    def lane_instructions(self) -> int:
        return sum(tally.lanes * len(tally.section.issued) for tally in self._tallies)

    def counts(self) -> dict[int, Counter[str]]:
        """By line."""
        counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for tally in self._tallies:
            if not tally.planes:
                continue
            section = tally.section
            for line in section.issued:
                counts[line]["instructions"] += tally.planes
            for instruction in section.instructions:
                if work := operations_of(instruction):
                    times = tally.planes if work.by_plane else tally.lanes
                    counts[instruction.line][work.counter] += work.amount * times
            if section.branch and not section.branch.is_predication:
                counts[section.branch.line]["branches"] += tally.planes
                counts[section.branch.line]["divergent_branches"] += tally.divergent_planes
        return counts


def _counted(tally: _Tally) -> Section:
    section = tally.section
    if not section.issued and not section.instructions:
        return section
    branch = section.branch and tally.watching(section.branch)
    return replace(section, on_entry=[*section.on_entry, tally.enter], branch=branch)
