"""Float arithmetic. An `.approx` instruction gives the rounded true value, which is near a GPU's but not its bits."""

from collections.abc import Callable
from functools import partial, reduce
from types import MappingProxyType
from typing import cast

import numpy as np

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.blocks import Step
from app.simulator.numerics import rounding as exact
from app.simulator.numerics.arrays import Array
from app.simulator.numerics.reals import REALS, Real, extremum, relu, saturate, with_one_nan
from cubekiln.launch.floats import Rounding

Function = Callable[..., Array]
_NATIVE = MappingProxyType({"add": np.add, "sub": np.subtract, "mul": np.multiply})
_APPROXIMATE: MappingProxyType[str, Function] = MappingProxyType(
    {"sin": np.sin, "cos": np.cos, "ex2": np.exp2, "lg2": np.log2, "tanh": np.tanh, "rsqrt": lambda x: 1 / np.sqrt(x)}
)
_HIGH_WORD = 0xFFFF_FFFF << 32
_QUIET_BIT = np.uint64(1 << 51)


def take_rounding(ins: Decoder) -> Rounding:
    return cast(Rounding, ins.option("rn", "rz", "rm", "rp") or "rn")


def _lift(ins: Decoder, real: Real, function: Function, arity: int, rounding: Rounding = "rn") -> Step:
    """Wrap a function of floats in the type's packing, and in `.ftz`, `.sat` and `.relu`."""
    flushes = ins.flag("ftz")
    clamp = saturate if ins.flag("sat") else relu if ins.flag("relu") else None

    def run(*operands: Array) -> Array:
        values = [real.unpack(operand) for operand in operands]
        result = function(*(map(real.flush, values) if flushes else values))
        packed = real.pack(clamp(result) if clamp else result, rounding)
        return real.pack(real.flush(real.unpack(packed))) if flushes else packed

    return ins.compute(run, *[real.register] * (1 + arity))


def _widened(function: Function) -> Function:
    return lambda *operands: function(*(operand.astype(np.float64, copy=False) for operand in operands))


def _exact_arithmetic(opcode: str, real: Real, rounding: Rounding) -> Function:
    """For a narrower type, an f64 that rounds as the true result does. Their products are exact in f64."""
    if real.scalar == "f64":
        fma, one = partial(exact.fma_f64, rounding=rounding), np.ones(1)
        neutral = np.array([0.0 if rounding == "rm" else -0.0])
        functions: dict[str, Function] = {
            "add": lambda a, b: fma(a, one, b),
            "sub": lambda a, b: fma(a, one, -b),
            "mul": lambda a, b: fma(a, b, neutral),
        }
        return functions.get(opcode, fma)
    add = partial(exact.sum_to_odd, rounding=rounding)
    functions = {"add": add, "sub": lambda a, b: add(a, -b), "mul": np.multiply}
    return _widened(functions.get(opcode, lambda a, b, c: add(a * b, c)))


def _mixed_arithmetic(ins: Decoder) -> Step:
    """On halves, but for the last operand and the result, which are f32."""
    single, half, rounding = REALS[ins.choice("f32")], REALS[ins.choice("f16", "bf16")], take_rounding(ins)
    function = _exact_arithmetic(ins.opcode, single, rounding)
    saturates = ins.flag("sat")

    def run(*operands: Array) -> Array:
        result = function(*map(half.unpack, operands[:-1]), operands[-1])
        return single.pack(saturate(result) if saturates else result, rounding)

    return ins.compute(run, "f32", *[half.register] * (2 if ins.opcode == "fma" else 1), "f32")


def _arithmetic(ins: Decoder) -> Step:
    if ins.opcode in ("add", "sub", "fma") and ins.modifiers[-2:-1] == ["f32"]:
        return _mixed_arithmetic(ins)
    real, rounding, arity = REALS[ins.choice(*REALS)], take_rounding(ins), 2 if ins.opcode in _NATIVE else 3
    function = _exact_arithmetic(ins.opcode, real, rounding)
    # An f64 sum of two halves is exact, or so lopsided that rounding it twice does no harm.
    if rounding == "rn" and arity == 2:
        function = _NATIVE[ins.opcode]
    elif rounding == "rn" and real.scalar == "f32":
        function = exact.fma_f32
    if rounding == "rn" and real.register == real.scalar and not ins.modifiers:
        plain = function if real.scalar == "f64" else lambda *operands: with_one_nan(function(*operands))
        return ins.compute(plain, *[real.register] * (1 + arity))
    if (ins.opcode, real.scalar, rounding) == ("mul", "f32", "rn") and "ftz" in ins.modifiers:
        function = _widened(lambda a, b: real.flush(a * b))  # This mode alone flushes before it rounds.
    return _lift(ins, real, function, arity, rounding)


