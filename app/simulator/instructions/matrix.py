"""The tensor core instructions of one warp, and the loads and stores of their fragments."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.block_scales import take_scales
from app.simulator.instructions.decoded import TensorWork
from app.simulator.instructions.decoding import Decoded, Decoder, stack, unstack
from app.simulator.instructions.products import take_product
from app.simulator.instructions.warp import gather, whole_warp
from app.simulator.machine.blocks import Reader, Step
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Use
from app.simulator.machine.threads import WARP
from app.simulator.numerics import tiles
from app.simulator.numerics.arrays import BYTE, Array, contiguous, replaceable, spread
from app.simulator.numerics.fragments import ELEMENT_BITS, Fragment, join_elements, split_elements
from app.simulator.ptx.operands import Integer
from app.simulator.ptx.syntax import UnsupportedError

_SHAPE = re.compile(r"m(8|16|32)n(8|16|32)k(4|8|16|32|64|128|256)")
_ROW_BYTES = 16
_WORD_BYTES = 4
_PACKED_BITS = MappingProxyType({"b4x16_p64": 4, "b6x16_p32": 6})
_WMMA_ALIGNMENT = 16
"""NVIDIA's docs ask for 32, but allow rows 16 bytes apart, and cubek starts fragments at such rows."""
_WORD = np.dtype(np.uint32)


@replaceable
def require_whole_warps(group: Group, line: int) -> None:
    lanes, threads = group.lanes, group.batch.threads
    if len(lanes) % WARP or (group.warp[::WARP] != group.warp[WARP - 1 :: WARP]).any():
        present = np.bitwise_count(group.present)
        access = threads.access("matrix op", lanes[np.argmin(present)], line)
        message = f"A matrix op needs all {WARP} units of a plane, but that of {who(access)} has {present.min()}."
        raise FaultError(Finding("divergent-barrier", f"{message} Let whole planes reach it.", (access,)))


def _by_whole_warps(ins: Decoder, step: Step) -> Decoded:
    ins.choice("sync")
    ins.choice("aligned")
    line = ins.line

    def checked(group: Group) -> None:
        require_whole_warps(group, line)
        step(group)

    return gather(whole_warp, line), checked


def _shape(ins: Decoder) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\d+", ins.choice(*filter(_SHAPE.fullmatch, ins.modifiers))))
    return m, n, k


def _fragment(role: str, shape: tuple[int, int, int], element: str) -> Fragment:
    fragment = Fragment.of(role, shape, element)
    if not fragment.is_tileable:
        raise UnsupportedError(f"`{element}` in this shape")
    return fragment


def _declared_registers(ins: Decoder, fragment: Fragment) -> int:
    """`wmma` gives an f16 operand eight registers in any shape, and repeats what it needs to fill them."""
    return 8 if ins.opcode == "wmma" and fragment.element == "f16" and fragment.role != "c" else fragment.registers


def _rows(readers: list[Reader], group: Group) -> Array:
    return spread(stack(readers, group), len(group.lanes))


def _multiply(ins: Decoder) -> Decoded:
    if ins.option("sp", "sp::ordered_metadata"):
        raise UnsupportedError("sparse matrices")
    scales = take_scales(ins) if ins.flag("block_scale") else None
    ins.flag("kind::f8f6f4")
    shape = _shape(ins)
    layouts = ins.choice("row", "col"), ins.choice("row", "col")
    types = [ins.choice(*ELEMENT_BITS) for modifier in list(ins.modifiers) if modifier in ELEMENT_BITS]
    if ins.opcode == "wmma" and len(types) == 2:
        types[1:1] = ["f16", "f16"]
    if len(types) != 4 or (ins.opcode == "mma" and layouts != ("row", "col")):
        raise UnsupportedError("this form")
    product = take_product(ins, "wmma" if ins.opcode == "wmma" else "mma", types[:3], shape[2], scales)
    ins.traits.tensor_work = TensorWork(types[1], math.prod(shape))
    if scales and shape[2] == 64:
        types[1:3] = ["packed e2m1", "packed e2m1"]
    result, *inputs = (_fragment(role, shape, element) for role, element in zip("cabc", types, strict=True))
    destination, *operands = ins.expect(8 if scales else 4)[:4]
    readers = [
        ins.sources(operand, fragment.register_type, _declared_registers(ins, fragment))[: fragment.registers]
        for operand, fragment in zip(operands, inputs, strict=True)
    ]
    writers = ins.targets(destination, result.register_type, result.registers)

    def step(group: Group) -> None:
        a, b, c = (fragment.values(_rows(each, group)) for fragment, each in zip(inputs, readers, strict=True))
        unstack(writers, group, result.to_registers(product(group, a, b, c)))

    return _by_whole_warps(ins, step)


