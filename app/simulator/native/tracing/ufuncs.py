"""NumPy's ufuncs in LLVM, to the same bits but for the payload of a NaN.

Each takes traced values of one shape, in the types that NumPy's own loop would get.
"""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType

import numpy as np

from app.simulator.native.tracing.listing import BOOL, Traced, UntraceableError

BORROWED = (np.sin, np.cos, np.exp2, np.log2, np.tanh)
"""Their last bits depend on NumPy's version and on the CPU, so the code calls NumPy's own loops."""

_FRACTION_BITS = 52
_BIAS = 1023
_INFINITE_EXPONENT = 0x7FF


def loop_symbol(ufunc: np.ufunc) -> str:
    return f"ck_numpy_{ufunc.__name__}"


def _for_kind(a: Traced, names: dict[str, str]) -> str:
    """The keys have the letters of NumPy's kinds."""
    for kinds, name in names.items():
        if a.dtype.kind in kinds:
            return name
    raise UntraceableError(f"this function of {a.dtype}")


def _bits(a: Traced) -> Traced:
    return a.view(f"i{a.itemsize}")


def _instruction(a: Traced, b: Traced, /, **names: str) -> Traced:
    a.listing.has_float_arithmetic |= a.dtype.kind == "f"
    return a.derive(f"{_for_kind(a, names)} {a.typed}, {b.text}")


def _comparison(a: Traced, b: Traced, **names: str) -> Traced:
    if a.dtype != b.dtype:
        raise UntraceableError("a comparison of mixed types")
    return a.derive(f"{_for_kind(a, names)} {a.typed}, {b.text}", BOOL)


def _order(name: str) -> Callable[..., Traced]:
    return partial(_comparison, bu=f"icmp u{name}", i=f"icmp s{name}", f=f"fcmp o{name}")


def _of_floats(name: str, a: Traced, *others: Traced) -> Traced:
    a.listing.has_float_arithmetic = True
    return a.intrinsic(_for_kind(a, {"f": name}), *others)


def _negative(a: Traced) -> Traced:
    return a.derive(f"fneg {a.typed}") if a.dtype.kind == "f" else 0 - a


def _absolute(a: Traced) -> Traced:
    return a.intrinsic("fabs") if a.dtype.kind == "f" else np.where(a < 0, -a, a)


def _invert(a: Traced) -> Traced:
    return a ^ (~np.zeros((), a.dtype))[()]


def _shift_left(a: Traced, count: Traced) -> Traced:
    return np.where(_is_within_width(count), _instruction(a, count, iu="shl"), 0)


def _shift_right(a: Traced, count: Traced) -> Traced:
    if a.dtype.kind == "i":
        return _instruction(a, np.where(_is_within_width(count), count, 8 * a.itemsize - 1), i="ashr")
    return np.where(_is_within_width(count), _instruction(a, count, u="lshr"), 0)


def _is_within_width(count: Traced) -> Traced:
    return count.view(f"u{count.itemsize}") < 8 * count.itemsize


def _truncated_quotient(a: Traced, b: Traced) -> Traced:
    """It is 0 for a divisor of 0, and wraps for one of -1. The CPU would trap on either."""
    is_negation = b == -1 if a.dtype.kind == "i" else False
    divisor: Traced = np.where((b == 0) | is_negation, 1, b)
    if a.itemsize == 8:
        quotient = _instruction(a, divisor, i="sdiv", u="udiv")
    else:  # Only floats are divided as vectors, and an f64 is wide enough to be exact.
        quotient = (a.astype(np.float64) / divisor.astype(np.float64)).astype(a.dtype)
    return np.where(b == 0, 0, np.where(is_negation, -a, quotient))


def _fmod(a: Traced, b: Traced) -> Traced:
    _for_kind(a, {"iu": ""})
    return np.where(b == 0, 0, a - _truncated_quotient(a, b) * b)


def _floor_divide(a: Traced, b: Traced) -> Traced:
    rest = _fmod(a, b)
    return _truncated_quotient(a, b) - ((rest != 0) & ((rest < 0) != (b < 0))).astype(a.dtype)


def _remainder(a: Traced, b: Traced) -> Traced:
    return np.where(b == 0, 0, a - _floor_divide(a, b) * b)


def _extremum(compare: np.ufunc, a: Traced, b: Traced) -> Traced:
    if a.dtype.kind != "f":
        return np.where(compare(a, b), a, b)
    a.listing.has_float_arithmetic = True
    return np.where(compare(a, b) | np.isnan(a), a, b)


def _is_nan(a: Traced) -> Traced:
    return _comparison(a, a, f="fcmp uno")


def _next_after(a: Traced, toward: Traced) -> Traced:
    grows = (toward > a) == (a > 0)
    stepped = np.where(grows, _bits(a) + 1, _bits(a) - 1).view(a.dtype)
    stepped = np.where(a == 0, np.copysign(np.finfo(a.dtype).smallest_subnormal, toward), stepped)
    return np.where(np.isnan(a) | np.isnan(toward), a + toward, np.where(a == toward, toward, stepped))


def _require_f64(a: Traced) -> None:
    if a.dtype != np.float64:
        raise UntraceableError(f"this function of {a.dtype}")


def _ldexp(a: Traced, exponent: Traced) -> Traced:
    _require_f64(a)
    a.listing.assume_none((exponent <= -_BIAS) | (exponent > _BIAS))
    return a * ((exponent.astype(np.int64) + _BIAS) << _FRACTION_BITS).view(np.float64)


