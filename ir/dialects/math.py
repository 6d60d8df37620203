"""`math`: arithmetic. Integers wrap. Floats round to nearest, ties to even, and keep subnormals."""

import math
from collections.abc import Callable
from fractions import Fraction

from ir.declare import PURE, Like, OpDef, Operand
from ir.dialects.classes import (
    COMPLEX,
    FLOATS,
    FLOATS_OR_COMPLEX,
    INTEGERS,
    SIGNED,
    UNSIGNED,
    binary,
    by_integer,
    exactly,
    numbers,
    per_lane,
    unary,
)
from ir.types import BOOL, F32, I32, Kind, Scalar, member_of, scalar_of, with_scalar


def _quotient(_: Scalar, a: int, b: int) -> int:
    magnitude = abs(a) // (abs(b) or 1)
    return -magnitude if (a < 0) != (b < 0) else magnitude


def _remainder(ty: Scalar, a: int, b: int) -> int:
    return a - _quotient(ty, a, b) * (b or 1)


def _saturating_add(ty: Scalar, a: int, b: int) -> int:
    return max(ty.lowest, min(a + b, ty.highest))


def _saturating_sub(ty: Scalar, a: int, b: int) -> int:
    return _saturating_add(ty, a, -b)


def _high_half(ty: Scalar, a: int, b: int) -> int:
    return a * b >> ty.bits


def _fused(_: Scalar, a: float, b: float, c: float) -> Fraction | None:
    if not all(map(math.isfinite, (a, b, c))):
        return None
    return Fraction(a) * Fraction(b) + Fraction(c) or None  # A fraction has no negative zero.


def _to_integral(rounding: Callable[[float], int]) -> Callable[[Scalar, float], float]:
    return lambda _, x: math.copysign(rounding(x), x) if math.isfinite(x) else x


_BY_ZERO = "A zero divisor counts as 1."
_MAY_FUSE = "Unless the option `fma` is off, a multiply and the add that uses it may round only once."

I_ADD = binary("math.i_add", "Adds.", INTEGERS, lambda _, a, b: a + b, commutative=True)
I_SUB = binary("math.i_sub", "Subtracts.", INTEGERS, lambda _, a, b: a - b)
I_MUL = binary("math.i_mul", "Multiplies.", INTEGERS, lambda _, a, b: a * b, commutative=True)
S_NEG = unary("math.s_neg", "Negates. The lowest value stays as it is.", INTEGERS, lambda _, a: -a)
S_ABS = unary("math.s_abs", "The magnitude. The lowest value stays as it is.", SIGNED, lambda _, a: abs(a))
S_DIV = binary("math.s_div", f"Divides toward zero. {_BY_ZERO} The lowest value over -1 is itself.", SIGNED, _quotient)
U_DIV = binary("math.u_div", f"Divides, rounding down. {_BY_ZERO}", UNSIGNED, _quotient)
S_REM = binary("math.s_rem", f"The remainder with the sign of `lhs`, as Rust's `%`. {_BY_ZERO}", SIGNED, _remainder)
U_REM = binary("math.u_rem", f"The remainder. {_BY_ZERO}", UNSIGNED, _remainder)
S_MOD_FLOOR = binary(
    "math.s_mod_floor",
    f"The remainder with the sign of `rhs`, as Python's `%`. {_BY_ZERO}",
    SIGNED,
    lambda _, a, b: a % (b or 1),
)
S_MUL_HI = binary("math.s_mul_hi", "The high half of the full product.", SIGNED, _high_half, commutative=True)
U_MUL_HI = binary("math.u_mul_hi", "The high half of the full product.", UNSIGNED, _high_half, commutative=True)
SATURATING_S_ADD = binary("math.saturating_s_add", "Adds, stopping at the type's limits.", SIGNED, _saturating_add)
SATURATING_U_ADD = binary("math.saturating_u_add", "Adds, stopping at the highest value.", UNSIGNED, _saturating_add)
SATURATING_S_SUB = binary("math.saturating_s_sub", "Subtracts, stopping at the type's limits.", SIGNED, _saturating_sub)
SATURATING_U_SUB = binary("math.saturating_u_sub", "Subtracts, stopping at zero.", UNSIGNED, _saturating_sub)
DP4A = OpDef(
    "math.dp4a",
    "The dot product of the four signed bytes of `a` and of `b`, plus `c`.",
    PURE,
    (Operand("a", exactly(I32)), Operand("b", Like("a")), Operand("c", Like("a"))),
    result=Like("a"),
)

