"""Which op made a finding's read or write, in a kernel that NVRTC compiled.

NVRTC's line table gives a load or store that it has moved or merged the line of whatever came before it.
"""

from app.runtime.results import Access
from ir.core import Kernel, Op, Value
from ir.dialects import text
from ir.types import Pointer


def blame(kernel: Kernel, of_line: int | None, access: Access, array: str | None) -> int | None:
    """The number of the op of the access's line if it can have made it, or else of the nearest one that can."""
    ops = [op for op, _ in kernel.sources]
    near = of_line or 0
    if access.action not in ("read", "write") or ops[near].definition is text.ASM:
        return of_line
    declared = [binding.value for binding in kernel.bindings] + [op.result for op in ops if op.effects.allocates]
    arrays = [value for value in declared if value.name == array and isinstance(value.type, Pointer)]
    suspects = [number for number, op in enumerate(ops) if _may_access(op, access.action, arrays)]
    if of_line in suspects:
        return of_line
    feeders = {operand.op for operand in ops[near].operands}
    return min(suspects, key=lambda number: (ops[number] not in feeders, abs(number - near)), default=of_line)


def _may_access(op: Op, action: str, arrays: list[Value]) -> bool:
    names = op.effects.reads if action == "read" else op.effects.writes
    return any(_may_point_into(pointer, array) for name in names for pointer in op.group(name) for array in arrays)


def _may_point_into(value: Value, array: Value) -> bool:
    if not isinstance(value.type, Pointer) or value.type.to(array.pointer.pointee) != array.type:
        return False
    while value.op and len(bases := [base for base in value.op.operands if isinstance(base.type, Pointer)]) == 1:
        value = bases[0]
    return value is array or not (value.op and value.op.effects.allocates)
