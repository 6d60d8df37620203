"""Unrolling has one budget for the whole kernel, however its loops are arranged."""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from tests.support.sketch import DTYPES, Sketch, build, lower


def machine_ops(k):
    form = lower(k.kernel).machine_form
    return [op.definition.name for op in form.body.walk()]


def mix_in(k, total, value):
    """The order of the values shows in the result, and no pass can shorten the chain."""
    k.store(total, None, k("math.i_add", k("math.i_mul", k.load(total), 31), value))


def mixed(values):
    total = 0
    for value in values:
        total = (total * 31 + int(value)) % 2**32
    return total


def nest(depth, turns, space="Global", ends=lambda k, turns, outer: turns):
    k = Sketch(mode="unchecked")
    x, total = k.buffer("x", "u32", np.arange(64) ** 2), k.variable("u32", initializer=0)
    if space == "Shared":
        x = k.variable("array<u32, 64>", "Shared")
        k("memory.copy", k.at("x"), k.at(x), len=64)
    counter, index = None, k.builtin("UnitPos")
    with ExitStack() as loops:
        for _ in range(depth):
            counter = loops.enter_context(k.for_(0, ends(k, turns, counter)))
            index = k("math.i_add", index, counter)
            mix_in(k, total, k.load(x, index))
    k.store(k.buffer("out", "u32"), 0, k.load(total))
    return k


def indices_of_nest(depth, turns, start=0):
    for index in range(start, start + turns) if depth else ():
        yield index
        yield from indices_of_nest(depth - 1, turns, index)


@pytest.mark.parametrize("space", ["Global", "Shared"])
@pytest.mark.parametrize(("depth", "turns"), [(3, 12), (3, 16), (5, 4), (12, 2)])
def test_nested_loops_do_not_multiply(depth, turns, space):
    assert len(machine_ops(nest(depth, turns, space))) < 1000


@pytest.mark.parametrize("space", ["Global", "Shared"])
def test_a_partly_unrolled_nest_runs_each_turn_in_order(space):
    assert nest(3, 7, space).results()["out"].tolist() == [mixed(index**2 for index in indices_of_nest(3, 7))]


def test_nor_do_loops_whose_ends_are_known_only_once_the_outer_ones_are_unrolled():
    def ends(k, turns, outer):
        return turns if outer is None else k("math.i_add", outer, 6)

    assert len(machine_ops(nest(4, 8, ends=ends))) < 1000


def test_a_small_nest_is_unrolled_whole():
    assert "branch.range_loop" not in machine_ops(nest(2, 4))


def through_an_array(k, x, total, rounds):
    array = k.variable("array<u32, 64>")
    with k.for_(0, 64) as i:
        k.store(array, i, k.load(x, i))
    with k.for_(0, rounds) as turn, k.for_(0, 64) as i:
        mix_in(k, total, k.load(array, k("math.u_rem", k("math.i_add", i, turn), 64)))


def in_a_row(short_loops=0, arrays=0, rounds=1):
    k = Sketch(mode="unchecked")
    x, total = k.buffer("x", "u32", np.arange(64)), k.variable("u32", initializer=0)
    for _ in range(short_loops):
        with k.for_(0, 32) as i:
            mix_in(k, total, k.load(x, i))
    for _ in range(arrays):
        through_an_array(k, x, total, rounds)
    k.store(k.buffer("out", "u32"), 0, k.load(total))
    return k


def test_short_loops_in_a_row_share_the_budget():
    assert len(machine_ops(in_a_row(short_loops=200))) < 8000


def test_loops_over_local_arrays_share_it_too():
    k = in_a_row(arrays=40, rounds=12)
    assert len(machine_ops(k)) < 20_000
    assert 0 < lower(k.kernel).cuda.source.count("#pragma unroll") < 3 * 40


def test_short_loops_leave_enough_to_put_a_later_array_in_registers():
    assert build(in_a_row(short_loops=100, arrays=1).kernel)[1].resources.stack_bytes == 0


def turns_of(start, end, step, ty):
    counter, limits = start, np.iinfo(DTYPES[ty])
    while counter < end:
        yield counter
        counter = (counter + step - limits.min) % 2**limits.bits + limits.min


@pytest.mark.parametrize("is_while", [False, True], ids=["for", "while"])
@pytest.mark.parametrize(
    ("ty", "start", "step"), [("u32", None, 1), ("i32", None, 1), ("u64", None, 1), ("u32", 3, 2), ("i32", -5, 4)]
)
def test_a_loop_in_groups_of_turns_runs_each_turn_in_order(ty, start, step, is_while):
    limits, items = np.iinfo(DTYPES[ty]), np.arange(16) ** 2
    starts = [start] if start else [limits.min, 2, limits.max - 19]
    bounds = [(first, max(first + distance, limits.min)) for first in starts for distance in range(-2, 20)]
    k = Sketch(len(bounds), mode="unchecked")
    unit, x, total = k.builtin("UnitPos"), k.buffer("x", "u32", items), k.variable("u32", initializer=0)
    firsts, ends = (np.array(column, DTYPES[ty]) for column in zip(*bounds, strict=True))
    first, end = start or k.load(k.buffer("firsts", ty, firsts), unit), k.load(k.buffer("ends", ty, ends), unit)
    with counting_while(k, ty, first, end, step) if is_while else k.for_(first, end, step) as counter:
        mix_in(k, total, k.load(x, k("bitwise.and", counter, 15)))
    k.store(k.buffer("out", "u32", len(bounds)), unit, k.load(total))
    assert machine_ops(k).count("branch.range_loop") == 2
    expected = [mixed(items[turn % 16] for turn in turns_of(*pair, step, ty)) for pair in bounds]
    assert k.run().clean["out"].tolist() == expected


@contextmanager
def counting_while(k, ty, first, end, step):
    counter = k.variable(ty)
    k.store(counter, None, first)
    with k.region() as before:
        k("branch.condition", k(f"cmp.{ty[0].replace('i', 's')}_less_than", k.load(counter), end))
    with k.region() as after:
        yield k.load(counter)
        k.store(counter, None, k("math.i_add", k.load(counter), step))
    k("branch.while", before=before, after=after)


def test_a_loop_that_each_unit_enters_once_at_most_is_a_branch():
    k = Sketch(64, mode="unchecked")
    with k.for_(k.builtin("UnitPos"), 37, 64) as counter:
        k.store(k.buffer("out", "u32", 37), counter, counter)
    assert "branch.range_loop" not in machine_ops(k)
    assert k.run().clean["out"].tolist() == list(range(37))


def test_the_assembler_may_not_unroll_a_huge_nest_whole():
    assert '.pragma "nounroll"' in build(nest(3, 16).kernel)[1].ptx
    assert ".pragma" not in build(nest(2, 12).kernel)[1].ptx


def test_a_step_is_not_read_for_a_loop_that_makes_no_turn():
    k = Sketch(mode="unchecked")
    tensor, counter = k.buffer("x", "u32", 4, kind="tensor", shape=[4]), k.variable("u32")
    with k.region() as before:
        k("branch.condition", k("cmp.u_less_than", k.load(counter), k.scalar("n", "u32", 0)))
    with k.region() as after:
        k.store(tensor, k.load(counter), 1)
        step = k("cube.stride", k.scalar("dim", "u32", 1000), buffer_idx=tensor)
        k.store(counter, None, k("math.i_add", k.load(counter), step))
    k("branch.while", before=before, after=after)
    assert k.run().clean["x"].tolist() == [0] * 4
