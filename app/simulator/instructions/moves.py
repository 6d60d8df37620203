"""Moves between registers and memory, and between address spaces."""

from types import MappingProxyType

import numpy as np

from app.simulator.checks.shadow import WIDEST_ACCESS, Use
from app.simulator.instructions.decoding import DTYPES, MEMORY_TYPES, WINDOWS, Decoded, Decoder, Step, stack, unstack
from app.simulator.instructions.pointers import Parts
from app.simulator.machine.layout import REGION_SHIFT
from app.simulator.machine.registers import Group
from app.simulator.machine.threads import Array
from app.simulator.ptx.syntax import UnsupportedError

SCOPES = ("cta", "cluster", "gpu", "sys")
_CLOCKS = ("%clock", "%clock64", "%globaltimer")


def _move(ins: Decoder) -> Step:
    type_name = ins.choice(*DTYPES)
    destination, source = ins.expect(2)
    dtype = DTYPES[type_name]
    if isinstance(destination, list):
        part = _part_type(dtype, len(destination))
        read, writers = ins.source(source, type_name), ins.targets(destination, part)
        return lambda group: unstack(writers, group, np.ascontiguousarray(read(group))[:, None].view(DTYPES[part]))
    write = ins.target(destination, type_name)
    if isinstance(source, list):
        readers = ins.sources(source, _part_type(dtype, len(source)))
        return lambda group: write(group, np.ascontiguousarray(stack(readers, group)).view(dtype)[:, 0])
    if source in _CLOCKS:
        return lambda group: write(group, np.array([group.batch.meter.steps], dtype))
    read = ins.source(source, type_name)
    return lambda group: write(group, read(group))


def _part_type(whole: np.dtype, parts: int) -> str:
    if parts not in (1, 2, 4) or parts > whole.itemsize:
        raise UnsupportedError(f"a list of {parts} registers")
    return f"b{8 * whole.itemsize // parts}"


def take_element(ins: Decoder, *types: str) -> tuple[str, int, int]:
    """An access's type, how many of them it moves, and its size."""
    type_name, count = ins.choice(*types), int((ins.option("v2", "v4", "v8") or "v1")[1])
    if (size := DTYPES[type_name].itemsize * count) > WIDEST_ACCESS:
        raise UnsupportedError(f"an access of {size} bytes")
    return type_name, count, size


def _load(ins: Decoder) -> Step:
    order = ins.option("weak", "volatile", "relaxed", "acquire") or "weak"
    ins.option(*SCOPES)
    ins.option("ca", "cg", "cs", "lu", "cv")
    ins.flag("nc")
    type_name, count, size = take_element(ins, *MEMORY_TYPES)
    destination, operand, *_ = ins.expect(2 + ins.cache_hints())
    ins.polls = is_atomic = order != "weak"
    use = Use.ATOMIC_READ if is_atomic else Use.READ
    parts = Parts(ins, operand, count, size, use)
    writers, dtype = ins.targets(destination, type_name, count), DTYPES[type_name]

    def step(group: Group) -> None:
        batch = group.batch
        for elements, pieces in parts.resolve(group):
            unstack(writers[elements], group, batch.memory.load(pieces, use, dtype))
        if is_atomic:
            batch.clocks.note_atomic_read(group.lanes)
        if order == "acquire":
            batch.clocks.fence(group.lanes, releases=False)

    return step


def _store(ins: Decoder) -> Step:
    order = ins.option("weak", "volatile", "relaxed", "release") or "weak"
    ins.option(*SCOPES)
    ins.option("wb", "cg", "cs", "wt")
    type_name, count, size = take_element(ins, *MEMORY_TYPES)
    operand, source, *_ = ins.expect(2 + ins.cache_hints())
    use = Use.WRITE if order == "weak" else Use.ATOMIC_WRITE
    parts, readers = Parts(ins, operand, count, size, use), ins.sources(source, type_name, count)
    ins.is_visible = parts.whole.space != "local"

    def step(group: Group) -> None:
        batch = group.batch
        if order == "release":
            batch.clocks.fence(group.lanes, acquires=False)
        for elements, pieces in parts.resolve(group):
            batch.memory.store(pieces, use, stack(readers[elements], group))
        if order != "weak":
            batch.clocks.note_atomic_write(group.lanes)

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