def _approximate_quotient(a: Array, b: Array) -> Array:
    """`div.approx` multiplies by a reciprocal, which is zero for a huge divisor."""
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _flushed_reciprocal(values: Array) -> Array:
    """It is flushed before it is rounded."""
    return REALS["f32"].flush(1 / values)


def _of_high_word(function: Function) -> Function:
    """The `.approx.ftz.f64` forms read and write only the top 32 bits."""

    def truncate(values: Array) -> Array:
        return np.where(np.isnan(values), values, (values.view(np.uint64) & _HIGH_WORD).view(np.float64))

    return lambda values: truncate(function(truncate(values)))


def _divide_or_root(ins: Decoder) -> Step:
    """An f64 quotient or root of f32 values is never so near an f32 that narrowing it goes wrong."""
    real, precision, rounding = REALS[ins.choice("f32", "f64")], ins.option("approx", "full"), take_rounding(ins)
    inner: Rounding = rounding if real.scalar == "f64" else "rn"
    divide: Function = partial(exact.divide_f64, rounding=inner)
    if ins.opcode == "div":
        return _lift(ins, real, _widened(_approximate_quotient if precision == "approx" else divide), 2, rounding)
    function: Function = partial(divide, np.ones(1)) if ins.opcode == "rcp" else partial(exact.sqrt_f64, rounding=inner)
    if (ins.opcode, real.scalar) == ("rcp", "f32") and "ftz" in ins.modifiers:
        function = _flushed_reciprocal
    if precision and real.scalar == "f64":
        function = _of_high_word(function)
    return _lift(ins, real, _widened(function), 1, rounding)


def _approximate(ins: Decoder) -> Step:
    ins.choice("approx")
    real, function = REALS[ins.choice(*REALS)], _APPROXIMATE[ins.opcode]
    if real.scalar == "f64" and "ftz" in ins.modifiers:
        function = _of_high_word(function)
    return _lift(ins, real, _widened(function), 1)


def _extremum(ins: Decoder) -> Step:
    choose = partial(extremum, is_max=ins.opcode == "max", keeps_nan=ins.flag("NaN"))
    xors_signs, on_magnitudes = ins.flag("xorsign"), ins.flag("abs")

    def function(*values: Array) -> Array:
        chosen = reduce(choose, map(np.abs, values) if on_magnitudes else values)
        return np.where(np.signbit(values[0]) ^ np.signbit(values[1]), -chosen, chosen) if xors_signs else chosen

    real = REALS[ins.choice(*REALS)]
    _, first, *others = ins.expect(3, 4)
    if others == [first] and not (on_magnitudes or ins.modifiers) and real.scalar != "bf16":
        return ins.compute(lambda value, _: value, *[real.register] * 3)  # The assembler makes it a move.
    return _lift(ins, real, _quieting(function) if real.scalar == "f64" else function, 1 + len(others))


def _quieting(function: Function) -> Function:
    """An f64 NaN keeps its payload, and becomes quiet."""

    def quieted(*operands: Array) -> Array:
        values = function(*operands)
        return (values.view(np.uint64) | np.isnan(values) * _QUIET_BIT).view(np.float64)

    return quieted


def _sign(ins: Decoder) -> Step:
    """A GPU does these by an addition, so they give a NaN as arithmetic does."""
    real = REALS[ins.choice(*REALS)]
    function: Function = np.abs if ins.opcode == "abs" else np.negative
    return _lift(ins, real, _quieting(function) if real.scalar == "f64" else function, 1)


def _copy_sign(ins: Decoder) -> Step:
    return ins.compute(lambda sign, magnitude: np.copysign(magnitude, sign), *[ins.choice("f32", "f64")] * 3)


def _test(ins: Decoder) -> Step:
    real = REALS[ins.choice("f32", "f64")]
    tests: dict[str, Function] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: ~np.isnan(a),
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & (real.flush(a) == a),
        "subnormal": lambda a: (a != 0) & (np.abs(a) < real.smallest_normal),
    }
    return ins.compute(tests[ins.choice(*tests)], "pred", real.register)


DECODERS = MappingProxyType(
    {
        **dict.fromkeys(["add", "sub", "mul", "fma", "mad"], _arithmetic),
        **dict.fromkeys(["div", "rcp", "sqrt"], _divide_or_root),
        **dict.fromkeys(_APPROXIMATE, _approximate),
        **dict.fromkeys(["min", "max"], _extremum),
        **dict.fromkeys(["abs", "neg"], _sign),
        "copysign": _copy_sign,
        "testp": _test,
    }
)
