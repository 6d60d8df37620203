"""The simulator, with all its checks, against Numba's CUDA simulator, and how it grows with the launch.

Our time is that of decoding the PTX and running it. Numba compiles nothing, so compiling is left out. Memory is the
peak of what Python and NumPy allocate, the buffers and the answer's copy of them included.
"""

import importlib
import os
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from bench._simulated import SIDE, TILE, Floats, Problem, matmul, saxpy

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
cuda: Any = importlib.import_module("numba.cuda")

ROUNDS = 7


def numba_saxpy(x: Floats, y: Floats) -> None:
    i = cuda.grid(1)
    if i < y.size:
        y[i] = 2 * x[i] + y[i]


def numba_matmul(a: Floats, b: Floats, c: Floats) -> None:
    left = cuda.shared.array((TILE, TILE), np.float32)
    right = cuda.shared.array((TILE, TILE), np.float32)
    x, y, (column, row), total = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2), 0.0
    for t in range(SIDE // TILE):
        left[y, x], right[y, x] = a[row, t * TILE + x], b[t * TILE + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


def numba_seconds(problem: Problem, peer: Callable[..., None]) -> float:
    arrays = [array.copy() for array in problem.arrays]
    started = time.process_time()
    cuda.jit(peer)[problem.cube_count, problem.manifest.cube_dim](*arrays)
    seconds = time.process_time() - started
    assert np.array_equal(arrays[-1], problem.wanted)
    return seconds


def peak_megabytes(problem: Problem) -> float:
    tracemalloc.start()
    problem.run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    problems = [
        ("saxpy, 65,536 units", saxpy, 65_536, numba_saxpy),
        ("tiled matmul, 128x128x128", matmul, SIDE, numba_matmul),
    ]
    growth = []
    print("| Kernel | CPU ms | Numba, CPU ms | Times faster | Target |\n|---|---|---|---|---|")
    for name, make, size, peer in problems:
        small = make(size)
        large = make(10 * size)
        one, ten = map(median, zip(*[(small.seconds(), large.seconds()) for _ in range(ROUNDS)], strict=True))
        theirs = numba_seconds(small, peer)
        print(f"| {name} | {one * 1000:.1f} | {theirs * 1000:,.0f} | {theirs / one:.0f} | 700 or more |", flush=True)
        before, after = map(peak_megabytes, (small, large))
        growth.append(
            f"| {name} | {ten / one:.1f} | {before:.1f} and {after:.1f} | {after / before:.1f} | 12 or less |"
        )
    print("\n| Kernel | Time at ten times the units | Memory, MB | Its ratio | Target |")
    print("|---|---|---|---|---|", *growth, sep="\n")


if __name__ == "__main__":
    main()
