"""The video instructions, on bytes, halves or whole words. CUDA's SIMD intrinsics, such as `__vabsdiffu4`, use them."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Operand, Selected
from app.simulator.ptx.syntax import UnsupportedError

Binary = Callable[[Array, Array], Array]
_OPERATIONS: MappingProxyType[str, Binary] = MappingProxyType(
    {
        "vadd": np.add,
        "vsub": np.subtract,
        "vabsdiff": lambda a, b: np.abs(a - b),
        "vmin": np.minimum,
        "vmax": np.maximum,
        "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
    }
)
_TESTS = MappingProxyType(
    {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
)
_SECOND_OPERATIONS = MappingProxyType({"add": np.add, "min": np.minimum, "max": np.maximum})
_PART_BITS = MappingProxyType({"b": 8, "h": 16})


def _field(words: Array, position: int, bits: int, is_signed: bool) -> Array:
    """As an int64."""
    values = words.astype(np.int64) >> position * bits & (1 << bits) - 1
    sign = 1 << bits - 1
    return (values ^ sign) - sign if is_signed else values


def _clamped(values: Array, bits: int, is_signed: bool) -> Array:
    lowest = -(1 << bits - 1) if is_signed else 0
    return np.clip(values, lowest, lowest + (1 << bits) - 1)


def _merged(into: Array, values: Array, position: int, bits: int) -> Array:
    mask = (1 << bits) - 1 << position * bits
    return into & ~mask | values << position * bits & mask


def _unselected(operand: Operand) -> Operand:
    return operand.register if isinstance(operand, Selected) else operand


def _take_operation(ins: Decoder, name: str) -> tuple[Binary, list[bool]]:
    """With whether d, a and b are signed."""
    signs = [ins.choice("u32", "s32") == "s32" for _ in range(2 if name == "vset" else 3)]
    if name == "vset":
        test = _TESTS[ins.choice(*_TESTS)]
        return lambda a, b: test(a, b).astype(np.int64), [False, *signs]
    if name in ("vshl", "vshr"):
        clamps = ins.choice("clamp", "wrap") == "clamp"
        return partial(_shift, is_left=name == "vshl", clamps=clamps), signs
    return _OPERATIONS[name], signs


def _shift(values: Array, counts: Array, is_left: bool, clamps: bool) -> Array:
    counts = np.minimum(counts, 32) if clamps else counts & 31
    return _field(values << counts, 0, 34, is_signed=True) if is_left else values >> counts


def _part(operand: Operand) -> tuple[int, int]:
    """The position and the bits of what a scalar instruction's operand selects."""
    if not isinstance(operand, Selected):
        return 0, 32
    bits, position = _PART_BITS[operand.selector[0]], int(operand.selector[1:])
    if len(operand.selector) != 2 or position * bits >= 32:
        raise UnsupportedError(f"the selector `.{operand.selector}`")
    return position, bits


def _scalar(ins: Decoder) -> Step:
    operation, (signed_d, signed_a, signed_b) = _take_operation(ins, ins.opcode)
    saturates = ins.flag("sat")
    second = ins.option(*_SECOND_OPERATIONS)
    merges = bool(ins.operands) and isinstance(ins.operands[0], Selected)
    destination, *operands = ins.expect(4 if second or merges else 3)
    part_d, part_a, part_b = map(_part, ins.operands[:3])
    readers = [ins.source(_unselected(operand), "u32") for operand in operands]
    write = ins.target(_unselected(destination), "u32")

    def step(group: Group) -> None:
        a, b, *c = (read(group) for read in readers)
        result = operation(_field(a, *part_a, signed_a), _field(b, *part_b, signed_b))
        if saturates:
            result = _clamped(result, part_d[1], signed_d)
        if second:
            result = _SECOND_OPERATIONS[second](result, _field(c[0], 0, 32, signed_d))
        elif merges:
            result = _merged(c[0].astype(np.int64), result, *part_d)
        write(group, result.astype(np.uint32))

    return step


def _positions(operand: Operand, bits: int, default: range, limit: int) -> list[int]:
    """Lowest first."""
    if not isinstance(operand, Selected):
        return list(default)
    positions = [int(digit) for digit in reversed(operand.selector[1:])]
    if _PART_BITS[operand.selector[0]] != bits or max(positions) >= limit:
        raise UnsupportedError(f"the selector `.{operand.selector}`")
    return positions


def _simd(ins: Decoder) -> Step:
    count = int(ins.opcode[-1])
    bits = 32 // count
    operation, (signed_d, signed_a, signed_b) = _take_operation(ins, ins.opcode[:-1])
    saturates, accumulates = ins.flag("sat"), ins.flag("add")
    destination, *operands = ins.expect(4)
    written = _positions(destination, bits, range(count), count)
    of_a = _positions(operands[0], bits, range(count), 2 * count)
    of_b = _positions(operands[1], bits, range(count, 2 * count), 2 * count)
    if len(of_a) != count or len(of_b) != count:
        raise UnsupportedError(f"a selector that does not have {count} digits")
    readers = [ins.source(_unselected(operand), "u32") for operand in operands]
    write = ins.target(_unselected(destination), "u32")

    def step(group: Group) -> None:
        *sources, c = (read(group) for read in readers)
        result = c.astype(np.int64)
        for position in written:
            a = _field(sources[of_a[position] // count], of_a[position] % count, bits, signed_a)
            b = _field(sources[of_b[position] // count], of_b[position] % count, bits, signed_b)
            values = _clamped(operation(a, b), bits, signed_d) if saturates else operation(a, b)
            result = result + values if accumulates else _merged(result, values, position, bits)
        write(group, result.astype(np.uint32))

    return step


DECODERS = MappingProxyType(
    {
        **dict.fromkeys(["vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset"], _scalar),
        **{f"{name}{count}": _simd for name in (*_OPERATIONS, "vset") for count in (2, 4)},
    }
)
