"""`cp.async.bulk`, of plain bytes or of a tensor's box. Each thread's copy is one vectorised access."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.instructions.mbarrier import finder
from app.simulator.machine import tma
from app.simulator.machine.blocks import Reader
from app.simulator.machine.copies import whole
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.layout import FIRST_BUFFER
from app.simulator.machine.regions import Engine, MemoryRegion, Request, Transfer, Use
from app.simulator.machine.tma import CHUNK
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Address, Operand
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.wire.findings import FindingKind

_TENSOR_ALIGNMENT = 128
_MAX_BYTES = 2**20
"""More than any cube's shared memory, so a longer copy is out of bounds within this much."""


@dataclass(frozen=True, slots=True)
class _Issuer:
    """One thread that starts a copy."""

    group: Group
    position: int
    line: int
    engine: Engine

    def operand(self, read: Reader) -> int:
        values = read(self.group)
        return int(values[self.position % len(values)])

    def lanes(self, count: int) -> Array:
        return np.full(count, self.group.lanes[self.position])

    def read(self, space: str, addresses: Array, size: int) -> tuple[Array, list[Transfer]]:
        request = Request(space, size, self.line, Use.PENDING_READ, self.engine)
        return self.group.batch.copies.read(request, addresses, self.lanes(len(addresses)))

    def write(self, space: str, addresses: Array, rows: Array) -> list[Transfer]:
        request = Request(space, rows.shape[1], self.line, Use.PENDING_WRITE, self.engine)
        return self.group.batch.copies.write(request, addresses, self.lanes(len(addresses)), rows)

    def announce_route(self, source: tuple[str, Array], destination: tuple[str, Array], size: int) -> None:
        """Each end is a state space and addresses in it."""
        copies = self.group.batch.copies
        if copies.routes_are_wanted:
            reading = Request(source[0], size, self.line, Use.PENDING_READ, self.engine)
            writing = Request(destination[0], size, self.line, Use.PENDING_WRITE, self.engine)
            copies.announce_route(reading, source[1], writing, destination[1], self.lanes(len(source[1])))

    def fault(self, kind: FindingKind, problem: str, array: str | None = None) -> FaultError:
        access = self.group.batch.threads.access("copy", self.group.lanes[self.position], self.line)
        return FaultError(Finding(kind, f"The bulk copy by {who(access)} {problem}", (access,), array))


Issue = Callable[[_Issuer], tuple[int, list[Transfer]]]
"""Starts one thread's copy. Gives its size in bytes, and its ends."""


def bulk_copy(ins: Decoder) -> Decoded:
    rank = int(ins.choice("1d", "2d", "3d", "4d", "5d")[0]) if ins.flag("tensor") else 0
    is_im2col = rank > 0 and ins.option("tile", "im2col") == "im2col"
    hints = ins.cache_hints()
    if ins.flag("prefetch"):
        ins.choice("L2")
        ins.space()
        return ()
    spaces, is_load = (ins.space(), ins.space()), ins.flag("mbarrier::complete_tx::bytes")
    if not is_load:
        ins.choice("bulk_group")
    if ins.modifiers or spaces != (("shared", "global") if is_load else ("global", "shared")):
        raise UnsupportedError(f"the mode `.{ins.modifiers[0]}`" if ins.modifiers else "this direction")
    operands = ins.expect(2 + (rank == 0) + is_load + is_im2col + hints)
    if rank:
        tensor, shared = operands[is_load], operands[not is_load]
        issue = _tensor_copy(ins, tensor, shared, rank, operands[3] if is_im2col else None, is_load)
    else:
        issue = _linear_copy(ins, spaces)
    engine: Engine = "tma" if rank else "bulk"
    find = finder(ins, operands[2 if rank else 3], "shared", "copy") if is_load else None
    line = ins.line
    ins.traits.is_visible = True
    ins.traits.uses_async_proxy = True

    def step(group: Group) -> None:
        batch = group.batch
        for barrier, positions, touch in find(group) if find else [(None, np.arange(len(group.lanes)), None)]:
            for position in positions.tolist():
                size, transfers = issue(_Issuer(group, position, line, engine))
                batch.meter.count(32)
                if barrier and touch:
                    batch.mbarriers.track_bulk(barrier, touch, size, whole(transfers))
                else:
                    batch.copies.bulk.add(transfers)

    return step


def _linear_copy(ins: Decoder, spaces: tuple[str, str]) -> Issue:
    to, origin = (ins.address(operand, space)[1] for operand, space in zip(ins.operands, spaces, strict=False))
    length = ins.source(ins.operands[2], "u32")

    def issue(issuer: _Issuer) -> tuple[int, list[Transfer]]:
        if (size := issuer.operand(length)) % CHUNK:
            raise issuer.fault("misaligned", f"moves {size} bytes. Its size must be a multiple of {CHUNK}.")
        chunks = np.arange(0, min(size, _MAX_BYTES), CHUNK)
        source = spaces[1], issuer.operand(origin) + chunks
        destination = spaces[0], issuer.operand(to) + chunks
        rows, transfers = issuer.read(*source, CHUNK)
        transfers += issuer.write(*destination, rows)
        issuer.announce_route(source, destination, CHUNK)
        return size, transfers

    return issue


