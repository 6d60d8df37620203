"""How much a simulated run may use before it is called inconclusive."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from app.runtime.limits import MAX_STEPS

_SECONDS_BETWEEN_BEATS = 0.5


@dataclass(frozen=True, slots=True)
class Budget:
    steps: int = 5_000_000
    """Instructions, in each order that is tried. One that many units execute together counts once."""
    seconds: float = 60.0
    """By the clock, not of CPU time: on a busy machine the run must still end before its process is killed."""
    memory_bytes: int = 2**30
    """For registers, shared and local memory, and what the checks record."""
    findings: int = 50
    stdout_bytes: int = 65_536


class InconclusiveError(Exception):
    """Ends a run with no verdict."""

    def __init__(self, cause: str, remedy: str, may_be_endless: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.may_be_endless = may_be_endless

    def reason(self, cubes_finished: int, cubes: int) -> str:
        doubt = " A loop may also be endless." if self.may_be_endless and not cubes_finished else ""
        return f"{self.cause}, with {cubes_finished:,} of {cubes:,} cubes finished. {self.remedy}{doubt}"


class Meter:
    """What one run has used of its budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.steps = 0
        self.bytes = 0
        self.on_beat: Callable[[], None] | None = None
        """Called twice a second."""
        self._max_steps = min(budget.steps, MAX_STEPS)
        self._deadline = time.monotonic() + budget.seconds
        self._next_beat = min(time.monotonic() + _SECONDS_BETWEEN_BEATS, self._deadline)

    def start_again(self) -> None:
        """For another order of the same launch. Only its time goes on."""
        self.steps = 0
        self.bytes = 0

    def count(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._max_steps:
            remedy = (
                "Raise `--run-steps`, or launch fewer cubes." if self._max_steps < MAX_STEPS else "Launch fewer cubes."
            )
            raise InconclusiveError(f"The run used up its {self._max_steps:,} steps", remedy, may_be_endless=True)
        if time.monotonic() > self._next_beat:
            self._beat()

    def _beat(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            remedy = "Raise `--run-seconds`, or launch fewer cubes."
            raise InconclusiveError(f"The run used up its {self.budget.seconds:g} seconds", remedy, may_be_endless=True)
        self._next_beat = min(now + _SECONDS_BETWEEN_BEATS, self._deadline)
        if self.on_beat:
            self.on_beat()

    def allocate(self, size: int) -> None:
        self.bytes += size
        if self.bytes > self.budget.memory_bytes:
            cause = f"The run needs more than its {self.budget.memory_bytes:,} bytes of memory"
            raise InconclusiveError(cause, "Raise `--job-memory-mb`, or use smaller buffers or arrays.")

    def free(self, size: int) -> None:
        self.bytes -= size
