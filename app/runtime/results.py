"""What a run gives back, on either device."""

from dataclasses import dataclass

from cubekiln.wire.binary import Bytes
from cubekiln.wire.counters import Counters
from cubekiln.wire.findings import FindingKind
from cubekiln.wire.runs import Status, Timing

ByteRanges = tuple[tuple[int, int], ...]
"""Each from its first byte to the one after its last."""


@dataclass(frozen=True, slots=True)
class Access:
    """What one unit did, and where in the kernel."""

    action: str
    """Such as `read`, `write`, `atomic`, `async write` or `wait`."""
    cube: tuple[int, int, int]
    unit: tuple[int, int, int]
    cuda_line: int | None
    """From 1, in the CUDA source. Only NVRTC's PTX gives it, and only with line info."""
    op: int | None = None
    """The op's number, where the PTX came with a line table."""


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    message: str
    accesses: tuple[Access, ...] = ()
    """The access at fault, then the earlier one that it conflicts with, if there is one."""
    array: str | None = None
    index: int | None = None
    """In items of `array`."""
    count: int = 1
    """How many accesses by the same ops to the same array this stands for."""
    seed: int | None = None
    """Of the order that gave it, unless that is the plain one."""


@dataclass(frozen=True, slots=True)
class RunResult:
    status: Status
    buffers: tuple[Bytes, ...]
    """Each binding's memory when the run ended or stopped."""
    checks: tuple[FindingKind, ...] = ()
    findings: tuple[Finding, ...] = ()
    stdout: str = ""
    truncated: bool = False
    """Findings or `stdout` were cut at their cap."""
    reason: str | None = None
    """Why an `inconclusive` run gave up."""
    kernel_ms: float | None = None
    """The kernel's time on a GPU."""
    timing: Timing | None = None
    warnings: tuple[Finding, ...] = ()
    """What the PTX ISA leaves undefined but shipped kernels rely on, and results that differ between orders."""
    unwritten: tuple[ByteRanges, ...] = ()
    """For each binding, from the simulator."""
    schedules: int | None = None
    """How many orders the simulator ran."""
    instructions: int | None = None
    """One for each that a plane executed, if the simulator was to count them."""
    counters: Counters | None = None
    """Each op has only its `op_number`."""
