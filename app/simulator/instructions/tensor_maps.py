"""`tensormap`: maps that a kernel makes or changes, and the fence before their use."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.instructions.warp import gather, whole_warp
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.machine.memory import Memory
from app.simulator.machine.regions import WIDEST_ACCESS, Request, Touch, Use
from app.simulator.machine.tensor_map_objects import FIELD_COUNTS, MAP_ALIGNMENT, MAP_BYTES, replace_field
from app.simulator.numerics.arrays import BYTE, Array, spread
from app.simulator.ptx.operands import Operand
from app.simulator.ptx.syntax import UnsupportedError

MAP_PROXY = "tensormap::generic"


def map_at(memory: Memory, request: Request, address: int, lane: int) -> Touch:
    """All the bytes of one map, in a few wide accesses."""
    request = request._replace(size=WIDEST_ACCESS)
    addresses = np.int64(address) + np.arange(0, MAP_BYTES, WIDEST_ACCESS)
    lanes = np.full(len(addresses), lane)
    memory.require_aligned(request, addresses[:1], lanes, MAP_ALIGNMENT, "a tensor map")
    return memory.resolve(request, addresses, lanes)[0][1]


def bytes_of(touch: Touch) -> Array:
    """A copy, of which no check hears."""
    return touch.view(BYTE)[touch.slots].ravel()


def _replace(ins: Decoder) -> Step:
    ins.choice("tile")
    ins.choice("b1024")
    name = ins.choice(*FIELD_COUNTS)
    operand, *ordinals, new = ins.expect(3 if FIELD_COUNTS[name] > 1 else 2)
    ordinal = ins.constant(ordinals[0]) if ordinals else 0
    if not 0 <= ordinal < FIELD_COUNTS[name]:
        raise UnsupportedError(f"the dimension {ordinal}")
    space, address = ins.address(operand, ins.space())
    value = ins.source(new, ins.choice("b32", "b64"))
    request = Request(space, MAP_BYTES, ins.line, Use.WRITE)
    ins.traits.is_visible = True

    def step(group: Group) -> None:
        memory = group.batch.memory
        addresses, values = (spread(read(group), len(group.lanes)).tolist() for read in (address, value))
        for lane, at, given in zip(group.lanes.tolist(), addresses, values, strict=True):
            touch = map_at(memory, request, at, lane)
            data = bytes_of(touch)
            replace_field(data, name, ordinal, given)
            memory.write(touch, data.reshape(len(touch.slots), -1))
            group.batch.meter.count(1)

    return step


def _require_one_map(ins: Decoder, size: Operand) -> None:
    if ins.constant(size) != MAP_BYTES:
        raise UnsupportedError(f"a size other than {MAP_BYTES}")


def _copy_and_fence(ins: Decoder) -> Decoded:
    """A whole plane copies one map."""
    for modifier in ("global", "shared::cta", MAP_PROXY, "release", "sync", "aligned"):
        ins.choice(modifier)
    ins.scope()
    destination, source, size = ins.expect(3)
    _require_one_map(ins, size)
    to, origin = ins.address(destination, "global")[1], ins.address(source, "shared")[1]
    reading = Request("shared", MAP_BYTES, ins.line, Use.READ)
    writing = Request("global", MAP_BYTES, ins.line, Use.WRITE)
    ins.traits.is_visible = True

    def step(group: Group) -> None:
        batch, memory = group.batch, group.batch.memory
        destinations, sources = (spread(read(group), len(group.lanes)) for read in (to, origin))
        batch.events.planes_synced(group.lanes)
        for position in group.plane_starts.tolist():
            lane = group.lanes[position]
            data = bytes_of(map_at(memory, reading, sources[position], lane))
            touch = map_at(memory, writing, destinations[position], lane)
            memory.write(touch, data.reshape(len(touch.slots), -1))
            batch.meter.count(1)
        batch.events.planes_synced(group.lanes)

    return gather(whole_warp, ins.line), step


def map_fence(ins: Decoder) -> Decoded:
    """What follows `fence.proxy.tensormap::generic`."""
    ins.scope()
    if ins.choice("acquire", "release") == "release":
        return ()
    operand, size = ins.expect(2)
    _require_one_map(ins, size)
    space, address = ins.address(operand, "generic")
    request = Request(space, WIDEST_ACCESS, ins.line, Use.READ)

    def step(group: Group) -> None:
        for _, touch in group.batch.memory.resolve(request, address(group), group.lanes):
            group.batch.events.map_acquired(touch)

    return step


def _tensor_map(ins: Decoder) -> Decoded:
    return _replace(ins) if ins.choice("replace", "cp_fenceproxy") == "replace" else _copy_and_fence(ins)


DECODERS = MappingProxyType({"tensormap": _tensor_map})
