"""A kernel's instructions once they are decoded. Checks and counters may wrap their steps before they run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Literal, NamedTuple

from app.simulator.machine.blocks import Gate, Reader, Step
from app.simulator.machine.layout import VariableLayout
from app.simulator.machine.regions import Request
from app.simulator.machine.registers import RegisterTypes
from app.simulator.ptx.syntax import Statement

Direction = Literal["load", "store"]


class LaneAccess(NamedTuple):
    """An access for which each lane gives an address of its own."""

    request: Request
    address: Reader
    base: int | None
    """The address is this register's value plus `offset`."""
    offset: int
    tiles: int = 0
    """For `ldmatrix` and `stmatrix`, where only the first eight lanes for each tile give one."""


class TensorWork(NamedTuple):
    """What one plane has the tensor cores do."""

    inputs: str
    """Their type."""
    products: int


class WarpgroupWork(NamedTuple):
    kind: Literal["product", "fence", "commit", "wait"]
    sums: Mapping[int, str] = MappingProxyType({})
    """The registers of a product's accumulator, with their names."""
    factors: Mapping[int, str] = MappingProxyType({})
    """Those of its A."""
    keep: int = 0
    """The groups that a wait lets run on."""
    shape: tuple[int, int] = (0, 0)
    """A product's n and k."""


@dataclass(slots=True, eq=False)
class Traits:
    """What a decoder says of its instruction."""

    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    addresses: list[int] = field(default_factory=list)
    """Those of `reads` that say where in memory it acts."""
    spaces: list[str] = field(default_factory=list)
    """The state space of each address."""
    direction: Direction | None = None
    """Set if it only moves values between memory and registers."""
    access: LaneAccess | None = None
    tensor_work: TensorWork | None = None
    warpgroup_work: WarpgroupWork | None = None
    starts_copies: bool = False
    uses_async_proxy: bool = False
    polls: bool = False
    """It looks for something that another thread changes, so a loop around it must let the others run."""
    is_visible: bool = False
    """It has an effect outside its own thread."""


@dataclass(slots=True, eq=False)
class Instruction:
    statement: Statement
    opcode: str
    line: int
    parts: tuple[Step | Gate, ...]
    traits: Traits
    is_pasted: bool
    """Part of a maths function, whose branches are not those of the kernel."""

    @property
    def modifiers(self) -> list[str]:
        return self.statement.mnemonic.split(".")[1:]

    def wrapped(self, wrap: Callable[[Step], Step]) -> "Instruction":
        """With its last step, which is the one that gives its results, in another's hands."""
        last = max(position for position, part in enumerate(self.parts) if not isinstance(part, Gate))
        step = self.parts[last]
        assert not isinstance(step, Gate)
        return replace(self, parts=(*self.parts[:last], wrap(step), *self.parts[last + 1 :]))


class Branch(NamedTuple):
    selector: Reader
    reads: list[int]
    line: int
    is_pasted: bool
    is_predication: bool
    """It only skips one instruction, which a GPU does without branching."""


@dataclass(slots=True, eq=False)
class Section:
    """A basic block."""

    instructions: list[Instruction]
    branch: Branch | None
    successors: list[int]
    """By their places in the code. Only a loop's latch has one that is not later than itself."""
    issued: list[int]
    """The line of each instruction that a plane executes here, branches included."""
    on_entry: list[Step] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Code:
    sections: list[Section]
    registers: RegisterTypes
    layout: VariableLayout
    has_table: bool
    """Its lines are the sites of ops."""

    @property
    def instructions(self) -> list[Instruction]:
        return [instruction for section in self.sections for instruction in section.instructions]

    @property
    def loops(self) -> list[range]:
        """The places of each loop's sections."""
        latches = [(place, section.successors[0]) for place, section in enumerate(self.sections) if section.successors]
        return [range(header, latch + 1) for latch, header in latches if header <= latch]
