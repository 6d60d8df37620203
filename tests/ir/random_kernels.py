"""Seeded, well-typed kernels with nested control flow, local and shared arrays, and early exits.

They have no race and no undefined result, so every way of compiling one must give the same buffers.
"""

import random
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from ir.dialects import OPS
from tests.ir import random_families as families
from tests.ir import random_shapes as shapes
from tests.support.oracle import MEANINGS, edges
from tests.support.sketch import DTYPES, Sketch, literal, vec

LENGTH, SLOTS = 4, 6
SCALARS = ("u32", "i32", "i8", "u8", "i16", "u16", "i64", "u64", "f32", "f64", "f16", "bf16", "bool")
SLOW = ("math.f_rem", "math.f_mod_floor", "math.powi")
EXACT = [meaning for meaning in MEANINGS if not meaning.ulps and not meaning.rhs and meaning.op not in SLOW]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.units, self.cubes = self.random.choice([8, 32, 40, 64, 128]), 2
        self.k = k = Sketch(self.units, mode=self.random.choice(["checked", "unchecked"]))
        self.types = [("u32", 1), ("bool", 1)]
        self.types += [(self.random.choice(SCALARS), self.random.choice([1, 1, 2, 4])) for _ in range(2)]
        self.types = list(dict.fromkeys(self.types))
        self.values, self.places, self.arrays = defaultdict(list), [], []
        self.loops = []
        self.returns = self.random.random() < 0.35
        self.unit, self.position = k.builtin("UnitPos"), k.builtin("AbsolutePos")
        self.values["u32", 1] += [self.unit, self.position]
        self.first_slot = k("math.i_mul", self.position, SLOTS)
        self.buffers, self.shown = {}, {}
        self.contents = np.random.default_rng(seed)
        for ty in self.types:
            contents = self.draw(ty[0], self.units * self.cubes * SLOTS * ty[1])
            self.buffers[ty] = k.buffer(f"{ty[0]}x{ty[1]}", ty[0], contents, ty[1])
            self.values[ty].append(k.load(self.buffers[ty], self.first_slot))
        tallies = k.buffer("tally", "u32", np.arange(self.units * self.cubes, dtype="u4"))
        self.tally = k.at(tallies, self.position, checked=False)
        self.statements(self.random.randint(15, 30), depth=0, together=True)
        self.publish_all()

    @staticmethod
    def numbers(scalar):
        return np.append(edges(scalar), np.arange(12).astype(DTYPES[scalar]))

    def draw(self, scalar, count):
        return self.contents.choice(self.numbers(scalar), count)

    def moderate(self, scalar, count):
        """Numbers for a matrix, where one NaN or infinity would hide a whole row."""
        return self.contents.integers(0 if scalar[0] == "u" else -20, 20, count)

    def input(self, ty):
        """A new buffer, with an item for each unit."""
        return self.k.buffer(self.k.fresh(), ty[0], self.draw(ty[0], self.units * self.cubes * ty[1]), ty[1])

    def loaded(self, ty):
        return self.k.load(self.input(ty), self.position)

    def operand(self, ty):
        return self.value(ty) if self.values[ty] else self.loaded(ty)

    def show(self, ty, value):
        """It gets a buffer of its own, and later statements may use it."""
        out = self.k.buffer(self.k.fresh(), ty[0], self.units * self.cubes, ty[1])
        self.shown[out] = f"from {self.k.ops[-1]['op']} as {vec(*ty)}"
        self.k.store(out, self.position, value)
        self.values[ty].append(value)

    def constant(self, ty):
        lanes = np.array(self.random.choices(self.numbers(ty[0]), k=ty[1]), DTYPES[ty[0]])
        return {vec(*ty): literal(lanes if ty[1] > 1 else lanes[0])}

    def value(self, ty):
        if not self.values[ty] or self.random.random() < 0.2:
            return self.constant(ty)
        return self.random.choice(self.values[ty][-6:])

    def some_type(self):
        return self.random.choice(self.types)

    def below(self, limit):
        if self.random.random() < 0.6:
            return {"u32": self.random.randrange(limit)}
        return self.k("math.u_rem", self.value(("u32", 1)), limit)

    def condition(self):
        if self.random.random() < 0.4:
            return self.value(("bool", 1))
        flag = self.k("cmp.u_less_than", self.below(4), self.below(4))
        self.values["bool", 1].append(flag)
        return flag

    def place(self, ty=None):
        """A pointer that only this unit uses, and its type."""
        kind, places = self.random.random(), [entry for entry in self.places if ty in (None, entry[1])]
        arrays = [entry for entry in self.arrays if ty in (None, entry[1])]
        if places and kind < 0.5:
            return self.random.choice(places)
        if arrays and kind < 0.8:
            array, ty = self.random.choice(arrays)
            return self.k.at(array, self.below(LENGTH)), ty
        ty = ty or self.some_type()
        return self.k.at(self.buffers[ty], self.k("math.i_add", self.first_slot, self.below(SLOTS))), ty

    def publish_all(self):
        for pointer, ty in self.places[-3:] + [(self.k.at(a, self.below(LENGTH)), ty) for a, ty in self.arrays[-2:]]:
            self.publish(ty, self.k.load(pointer))
        for ty in self.types:
            self.publish(ty, self.value(ty))

    def publish(self, ty, value):
        self.k.store(self.buffers[ty], self.k("math.i_add", self.first_slot, self.random.randrange(SLOTS)), value)

    def statements(self, count, depth, together):
        """`together` is whether every unit of the cube is sure to be here."""
        plain = [self.compute] * 4 + [self.store] * 4 + [self.load] * 3 + [self.bump, self.bump, self.peek]
        plain += [self.declare, self.declare, self.cast, self.select, self.lanes, self.copy, self.alias, self.stray]
        for _ in range(count):
            kind = self.random.random()
            if kind < 0.2 and depth < 3:
                regions = [self.if_, self.if_, self.switch, self.range_loop, self.loop, self.while_, self.level]
                self.random.choice(regions)(depth + 1, together)
            elif kind > 0.93:
                self.random.choice(shapes.ALL)(self)
            elif kind < 0.32:
                self.random.choice(families.ANYWHERE)(self)
            elif kind < 0.44 and together and not self.returns:
                self.random.choice(self.collectives(depth))(self)
            else:
                self.random.choice(plain)()

    def collectives(self, depth):
        once = families.ONCE + families.ONCE_IN_WHOLE_PLANES * (self.units % 32 == 0)
        once += families.ONCE_IN_A_WARPGROUP * (self.units == 128)
        return [Generator.exchange] * 2 + families.TOGETHER + once * (depth == 0)

    def compute(self):
        ty = self.some_type()
        meaning = self.random.choice([meaning for meaning in EXACT if ty[0] in meaning.types])
        result = self.k(meaning.op, *(self.value(ty) for _ in OPS[meaning.op].operands))
        self.values[meaning.result_type(ty[0]), ty[1]].append(result)

    def cast(self):
        source = self.some_type()
        target = self.random.choice([ty for ty in self.types if ty[1] == source[1]])
        self.values[target].append(self.k("cube.cast", self.value(source), type=vec(*target)))

    def select(self):
        ty = self.some_type()
        self.values[ty].append(self.k("cube.select", self.condition(), self.value(ty), self.value(ty)))

    def lanes(self):
        scalar, lanes = ty = self.some_type()
        if lanes > 1:
            lane = self.k("vector.extract_dynamic", self.value(ty), self.below(lanes + 1))
            self.values[scalar, 1].append(lane)
            self.values[ty].append(self.k("composite.insert", self.value(ty), lane, index=self.random.randrange(lanes)))

    def declare(self):
        ty, initializer = self.some_type(), self.random.randrange(2)
        if self.random.random() < 0.6:
            self.places.append((self.k.variable(vec(*ty), initializer=self.random.choice([None, initializer])), ty))
        else:
            self.arrays.append((self.k.variable(f"array<{vec(*ty)}, {LENGTH}>", initializer=initializer), ty))

    def load(self):
        pointer, ty = self.place()
        self.values[ty].append(self.k.load(pointer))

    def store(self):
        pointer, ty = self.place()
        if ty[1] > 1 and self.random.random() < 0.3:
            self.k.store(pointer, self.below(ty[1]), self.value((ty[0], 1)))
        else:
            self.k.store(pointer, None, self.value(ty))

    def peek(self):
        self.values["u32", 1].append(self.k.load(self.tally))

    def bump(self):
        """One place that is read and written all over the kernel, so that a stale load shows."""
        self.peek()
        self.k.store(self.tally, None, self.k("math.i_add", self.values["u32", 1][-1], self.random.randrange(1, 99)))

    def copy(self):
        if self.arrays and self.random.random() < 0.5:
            array, ty = self.random.choice(self.arrays)
            other = self.random.choice([name for name, other in self.arrays if other == ty])
            self.k("memory.copy", self.k.at(array, self.below(2)), self.k.at(other, self.below(2)), len=3)
        else:
            source, ty = self.place()
            self.k("memory.copy", source, self.place(ty)[0])

    def alias(self):
        """A pointer that could be either of two variables."""
        if self.places:
            first, ty = self.random.choice(self.places)
            second = self.random.choice([name for name, other in self.places if other == ty])
            self.places.append((self.k("cube.select", self.condition(), first, second), ty))

    def stray(self):
        """A checked access that may be out of range."""
        if self.arrays:
            array, ty = self.random.choice(self.arrays)
            pointer = self.k.at(array, self.below(2 * LENGTH), checked=True)
            self.values[ty].append(self.k.load(pointer))
            self.k.store(pointer, None, self.value(ty))

    def exchange(self):
        """Each unit reads what another wrote to shared memory, before and after a second write."""
        k, ty = self.k, self.some_type()
        array = k.variable(f"array<{vec(*ty)}, {self.units}>", "Shared")
        partner = k("bitwise.xor", self.unit, self.random.randrange(1, 8))
        for _ in range(self.random.randint(1, 2)):
            k.store(array, self.unit, self.value(ty))
            k("sync.sync")
            self.values[ty].append(k.load(array, partner))
            k("sync.sync")
        if self.random.random() < 0.7:
            k("cube.free", array)

    @contextmanager
    def scope(self, args=()):
        outer = self.values, self.places, self.arrays
        self.values = defaultdict(list, {ty: list(names) for ty, names in self.values.items()})
        self.places, self.arrays = list(self.places), list(self.arrays)
        for name, ty in args:
            self.values[ty].append(name)
        with self.k.region() as ops:
            yield ops
        self.values, self.places, self.arrays = outer

    def body(self, depth, together, yields, args=(), exits=False, first=None):
        with self.scope(args) as ops:
            leading = first() if first else []
            self.statements(self.random.randint(0, 5), depth, together)
            way_out = self.random.random() if exits else 1
            if way_out < 0.3 and self.loops:
                self.k("branch.break", [self.value(ty) for ty in self.loops[-1]])
            elif way_out < 0.4 and self.returns and depth > 1:
                self.publish_all()
                self.k("branch.return")
            else:
                self.k("branch.yield", leading + [self.value(ty) for ty in yields])
        return ops

    def result_types(self):
        return [self.some_type() for _ in range(self.random.randrange(3))]

    def control(self, op, operands, types, **fields):
        for ty, result in zip(
            types, self.k(op, *operands, types=[vec(*ty) for ty in types], **fields) or (), strict=True
        ):
            self.values[ty].append(result)

    def if_(self, depth, _):
        condition, types = self.condition(), self.result_types()
        regions = {name: self.body(depth, False, types, exits=True) for name in ("then", "else")}
        self.control("branch.if", [condition], types, **regions)

    def level(self, depth, together):
        types = self.result_types()
        self.control("tile.level", [], types, body=self.body(depth, together, types))

    def switch(self, depth, _):
        value, types = self.below(4), self.result_types()
        cases = [
            {"value": n, "body": self.body(depth, False, types, exits=True)} for n in self.random.sample(range(4), 2)
        ]
        self.control("branch.switch", [value], types, cases=cases, default=self.body(depth, False, types))

    @contextmanager
    def looping(self, state):
        self.loops.append(state)
        yield
        self.loops.pop()

    def range_loop(self, depth, together):
        """One that holds a sync must not be left early, so only the units that are apart may break."""
        types, together = self.result_types(), together and self.random.random() < 0.5
        end = {"u32": self.random.randrange(4)} if together else self.below(4)
        operands = [self.random.randrange(2), end, self.random.randint(1, 2), [self.value(ty) for ty in types]]
        args = [(self.k.fresh(), ty) for ty in [("u32", 1), *types]]
        outer, self.loops = self.loops, [] if together else [types]
        body = self.body(depth, together, types, args)
        self.loops = outer
        self.control("branch.range_loop", operands, types, args=[name for name, _ in args], body=body)

    def loop(self, depth, _):
        types, limit = self.result_types(), self.below(4)
        args = [(self.k.fresh(), ty) for ty in [("u32", 1), *types]]
        initial = [{"u32": 0}, *(self.value(ty) for ty in types)]

        def count():
            with self.k.if_(self.k("cmp.u_greater_than_or_equal", args[0][0], limit)):
                self.k("branch.break", [self.value(ty) for _, ty in args])
            return [self.k("math.i_add", args[0][0], 1)]

        with self.looping([ty for _, ty in args]):
            body = self.body(depth, False, types, args, first=count)
        self.control("branch.loop", [initial], [ty for _, ty in args], args=[name for name, _ in args], body=body)

    def while_(self, depth, _):
        k, limit = self.k, self.below(4)
        trips = k.variable("u32")
        with self.looping([]):
            with self.scope() as before:
                self.statements(self.random.randint(0, 2), depth, False)
                k.store(trips, None, k("math.i_add", k.load(trips), 1))
                k("branch.condition", k("cmp.u_less_than_or_equal", k.load(trips), limit))
            k("branch.while", before=before, after=self.body(depth, False, []))
