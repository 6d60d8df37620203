"""Where a warpgroup's product finds a tile, by its descriptor (PTX ISA 9.7.15.5.1.2).

A tile has 32 bytes along k. It is read in pieces of 16 bytes, of which each 8 rows have 16.
"""

import numpy as np

from app.simulator.numerics.arrays import Array

PIECE_BYTES = 16
_ROWS_OF_A_BLOCK = 8
_PIECES_OF_A_BLOCK = 16
_FIELD = 0x3FFF
_LINE_BYTES = np.array([16, 128, 64, 32])
"""By the code of the swizzle."""


def starts_of(descriptors: Array) -> Array:
    """Offsets into the cube's shared memory."""
    return (descriptors & _FIELD) * PIECE_BYTES


def piece_offsets(descriptors: Array, rows: int, is_transposed: bool) -> Array:
    """For each descriptor, as an int64, the offsets of its tile's pieces: block by block, as `to_rows` takes them."""
    fields = descriptors[:, None, None]
    leading = (fields >> 16 & _FIELD) * PIECE_BYTES
    stride = (fields >> 32 & _FIELD) * PIECE_BYTES
    line = _LINE_BYTES[fields >> 62 & 3]
    is_swizzled = line > PIECE_BYTES
    block = np.arange(rows // _ROWS_OF_A_BLOCK)[:, None]
    piece = np.arange(_PIECES_OF_A_BLOCK)
    if is_transposed:
        later_ks, k = np.divmod(piece, 8)
        panel, byte = np.divmod(block * PIECE_BYTES, line)
        within = (
            line * k
            + byte
            + np.where(is_swizzled, leading * panel + stride * later_ks, stride * panel + leading * later_ks)
        )
    else:
        row, half = np.divmod(piece, 2)
        within = line * row + stride * block + half * np.where(is_swizzled, PIECE_BYTES, leading)
    offsets = starts_of(fields) + within
    place_in_pattern = (offsets >> 7) - (fields >> 49 & 7)
    swizzled: Array = offsets ^ (place_in_pattern & line // PIECE_BYTES - 1) << 4
    return swizzled.reshape(len(descriptors), -1)


def to_rows(pieces: Array, is_transposed: bool) -> Array:
    """From the bytes of pieces to a row of 32 bytes for each row of the tiles. Only 16-bit elements are transposed."""
    if is_transposed:
        halves = pieces.view(np.uint16).reshape(-1, _PIECES_OF_A_BLOCK, _ROWS_OF_A_BLOCK)
        pieces = np.ascontiguousarray(halves.swapaxes(1, 2)).view(np.uint8)
    return pieces.reshape(-1, 2 * PIECE_BYTES)
