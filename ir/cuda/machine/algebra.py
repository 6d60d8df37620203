"""Integer arithmetic in a form that shows what two values share: a part that varies, plus a constant.

Unrolled code computes many indices that differ by constants. In this form the varying part is computed once, and each
constant ends as the offset of a load or store. Every rule holds for all inputs, wrapping included.
"""

from collections.abc import Sequence
from types import MappingProxyType

from ir.analyses.known_bits import ALL_ONES, UNDERSTOOD
from ir.analyses.ranges import parts
from ir.core import Const, Op, Value, constant
from ir.cuda import intrinsics
from ir.cuda.legalise.legal import WORDS
from ir.declare import OpDef
from ir.dialects import bitwise, cmp, general, math
from ir.passes.base import Fold, Keep, Loop, Pass, Repeat, Scope
from ir.passes.rewriter import Rewriter
from ir.types import BOOL, I32, U32


def plus(b: Rewriter, value: Value, number: int) -> Value:
    return b(math.I_ADD, value, constant(value.type, number)) if number else value


def times(b: Rewriter, value: Value, number: int) -> Value:
    return b(math.I_MUL, value, constant(value.type, number)) if number != 1 else value


def _add(b: Rewriter, op: Op) -> Value | None:
    if isinstance(number := op.operands[1], Const):
        return _sign_extension(b, op.operands[0], -number.value & ALL_ONES[U32])
    lhs, lhs_offset = parts(op.operands[0], math.I_ADD, 0)
    rhs, rhs_offset = parts(op.operands[1], math.I_ADD, 0)
    if lhs_offset or rhs_offset:
        return plus(b, b(math.I_ADD, lhs, rhs), lhs_offset + rhs_offset)
    return _factored(b, lhs, rhs) or _factored(b, rhs, lhs)


def _sign_extension(b: Rewriter, flipped: Value, sign: int) -> Value | None:
    """(field ^ sign) - sign, as quantised kernels have it, is a shift to the top of the word and one back."""
    cast = flipped.made_by(general.CAST)
    field, flips = parts(cast.operands[0] if cast else flipped, bitwise.XOR, 0)
    if flips != sign or sign.bit_count() != 1 or field.type not in (I32, U32) or flipped.scalar.bits != 32:
        return None
    if b.ranges.highest(field) >= 2 * sign:
        return None
    spare, (shifted, mask) = 32 - sign.bit_length(), parts(field, bitwise.AND, 0)
    word, places = parts(shifted if mask == 2 * sign - 1 else field, bitwise.SHR, 0)
    if places > spare:
        return None
    at_the_top = b.cast(times(b, word, 1 << (spare - places)), I32)
    return b.cast(b(bitwise.SHR, at_the_top, spare), flipped.scalar)


def _factored(b: Rewriter, remainder: Value, scaled: Value) -> Value | None:
    """(x - q * d) + q * s is x + q * (s - d). That is how a position becomes an offset in a strided tensor."""
    difference, product = remainder.made_by(math.I_SUB), scaled.made_by(math.I_MUL)
    if not difference or not product or not (taken := difference.operands[1].made_by(math.I_MUL)):
        return None
    for quotient, stride in (product.operands, product.operands[::-1]):
        if type(quotient) is not Const and quotient in taken.operands:
            divisor = taken.operands[1 - taken.operands.index(quotient)]
            return b(math.I_ADD, difference.operands[0], b(math.I_MUL, quotient, b(math.I_SUB, stride, divisor)))
    return None


def _subtract(b: Rewriter, op: Op) -> Value | None:
    lhs, rhs = op.operands
    if isinstance(rhs, Const):
        return plus(b, lhs, -rhs.value)
    lhs, lhs_offset = parts(lhs, math.I_ADD, 0)
    rhs, rhs_offset = parts(rhs, math.I_ADD, 0)
    return plus(b, b(math.I_SUB, lhs, rhs), lhs_offset - rhs_offset) if lhs_offset or rhs_offset else None


