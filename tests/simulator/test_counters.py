"""The counters against published figures and against their rules, and the advice against the counters."""

import re

import numpy as np
import pytest

from app.simulator import Plan
from app.simulator.counters.costs import IDLE, Shape, costs
from tests.simulator.test_pipelines import example
from tests.support.forms import run_document
from tests.support.harness import ints, run_cuda
from tests.support.sketch import Sketch

COUNTING = Plan(counters=True, line_ops=range(1, 40))
"""Each line of the CUDA is an op."""
LOADS = """__device__ inline int load4(void* p) { return *(volatile int*)p; }
__device__ inline int load16(void* p) { int a, b, c, d;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "l"(__cvta_generic_to_shared(p))); return a + b + c + d; }
__device__ inline int x4(void* p) { int a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(__cvta_generic_to_shared(p))); return a + b + c + d; }
__device__ inline int x2(void* p) { int a, b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a), "=r"(b) : "l"(__cvta_generic_to_shared(p))); return a + b; }""".replace("\n", " ")


def profile(body, units=32, cubes=1, shared=None, plan=COUNTING, **buffers):
    result = run_cuda(body, units, cubes, shared, LOADS, plan=plan, **buffers).result
    assert result.status == "ok"
    return result.counters


def scaled(counters, factor, *names):
    return [counters.totals[name] * factor for name in names]


