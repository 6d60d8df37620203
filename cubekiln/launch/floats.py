"""Binary float formats narrower than f64, with every rounding mode that PTX has.

NumPy and ml_dtypes round only to nearest and never saturate, and ml_dtypes rounds an f64 twice.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from cubekiln.core.elements import ELEMENTS

Rounding = Literal["rn", "rna", "rz", "rm", "rp"]


@dataclass(frozen=True, slots=True)
class FloatCoding:
    exponent_bits: int
    fraction_bits: int
    specials: Literal["ieee", "nan", "none"] = "ieee"
    """What the largest exponent holds: infinities and NaNs, finite values and one NaN, or only finite values."""

    @classmethod
    def of(cls, element: str) -> Self:
        form = ELEMENTS[element].format
        assert form
        return cls(
            form.exponent_bits, form.mantissa_bits, "ieee" if form.has_infinity else "nan" if form.has_nan else "none"
        )

    @property
    def sign_bit(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def min_exponent(self) -> int:
        return 2 - (1 << (self.exponent_bits - 1))

    @property
    def largest_code(self) -> int:
        reserved = {"ieee": 1 << self.fraction_bits, "nan": 1, "none": 0}[self.specials]
        return self.sign_bit - 1 - reserved

    def decode(self, codes: NDArray[Any]) -> NDArray[np.float64]:
        magnitude = codes.astype(np.int64) & (self.sign_bit - 1)
        binade = np.maximum((magnitude >> self.fraction_bits) - 1, 0)
        significand = (magnitude - (binade << self.fraction_bits)).astype(np.float64)
        values = np.ldexp(significand, binade + (self.min_exponent - self.fraction_bits))
        values = np.where(magnitude > self.largest_code, np.nan, values)
        if self.specials == "ieee":
            values = np.where(magnitude == self.largest_code + 1, np.inf, values)
        return np.where(codes.astype(np.int64) & self.sign_bit, -values, values)

    def encode(self, values: NDArray[Any], rounding: Rounding = "rn", saturate: bool = False) -> NDArray[np.int64]:
        """Round once. With `saturate`, whatever is too large becomes the largest finite value."""
        negative, finite = np.signbit(values), np.isfinite(values)
        magnitude = np.where(finite, np.abs(values.astype(np.float64)), 0.0)
        exponent = np.frexp(np.maximum(magnitude, 2.0**self.min_exponent))[1].astype(np.int64) - 1
        steps = np.ldexp(magnitude, self.fraction_bits - exponent)
        away = negative if rounding == "rm" else ~negative if rounding == "rp" else np.bool_(rounding != "rz")
        if rounding == "rn":
            rounded = np.rint(steps)
        elif rounding == "rna":
            rounded = np.floor(steps) + (steps - np.floor(steps) >= 0.5)
        else:
            rounded = np.where(away, np.maximum(np.ceil(steps), magnitude > 0), np.floor(steps))
        codes = ((exponent - self.min_exponent) << self.fraction_bits) + rounded.astype(np.int64)
        beyond = self.largest_code + (not saturate and self.specials != "none")
        codes = np.where(finite, np.minimum(codes, np.where(away, beyond, self.largest_code)), beyond)
        return np.where(np.isnan(values), self.sign_bit - 1, codes | negative * self.sign_bit)


F32, BF16, F16 = map(FloatCoding.of, ["f32", "bf16", "f16"])
E5M2, E4M3, E3M2, E2M3, E2M1 = map(FloatCoding.of, ["e5m2", "e4m3", "e3m2", "e2m3", "e2m1"])
TF32 = FloatCoding(8, 10)
"""The bits that tensor cores read. In memory a `tf32` is an `f32`."""


def decode_ue8m0(codes: NDArray[Any]) -> NDArray[np.float64]:
    """A bare exponent: it has no sign, no zero and one NaN."""
    return np.where(codes == 255, np.nan, np.ldexp(1.0, codes.astype(np.int64) - 127))


def encode_ue8m0(values: NDArray[Any], round_up: bool, saturate: bool = False) -> NDArray[np.int64]:
    fraction, exponent = np.frexp(np.maximum(np.abs(values.astype(np.float64)), 2.0**-127))
    codes = np.where(np.isinf(values), 255, exponent.astype(np.int64) + 126 + (round_up & (fraction > 0.5)))
    return np.where(np.isnan(values), 255, np.minimum(codes, 255 - saturate))
