"""`cp.async`, bulk copies and their commit groups."""

from types import MappingProxyType

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.bulk_copies import bulk_copy
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.instructions.mbarrier import finder
from app.simulator.machine.blocks import Step
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Use
from app.simulator.numerics.arrays import spread
from app.simulator.ptx.syntax import UnsupportedError


def _copy(ins: Decoder) -> Decoded:
    ins.choice("async")
    is_bulk = ins.flag("bulk")
    ins.traits.starts_copies = True
    if form := ins.option("commit_group", "wait_group", "wait_all"):
        return _group_op(ins, form, is_bulk)
    if is_bulk:
        return bulk_copy(ins)
    return _arrive_on_completion(ins) if ins.flag("mbarrier") else _plain_copy(ins)


def _group_op(ins: Decoder, form: str, is_bulk: bool) -> Step:
    keep = ins.constant(ins.expect(1)[0]) if form == "wait_group" else 0
    only_reads = is_bulk and ins.flag("read")

    def step(group: Group) -> None:
        copies = group.batch.copies
        queues = copies.bulk if is_bulk else copies.plain
        if form != "wait_group":
            queues.commit(group.lanes)
        if form != "commit_group":
            parts = queues.pending(group.lanes, keep)
            copies.complete([part for part in parts if part[0].touch.request.use is Use.PENDING_READ or not only_reads])

    return step


def _plain_copy(ins: Decoder) -> Step:
    ins.choice("ca", "cg")
    if (ins.space(), ins.space()) != ("shared", "global"):
        raise UnsupportedError("this direction")
    hints = ins.cache_hints()
    destination, source, length, *rest = ins.expect(3 + hints, 4 + hints)
    if (size := ins.constant(length)) not in (4, 8, 16):
        raise UnsupportedError(f"a copy of {size} bytes")
    to, origin, line = ins.address(destination, "shared")[1], ins.address(source, "global")[1], ins.line
    limit = rest[0] if len(rest) > hints else length
    ignores_source = ins.register_bytes(limit) == 1
    read_limit = ins.source(limit, "pred" if ignores_source else "u32")
    reading = Request("global", size, line, Use.PENDING_READ, "cp.async")
    writing = Request("shared", size, line, Use.PENDING_WRITE, "cp.async")
    ins.traits.is_visible = True

    def step(group: Group) -> None:
        batch, lanes, copies = group.batch, group.lanes, group.batch.copies
        sources, taken = spread(origin(group), len(lanes)), spread(read_limit(group), len(lanes))
        taken = np.where(taken, 0, size) if ignores_source else taken
        if (taken > size).any():
            access = batch.threads.access(reading.use.value, lanes[np.argmax(taken)], line)
            message = f"The copy of {size} bytes by {who(access)} has a source size of {taken.max()}. Clamp it."
            raise FaultError(Finding("out-of-bounds", message, (access,)))
        rows, whole = np.zeros((len(lanes), size), np.uint8), taken == size
        rows[whole], transfers = copies.read(reading, sources[whole], lanes[whole])
        if not whole.all():
            cut, byte = np.nonzero(~whole[:, None] & (np.arange(size) < taken[:, None]))
            batch.memory.require_aligned(reading, sources[cut], lanes[cut], size, "the source of this copy")
            values, more = copies.read(reading._replace(size=1), sources[cut] + byte, lanes[cut])
            rows[cut, byte] = values[:, 0]
            transfers += more
        destinations = spread(to(group), len(lanes))
        copies.plain.add(transfers + copies.write(writing, destinations, lanes, rows))
        if copies.routes_are_wanted:
            step_bytes = size if whole.all() else 1
            at, piece = np.nonzero(np.arange(0, size, step_bytes) < taken[:, None])
            ends = reading._replace(size=step_bytes), writing._replace(size=step_bytes)
            copies.announce_route(ends[0], sources[at] + piece, ends[1], destinations[at] + piece, lanes[at])

    return step


def _arrive_on_completion(ins: Decoder) -> Step:
    """Without `.noinc` it adds an arrival for the one that it makes, so it only ties the copies to the phase."""
    ins.choice("arrive")
    ins.choice("b64")
    is_counted, find = ins.flag("noinc"), finder(ins, ins.expect(1)[0], ins.space(), "arrive")

    def step(group: Group) -> None:
        mbarriers = group.batch.mbarriers
        for barrier, _, touch in find(group):
            mbarriers.track_plain(barrier, touch, group.batch.copies.plain.pending(touch.lanes, keep=-1))
            if is_counted:
                ones = np.ones(len(touch.lanes), np.int64)
                mbarriers.arrive(barrier, touch, ones, ones * 0, releases=False, drops=False)

    return step


DECODERS = MappingProxyType({"cp": _copy})
