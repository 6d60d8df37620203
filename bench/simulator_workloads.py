"""Launches at real sizes, against an earlier release in the same run.

    python -m bench.simulator_workloads --before CHECKOUT

Without one, every ratio is 1. Each side is a server with one child and an empty cache, and gets JSON bodies,
with all checks on. A time is the client's wait for the answer's bytes. CPU time is that of the server and its child.
"""

import argparse
import base64
import importlib
import json
import sys
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from app import simulator
from bench import _checkouts, _corpus
from bench._simulated import SIDE, Problem, matmul, saxpy
from tests.support.daemons import Server

Json = dict[str, Any]
TARGETS = {
    "The six wide ones": (("elementwise", "row_sum", "softmax", "naive_matmul", "tiled_matmul", "convolution"), 5),
    "The long loop": (("long_loop",), 50),
    "The two on tensor cores": (("cubek_matmul", "wgmma_matmul"), 1.7),
    "The tiny launch": (("tiny_burn",), 1.3),
}
WARM_UP_SECONDS = 3
"""Of CPU time, in launches after the first. Machine code is made once they have taken as long as that does."""
TIMED_SECONDS = 1
CUMULATIVE_SUM = "burn-suite.cumulative_kernel_c_f32_23fc5185"
CUBES = 6_048


class Times(NamedTuple):
    first_cpu: float
    warm: float
    warm_cpu: float
    answer: Json


def cpu_seconds(server: Server) -> float:
    return sum(_checkouts.cpu_seconds(server))


def timed(server: Server, body: bytes) -> tuple[float, bytes]:
    started = time.perf_counter()
    answer = server.http.post("/v1/run", content=body, headers={"content-type": "application/json"})
    return time.perf_counter() - started, answer.raise_for_status().content


def for_a_while(server: Server, body: bytes, seconds: float, least: int) -> Iterator[tuple[float, bytes]]:
    end = cpu_seconds(server) + seconds
    while (least := least - 1) >= 0 or cpu_seconds(server) < end:
        yield timed(server, body)


def measure(server: Server, case: Json, warms_up: bool) -> Times:
    server.ok("compile", kernel=case["kernel"])
    body = json.dumps({"kernel": case["kernel"], "launch": case["launch"], "device": "simulator"}).encode()
    before = cpu_seconds(server)
    timed(server, body)
    first = cpu_seconds(server) - before
    for _ in for_a_while(server, body, WARM_UP_SECONDS, 2) if warms_up else ():
        pass
    before = cpu_seconds(server)
    runs = list(for_a_while(server, body, TIMED_SECONDS, 2))
    cpu = (cpu_seconds(server) - before) / len(runs)
    return Times(first, median(seconds for seconds, _ in runs), cpu, json.loads(runs[-1][1]))


def compare(ours: Server, theirs: Server | None, corpus: Any, cases: list[Json]) -> None:
    print("| Workload | Before, ms | Now, ms | Times faster | By CPU time | First run's CPU time, as a share |")
    print("|---|---|---|---|---|---|")
    gains = {}
    for case in cases:
        old = measure(theirs, case, warms_up=False) if theirs else None
        new = measure(ours, case, warms_up=True)
        old = old or new
        for answer in (old.answer, new.answer):
            assert (answer["status"], answer["findings"]) == ("ok", []), case["name"]
            for binding, wanted in case["expect"]["buffers"].items():
                assert not corpus.difference(base64.b64decode(answer["buffers"][int(binding)]["data"]), wanted)
        gains[case["name"]] = by_clock, by_cpu = old.warm / new.warm, old.warm_cpu / new.warm_cpu
        times = f"{old.warm * 1000:,.1f} | {new.warm * 1000:,.1f}"
        print(
            f"| {case['name']} | {times} | {by_clock:.1f} | {by_cpu:.1f} | {new.first_cpu / old.first_cpu:.2f} |",
            flush=True,
        )
    print("\n| Geometric mean | Times faster | By CPU time | Target |\n|---|---|---|---|")
    for title, (names, target) in TARGETS.items():
        if all(name in gains for name in names):
            by_clock, by_cpu = map(geometric_mean, zip(*(gains[name] for name in names), strict=True))
            print(f"| {title} | {by_clock:.1f} | {by_cpu:.1f} | {target} |")


def cumulative_sums(server: Server, corpus: Any, workloads: Any) -> None:
    """Burn's kernel sums each item's whole prefix again, so its work grows with the length of a row."""
    (case,) = corpus.load([CUMULATIVE_SUM], [_corpus.folder() / "sets" / "burn-suite.jsonl.xz"])
    kernel = case["kernel"] | {"text": case["kernel"]["text"].replace("cube_dim: (32, 1, 1)", "cube_dim: (32, 8, 1)")}
    print(f"\n| A cumulative sum in {CUBES:,} cubes | Status | CPU seconds, the first time |\n|---|---|---|")
    for length in (1_024, 4_096):
        size = CUBES * 256
        x = np.random.default_rng(length).integers(-8, 9, (size // length, length)).astype(np.float32)
        *divisors, shifts = zip(*map(workloads.divisor, x.shape), strict=True)
        scalars = (size, 2, size, *np.transpose(divisors).ravel(), 0, *shifts)
        info = workloads.info(*scalars, size, size, 0, 2, *x.shape, length, 1)
        launch = {"cube_count": [CUBES, 1, 1], "buffers": [workloads.given(x), workloads.output(x)], "info": info}
        before = cpu_seconds(server)
        answer = server.ok("run", kernel=kernel, launch=launch, device="simulator")
        print(f"| Rows of {length:,} | {answer['status']} | {cpu_seconds(server) - before:.1f} |", flush=True)
        assert answer["status"] != "ok" or base64.b64decode(answer["buffers"][1]["data"]) == x.cumsum(1).tobytes()


def growth() -> None:
    native = simulator.Simulator("always")

    def cost(problem: Problem) -> tuple[float, float]:
        problem.run(on=native)
        seconds = median(problem.seconds(on=native) for _ in range(5))
        tracemalloc.start()
        problem.run(on=native)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    print("\n| Natively, at ten times the units | Time | Memory | Target |\n|---|---|---|---|")
    for name, make, size in (("saxpy, from 262,144", saxpy, 1 << 18), ("Tiled matmul, from 65,536", matmul, 4 * SIDE)):
        (one, small), (ten, large) = cost(make(size)), cost(make(10 * size))
        print(f"| {name} | {ten / one:.1f} times | {large / small:.1f} times | 12 or less |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    _checkouts.add_flag(parser)
    parser.add_argument("names", nargs="*", help="only these workloads")
    flags = parser.parse_args()
    sys.path.append(str(_corpus.folder()))
    corpus, workloads = map(importlib.import_module, ("corpus", "workloads"))
    with ExitStack() as stack:
        ours = stack.enter_context(_checkouts.server_of(_checkouts.OURS))
        theirs = stack.enter_context(_checkouts.server_of(flags.before.resolve())) if flags.before else None
        compare(
            ours,
            theirs,
            corpus,
            [case for case in workloads.workloads() if case["name"] in flags.names or not flags.names],
        )
        if not flags.names:
            cumulative_sums(ours, corpus, workloads)
    if not flags.names:
        growth()


if __name__ == "__main__":
    main()
