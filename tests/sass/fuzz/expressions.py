"""Expressions. Each kind knows its value in every unit, and how to add itself to a kernel."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tests.support.oracle import FLOATS, INTEGERS, MEANINGS, converted, wrapped
from tests.support.sketch import DTYPES, literal, vec

UNITS = 64
MOST_TURNS = 120
EXACT_MEANINGS = {(each.op, ty): each for each in MEANINGS if not each.ulps and not each.rhs for ty in each.types}


def held_as(ty: str, numbers: list) -> np.ndarray:
    return wrapped(numbers, ty) if ty in INTEGERS else np.array(numbers).astype(DTYPES[ty])


class EndlessError(Exception):
    """Some unit would go round a loop more than `MOST_TURNS` times."""


@dataclass(frozen=True)
class Expression:
    type: str
    children: tuple["Expression", ...] = ()

    def value(self, scope) -> np.ndarray:
        """`scope` gives the values of the children, and of the inputs."""
        raise NotImplementedError

    def emit(self, writer):
        """Adds ops by way of `writer`, and gives the operand that stands for the result."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def __str__(self) -> str:
        return f"{self.label}({', '.join(map(str, self.children))})" if self.children else self.label

    @cached_property
    def has_variables(self) -> bool:
        return isinstance(self, Variable) or any(child.has_variables for child in self.children)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def with_child(self, position: int, child: "Expression") -> "Expression":
        return replace(self, children=(*self.children[:position], child, *self.children[position + 1 :]))


@dataclass(frozen=True, kw_only=True)
class Input(Expression):
    """Loaded by each unit, or else a scalar parameter, which the assembler keeps in uniform registers."""

    number: int
    is_uniform: bool = False

    @property
    def label(self):
        return f"{self.type}.{('abc' if self.is_uniform else 'xyz')[self.number]}"

    def value(self, scope):
        return scope.input(self)

    def emit(self, writer):
        return writer.input(self)


@dataclass(frozen=True)
class Unit(Expression):
    """The unit's position, whose range the assembler knows."""

    type: str = "u32"

    def value(self, scope):
        return np.arange(UNITS, dtype=np.uint32)

    def emit(self, writer):
        return writer.broadcast(writer.unit, self.type)


@dataclass(frozen=True, kw_only=True)
class Constant(Expression):
    bits: bytes

    @staticmethod
    def of(ty: str, number) -> "Constant":
        return Constant(ty, bits=held_as(ty, [number]).tobytes())

    @property
    def number(self):
        return literal(np.frombuffer(self.bits, DTYPES[self.type])[0])

    @property
    def label(self):
        return f"{self.type}({self.number})"

    def value(self, scope):
        return np.frombuffer(self.bits * UNITS, DTYPES[self.type])

    def emit(self, writer):
        return {vec(self.type, writer.lanes): self.number if writer.lanes == 1 else [self.number] * writer.lanes}


@dataclass(frozen=True, kw_only=True)
class Variable(Expression):
    """The counter or the state of a loop around it."""

    name: str

    @property
    def label(self):
        return self.name

    def value(self, scope):
        return scope.variables[self.name]

    def emit(self, writer):
        return writer.variables[self.name]


@dataclass(frozen=True, kw_only=True)
class Apply(Expression):
    op: str

    @staticmethod
    def of(op: str, *children: Expression) -> "Apply":
        ty = children[0].type
        return Apply(EXACT_MEANINGS[op, ty].result_type(ty), children, op=op)

    @property
    def label(self):
        return self.op.partition(".")[2]

    def value(self, scope):
        ty = self.children[0].type
        return np.asarray(EXACT_MEANINGS[self.op, ty].function(ty, *map(scope, self.children)), DTYPES[self.type])

    def emit(self, writer):
        return writer.k(self.op, *map(writer, self.children))


@dataclass(frozen=True)
class Cast(Expression):
    @property
    def label(self):
        return self.type

    def value(self, scope):
        source, given = self.children[0].type, scope(self.children[0])
        saturates = source in FLOATS and self.type in INTEGERS
        would_round_twice = self.type == "bf16" and given.itemsize > 2 and source != "f32"
        if not saturates and not would_round_twice:
            return (given.astype(np.float32) if source == "bf16" else given).astype(DTYPES[self.type])
        return held_as(self.type, [converted(number, self.type, True) for number in given.tolist()])

    def emit(self, writer):
        return writer.k("cube.cast", writer(self.children[0]), type=vec(self.type, writer.lanes))


@dataclass(frozen=True)
class Bits(Expression):
    """The same bits as another type. Those of a NaN are open, so a float must not be one."""

    @property
    def label(self):
        return f"as_{self.type}"

    def value(self, scope):
        given = scope(self.children[0])
        return np.where(given != given, np.zeros_like(given), given).view(DTYPES[self.type])

    def emit(self, writer):
        (child,), given = self.children, writer(self.children[0])
        if child.type in FLOATS:
            given = writer.k("cube.select", writer.k("math.is_nan", given), writer(Constant.of(child.type, 0)), given)
        return writer.k("cube.reinterpret_cast", given, type=vec(self.type, writer.lanes))