def _wmma_access(ins: Decoder, is_load: bool) -> Decoded:
    role = ins.choice("a", "b", "c") if is_load else ins.choice("d").replace("d", "c")
    fragment, by_column = _fragment(role, _shape(ins), ins.choice(*ELEMENT_BITS)), ins.choice("row", "col") == "col"
    lines, length = (fragment.columns, fragment.rows) if by_column else (fragment.rows, fragment.columns)
    line_bytes, operands = length * fragment.bits // 8, ins.expect(2, 3)
    space, address = ins.address(operands[is_load], ins.space())
    stride = ins.source(operands[2] if len(operands) == 3 else Integer(length), "u32")
    ins.traits.addresses = [*ins.traits.reads]
    request = Request(space, min(line_bytes, _ROW_BYTES), ins.line, Use.READ if is_load else Use.WRITE)
    registers, count = operands[not is_load], _declared_registers(ins, fragment)
    ins.traits.direction = "load" if is_load else "store"
    ins.traits.is_visible = not is_load

    def accesses(group: Group) -> tuple[Array, Array]:
        """The pieces of each warp's matrix, shared out among its lanes."""
        lanes = group.lanes
        starts, strides = (spread(read(group), len(lanes)).astype(np.int64) for read in (address, stride))
        if any((values.reshape(-1, WARP) != values[::WARP, None]).any() for values in (starts, strides)):
            access = group.batch.threads.access("matrix op", lanes[0], request.line)
            message = (
                "The units of a plane give a matrix load or store different addresses or strides. Give all the same."
            )
            raise FaultError(Finding("divergent-barrier", message, (access,)))
        group.batch.memory.require_aligned(request, starts, lanes, _WMMA_ALIGNMENT, "a matrix")
        offsets = strides[::WARP, None, None] * fragment.bits // 8 * np.arange(lines)[:, None]
        addresses = (starts[::WARP, None, None] + offsets + np.arange(0, line_bytes, request.size)).ravel()
        return addresses, lanes[np.arange(len(addresses)) * len(lanes) // len(addresses)]

    if is_load:
        writers = ins.targets(registers, fragment.register_type, count)

        def load(group: Group) -> None:
            data = _load_together(group, request, *accesses(group))
            matrices = split_elements(data, fragment.bits).reshape(-1, lines, length)
            rows = fragment.to_registers(matrices.swapaxes(1, 2) if by_column else matrices)
            unstack(writers, group, np.tile(rows, count // fragment.registers))

        return _by_whole_warps(ins, load)
    readers = ins.sources(registers, fragment.register_type, count)

    def laid_out(held: Array) -> Array:
        matrices = fragment.to_matrices(held)
        return join_elements((matrices.swapaxes(1, 2) if by_column else matrices).reshape(-1, length), fragment.bits)

    register = np.dtype(np.uint64) if fragment.bits == 64 else _WORD
    return _by_whole_warps(ins, _storing_together(request, accesses, readers, laid_out, register))


def _load_together(group: Group, request: Request, addresses: Array, lanes: Array) -> Array:
    """The whole warp makes the access, so it is ordered after, and before, what any of its lanes does."""
    group.batch.events.planes_synced(group.lanes)
    memory = group.batch.memory
    data = spread(memory.load(memory.resolve(request, addresses, lanes), BYTE), len(lanes))
    group.batch.events.planes_synced(group.lanes)
    return data


def _storing_together(
    request: Request,
    accesses: Callable[[Group], Sequence[Array]],
    readers: list[Reader],
    laid_out: Callable[[Array], Array],
    register: np.dtype,
) -> Step:
    """The store follows all that the warp has done. But each byte is written by the lane that held it, so another lane
    needs a barrier to see it, even the one that gave its address."""
    own_numbers = np.arange(WARP, dtype=np.uint8)[:, None].repeat(len(readers) * register.itemsize, axis=1)
    holders = contiguous(laid_out(own_numbers.view(register))).view(np.uint8).ravel()
    size = math.gcd(request.size, *(np.flatnonzero(np.diff(holders)) + 1))
    by_holder = request._replace(size=size)
    offsets = np.arange(0, request.size, size)

    def store(group: Group) -> None:
        addresses, lanes = accesses(group)
        memory = group.batch.memory
        group.batch.events.planes_synced(group.lanes)
        memory.resolve(request, addresses, lanes)  # A fault is that of a whole row.
        writers = group.lanes.reshape(-1, WARP)[:, holders[::size]].ravel()
        data = contiguous(laid_out(_rows(readers, group))).view(np.uint8).reshape(-1, size)
        memory.store(memory.resolve(by_holder, (addresses[:, None] + offsets).ravel(), writers), data)

    return store


def _wmma(ins: Decoder) -> Decoded:
    form = ins.choice("load", "store", "mma")
    return _multiply(ins) if form == "mma" else _wmma_access(ins, form == "load")


def _take_tile_form(ins: Decoder, is_load: bool, transposes: bool) -> tuple[str, int]:
    """The shape, and the bits of a packed element or else 8."""
    shape = ins.choice("m8n8", "m8n16", "m16n16") if is_load else ins.choice("m8n8", "m16n8")
    if shape != "m8n8" and transposes == (shape == "m8n16"):
        raise UnsupportedError("this form")
    if is_load and shape != "m8n8" and ins.flag("b8x16"):
        return shape, _PACKED_BITS[ins.choice(*_PACKED_BITS)]
    ins.choice("b16" if shape == "m8n8" else "b8")
    return shape, 8


def _move_tiles(ins: Decoder) -> Decoded:
    """`ldmatrix` and `stmatrix`: eight lanes give the rows that make each register."""
    is_load = ins.opcode == "ldmatrix"
    transposes = ins.flag("trans")
    shape, bits = _take_tile_form(ins, is_load, transposes)
    registers = int(ins.choice("x1", "x2", "x4")[1]) * (2 if shape == "m16n16" else 1)
    space, address = ins.address(ins.expect(2)[is_load], ins.space())
    request = Request(space, _ROW_BYTES, ins.line, Use.READ if is_load else Use.WRITE)
    ins.note_access(request, ins.operands[is_load], address, registers)
    ins.traits.direction = "load" if is_load else "store"
    ins.traits.is_visible = not is_load

    def accesses(group: Group) -> list[Array]:
        both = (spread(address(group), len(group.lanes)), group.lanes)
        return [values.reshape(-1, WARP)[:, : 8 * registers].ravel() for values in both]

    if is_load:
        writers = ins.targets(ins.operands[0], "b32", registers)
        read_rows = _load_together if bits == 8 else partial(_load_packed, bits)

        def load(group: Group) -> None:
            rows = read_rows(group, request, *accesses(group))
            unstack(writers, group, tiles.to_registers(rows, shape, transposes, registers))

        return _by_whole_warps(ins, load)
    readers = ins.sources(ins.operands[1], "b32", registers)
    laid_out = partial(tiles.to_rows, shape=shape, transposes=transposes)
    return _by_whole_warps(ins, _storing_together(request, accesses, readers, laid_out, _WORD))


def _load_packed(bits: int, group: Group, request: Request, addresses: Array, lanes: Array) -> Array:
    """The padding after each row's values is not read, so nothing need have written it."""
    group.batch.memory.require_aligned(request, addresses, lanes, _ROW_BYTES, "a tile's row")
    words = np.arange(0, _ROW_BYTES * bits // 8, _WORD_BYTES)
    by_word = request._replace(size=_WORD_BYTES)
    data = _load_together(group, by_word, (addresses[:, None] + words).ravel(), lanes.repeat(len(words)))
    return tiles.unpacked(data.reshape(len(addresses), -1), bits)


def _transpose_tile(ins: Decoder) -> Decoded:
    for modifier in ("m8n8", "trans", "b16"):
        ins.choice(modifier)
    read, write = ins.source(ins.expect(2)[1], "b32"), ins.target(ins.operands[0], "b32")

    def step(group: Group) -> None:
        halves = contiguous(spread(read(group), len(group.lanes))).view(np.uint16).reshape(-1, 8, 8)
        write(group, halves.swapaxes(1, 2).ravel().view(np.uint32))

    return _by_whole_warps(ins, step)


DECODERS = MappingProxyType(
    {"mma": _multiply, "wmma": _wmma, "ldmatrix": _move_tiles, "stmatrix": _move_tiles, "movmatrix": _transpose_tile}
)
