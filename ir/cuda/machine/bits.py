"""What is known of an integer's bits, read as unsigned: how high it can be, and which bits can be set."""

from collections.abc import Callable
from functools import reduce

from ir.core import Const, Kernel, Op, Value
from ir.cuda import ops as cuda
from ir.cuda.machine import ops
from ir.declare import OpDef
from ir.dialects import bitwise, branch, cmp, general, launch, math
from ir.types import I8, I16, I32, I64, U8, U16, U32, U64, Kind, Type

Bits = tuple[int, int]
"""The highest value, and a mask."""

_FULL: dict[Type, int] = {ty: (1 << ty.bits) - 1 for ty in (I8, I16, I32, I64, U8, U16, U32, U64)}
_MOST_CUBES = {"X": 2**31 - 1, "Y": 2**16 - 1, "Z": 2**16 - 1}


def full(ty: Type) -> int:
    return _FULL[ty]


def lowest_bit(mask: int) -> int:
    """What every value under the mask is a multiple of. Zero is one of anything."""
    return mask & -mask or 1 << 64


def _up_to(top: int, step: int = 1) -> Bits:
    return top, (1 << top.bit_length()) - 1 & -step


class KnownBits(dict[Value, Bits]):
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __missing__(self, value: Value) -> Bits:
        top = _FULL[value.type]
        if isinstance(value, Const):
            top &= value.value
        self[value] = top, top
        return top, top

    def learn(self, op: Op) -> None:
        if op.definition in _RULES and (result := op.results[0]).type in _FULL:
            self._bound(result, *_RULES[op.definition](self, op))

    def _bound(self, value: Value, top: int, mask: int) -> None:
        mask &= _FULL[value.type]
        if top < mask:
            mask &= (1 << top.bit_length()) - 1
        self[value] = min(top, mask), mask

    def learn_multiple(self, value: Value, step: int) -> None:
        self._bound(value, _FULL[value.type], -step)

    def learn_below(self, value: Value, limit: int) -> None:
        top, mask = self[value]
        self._bound(value, min(top, limit - 1), mask)

    def learn_counter(self, counter: Value, start: Value, end: Value, step: Value) -> None:
        top = max(self[end][0] - 1, 0) if counter.scalar.kind is Kind.UNSIGNED else _FULL[counter.type]
        self._bound(counter, top, -lowest_bit(self[start][1] | self[step][1]))

    def learn_choice(self, op: Op) -> None:
        yielded = [region.ops[-1].operands for region in op.regions if region.ops[-1].definition is branch.YIELD]
        for result, *values in zip(op.results, *yielded, strict=True):
            if values and result.type in _FULL:
                self._bound(result, *reduce(_either, [self[value] for value in values]))

    def is_natural(self, value: Value) -> bool:
        """Whether it cannot be negative."""
        return value.scalar.kind is Kind.UNSIGNED or self[value][0] <= _FULL[value.type] >> 1


def _either(first: Bits, second: Bits) -> Bits:
    return max(first[0], second[0]), first[1] | second[1]


def _sum(first: Bits, second: Bits) -> Bits:
    # Below the lowest bit that both can have set, nothing carries.
    return first[0] + second[0], first[1] | second[1] | -(lowest_bit(first[1] & second[1]))


def _product(first: Bits, second: Bits) -> Bits:
    is_shift = second[1].bit_count() == 1
    return first[0] * second[0], first[1] * second[1] if is_shift else -lowest_bit(first[1]) * lowest_bit(second[1])


def _pairwise(combine: Callable[[Bits, Bits], Bits]) -> Callable[[KnownBits, Op], Bits]:
    return lambda known, op: combine(known[op.operands[0]], known[op.operands[1]])


def _unknown(op: Op) -> Bits:
    return _FULL[op.results[0].type], -1


def _difference(known: KnownBits, op: Op) -> Bits:
    lhs, rhs = op.operands
    (lhs_top, lhs_mask), (rhs_top, rhs_mask) = known[lhs], known[rhs]
    never_borrows = isinstance(lhs, Const) and rhs_top <= lhs_top
    return lhs_top if never_borrows else _FULL[lhs.type], -lowest_bit(lhs_mask | rhs_mask)


def _shifted_right(known: KnownBits, op: Op) -> Bits:
    value, count = op.operands
    if not known.is_natural(value):
        return _unknown(op)
    (top, mask), places = known[value], known[count][0]
    return top >> places, mask >> places


def _cast(known: KnownBits, op: Op) -> Bits:
    (value,) = op.operands
    if value.type not in _FULL or (op.results[0].type.size > value.type.size and not known.is_natural(value)):
        return _unknown(op)
    return known[value]


def _high_product(known: KnownBits, op: Op) -> Bits:
    lhs, rhs = op.operands
    return _up_to(known[lhs][0] * known[rhs][0] >> lhs.scalar.bits)


def _no_more_than(*positions: int) -> Callable[[KnownBits, Op], Bits]:
    def rule(known: KnownBits, op: Op) -> Bits:
        if op.result.scalar.kind is Kind.SIGNED:
            return _unknown(op)
        return _up_to(min(known[op.operands[position]][0] for position in positions))

    return rule


def _scaled_sum(known: KnownBits, op: Op) -> Bits:
    index, scale, base = (lowest_bit(known[value][1]) for value in op.operands)
    return _FULL[U64], -min(index * scale, base)


def _builtin(known: KnownBits, op: Op) -> Bits:
    family, axis = op.attrs["builtin"][:-1], op.attrs["builtin"][-1]
    if family == "UnitPos":
        return _up_to(known.kernel.cube_dim[launch.AXES.index(axis)] - 1)
    return _up_to(_MOST_CUBES[axis] - (family == "CubePos"))


def _shuffled(known: KnownBits, op: Op) -> Bits:
    """Only a lane that takes part is sure to give one of the input's values."""
    members, value, _ = op.operands
    return known[value] if members is Const(U32, _FULL[U32]) else _unknown(op)


_RULES: dict[OpDef, Callable[[KnownBits, Op], Bits]] = {
    math.I_ADD: _pairwise(_sum),
    math.I_MUL: _pairwise(_product),
    math.I_SUB: _difference,
    math.U_MUL_HI: _high_product,
    cuda.QUOTIENT: _no_more_than(0),
    cuda.REMAINDER: _no_more_than(0, 1),
    cuda.SHUFFLE: _shuffled,
    bitwise.SHR: _shifted_right,
    bitwise.AND: _pairwise(lambda first, second: (min(first[0], second[0]), first[1] & second[1])),
    bitwise.OR: _pairwise(lambda first, second: (first[0] + second[0], first[1] | second[1])),
    bitwise.XOR: _pairwise(lambda first, second: (first[0] + second[0], first[1] | second[1])),
    cmp.U_MIN: _pairwise(lambda first, second: (min(first[0], second[0]), first[1] | second[1])),
    cmp.U_MAX: _pairwise(_either),
    general.SELECT: lambda known, op: _either(known[op.operands[1]], known[op.operands[2]]),
    general.CAST: _cast,
    launch.READ_BUILTIN: _builtin,
    ops.VARIABLE: lambda _, op: (_FULL[op.result.type], -op.attrs["alignment"]),
    ops.SCALE_ADD: _scaled_sum,
}
