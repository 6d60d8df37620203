"""Moves between registers and memory, and between address spaces."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import DTYPES, MEMORY_TYPES, WINDOWS, Decoded, Decoder, stack, unstack
from app.simulator.instructions.pointers import Parts
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.machine.layout import REGION_SHIFT
from app.simulator.machine.regions import WIDEST_ACCESS, Request, Use
from app.simulator.numerics.arrays import Array, contiguous
from app.simulator.ptx.operands import Operand, Special, Vector
from app.simulator.ptx.syntax import UnsupportedError

_CLOCKS = ("%clock", "%clock64", "%globaltimer")


def _move(ins: Decoder) -> Step:
    type_name, count, _ = take_element(ins, *DTYPES, "b128")
    destination, source = ins.expect(2)
    if count > 1:
        return _move_vector(ins, destination, source, type_name)
    dtype = DTYPES[type_name]
    if isinstance(destination, Vector):
        part = _part_type(dtype, len(destination.items))
        read, writers = ins.source(source, type_name), ins.targets(destination, part)
        return lambda group: unstack(writers, group, contiguous(read(group))[:, None].view(DTYPES[part]))
    write = ins.target(destination, type_name)
    if isinstance(source, Vector):
        readers = ins.sources(source, _part_type(dtype, len(source.items)))
        return lambda group: write(group, contiguous(stack(readers, group)).view(dtype)[:, 0])
    if isinstance(source, Special) and source.name in _CLOCKS:
        return lambda group: write(group, np.array([group.batch.meter.steps], dtype))
    read = ins.source(source, type_name)
    return lambda group: write(group, read(group))


def _move_vector(ins: Decoder, destination: Operand, source: Operand, type_name: str) -> Step:
    """Either side of a `mov.b128` may be in four parts."""
    sides = [len(each.items) if isinstance(each, Vector) else 1 for each in (destination, source)]
    written, read = ["b32" if parts == 4 and "b128" in ins.mnemonic else type_name for parts in sides]
    if sides[0] * DTYPES[written].itemsize != sides[1] * DTYPES[read].itemsize or not sides[0]:
        raise UnsupportedError("lists of different lengths")
    readers, writers = ins.sources(source, read), ins.targets(destination, written)

    def step(group: Group) -> None:
        unstack(writers, group, contiguous(stack(readers, group)).view(DTYPES[written]))

    return step


def _part_type(whole: np.dtype, parts: int) -> str:
    if parts not in (1, 2, 4) or parts > whole.itemsize:
        raise UnsupportedError(f"a list of {parts} registers")
    return f"b{8 * whole.itemsize // parts}"


def take_element(ins: Decoder, *types: str) -> tuple[str, int, int]:
    """An access's type, how many of them it moves, and its size."""
    type_name, count = ins.choice(*types), int((ins.option("v2", "v4", "v8") or "v1")[1])
    if type_name == "b128":
        type_name, count = "b64", 2 * count
    if (size := DTYPES[type_name].itemsize * count) > WIDEST_ACCESS:
        raise UnsupportedError(f"an access of {size} bytes")
    return type_name, count, size


def _load(ins: Decoder) -> Step:
    order = ins.option("weak", "volatile", "relaxed", "acquire") or "weak"
    has_cube_scope = ins.has_cube_scope()
    ins.option("ca", "cg", "cs", "lu", "cv")
    is_read_only = ins.flag("nc") or ins.opcode == "ldu"
    type_name, count, size = take_element(ins, *MEMORY_TYPES, "b128")
    destination, operand, *_ = ins.expect(2 + ins.cache_hints())
    use = Use.READ if order == "weak" else Use.ATOMIC_READ
    request = Request(ins.space(), size, ins.line, use, has_cube_scope=has_cube_scope, is_read_only=is_read_only)
    parts = Parts(ins, operand, count, request)
    writers = ins.targets(destination, type_name, count)
    dtype = DTYPES[type_name]
    ins.traits.direction = "load"
    ins.traits.polls = order != "weak"

    def step(group: Group) -> None:
        batch = group.batch
        for elements, pieces in parts.resolve(group):
            unstack(writers[elements], group, batch.memory.load(pieces, dtype))
        if order == "acquire":
            batch.events.fenced(group.lanes, has_cube_scope, False, True)

    return step


def _store(ins: Decoder) -> Step:
    order = ins.option("weak", "volatile", "relaxed", "release") or "weak"
    has_cube_scope = ins.has_cube_scope()
    ins.option("wb", "cg", "cs", "wt")
    type_name, count, size = take_element(ins, *MEMORY_TYPES, "b128")
    operand, source, *_ = ins.expect(2 + ins.cache_hints())
    use = Use.WRITE if order == "weak" else Use.ATOMIC_WRITE
    parts = Parts(ins, operand, count, Request(ins.space(), size, ins.line, use, has_cube_scope=has_cube_scope))
    readers = ins.sources(source, type_name, count)
    ins.traits.direction = "store"
    ins.traits.is_visible = parts.whole.request.space != "local"

    def step(group: Group) -> None:
        batch = group.batch
        if order == "release":
            batch.events.fenced(group.lanes, has_cube_scope, True, False)
        for elements, pieces in parts.resolve(group):
            batch.memory.store(pieces, stack(readers[elements], group))

    return step


def _convert_address(ins: Decoder) -> Step:
    sign, base = -1 if ins.flag("to") else 1, WINDOWS.get(ins.space(), 0)
    ins.choice("u64")
    return ins.compute(lambda address: address + sign * base, "s64", "s64")


def _is_in_space(ins: Decoder) -> Step:
    space = ins.space()
    if space not in ("global", *WINDOWS):
        raise UnsupportedError("this form")
    regions = [base >> REGION_SHIFT for name, base in WINDOWS.items() if space in (name, "global")]

    def test(address: Array) -> Array:
        return np.isin(address >> REGION_SHIFT, regions, invert=space == "global")

    return ins.compute(test, "pred", "s64")


def _prefetch(ins: Decoder) -> Decoded:
    ins.space()
    ins.cache_hints()
    ins.option("L1", "L2", "tensormap")
    return ()


DECODERS = MappingProxyType(
    {
        **dict.fromkeys(["ld", "ldu"], _load),
        **dict.fromkeys(["prefetch", "prefetchu"], _prefetch),
        "mov": _move,
        "st": _store,
        "cvta": _convert_address,
        "isspacep": _is_in_space,
    }
)
