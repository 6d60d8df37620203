"""`cp.async.bulk` and `cp.reduce.async.bulk`, of plain bytes or of a tensor's box.

Each thread's copy is one vectorised access, and a multicast is one for each cube that it goes to.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.atomics import Update, start_update, take_update, update_of
from app.simulator.instructions.decoding import DTYPES, MEMORY_TYPES, Decoded, Decoder
from app.simulator.instructions.mbarrier import COMPLETES_BYTES, locate
from app.simulator.instructions.tensor_maps import bytes_of, map_at
from app.simulator.machine import cluster_addresses, tensor_map_objects, tma
from app.simulator.machine.blocks import Reader, Step
from app.simulator.machine.budget import InconclusiveError
from app.simulator.machine.copies import whole
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.layout import FIRST_BUFFER, MORE_THAN_SHARED, REGION_SHIFT
from app.simulator.machine.regions import Engine, MemoryRegion, Request, Transfer, Use
from app.simulator.machine.tma import CHUNK
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Address, Operand
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.wire.findings import FindingKind

_TENSOR_ALIGNMENT = 128
_GATHERS = ("tile::gather4", "tile::scatter4")
_GATHERED_ROWS = 4
_REDUCED_TYPES = {
    "UINT32": "u32",
    "INT32": "s32",
    "UINT64": "u64",
    "INT64": "s64",
    "FLOAT16": "f16",
    "BFLOAT16": "bf16",
    "FLOAT32": "f32",
    "FLOAT64": "f64",
}
"""By a map's type."""


class _Reduction(NamedTuple):
    update: Update
    dtype: np.dtype


class _Tensor(NamedTuple):
    layout: TensorMapLayout
    region: MemoryRegion
    address: int


@dataclass(frozen=True, slots=True)
class _Issuer:
    """One thread that starts a copy."""

    group: Group
    position: int
    line: int
    engine: Engine
    reaches_cluster: bool
    rank: int | None = None
    """For a multicast, the cube that this part goes to."""

    def operand(self, read: Reader) -> int:
        values = read(self.group)
        return int(values[self.position % len(values)])

    def destination(self, read: Reader) -> int:
        address = np.array([self.operand(read)])
        return int((address if self.rank is None else cluster_addresses.with_rank(address, np.array([self.rank])))[0])

    def lanes(self, count: int) -> Array:
        return np.full(count, self.group.lanes[self.position])

    def request(self, space: str, size: int, use: Use) -> Request:
        reaches = self.reaches_cluster and use is not Use.PENDING_READ
        return Request(space, size, self.line, use, self.engine, reaches_cluster=reaches)

    def read(self, space: str, addresses: Array, size: int) -> tuple[Array, list[Transfer]]:
        request = self.request(space, size, Use.PENDING_READ)
        return self.group.batch.copies.read(request, addresses, self.lanes(len(addresses)))

    def write(self, space: str, addresses: Array, rows: Array, reduction: _Reduction | None = None) -> list[Transfer]:
        lanes = self.lanes(len(addresses))
        if reduction:
            request = self.request(space, rows.shape[1], Use.PENDING_UPDATE)
            return start_update(self.group, request, addresses, lanes, reduction.update, rows.view(reduction.dtype))
        request = self.request(space, rows.shape[1], Use.PENDING_WRITE)
        return self.group.batch.copies.write(request, addresses, lanes, rows)

    def announce_route(self, source: tuple[str, Array], destination: tuple[str, Array], size: int) -> None:
        """Each end is a state space and addresses in it."""
        copies = self.group.batch.copies
        if copies.routes_are_wanted:
            reading = self.request(source[0], size, Use.PENDING_READ)
            writing = self.request(destination[0], size, Use.PENDING_WRITE)
            copies.announce_route(reading, source[1], writing, destination[1], self.lanes(len(source[1])))

    def fault(self, kind: FindingKind, problem: str, array: str | None = None) -> FaultError:
        access = self.group.batch.threads.access("copy", self.group.lanes[self.position], self.line)
        return FaultError(Finding(kind, f"The bulk copy by {who(access)} {problem}", (access,), array))


Issue = Callable[[_Issuer], tuple[int, list[Transfer]]]
"""Starts one thread's copy. Gives its size in bytes, and its ends."""


