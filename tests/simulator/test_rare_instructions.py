"""Instructions and registers that only other compilers, or inline asm, print."""

import numpy as np
import pytest

from app import simulator
from cubekiln.core.diagnostics import KernelError
from tests.support.harness import build, execute, ints, launch_of, run_cuda, run_foreign

A, B, C = np.random.default_rng(0).integers(2**32, size=(3, 256), dtype=np.uint32)


def parts(words, dtype):
    return words.view(dtype).reshape(len(words), -1).astype(np.int64)


def joined(values, dtype):
    return values.astype(dtype).view(np.uint32).ravel()


SIGNED_HALVES = parts(A, "i2") + parts(B, "i2")
BYTE_DISTANCES = np.abs(parts(A, "u1") - parts(B, "u1"))
SMALL = [each.view(np.int32) >> 23 for each in (A, B)]


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("vabsdiff4.u32.u32.u32", joined(BYTE_DISTANCES, "u1")),
        ("vabsdiff4.u32.u32.u32.add", C + BYTE_DISTANCES.sum(axis=1)),
        ("vadd2.s32.s32.s32.sat", joined(SIGNED_HALVES.clip(-(2**15), 2**15 - 1), "i2")),
        ("vavrg2.s32.s32.s32", joined(np.sign(SIGNED_HALVES) * np.ceil(np.abs(SIGNED_HALVES) / 2), "i2")),
        ("vset4.s32.u32.lt", joined(parts(A, "i1") < parts(B, "u1"), "u1")),
        ("vmax4.u32.u32.u32 %0.b0, %1.b0007, %2.b0001, %3;", C >> 8 << 8 | np.maximum(B >> 24, A >> 8 & 255)),
        ("vsub.s32.u32.s32.add %0, %1.h1, %2.b2, %3;", parts(A, "u2")[:, 1] - parts(B, "i1")[:, 2] + C),
        ("vadd.u32.u32.u32.sat %0.h0, %1.h0, %2.h0, %3;", C >> 16 << 16 | (A % 65536 + B % 65536).clip(0, 65535)),
        ("vshl.u32.u32.u32.wrap.add", (A << B % 32) + C),
        (
            "{ .reg .s32 a, b; shr.s32 a, %1, 23; shr.s32 b, %2, 23; cvt.pack.sat.s8.s32.b32 %0, a, b, %3; }",
            C << 16 | SMALL[0].clip(-128, 127) % 256 << 8 | SMALL[1].clip(-128, 127) % 256,
        ),
        (
            "{ .reg .pred p; lop3.or.b32 _|p, %1, %2, 3, 0x80, 0; selp.b32 %0, %3, 0, p; }",
            C * (A & B & 3 != 0),
        ),
    ],
    ids=lambda each: each[:40] if isinstance(each, str) else "",
)
def test_on_three_words(instruction, expected):
    assert (execute(instruction, np.uint32, A, B, C) == expected.astype(np.uint32)).all()


def test_the_nth_set_bit():
    def nth(mask, base, offset):
        places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        return ([place for place in places if mask >> place & 1] + [-1] * 9)[max(abs(offset), 1) - 1]

    bases, offsets = (B % 32).astype(np.int32), (C % 17).astype(np.int32) - 8
    expected = list(map(nth, A.tolist(), bases.tolist(), offsets.tolist()))
    assert execute("fns.b32", np.int32, A, bases, offsets).tolist() == expected


def test_arithmetic_on_halves_into_a_float():
    a, b, c = np.random.default_rng(1).integers(-2000, 2000, (3, 64)) / 16
    halves = [each.astype(np.float16).view(np.uint16) for each in (a, b)]
    assert (execute("fma.rn.f32.f16", np.float32, *halves, c.astype(np.float32)) == a * b + c).all()
    assert (execute("sub.f32.f16", np.float32, halves[0], c.astype(np.float32)) == a - c).all()


