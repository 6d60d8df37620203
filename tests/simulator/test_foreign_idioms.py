"""What the checks make of the habits of other compilers and of their libraries."""

import numpy as np
import pytest

from tests.support.harness import ints, run_cuda, run_foreign

PRELUDE = """
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define AT(p) "r"((unsigned)__cvta_generic_to_shared(p))
struct __align__(8) Padded { char tag; int value; };
"""


def run(body, units=32, cubes=1, **named):
    return run_foreign(body, units, cubes, prelude=PRELUDE, **named)


def verdict(outcome):
    assert outcome.result.status == "ok"
    return outcome.kinds, sorted({warning.kind for warning in outcome.result.warnings})


CLEAN, WARNED, RACE = ([], []), ([], ["race"]), (["race"], [])


@pytest.mark.parametrize(("barrier", "warnings"), [("barrier.sync", []), ("bar.sync", ["divergent-barrier"])])
def test_planes_may_meet_at_different_barriers_unless_those_are_aligned(barrier, warnings):
    body = f"""__shared__ int s; if (u < 32) {{ s = 5; ASM("{barrier} 1;" ::); }}
        else {{ ASM("{barrier}  1;" ::); out[u] = s; }}"""
    assert verdict(run(body, 64, out=ints(64))) == ([], warnings)


def last_block(writers, readers):
    return f"""parts[i] = i; {writers}; if (atomicAdd(count, 1) != gridDim.x - 1) return;
        {readers}; *count = 0; for (int n = 0; n < gridDim.x; n++) *out += parts[n];"""


@pytest.mark.parametrize(
    ("writers", "readers", "expected"),
    [("__threadfence()", "__threadfence()", CLEAN), ("__threadfence()", "", WARNED), ("", "__threadfence()", RACE)],
)
def test_the_last_block_reduction(writers, readers, expected):
    outcome = run(last_block(writers, readers), 1, 5, parts=ints(5), count=ints(1), out=ints(1))
    assert (verdict(outcome), outcome["out"][0]) == (expected, 10)


def test_our_own_kernels_and_those_that_wait_for_a_flag_still_need_the_readers_fence():
    arrays = {"parts": ints(5), "count": ints(1), "out": ints(1)}
    assert verdict(run_cuda(last_block("__threadfence()", ""), 1, 5, **arrays)) == RACE
    body = """if (i) { *parts = 1; __threadfence(); atomicExch(count, 1); }
        else { while (!atomicAdd(count, 0)); *out = *(parts + blockIdx.y); }"""
    assert verdict(run(body, 1, 2, **arrays)) == RACE


def test_a_sum_is_not_final_for_a_cube_that_only_happens_to_add_last():
    assert verdict(run("atomicAdd(x, 1); if (i == 3) x[1] = x[0];", 1, 4, x=ints(2))) == RACE


@pytest.mark.parametrize(("barrier", "expected"), [("", WARNED), ("__syncwarp()", CLEAN)])
def test_volatile_accesses_within_a_plane_need_its_barrier(barrier, expected):
    body = f"__shared__ volatile int s[32]; s[u] = u; {barrier}; out[u] = s[31 - u];"
    assert verdict(run(body, out=ints(32))) == expected


def test_a_volatile_flag_may_be_polled_within_a_plane():
    body = "volatile int* flag = x; if (u) while (!*flag);\nelse *flag = 1;"
    assert verdict(run(body, x=ints(1))) == CLEAN


@pytest.mark.parametrize(
    ("use", "kinds"),
    [
        ("out[u] = a[x[u]];", ["uninitialised"]),
        ("if (a[x[u]] > 3) atomicAdd(out, 1);", ["uninitialised"]),
        ("int item = a[x[u]]; out[u] = x[u] < *n ? item : 0;", []),
    ],
)
def test_a_local_array_is_undefined_until_it_is_written(use, kinds):
    body = f"int a[64]; for (int k = 0; k < *n; k++) a[k] = k * u;\n{use}"
    assert run(body, n=ints(1) + 20, x=np.arange(32, dtype=np.int32), out=ints(32)).kinds == kinds


