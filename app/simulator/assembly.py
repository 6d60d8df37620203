"""Cuts decoded code into the blocks that the scheduler runs, and finds the registers that they hand on."""

from collections import Counter
from dataclasses import dataclass

from app.simulator.instructions.decoded import Code, Instruction, Section
from app.simulator.machine.blocks import Block, Gate

_MAX_BLOCK_STEPS = 512
"""Budgets are checked between blocks."""


@dataclass(frozen=True, slots=True)
class Assembled:
    blocks: list[Block]
    register_bytes: int
    """The most that one thread holds at once."""


def assemble(code: Code) -> Assembled:
    return _Assembler(code).assemble()


class _Assembler:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.blocks: list[Block] = []
        self.crossing: set[int] = set()
        """Registers that some block reads before it writes them."""

    def assemble(self) -> Assembled:
        starts = []
        ends = []
        for section in self.code.sections:
            starts.append(len(self.blocks))
            self._add_section(section)
            ends.append(self.blocks[-1])
        for section, block in zip(self.code.sections, ends, strict=True):
            block.successors = [starts[successor] for successor in section.successors]
        self.crossing.update(*(block.inputs for block in self.blocks))
        for block in self.blocks:
            block.temporaries = block.writes - self.crossing
            block.writes &= self.crossing
        for block in self.blocks:
            self._mark_polling_latch(block)
        if not self.code.has_table:
            self._forget_merged_tails(starts)
        held = max(self._bytes(block.temporaries) for block in self.blocks) + self._bytes(self.crossing)
        return Assembled(self.blocks, held)

    def _bytes(self, registers: set[int]) -> int:
        return sum(self.code.registers.dtypes[register].itemsize for register in registers)

    def _add_section(self, section: Section) -> None:
        self.blocks.append(Block(len(self.blocks), steps=[*section.on_entry], issued=len(section.issued)))
        for instruction in section.instructions:
            self._add(instruction)
        if section.branch:
            last = self.blocks[-1]
            last.selector = section.branch.selector
            last.inputs.update(set(section.branch.reads) - last.writes)

    def _split(self, gate: Gate | None) -> None:
        self.blocks[-1].successors = [len(self.blocks)]
        self.blocks.append(Block(len(self.blocks), gate))

    def _add(self, instruction: Instruction) -> None:
        traits = instruction.traits
        if len(self.blocks[-1].steps) >= _MAX_BLOCK_STEPS:
            self._split(None)
        for part in instruction.parts:
            if isinstance(part, Gate):
                self.crossing.update(traits.reads)
                self._split(part)
            else:
                self.blocks[-1].steps.append(part)
        block = self.blocks[-1]
        block.inputs.update(register for register in traits.reads if register not in block.writes)
        block.writes.update(traits.writes)
        if traits.polls:
            block.poll_line = instruction.line
        if traits.is_visible and block.visible_line is None:
            block.visible_line = instruction.line

    def _forget_merged_tails(self, starts: list[int]) -> None:
        """NVVM merges the store before an early return with the kernel's last one. Reaching that skips no barrier."""
        entries = Counter(successor for block in self.blocks for successor in block.successors)
        empty = {start for start, section in zip(starts, self.code.sections, strict=True) if not section.instructions}
        definitions: Counter[int] = Counter()
        ending: set[int] = set()
        loop_start = len(self.blocks)
        for block in reversed(self.blocks):
            loop_start = min([loop_start, *(rank for rank in block.successors if rank <= block.rank)])
            if block.rank < loop_start:
                definitions.update(block.writes)
            if (block.rank in empty or not block.steps) and ending.issuperset(block.successors):
                ending.add(block.rank)
        for block in self.blocks:
            is_last_join = entries[block.rank] > 1 and ending.issuperset(block.successors)
            if is_last_join and any(definitions[register] > 1 for register in block.inputs):
                block.visible_line = None

    def _mark_polling_latch(self, latch: Block) -> None:
        if not latch.successors or latch.successors[0] > latch.rank:
            return
        loop = self.blocks[latch.successors[0] : latch.rank]
        latch.poll_line = next((block.poll_line for block in loop if block.poll_line is not None), None)
        if latch.poll_line is not None:
            latch.carried = tuple({register for block in loop for register in block.writes})
