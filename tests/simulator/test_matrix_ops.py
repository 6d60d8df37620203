"""Each `matrix` op in each type and shape, against NumPy. Small integers keep every product exact."""

import numpy as np
import pytest

from tests.support.forms import DTYPES, OurJson
from tests.support.harness import ints, run_cuda

SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
PAIRS = [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("i8", "i32"), ("u8", "i32")]
FRAGMENTS = [*((*pair, shape) for pair in PAIRS for shape in SHAPES), ("tf32", "f32", (16, 16, 8))]
MANUAL = [
    *((element, element, total, k, "sm_80") for element, total in PAIRS[:3] for k in (8, 16)),
    *(("tf32", "tf32", "f32", k, "sm_80") for k in (4, 8)),
    *((a, b, "i32", k, "sm_80") for a in ("i8", "u8") for b in ("i8", "u8") for k in (16, 32)),
    *((a, b, "f32", 32, "sm_89") for a in ("e4m3", "e5m2") for b in ("e4m3", "e5m2")),
    ("f16", "f16", "f32", 8, "sm_75"),
    ("e2m3", "e3m2", "f32", 32, "sm_120"),
    ("e2m1", "e4m3", "f32", 32, "sm_120"),
]
PITCH = 48


def operands(shape, a, b):
    (m, n, k), rng = shape, np.random.default_rng(5)
    ranges = {"u8": (0, 256), "i8": (-128, 128)}
    left, right = rng.integers(*ranges.get(a, (-4, 5)), (m, k)), rng.integers(*ranges.get(b, (-4, 5)), (k, n))
    return left, right, rng.integers(-9, 10, (m, n))


def in_memory(matrix, layout):
    lines = matrix if layout == "RowMajor" else matrix.T
    return np.pad(lines, [(0, 0), (0, PITCH - lines.shape[1])]).ravel()


@pytest.mark.parametrize(("element", "total", "shape"), FRAGMENTS)
def test_fragments_multiply(form, element, total, shape):
    """The two forms take opposite layouts, so each operand is tested in both."""
    first, second = ("RowMajor", "ColMajor") if form is OurJson else ("ColMajor", "RowMajor")
    k, (a, b, c) = form(32), operands(shape, element, element)
    fragments = []
    for role, held, matrix, layout in (
        ("A", element, a, first),
        ("B", element, b, second),
        ("Accumulator", total, c, first),
    ):
        fragments.append(k.fragment(role, held, shape, "Undefined" if role == "Accumulator" else layout))
        k.load_fragment(fragments[-1], (k.bind(role, held, in_memory(matrix, layout)), 0), PITCH, layout)
    k.multiply(*fragments, fragments[2])
    wanted = in_memory(a @ b + c, second)
    k.store_fragment(fragments[2], (k.bind("out", total, wanted * 0), 0), PITCH, second)
    np.testing.assert_array_equal(k.run().clean["out"], wanted)


@pytest.mark.parametrize("target", ["sm_75", "sm_120"])
@pytest.mark.parametrize(("addend", "total"), [("f16", "f32"), ("f32", "f16")])
def test_the_sum_may_have_another_type_than_the_addend(addend, total, target):
    k, shape = OurJson(32), SHAPES[1]
    a, b, c = operands(shape, "f16", "f16")
    fragments = []
    for role, held, matrix in (("A", "f16", a), ("B", "f16", b), ("Accumulator", addend, c)):
        fragments.append(k.fragment(role, held, shape, "RowMajor"))
        k.load_fragment(fragments[-1], (k.bind(role, held, matrix), 0), matrix.shape[1], "RowMajor")
    result = k.fragment("Accumulator", total, shape, "RowMajor")
    k.multiply(*fragments, result)
    k.store_fragment(result, (k.bind("out", total, c * 0), 0), shape[1], "RowMajor")
    np.testing.assert_array_equal(k.run(target).clean["out"], (a @ b + c).ravel())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_fill_and_cast(form, narrow, shape):
    k, (_, b, _) = form(32), operands(shape, "f16", "f16")
    twos, right = k.fragment("A", "f16", shape, "RowMajor"), k.fragment("B", "f16", shape, "RowMajor")
    wide, cast = (k.fragment("Accumulator", element, shape, "Undefined") for element in ("f32", narrow))
    k.fill(twos, 2.0)
    k.fill(wide, 0.3)
    k.load_fragment(right, (k.bind("b", "f16", b), 0), shape[1], "RowMajor")
    k.multiply(twos, right, wide, wide)
    k.cast(wide, cast)
    k.store_fragment(cast, (k.bind("out", narrow, np.zeros(256)), 0), shape[1], "RowMajor")
    wanted = (np.full((shape[0], 16), 2) @ b + np.float32(0.3)).astype(np.float32).astype(DTYPES[narrow])
    np.testing.assert_array_equal(k.run().clean["out"], wanted.ravel())


