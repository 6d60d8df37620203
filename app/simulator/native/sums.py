"""The tensor cores' exact sums in machine code, for both engines. `numerics/tensor_cores.py` says what they are."""

from functools import cache
from typing import Any

import numpy as np

from app.simulator.native.state import Status
from app.simulator.native.tracing.functions import Function, Variable, any_of
from app.simulator.native.tracing.listing import Routine, Traced, UntraceableError
from app.simulator.native.tracing.values import Value, lift
from app.simulator.numerics.tensor_cores import Summation, exponents_of

MOST_ELEMENTS = 256 * 32
"""Of one matrix A or B."""
HELD = np.dtype(np.float32)
"""It holds every factor and every sum exactly."""
_WIDTH = 8
_F64 = np.dtype(np.float64)
_EXPONENT = np.dtype(np.int16)


def can_sum(model: Summation, rows: int, columns: int, depth: int) -> bool:
    fits = max(rows, columns) * depth <= MOST_ELEMENTS and rows % _WIDTH == columns % _WIDTH == 0
    return fits and not model.widens and (depth <= model.block or depth % model.block == 0)


@cache
def routine_for(model: Summation, elements: tuple[str, str], depth: int) -> Routine:
    """It takes a count of products, their rows and columns, and the addresses of the stacks A, B, C and D.

    It gives up if a factor is infinite or a NaN.
    """
    function = Function(7)
    count, rows, columns, a, b, c, d = function.arguments
    with function.count(0, count) as nth:
        left = _unpack(function, a, nth, rows * depth, elements[0])
        right = _unpack(function, b, nth, depth * columns, elements[1])
        with function.count(0, rows) as row, function.count(0, columns, _WIDTH) as column:
            at = ((nth * rows + row) * columns + column) * HELD.itemsize
            total = Variable(function, function.load(c + at, HELD, (_WIDTH,)).astype(_F64))
            block = min(model.block, depth)
            with function.count(0, depth, block) as first:
                places = [(row * depth + first + k, (first + k) * columns + column) for k in range(block)]
                terms = [(left.load(in_a, ()), right.load(in_b, (_WIDTH,))) for in_a, in_b in places]
                total.value = _add_block(model, terms, total.value)
            function.store(d + at, total.value.astype(HELD))
    return function.finish()


class _Factors:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.values = function.scratch(MOST_ELEMENTS * _F64.itemsize)
        self.exponents = function.scratch(MOST_ELEMENTS * _EXPONENT.itemsize)

    def load(self, position: Traced, shape: tuple[int, ...]) -> tuple[Traced, Traced]:
        value = self.function.load(self.values + position * _F64.itemsize, _F64, shape)
        return value, self.function.load(self.exponents + position * _EXPONENT.itemsize, _EXPONENT, shape)


def _unpack(function: Function, stack: Traced, nth: Traced, size: Traced, element: str) -> _Factors:
    factors = _Factors(function)
    with function.count(0, size, _WIDTH) as position:
        values = function.load(stack + (nth * size + position) * HELD.itemsize, HELD, (_WIDTH,)).astype(_F64)
        function.leave_if(any_of(~np.isfinite(values)), Status.OFF_THE_TRACE)
        function.store(factors.values + position * _F64.itemsize, values)
        function.store(factors.exponents + position * _EXPONENT.itemsize, exponents_of(values, element))
    return factors


def _add_block(model: Summation, terms: list[Any], c: Traced) -> Traced:
    largest = model.least_largest(c)
    for (_, of_a), (_, of_b) in terms:
        largest = np.maximum(largest, of_a + of_b)
    scale = model.scale_for(largest)
    total: Traced = sum(np.trunc(a * b * scale) for (a, _), (b, _) in terms)
    return model.finish(total, c, largest)


def traced(model: Summation, elements: tuple[str, str], a: Any, b: Any, c: Any) -> Traced:
    """For a step that is being traced."""
    (count, rows, depth), columns = a.shape, b.shape[2]
    function = next((each.listing for each in (a, b, c) if isinstance(each, Value)), None)
    if not isinstance(function, Function) or not can_sum(model, rows, columns, depth):
        raise UntraceableError("this product")
    stacks = [function.spill(lift(function, each, HELD, each.shape)) for each in (a, b, c)]
    result = function.scratch(c.size * HELD.itemsize)
    function.call(routine_for(model, elements, depth), count, rows, columns, *stacks, result)
    return function.load(result, HELD, c.shape)
