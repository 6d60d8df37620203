"""PTX's types and numbers."""

import re
import struct

import numpy as np

from app.simulator.ptx.operands import Constant, Float, Integer
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.core.diagnostics import quote

TYPE = re.compile(r"pred|(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")
_INTEGER = re.compile(r"(?:0[xX]([0-9a-fA-F]{1,32})|0[bB]([01]{1,64})|(0[0-7]{0,32})|([1-9][0-9]{0,31}))U?")
_BASES = (16, 2, 8, 10)
_EXACT_FLOAT = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_DECIMAL_FLOAT = re.compile(r"(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+")


def integer_literal(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    if not match or not match.lastindex:
        return None
    return int(match[match.lastindex], _BASES[match.lastindex - 1])


def literal(text: str) -> Constant | None:
    """It has no sign."""
    if (value := integer_literal(text)) is not None:
        return Integer(value) if value < 2**64 else None
    if exact := _EXACT_FLOAT.fullmatch(text):
        digits = exact[1] or exact[2]
        return Float(int(digits, 16), len(digits) // 2)
    return double(float(text)) if _DECIMAL_FLOAT.fullmatch(text) else None


def double(value: float) -> Float:
    return Float(int.from_bytes(struct.pack(">d", value)), 8)


def float_value(constant: Float) -> float:
    return float(struct.unpack(">f" if constant.size == 4 else ">d", constant.bits.to_bytes(constant.size))[0])


def type_bytes(name: str) -> int:
    if not (match := TYPE.fullmatch(name)):
        raise UnsupportedError(f"the type {quote(name)}")
    return int(match[1] or 8) // 8 * (2 if match[2] else 1)


def constant_bits(constant: Constant, type_name: str) -> int:
    """The bits that a constant has as a value of this type."""
    size = type_bytes(type_name)
    if isinstance(constant, Float):
        if constant.size == size:
            return constant.bits
        real = float_value(constant)
    elif type_name in ("f32", "f64"):
        real = float(constant.value)
    else:
        return int(constant.value != 0) if type_name == "pred" else constant.value % (1 << 8 * size)
    if size not in (2, 4, 8):
        raise UnsupportedError(f"a float in place of a `.{type_name}`")
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array([real]).astype(f">f{size}").tobytes())
