"""Loads, stores and variables, with what the line table keeps about them."""

from collections.abc import Sequence

from ir.core import Const, Op
from ir.cuda.abi import local_symbol
from ir.cuda.machine import ops
from ir.cuda.machine.registers import size_in_memory
from ir.cuda.ptx.table import Caught, LocalArray, Overrun
from ir.cuda.ptx.writer import LONGS, PINNED, PREDICATES, WORDS, Print, PtxWriter
from ir.declare import OpDef
from ir.dialects.memory import DECLARE_VARIABLE
from ir.numbers import to_bits
from ir.passes import markers, pinned
from ir.passes.places import initial_items
from ir.types import HALVES, U32, Kind, Scalar, Type, item_of, member_of

SHARED_SYMBOL = "ck_shared"


def _element(ty: Type) -> str:
    """A narrow integer is extended as it is loaded."""
    if not isinstance(ty, Scalar) or ty in HALVES:
        return f"b{8 * ty.size}"
    return f"{'f' if ty.kind is Kind.FLOAT else 's' if ty.kind is Kind.SIGNED else 'u'}{ty.bits}"


def _parts(w: PtxWriter, op: Op, ty: Type, count: int) -> tuple[str, str, str]:
    """The access's modifiers, and the formats of its address and its registers."""
    offset = op.attrs["offset"]
    address = f"[%s+{offset}]" if offset else "[%s]"
    if op.attrs["origins"]:
        w.notes.elements[len(w.lines)] = op.attrs["origins"]
    if count == 1:
        return f"{op.attrs['space']}.{_element(ty)}", address, "%s"
    return f"{op.attrs['space']}.v{count}.{_element(ty)}", address, f"{{{', '.join(['%s'] * count)}}}"


def _load(w: PtxWriter, op: Op) -> None:
    base = w.operand(op.operands[0])
    modifiers, address, registers = _parts(w, op, op.results[0].type, len(op.results))
    w.line(f"\tld.{modifiers} {registers}, {address};", *map(w.define, op.results), base)


def _store(w: PtxWriter, op: Op) -> None:
    modifiers, address, registers = _parts(w, op, op.attrs["type"], len(op.operands) - 1)
    w.line(f"\tst.{modifiers} {address}, {registers};", *map(w.operand, op.operands))


def _variable(w: PtxWriter, op: Op) -> None:
    number, alignment = op.attrs["declaration"], op.attrs["alignment"]
    declaration = w.layout.variables[number].declaration
    ty, space = declaration.attrs["value_ty"], declaration.attrs["addr_space"]
    if space == "Shared":
        # A symbol for each array would cost instructions, since the assembler does not know that they are one.
        symbol = SHARED_SYMBOL
        w.before_entry[symbol] = f".extern .shared .align {alignment} .b8 {symbol}[];"
    elif space == "Local":
        symbol = local_symbol(number)
        _note_local_array(w, number)
        w.locals[symbol] = f".local .align {alignment} .b8 {symbol}[{size_in_memory(ty) or 1}];"
    else:
        symbol = f"ck_constant_{number}"
        items = initial_items(declaration.attrs) or []
        declare_bytes(w, symbol, alignment, b"".join(_bytes(item.value, item.type) for item in items))
    w.notes.arrays[len(w.lines)] = number
    w.line(f"\tmov.{op.result.type} %s, {symbol};", w.define(op.result))


def declare_bytes(w: PtxWriter, symbol: str, alignment: int, contents: bytes) -> None:
    numbers = ", ".join(map(str, contents or b"\0"))
    w.before_entry[symbol] = f".global .align {alignment} .b8 {symbol}[{len(contents) or 1}] = {{{numbers}}};"


def _bytes(value: float | complex | Sequence[float | complex], ty: Type) -> bytes:
    if isinstance(value, complex):
        value = value.real, value.imag
    if isinstance(value, Sequence):
        return b"".join(_bytes(member, member_of(ty)) for member in value)
    assert isinstance(ty, Scalar)
    return to_bits(value, ty).to_bytes(ty.size, "little")


def _tensor_map(w: PtxWriter, op: Op) -> None:
    address = w.fresh(LONGS)
    w.move(address, w.source(op.operands[0]))
    w.line("\tcvta.param.u64 %s, %s;", w.define(op.result), address)


def _note_local_array(w: PtxWriter, declaration: int) -> None:
    """A variable that a pass made has its origin's number, and is named as a whole."""
    op = w.kernel.sources[declaration][0]
    is_declared = op.definition is DECLARE_VARIABLE
    item_bytes = size_in_memory(item_of(op.attrs["value_ty"])) if is_declared else 1
    w.notes.local_arrays[declaration] = LocalArray((is_declared and op.result.name) or "local", item_bytes or 1)


def _undefined(w: PtxWriter, op: Op) -> None:
    _note_local_array(w, op.attrs["array"])
    w.notes.undefined[len(w.lines)] = op.attrs["array"]
    w.move(w.define(op.result), w.source(Const(U32, 0)))


def _overrun(w: PtxWriter, op: Op) -> None:
    """Nothing uses the move's result, so the assembler drops it."""
    (index,), variable = op.operands, w.kernel.sources[op.attrs["array"]][0].result
    source, ty = w.source(index), w.mnemonic("{type}", index.type)
    w.notes.overruns[len(w.lines)] = Overrun(variable.name or "", op.attrs["items"], op.attrs["action"])
    w.line(f"\tmov.{ty} %s, %s; // The index of a {op.attrs['action']}", w.fresh(source.family), source)


def _declared(w: PtxWriter, op: Op) -> None:
    w.notes.declared[len(w.lines)] = op.attrs["array"]
    w.line("\tmov.u32 %s, %s; // The array starts undefined", w.fresh(WORDS), w.source(op.operands[0]))


def _caught(w: PtxWriter, op: Op) -> None:
    w.notes.caught[len(w.lines)] = Caught(op.attrs["name"], op.attrs["action"])
    form = f"\tsetp.lt.s64 %s, %s, %s; // The guard drops this {op.attrs['action']}"
    w.line(form, w.fresh(PREDICATES), *map(w.source, op.operands))


def _pinned_register(w: PtxWriter, op: Op) -> None:
    w.registers[op.result] = w.fresh(PINNED)


TABLE: dict[OpDef, Print] = {
    ops.LOAD: _load,
    ops.FIXED_LOAD: _load,
    ops.STORE: _store,
    ops.VARIABLE: _variable,
    ops.TENSOR_MAP: _tensor_map,
    pinned.REGISTER: _pinned_register,
    pinned.READ: lambda w, op: w.move(w.define(op.result), w.source(op.operands[0])),
    pinned.WRITE: lambda w, op: w.move(*map(w.source, op.operands)),
    markers.UNDEFINED: _undefined,
    markers.OVERRUN: _overrun,
    markers.DECLARED: _declared,
    markers.CAUGHT: _caught,
}