@dataclass(frozen=True)
class Select(Expression):
    def value(self, scope):
        return np.where(*map(scope, self.children))

    def emit(self, writer):
        return writer.k("cube.select", *map(writer, self.children))


@dataclass(frozen=True, kw_only=True)
class Branch(Select):
    """Each arm is computed where the condition has been settled. With `is_kept` it stores, and so stays a branch."""

    is_kept: bool = False

    @property
    def label(self):
        return "kept_branch" if self.is_kept else "branch"

    def emit(self, writer):
        condition, arms = writer(self.children[0]), {}
        for name, child in zip(("then", "else"), self.children[1:], strict=True):
            with writer.region() as arms[name]:
                result = writer(child)
                if self.is_kept and name == "then":
                    writer.k("memory.store", writer.own_cell("trace", "u32"), writer.unit)
                writer.k("branch.yield", [result])
        return writer.k("branch.if", condition, types=[self.type], **arms)[0]


@dataclass(frozen=True)
class After(Expression):
    """Its second child, once the first has been computed. So a branch can use what stands before it."""

    def value(self, scope):
        scope(self.children[0])
        return scope(self.children[1])

    def emit(self, writer):
        writer(self.children[0])
        return writer(self.children[1])


@dataclass(frozen=True, kw_only=True)
class Atomic(Apply):
    """The first child is stored in the unit's own cell, updated there with the second, and loaded again."""

    @property
    def label(self):
        return f"atomic_{super().label}"

    def emit(self, writer):
        k, (first, operand) = writer.k, map(writer, self.children)
        cell = writer.own_cell(f"cells_{self.type}", self.type)
        k("memory.store", cell, first)
        k(f"atomic.{super().label}", cell, operand)
        return k("memory.load", cell)


@dataclass(frozen=True)
class Reloaded(Select):
    """The last child is stored, and loaded again. In between, the second is stored over it if the condition holds, and
    else beside it."""

    def emit(self, writer):
        k, (condition, second, first) = writer.k, map(writer, self.children)
        cells = f"pairs_{self.type}"
        if cells not in k.arrays:
            k.buffer(cells, self.type, 2 * UNITS)
        own = k("math.i_mul", writer.unit, 2)
        k.store(cells, own, first)
        k.store(cells, k("math.i_add", own, k("cube.select", condition, 0, 1, type="u32")), second)
        return k.load(cells, own)


@dataclass(frozen=True, kw_only=True)
class Lane(Expression):
    """One lane of its child, which is computed on vectors of two."""

    index: int

    @property
    def label(self):
        return f"lane{self.index}"

    def value(self, scope):
        return scope.in_lane(self.index)(self.children[0])

    def emit(self, writer):
        return writer.k("composite.extract", writer.in_pairs()(self.children[0]), index=self.index)


@dataclass(frozen=True, kw_only=True)
class Loop(Expression):
    """Its children are the start, end and step, the first state, the next state, and whether to break first.

    With `is_while` the kernel does the counting itself, in a `branch.loop`.
    """

    depth: int
    is_while: bool = False

    @property
    def label(self):
        return f"{'while' if self.is_while else 'for'}{self.depth}"

    @property
    def names(self) -> tuple[str, str]:
        return f"i{self.depth}", f"state{self.depth}"

    def value(self, scope):
        *given, following, breaks = self.children
        counter, end, step, state = map(scope, given)
        counters = counter + step * np.arange(MOST_TURNS).astype(step.dtype)[:, None]
        is_reached = np.logical_and.accumulate(counters < end)
        if is_reached[-1].any():
            raise EndlessError
        has_broken = np.zeros(UNITS, bool)
        for turn in np.flatnonzero(is_reached.any(axis=1)):
            inside = scope.with_variables(dict(zip(self.names, (counters[turn], state), strict=True)))
            has_broken |= inside(breaks)
            state = np.where(is_reached[turn] & ~has_broken, inside(following), state)
        return state

    def emit(self, writer):
        k, (*given, following, breaks) = writer.k, self.children
        start, end, step, first = map(writer, given)
        counter, state, counter_type = k.fresh(), k.fresh(), given[0].type

        def break_if(condition):
            with k.if_(condition):
                k("branch.break", [counter, state] if self.is_while else [state])

        with writer.region(dict(zip(self.names, (counter, state), strict=True))) as body:
            if self.is_while:
                break_if(k(f"cmp.{counter_type[0].replace('i', 's')}_greater_than_or_equal", counter, end))
            if breaks != NEVER:
                break_if(writer(breaks))
            result = writer(following)
            k("branch.yield", [k("math.i_add", counter, step), result] if self.is_while else [result])
        fields = {"args": [counter, state], "body": body}
        if self.is_while:
            return k("branch.loop", [start, first], types=[counter_type, self.type], **fields)[1]
        return k("branch.range_loop", start, end, step, [first], types=[self.type], **fields)[0]


NEVER = Constant.of("bool", False)
