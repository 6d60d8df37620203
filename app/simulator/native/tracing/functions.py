"""Branches, loops, memory and calls, for the routines that are written by hand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from app.simulator.native.tracing.listing import BOOL, WORD, Listing, Routine, Shape, Traced, type_of
from app.simulator.native.tracing.values import Value, lift

_SCRATCH_ALIGNMENT = 64


class Function(Listing):
    """It returns a status. With any but 0, its callers return that too."""

    def __init__(self, parameters: int) -> None:
        super().__init__(parameters)
        self.arguments: list[Traced] = [Value(self, f"%a{number}", WORD) for number in range(parameters)]

    def word(self, given: Any) -> Traced:
        return lift(self, given, WORD, ())

    def load(self, address: Traced, dtype: DTypeLike = WORD, shape: Shape = (), offset: int = 0) -> Traced:
        dtype = np.dtype(dtype)
        pointer = self.pointer(address.text, offset)
        return address.derive(f"load {type_of(dtype, shape)}, ptr {pointer}, align 1", dtype, shape)

    def store(self, address: Traced, value: Any, offset: int = 0) -> None:
        value = value if isinstance(value, Value) else self.word(value)
        self.add(f"store {value.typed}, ptr {self.pointer(address.text, offset)}, align 1")

    def scratch(self, size: int) -> Traced:
        """The address of some bytes on the stack."""
        pointer = self.assign(f"alloca [{size} x i8], align {_SCRATCH_ALIGNMENT}", in_entry=True)
        return Value(self, self.assign(f"ptrtoint ptr {pointer} to i64", in_entry=True), WORD)

    def spill(self, value: Traced) -> Traced:
        """The address of a copy."""
        address = self.scratch(value.nbytes)
        self.store(address, value)
        return address

    def fill(self, address: Traced, byte: int, size: Traced) -> None:
        self.declare("void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
        self.add(f"call void @llvm.memset.p0.i64(ptr {self.pointer(address.text)}, i8 {byte}, {size.typed}, i1 0)")

    def _label(self, name: str) -> None:
        self.add(f"br label %{name}")
        self.add(f"{name}:")

    @contextmanager
    def when(self, condition: Traced) -> Iterator[None]:
        inside, after = self.new_name(), self.new_name()
        self.add(f"br {condition.typed}, label %{inside}, label %{after}")
        self.add(f"{inside}:")
        yield
        self._label(after)

    @contextmanager
    def repeat_while(self, test: Callable[[], Traced]) -> Iterator[None]:
        head = self.new_name()
        self._label(head)
        with self.when(test()):
            yield
            self.add(f"br label %{head}")
            self.add(f"{self.new_name()}:")

    @contextmanager
    def count(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Traced]:
        index = Variable(self, self.word(start))
        with self.repeat_while(lambda: index.value < stop):
            current = index.value
            yield current
            index.value = current + step

    @contextmanager
    def each_bit(self, mask: Traced) -> Iterator[Traced]:
        """The positions of those that are set, from the lowest."""
        left = Variable(self, mask)
        with self.repeat_while(lambda: left.value != 0):
            bits = left.value
            yield lowest_bit(bits)
            left.value = bits & (bits - 1)

    def leave(self, status: Any) -> None:
        self.add(f"ret {self.word(status).typed}")
        self.add(f"{self.new_name()}:")

    def leave_if(self, condition: Traced, status: Any) -> None:
        with self.when(condition):
            self.leave(status)

    def call(self, callee: Routine | Value, *arguments: Any) -> None:
        """A routine, or the address of one."""
        words = ", ".join(self.word(each).typed for each in arguments)
        if isinstance(callee, Routine):
            self.note_callee(callee)
            self.declare(f"i64 @{callee.name}({', '.join(['i64'] * len(arguments))})")
            target = f"@{callee.name}"
        else:
            target = self.pointer(callee.text)
        status = Value(self, self.assign(f"call i64 {target}({words})"), WORD)
        self.leave_if(status != 0, status)


class Variable:
    def __init__(self, function: Function, initial: Traced) -> None:
        self._initial = initial
        self._place = function.assign(f"alloca {initial.type}", in_entry=True)
        self.value = initial

    @property
    def value(self) -> Traced:
        return self._initial.derive(f"load {self._initial.type}, ptr {self._place}")

    @value.setter
    def value(self, value: Traced) -> None:
        self._initial.listing.add(f"store {value.typed}, ptr {self._place}")


class Field:
    """One word of a `Record`."""

    def __set_name__(self, owner: type["Record"], name: str) -> None:
        names = vars(owner).get("names", ())
        self.offset = len(names) * WORD.itemsize
        owner.names = (*names, name)
        owner.size = self.offset + WORD.itemsize

    def __get__(self, record: "Record", _: object = None) -> Traced:
        return record.function.load(record.address, offset=self.offset)

    def __set__(self, record: "Record", value: Any) -> None:
        record.function.store(record.address, record.function.word(value), self.offset)


class Record:
    """Words in memory, as a routine sees them. Python sees a NumPy array of `dtype()`."""

    names: ClassVar[tuple[str, ...]]
    size: ClassVar[int]

    def __init__(self, address: Traced) -> None:
        self.function: Function = address.listing
        self.address = address

    @classmethod
    def dtype(cls) -> np.dtype:
        return np.dtype([(name, WORD) for name in cls.names])


def lowest_bit(mask: Traced) -> Traced:
    """Its position. Some bit must be set."""
    return mask.intrinsic("cttz", Value(mask.listing, "1", BOOL))


def to_mask(flags: Traced) -> Traced:
    """A word with a bit for each of 8, 16 or 32 flags."""
    return flags.cast("bitcast", np.dtype(f"u{flags.size // 8}"), ()).astype(WORD)


def to_flags(mask: Traced, count: int) -> Traced:
    return mask.astype(f"u{count // 8}").cast("bitcast", BOOL, (count,))


def any_of(flags: Traced) -> Traced:
    bits = flags.listing.assign(f"bitcast {flags.typed} to i{flags.size}")
    return flags.derive(f"icmp ne i{flags.size} {bits}, 0", BOOL, ())
