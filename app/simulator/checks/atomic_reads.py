"""What a kernel does with the values that its atomics read. It goes by registers alone, with no account of order."""

from collections import defaultdict

from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.regions import Use
from app.simulator.ptx.operands import Integer


class AtomicReads:
    """Each set has lines."""

    def __init__(self, code: Code) -> None:
        self.waits: set[int] = set()
        """Loads whose values go only to a compare-and-swap, or to the branches of loops that poll."""
        self.payloads: set[int] = set()
        """Fetches whose values go to neither, so that nothing tries again if one is stale."""
        self.flags: set[int] = set()
        """Any atomics whose values may decide a branch, in their own unit or through shared memory."""
        self.tickets: set[int] = set()
        """Those flags that count, and so can tell a cube that it is the last."""
        atomics = list(filter(_is_atomic_read, code.instructions))
        if not atomics:
            return
        self._readers: defaultdict[int, list[Instruction]] = defaultdict(list)
        for instruction in code.instructions:
            for register in instruction.traits.reads:
                self._readers[register].append(instruction)
        decide_polls, decide_elsewhere = _deciding_registers(code)
        for atomic in atomics:
            reached, accesses = self._flow_from(atomic)
            swaps = [each for each in accesses if "cas" in each.modifiers]
            is_shared = any(each.traits.direction == "store" and "shared" in each.traits.spaces for each in accesses)
            if is_shared or reached & (decide_polls | decide_elsewhere):
                self.flags.add(atomic.line)
            is_load = atomic.traits.direction == "load"
            if (
                atomic.line in self.flags
                and {"add", "inc", "dec"} & set(atomic.modifiers)
                and not _only_fetches(atomic)
            ):
                self.tickets.add(atomic.line)
            is_fetch = is_load or (_only_fetches(atomic) and bool(accesses))
            if is_load and len(swaps) == len(accesses) and not reached & decide_elsewhere:
                self.waits.add(atomic.line)
            elif is_fetch and not swaps and not reached & decide_polls:
                self.payloads.add(atomic.line)

    def _flow_from(self, atomic: Instruction) -> tuple[set[int], list[Instruction]]:
        """The registers that its value reaches, and the accesses to memory at which it ends."""
        reached = set(atomic.traits.writes)
        accesses = []
        work = list(reached)
        while work:
            for reader in self._readers[work.pop()]:
                if reader.traits.spaces:
                    accesses.append(reader)
                else:
                    work += set(reader.traits.writes) - reached
                    reached.update(reader.traits.writes)
        return reached, accesses


def _is_atomic_read(instruction: Instruction) -> bool:
    traits = instruction.traits
    return traits.polls and traits.access is not None and traits.access.request.use is not Use.READ


def _only_fetches(atomic: Instruction) -> bool:
    """An exchange, or an update by zero that stands for a load."""
    if "exch" in atomic.modifiers:
        return True
    keeps_the_value = not {"add", "or", "xor"}.isdisjoint(atomic.modifiers)
    return keeps_the_value and atomic.statement.operands[-1] == Integer(0)


def _deciding_registers(code: Code) -> tuple[set[int], set[int]]:
    """Those of the branches in loops that poll, and those of the others."""
    polls = [any(each.traits.polls for each in section.instructions) for section in code.sections]
    polling = {place for loop in code.loops if any(polls[loop.start : loop.stop]) for place in loop}
    inside: set[int] = set()
    outside: set[int] = set()
    for place, section in enumerate(code.sections):
        if section.branch:
            (inside if place in polling else outside).update(section.branch.reads)
    return inside, outside
