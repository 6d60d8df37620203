"""Finds the accesses of foreign code that race by the letter, in ways that are known to do no harm."""

from collections import defaultdict
from typing import NamedTuple

from app.simulator.instructions.decoded import Instruction
from app.simulator.machine.regions import Use
from app.simulator.ptx.operands import Operand

_MAY_BE_SKIPPED = frozenset(["cas", "min", "max"])
"""These change nothing if the item is already past them, so code often looks first."""


class Idioms(NamedTuple):
    """Each set has lines."""

    guesses: frozenset[int] = frozenset()
    """Plain loads of a compare-and-swap loop's first guess. A stale one costs a round, and changes no result."""
    pretests: frozenset[int] = frozenset()
    """Other plain loads before an atomic on their item, as in `if (x > *best) atomicMax(best, x)`."""
    replicas: frozenset[int] = frozenset()
    """Triton's stores to shared memory. All threads that hold an item store it, and their sums may round apart."""


def idioms_in(instructions: list[Instruction], is_tritons: bool) -> Idioms:
    guessed = _guessed_registers(instructions)
    guesses, pretests, replicas = set(), set(), set()
    updated_later: set[Operand] = set()
    for instruction in reversed(instructions):
        operands, access = instruction.statement.operands, instruction.traits.access
        if instruction.opcode in ("atom", "red") and not _MAY_BE_SKIPPED.isdisjoint(instruction.modifiers):
            updated_later.add(operands[1] if instruction.opcode == "atom" else operands[0])
        elif instruction.opcode == "ld" and access and access.request.use is Use.READ:
            if operands[0] in guessed:
                guesses.add(instruction.line)
            elif operands[1] in updated_later:
                pretests.add(instruction.line)
        elif is_tritons and instruction.traits.direction == "store" and instruction.traits.spaces == ["shared"]:
            replicas.add(instruction.line)
    return Idioms(frozenset(guesses), frozenset(pretests), frozenset(replicas))


def _guessed_registers(instructions: list[Instruction]) -> set[Operand]:
    """What reaches the compared operand of a compare-and-swap, if its own result does too."""
    swaps = [each.statement.operands for each in instructions if each.opcode == "atom" and "cas" in each.modifiers]
    sources: defaultdict[Operand, set[Operand]] = defaultdict(set)
    for instruction in instructions if swaps else ():
        if instruction.opcode == "mov":
            target, source = instruction.statement.operands
            sources[target].add(source)
    guessed: set[Operand] = set()
    for result, _, compared, *_ in swaps:
        reaching, pending = {compared}, [compared]
        while pending:
            found = sources[pending.pop()] - reaching
            reaching |= found
            pending += found
        if result in reaching:
            guessed |= reaching
    return guessed
