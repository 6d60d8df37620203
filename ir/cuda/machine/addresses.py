"""Variables, indices, loads and stores, on addresses that are integers."""

from collections.abc import Sequence
from functools import partial

from ir.analyses.known_bits import lowest_bit
from ir.analyses.ranges import parts
from ir.core import Const, Op, Value, constant
from ir.cuda import ops as cuda
from ir.cuda.machine import ops
from ir.cuda.machine.algebra import plus, times
from ir.cuda.machine.registers import (
    Address,
    address_type,
    assembled,
    in_register,
    low_bits_of,
    null,
    register_types,
    registers_of,
    size_in_memory,
)
from ir.declare import PURE
from ir.dialects import cmp, general, math, memory, vector
from ir.numbers import wrap
from ir.passes import markers
from ir.passes.base import Expansions
from ir.passes.places import initial_items, zero
from ir.passes.rewriter import Rewriter
from ir.types import BOOL, F16, HALVES, I32, I64, U8, U32, U64, Array, Barrier, Kind, Type, Vector, with_scalar

WIDEST_ACCESS = 16
_MOST_ELEMENTS = 4
_MOST_STORES_UNROLLED = 64
_SPACES = {"Global": "global", "Constant": "global", "Shared": "shared", "Local": "local"}


def _address(value: Value) -> Address:
    assert isinstance(value, Address)
    return value


def _opaque(b: Rewriter, ptx: str, ty: Type, value: Value) -> Value:
    """An instruction that no pass sees through. Unlike in the legal form, a narrow integer is its whole register."""
    return b(cuda.INSTRUCTION, value, ty=ty, ptx=ptx, effects=PURE)


def _variable(b: Rewriter, op: Op) -> Value:
    pointer, placement = op.result.pointer, b.input.layout.variables[op.origin]
    is_shared = pointer.space == "Shared"
    widest = min(lowest_bit(size_in_memory(pointer.pointee)), WIDEST_ACCESS)
    alignment = b.input.layout.shared_alignment if is_shared else max(placement.alignment, widest)
    base = b(ops.VARIABLE, ty=address_type(pointer), declaration=op.origin, alignment=alignment)
    variable = Address(pointer, base, placement.offset, op.origin)
    if pointer.space == "Local":
        items = initial_items(op.attrs)
        _initialise(b, variable, items)
        if items is None and isinstance(pointer.pointee, Array) and pointer.pointee.length:
            b.do(markers.DECLARED, base, array=op.origin)
    return variable


def _initialise(b: Rewriter, variable: Address, items: list[Const] | None) -> None:
    ty = variable.pointer.pointee
    if not isinstance(ty, Array):
        if not isinstance(ty, Barrier):
            b.do(memory.STORE, variable, items[0] if items else zero(b, ty))
    elif items and len(items) > _MOST_STORES_UNROLLED and len(set(items)) == 1:
        bounds = [constant(U32, bound) for bound in (0, len(items), 1)]
        b.loop(lambda index: b.do(memory.STORE, b(memory.INDEX, variable, index), items[0]), bounds=bounds)
    else:
        for index, item in enumerate(items or ()):
            b.do(memory.STORE, b(memory.INDEX, variable, constant(U32, index)), item)


def _without_far_constant(b: Rewriter, index: Value, size: int) -> Value:
    """Scaled and folded into an offset, such a constant would wrap, and hide from a checker what the index was."""
    number = index.value if isinstance(index, Const) else parts(index, math.I_ADD, 0)[1]
    signed, bits = (I64, 64) if index.scalar.bits == 64 else (I32, 32)
    if abs(wrap(number, signed) * size) <= I32.highest // 2:
        return index
    return _opaque(b, f"mov.b{bits} $0, $1;", index.type, index)


def _index(b: Rewriter, op: Op) -> Value:
    whole, index = _address(op.operands[0]), op.operands[1]
    ty = op.results[0].pointer
    size, base, offset = ty.pointee.size, whole.base, whole.offset
    if base.type is U32 or index.scalar.bits == 64:
        index = _without_far_constant(b, index, size)
    if isinstance(index, Const):
        offset += index.value * size
    elif base.type is U32:
        base, distance = parts(b(math.I_ADD, times(b, b.cast(index, U32), size), base), math.I_ADD, 0)
        offset += distance
    elif index.scalar.bits == 64:
        base, distance = parts(b(math.I_ADD, times(b, b.cast(index, U64), size), base), math.I_ADD, 0)
        offset += distance
    else:
        # An index that wraps must do so before it is widened.
        index, distance = b.ranges.sum_without_wrap(b.cast(index, I32 if index.scalar.kind is Kind.SIGNED else U32))
        base = b(ops.SCALE_ADD, index, constant(index.type, size), base)
        offset += distance * size
    offset = wrap(offset, I32 if base.type is U32 else I64)
    if not I32.lowest // 2 < offset < I32.highest // 2:
        base, offset = plus(b, base, offset), 0
    return Address(ty, base, offset, whole.variable)


def memory_of(b: Rewriter, address: Address) -> ops.Memory:
    pointer = address.pointer
    if pointer.space == "Global":
        return ops.Memory("global", None if b.options.overlapping_buffers else pointer.binding)
    return ops.Memory(_SPACES[pointer.space], address.variable)


