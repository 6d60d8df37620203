"""Collects what a run finds and prints."""

from dataclasses import replace

from app.runtime.results import Access, Finding
from app.simulator.machine.budget import Budget


class FaultError(Exception):
    """Stops the run, with the findings that say why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings


class Output:
    def __init__(self, budget: Budget) -> None:
        self.truncated = False
        self.stdout = bytearray()
        self._budget = budget
        self._findings: dict[object, Finding] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._findings.values())

    def report(self, finding: Finding, stops_run: bool = False) -> None:
        """Findings of one kind, between the same lines and on the same array, merge into the first."""
        key = (finding.kind, finding.array, frozenset(access.cuda_line for access in finding.accesses), stops_run)
        if first := self._findings.get(key):
            self._findings[key] = replace(first, count=first.count + finding.count)
        elif len(self._findings) < self._budget.findings:
            self._findings[key] = finding
        else:
            self.truncated = True
            if stops_run and self._findings:
                self._findings.popitem()
                self._findings[key] = finding

    def print(self, text: bytes) -> bool:
        """Whether all of it fitted."""
        room = self._budget.stdout_bytes - len(self.stdout)
        self.stdout += text[:room]
        self.truncated |= len(text) > room
        return len(text) <= room


def who(access: Access) -> str:
    return f"unit {access.unit} of cube {access.cube}"