@pytest.mark.parametrize(
    ("form", "reduce"), [("max.abs", lambda x: np.nanmax(abs(x), 1)), ("min.NaN", lambda x: x.min(1))]
)
def test_a_planes_extremum_of_floats(form, reduce):
    x = np.random.default_rng(2).normal(size=(8, 32)).astype(np.float32)
    x[3, 5] = np.nan
    out = execute(f"redux.sync.{form}.f32 %0, %1, -1;", np.float32, x.ravel())
    np.testing.assert_array_equal(out, reduce(x).repeat(32))


def test_a_wide_swap_compares_all_its_bits():
    body = """asm("{ .reg .b128 a, b, d; mov.b128 a, {%2, %3}; mov.b128 b, {%3, %2}; atom.cas.b128 d, [%4], a, b;"
        "mov.b128 {%0, %1}, d; }" : "=l"(out[2 * u]), "=l"(out[2 * u + 1]) : "l"(1ll), "l"(u + 1ll), "l"(x));"""
    run = run_cuda(body, 3, x=np.array([1, 2], np.int64), out=np.zeros(6, np.int64)).clean
    assert (run["x"].tolist(), run["out"].tolist()) == ([2, 1], [1, 2, 1, 2, 2, 1])


def test_hints_change_nothing_and_a_bulk_store_clears():
    body = """__shared__ __align__(8) int s[32]; long long policy; s[u] = 5; __syncthreads();
        if (!u) asm volatile("st.bulk [%0], 16, 0;" :: "l"(s + 2) : "memory");
        asm volatile("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
        asm volatile("pmevent 1; fence.proxy.alias;");
        __syncthreads();
        asm volatile("st.global.L2::cache_hint.b32 [%0], %1, %2;" :: "l"(x + u), "r"(s[u]), "l"(policy));"""
    assert run_cuda(body, x=ints(32)).clean["x"][:8].tolist() == [5, 5, 0, 0, 0, 0, 5, 5]


def test_registers_that_describe_the_launch():
    names = ["smid", "nsmid", "nwarpid", "dynamic_smem_size", "total_smem_size", "clock_hi"]
    body = "".join(f'asm("mov.u32 %0, %%{name};" : "=r"(out[6 * i + {n}]));' for n, name in enumerate(names))
    out = run_foreign(body, 1, 134, shared={"s": 10}, out=ints(6 * 134)).clean["out"]
    assert out[-6:].tolist() == [1, 132, 64, 40, 128, 0]


def test_initialisers_that_hold_addresses():
    prelude = """__device__ int items[3] = {4, 5, 6}; __device__ int* table[2] = {items + 2, items};
        struct __attribute__((packed)) Odd { char tag; int* at; }; __device__ Odd odd = {1, items + 1};"""
    run = run_cuda("out[u] = 10 * *table[u] + *odd.at;", 2, prelude=prelude, out=ints(2))
    assert run.clean["out"].tolist() == [65, 45]


def test_a_function_may_pass_its_values_in_registers():
    function = ".func (.reg .b32 r) twice(.reg .b32 a) { add.u32 r, a, a; ret; }"
    body = 'asm("{ .reg .pred p; setp.ne.u32 p, %1, 1; @p call (%0), twice, (%1); }" : "+r"(out[u]) : "r"(u));'
    ptx, manifest = build(body, 4, {"out": ints(4)})
    result = simulator.simulate(ptx + function, manifest, launch_of(1, {"out": ints(4)}))
    assert np.frombuffer(result.buffers[0], np.int32).tolist() == [0, 0, 4, 6]


@pytest.mark.parametrize(
    ("prelude", "named"),
    [
        ("__noinline__ __device__ int f(int n) { return n < 2 ? n : f(n - 1) * f(n - 2) + 1; }", "recursion"),
        ("__device__ int g(int n) { return n + 1; } __device__ int (*f)(int) = g;", "indirect calls"),
    ],
)
def test_calls_that_cannot_be_inlined_are_refused_by_name(prelude, named):
    with pytest.raises(KernelError, match=named):
        simulator.load(*build("x[u] = f(x[u]);", 1, {"x": ints(1)}, prelude=prelude))
