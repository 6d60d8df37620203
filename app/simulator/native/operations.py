"""An operation does one step for each plane of a slice, with the plane's lanes as a vector.

Its routine has neither the registers' places nor the immediates in it. Those are its operands, so one compiled routine
serves every instruction of that form, in every kernel.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from app.simulator.machine.threads import WARP
from app.simulator.native.accesses import Access
from app.simulator.native.state import ALL_LANES, OPERATION_HEADER_BYTES, Machine, Status
from app.simulator.native.tracing.functions import Function, any_of, to_flags, to_mask
from app.simulator.native.tracing.listing import BOOL, WORD, Routine, Traced, UntraceableError
from app.simulator.native.tracing.values import Value, lift


class Read(NamedTuple):
    register: int


class Written(NamedTuple):
    register: int


class Spare(NamedTuple):
    """All lanes, if no absent thread needs what these registers hold. Otherwise none."""

    registers: tuple[int, ...]


Operand = int | Read | Written | Spare


class Operation(NamedTuple):
    routine: Routine
    operands: tuple[Operand, ...]
    accesses: frozenset[Access] = frozenset()
    needs_planes: bool = False
    """Its lanes must be those of a real plane. Otherwise any 32 threads may make a vector."""


class Operands(Function):
    """A routine that takes the machine and the address of its operation."""

    def __init__(self) -> None:
        super().__init__(2)
        self.machine = Machine(self.arguments[0])
        self.accesses: set[Access] = set()
        self.needs_planes = False
        self._operands: list[Operand] = []

    def given(self, operand: Operand) -> Traced:
        offset = OPERATION_HEADER_BYTES + len(self._operands) * WORD.itemsize
        self._operands.append(operand)
        pointer = self.pointer(self.arguments[1].text, offset, in_entry=True)
        return Value(self, self.assign(f"load i64, ptr {pointer}", in_entry=True), WORD)

    def operation(self) -> Operation:
        return Operation(self.finish(), tuple(self._operands), frozenset(self.accesses), self.needs_planes)


class ForEachPlane(Operands):
    """What is added to it runs for each plane that has threads at the block."""

    def __init__(self) -> None:
        super().__init__()
        self._loop = ExitStack()
        self.plane = self._loop.enter_context(self.machine.each_plane())
        self.present = self.plane.present
        self._loop.enter_context(self.when(self.present != 0))
        self.is_whole = False
        """The code so far has made sure that all 32 lanes are present."""

    def operation(self) -> Operation:
        self._loop.close()
        return super().operation()

    def operand(self, bits: int) -> str:
        return str(self.given(bits).text)

    def by_lane(self, values: Any) -> Traced:
        """Even if they are all one constant."""
        return lift(self, values, values.dtype, (WARP, *values.shape[1:]))

    def give_up_if(self, flags: Any, status: Status) -> None:
        """What is in absent lanes does not count."""
        if not isinstance(flags, Value):
            if np.any(flags):
                self.leave(status)
        elif flags.shape[:1] == (WARP,):
            for column in flags.reshape(WARP, -1).T:
                self.leave_if(to_mask(column) & self.present != 0, status)
        else:
            self.leave_if(any_of(flags), status)

    def assume_none(self, flags: Traced) -> None:
        self.give_up_if(flags, Status.OFF_THE_TRACE)

    def mix_lanes(self) -> None:
        if not self.is_whole:
            self.leave_if(self.present != ALL_LANES, Status.DIVERGENT)
        self.is_whole = self.needs_planes = True

    def require_no_open_nan(self, values: Any) -> None:
        """An f64 NaN keeps an operand's payload, and LLVM may pick another operand than NumPy does."""
        if self.has_float_arithmetic and isinstance(values, Value) and values.dtype == np.float64:
            self.assume_none(np.isnan(values))

    def read(self, register: int, dtype: np.dtype) -> Traced:
        """A predicate is kept as a mask."""
        address = self.plane.address + self.given(Read(register))
        return to_flags(self.load(address), WARP) if dtype == BOOL else self.load(address, dtype, (WARP,))

    def write(self, results: Mapping[int, Traced]) -> None:
        """After all reads, since a result may take the place of an operand."""
        if not results:
            return
        lanes = self.present | self.given(Spare(tuple(results)))
        for register, values in results.items():
            if values.shape != (WARP,):
                raise UntraceableError("a result that is not one value for each lane")
            address = self.plane.address + self.given(Written(register))
            if values.dtype == BOOL:
                self.store(address, (to_mask(values) & lanes) | (self.load(address) & ~lanes))
                continue
            with self.when(lanes == ALL_LANES):
                self.store(address, values)
            with self.when(lanes != ALL_LANES):
                # If LLVM saw that these are the old values, it would make a masked store, which is slow on some CPUs.
                old = values.derive(f"load volatile {values.type}, ptr {self.pointer(address.text)}, align 1")
                self.store(address, np.where(to_flags(lanes, WARP), values, old))
