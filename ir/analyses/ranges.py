"""How low and how high an integer can be, and what follows from that for comparisons and loops."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ir.analyses.known_bits import KnownBits
from ir.core import Const, Value
from ir.declare import OpDef
from ir.dialects import branch, math
from ir.scopes import Scopes

T = TypeVar("T")
Interval = tuple[int, int]
"""The lowest and the highest value, read with the sign that the type has."""
_AFFINE = (math.I_ADD, math.I_MUL)


def parts(value: Value, definition: OpDef, neutral: int) -> tuple[Value, int]:
    """The two operands of the op that made the value, if that is of this kind and has a constant."""
    op = value.op
    if op is not None and op.definition is definition and type(number := op.operands[1]) is Const:
        return op.operands[0], number.value
    return value, neutral


class Ranges:
    """Upper bounds come with the known bits, and lower ones from a constant that was added. Both read as unsigned.

    Those hold wherever the value is used. What branches have settled holds only at the point that is being built, and
    an op may move away from there. So only `interval` and what asks it know of that, and they teach the bits nothing.
    """

    def __init__(self, bits: KnownBits) -> None:
        self._bits = bits
        self.is_natural = bits.is_natural
        self._orders: Scopes[tuple[Value, Value], bool] = Scopes()
        self._intervals: Scopes[Value, Interval] = Scopes()

    def highest(self, value: Value) -> int:
        return self._bits[value].highest

    def sum_without_wrap(self, value: Value) -> tuple[Value, int]:
        """The value as a natural number plus a natural constant, whose sum its type holds."""
        varying, offset = parts(value, math.I_ADD, 0)
        fits = offset > 0 and self._bits[varying].highest + offset <= value.scalar.highest
        return (varying, offset) if fits else (value, 0)

    def interval(self, value: Value) -> Interval:
        if isinstance(value, Const):
            return value.value, value.value
        low, high = own = self._own_interval(value)
        if value.op is None or value.op.definition not in _AFFINE:
            return own
        scaled, offset = parts(value, math.I_ADD, 0)
        varying, factor = parts(scaled, math.I_MUL, 1)
        if varying is value or factor <= 0:
            return low, high
        first, last = [end * factor + offset for end in self._own_interval(varying)]
        wraps = first < value.scalar.lowest or last > value.scalar.highest
        return (low, high) if wraps else (max(low, first), min(high, last))

    def _own_interval(self, value: Value) -> Interval:
        if assumed := self._intervals.visible.get(value):
            return assumed
        ty, highest = value.scalar, self._bits[value].highest
        return (0, highest) if highest <= ty.highest else (ty.lowest, ty.highest)

    def is_below(self, lhs: Value, rhs: Value) -> bool | None:
        """None if it may go either way."""
        if (assumed := self._orders.visible.get((lhs, rhs))) is not None:
            return assumed
        (lhs_low, lhs_high), (rhs_low, rhs_high) = self.interval(lhs), self.interval(rhs)
        if lhs_high < rhs_low:
            return True
        return False if lhs_low >= rhs_high else None

    def within(self, fill: Callable[..., T], *arguments: object) -> T:
        """What is assumed during the call ends with it."""
        with self._orders.nested(), self._intervals.nested():
            return fill(*arguments)

    def assume_below(self, lhs: Value, rhs: Value, holds: bool) -> None:
        self._orders.bind((lhs, rhs), holds)
        if holds:
            self._orders.bind((rhs, lhs), False)
        lower, higher, gap = (lhs, rhs, 1) if holds else (rhs, lhs, 0)
        (lower_low, lower_high), (higher_low, higher_high) = self.interval(lower), self.interval(higher)
        self._intervals.bind(lower, (lower_low, min(lower_high, higher_high - gap)))
        self._intervals.bind(higher, (max(higher_low, lower_low + gap), higher_high))

    def trip_count(self, bounds: Sequence[Value]) -> int | None:
        """As `branch.trip_count`, but both ends may vary, if they do so together."""
        start, end, step = bounds
        if isinstance(start, Const) or start.scalar.bits < 32 or not isinstance(step, Const):
            return branch.trip_count(bounds)
        base, first = self.sum_without_wrap(start)
        base_of_end, last = self.sum_without_wrap(end)
        may_wrap = not self.is_natural(base) or self.highest(base) + last + step.value > base.scalar.highest
        if base is not base_of_end or may_wrap:
            return None
        return branch.trip_count((Const(base.type, first), Const(base.type, last), step))

    def most_trips(self, bounds: Sequence[Value]) -> int | None:
        """None if the counter may wrap."""
        start, end, step = bounds
        if not isinstance(step, Const) or step.value <= 0:
            return None
        first, last = self.interval(start)[0], self.interval(end)[1] - 1
        return max((last - first) // step.value + 1, 0) if last + step.value <= start.scalar.highest else None
