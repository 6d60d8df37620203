"""Runs the threads with the lowest address first, so that those that have parted meet again as soon as they can."""

from typing import NamedTuple

import numpy as np

from tests.sass.cubin import INSTRUCTION_BYTES, Image
from tests.sass.decoding import Decoder, Step
from tests.sass.errors import FaultError, UnknownError
from tests.sass.instructions import CONTROL, DECODERS
from tests.sass.listing import Statement
from tests.sass.machine import Group, Machine
from tests.sass.operands import Reader, predicate_reader


class Instruction(NamedTuple):
    guard: Reader | None
    step: Step
    is_control: bool
    """It may send threads elsewhere, or hold them."""


class Program:
    """Decodes each statement when a thread first reaches it."""

    def __init__(self, image: Image, statements: list[Statement], sm: int) -> None:
        self.image, self.statements, self.sm = image, statements, sm
        self._decoded: dict[int, Instruction] = {}

    def at(self, address: int) -> Instruction:
        if address not in self._decoded:
            self._decoded[address] = self._decode(self.statements[address // INSTRUCTION_BYTES])
        return self._decoded[address]

    def _decode(self, statement: Statement) -> Instruction:
        ins = Decoder(statement, self.image, self.sm)
        if ins.opcode not in DECODERS:
            raise UnknownError(f"the opcode {ins.opcode}")
        step = DECODERS[ins.opcode](ins)
        if ins.modifiers:
            raise UnknownError(f"the modifier .{ins.modifiers[0]}")
        if ins.operands:
            raise UnknownError(f"the operand `{ins.operands[0]}`")
        return Instruction(predicate_reader(ins.guard) if ins.guard else None, step, ins.opcode in CONTROL)


class Scheduler:
    def __init__(self, program: Program, machine: Machine, most_steps: int) -> None:
        self.program, self.machine = program, machine
        self.steps_left = most_steps
        self.issued = 0
        """Instructions, once for each warp that has reached one, even if its guard held in no lane."""
        self.has_moved = False
        """Whether any thread has passed an instruction since the sleepers were last woken."""

    def run(self) -> None:
        try:
            while self.machine.is_alive.any():
                self._run_lowest()
        except (UnknownError, FaultError) as error:
            text = self.program.statements[self.machine.address // INSTRUCTION_BYTES].text
            raise type(error)(f"{error}, in `{text}` at {self.machine.address:#x}") from None

    def _run_lowest(self) -> None:
        m = self.machine
        if not (is_awake := m.is_alive & ~m.is_asleep).any():
            if not self.has_moved:
                raise FaultError("Every thread waits for another")
            m.is_asleep[:], self.has_moved, is_awake = False, False, m.is_alive
        self.machine.address = int(m.pc[is_awake].min())
        group = Group(m, np.flatnonzero(m.is_alive & (m.pc == self.machine.address)))
        m.is_asleep[group.threads] = False
        ahead = m.pc[m.is_alive & (m.pc > self.machine.address)]
        steps_before = self.steps_left
        self._run_straight(group, until=int(ahead.min()) if ahead.size else None)
        self.issued += (steps_before - self.steps_left) * int(np.count_nonzero(group.is_leader))

    def _run_straight(self, group: Group, until: int | None) -> None:
        """Up to the next instruction of control, or to other threads."""
        while self.machine.address != until:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise FaultError("The kernel does not end")
            guard, step, is_control = self.program.at(self.machine.address)
            active = group.where(guard(group)) if guard else group
            if is_control:
                group.jump(self.machine.address + INSTRUCTION_BYTES)
            if len(active):
                step(active)
            if is_control:
                self.has_moved |= bool((self.machine.pc[group.threads] != self.machine.address).any())
                return
            self.machine.address += INSTRUCTION_BYTES
            self.has_moved = True
        group.jump(self.machine.address)
