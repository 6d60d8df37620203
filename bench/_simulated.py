"""The kernels that the simulator's benchmarks run, and a launch of one."""

import base64
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import simulator
from app.runtime.packing import pack
from app.runtime.results import RunResult
from app.toolchain.building import machine_code
from cubekiln.core.targets import TARGETS
from cubekiln.wire.launches import Buffer, Launch
from ir import compiler
from ir.options import Options

Json = dict[str, Any]
Floats = NDArray[np.floating[Any]]
TILE = 16
SIDE = 128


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


def transpose_kernel(side: int) -> Json:
    """Through a shared tile of 32 x 32, with a unit for each item."""
    positions = {"x": "UnitPosX", "y": "UnitPosY", "across": "CubePosX", "down": "CubePosY"}
    body = [
        *(op(name, "cube.read_builtin", builtin=builtin) for name, builtin in positions.items()),
        op("tile", "memory.declare_variable", value_ty="array<f32, 1024>", addr_space="Shared"),
        *flat("row", "down", 32, "y"),
        *flat("column", "across", 32, "x"),
        *flat("source", "row", side, "column"),
        *flat("own", "y", 32, "x"),
        *load("value", "a", "source"),
        *store("tile", "own", "value"),
        {"op": "sync.sync"},
        *flat("new_line", "across", 32, "y"),
        *flat("new_column", "down", 32, "x"),
        *flat("destination", "new_line", side, "new_column"),
        *flat("mirrored", "x", 32, "y"),
        *load("moved", "tile", "mirrored"),
        *store("b", "destination", "moved"),
    ]
    return kernel([32, 32, 1], "ab", body)


def tensor_core_kernel(side: int) -> Json:
    """A plane for each tile of a square product, in f16 with an f32 sum. B is stored by columns."""
    step = [
        *flat("a_index", "down", TILE * side, "k"),
        *flat("b_index", "across", TILE * side, "k"),
        op("a_tile", "memory.index", base="a", index="a_index"),
        op("b_tile", "memory.index", base="b", index="b_index"),
        {"op": "matrix.load", "matrix": "left", "source": "a_tile", "stride": side, "layout": "RowMajor"},
        {"op": "matrix.load", "matrix": "right", "source": "b_tile", "stride": side, "layout": "ColMajor"},
        {"op": "matrix.multiply_accumulate", "mat_a": "left", "mat_b": "right", "mat_c": "total", "mat_d": "total"},
    ]
    body = [
        op("across", "cube.read_builtin", builtin="CubePosX"),
        op("down", "cube.read_builtin", builtin="CubePosY"),
        op("left", "memory.declare_variable", value_ty="matrix<A, f16, 16x16x16, RowMajor>"),
        op("right", "memory.declare_variable", value_ty="matrix<B, f16, 16x16x16, ColMajor>"),
        op("total", "memory.declare_variable", value_ty="matrix<Accumulator, f32, 16x16x16, Undefined>"),
        {"op": "branch.range_loop", "start": 0, "end": side, "step": TILE, "args": ["k"], "body": step},
        *flat("tile", "down", side, "across"),
        op("c_index", "math.i_mul", lhs="tile", rhs=TILE),
        op("c_tile", "memory.index", base="c", index="c_index"),
        {"op": "matrix.store", "matrix": "total", "destination": "c_tile", "stride": side, "layout": "RowMajor"},
    ]
    params = [{"name": name, "buffer": element} for name, element in zip("abc", ("f16", "f16", "f32"), strict=True)]
    return kernel([32, 1, 1], "", body) | {"params": params}


@dataclass
class Problem:
    """The last array is the result."""

    document: Json
    cube_count: tuple[int, int, int]
    arrays: list[Floats]
    wanted: Floats
    tolerance: float = 0

    def __post_init__(self) -> None:
        build = compiler.build(compiler.read(self.document), TARGETS["sm_90"], Options())
        self.code = machine_code(build)
        self.manifest = build.manifest
        buffers = [Buffer(data=base64.b64encode(array.tobytes()).decode()) for array in self.arrays]
        self.packed = pack(self.manifest, Launch(self.cube_count, buffers))

    def run(self, plan: simulator.Plan | None = None, on: simulator.Simulator | None = None) -> RunResult:
        budget = simulator.Budget(seconds=600)
        return (on or simulator).simulate(self.code.ptx, self.manifest, self.packed, budget, self.code.table, plan)

    def seconds(self, plan: simulator.Plan | None = None, on: simulator.Simulator | None = None) -> float:
        """Of CPU time, to decode the PTX and run it on NumPy, unless it is `on` a simulator that keeps it."""
        started = time.process_time()
        result = self.run(plan, on)
        seconds = time.process_time() - started
        assert (result.status, result.findings) == ("ok", ())
        got = np.frombuffer(result.buffers[-1], np.float32)
        assert np.allclose(got, self.wanted.ravel(), rtol=0, atol=self.tolerance)
        return seconds


def small_integers(*shape: int) -> Floats:
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.float32)


def saxpy(units: int) -> Problem:
    x, y = small_integers(2, units)
    return Problem(saxpy_kernel(), (units // 256, 1, 1), [x, y], 2 * x + y)


def matmul(rows: int) -> Problem:
    a = small_integers(rows, SIDE)
    b = small_integers(SIDE, SIDE).T
    return Problem(matmul_kernel(), (SIDE // TILE, rows // TILE, 1), [a, b, a * 0], a @ b)


def transpose(side: int) -> Problem:
    a = small_integers(side, side)
    return Problem(transpose_kernel(side), (side // 32, side // 32, 1), [a, a * 0], a.T)


def tensor_core_matmul(side: int) -> Problem:
    a, b = np.random.default_rng(side).normal(size=(2, side, side)).astype(np.float16)
    wanted = a.astype(np.float64) @ b.astype(np.float64).T
    arrays = [a, b, np.zeros((side, side), np.float32)]
    return Problem(tensor_core_kernel(side), (side // TILE, side // TILE, 1), arrays, wanted, tolerance=1e-3)
