"""The scale operands of a block-scaled `mma`: one factor for each block of a row of A, and of a column of B."""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array, spread
from app.simulator.ptx.operands import Integer, Vector
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.launch import floats

Scales = Callable[[Group, int], tuple[Array, Array]]
"""From the depth k to a factor for each element of each warp's A, and of its B."""
_KINDS = MappingProxyType({"kind::mxf8f6f4": 1, "kind::mxf4": 2, "kind::mxf4nvf4": 4})
"""With the number of blocks that each has by default."""
_DECODERS: MappingProxyType[str, Callable[[Array], Array]] = MappingProxyType(
    {"ue8m0": floats.decode_ue8m0, "ue4m3": lambda codes: floats.E4M3.decode(codes & 0x7F)}
)


def take_scales(ins: Decoder) -> Scales:
    blocks = _KINDS[ins.choice(*_KINDS)]
    if size := ins.option("scale_vec::1X", "scale_vec::2X", "scale_vec::4X"):
        blocks = int(size[-2])
    decode, (of_a, from_a, of_b, from_b) = _DECODERS[ins.choice(*_DECODERS)], ins.expect(8)[4:]
    if not from_a == from_b == Vector((Integer(0), Integer(0))):
        raise UnsupportedError("scale selectors other than `{0, 0}`")
    readers = [ins.source(operand, "b32") for operand in (of_a, of_b)]

    def scale(group: Group, depth: int) -> tuple[Array, Array]:
        """Of each four lanes, the first has the scales of a row and of a column, the second of the row 8 further on."""
        words = (np.ascontiguousarray(spread(read(group), len(group.lanes))) for read in readers)
        left, right = (decode(each.view(np.uint8).reshape(-1, 8, 4, 4)[..., :blocks]) for each in words)
        rows, columns = np.concatenate([left[:, :, 0], left[:, :, 1]], axis=1), right[:, :, 0].swapaxes(1, 2)
        return rows.repeat(depth // blocks, axis=2), columns.repeat(depth // blocks, axis=1)

    return scale