# A double holds more than twice the bits of a narrower float, so rounding its sum, product, quotient or root a second
# time gives the correctly rounded result.
F_ADD = binary("math.f_add", f"Adds. {_MAY_FUSE}", FLOATS_OR_COMPLEX, lambda _, a, b: a + b, commutative=True)
F_SUB = binary("math.f_sub", f"Subtracts. {_MAY_FUSE}", FLOATS_OR_COMPLEX, lambda _, a, b: a - b)
F_MUL = binary("math.f_mul", f"Multiplies. {_MAY_FUSE}", FLOATS_OR_COMPLEX, lambda _, a, b: a * b, commutative=True)
F_DIV = binary("math.f_div", "Divides.", FLOATS_OR_COMPLEX, lambda _, a, b: a / b if b else None)
F_NEG = unary("math.f_neg", "Flips the sign, of zero too.", FLOATS_OR_COMPLEX, lambda _, a: -a)
F_ABS = unary("math.f_abs", "The magnitude.", FLOATS, lambda _, a: abs(a))
F_REM = binary("math.f_rem", "The exact remainder with the sign of `lhs`, as Rust's `%`.", FLOATS)
F_MOD_FLOOR = binary("math.f_mod_floor", "The remainder with the sign of `rhs`, as Python's `%`.", FLOATS)
FMA = OpDef(
    "math.fma",
    "`a` times `b` plus `c`, rounded once.",
    PURE,
    (Operand("a", FLOATS), Operand("b", Like("a")), Operand("c", Like("a"))),
    result=Like("a"),
    evaluate=_fused,
    lanewise=True,
)
RECIP = unary("math.recip", "One over the input.", FLOATS, lambda _, a: 1 / a if a else None)
SQRT = unary("math.sqrt", "The square root.", FLOATS_OR_COMPLEX, lambda _, a: math.sqrt(a) if a >= 0 else None)
ROUND = unary("math.round", "The nearest whole number, with ties to even.", FLOATS, _to_integral(round))
FLOOR = unary("math.floor", "Rounds down to a whole number.", FLOATS, _to_integral(math.floor))
CEIL = unary("math.ceil", "Rounds up to a whole number.", FLOATS, _to_integral(math.ceil))
TRUNC = unary("math.trunc", "Rounds toward zero to a whole number.", FLOATS, _to_integral(math.trunc))
IS_NAN = unary("math.is_nan", "Whether it is NaN.", FLOATS, lambda _, a: math.isnan(a), per_lane(BOOL, "input"))
IS_INF = unary("math.is_inf", "Whether it is infinite.", FLOATS, lambda _, a: math.isinf(a), per_lane(BOOL, "input"))

# These have the accuracy of CUDA's maths library, whose bits we cannot know here, so they never fold.
RSQRT = unary("math.rsqrt", "One over the square root.", FLOATS)
CBRT = unary("math.cbrt", "The cube root, which keeps the sign.", FLOATS)
RCBRT = unary("math.rcbrt", "One over the cube root.", FLOATS)
EXP = unary("math.exp", "e to the power of the input.", FLOATS_OR_COMPLEX)
EXPM1 = unary("math.expm1", "exp(x) - 1, accurate near zero.", FLOATS)
LOG = unary("math.log", "The natural logarithm.", FLOATS_OR_COMPLEX)
LOG1P = unary("math.log1p", "log(1 + x), accurate near zero.", FLOATS)
SIN = unary("math.sin", "The sine.", FLOATS_OR_COMPLEX)
COS = unary("math.cos", "The cosine.", FLOATS_OR_COMPLEX)
TAN = unary("math.tan", "The tangent.", FLOATS)
SINH = unary("math.sinh", "The hyperbolic sine.", FLOATS)
COSH = unary("math.cosh", "The hyperbolic cosine.", FLOATS)
TANH = unary("math.tanh", "The hyperbolic tangent.", FLOATS_OR_COMPLEX)
ARCSIN = unary("math.arcsin", "The inverse sine.", FLOATS)
ARCCOS = unary("math.arccos", "The inverse cosine.", FLOATS)
ARCTAN = unary("math.arctan", "The inverse tangent.", FLOATS)
ARCSINH = unary("math.arcsinh", "The inverse hyperbolic sine.", FLOATS)
ARCCOSH = unary("math.arccosh", "The inverse hyperbolic cosine.", FLOATS)
ARCTANH = unary("math.arctanh", "The inverse hyperbolic tangent.", FLOATS)
ERF = unary("math.erf", "The error function.", FLOATS)
DEGREES = unary("math.degrees", "Radians to degrees.", FLOATS)
RADIANS = unary("math.radians", "Degrees to radians.", FLOATS)
ARC_TAN2 = binary("math.arc_tan2", "The angle of the point (x, y) = (`rhs`, `lhs`).", FLOATS)
POWF = binary("math.powf", "`lhs` to the power of `rhs`, with the special cases of C's `pow`.", FLOATS_OR_COMPLEX)
POWI = by_integer(
    "math.powi",
    "`lhs` to a whole power. For an integer it wraps, and `rhs` is cast to `u32`, or to `u64` if it is that wide.",
    numbers("a float of 16 bits or more or an integer", Kind.FLOAT, Kind.SIGNED, Kind.UNSIGNED, literal=F32),
)
HYPOT = binary("math.hypot", "The length of (`lhs`, `rhs`), with no overflow on the way.", FLOATS)
RHYPOT = binary("math.rhypot", "One over `math.hypot`.", FLOATS)

_PART = Like("input", "the real type of", lambda ty: with_scalar(ty, scalar_of(member_of(scalar_of(ty)))))
C_REAL = unary("math.c_real", "The real part.", COMPLEX, result=_PART)
C_IMAG = unary("math.c_imag", "The imaginary part.", COMPLEX, result=_PART)
C_ABS = unary("math.c_abs", "The magnitude of a complex number.", COMPLEX, result=_PART)
C_CONJ = unary("math.c_conj", "The complex conjugate.", COMPLEX)
