"""The machine form, which the PTX is printed from: legal ops and machine ops, on values that are one register each."""

from collections.abc import Callable, Iterator

from ir.core import Const, Kernel, Op
from ir.cuda import intrinsics
from ir.cuda import ops as cuda
from ir.cuda.legalise.legal import LEGAL
from ir.cuda.machine import addresses, ops
from ir.cuda.machine.registers import is_register
from ir.declare import OpDef
from ir.dialects import OPS, cmp, general, launch, math, text
from ir.passes import markers
from ir.types import BOOL, I32, U32, U64
from ir.verifier import assert_sound, fault_in

_BASES = {"global": U64, "global.nc": U64, "param": U64, "shared": U32, "local": U32}
_READ_ONLY = ("global.nc", "param")
_LOWERED = (launch.BUFFER_LEN, launch.LEN, launch.RANK, launch.SHAPE, launch.STRIDE, general.COMMENT)
"""The legal ops that must be gone, besides those on pointers and composites."""


def assert_machine_form(kernel: Kernel) -> None:
    """Raise if a pass has left what the printer would print wrongly, or the assembler refuse."""
    every_op = list(kernel.body.walk())
    assert_sound(kernel, [value for op in every_op for value in op.operands if isinstance(value, ops.Symbol)])
    for op in every_op:
        for complaint in _complaints(op):
            raise fault_in(op, kernel, complaint)


def _complaints(op: Op) -> Iterator[str]:
    definition = op.definition
    if not all(is_register(value.type) for value in (*op.results, *op.operands)):
        yield "It has a value that is not one register."
    elif definition in (ops.LOAD, ops.FIXED_LOAD, ops.STORE):
        yield from _of_access(op)
    elif (definition is cuda.INSTRUCTION or definition in intrinsics.PTX) and Const in map(type, op.operands):
        yield "Its constants must be in registers."
    elif definition not in _ALLOWED:
        yield "The machine form has no such op."
    elif not _ALLOWED[definition](op):
        yield "No instruction takes these operands."


def _of_access(op: Op) -> Iterator[str]:
    base, *stored = op.operands
    space, registers = op.attrs["space"], op.results or stored
    if base.type is not _BASES.get(space) or isinstance(base, Const):
        yield "Its base is no register of its space's width."
    if isinstance(base, ops.Symbol) != (space == "param"):
        yield "A parameter is read by its symbol, and nothing else is."
    if (op.definition is ops.FIXED_LOAD) != (space in _READ_ONLY):
        yield "Memory that cannot change is reached by fixed loads, and no other memory is."
    if len(registers) not in (1, 2, 4) or any(value.type is BOOL for value in registers):
        yield "It must move one, two or four registers, and no predicate."
        return
    element = op.attrs.get("type") or registers[0].type
    if any(value.type.size < element.size for value in stored):
        yield "It stores more than a register holds."
    elif any(value.type.size != element.size for value in registers if element.size >= U32.size or op.results):
        yield "Its registers differ in size from its elements."
    if element.size * len(registers) > addresses.WIDEST_ACCESS:
        yield "It is wider than any access."
    if not I32.lowest <= op.attrs["offset"] <= I32.highest:
        yield "Its offset does not fit an instruction."
    if len(op.attrs["origins"]) not in (0, len(registers)):
        yield "It does not name the op of each element."


def _has_its_registers(op: Op) -> bool:
    count = len(op.results) + len(op.operands)
    return all(int(number) < count for number in text.PLACEHOLDER.findall(op.attrs["ptx"]))


def _is_fused_test(op: Op) -> bool:
    test = OPS.get(op.attrs["test"])
    return test in cmp.COMPARISONS and LEGAL[test](op)


_ALLOWED: dict[OpDef, Callable[[Op], bool]] = {
    **{definition: rule for definition, rule in LEGAL.items() if definition not in _LOWERED},
    **dict.fromkeys((ops.VARIABLE, markers.DECLARED, markers.BRANCHED), lambda _: True),
    cuda.INSTRUCTION: _has_its_registers,
    general.SELECT: lambda op: op.result.type is not BOOL,
    general.REINTERPRET_CAST: lambda op: op.result.type.size == op.operands[0].type.size,
    ops.TENSOR_MAP: lambda op: isinstance(op.operands[0], ops.Symbol),
    ops.CONSTANT: lambda op: isinstance(op.operands[0], Const),
    ops.PACK: lambda op: op.result.type.size == 2 * op.operands[0].type.size,
    ops.UNPACK: lambda op: [2 * half.type.size for half in op.results] == [op.operands[0].type.size] * 2,
    ops.CIRCULAR: lambda op: len(op.results) == len(op.attrs["wanted"]),
    ops.MULTIPLY_ADD: LEGAL[math.I_MUL],
    ops.SCALE_ADD: lambda op: op.operands[0].type in (I32, U32),
    ops.TEST_AND: _is_fused_test,
}
