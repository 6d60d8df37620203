"""The simulator, with all its checks, against Numba's CUDA simulator, and how it grows with the launch.

Our time is that of decoding the PTX and running it. Numba compiles nothing, so compiling is left out. Working
memory is the peak of what Python and NumPy allocate, less the buffers and their shadow.
"""

import base64
import importlib
import os
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import simulator
from app.runtime.launch import Buffer, Launch
from app.runtime.packing import PackedLaunch, pack
from app.simulator.checks.clocks import Timeline
from app.simulator.checks.findings import Output
from app.simulator.machine.arguments import grid_regions
from app.simulator.machine.batch import Run
from app.simulator.machine.budget import Meter
from app.simulator.runner import run_batches
from app.toolchain.building import machine_code
from ir import compiler
from ir.cuda.targets import TARGETS
from ir.options import Options

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
cuda: Any = importlib.import_module("numba.cuda")

Json = dict[str, Any]
Floats = NDArray[np.float32]
TILE = 16
SIDE = 128
ROUNDS = 7


def op(result: str, name: str, **fields: object) -> Json:
    return {"result": result, "op": name, **fields}


def load(result: str, base: str, index: str) -> list[Json]:
    return [op(f"{result}_at", "memory.index", base=base, index=index), op(result, "memory.load", ptr=f"{result}_at")]


def store(base: str, index: str, value: str) -> list[Json]:
    place = op(f"{base}_slot", "memory.index", base=base, index=index)
    return [place, {"op": "memory.store", "ptr": place["result"], "value": value}]


def flat(result: str, row: str, width: int, column: str) -> list[Json]:
    start = op(f"{result}_row", "math.i_mul", lhs=row, rhs=width)
    return [start, op(result, "math.i_add", lhs=start["result"], rhs=column)]


def kernel(cube_dim: list[int], buffers: str, body: list[Json]) -> Json:
    params = [{"name": name, "buffer": "f32"} for name in buffers]
    return {"format": "cubekiln-1", "name": "k", "cube_dim": cube_dim, "params": params, "body": body}


def saxpy_kernel() -> Json:
    body = [op("i", "cube.read_builtin", builtin="AbsolutePos"), *load("xi", "x", "i"), *load("yi", "y", "i")]
    return kernel([256, 1, 1], "xy", [*body, op("sum", "math.fma", a="xi", b=2.0, c="yi"), *store("y", "i", "sum")])


def matmul_kernel() -> Json:
    positions = {"x": "UnitPosX", "y": "UnitPosY", "column": "AbsolutePosX", "row": "AbsolutePosY"}
    tile = {"value_ty": f"array<f32, {TILE * TILE}>", "addr_space": "Shared"}
    product = [
        *flat("left_index", "y", TILE, "k"),
        *flat("right_index", "k", TILE, "x"),
        *load("p", "left", "left_index"),
        *load("q", "right", "right_index"),
        op("before", "memory.load", ptr="total"),
        op("after", "math.fma", a="p", b="q", c="before"),
        {"op": "memory.store", "ptr": "total", "value": "after"},
    ]
    step = [
        *flat("a_column", "t", TILE, "x"),
        *flat("b_row", "t", TILE, "y"),
        *flat("a_index", "row", SIDE, "a_column"),
        *flat("b_index", "b_row", SIDE, "column"),
        *load("from_a", "a", "a_index"),
        *load("from_b", "b", "b_index"),
        *store("left", "own", "from_a"),
        *store("right", "own", "from_b"),
        {"op": "sync.sync"},
        {"op": "branch.range_loop", "start": 0, "end": TILE, "args": ["k"], "body": product},
        {"op": "sync.sync"},
    ]
    body = [
        *(op(name, "cube.read_builtin", builtin=builtin) for name, builtin in positions.items()),
        *(op(name, "memory.declare_variable", **tile) for name in ("left", "right")),
        op("total", "memory.declare_variable", value_ty="f32", initializer=0.0),
        *flat("own", "y", TILE, "x"),
        {"op": "branch.range_loop", "start": 0, "end": SIDE // TILE, "args": ["t"], "body": step},
        *flat("c_index", "row", SIDE, "column"),
        op("result", "memory.load", ptr="total"),
        *store("c", "c_index", "result"),
    ]
    return kernel([TILE, TILE, 1], "abc", body)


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


@dataclass
class Problem:
    """The last array is the result."""

    document: Json
    peer: Callable[..., None]
    cube_count: tuple[int, int, int]
    arrays: list[Floats]
    wanted: Floats

    def __post_init__(self) -> None:
        build = compiler.build(compiler.read(self.document), TARGETS["sm_90"], Options())
        self.code, self.manifest = machine_code(build), build.manifest
        buffers = [Buffer(data=base64.b64encode(array.tobytes()).decode()) for array in self.arrays]
        self.packed: PackedLaunch = pack(self.manifest, Launch(self.cube_count, buffers))

    def ours(self) -> float:
        started = time.process_time()
        result = simulator.simulate(self.code.ptx, self.manifest, self.packed, table=self.code.table)
        seconds = time.process_time() - started
        assert (result.status, result.findings, result.buffers[-1]) == ("ok", (), self.wanted.tobytes())
        return seconds

    def numba(self) -> float:
        arrays, started = [array.copy() for array in self.arrays], time.process_time()
        cuda.jit(self.peer)[self.cube_count, self.manifest.cube_dim](*arrays)
        seconds = time.process_time() - started
        assert np.array_equal(arrays[-1], self.wanted)
        return seconds

    def working_megabytes(self) -> float:
        """The most that a run holds beyond the buffers and their shadow."""
        program, meter = simulator.load(self.code.ptx, self.manifest, self.code.table), Meter(simulator.Budget())
        tracemalloc.start()
        regions = grid_regions(program.layout, self.packed, meter)
        run_batches(Run(program, regions, {}, Timeline(), meter, Output(meter.budget)), self.packed)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return (peak - meter.bytes) / 1e6


def small_integers(*shape: int) -> Floats:
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.float32)


def saxpy(units: int) -> Problem:
    x, y = small_integers(2, units)
    return Problem(saxpy_kernel(), numba_saxpy, (units // 256, 1, 1), [x, y], 2 * x + y)


def matmul(rows: int) -> Problem:
    a, b = small_integers(rows, SIDE), small_integers(SIDE, SIDE).T
    return Problem(matmul_kernel(), numba_matmul, (SIDE // TILE, rows // TILE, 1), [a, b, a * 0], a @ b)


def main() -> None:
    problems = {"saxpy, 65,536 units": (saxpy, 65_536), "tiled matmul, 128x128x128": (matmul, SIDE)}
    growth = []
    print("| Kernel | CPU ms | Numba, CPU ms | Times faster | Target |\n|---|---|---|---|---|")
    for name, (make, size) in problems.items():
        small, large = make(size), make(10 * size)
        one, ten = map(median, zip(*[(small.ours(), large.ours()) for _ in range(ROUNDS)], strict=True))
        peer = small.numba()
        print(f"| {name} | {one * 1000:.1f} | {peer * 1000:,.0f} | {peer / one:.0f} | 200 or more |", flush=True)
        memory = " and ".join(f"{problem.working_megabytes():.1f}" for problem in (small, large))
        growth.append(f"| {name} | {ten * 1000:.0f} | {ten / one:.1f} | 12 or less | {memory} | flat |")
    print("\n| Kernel | Ten times the units, CPU ms | Ratio | Target | Working memory, MB | Target |")
    print("|---|---|---|---|---|---|", *growth, sep="\n")


if __name__ == "__main__":
    main()
