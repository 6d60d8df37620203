"""The registers of a batch's threads, while no group holds them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from app.simulator.numerics.arrays import Array


@dataclass(slots=True)
class RegisterTypes:
    """A program's registers, by number."""

    dtypes: list[np.dtype] = field(default_factory=list)
    specials: dict[int, str] = field(default_factory=dict)

    def add(self, dtype: np.dtype) -> int:
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1


class RegisterFile:
    def __init__(self, count: int, initial: Callable[[int], Array]) -> None:
        self._count = count
        self._initial = initial
        self._values: dict[int, Array] = {}
        self._private: set[int] = set()
        """Registers whose array nothing else refers to, and which may therefore change in place."""

    def load(self, register: int, lanes: Array) -> Array:
        values = self._values.get(register)
        if values is None:
            values = self._values[register] = self._initial(register)
        if len(values) == 1 or len(lanes) == self._count:
            self._private.discard(register)
            return values
        return values.take(lanes)

    def save(self, register: int, values: Array, lanes: Array, is_everyone: bool) -> None:
        old = self._values.get(register)
        if len(values) == self._count or (len(values) == 1 and (is_everyone or old is None)):
            self._values[register] = values
            self._private.discard(register)
            return
        if old is None:
            old = np.zeros(self._count, values.dtype)
        elif len(old) == len(values) == 1 and old.tobytes() == values.tobytes():
            return
        elif register not in self._private:
            old = old.repeat(self._count // len(old))
        old[lanes] = values.view(old.dtype)
        self._values[register] = old
        self._private.add(register)
