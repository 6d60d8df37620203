"""Integer arithmetic in a form that shows what two values share: a part that varies, plus a constant.

Unrolled code computes many indices that differ by constants. In this form the varying part is computed once, and each
constant ends as the offset of a load or store. Every rule holds for all inputs, wrapping included.
"""

from collections.abc import Callable

from ir.core import Const, Op, Value, constant
from ir.cuda.legalise.legal import WORDS
from ir.cuda.machine.base import Machine
from ir.cuda.machine.bits import full
from ir.declare import OpDef
from ir.dialects import bitwise, cmp, general, math
from ir.passes import fold
from ir.types import BOOL, Kind

Rule = Callable[[Machine, Op], Value | None]


def parts(value: Value, definition: OpDef, neutral: int) -> tuple[Value, int]:
    """The two operands of the op that made the value, if that is of this kind and has a constant."""
    op = value.op
    if op is not None and op.definition is definition and type(number := op.operands[1]) is Const:
        return op.operands[0], number.value
    return value, neutral


def sum_without_wrap(b: Machine, value: Value) -> tuple[Value, int]:
    """The value as a natural number plus a natural constant, whose sum its type holds."""
    varying, offset = parts(value, math.I_ADD, 0)
    return (varying, offset) if offset > 0 and b.bits[varying][0] + offset <= value.scalar.highest else (value, 0)


def plus(b: Machine, value: Value, number: int) -> Value:
    return b(math.I_ADD, value, constant(value.type, number)) if number else value


def times(b: Machine, value: Value, number: int) -> Value:
    return b(math.I_MUL, value, constant(value.type, number)) if number != 1 else value


def _add(b: Machine, op: Op) -> Value | None:
    if type(op.operands[1]) is Const:
        return None
    lhs, lhs_offset = parts(op.operands[0], math.I_ADD, 0)
    rhs, rhs_offset = parts(op.operands[1], math.I_ADD, 0)
    if lhs_offset or rhs_offset:
        return plus(b, b(math.I_ADD, lhs, rhs), lhs_offset + rhs_offset)
    return _invariants_first(b, lhs, rhs) or _invariants_first(b, rhs, lhs) if b.depths else None


def _invariants_first(b: Machine, total: Value, term: Value) -> Value | None:
    """(a + i) + b is (a + b) + i, whose first sum can leave the loop of i."""
    depth = b.depths.get(total, 0)
    if b.depths.get(term, 0) >= depth or not (inner := total.made_by(math.I_ADD)):
        return None
    for invariant, varying in (inner.operands, inner.operands[::-1]):
        if b.depths.get(invariant, 0) < depth:
            return b(math.I_ADD, b(math.I_ADD, invariant, term), varying)
    return None


def _subtract(b: Machine, op: Op) -> Value | None:
    lhs, rhs = op.operands
    if isinstance(rhs, Const):
        return plus(b, lhs, -rhs.value)
    lhs, lhs_offset = parts(lhs, math.I_ADD, 0)
    rhs, rhs_offset = parts(rhs, math.I_ADD, 0)
    return plus(b, b(math.I_SUB, lhs, rhs), lhs_offset - rhs_offset) if lhs_offset or rhs_offset else None


def _multiply(b: Machine, op: Op) -> Value | None:
    lhs, rhs = op.operands
    if not isinstance(rhs, Const):
        return None
    varying, offset = parts(lhs, math.I_ADD, 0)
    if offset:
        return plus(b, times(b, varying, rhs.value), offset * rhs.value)
    varying, factor = parts(lhs, math.I_MUL, 1)
    return times(b, varying, factor * rhs.value) if factor != 1 else None


def _shift_left(b: Machine, op: Op) -> Value | None:
    value, count = op.operands
    if isinstance(count, Const) and 0 <= count.value < value.scalar.bits:
        return times(b, value, 1 << count.value)
    return None


def _carries(b: Machine, varying: Value, offset: int, low_bits: int) -> bool:
    """Whether adding the constant can carry out of those bits."""
    top, mask = b.bits[varying]
    return min(top, mask & low_bits) + (offset & low_bits) > low_bits


def _shift_right(b: Machine, op: Op) -> Value | None:
    value, count = op.operands
    if not isinstance(count, Const) or not 0 < count.value < value.scalar.bits or not b.bits.is_natural(value):
        return None
    places = count.value
    if b.bits[value][0] >> places == 0:
        return constant(value.type, 0)
    varying, offset = sum_without_wrap(b, value)
    if offset and not _carries(b, varying, offset, (1 << places) - 1):
        return plus(b, b(bitwise.SHR, varying, count), offset >> places)
    varying, factor = parts(value, math.I_MUL, 1)
    if factor > 1 and b.bits[varying][0] * factor <= value.scalar.highest:
        if factor % (1 << places) == 0:
            return times(b, varying, factor >> places)
        if factor.bit_count() == 1:
            return b(bitwise.SHR, varying, places - factor.bit_length() + 1)
    varying, earlier = parts(value, bitwise.SHR, 0)
    if earlier and earlier + places < value.scalar.bits:
        return b(bitwise.SHR, varying, earlier + places)
    if total := value.made_by(math.I_ADD):
        return _shifted_sum(b, total, count)
    return None


