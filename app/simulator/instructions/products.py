"""The arithmetic of a matrix instruction, by its types."""

from collections.abc import Callable, Sequence

import numpy as np

from app.simulator.instructions.block_scales import Scales
from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array
from app.simulator.numerics.reals import REALS
from app.simulator.numerics.rounding import fma_f64
from app.simulator.numerics.tensor_cores import MatrixInstruction, summation
from app.simulator.ptx.syntax import UnsupportedError

Product = Callable[[Group, Array, Array, Array], Array]
"""From stacks of A, B and C, as f64, to the bits of D."""
_PACKED_DEPTH = 64


def take_product(
    ins: Decoder, instruction: MatrixInstruction, types: Sequence[str], depth: int, scales: Scales | None = None
) -> Product:
    """`types` are those of D, A and B."""
    if types[0] in ("f16", "f32"):
        return _of_floats(ins, instruction, types, depth, scales)
    if types[0] == "s32":
        return _of_integers(ins, types[1])
    if types[0] != "f64":
        raise UnsupportedError(f"an accumulator of `{types[0]}`")
    ins.flag("rn")
    return _of_doubles


def _of_floats(
    ins: Decoder, instruction: MatrixInstruction, types: Sequence[str], depth: int, scales: Scales | None
) -> Product:
    result, of_a, of_b = types
    model = summation(ins.sm, instruction, of_a, result, depth)

    def values(group: Group, a: Array, b: Array, c: Array) -> Array:
        if scales is None:
            if not group.batch.run.has_exact_sums:
                return np.asarray(a @ b + c)
            return group.batch.run.exact_sums(model, (of_a, of_b), a, b, c)
        left, right = scales(group, depth)
        if depth == _PACKED_DEPTH:
            return model.add_scaled_runs(a, b, left, right, c)
        return model.multiply_add(model.factors(a, of_a).scaled(left), model.factors(b, of_b).scaled(right), c)

    return lambda group, a, b, c: REALS[result].pack(values(group, a, b, c))


def _of_doubles(_: Group, a: Array, b: Array, c: Array) -> Array:
    for k in range(a.shape[2]):
        c = fma_f64(a[:, :, k, None], b[:, None, k], c)
    return c


def _of_integers(ins: Decoder, factor: str) -> Product:
    counts_differences = factor == "b1" and ins.flag("popc") and ins.choice("and", "xor") == "xor"
    limit = 2.0**31 if ins.flag("satfinite") else np.inf

    def product(_: Group, a: Array, b: Array, c: Array) -> Array:
        total: Array = (a @ (1 - b) + (1 - a) @ b if counts_differences else a @ b) + c
        return np.clip(total, -limit, limit - 1).astype(np.int64).astype(np.int32)

    return product
