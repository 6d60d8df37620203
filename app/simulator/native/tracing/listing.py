"""The text of one LLVM function. All its parameters are 64-bit words, and so is its result."""

import hashlib
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

WORD = np.dtype(np.int64)
"""Addresses, counts and masks of lanes."""
BOOL = np.dtype(bool)

Shape = tuple[int, ...]
"""An empty one is that of a scalar. Any other is a vector in row-major order."""
Traced = Any
"""A `Value`, which passes for an array, so the type checker is told no more."""

_FLOATS = {2: "half", 4: "float", 8: "double"}
_MACHINE_VECTOR_BYTES = 32


class UntraceableError(Exception):
    """NumPy code that has no translation."""


@dataclass(frozen=True, slots=True)
class Routine:
    name: str
    """A digest of its text, so equal routines are compiled once, whichever kernel they come from."""
    text: str
    callees: tuple["Routine", ...]
    weight: int
    """About how many machine instructions it makes."""


@cache
def type_of(dtype: np.dtype, shape: Shape) -> str:
    if dtype.kind not in "biuf":
        raise UntraceableError(f"the type {dtype}")
    scalar = "i1" if dtype == BOOL else _FLOATS[dtype.itemsize] if dtype.kind == "f" else f"i{8 * dtype.itemsize}"
    return f"<{math.prod(shape)} x {scalar}>" if shape else scalar


class Listing:
    def __init__(self, parameters: int) -> None:
        self.parameters = parameters
        self.has_float_arithmetic = False
        self._entry: list[str] = []
        self._body: list[str] = []
        self._declarations: dict[str, None] = {}
        self._callees: dict[str, Routine] = {}
        self._names = 0
        self._weight = 0

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def add(self, line: str) -> None:
        self._body.append(line)

    def assign(self, expression: str, size: int = 0, in_entry: bool = False) -> str:
        """Gives the name of the result, which has `size` bytes. The entry block comes before every loop."""
        name = f"%{self.new_name()}"
        (self._entry if in_entry else self._body).append(f"{name} = {expression}")
        self._weight += 1 + size // _MACHINE_VECTOR_BYTES
        return name

    def pointer(self, address: str, offset: int = 0, in_entry: bool = False) -> str:
        pointer = self.assign(f"inttoptr i64 {address} to ptr", in_entry=in_entry)
        return self.assign(f"getelementptr i8, ptr {pointer}, i64 {offset}", in_entry=in_entry) if offset else pointer

    def declare(self, signature: str) -> None:
        self._declarations[f"declare {signature}"] = None

    def note_callee(self, routine: Routine) -> None:
        self._callees[routine.name] = routine

    def operand(self, bits: int) -> str | None:
        """The name of a word that will hold a constant, if this routine is to serve for any value of it."""
        return None

    def assume_none(self, flags: Traced) -> None:
        """The code that follows is right only where none of them is set."""
        raise UntraceableError("a branch on traced values")

    def mix_lanes(self) -> None:
        """A value moves from one lane to another."""

    def finish(self) -> Routine:
        parameters = ", ".join(f"i64 %a{number}" for number in range(self.parameters))
        body = "\n".join(
            [f"({parameters}) nounwind {{", *self._entry, *self._body, "ret i64 0", "}", *self._declarations]
        )
        name = "ck_" + hashlib.blake2b(body.encode(), digest_size=20).hexdigest()
        return Routine(name, f"define i64 @{name}{body}", tuple(self._callees.values()), self._weight)
