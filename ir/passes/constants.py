"""Constant folding. It gives the bits that the device would, or does not happen.

So nothing folds to or from a NaN, whose payload is the device's business.
"""

from collections.abc import Callable
from math import isnan
from typing import Any

from ir.core import Const, Op
from ir.dialects import general
from ir.numbers import convert, wrap
from ir.options import Options
from ir.types import TF32, Kind, Scalar, Vector, scalar_of


def evaluate(op: Op, options: Options) -> Const | None:
    """The result of an op whose first operand is a constant."""
    if op.definition.evaluate:
        return _evaluate(op, op.definition.evaluate, options) if isinstance(op.operands[-1], Const) else None
    if op.definition is general.CAST and _casts_plainly(op):
        return _evaluate(op, lambda _, value: value, options)
    return None


def _casts_plainly(op: Op) -> bool:
    target = op.result.scalar
    return target is not TF32 and Kind.MINIFLOAT not in (target.kind, op.operands[0].scalar.kind)


def _evaluate(op: Op, function: Callable[..., Any], options: Options) -> Const | None:
    source, ty = op.operands[0].scalar, op.results[0].type
    if type(ty) is Scalar and source.is_integer and ty.is_integer:  # Unrolled indices make these the most by far.
        numbers = [value.value for value in op.operands if type(value) is Const]
        exact = function(source, *numbers) if len(numbers) == len(op.operands) else None
        return None if exact is None else Const(ty, wrap(int(exact), ty))
    kinds = (source.kind, scalar_of(ty).kind)
    if Kind.COMPLEX in kinds or (options.fast_math and Kind.FLOAT in kinds):
        return None
    columns = [value.value for value in op.operands if isinstance(value, Const)]
    if len(columns) < len(op.operands):
        return None
    lanes = []
    for row in zip(*columns, strict=True) if isinstance(ty, Vector) else (columns,):
        exact = function(source, *row)
        if exact is None or any(isinstance(x, float) and isnan(x) for x in (exact, *row)):
            return None
        lanes.append(convert(exact, scalar_of(ty)))
    return Const(ty, tuple(lanes) if isinstance(ty, Vector) else lanes[0])
