"""Moves between registers and memory, and between address spaces."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import DTYPES, MEMORY_TYPES, WINDOWS, Decoded, Decoder, stack, unstack
from app.simulator.instructions.pointers import Parts
from app.simulator.machine.blocks import Step
from app.simulator.machine.cluster_addresses import rank_of
from app.simulator.machine.group import Group
from app.simulator.machine.layout import MORE_THAN_SHARED, REGION_SHIFT
from app.simulator.machine.regions import WIDEST_ACCESS, MemoryScope, Request, Use
from app.simulator.numerics.arrays import Array, contiguous, spread
from app.simulator.ptx.operands import Operand, Special, Vector
from app.simulator.ptx.syntax import UnsupportedError

_CLOCKS = MappingProxyType(
    {
        **dict.fromkeys(["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"], 0),
        "%clock_hi": 32,
        "%globaltimer_hi": 32,
    }
)
"""With how far each is shifted. They count steps."""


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
        shift = _CLOCKS[source.name]
        return lambda group: write(group, np.array([group.batch.meter.steps >> shift]).astype(dtype))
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


def _request(ins: Decoder, size: int, use: Use, order: str, scope: MemoryScope) -> Request:
    ins.flag("mmio")
    space = ins.space()
    reaches = ins.reaches_cluster(space)
    return Request(space, size, ins.line, use, scope=scope, is_volatile=order == "volatile", reaches_cluster=reaches)


def _load(ins: Decoder) -> Step:
    order = ins.option("weak", "volatile", "relaxed", "acquire") or "weak"
    scope = ins.scope()
    ins.option("ca", "cg", "cs", "lu", "cv")
    is_read_only = ins.flag("nc") or ins.opcode == "ldu"
    type_name, count, size = take_element(ins, *MEMORY_TYPES, "b128")
    destination, operand, *_ = ins.expect(2 + ins.cache_hints())
    request = _request(ins, size, Use.READ if order == "weak" else Use.ATOMIC_READ, order, scope)
    request = request._replace(is_read_only=is_read_only)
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
            batch.events.fenced(group.lanes, scope, False, True)

    return step


def _clear(ins: Decoder) -> Step:
    """`st.bulk`."""
    ins.flag("weak")
    operand, length, value = ins.expect(3)
    if ins.constant(value):
        raise UnsupportedError("a value other than 0")
    space, address = ins.address(operand, ins.space())
    size = ins.source(length, "u32")
    request = Request(space, 8, ins.line, Use.WRITE)
    ins.traits.is_visible = True

    def step(group: Group) -> None:
        memory = group.batch.memory
        starts, sizes = (spread(read(group), len(group.lanes)).tolist() for read in (address, size))
        for lane, start, count in zip(group.lanes.tolist(), starts, sizes, strict=True):
            if len(words := start + np.arange(0, min(count, MORE_THAN_SHARED), request.size)):
                memory.store(memory.resolve(request, words, np.full(len(words), lane)), np.zeros((1, 1), np.uint64))
            group.batch.meter.count(1)

    return step


def _store(ins: Decoder) -> Step:
    if ins.flag("bulk"):
        return _clear(ins)
    order = ins.option("weak", "volatile", "relaxed", "release") or "weak"
    scope = ins.scope()
    ins.option("wb", "cg", "cs", "wt")
    type_name, count, size = take_element(ins, *MEMORY_TYPES, "b128")
    operand, source, *_ = ins.expect(2 + ins.cache_hints())
    use = Use.WRITE if order == "weak" else Use.ATOMIC_WRITE
    parts = Parts(ins, operand, count, _request(ins, size, use, order, scope))
    readers = ins.sources(source, type_name, count)
    ins.traits.direction = "store"
    ins.traits.is_visible = parts.whole.request.space != "local"

    def step(group: Group) -> None:
        batch = group.batch
        if order == "release":
            batch.events.fenced(group.lanes, scope, True, False)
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

    if space != "shared" or ins.reaches_cluster(space) or ins.layout.cluster_size == 1:
        return ins.compute(test, "pred", "s64")
    destination, operand = ins.expect(2)
    read, write = ins.source(operand, "s64"), ins.target(destination, "pred")

    def test_own(group: Group) -> None:
        address = read(group)
        write(group, test(address) & (rank_of(address) == group.batch.threads.ranks_of(group.lanes)))

    return test_own


def _prefetch(ins: Decoder) -> Decoded:
    """Or another hint to a cache."""
    ins.space()
    ins.cache_hints()
    ins.option("L1", "L2", "tensormap")
    return ()


def _create_policy(ins: Decoder) -> Step:
    """A policy is only a hint, so all are alike."""
    ins.choice("fractional", "range", "cvt")
    ins.space()
    ins.cache_hints()
    ins.flag("L2")
    write = ins.target(ins.expect(1, 2, 4)[0], ins.choice("b64"))
    policy = np.zeros(1, np.uint64)
    return lambda group: write(group, policy)


DECODERS = MappingProxyType(
    {
        **dict.fromkeys(["ld", "ldu"], _load),
        **dict.fromkeys(["prefetch", "prefetchu", "applypriority", "discard"], _prefetch),
        "createpolicy": _create_policy,
        "mov": _move,
        "st": _store,
        "cvta": _convert_address,
        "isspacep": _is_in_space,
    }
)
