"""Which values need no name. Lowering makes many steps of one op, and as one expression they read as the op did."""

from collections import Counter

from ir.core import Kernel, Region, Value
from ir.dialects import general, memory, vector
from ir.passes import markers

MOST_CHARS = 100
_REPEAT_THEIR_OPERANDS = (memory.INDEX, vector.EXTRACT)
_HAVE_NO_TYPE_IN_CPP = (general.POISON, markers.UNDEFINED)


def inner_steps(kernel: Kernel) -> set[Value]:
    """The pure values that the author did not name, and that only one op, of their own region, uses."""
    uses = Counter(value for op in kernel.body.walk() for value in op.operands)
    steps: set[Value] = set()
    pending: list[Region] = [kernel.body]
    while pending:
        candidates: set[Value] = set()
        for op in pending.pop().ops:
            pending += op.regions
            if op.definition not in _REPEAT_THEIR_OPERANDS:
                steps.update(candidates.intersection(op.operands))
            is_step = len(op.results) == 1 and op.result.name is None and uses[op.result] == 1
            if is_step and not op.regions and op.definition not in _HAVE_NO_TYPE_IN_CPP:
                effects = op.effects
                if effects.mergeable and not effects.reads:
                    candidates.add(op.result)
    return steps


def as_operand(text: str) -> str:
    """In parentheses, unless it is a name, a call or a literal."""
    depth = 0
    for character in text:
        depth += (character in "({[") - (character in ")}]")
        if depth == 0 and character in " -!~*&":
            return f"({text})"
    return text
