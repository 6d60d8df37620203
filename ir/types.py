"""The types of values. `str` gives the spelling that our JSON and the listing use."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from types import MappingProxyType
from typing import Final, Literal

from ir.interning import Interned

Space = Literal["Global", "Shared", "Local", "Constant"]
Level = Literal["Unit", "Cube"]
AsyncGroup = Literal["Warpgroup", "BulkCopy"]
Role = Literal["A", "B", "Accumulator"]
Layout = Literal["RowMajor", "ColMajor", "Undefined"]


class Kind(Enum):
    BOOL = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    MINIFLOAT = auto()
    """Narrower than 16 bits: stored, cast and fed to tensor cores, but not computed with."""
    COMPLEX = auto()


@dataclass(frozen=True, slots=True)
class FloatFormat:
    exponent_bits: int
    mantissa_bits: int
    largest: float
    has_infinity: bool = True
    has_nan: bool = True

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1


class Type:
    """There is one instance of each type, so `is` compares them."""

    @cached_property
    def size(self) -> int:
        """In bytes. Zero for a type that has no place in memory."""
        return 0

    @cached_property
    def alignment(self) -> int:
        return self.size or 1


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    name: str
    kind: Kind
    bits: int
    format: FloatFormat | None = None
    packing: int = 1
    """How many numbers one scalar holds."""

    @cached_property
    def size(self) -> int:
        return self.bits // 8

    @cached_property
    def is_integer(self) -> bool:
        return self.kind is Kind.SIGNED or self.kind is Kind.UNSIGNED

    @cached_property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.kind is Kind.SIGNED else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


@dataclass(frozen=True, eq=False)
class Vector(Type, metaclass=Interned):
    scalar: Scalar
    lanes: int

    @cached_property
    def size(self) -> int:
        return self.scalar.size * self.lanes

    def __str__(self) -> str:
        return f"vec<{self.scalar}, {self.lanes}>"


@dataclass(frozen=True, eq=False)
class Array(Type, metaclass=Interned):
    item: Type
    length: int | None
    """None for a buffer, whose length comes with the launch."""

    @cached_property
    def size(self) -> int:
        return self.item.size * (self.length or 0)

    @cached_property
    def alignment(self) -> int:
        return self.item.alignment

    def __str__(self) -> str:
        return f"array<{self.item}>" if self.length is None else f"array<{self.item}, {self.length}>"


@dataclass(frozen=True, eq=False)
class Pointer(Type, metaclass=Interned):
    pointee: Type
    space: Space
    binding: int | None = None
    """Which buffer a global pointer points into. So pointers into different buffers have different types."""

    @cached_property
    def size(self) -> int:
        return 8

    def to(self, pointee: Type) -> "Pointer":
        return Pointer(pointee, self.space, self.binding)

    def __str__(self) -> str:
        return f"ptr<{self.pointee}, {self.space}{'' if self.binding is None else f'<{self.binding}>'}>"


@dataclass(frozen=True, eq=False)
class Barrier(Type, metaclass=Interned):
    level: Level

    @cached_property
    def size(self) -> int:
        return 8

    def __str__(self) -> str:
        return f"barrier<{self.level}>"


@dataclass(frozen=True, eq=False)
class Token(Type, metaclass=Interned):
    """Of an arrival at a barrier, or of a committed group."""

    level: Level | AsyncGroup

    @cached_property
    def size(self) -> int:
        return 8

    def __str__(self) -> str:
        return f"token<{self.level}>"


@dataclass(frozen=True, eq=False)
class TensorMapHandle(Type, metaclass=Interned):
    binding: int

    def __str__(self) -> str:
        return f"tensor_map<{self.binding}>"


@dataclass(frozen=True, eq=False)
class Matrix(Type, metaclass=Interned):
    """One plane's fragment of a matrix product of m x k by k x n."""

    role: Role
    scalar: Scalar
    shape: tuple[int, int, int]
    layout: Layout

    @cached_property
    def elements(self) -> int:
        m, n, k = self.shape
        return {"A": m * k, "B": k * n, "Accumulator": m * n}[self.role]

    def __str__(self) -> str:
        return f"matrix<{self.role}, {self.scalar}, {'x'.join(map(str, self.shape))}, {self.layout}>"


