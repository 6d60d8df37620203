"""The sine and the cosine of one f32 share their range reduction, and a small angle needs none of its slow path."""

from collections.abc import Callable, Sequence
from math import inf, isnan, prod
from types import MappingProxyType

from ir.core import Const, Op, Value
from ir.cuda.machine import ops
from ir.declare import OpDef
from ir.dialects import cmp, general, math
from ir.passes.base import Pass
from ir.passes.rewriter import Rewriter
from ir.types import F32, F64

LARGE_ANGLE = 105_615
"""From here on, CUDA's functions reduce an angle with more bits of pi."""
_MARGIN = 0.99
"""For the roundings that `_magnitude` takes no account of."""
_DEEPEST = 6


def _circular(b: Rewriter, op: Op) -> Value | None:
    (angle,) = op.operands
    if angle.type is not F32 or b.options.fast_math:
        return None
    attrs = {"may_be_large": not _magnitude(b, angle, _DEEPEST) < LARGE_ANGLE * _MARGIN}
    sine, cosine = b.add(ops.CIRCULAR, (angle,), attrs, (F32, F32))
    return sine if op.definition is math.SIN else cosine


def _magnitude(b: Rewriter, value: Value, depth: int) -> float:
    """A bound on the value's magnitude, unless the value is a NaN. Infinity if there is none."""
    if isinstance(value, Const):
        return inf if isnan(value.value) else float(abs(value.value))
    if value.scalar.is_integer:
        return b.ranges.highest(value) if b.ranges.is_natural(value) else -value.scalar.lowest
    if value.type not in (F32, F64) or (op := value.op) is None or not depth:
        return inf
    if op.definition is ops.CIRCULAR:
        return 1
    if op.definition not in _BOUNDS:
        return inf
    operands = op.operands[1:] if op.definition is general.SELECT else op.operands
    bounds = [_magnitude(b, operand, depth - 1) for operand in operands]
    # A step that might overflow could give an infinity, however small the later factors are.
    return bound if (bound := _BOUNDS[op.definition](bounds)) < _FAR_FROM_OVERFLOW else inf


_FAR_FROM_OVERFLOW = 2.0**120
_BOUNDS: dict[OpDef, Callable[[Sequence[float]], float]] = {
    **dict.fromkeys((general.CAST, general.SELECT, math.F_NEG, math.F_ABS, cmp.F_MIN, cmp.F_MAX), max),
    **dict.fromkeys((math.F_ADD, math.F_SUB), sum),
    math.F_MUL: prod,
    math.FMA: lambda bounds: bounds[0] * bounds[1] + bounds[2],
}


class Trigonometry(Pass):
    folds = MappingProxyType({math.SIN: _circular, math.COS: _circular})