def _multiply(b: Rewriter, op: Op) -> Value | None:
    lhs, rhs = op.operands
    if not isinstance(rhs, Const):
        return _masked(b, lhs, rhs) or _masked(b, rhs, lhs)
    varying, offset = parts(lhs, math.I_ADD, 0)
    if offset:
        return plus(b, times(b, varying, rhs.value), offset * rhs.value)
    varying, factor = parts(lhs, math.I_MUL, 1)
    return times(b, varying, factor * rhs.value) if factor != 1 else None


def _masked(b: Rewriter, value: Value, flag: Value) -> Value | None:
    """A product with a bool is a choice."""
    choice, zero = flag.made_by(general.SELECT), Const(value.type, 0)
    if choice and tuple(choice.operands[1:]) == (Const(value.type, 1), zero):
        return b.select(choice.operands[0], value, zero)
    return None


def _shift_left(b: Rewriter, op: Op) -> Value | None:
    value, count = op.operands
    if isinstance(count, Const) and 0 <= count.value < value.scalar.bits:
        return times(b, value, 1 << count.value)
    return None


def _carries(b: Rewriter, varying: Value, offset: int, low_bits: int) -> bool:
    """Whether adding the constant can carry out of those bits."""
    highest, mask = b.bits[varying]
    return min(highest, mask & low_bits) + (offset & low_bits) > low_bits


def _shift_right(b: Rewriter, op: Op) -> Value | None:
    value, count = op.operands
    if not isinstance(count, Const) or not 0 < count.value < value.scalar.bits or not b.ranges.is_natural(value):
        return None
    places = count.value
    if b.ranges.highest(value) >> places == 0:
        return constant(value.type, 0)
    varying, offset = b.ranges.sum_without_wrap(value)
    if offset and not _carries(b, varying, offset, (1 << places) - 1):
        return plus(b, b(bitwise.SHR, varying, count), offset >> places)
    varying, factor = parts(value, math.I_MUL, 1)
    if factor > 1 and b.ranges.highest(varying) * factor <= value.scalar.highest:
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


def _shifted_sum(b: Rewriter, total: Op, count: Const) -> Value | None:
    """A term that is all shifted out, and cannot carry, plays no part."""
    low_bits = (1 << count.value) - 1
    for kept, lost in (total.operands, total.operands[::-1]):
        if b.ranges.highest(lost) + (b.bits[kept].mask & low_bits) <= low_bits:
            return b(bitwise.SHR, kept, count)
    return None


def _and(b: Rewriter, op: Op) -> Value | None:
    value, selector = op.operands
    if not isinstance(selector, Const):
        return None
    kept, possible = selector.value & ALL_ONES[value.type], b.bits[value].mask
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
        if not b.bits[other].mask & reach:
            return b(bitwise.AND, term, selector)
    varying, offset = parts(value, math.I_ADD, 0)
    is_disjoint = not b.bits[varying].mask & offset & reach
    if offset and (is_disjoint or (kept == reach and not _carries(b, varying, offset, reach))):
        return plus(b, b(bitwise.AND, varying, selector), offset & kept)
    return None


def _or(b: Rewriter, op: Op) -> Value | None:
    """With no bit in common, `or` and `xor` are sums."""
    lhs, rhs = op.operands
    if not b.bits[lhs].mask & b.bits[rhs].mask:
        return b(math.I_ADD, lhs, rhs)
    for value, other in (op.operands, op.operands[::-1]):
        varying, offset = parts(value, math.I_ADD, 0)
        if offset and not offset & (b.bits[varying].mask | b.bits[other].mask):
            return plus(b, b(op.definition, varying, other), offset)
    return None


def _cast(b: Rewriter, op: Op) -> Value | None:
    (value,), target = op.operands, op.result.scalar
    if target not in WORDS or target.bits < value.scalar.bits:
        return None
    widens = target.bits > value.scalar.bits
    varying, offset = b.ranges.sum_without_wrap(value) if widens else parts(value, math.I_ADD, 0)
    return plus(b, b.cast(varying, target), offset) if offset else None


