"""How tensor cores sum products, to the bit.

The model is that of Khattak and Mikaitis (arXiv:2512.07004) and Xie et al. (arXiv:2511.10909). Along k, each block of
exact products is aligned to its largest exponent, cut toward zero, and added to the result of the block before.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from app.simulator.numerics.arrays import Array

MatrixInstruction = Literal["wmma", "mma", "wgmma"]

_LEAST_EXPONENTS = MappingProxyType(
    {"f16": -14, "bf16": -126, "tf32": -126, "f32": -126, "e4m3": -6, "e5m2": -14, "e3m2": -2, "e2m3": 0, "e2m1": 0}
)
_OF_ZERO = -10_000
"""The exponent of a zero, which no sum of two others reaches."""
_SAFE_IN_F32 = 40
"""Factors with exponents up to this size have products, and scaled products, that f32 holds exactly."""
_PRODUCTS_AT_ONCE = 1 << 17
"""So that the work stays in the CPU's cache."""
_MOST_SUMMED_IN_I32 = 16
_F32_FRACTION_BITS = 23
_RUN = 16


class Factors(NamedTuple):
    """A stack of matrices as f64, with the exponent that the hardware sees in each element."""

    values: Array
    exponents: Array

    @staticmethod
    def of(values: Array, element: str) -> "Factors":
        return Factors(values, exponents_of(values, element))

    def scaled(self, scales: Array) -> "Factors":
        """By powers of two."""
        return Factors(self.values * scales, self.exponents + (np.frexp(scales)[1] - 1).astype(np.int16))

    def along_k(self, ks: slice | Array, axis: int) -> "Factors":
        at = (slice(None),) * axis + (ks,)
        return Factors(self.values[at], self.exponents[at])


def exponents_of(values: Array, element: str) -> Array:
    biased = (values.view(np.int64) >> 52).astype(np.int16) & 0x7FF
    return np.where(biased == 0, np.int16(_OF_ZERO), np.maximum(biased - 1023, _LEAST_EXPONENTS[element]))


