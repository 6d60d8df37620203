"""Instructions among the threads of a warp."""

from functools import partial
from types import MappingProxyType

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.machine.blocks import Gate, Pairing, Reader, Step
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.threads import WARP
from app.simulator.numerics.arrays import Array, replaceable, spread
from app.simulator.numerics.reals import extremum, with_one_nan

FULL_MASK = 0xFFFF_FFFF
_REDUCTIONS = MappingProxyType(
    {
        "add": np.add,
        "min": np.minimum,
        "max": np.maximum,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    }
)


def whole_warp(_: Group) -> Array:
    return np.array([FULL_MASK], np.uint32)


def gather(members: Reader, line: int, pairing: Pairing | None = None) -> Gate:
    """Holds each thread until all the living threads of its member mask are at this instruction."""

    def admits(group: Group) -> Array | None:
        threads, mask = group.batch.threads, members(group)
        if (len(mask) > 1 or mask[0] != FULL_MASK) and not (named := mask & threads.lane_bit[group.lanes]).all():
            access = threads.access("wait", group.lanes[np.argmin(named)], line)
            message = f"The member mask of a plane op leaves out {who(access)}, which executes it. Add its lane."
            raise FaultError(Finding("divergent-barrier", message, (access,)))
        return None if group.is_everyone else mask & threads.alive_in_warp[group.warp] & ~group.present == 0

    return Gate(admits, line, pairing=pairing, members=members)


def _exchange(ins: Decoder, members: Reader, offer: Reader) -> Gate:
    """CubeCL's plane ops are each for the units that reach that op, so two of them that pair up are a mistake."""
    return gather(members, ins.line, Pairing(ins.mnemonic, offer) if ins.layout.manifest.takes_args else None)


def _met(group: Group, members: Reader) -> Array:
    """For each lane, the mask of the threads that take part."""
    met: Array = members(group) & (group.partners.masks[group.warp] if group.partners else group.present)
    return met


def _members(ins: Decoder, operands: int) -> Reader:
    ins.choice("sync")
    return ins.source(ins.expect(operands)[-1], "b32")


def _by_lane(group: Group, values: Array) -> Array:
    """A row for each warp, with zero for the threads that are absent."""
    threads = group.batch.threads
    if group.partners:
        table = group.partners.offers.astype(f"u{values.itemsize}").view(values.dtype)
    else:
        table = np.zeros((threads.warps, WARP), values.dtype)
    table[group.warp, threads.pick(threads.lane, group.lanes)] = values
    return table


def _masks_of(rows: Array) -> Array:
    return np.packbits(rows, axis=1, bitorder="little").view(np.uint32)[:, 0]


@replaceable
def from_lanes(group: Group, values: Array, sources: Array) -> Array:
    """For each lane, the value of the thread of its warp that it names."""
    return _by_lane(group, values)[group.warp, sources]


@replaceable
def ballot_of(group: Group, votes: Array) -> Array:
    """For each lane, the mask of its warp's threads that vote true."""
    if group.partners:
        return _masks_of(_by_lane(group, votes))[group.warp]
    return group.batch.threads.warp_masks(group.lanes[spread(votes, len(group.lanes))])[group.warp]


@replaceable
def reduce_among(group: Group, members: Reader, function: np.ufunc, own: Array) -> Array:
    neutral = np.zeros(1, own.dtype) if function in (np.add, np.bitwise_xor) else own
    rows = np.where(_taking_part(group, members), _by_lane(group, own)[group.warp], neutral[:, None])
    reduced: Array = function.reduce(rows, axis=1, dtype=own.dtype)
    return reduced


def _taking_part(group: Group, members: Reader) -> Array:
    """For each lane, a row that says which of its warp's threads count."""
    bits: Array = _met(group, members)[:, None] >> np.arange(WARP, dtype=np.uint32) & 1
    return bits.astype(bool)


def _active_mask(ins: Decoder) -> Step:
    write = ins.target(ins.expect(1)[0], ins.choice("b32"))
    return lambda group: write(group, group.present)


@replaceable
def differs_in_its_plane(group: Group, values: Array) -> Array:
    values = spread(values, len(group.lanes))
    starts = group.plane_starts
    differs: Array = np.minimum.reduceat(values, starts) != np.maximum.reduceat(values, starts)
    return differs.repeat(np.diff(starts, append=len(values)))


