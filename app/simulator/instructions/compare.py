"""Comparisons and selections."""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import BITS, DTYPES, INTEGERS, Decoder
from app.simulator.machine.blocks import Reader, Step
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array, unchanged
from app.simulator.numerics.reals import REALS

Test = Callable[[Array, Array], Array]
_ORDERS = {"eq": np.equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_INTEGER_TESTS: MappingProxyType[str, Test] = MappingProxyType(
    {**_ORDERS, "ne": np.not_equal, "lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
)
_FLOAT_TESTS: MappingProxyType[str, Test] = MappingProxyType(
    {
        **_ORDERS,
        "ne": lambda a, b: (a < b) | (a > b),
        "equ": lambda a, b: ~((a < b) | (a > b)),
        "neu": np.not_equal,
        "ltu": lambda a, b: ~(a >= b),
        "leu": lambda a, b: ~(a > b),
        "gtu": lambda a, b: ~(a <= b),
        "geu": lambda a, b: ~(a < b),
        "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
        "nan": lambda a, b: np.isnan(a) | np.isnan(b),
    }
)
_COMBINERS = MappingProxyType({"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor})
_SELECTABLE = (*BITS, *INTEGERS, "f32", "f64")


def _comparison(ins: Decoder, type_name: str) -> Reader:
    """Of the second and third operands. Packed halves give a row of two."""
    if not (real := REALS.get(type_name)):
        test = _INTEGER_TESTS[ins.choice(*_INTEGER_TESTS)]
        left, right = (ins.source(operand, type_name) for operand in ins.expect(3, 4)[1:3])
        return lambda group: test(left(group), right(group))
    test, flushes = _FLOAT_TESTS[ins.choice(*_FLOAT_TESTS)], ins.flag("ftz")
    readers = [ins.source(operand, real.register) for operand in ins.expect(3, 4)[1:3]]

    def compare(group: Group) -> Array:
        values = [real.unpack(read(group)) for read in readers]
        return test(*(map(real.flush, values) if flushes else values))

    return compare


def _combiner(ins: Decoder) -> Callable[[Group, Array], Array]:
    if not (name := ins.option(*_COMBINERS)):
        ins.expect(3)
        return lambda _, holds: holds
    other = ins.source(ins.expect(4)[3], "pred")
    return lambda group, holds: _COMBINERS[name](holds, other(group))


def _set_predicate(ins: Decoder) -> Step:
    compare, combine = _comparison(ins, ins.choice(*BITS, *INTEGERS, *REALS)), _combiner(ins)
    write_first, write_second = ins.target_pair(ins.operands[0], "pred")
    if write_second is None:
        return lambda group: write_first(group, combine(group, compare(group)))

    def step(group: Group) -> None:
        holds = compare(group)
        first, second = (combine(group, part) for part in (holds.T if holds.ndim == 2 else (holds, ~holds)))
        write_first(group, first)
        write_second(group, second)

    return step


def _set(ins: Decoder) -> Step:
    result = ins.choice(*INTEGERS, *REALS)
    compare, combine = _comparison(ins, ins.choice(*BITS, *INTEGERS, *REALS)), _combiner(ins)
    bits = f"b{8 * DTYPES[result].itemsize}"
    write, dtype = ins.target(ins.operands[0], bits), DTYPES[bits]
    one = REALS[REALS[result].scalar].pack(np.ones(1)) if result in REALS else None

    def step(group: Group) -> None:
        holds = compare(group)
        if holds.ndim == 1:
            true = ~np.zeros(1, dtype) if one is None else one.view(dtype)
            write(group, combine(group, holds) * true)
        else:
            true = np.array([0xFFFF] if one is None else one, np.uint32)
            write(group, combine(group, holds[:, 0]) * true | combine(group, holds[:, 1]) * true << 16)

    return step


def _select(ins: Decoder) -> Step:
    return ins.compute(lambda a, b, condition: np.where(condition, a, b), *[ins.choice(*_SELECTABLE)] * 3, "pred")


def _select_by_sign(ins: Decoder) -> Step:
    result, tested = ins.choice(*_SELECTABLE), ins.choice("s32", "f32")
    flush = REALS["f32"].flush if ins.flag("ftz") else unchanged
    return ins.compute(lambda a, b, c: np.where(flush(c) >= 0, a, b), result, result, result, tested)


DECODERS = MappingProxyType({"setp": _set_predicate, "set": _set, "selp": _select, "slct": _select_by_sign})
