"""How much a simulated run may use before it is called inconclusive."""

import time
from dataclasses import dataclass

from app.runtime.limits import MAX_STEPS


@dataclass(frozen=True, slots=True)
class Budget:
    steps: int = 5_000_000
    """Instructions. One that many units execute together counts once."""
    seconds: float = 60.0
    """By the clock, not of CPU time: on a busy machine the run must still end before its process is killed."""
    memory_bytes: int = 2**30
    """For registers, shared and local memory, and the shadow that the checks keep."""
    findings: int = 50
    stdout_bytes: int = 65_536
    counts_instructions: bool = False


class InconclusiveError(Exception):
    """Ends a run with no verdict. The message says why."""


class Meter:
    """What one run has used of its budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.steps = 0
        self.instructions = 0
        self.bytes = 0
        self._max_steps = min(budget.steps, MAX_STEPS)
        self._deadline = time.monotonic() + budget.seconds

    def count(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._max_steps:
            raise InconclusiveError(f"The run used up its {self._max_steps:,} steps. A loop may be endless.")
        if time.monotonic() > self._deadline:
            message = f"The run used up its {self.budget.seconds:g} seconds."
            raise InconclusiveError(f"{message} Launch fewer cubes, or look for an endless loop.")

    def allocate(self, size: int) -> None:
        self.bytes += size
        if self.bytes > self.budget.memory_bytes:
            message = f"The run needs more than its {self.budget.memory_bytes:,} bytes of memory."
            raise InconclusiveError(f"{message} Use smaller buffers or arrays.")

    def free(self, size: int) -> None:
        self.bytes -= size
