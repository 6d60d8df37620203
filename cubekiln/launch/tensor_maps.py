"""The rules of the driver's tensor map encoders, checked here so that both devices refuse the same maps."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType

from cubekiln.core.diagnostics import Invalid, quote, suggest
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.targets import FirstSm, Target
from cubekiln.launch.geometry import contiguous_strides
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.wire.launches import Im2col, Swizzle, TensorMap

DATA_TYPES = MappingProxyType({name: element.tma_type for name, element in ELEMENTS.items() if element.tma_type})
LARGEST_ADDRESS_MULTIPLE = 32
MAX_RANK = 5
MAX_BOX = 256
MAX_ELEMENT_STRIDE = 8
_CORNER_BITS = MappingProxyType({3: 16, 4: 8, 5: 5})


def stored_shape(tensor_map: TensorMap) -> list[int]:
    """In scalars, as its strides are. The shape of a map of pairs counts their 4-bit values."""
    *outer, inner = tensor_map.shape
    return [*outer, inner // ELEMENTS[tensor_map.type].values]


def strides_of(tensor_map: TensorMap) -> list[int]:
    return contiguous_strides(stored_shape(tensor_map)) if tensor_map.strides is None else tensor_map.strides


def swizzle_bytes(swizzle: Swizzle) -> int:
    """The width of the rows whose 16-byte chunks are shuffled; 0 for none."""
    return 0 if swizzle == "none" else int(swizzle[1:].partition("_")[0])


def address_multiple(tensor_map: TensorMap) -> int:
    """Of the tensor's address and of its strides, in bytes."""
    return LARGEST_ADDRESS_MULTIPLE if tensor_map.interleave == "b32" else 16


def layout_of(tensor_map: TensorMap) -> TensorMapLayout:
    """The map must break no rule."""
    element, im2col = ELEMENTS[tensor_map.type], tensor_map.im2col or Im2col([], [], 0, 0)
    return TensorMapLayout(
        DATA_TYPES[tensor_map.type],
        element.value_bits,
        tuple(reversed(tensor_map.shape)),
        tuple(stride * element.size for stride in reversed(strides_of(tensor_map)[:-1])),
        tuple(reversed(tensor_map.elem_stride or [1] * len(tensor_map.shape))),
        tensor_map.interleave,
        tensor_map.swizzle,
        tensor_map.prefetch,
        tensor_map.oob_fill,
        tuple(reversed(tensor_map.tile_size)) if tensor_map.tile_size else None,
        tuple(reversed(im2col.pixel_box_lower_corner)),
        tuple(reversed(im2col.pixel_box_upper_corner)),
        im2col.channels_per_pixel,
        im2col.pixels_per_column,
    )


def broken_rules(tensor_map: TensorMap, target: Target) -> list[Invalid]:
    """The rules on values are checked only once the map's form is right."""
    if misshapen := list(_form_rules(tensor_map)):
        return misshapen
    return [*_chip_rules(tensor_map, target), *_tensor_rules(tensor_map), *_box_rules(tensor_map)]


def _rule(message: str, *steps: str | int) -> Invalid:
    return Invalid("tensor-map", message, *steps)


def _form_rules(tensor_map: TensorMap) -> Iterator[Invalid]:
    rank, im2col = len(tensor_map.shape), tensor_map.im2col
    if tensor_map.type not in DATA_TYPES:
        yield _rule(f"TMA cannot copy {quote(tensor_map.type)}. {suggest(tensor_map.type, DATA_TYPES)}", "type")
    if (tensor_map.tile_size is None) == (im2col is None):
        yield _rule("Give exactly one of `tile_size` and `im2col`.")
    least = 3 if im2col or tensor_map.interleave != "none" else 1
    if not least <= rank <= MAX_RANK:
        kind = "An im2col" if im2col else "An interleaved" if least == 3 else "A tiled"
        yield _rule(f"{kind} map must have rank {least} to {MAX_RANK}, not {rank}.", "shape")
        return
    for field in ("strides", "tile_size", "elem_stride"):
        if (entries := getattr(tensor_map, field)) is not None and len(entries) != rank:
            yield _rule(f"`{field}` must have {rank} entries, as `shape` does, not {len(entries)}.", field)
    for field in ("pixel_box_lower_corner", "pixel_box_upper_corner"):
        if im2col and len(getattr(im2col, field)) != rank - 2:
            yield _rule(f"`{field}` must have {rank - 2} entries: one for each spatial dimension.", "im2col", field)