@pytest.mark.parametrize(("left", "right", "total", "depth", "target"), MANUAL)
def test_manual_products_with_row_and_col_index(form, left, right, total, depth, target):
    k, shape = form(32), (16, 8, depth)
    a, b, c = operands(shape, left, right)

    def place(role, element, i, columns):
        row, column = (k.position(axis, (role, element, shape, "RowMajor"), i) for axis in ("row", "col"))
        return k.add(k.times(row, columns), column)

    registers = []
    for role, element, matrix in (("A", left, a), ("B", right, b), ("Accumulator", total, c)):
        buffer = k.bind(role, element, matrix.astype(np.float32))
        registers.append(k.array(element, matrix.size // 32, "Local"))
        for i in range(matrix.size // 32):
            k.store((registers[-1], i), k.load((buffer, place(role, element, i, matrix.shape[1]))))
    result, out = k.array(total, 4, "Local"), k.bind("out", total, c * 0)
    k.mma(shape, *registers, result)
    for i in range(4):
        k.store((out, place("Accumulator", total, i, 8)), k.load((result, i)))
    np.testing.assert_array_equal(k.run(target).clean["out"], (a @ b + c).ravel())


def by_lane(matrix, run):
    """Unit u holds a run of neighbours in row u / 4, then the same in the row 8 further on, then both further right."""
    tiles = [(row, column) for column in range(0, matrix.shape[1], 4 * run) for row in range(0, len(matrix), 8)]
    return np.ravel(
        [[matrix[row + u // 4, column + u % 4 * run :][:run] for row, column in tiles] for u in range(32)]
    ).astype(np.float32)


@pytest.mark.parametrize(
    ("left", "right", "depth", "scale", "blocks"),
    [
        ("e4m3", "e5m2", 32, "ue8m0", 1),
        ("e2m1", "e2m3", 32, "ue8m0", 1),
        ("e2m1x2", "e2m1x2", 64, "ue8m0", 2),
        ("e2m1x2", "e2m1x2", 64, "e4m3", 4),
    ],
)
def test_block_scaled_products(form, left, right, depth, scale, blocks):
    k, shape, units = form(32), (16, 8, depth), np.arange(32)
    a, b, c = operands(shape, left, right)
    registers = []
    for role, element, held in (("a", left, by_lane(a, depth // 8)), ("b", right, by_lane(b.T, depth // 8))):
        if element == "e2m1x2":
            codes = held.astype(DTYPES["e2m1"]).view(np.uint8)
            held = codes[0::2] | codes[1::2] << 4
        registers.append(k.own_share(k.bind(role, element, held), len(held) // 32))
    total = k.own_share(k.bind("c", "f32", by_lane(c, 2)), 4)
    of_rows, of_columns = (2.0 ** np.random.default_rng(n).integers(-3, 4, (n, 4)) for n in (16, 8))
    # Only the first two units of each four are asked for A's scales, and only the first for B's.
    given = {
        "scales_a": np.where(units[:, None] % 4 < 2, of_rows[units // 4 + units % 2 * 8], 64),
        "scales_b": np.where(units[:, None] % 4 < 1, of_columns[units // 4], 64),
    }
    scales = {name: k.load((k.bind(name, f"vec<{scale}, 4>", each), k.unit)) for name, each in given.items()}
    k.mma(shape, *registers, total, total, scales_factor=blocks, **scales)
    out = k.bind("out", "f32", c * 0)
    for i in range(4):
        k.store((out, k.add(k.times(k.unit, 4), i)), k.load((total, i)))
    block = np.arange(depth) * blocks // depth
    wanted = (a * of_rows[:, block]) @ (b * of_columns[:, block].T) + c
    np.testing.assert_array_equal(k.run("sm_120").clean["out"], by_lane(wanted, 2))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("factor", [1, 2, 4])
def test_ldmatrix_and_stmatrix(form, factor, transpose):
    k, rows, order = form(32), np.arange(256).reshape(32, 8), np.random.default_rng(6).permutation(32)
    x, held, back = (k.bind(name, "f16", rows * (name == "x")) for name in ("x", "held", "back"))
    tiles, copy = (k.array("f16", 256, alignment=16) for _ in range(2))
    registers, row = k.array("f16", 2 * factor, "Local"), k.load((k.bind("starts", "u32", 8 * order), k.unit))
    k.copy_all(tiles, x, 256)
    k.sync()
    k.ldmatrix((tiles, row), registers, factor, transpose)
    for i in range(2 * factor):
        k.store((held, k.add(k.times(k.unit, 8), i)), k.load((registers, i)))
    k.stmatrix(registers, (copy, k.times(k.unit, 8)), factor, transpose)
    k.sync()
    k.copy_all(back, copy, 64 * factor)
    outcome, loaded = k.run().clean, rows[order].reshape(4, 8, 8)
    for lane, tile, half in np.ndindex(32, factor, 2):
        at = lane // 4, 2 * (lane % 4) + half
        assert outcome["held"][8 * lane + 2 * tile + half] == loaded[tile][at[::-1] if transpose else at]
    np.testing.assert_array_equal(outcome["back"][: 64 * factor], loaded[:factor].ravel())


@pytest.mark.parametrize(
    ("units", "offset", "stride", "kind"),
    [
        (32, 4, 16, "misaligned"),
        (32, 0, 20, "misaligned"),
        (32, 272, 16, "out-of-bounds"),
        (48, 0, 16, "divergent-barrier"),
    ],
)
def test_a_bad_fragment_access_faults(units, offset, stride, kind):
    assert store_ones(units, offset, stride).only(kind, "fault").accesses


@pytest.mark.parametrize("is_synced", [False, True])
@pytest.mark.parametrize("store", ["stmatrix", "transposed", "RowMajor", "ColMajor"])
def test_a_unit_needs_a_barrier_to_read_any_part_of_a_stored_matrix_that_others_held(store, is_synced):
    """Each unit reads the 16 bytes at its own number, as cubek does. For `stmatrix` it gave that address itself."""
    k = OurJson(32)
    tile, own = k.array("f16", 256, alignment=32), k.times(k.unit, 8)
    if store.endswith("Major"):
        fragment = k.fragment("Accumulator", "f16", SHAPES[0], "Undefined")
        k.fill(fragment, 1.0)
        k.store_fragment(fragment, (tile, 0), 16, store)
    else:
        registers, one = k.array("f16", 8, "Local"), k.load((k.bind("one", "f16", [1]), 0))
        for i in range(8):
            k.store((registers, i), one)
        k.stmatrix(registers, (tile, own), 4, store == "transposed")
    if is_synced:
        k.op("sync.sync", scope="Plane")
    k.store((k.bind("out", "f16", np.zeros(32)), k.unit), k.load((tile, own)))
    outcome = k.run()
    assert (outcome.kinds, set(outcome["out"])) == ([] if is_synced else ["race"], {1})


def test_a_fragment_may_start_at_any_multiple_of_16_bytes():
    np.testing.assert_array_equal(np.flatnonzero(store_ones(32, 8, 16).clean["out"]), np.arange(8, 264))


def store_ones(units, offset, stride):
    k = OurJson(units)
    fragment, sizes = k.fragment("Accumulator", "f16", SHAPES[0], "Undefined"), k.bind("sizes", "u32", [offset, stride])
    k.fill(fragment, 1.0)
    k.store_fragment(
        fragment, (k.bind("out", "f16", np.zeros(512)), k.load((sizes, 0))), k.load((sizes, 1)), "RowMajor"
    )
    return k.run()


def test_f64_products_in_the_layout_of_the_isa():
    a, b, c = (matrix.astype(np.float64).ravel() for matrix in operands((8, 8, 4), "f64", "f64"))
    body = """asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
    : "+d"(c[2 * u]), "+d"(c[2 * u + 1]) : "d"(a[u]), "d"(b[u % 4 * 8 + u / 4]));"""
    np.testing.assert_array_equal(
        run_cuda(body, a=a, b=b, c=c).clean["c"], (a.reshape(8, 4) @ b.reshape(4, 8)).ravel() + c
    )


def test_4_bit_products_saturate():
    a, b, _ = operands((8, 8, 32), "s4", "s4")
    left, right = ((m.ravel()[0::2] & 15 | m.ravel()[1::2] << 4).astype(np.uint8).view(np.int32) for m in (a, b.T))
    body = """asm("mma.sync.aligned.m8n8k32.row.col.satfinite.s32.s4.s4.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
    : "+r"(c[2 * u]), "+r"(c[2 * u + 1]) : "r"(a[u]), "r"(b[u]));"""
    out = run_cuda(body, target="sm_80", a=left, b=right, c=ints(64) + (2**31 - 10)).clean["c"]
    np.testing.assert_array_equal(out, np.minimum(a @ b + 2**31 - 10, 2**31 - 1).ravel())


def test_scale_selectors_pick_a_byte_and_the_units_of_each_four():
    """A and B are all ones. A unit's byte has the exponent 4 x (its place among four) + the byte's, less 7."""
    body = """asm volatile("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X"
    ".f32.e4m3.e4m3.f32.ue8m0 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3}, %5, {2,1}, %5, {1,3};"
    : "+f"(d[4 * u]), "+f"(d[4 * u + 1]), "+f"(d[4 * u + 2]), "+f"(d[4 * u + 3])
    : "r"(0x38383838), "r"(0x7B7A7978 + u % 4 * 0x04040404));"""
    d = run_cuda(body, target="sm_120", d=np.zeros(128, np.float32)).clean["d"]
    assert (d.reshape(32, 4) == 32 * 2.0 ** (np.array([3, 3, 7, 7]) + 6)).all()
