"""The compiler as a list of steps. `python -m ir.show` prints a kernel after any of them, or after any pass of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from cubekiln.core.diagnostics import Report
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import Target
from ir.compilation import Compilation
from ir.core import Kernel
from ir.cuda import matrices
from ir.cuda.assembler_faults import DETOURS
from ir.cuda.describe import describe
from ir.cuda.emit.program import CudaSource, emit
from ir.cuda.legalise import legaliser
from ir.cuda.legalise.legal import assert_legal
from ir.cuda.legalise.legaliser import naming_lanes
from ir.cuda.machine import division
from ir.cuda.machine.algebra import Algebra
from ir.cuda.machine.forwarding import Forward
from ir.cuda.machine.fusion import fuse
from ir.cuda.machine.if_conversion import ConvertIfs
from ir.cuda.machine.loops import Hoist, Rotate
from ir.cuda.machine.lowering import ToRegisters
from ir.cuda.machine.partial_unrolling import UnrollPartly
from ir.cuda.machine.trigonometry import Trigonometry
from ir.cuda.machine.verifier import assert_machine_form
from ir.cuda.machine.widening import widen_accesses
from ir.cuda.ptx.library import CudaToPtx
from ir.cuda.ptx.program import Ptx, print_ptx
from ir.cuda.requirements import check_memory
from ir.cuda.warpgroups import Pin
from ir.listing import listing, listing_origins
from ir.options import Options
from ir.passes import desugar, fold
from ir.passes.base import MakePass, expanding, folding
from ir.passes.bounds import Guard
from ir.passes.conditions import Conditions
from ir.passes.counting import count_loops
from ir.passes.dce import eliminate_dead_code
from ir.passes.group_counts import count_groups
from ir.passes.induction import Induction
from ir.passes.loop_state import ForwardState
from ir.passes.merging import merge_branches
from ir.passes.promote import Promote
from ir.passes.rewriter import rewrite
from ir.passes.simplify import simplify
from ir.passes.sinking import sink
from ir.passes.unrolling import unroll_shared_walks, unroll_short_and_needed, unroll_single_trips
from ir.verifier import assert_sound


@dataclass(frozen=True)
class Step:
    name: str
    work: Callable[..., Compilation | None]
    """Takes a compilation, then the passes. It returns a copy, or None if it has worked in place."""
    verify: Callable[[Kernel], None]
    """Raises unless the kernel has the form that the step must leave. Only tests and `ir.show` pay for it."""
    passes: Mapping[str, MakePass] = field(default_factory=dict)
    """They share one copy of the kernel, and each op meets them in this order."""
    is_optional: bool = False

    def run(self, compilation: Compilation) -> Compilation:
        if self.is_optional and not compilation.options.optimize:
            return compilation
        return self.work(compilation, *self.passes.values()) or compilation


TO_SIMPLIFIED = (
    Step(
        "simplify",
        simplify,
        assert_sound,
        {
            "fold": folding(fold.RULES),
            "desugar": expanding(desugar.EXPANSIONS),
            "fragments": expanding(matrices.EXPANSIONS),
            "unroll": unroll_short_and_needed,
            "guard": Guard,
            "promote": Promote,
            "pin": Pin,
        },
    ),
    Step("count-groups", count_groups, assert_sound),
)
TO_TIDY_CONTROL = (
    Step("count-loops", count_loops, assert_sound, is_optional=True),
    Step("sink", sink, assert_sound, is_optional=True),
    Step("merge", merge_branches, assert_sound, is_optional=True),
)
"""NVRTC does these itself, and the CUDA should read as the kernel was written."""
TO_MACHINE_FORM = (
    Step(
        "lower",
        rewrite,
        assert_machine_form,
        {
            "fold": folding(fold.RULES),
            "avoid-faults": expanding(DETOURS),
            "legalise-types": expanding(legaliser.BY_TYPE),
            "legalise-ops": expanding(legaliser.EXPANSIONS),
            "unroll": unroll_shared_walks,
            "forward-state": ForwardState,
            "unroll-partly": UnrollPartly,
            "conditions": Conditions,
            "induction": Induction,
            "registers": ToRegisters,
            "forward": Forward,
            "convert-ifs": ConvertIfs,
            "rotate": Rotate,
            "algebra": Algebra,
            "division": folding(division.FOLDS),
            "trigonometry": Trigonometry,
            "hoist": Hoist,
        },
    ),
    Step("dce", eliminate_dead_code, assert_machine_form, is_optional=True),
    Step("fuse", fuse, assert_machine_form, is_optional=True),
    Step("widen", widen_accesses, assert_machine_form, is_optional=True),
)
TO_LEGAL_FORM = (
    Step(
        "legalise",
        rewrite,
        assert_legal,
        {
            "fold": folding(fold.RULES),
            "avoid-faults": expanding(naming_lanes(DETOURS)),
            "legalise-types": expanding(naming_lanes(legaliser.BY_TYPE)),
            "legalise-ops": expanding(naming_lanes(legaliser.EXPANSIONS)),
            "unroll": unroll_single_trips,
            "forward-state": ForwardState,
        },
    ),
    Step("dce", eliminate_dead_code, assert_legal, is_optional=True),
)
STEPS = {"ptx": TO_SIMPLIFIED + TO_TIDY_CONTROL + TO_MACHINE_FORM, "nvrtc": TO_SIMPLIFIED + TO_LEGAL_FORM}
"""Of each back end. Its printer takes what the last one leaves."""


def run(steps: Sequence[Step], compilation: Compilation, *, verify: bool = False) -> Compilation:
    for step in steps:
        compilation = step.run(compilation)
        if verify:
            step.verify(compilation.kernel)
    return compilation


class Build:
    """One kernel on its way to one target. Each output is made when it is first asked for."""

    def __init__(self, kernel: Kernel, target: Target, options: Options, *, verify: bool = False) -> None:
        self.submitted = kernel
        self.target = target
        self.options = options
        self._run = partial(run, verify=verify)
        first_steps = TO_SIMPLIFIED + TO_TIDY_CONTROL if options.backend == "ptx" else TO_SIMPLIFIED
        self._simplified = self._run(first_steps, Compilation(kernel, target, options))
        self.layout = self._simplified.layout
        check_memory(self._simplified.kernel, self.layout, target, Report())

    @cached_property
    def manifest(self) -> Manifest:
        return describe(self._simplified)

    @cached_property
    def _for_people(self) -> Compilation:
        """People read the CUDA, so it keeps its loops and arrays for NVRTC to deal with."""
        if not self._simplified.is_for_ptx_only:
            return self._simplified
        options = replace(self.options, backend="nvrtc")
        return self._run(TO_SIMPLIFIED, Compilation(self.submitted, self.target, options))

    @cached_property
    def legal(self) -> Kernel:
        return self._run(TO_LEGAL_FORM, self._for_people).kernel

    @cached_property
    def cuda(self) -> CudaSource:
        simplified, layout = self._for_people, self.layout
        if simplified is not self._simplified:
            layout = simplified.layout.with_offsets_of(layout)
        return emit(self.legal, self.options, layout, simplified.aliasing)

    @cached_property
    def listing(self) -> str:
        """From a copy of its own, since the CUDA must not depend on whether the values have been named."""
        return listing(self._run(TO_LEGAL_FORM, self._for_people).kernel)

    @cached_property
    def listing_origins(self) -> list[int | None]:
        return listing_origins(self.legal)

    @cached_property
    def machine_form(self) -> Kernel:
        return self._run(TO_MACHINE_FORM, self._simplified).kernel

    def ptx(self, cuda_to_ptx: CudaToPtx) -> Ptx:
        """`cuda_to_ptx` is called only for a kernel that has maths functions."""
        cuda_lines: dict[int, int] = {}
        if self.options.line_info:
            for line, origin in enumerate(self.cuda.origins, 1):
                if origin is not None:
                    cuda_lines.setdefault(origin, line)
        return print_ptx(self.machine_form, self.target, self.options, self.layout, cuda_to_ptx, cuda_lines)
