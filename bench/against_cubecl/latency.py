"""One kernel at a time: a miss and a hit over HTTP, against CubeCL's two ways to machine code.

NVRTC is timed on CubeCL's own CUDA right after each miss. CubeCL's lowering and its LLVM path are the corpus's
recorded times, scaled by the median of NVRTC's time here over its recorded time.
"""

import gc
import json
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np

from app.toolchain.building import remembered_maths
from bench._corpus import Case, compile_as_cubecl
from bench._processes import service
from bench.against_cubecl.client import Connection
from bench.against_cubecl.clocks import cpu_clock, timed
from bench.against_cubecl.rows import Row
from cubekiln.core import documents
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from ir import compiler
from ir.options import Options

SEED = 1
HITS = 5
SMALL, BURN, CUBEK = "small", "Burn", "matmul and convolution"
SMALL_ASYNC, CUBEK_ASYNC = "small, with barriers, TMA or clusters", "matmul and convolution, with barriers or TMA"
SAMPLE_SIZES = {SMALL: 300, BURN: None, CUBEK: None, SMALL_ASYNC: 16, CUBEK_ASYNC: None}
"""None is every case."""
TMA_CASE = "0.11/ops.tma_load_rank1"


def group_of(case: Case) -> str:
    if case.needs_headers:
        return CUBEK_ASYNC if case.is_cubek else SMALL_ASYNC
    return CUBEK if case.is_cubek else BURN if case.family == "burn" else SMALL


@dataclass
class Timing:
    """In milliseconds."""

    case: Case
    weight: float
    """How many cases of its group it stands for."""
    miss: float
    hit: float
    nvrtc: float
    scale: float = 1

    @property
    def cpp(self) -> float:
        return float(self.case.peer["lower_ms"] * self.scale + self.nvrtc)

    @property
    def llvm(self) -> float:
        return float((self.case.peer.get("llvm_ms") or 0) * self.scale)


Figure = Callable[[Timing], float]


def typical(timings: Sequence[Timing], figure: Figure) -> float:
    """The median over the cases that the sample stands for."""
    weights = [timing.weight for timing in timings]
    return float(np.quantile([figure(timing) for timing in timings], 0.5, weights=weights, method="inverted_cdf"))


def measure(cases: Sequence[Case], everything: bool, cpu: bool) -> list[Timing]:
    timings = []
    with service() as server:
        connection = Connection(server.url)
        ours, theirs = (cpu_clock(server.process.pid), time.process_time) if cpu else (time.perf_counter,) * 2
        for case in [case for case in cases if case.family == "faults" and case.peer][:4]:
            connection.compile(json.dumps({"kernel": case.kernel, "target": "sm_89"}).encode())
            compile_as_cubecl(case.peer["cuda"])
        for case, weight in _sample(cases, everything):
            answer, miss = timed(ours, connection.compile, case.request)
            if json.loads(answer)["cache"] == "miss":  # Some cases are the same kernel in all but layout.
                hit = median(timed(ours, connection.compile, case.request)[1] for _ in range(HITS))
                timings.append(Timing(case, weight, miss, hit, timed(theirs, compile_as_cubecl, case.peer["cuda"])[1]))
    scale = median(timing.nvrtc / timing.case.peer["nvrtc_ms"] for timing in timings)
    for timing in timings:
        timing.scale = scale
    return timings


def _sample(cases: Sequence[Case], everything: bool) -> list[tuple[Case, float]]:
    choose, sample = random.Random(SEED), []
    for group, size in SAMPLE_SIZES.items():
        members = [case for case in cases if case.peer and group_of(case) == group]
        choose.shuffle(members)
        members.sort(key=lambda case: case.name != TMA_CASE)
        chosen = members if everything else members[:size]
        sample += [(case, len(members) / len(chosen)) for case in chosen]
    choose.shuffle(sample)
    return sample


def rows(timings: Sequence[Timing]) -> Iterator[Row]:
    def row(measure: str, groups: Sequence[str], ours: str, peer: str, at_most: float | None = None) -> Row:
        chosen = [t for t in timings if (group_of(t.case) in groups or t.case.name in groups) and getattr(t, peer)]
        figures = (f"{typical(chosen, lambda t, name=name: getattr(t, name)):,.1f} ms" for name in (ours, peer))
        return Row(
            measure, len(chosen), *figures, typical(chosen, lambda t: getattr(t, ours) / getattr(t, peer)), at_most
        )

    plain = (SMALL, BURN, CUBEK)
    yield row("Miss with barriers, TMA or clusters, to the C++ path", (SMALL_ASYNC, CUBEK_ASYNC), "miss", "cpp", 0.25)
    yield row("... cubek's alone", [CUBEK_ASYNC], "miss", "cpp", 0.12)
    yield row("... `ops.tma_load_rank1`, to NVRTC alone", [TMA_CASE], "miss", "nvrtc", 0.1)
    yield row("Miss on all other kernels, to the C++ path", plain, "miss", "cpp", 0.9)
    for group in plain:
        yield row(f"... {group}", [group], "miss", "cpp")
    yield row("Miss on those, to the LLVM path", plain, "miss", "llvm", 0.8)
    for group, at_most in zip(plain, (0.85, 0.7, 0.8), strict=True):
        yield row(f"... {group}", [group], "miss", "llvm", at_most)
    yield row("Hit on Burn's kernels, to the LLVM path", [BURN], "hit", "llvm", 0.1)


def lowering_row(cases: Sequence[Case]) -> Row:
    """All that a child process does with a request before it calls the assembler, in CPU time.

    A machine's speed drifts, so each recorded time is scaled by NVRTC's on a few of Burn's kernels just then.
    """

    def lower(body: bytes) -> None:
        request = documents.parse(body)
        assert isinstance(request, dict)
        kernel = compiler.read(request["kernel"])
        compiler.check(kernel, TARGETS[DEFAULT_TARGET])
        compiler.canonical(kernel)
        compiler.build(kernel, TARGETS[DEFAULT_TARGET], Options()).ptx(maths)

    maths = partial(remembered_maths, target=TARGETS[DEFAULT_TARGET], options=Options())
    matmuls = [case for case in cases if case.family == "matmul" and case.peer]
    gauges, choose = [case.peer for case in cases if case.family == "burn" and case.peer], random.Random(SEED)
    ours, theirs = [], []
    gc.freeze()
    gc.disable()  # As in a child process, which collects after it has answered.
    for case in matmuls:
        ours.append(timed(time.process_time, lower, case.request)[1])
        scale = median(
            timed(time.process_time, compile_as_cubecl, peer["cuda"])[1] / peer["nvrtc_ms"]
            for peer in choose.sample(gauges, 3)
        )
        theirs.append(case.peer["lower_ms"] * scale)
        gc.collect()
    gc.enable()
    ratio = median(own / peer for own, peer in zip(ours, theirs, strict=True))
    measure = "Our time before the assembler on cubek's matmuls, to CubeCL's lowering"
    return Row(measure, len(matmuls), f"{median(ours):.1f} ms", f"{median(theirs):.1f} ms", ratio, at_most=2)
