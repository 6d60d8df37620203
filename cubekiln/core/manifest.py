"""All that a launcher needs to know about a compiled kernel."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from cubekiln.core.diagnostics import Invalid, quote
from cubekiln.core.elements import ELEMENTS, Element
from cubekiln.core.record import LaterName, Record

BindingKind = Literal["buffer", "tensor", "tensor_map"]
ParameterKind = Literal["pointer", "tensor_map", "metadata", "info", "arg"]
Indexing = Literal["absolute_pos", "unit_pos", "other"]


class _Growing(Record):
    """A file of GPU cases from an older release lacks the last fields, which then have their defaults."""

    def __getstate__(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __setstate__(self, values: list[Any]) -> None:
        vars(self).update(vars(type(self)(*values)))


@dataclass(frozen=True, slots=True)
class Binding(Record):
    """A buffer, tensor or tensor map. Each `*_at` is the byte offset of an address-sized word in the info block."""

    name: str
    kind: BindingKind | LaterName
    element: str | None
    """The scalar type, such as `f32`, `bool` or `e4m3`. A tensor map takes its own from the launch."""
    lanes: int
    item_bytes: int
    """The size of one item, which is a whole vector. Lengths count items."""
    written: bool
    buffer_len_at: int
    len_at: int | None = None
    """The logical length: the product of the shape, in items."""
    rank_at: int | None = None
    shape_at: int | None = None
    """This word says where the shape starts in the dynamic metadata, in words. All shapes precede all strides."""
    strides_at: int | None = None
    read: bool = True
    """Whether the results may depend on what it holds before the launch."""


@dataclass(frozen=True, slots=True)
class ScalarSlot(Record):
    name: str
    type: str
    offset: int
    """In bytes, into the info block."""


@dataclass(frozen=True)
class Parameter(_Growing):
    """One parameter of the entry function.

    `pointer` is the address of a binding's data, `tensor_map` its 128-byte descriptor by value, `metadata` the address
    of the dynamic metadata, and `info` the first `info_bytes` of the info block by value. Each parameter of a
    `ptx` or `cuda` kernel is an `arg`, which a launch gives in `args`. Only those have the fields from `name` on.
    """

    kind: ParameterKind | LaterName
    binding: int | None = None
    name: str | None = None
    """The source's, where that can be read. Else `arg0` and so on."""
    bytes: int | None = None
    type: str | None = None
    """`pointer`, `struct` or a number's type. Null for plain bits. In PTX, a `u64` may be a pointer too."""
    element: str | None = None
    """What a pointer points to, where the source says."""
    lanes: int | None = None
    """How many such elements make one item: 4 for a `float4`."""


@dataclass(frozen=True, slots=True)
class LaunchBounds(Record):
    """What a `ptx` or `cuda` kernel asks of a launch."""

    cube_dim: tuple[int, int, int] | None
    """The only one that it takes, by `.reqntid`."""
    most_units: int
    """In a cube, by `.maxntid` and its registers."""
    cluster_dim: tuple[int, int, int] | None
    """The only one that it takes, by `.reqnctapercluster`."""
    most_cluster_cubes: int
    """In a cluster, by `.maxclusterrank`."""
    needs_cluster: bool
    """Whether it has `.explicitcluster`, so that a launch must give it a cluster."""
    static_shared_bytes: int
    """Of its own shared variables. A launch's `shared_bytes` come on top."""


@dataclass(frozen=True, slots=True)
class SharedArray(Record):
    """A variable in the cube's one block of dynamic shared memory. Two overlap when the first was freed."""

    name: str
    symbol: str
    """Its own `extern .shared` name for the block's start, so that an address shows which array it was made from."""
    offset: int
    bytes: int
    item_bytes: int
    is_asynchronous: bool = False
    """Async copies or warpgroup products use it. Such an array never takes the space of one that was freed."""


@dataclass(frozen=True)
class Manifest(_Growing):
    entry: str
    """The function's name in the PTX and the cubin."""
    target: str
    abi: str
    address_type: Literal["u32", "u64"] | LaterName
    cube_dim: tuple[int, int, int]
    """The units (threads) of a cube (block): CUDA's `blockDim`. Zeros if each launch chooses."""
    cluster_dim: tuple[int, int, int]
    """The cubes (blocks) of a cluster."""
    parameters: tuple[Parameter, ...]
    bindings: tuple[Binding, ...]
    scalars: tuple[ScalarSlot, ...]
    info_bytes: int
    """The size of the scalars and static metadata. In a packed info block the dynamic metadata follows them."""
    shared_bytes: int
    """The dynamic shared memory to launch with."""
    shared_arrays: tuple[SharedArray, ...]
    overlapping_buffers: bool
    indexing: Indexing | LaterName | None = None
    """How a unit finds its work: by `AbsolutePos` alone, by nothing but its position in its cube, or in another way.

    Null only in what an older release compiled.
    """
    launch_bounds: LaunchBounds | None = None
    """Only for a `ptx` or `cuda` kernel. It has no `bindings` or `scalars`, and each launch gives its shared bytes."""
    cooperative: bool = False
    """All cubes run at once, so they may wait for each other. Only a launch asks for that."""

    @property
    def takes_args(self) -> bool:
        return self.launch_bounds is not None

    def concrete(self, name: str) -> str:
        return self.address_type if name in ("usize", "index") else name

    def element(self, name: str | None) -> Element:
        """Of a scalar or a binding. Raises `Invalid` for a name that only a later release, or nobody, knows."""
        concrete = self.concrete(name or "u8")
        if concrete not in ELEMENTS:
            raise Invalid("launch-value", f"This release of cubekiln knows no element type {quote(concrete)}.")
        return ELEMENTS[concrete]
