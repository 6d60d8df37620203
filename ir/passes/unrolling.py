"""Finds the loops that keep a local array out of registers: once they are unrolled, only constants index it."""

from collections import defaultdict

from ir.core import Const, Kernel, Op, Region, Value
from ir.dialects import branch, memory, text

_REGISTER_FILE_BYTES = 4 * 255
_MOST_OPS_UNROLLED = 8192
_MOST_OPS_BEHIND_AN_INDEX = 256


def loops_to_unroll(kernel: Kernel) -> set[Op]:
    survey = _LoopSurvey()
    survey.region(kernel.body)
    chosen: set[Op] = set()
    for indices in survey.indices.values():
        needed = [survey.loops_behind(index) for index in indices]
        if None not in needed:
            chosen.update(*filter(None, needed))
    return chosen


def copies_of(region: Region, most: int) -> int:
    """How many copies of a loop's body fit in that many ops. None do if it holds what must stand only once."""
    size = 0
    for op in region.walk():
        size += 1
        if size > most or _is_unique(op):
            return 0
    return most // size


def _is_unique(op: Op) -> bool:
    """The labels and registers of inline assembly may have no scope of their own."""
    if op.definition is memory.DECLARE_VARIABLE:
        return bool(op.attrs["addr_space"] != "Local")
    return op.definition is text.ASM


class _LoopSurvey:
    def __init__(self) -> None:
        self.indices: defaultdict[Value, list[Value]] = defaultdict(list)
        """For each small local variable, those that are no constants."""
        self.counters: dict[Value, Op] = {}
        """Those of the loops that we can afford to unroll."""

    def region(self, region: Region) -> int:
        """Returns how many ops it would have with all its affordable loops unrolled."""
        size = len(region.ops)
        for op in region.ops:
            if op.regions:
                size += self.control(op)
            elif op.definition is memory.INDEX and type(op.operands[1]) is not Const:
                self.index(*op.operands)
        return size

    def index(self, base: Value, index: Value) -> None:
        if base.pointer.space == "Local" and base.pointer.pointee.size <= _REGISTER_FILE_BYTES:
            while inner := base.made_by(memory.INDEX):
                base = inner.operands[0]
            self.indices[base].append(index)

    def control(self, op: Op) -> int:
        trips = branch.trip_count(op.operands[:3]) if op.definition is branch.RANGE_LOOP else None
        size = sum(map(self.region, op.regions))
        if trips is None or trips * size > _MOST_OPS_UNROLLED:
            return size
        self.counters[op.regions[0].args[0]] = op
        return trips * size

    def loops_behind(self, index: Value) -> set[Op] | None:
        """The loops whose counters settle the index, or None if anything else has a say."""
        loops, seen, pending = set(), {index}, [index]
        while pending:
            value = pending.pop()
            if value in self.counters:
                loops.add(self.counters[value])
            elif value.op and value.op.definition.pure and value.op.operands:
                pending += [operand for operand in value.op.operands if operand not in seen]
                seen.update(value.op.operands)
            elif not isinstance(value, Const):
                return None
            if len(seen) > _MOST_OPS_BEHIND_AN_INDEX:
                return None
        return loops
