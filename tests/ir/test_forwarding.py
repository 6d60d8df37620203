"""A load may take what its unit stored only while nothing else can have written there. No finding may go with it."""

import numpy as np
import pytest

from tests.support.samples import kernel, sample
from tests.support.sketch import Sketch, lower, read

LOAD, STORE = "memory.load", "memory.store"


def loads_in(kernel, **options):
    return sum(op.definition.name == "machine.load" for op in lower(kernel, **options).machine_form.body.walk())


def is_forwarded(*between, pointer="s", **options):
    def loads(*ops):
        use = sample("cube.printf", format_string="%f", args=["again"])
        body = sample(STORE, ptr=pointer), *between, *ops, use
        return loads_in(read(kernel(*body, mode="unchecked")), **options)

    without_the_load = loads(sample("builtin.constant", value=1, type="f32", result="again"))
    return loads(sample(LOAD, ptr=pointer, result="again")) == without_the_load


@pytest.mark.parametrize(
    "between",
    [
        sample("branch.if", then=[sample("memory.copy")]),
        sample("branch.range_loop", end=9, body=[sample("atomic.f_add", ptr="s")]),
        *map(sample, ["sync.sync", "barrier.wait", "barrier.arrive", "barrier.arrive_and_wait", "cube.asm"]),
        *map(sample, ["tma.load", "barrier.memcpy_async", "matrix.stmatrix", "atomic.load", "atomic.store"]),
        sample("sync.sync", scope="Plane"),
    ],
    ids=lambda op: op["op"],
)
def test_a_store_is_not_forwarded_past_a_write_a_wait_or_a_signal(between):
    assert not is_forwarded(between)


def test_a_store_is_forwarded_past_what_cannot_change_it():
    assert is_forwarded(sample(STORE, ptr="g"), sample(STORE, ptr="local"))
    assert is_forwarded(sample(STORE, ptr="gu", value=1), pointer="g")
    assert not is_forwarded(sample(STORE, ptr="gu", value=1), pointer="g", overlapping_buffers=True)


@pytest.mark.parametrize(("first_is_chosen", "expected"), [(True, 9), (False, 5)])
def test_a_pointer_that_may_be_into_either_array_ends_what_is_known_of_both(first_is_chosen, expected):
    k = Sketch(mode="unchecked")
    first, second = (k.at(k.variable("array<u32, 4>", "Shared"), 1) for _ in range(2))
    k.store(first, None, 5)
    k.store(k("cube.select", k.scalar("which", "bool", first_is_chosen), first, second), None, 9)
    k.store(k.buffer("out", "u32"), 0, k.load(first))
    assert k.run().clean["out"].tolist() == [expected]


def test_a_store_to_part_of_an_item_ends_what_is_known_of_it():
    k = Sketch(mode="unchecked")
    item = k.at(k.buffer("x", "u64"))
    k.store(item, None, k.scalar("n", "u64", 2**64 - 1))
    k.store(k("cube.reinterpret_cast", item, type="ptr<array<u8, 8>, Global<0>>"), 7, 1)
    k.store(k.buffer("out", "u64"), 0, k.load(item))
    assert k.run().clean["out"].tolist() == [2**57 - 1]


@pytest.mark.parametrize("scalar", ["i8", "u8", "i16", "f16"])
def test_a_narrow_item_comes_back_as_memory_would_give_it(scalar):
    k = Sketch(mode="unchecked")
    x = k.buffer("x", scalar)
    k.store(x, 0, k("cube.cast", k.scalar("n", "u32", 0x180), type=scalar))
    k.store(k.buffer("out", "i32"), 0, k("cube.cast", k.load(x, 0), type="i32"))
    assert loads_in(k.kernel) == 0
    assert k.run().clean["out"].tolist() == [{"i8": -128, "u8": 128}.get(scalar, 0x180)]


def test_a_nan_keeps_its_bits():
    k, bits = Sketch(mode="unchecked"), np.array([0xFFA0_1234], "u4")
    given, x = k.buffer("given", "f32", bits.view("f4")), k.buffer("x", "f32")
    k.store(x, 0, k.load(given, 0))
    k.store(k.buffer("out", "u32"), 0, k("cube.reinterpret_cast", k.load(x, 0), type="u32"))
    assert k.run().clean["out"].tolist() == bits.tolist()


def test_a_race_with_a_forwarded_load_is_still_found():
    k = Sketch(2, mode="unchecked")
    unit, cell = k.builtin("UnitPos"), k.variable("u32", "Shared")
    k.store(cell, None, unit)
    k.store(k.buffer("out", "u32", 2), unit, k.load(cell))
    assert loads_in(k.kernel) == 0
    assert k.run().kinds == ["race"]


def test_an_array_that_starts_anew_has_nothing_from_the_last_turn():
    k = Sketch(mode="unchecked")
    index, out = k.scalar("i", "u32", 3), k.buffer("out", "u32", 2)
    with k.for_(0, 2) as turn:
        array = k.variable("array<u32, 300>")
        with k.if_(k("cmp.i_equal", turn, 0)):
            k.store(array, index, 7)
        k.store(out, turn, k("math.i_add", k.load(array, index), 1))
    assert k.run().kinds == ["uninitialised"]


def test_accesses_to_two_shared_arrays_merge_past_each_other():
    k = Sketch(mode="unchecked")
    first, second = (k.variable("array<u32, 64>", "Shared") for _ in range(2))
    starts = [k("math.i_mul", k.scalar(name, "u32", 1), 4) for name in "ij"]
    for item in range(4):
        for array, start in zip((first, second), starts, strict=True):
            k.store(array, k("math.i_add", start, item), item)
    k("sync.sync")
    k.store(k.buffer("out", "u32"), 0, k("math.i_add", k.load(first, 5), k.load(second, 7)))
    stores = [op for op in lower(k.kernel).machine_form.body.walk() if op.attrs.get("type")]
    assert [len(op.operands) - 1 for op in stores] == [4, 4, 1]
    assert k.run().clean["out"].tolist() == [4]
