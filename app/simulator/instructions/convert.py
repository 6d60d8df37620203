"""`cvt`, between every pair of integer, float and packed minifloat types."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import NamedTuple, cast

import numpy as np

from app.simulator.instructions.decoding import DTYPES, INTEGERS, Decoder
from app.simulator.instructions.floating import take_rounding
from app.simulator.machine.blocks import Step
from app.simulator.numerics.arrays import Array, unchanged
from app.simulator.numerics.reals import REALS, Real, relu, saturate, with_one_nan
from app.simulator.numerics.rounding import sum_to_odd, two_sum
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.launch import floats
from cubekiln.launch.floats import FloatCoding, Rounding

Convert = Callable[[Array], Array]
_INTEGERS = ("u8", "s8", *INTEGERS)
_SCALAR_FLOATS = ("f16", "bf16", "f32", "f64")
_TO_INTEGRAL: MappingProxyType[str, Convert] = MappingProxyType(
    {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
)


def _f32_to_bf16(a: Array) -> Array:
    bits = a.view(np.uint32)
    return np.where(np.isnan(a), 0x7FFF, bits + (0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


_QUICK: MappingProxyType[tuple[str, ...], Convert] = MappingProxyType(
    {
        ("f32", "f16"): lambda a: with_one_nan(a.view(np.float16).astype(np.float32)),
        ("f32", "bf16"): lambda a: (a.astype(np.uint32) << 16).view(np.float32),
        ("rn", "f16", "f32"): REALS["f16"].pack,
        ("rn", "bf16", "f32"): _f32_to_bf16,
    }
)
"""The forms that half-precision kernels spend their time in."""


class _Pair(NamedTuple):
    format: FloatCoding | None
    """None for ue8m0."""
    bits: int
    """From one value to the next."""

    @property
    def register(self) -> str:
        return f"b{2 * self.bits}"

    def decode(self, packed: Array) -> list[Array]:
        """The upper value, then the lower."""
        codes = (packed >> self.bits, packed & (1 << self.bits) - 1)
        return [self.format.decode(code) if self.format else floats.decode_ue8m0(code) for code in codes]


_PAIRS = MappingProxyType(
    {
        "f16x2": _Pair(floats.F16, 16),
        "bf16x2": _Pair(floats.BF16, 16),
        "e4m3x2": _Pair(floats.E4M3, 8),
        "e5m2x2": _Pair(floats.E5M2, 8),
        "e2m3x2": _Pair(floats.E2M3, 8),
        "e3m2x2": _Pair(floats.E3M2, 8),
        "e2m1x2": _Pair(floats.E2M1, 4),
        "ue8m0x2": _Pair(None, 8),
    }
)


def _pack_integers(ins: Decoder) -> Step:
    """Two saturated values go into the lowest bits, and those of a third operand move up above them."""
    ins.choice("sat")
    name = ins.choice(*(f"{kind}{bits}" for kind in "us" for bits in (2, 4, 8, 16)))
    bits = int(name[1:])
    mask = (1 << bits) - 1
    lowest = -(1 << bits - 1) if name[0] == "s" else 0

    def pack(upper: Array, lower: Array, rest: Array | None = None) -> Array:
        high, low = (np.clip(each, lowest, lowest + mask).view(np.uint32) & mask for each in (upper, lower))
        packed: Array = high << bits | low
        return packed if rest is None else rest << 2 * bits | packed

    sources = [ins.choice("s32")] * 2 + ([] if bits == 16 else [ins.choice("b32")])
    return ins.compute(pack, "u32", *sources)


def _convert(ins: Decoder) -> Step:
    if ins.flag("pack"):
        return _pack_integers(ins)
    result = ins.choice(*_INTEGERS, *_SCALAR_FLOATS, "tf32", *_PAIRS)
    source = ins.choice(*_INTEGERS, *_SCALAR_FLOATS, *_PAIRS)
    if result in _PAIRS:
        return _to_pair(ins, _PAIRS[result], source)
    if source in _PAIRS or (result == "tf32" and source != "f32"):
        raise UnsupportedError("this form")
    if result == "tf32":
        encode = _encoder(ins, floats.TF32)
        return ins.compute(lambda a: (encode(a) << 13).astype(np.uint32), "b32", "f32")
    if result in _INTEGERS:
        to_integer = _between_integers if source in _INTEGERS else _float_to_integer
        return ins.compute(to_integer(ins, result, source), result, source)
    if source == "f32" and result in ("f16", "bf16") and {"relu", "satfinite"} & set(ins.modifiers):
        encode = _encoder(ins, floats.F16 if result == "f16" else floats.BF16)
        return ins.compute(lambda a: encode(a).astype(np.uint16), result, source)
    if quick := _QUICK.get((*ins.modifiers, result, source)):
        ins.flag("rn")
        return ins.compute(quick, result, source)
    return ins.compute(_to_float(ins, REALS[result], source), result, source)


def _encoder(ins: Decoder, target: FloatCoding | None) -> Convert:
    rounding = cast(Rounding, ins.choice("rn", "rna", "rz") if target else ins.choice("rz", "rp"))
    saturates, clamp = ins.flag("satfinite"), relu if ins.flag("relu") else unchanged
    if target is None:
        return partial(floats.encode_ue8m0, round_up=rounding == "rp", saturate=saturates)
    return lambda values: target.encode(clamp(values), rounding, saturates)


def _to_pair(ins: Decoder, pair: _Pair, source: str) -> Step:
    encode, dtype = _encoder(ins, pair.format), DTYPES[pair.register]

    def pack(upper: Array, lower: Array) -> Array:
        codes: Array = encode(upper) << pair.bits | encode(lower)
        return codes.astype(dtype)

    if source == "f32":
        return ins.compute(pack, pair.register, "f32", "f32")
    if source not in _PAIRS:
        raise UnsupportedError("this form")
    return ins.compute(lambda packed: pack(*_PAIRS[source].decode(packed)), pair.register, _PAIRS[source].register)


def _between_integers(ins: Decoder, result: str, source: str) -> Convert:
    dtype = DTYPES[result]
    if not ins.flag("sat"):
        return lambda a: a.astype(dtype)
    old, new = np.iinfo(DTYPES[source]), np.iinfo(dtype)
    return lambda a: np.clip(a, max(old.min, new.min), min(old.max, new.max)).astype(dtype)


def _float_to_integer(ins: Decoder, result: str, source: str) -> Convert:
    to_integral, flushes, real = _TO_INTEGRAL[ins.choice(*_TO_INTEGRAL)], ins.flag("ftz"), REALS[source]
    ins.flag("sat")
    dtype, limits = DTYPES[result], np.iinfo(DTYPES[result])
    for_nan = np.array([1 << limits.bits - 1 if "64" in source + result else 0], np.uint64).astype(dtype)

    def convert(a: Array) -> Array:
        values = real.unpack(a)
        whole = np.maximum(to_integral(real.flush(values) if flushes else values).astype(np.float64), limits.min)
        clamped = np.where(whole >= float(limits.max), np.array([limits.max], dtype), whole.astype(dtype))
        return np.where(np.isnan(whole), for_nan, clamped)

    return convert


def _long_to_f64(a: Array, result: Real, rounding: Rounding) -> Array:
    """Rounded, if f64 is the result. Otherwise fit to be narrowed."""
    high, low = (a >> 32).astype(np.float64) * 2.0**32, (a & 0xFFFF_FFFF).astype(np.float64)
    if result.scalar != "f64":
        return sum_to_odd(high, low)
    nearest, error = two_sum(high, low)
    if rounding == "rn":
        return nearest
    direction = {"rm": -1.0, "rp": 1.0, "rz": -np.sign(nearest)}[rounding]
    return np.where(error * direction > 0, np.nextafter(nearest, error * np.inf), nearest)


def _to_float(ins: Decoder, result: Real, source: str) -> Convert:
    to_integral, rounding = ins.option(*_TO_INTEGRAL), take_rounding(ins)
    flushes = ins.flag("ftz") and result.scalar != "f16"  # To f16, the hardware does not flush the input.
    saturates = ins.flag("sat")

    def convert(a: Array) -> Array:
        if source in ("u64", "s64"):
            values = _long_to_f64(a, result, rounding)
        else:
            values = REALS[source].unpack(a) if source in REALS else a
            values = (REALS[source].flush(values) if flushes and source == "f32" else values).astype(np.float64)
        if to_integral:
            values = _TO_INTEGRAL[to_integral](values)
        packed = result.pack(saturate(values) if saturates else values, rounding)
        return result.flush(packed) if flushes and result.scalar == "f32" else packed

    return convert


DECODERS = MappingProxyType({"cvt": _convert})
