"""What an instruction acts on."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Register:
    """A declared register. All its uses are this one object."""

    name: str
    type: str


@dataclass(frozen=True, slots=True)
class Special:
    """A register that no declaration makes, such as `%tid.x`."""

    name: str


@dataclass(frozen=True, slots=True)
class Sink:
    """`_`, a result that is thrown away."""


@dataclass(frozen=True, slots=True)
class Integer:
    """A literal, or what a constant expression comes to."""

    value: int


@dataclass(frozen=True, slots=True)
class Float:
    """A `0f` literal has 4 bytes. Any other float constant has 8."""

    bits: int
    size: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """The name of a variable, a function or a label. As a value it is an address."""

    name: str
    offset: int = 0
    is_generic: bool = False
    """For `generic(name)` in an initialiser."""
    byte: int | None = None
    """For `0xFF00(name)` in an initialiser: the one byte of the address that it takes."""


@dataclass(frozen=True, slots=True)
class Address:
    """`[base+offset]`, or `[base, {coordinates}]` for a tensor map. An absolute address has no base."""

    base: Register | Symbol | None
    offset: int
    coordinates: "Vector | None" = None


@dataclass(frozen=True, slots=True)
class Vector:
    """A list in braces, or a register that stands for one: a `.v2`, a `.v4`, or the two halves of a `.b128`."""

    items: tuple["Operand", ...]


@dataclass(frozen=True, slots=True)
class Arguments:
    """A call's list in parentheses."""

    items: tuple["Operand", ...]


@dataclass(frozen=True, slots=True)
class Negated:
    """`!p`."""

    predicate: Register


@dataclass(frozen=True, slots=True)
class Paired:
    """`d|p`, a result and a predicate."""

    first: "Operand"
    predicate: "Operand"


@dataclass(frozen=True, slots=True)
class Selected:
    """Some bytes or halves of a register, for a video instruction: `a.b0`, `a.h10`."""

    register: Register
    selector: str


Constant = Integer | Float
Operand = Register | Special | Sink | Constant | Symbol | Address | Vector | Arguments | Negated | Paired | Selected


def describe(operand: Operand) -> str:
    """For a message."""
    match operand:
        case Register(name) | Special(name) | Symbol(name):
            return name
        case Integer(value):
            return str(value)
        case Negated(predicate):
            return f"!{predicate.name}"
        case Selected(register, selector):
            return f"{register.name}.{selector}"
        case Paired(first, predicate):
            return f"{describe(first)}|{describe(predicate)}"
    return {Sink: "_", Float: "a float", Address: "[...]", Vector: "{...}", Arguments: "(...)"}[type(operand)]