def _tensor_copy(
    ins: Decoder, tensor: Operand, shared: Operand, rank: int, im2col: Operand | None, is_load: bool
) -> Issue:
    if not isinstance(tensor, Address) or not tensor.coordinates or (im2col is not None and not is_load):
        raise UnsupportedError("this form")
    (map_space, map_address), shared_address = ins.address(tensor, "generic"), ins.address(shared, "shared")[1]
    coordinates = ins.sources(tensor.coordinates, "s32", rank)
    offsets = None if im2col is None else ins.sources(im2col, "u16", rank - 2)
    in_shared = Request("shared", CHUNK, ins.line, Use.PENDING_WRITE if is_load else Use.PENDING_READ)

    def issue(issuer: _Issuer) -> tuple[int, list[Transfer]]:
        binding, layout = _tensor_map(issuer, map_space, issuer.operand(map_address))
        region = issuer.group.batch.run.regions[FIRST_BUFFER + binding]
        name = region.name
        start, base = [issuer.operand(read) for read in coordinates], issuer.operand(shared_address)
        _check_box(issuer, name, layout, start, offsets is not None, is_load)
        memory, element = issuer.group.batch.memory, tma.element_bytes(layout)
        memory.require_aligned(in_shared, np.array([base]), issuer.lanes(1), _TENSOR_ALIGNMENT, "a TMA copy's box")
        if tma.box_bytes(layout) > _MAX_BYTES:
            raise issuer.fault("out-of-bounds", f"moves a box of `{name}` that is larger than shared memory.", name)
        if offsets is None:
            places, inside = tma.tile_elements(layout, start)
        else:
            places, inside = tma.im2col_elements(layout, start, [issuer.operand(read) for read in offsets])
        size = len(places) * element
        chunks = tma.shared_chunks(layout, base, size)
        if not is_load:
            memory.resolve(in_shared, chunks, issuer.lanes(len(chunks)))  # What is clipped must lie in the array too.
            return size, _store_box(issuer, layout, region, chunks, places, inside)
        addresses = region.address + places[inside]
        in_box = _elements_of(chunks, element)[inside]
        fill = tma.OOB_NAN if layout.oob_fill == "nan" else bytes(2)
        box = np.frombuffer(bytearray(fill * (size // 2)), np.uint8).reshape(-1, element)
        elements, transfers = issuer.read("global", addresses, element)
        box[inside] = tma.as_loaded(layout, elements)
        transfers += issuer.write("shared", chunks, box.reshape(-1, CHUNK))
        issuer.announce_route(("global", addresses), ("shared", in_box), element)
        return size, transfers

    return issue


def _elements_of(chunks: Array, element: int) -> Array:
    return (chunks[:, None] + np.arange(0, CHUNK, element)).ravel()


def _store_box(
    issuer: _Issuer, layout: TensorMapLayout, tensor: MemoryRegion, chunks: Array, places: Array, inside: Array
) -> list[Transfer]:
    """`places` and `inside` are of each element of the box."""
    element = tma.element_bytes(layout)
    stored = tma.stored_elements(layout, inside)
    if (places[stored & ~inside] >= tensor.size).any():
        problem = f"writes whole chunks of {CHUNK} bytes, and so passes the end of `{tensor.name}`. Pad its last row."
        raise issuer.fault("out-of-bounds", problem, tensor.name)
    addresses = tensor.address + places[stored]
    chunks = chunks[stored[:: CHUNK // element]]
    rows, reads = issuer.read("shared", chunks, CHUNK)
    writes = issuer.write("global", addresses, rows.reshape(-1, element))
    issuer.announce_route(("shared", _elements_of(chunks, element)), ("global", addresses), element)
    if len(tails := np.flatnonzero(~inside[stored])):
        issuer.group.batch.events.stored_past_rows(writes[0].touch, tails)
    return reads + writes


def _tensor_map(issuer: _Issuer, space: str, address: int) -> tuple[int, TensorMapLayout]:
    batch = issuer.group.batch
    touch = batch.memory.resolve_one(Request(space, 8, issuer.line, Use.READ), address, issuer.lanes(1)[0])
    binding = tma.binding_described(int(touch.view(np.dtype(np.uint64))[touch.slots[0], 0]))
    if binding is None or binding not in batch.run.tensor_maps or touch.region.storage.owner != "grid":
        raise issuer.fault("trap", "does not name a tensor map among the kernel's parameters.")
    return binding, batch.run.tensor_maps[binding]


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