def bulk_copy(ins: Decoder) -> Decoded:
    rank = int(ins.choice("1d", "2d", "3d", "4d", "5d")[0]) if ins.flag("tensor") else 0
    mode = (ins.option("tile", "im2col", *_GATHERS) or "tile") if rank else "bytes"
    hints = ins.cache_hints()
    if ins.flag("prefetch"):
        ins.choice("L2")
        ins.space()
        return ()
    spaces = ins.space(), ins.space()
    has_barrier = ins.choice(COMPLETES_BYTES, "bulk_group") == COMPLETES_BYTES
    multicasts = has_barrier and ins.flag("multicast::cluster")
    ins.flag("cta_group::1")
    sources = (("global",) if rank else ("global", "shared")) if has_barrier else ("shared",)
    if spaces[0] != ("shared" if has_barrier else "global") or spaces[1] not in sources:
        raise UnsupportedError("this direction")
    reductions = _take_reductions(ins, rank > 0) if ins.flag("reduce") else None
    if ins.modifiers:
        raise UnsupportedError(f"the mode `.{ins.modifiers[0]}`")
    operands = ins.expect(2 + (rank == 0) + has_barrier + (mode == "im2col") + multicasts + hints)
    if not rank:
        issue = _linear_copy(ins, spaces, reductions["bytes"] if reductions else None)
    elif has_barrier:
        issue = _tensor_load(ins, rank, mode)
    else:
        issue = _tensor_store(ins, rank, mode, reductions)
    ins.traits.is_visible = True
    ins.traits.uses_async_proxy = True
    engine: Engine = "tma" if rank else "bulk"
    if not has_barrier:
        return _in_a_group(ins.line, engine, issue)
    mask = ins.source(operands[-1 - hints], "u16") if multicasts else None
    return _on_a_barrier(ins, operands[2 if rank else 3], engine, issue, mask)


def _take_reductions(ins: Decoder, is_tensor: bool) -> dict[str, _Reduction]:
    """For a tensor, by each type of map that has the operation. Otherwise the one, under `bytes`."""
    if "cas" in ins.modifiers or "exch" in ins.modifiers:
        raise UnsupportedError("this operation")
    if not is_tensor:
        type_name = ins.choice(*MEMORY_TYPES)
        return {"bytes": _Reduction(take_update(ins, type_name), DTYPES[type_name])}
    name = ins.choice("add", "min", "max", "inc", "dec", "and", "or", "xor")
    updates = {data_type: update_of(name, type_name) for data_type, type_name in _REDUCED_TYPES.items()}
    return {each: _Reduction(update, DTYPES[_REDUCED_TYPES[each]]) for each, update in updates.items() if update}


def _in_a_group(line: int, engine: Engine, issue: Issue) -> Step:
    def step(group: Group) -> None:
        for position in range(len(group.lanes)):
            _, transfers = issue(_Issuer(group, position, line, engine, reaches_cluster=False))
            group.batch.meter.count(32)
            group.batch.copies.bulk.add(transfers)

    return step


def _on_a_barrier(ins: Decoder, operand: Operand, engine: Engine, issue: Issue, mask: Reader | None) -> Step:
    request, address = locate(ins, operand, "shared", "copy")
    line = ins.line

    def start(issuer: _Issuer) -> None:
        batch = issuer.group.batch
        at = np.array([issuer.destination(address)])
        ((barrier, _, touch),) = batch.mbarriers.find(request, at, issuer.lanes(1), "copy")
        size, transfers = issue(issuer)
        batch.meter.count(32)
        batch.mbarriers.track_bulk(barrier, touch, size, whole(transfers))

    def step(group: Group) -> None:
        for position in range(len(group.lanes)):
            issuer = _Issuer(group, position, line, engine, request.reaches_cluster)
            for each in _for_each_cube(issuer, mask) if mask else [issuer]:
                start(each)

    return step


def _for_each_cube(issuer: _Issuer, read_mask: Reader) -> list[_Issuer]:
    mask, size = issuer.operand(read_mask), issuer.group.batch.threads.grid.cluster_size
    if mask >> size:
        raise issuer.fault("out-of-bounds", f"multicasts to the cubes {mask:#b}, but its cluster has only {size}.")
    return [replace(issuer, rank=rank if size > 1 else None) for rank in range(size) if mask >> rank & 1]


