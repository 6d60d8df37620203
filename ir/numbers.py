"""Exact arithmetic on constants: the values and bits that the device has for each scalar type."""

import math
from fractions import Fraction

from ir.types import E2M1X2, UE8M0, FloatFormat, Kind, Scalar, member_of, scalar_of

Number = bool | int | float | complex


def wrap(value: int, scalar: Scalar) -> int:
    return (value - scalar.lowest) % (1 << scalar.bits) + scalar.lowest


def round_float(value: float | Fraction, form: FloatFormat) -> float:
    """To nearest, ties to even, in one step. Past the largest value comes infinity, even if the format has none."""
    if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
        return value
    if not isinstance(value, Fraction) and 2**-200 < abs(value) < 2**53:
        # A double holds each step exactly, and is far quicker than a fraction.
        places = max(math.frexp(value)[1] - 1, 1 - form.bias) - form.mantissa_bits
        rounded = math.ldexp(round(math.ldexp(abs(value), -places)), places)
        return math.copysign(math.inf if rounded > form.largest else rounded, value)
    magnitude = abs(Fraction(value))
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    if magnitude < Fraction(2) ** exponent:
        exponent -= 1
    step = Fraction(2) ** (max(exponent, 1 - form.bias) - form.mantissa_bits)
    nearest = round(magnitude / step) * step
    rounded = math.inf if nearest > form.largest else float(nearest)
    return -rounded if value < 0 else rounded


def convert(value: Number | Fraction, scalar: Scalar) -> Number:
    """What `cube.cast` makes of a value, except that a tf32 keeps every bit of an f32."""
    if scalar.kind is Kind.COMPLEX:
        part = scalar_of(member_of(scalar))
        return complex(convert(value.real, part).real, convert(value.imag, part).real)
    if scalar.kind is Kind.BOOL:
        return value != 0
    real = value.real
    if scalar.format is not None:
        rounded = round_float(real, scalar.format) if scalar is not UE8M0 else _power_of_two_above(float(real))
        return _saturate(rounded, scalar.format) if scalar.kind is Kind.MINIFLOAT else rounded
    if isinstance(real, int):
        return wrap(real, scalar)
    return 0 if math.isnan(real) else int(max(scalar.lowest, min(real, scalar.highest)))


def _power_of_two_above(value: float) -> float:
    if not math.isfinite(value):
        return abs(value)
    mantissa, exponent = math.frexp(min(max(abs(value), 2.0**-127), 2.0**128))
    return math.ldexp(0.5 if mantissa == 0.5 else 1.0, exponent)


def _saturate(value: float, form: FloatFormat) -> float:
    if math.isnan(value):
        return value if form.has_nan else form.largest
    return max(-form.largest, min(value, form.largest))


def to_bits(value: Number, scalar: Scalar) -> int:
    """The bit pattern of a value that the type holds exactly. Every NaN gets the device's own."""
    form = scalar.format
    if form is None:
        return int(value.real) % (1 << scalar.bits)
    number = float(value.real)
    if scalar is UE8M0:
        return 0xFF if math.isnan(number) else math.frexp(number)[1] + 126
    width = form.exponent_bits + form.mantissa_bits
    if math.isnan(number):
        return (1 << width) - 1
    if math.isinf(number):
        bits = ((1 << form.exponent_bits) - 1) << form.mantissa_bits
    else:
        exponent = max(math.frexp(number)[1] - 1, 1 - form.bias) if number else 1 - form.bias
        # The leading one of a normal number carries into the exponent field.
        significand = int(math.ldexp(abs(number), form.mantissa_bits - exponent))
        bits = ((exponent + form.bias - 1) << form.mantissa_bits) + significand
    bits |= (math.copysign(1, number) < 0) << width
    return bits * 0x11 if scalar is E2M1X2 else bits


def shortest(value: float, scalar: Scalar) -> float:
    """A number that reads back as the same value of the type, with few digits: 0.1 rather than 0.10000000149."""
    if value.is_integer() and abs(value) < 1e6:
        return value
    if scalar.kind is Kind.FLOAT and scalar.bits < 64 and math.isfinite(value):
        for text in (f"{value:.{digits}g}" for digits in (4, 7, 9)):
            # A JSON reader rounds to a double first, and a C++ compiler does not.
            if convert(float(text), scalar) == value == convert(Fraction(text), scalar):
                return float(text)
    return value
