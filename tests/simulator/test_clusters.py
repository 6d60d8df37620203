"""Cubes of one cluster: their barrier, each other's shared memory, and the scope that holds them."""

import numpy as np
import pytest

from app import simulator
from tests.support.harness import ints, run_foreign

PRELUDE = r"""
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define ARRIVE(how) ASM("barrier.cluster.arrive" how ";" ::)
#define WAIT ASM("barrier.cluster.wait;" ::)
#define SYNC ARRIVE(""); WAIT
#define START ASM("fence.mbarrier_init.release.cluster;" ::); ARRIVE(".relaxed"); WAIT
#define RANK __clusterRelativeBlockRank()
#define NEXT ((RANK + 1) % __clusterSizeInBlocks())
#define D __device__ __forceinline__
template <class T> D T* in_cube(T* p, int rank) { return (T*)__cluster_map_shared_rank(p, rank); }
D unsigned at(void* p) { return __cvta_generic_to_shared(p); }
D unsigned at(void* p, int rank) { return at(in_cube(p, rank)); }
D void init(void* b, int n) { ASM("mbarrier.init.shared.b64 [%0], %1;" :: "r"(at(b)), "r"(n)); }
D void expect(void* b, int n) { ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at(b)), "r"(n)); }
#define TELL(how, b, rank) ASM("mbarrier.arrive" how ".cluster.shared::cluster.b64 _, [%0];" :: "r"(at(b, rank)))
#define AWAIT(how, b, parity) for (int ok = 0; !ok;) ASM("{ .reg .pred p; mbarrier.try_wait.parity" how \
    ".cluster.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" : "=r"(ok) : "r"(at(b)), "r"(parity))
#define SHARED __shared__ __align__(128) int s[64], t[64]; __shared__ long long full, empty;
"""
NEXT_CUBES = np.arange(256).reshape(2, 2, 64)[:, ::-1].ravel().tolist()
"""Each thread's twin in the other cube of its cluster."""


def run(body, cubes=4, cluster=(2, 1, 1), orders=1, **buffers):
    plan = simulator.Plan(schedules=orders)
    buffers = {"out": ints(256), **buffers}
    return run_foreign(f"SHARED {body}", 64, cubes, prelude=PRELUDE, cluster=cluster, plan=plan, **buffers)


def messages(outcome):
    return " ".join(finding.message for finding in outcome.result.findings)


@pytest.mark.parametrize(
    "body",
    [
        "s[u] = i; SYNC; out[i] = in_cube(s, NEXT)[u]; SYNC;",
        "SYNC; in_cube(s, NEXT)[u] = i; SYNC; out[i] = s[u];",
        "s[u] = 0; SYNC; atomicAdd(in_cube(s, NEXT) + u, i); SYNC; out[i] = s[u];",
        's[u] = i; __threadfence(); ARRIVE(".relaxed"); WAIT; out[i] = in_cube(s, NEXT)[u]; ARRIVE(".relaxed"); WAIT;',
        "s[u] = i; __syncthreads(); if (u % 2) return; SYNC; *(int2*)(out + i) = *in_cube((int2*)(s + u), NEXT); SYNC;",
        's[u] = i; SYNC; ASM("ld.shared::cluster.b32 %0, [%1];" : "=r"(out[i]) : "r"(at(s + u) ^ 1 << 24)); SYNC;',
    ],
    ids=["load", "store", "atomic", "fence and relaxed", "some have exited", "rank in the address"],
)
def test_cubes_reach_each_others_shared_memory(body):
    assert run(body, orders=4).clean["out"].tolist() == NEXT_CUBES