class Unknown(Type):
    """The type of a faulty op's result. What uses it is not checked, so that one mistake gives one error."""

    def __str__(self) -> str:
        return "?"


UNKNOWN: Final = Unknown()

BOOL: Final = Scalar("bool", Kind.BOOL, 8)
I8, I16, I32, I64 = (Scalar(f"i{bits}", Kind.SIGNED, bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"u{bits}", Kind.UNSIGNED, bits) for bits in (8, 16, 32, 64))
F16: Final = Scalar("f16", Kind.FLOAT, 16, FloatFormat(5, 10, 65504.0))
BF16: Final = Scalar("bf16", Kind.FLOAT, 16, FloatFormat(8, 7, float.fromhex("0x1.fep127")))
F32: Final = Scalar("f32", Kind.FLOAT, 32, FloatFormat(8, 23, float.fromhex("0x1.fffffep127")))
TF32: Final = Scalar("tf32", Kind.FLOAT, 32, F32.format)
F64: Final = Scalar("f64", Kind.FLOAT, 64, FloatFormat(11, 52, float.fromhex("0x1.fffffffffffffp1023")))
E4M3: Final = Scalar("e4m3", Kind.MINIFLOAT, 8, FloatFormat(4, 3, 448.0, has_infinity=False))
E5M2: Final = Scalar("e5m2", Kind.MINIFLOAT, 8, FloatFormat(5, 2, 57344.0))
UE8M0: Final = Scalar("ue8m0", Kind.MINIFLOAT, 8, FloatFormat(8, 0, 2.0**127, has_infinity=False))
E2M3: Final = Scalar("e2m3", Kind.MINIFLOAT, 8, FloatFormat(2, 3, 7.5, has_infinity=False, has_nan=False))
E3M2: Final = Scalar("e3m2", Kind.MINIFLOAT, 8, FloatFormat(3, 2, 28.0, has_infinity=False, has_nan=False))
E2M1: Final = Scalar("e2m1", Kind.MINIFLOAT, 8, FloatFormat(2, 1, 6.0, has_infinity=False, has_nan=False))
E2M1X2: Final = Scalar("e2m1x2", Kind.MINIFLOAT, 8, E2M1.format, packing=2)
C32: Final = Scalar("c32", Kind.COMPLEX, 64)
C64: Final = Scalar("c64", Kind.COMPLEX, 128)

_INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
_FLOATS = (F16, BF16, F32, TF32, F64, E4M3, E5M2, UE8M0, E2M3, E3M2, E2M1, E2M1X2)
SCALARS: Final = MappingProxyType({scalar.name: scalar for scalar in (BOOL, *_INTEGERS, *_FLOATS, C32, C64)})
HALVES: Final = (F16, BF16)


def unsigned(bits: int) -> Scalar:
    return {8: U8, 16: U16, 32: U32, 64: U64}[bits]


def signed(bits: int) -> Scalar:
    return {8: I8, 16: I16, 32: I32, 64: I64}[bits]


def vector(scalar: Scalar, lanes: int) -> Type:
    """A vector of one lane is the scalar itself."""
    return scalar if lanes == 1 else Vector(scalar, lanes)


def scalar_of(ty: Type) -> Scalar:
    if isinstance(ty, Scalar):
        return ty
    assert isinstance(ty, Vector | Matrix), ty
    return ty.scalar


def lanes_of(ty: Type) -> int:
    return ty.lanes if isinstance(ty, Vector) else 1


def with_scalar(ty: Type, scalar: Scalar) -> Type:
    return vector(scalar, lanes_of(ty))


def item_of(ty: Type) -> Type:
    """An array's item; any other type is its own."""
    return ty.item if isinstance(ty, Array) else ty


def members_of(ty: Type) -> tuple[Type, int] | None:
    """The type and number of a composite's members."""
    if isinstance(ty, Vector):
        return ty.scalar, ty.lanes
    if isinstance(ty, Array) and ty.length is not None:
        return ty.item, ty.length
    if ty is C32 or ty is C64:
        return (F32 if ty is C32 else F64), 2
    return None


def member_of(ty: Type) -> Type:
    """What one index into an array, a vector or a complex number gives."""
    if isinstance(ty, Array):
        return ty.item
    members = members_of(ty)
    assert members, ty
    return members[0]
