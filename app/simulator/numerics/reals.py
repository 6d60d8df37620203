"""The float types of PTX arithmetic, between their registers and NumPy floats."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from app.simulator.numerics.arrays import Array, contiguous
from app.simulator.numerics.rounding import to_f32
from cubekiln.launch.floats import BF16, F16, Rounding

_NAN_OF_F32 = np.array([0x7FFF_FFFF], np.uint32).view(np.float32)


def with_one_nan(values: Array) -> Array:
    """f32 arithmetic has a single NaN result, with no payload."""
    if isinstance(values, np.ndarray) and not math.isnan(np.minimum.reduce(values, axis=None)):
        return values
    return np.where(np.isnan(values), _NAN_OF_F32, values)


@dataclass(frozen=True, slots=True)
class Real:
    scalar: str
    register: str
    """The type in which it is read and written."""
    smallest_normal: float
    lanes: int = 1

    @property
    def is_half(self) -> bool:
        return self.scalar in ("f16", "bf16")

    def unpack(self, values: Array) -> Array:
        """Halves become f64. A packed pair becomes a row of two."""
        if self.lanes == 2:
            values = contiguous(values).view(np.uint16 if self.is_half else np.float32).reshape(-1, 2)
        if self.scalar == "bf16":
            return (values.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
        return values.view(np.float16).astype(np.float64) if self.scalar == "f16" else values

    def pack(self, values: Array, rounding: Rounding = "rn") -> Array:
        if self.scalar == "f16" and rounding == "rn":
            values = np.where(np.isnan(values), np.uint16(0x7FFF), values.astype(np.float16).view(np.uint16))
        elif self.is_half:
            values = (F16 if self.scalar == "f16" else BF16).encode(values, rounding).astype(np.uint16)
        elif self.scalar == "f32":
            values = with_one_nan(values if values.dtype == np.float32 else to_f32(values, rounding))
        if self.lanes == 1:
            return values
        return contiguous(values).view(np.uint32 if self.is_half else np.uint64)[:, 0]

    def flush(self, values: Array) -> Array:
        """Unpacked subnormals become zeros of their sign."""
        return np.where(np.abs(values) < self.smallest_normal, values * 0, values)


REALS = MappingProxyType(
    {
        "f16": Real("f16", "b16", 2.0**-14),
        "f16x2": Real("f16", "b32", 2.0**-14, 2),
        "bf16": Real("bf16", "b16", 2.0**-126),
        "bf16x2": Real("bf16", "b32", 2.0**-126, 2),
        "f32": Real("f32", "f32", 2.0**-126),
        "f32x2": Real("f32", "b64", 2.0**-126, 2),
        "f64": Real("f64", "f64", 2.0**-1022),
    }
)


def saturate(values: Array) -> Array:
    """Into [0, 1], with zero for a NaN."""
    return np.where(values > 0, np.minimum(values, 1), 0)


def relu(values: Array) -> Array:
    return np.where(values <= 0, 0, values)


def extremum(a: Array, b: Array, is_max: bool, keeps_nan: bool = False) -> Array:
    """PTX's `min` or `max`, for which -0 is below +0."""
    chosen = (np.maximum if is_max else np.minimum)(a, b)
    if not keeps_nan:
        chosen = np.where(np.isnan(b), a, np.where(np.isnan(a), b, chosen))
    return np.where(a == b, np.where(np.signbit(a) == is_max, b, a), chosen)
