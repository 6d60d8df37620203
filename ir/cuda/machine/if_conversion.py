"""Replaces a branch whose arms are a few cheap ops by those ops, and a select for each result.

No load is ever run on speculation. A marker stands for the branch, since a checker reports an undefined value where it
decides one.
"""

from collections.abc import Sequence

from ir.core import Op, Region, Value
from ir.dialects import bitwise, branch, cmp, general, math
from ir.passes import markers
from ir.passes.base import Choice, Choose, Pass
from ir.passes.rewriter import Rewriter

_MOST_OPS = 6
"""With the selects. A branch that may diverge takes three instructions itself."""
_CHEAP = frozenset(
    {
        *(math.I_ADD, math.I_SUB, math.I_MUL, math.S_NEG, math.F_ADD, math.F_SUB, math.F_MUL, math.F_NEG, math.F_ABS),
        *(bitwise.AND, bitwise.OR, bitwise.XOR, bitwise.NOT, bitwise.SHL, bitwise.SHR),
        *(cmp.S_MIN, cmp.S_MAX, cmp.U_MIN, cmp.U_MAX, cmp.F_MIN, cmp.F_MAX, *cmp.COMPARISONS),
        *(general.BOOL_AND, general.BOOL_OR, general.BOOL_NOT, general.SELECT, markers.BRANCHED),
    }
)


class ConvertIfs(Pass):
    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        self.is_idle = not b.options.optimize

    def choose(self, proceed: Choose, choice: Choice) -> Sequence[Value]:
        """Only the arms that have been built show what they cost, so their ops are asked for a second time."""
        b, ops_before = self.b, len(self.b.ops)
        results = proceed(choice)
        if len(b.ops) != ops_before + 1 or b.ops[-1].definition is not branch.IF:
            return results
        if _is_outer_guard(b.ops[-1]):
            self._join_guards(b.ops.pop())
            return results
        if not _is_small(b.ops[-1]):
            return results
        built, origin = b.ops.pop(), b.origin
        condition, holds = _without_negation(built.operands[0])
        b.origin = built.origin
        b.add(markers.BRANCHED, (condition,), types=())
        then = self._speculate(built.regions[0], condition, holds)
        otherwise = self._speculate(built.regions[1], condition, not holds)
        b.origin = built.origin
        chosen = {
            result: b.select(built.operands[0], if_true, if_false)
            for result, if_true, if_false in zip(built.results, then, otherwise, strict=True)
        }
        b.origin = origin
        return [chosen.get(result, result) for result in results]

    def _join_guards(self, outer: Op) -> None:
        b = self.b
        *tests, inner, _ = outer.regions[0].ops
        b.ops += tests
        b.insert(Op(markers.BRANCHED, _without_negation(outer.operands[0])[:1], {"only_if": ()}, (), outer.origin), ())
        inner.operands = (b(general.BOOL_AND, outer.operands[0], inner.operands[0]),)
        b.ops.append(inner)

    def _speculate(self, arm: Region, condition: Value, holds: bool) -> list[Value]:
        b, copies = self.b, dict[Value, Value]()
        *ops, end = arm.ops
        for op in ops:
            b.origin, operands = op.origin, [copies.get(value, value) for value in op.operands]
            if op.definition is markers.BRANCHED:
                b.add(markers.BRANCHED, (condition, *operands), {"only_if": (holds, *op.attrs["only_if"])}, ())
            else:
                copies[op.result] = b(op.definition, *operands)
        return [copies.get(value, value) for value in end.operands]


def _without_negation(condition: Value) -> tuple[Value, bool]:
    """A select drops the negation, and a marker stays only while its operands do."""
    negation = condition.made_by(general.BOOL_NOT)
    return (negation.operands[0], False) if negation else (condition, True)


def _is_guard(op: Op) -> bool:
    """An `if` with no results, and nothing to do unless its condition holds."""
    return op.definition is branch.IF and not op.results and op.regions[1].ops[0].definition is branch.YIELD


def _is_outer_guard(choice: Op) -> bool:
    """Whether all that it guards is a test and a second guard."""
    ops = choice.regions[0].ops
    if not _is_guard(choice) or not 2 <= len(ops) <= 3 or ops[-1].definition is not branch.YIELD:
        return False
    return _is_guard(ops[-2]) and all(op.definition in cmp.COMPARISONS for op in ops[:-2])


def _is_small(choice: Op) -> bool:
    if not choice.results or len(choice.results) + sum(len(arm.ops) - 1 for arm in choice.regions) > _MOST_OPS:
        return False
    return all(
        arm.ops[-1].definition is branch.YIELD and all(op.definition in _CHEAP for op in arm.ops[:-1])
        for arm in choice.regions
    )
