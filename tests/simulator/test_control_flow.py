"""Divergence, reconvergence, calls, waiting, budgets and refusals."""

import gc
import time

import numpy as np
import pytest

from app import simulator
from app.simulator.checks.cells import CellTable
from app.simulator.machine.budget import InconclusiveError, Meter
from app.simulator.machine.regions import Storage
from app.simulator.runner import BATCH_THREADS
from cubekiln.core.diagnostics import KernelError
from tests.support.harness import build, execute, ints, run_cuda

ACTIVE = "__activemask()"


@pytest.mark.parametrize(
    "divergence",
    [
        "if (__builtin_expect(u % 5 == 0, 0)) x[i] = 1;",
        "for (int n = 0; n < u; n++) x[i] += x[32 + n];",
        "for (int n = 0; n < 32; n++) { if (n == u) break; if (n & u) continue; x[i] += x[32 + n]; }",
        "for (int n = 0; n < u; n++) atomicAdd(x, 1);",
        "switch (u % 7) { case 0: x[i] = 4; break; case 1: x[i + 32] = 5; break; case 5: x[i] += 7; }",
    ],
)
def test_a_warp_meets_again_after_diverging(divergence):
    out = run_cuda(f"{divergence} out[i] = {ACTIVE};", x=ints(64), out=ints(32)).clean["out"]
    assert (out == -1).all()


def test_a_warp_meets_again_without_those_that_returned():
    body = f"if (u < 16) {{ x[i] = 1; if (u < 4) return; }} out[i] = {ACTIVE};"
    assert run_cuda(body, x=ints(32), out=ints(32)).clean["out"].tolist() == [0] * 4 + [-16] * 28


def test_each_thread_follows_its_own_loop():
    def collatz(n):
        steps = 0
        while n != 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        return steps

    body = "int steps = 0; for (int n = i + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2; out[i] = steps;"
    assert run_cuda(body, 50, 4, out=ints(200)).clean["out"].tolist() == [collatz(n) for n in range(1, 201)]


def test_a_jump_table():
    text = "{ T: .branchtargets A, B, C; brx.idx %1, T; A: mov.u32 %0, 5; bra E; B: mov.u32 %0, 6; bra E;"
    body = f'asm("{text} C: mov.u32 %0, 7; E: }}" : "=r"(out[i]) : "r"(u % 3));'
    assert run_cuda(body, 6, out=ints(6)).clean["out"].tolist() == [5, 6, 7] * 2


def test_calls_local_arrays_and_constant_tables():
    prelude = (
        "__constant__ int table[3] = {5, -6, 7}; __device__ __noinline__ int at(int* a, int n) { return a[n % 8]; }"
    )
    body = "int a[8]; for (int n = 0; n < 8; n++) a[n] = n * u; out[i] = at(a, u) + at(a, 1) + table[u % 3];"
    wanted = [u % 8 * u + u + [5, -6, 7][u % 3] for u in range(32)]
    assert run_cuda(body, prelude=prelude, out=ints(32)).clean["out"].tolist() == wanted


def test_one_generic_pointer_into_three_spaces():
    prelude = "__device__ __noinline__ int bump(int* p) { return ++*p; }"
    body = "int own = 200; s[u] = 100; out[i] = bump(u % 3 == 0 ? x + u : u % 3 == 1 ? s + u : &own);"
    outcome = run_cuda(body, 6, shared={"s": 6}, prelude=prelude, x=ints(6), out=ints(6)).clean
    assert (outcome["out"].tolist(), outcome["x"].tolist()) == ([1, 101, 201] * 2, [1, 0, 0] * 2)