def _linear_copy(ins: Decoder, spaces: tuple[str, str], reduction: _Reduction | None) -> Issue:
    to, origin = (ins.address(operand, space)[1] for operand, space in zip(ins.operands, spaces, strict=False))
    length = ins.source(ins.operands[2], "u32")

    def issue(issuer: _Issuer) -> tuple[int, list[Transfer]]:
        if (size := issuer.operand(length)) % CHUNK:
            raise issuer.fault("misaligned", f"moves {size} bytes. Its size must be a multiple of {CHUNK}.")
        chunks = np.arange(0, min(size, MORE_THAN_SHARED), CHUNK)
        source = spaces[1], issuer.operand(origin) + chunks
        destination = spaces[0], issuer.destination(to) + chunks
        rows, transfers = issuer.read(*source, CHUNK)
        transfers += issuer.write(*destination, rows, reduction)
        if not reduction:
            issuer.announce_route(source, destination, CHUNK)
        return size, transfers

    return issue


class _Box(NamedTuple):
    tensor: _Tensor
    places: Array
    """Of each element, in bytes from the tensor's start."""
    inside: Array
    chunks: Array
    """Their addresses in shared memory."""


def _box_finder(ins: Decoder, rank: int, mode: str, is_load: bool) -> Callable[[_Issuer], _Box]:
    operand, shared = ins.operands[is_load], ins.operands[not is_load]
    is_im2col, gathers = mode == "im2col", mode in _GATHERS
    if not isinstance(operand, Address) or not operand.coordinates or (is_im2col and not is_load):
        raise UnsupportedError("this form")
    (map_space, map_address), shared_address = ins.address(operand, "generic"), ins.address(shared, "shared")[1]
    coordinates = ins.sources(operand.coordinates, "s32", 1 + _GATHERED_ROWS if gathers else rank)
    offsets = ins.sources(ins.operands[3], "u16", rank - 2) if is_im2col else []

    def find(issuer: _Issuer) -> _Box:
        tensor = _tensor(issuer, map_space, issuer.operand(map_address))
        layout, name = tensor.layout, tensor.region.name
        start, base = [issuer.operand(read) for read in coordinates], issuer.destination(shared_address)
        _check_box(issuer, name, layout, start[:2] if gathers else start, is_im2col, is_load)
        in_shared = issuer.request("shared", CHUNK, Use.PENDING_WRITE if is_load else Use.PENDING_READ)
        memory = issuer.group.batch.memory
        memory.require_aligned(in_shared, np.array([base]), issuer.lanes(1), _TENSOR_ALIGNMENT, "a TMA copy's box")
        if tma.box_bytes(layout) > MORE_THAN_SHARED:
            raise issuer.fault("out-of-bounds", f"moves a box of `{name}` that is larger than shared memory.", name)
        if is_im2col:
            places, inside = tma.im2col_elements(layout, start, [issuer.operand(read) for read in offsets])
        else:
            places, inside = (tma.gathered_elements if gathers else tma.tile_elements)(layout, start)
        chunks = tma.shared_chunks(layout, base, len(places) * tma.element_bytes(layout))
        if not is_load:
            memory.resolve(in_shared, chunks, issuer.lanes(len(chunks)))  # What is clipped must lie in the array too.
        return _Box(tensor, places, inside, chunks)

    return find


