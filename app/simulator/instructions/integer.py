"""Integer arithmetic."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import CARRY, DTYPES, INTEGERS, SIGNED, Decoder
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array, contiguous
from app.simulator.ptx.syntax import UnsupportedError

Binary = Callable[[Array, Array], Array]
_PAIRS = ("u16x2", "s16x2")


def _saturate_s32(values: Array) -> Array:
    return np.clip(values, -(2**31), 2**31 - 1).astype(np.int32)


def _elementwise(ins: Decoder, function: Binary, type_name: str) -> Step:
    if type_name not in _PAIRS:
        return ins.compute(function, type_name, type_name, type_name)
    half = DTYPES[type_name[:3]]

    def on_pairs(a: Array, b: Array) -> Array:
        left, right = (contiguous(values).view(half).reshape(-1, 2) for values in (a, b))
        return function(left, right).view(np.uint32)[:, 0]

    return ins.compute(on_pairs, "b32", "b32", "b32")


def _add_or_subtract(ins: Decoder, is_subtract: bool = False, takes_carry: bool = False) -> Step:
    type_name = ins.choice(*INTEGERS, *_PAIRS)
    function = np.subtract if is_subtract else np.add
    if takes_carry or "cc" in ins.modifiers:
        return _with_carry(ins, type_name, is_subtract, takes_carry, None)
    if type_name == "s32" and ins.flag("sat"):
        return ins.compute(lambda a, b: _saturate_s32(function(a, b, dtype=np.int64)), "s32", "s32", "s32")
    return _elementwise(ins, function, type_name)


def _with_carry(ins: Decoder, type_name: str, is_subtract: bool, takes_carry: bool, product: Binary | None) -> Step:
    """`add`, `sub` or `mad` with a carry in (`addc`), a carry out (`.cc`), or both.

    The hardware subtracts as `a + ~b + 1`, so after a subtraction the flag is set when there was no borrow.
    """
    gives_carry = ins.flag("cc")
    destination, *operands = ins.expect(4 if product else 3)
    readers = [ins.source(operand, type_name) for operand in operands]
    write = ins.target(destination, type_name)
    unsigned = np.dtype(f"u{DTYPES[type_name].itemsize}")
    ins.traits.reads += [CARRY] * takes_carry
    ins.traits.writes += [CARRY] * gives_carry

    def step(group: Group) -> None:
        *factors, last = (read(group) for read in readers)
        a = (product(*factors) if product else factors[0]).view(unsigned)
        b = ~last.view(unsigned) if is_subtract else last.view(unsigned)
        carry = group[CARRY].astype(unsigned) if takes_carry else np.array([is_subtract], unsigned)
        write(group, a + b + carry)
        if gives_carry:
            group[CARRY] = ((a + b < a) | (a + b + carry < carry)).astype(np.uint32)

    return step


def _high_64(a: Array, b: Array) -> Array:
    x, y, low = a.view(np.uint64), b.view(np.uint64), 0xFFFF_FFFF
    inner = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    outer = (x & low) * (y >> 32) + (inner & low)
    high: Array = (x >> 32) * (y >> 32) + (inner >> 32) + (outer >> 32)
    return (high - y * (a < 0) - x * (b < 0)).view(a.dtype)


def _product(ins: Decoder, type_name: str, of_24_bits: bool) -> tuple[Binary, str]:
    """The part of the product that the modifier asks for, and its type."""
    part, bits = ins.choice("lo", "hi", "wide"), int(type_name[1:])
    wide_name = f"{type_name[0]}{2 * bits}"
    if of_24_bits and bits == 32 and part != "wide":
        shift = 16 if part == "hi" else 0
        return lambda a, b: (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=np.int64) >> shift).astype(a.dtype), type_name
    if of_24_bits or (part == "wide" and bits == 64):
        raise UnsupportedError("this form")
    if part == "lo":
        return np.multiply, type_name
    if bits == 64:
        return _high_64, type_name
    wide = DTYPES[wide_name]
    if part == "wide":
        return lambda a, b: np.multiply(a, b, dtype=wide), wide_name
    return lambda a, b: (np.multiply(a, b, dtype=wide) >> bits).astype(a.dtype), type_name


def _multiply(ins: Decoder, of_24_bits: bool = False) -> Step:
    type_name = ins.choice(*INTEGERS)
    product, result = _product(ins, type_name, of_24_bits)
    return ins.compute(product, result, type_name, type_name)


def _multiply_add(ins: Decoder, of_24_bits: bool = False, takes_carry: bool = False) -> Step:
    type_name = ins.choice(*INTEGERS)
    product, result = _product(ins, type_name, of_24_bits)
    if takes_carry or "cc" in ins.modifiers:
        return _with_carry(ins, type_name, False, takes_carry, product)
    if result == "s32" and ins.flag("sat"):
        return ins.compute(lambda a, b, c: _saturate_s32(product(a, b) + c.astype(np.int64)), *["s32"] * 4)
    return ins.compute(lambda a, b, c: product(a, b) + c, result, type_name, type_name, result)


def _quotient(a: Array, b: Array) -> Array:
    """Truncates. PTX leaves division by zero open; here it gives all ones."""
    quotient = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b
    return quotient if b.all() else np.where(b == 0, ~np.zeros(1, a.dtype), quotient)


def _remainder(a: Array, b: Array) -> Array:
    remainder: Array = np.fmod(a, b)
    return remainder if b.all() else np.where(b == 0, ~np.zeros(1, a.dtype), remainder)


def _divide(ins: Decoder) -> Step:
    return _elementwise(ins, _quotient if ins.opcode == "div" else _remainder, ins.choice(*INTEGERS))


def _extremum(ins: Decoder) -> Step:
    function, type_name = np.maximum if ins.opcode == "max" else np.minimum, ins.choice(*INTEGERS, *_PAIRS)
    if ins.flag("relu"):
        return _elementwise(ins, lambda a, b: np.maximum(function(a, b), 0), type_name)
    return _elementwise(ins, function, type_name)


def _sign(ins: Decoder) -> Step:
    type_name = ins.choice(*SIGNED)
    return ins.compute(np.abs if ins.opcode == "abs" else np.negative, type_name, type_name)


def _sum_of_absolute_differences(ins: Decoder) -> Step:
    return ins.compute(lambda a, b, c: c + np.where(a < b, b - a, a - b), *[ins.choice(*INTEGERS)] * 4)


def _dot_product(ins: Decoder, terms: int) -> Step:
    skipped = 2 if terms == 2 and ins.choice("lo", "hi") == "hi" else 0
    left, right = ins.choice("u32", "s32"), ins.choice("u32", "s32")

    def field(values: Array, position: int, bits: int) -> Array:
        return (values << (32 - bits * (position + 1)) >> (32 - bits)).view(np.uint32)

    def dot(a: Array, b: Array, c: Array) -> Array:
        return sum((field(a, term, 32 // terms) * field(b, skipped + term, 8) for term in range(terms)), c)

    return ins.compute(dot, "u32", left, right, "u32")


DECODERS: MappingProxyType[str, Callable[[Decoder], Step]] = MappingProxyType(
    {
        "add": _add_or_subtract,
        "addc": partial(_add_or_subtract, takes_carry=True),
        "sub": partial(_add_or_subtract, is_subtract=True),
        "subc": partial(_add_or_subtract, is_subtract=True, takes_carry=True),
        "mul": _multiply,
        "mul24": partial(_multiply, of_24_bits=True),
        "mad": _multiply_add,
        "mad24": partial(_multiply_add, of_24_bits=True),
        "madc": partial(_multiply_add, takes_carry=True),
        **dict.fromkeys(["div", "rem"], _divide),
        **dict.fromkeys(["min", "max"], _extremum),
        **dict.fromkeys(["abs", "neg"], _sign),
        "dp4a": partial(_dot_product, terms=4),
        "dp2a": partial(_dot_product, terms=2),
        "sad": _sum_of_absolute_differences,
    }
)
