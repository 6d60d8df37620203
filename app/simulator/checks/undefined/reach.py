"""Which registers could ever hold undefined bits. Instructions that have none of them run as they are."""

from collections import defaultdict

from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.layout import Window
from app.simulator.ptx import notes

_SPACES = ("global", "shared", "local")


def _spaces_of(instruction: Instruction) -> set[str]:
    spaces = instruction.traits.spaces
    return set(_SPACES if "generic" in spaces else spaces)


def _loads_at(instruction: Instruction, lines: set[int]) -> bool:
    own_lines = {instruction.line, *instruction.statement.element_sites}
    return instruction.traits.direction == "load" and bool(lines & own_lines)


def undeclared_local_arrays(code: Code) -> list[Window]:
    """In another compiler's code nothing marks where an array starts anew, so each is undefined once, at the start."""
    arrays = code.layout.windows["local"][1:] if code.layout.manifest.takes_args else []
    return [array for array in arrays if array.size]


def reachable_registers(code: Code, starts_in_buffers: bool, doubted_lines: set[int]) -> set[int]:
    """It takes no account of order: a register or a state space that gets such bits anywhere has them everywhere."""
    instructions = code.instructions
    work: list[int | str] = ["global"] if starts_in_buffers else []
    if undeclared_local_arrays(code):
        work.append("local")
    for instruction in instructions:
        if instruction.opcode in (notes.UNDEFINED, "shfl"):
            work += instruction.traits.writes
        elif instruction.opcode == notes.DECLARED:
            work.append("local")
        elif doubted_lines and _loads_at(instruction, doubted_lines):
            work += instruction.traits.writes
    if not work:
        return set()
    flows: defaultdict[int | str, list[int | str]] = defaultdict(list)
    for instruction in instructions:
        traits = instruction.traits
        if traits.direction == "load":
            for space in _spaces_of(instruction):
                flows[space] += traits.writes
        elif traits.direction == "store":
            for register in traits.reads:
                flows[register] += _spaces_of(instruction) - {"global"}  # Only a copy of a buffer's bits gets there.
        elif instruction.opcode == "cp":
            flows["global"].append("shared")
        else:
            for register in traits.reads:
                flows[register] += traits.writes
    reached: set[int | str] = set()
    while work:
        place = work.pop()
        if place not in reached:
            reached.add(place)
            work += flows[place]
    return {place for place in reached if isinstance(place, int)}
