"""The native engine takes what it should, leaves what it must, and never changes an answer."""

import gc
import os
import weakref
from dataclasses import replace

import numpy as np
import pytest

from app import simulator
from app.simulator import Budget, Plan
from app.simulator.checks import Checks
from app.simulator.machine.events import Observer
from app.simulator.native import sums, takeover
from app.simulator.native.object_cache import ObjectCache
from app.simulator.numerics.tensor_cores import exact_sums, summation
from tests.support.engines import forced, on_both
from tests.support.harness import build, ints, launch_of

UNITS = 80
"""Two planes and a half."""
CUBES = 250
"""More than one batch."""
ALL = "0xFFFFFFFF"
UNWRITTEN_Y = Plan(unwritten={1: ((0, 4 * UNITS * CUBES),)})


def kernel(body, cubes=CUBES):
    x = np.random.default_rng(1).normal(size=UNITS * CUBES) * 10.0 ** np.resize(np.arange(-3, 4), UNITS * CUBES)
    buffers = {"x": x.astype(np.float32), "y": ints(UNITS * CUBES), "n": ints(4)}
    return *build(body, UNITS, buffers, {"s": UNITS}), launch_of(cubes, buffers)


def with_own_programs(**options):
    """It shares the routines that other tests have compiled."""
    fresh = simulator.Simulator(**options)
    fresh.engine = forced().engine
    return fresh


CLEAN = {
    "float atomics": "for (int k = 0; k < 1 + i % 3; k++) atomicAdd((float*)n + k, x[i]); atomicAdd((float*)n, 1.5f);",
    "appends": "if (x[i] > 0) y[atomicAdd(n, 1)] = i; else y[19999 - atomicAdd(n + 1, 1)] = i;",
    "a loop that swaps": "int v; if (i % 160 < 2) do v = atomicAdd(n, 0); while (atomicCAS(n, v, v * 3 + i) != v);",
    "a barrier after a return": "if (u > 40 + blockIdx.x % 9) return; s[u] = i; __syncthreads(); y[i] = s[u / 2];",
    "a plane barrier": "s[u] = i; __syncwarp(); int v = s[u ^ 1]; __syncwarp(); s[u] = v; y[i] = v;",
    "plane ops": f"y[i] = __shfl_xor_sync({ALL}, i, 3) + __ballot_sync({ALL}, x[i] > 0) + __reduce_add_sync({ALL}, u);",
    "a local array": "int a[9]; for (int k = 0; k < 9; k++) a[(k + u) % 9] = k; y[i] = a[i % 7];",
    "narrow types": 'short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x[i])); ((char*)y)[i] = h / 7;',
    "a maths function": "x[i] = expf(x[i]);",
    "equal writes": "n[u / 32] = 7;",
}
LEFT = {
    "a race between cubes": ("if (i == 0 || i == 19000) n[0] = i;", "race"),
    "an equal write after another": (
        "if (i == 900) n[0] = 2; __syncwarp(); if (i == 0) { n[0] = 1; __threadfence(); n[0] = 2; }",
        "race",
    ),
    "a missing barrier": ("s[u] = i; y[i] = s[u ^ 1];", "race"),
    "a plane barrier between planes": ("s[u] = i; __syncwarp(); y[i] = s[u / 2];", "race"),
    "a write after reads": ("s[u] = i; __syncthreads(); y[i] = s[u / 2]; s[u] = 0;", "race"),
    "a read beside an atomic": ("if (i == 5) y[0] = n[0]; if (i == 9000) atomicAdd(n, 1);", "race"),
    "past a buffer": ("y[i + 1] = 1;", "outside"),
    "before a shared array": ("s[u - 1] = 1;", "outside"),
    "a wild address": ("y[(long long)i << 38] = 1;", "outside"),
    "misaligned": ("*(int*)((char*)y + 4 * i + (i == 77)) = 1;", "outside"),
    "unwritten shared memory": ("if (u) s[u] = 1; __syncthreads(); y[i] = s[u / 2];", "undefined"),
    "an unwritten buffer": ("x[i] = y[i] + 1;", "undefined"),
    "a shuffle from nobody": (f"y[i] = __shfl_down_sync({ALL}, i, 1);", "undefined"),
    "a barrier in a branch": ("if (u < 40) __syncthreads(); y[i] = 1;", "divergent"),
    "a wait for nobody": ("while (!atomicAdd(n, 0));", "stalled"),
    "a trap": ("if (i == 19999) __trap();", "off_the_trace"),
}


@pytest.mark.parametrize("body", CLEAN.values(), ids=CLEAN)
def test_it_takes_plain_kernels(body):
    result, verdict = on_both(*kernel(body), plan=replace(UNWRITTEN_Y, counts_instructions="atomic" in body))
    assert (verdict, result.status, result.findings) == ("clean", "ok", ())


@pytest.mark.parametrize(("body", "reason"), LEFT.values(), ids=LEFT)
def test_it_leaves_each_bug_to_numpy(body, reason):
    result, verdict = on_both(*kernel(body), plan=UNWRITTEN_Y)
    assert verdict == reason
    assert result.findings


def test_what_it_does_not_know_is_not_supported(monkeypatch):
    counted_barrier = kernel('if (u < 64) asm volatile("bar.sync 1, 64;");', 1)
    assert on_both(*counted_barrier)[1].startswith("not supported: bar.sync")
    plain = kernel("y[i] = 3;", 1)
    for plan in (Plan(seed=1), Plan(counters=True), Plan(schedules=2)):
        assert on_both(*plain, plan=plan)[1] == "not supported"

    def with_one_more(checks, *arguments, init=Checks.__init__):
        init(checks, *arguments)
        checks.observers.append(Observer())

    monkeypatch.setattr(Checks, "__init__", with_one_more)
    assert on_both(*plain, native=with_own_programs())[1] == "not supported: the check Observer"


