"""`machine`: the ops that stand for memory and for parts of registers, once no value is a pointer or a composite."""

from typing import NamedTuple

from ir.core import Op, Value
from ir.declare import PURE, Attribute, Effects, Given, Like, OpDef, Operand, TypeClass
from ir.dialects.classes import INTEGER, exactly
from ir.types import BOOL, F32, U64, Scalar, Token

NO_ORIGIN = -1
"""Of the loads of the kernel's parameters, which are no op's work."""

_REGISTER = TypeClass("a scalar or a token", lambda ty: isinstance(ty, Scalar | Token))
_BASE = Operand("base", INTEGER)
_ACCESS = (
    Attribute("space", "text", "As PTX spells it."),
    Attribute("array", "count", "The number of its buffer, or of its variable's op, if that is known.", default=None),
    Attribute("offset", "integers", "In bytes from `base`. It may be negative.", default=0),
    Attribute("origins", "integers", "If several accesses were merged, the number of each element's op.", default=()),
)


class Memory(NamedTuple):
    """An alias class: one buffer or variable, or with no number, any in that space."""

    space: str
    array: int | None

    @staticmethod
    def of(access: Op) -> "Memory":
        return Memory(access.attrs["space"], access.attrs["array"])

    def may_meet(self, other: "Memory") -> bool:
        return self.space == other.space and (self.array == other.array or None in (self.array, other.array))


class Symbol(Value):
    """A parameter of the entry function, which can be the base of a load."""

    __slots__ = ()


LOAD = OpDef(
    "machine.load",
    "Reads one, two or four registers.",
    Effects(reads=("base",)),
    (_BASE,),
    _ACCESS,
    result=Given("registers of one size", many=True),
)
FIXED_LOAD = OpDef(
    "machine.fixed_load",
    "A load of what cannot change while the kernel runs.",
    PURE,
    LOAD.operands,
    LOAD.attributes,
    result=LOAD.result,
)
STORE = OpDef(
    "machine.store",
    "Writes one, two or four registers.",
    Effects(writes=("base",)),
    (_BASE, Operand("values", _REGISTER, many=True)),
    (*_ACCESS, Attribute("type", "type", "Of one element in memory.")),
)
VARIABLE = OpDef(
    "machine.variable",
    "The address of a variable. For a shared one it is the start of the cube's block.",
    PURE,
    attributes=(Attribute("declaration", "count", "The number of its op."), Attribute("alignment", "count")),
    result=Given("an address"),
)
TENSOR_MAP = OpDef("machine.tensor_map", "The generic address of a parameter.", PURE, (_BASE,), result=U64)
CONSTANT = OpDef(
    "machine.constant",
    "A constant in a register, for where PTX takes no literal.",
    PURE,
    (Operand("value", _REGISTER),),
    result=Like("value"),
)
PACK = OpDef(
    "machine.pack",
    "Two registers of 16 or 32 bits as one, the first lowest.",
    PURE,
    (Operand("low", _REGISTER), Operand("high", Like("low"))),
    result=Given("a type of twice the size"),
)
UNPACK = OpDef(
    "machine.unpack",
    "The reverse of `machine.pack`.",
    PURE,
    (Operand("whole", _REGISTER),),
    result=Given("the two halves", many=True),
)
MULTIPLY_ADD = OpDef(
    "machine.multiply_add",
    "`a` times `b` plus `c`, wrapping.",
    PURE,
    (Operand("a", INTEGER), Operand("b", Like("a")), Operand("c", Like("a"))),
    result=Like("a"),
)
SCALE_ADD = OpDef(
    "machine.scale_add",
    "`base` plus the whole product of two 32-bit integers.",
    PURE,
    (Operand("index", INTEGER), Operand("scale", Like("index")), Operand("base", exactly(U64))),
    result=U64,
)
TEST_AND = OpDef(
    "machine.test_and",
    "Whether a comparison holds, and `also` does.",
    PURE,
    (Operand("lhs", _REGISTER), Operand("rhs", Like("lhs")), Operand("also", exactly(BOOL))),
    (Attribute("test", "text", "The name of the comparison's op."),),
    result=BOOL,
)
CIRCULAR = OpDef(
    "machine.circular",
    "The sine and the cosine of an angle, or one of them.",
    PURE,
    (Operand("angle", exactly(F32)),),
    (
        Attribute("wanted", "text", "What the results are.", default=("sine", "cosine")),
        Attribute("may_be_large", "flag", "Whether the angle may need the slow reduction.", default=True),
    ),
    result=Given("an f32 for each that is wanted", many=True),
)
