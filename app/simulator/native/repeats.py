"""Unrolled code has many instructions that differ only in their registers. One trace serves them all."""

from collections.abc import Callable, Hashable

from app.simulator.instructions.decoded import Instruction
from app.simulator.native.operations import Operand as Word
from app.simulator.native.operations import Operation, Read, Spare, Written
from app.simulator.ptx.operands import Address, Float, Integer, Negated, Operand, Register, Sink, Vector


class Repeats:
    """Of one kernel."""

    def __init__(self) -> None:
        self._traced: dict[Hashable, tuple[list[int], Operation]] = {}

    def operation(self, instruction: Instruction, trace: Callable[[], Operation]) -> Operation:
        """For an instruction of one step."""
        registers = instruction.traits.reads + instruction.traits.writes
        form = _form_of(instruction)
        if form not in self._traced:
            self._traced[form] = registers, trace()
        theirs, operation = self._traced[form]
        ours = dict(zip(theirs, registers, strict=True))
        return operation._replace(operands=tuple(_renamed(each, ours) for each in operation.operands))


def _form_of(instruction: Instruction) -> Hashable:
    """All of its statement but where it stands, and the names of its registers."""
    seen: dict[Register, int] = {}

    def of_operand(operand: Operand | None) -> Hashable:
        match operand:
            case Register():
                return operand.type, seen.setdefault(operand, len(seen))
            case Integer() | Float() | Sink():
                return operand
            case Negated(predicate):
                return "not", of_operand(predicate)
            case Vector(items):
                return "vector", *map(of_operand, items)
            case Address(Register() as base, offset, None):
                return "address", of_operand(base), offset
        return instruction  # It is like no other.

    statement = instruction.statement
    rest = statement._asdict() | {"operands": None, "scope": None, "line": 0, "text_line": 0}
    return *rest.values(), *instruction.traits.spaces, *map(of_operand, statement.operands)


def _renamed(word: Word, names: dict[int, int]) -> Word:
    if isinstance(word, Spare):
        return Spare(tuple(names[register] for register in word.registers))
    return type(word)(names[word.register]) if isinstance(word, Read | Written) else word
