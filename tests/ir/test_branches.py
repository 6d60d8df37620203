"""What a condition settles, and the branches that merge or become selects."""

import operator
from itertools import product

import numpy as np
import pytest

from tests.support.sketch import Sketch, lower

TESTS = {"less_than": operator.lt, "less_than_or_equal": operator.le, "greater_than": operator.gt}
TESTS |= {"greater_than_or_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne}


def branches(k):
    return sum(op.definition.name == "branch.if" for op in lower(k.kernel).machine_form.body.walk())


@pytest.mark.parametrize("outer", TESTS)
@pytest.mark.parametrize("scalar", ["u32", "i32"])
def test_each_test_within_each_other_holds_where_it_should(scalar, outer):
    limits = np.iinfo(scalar.replace("u", "uint").replace("i3", "int3"))
    numbers = np.array([limits.min, limits.min + 1, 0, 1, 6, 7, 8, 9, limits.max - 1, limits.max], limits.dtype)
    inner = list(product(TESTS, [(0, 6), (0, 7), (0, 8), (1, 8), (2, 1)]))
    k = Sketch(len(numbers), mode="unchecked")
    unit, out = k.builtin("UnitPos"), k.buffer("out", "u32", len(inner) * len(numbers))
    number = k.load(k.buffer("x", scalar, numbers), unit)

    def compare(test, lhs, rhs):
        return k(f"cmp.{'i' if 'than' not in test else 's' if limits.min else 'u'}_{test}", lhs, rhs)

    def test_all():
        for row, (test, (offset, limit)) in enumerate(inner):
            with k.if_(compare(test, k("math.i_add", number, offset), limit)):
                k.store(out, k("math.i_add", unit, row * len(numbers)), 1)

    with k.if_(compare(outer, number, 7)):
        test_all()
    with k.else_():
        test_all()
    expected = [TESTS[test](numbers + offset, limit) for test, (offset, limit) in inner]
    assert k.run().clean["out"].tolist() == np.concatenate(expected).tolist()
    assert branches(k) < 2 * len(inner)


def test_a_guard_goes_after_a_return_for_the_same_reason():
    k = Sketch(4)
    unit, x = k.builtin("UnitPos"), k.buffer("x", "u32", [1, 2, 3])
    with k.if_(k("cmp.u_greater_than_or_equal", unit, k("cube.buffer_len", buffer_idx=x))):
        k("branch.return")
    k.store(x, unit, k("math.i_add", k.load(x, unit), 1))
    assert branches(k) == 1
    assert k.run().clean["x"].tolist() == [2, 3, 4]


def test_what_an_arm_knows_does_not_leave_a_loop_with_its_ops():
    k = Sketch(mode="unchecked")
    n, out = k.scalar("n", "u32", 20), k.buffer("out", "u32", 2)
    with k.for_(0, k.scalar("turns", "u32", 1)):
        with k.if_(k("cmp.u_less_than", n, 8)):
            k.store(out, 0, k("cmp.u_min", k("math.i_add", n, 1), 16))
        k.store(out, 1, k("cmp.u_min", k("math.i_add", n, 1), 16))
    assert k.run().clean["out"].tolist() == [0, 16]


def test_guards_on_one_index_merge_and_a_dropped_load_still_gives_zero():
    k = Sketch(4)
    unit, x, out = k.builtin("UnitPos"), k.buffer("x", "u32", [1, 2]), k.buffer("out", "u32", 4)
    for _ in range(2):
        item = k.load(x, unit)
        k.store(x, unit, k("math.i_mul", item, 3))
    k("memory.store", k.at(out, unit, checked=False), k("math.i_add", item, 100))
    assert branches(k) == 1
    result = k.run().clean
    assert (result["x"].tolist(), result["out"].tolist()) == ([9, 18], [103, 106, 100, 100])


def test_branches_do_not_merge_round_an_op_that_the_plane_does_together():
    k = Sketch(32, mode="unchecked")
    unit, out = k.builtin("UnitPos"), k.buffer("out", "u32", 32)
    is_low = k("cmp.u_less_than", unit, 4)
    with k.if_(is_low):
        k.store(out, unit, 1)
    with k.if_(is_low):
        k.store(out, unit, k("plane.i_sum", unit))
    assert branches(k) == 2


def choice(k, condition, then, otherwise):
    arms = {}
    for name, fill in ("then", then), ("else", otherwise):
        with k.region() as arms[name]:
            k("branch.yield", [fill()])
    return k("branch.if", condition, types=["u32"], **arms)[0]


def test_a_load_is_not_run_on_speculation():
    k = Sketch(mode="unchecked")
    index, x = k.scalar("i", "u32", 1000), k.buffer("x", "u32", [5])
    chosen = choice(k, k("cmp.u_less_than", index, 1), lambda: k.load(x, index), lambda: 7)
    k.store(k.buffer("out", "u32"), 0, chosen)
    assert k.run().clean["out"].tolist() == [7]


@pytest.mark.parametrize(("is_reached", "kinds"), [(True, ["uninitialised"]), (False, [])])
def test_an_undefined_condition_is_found_just_where_its_branch_would_have_run(is_reached, kinds):
    """Both arms give 9, so the selects alone would show nothing."""
    k = Sketch(mode="unchecked")
    n, undefined = k.scalar("n", "u32", 3), k.load(k.variable("array<u32, 4>"), 1)
    is_small = k("cmp.u_less_than", undefined, 5)
    chosen = choice(
        k,
        k("cube.bool_not", k.scalar("skips", "bool", not is_reached)),
        lambda: choice(k, is_small, lambda: k("math.i_mul", n, n), lambda: k("math.i_add", n, 6)),
        lambda: 9,
    )
    k.store(k.buffer("out", "u32"), 0, chosen)
    result = k.run()
    assert (branches(k), result.kinds, result["out"].tolist()) == (0, kinds, [9])


def test_an_undefined_guard_is_found_though_the_one_inside_it_fails():
    k = Sketch(mode="unchecked")
    n, undefined = k.scalar("n", "u32", 3), k.load(k.variable("array<u32, 4>"), 1)
    with k.if_(k("cmp.u_less_than", undefined, 5)), k.if_(k("cmp.u_less_than", n, 2)):
        k.store(k.buffer("out", "u32"), 0, 1)
    assert (branches(k), k.run().kinds) == (1, ["uninitialised"])
