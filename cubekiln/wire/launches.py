"""A launch as its author writes it. `packing.pack` checks one against a kernel."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

Interleave = Literal["none", "b16", "b32"]
Swizzle = Literal["none", "b32", "b64", "b128", "b128_atom_32b", "b128_atom_32b_flip_8b", "b128_atom_64b"]
Prefetch = Literal["none", "b64", "b128", "b256"]
OobFill = Literal["zero", "nan"]
Number = bool | int | float | str
"""A JSON number, or a string: `NaN`, `inf`, `-inf` or a decimal integer."""


class _Closed:
    """Tells pydantic, without importing it, to refuse unknown fields and to publish the fields' docs."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "use_attribute_docstrings": True}


@dataclass(frozen=True)
class Im2col(_Closed):
    """The pixels that one im2col load gathers from an N[D][H]WC tensor."""

    pixel_box_lower_corner: list[int]
    """Where the filter's first position lies in each spatial dimension, from the tensor's start. Usually -padding."""
    pixel_box_upper_corner: list[int]
    """Where its last position lies, from the tensor's end. Usually padding - (filter size - 1) * dilation."""
    channels_per_pixel: int
    """How many channels of each pixel a load takes."""
    pixels_per_column: int
    """How many pixels a load takes."""


@dataclass(frozen=True)
class TensorMap(_Closed):
    """How TMA sees a buffer. Lists are outermost first."""

    type: str
    """The element type, such as `f16`."""
    shape: list[int]
    """The tensor's size in each dimension, in elements: CUDA's `globalDim`, reversed."""
    strides: list[int] | None = None
    """In elements. The default is contiguous."""
    tile_size: list[int] | None = None
    """The box that one copy moves. Give this or `im2col`."""
    im2col: Im2col | None = None
    """For a map that gathers a convolution's pixels."""
    elem_stride: list[int] | None = None
    """A copy takes every n-th element of the box. The default is 1 in each dimension."""
    interleave: Interleave = "none"
    """How channels are interleaved in global memory: CUDA's `CUtensorMapInterleave`."""
    swizzle: Swizzle = "none"
    """How a copy shuffles each row across the banks of shared memory: CUDA's `CUtensorMapSwizzle`."""
    prefetch: Prefetch = "none"
    """How many bytes the L2 cache fetches at a time: CUDA's `CUtensorMapL2promotion`."""
    oob_fill: OobFill = "zero"
    """What a load gives outside the tensor."""


@dataclass(frozen=True)
class Buffer(_Closed):
    """The memory behind one binding. Give one of `values`, `data`, `length` and `size`."""

    values: list[Number] | None = None
    """A flat list of scalars. A complex number takes two."""
    data: str | None = None
    """Little-endian bytes, in base64."""
    length: int | None = None
    """That many zeros, answered as `values`."""
    size: int | None = None
    """That many bytes: those at `at`, or else zeros. A JSON answer has them as `data`."""
    at: int | None = None
    """In a binary body: where its `size` bytes start in the attachment."""
    shape: list[int] | None = None
    """A tensor's shape, in scalars. The default is one dimension."""
    strides: list[int] | None = None
    """A tensor's strides, in scalars. The default is contiguous."""
    tensor_map: TensorMap | None = None
    """For a binding that is a tensor map: what CUDA's `CUtensorMap` says of this memory."""
    allocation: int | None = None
    """Entries with the same number lie in one block of memory, and share the bytes at which they overlap. There, an
    entry that gives only its extent takes the others' contents. The default is a block of its own."""
    offset: int | None = None
    """Of its first byte in the allocation, which starts at a multiple of 256 bytes. The default is 0."""
    type: str | None = None
    """The type of its scalars, such as `f32`. An answer always has it. In a launch it must be the kernel's, if
    that says one."""
    name: str | None = None
    """An answer gives the kernel's name for the buffer. In a launch it names a buffer of a `ptx` or `cuda` kernel,
    and has no effect on the other forms."""
    initialised: bool = True
    """When false, its bytes are still loaded, but the simulator takes them as never written."""
    unwritten: list[tuple[int, int]] | None = None
    """The same for some ranges of its bytes, each `[start, end]` without the end. An answer has those that are left."""

    @property
    def gives_contents(self) -> bool:
        return self.values is not None or self.data is not None or self.at is not None


@dataclass(frozen=True)
class HeldArg(_Closed):
    """A pointer or a tensor map inside a struct."""

    at: int
    """Its first byte in the struct."""
    buffer: int | None = None
    """A pointer to this entry of `buffers`."""
    offset: int | None = None
    """Of that pointer from the buffer's start, in bytes."""
    tensor_map: int | None = None
    """The 128-byte map of this entry of `buffers`."""


@dataclass(frozen=True)
class Arg(_Closed):
    """One parameter's value: a pointer, a tensor map, a struct's `data`, or a number under its type's name."""

    buffer: int | None = None
    """A pointer to this entry of `buffers`. A null pointer is `{"u64": 0}`."""
    offset: int | None = None
    """Of that pointer from the buffer's start, in bytes."""
    tensor_map: int | None = None
    """The 128-byte map of this entry of `buffers`, by value."""
    data: str | None = None
    """A struct's bytes, in base64."""
    holds: list[HeldArg] | None = None
    """The pointers and maps inside `data`."""
    i8: Number | None = None
    i16: Number | None = None
    i32: Number | None = None
    i64: Number | None = None
    u8: Number | None = None
    u16: Number | None = None
    u32: Number | None = None
    u64: Number | None = None
    f16: Number | None = None
    bf16: Number | None = None
    f32: Number | None = None
    f64: Number | None = None
    bool: Number | None = None


@dataclass(frozen=True)
class Launch(_Closed):
    """The grid and the arguments of one run."""

    cube_count: tuple[int, int, int]
    """The cubes (blocks) to run in x, y and z: CUDA's `gridDim`. Each has the kernel's `cube_dim` units (threads)."""
    buffers: list[Buffer]
    """One entry for each buffer or tensor map, in binding order. For a `ptx` or `cuda` kernel, in any order."""
    scalars: dict[str, Number | list[Number]] | None = None
    """By name. A complex scalar is a list of its two parts."""
    info: str | None = None
    """CubeCL's packed block of scalars and metadata, in base64. It replaces `scalars` and the shapes."""
    args: list[Arg] | None = None
    """One for each parameter. This and the fields below are only for a `ptx` or `cuda` kernel."""
    cube_dim: tuple[int, int, int] | None = None
    """The units (threads) of a cube: CUDA's `blockDim`. The default is the one that the kernel requires."""
    shared_bytes: int | None = None
    """Of dynamic shared memory. The default is 0."""
    cluster_dim: tuple[int, int, int] | None = None
    """The cubes of a cluster. The default is the one that the kernel requires, or else no cluster."""
    cooperative: bool | None = None
    """Run all cubes at once, as a grid's `sync()` needs."""
