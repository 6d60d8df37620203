"""Random expressions, rich in what assemblers have got wrong: negations, minima, casts, pinned inputs and loops."""

import random
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tests.sass.fuzz.expressions import (
    EXACT_MEANINGS,
    NEVER,
    UNITS,
    After,
    Apply,
    Atomic,
    Bits,
    Branch,
    Cast,
    Constant,
    EndlessError,
    Expression,
    Input,
    Lane,
    Loop,
    Reloaded,
    Select,
    Unit,
    Variable,
)
from tests.sass.fuzz.inputs import INPUTS, Inputs, tempting_number
from tests.support.oracle import FLOATS, INTEGERS
from tests.support.sketch import DTYPES

_TYPES = {"i32": 16, "u32": 12, "i64": 4, "u64": 3, "i16": 3, "u16": 2, "i8": 2, "u8": 2}
_TYPES |= {"f32": 7, "f16": 4, "bf16": 2, "f64": 2}
_COUNTERS = {"i32": 8, "u32": 6, "i64": 2, "u64": 1, "i16": 1, "i8": 1, "u8": 1}
_FAVOURED = ("_add", "_sub", "_neg", "_abs", "_min", "_max", "_nan", "_clamp", ".not", ".shr", ".shl", "i_mul")
_RARE = {"math.powi": 0.05, "math.f_rem": 0.05, "math.f_mod_floor": 0.05, "math.sqrt": 0.3, "math.recip": 0.3}
"""Each makes much code."""
_BY_CONSTANT = ("_div", "_rem", "_mod_floor", ".shl", ".shr")
_ATOMIC = (".i_add", ".i_sub", "_min", "_max", ".and", ".or", ".xor")
_MOST_LOOPS = 2


@cache
def _ops_giving(ty: str, operand_type: str, may_multiply: bool) -> dict[str, float]:
    """With their weights."""
    return {
        op: _RARE.get(op, 3 if op.endswith(_FAVOURED) and "saturating" not in op else 1)
        for (op, scalar), meaning in EXACT_MEANINGS.items()
        if scalar == operand_type and meaning.result_type(scalar) == ty
        if may_multiply or op not in ("math.f_mul", "math.f_div")
    }


@dataclass(frozen=True)
class _Place:
    """What may stand at one place in an expression."""

    depth: int
    favourites: tuple[Expression, ...] = ()
    """Leaves to prefer, such as a loop's variables or the input that a branch has pinned."""
    loops: int = 0
    is_in_pairs: bool = False

    @property
    def below(self) -> "_Place":
        return replace(self, depth=self.depth - 1)

    def favouring(self, *leaves: Expression) -> "_Place":
        return replace(self, favourites=(*self.favourites, *leaves))


