"""The vocabulary in which instructions are decoded into steps.

A decoder function takes each modifier that it understands. One that is left over refuses the kernel, so a form that
nobody thought of can never run as a similar one.
"""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from app.simulator.instructions.decoded import LaneAccess, Traits
from app.simulator.machine import cluster_addresses, special_registers
from app.simulator.machine.blocks import Gate, Reader, Step
from app.simulator.machine.group import Group
from app.simulator.machine.layout import LOCAL, PARAMETERS, RESERVED_SHARED, SHARED, VariableLayout, region_base
from app.simulator.machine.regions import MemoryScope, Request
from app.simulator.machine.registers import RegisterTypes
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.linker import Frame
from app.simulator.ptx.literals import constant_bits
from app.simulator.ptx.operands import (
    Address,
    Float,
    Integer,
    Negated,
    Operand,
    Paired,
    Register,
    Sink,
    Special,
    Symbol,
    Vector,
    describe,
)
from app.simulator.ptx.syntax import Statement, UnsupportedError
from cubekiln.core.diagnostics import quote
from cubekiln.core.targets import TARGETS

Writer = Callable[[Group, Array], None]

SIGNED = ("s16", "s32", "s64")
INTEGERS = ("u16", "u32", "u64", *SIGNED)
BITS = ("b16", "b32", "b64")
DTYPES: MappingProxyType[str, np.dtype] = MappingProxyType(
    {
        **{
            f"{kind}{8 * size}": np.dtype(f"{'i' if kind == 's' else 'u'}{size}")
            for kind in "bus"
            for size in (1, 2, 4, 8)
        },
        **dict.fromkeys(["f16", "bf16"], np.dtype("u2")),
        **dict.fromkeys(["f16x2", "bf16x2"], np.dtype("u4")),
        "f32": np.dtype("f4"),
        "f64": np.dtype("f8"),
        "pred": np.dtype(bool),
    }
)
"""Halves travel as their bits."""
MEMORY_TYPES = tuple(name for name in DTYPES if name != "pred")
WINDOWS = MappingProxyType(
    {"shared": region_base(SHARED), "local": region_base(LOCAL), "param": region_base(PARAMETERS)}
)
"""Where a state space starts among generic addresses. Global and constant addresses are generic already."""
_SPACES = (
    "global",
    "shared",
    "local",
    "const",
    "param",
    "shared::cta",
    "shared::cluster",
    "param::entry",
    "param::func",
)
_SCOPES = MappingProxyType(
    {"cta": MemoryScope.CUBE, "cluster": MemoryScope.CLUSTER, **dict.fromkeys(["gpu", "gl", "sys"], MemoryScope.GRID)}
)
_RANK = Special("%cluster_ctarank")
_RESERVED_SHARED = Special("%reserved_smem_offset_1")
CARRY = 0
"""The register that holds the carry flag."""


Decoded = Step | Sequence[Step | Gate]


class Registers:
    """Numbers the registers of one program."""

    def __init__(self) -> None:
        self.types = RegisterTypes([DTYPES["u32"]])
        self._numbers: dict[Register | Special, int] = {}

    def number(self, register: Register | Special) -> int:
        number = self._numbers.get(register)
        if number is None:
            number = self._numbers[register] = self._add(register)
        return number

    def _add(self, register: Register | Special) -> int:
        if isinstance(register, Register):
            if register.type not in DTYPES:
                raise UnsupportedError(f"registers of type {quote(register.type)}")
            return self.types.add(DTYPES[register.type])
        if register.name not in special_registers.NAMES:
            raise UnsupportedError(f"the register {quote(register.name)}")
        number = self.types.add(DTYPES["u32"])
        self.types.specials[number] = register.name
        return number


