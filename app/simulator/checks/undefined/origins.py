"""Where undefined bits come from. Each bit that is marked has the number of its origin, and 0 is none."""

from typing import Literal, NamedTuple

import numpy as np

from app.runtime.results import Access, Finding
from app.simulator.checks.report import Report
from app.simulator.machine.faults import who

ORIGIN = np.dtype(np.uint16)
TAINTED = 0x8000
"""Set in a number unless the bits are an unchanged copy of a buffer's, which may go to another buffer."""
_MOST_ORIGINS = TAINTED - 1


class Origin(NamedTuple):
    action: Literal["read", "declare", "shuffle"]
    name: str
    line: int
    """0 for a buffer's bytes until they are read."""


class Origins:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._origins: list[Origin] = []
        self._numbers: dict[Origin, int] = {}

    def number(self, origin: Origin) -> int:
        if origin not in self._numbers:
            self._origins.append(origin)
            self._numbers[origin] = min(len(self._origins), _MOST_ORIGINS)
        return self._numbers[origin] | (0 if origin.action == "read" else TAINTED)

    def is_shuffle(self, number: int) -> bool:
        return self._origins[number % TAINTED - 1].action == "shuffle"

    def as_read_at(self, number: int, line: int) -> int:
        origin = self._origins[number % TAINTED - 1]
        return number if origin.line or number & TAINTED else self.number(origin._replace(line=line))

    def report(
        self, use: Access, subject: str, number: int, count: int, array: str | None = None, index: int | None = None
    ) -> None:
        """`subject` starts the sentence, and is followed by whoever made the use."""
        origin = self._origins[number % TAINTED - 1]
        cause = {
            "read": f"a part of `{origin.name}` that nothing has written. Write it first, or do not use it.",
            "declare": f"an item of `{origin.name}` that nothing has written. {self._report.words.local_initialiser}",
            "shuffle": "a shuffle from a unit that takes no part in it. Use the result only where that unit does.",
        }[origin.action]
        message = f"{subject} by {who(use)} depends on an undefined value. It comes from {cause}"
        accesses = (use, Access(origin.action, use.cube, use.unit, origin.line)) if origin.line else (use,)
        self._report.findings.add(
            Finding("uninitialised", message, accesses, array or origin.name or None, index, count)
        )
