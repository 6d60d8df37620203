"""The state of one barrier object in shared memory, and what can be said of it when it is misused."""

from dataclasses import dataclass, field

from app.runtime.results import Finding
from app.simulator.machine.faults import who
from app.simulator.machine.regions import Part, Touch
from app.simulator.machine.threads import Threads
from cubekiln.wire.findings import FindingKind


@dataclass(slots=True, eq=False)
class Channel:
    """Completes copies for those threads alone that pass it afterwards."""

    offset: int
    """A barrier object's, in its cube's shared memory. That of a warpgroup's waits is negative."""
    cube: int
    """In the batch. For the waits of warpgroups, which all clusters share, the rank."""


@dataclass(slots=True, eq=False)
class Mbarrier(Channel):
    expected: int
    pending: int
    is_valid: bool = True
    phase: int = 0
    expected_bytes: int = 0
    bulk_copies: list[tuple[int, list[Part]]] = field(default_factory=list)
    """Each with its size in bytes."""
    plain_copies: list[Part] = field(default_factory=list)
    unawaited_phases: int = 0
    """Phases completed since a wait last succeeded."""
    most_arrivals: int = 0
    """The most that came between two successful waits. The ISA allows one phase's."""

    @property
    def copied_bytes(self) -> int:
        return sum(size for size, _ in self.bulk_copies)

    @property
    def arrivals_seen(self) -> int:
        return (self.unawaited_phases + 1) * self.expected - self.pending

    @property
    def wrong_bytes(self) -> str:
        return f"expected {self.expected_bytes} bytes in phase {self.phase}, but saw copies of {self.copied_bytes}."

    @property
    def too_many_arrivals(self) -> str:
        seen = max(self.most_arrivals, self.arrivals_seen)
        problem = f"expected {self.expected} arrivals before a wait, but saw {seen}."
        return f"{problem} Its phases run ahead of those who wait: raise its count, or add the missing wait."

    @property
    def why_it_stalls(self) -> str:
        if not self.is_valid:
            return "never completes, as it is not initialised."
        if not self.pending:
            return f"{self.wrong_bytes} Its phase never ends."
        if max(self.most_arrivals, self.arrivals_seen) > self.expected:
            return self.too_many_arrivals
        problem = f"expected {self.expected} arrivals in phase {self.phase}, but saw {self.expected - self.pending}."
        return f"{problem} Check its count, the arrivals, and the phase that is waited for."


def about_barrier(kind: FindingKind, threads: Threads, touch: Touch, action: str, problem: str) -> Finding:
    access = threads.access(action, touch.lanes[0], touch.request.line)
    name = touch.region.name
    index = touch.item(0)
    message = f"At the {action} by {who(access)}, the barrier `{name}`[{index}] {problem}"
    return Finding(kind, message, (access,), name, index, len(touch.lanes))