class Decoder:
    """One instruction, while it is being decoded."""

    def __init__(self, statement: Statement, frame: Frame, registers: Registers, layout: VariableLayout) -> None:
        self.mnemonic = statement.mnemonic
        self.opcode, *self.modifiers = statement.mnemonic.split(".")
        self.operands = statement.operands
        self.line = frame.call_line or statement.line
        self.element_sites = statement.element_sites
        self.used_bytes = statement.used_bytes
        self.broadcast_lane = statement.broadcast_lane
        self.note = statement.note
        self.traits = Traits()
        self._scope = statement.scope
        self._frame = frame
        self._registers = registers
        self._dtypes = registers.types.dtypes
        self.layout = layout

    @property
    def sm(self) -> int:
        return TARGETS[self.layout.manifest.target].sm

    def option(self, *names: str) -> str | None:
        """Take the first modifier that is one of these."""
        for position, modifier in enumerate(self.modifiers):
            if modifier in names:
                return self.modifiers.pop(position)
        return None

    def choice(self, *names: str) -> str:
        if (chosen := self.option(*names)) is None:
            raise UnsupportedError("this form")
        return chosen

    def flag(self, name: str) -> bool:
        return self.option(name) is not None

    def space(self) -> str:
        return (self.option(*_SPACES) or "generic").partition("::")[0]

    def reaches_cluster(self, space: str) -> bool:
        """Whether an address in this space, as the instruction gives it, may be in another cube's shared memory."""
        return space == "generic" or "shared::cluster" in self.mnemonic

    def scope(self) -> MemoryScope:
        """Take a scope. A cluster of one cube is that cube."""
        scope = _SCOPES[self.option(*_SCOPES) or "gpu"]
        return MemoryScope.CUBE if scope is MemoryScope.CLUSTER and self.layout.cluster_size == 1 else scope

    def cache_hints(self) -> int:
        """Take the hints, which change no result. Gives the number of operands that they add."""
        hints = [name for name in self.modifiers if name.startswith(("L1::", "L2::"))]
        self.modifiers = [name for name in self.modifiers if name not in hints]
        return hints.count("L2::cache_hint")

    def expect(self, *counts: int) -> list[Operand]:
        if len(self.operands) not in counts:
            raise UnsupportedError(f"{len(self.operands)} operands")
        return self.operands

    def constant(self, operand: Operand) -> int:
        if not isinstance(operand, Integer):
            raise misplaced(operand, "a constant")
        return operand.value

    def register(self, operand: Operand | None) -> int | None:
        return self._registers.number(operand) if isinstance(operand, Register) else None

    def register_bytes(self, operand: Operand) -> int | None:
        number = self.register(operand)
        return None if number is None else self._dtypes[number].itemsize

    def symbol(self, symbol: Symbol) -> tuple[str, int]:
        """The state space and address of a variable."""
        if not (variable := self._frame.variable(self._scope, symbol.name)):
            raise self.layout.no_address(symbol.name)
        space, address = self.layout.place(variable)
        return space, (address + symbol.offset) % 2**64

    def source(self, operand: Operand, type_name: str) -> Reader:
        dtype = DTYPES[type_name]
        if isinstance(operand, Negated) and type_name == "pred":
            negated = self.source(operand.predicate, "pred")
            return lambda group: ~negated(group)
        if not isinstance(operand, Register) and (fixed := self._fixed(operand, type_name)):
            return fixed
        assert isinstance(operand, Register | Special)
        register = self._registers.number(operand)
        self.traits.reads.append(register)
        if (size := self._dtypes[register].itemsize) != dtype.itemsize:
            wide, narrow = np.dtype(f"u{size}"), np.dtype(f"u{dtype.itemsize}")
            return lambda group: group[register].view(wide).astype(narrow).view(dtype)
        return lambda group: values if (values := group[register]).dtype is dtype else values.view(dtype)

    def _fixed(self, operand: Operand, type_name: str) -> Reader | None:
        """None for a special register that differs between threads."""
        dtype = DTYPES[type_name]
        if isinstance(operand, Symbol):
            return self._variable_address(*self.symbol(operand), dtype)
        if operand == _RESERVED_SHARED:
            return self._variable_address(*self.layout.place(RESERVED_SHARED), dtype)
        if isinstance(operand, Special):
            if operand.name not in special_registers.OF_THE_LAUNCH:
                return None
            operand = Integer(special_registers.OF_THE_LAUNCH[operand.name](self.layout))
        if not isinstance(operand, Integer | Float):
            raise misplaced(operand, "a value")
        return _always(constant_bits(operand, type_name), dtype)

    def _variable_address(self, space: str, address: int, dtype: np.dtype) -> Reader:
        if address >= 256**dtype.itemsize:
            raise UnsupportedError(f"a pointer of {8 * dtype.itemsize} bits to this variable")
        if space != "shared" or self.layout.cluster_size == 1:
            return _always(address, dtype)
        first = _always(cluster_addresses.in_first_cube(address) % 2**32, dtype)
        rank = self.source(_RANK, "u32")
        return lambda group: cluster_addresses.with_rank(first(group), rank(group))

    def target(self, operand: Operand, type_name: str) -> Writer:
        """The writer takes an array of the type's size, and extends it if the register is wider."""
        if isinstance(operand, Sink):
            return lambda group, values: None
        if (register := self.register(operand)) is None:
            raise misplaced(operand, "a register")
        self.traits.writes.append(register)
        dtype, size = DTYPES[type_name], self._dtypes[register].itemsize
        if size == dtype.itemsize:
            return lambda group, values: group.__setitem__(register, values)
        kind = "i" if dtype.kind == "i" else "u"
        narrow, wide = np.dtype(f"{kind}{dtype.itemsize}"), np.dtype(f"{kind}{size}")
        return lambda group, values: group.__setitem__(register, values.view(narrow).astype(wide))

    def sources(self, operand: Operand, type_name: str, count: int | None = None) -> list[Reader]:
        return [self.source(name, type_name) for name in _listed(operand, count)]

    def targets(self, operand: Operand, type_name: str, count: int | None = None) -> list[Writer]:
        return [self.target(name, type_name) for name in _listed(operand, count)]

    def target_pair(self, operand: Operand, type_name: str) -> tuple[Writer, Writer | None]:
        """For `d|p`, whose predicate is optional."""
        if isinstance(operand, Paired):
            return self.target(operand.first, type_name), self.target(operand.predicate, "pred")
        return self.target(operand, type_name), None

    def address(self, operand: Operand, space: str) -> tuple[str, Reader]:
        """The space that the address is really in, and a reader of it as int64."""
        if not isinstance(operand, Address):
            raise misplaced(operand, "an address")
        offset = operand.offset
        if not isinstance(operand.base, Register):
            space, start = self.symbol(operand.base) if operand.base else (space, 0)
            self.traits.spaces.append(space)
            return space, self._variable_address(space, (start + offset) % 2**64, DTYPES["s64"])
        if space == "param" and not self._frame.is_entry:
            space = "local"
        self.traits.spaces.append(space)
        size = self.register_bytes(operand.base)
        base = self.source(operand.base, "u32" if size == 4 else "s64")
        self.traits.addresses.append(self.traits.reads[-1])
        if size == 4:
            return space, lambda group: (base(group) + np.uint32(offset % 2**32)).astype(np.int64)
        return space, (lambda group: base(group) + offset) if offset else base

    def note_access(self, request: Request, operand: Operand, address: Reader, tiles: int = 0) -> None:
        assert isinstance(operand, Address)
        self.traits.access = LaneAccess(request, address, self.register(operand.base), operand.offset, tiles)

    def compute(self, function: Callable[..., Any], result: str, *inputs: str) -> Step:
        """The step of an instruction whose first operand is a function of the others."""
        destination, *operands = self.expect(1 + len(inputs))
        readers = [self.source(operand, type_name) for operand, type_name in zip(operands, inputs, strict=True)]
        write = self.target(destination, result)
        if len(readers) == 2:
            left, right = readers
            return lambda group: write(group, function(left(group), right(group)))
        if len(readers) == 3:
            first, second, third = readers
            return lambda group: write(group, function(first(group), second(group), third(group)))
        return lambda group: write(group, function(*[read(group) for read in readers]))


def _always(bits: int, dtype: np.dtype) -> Reader:
    value = np.array([bits], f"u{dtype.itemsize}").view(dtype)
    return lambda _: value


def misplaced(operand: Operand, wanted: str) -> UnsupportedError:
    return UnsupportedError(f"{quote(describe(operand))} in place of {wanted}")


def _listed(operand: Operand, count: int | None) -> Sequence[Operand]:
    names = operand.items if isinstance(operand, Vector) else [operand]
    if count is not None and len(names) != count:
        raise UnsupportedError(f"a list of {len(names)} registers in place of {count}")
    return names


def stack(readers: Sequence[Reader], group: Group) -> Array:
    """A row for each lane, or one for all, with a column for each reader."""
    columns = [read(group) for read in readers]
    if len(columns) == 1:
        return columns[0][:, None]
    longest = max(columns, key=len)
    rows = np.empty((len(longest), len(columns)), columns[0].dtype, like=longest)
    for position, column in enumerate(columns):
        rows[:, position] = column
    return rows


def unstack(writers: Sequence[Writer], group: Group, rows: Array) -> None:
    for write, column in zip(writers, rows.T.copy() if len(writers) > 1 else [rows[:, 0]], strict=True):
        write(group, column)