@pytest.mark.parametrize(
    "body", ["for (int k = 0; k < blockIdx.x % 23; k++) y[i] += x[i] * k;", CLEAN["a barrier after a return"]]
)
def test_the_budget_of_steps_ends_at_the_same_step(body):
    launch = kernel(body)
    low, enough = 0, 4096
    while enough - low > 1:
        middle = (low + enough) // 2
        if with_own_programs().simulate(*launch, Budget(steps=middle), plan=Plan(allows_native=False)).status == "ok":
            enough = middle
        else:
            low = middle
    assert on_both(*launch, Budget(steps=enough))[1] == "clean"
    assert on_both(*launch, Budget(steps=low))[1] == "out_of_steps"


def test_the_budgets_of_time_and_memory_hold():
    launch = kernel("for (int k = 0; k < n[0] + 300000; k++) x[i] = x[i] * 0.5f + k;")
    assert on_both(*launch, Budget(memory_bytes=200_000))[1] == "out of memory"
    result, verdict = on_both(*launch, Budget(seconds=0.1))
    assert (verdict, result.status, "0.1 seconds" in result.reason) == ("out of time", "inconclusive", True)


@pytest.mark.parametrize(("body", "verdict"), [("", "clean"), ("if (i == 19999) y[0] = 1;", "race")])
def test_a_first_run_changes_engines_only_when_it_is_long(monkeypatch, body, verdict):
    body = "for (int k = 0; k < n[0] + (int)gridDim.x; k++) y[i] = y[i] * 3 + k;" + body
    wanted, _ = on_both(*kernel(body))
    engine = forced().engine
    monkeypatch.setattr(engine, "mode", "auto")
    monkeypatch.setattr(takeover, "_SECONDS_TO_TRANSLATE", 1e-5)
    assert on_both(*kernel(body, 1), native=with_own_programs())[1] == "not supported"
    assert on_both(*kernel(body), native=with_own_programs()) == (wanted, verdict)


@pytest.mark.parametrize(
    ("sm", "inputs", "accumulator", "depth", "reach"),
    [(90, "f16", "f32", 16, 14), (80, "f16", "f16", 16, 12), (90, "bf16", "f32", 16, 75), (89, "e5m2", "f32", 32, 14)],
)
def test_the_tensor_cores_sums_have_the_same_bits(sm, inputs, accumulator, depth, reach):
    rng = np.random.default_rng(depth + reach)

    def numbers(*shape):
        scales = rng.integers(-reach, reach, (40, 1, 1)) + rng.integers(-2, 1, (40, *shape))
        return rng.integers(-7, 8, (40, *shape)) * 2.0**scales

    a, b, c = numbers(16, depth), numbers(depth, 8), numbers(16, 8)
    c[0, 0, :3] = np.inf, -np.inf, -0.0
    model = summation(sm, "mma", inputs, accumulator, depth)
    routine = sums.routine_for(model, (inputs, inputs), depth)
    stacks = [each.astype(np.float32) for each in (a, b, c, c)]
    summer = forced().engine.library_with([routine], np.inf).function(routine, 7)
    assert summer(40, 16, 8, *(each.ctypes.data for each in stacks)) == 0
    with np.errstate(all="ignore"):
        assert stacks[-1].tobytes() == exact_sums(model, (inputs, inputs), a, b, c).astype(np.float32).tobytes()


@pytest.mark.parametrize("mode", ["never", "always"])
def test_a_kept_program_remembers_nothing_of_a_launch(mode):
    ptx, manifest, launch = kernel("if (n[0]) s[u] = i; __syncthreads(); y[i] += s[u / 2];", 3)
    writing = replace(launch, buffers=(*launch.buffers[:2], np.ones(4, np.int32).tobytes()))
    kept = forced() if mode == "always" else simulator.Simulator(mode)
    for each in (writing, launch, writing, launch):
        result = kept.simulate(ptx, manifest, each)
        assert result == simulator.simulate(ptx, manifest, each)
        assert bool(result.findings) == (each is launch)


def test_programs_are_kept_within_a_bound_and_need_no_collector_to_go(monkeypatch):
    """A child freezes what outlives a job, so a cycle would stay for ever."""
    layouts = []

    def load(*arguments):
        code = simulator.load(*arguments)
        layouts.append(weakref.ref(code.layout))
        return code

    monkeypatch.setattr("app.simulator.programs.load", load)
    kept = with_own_programs(kept_bytes=400_000)
    launches = [kernel(f"s[u] = {number}; __syncthreads(); y[i] = s[0];", 1) for number in range(4)]
    gc.disable()
    try:
        for launch in (*launches, launches[-1]):
            kept.simulate(*launch)
        assert [each() is not None for each in layouts] == [False, False, True, True]
    finally:
        gc.enable()


def test_only_code_that_no_other_user_could_write_is_loaded(tmp_path):
    folder = tmp_path / "code"
    ObjectCache(folder).put("a", b"code")
    assert ObjectCache(folder).get("a") == b"code"
    for path, mode in ((folder, 0o770), (folder, 0o1707), (folder / "a", 0o606)):
        path.chmod(mode)
        assert ObjectCache(folder).get("a") is None
        path.chmod(0o700)
    (tmp_path / "link").symlink_to(folder)
    assert ObjectCache(tmp_path / "link").get("a") is None
    (folder / "renamed").hardlink_to(folder / "a")
    (folder / "torn").write_bytes((folder / "a").read_bytes()[:-1])
    assert [ObjectCache(folder).get(name) for name in ("a", "renamed", "torn")] == [b"code", None, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert ObjectCache(folder).get("a") is None
