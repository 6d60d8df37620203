"""The undefined bits in registers. Each register that could have any gets two more: the bits, and their origin."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.simulator.checks.undefined.memory import Marks
from app.simulator.checks.undefined.origins import ORIGIN
from app.simulator.machine.group import Group
from app.simulator.machine.registers import RegisterTypes

_NO_ORIGIN = np.zeros(1, ORIGIN)


class Twins(NamedTuple):
    register: int
    bits: int
    origins: int
    none: Marks


class RegisterMarks(dict[int, Twins]):
    def __init__(self, registers: Iterable[int], types: RegisterTypes) -> None:
        """Adds to `types`."""
        for register in sorted(registers):
            dtype = types.dtypes[register]
            bits = dtype if dtype == np.dtype(bool) else np.dtype(f"u{dtype.itemsize}")
            self[register] = Twins(register, types.add(bits), types.add(ORIGIN), Marks(np.zeros(1, bits), _NO_ORIGIN))

    def among(self, registers: Iterable[int]) -> list[Twins]:
        return [self[register] for register in registers if register in self]


def numbers_of(twins: Sequence[Twins]) -> list[int]:
    return [number for each in twins for number in (each.bits, each.origins)]


def marked_in(group: Group, twins: Sequence[Twins]) -> dict[int, Marks]:
    """Only the registers that have marks in some lane."""
    marked = {}
    for each in twins:
        origins = group[each.origins]
        if origins is _NO_ORIGIN:
            continue
        if origins.any():
            marked[each.register] = Marks(group[each.bits], origins)
        else:
            group[each.origins] = _NO_ORIGIN
    return marked


def set_marks(group: Group, twins: Twins, marks: Marks) -> None:
    group[twins.bits] = marks.bits
    group[twins.origins] = marks.origins


def clear_marks(group: Group, twins: Sequence[Twins]) -> None:
    for each in twins:
        group[each.bits], group[each.origins] = each.none