@pytest.mark.parametrize(("written", "kinds"), [("true", []), ("u != 7", ["uninitialised"])])
def test_a_structs_padding_may_go_to_a_buffer_but_its_unwritten_field_may_not(written, kinds):
    body = f"""__shared__ Padded s[32]; s[u].tag = 1; if ({written}) s[u].value = u; __syncthreads();
        out[u] = ((long long*)s)[31 - u];"""
    assert run(body, out=np.zeros(32, np.int64)).kinds == kinds


def test_cooperative_groups_may_do_as_they_like_with_the_drivers_shared_memory():
    body = """unsigned at; asm("mov.u32 %0, %%reserved_smem_offset_1;" : "=r"(at));
        int* words = (int*)__cvta_shared_to_generic(at); atomicAnd(words + 32, 0);
        words[u] = u; asm volatile("" ::: "memory"); out[u] = words[31 - u];"""
    assert run(body, out=ints(32)).clean["out"].tolist() == list(range(31, -1, -1))


def product(fill="0", before_the_wait="", fence=""):
    return f"""__shared__ __align__(1024) int tile[512]; float d[4] = {{}};
        if (u < 64) ASM("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" :: AT(tile + 4 * u), "l"(x));
        else *(int4*)(tile + 4 * u) = make_int4({fill}, 0, 0, 0);
        {fence}; __syncthreads();
        long long at = (__cvta_generic_to_shared(tile) >> 4 & 0x3FFF) | 8 << 16 | 16ll << 32;
        ASM("wgmma.fence.sync.aligned;" ::);
        ASM("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%0, %1, %2, %3}}, %4, %4, 1, 1, 1, 0, 0;"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(at));
        ASM("wgmma.commit_group.sync.aligned;" ::);
        {before_the_wait};
        ASM("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :);
        x[4 + u] += d[0] + d[1] + d[2] + d[3];"""


FENCE = 'ASM("fence.proxy.async;" ::)'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (product(fence=FENCE), CLEAN),
        (product(), WARNED),
        (product(fill="u"), (["race"], ["race"])),
        (product(fence=FENCE, before_the_wait="x[4 + u] = d[1] * 2"), (["pending-copy"], [])),
    ],
    ids=["fenced", "edges of zeros", "other values", "sums read early"],
)
def test_a_warpgroups_product(body, expected):
    assert verdict(run(body, 128, x=ints(132))) == expected


def test_a_bulk_copy_over_a_dead_barrier_object_is_a_warning():
    body = """__shared__ __align__(16) long long s[4];
        ASM("mbarrier.init.shared.b64 [%0], 1; mbarrier.inval.shared.b64 [%0];" :: AT(s));
        ASM("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;" :: AT(s + 2));
        ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"
            :: AT(s), "l"(x), AT(s + 2));
        ASM("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }" :: AT(s + 2));"""
    assert verdict(run(body, 1, x=ints(4))) == WARNED


def through_a_new_map(copy, box=8, acquires=True):
    """The map is of `x` as 6 rows of 12 floats, with a box of 4 rows."""
    fields = ["rank.b32 @, 1", "elemtype.b32 @, 7", "global_stride.b64 @, 0, 48", "global_address.b64 @, %1"]
    for axis, (size, in_box) in enumerate([(12, box), (6, 4)]):
        fields += [f"global_dim.b32 @, {axis}, {size}", f"box_dim.b32 @, {axis}, {in_box}"]
        fields.append(f"element_stride.b32 @, {axis}, 1")
    replaces = "".join(
        f"tensormap.replace.tile.{field.replace('.', '.shared::cta.b1024.').replace('@', '[%0]')};" for field in fields
    )
    return f"""__shared__ __align__(128) int map[32]; __shared__ __align__(128) float tile[32];
        int* mine = maps + 32 * blockIdx.x; map[u] = 0; tile[u] = u; {FENCE}; __syncwarp();
        if (!u) ASM("{replaces}" :: AT(map), "l"(x));
        ASM("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
            :: "l"(mine), AT(map));
        if ({int(acquires)}) ASM("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(mine));
        if (!u) ASM("{copy}.bulk_group [%0, {{8, 3}}], [%1]; cp.async.bulk.commit_group;" :: "l"(mine), AT(tile));
        if (early[0] && !u) early[1] = x[44];
        ASM("cp.async.bulk.wait_group 0;" ::);"""


