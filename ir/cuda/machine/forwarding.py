"""A load gives what its unit last stored or loaded there, if nothing since could have changed it.

Another unit may rightly write there only after this one has signalled. So any op that could be a signal, or that
works with other units at all, ends all that is known. Every store stays. A write that races with a load which is gone
races with the access before it too, so a checker still finds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ir.builder import Operands
from ir.core import Attributes, Op, Value
from ir.cuda.machine import ops
from ir.cuda.machine.addresses import WIDEST_ACCESS, as_before_storing, memory_of
from ir.cuda.machine.registers import Address, assembled, piece, register_types
from ir.dialects import memory
from ir.dialects.classes import is_data
from ir.passes import markers, pinned
from ir.passes.base import Keep, Loop, Pass, Repeat, Scope
from ir.passes.rewriter import Rewriter
from ir.types import BOOL, Type, scalar_of

_TOUCH_NO_MEMORY = frozenset(
    {markers.OVERRUN, markers.CAUGHT, markers.BRANCHED, pinned.REGISTER, pinned.READ, pinned.WRITE}
)


class _Held(NamedTuple):
    register: Value
    size: int
    """How many of its low bytes are in memory."""
    region: list[Op]
    """Of the access. The register is in scope until that has its terminator."""


class Forward(Pass):
    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        aliasing = b.input.aliasing
        may_load_again = b.input.layout.variables or not aliasing.read.isdisjoint(aliasing.written)
        self.is_idle = not (b.options.optimize and may_load_again)
        self.shortcuts = {memory.LOAD: self._load}
        self._contents: dict[ops.Memory, dict[Value, dict[int, _Held]]] = {}
        """By base and offset."""

    def _load(self, operands: Operands, _: Attributes) -> Sequence[Value] | None:
        (pointer,) = operands
        if not isinstance(pointer, Address) or not is_data(ty := pointer.pointer.pointee):
            return None
        by_base = self._contents.get(memory_of(self.b, pointer))
        if not by_base or not (by_offset := by_base.get(pointer.base)):
            return None
        types, registers = register_types(ty), []
        for number, wanted in enumerate(types):
            held = by_offset.get(pointer.offset + number * wanted.size)
            if held is None or held.size != wanted.size or held.region[-1].definition.terminator or wanted is BOOL:
                return None
            registers.append(held.register)
        return (assembled(self.b, ty, (piece(self.b, register, scalar_of(types[0]), 0) for register in registers)),)

    def keep(self, proceed: Keep, op: Op) -> Scope:
        definition = op.definition
        if definition is ops.STORE:
            self._overwrite(op)
        elif definition is ops.LOAD:
            self._hold(op, op.results, op.results[0].type)
        elif not (definition.pure or definition.terminator or op.regions or _is_harmless(op)):
            self._contents.clear()
        return proceed(op)

    def _overwrite(self, store: Op) -> None:
        base, *registers = store.operands
        written, element, start = ops.Memory.of(store), store.attrs["type"], store.attrs["offset"]
        by_offset = self._contents.get(written, {}).get(base, {})
        self._contents = {other: held for other, held in self._contents.items() if not other.may_meet(written)}
        for offset in by_offset.keys() & range(start - WIDEST_ACCESS, start + element.size * len(registers)):
            if offset + by_offset[offset].size > start:
                del by_offset[offset]
        self._contents[written] = {base: by_offset}
        self._hold(store, [as_before_storing(register, element) for register in registers], element)

    def _hold(self, access: Op, registers: Sequence[Value], element: Type) -> None:
        by_offset = self._contents.setdefault(ops.Memory.of(access), {}).setdefault(access.operands[0], {})
        for number, register in enumerate(registers):
            by_offset[access.attrs["offset"] + number * element.size] = _Held(register, element.size, self.b.ops)

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        self._contents.clear()  # The body may run after its own writes.
        return proceed(loop)


def _is_harmless(op: Op) -> bool:
    return op.definition in _TOUCH_NO_MEMORY or op.effects.mergeable
