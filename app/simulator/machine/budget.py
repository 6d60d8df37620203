"""How much a simulated run may use before it is called inconclusive."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from app.runtime.limits import MAX_STEPS, WALL_FACTOR

_SECONDS_BETWEEN_TICKS = 0.02
"""Reading the CPU time is a system call, so not every step does it."""
_SECONDS_BETWEEN_BEATS = 0.5


@dataclass(frozen=True, slots=True)
class Budget:
    steps: int = 5_000_000
    """Instructions, in each order that is tried. One that many units execute together counts once."""
    seconds: float = 60.0
    """Of CPU time, so that other work on the machine does not decide. The clock may run `WALL_FACTOR` times as far."""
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
        self.instructions = 0
        """Those that planes have executed, if they are counted."""
        self.bytes = 0
        self.on_beat: Callable[[], None] | None = None
        """Called twice a second."""
        self.on_tick: Callable[[], None] | None = None
        """Called fifty times a second."""
        self.share_started = 1.0
        """Of the launch's cubes, in the order that is running."""
        self.max_steps = min(budget.steps, MAX_STEPS)
        now = time.monotonic()
        self._cpu_start = time.thread_time()
        self._deadline = now + budget.seconds * WALL_FACTOR
        self._next_tick = now + min(_SECONDS_BETWEEN_TICKS, budget.seconds)
        self._next_beat = now + _SECONDS_BETWEEN_BEATS

    @property
    def cpu_seconds(self) -> float:
        return time.thread_time() - self._cpu_start

    def start_again(self) -> None:
        """For another order of the same launch. Only its time goes on."""
        self.steps = 0
        self.instructions = 0
        self.bytes = 0

    def count(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.max_steps:
            remedy = (
                "Raise `--run-steps`, or launch fewer cubes." if self.max_steps < MAX_STEPS else "Launch fewer cubes."
            )
            raise InconclusiveError(f"The run used up its {self.max_steps:,} steps", remedy, may_be_endless=True)
        if time.monotonic() > self._next_tick:
            self._tick()

    def _tick(self) -> None:
        now = time.monotonic()
        seconds = self.budget.seconds
        if self.cpu_seconds > seconds:
            remedy = "Raise `--run-seconds`, or launch fewer cubes."
            raise InconclusiveError(f"The run used up its {seconds:g} seconds of CPU time", remedy, may_be_endless=True)
        if now > self._deadline:
            cause = f"The run took {WALL_FACTOR} times its {seconds:g} seconds by the clock, as the machine is busy"
            raise InconclusiveError(cause, "Try again, or raise `--run-seconds`.", may_be_endless=True)
        self._next_tick = now + _SECONDS_BETWEEN_TICKS
        if self.on_beat and now > self._next_beat:
            self._next_beat = now + _SECONDS_BETWEEN_BEATS
            self.on_beat()
        if self.on_tick:
            self.on_tick()

    def allocate(self, size: int) -> None:
        self.bytes += size
        if self.bytes > self.budget.memory_bytes:
            cause = f"The run needs more than its {self.budget.memory_bytes:,} bytes of memory"
            raise InconclusiveError(cause, "Raise `--job-memory-mb`, or use smaller buffers or arrays.")

    def free(self, size: int) -> None:
        self.bytes -= size