STORE = "cp.async.bulk.tensor.2d.global.shared::cta"
ADD = "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add"


def run_with_map(body, cubes=1, early=0):
    return run(body, 32, cubes, x=np.ones(72, np.float32), maps=ints(32 * cubes), early=ints(2) + early)


@pytest.mark.parametrize(("copy", "cubes", "kept"), [(STORE, 1, 0), (ADD, 3, 1)])
def test_a_copy_through_a_map_that_the_kernel_made(copy, cubes, kept):
    expected = np.ones((6, 12))
    expected[3:, 8:] = kept + cubes * np.arange(32).reshape(4, 8)[:3, :4]
    assert (run_with_map(through_a_new_map(copy), cubes).clean["x"] == expected.ravel()).all()


def test_misuses_of_a_new_map_and_of_a_reduction():
    assert "tensormap::generic" in run_with_map(through_a_new_map(STORE, acquires=False)).only("race", "ok").message
    assert "multiple of 16" in run_with_map(through_a_new_map(STORE, box=3)).only("trap", "fault").message
    assert run_with_map(through_a_new_map(ADD), early=1).kinds == ["pending-copy"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("__shfl_xor_sync(~0u, V, 17)", lambda given: given[np.arange(32) ^ 17]),
        ("__ballot_sync(~0u, V % 3 == 0)", lambda given: np.packbits(given % 3 == 0, bitorder="little").view("i4")),
        ("__all_sync(~0u, V < 100)", lambda given: 0),
        ("__reduce_add_sync(~0u, V)", np.sum),
        ("__popc(__match_any_sync(~0u, V % 4))", lambda given: np.bincount(given % 4)[given % 4]),
    ],
)
def test_a_plane_may_meet_at_different_instructions_of_one_kind(call, expected):
    body = f"""if (u % 2) {{ ASM("// odd" ::); odd[u / 2] = {call.replace("V", "u")}; ASM("// odd" ::); }}
        else {{ ASM("// even" ::); even[u / 2] = {call.replace("V", "(u + 101)")}; ASM("// even" ::); }}"""
    outcome = run(body, odd=ints(16), even=ints(16))
    assert verdict(outcome) == CLEAN
    given = np.arange(32) + np.tile([101, 0], 16)
    assert (np.stack([outcome["even"], outcome["odd"]], 1).ravel() == expected(given)).all()


@pytest.mark.parametrize(("runner", "other"), [(run, "__shfl_up_sync"), (run_cuda, "__shfl_xor_sync")])
def test_but_not_at_those_of_two_kinds_or_in_our_own_kernels(runner, other):
    body = f"""if (u % 2) {{ odd[u / 2] = __shfl_xor_sync(~0u, u, 1); asm volatile("// odd"); }}
        else {{ asm volatile("// even"); even[u / 2] = {other}(~0u, u + 9, 1); }}"""
    assert runner(body, 32, odd=ints(16), even=ints(16)).kinds == ["divergent-barrier"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("int old = *x, guess; do { guess = old; old = atomicCAS(x, guess, guess + 3); } while (old != guess);", CLEAN),
        ("if ((int)i > *x) atomicMax(x, (int)i);", WARNED),
        ("if (*x == 0) out[i] = atomicCAS(x, 0, (int)i + 1);", WARNED),
        ("out[i] = *x; atomicAdd(x, 1);", RACE),
        ('if (i == 9) *out = x[blockIdx.y];\nASM("" ::); if ((int)i > *x) atomicMax(x, (int)i);', RACE),
        ("atomicMax(x, (int)i); out[i] = *x;", RACE),
        ("if ((int)i > *x) atomicMax(x, (int)i); if (i == 40) *x = 0;", RACE),
    ],
)
def test_a_plain_read_before_an_atomic(body, expected):
    kinds, warnings = verdict(run(body, 64, x=ints(1), out=ints(64)))
    assert (kinds, [] if kinds else warnings) == expected
