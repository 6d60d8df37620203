"""How a warp's registers hold a matrix.

Every `mma.sync` layout in the ISA is made of one core tile, of 8 rows: lane `l` holds a run of neighbours in row
`l / 4`. The ISA leaves `wmma`'s layouts open, so they are built from the same tile.
"""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from app.simulator.numerics.arrays import Array, contiguous
from app.simulator.numerics.reals import REALS
from cubekiln.launch import floats
from ir.limits import PLANE_DIM

ELEMENT_BITS = MappingProxyType(
    {
        "b1": 1,
        **dict.fromkeys(["s4", "u4", "packed e2m1"], 4),
        **dict.fromkeys(["s8", "u8", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1"], 8),
        **dict.fromkeys(["f16", "bf16"], 16),
        **dict.fromkeys(["tf32", "f32", "s32"], 32),
        "f64": 64,
    }
)
_MINIFLOATS = MappingProxyType(
    {"e4m3": floats.E4M3, "e5m2": floats.E5M2, "e3m2": floats.E3M2, "e2m3": floats.E2M3, "e2m1": floats.E2M1}
)


@dataclass(frozen=True, slots=True)
class Fragment:
    role: str
    """`a`, `b` or, for an accumulator, `c`."""
    rows: int
    columns: int
    element: str

    @staticmethod
    def of(role: str, shape: tuple[int, int, int], element: str) -> "Fragment":
        m, n, k = shape
        return Fragment(role, k if role == "b" else m, k if role == "a" else n, element)

    @property
    def bits(self) -> int:
        return ELEMENT_BITS[self.element]

    @property
    def register_type(self) -> str:
        return "b64" if self.bits == 64 else "b32"

    @property
    def registers(self) -> int:
        return self.rows * self.columns * self.bits // PLANE_DIM // max(self.bits, 32)

    @property
    def run(self) -> int:
        """The neighbours that a lane holds in one core tile."""
        return 2 if self.role == "c" else max(32 // self.bits, 1)

    @property
    def is_tileable(self) -> bool:
        across, along = (self.columns, self.rows) if self.role == "b" else (self.rows, self.columns)
        return across % 8 == 0 and along % (4 * self.run) == 0

    def to_matrices(self, registers: Array) -> Array:
        """From a row of registers for each lane to a matrix of element bits for each warp."""
        codes = split_elements(registers, self.bits)
        if self.role == "b":
            tiles = codes.reshape(-1, 8, 4, self.columns // 8, self.rows // (4 * self.run), self.run)
            return tiles.transpose(0, 4, 2, 5, 3, 1).reshape(-1, self.rows, self.columns)
        tiles = codes.reshape(-1, 8, 4, self.columns // (4 * self.run), self.rows // 8, self.run)
        return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(-1, self.rows, self.columns)

    def to_registers(self, matrices: Array) -> Array:
        if self.role == "b":
            tiles = matrices.reshape(-1, self.rows // (4 * self.run), 4, self.run, self.columns // 8, 8)
            codes = tiles.transpose(0, 5, 2, 4, 1, 3)
        else:
            tiles = matrices.reshape(-1, self.rows // 8, 8, self.columns // (4 * self.run), 4, self.run)
            codes = tiles.transpose(0, 2, 4, 3, 1, 5)
        packed = join_elements(codes.reshape(len(matrices) * PLANE_DIM, -1), self.bits)
        return packed.view(np.uint64 if self.bits == 64 else np.uint32)

    def values(self, registers: Array) -> Array:
        return element_values(self.to_matrices(registers), self.element)


def element_values(codes: Array, element: str) -> Array:
    """As f64, which holds every element type exactly."""
    if element in ("f16", "bf16"):
        return REALS[element].unpack(codes)
    if element in _MINIFLOATS:
        # A 4-bit value sits in the middle of its byte.
        return _MINIFLOATS[element].decode(codes >> 2 if element == "e2m1" else codes)
    if element == "packed e2m1":
        return floats.E2M1.decode(codes)
    if element == "s4":
        codes = (codes << 4).view(np.int8) >> 4
    elif element == "tf32":
        codes = (codes >> 13 << 13).view(np.float32)
    elif element[0] in "sf":
        codes = codes.view(f"{'i' if element[0] == 's' else 'f'}{codes.itemsize}")
    return codes.astype(np.float64)


def split_elements(rows: Array, bits: int) -> Array:
    """From rows of bytes or registers to rows of elements, lowest first."""
    data = contiguous(rows).view(f"u{max(bits // 8, 1)}")
    if bits >= 8:
        return data
    fields: Array = data[:, :, None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return fields.reshape(len(rows), -1)


def join_elements(rows: Array, bits: int) -> Array:
    """From rows of elements to rows of bytes."""
    if bits >= 8:
        return contiguous(rows).view(np.uint8)
    shifted = rows.reshape(len(rows), -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    packed: Array = shifted.sum(axis=2, dtype=np.uint8)
    return packed
