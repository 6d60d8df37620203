"""Composites and pointers as the registers that hold them. No op is kept for such a value, only for its registers.

Lanes of 8 and 16 bits sit together in words, as they do in memory. An integer of that size by itself has a whole
register, in which it is extended as its sign asks.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from ir.core import Const, Op, Value, constant
from ir.cuda import intrinsics
from ir.cuda.machine import ops
from ir.cuda.machine.algebra import plus
from ir.cuda.matrices import register_type
from ir.dialects import general, vector
from ir.numbers import to_bits
from ir.passes import markers
from ir.passes.base import Expansions
from ir.passes.rewriter import Rewriter
from ir.types import (
    BOOL,
    HALVES,
    U32,
    U64,
    Kind,
    Matrix,
    Pointer,
    Scalar,
    Token,
    Type,
    Vector,
    members_of,
    signed,
    unsigned,
)

_WORD_BITS = 32
_JOIN_BYTES, _JOIN_HALVES = 0x40, 0x5410


class Words(Value):
    """A vector of narrow lanes, or a fragment."""

    __slots__ = ("words",)

    def __init__(self, ty: Type, words: Sequence[Value]) -> None:
        super().__init__(ty)
        self.words = words


class Address(Value):
    """A pointer, as a register and a distance in bytes."""

    __slots__ = ("base", "offset", "variable")

    def __init__(self, ty: Type, base: Value, offset: int = 0, variable: int | None = None) -> None:
        super().__init__(ty)
        self.base = base
        self.offset = offset
        self.variable = variable
        """The number of the op that declares what it points into, unless it has come through a region or a select."""


def address_type(pointer: Pointer) -> Scalar:
    return U32 if pointer.space in ("Shared", "Local") else U64


def null(pointer: Pointer) -> Const:
    """Zero is the address of the first shared or local variable."""
    return constant(U32, U32.highest) if address_type(pointer) is U32 else constant(U64, 0)


def is_register(ty: Type) -> bool:
    return type(ty) is Token or (type(ty) is Scalar and ty.kind is not Kind.COMPLEX)


def _is_packed(ty: Type) -> bool:
    return isinstance(ty, Vector) and ty.scalar.bits < _WORD_BITS and ty.scalar is not BOOL


@lru_cache(maxsize=256)
def register_types(ty: Type) -> tuple[Type, ...]:
    if isinstance(ty, Pointer):
        return (address_type(ty),)
    if isinstance(ty, Matrix):
        return register_types(register_type(ty))
    if _is_packed(ty):
        word = unsigned(min(8 * ty.size, _WORD_BITS))
        return (word,) * (ty.size // word.size)
    members = members_of(ty)
    return register_types(members[0]) * members[1] if members else (ty,)


def size_in_memory(ty: Type) -> int:
    return (register_type(ty) if isinstance(ty, Matrix) else ty).size


def registers_of(b: Rewriter, value: Value) -> Sequence[Value]:
    if isinstance(value, Words):
        return value.words
    if isinstance(value, Address):
        return (plus(b, value.base, value.offset),)
    if is_register(value.type):
        return (value,)
    built = value.made_by(vector.CONSTRUCT)
    members = built.operands if built else b.members(value)
    if _is_packed(value.type):
        return _regrouped(b, members, register_types(value.type)[0])
    return [register for member in members for register in registers_of(b, member)]


def in_register(b: Rewriter, value: Value) -> Value:
    return b(ops.CONSTANT, value) if type(value) is Const else value


def flattened(b: Rewriter, values: Sequence[Value]) -> list[Value]:
    return [register for value in values for register in registers_of(b, value)]


def assembled(b: Rewriter, ty: Type, registers: Iterator[Value]) -> Value:
    """Takes as many registers as the type has."""
    if isinstance(ty, Pointer):
        return Address(ty, next(registers))
    if isinstance(ty, Matrix) or _is_packed(ty):
        return Words(ty, list(islice(registers, len(register_types(ty)))))
    members = members_of(ty)
    if members is None:
        return next(registers)
    return b(vector.CONSTRUCT, *[assembled(b, members[0], registers) for _ in range(members[1])], ty=ty)


def _regrouped(b: Rewriter, registers: Sequence[Value], ty: Type) -> list[Value]:
    """The same bits in registers of another type."""
    assert isinstance(ty, Scalar)
    bits = registers[0].scalar.bits
    if bits >= ty.bits:
        return [piece(b, register, ty, index) for register in registers for index in range(bits // ty.bits)]
    each = ty.bits // bits
    return [_joined(b, registers[start : start + each], ty) for start in range(0, len(registers), each)]


def piece(b: Rewriter, register: Value, ty: Scalar, index: int) -> Value:
    """One of the equal parts of a register, counted from its lowest bits."""
    bits = register.scalar.bits
    if bits == ty.bits:
        return b.bits_as(register, ty)
    if bits > _WORD_BITS:
        word, within = divmod(index, _WORD_BITS // ty.bits)
        return piece(b, b.add(ops.UNPACK, (b.bits_as(register, U64),), types=(U32, U32))[word], ty, within)
    whole = b.cast(b.bits_as(register, unsigned(bits)), U32)
    if ty in HALVES:
        return b.add(ops.UNPACK, (whole,), types=(ty, ty))[index]
    integer = (signed if ty.kind is Kind.SIGNED else unsigned)(ty.bits)
    if index == 0:
        return b.bits_as(b.cast(whole, integer), ty)
    return b.bits_as(b(intrinsics.BIT_FIELD, whole, ty=integer, start=index * ty.bits), ty)


def low_bits_of(b: Rewriter, value: Value) -> Value:
    """A register whose low bits are the value's, without the work of extending it."""
    while (op := value.op) and op.definition in (general.CAST, general.REINTERPRET_CAST):
        (source,) = op.operands
        converts = op.definition is general.CAST and not (value.scalar.is_integer and source.scalar.is_integer)
        if converts or source.type in HALVES or not value.type.size <= source.type.size <= U32.size:
            break
        value = source
    return value


