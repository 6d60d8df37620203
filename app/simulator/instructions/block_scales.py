"""The scale operands of a block-scaled `mma`: one factor for each block of a row of A, and of a column of B."""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.blocks import Reader
from app.simulator.machine.group import Group
from app.simulator.machine.threads import WARP
from app.simulator.numerics.arrays import Array, spread
from cubekiln.launch import floats

Scales = Callable[[Group, int], tuple[Array, Array]]
"""From the depth k to a factor for each element of each warp's A, and of its B."""
_KINDS = MappingProxyType({"kind::mxf8f6f4": 1, "kind::mxf4": 2, "kind::mxf4nvf4": 4})
"""With the number of blocks that each has by default."""
_DECODERS: MappingProxyType[str, Callable[[Array], Array]] = MappingProxyType(
    {"ue8m0": floats.decode_ue8m0, "ue4m3": lambda codes: floats.E4M3.decode(codes & 0x7F)}
)


def _of_each_warp(group: Group, read: Reader) -> Array:
    return spread(read(group), len(group.lanes))[::WARP].astype(np.intp)


def take_scales(ins: Decoder) -> Scales:
    blocks = _KINDS[ins.choice(*_KINDS)]
    if size := ins.option("scale_vec::1X", "scale_vec::2X", "scale_vec::4X"):
        blocks = int(size[-2])
    decode, (of_a, from_a, of_b, from_b) = _DECODERS[ins.choice(*_DECODERS)], ins.expect(8)[4:]
    selectors = [ins.sources(each, "u16", 2) for each in (from_a, from_b)]
    readers = [ins.source(operand, "b32") for operand in (of_a, of_b)]

    def chosen(codes: Array, lanes: Array, first_bytes: Array) -> Array:
        """`codes` is by warp, group of four lanes, lane and byte."""
        places = (lanes[:, None, None] * 4 + first_bytes[:, None, None] + np.arange(blocks)) % 16
        return decode(np.take_along_axis(codes.reshape(-1, 8, 16), places, axis=2))

    def scale(group: Group, depth: int) -> tuple[Array, Array]:
        """Of each four lanes, one has the scales of a column. A pair has those of a row and of the row 8 below."""
        words = (np.ascontiguousarray(spread(read(group), len(group.lanes))) for read in readers)
        left, right = (each.view(np.uint8).reshape(-1, 8, 4, 4) for each in words)
        (byte_a, pair), (byte_b, lane) = ([_of_each_warp(group, read) for read in each] for each in selectors)
        rows = np.concatenate([chosen(left, 2 * pair + later, byte_a) for later in (0, 1)], axis=1)
        columns = chosen(right, lane, byte_b).swapaxes(1, 2)
        return rows.repeat(depth // blocks, axis=2), columns.repeat(depth // blocks, axis=1)

    return scale