def _frexp(a: Traced) -> tuple[Traced, Traced]:
    _require_f64(a)
    biased = (_bits(a) >> _FRACTION_BITS) & _INFINITE_EXPONENT
    a.listing.assume_none((biased == 0) & (a != 0))
    exponent: Traced = np.where((biased == 0) | (biased == _INFINITE_EXPONENT), 0, biased - (_BIAS - 1))
    return (_bits(a) - (exponent << _FRACTION_BITS)).view(np.float64), exponent.astype(np.int32)


def _borrowed(ufunc: np.ufunc, a: Traced) -> Traced:
    """The loop takes its arrays, their length, their strides, and a pointer that these loops do not use."""
    _require_f64(a)
    listing = a.listing
    listing.has_float_arithmetic = True
    source, result = (listing.assign(f"alloca {a.type}", in_entry=True) for _ in range(2))
    listing.add(f"store {a.typed}, ptr {source}")
    arguments = []
    for words in ([f"ptr {source}", f"ptr {result}"], [f"i64 {a.size}"], [f"i64 {a.itemsize}"] * 2):
        array = listing.assign(f"alloca [{len(words)} x i64]", in_entry=True)
        arguments.append(f"ptr {array}")
        for position, word in enumerate(words):
            place = listing.assign(f"getelementptr i64, ptr {array}, i64 {position}")
            listing.add(f"store {word}, ptr {place}")
    listing.declare(f"void @{loop_symbol(ufunc)}(ptr, ptr, ptr, ptr)")
    listing.add(f"call void @{loop_symbol(ufunc)}({', '.join(arguments)}, ptr null)")
    return a.derive(f"load {a.type}, ptr {result}")


UFUNCS: MappingProxyType[np.ufunc, Callable[..., Traced]] = MappingProxyType(
    {
        np.add: partial(_instruction, b="or", iu="add", f="fadd"),
        np.subtract: partial(_instruction, iu="sub", f="fsub"),
        np.multiply: partial(_instruction, b="and", iu="mul", f="fmul"),
        np.true_divide: partial(_instruction, f="fdiv"),
        np.floor_divide: _floor_divide,
        np.remainder: _remainder,
        np.fmod: _fmod,
        np.negative: _negative,
        np.absolute: _absolute,
        np.minimum: partial(_extremum, np.less),
        np.maximum: partial(_extremum, np.greater),
        np.bitwise_and: partial(_instruction, biu="and"),
        np.bitwise_or: partial(_instruction, biu="or"),
        np.bitwise_xor: partial(_instruction, biu="xor"),
        np.invert: _invert,
        np.left_shift: _shift_left,
        np.right_shift: _shift_right,
        np.bitwise_count: lambda a: np.abs(a).intrinsic("ctpop").astype(np.uint8),
        np.equal: partial(_comparison, biu="icmp eq", f="fcmp oeq"),
        np.not_equal: partial(_comparison, biu="icmp ne", f="fcmp une"),
        np.less: _order("lt"),
        np.less_equal: _order("le"),
        np.greater: _order("gt"),
        np.greater_equal: _order("ge"),
        np.isnan: _is_nan,
        np.isinf: lambda a: np.abs(a) == np.inf,
        np.isfinite: lambda a: np.abs(a) < np.inf,
        np.signbit: lambda a: _bits(a) < 0,
        np.copysign: lambda a, b: a.intrinsic("copysign", b),
        np.sqrt: partial(_of_floats, "sqrt"),
        np.rint: partial(_of_floats, "roundeven"),
        np.trunc: partial(_of_floats, "trunc"),
        np.floor: partial(_of_floats, "floor"),
        np.ceil: partial(_of_floats, "ceil"),
        np.nextafter: _next_after,
        np.ldexp: _ldexp,
        np.frexp: _frexp,
        **{ufunc: partial(_borrowed, ufunc) for ufunc in BORROWED},
    }
)


def fused_multiply_add(a: Traced, b: Traced, c: Traced) -> Traced:
    return _of_floats("fma", a, b, c)


def convert(a: Traced, dtype: np.dtype) -> Traced:
    """As `astype`. A float that an integer type cannot hold gives any value, as it does in NumPy."""
    kinds = a.dtype.kind + dtype.kind
    if dtype == BOOL:
        return a != 0
    if kinds == "ff":
        a.listing.has_float_arithmetic = True
        if (a.itemsize, dtype.itemsize) == (8, 2):
            a = _to_odd_f32(a)
        return a.cast("fpext" if dtype.itemsize > a.itemsize else "fptrunc", dtype)
    if a.dtype.kind == "f":
        whole = a.cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
        return whole.derive(f"freeze {whole.typed}")
    if dtype.kind == "f":
        return a.cast("sitofp" if a.dtype.kind == "i" else "uitofp", dtype)
    if a.dtype == BOOL or dtype.itemsize > a.itemsize:
        return a.cast("sext" if a.dtype.kind == "i" else "zext", dtype)
    return a.view(dtype) if dtype.itemsize == a.itemsize else a.cast("trunc", dtype)


def _to_odd_f32(a: Traced) -> Traced:
    """The CPU narrows to f16 only from f32. With the last bit set where this is inexact, two roundings are as one."""
    nearest = a.astype(np.float32)
    toward_zero = _bits(nearest) - (np.abs(nearest) > np.abs(a)).astype(np.int32)
    return (toward_zero | (nearest != a).astype(np.int32)).view(np.float32)
