"""Variables, pointers, composites, and what the launch passes in."""

from ir.core import Op, Value
from ir.cuda import ops
from ir.cuda.abi import shared_symbol
from ir.cuda.emit.c_types import word_of
from ir.cuda.emit.instructions import hold_in_place, wrapped
from ir.cuda.emit.writer import Emit, Writer
from ir.declare import OpDef
from ir.dialects import general, launch, memory, vector
from ir.numbers import to_bits
from ir.passes import markers, pinned
from ir.types import BOOL, HALVES, U16, U32, Array, Scalar, Type, Vector, item_of, unsigned

_REGISTERS = {"UnitPos": "threadIdx", "CubePos": "blockIdx", "CubeCount": "gridDim"}


def _variable(w: Writer, op: Op) -> None:
    ty, space, placement = op.attrs["value_ty"], op.attrs["addr_space"], w.layout.variables[op.origin]
    if space == "Shared":
        start = f"{shared_symbol(op.origin)} + {placement.offset}"
        w.line(f"{w.declare(op.result, const=True)} = reinterpret_cast<{w.types.name(op.result.type)}>({start});")
        return
    name, item = w.name(op.result), w.types.name(item_of(ty))
    aligned = f"alignas({placement.alignment}) " if placement.alignment > ty.alignment else ""
    declaration = f"{aligned}{'static const ' * (space == 'Constant')}{item} {name}"
    values = _initial_items(w, op)
    if not isinstance(ty, Array):
        w.line(f"{declaration} = {values[0] if values else '{}'};")
        w.alias(op, f"&{name}")
    elif values is None:
        w.line(f"{declaration}[{ty.length or 1}];")
    elif len(values) == 1 and space == "Local":
        w.line(f"{declaration}[{ty.length or 1}];")
        w.line(f"for ({item}& ck_item : {name}) ck_item = {values[0]};")
    else:
        items = values * (ty.length or 1) if len(values) == 1 else values
        w.line(f"{declaration}[{ty.length or 1}] = {{{', '.join(items)}}};")


def _initial_items(w: Writer, op: Op) -> list[str] | None:
    """One for each item, or one for all of them, or none if all bits are zero."""
    ty, initializer = op.attrs["value_ty"], op.attrs["initializer"]
    if initializer is None:
        return None
    item, value = item_of(ty), initializer.value
    if isinstance(initializer.type, Array):
        return [w.types.literal(entry, item) for entry in value]
    if isinstance(value, int | float) and to_bits(value, initializer.type) == 0:
        return []
    return [
        w.types.literal((value,) * item.lanes if isinstance(item, Vector) and initializer.type != item else value, item)
    ]


def _index(w: Writer, op: Op) -> None:
    base, index = op.operands
    if isinstance(base.pointer.pointee, Array):
        w.alias(op, f"&{w(base)}[{w(index)}]")
    else:
        w.alias(op, f"&reinterpret_cast<{w.types.name(op.result.type)}>({w(base)})[{w(index)}]")


def _place(w: Writer, pointer: Value, qualifier: str = "") -> str:
    """A pointer to an array is one to its first item, so the whole array takes a cast."""
    pointee = pointer.pointer.pointee
    if isinstance(pointee, Array):
        return f"*reinterpret_cast<{qualifier}{w.types.name(pointee)}*>({w(pointer)})"
    return w.target_of(pointer)


def _store(w: Writer, op: Op) -> str:
    pointer, value = op.operands
    text = w(value)
    if value.type.size == 1 and value.type is not BOOL and isinstance(value.type, Scalar):
        # Told to store the low byte of a register that a half was put in, the assembler converts its value.
        text = wrapped(w, "mov.b16 $0, $1;", [w.converted(value, U16)], U16)
    return f"{_place(w, pointer)} = {text}"


def _overrun(w: Writer, op: Op) -> None:
    w.line(f"// Out of range: a {op.attrs['action']} at index {w(op.operands[0])}")


def _read_pinned(w: Writer, op: Op) -> str:
    hold_in_place(w, op.operands[0])
    return w(op.operands[0])


