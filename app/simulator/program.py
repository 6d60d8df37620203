"""A kernel's PTX, decoded once and ready to run."""

from collections import Counter
from dataclasses import dataclass, field

from app.simulator.instructions import decode
from app.simulator.instructions.decoding import Decoder, Gate, Reader, Registers, Step, literal_bits
from app.simulator.machine.layout import VariableLayout
from app.simulator.ptx.flow import order_blocks
from app.simulator.ptx.linker import BasicBlock, Frame, link
from app.simulator.ptx.notes import apply_table
from app.simulator.ptx.parser import parse
from app.simulator.ptx.syntax import Statement, UnsupportedError
from ir.cuda.manifest import Manifest
from ir.cuda.ptx.table import LineTable
from ir.diagnostics import Diagnostic, KernelError, quote

_MAX_BLOCK_STEPS = 512
"""Budgets are checked between blocks."""


@dataclass(slots=True, eq=False)
class Block:
    rank: int
    """Its place in the program. Of the blocks that threads are at, the lowest runs first."""
    gate: Gate | None = None
    steps: list[Step] = field(default_factory=list)
    selector: Reader | None = None
    successors: list[int] = field(default_factory=list)
    writes: set[int] = field(default_factory=set)
    """The registers that it writes and another block may read."""
    temporaries: set[int] = field(default_factory=set)
    poll_line: int | None = None
    """Set if it polls, or if it is the latch of a loop that does."""
    carried: tuple[int, ...] | None = None
    """Set for the latch of a polling loop: the registers that one round may leave to the next."""
    inputs: set[int] = field(default_factory=set)
    """The registers that it reads before it writes them."""
    visible_line: int | None = None
    """Of its first effect outside its own thread."""
    instructions: int = 0
    """How many a warp executes on its way from here to the next branch."""


@dataclass(frozen=True, slots=True)
class Program:
    blocks: list[Block]
    registers: Registers
    layout: VariableLayout
    register_bytes: int
    """The most that one thread holds at once."""
    has_table: bool
    """Its lines are the sites of ops."""


def load(ptx: str, manifest: Manifest, table: LineTable | None = None) -> Program:
    """Raises `KernelError` for any PTX that the simulator does not know."""
    try:
        module = parse(ptx, own_lines=table is not None)
        entry = module.functions[manifest.entry]
        if table:
            apply_table(module, entry, table)
        builder = _Builder(VariableLayout(module, entry, manifest), has_table=table is not None)
        return builder.build(order_blocks(link(module, entry)))
    except UnsupportedError as error:
        message = f"The simulator does not support {error}. Run this kernel on a GPU, or avoid that feature."
        raise KernelError([Diagnostic("unsupported-ptx", "error", message, "")]) from None


class _Builder:
    def __init__(self, layout: VariableLayout, has_table: bool) -> None:
        self.layout = layout
        self.has_table = has_table
        self.registers = Registers()
        self.blocks: list[Block] = []
        self.crossing: set[int] = set()
        """Registers that some block reads before it writes them."""

    def build(self, ordered: list[BasicBlock]) -> Program:
        starts, ends = {}, []
        for basic in ordered:
            starts[basic] = len(self.blocks)
            self.blocks.append(Block(len(self.blocks), instructions=basic.instructions))
            for statement, frame in basic.statements:
                self._add(statement, frame)
            if basic.selector:
                self._select(*basic.selector)
            ends.append(self.blocks[-1])
        for basic, block in zip(ordered, ends, strict=True):
            block.successors = [starts[successor] for successor in basic.successors]
        self.crossing.update(*(block.inputs for block in self.blocks))
        for block in self.blocks:
            block.temporaries, block.writes = block.writes - self.crossing, block.writes & self.crossing
        for block in self.blocks:
            self._mark_polling_latch(block)
        if not self.has_table:
            self._forget_merged_tails()
        for variable in self.layout.constants:
            for text in variable.initialiser:
                literal_bits(text, variable.type)
        held = max(self._bytes(block.temporaries) for block in self.blocks) + self._bytes(self.crossing)
        return Program(self.blocks, self.registers, self.layout, held, self.has_table)

    def _bytes(self, registers: set[int]) -> int:
        return sum(self.registers.dtypes[register].itemsize for register in registers)

    def _split(self, gate: Gate | None) -> None:
        self.blocks[-1].successors = [len(self.blocks)]
        self.blocks.append(Block(len(self.blocks), gate))

    def _add(self, statement: Statement, frame: Frame) -> None:
        decoder = Decoder(statement, frame, self.registers, self.layout)
        try:
            decoded = decode(decoder)
            if decoder.modifiers:
                raise UnsupportedError(f"the modifier {quote('.' + decoder.modifiers[0])}")
        except UnsupportedError as error:
            where = f" (line {decoder.line} of the CUDA source)" if decoder.line and not self.has_table else ""
            raise UnsupportedError(f"{error} in the PTX {quote(statement.mnemonic)}{where}") from None
        if len(self.blocks[-1].steps) >= _MAX_BLOCK_STEPS:
            self._split(None)
        for part in [decoded] if callable(decoded) else decoded:
            if isinstance(part, Gate):
                self.crossing.update(decoder.reads)
                self._split(part)
            else:
                self.blocks[-1].steps.append(part)
        self._note(decoder)

    def _select(self, statement: Statement, frame: Frame) -> None:
        decoder = Decoder(statement, frame, self.registers, self.layout)
        operand, type_name = (statement.guard, "pred") if statement.guard else (statement.operands[0], "u32")
        self.blocks[-1].selector = decoder.source(operand, type_name)
        self._note(decoder)

    def _note(self, decoder: Decoder) -> None:
        block = self.blocks[-1]
        block.inputs.update(register for register in decoder.reads if register not in block.writes)
        block.writes.update(decoder.writes)
        if decoder.polls:
            block.poll_line = decoder.line
        if decoder.is_visible and block.visible_line is None:
            block.visible_line = decoder.line

    def _forget_merged_tails(self) -> None:
        """NVVM merges the store before an early return with the kernel's last one. Reaching that skips no barrier."""
        entries = Counter(successor for block in self.blocks for successor in block.successors)
        definitions: Counter[int] = Counter()
        ending: set[int] = set()
        loop_start = len(self.blocks)
        for block in reversed(self.blocks):
            loop_start = min([loop_start, *(rank for rank in block.successors if rank <= block.rank)])
            if block.rank < loop_start:
                definitions.update(block.writes)
            if not block.steps and ending.issuperset(block.successors):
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
