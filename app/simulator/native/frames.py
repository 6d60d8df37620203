"""Gives each register its place in a plane's frame. Those of a single block take turns, to stay in the cache."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from app.simulator.machine.blocks import Block
from app.simulator.machine.layout import round_up
from app.simulator.machine.registers import RegisterTypes
from app.simulator.machine.threads import WARP
from app.simulator.native.operations import Operand, Operation, Read, Spare, Written
from app.simulator.native.state import ALL_LANES, QUEUES_OFFSET, Queue
from app.simulator.native.support import NotSupportedError

CACHE_LINE = 64


@dataclass(frozen=True, slots=True)
class Frame:
    size: int
    lasting: dict[int, int]
    """The offsets of the registers that one block hands to another."""
    operands: list[list[list[int]]]
    """The words of each operation of each block."""


def lay_out(
    registers: RegisterTypes, blocks: Sequence[Block], operations: Sequence[Sequence[Operation]], filled: set[int]
) -> Frame:
    """The `filled` registers have their values from the start."""
    inputs, outputs = zip(*map(_inputs_and_outputs, operations), strict=True)
    if filled & set().union(*outputs) or not filled.issuperset(_read_before_written(blocks, inputs, outputs)):
        raise NotSupportedError("a register that may be read before it is written, or an unknown special one")
    allocator = _Allocator(registers, QUEUES_OFFSET + len(blocks) * Queue.size, filled.union(*inputs))
    operands = [allocator.resolve(each) for each in operations]
    lines = round_up(allocator.end, CACHE_LINE) // CACHE_LINE
    return Frame((lines | 1) * CACHE_LINE, allocator.lasting, operands)  # An odd count spreads over the cache's sets.


def _registers(operation: Operation, kind: type[Read] | type[Written]) -> list[int]:
    return [each.register for each in operation.operands if isinstance(each, kind)]


def _inputs_and_outputs(operations: Sequence[Operation]) -> tuple[set[int], set[int]]:
    inputs: set[int] = set()
    outputs: set[int] = set()
    for operation in operations:
        inputs.update(register for register in _registers(operation, Read) if register not in outputs)
        outputs.update(_registers(operation, Written))
    return inputs, outputs


def _read_before_written(blocks: Sequence[Block], inputs: Sequence[set[int]], outputs: Sequence[set[int]]) -> list[int]:
    """On the NumPy engine such a read may see what another thread wrote. The sets here are bit sets."""
    reads, writes = ([sum(1 << register for register in each) for each in sets] for sets in (inputs, outputs))
    live = [*reads]
    has_grown = True
    while has_grown:
        has_grown = False
        for block in reversed(blocks):
            before = live[block.rank]
            for successor in block.successors:
                live[block.rank] |= live[successor] & ~writes[block.rank]
            has_grown |= live[block.rank] != before
    return [register for register in range(live[0].bit_length()) if live[0] >> register & 1]


class _Allocator:
    def __init__(self, registers: RegisterTypes, start: int, lasting: set[int]) -> None:
        self._dtypes = registers.dtypes
        self.end = round_up(start, CACHE_LINE)
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self.lasting = {register: self._take(register) for register in sorted(lasting)}

    def _size(self, register: int) -> int:
        return WARP * self._dtypes[register].itemsize

    def _take(self, register: int) -> int:
        size = self._size(register)
        if self._free[size]:
            return self._free[size].pop()
        self.end += size
        return self.end - size

    def resolve(self, operations: Sequence[Operation]) -> list[list[int]]:
        used = [_registers(each, Read) + _registers(each, Written) for each in operations]
        last_uses = {register: place for place, registers in enumerate(used) for register in registers}
        temporaries: dict[int, int] = {}

        def word(operand: Operand) -> int:
            if isinstance(operand, Spare):
                return ALL_LANES if self.lasting.keys().isdisjoint(operand.registers) else 0
            if isinstance(operand, int):
                return operand
            if operand.register in self.lasting:
                return self.lasting[operand.register]
            if operand.register not in temporaries:
                temporaries[operand.register] = self._take(operand.register)
            return temporaries[operand.register]

        words = []
        for place, operation in enumerate(operations):
            words.append(list(map(word, operation.operands)))
            for register in used[place]:
                if last_uses[register] == place and register in temporaries:
                    self._free[self._size(register)].append(temporaries.pop(register))
        return words