def _can_go_by_chunks(box: _Box) -> bool:
    """That is quicker, if no finding about the source could have to name an element."""
    layout, region, address = box.tensor
    if region.storage.is_written or not box.inside.all():
        return False
    starts = address + box.places[:: CHUNK // tma.element_bytes(layout)]
    are_within = region.address <= starts.min() and starts.max() + CHUNK <= region.address + region.size
    return bool(are_within and not (starts % CHUNK).any())


def _tensor_load(ins: Decoder, rank: int, mode: str) -> Issue:
    find = _box_finder(ins, rank, mode, is_load=True)

    def issue(issuer: _Issuer) -> tuple[int, list[Transfer]]:
        found = find(issuer)
        (layout, _, address), places, inside, chunks = found
        element, size = tma.element_bytes(layout), len(chunks) * CHUNK
        if _can_go_by_chunks(found):
            places, inside, element = places[:: CHUNK // element], inside[:: CHUNK // element], CHUNK
        addresses = address + places[inside]
        in_box = _elements_of(chunks, element)[inside]
        fill = tma.OOB_NAN if layout.oob_fill == "nan" else bytes(2)
        box = np.frombuffer(bytearray(fill * (size // 2)), np.uint8).reshape(-1, element)
        elements, transfers = issuer.read("global", addresses, element)
        box[inside] = tma.as_loaded(layout, elements)
        transfers += issuer.write("shared", chunks, box.reshape(-1, CHUNK))
        issuer.announce_route(("global", addresses), ("shared", in_box), element)
        return size, transfers

    return issue


def _tensor_store(ins: Decoder, rank: int, mode: str, reductions: dict[str, _Reduction] | None) -> Issue:
    find = _box_finder(ins, rank, mode, is_load=False)

    def issue(issuer: _Issuer) -> tuple[int, list[Transfer]]:
        box = find(issuer)
        layout, region, _ = box.tensor
        if reductions is not None and layout.data_type not in reductions:
            problem = f"reduces `{region.name}` by an operation that TMA lacks for its type, {layout.data_type}."
            raise issuer.fault("trap", problem, region.name)
        return len(box.chunks) * CHUNK, _store_box(issuer, box, reductions[layout.data_type] if reductions else None)

    return issue


def _elements_of(chunks: Array, element: int) -> Array:
    return (chunks[:, None] + np.arange(0, CHUNK, element)).ravel()


def _store_box(issuer: _Issuer, box: _Box, reduction: _Reduction | None) -> list[Transfer]:
    (layout, region, address), places, inside, chunks = box
    element = tma.element_bytes(layout)
    stored = tma.stored_elements(layout, inside)
    if (address + places[stored & ~inside] >= region.address + region.size).any():
        problem = f"writes whole chunks of {CHUNK} bytes, and so passes the end of `{region.name}`. Pad its last row."
        raise issuer.fault("out-of-bounds", problem, region.name)
    addresses = address + places[stored]
    chunks = chunks[stored[:: CHUNK // element]]
    rows, reads = issuer.read("shared", chunks, CHUNK)
    writes = issuer.write("global", addresses, rows.reshape(-1, element), reduction)
    if not reduction:
        issuer.announce_route(("shared", _elements_of(chunks, element)), ("global", addresses), element)
    if len(tails := np.flatnonzero(~inside[stored])):
        issuer.group.batch.events.stored_past_rows(writes[0].touch, tails)
    return reads + writes


def _tensor(issuer: _Issuer, space: str, map_address: int) -> _Tensor:
    batch = issuer.group.batch
    lane = issuer.lanes(1)[0]
    touch = map_at(batch.memory, Request(space, CHUNK, issuer.line, Use.PENDING_READ), map_address, lane)
    if touch.region.storage.owner != "grid":
        raise issuer.fault("trap", "needs its tensor map in global or constant memory, or as a `__grid_constant__`.")
    if touch.region.storage.is_written:
        batch.events.read(touch)
        batch.events.map_used(touch)
    try:
        layout, binding, address = tensor_map_objects.describe(bytes_of(touch), batch.run.tensor_maps)
    except tensor_map_objects.UnusableMapError as error:
        raise issuer.fault("trap", str(error)) from None
    except tensor_map_objects.UnsimulatedMapError as error:
        raise InconclusiveError(f"The simulator does not support {error} in a tensor map", "Run it on a GPU.") from None
    number = FIRST_BUFFER + (binding or 0) if address is None else address >> REGION_SHIFT
    if not (region := batch.run.regions.get(number)):
        raise issuer.fault("out-of-bounds", "uses a tensor map whose address is far outside every buffer.")
    return _Tensor(layout, region, region.address if address is None else address)


def _check_box(
    issuer: _Issuer, name: str, layout: TensorMapLayout, start: list[int], im2col: bool, is_load: bool
) -> None:
    wanted = f"rank {len(start)} {'im2col' if im2col else 'tiled'}"
    given = f"rank {len(layout.shape)} {'tiled' if layout.box else 'im2col'}"
    at = f"starts at {start[::-1]} of `{name}`"
    if wanted != given:
        raise issuer.fault("trap", f"needs a {wanted} map, but `{name}` is {given}. Change one of them.", name)
    if start[0] * layout.element_bits % (8 * CHUNK):
        raise issuer.fault("misaligned", f"{at}. The last index must come to a multiple of {CHUNK} bytes.", name)
    if not is_load and min(start) < 0:
        raise issuer.fault("out-of-bounds", f"{at}. A store is clipped only at the far edges: start inside.", name)
    if im2col and not tma.is_in_pixel_box(layout, start):
        raise issuer.fault("out-of-bounds", f"{at}, outside the corners of its pixel box. Start inside them.", name)
