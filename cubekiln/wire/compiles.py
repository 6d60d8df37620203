"""What a compile and a verification answer."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from cubekiln.core.diagnostics import Diagnostic
from cubekiln.core.locations import Location
from cubekiln.core.manifest import Manifest
from cubekiln.core.record import LaterName, Record, omittable

Output = Literal["cuda", "ptx", "cubin", "sass", "ir", "listing", "map"]
CacheResult = Literal["hit", "miss"]
OccupancyLimit = Literal["warps", "cubes", "barriers", "registers", "shared_bytes"]

MANIFEST_FILE = "manifest.json"
FILE_NAMES: MappingProxyType[Output, str] = MappingProxyType(
    {
        "cuda": "kernel.cu",
        "ptx": "kernel.ptx",
        "cubin": "kernel.cubin",
        "sass": "kernel.sass",
        "ir": "kernel.ir.json",
        "listing": "listing.txt",
        "map": "map.json",
    }
)


@dataclass(frozen=True)
class Occupancy(Record):
    cubes: int
    """On one SM at once."""
    fraction: float
    """Of the SM's warps, which those cubes fill."""
    limited_by: tuple[OccupancyLimit | LaterName, ...]
    """Each limit that one more cube would pass."""
    registers_less: int | None
    """How many registers less a unit must use for one more cube to fit. Null if that is not needed, or cannot help."""
    shared_bytes_less: int | None
    """The same for a cube's shared memory. Where both are given, it takes both."""


@dataclass(frozen=True)
class Resources(Record):
    """What ptxas reports of the entry function."""

    registers: int
    stack_bytes: int
    spill_bytes: int
    """Spill stores and spill loads together."""
    shared_bytes: int
    """Static shared memory only. The manifest has the dynamic part."""
    barriers: int = 0
    """The hardware's numbered barriers. A cube barrier is one."""
    occupancy: Occupancy | None = None
    """Null only in a batch that an older release compiled."""


@dataclass(frozen=True)
class OpPlace(Record):
    pointer: str
    """A JSON Pointer into the request."""
    line: int | None
    """Inside the `text` that `pointer` names."""
    source: Location | None = omittable()
    """In its author's source, if the kernel carries locations."""


@dataclass(frozen=True)
class OpMap(Record):
    """Which op each line comes from. A text's list has an entry for each of its lines: an index into `ops`, or null."""

    ops: list[str]
    """The submitted ops in program order, as the listing prints them. A region's implied last op counts too."""
    listing: list[int | None]
    """For each line of the listing."""
    cuda: list[int | None]
    """For each line of the CUDA."""
    ptx: list[int | None]
    """For each line of the PTX."""
    sass: list[int | None]
    """For each line of the SASS."""


@dataclass(frozen=True)
class CompileAnswer(Record):
    key: str
    """Names the outputs under `/v1/artifacts`."""
    cache: CacheResult | LaterName
    """`hit` when this request had no machine code made for it."""
    links: dict[str, str]
    """The path of every output, raw and unescaped, whether or not this answer holds it."""
    manifest: Manifest
    resources: Resources
    diagnostics: list[Diagnostic]
    """Warnings."""
    compiler: str | None = None
    """The fingerprint of the compiler that made it, as in `/v1/versions`."""
    cuda: str | None = omittable()
    ptx: str | None = omittable()
    cubin: str | None = omittable(contentEncoding="base64")
    sass: str | None = omittable()
    ir: dict[str, Any] | None = omittable()
    """The kernel before any pass, in `cubekiln-1` form."""
    listing: str | None = omittable()
    """The kernel after the passes, with one line for each op."""
    map: OpMap | None = omittable()
    """The op behind each line of the listing, the CUDA, the PTX and the SASS."""
    places: list[OpPlace] | None = omittable()
    """With `map`: where each of its `ops` stands in this request."""


@dataclass(frozen=True)
class Extent(Record):
    """What an info block says of one buffer."""

    bytes: int
    """That count. CubeCL may bind more memory than that."""
    shape: list[int] | None = omittable()
    strides: list[int] | None = omittable()


@dataclass(frozen=True)
class UnpackedInfo(Record):
    scalars: dict[str, Any]
    """As a launch without `info` has them."""
    buffers: list[Extent]


@dataclass(frozen=True)
class VerifyAnswer(Record):
    diagnostics: list[Diagnostic]
    """Warnings."""
    places: list[OpPlace] | None = omittable()
    """One for each number in the request's `locate`."""
    info: UnpackedInfo | None = omittable()
    """What the request's `info` holds."""
