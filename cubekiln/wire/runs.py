"""What a run answers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from cubekiln.core.diagnostics import Diagnostic
from cubekiln.core.record import LaterName, Record, omittable
from cubekiln.core.text import counted, printable
from cubekiln.wire import profile_text
from cubekiln.wire.compiles import CacheResult
from cubekiln.wire.counters import Counters
from cubekiln.wire.findings import Finding, FindingKind, RunWarning, folded_texts

Device = Literal["gpu", "simulator"]
Status = Literal["ok", "fault", "inconclusive"]


@dataclass(frozen=True)
class Timing(Record):
    """Repeated launches on a GPU, after a warm-up."""

    launches: int
    median_ms: float
    spread_ms: float
    """From the lower quartile to the upper."""
    min_ms: float
    max_ms: float


@dataclass(frozen=True)
class BufferAfter(Record):
    """It has `values` if the launch gave those or a `length`, else bytes. What describes it is the launch's."""

    name: str | None = omittable()
    type: str | None = omittable()
    """Of its scalars, such as `f32`. A `usize` is the kernel's address type."""
    values: list[Any] | None = omittable()
    """Numbers. Those that JSON cannot hold are strings: `NaN`, `inf`, `-inf` and integers past 2^53."""
    data: str | None = omittable()
    size: int | None = omittable()
    """In a binary answer, in place of `data`: how many bytes it has."""
    at: int | None = omittable()
    """Where they start in the attachment. It is left out if they are still those of the request."""
    shape: list[int] | None = omittable()
    strides: list[int] | None = omittable()
    tensor_map: Any = omittable()
    allocation: int | None = omittable()
    offset: int | None = omittable()
    unwritten: list[tuple[int, int]] | None = omittable()
    """From the simulator: the ranges of bytes that still hold nothing defined. Of more than 4,096, the longest."""


@dataclass(frozen=True, kw_only=True)
class Verdict(Record):
    """What a run's answer says of the kernel."""

    device: Device | LaterName
    target: str
    status: Status | LaterName
    """`ok` ran to its end, and can still have findings. `fault` was stopped. `inconclusive` ran out of budget."""
    reason: str | None = omittable()
    """Which budget an `inconclusive` run used up, how far it got, and what raises that budget."""
    findings: list[Finding] = field(default_factory=list)
    warnings: list[RunWarning] = field(default_factory=list)
    checks: list[FindingKind | LaterName] = field(default_factory=list)
    """The kinds of finding that the device looked for."""
    schedules: int | None = omittable()
    """If the request asked for other orders: how many were run."""
    counters: Counters | None = omittable()
    """If the request asked for them, and the run is `ok`."""
    stdout: str = ""
    truncated: bool = False
    """Findings or `stdout` were cut."""
    kernel_ms: float | None = omittable()
    """The kernel's own time on a GPU. With `repeat`, the median."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Warnings."""

    @property
    def orders(self) -> int:
        return self.schedules or 1

    def faults(self, pedantic: bool = False) -> list[Finding]:
        return [*self.findings, *self.warnings] if pedantic else self.findings

    def passes(self, pedantic: bool = False) -> bool:
        return self.status == "ok" and not self.faults(pedantic)

    def messages(self, file: Path | None = None) -> list[str]:
        """`file` is the kernel's."""
        diagnostics = [diagnostic.text(file) for diagnostic in self.diagnostics]
        return diagnostics + folded_texts(self.findings, file) + folded_texts(self.warnings, file)

    def summary(self) -> str:
        counts = counted(len(self.findings), "finding")
        if self.warnings:
            counts += f", {counted(len(self.warnings), 'warning')}"
        if self.orders > 1:
            counts += f" in {self.orders} orders"
        return printable(f"{self.status} on the {self.device} ({self.target}), {counts}. {self.reason or ''}").strip()

    def profile(self, file: Path | None = None, most_ops: int = profile_text.SHOWN_OPS) -> str:
        lines = [profile_text.report(self.counters, file, most_ops)] if self.counters else []
        return "\n".join([*lines, self.summary()])


@dataclass(frozen=True, kw_only=True)
class RunAnswer(Verdict):
    key: str
    cache: CacheResult | LaterName
    timing: Timing | None = omittable()
    """The launches that `repeat` asked for, or as many as the time limit allowed."""
    instructions: int | None = omittable()
    """With `count_instructions`, for an `ok` run on the simulator: one for each instruction that a plane executed."""
    buffers: list[BufferAfter] = field(default_factory=list)
    """Every buffer after the run, in the form in which it came. Empty for a sample, or if the run's process died."""