class Generator:
    def __init__(self, seed: int) -> None:
        self.rng, self.inputs = random.Random(seed), Inputs(seed)
        self.may_multiply_floats = self.rng.random() < 0.5
        """Without that, the kernel is compiled with `fma` on, as is the default."""

    def expression(self) -> Expression:
        """One whose loops all end."""
        while True:
            expression = self._any(self._pick(_TYPES), _Place(self.rng.randint(2, 4)), may_be_leaf=False)
            try:
                self.inputs.values_of(expression)
            except EndlessError:
                continue
            return expression

    def _pick(self, weights: dict):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def _any(self, ty: str, place: _Place, may_be_leaf: bool = True) -> Expression:
        if ty == "bool":
            return self._condition(place)
        if place.depth <= 0 or (may_be_leaf and self.rng.random() < 0.2):
            return self._leaf(ty, place)
        has_control = not place.is_in_pairs
        kinds = {
            self._apply: 20,
            self._cast: 3,
            self._bits: 0.5,
            self._select: 1.5,
            self._clamp: 4 if ty in FLOATS else 1,
            self._shared: 2,
            self._atomic: 0.5 * (has_control and ty in ("i32", "u32", "i64", "u64")),
            self._reloaded: 1 * has_control,
            self._bounded: 1 * has_control,
            self._idiom: 1.5 * (ty in INTEGERS),
            self._branch: 1 * has_control,
            self._pinned: 1.5 * has_control,
            self._loop: 1.5 * (has_control and place.loops < _MOST_LOOPS),
            self._lane: (6 if ty in ("f16", "bf16") else 0.2) * (has_control and not place.loops),
        }
        return self._pick(kinds)(ty, place.below)

    def _constant(self, ty: str) -> Constant:
        return Constant.of(ty, tempting_number(self.rng, ty))

    def _input(self, ty: str) -> Expression:
        if ty in ("i32", "u32") and self.rng.random() < 0.15:
            return _as(ty, Unit())
        return Input(ty, number=self.rng.randrange(INPUTS), is_uniform=self.rng.random() < 0.15)

    def _leaf(self, ty: str, place: _Place) -> Expression:
        if place.favourites and self.rng.random() < 0.55:
            return _as(ty, self.rng.choice(place.favourites))
        return self._constant(ty) if self.rng.random() < 0.35 else self._input(ty)

    def _apply(self, ty: str, place: _Place, operand_type: str | None = None) -> Expression:
        operand_type = operand_type or (self.rng.choice(INTEGERS) if ty == "u32" and self.rng.random() < 0.05 else ty)
        op = self._pick(_ops_giving(ty, operand_type, self.may_multiply_floats))
        children = [self._any(operand_type, place) for _ in range(EXACT_MEANINGS[op, operand_type].arity)]
        if op.endswith(_BY_CONSTANT) and ty in INTEGERS and self.rng.random() < 0.75:
            children[1] = Constant.of(ty, self.rng.randint(1, 8 * DTYPES[ty].itemsize - 1))
        return Apply.of(op, *children)

    def _condition(self, place: _Place) -> Expression:
        is_logic = place.depth > 0 and self.rng.random() < 0.25
        return self._apply("bool", place.below, "bool" if is_logic else self._pick(_TYPES))

    def _cast(self, ty: str, place: _Place) -> Expression:
        return _as(ty, self._any(self._pick(_TYPES | {"bool": 8}), place))

    def _bits(self, ty: str, place: _Place) -> Expression:
        others = [other for other in _TYPES if other != ty and DTYPES[other].itemsize == DTYPES[ty].itemsize]
        return Bits(ty, (self._any(self.rng.choice(others), place),))

    def _select(self, ty: str, place: _Place) -> Expression:
        return Select(ty, (self._condition(place), self._any(ty, place), self._any(ty, place)))

    def _clamp(self, ty: str, place: _Place) -> Expression:
        """Between two limits, each applied by a minimum or a maximum, or by a comparison and a choice."""
        value = self._any(ty, place)
        limits = [Constant.of(ty, number) if self.rng.random() < 0.6 else self._leaf(ty, place) for number in (0, 1)]
        for limit in self.rng.sample(limits, 2):
            if self.rng.random() < 0.5:
                extrema = [op for op in _ops_giving(ty, ty, False) if op.endswith(("_min", "_max", "_nan"))]
                pair = self.rng.sample([value, limit], 2)
                value = Apply.of(self.rng.choice([op for op in extrema if "clamp" not in op]), *pair)
            else:
                tests = [op for op in _ops_giving("bool", ty, False) if "_than" in op]
                test = Apply.of(self.rng.choice(tests), *self.rng.sample([value, limit], 2))
                value = Select(ty, (test, *self.rng.sample([value, limit], 2)))
        return value

    def _shared(self, ty: str, place: _Place) -> Expression:
        """One value with several uses, as in a square or a sum of equal terms."""
        shared = self._any(ty, place)
        return After(ty, (shared, self._any(ty, replace(place, depth=3).favouring(shared, shared), may_be_leaf=False)))

    def _atomic(self, ty: str, place: _Place) -> Expression:
        op = self.rng.choice([op for op in _ops_giving(ty, ty, False) if op.endswith(_ATOMIC)])
        return Atomic(ty, (self._any(ty, place), self._any(ty, place)), op=op)

    def _branch(self, ty: str, place: _Place, condition: Expression | None = None) -> Expression:
        arms = [self._any(ty, place, may_be_leaf=False), self._any(ty, place)]
        self.rng.shuffle(arms)
        return Branch(ty, (condition or self._condition(place), *arms), is_kept=self.rng.random() < 0.4)

    def _pinned(self, ty: str, place: _Place) -> Expression:
        """A branch that settles an input, or its range, and arms that use it or what was made of it before."""
        leaf = self._input(ty if ty in INTEGERS else "i32")
        met = Constant(leaf.type, bits=self.inputs.values_of(leaf)[self.rng.randrange(UNITS)].tobytes())
        tests = {op: 6 if op.startswith("cmp.i_") else 1 for op in _ops_giving("bool", leaf.type, True)}
        derived = self._apply(leaf.type, _Place(0, (leaf,)))
        inside = replace(place, depth=max(place.depth, 1)).favouring(leaf, derived)
        return After(ty, (derived, self._branch(ty, inside, Apply.of(self._pick(tests), leaf, met))))

    def _reloaded(self, ty: str, place: _Place) -> Expression:
        condition = self._condition(place) if self.rng.random() < 0.4 else Constant.of("bool", self.rng.random() < 0.5)
        return Reloaded(ty, (condition, self._any(ty, place), self._any(ty, place)))

    def _bounded(self, ty: str, place: _Place) -> Expression:
        """Branches within branches on one input, whose limits are so close that one may just settle the next."""
        rng = self.rng
        leaf = self._input(rng.choice(["i32", "u32", "i64"]))
        met, other = int(self.inputs.values_of(leaf)[rng.randrange(UNITS)]), self._input(leaf.type)
        tests = [op for op in _ops_giving("bool", leaf.type, True) if op.startswith("cmp.")]
        nest = self._any(ty, place.favouring(leaf))
        for _ in range(rng.randint(2, 3)):
            shift = rng.choice([0, 0, 1, -1, 7])
            moved = Apply.of("math.i_add", leaf, Constant.of(leaf.type, shift))
            limit = other if rng.random() < 0.3 else Constant.of(leaf.type, met + shift + rng.randint(-1, 1))
            test = Apply.of(rng.choice(tests), *rng.sample([moved, limit], 2))
            nest = Branch(ty, (test, *rng.sample([nest, self._leaf(ty, place)], 2)), is_kept=rng.random() < 0.4)
        return nest

    def _idiom(self, ty: str, place: _Place) -> Expression:
        """What our algebra looks for, and near misses of it."""
        rng, (x, y, z) = self.rng, (self._any(ty, place) for _ in range(3))
        sign = 1 << rng.randrange(8 * DTYPES[ty].itemsize)
        shifted = Apply.of("bitwise.shr", x, Constant.of(ty, rng.randrange(8 * DTYPES[ty].itemsize)))
        field = Apply.of("bitwise.and", shifted, Constant.of(ty, rng.choice([2, 2, 2, 1, 4]) * sign - 1))
        flipped = Apply.of("bitwise.xor", rng.choice([field, field, shifted]), Constant.of(ty, sign))
        letter = "s" if ty.startswith("i") else "u"
        rest = Apply.of("math.i_sub", x, Apply.of("math.i_mul", y, z))
        return rng.choice(
            [
                Apply.of("math.i_sub", flipped, Constant.of(ty, sign)),
                Apply.of("math.i_add", rest, Apply.of("math.i_mul", rng.choice([x, y, z]), self._leaf(ty, place))),
                Apply.of("math.i_mul", x, Cast(ty, (self._condition(place),))),
                Apply.of("bitwise.xor", Apply.of(f"math.{letter}_rem", x, y), Apply.of(f"math.{letter}_div", x, y)),
            ]
        )

    def _lane(self, ty: str, place: _Place) -> Expression:
        child = self._any(ty, _Place(max(place.depth, 1), is_in_pairs=True), may_be_leaf=False)
        return Lane(ty, (child,), index=self.rng.randrange(2))

    def _loop(self, ty: str, place: _Place) -> Expression:
        counter_type = self._pick(_COUNTERS)
        loop = Loop(ty, depth=place.loops, is_while=self.rng.random() < 0.25)
        counter, state = (Variable(each, name=name) for each, name in zip((counter_type, ty), loop.names, strict=True))
        inside = replace(place, depth=max(place.depth, 1), loops=place.loops + 1).favouring(counter, state, state)
        following = self._any(ty, inside)
        if self.rng.random() < 0.6:
            following = Apply.of("math.f_add" if ty in FLOATS else "math.i_add", state, following)
        breaks = self._condition(replace(inside, depth=1)) if self.rng.random() < 0.15 else NEVER
        return replace(loop, children=(*self._bounds(counter_type, place), self._leaf(ty, place), following, breaks))

    def _bounds(self, ty: str, place: _Place) -> tuple[Expression, Expression, Expression]:
        """A few turns from a small start, or from beside the type's limit; or long strides across the whole type."""
        rng, limits = self.rng, np.iinfo(DTYPES[ty])
        few = Apply.of("bitwise.and", self._input(ty), Constant.of(ty, rng.choice([3, 7, 15])))
        style = self._pick({"counted": 4, "short": 3, "moving": 2, "at a limit": 1, "wide": 3})
        if style == "wide":
            step = rng.choice([limits.max // rng.randint(2, 12), 1 << limits.bits - rng.randint(2, 4)])
            start, end = (self._leaf(ty, _Place(0)) for _ in range(2))
            return start, end, Constant.of(ty, step)
        step = Constant.of(ty, rng.choice([1, 1, 1, 2, 3, 4]))
        if style == "counted":
            end = rng.choice([1, 3, 4, 5, 6, 8, *([] if place.loops else [17, 100])])
            return Constant.of(ty, rng.randint(0, 2)), Constant.of(ty, end), step
        if style == "short":
            return Constant.of(ty, 0), few, step
        near_limit = Constant.of(ty, rng.choice([limits.min, limits.max - rng.randint(1, 20)]))
        start = near_limit if style == "at a limit" else self._input(ty)
        return start, Apply.of("math.i_add", start, few), step


def _as(ty: str, expression: Expression) -> Expression:
    return expression if expression.type == ty else Cast(ty, (expression,))
