"""Logic, shifts and bit fields. NumPy shifts all bits out when the count is the width or more, as PTX does."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import BITS, DTYPES, INTEGERS, Decoder
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array

_LOGIC = MappingProxyType({"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor})
_WORDS = ("u32", "s32", "u64", "s64")
_PERMUTE_MODES = MappingProxyType(
    {
        "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
        "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
        "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
        "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
        "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
        "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
    }
)


def _logic(ins: Decoder) -> Step:
    return ins.compute(_LOGIC[ins.opcode], *[ins.choice("pred", *BITS)] * 3)


def _not(ins: Decoder) -> Step:
    return ins.compute(np.invert, *[ins.choice("pred", *BITS)] * 2)


def _logical_not(ins: Decoder) -> Step:
    return ins.compute(lambda a: (a == 0).astype(a.dtype), *[ins.choice(*BITS)] * 2)


def _lookup_table(ins: Decoder) -> Step:
    def apply(a: Array, b: Array, c: Array, table: Array) -> Array:
        result = a & 0
        for row in range(8):
            if table[0] >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    type_name = ins.choice("b32")
    if not (combiner := ins.option("and", "or")):
        return ins.compute(apply, *[type_name] * 5)
    destination, *operands, predicate = ins.expect(6)
    readers, other = [ins.source(operand, type_name) for operand in operands], ins.source(predicate, "pred")
    write, write_test = ins.target_pair(destination, type_name)

    def step(group: Group) -> None:
        result = apply(*(read(group) for read in readers))
        test = _LOGIC[combiner](result != 0, other(group))
        write(group, result)
        if write_test:
            write_test(group, test)

    return step


def _shift(ins: Decoder) -> Step:
    type_name = ins.choice(*BITS, *INTEGERS)
    function, dtype = np.left_shift if ins.opcode == "shl" else np.right_shift, DTYPES[type_name]
    return ins.compute(lambda a, n: function(a, np.minimum(n, 64).astype(dtype)), type_name, type_name, "u32")


def _funnel_shift(ins: Decoder) -> Step:
    is_left, clamps = ins.choice("l", "r") == "l", ins.choice("clamp", "wrap") == "clamp"

    def shift(low: Array, high: Array, count: Array) -> Array:
        both, count = high.astype(np.uint64) << 32 | low, np.minimum(count, 32) if clamps else count & 31
        shifted: Array = both << count >> 32 if is_left else both >> count
        return shifted.astype(np.uint32)

    return ins.compute(shift, *[ins.choice("b32")] * 4)


def _bit_length(values: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        values = values | values >> shift
    return np.bitwise_count(values).astype(np.uint32)


def _count(ins: Decoder) -> Step:
    type_name = ins.choice("b32", "b64")
    if ins.opcode == "popc":
        return ins.compute(lambda a: np.bitwise_count(a).astype(np.uint32), "u32", type_name)
    return ins.compute(lambda a: 8 * a.itemsize - _bit_length(a), "u32", type_name)


def _find_highest(ins: Decoder) -> Step:
    as_shift, type_name = ins.flag("shiftamt"), ins.choice(*_WORDS)

    def find(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, length - 1, 8 * a.itemsize - length if as_shift else length - 1)

    return ins.compute(find, "u32", type_name)


def _find_nth(ins: Decoder) -> Step:
    """Counts set bits from a base, upwards or downwards. An offset of 0 asks for the base itself."""

    def find(mask: Array, base: Array, offset: Array) -> Array:
        start, wanted = base.astype(np.int64), np.maximum(np.abs(offset.astype(np.int64)), 1)
        seen, found = np.zeros(1, np.int64), np.full(1, -1)
        for distance in range(32):
            position = start + np.sign(offset) * distance
            is_set = (position >= 0) & (position < 32) & (mask >> (position & 31) & 1 == 1)
            seen = seen + is_set
            found = np.where(is_set & (seen == wanted), position, found)
        return found.astype(np.uint32)

    return ins.compute(find, *[ins.choice("b32")] * 3, "s32")


def _reverse(ins: Decoder) -> Step:
    def reverse(a: Array) -> Array:
        bits = width = 8 * a.itemsize
        while width := width // 2:
            low_halves = (2**bits - 1) // (2**width + 1)
            a = (a >> width) & low_halves | (a & low_halves) << width
        return a

    return ins.compute(reverse, *[ins.choice("b32", "b64")] * 2)


def _low_bits(count: Array, dtype: np.dtype) -> Array:
    high: Array = ~np.zeros(1, dtype) << count.astype(dtype)
    return ~high


def _keep_low(values: Array, length: Array) -> Array:
    """The lowest `length` bits, extended by the type's sign."""
    spare: Array = (8 * values.itemsize - np.minimum(length, 8 * values.itemsize)).astype(values.dtype)
    return values << spare >> spare


def _field_bound(operand: Array, values: Array) -> Array:
    """A position or a length. The 64-bit forms use all its bits, though the ISA says eight."""
    return operand if values.itemsize == 8 else operand & 0xFF


def _extract(ins: Decoder) -> Step:
    def extract(a: Array, start: Array, length: Array) -> Array:
        return _keep_low(a >> _field_bound(start, a).astype(a.dtype), _field_bound(length, a))

    type_name = ins.choice(*_WORDS)
    return ins.compute(extract, type_name, type_name, "u32", "u32")


def _insert(ins: Decoder) -> Step:
    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        start = _field_bound(start, into).astype(into.dtype)
        mask = _low_bits(_field_bound(length, into), into.dtype) << start
        return into & ~mask | field << start & mask

    return ins.compute(insert, *[ins.choice("b32", "b64")] * 3, "u32", "u32")


def _extend(ins: Decoder) -> Step:
    clamps, type_name = ins.choice("clamp", "wrap") == "clamp", ins.choice("u32", "s32")

    def extend(a: Array, length: Array) -> Array:
        return _keep_low(a, length if clamps else length & 31)

    return ins.compute(extend, type_name, type_name, "u32")


def _mask(ins: Decoder) -> Step:
    kept = 0xFFFF_FFFF if ins.choice("clamp", "wrap") == "clamp" else 31
    types = [ins.choice("b32")] * 3
    return ins.compute(lambda start, length: _low_bits(length & kept, start.dtype) << (start & kept), *types)


def _permute(ins: Decoder) -> Step:
    mode = ins.option(*_PERMUTE_MODES)

    def permute(a: Array, b: Array, selectors: Array) -> Array:
        if mode:
            selectors = np.array(_PERMUTE_MODES[mode], np.uint32)[selectors & 3]
        both, result = b.astype(np.uint64) << 32 | a, np.zeros(1, np.uint32)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = (both >> (selector & 7) * 8).astype(np.uint32) & 0xFF
            result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * position
        return result

    return ins.compute(permute, *[ins.choice("b32")] * 4)


DECODERS = MappingProxyType(
    {
        **dict.fromkeys(_LOGIC, _logic),
        **dict.fromkeys(["shl", "shr"], _shift),
        **dict.fromkeys(["popc", "clz"], _count),
        "not": _not,
        "cnot": _logical_not,
        "lop3": _lookup_table,
        "shf": _funnel_shift,
        "bfind": _find_highest,
        "fns": _find_nth,
        "brev": _reverse,
        "bfe": _extract,
        "bfi": _insert,
        "szext": _extend,
        "bmsk": _mask,
        "prmt": _permute,
    }
)
