"""Which elements of a tensor a TMA copy moves, and where they lie in shared memory."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from app.runtime.packing import LaunchError
from app.simulator.numerics.arrays import Array
from cubekiln.core.diagnostics import Diagnostic
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.launch.tensor_maps import swizzle_bytes

OOB_NAN = b"\xf7\x7f"
"""Repeated, this is a NaN in each float type."""
CHUNK = 16
_TF32_SPARE_BITS = 13
_DESCRIPTOR_MARK = 0x7E45_04A9


def describe_tensor_map(binding: int) -> bytes:
    """Our stand-in for the start of the driver's opaque descriptor."""
    return (_DESCRIPTOR_MARK << 32 | binding).to_bytes(8, "little")


def binding_described(word: int) -> int | None:
    return word & 0xFFFF_FFFF if word >> 32 == _DESCRIPTOR_MARK else None


def refuse_unsimulated_maps(tensor_maps: Mapping[int, TensorMapLayout]) -> None:
    refusals = [
        Diagnostic(
            "unsupported-tensor-map",
            "error",
            f"The simulator does not support {mode}. Run this launch on a GPU.",
            f"/buffers/{binding}/tensor_map/{field}",
        )
        for binding, layout in tensor_maps.items()
        for field, mode in unsimulated_modes(layout)
    ]
    if refusals:
        raise LaunchError(refusals)


def unsimulated_modes(layout: TensorMapLayout) -> Iterator[tuple[str, str]]:
    row_bytes = (layout.box[0] if layout.box else layout.channels_per_pixel) * layout.element_bits // 8
    if layout.interleave != "none":
        yield "interleave", f"interleave `{layout.interleave}`"
    elif "atom" in layout.swizzle:
        yield "swizzle", f"swizzle `{layout.swizzle}`"
    elif row_bytes < swizzle_bytes(layout.swizzle):
        yield (
            "swizzle",
            f"swizzle `{layout.swizzle}` on rows of only {row_bytes} bytes, whose layout the ISA leaves open",
        )


def element_bytes(layout: TensorMapLayout) -> int:
    """Two packed 4-bit values move as one element."""
    return max(layout.element_bits // 8, 1)


def box_bytes(layout: TensorMapLayout) -> int:
    if layout.box is None:
        return layout.channels_per_pixel * layout.pixels_per_column * layout.element_bits // 8
    rows = math.prod(math.ceil(size / step) for size, step in zip(layout.box[1:], layout.elem_strides[1:], strict=True))
    return rows * layout.box[0] * layout.element_bits // 8


def tile_elements(layout: TensorMapLayout, start: Sequence[int]) -> tuple[Array, Array]:
    """For each element of the box, in order: its byte offset in the tensor, and whether it is inside."""
    assert layout.box
    outer = zip(start[1:], layout.box[1:], layout.elem_strides[1:], strict=True)
    axes = [first + np.arange(0, size, step) for first, size, step in outer]
    rows = [axis.ravel() for axis in np.meshgrid(*axes[::-1], indexing="ij")][::-1]
    return _elements(layout, start[0], layout.box[0], rows)


def gathered_elements(layout: TensorMapLayout, start: Sequence[int]) -> tuple[Array, Array]:
    """As `tile_elements`, for a column and then the indices of several rows."""
    assert layout.box
    return _elements(layout, start[0], layout.box[0], [np.array(start[1:])])


def im2col_elements(layout: TensorMapLayout, start: Sequence[int], offsets: Sequence[int]) -> tuple[Array, Array]:
    """As `tile_elements`. The filter's base walks the pixel box like an odometer, and on to later images."""
    steps, rows = np.arange(layout.pixels_per_column), []
    for axis, (lower, upper) in enumerate(zip(layout.lower_corner, layout.upper_corner, strict=True), 1):
        first, stride, end = start[axis], layout.elem_strides[axis], layout.shape[axis] + upper
        wrapped = steps - len(range(first, end, stride))
        laps, place = np.divmod(wrapped, len(range(lower, end, stride)))
        rows.append(np.where(wrapped < 0, first + steps * stride, lower + place * stride) + offsets[axis - 1])
        steps = np.where(wrapped < 0, 0, laps + 1)
    return _elements(layout, start[0], layout.channels_per_pixel, [*rows, start[-1] + steps])


def is_in_pixel_box(layout: TensorMapLayout, start: Sequence[int]) -> bool:
    limits = zip(start[1:], layout.lower_corner, layout.upper_corner, layout.shape[1:], strict=False)
    return all(lower <= first < size + upper for first, lower, upper, size in limits)


def _elements(layout: TensorMapLayout, first: int, width: int, rows: list[Array]) -> tuple[Array, Array]:
    """`rows` has the outer coordinates of each row of `width` values."""
    row_offsets, row_inside = np.zeros(1, np.int64), np.ones(1, bool)
    for coordinates, size, stride in zip(rows, layout.shape[1:], layout.byte_strides, strict=True):
        row_offsets = row_offsets + coordinates * stride
        row_inside = row_inside & (coordinates >= 0) & (coordinates < size)
    columns = first + np.arange(0, width, max(8 // layout.element_bits, 1))
    inside = row_inside[:, None] & (columns >= 0) & (columns < layout.shape[0])
    return (row_offsets[:, None] + columns * layout.element_bits // 8).ravel(), inside.ravel()


def stored_elements(layout: TensorMapLayout, inside: Array) -> Array:
    """A store writes whole chunks, so it goes on to the end of the one that holds a row's last element."""
    in_a_chunk = CHUNK // element_bytes(layout)
    return inside[::in_a_chunk].repeat(in_a_chunk)


def as_loaded(layout: TensorMapLayout, elements: Array) -> Array:
    """Each is a row of bytes. A `tf32` map rounds finite values to nearest, with ties to even."""
    if layout.data_type != "TFLOAT32":
        return elements
    bits = np.ascontiguousarray(elements).view(np.uint32)
    is_odd = (bits >> _TF32_SPARE_BITS) & 1
    almost_half = (1 << _TF32_SPARE_BITS - 1) - 1
    rounded = (bits + almost_half + is_odd) >> _TF32_SPARE_BITS << _TF32_SPARE_BITS
    return np.where(np.isfinite(bits.view(np.float32)), rounded, bits).view(np.uint8)


def shared_chunks(layout: TensorMapLayout, start: int, size: int) -> Array:
    """The address of each 16 bytes of a box. A swizzle moves them by the bits of the address itself."""
    addresses = start + np.arange(0, size, CHUNK)
    pattern = max(swizzle_bytes(layout.swizzle) // CHUNK - 1, 0)
    return addresses ^ (addresses >> 7 & pattern) << 4
