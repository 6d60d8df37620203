"""Moves a pure op into the one arm that uses it, in place. Units that take another way then skip it."""

from collections.abc import Iterable

from ir.compilation import Compilation
from ir.core import Op, Region, Value
from ir.dialects import branch, launch, memory
from ir.passes import markers

_STAY = frozenset({launch.SHAPE, launch.STRIDE, launch.READ_BUILTIN, markers.UNDEFINED, memory.INDEX})
"""Memory and slow registers are best read early, and where a checker sees it. Indices that differ by a constant share
one address only if they stay together."""


def sink(compilation: Compilation) -> None:
    used: dict[Region, set[Value]] = {}
    _survey(compilation.kernel.body, used)
    for region in reversed(used):  # Outer ones first, so that an op can go down several levels.
        if any(op.regions and op.definition not in branch.LOOPS for op in region.ops):
            compilation.is_for_ptx_only |= _sink_from(region, used)


def _survey(region: Region, used: dict[Region, set[Value]]) -> set[Value]:
    """Finds what each region and those inside it use."""
    values = {value for op in region.ops for value in op.operands}
    for inner in [inner for op in region.ops for inner in op.regions]:
        values |= _survey(inner, used)
    used[region] = values
    return values


def _sink_from(region: Region, used: dict[Region, set[Value]]) -> bool:
    """Says whether any op has moved."""
    needed_here: set[Value] = set()
    needed_in: dict[Value, Region] = {}
    sunk: dict[Region, list[Op]] = {}
    kept = []

    def claim(values: Iterable[Value], arm: Region) -> None:
        needed_here.update([value for value in values if needed_in.setdefault(value, arm) is not arm])

    for op in reversed(region.ops):
        arm = needed_in.get(op.results[0]) if len(op.results) == 1 and op.results[0] not in needed_here else None
        if arm and op.definition.pure and op.definition not in _STAY:
            sunk.setdefault(arm, []).append(op)
            claim(op.operands, arm)
            continue
        kept.append(op)
        needed_here.update(op.operands)
        for inner in op.regions:
            # An arm that only yields costs no jump, and a loop would repeat the op.
            if op.definition in branch.LOOPS or len(inner.ops) == 1:
                needed_here |= used[inner]
            else:
                claim(used[inner], inner)
    region.ops = kept[::-1]
    for arm, arrivals in sunk.items():
        arm.ops[:0] = reversed(arrivals)
    return bool(sunk)