def test_a_cluster_of_two_dimensions_in_a_grid_of_several_batches():
    body = """int cube = blockIdx.x + gridDim.x * blockIdx.y; s[u] = cube; SYNC;
        if (u < 4) out[4 * cube + u] = *in_cube(s, u); SYNC;"""
    out = run(body, (6, 50, 1), (2, 2, 1), out=ints(1200)).clean["out"].reshape(50, 6, 4)
    y, x = np.indices((50, 6)) // 2 * 2
    assert (out == (x + 6 * y)[..., None] + [0, 1, 6, 7]).all()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("SYNC; s[u] = i; __syncthreads(); out[i] = in_cube(s, NEXT)[u]; SYNC;", "Put a cluster barrier"),
        ('s[u] = i; ARRIVE(".relaxed"); WAIT; out[i] = in_cube(s, NEXT)[u]; SYNC;', "races with the write"),
        ('ARRIVE(""); s[u] = i; WAIT; out[i] = in_cube(s, NEXT)[u]; SYNC;', "races with the write"),
        ("s[u] = i; SYNC; out[i] = in_cube(s, NEXT)[u]; __syncthreads(); s[u] = 0; SYNC;", "races with the read"),
        ("s[u] = i; SYNC; out[i] = in_cube(s, NEXT)[u];", "may have exited"),
        ('s[u] = i; SYNC; ARRIVE(""); out[i] = in_cube(s, NEXT)[u]; WAIT;', "may have exited"),
        ("in_cube(s, NEXT)[u] = i; SYNC; out[i] = s[u];", "may not have started"),
        ("s[u] = 0; SYNC; atomicAdd_block(in_cube(s, 0), 1); SYNC;", "cube scope"),
        ('ASM("red.relaxed.cluster.global.add.u32 [%0], 1;" :: "l"(out));', "cluster scope"),
        ("x[i] = i; SYNC; out[i] = x[i ^ 128];", "Cubes run in any order"),
        ('if (!u) init(&full, 64); START; TELL("", &full, NEXT);', "may have exited"),
        ('if (!u) init(&full, 64); ARRIVE(".relaxed"); WAIT; TELL("", &full, NEXT); SYNC;', "races with the write"),
    ],
)
def test_races_between_cubes(body, said):
    outcome = run(body, x=ints(256))
    assert (outcome.result.status, outcome.kinds) == ("ok", ["race"])
    assert said in messages(outcome)


def test_a_cluster_barrier_orders_buffers_too():
    assert run("x[i] = i; SYNC; out[i] = x[i ^ 64];", x=ints(256)).clean["out"].tolist() == NEXT_CUBES


@pytest.mark.parametrize(
    ("body", "kind", "said"),
    [
        ("SYNC; out[i] = *in_cube(s, 2);", "out-of-bounds", "outside"),
        ("SYNC; in_cube(s, NEXT)[u + 1] = 1; SYNC;", "out-of-bounds", "[256]"),
        ('SYNC; ASM("st.shared.b32 [%0], 1;" :: "r"(at(s, NEXT)));', "out-of-bounds", "only its own cube"),
        ('if (!RANK) { ARRIVE(""); ARRIVE(""); } else { WAIT; }', "divergent-barrier", "not opened"),
        ("if (RANK) { SYNC; } else { WAIT; }", "divergent-barrier", "waits"),
    ],
)
def test_misuses_that_stop_the_run(body, kind, said):
    assert said in run(body).only(kind, "fault").message


@pytest.mark.parametrize(
    ("scope", "distance", "kinds"), [("cta", 1, ["race"]), ("cluster", 1, []), ("cluster", 2, ["race"]), ("gpu", 2, [])]
)
def test_a_fence_hands_over_within_its_scope(scope, distance, kinds):
    body = f"""volatile int* flag = x;
        if (!i) {{ out[0] = 7; ASM("fence.acq_rel.{scope};" ::); *flag = 1; }}
        if (i == {64 * distance}) {{ while (!*flag); ASM("fence.acq_rel.{scope};" ::); out[1] = out[0]; }}"""
    outcome = run(body, x=ints(1))
    assert (outcome.kinds, outcome["out"][1]) == (kinds, 7)


@pytest.mark.parametrize(
    ("before", "arrival", "wait", "after", "kinds"),
    [
        ("", ".release", ".acquire", "", []),
        ("", ".relaxed", ".acquire", "", ["race"]),
        ("", ".release", ".relaxed", "", ["race"]),
        ("__threadfence()", ".relaxed", ".relaxed", "__threadfence()", []),
    ],
)
def test_a_barrier_object_in_another_cube(before, arrival, wait, after, kinds):
    body = f"""if (!u) init(&full, 64); START; in_cube(s, NEXT)[u] = i; {before};
        TELL("{arrival}", &full, NEXT); AWAIT("{wait}", &full, 0); {after}; out[i] = s[u];"""
    outcome = run(body)
    assert (outcome.kinds, outcome["out"].tolist()) == (kinds, NEXT_CUBES)


COMPLETE = "mbarrier::complete_tx::bytes"
TO_THE_NEXT = '"r"(at(s + u, NEXT)), "r"(i), "r"(at(&full, NEXT))'
BULK = '[%0], [%1], 256, [%2];" :: "r"(at(s, NEXT)), "r"(at(t)), "r"(at(&full, NEXT)))'
SENDS = {
    "st": f'ASM("st.async.shared::cluster.{COMPLETE}.b32 [%0], %1, [%2];" :: {TO_THE_NEXT})',
    "red": f'ASM("red.async.relaxed.cluster.shared::cluster.{COMPLETE}.add.u32 [%0], %1, [%2];" :: {TO_THE_NEXT})',
    "bulk": f'if (!u) ASM("cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} {BULK}',
    "reducing": f'if (!u) ASM("cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETE}.add.u32 {BULK}',
}


