"""Merges loads, or stores, of neighbouring elements into one wide access, where its address is sure to be aligned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ir.analyses.known_bits import KnownBits
from ir.compilation import Compilation
from ir.core import Op, Value
from ir.cuda.machine import ops
from ir.cuda.machine.addresses import WIDEST_ACCESS
from ir.passes import pinned
from ir.types import Type

_ACCESSES = (ops.LOAD, ops.FIXED_LOAD, ops.STORE)
_MOST_ELEMENTS = 4


def widen_accesses(compilation: Compilation) -> None:
    pending = [compilation.kernel.body]
    for region in pending:
        pending += [inner for op in region.ops for inner in op.regions]
        region.ops = _widened(region.ops, compilation.bits)


def _widened(region: list[Op], bits: KnownBits) -> list[Op]:
    """A merged load stands where the first of its parts did, and a merged store where the last did."""
    replaced: dict[Op, Op | None] = {}
    for run in _runs(region):
        for group in _aligned_groups(run, bits):
            in_order = sorted(group, key=run.index)
            replaced.update(dict.fromkeys(group))
            stand_in = in_order[-1] if group[0].definition is ops.STORE else in_order[0]
            replaced[stand_in] = _merged(group)
    return [kept for op in region if (kept := replaced.get(op, op))] if replaced else region


def _elements(access: Op) -> Sequence[Value]:
    return access.results or access.operands[1:]


def _element_type(access: Op) -> Type:
    ty: Type = access.attrs.get("type") or access.results[0].type
    return ty


def _size(access: Op) -> int:
    return len(_elements(access)) * _element_type(access).size


def _runs(region: list[Op]) -> Iterator[list[Op]]:
    """Accesses of one kind, base and type, which may be reordered among themselves and past the ops between them."""
    open_runs: defaultdict[str, dict[object, list[Op]]] = defaultdict(dict)
    for op in region:
        if op.definition not in _ACCESSES:
            if not op.definition.pure and open_runs and _ends_runs(op):
                yield from (run for runs in open_runs.values() for run in runs.values())
                open_runs.clear()
            continue
        if op.attrs["space"] == "param":  # They are free, as the operands of whatever uses them.
            continue
        runs, key = open_runs[op.attrs["space"]], (op.definition, op.operands[0], op.attrs["array"], _element_type(op))
        for other in [other for other, run in runs.items() if _conflicts(op, run)]:
            yield runs.pop(other)
        runs.setdefault(key, []).append(op)
    yield from (run for runs in open_runs.values() for run in runs.values())


def _ends_runs(op: Op) -> bool:
    return bool(op.regions) or not (op.effects.mergeable or op.effects.remark or op.definition is pinned.READ)


def _conflicts(access: Op, run: list[Op]) -> bool:
    first = run[0]
    if access.definition is not ops.STORE and first.definition is not ops.STORE:
        return False
    if not ops.Memory.of(access).may_meet(ops.Memory.of(first)):
        return False
    if access.definition is not first.definition or access.operands[0] is not first.operands[0]:
        return True
    start, end = access.attrs["offset"], access.attrs["offset"] + _size(access)
    return any(start < other.attrs["offset"] + _size(other) and other.attrs["offset"] < end for other in run)


def _aligned_groups(run: list[Op], bits: KnownBits) -> Iterator[list[Op]]:
    if len(run) < 2:
        return
    element = _element_type(run[0]).size
    width = min(WIDEST_ACCESS, _MOST_ELEMENTS * element, bits.alignment(run[0].operands[0]))
    by_offset = {access.attrs["offset"]: access for access in run}
    while width > element:
        for start in [offset for offset in by_offset if offset % width == 0]:
            group, end = [], start
            while end < start + width and end in by_offset:
                group.append(by_offset[end])
                end += _size(group[-1])
            if end == start + width and len(group) > 1:
                for access in group:
                    del by_offset[access.attrs["offset"]]
                yield group
        width //= 2


def _merged(group: list[Op]) -> Op:
    first = group[0]
    elements = [element for access in group for element in _elements(access)]
    origins = tuple(access.origin for access in group for _ in _elements(access))
    merged = Op(first.definition, first.operands[:1], {**first.attrs, "origins": origins}, (), first.origin)
    if first.definition is ops.STORE:
        merged.operands = (first.operands[0], *elements)
    else:
        merged.results = elements
        for element in elements:
            element.op = merged
    return merged
