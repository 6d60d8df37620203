"""Learns where an instruction takes undefined bits by running it twice: with them all clear, and all set.

So there is no second table of what each instruction does. It is exact for whatever only moves, masks or selects bits,
and for a matrix product, where all ones is a NaN.
"""

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from app.simulator.checks.undefined.memory import Marks, MemoryMarks
from app.simulator.checks.undefined.origins import ORIGIN
from app.simulator.machine.blocks import Step
from app.simulator.machine.events import Events
from app.simulator.machine.group import Group
from app.simulator.machine.memory import Memory
from app.simulator.machine.regions import Touch
from app.simulator.numerics.arrays import Array, as_bytes, spread

_NOBODY = Events()


def raw(values: Array) -> Array:
    """As bits, whatever type last wrote the register."""
    return values if values.dtype == bool else values.view(f"u{values.itemsize}")


class _Rehearsal(Memory):
    """Resolves addresses as the real memory does. A load gives marks, and a store is only noted."""

    def __init__(self, memory: Memory, marks: MemoryMarks, least_origin: int) -> None:
        vars(self).update(vars(memory))
        self.origins: set[int] = set()
        self.stores: list[tuple[Touch, Array]] = []
        self._marks = marks
        self._least_origin = least_origin

    def read(self, touch: Touch, dtype: np.dtype, is_uniform: bool = False) -> Array:
        bits, origins = self._marks.take(touch)
        self.origins.update(np.unique(origins[origins != 0]).tolist())
        rows: Array = bits * (origins >= self._least_origin)
        return rows.view(dtype)

    def write(self, touch: Touch, rows: Array) -> None:
        self.stores.append((touch, as_bytes(spread(rows, len(touch.slots)))))


class Trial:
    """One execution of an instruction, which can be repeated unseen."""

    def __init__(self, step: Step, group: Group, reads: Sequence[int], memory_marks: MemoryMarks) -> None:
        """Before the real step, which may overwrite its own inputs."""
        self._step = step
        self._group = group
        self._memory_marks = memory_marks
        self.inputs = {register: group[register] for register in reads}

    def _run(self, changed: Mapping[int, Array], least_origin: int = 0) -> tuple[Group, _Rehearsal]:
        batch = copy.copy(self._group.batch)
        batch.events = _NOBODY
        batch.memory = memory = _Rehearsal(batch.memory, self._memory_marks, least_origin)
        group = Group(batch, self._group.lanes)
        group.partners = self._group.partners
        group.update(self.inputs)
        group.update(changed)
        self._step(group)
        return group, memory

    def _both_ways(self, marked: Mapping[int, Marks], least_origin: int) -> list[tuple[Group, _Rehearsal]]:
        cleared = {}
        filled = {}
        for register, (bits, origins) in marked.items():
            chosen = bits * (origins >= least_origin)
            cleared[register] = raw(self.inputs[register]) & ~chosen
            filled[register] = raw(self.inputs[register]) | chosen
        return [self._run(cleared), self._run(filled)]

    def results(self, marked: Mapping[int, Marks], writes: Sequence[int]) -> list[Marks]:
        def changes(least_origin: int) -> list[Array]:
            (cleared, _), (filled, _) = self._both_ways(marked, least_origin)
            return [raw(cleared[register]) ^ raw(filled[register]) for register in writes]

        return _attributed(_origins_in(marked), changes)

    def stores(self, marked: Mapping[int, Marks]) -> list[tuple[Touch, Marks]]:
        touches: list[Touch] = []

        def changes(least_origin: int) -> list[Array]:
            (_, cleared), (_, filled) = self._both_ways(marked, least_origin)
            touches[:] = [touch for touch, _ in cleared.stores]
            return [low ^ high for (_, low), (_, high) in zip(cleared.stores, filled.stores, strict=True)]

        marks = _attributed(_origins_in(marked), changes)
        return list(zip(touches, marks, strict=True))

    def loads(self, writes: Sequence[int], rename: Callable[[int], int]) -> list[Marks]:
        first, memory = self._run({})
        origins = sorted(memory.origins)

        def changes(least_origin: int) -> list[Array]:
            group = first if least_origin == origins[0] else self._run({}, least_origin)[0]
            return [raw(group[register]) for register in writes]

        return _attributed(origins, changes, rename)


def _origins_in(marked: Mapping[int, Marks]) -> list[int]:
    return sorted({number for marks in marked.values() for number in np.unique(marks.origins).tolist()} - {0})


def _attributed(
    origins: list[int], changes: Callable[[int], list[Array]], rename: Callable[[int], int] = int
) -> list[Marks]:
    """`changes` gives the bits that the origins from some number on reach. Each result takes the highest."""
    reached = changes(origins[0])
    numbers = [(bits != 0) * ORIGIN.type(rename(origins[0])) for bits in reached]
    for origin in origins[1:]:
        numbers = [
            np.where((bits != 0) & (old != 0), ORIGIN.type(rename(origin)), old)
            for bits, old in zip(changes(origin), numbers, strict=True)
        ]
    return list(map(Marks, reached, numbers))