def _items(b: Rewriter, pointer: Value, array: Array) -> list[Value]:
    return [b(memory.INDEX, pointer, constant(U32, index)) for index in range(array.length or 0)]


def _holds_bools(ty: Type) -> bool:
    return ty is BOOL or (isinstance(ty, Vector) and ty.scalar is BOOL)


def _per_access(register: Type) -> int:
    return min(_MOST_ELEMENTS, WIDEST_ACCESS // register.size)


def _load(b: Rewriter, op: Op) -> Value:
    pointer, ty = _address(op.operands[0]), op.results[0].type
    if isinstance(ty, Array):
        return b(vector.CONSTRUCT, *map(partial(b, memory.LOAD), _items(b, pointer, ty)), ty=ty)
    if _holds_bools(ty):
        return b.cast(b(memory.LOAD, b.view(pointer, with_scalar(ty, U8))), BOOL)
    kind = pointer.pointer
    is_fixed = kind.space == "Constant" or kind.binding in b.input.aliasing.unchanging
    definition = ops.FIXED_LOAD if is_fixed else ops.LOAD
    space, array = ("global.nc", None) if is_fixed else memory_of(b, pointer)
    types, registers = register_types(ty), list[Value]()
    each, base = _per_access(types[0]), in_register(b, pointer.base)
    for start in range(0, len(types), each):
        attrs = {"space": space, "array": array, "offset": pointer.offset + start * types[0].size, "origins": ()}
        if is_fixed:
            registers += b.emit(definition, (base,), attrs, types[start : start + each])
        else:  # The op that it stands for has been through the table of values.
            registers += b.insert(Op(definition, (base,), attrs, (), b.origin), types[start : start + each])
    return assembled(b, ty, iter(registers))


def _store(b: Rewriter, op: Op) -> Sequence[Value]:
    pointer, value = _address(op.operands[0]), op.operands[1]
    if isinstance(value.type, Array):
        for item, member in zip(_items(b, pointer, value.type), b.members(value), strict=True):
            b.do(memory.STORE, item, member)
    elif _holds_bools(value.type):
        b.do(memory.STORE, b.view(pointer, with_scalar(value.type, U8)), b.cast(value, U8))
    else:
        element = register_types(value.type)[0]
        registers = [_for_storing(b, register) for register in registers_of(b, value)]
        each, base = _per_access(element), in_register(b, pointer.base)
        space, array = memory_of(b, pointer)
        for start in range(0, len(registers), each):
            offset = pointer.offset + start * element.size
            attrs = {"space": space, "array": array, "offset": offset, "origins": (), "type": element}
            b.insert(Op(ops.STORE, (base, *registers[start : start + each]), attrs, (), b.origin), ())
    return ()


def _for_storing(b: Rewriter, value: Value) -> Value:
    """Told to store part of a register that a float was put in, the assembler converts the float's value.

    So the low bits go through a conversion between integers, which costs no machine instruction. Those of every
    narrow integer do, since stores can merge only if their registers have one size.
    """
    if value.type.size >= U32.size or value.type in HALVES or type(value) is Const:
        return value
    return _opaque(b, "cvt.u16.u32 $0, $1;", F16, low_bits_of(b, value))


def as_before_storing(register: Value, element: Type) -> Value:
    """The register whose low bits a store's operand was made from."""
    return register.op.operands[0] if register.op and register.type is not element else register


def _generic(b: Rewriter, op: Op) -> Value:
    pointer = op.operands[0].pointer
    (address,) = registers_of(b, op.operands[0])
    if address.type is U64:
        return address
    return cuda.compute(b, f"cvta.{_SPACES[pointer.space]}.u64 $0, $1;", U64, b.cast(address, U64))


def _overrun(b: Rewriter, op: Op) -> Sequence[Value] | None:
    index = op.operands[0]
    return () if b.ranges.is_natural(index) and b.ranges.highest(index) < op.attrs["items"] else None


def _instruction(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """An address keeps its constant part, and any other constant needs a register."""
    if not any(isinstance(value, Address | Const) for value in op.operands):
        return None
    offsets = tuple([value.offset if isinstance(value, Address) else 0 for value in op.operands])
    operands = [in_register(b, value.base if isinstance(value, Address) else value) for value in op.operands]
    placed = Op(op.definition, operands, {**op.attrs, "offsets": offsets if any(offsets) else ()}, (), op.origin)
    return b.insert(placed, [result.type for result in op.results])


EXPANSIONS: Expansions = {
    memory.DECLARE_VARIABLE: _variable,
    memory.INDEX: _index,
    memory.LOAD: _load,
    memory.STORE: _store,
    memory.IS_NULL: lambda b, op: b(cmp.I_EQUAL, *registers_of(b, op.operands[0]), null(op.operands[0].pointer)),
    memory.FREE: lambda _, __: (),
    general.COMMENT: lambda _, __: (),
    cuda.ADDRESS_BITS: lambda b, op: b.cast(registers_of(b, op.operands[0])[0], U32),
    cuda.SHARED_ADDRESS: lambda b, op: registers_of(b, op.operands[0]),
    cuda.GENERIC_ADDRESS: _generic,
    cuda.INSTRUCTION: _instruction,
    markers.OVERRUN: _overrun,
}