@pytest.mark.parametrize("send", SENDS)
def test_async_stores_to_another_cube_need_its_wait(send):
    body = f"""s[u] = 0; t[u] = i; if (!u) init(&full, 1), expect(&full, 256); ASM("fence.proxy.async;" ::); SYNC;
        {SENDS[send]}; if (x[0]) out[i] = s[u]; AWAIT("", &full, 0); if (!x[0]) out[i] = s[u]; SYNC;"""
    assert run(body, orders=4, x=ints(1)).clean["out"].tolist() == NEXT_CUBES
    assert run(body, x=ints(1) + 1).kinds == ["pending-copy"]


def multicast_pipeline(consumers):
    """Each cube loads half of each tile for both. It refills only once so many cubes have freed the stage."""
    return f"""if (!u) init(&full, 1), init(&empty, {consumers}); START; int sum = 0;
        for (int tile = 0; tile < 3; tile++) {{
            if (!u) {{
                if (tile) AWAIT("", &empty, ~tile & 1);
                expect(&full, 256);
                ASM("cp.async.bulk.shared::cluster.global.{COMPLETE}.multicast::cluster [%0], [%1], 128, [%2], %3;"
                    :: "r"(at(s + 32 * RANK)), "l"(x + 64 * tile + 32 * RANK), "r"(at(&full)), "h"((short)3));
            }}
            AWAIT("", &full, tile & 1); sum += s[u]; ASM("fence.proxy.async;" ::); __syncthreads();
            if (u < {consumers}) TELL("", &empty, RANK ^ u);
        }}
        out[i] = sum; if (!u) AWAIT("", &empty, 0);"""


def test_a_multicast_pipeline():
    x = np.arange(192, dtype=np.int32) ** 2
    out = run(multicast_pipeline(2), orders=4, x=x).clean["out"]
    assert (out.reshape(4, 64) == x.reshape(3, 64).sum(axis=0)).all()
    assert "races with the read" in messages(run(multicast_pipeline(1), x=x))


def test_an_address_tells_whose_it_is():
    body = """int* p = in_cube(s, u % 2);
        out[i] = __cluster_query_shared_rank(p) + 2 * __isCtaShared(p) + 4 * __isClusterShared(p) + 8 * (p == s);"""
    assert run(body).clean["out"].reshape(4, 64)[:2, :2].tolist() == [[14, 5], [4, 15]]


def test_no_cluster_is_ever_cancelled():
    body = f"""if (!u) init(&full, 1), expect(&full, 16); SYNC;
        if (!u && !RANK) ASM("clusterlaunchcontrol.try_cancel.async.shared::cta.{COMPLETE}.multicast::cluster::all.b128"
            " [%0], [%1];" :: "r"(at(s)), "r"(at(&full)));
        AWAIT("", &full, 0);
        ASM("{{ .reg .b128 r; .reg .pred p; ld.shared.b128 r, [%1];"
            "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.b32 %0, 1, 2, p; }}"
            : "=r"(out[i]) : "r"(at(s)));"""
    assert set(run(body).clean["out"]) == {2}


GRID_SYNC = """unsigned high, low; asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    unsigned* count = (unsigned*)((long long)high << 32 | low) + 1; if (!high) __trap();
    x[i] = i; __syncthreads();
    if (!u) { __threadfence(); atomicAdd(count, 1); while (*(volatile unsigned*)count < gridDim.x); __threadfence(); }
    __syncthreads(); out[i] = x[gridDim.x * blockDim.x - 1 - i];"""


def test_only_a_cooperative_launch_has_a_workspace_for_its_barrier():
    arrays = {"x": ints(20 * 1024), "out": ints(20 * 1024)}
    out = run_foreign(GRID_SYNC, 1024, 20, cooperative=True, **arrays).clean["out"]
    assert (out == np.arange(len(out))[::-1]).all()
    run_foreign(GRID_SYNC, 1024, 20, **arrays).only("trap", "fault")


def test_a_sample_counts_whole_clusters():
    body = "SHARED s[u] = i; SYNC; out[i] = in_cube(s, NEXT)[u]; SYNC;"
    plan = simulator.Plan(counters=True, sample=3)
    outcome = run_foreign(body, 64, 20, prelude=PRELUDE, cluster=(2, 1, 1), plan=plan, out=ints(1280))
    counters = outcome.clean.result.counters
    assert (counters.cubes_run, counters.totals["global_store_requests"]) == (4, 40)