def _write_pinned(w: Writer, op: Op) -> None:
    register, value = op.operands
    w.line(f"{w(register)} = {w(value)};")
    hold_in_place(w, register)


def _packing(ty: Type) -> Scalar | None:
    return word_of(ty) if isinstance(ty, Vector) else None


def _member(w: Writer, whole: Value, index: int) -> str:
    if (word := _packing(whole.type)) is None:
        return f"{w(whole)}.{'item' if isinstance(whole.type, Array) else 'lane'}[{index}]"
    position, lane = divmod(index, word.size // whole.scalar.size)
    shift = f" >> {lane * whole.scalar.bits}" if lane else ""
    return f"{w.types.name(whole.scalar)}({w(whole)}.word[{position}]{shift})"


def _construct(w: Writer, ty: Type, members: list[Value]) -> str:
    if (word := _packing(ty)) is None:
        return w.types.aggregate(ty, [w(value) for value in members])
    each = word.size // members[0].type.size
    return w.types.aggregate(
        ty, [_pack(w, word, members[start : start + each]) for start in range(0, len(members), each)]
    )


def _pack(w: Writer, word: Scalar, lanes: list[Value]) -> str:
    scalar = lanes[0].scalar
    if scalar in HALVES:
        # From this form the assembler can put both halves in place as it computes them.
        return wrapped(w, "mov.b32 $0, {$1, $2};", lanes, U32)
    shifted = (f"u32({unsigned(scalar.bits)}({w(lane)})) << {index * scalar.bits}" for index, lane in enumerate(lanes))
    return f"{word}({' | '.join(shifted)})"


def _builtin(w: Writer, op: Op) -> str | None:
    family, axis = op.attrs["builtin"][:-1], op.attrs["builtin"][-1]
    register = f"{_REGISTERS[family]}.{axis.lower()}"
    if family == "UnitPos" and w.options.optimize:
        # The launch bounds tell NVRTC only the product of the cube's sizes.
        w.line(f"__builtin_assume({register} < {w.kernel.cube_dim[launch.AXES.index(axis)]}u);")
    if op.result.name:
        return register
    w.alias(op, register)
    return None


def _static(what: str) -> Emit:
    return lambda w, op: w.alias(op, w.metadata[what, op.attrs["buffer_idx"]])


def _dynamic(what: str) -> Emit:
    return lambda w, op: f"metadata[{w.metadata[what, op.attrs['buffer_idx']]} + {w(op.operands[0])}]"


TABLE: dict[OpDef, Emit] = {
    memory.DECLARE_VARIABLE: _variable,
    memory.INDEX: _index,
    memory.LOAD: lambda w, op: _place(w, op.operands[0], "const "),
    memory.STORE: _store,
    memory.IS_NULL: "{0} == nullptr",
    memory.FREE: lambda _, __: None,
    general.POISON: "{{}}",
    markers.UNDEFINED: "{{}}",
    markers.OVERRUN: _overrun,
    markers.CAUGHT: lambda w, op: w.line(f"// The guard drops this {op.attrs['action']}"),
    ops.GENERIC_ADDRESS: "reinterpret_cast<u64>({0})",
    pinned.REGISTER: lambda w, op: w.line(f"{w.declare(op.result)} = 0;"),
    pinned.READ: _read_pinned,
    pinned.WRITE: _write_pinned,
    ops.SHARED_ADDRESS: "u32(__cvta_generic_to_shared({0}))",
    ops.ADDRESS_BITS: "u32(reinterpret_cast<u64>({0}))",
    vector.EXTRACT: lambda w, op: w.alias(op, _member(w, op.operands[0], op.attrs["index"])),
    vector.CONSTRUCT: lambda w, op: _construct(w, op.result.type, list(op.operands)),
    launch.READ_BUILTIN: _builtin,
    launch.BUFFER_LEN: _static("buffer_len"),
    launch.LEN: _static("len"),
    launch.RANK: _static("rank"),
    launch.TENSOR_MAP_DATA: _static("data"),
    launch.SHAPE: _dynamic("shape"),
    launch.STRIDE: _dynamic("strides"),
}
