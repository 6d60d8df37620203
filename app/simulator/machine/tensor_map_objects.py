"""The 128 bytes of a tensor map in memory, which a kernel may copy, and change field by field.

Their form on a GPU is secret, so this one is ours. A map that the host made has only its first word, which names its
binding. Each field that a kernel replaces is stored after that, with a bit that says so.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from app.simulator.machine import tma
from app.simulator.numerics.arrays import Array
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.launch.parameters import HELD_BYTES
from cubekiln.launch.tensor_maps import MAX_BOX, MAX_ELEMENT_STRIDE, MAX_RANK, swizzle_bytes
from cubekiln.wire.launches import Interleave, OobFill, Swizzle

MAP_BYTES = HELD_BYTES["tensor_map"]
MAP_ALIGNMENT = 64
_FIELDS = {
    "global_address": ("u8", 1),
    "global_stride": ("u8", MAX_RANK),
    "global_dim": ("u4", MAX_RANK),
    "box_dim": ("u2", MAX_RANK),
    "element_stride": ("u1", MAX_RANK),
    **dict.fromkeys(["rank", "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity"], ("u1", 1)),
    "fill_mode": ("u1", 1),
}
"""By their names in `tensormap.replace`: the type of each, and how many it has."""
FIELD_COUNTS = {name: count for name, (_, count) in _FIELDS.items()}
_FLAGS = {
    place: bit for bit, place in enumerate((name, n) for name, count in FIELD_COUNTS.items() for n in range(count))
}
_RECORD = np.dtype([("origin", "u8"), ("replaced", "u8"), *((name, kind, (n,)) for name, (kind, n) in _FIELDS.items())])

_ELEMENTS = (
    ("UINT8", 8),
    ("UINT16", 16),
    ("UINT32", 32),
    ("INT32", 32),
    ("UINT64", 64),
    ("INT64", 64),
    ("FLOAT16", 16),
    ("FLOAT32", 32),
    ("FLOAT32", 32),
    ("FLOAT64", 64),
    ("BFLOAT16", 16),
    ("TFLOAT32", 32),
    ("TFLOAT32", 32),
    ("16U4_ALIGN8B", 4),
)
"""By the codes of PTX, which are not the driver's. `.f32` and `.tf32` have a second one, that flushes to zero."""
_SWIZZLES: tuple[Swizzle, ...] = ("none", "b32", "b64", "b128")
_INTERLEAVES: tuple[Interleave, ...] = ("none",)
_FILLS: tuple[OobFill, ...] = ("zero", "nan")
_BLANK = TensorMapLayout("UINT8", 8, (0,), (), (1,), "none", "none", "none", "zero", (0,))

T = TypeVar("T")


class UnusableMapError(Exception):
    """The message ends a sentence about a copy."""


class UnsimulatedMapError(Exception):
    """The message names a mode that a GPU has."""


class Described(NamedTuple):
    layout: TensorMapLayout
    binding: int | None
    """That of the host's map which this one was made from."""
    address: int | None
    """Of the tensor, if a kernel has set it."""


def replace_field(data: Array, name: str, ordinal: int, value: int) -> None:
    """`data` is a map's bytes. A value too large for its field stays too large for the field's rule."""
    record = data[: _RECORD.itemsize].view(_RECORD)
    record[name][0, ordinal] = min(value, np.iinfo(_FIELDS[name][0]).max)
    record["replaced"] |= 1 << _FLAGS[name, ordinal]


def describe(data: Array, host_maps: Mapping[int, TensorMapLayout]) -> Described:
    record = data[: _RECORD.itemsize].view(_RECORD)[0]
    binding = tma.binding_described(int(record["origin"]))
    flags = int(record["replaced"])
    if binding is not None and binding in host_maps and not flags:
        return Described(host_maps[binding], binding, None)
    given = {(name, n): int(record[name][n]) for (name, n), bit in _FLAGS.items() if flags >> bit & 1}
    address = given.get(("global_address", 0))
    if binding is None or binding not in host_maps:
        if address is None:
            raise UnusableMapError("does not name a tensor map: neither the launch's, nor one that the kernel made.")
        binding = None
    layout = _with_fields(_BLANK if binding is None else host_maps[binding], given)
    for rule in _broken_rules(layout, address or 0):
        raise UnusableMapError(f"uses a tensor map that the kernel made, in which {rule}.")
    for _, mode in tma.unsimulated_modes(layout):
        raise UnsimulatedMapError(mode)
    return Described(layout, binding, address)


def _with_fields(base: TensorMapLayout, given: Mapping[tuple[str, int], int]) -> TensorMapLayout:
    rank = given.get(("rank", 0), len(base.shape) - 1) + 1
    if rank > MAX_RANK:
        raise UnusableMapError(f"uses a tensor map of rank {rank}. It must be at most {MAX_RANK}.")

    def listed(name: str, old: tuple[int, ...], count: int) -> tuple[int, ...]:
        return tuple(given.get((name, n), old[n] if n < len(old) else 0) for n in range(count))

    def coded(name: str, old: T, meanings: tuple[T, ...]) -> T:
        code = given.get((name, 0))
        if code is not None and code >= len(meanings):
            raise UnsimulatedMapError(f"`{name}` {code}")
        return old if code is None else meanings[code]

    coded("swizzle_atomicity", None, (None,))
    data_type, element_bits = coded("elemtype", (base.data_type, base.element_bits), _ELEMENTS)
    return replace(
        base,
        data_type=data_type,
        element_bits=element_bits,
        shape=listed("global_dim", base.shape, rank),
        byte_strides=listed("global_stride", base.byte_strides, rank - 1),
        elem_strides=listed("element_stride", base.elem_strides, rank),
        box=base.box and listed("box_dim", base.box, rank),
        interleave=coded("interleave_layout", base.interleave, _INTERLEAVES),
        swizzle=coded("swizzle_mode", base.swizzle, _SWIZZLES),
        oob_fill=coded("fill_mode", base.oob_fill, _FILLS),
    )


def _broken_rules(layout: TensorMapLayout, address: int) -> Iterator[str]:
    """Those that the driver would have checked."""
    if any(value % tma.CHUNK for value in (address, *layout.byte_strides)):
        yield f"the address and the strides must be multiples of {tma.CHUNK} bytes"
    if max(layout.byte_strides, default=0) >= 2**40:
        yield "each stride must be below 2^40"
    if not all(1 <= step <= MAX_ELEMENT_STRIDE for step in layout.elem_strides):
        yield f"each element stride must be from 1 to {MAX_ELEMENT_STRIDE}"
    if layout.box is None:
        if len(layout.shape) != len(layout.lower_corner) + 2:
            yield "the rank must stay that of its im2col corners"
        return
    if not all(1 <= size <= MAX_BOX for size in layout.box):
        yield f"each size of the box must be from 1 to {MAX_BOX}"
    row_bits = layout.box[0] * layout.element_bits
    if row_bits % (8 * tma.CHUNK) or 0 < 8 * swizzle_bytes(layout.swizzle) < row_bits:
        yield f"a row of the box must be a multiple of {tma.CHUNK} bytes, and no wider than the swizzle"