@dataclass(frozen=True, slots=True)
class Summation:
    """One instruction's way to sum. Each matrix is a stack, in f64; results are values of the accumulator's type."""

    block: int
    """How many products go into one addition."""
    fraction_bits: int
    """Those that a term keeps, below the block's largest exponent."""
    least_exponent: int
    accumulator: str
    widens: bool = False
    """The chip has no fp8 form of the instruction, and makes two f16 sums and an ordinary add of it."""

    def factors(self, values: Array, element: str) -> Factors:
        return Factors.of(values, "f16" if self.widens else element)

    def multiply_add(self, a: Factors, b: Factors, c: Array) -> Array:
        if np.isfinite(a.values.sum() + b.values.sum()):
            return self._of_finite(a, b, c)
        plain = a.values @ b.values + c
        a, b = (Factors(np.nan_to_num(each.values, posinf=0, neginf=0), each.exponents) for each in (a, b))
        return np.where(np.isfinite(plain), self._of_finite(a, b, c), plain)

    def _of_finite(self, a: Factors, b: Factors, c: Array) -> Array:
        depth = a.values.shape[2]
        if not self.widens:
            return self._chain(a, b, c, [slice(k, k + self.block) for k in range(0, depth, self.block)])
        is_early = np.arange(depth) % 4 < 2
        products = self._chain(a, b, np.zeros_like(c), [is_early, ~is_early])
        return (products + c).astype(np.float16 if self.accumulator == "f16" else np.float32).astype(np.float64)

    def _chain(self, a: Factors, b: Factors, c: Array, blocks: list[slice] | list[Array]) -> Array:
        for ks in blocks:
            c = self._block(a.along_k(ks, 2), b.along_k(ks, 1), c)
        return c

    def _block(self, a: Factors, b: Factors, c: Array) -> Array:
        count, rows, depth = a.values.shape
        step = max(1, _PRODUCTS_AT_ONCE // (rows * depth * c.shape[2]))
        real = np.float32 if _fits_f32(a) and _fits_f32(b) else np.float64
        largest = self.least_largest(c)
        sums = np.empty(c.shape)
        for start in range(0, count, step):
            some = slice(start, start + step)
            exponents = _outer(np.add, a.exponents[some], b.exponents[some], np.int16)
            np.maximum(largest[some], exponents.max(axis=0), out=largest[some])
            # The bound matters only where every product is zero, and keeps the scale finite there.
            shifts = np.minimum(self.fraction_bits - largest[some], np.finfo(real).maxexp - 1)
            products = _outer(np.multiply, a.values[some], b.values[some], real)
            products *= _powers_of_two(shifts).astype(real)
            sums[some] = products.astype(np.int32).sum(axis=0, dtype=np.int32 if depth <= _MOST_SUMMED_IN_I32 else None)
        return self.finish(sums, c, largest)

    def add_scaled_runs(self, a: Array, b: Array, a_scales: Array, b_scales: Array, c: Array) -> Array:
        """For packed 4-bit inputs. Each run of 16 products is summed exactly, and takes its scales' exponent."""
        starts = range(0, a.shape[2], _RUN)
        scales = [(a_scales[:, :, k, None], b_scales[:, None, k]) for k in starts]
        terms = np.array([a[:, :, k : k + _RUN] @ b[:, k : k + _RUN] for k in starts])
        terms *= np.array([left * right for left, right in scales])
        exponents = np.array([exponents_of(left, "f32") + exponents_of(right, "f32") for left, right in scales])
        largest = np.maximum(np.where(terms == 0, _OF_ZERO, exponents).max(axis=0), exponents_of(c, self.accumulator))
        largest = np.clip(largest, self.least_exponent, 512)
        return self.finish(np.trunc(terms * self.scale_for(largest)).sum(axis=0), c, largest)

    def least_largest(self, c: Array) -> Array:
        """A block's largest exponent, before its products count."""
        largest: Array = np.maximum(exponents_of(c, self.accumulator), self.least_exponent)
        return largest

    def scale_for(self, largest: Array) -> Array:
        """What makes the last bit that is kept a unit."""
        return _powers_of_two(self.fraction_bits - largest)

    def finish(self, sums: Array, c: Array, largest: Array) -> Array:
        """`sums` count in units of the last bit that is kept. An infinite `c` or a NaN comes through by itself."""
        scale = self.scale_for(largest)
        total: Array = (sums + np.trunc(c * scale)) / scale + 0.0
        if self.accumulator == "f16":
            return total.astype(np.float16).astype(np.float64) + 0.0
        dropped = 52 - min(self.fraction_bits, _F32_FRACTION_BITS)
        cut = (total.view(np.int64) >> dropped << dropped).view(np.float64)
        is_normal = ~(np.abs(cut) < 2.0**-126)
        if not is_normal.all():
            cut = np.where(is_normal, cut, np.trunc(cut * 2.0**149) * 2.0**-149 + 0.0)
        return cut.astype(np.float32).astype(np.float64)


ExactSums = Callable[[Summation, tuple[str, str], Array, Array, Array], Array]


def exact_sums(model: Summation, elements: tuple[str, str], a: Array, b: Array, c: Array) -> Array:
    """`elements` are the types of A and B."""
    return model.multiply_add(model.factors(a, elements[0]), model.factors(b, elements[1]), c)


def _fits_f32(factors: Factors) -> bool:
    exponents = factors.exponents
    is_tiny = (exponents < -_SAFE_IN_F32) & (exponents > _OF_ZERO // 2)
    return bool(exponents.max() <= _SAFE_IN_F32 and not is_tiny.any())


def _outer(combine: np.ufunc, a: Array, b: Array, dtype: type) -> Array:
    """By k, matrix, row and column. Both sides are written out in full, since NumPy is slow over short rows."""
    left: Array = a.transpose(2, 0, 1).astype(dtype, order="C")[..., None].repeat(b.shape[2], axis=3)
    right: Array = b.transpose(1, 0, 2).astype(dtype, order="C")[:, :, None].repeat(a.shape[1], axis=2)
    combined: Array = combine(left, right, out=left)
    return combined


def _powers_of_two(exponents: Array) -> Array:
    return ((exponents.astype(np.int64) + 1023) << 52).view(np.float64)


def summation(sm: int, instruction: MatrixInstruction, inputs: str, accumulator: str, depth: int) -> Summation:
    """`depth` is the instruction's k. docs/simulator.md says which of these were recorded on a GPU."""
    is_half_sum = accumulator == "f16"
    if sm < 90:
        least = -20 if is_half_sum else -132
        if inputs in ("f16", "bf16", "tf32"):
            return Summation(4 if inputs == "tf32" else 8, 24, least, accumulator)
        return Summation(16, 13, -132, accumulator)
    least = -21 if is_half_sum else -133
    if inputs == "tf32":
        return Summation(4 if instruction == "wmma" else 8, 25, least, accumulator)
    if inputs in ("f16", "bf16"):
        return Summation(16, 25, least, accumulator)
    if instruction == "wgmma":
        return Summation(32, 13, -133, accumulator)
    if sm < 120:
        return Summation(16, 25, least, accumulator, widens=True)
    return Summation(32, 35 if depth == 64 else 25, -133, accumulator)
