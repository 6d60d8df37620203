"""The instructions that stand for what the compiler folded away. `ptx/notes.py` says what each one means."""

from types import MappingProxyType

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoding import DTYPES, INTEGERS, Decoder
from app.simulator.machine.blocks import Step
from app.simulator.machine.faults import FaultError, items, who
from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import spread
from app.simulator.ptx import notes
from app.simulator.ptx.syntax import UnsupportedError
from ir.cuda.ptx.table import Caught, LocalArray, Overrun


def _overrun(ins: Decoder) -> Step:
    overrun = ins.note
    if not isinstance(overrun, Overrun):
        raise UnsupportedError("this instruction")
    read = ins.source(ins.expect(2)[1], ins.choice(*INTEGERS))
    ins.traits.addresses += ins.traits.reads
    line = ins.line

    def step(group: Group) -> None:
        indices = spread(read(group), len(group.lanes))
        outside = np.flatnonzero((indices < 0) | (indices >= overrun.items))
        if len(outside):
            access = group.batch.threads.access(overrun.action, group.lanes[outside[0]], line)
            index = int(indices[outside[0]])
            message = f"The {access.action} of `{overrun.array}`[{index}] by {who(access)} is out of bounds: "
            message += f"it has {items(overrun.items)}. Guard the index."
            raise FaultError(Finding("out-of-bounds", message, (access,), overrun.array, index, len(outside)))

    return step


def _caught(ins: Decoder) -> Step:
    caught = ins.note
    if not isinstance(caught, Caught):
        raise UnsupportedError("this instruction")
    type_name = ins.choice("s64")
    index, length = (ins.source(operand, type_name) for operand in ins.expect(3)[1:])
    line = ins.line

    def step(group: Group) -> None:
        group.batch.events.guard_caught(group.lanes, line, caught.action, caught.array, index(group), length(group))

    return step


def _unwritten(ins: Decoder) -> Step:
    """To the machine it is the move that the compiler printed."""
    if not isinstance(ins.note, LocalArray):
        raise UnsupportedError("this instruction")
    return ins.compute(lambda value: value, *[ins.choice(*DTYPES)] * 2)


DECODERS = MappingProxyType(
    {notes.OVERRUN: _overrun, notes.CAUGHT: _caught, notes.UNDEFINED: _unwritten, notes.DECLARED: _unwritten}
)
