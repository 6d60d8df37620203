"""Tells the analysis of ranges what each branch and loop settles, and drops the branches that this decides.

A condition holds in its arm, and after the branch if the other arm leaves. So a bounds check goes if the kernel has
already returned for the same reason.
"""

from collections.abc import Sequence
from functools import partial

from ir.builder import Fill
from ir.core import Const, Value
from ir.dialects import branch, cmp, general
from ir.passes.base import Choice, Choose, Loop, Pass, Repeat
from ir.passes.rewriter import Rewriter

_DEEPEST_LOGIC = 4


class Conditions(Pass):
    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        self.is_idle = not b.options.optimize
        self._ranges = b.ranges

    def choose(self, proceed: Choose, choice: Choice) -> Sequence[Value]:
        if choice.definition is not branch.IF:
            return proceed(choice._replace(arms=[arm and partial(self._ranges.within, arm) for arm in choice.arms]))
        condition = choice.selector
        if (holds := self._truth(condition)) is not None:
            taken = choice.arms[0 if holds else 1]
            return (taken() if taken else None) or ()
        left: list[bool] = []

        def knowing(holds: bool, arm: Fill | None) -> Sequence[Value] | None:
            self._assume(condition, holds)
            yielded = arm() if arm else None
            if self.b.ended:
                left.append(holds)
            return yielded

        (then, otherwise), within = choice.arms, self._ranges.within
        arms = partial(within, knowing, True, then), partial(within, knowing, False, otherwise)
        results = proceed(Choice(branch.IF, condition, choice.attrs, arms, choice.types))
        if len(left) == 1:
            self._assume(condition, not left[0])
        return results

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        def turn(*args: Value) -> Sequence[Value] | None:
            if loop.bounds:
                self._ranges.assume_below(args[0], loop.bounds[1], True)
            return loop.body(*args)

        return proceed(loop._replace(body=partial(self._ranges.within, turn)))

    def _assume(self, condition: Value, holds: bool, depth: int = 0) -> None:
        if (op := condition.op) is None or depth > _DEEPEST_LOGIC:
            return
        if op.definition is general.BOOL_NOT:
            self._assume(op.operands[0], not holds, depth + 1)
        elif op.definition is (general.BOOL_AND if holds else general.BOOL_OR):
            for part in op.operands:
                self._assume(part, holds, depth + 1)
        elif ordering := cmp.ORDERINGS.get(op.definition):
            lhs, rhs = ordering.sides(op)
            self._ranges.assume_below(lhs, rhs, holds != ordering.is_negated)
        elif op.definition in (cmp.I_EQUAL, cmp.I_NOT_EQUAL):
            lhs, rhs = op.operands
            self._assume_equal(lhs, rhs, holds == (op.definition is cmp.I_EQUAL))

    def _assume_equal(self, lhs: Value, rhs: Value, holds: bool) -> None:
        for first, second in (lhs, rhs), (rhs, lhs):
            if holds:
                self._ranges.assume_below(first, second, False)
            elif self._ranges.is_below(first, second) is False:
                self._ranges.assume_below(second, first, True)

    def _truth(self, condition: Value, depth: int = 0) -> bool | None:
        """The condition may have been computed before anything was known of its operands."""
        if isinstance(condition, Const):
            return bool(condition.value)
        if (op := condition.op) is None or depth > _DEEPEST_LOGIC:
            return None
        if ordering := cmp.ORDERINGS.get(op.definition):
            return _negated(self._ranges.is_below(*ordering.sides(op)), ordering.is_negated)
        if op.definition is general.BOOL_NOT:
            return _negated(self._truth(op.operands[0], depth + 1), True)
        if op.definition in (general.BOOL_AND, general.BOOL_OR):
            parts = [self._truth(part, depth + 1) for part in op.operands]
            return _joined(parts, decisive=op.definition is general.BOOL_OR)
        if op.definition in (cmp.I_EQUAL, cmp.I_NOT_EQUAL):
            lhs, rhs = op.operands
            differ = _joined([self._ranges.is_below(lhs, rhs), self._ranges.is_below(rhs, lhs)], decisive=True)
            return _negated(differ, op.definition is cmp.I_EQUAL)
        return None


def _negated(truth: bool | None, negates: bool) -> bool | None:
    return None if truth is None else truth != negates


def _joined(parts: Sequence[bool | None], decisive: bool) -> bool | None:
    """One true part decides an `or`, and one false part an `and`."""
    if decisive in parts:
        return decisive
    return None if None in parts else not decisive
