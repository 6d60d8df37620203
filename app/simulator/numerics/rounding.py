"""Float arithmetic that rounds exactly once, in any direction."""

import math
from fractions import Fraction

import numpy as np

from app.simulator.numerics.arrays import Array, replaceable
from cubekiln.launch.floats import Rounding

_SPLITTER = 2.0**27 + 1
_SAFE_FACTORS = (2.0**-400, 2.0**400)
_SMALLEST_NORMAL_F32 = 2.0**-126


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The f64 sum and what it lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def sum_to_odd(a: Array, b: Array, rounding: Rounding = "rn") -> Array:
    """An f64 sum whose last bit is set if it is inexact. Narrowing that gives what narrowing the true sum would."""
    total, error = two_sum(a, b)
    needs_step = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    odd = np.where(needs_step, np.nextafter(total, np.copysign(np.inf, error)), total)
    # Rounding down is the one mode in which x - x is a negative zero.
    return np.where(total == 0, -(-a - b), odd) if rounding == "rm" else odd


def to_f32(values: Array, rounding: Rounding) -> Array:
    """In a direction, it is the nearest f32 or that one's neighbour."""
    nearest = values.astype(np.float32)
    if rounding == "rn":
        return nearest
    is_too_long = np.abs(nearest) > np.abs(values)
    is_wrong = is_too_long if rounding == "rz" else nearest > values if rounding == "rm" else nearest < values
    bits = nearest.view(np.uint32)
    return np.where(is_wrong, np.where(is_too_long, bits - 1, bits + 1), bits).view(np.float32)


@replaceable
def fma_f32(a: Array, b: Array, c: Array) -> Array:
    """To nearest. The product is exact in f64, so a second rounding does harm only at a tie or among subnormals."""
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    result: Array = total.astype(np.float32)
    suspect = (total.view(np.int64).astype(np.int32) << 3) == -(2**31)
    suspect |= np.abs(result) <= _SMALLEST_NORMAL_F32
    if np.count_nonzero(suspect) and len(at := (suspect & (total != 0)).ravel().nonzero()[0]):
        product, addend = np.broadcast_arrays(product, c)
        result.ravel()[at] = sum_to_odd(product.ravel()[at], addend.ravel()[at].astype(np.float64))
    return result


def _halves(values: Array) -> tuple[Array, Array]:
    scaled = values * _SPLITTER
    high = scaled - (scaled - values)
    return high, values - high


@replaceable
def fma_f64(a: Array, b: Array, c: Array, rounding: Rounding = "rn") -> Array:
    """Boldo and Melquiond's method where nothing can overflow or underflow, and rational arithmetic elsewhere."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product_error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, error = two_sum(c, product)
    result = total + sum_to_odd(error, product_error)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    is_plain = ~finite_factors | ~np.isfinite(c) | (a == 0) | (b == 0)
    plain = -(-product - c) if rounding == "rm" else product + c
    result = np.where(is_plain, np.where(finite_factors & np.isinf(c), c, plain), result)
    low, high = _SAFE_FACTORS
    is_safe = (np.abs(a) > low) & (np.abs(a) < high) & (np.abs(b) > low) & (np.abs(b) < high) & (np.abs(c) < high**2)
    for at in zip(*np.nonzero(~is_plain & ~(is_safe & (rounding == "rn"))), strict=True):
        result[at] = round_fraction(Fraction(a[at]) * Fraction(b[at]) + Fraction(c[at]), rounding)
    return result


def divide_f64(a: Array, b: Array, rounding: Rounding) -> Array:
    a, b = np.broadcast_arrays(a, b)
    result: Array = a / b
    for at in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)) if rounding != "rn" else ():
        result[at] = round_fraction(Fraction(a[at]) / Fraction(b[at]), rounding)
    return result


def sqrt_f64(values: Array, rounding: Rounding) -> Array:
    roots: Array = np.sqrt(values)
    for at in np.flatnonzero(np.isfinite(values) & (values > 0)) if rounding != "rn" else ():
        roots[at] = _direct(roots[at], Fraction(values[at]) - Fraction(roots[at]) ** 2, rounding)
    return roots


def round_fraction(exact: Fraction, rounding: Rounding) -> float:
    if exact == 0:
        return -0.0 if rounding == "rm" else 0.0
    try:
        nearest = float(exact)
    except OverflowError:
        return _direct(math.inf if exact > 0 else -math.inf, -exact, rounding)
    return _direct(nearest, exact - Fraction(nearest), rounding)


def _direct(nearest: float, error: Fraction, rounding: Rounding) -> float:
    """From the nearest f64, and the side of it on which the true value lies."""
    if rounding == "rz":
        rounding = "rm" if math.copysign(1, nearest) > 0 else "rp"
    if (rounding == "rm" and error < 0) or (rounding == "rp" and error > 0):
        return math.nextafter(nearest, math.inf if error > 0 else -math.inf)
    return nearest
