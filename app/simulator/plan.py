"""What a caller wants of a simulated run, beyond the launch itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from app.runtime.results import ByteRanges
from app.simulator.numerics import tensor_cores


@dataclass(frozen=True, slots=True)
class Plan:
    schedules: int | Literal["auto"] = 1
    """How many orders to try. `auto` tries several for a kernel with atomics, as far as the budget goes."""
    seed: int = 0
    """Of the first order. The others count on from it."""
    validate: bool = False
    """Report what checked indices drop. The code must have been compiled with `marks_guards`."""
    check_overlap: bool = False
    """Report bytes that are written through one binding and touched through another."""
    counters: bool = False
    counts_instructions: bool = False
    """That one total of the counters, at almost no cost."""
    sample: int | None = None
    """Run only this many cubes, and scale their counts up."""
    has_exact_sums: bool = True
    exact_sums: tensor_cores.ExactSums = tensor_cores.exact_sums
    """Any other must give the same bits."""
    form: str = "cubekiln-1"
    """In whose words a message names a fix: a kernel's form, or `triton`."""
    unwritten: Mapping[int, ByteRanges] = field(default_factory=dict)
    """By binding."""
    line_ops: Sequence[int | None] = ()
    """For NVRTC's code, the op of each line of the CUDA source. With a `SourceTable`, that of each site."""
    allows_native: bool = True
    on_progress: Callable[[int, int], None] | None = None
    """Is told twice a second how many cubes have finished, and of how many. Each order counts them again."""
