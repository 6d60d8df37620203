"""Warp and cube barriers, and fences."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoded, Decoder, Gate, Step
from app.simulator.instructions.moves import SCOPES
from app.simulator.instructions.warp import gather, whole_warp
from app.simulator.machine.cube_barriers import Site
from app.simulator.machine.registers import Group
from app.simulator.machine.threads import Array, partition, spread
from app.simulator.ptx.syntax import UnsupportedError


def _warp_barrier(ins: Decoder) -> Decoded:
    ins.choice("sync")
    members = ins.source(ins.expect(1)[0], "b32")

    def step(group: Group) -> None:
        clocks, lanes = group.batch.clocks, group.lanes
        met = members(group) & group.present
        is_whole = met == group.batch.threads.alive_in_warp[group.warp]
        clocks.sync_warps(lanes[is_whole])
        for _, positions in partition((group.warp << 32 | met)[~is_whole]):
            clocks.sync_lanes(lanes[~is_whole][positions])

    return gather(members, ins.line, pairs_up=True), step


def _released(group: Group) -> Array | None:
    barriers = group.batch.barriers
    return ~barriers.is_waiting[group.lanes] if barriers.waiting_count else None


def _barrier(ins: Decoder) -> Decoded:
    if ins.flag("warp"):
        return _warp_barrier(ins)
    if ins.flag("cluster"):
        raise UnsupportedError("cluster barriers")
    ins.flag("cta")
    site, mode = Site(ins.line, ins.flag("aligned") or ins.opcode == "bar"), ins.choice("sync", "arrive", "red")
    if mode == "red":
        return _reducing_barrier(ins, site)
    name, *counts = (ins.source(operand, "u32") for operand in (ins.expect(1, 2) if mode == "sync" else ins.expect(2)))
    if not counts:
        gate = Gate(_released, ins.line, is_cube_barrier=True)
        return lambda group: group.batch.barriers.arrive(group.lanes, name(group), site, None), gate

    def arrive(group: Group) -> None:
        names, expected = (spread(read(group), len(group.lanes)) for read in (name, counts[0]))
        group.batch.barriers.arrive_counted(group.lanes, names, expected, waits=mode == "sync")

    return gather(whole_warp, ins.line), arrive, Gate(_released, ins.line)


def _reducing_barrier(ins: Decoder, site: Site) -> Decoded:
    mode, (destination, barrier, predicate) = ins.choice("popc", "and", "or"), ins.expect(3)
    name, vote = ins.source(barrier, "u32"), ins.source(predicate, "pred")
    write = ins.target(destination, ins.choice("u32", "pred"))

    def arrive(group: Group) -> None:
        group.batch.barriers.arrive(group.lanes, name(group), site, vote(group))

    def collect(group: Group) -> None:
        true, total = group.batch.barriers.tallies[:, group.batch.threads.cube[group.lanes]]
        write(group, {"popc": true, "and": true == total, "or": np.greater(true, 0)}[mode])

    return arrive, Gate(_released, ins.line, is_cube_barrier=True), collect


def _fence(ins: Decoder) -> Decoded:
    if ins.flag("proxy"):
        ins.choice("async")
        ins.space()
        return lambda group: group.batch.clocks.fence_proxy(group.lanes)
    ins.choice("gl", *SCOPES)
    order = ins.option("sc", "acq_rel", "acquire", "release")
    if ins.flag("mbarrier_init"):
        return ()
    return lambda group: group.batch.clocks.fence(group.lanes, order != "acquire", order != "release")


def _sleep(ins: Decoder) -> Step:
    ins.source(ins.expect(1)[0], ins.choice("u32"))
    ins.polls = True
    return lambda _: None


DECODERS = MappingProxyType(
    {"bar": _barrier, "barrier": _barrier, "fence": _fence, "membar": _fence, "nanosleep": _sleep}
)