def test_positions_in_a_3d_grid_of_clusters():
    body = """
    int cube = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    int unit = u + 3 * threadIdx.y + 6 * threadIdx.z;
    int* row = out + 4 * (12 * cube + unit);
    row[0] = __clusterRelativeBlockRank(); row[1] = __clusterIdx().z;
    row[2] = __clusterGridDimInClusters().x; row[3] = unit;"""
    out = run_cuda(body, (3, 2, 2), (4, 3, 4), cluster=(2, 1, 2), out=ints(48 * 48)).clean["out"]
    wanted = [[x % 2 + 2 * (z % 2), z // 2, 2, unit] for z, _, x, unit in np.ndindex(4, 3, 4, 12)]
    assert out.reshape(-1, 4).tolist() == wanted


@pytest.mark.parametrize("spin", ["", "__nanosleep(tries++);"])
def test_a_lock_contended_inside_a_warp(spin):
    body = f"""int tries = 0; while (atomicCAS(lock, 0, 1)) {{ {spin} }}
    __threadfence(); total[0] += 1; __threadfence(); atomicExch(lock, 0);"""
    assert run_cuda(body, 20, 2, lock=ints(1), total=ints(1)).clean["total"].tolist() == [40]


def test_a_wait_for_a_value_that_never_comes_is_a_deadlock():
    finding = run_cuda("x[1] = 1;\nwhile (atomicAdd(x, 0) == 0) {}", x=ints(2)).only("deadlock", "fault")
    assert finding.accesses[0].cuda_line == 3


@pytest.mark.parametrize("spin", ["", "tries++;"])
def test_a_cube_may_wait_for_a_later_one_only_while_the_chip_holds_both(spin):
    body = f"""if (u) return; int tries = 0; if (blockIdx.x == gridDim.x - 1) atomicExch(x, 1);
    while (!blockIdx.x && !atomicAdd(x, 0)) {{ {spin} }} if (!blockIdx.x) x[1] = tries;"""
    held = 40  # A T4 has that many SMs, and each holds one cube of this size.
    assert held * 1024 > BATCH_THREADS
    assert run_cuda(body, 1024, held, target="sm_75", x=ints(2)).clean["x"][0] == 1
    result = run_cuda(body, 1024, held + 1, target="sm_75", budget=simulator.Budget(steps=30_000), x=ints(2)).result
    assert (result.status, result.findings) == ("inconclusive", ())
    assert "with 39 of 41 cubes finished" in result.reason


@pytest.mark.parametrize(
    ("budget", "word"),
    [
        (simulator.Budget(steps=500), "steps"),
        (simulator.Budget(seconds=0.01), "seconds"),
        (simulator.Budget(memory_bytes=5000), "memory"),
    ],
)
def test_a_run_past_its_budget_is_inconclusive(budget, word):
    result = run_cuda("for (unsigned n = 1; n; n += 2) x[n % 1000] = n;", 1, budget=budget, x=ints(1000)).result
    assert (result.status, result.findings) == ("inconclusive", ())
    assert word in result.reason
    assert len(result.buffers[0]) == 4000


def test_an_empty_grid_runs_nothing():
    assert run_cuda("x[0] = 1;", cubes=0, x=ints(1)).clean["x"].tolist() == [0]


def test_printf_formats_as_c_does():
    body = r"""printf("%d %u %lld %#x|%5.2f|%-4s|%c %e %hhd 100%%\n",
    -u, -u, -5000000000ll, 255, 1.5f, "ab", 65, 1e10, 255);"""
    assert run_cuda(body, 2).clean.result.stdout == (
        "0 0 -5000000000 0xff| 1.50|ab  |A 1.000000e+10 -1 100%\n"
        "-1 4294967295 -5000000000 0xff| 1.50|ab  |A 1.000000e+10 -1 100%\n"
    )


def test_output_is_capped():
    result = run_cuda(r'printf("%03d\n", i);', 100, budget=simulator.Budget(stdout_bytes=10)).clean.result
    assert (result.stdout, result.truncated) == ("000\n001\n00", True)


@pytest.mark.parametrize("stop", ["__trap();", "assert(u != 3);"])
def test_a_trap_names_its_unit(stop):
    assert run_cuda(f"if (u == 3) {stop}").only("trap", "fault").accesses[0].unit == (3, 0, 0)


@pytest.mark.parametrize(
    ("instruction", "named"),
    [
        ("tcgen05.fence::before_thread_sync;", "`tcgen05`"),
        ("{ .reg .b64 r; alloca.u64 r, 16; }", "`alloca`"),
        ("{ .reg .b16 h; fma.rn.oob.f16 h, h, h, h; }", "`.oob`"),
        ("{ .reg .b32 r; mov.u32 r, %aggr_smem_size; }", "`%aggr_smem_size`"),
    ],
)
def test_unknown_ptx_is_refused_at_load_even_if_it_never_runs(instruction, named):
    with pytest.raises(KernelError) as refusal:
        simulator.load(*build(f'if (x[0]) asm volatile("{instruction}");', 1, {"x": ints(1)}))
    (diagnostic,) = refusal.value.diagnostics
    assert diagnostic.code == "unsupported-ptx"
    assert named in diagnostic.message
    assert "line 2" in diagnostic.message


def test_thousands_of_blocks_need_no_recursion():
    chain = " ".join(f"@p bra L{n}; add.u32 %0, %0, 1; L{n}:" for n in range(1500))
    body = f'asm("{{ .reg .pred p; setp.eq.u32 p, %1, 0; {chain} }}" : "+r"(out[i]) : "r"(u));'
    assert run_cuda(body, 2, out=ints(2)).clean["out"].tolist() == [0, 1500]


def test_a_run_frees_its_shadows_with_no_help_from_the_collector():
    gc.collect()
    gc.disable()
    try:
        assert run_cuda("s[u] = x[i]; __syncthreads(); x[i] = s[u ^ 1];", 1024, 20, {"s": 1024}, x=ints(20480)).clean
        assert not [each for each in gc.get_objects() if type(each) in (CellTable, Storage)]
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "siblings", ["__syncthreads();", "__syncwarp();", "if (u) while (atomicOr(x + 1, 0) == 0) {}", "x[1] = 1;"]
)
def test_a_deadlock_is_found_whatever_the_rest_of_the_plane_waits_for(siblings):
    body = f"if (!u) while (atomicAdd(x, 0) == 0) {{}}\n{siblings}"
    assert run_cuda(body, 64, budget=simulator.Budget(steps=5000), x=ints(2)).only("deadlock", "fault")


def test_each_of_three_polling_loops_in_a_plane_gets_its_turn():
    body = """if (u == 0) while (atomicAdd(x, 0) == 0) {}
    if (u == 1) while (atomicOr(x, 0) == 0) {}
    if (u == 2) while (atomicXor(x, 0) == 0) {}
    if (u == 3) atomicExch(x, 1);"""
    assert run_cuda(body, budget=simulator.Budget(steps=5000), x=ints(1)).clean["x"].tolist() == [1]


def test_time_without_the_processor_counts_only_against_the_wall_limit(monkeypatch):
    meter, started = Meter(simulator.Budget(seconds=10)), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: started + 70)
    meter.count(1)
    monkeypatch.setattr(time, "monotonic", lambda: started + 90)
    with pytest.raises(InconclusiveError, match="machine is busy"):
        meter.count(1)


@pytest.mark.parametrize(
    "text",
    [
        ".reg .b32 a; .reg .b16 a<2>; mov.b32 a, %1; mov.b32 {a0, a1}, a; mov.b32 %0, {a0, a1};",
        ".reg .b32 t1; mov.b32 t1, %1; { .reg .b32 t; mov.b32 t, t1; mov.b32 %0, t; }",
        ".reg .b32 t<4>; mov.b32 t2, %1; { .reg .b16 t<2>; mov.b32 %0, t2; }",
        ".reg .b32 t; mov.b32 t, %1; { .reg .b16 t<2>; mov.b32 %0, t; }",
        ".reg .b32 t1; mov.b32 t1, %1; { .reg .b32 t<2>; mov.b32 t1, 0; } mov.b32 %0, t1;",
    ],
)
def test_a_register_is_the_innermost_that_has_its_very_name(text):
    assert execute(f"{{ {text} }}", "u4", np.uint32([0x12345678])).tolist() == [0x12345678]
