"""The cluster barrier, addresses in other cubes' shared memory, and the asynchronous stores to them."""

from types import MappingProxyType

import numpy as np

from app.simulator.instructions.atomics import start_update, take_update
from app.simulator.instructions.decoding import DTYPES, Decoded, Decoder, stack, unstack
from app.simulator.instructions.mbarrier import COMPLETES_BYTES, finder
from app.simulator.instructions.moves import take_element
from app.simulator.instructions.warp import gather, whole_warp
from app.simulator.machine import cluster_addresses
from app.simulator.machine.blocks import Gate, Step
from app.simulator.machine.copies import whole
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Transfer, Use
from app.simulator.numerics.arrays import Array, as_bytes, spread

_WORDS = ("b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64")
_RESPONSE_BYTES = 16
_AXES = ("get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z")


def cluster_barrier(ins: Decoder) -> Decoded:
    ins.expect(0)
    line = ins.line
    meeting = [gather(whole_warp, line)] if ins.flag("aligned") else []
    if ins.choice("arrive", "wait") == "arrive":
        releases = ins.option("release", "relaxed") != "relaxed"
        return *meeting, lambda group: group.batch.cluster_barriers.arrive(group.lanes, releases, line)
    ins.flag("acquire")
    opened = Gate(lambda group: group.batch.cluster_barriers.admits(group.lanes), line)
    return opened, lambda group: group.batch.cluster_barriers.leave(group.lanes)


def _map_address(ins: Decoder) -> Step:
    """A rank that the cluster lacks is no fault until the address is used, and then it is in no array."""
    ins.flag("shared::cluster")
    type_name = ins.choice("u32", "u64")
    size = ins.layout.cluster_size
    within_an_array = (1 << ins.layout.window_shifts["shared"]) - 1

    def in_cube(address: Array, rank: Array) -> Array:
        mapped = cluster_addresses.with_rank(address, rank) if size > 1 else address
        return np.where(rank < size, mapped, address & within_an_array)

    return ins.compute(in_cube, type_name, type_name, "u32")


def _rank_of_address(ins: Decoder) -> Step:
    ins.flag("shared::cluster")
    has_ranks = ins.layout.cluster_size > 1

    def rank(address: Array) -> Array:
        return (cluster_addresses.rank_of(address) * has_ranks).astype(np.uint32)

    return ins.compute(rank, "u32", ins.choice("u32", "u64"))


def async_store(ins: Decoder) -> Step:
    """`st.async` and `red.async`, to shared memory."""
    ins.choice(COMPLETES_BYTES)
    ins.option("weak", "relaxed")
    ins.flag("cluster")
    space = ins.space()
    type_name, count, size = take_element(ins, *_WORDS, "b128")
    destination, value, barrier = ins.expect(3)
    readers = ins.sources(value, type_name, count)
    update = take_update(ins, type_name) if ins.opcode == "red" else None
    use = Use.PENDING_UPDATE if update else Use.PENDING_WRITE
    request = Request(space, size, ins.line, use, "st.async", reaches_cluster=True)
    address = ins.address(destination, space)[1]
    find = finder(ins, barrier, space, "copy")
    ins.traits.is_visible = True
    ins.traits.starts_copies = True

    def start(group: Group, lanes: Array, addresses: Array, rows: Array) -> list[Transfer]:
        if update:
            return start_update(group, request, addresses, lanes, update, rows)
        return group.batch.copies.write(request, addresses, lanes, as_bytes(rows))

    def step(group: Group) -> None:
        addresses = spread(address(group), len(group.lanes))
        rows = spread(stack(readers, group), len(group.lanes))
        for found, at, touch in find(group):
            transfers = start(group, group.lanes[at], addresses[at], rows[at])
            group.batch.mbarriers.track_bulk(found, touch, size * len(at), whole(transfers))

    return step


def _try_to_cancel(ins: Decoder) -> Step:
    """It always fails, as it may on a GPU: every cluster is launched, and does its own work."""
    for modifier in ("async", COMPLETES_BYTES, "b128"):
        ins.choice(modifier)
    ranks = range(ins.layout.cluster_size) if ins.flag("multicast::cluster::all") else range(0)
    space = ins.space()
    destination, barrier = ins.expect(2)
    request = Request(space, _RESPONSE_BYTES, ins.line, Use.PENDING_WRITE, "st.async", reaches_cluster=True)
    to_barrier = Request(space, 8, ins.line, Use.BARRIER, reaches_cluster=True)
    readers = [ins.address(operand, space)[1] for operand in (destination, barrier)]
    failure = np.zeros((1, _RESPONSE_BYTES), np.uint8)
    ins.traits.is_visible = True
    ins.traits.starts_copies = True

    def respond(group: Group, responses: Array, barriers: Array) -> None:
        batch = group.batch
        for found, at, touch in batch.mbarriers.find(to_barrier, barriers, group.lanes, "copy"):
            transfers = batch.copies.write(request, responses[at], group.lanes[at], failure)
            batch.mbarriers.track_bulk(found, touch, _RESPONSE_BYTES * len(at), whole(transfers))

    def step(group: Group) -> None:
        addresses = [spread(read(group), len(group.lanes)) for read in readers]
        if len(ranks) < 2:
            respond(group, *addresses)
            return
        for rank in ranks:
            respond(group, *(cluster_addresses.with_rank(each, np.array([rank])) for each in addresses))

    return step


def _launch_control(ins: Decoder) -> Step:
    if ins.choice("try_cancel", "query_cancel") == "try_cancel":
        return _try_to_cancel(ins)
    ins.choice("b128")
    is_test = ins.choice("is_canceled", "get_first_ctaid", *_AXES) == "is_canceled"
    type_name = ins.choice("pred" if is_test else "b32")
    destination, response = ins.expect(2)
    ins.sources(response, "b64", 2)
    writers = ins.targets(destination, type_name, 4 if ins.flag("v4") else 1)
    zeros = np.zeros((1, len(writers)), DTYPES[type_name])
    return lambda group: unstack(writers, group, zeros)


DECODERS = MappingProxyType(
    {"mapa": _map_address, "getctarank": _rank_of_address, "clusterlaunchcontrol": _launch_control}
)
