"""`cmp`: comparisons, minima and maxima. A NaN is unequal to everything, and neither below nor above anything."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ir.core import Op, Value
from ir.declare import PURE, Like, OpDef, Operand, TypeClass
from ir.dialects.classes import BOOLS, FLOATS, FLOATS_OR_COMPLEX, INTEGERS, SIGNED, UNSIGNED, binary, per_lane
from ir.types import BOOL

_TESTS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less_than": operator.lt,
    "less_than_or_equal": operator.le,
    "greater_than": operator.gt,
    "greater_than_or_equal": operator.ge,
}


def _compare(name: str, accepts: TypeClass) -> OpDef:
    relation = name.split("_", 1)[1]
    test, symmetric = _TESTS[relation], relation in ("equal", "not_equal")
    doc = f"Whether `lhs` is {relation.replace('_', ' ')}{' to' if relation.endswith('equal') else ''} `rhs`."
    return binary(name, doc, accepts, lambda _, a, b: test(a, b), result=per_lane(BOOL, "lhs"), commutative=symmetric)


def _pick(name: str, doc: str, accepts: TypeClass, choose: Callable[..., Any]) -> OpDef:
    def evaluate(_: object, a: float, b: float) -> Any:
        return None if math.isnan(a) or math.isnan(b) else choose(a, b, key=lambda x: (x, math.copysign(1, x)))

    return binary(name, doc, accepts, evaluate, commutative=True)


def _clamp(name: str, accepts: TypeClass, note: str = "") -> OpDef:
    operands = (Operand("input", accepts), Operand("min", Like("input")), Operand("max", Like("input")))
    doc = f"max(min(`input`, `max`), `min`), so `min` wins if the limits cross. {note}".strip()
    return OpDef(name, doc, PURE, operands, result=Like("input"), lanewise=True)


I_EQUAL = _compare("cmp.i_equal", INTEGERS)
I_NOT_EQUAL = _compare("cmp.i_not_equal", INTEGERS)
BOOL_EQUAL = _compare("cmp.bool_equal", BOOLS)
BOOL_NOT_EQUAL = _compare("cmp.bool_not_equal", BOOLS)
F_EQUAL = _compare("cmp.f_equal", FLOATS_OR_COMPLEX)
F_NOT_EQUAL = _compare("cmp.f_not_equal", FLOATS_OR_COMPLEX)
S_LESS_THAN = _compare("cmp.s_less_than", SIGNED)
U_LESS_THAN = _compare("cmp.u_less_than", UNSIGNED)
F_LESS_THAN = _compare("cmp.f_less_than", FLOATS)
S_LESS_THAN_OR_EQUAL = _compare("cmp.s_less_than_or_equal", SIGNED)
U_LESS_THAN_OR_EQUAL = _compare("cmp.u_less_than_or_equal", UNSIGNED)
F_LESS_THAN_OR_EQUAL = _compare("cmp.f_less_than_or_equal", FLOATS)
S_GREATER_THAN = _compare("cmp.s_greater_than", SIGNED)
U_GREATER_THAN = _compare("cmp.u_greater_than", UNSIGNED)
F_GREATER_THAN = _compare("cmp.f_greater_than", FLOATS)
S_GREATER_THAN_OR_EQUAL = _compare("cmp.s_greater_than_or_equal", SIGNED)
U_GREATER_THAN_OR_EQUAL = _compare("cmp.u_greater_than_or_equal", UNSIGNED)
F_GREATER_THAN_OR_EQUAL = _compare("cmp.f_greater_than_or_equal", FLOATS)
COMPARISONS = tuple(
    op for op in list(vars().values()) if isinstance(op, OpDef) and op not in (BOOL_EQUAL, BOOL_NOT_EQUAL)
)
"""Those of numbers."""


class Ordering(NamedTuple):
    """A comparison of integers, in terms of `<`."""

    is_swapped: bool
    is_negated: bool

    def sides(self, comparison: Op) -> tuple[Value, Value]:
        lhs, rhs = comparison.operands
        return (rhs, lhs) if self.is_swapped else (lhs, rhs)


ORDERINGS = {
    **dict.fromkeys((U_LESS_THAN, S_LESS_THAN), Ordering(is_swapped=False, is_negated=False)),
    **dict.fromkeys((U_GREATER_THAN, S_GREATER_THAN), Ordering(is_swapped=True, is_negated=False)),
    **dict.fromkeys((U_LESS_THAN_OR_EQUAL, S_LESS_THAN_OR_EQUAL), Ordering(is_swapped=True, is_negated=True)),
    **dict.fromkeys((U_GREATER_THAN_OR_EQUAL, S_GREATER_THAN_OR_EQUAL), Ordering(is_swapped=False, is_negated=True)),
}

_IGNORES = "A NaN operand is ignored, and -0 is below +0."
_SPREADS = "A NaN operand gives NaN."
S_MIN = _pick("cmp.s_min", "The lower one.", SIGNED, min)
U_MIN = _pick("cmp.u_min", "The lower one.", UNSIGNED, min)
F_MIN = _pick("cmp.f_min", f"The lower one. {_IGNORES}", FLOATS, min)
F_MIN_NAN = _pick("cmp.f_min_nan", f"The lower one. {_SPREADS}", FLOATS, min)
S_MAX = _pick("cmp.s_max", "The higher one.", SIGNED, max)
U_MAX = _pick("cmp.u_max", "The higher one.", UNSIGNED, max)
F_MAX = _pick("cmp.f_max", f"The higher one. {_IGNORES}", FLOATS, max)
F_MAX_NAN = _pick("cmp.f_max_nan", f"The higher one. {_SPREADS}", FLOATS, max)
S_CLAMP = _clamp("cmp.s_clamp", SIGNED)
U_CLAMP = _clamp("cmp.u_clamp", UNSIGNED)
F_CLAMP = _clamp("cmp.f_clamp", FLOATS, _IGNORES)
F_CLAMP_NAN = _clamp("cmp.f_clamp_nan", FLOATS, _SPREADS)
