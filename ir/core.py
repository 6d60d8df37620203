"""Values, ops, regions and kernels: SSA with structured regions that carry results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Final, Literal

from cubekiln.core.diagnostics import Diagnostic, Place
from ir import interning
from ir.numbers import Number, convert
from ir.types import U32, Pointer, Scalar, Type, Vector, lanes_of, scalar_of

if TYPE_CHECKING:
    from ir.declare import Effects, OpDef

Mode = Literal["checked", "unchecked", "validate"]
AbiName = Literal["cubekiln-1", "cubecl-0.10", "cubecl-0.11", "cubecl-0.12"]
Dim3 = tuple[int, int, int]
Attributes = Mapping[str, Any]

NO_ATTRIBUTES: Final[Attributes] = MappingProxyType({})


class Value:
    """An op's result, a region's argument or a kernel's parameter. Compared by identity."""

    __slots__ = ("name", "op", "type")

    def __init__(self, ty: Type, name: str | None = None, op: Op | None = None) -> None:
        self.type = ty
        self.name = name
        self.op = op

    @property
    def scalar(self) -> Scalar:
        ty = self.type
        return ty if type(ty) is Scalar else scalar_of(ty)  # Nearly all are, so they are spared a call.

    @property
    def lanes(self) -> int:
        return lanes_of(self.type)

    @property
    def pointer(self) -> Pointer:
        assert isinstance(self.type, Pointer), self.type
        return self.type

    def made_by(self, definition: OpDef) -> Op | None:
        return self.op if self.op is not None and self.op.definition is definition else None


class Const(Value):
    """A constant operand, which needs no op. It holds a number, or a tuple with one entry per lane or item.

    Equal constants are one object.
    """

    __slots__ = ("__weakref__", "value")
    value: Any

    def __new__(cls, ty: Type, value: Any) -> Const:
        # Unlike the numbers, their reprs tell -0.0 from 0.0 and make NaN equal itself.
        key = ty, value if type(value) is int else repr(value)
        known: Const | None = interning.find(key)
        if known is not None:
            return known
        new = super().__new__(cls)
        Value.__init__(new, ty, "")
        new.value = value
        return interning.intern(key, new)

    def __init__(self, ty: Type, value: Any) -> None:
        pass


def constant(ty: Type, number: Number) -> Const:
    """The number converted to a scalar type, or to every lane of a vector type."""
    return _whole_constant(ty, number) if type(number) is int else _converted(ty, number)


def _converted(ty: Type, number: Number) -> Const:
    lane = convert(number, scalar_of(ty))
    return Const(ty, (lane,) * ty.lanes if isinstance(ty, Vector) else lane)


_whole_constant = lru_cache(maxsize=4096)(_converted)


class Region:
    """One block. Its last op, and only that one, is a terminator."""

    __slots__ = ("args", "ops")

    def __init__(self, args: Sequence[Value], ops: list[Op]) -> None:
        self.args = args
        self.ops = ops

    def walk(self) -> Iterator[Op]:
        """Every op in program order, each before those inside it."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.regions:
                    pending.extend(iter(region.ops) for region in reversed(op.regions))
                    break
            else:
                pending.pop()


class Op:
    __slots__ = ("attrs", "definition", "operands", "origin", "regions", "results")

    def __init__(
        self,
        definition: OpDef,
        operands: Sequence[Value],
        attrs: Attributes = NO_ATTRIBUTES,
        regions: Sequence[Region] = (),
        origin: int = 0,
    ) -> None:
        self.definition = definition
        self.operands = operands
        self.attrs = attrs
        self.regions = regions
        self.results: Sequence[Value] = ()
        self.origin = origin
        """The number of the submitted op that this one is, or was made from: an index into `Kernel.sources`."""

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def effects(self) -> Effects:
        effects = self.definition.effects
        return effects(self) if callable(effects) else effects

    def operand(self, name: str) -> Value:
        return self.operands[self.definition.positions[name]]

    def group(self, name: str) -> Sequence[Value]:
        """The values of an operand, which may be a list."""
        return self.operands[self.definition.span(name, self.attrs)]

    def groups(self, names: Sequence[str]) -> Sequence[Value]:
        return self.group(names[0]) if len(names) == 1 else [value for name in names for value in self.group(name)]


@dataclass(frozen=True, slots=True)
class BoundParam:
    """A parameter that takes an entry of a launch's `buffers`."""

    value: Value
    kind: Literal["buffer", "tensor", "tensor_map"]
    item: Type | None
    """None for a tensor map that does not say what it holds."""


@dataclass(frozen=True, slots=True)
class ScalarParam:
    value: Value
    group: str
    """The type's name as declared. `index` and `flex32` have their own arrays in the info block."""


@dataclass(slots=True)
class Kernel:
    name: str
    cube_dim: Dim3
    cluster_dim: Dim3 = (1, 1, 1)
    mode: Mode = "checked"
    address_type: Scalar = U32
    abi: AbiName = "cubekiln-1"
    bindings: list[BoundParam] = field(default_factory=list)
    scalars: list[ScalarParam] = field(default_factory=list)
    body: Region = field(default_factory=lambda: Region((), []))
    sources: list[tuple[Op, Place]] = field(default_factory=list)
    """Each submitted op and where it stands in its document, in program order."""
    cluster_place: Place = field(default=Place(""))
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def units(self) -> int:
        return self.cube_dim[0] * self.cube_dim[1] * self.cube_dim[2]

    @property
    def parameters(self) -> list[Value]:
        return [binding.value for binding in self.bindings] + [scalar.value for scalar in self.scalars]
