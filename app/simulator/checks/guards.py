"""Reports the accesses that checked indices drop. Only code that was compiled to be validated announces them."""

from app.runtime.results import Finding
from app.simulator.checks.report import Report
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import items, who
from app.simulator.numerics.arrays import Array


class Guards(Observer):
    def __init__(self, report: Report) -> None:
        self._report = report

    def guard_caught(self, lanes: Array, line: int, action: str, array: str, indices: Array, lengths: Array) -> None:
        access = self._report.threads.access(action, lanes[0], line)
        outcome = "gave zero" if action == "read" else "was dropped"
        remedy = f"Its index is checked, so it {outcome}. Guard the index, unless that is what you meant."
        if not array:
            message = f"The {action} by {who(access)} is through a pointer that is out of bounds. {remedy}"
            self._report.findings.add(Finding("out-of-bounds", message, (access,), count=len(lanes)))
            return
        index = int(indices[0])
        length = int(lengths[0])
        message = f"The {action} of `{array}`[{index}] by {who(access)} is out of bounds: it has {items(length)}."
        self._report.findings.add(Finding("out-of-bounds", f"{message} {remedy}", (access,), array, index, len(lanes)))
