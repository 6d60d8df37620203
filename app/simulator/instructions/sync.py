"""Warp and cube barriers, and fences."""

from types import MappingProxyType
from typing import cast, get_args

import numpy as np

from app.simulator.instructions.clusters import cluster_barrier
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.instructions.tensor_maps import MAP_PROXY, map_fence
from app.simulator.instructions.warp import gather, whole_warp
from app.simulator.machine.blocks import Gate, Pairing, Reader, Step
from app.simulator.machine.counted_barriers import Mode
from app.simulator.machine.cube_barriers import Site
from app.simulator.machine.events import ProxySpace
from app.simulator.machine.group import Group
from app.simulator.machine.pairing import WARP_BARRIER
from app.simulator.numerics.arrays import Array, partition, replaceable, spread
from app.simulator.ptx.operands import Operand
from app.simulator.ptx.syntax import UnsupportedError

_ONLY_SHARED = ("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
_PROXY_SPACES: MappingProxyType[str, tuple[ProxySpace, ...]] = MappingProxyType(
    {"shared": ("shared",), "global": ("global",), "generic": ("shared", "global")}
)


@replaceable
def sync_members(group: Group, met: Array) -> None:
    """`met` has, for each lane, the mask of the threads that it meets."""
    events = group.batch.events
    lanes = group.lanes
    is_whole = met == group.batch.threads.alive_in_warp[group.warp]
    events.planes_synced(lanes[is_whole])
    for _, positions in partition((group.warp << 32 | met)[~is_whole]):
        events.lanes_synced(lanes[~is_whole][positions])


def _warp_barrier(ins: Decoder) -> Decoded:
    ins.choice("sync")
    members = ins.source(ins.expect(1)[0], "b32")
    gate = gather(members, ins.line, Pairing(WARP_BARRIER))
    return gate, lambda group: sync_members(group, members(group) & group.present)


def _released(group: Group) -> Array | None:
    barriers = group.batch.barriers
    return ~barriers.is_waiting[group.lanes] if barriers.waiting_count else None


def _barrier(ins: Decoder) -> Decoded:
    if ins.flag("warp"):
        return _warp_barrier(ins)
    if ins.flag("cluster"):
        return cluster_barrier(ins)
    ins.flag("cta")
    mode = cast(Mode, ins.choice(*get_args(Mode)))
    site = Site(ins.line, mode, ins.flag("aligned") or ins.opcode == "bar")
    if mode != "red":
        return _meeting(ins, site, ins.expect(1, 2) if mode == "sync" else ins.expect(2), None)
    reduction = ins.choice("popc", "and", "or")
    destination, *operands, predicate = ins.expect(3, 4)
    meeting = _meeting(ins, site, operands, ins.source(predicate, "pred"))
    write = ins.target(destination, ins.choice("u32", "pred"))

    def collect(group: Group) -> None:
        true, total = group.batch.barriers.tallies[:, group.lanes]
        write(group, {"popc": true, "and": true == total, "or": np.greater(true, 0)}[reduction])

    return *meeting, collect


def _meeting(ins: Decoder, site: Site, operands: list[Operand], vote: Reader | None) -> tuple[Step | Gate, ...]:
    """The operands are the barrier's number, and perhaps its count."""
    name, *counts = (ins.source(operand, "u32") for operand in operands)

    def arrive(group: Group) -> None:
        group.batch.barriers.arrive(group.lanes, name(group), site, vote(group) if vote else None)

    def arrive_counted(group: Group) -> None:
        names, expected = (spread(read(group), len(group.lanes)) for read in (name, counts[0]))
        group.batch.barriers.arrive_counted(group.lanes, names, expected, site, vote(group) if vote else None)

    if counts:
        return gather(whole_warp, ins.line), arrive_counted, Gate(_released, ins.line)
    return arrive, Gate(_released, ins.line, is_cube_barrier=True)


def _proxy_fence(ins: Decoder) -> Decoded:
    kind = ins.choice("async", "async::generic", "alias", MAP_PROXY)
    if kind == MAP_PROXY:
        return map_fence(ins)
    if kind == "alias":
        return ()  # No two addresses here are of the same bytes.
    space = ins.space()
    if kind == "async::generic":
        ins.choice("acquire", "release")
        ins.choice(*_ONLY_SHARED)
        ins.choice("cluster")
        space = "shared"
    if (spaces := _PROXY_SPACES.get(space)) is None:
        raise UnsupportedError("this state space")
    return lambda group: group.batch.events.proxy_fenced(group.lanes, spaces)


def _fence(ins: Decoder) -> Decoded:
    if ins.flag("proxy"):
        return _proxy_fence(ins)
    scope = ins.scope()
    order = ins.option("sc", "acq_rel", "acquire", "release")
    if ins.flag("mbarrier_init"):
        return lambda group: group.batch.events.inits_fenced(group.lanes)
    ins.option(*_ONLY_SHARED)
    return lambda group: group.batch.events.fenced(group.lanes, scope, order != "acquire", order != "release")


def _sleep(ins: Decoder) -> Step:
    ins.source(ins.expect(1)[0], ins.choice("u32"))
    ins.traits.polls = True
    return lambda _: None


def _share_out_registers(ins: Decoder) -> Decoded:
    """Simulated units have as many as they like."""
    ins.choice("inc", "dec")
    for modifier in ("sync", "aligned", "u32"):
        ins.choice(modifier)
    return ()


def _meet_other_launches(ins: Decoder) -> Decoded:
    """A simulated launch runs alone."""
    ins.choice("wait", "launch_dependents")
    return ()


def _count_event(ins: Decoder) -> Decoded:
    """It is for a profiler."""
    ins.flag("mask")
    return ()


DECODERS = MappingProxyType(
    {
        "bar": _barrier,
        "barrier": _barrier,
        "fence": _fence,
        "griddepcontrol": _meet_other_launches,
        "membar": _fence,
        "nanosleep": _sleep,
        "pmevent": _count_event,
        "setmaxnreg": _share_out_registers,
    }
)
