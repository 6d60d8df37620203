"""Statements of a random kernel in the shapes that the optimiser looks for, which chance alone would seldom make.

Each takes the generator, and may stand anywhere.
"""

U32, F32 = ("u32", 1), ("f32", 1)
_TESTS = ("u_less_than", "u_less_than_or_equal", "u_greater_than", "u_greater_than_or_equal", "i_equal", "i_not_equal")
_ITEMS = 8


def _small(g, limit=16):
    """A number that only the launch settles."""
    return g.k("math.u_rem", g.k("math.i_add", g.loaded(U32), g.unit), limit)


def _mix_in(g, total, value):
    g.k.store(total, None, g.k("math.i_add", g.k("math.i_mul", g.k.load(total), 31), value))


def _test(g, *sides):
    return g.k(f"cmp.{g.random.choice(_TESTS)}", *g.random.sample(sides, 2))


def _own_items(g):
    """An array that is in memory, and where this unit's items start in it."""
    k, space = g.k, g.random.choice(["Global", "Shared", "Local"])
    if space == "Global":
        array = k.buffer(k.fresh(), "u32", g.draw("u32", g.units * g.cubes * _ITEMS))
        return array, k("math.i_mul", g.position, _ITEMS)
    if space == "Local":
        return k.variable(f"array<u32, {40 * _ITEMS}>", initializer=3), k("math.i_mul", _small(g), _ITEMS)
    array, first = k.variable(f"array<u32, {g.units * _ITEMS}>", "Shared"), k("math.i_mul", g.unit, _ITEMS)
    for item in range(_ITEMS):
        k.store(array, k("math.i_add", first, item), item)
    return array, first


def stores_and_loads(g):
    """At indices that are equal, near or unknown, and through views of other widths."""
    k, total = g.k, g.k.variable("u32", initializer=1)
    arrays = [_own_items(g) for _ in range(2)]
    unknown = _small(g, _ITEMS)

    def place():
        array, first = g.random.choice(arrays)
        pointer = k.at(array, k("math.i_add", first, g.random.choice([0, 0, 1, 2, unknown])), checked=False)
        scalar = g.random.choice(["u32", "u32", "u32", "i32", "u16", "i8"])
        if scalar == "u32":
            return pointer, scalar
        names = [each["name"] for each in k.params if "buffer" in each]
        space = f"Global<{list(k.arrays).index(array)}>" if array in names else _space_of(k, array)
        count = {"i32": 1, "u16": 2, "i8": 4}[scalar]
        view = k("cube.reinterpret_cast", pointer, type=f"ptr<array<{scalar}, {count}>, {space}>")
        return k.at(view, g.random.randrange(count)), scalar

    for _ in range(g.random.randint(4, 9)):
        pointer, scalar = place()
        if (way := g.random.random()) < 0.5:
            _mix_in(g, total, k("cube.cast", k.load(pointer), type="u32"))
            continue
        value = k("cube.cast", k("math.i_add", k.load(total), unknown), type=scalar)
        with k.if_(_test(g, unknown, 4)) if way < 0.65 else k.region(k.ops):
            k.store(pointer, None, value)
    g.show(U32, k.load(total))


def _space_of(k, variable):
    return next(op["addr_space"] for op in k.ops if op.get("result") == variable)


def close_bounds(g):
    """Tests within tests, of one number against limits that may just settle the next."""
    k, total = g.k, g.k.variable("u32", initializer=1)
    number, other = _small(g, 8), _small(g, 8)

    def nest(depth):
        moved = k("math.i_add", number, g.random.choice([0, 0, 1, 2**32 - 2]))
        with k.if_(_test(g, moved, g.random.choice([other, 3, 4, 5]))):
            _mix_in(g, total, k("cmp.u_min", number, g.random.choice([other, 4])))
            if depth:
                nest(depth - 1)
        with k.else_():
            if depth:
                nest(depth - 1)

    nest(2)
    g.show(U32, k.load(total))


def repeated_guards(g):
    """Accesses at one checked index, which half the units have out of range."""
    k, buffer = g.k, g.input(U32)
    pointer = k.at(buffer, k("math.i_mul", g.position, 2), checked=True)
    for _ in range(g.random.randint(1, 3)):
        before = k.load(pointer)
        k.store(pointer, None, k("math.i_add", k("math.i_mul", before, 3), g.value(U32)))
    g.show(U32, g.random.choice([before, k.load(pointer)]))


def counted_while(g):
    """Its counter adds a step, doubles or halves."""
    k, total, items = g.k, g.k.variable("u32", initializer=1), g.input(U32)
    first, op, amount, test, limit = g.random.choice(
        [
            (g.random.choice([0, 4]), "math.i_add", g.random.choice([1, 3, 4]), "u_less_than", 13),
            (_small(g), "math.i_add", g.random.choice([1, 2]), "u_less_than", _small(g)),
            (g.random.choice([1, 2]), "math.i_mul", 2, "u_less_than_or_equal", g.random.choice([8, _small(g)])),
            (g.random.choice([12, _small(g)]), "bitwise.shr", 1, "u_greater_than", 0),
        ]
    )
    counter = k.variable("u32")
    k.store(counter, None, first)
    with k.region() as before:
        k("branch.condition", k(f"cmp.{test}", k.load(counter), limit))
    with k.region() as after:
        now = k.load(counter)
        _mix_in(g, total, k("math.i_add", k.load(items, now), k("bitwise.and", now, g.random.choice([1, 3, 16]))))
        k.store(counter, None, k(op, now, amount))
    k("branch.while", before=before, after=after)
    g.show(U32, k("bitwise.xor", k.load(total), k.load(counter)))


def long_loop(g):
    k, total, items = g.k, g.k.variable("u32", initializer=1), g.input(U32)
    start = g.random.choice([0, 0, 1, _small(g, 4)])
    with k.for_(start, g.random.choice([_small(g), _small(g), _small(g, 3)]), g.random.choice([1, 1, 2])) as counter:
        _mix_in(g, total, k.load(items, counter))
    g.show(U32, k.load(total))


def sine_and_cosine(g):
    k = g.k
    small = k("math.f_mul", k("cube.cast", _small(g, 1000), type="f32"), g.random.choice([0.01, 100, 1e9]))
    angle = g.random.choice([g.loaded(F32), small])
    for op in g.random.sample(["math.sin", "math.cos"], g.random.randint(1, 2)):
        g.show(F32, k(op, angle))


ALL = [stores_and_loads, stores_and_loads, close_bounds, repeated_guards, counted_while, long_loop, sine_and_cosine]
