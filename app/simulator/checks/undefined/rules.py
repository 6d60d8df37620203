"""Which bits of an instruction's results are undefined, given those of its operands."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from app.simulator.checks.undefined.memory import Marks
from app.simulator.checks.undefined.origins import ORIGIN, TAINTED
from app.simulator.checks.undefined.trials import Trial
from app.simulator.instructions.decoded import Instruction
from app.simulator.instructions.decoding import INTEGERS
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Negated

Rule = Callable[[Trial, Mapping[int, Marks]], list[Marks]]
"""From the marks of those operands that have any, by register, to the marks of each result."""

_ONLY_MOVE_BITS = frozenset(
    ["mov", "selp", "prmt", "shl", "shr", "shf", "bfe", "bfi", "szext", "and", "or", "shfl", "movmatrix"]
)
_TRIED = frozenset(["not", "brev", "vote", "redux", "match", "mma", "wmma", "wgmma"])
_INTEGER_TYPES = frozenset(["u8", "s8", *INTEGERS])
_PAIRS_OF_HALVES = frozenset(["f16x2", "bf16x2", "u16x2", "s16x2"])
_PAIRS = _PAIRS_OF_HALVES | {"e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "e2m1x2", "ue8m0x2", "f32x2"}
_LOW_HALF = np.uint32(0xFFFF)


def rule_for(instruction: Instruction, dtypes: Sequence[np.dtype]) -> Rule:
    """`dtypes` are those of the results' marks."""
    opcode = instruction.opcode
    modifiers = instruction.modifiers
    writes = instruction.traits.writes
    if opcode in _ONLY_MOVE_BITS or (opcode == "cvt" and _INTEGER_TYPES.issuperset(modifiers)):
        return lambda trial, marked: trial.results(marked, writes)
    if opcode == "xor":
        return _either
    if opcode == "setp" and {"and", "or"} & set(modifiers):
        return partial(_combined_test, instruction)
    if opcode not in ("cvt", "setp", "set") and _PAIRS_OF_HALVES & set(modifiers):
        return _by_halves
    if opcode in _TRIED or _PAIRS & set(modifiers):
        return lambda trial, marked: list(map(_tainted, trial.results(marked, writes)))
    return lambda _, marked: [whole(_highest(marked), dtype) for dtype in dtypes]


def whole(origins: Array, dtype: np.dtype) -> Marks:
    """All bits, in each lane that has an origin."""
    return _tainted(Marks((origins != 0) * ~np.zeros(1, dtype), origins))


def _tainted(marks: Marks) -> Marks:
    return Marks(marks.bits, (marks.origins | ORIGIN.type(TAINTED)) * (marks.bits != 0))


def _highest(marked: Mapping[int, Marks]) -> Array:
    return reduce(np.maximum, (marks.origins for marks in marked.values()), np.zeros(1, ORIGIN))


def _either(_: Trial, marked: Mapping[int, Marks]) -> list[Marks]:
    return [_tainted(Marks(reduce(np.bitwise_or, (marks.bits for marks in marked.values())), _highest(marked)))]


def _by_halves(trial: Trial, marked: Mapping[int, Marks]) -> list[Marks]:
    ((bits, origins),) = _either(trial, marked)
    return [Marks((bits & _LOW_HALF != 0) * _LOW_HALF | (bits > _LOW_HALF) * ~_LOW_HALF, origins)]


def _combined_test(instruction: Instruction, trial: Trial, marked: Mapping[int, Marks]) -> list[Marks]:
    """`a < b && c` is defined wherever `c` is defined and false."""
    traits = instruction.traits
    other = traits.reads[-1]
    compared = _highest({register: marks for register, marks in marked.items() if register != other})
    if trial.inputs[other].dtype != bool:
        return [whole(_highest(marked), np.dtype(bool)) for _ in traits.writes]
    is_negated = isinstance(instruction.statement.operands[-1], Negated)
    decides = trial.inputs[other] == (("or" in instruction.modifiers) != is_negated)
    if other not in marked:
        return [whole(compared * ~decides, np.dtype(bool)) for _ in traits.writes]
    through_test = compared * (~decides | marked[other].bits)
    tried = trial.results({other: marked[other]}, traits.writes)
    return [whole(np.maximum(through_test, marks.origins), np.dtype(bool)) for marks in tried]