def _chip_rules(tensor_map: TensorMap, target: Target) -> Iterator[Invalid]:
    """A 4- or 6-bit value in a byte of its own is copied as a byte, which every chip with TMA can do."""
    needs = f"or later, and the target is {target.name}. Raise `target`"
    if ELEMENTS[tensor_map.type].is_pair and target.sm < FirstSm.TMA_OF_PAIRS:
        message = f"A map of packed 4-bit values needs sm_{FirstSm.TMA_OF_PAIRS} {needs}, or copy the pairs as `u8`."
        yield _rule(message, "type")
    if "atom" in tensor_map.swizzle and target.sm < FirstSm.SWIZZLE_ATOMS:
        message = f"The swizzle `{tensor_map.swizzle}` needs sm_{FirstSm.SWIZZLE_ATOMS} {needs}, or use `b128`."
        yield _rule(message, "swizzle")


def _within(entries: Sequence[int], low: int, high: int, *steps: str) -> Iterator[Invalid]:
    for axis, entry in enumerate(entries):
        if not low <= entry <= high:
            yield _rule(f"Each entry of `{steps[-1]}` must be from {low} to {high}, not {quote(entry)}.", *steps, axis)


def _tensor_rules(tensor_map: TensorMap) -> Iterator[Invalid]:
    last = len(tensor_map.shape) - 1
    yield from _within(tensor_map.shape, 1, 2**32, "shape")
    yield from _within(tensor_map.elem_stride or (), 1, MAX_ELEMENT_STRIDE, "elem_stride")
    if ELEMENTS[tensor_map.type].is_pair and tensor_map.shape[last] % 2:
        yield _rule("The innermost dimension counts 4-bit values, and must be even.", "shape", last)
    strides, multiple = strides_of(tensor_map), address_multiple(tensor_map)
    for axis, stride in enumerate(strides[:last]):
        size = stride * ELEMENTS[tensor_map.type].size
        if size % multiple or not 0 <= size < 2**40:
            message = f"Each outer stride must be a multiple of {multiple} bytes below 2^40, not {quote(size)} bytes."
            yield _rule(f"{message} Pad the rows.", *(("strides", axis) if tensor_map.strides else ("shape", last)))
    if strides[last] != 1 and tensor_map.shape[last] > 1:
        yield _rule("The innermost stride must be 1: TMA reads that dimension contiguously.", "strides", last)
    if tensor_map.interleave == "b32" and tensor_map.swizzle != "b32":
        yield _rule("Interleave `b32` needs swizzle `b32`.", "swizzle")
    if tensor_map.oob_fill == "nan" and "FLOAT" not in DATA_TYPES[tensor_map.type]:
        yield _rule(f"NaN fill needs a float type of 16 bits or more, not `{tensor_map.type}`.", "oob_fill")


def _box_rules(tensor_map: TensorMap) -> Iterator[Invalid]:
    steps: tuple[str | int, ...]
    if tensor_map.im2col:
        yield from _im2col_rules(tensor_map.im2col, tensor_map.shape)
        inner, steps = tensor_map.im2col.channels_per_pixel, ("im2col", "channels_per_pixel")
    else:
        tile_size = tensor_map.tile_size or []
        yield from _within(tile_size, 1, MAX_BOX, "tile_size")
        inner, steps = tile_size[-1], ("tile_size", len(tile_size) - 1)
    if tensor_map.interleave != "none" or not 1 <= inner <= MAX_BOX:
        return
    row_bytes = inner * ELEMENTS[tensor_map.type].value_bits / 8
    widest = swizzle_bytes(tensor_map.swizzle)
    if row_bytes % 16:
        yield _rule(f"The box's innermost dimension must be a multiple of 16 bytes, not {row_bytes:g}.", *steps)
    if 0 < widest < row_bytes:
        message = f"With swizzle `{tensor_map.swizzle}` the box's innermost dimension must be at most {widest} bytes"
        yield _rule(f"{message}, not {row_bytes:g}.", *steps)


def _im2col_rules(im2col: Im2col, shape: Sequence[int]) -> Iterator[Invalid]:
    lower, upper, reach = im2col.pixel_box_lower_corner, im2col.pixel_box_upper_corner, 1 << _CORNER_BITS[len(shape)]
    yield from _within(lower, -reach // 2, reach // 2 - 1, "im2col", "pixel_box_lower_corner")
    yield from _within(upper, -reach // 2, reach // 2 - 1, "im2col", "pixel_box_upper_corner")
    for axis, size in enumerate(shape[1:-1]):
        if size + upper[axis] <= lower[axis]:
            message = "The corners leave the pixel box empty: size + upper corner must be above the lower corner."
            yield _rule(message, "im2col", "pixel_box_upper_corner", axis)
    for field, most in (("channels_per_pixel", 256), ("pixels_per_column", 1024)):
        if not 1 <= (count := getattr(im2col, field)) <= most:
            yield _rule(f"`{field}` must be from 1 to {most}, not {quote(count)}.", "im2col", field)
