"""Finds the accesses of foreign code that race by the letter, in ways that are known to do no harm."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from app.simulator.instructions.decoded import Instruction
from app.simulator.machine.regions import Use
from app.simulator.ptx.operands import Operand

T = TypeVar("T", bound=Hashable)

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
    shuffled: frozenset[int] = frozenset()
    """Triton's loads that feed a shuffle. In `y[i] += sum`, one lane may load an item for another to store."""


def idioms_in(instructions: list[Instruction], is_tritons: bool) -> Idioms:
    guesses = _guesses(instructions)
    idioms = Idioms(guesses, _pretests(instructions) - guesses)
    if not is_tritons:
        return idioms
    stores = (each for each in instructions if each.traits.direction == "store")
    replicas = frozenset(each.line for each in stores if each.traits.spaces == ["shared"])
    return idioms._replace(replicas=replicas, shuffled=_shuffled(instructions))


def _is_plain_load(instruction: Instruction) -> bool:
    access = instruction.traits.access
    return instruction.opcode == "ld" and access is not None and access.request.use is Use.READ


def _guesses(instructions: list[Instruction]) -> frozenset[int]:
    """They are moved to the compared operand of a compare-and-swap, as its own result is."""
    swaps = [each.statement.operands for each in instructions if each.opcode == "atom" and "cas" in each.modifiers]
    sources: defaultdict[Operand, set[Operand]] = defaultdict(set)
    for instruction in instructions if swaps else ():
        if instruction.opcode == "mov":
            target, source = instruction.statement.operands
            sources[target].add(source)
    guessed: set[Operand] = set()
    for result, _, compared, *_ in swaps:
        if result in (reaching := _reaching([compared], sources)):
            guessed |= reaching
    loads = filter(_is_plain_load, instructions)
    return frozenset(load.line for load in loads if load.statement.operands[0] in guessed)


def _pretests(instructions: list[Instruction]) -> frozenset[int]:
    lines = set()
    updated_later: set[Operand] = set()
    for instruction in reversed(instructions):
        operands = instruction.statement.operands
        if instruction.opcode in ("atom", "red") and not _MAY_BE_SKIPPED.isdisjoint(instruction.modifiers):
            updated_later.add(operands[1] if instruction.opcode == "atom" else operands[0])
        elif _is_plain_load(instruction) and operands[1] in updated_later:
            lines.add(instruction.line)
    return frozenset(lines)


def _shuffled(instructions: list[Instruction]) -> frozenset[int]:
    shuffles = [each for each in instructions if each.opcode == "shfl"]
    sources: defaultdict[int, set[int]] = defaultdict(set)
    for instruction in instructions if shuffles else ():
        for register in () if instruction.traits.spaces else instruction.traits.writes:
            sources[register].update(instruction.traits.reads)
    feeding = _reaching((register for each in shuffles for register in each.traits.reads), sources)
    loads = filter(_is_plain_load, instructions)
    return frozenset(load.line for load in loads if not feeding.isdisjoint(load.traits.writes))


def _reaching(targets: Iterable[T], sources: Mapping[T, set[T]]) -> set[T]:
    """The targets, their sources, and so on."""
    reaching = set(targets)
    pending = list(reaching)
    while pending:
        found = sources.get(pending.pop(), set()) - reaching
        reaching |= found
        pending += found
    return reaching
