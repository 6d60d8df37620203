"""Which launches the native engine may try. Each list here says what it knows, so anything new is left to NumPy."""

from dataclasses import replace

from app.runtime.packing import PackedLaunch
from app.simulator.assembly import assemble
from app.simulator.checks import Checks, Wanted
from app.simulator.checks.barriers import Barriers
from app.simulator.checks.doubts import Doubts
from app.simulator.checks.numbered_barriers import NumberedBarriers
from app.simulator.checks.ordering.observer import Atomics, Ordering
from app.simulator.checks.ordering.signals import Signals
from app.simulator.checks.races import Races
from app.simulator.checks.read_only_loads import ReadOnlyLoads
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shared_reads import SharedReads
from app.simulator.checks.undefined.follower import Follower
from app.simulator.checks.undefined.memory import MemoryMarks
from app.simulator.checks.wording import wording_for
from app.simulator.checks.wrapped_indices import WrappedIndices
from app.simulator.instructions.decoded import Code
from app.simulator.machine.budget import Budget, Meter
from app.simulator.machine.regions import MemoryRegion, Storage
from app.simulator.plan import Plan

_REPORT_NOTHING = (Ordering, Visits, Signals, Atomics)
_COVERED = (Races, SharedReads, ReadOnlyLoads, MemoryMarks, Follower, WrappedIndices, Barriers, NumberedBarriers)
"""The native engine gives up wherever one of these could report."""


class NotSupportedError(Exception):
    """The native engine leaves every launch of this kernel. The message says why."""


def register_bytes_on_numpy(code: Code, has_unwritten_bytes: bool) -> int:
    """The size of the other engine's batches depends on this. Raises unless all the kernel's checks are covered."""
    meter = Meter(Budget())
    unwritten = {MemoryRegion("", 0, 1, Storage(1, meter)): ((0, 1),)} if has_unwritten_bytes else {}
    checks = Checks(code, Wanted(wording_for(Plan().form), unwritten=unwritten), Doubts(set()), meter)
    for observer in checks.observers:
        if type(observer) not in _REPORT_NOTHING + _COVERED:
            raise NotSupportedError(f"the check {type(observer).__name__}")
    if any(section.on_entry for section in checks.code.sections):
        raise NotSupportedError("a check that adds steps of its own")
    return assemble(checks.code).register_bytes


def suits(code: Code, launch: PackedLaunch, plan: Plan) -> bool:
    """`validate` is known, since what a guard catches is not traced. So is `quick_sums` without a matrix op."""
    manifest = code.layout.manifest
    known = replace(
        Plan(),
        validate=plan.validate,
        check_overlap=plan.check_overlap,
        has_exact_sums=plan.has_exact_sums,
        counts_instructions=plan.counts_instructions,
        form=plan.form,
        unwritten=plan.unwritten,
        line_ops=plan.line_ops,
        on_progress=plan.on_progress,
    )
    overlap = any(len(allocation.offsets) > 1 for allocation in launch.allocations)
    return (
        plan == known
        and all(launch.cube_count)
        and manifest.cluster_dim == (1, 1, 1)
        and not manifest.cooperative
        and not (plan.check_overlap and overlap)
        and (plan.has_exact_sums or not any(each.traits.tensor_work for each in code.instructions))
    )