def _joined(b: Rewriter, pieces: Sequence[Value], ty: Scalar) -> Value:
    bits = pieces[0].scalar.bits
    if all(isinstance(each, Const) for each in pieces):
        numbers = [to_bits(each.value, each.scalar) for each in pieces if isinstance(each, Const)]
        number = sum(number << index * bits for index, number in enumerate(numbers))
        return b.bits_as(constant(unsigned(ty.bits), number), ty)
    if len(pieces) > 2:
        middle, half = len(pieces) // 2, unsigned(ty.bits // 2)
        if half is U32:
            return _joined(b, [_joined(b, pieces[:middle], half), _joined(b, pieces[middle:], half)], ty)
        pairs = [_permuted(b, pair, _JOIN_BYTES) for pair in (pieces[:middle], pieces[middle:])]
        return b.bits_as(_permuted(b, pairs, _JOIN_HALVES), ty)
    if bits == _WORD_BITS or pieces[0].type in HALVES:
        return b.bits_as(b(ops.PACK, *pieces, ty=unsigned(ty.bits)), ty)
    word = _permuted(b, pieces, _JOIN_BYTES if bits == 8 else _JOIN_HALVES)
    return b.bits_as(b.cast(word, unsigned(ty.bits)), ty)


def _permuted(b: Rewriter, pair: Sequence[Value], selector: int) -> Value:
    return b(intrinsics.PERMUTE, *[low_bits_of(b, each) for each in pair], selector=selector)


def _extract(b: Rewriter, op: Op) -> Value:
    """The legaliser has taken the members of whatever was built from them."""
    (whole,), ty = op.operands, op.result.scalar
    assert isinstance(whole, Words)
    word, index = divmod(op.attrs["index"], whole.words[0].scalar.bits // ty.bits)
    return piece(b, whole.words[word], ty, index)


def _reinterpret(b: Rewriter, op: Op) -> Value | None:
    (value,), ty = op.operands, op.result.type
    if isinstance(value, Address):
        return Address(ty, value.base, value.offset, value.variable)
    if is_register(value.type) and is_register(ty):
        return b.bits_as(in_register(b, value), ty) if isinstance(value, Const) else None
    return assembled(b, ty, iter(_regrouped(b, registers_of(b, value), register_types(ty)[0])))


def _select(b: Rewriter, op: Op) -> Value | None:
    condition, if_true, if_false = op.operands
    if if_true.type is BOOL:
        otherwise = b(general.BOOL_AND, b(general.BOOL_NOT, condition), if_false)
        return b(general.BOOL_OR, b(general.BOOL_AND, condition, if_true), otherwise)
    if is_register(if_true.type):
        return None
    if if_true.made_by(vector.CONSTRUCT) and if_false.made_by(vector.CONSTRUCT):
        pairs = zip(b.members(if_true), b.members(if_false), strict=True)
        return b(vector.CONSTRUCT, *[b.select(condition, *pair) for pair in pairs], ty=if_true.type)
    pairs = zip(registers_of(b, if_true), registers_of(b, if_false), strict=True)
    return assembled(b, if_true.type, iter([b.select(condition, *pair) for pair in pairs]))


def _poison(b: Rewriter, op: Op) -> Value | None:
    ty = op.result.type
    if isinstance(ty, Pointer):
        return Address(ty, null(ty))
    if isinstance(ty, Token):
        return None
    return assembled(b, ty, iter([constant(register, 0) for register in register_types(ty)]))


def _undefined(b: Rewriter, op: Op) -> Value | None:
    ty = op.result.type
    if is_register(ty):
        return None
    return assembled(b, ty, iter([b(markers.UNDEFINED, ty=each, **op.attrs) for each in register_types(ty)]))


def _unpacked(_: Rewriter, op: Op) -> Sequence[Value] | None:
    packed = op.operands[0].made_by(ops.PACK)
    return packed.operands if packed and packed.operands[0].type is op.results[0].type else None


def _repacked(_: Rewriter, op: Op) -> Value | None:
    unpacked = op.operands[0].made_by(ops.UNPACK)
    return unpacked.operands[0] if unpacked and tuple(unpacked.results) == op.operands else None


def _on_registers(b: Rewriter, op: Op) -> Sequence[Value] | None:
    if Const not in map(type, op.operands):
        return None
    operands = [in_register(b, value) for value in op.operands]
    return b.insert(Op(op.definition, operands, op.attrs, (), op.origin), (op.result.type,))


EXPANSIONS: Expansions = {
    **dict.fromkeys(intrinsics.PTX, _on_registers),
    vector.CONSTRUCT: lambda _, op: op.results,
    vector.EXTRACT: _extract,
    general.REINTERPRET_CAST: _reinterpret,
    general.SELECT: _select,
    general.POISON: _poison,
    markers.UNDEFINED: _undefined,
    ops.UNPACK: _unpacked,
    ops.PACK: _repacked,
}
