"""The parts of a PTX module."""

from dataclasses import dataclass, field
from typing import NamedTuple

from app.simulator.ptx.operands import Constant, Operand, Register, Symbol, Vector
from ir.cuda.ptx.table import Caught, LocalArray, Overrun

Note = Overrun | Caught | LocalArray
NAME = r"(?:[A-Za-z_][A-Za-z0-9_$]*+|[$%][A-Za-z0-9_$]++)"
"""The pattern of an identifier."""
_MAX_DIGITS = 10


class UnsupportedError(Exception):
    """PTX that the simulator cannot run. The message says which part."""

    def __init__(self, what: str, text_line: int = 0) -> None:
        super().__init__(what)
        self.text_line = text_line
        """In the PTX. 0 if no one line is at fault."""


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    name: str
    space: str
    type: str
    size: int
    alignment: int
    initialiser: tuple[Constant | Symbol, ...] = ()
    is_extern: bool = False


class Family(NamedTuple):
    """Registers such as `%r<9>`."""

    type: str
    lanes: int
    size: int


def new_register(name: str, type_name: str, lanes: int) -> Register | Vector:
    if type_name == "b128":
        type_name, lanes = "b64", 2 * lanes
    if lanes == 1:
        return Register(name, type_name)
    return Vector(tuple(Register(name, type_name) for _ in range(lanes)))


@dataclass(slots=True, eq=False)
class Scope:
    parent: "Scope | None"
    registers: dict[str, Register | Vector] = field(default_factory=dict)
    """A family's member is here from its first use."""
    families: dict[str, Family] = field(default_factory=dict)
    """By what comes before the number."""
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)
    operands: dict[str, Operand] = field(default_factory=dict)
    """Those that have been parsed here, by their text."""

    def chain(self) -> list["Scope"]:
        """This scope and those around it, innermost first."""
        scopes = [self]
        while scopes[-1].parent:
            scopes.append(scopes[-1].parent)
        return scopes

    def register(self, name: str) -> Register | Vector | None:
        scope: Scope | None = self
        while scope and name not in scope.variables:
            if register := scope.registers.get(name) or (scope.families and scope._new_member(name)):
                return register
            scope = scope.parent
        return None

    def _new_member(self, name: str) -> Register | Vector | None:
        first_digit = max(len(name.rstrip("0123456789")), len(name) - _MAX_DIGITS)
        for split in range(first_digit, len(name)):
            family = self.families.get(name[:split])
            if family and int(name[split:]) < family.size:
                register = self.registers[name] = new_register(name, family.type, family.lanes)
                return register
        return None

    def variable(self, name: str) -> Variable | None:
        return next((scope.variables[name] for scope in self.chain() if name in scope.variables), None)


class Label(NamedTuple):
    name: str
    scope: Scope


class Statement(NamedTuple):
    mnemonic: str
    """The opcode with its modifiers, such as `add.rn.f32`."""
    operands: list[Operand]
    guard: Operand | None
    scope: Scope
    line: int
    """Where a finding places it: a line of the CUDA source, or with a line table an op's site. 0 when unknown."""
    text_line: int = 0
    """Where it stands in the PTX."""
    element_sites: tuple[int, ...] = ()
    """For an access that stands for several, the site of each element."""
    note: Note | None = None
    """For a marker, what the compiler says of it."""
    used_bytes: int | None = None
    """For a load that NVRTC has padded, a bit for each byte that the kernel asked for."""
    item_bytes: int = 0
    """For a part of an op that indexes memory, the size of the items."""
    broadcast_lane: int | None = None
    """For a part of a broadcast."""


@dataclass(slots=True)
class Function:
    name: str
    parameters: list[Variable]
    body: list[Statement | Label] = field(default_factory=list)
    formals: list[Variable | Register | Vector] = field(default_factory=list)
    """The results and then the parameters, with those that are registers."""


@dataclass(slots=True)
class Module:
    scope: Scope
    functions: dict[str, Function]