def _shuffle(ins: Decoder) -> Decoded:
    members, mode, type_name = _members(ins, 5), ins.choice("up", "down", "bfly", "idx"), ins.choice("b32")
    value, operand, limits = (ins.source(source, type_name) for source in ins.operands[1:4])
    write, write_in_range = ins.target_pair(ins.operands[0], type_name)
    broadcast_lane = ins.broadcast_lane

    def step(group: Group) -> None:
        threads = group.batch.threads
        lane, delta, packed = threads.pick(threads.lane, group.lanes), operand(group) & 31, limits(group)
        segment = packed >> 8 & 31
        bound = lane & segment | packed & 31 & ~segment
        if mode == "idx":
            source = lane & segment | delta & ~segment
        else:
            source = lane - delta if mode == "up" else lane + delta if mode == "down" else lane ^ delta
        in_range = source >= bound if mode == "up" else source <= bound
        source = np.where(in_range, source, lane)
        taking_part = _met(group, members)
        given = value(group)
        write(group, from_lanes(group, given, source))
        if not (taking_part == FULL_MASK).all():
            is_absent = taking_part >> source & 1 == 0
            if broadcast_lane is not None:
                is_absent = (taking_part >> broadcast_lane & 1 == 0) & differs_in_its_plane(group, given)
            group.batch.events.shuffled_from_nobody(is_absent)
        if write_in_range:
            write_in_range(group, in_range)

    return _exchange(ins, members, value), step


def _vote(ins: Decoder) -> Decoded:
    members, mode = _members(ins, 3), ins.choice("all", "any", "uni", "ballot")
    vote, write = ins.source(ins.operands[1], "pred"), ins.target(ins.operands[0], ins.choice("pred", "b32"))

    def step(group: Group) -> None:
        voters = _met(group, members)
        ballot = ballot_of(group, vote(group)) & voters
        some, every = ballot != 0, ballot == voters
        write(group, {"ballot": ballot, "any": some, "all": every, "uni": every | ~some}[mode])

    return _exchange(ins, members, vote), step


def _match(ins: Decoder) -> Decoded:
    members, needs_all = _members(ins, 3), ins.choice("any", "all") == "all"
    value = ins.source(ins.operands[1], ins.choice("b32", "b64"))
    write, write_all_match = ins.target_pair(ins.operands[0], "b32")

    def step(group: Group) -> None:
        own = value(group)
        equal = (_by_lane(group, own)[group.warp] == own[:, None]) & _taking_part(group, members)
        peers = _masks_of(equal)
        all_match = peers == _met(group, members)
        write(group, peers * all_match if needs_all else peers)
        if write_all_match:
            write_all_match(group, all_match)

    return _exchange(ins, members, value), step


def _reduce_floats(ins: Decoder) -> Decoded:
    members = _members(ins, 3)
    choose = partial(extremum, is_max=ins.choice("min", "max") == "max", keeps_nan=ins.flag("NaN"))
    on_magnitudes = ins.flag("abs")
    value, write = ins.source(ins.operands[1], "f32"), ins.target(ins.operands[0], "f32")

    def step(group: Group) -> None:
        own = value(group)
        rows = np.where(_taking_part(group, members), _by_lane(group, own)[group.warp], own[:, None])
        if on_magnitudes:
            rows = np.abs(rows)
        while rows.shape[1] > 1:
            rows = choose(*np.hsplit(rows, 2))
        write(group, with_one_nan(rows[:, 0]))

    return _exchange(ins, members, value), step


def _reduce(ins: Decoder) -> Decoded:
    if ins.flag("f32"):
        return _reduce_floats(ins)
    members, name, type_name = _members(ins, 3), ins.choice(*_REDUCTIONS), ins.choice("u32", "s32", "b32")
    value, write = ins.source(ins.operands[1], type_name), ins.target(ins.operands[0], type_name)

    def step(group: Group) -> None:
        write(group, reduce_among(group, members, _REDUCTIONS[name], value(group)))

    return _exchange(ins, members, value), step


def _elect(ins: Decoder) -> Decoded:
    members = _members(ins, 2)
    write_leader, write_is_leader = ins.target_pair(ins.operands[0], "b32")

    def step(group: Group) -> None:
        candidates = members(group) & group.present
        leader = np.bitwise_count(~candidates & candidates - 1).astype(np.uint32)
        write_leader(group, leader)
        if write_is_leader:
            write_is_leader(group, leader == group.batch.threads.lane[group.lanes])

    return gather(members, ins.line), step


DECODERS = MappingProxyType(
    {"activemask": _active_mask, "shfl": _shuffle, "vote": _vote, "match": _match, "redux": _reduce, "elect": _elect}
)
