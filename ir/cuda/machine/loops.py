"""Loop rotation and loop-invariant code motion."""

from collections.abc import Sequence
from itertools import repeat
from types import MappingProxyType
from typing import NamedTuple

from ir.builder import Fill
from ir.core import Const, Op, Region, Value
from ir.cuda import ops as cuda
from ir.cuda.legalise.legal import WORDS
from ir.cuda.machine import ops
from ir.declare import PURE
from ir.dialects import branch, cmp, math
from ir.passes.base import Choice, Choose, Keep, Loop, Pass, Repeat, Scope
from ir.passes.rewriter import Rewriter
from ir.types import Kind

_OUTSIDE_LOOPS = repeat(0)
_CROWDED_STATE = 96
"""In registers. The assembler still hoists what it has room for."""


class Rotate(Pass):
    """A range loop is only entered if it runs, so it can test at its end, and what it hoists runs only then."""

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        return if_it_runs(self.b, loop, lambda: proceed(loop)) if loop.bounds else proceed(loop)


def if_it_runs(b: Rewriter, loop: Loop, turns: Fill) -> Sequence[Value]:
    """The state that `turns` gives if the range loop makes any, and else its first."""
    start, end, _ = loop.bounds
    runs = b(cmp.S_LESS_THAN if start.scalar.kind is Kind.SIGNED else cmp.U_LESS_THAN, start, end)
    return b.if_(runs, turns, lambda: loop.initial, [value.type for value in loop.initial])


class _Preheader(NamedTuple):
    """The end of the region around a loop that is being built."""

    ops: list[Op]
    scope: Scope


def _reassociate(b: Rewriter, op: Op) -> Value | None:
    lhs, rhs = op.operands
    if not b.depths or type(rhs) is Const or lhs.type not in WORDS:
        return None
    return _invariants_first(b, lhs, rhs) or _invariants_first(b, rhs, lhs)


def _invariants_first(b: Rewriter, total: Value, term: Value) -> Value | None:
    """(a + i) + b is (a + b) + i, whose first sum can leave the loop of i."""
    depth = b.depths.get(total, 0)
    if b.depths.get(term, 0) >= depth or not (inner := total.made_by(math.I_ADD)):
        return None
    for invariant, varying in (inner.operands, inner.operands[::-1]):
        if b.depths.get(invariant, 0) < depth:
            return b(math.I_ADD, b(math.I_ADD, invariant, term), varying)
    return None


class Hoist(Pass):
    """Puts each pure op before the outermost loop in which none of its operands changes."""

    folds = MappingProxyType({math.I_ADD: _reassociate})

    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        self.is_idle = not b.options.optimize
        self._depths = b.depths
        self._preheaders: list[_Preheader] = []
        self._sure_from = 0
        """From this depth on, each loop around this point is sure to reach it once it is entered."""
        self._crowded_depth = 0
        """Of the innermost loop whose state takes so many registers that what left it would be spilled."""

    def keep(self, proceed: Keep, op: Op) -> Scope:
        if not (depth := len(self._preheaders)):
            return proceed(op)
        if op.definition.pure or op.effects is PURE:
            needed = max([self._crowded_depth, *map(self._depths.get, op.operands, _OUTSIDE_LOOPS)])
            if op.definition is ops.FIXED_LOAD and op.attrs["space"] != "param":
                needed = max(needed, self._sure_from)  # Its address may be wild where it does not run.
            if needed < depth:
                self._place(op.results, needed)
                self._preheaders[needed].ops.append(op)
                return self._preheaders[needed].scope
        elif _may_end_its_unit(op):
            self._sure_from = depth
        self._place(op.results, depth)
        return proceed(op)

    def _place(self, values: Sequence[Value], depth: int) -> None:
        for value in values:
            self._depths[value] = depth

    def choose(self, proceed: Choose, choice: Choice) -> Sequence[Value]:
        if not self._preheaders:
            return proceed(choice)
        before, self._sure_from = self._sure_from, len(self._preheaders)
        regions = [self.b.region(arm) for arm in choice.arms]
        if not any(map(_may_leave, regions)):
            self._sure_from = before
        return self.b.join_arms(choice, regions, choice.types)

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        preheader = _Preheader(self.b.ops, self.b.table.scope)

        def inside(*args: Value) -> Sequence[Value] | None:
            self._preheaders.append(preheader)
            outer = self._crowded_depth
            if len(args) >= _CROWDED_STATE:
                self._crowded_depth = len(self._preheaders)
            self._place(args, len(self._preheaders))
            yielded = loop.body(*args)
            self._crowded_depth = outer
            self._preheaders.pop()
            return yielded

        results = proceed(loop._replace(body=inside))
        self._sure_from = len(self._preheaders)  # It may never end.
        return results


def _may_leave(region: Region) -> bool:
    leaving = (branch.BREAK, branch.RETURN, branch.UNREACHABLE, branch.LOOP)
    return any(op.definition in leaving or _may_end_its_unit(op) for op in region.walk())


def _may_end_its_unit(op: Op) -> bool:
    """The author's own PTX may exit or trap."""
    return op.definition is cuda.INSTRUCTION and bool(op.attrs.get("verbatim")) and op.effects.observable