def transpose(pitch, side=128, plan=COUNTING):
    body = f"""int x = blockIdx.x * 32, y = blockIdx.y * 32;
    for (int n = threadIdx.y; n < 32; n += 8) s[n * {pitch} + u] = a[(y + n) * {side} + x + u];
    __syncthreads();
    for (int n = threadIdx.y; n < 32; n += 8) b[(x + n) * {side} + y + u] = s[u * {pitch} + n];"""
    cubes = (side // 32, side // 32, 1)
    return profile(body, (32, 8, 1), cubes, {"s": 32 * pitch}, plan, a=ints(side**2), b=ints(side**2))


GLOBAL = ("global_load_requests", "global_load_sectors", "global_store_requests", "global_store_sectors")
SHARED = ("shared_load_wavefronts", "shared_load_conflicts", "shared_store_wavefronts", "shared_store_conflicts")


def test_nsight_computes_transposes():
    factor = (8192 // 128) ** 2
    assert scaled(transpose(32), factor, *GLOBAL) == [2_097_152, 8_388_608] * 2
    assert scaled(transpose(32), factor, *SHARED) == [69_206_016 - 2_097_152, 65_011_712, 2_097_152, 0]
    assert scaled(transpose(33), factor, *SHARED) == [4_194_304 // 2, 0] * 2


@pytest.mark.parametrize(
    ("body", "warps", "sectors"),
    [
        ("for (int n = 0; n < 3; n++) y[3 * i + n] = x[3 * i + n] + 1;", 32_768, 2_359_296),
        ("y[i] = x[i] + 1;", 98_304, 786_432),
    ],
)
def test_nsight_computes_doubles(body, warps, sectors):
    counters = profile(body, 256, 4, x=np.zeros(3072), y=np.zeros(3072))
    assert scaled(counters, warps // 32, *GLOBAL) == [98_304, sectors] * 2


def test_nsight_computes_sobel():
    body = """int x = blockIdx.x * 16 + u, y = blockIdx.y * 16 + threadIdx.y, total = 0;
    for (int row = y - 1; row <= y + 1; row++) for (int column = x - 1; column <= x + 1; column++)
        if (row >= 0 && row < 1024 && column >= 0 && column < 1024) total += image[4 * (row * 1024 + column)];
    if (total) out[0] = 1;"""
    counters = profile(body, (16, 16, 1), (64, 64, 1), image=np.zeros(4 << 20, np.uint8), out=ints(1))
    assert scaled(counters, 1, *GLOBAL[:2]) == [294_912, 1_565_700]


def test_the_forums_transpose_of_doubles():
    body = """double* tile = (double*)s; int at = blockIdx.x * 1024 + threadIdx.y * 32 + u;
    tile[32 * u + threadIdx.y] = x[at]; __syncthreads(); y[at] = tile[32 * threadIdx.y + u];"""
    counters = profile(body, (32, 32, 1), 2, {"s": 2048}, x=np.zeros(2048), y=np.zeros(2048))
    assert scaled(counters, 524_288 // 64, *GLOBAL[1::2]) == [4_194_304] * 2
    assert scaled(counters, 524_288 // 64, *SHARED) == [1_048_576, 0, 16_777_216, 15_728_640]


def of_shared_loads(loads):
    body = f"char* m = (char*)s; out[u] = {loads};"
    return profile(body, shared={"s": 1024}, out=ints(32))


@pytest.mark.parametrize(("address", "wanted"), [("32 * (u % 16)", [8, 4]), ("32 * (u / 16)", [2, 0])])
def test_the_forums_wide_loads(address, wanted):
    assert scaled(of_shared_loads(f"load16(m + {address})"), 1, *SHARED[:2]) == wanted


@pytest.mark.parametrize(
    ("loads", "repeats", "conflicts"),
    [
        ("x4(m + 32 * (u % 16) + 16 * (u / 16)) + x2(m + 16 * (u % 16))", 8192 * 64, 2_097_152),
        ("x4(m + 32 * (u % 16) + 16 * (u / 16 ^ u / 4 % 2)) + x2(m + 16 * (u % 16))", 8192 * 64, 0),
        ("x4(m + 32 * (u % 16) + 16 * (u / 16)) + x2(m + 256 * (u % 16))", 512 * 64 * 4, 2_359_296),
    ],
)
def test_leetcudas_matrix_loads(loads, repeats, conflicts):
    assert scaled(of_shared_loads(loads), repeats, "shared_load_conflicts") == [conflicts]


def wavefronts_by_the_rules(row, size, is_load):
    active = {lane: address for lane, address in enumerate(row) if address != IDLE}
    length = min(32, 128 // size)
    if is_load and any(all(active.get(lane ^ bit, at) == at for lane, at in active.items()) for bit in (1, 2)):
        length = min(32, 2 * length)
    busiest = []
    for first in range(0, 32, length):
        addresses = [at for lane, at in active.items() if first <= lane < first + length]
        words = {byte // 4 for at in addresses for byte in range(at, at + size)}
        busiest += [max(np.bincount([word % 32 for word in words]))] if words else []
    return sum(busiest), len(busiest)


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
def test_random_requests_cost_what_the_rules_say(size):
    rng = np.random.default_rng(size)
    rows = rng.integers(rng.choice([4, 40, 400], (90, 1)), size=(90, 32)) * size
    rows[::3] = rows[::3, np.arange(32) & ~1]
    rows[1::6] = rows[1::6, np.arange(32) & ~2]
    rows[:, 1:][rng.random((90, 31)) < rng.choice([0, 0.3, 0.9], (90, 1))] = IDLE
    for action in ("load", "store"):
        wanted = [wavefronts_by_the_rules(row, size, action == "load") for row in rows.tolist()]
        assert list(zip(*costs(Shape("shared", action, size), rows), strict=True)) == wanted
    sectors = [len({address // 32 for address in row if address != IDLE}) for row in rows.tolist()]
    assert costs(Shape("global", "load", size), rows).actual.tolist() == sectors


def test_planes_with_patterns_of_their_own_are_each_counted():
    rng = np.random.default_rng(1)
    places = np.where(rng.random((24, 32)) < 0.2, -1, rng.integers(8, size=(24, 1)) + np.arange(32)).astype(np.int32)
    places[::2] = places[0]
    counters = profile("if (places[i] >= 0)\nout[i] = x[places[i]];", 96, 8, places=places, x=ints(40), out=ints(768))
    sectors = sum(len({at // 8 for at in row if at >= 0}) for row in places.tolist())
    assert counters.totals["global_load_sectors"] == 24 * 4 + sectors


def worst(counters):
    return counters.ops[0].problems[0]


@pytest.mark.parametrize(
    ("loads", "pitch"),
    [
        ("load4(s + u * PITCH)", 32),
        ("load4(s + u * PITCH)", 24),
        ("load4(s + u / 8 * PITCH + u % 8)", 32),
        ("load4(s + u / 16 * PITCH + u % 16)", 36),
        ("load16(s + u * PITCH)", 16),
        ("x4(s + u % 16 * PITCH + u / 16 * 4)", 32),
    ],
)
def test_the_padding_that_is_advised_ends_the_conflicts(loads, pitch):
    problem = worst(of_shared_loads(loads.replace("PITCH", str(pitch))))
    assert (problem.counter, problem.array) == ("shared_load_wavefronts", "s")
    padding = re.search(r"pad each row by (\w+) item", problem.advice)[1]
    padded = loads.replace("PITCH", str(pitch + int(padding.replace("one", "1"))))
    assert of_shared_loads(padded).totals["shared_load_conflicts"] == 0


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        ("x[64 * u] = 1;", "256 bytes apart in `x`: let neighbouring lanes take neighbouring items", "x[u] = 1;"),
        ("x[2 * u] = 1;\nx[2 * u + 1 + x[4000]] = 1;", "take its 8 bytes as one vector", "((int2*)x)[u] = {1, 1};"),
        ("x[3 * u] = 1;", "12 bytes apart in `x`: let neighbouring lanes take neighbouring items, thr", "x[u] = 1;"),
        ("x[8 * u] = 1;", "32 bytes apart in `x`: let neighbouring lanes take neighbouring items, thr", "x[u] = 1;"),
        ("x[u + 1] = 1;", "start 4 bytes past a sector's edge", "x[u + 8] = 1;"),
        ("x[u / 2 * 64 + u % 2] = 1;", "runs of only 8 bytes", "x[u / 8 * 64 + u % 8] = 1;"),
        ("x[u * u * 4] = 1;", "scattered", "x[u] = 1;"),
        ("atomicAdd(x + u / 16, u);", "16 lanes update the same item", "if (u % 16 == 0) atomicAdd(x + u / 16, 9);"),
        ("s[2 * u] = 1;", "Lanes are 8 bytes apart in `s`: let neighbouring lanes", "s[u] = 1;"),
    ],
)
def test_other_advice_ends_its_problem(before, words, after):
    assert words in worst(profile(before, shared={"s": 64}, x=ints(4096))).advice
    assert not any(op.problems for op in profile(after, shared={"s": 64}, x=ints(4096)).ops)


def test_vectors_wider_than_an_access_are_to_be_narrowed():
    def problems(lanes):
        k = Sketch(32, mode="unchecked")
        unit = k.builtin("UnitPos")
        vector = f"vec<f32, {lanes}>"
        buffer = k.buffer("x", "f32", 32, lanes)
        tile = k.variable(f"array<{vector}, 32>", "Shared")
        k.store(tile, unit, k.load(buffer, unit))
        counters = k.run(cubes=1, plan=Plan(counters=True)).clean.result.counters
        return [problem for op in counters.ops for problem in op.problems]

    wide = {problem.counter: problem.advice for problem in problems(8)}
    assert wide.keys() == {"global_load_sectors", "shared_store_wavefronts"}
    assert all(advice.endswith("16 of an item's 32 bytes: use vectors of 16 bytes.") for advice in wide.values())
    assert problems(4) == []


def test_the_worst_op_comes_first_with_its_request():
    counters = transpose(32)
    problem = worst(counters)
    assert (counters.ops[0].op_number, problem.actual, problem.ideal) == (5, 32 * 512, 512)
    assert (
        problem.advice
        == "Lanes are 128 bytes apart in `s`: pad each row by one item, and make the array longer to match."
    )
    assert np.diff(problem.pattern.addresses).tolist() == [128] * 31


def test_a_generic_pointer_counts_in_the_space_that_each_lane_is_in():
    counters = profile("int* volatile p = u < 8 ? s + 32 * u : x + u; *p = 1;", shared={"s": 256}, x=ints(32))
    assert scaled(counters, 1, "shared_store_wavefronts", "global_store_sectors") == [8, 3]


def test_lanes_branches_arithmetic_and_local_memory():
    k = Sketch(48, mode="unchecked")
    unit = k.builtin("UnitPos")
    array = k.variable("array<f32, 64>", initializer=1.0)
    with k.if_(k("cmp.u_less_than", unit, 40)):
        value = k.load(array, unit)
        k.store(k.buffer("out", "f32", 48), unit, k("math.fma", value, value, k("math.sqrt", value)))
    counters = k.run(cubes=1, plan=Plan(counters=True)).clean.result.counters
    names = ["branches", "divergent_branches", "f32_ops", "special_ops", "local_load_bytes", "local_store_bytes"]
    assert scaled(counters, 1, *names) == [2, 1, 80, 40, 160, 48 * 256]
    assert 40 / 64 < counters.active_lanes < 48 / 64
    assert sum(op.counts["instructions"] for op in counters.ops) == pytest.approx(
        counters.totals["instructions"], abs=4
    )


@pytest.mark.parametrize(
    ("name", "counter", "moved"), [("tma", "tma_bytes", 1024), ("copy_async", "async_copy_bytes", 512)]
)
def test_the_bytes_of_copies(name, counter, moved):
    counters = run_document(*example(f"pipelined_{name}"), plan=Plan(counters=True))[0].counters
    assert (counters.totals[counter], counters.roofline.bytes) == (moved, 1024)


def test_the_roofline_is_the_slower_of_memory_and_arithmetic():
    copy = transpose(33).roofline
    assert (copy.chip, copy.bytes, copy.limited_by) == ("H100 SXM", 2 * 4 * 128**2, "memory")
    assert copy.bound_us == pytest.approx(copy.bytes / 3.35e12 * 1e6)
    body = "double v = x[0]; for (int n = 0; n < 100; n++) v = fma(v, v, 1.0); x[1 + i] = v;"
    chain = profile(body, x=np.zeros(33)).roofline
    assert (chain.limited_by, chain.bound_us) == ("compute", pytest.approx(32 * 200 / 34e12 * 1e6))


def test_a_sample_of_cubes_that_do_alike_gives_the_exact_counts():
    exact = transpose(32, 256)
    sampled = transpose(32, 256, Plan(counters=True, sample=5, line_ops=COUNTING.line_ops))
    assert (sampled.estimate, sampled.cubes_run, sampled.cubes, exact.estimate) == (True, 5, 64, False)
    assert (sampled.totals, sampled.ops, sampled.roofline) == (exact.totals, exact.ops, exact.roofline)


def test_a_sample_is_spread_over_rows_and_columns():
    body = "if (blockIdx.x < 16 && blockIdx.y < 32) x[0] = 1;"
    counters = profile(body, 1, (64, 64, 1), plan=Plan(counters=True, sample=512), x=ints(1))
    assert counters.totals["global_store_requests"] == pytest.approx(512, rel=0.02)
