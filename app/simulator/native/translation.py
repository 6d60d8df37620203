"""From a kernel's decoded steps to a list of operations for each block, by running the steps on traced arrays."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from app.simulator.assembly import assemble
from app.simulator.checks.wrapped_indices import scaling_of
from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.blocks import Block, Gate, Step
from app.simulator.machine.group import Group
from app.simulator.machine.order import position
from app.simulator.native import control
from app.simulator.native.accesses import ATOMICS, Access
from app.simulator.native.frames import Frame, lay_out
from app.simulator.native.operations import Operation
from app.simulator.native.repeats import Repeats
from app.simulator.native.stand_ins import TracedGroup, declare
from app.simulator.native.state import Status
from app.simulator.native.support import NotSupportedError
from app.simulator.native.tracing.listing import Routine, UntraceableError
from app.simulator.ptx import notes

_BY_UNIT = ("%tid.", "%ntid.", "%nctaid.", "%laneid", "%warpid", "%lanemask_")
"""The special registers that are the same in every cube."""
_CUBE_POSITION = "%ctaid."
_SELDOM_REACHED = ("call", "trap", "brkpt")


@dataclass(frozen=True, slots=True)
class Translation:
    blocks: list[Block]
    operations: list[list[Operation]]
    """For each block."""
    routines: list[Routine]
    frame: Frame
    by_unit: dict[int, str]
    """The special registers that are filled in before the launch."""
    accesses: frozenset[Access]
    needs_planes: bool
    order_matters: bool
    """Threads meet through atomics, so they must take their turns as on the NumPy engine."""


class Translator:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.blocks = assemble(code).blocks
        self.instructions = {part: each for each in code.instructions for part in each.parts}
        self.routines: dict[str, Routine] = {}
        self.steps: dict[Step, Operation] = {}
        self.repeats = Repeats()
        self.ending: set[int] = set()
        for block in reversed(self.blocks):
            if not (block.steps or block.gate or block.selector) and self.ending.issuperset(block.successors):
                self.ending.add(block.rank)

    def translate(self, deadline: float) -> Translation | None:
        """None if that CPU time comes first, and another call then goes on. Raises `NotSupportedError`."""
        with np.errstate(all="ignore"):
            for step in (step for block in self.blocks for step in block.steps if step not in self.steps):
                if time.thread_time() > deadline:
                    return None
                self.steps[step] = self._shared(self._of_step(step))
            return self._finish()

    def _finish(self) -> Translation:
        specials = self.code.registers.specials
        by_unit = {register: name for register, name in specials.items() if name.startswith(_BY_UNIT)}
        operations = [list(map(self._shared, self._of_block(block))) for block in self.blocks]
        frame = lay_out(self.code.registers, self.blocks, operations, set(by_unit))
        accesses = frozenset(access for each in operations for operation in each for access in operation.accesses)
        needs_planes = any(operation.needs_planes for each in operations for operation in each)
        polls = any(block.poll_line is not None for block in self.blocks)
        order_matters = polls or any(access.kind in ATOMICS for access in accesses)
        has_shared_memory = bool(self.code.layout.windows["shared"])
        return Translation(
            self.blocks,
            operations,
            list(self.routines.values()),
            frame,
            by_unit,
            accesses,
            needs_planes or has_shared_memory,
            order_matters,
        )

    def _shared(self, operation: Operation) -> Operation:
        """A kernel has thousands of operations, and a few dozen routines."""
        return operation._replace(routine=self.routines.setdefault(operation.routine.name, operation.routine))

    def _cube_position(self) -> Operation:
        group = TracedGroup(self.code.registers)
        machine = group.code.machine
        slots = group.code.plane.cubes() + machine.first_cube.astype(np.uint32)
        axes = position(slots, (machine.cube_count_x.astype(np.uint32), machine.cube_count_y.astype(np.uint32), 0))
        for register, name in self.code.registers.specials.items():
            if name.startswith(_CUBE_POSITION):
                group[register] = axes["xyz".index(name[-1])]
        group.save()
        return group.code.operation()

    def _of_block(self, block: Block) -> Iterator[Operation]:
        if block.rank == 0:
            yield self._cube_position()
        if block.gate:
            yield self._of_gate(block.gate, block.rank)
        for step in block.steps:
            yield self.steps[step]
        if not block.successors:
            yield control.retire()
        elif block.carried is not None:
            yield control.poll_again(block.successors[0])
        else:
            group = TracedGroup(self.code.registers)
            choice = block.selector(cast(Group, group)) if block.selector else None
            yield control.branch(group.code, choice, block.successors, self.ending)

    def _of_gate(self, gate: Gate, rank: int) -> Operation:
        if gate.members:
            group = TracedGroup(self.code.registers)
            return control.gather(group.code, gate.members(cast(Group, group)), rank)
        if gate.is_cube_barrier:
            return control.cube_barrier(rank)
        raise NotSupportedError(self.instructions[gate].statement.mnemonic)

    def _of_step(self, step: Step) -> Operation:
        """One that cannot be traced gives up when it is reached. If that is likely, the kernel is refused."""
        instruction = self.instructions[step]
        try:
            trace = partial(self._traced, instruction, step)
            return self.repeats.operation(instruction, trace) if len(instruction.parts) == 1 else trace()
        except Exception as error:
            traits = instruction.traits
            is_local = not (traits.spaces or traits.is_visible or traits.polls) and len(instruction.parts) == 1
            if is_local or instruction.opcode in _SELDOM_REACHED:
                return control.give_up()
            raise NotSupportedError(instruction.statement.mnemonic) from error

    def _traced(self, instruction: Instruction, step: Callable[[Any], None]) -> Operation:
        group = TracedGroup(self.code.registers)
        if instruction.opcode == notes.UNDEFINED:
            group.code.leave(Status.UNDEFINED)
        if scaling := scaling_of(instruction):
            group.code.give_up_if(scaling.wild_indices(group[scaling.register]) != 0, Status.OUTSIDE)
        step(group)
        if instruction.opcode == notes.DECLARED:
            (address,) = group[instruction.traits.writes[0]].tolist()
            windows = [each for each in self.code.layout.windows["local"] if each.address == address]
            if len(windows) != 1:
                raise UntraceableError("a declaration of no known array")
            declare(group, windows[0])
        group.save()
        return group.code.operation()
