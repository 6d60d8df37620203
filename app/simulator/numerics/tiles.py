"""How `ldmatrix` and `stmatrix` share out rows of 16 bytes among a warp's lanes. 8 rows make one register."""

import numpy as np

from app.simulator.numerics.arrays import Array, contiguous
from ir.limits import PLANE_DIM


def unpacked(rows: Array, bits: int) -> Array:
    """From 16 packed values in each row to a byte for each."""
    fields = np.unpackbits(rows, axis=1, bitorder="little").reshape(len(rows), -1, bits)
    return np.packbits(fields, axis=2, bitorder="little")[:, :, 0]


def to_registers(rows: Array, shape: str, transposes: bool, registers: int) -> Array:
    if transposes and shape == "m16n16":
        rows = rows.reshape(-1, 16, 16).swapaxes(1, 2)
    elif transposes:
        rows = rows.view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2)
    words = contiguous(rows).view(np.uint32)
    return words.reshape(-1, registers, PLANE_DIM).swapaxes(1, 2).reshape(-1, registers)


def to_rows(held: Array, shape: str, transposes: bool) -> Array:
    """`held` has a row of registers for each lane."""
    words = contiguous(held.reshape(-1, PLANE_DIM, held.shape[1]).swapaxes(1, 2))
    if shape == "m16n8":
        # Byte 2 h + p of lane 4 r + q goes to byte 8 h + r of row 2 q + p.
        return words.view(np.uint8).reshape(-1, 8, 4, 2, 2).transpose(0, 2, 4, 3, 1).reshape(-1, 16)
    halves = words.view(np.uint16).reshape(-1, 8, 8)
    return (halves.swapaxes(1, 2) if transposes else halves).reshape(-1, 8)