def _ordering(b: Rewriter, op: Op) -> Value | None:
    ordering = cmp.ORDERINGS[op.definition]
    holds = b.ranges.is_below(*ordering.sides(op))
    return None if holds is None else Const(BOOL, holds != ordering.is_negated)


def _test_for_zero(b: Rewriter, op: Op) -> Value | None:
    """A narrow lane need not leave its word for that. The assembler masks and tests in one instruction."""
    value, other = op.operands
    widening = value.made_by(general.CAST)
    if not widening or other is not Const(value.type, 0) or not (source := widening.operands[0].op):
        return None
    lane = source.result
    if source.definition not in (intrinsics.BIT_FIELD, general.CAST) or source.operands[0].type is not U32:
        return None
    if not lane.scalar.is_integer or lane.scalar.bits >= 32:
        return None
    mask = ALL_ONES[lane.type] << source.attrs.get("start", 0)
    return b(op.definition, b(bitwise.AND, source.operands[0], mask), 0)


def _select(b: Rewriter, op: Op) -> Value | None:
    """Each check of a masked read adds a choice of the same constant. One choice will do, for all lanes of a vector."""
    condition, if_true, if_false = op.operands
    inner = if_true.made_by(general.SELECT)
    if inner and type(if_false) is Const and inner.operands[2] is if_false:
        return b.select(b(general.BOOL_AND, condition, inner.operands[0]), inner.operands[1], if_false)
    return None


def _extremum(is_minimum: bool) -> Fold:
    def rule(b: Rewriter, op: Op) -> Value | None:
        for lower, higher in (op.operands, op.operands[::-1]):
            if b.ranges.is_below(higher, lower) is False:
                return lower if is_minimum else higher
        return None

    return rule


def _magnitude(b: Rewriter, op: Op) -> Value | None:
    (value,) = op.operands
    return value if b.ranges.is_natural(value) else None


def _at_least_one(b: Rewriter, op: Op) -> Value | None:
    (value,) = op.operands
    return value if b.ranges.is_below(constant(value.type, 0), value) else None


def _on_words(rule: Fold) -> Fold:
    return lambda b, op: rule(b, op) if op.operands[0].type in WORDS else None


_RULES: dict[OpDef, Fold] = {
    math.I_ADD: _add,
    math.I_SUB: _subtract,
    math.I_MUL: _multiply,
    math.S_ABS: _magnitude,
    intrinsics.AT_LEAST_ONE: _at_least_one,
    bitwise.SHL: _shift_left,
    bitwise.SHR: _shift_right,
    bitwise.AND: _and,
    bitwise.OR: _or,
    bitwise.XOR: _or,
    general.CAST: _cast,
    **dict.fromkeys(cmp.ORDERINGS, _ordering),
    **dict.fromkeys((cmp.I_EQUAL, cmp.I_NOT_EQUAL), _test_for_zero),
    **dict.fromkeys((cmp.U_MIN, cmp.S_MIN), _extremum(is_minimum=True)),
    **dict.fromkeys((cmp.U_MAX, cmp.S_MAX), _extremum(is_minimum=False)),
}


class Algebra(Pass):
    """It also tells the analysis of known bits of all that is built, since the rules rest on that."""

    folds = MappingProxyType(
        {definition: _on_words(rule) for definition, rule in _RULES.items()} | {general.SELECT: _select}
    )

    def keep(self, proceed: Keep, op: Op) -> Scope:
        if op.definition in UNDERSTOOD:
            self.b.bits.learn(op, self.b.kernel)
        return proceed(op)

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        def counting(counter: Value, *state: Value) -> Sequence[Value] | None:
            self.b.bits.learn_counter(counter, *loop.bounds)
            return loop.body(counter, *state)

        return proceed(loop._replace(body=counting) if loop.bounds else loop)
