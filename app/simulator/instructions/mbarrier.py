"""The `mbarrier` instructions."""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.barrier_objects import Mbarrier
from app.simulator.machine.blocks import Reader, Step
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Touch, Use
from app.simulator.numerics.arrays import Array, spread
from app.simulator.ptx.operands import Integer, Operand

COMPLETES_BYTES = "mbarrier::complete_tx::bytes"
_ONLY_IN_OWN_CUBE = ("init", "invalidate", "wait")
Finder = Callable[[Group], list[tuple[Mbarrier, Array, Touch]]]


def locate(ins: Decoder, operand: Operand, space: str, action: str) -> tuple[Request, Reader]:
    space, address = ins.address(operand, space)
    reaches = ins.reaches_cluster(space) and action not in _ONLY_IN_OWN_CUBE
    return Request(space, 8, ins.line, Use.BARRIER, reaches_cluster=reaches), address


def finder(ins: Decoder, operand: Operand, space: str, action: str) -> Finder:
    request, address = locate(ins, operand, space, action)
    return lambda group: group.batch.mbarriers.find(request, address(group), group.lanes, action)


def _each_lane(ins: Decoder, operand: Operand, type_name: str = "u32") -> Reader:
    read = ins.source(operand, type_name)
    return lambda group: spread(read(group), len(group.lanes))


def _init(ins: Decoder) -> Step:
    (request, address), count = locate(ins, ins.expect(2)[0], ins.space(), "init"), _each_lane(ins, ins.operands[1])
    return lambda group: group.batch.mbarriers.init(request, address(group), group.lanes, count(group))


def _invalidate(ins: Decoder) -> Step:
    request, address = locate(ins, ins.expect(1)[0], ins.space(), "invalidate")
    return lambda group: group.batch.mbarriers.invalidate(request, address(group), group.lanes)


def _arrive(ins: Decoder, drops: bool = False) -> Step:
    releases, expects_bytes = ins.option("release", "relaxed") != "relaxed", ins.flag("expect_tx")
    ins.flag("noComplete")
    destination, operand, *amount = ins.expect(3) if expects_bytes else ins.expect(2, 3)
    find, write = finder(ins, operand, ins.space(), "arrive"), ins.target(destination, "b64")
    count = _each_lane(ins, amount[0] if amount and not expects_bytes else Integer(1))
    size = _each_lane(ins, amount[0] if expects_bytes else Integer(0))

    def step(group: Group) -> None:
        counts, sizes, tokens = count(group), size(group), np.empty(len(group.lanes), np.int64)
        for barrier, at, touch in find(group):
            tokens[at] = group.batch.mbarriers.arrive(barrier, touch, counts[at], sizes[at], releases, drops)
        write(group, tokens)

    return step


def _transaction(ins: Decoder, completes: bool = False) -> Step:
    ins.flag("relaxed")
    find, size = finder(ins, ins.expect(2)[0], ins.space(), "expect"), _each_lane(ins, ins.operands[1])

    def step(group: Group) -> None:
        mbarriers, sizes = group.batch.mbarriers, size(group)
        for barrier, at, touch in find(group):
            if completes:
                mbarriers.track_bulk(barrier, touch, int(sizes[at].sum()), [])
            else:
                mbarriers.expect_bytes(barrier, touch, int(sizes[at].sum()))

    return step


def _wait(ins: Decoder) -> Step:
    acquires, by_parity = ins.option("acquire", "relaxed") != "relaxed", ins.flag("parity")
    destination, operand, phase, *_ = ins.expect(3, 4)
    find, write = finder(ins, operand, ins.space(), "wait"), ins.target(destination, "pred")
    parity = _each_lane(ins, phase, "u32" if by_parity else "u64")
    ins.traits.polls = True

    def step(group: Group) -> None:
        parities, over = parity(group) & 1, np.empty(len(group.lanes), bool)
        for barrier, at, touch in find(group):
            over[at] = group.batch.mbarriers.test(barrier, touch, parities[at], acquires)
        write(group, over)

    return step


def _pending_count(ins: Decoder) -> Step:
    return ins.compute(lambda token: (token >> 32).astype(np.uint32), "u32", "u64")


_FORMS: MappingProxyType[str, Callable[[Decoder], Step]] = MappingProxyType(
    {
        "init": _init,
        "inval": _invalidate,
        "arrive": _arrive,
        "arrive_drop": lambda ins: _arrive(ins, drops=True),
        "expect_tx": _transaction,
        "complete_tx": lambda ins: _transaction(ins, completes=True),
        "test_wait": _wait,
        "try_wait": _wait,
        "pending_count": _pending_count,
    }
)


def _mbarrier(ins: Decoder) -> Step:
    ins.choice("b64")
    ins.option("cta", "cluster")  # CUTLASS leaves it at `.cta` between cubes, so the checks ask no more.
    return _FORMS[ins.choice(*_FORMS)](ins)


DECODERS = MappingProxyType({"mbarrier": _mbarrier})