def _shifted_sum(b: Machine, total: Op, count: Const) -> Value | None:
    """A term that is all shifted out, and cannot carry, plays no part."""
    low_bits = (1 << count.value) - 1
    for kept, lost in (total.operands, total.operands[::-1]):
        if b.bits[lost][0] + (b.bits[kept][1] & low_bits) <= low_bits:
            return b(bitwise.SHR, kept, count)
    return None


def _and(b: Machine, op: Op) -> Value | None:
    value, selector = op.operands
    if not isinstance(selector, Const):
        return None
    kept, possible = selector.value & full(value.type), b.bits[value][1]
    if not possible & kept:
        return constant(value.type, 0)
    if not possible & ~kept:
        return value
    inner, earlier = parts(value, bitwise.AND, -1)
    if inner is not value:
        return b(bitwise.AND, inner, constant(value.type, kept & earlier))
    if not (total := value.made_by(math.I_ADD)):
        return None
    reach = (1 << kept.bit_length()) - 1
    for term, other in (total.operands, total.operands[::-1]):
        if not b.bits[other][1] & reach:
            return b(bitwise.AND, term, selector)
    varying, offset = parts(value, math.I_ADD, 0)
    is_disjoint = not b.bits[varying][1] & offset & reach
    if offset and (is_disjoint or (kept == reach and not _carries(b, varying, offset, reach))):
        return plus(b, b(bitwise.AND, varying, selector), offset & kept)
    return None


def _or(b: Machine, op: Op) -> Value | None:
    """With no bit in common, `or` and `xor` are sums."""
    lhs, rhs = op.operands
    if not b.bits[lhs][1] & b.bits[rhs][1]:
        return b(math.I_ADD, lhs, rhs)
    for value, other in (op.operands, op.operands[::-1]):
        varying, offset = parts(value, math.I_ADD, 0)
        if offset and not offset & (b.bits[varying][1] | b.bits[other][1]):
            return plus(b, b(op.definition, varying, other), offset)
    return None


def _cast(b: Machine, op: Op) -> Value | None:
    (value,), target = op.operands, op.result.scalar
    if target not in WORDS or target.bits < value.scalar.bits:
        return None
    varying, offset = parts(value, math.I_ADD, 0) if target.bits == value.scalar.bits else sum_without_wrap(b, value)
    return plus(b, b.cast(varying, target), offset) if offset else None


def _span(b: Machine, value: Value) -> tuple[int, int]:
    """The lowest and the highest that an unsigned value can be."""
    return value.value if isinstance(value, Const) else sum_without_wrap(b, value)[1], b.bits[value][0]


def _is_below(b: Machine, lhs: Value, rhs: Value) -> bool | None:
    if lhs.scalar.kind is Kind.SIGNED and not (b.bits.is_natural(lhs) and b.bits.is_natural(rhs)):
        return None
    (lhs_lowest, lhs_highest), (rhs_lowest, rhs_highest) = _span(b, lhs), _span(b, rhs)
    return True if lhs_highest < rhs_lowest else False if lhs_lowest >= rhs_highest else None


def _ordering(*, swapped: bool, negated: bool) -> Rule:
    def rule(b: Machine, op: Op) -> Value | None:
        holds = _is_below(b, *op.operands[:: -1 if swapped else 1])
        return None if holds is None else Const(BOOL, holds != negated)

    return rule


def _extremum(is_minimum: bool) -> Rule:
    def rule(b: Machine, op: Op) -> Value | None:
        for lower, higher in (op.operands, op.operands[::-1]):
            if _is_below(b, higher, lower) is False:
                return lower if is_minimum else higher
        return None

    return rule


def _after_plain_folds(definition: OpDef, rule: Rule) -> Rule:
    plain = fold.RULES.get(definition)

    def combined(b: Machine, op: Op) -> Value | None:
        return (plain and plain(b, op)) or (rule(b, op) if op.operands[0].type in WORDS else None)

    return combined


_ON_WORDS: dict[OpDef, Rule] = {
    math.I_ADD: _add,
    math.I_SUB: _subtract,
    math.I_MUL: _multiply,
    bitwise.SHL: _shift_left,
    bitwise.SHR: _shift_right,
    bitwise.AND: _and,
    bitwise.OR: _or,
    bitwise.XOR: _or,
    general.CAST: _cast,
    **dict.fromkeys((cmp.U_LESS_THAN, cmp.S_LESS_THAN), _ordering(swapped=False, negated=False)),
    **dict.fromkeys((cmp.U_GREATER_THAN, cmp.S_GREATER_THAN), _ordering(swapped=True, negated=False)),
    **dict.fromkeys((cmp.U_LESS_THAN_OR_EQUAL, cmp.S_LESS_THAN_OR_EQUAL), _ordering(swapped=True, negated=True)),
    **dict.fromkeys((cmp.U_GREATER_THAN_OR_EQUAL, cmp.S_GREATER_THAN_OR_EQUAL), _ordering(swapped=False, negated=True)),
    **dict.fromkeys((cmp.U_MIN, cmp.S_MIN), _extremum(is_minimum=True)),
    **dict.fromkeys((cmp.U_MAX, cmp.S_MAX), _extremum(is_minimum=False)),
}
FOLDS = {definition: _after_plain_folds(definition, rule) for definition, rule in _ON_WORDS.items()}
