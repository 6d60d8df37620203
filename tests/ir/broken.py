"""Kernels in our JSON that each break one rule, with the code and the place of the one error that is due."""

from ir import limits
from tests.support.samples import AT, PARAMS, PREAMBLE, kernel, sample


def op(code, field, name, /, **changes):
    return kernel(sample(name, **changes)), code, f"{AT}/{field}".removesuffix("/")


def raw(code, field, *ops):
    return kernel(*ops), code, f"{AT}/{field}".removesuffix("/")


def variable(code, field, ty, **changes):
    return op(code, field, "memory.declare_variable", value_ty=ty, **changes)


def header(code, pointer, **changes):
    return kernel(body=[]) | changes, code, pointer


def param(code, field, **fields):
    return header(code, f"/params/0/{field}".removesuffix("/"), params=[{"name": "p"} | fields])


def nested(depth):
    ops = []
    for _ in range(depth):
        ops = [{"op": "branch.if", "condition": "bool", "then": ops}]
    return ops[0]


YIELD_F32 = [{"op": "branch.yield", "values": ["f32"]}]
UNTYPED_MAP = [param | {"tensor_map": True} if param["name"] == "map" else param for param in PARAMS]

DOCUMENTS = [
    ([], "missing-field", ""),
    header("unknown-format", "/format", format="cubekiln-2"),
    header("unknown-field", "/cubedim", cubedim=[1, 1, 1]),
    header("missing-field", "/cube_dim", cube_dim=[1, 1]),
    header("bad-value", "/mode", mode="safe"),
    header("bad-value", "/params/0", params=["x"]),
    header("bad-value", "/name", name=7),
    header("bad-cube-dim", "/cube_dim", cube_dim=[64, 32, 1]),
    header("bad-cluster-dim", "/cluster_dim", cluster_dim=[3, 3, 1]),
    header(
        "too-many-params", "/params", params=[{"name": f"p{i}", "scalar": "u8"} for i in range(limits.MAX_PARAMS + 1)]
    ),
    header("parameter-bytes", "", params=[{"name": f"p{i}", "tensor_map": True} for i in range(256)]),
    header("too-many-ops", "/body", body=[{}] * (limits.MAX_OPS + 1)),
    raw("too-deep", "then/0/" * (limits.MAX_DEPTH - 1) + "then/0", nested(limits.MAX_DEPTH + 1)),
    param("bad-param", "", buffer="f32", scalar="f32"),
    param("bad-param", "tensor_map", tensor_map=1),
    param("bad-param", "scalar", scalar="vec<f32, 2>"),
    param("bad-type", "buffer", buffer="float"),
    param("bad-type", "buffer", buffer="vec<4, f32>"),
    param("bad-type", "buffer", buffer="vec<f32, 3>"),
    param("bad-type", "buffer", buffer="vec<vec<f32, 2>, 2>"),
    param("bad-type", "buffer", buffer="array<array<f32, 2>, 2>"),
    param("bad-type", "buffer", buffer="vec<" * 100),
    param("bad-name", "name", name="inf", scalar="f32"),
    raw("bad-value", "", "sync.sync"),
    raw("missing-field", "", {"result": "r"}),
    raw("unknown-op", "op", {"op": "math.add"}),
    op("missing-field", "", "memory.load", ptr=None),
    op("duplicate-name", "result", "memory.load", result="x"),
    op("undefined-name", "ptr", "memory.load", ptr="nowhere"),
    op("result-count", "", "branch.if", results=["one"]),
    op("result-count", "args", "branch.range_loop", args=["i", "j"]),
    op("result-type", "type", "memory.load", type="u32"),
    op("nested-op", "rhs", "math.i_add", rhs={"op": "cube.read_builtin", "builtin": "UnitPos"}),
    op("bad-constant", "rhs", "math.i_add", rhs=-1),
    op("bad-constant", "rhs", "math.i_add", rhs=True),
    op("bad-constant", "rhs", "math.f_add", rhs=1e39),
    op("bad-constant", "rhs", "math.f_add", lhs="v", rhs=[1, 2]),
    op("bad-constant", "rhs", "math.f_add", rhs={"f32": 1, "f64": 1}),
    op("bad-constant", "token", "barrier.wait", token=0),
    op("untyped-constant", "input", "cube.cast", input=1),
    op("unknown-binding", "buffer_idx", "cube.buffer_len", buffer_idx="shared"),
    (kernel({"op": "branch.return"}, {"op": "sync.sync"}), "unreachable-op", f"/body/{len(kernel()['body']) + 1}"),
]

RULES = [
    op("type-mismatch", "rhs", "math.f_add", rhs="f16"),
    op("bad-attribute", "scope", "sync.sync", scope="Block"),
    op("bad-attribute", "len", "memory.copy", len=2**31),
    op("bad-attribute", "comment", "cube.comment", comment="x" * (limits.MAX_TEXT_CHARS + 1)),
    op("unknown-binding", "buffer_idx", "cube.buffer_len", buffer_idx=6),
    raw("misplaced-terminator", "", {"op": "branch.break"}),
    raw("misplaced-terminator", "", sample("branch.condition")),
    op("misplaced-terminator", "", "branch.while", before=[]),
    op("yield-mismatch", "", "branch.if", then=YIELD_F32),
    op("yield-mismatch", "body/0", "branch.loop", body=[{"op": "branch.break", "values": ["f32"]}]),
    op("bad-case", "cases/0", "branch.switch", cases=[{"value": -1, "body": []}]),
    op("bad-case", "cases/1", "branch.switch", cases=[{"value": 1, "body": []}] * 2),
    op("result-type", "types", "branch.range_loop", initial=["u32"], types=["f32"], body=YIELD_F32),
    op("bad-type", "type", "builtin.constant", type="array<f32, 1>", value=[1]),
    op("type-mismatch", "value", "builtin.constant", value={"u32": 1}),
    op("bad-type", "type", "cube.poison", type="barrier<Cube>"),
    op("bad-cast", "type", "cube.cast", type="array<f32, 1>"),
    op("lane-mismatch", "type", "cube.cast", input="v"),
    op("bad-cast", "type", "cube.reinterpret_cast", input="e4m3", type="bool"),
    op("size-mismatch", "type", "cube.reinterpret_cast", type="u64"),
    op("bad-cast", "type", "cube.reinterpret_cast", input="s", type="ptr<f32, Local>"),
    op("bad-cast", "type", "cube.reinterpret_cast", input="barrier", type="ptr<u64, Shared>"),
    op("bad-cast", "type", "cube.reinterpret_cast", input="s", type="ptr<array<f32>, Shared>"),
    op("lane-mismatch", "condition", "cube.select", condition={"vec<bool, 2>": True}),
    op("lane-mismatch", "rhs", "bitwise.shl", rhs={"vec<u32, 2>": 1}),
    op("not-a-tensor", "buffer_idx", "cube.shape", buffer_idx="x"),
    op("not-a-tensor", "buffer_idx", "cube.rank", buffer_idx="x"),
    (kernel(sample("cube.len"), abi="cubecl-0.11"), "not-in-abi", AT),
    (kernel(sample("cube.tensor_map_data"), abi="cubekiln-1"), "not-in-abi", AT),
    (kernel(sample("cube.tensor_map_data"), params=UNTYPED_MAP), "not-a-tensor-map", f"{AT}/buffer_idx"),
    variable("bad-type", "value_ty", "array<f32>"),
    variable("bad-type", "value_ty", "tensor_map<2>"),
    variable("bad-space", "addr_space", "barrier<Cube>", addr_space="Local"),
    variable("bad-space", "addr_space", "barrier<Unit>", addr_space="Shared"),
    variable("bad-space", "addr_space", "ptr<f32, Shared>", addr_space="Shared"),
    variable("bad-alignment", "alignment", "f32", alignment=12),
    variable("local-memory", "value_ty", "array<f32, 131073>"),
    variable("shared-memory", "", "array<f32, 65536>", addr_space="Shared"),
    variable("bad-initializer", "", "f32", addr_space="Constant"),
    variable("bad-initializer", "initializer", "f32", addr_space="Shared", initializer=0),
    variable("bad-initializer", "initializer", "f32", initializer={"u32": 0}),
    variable("bad-matrix", "value_ty", "matrix<A, f32, 16x16x16, RowMajor>"),
    variable("bad-matrix", "value_ty", "matrix<A, f16, 8x8x8, RowMajor>"),
    variable("bad-matrix", "value_ty", "matrix<A, f16, 16x16x16>"),
    variable("bad-matrix", "value_ty", "ptr<matrix<A, f32, 1x1x1, RowMajor>, Local>"),
    op("bad-matrix", "type", "cube.poison", type="matrix<A, f32, 1x1x1, RowMajor>"),
    op("bad-type", "type", "cube.poison", type="ptr<barrier<Cube>, Local>"),
    variable("bad-type", "value_ty", "ptr<array<f32>, Global<99>>"),
    variable("bad-type", "value_ty", "ptr<array<f32>, Shared>"),
    variable("bad-type", "value_ty", "ptr<ptr<f32, Local>, Shared>"),
    variable("bad-type", "value_ty", "ptr<tensor_map<0>, Local>"),
    op("type-mismatch", "destination", "memory.copy", destination="gu"),
    op("bad-type", "type", "composite.construct", values=["f32"], type="f32"),
    op("operand-count", "values", "composite.construct", values=["f32"]),
    op("type-mismatch", "values/1", "composite.construct", values=["f32", "u32"]),
    op("bad-index", "index", "composite.insert", index=4),
    op("bad-type", "type", "vector.broadcast", type="vec<u32, 2>"),
    op("bad-count", "arrival_count", "barrier.init", arrival_count=0),
    op("bad-count", "transaction_count_update", "barrier.expect_tx", transaction_count_update=2**20),
    op("bad-count", "arrive_count_update", "barrier.arrive_and_expect_tx", arrive_count_update=0),
    op("bad-count", "transaction_count_update", "barrier.arrive_and_expect_tx", transaction_count_update=2**20),
    op("bad-count", "source_length", "barrier.memcpy_async_tx", source_length=3),
    op("type-mismatch", "destination", "barrier.memcpy_async", source="gu"),
    op("type-mismatch", "destination", "barrier.memcpy_async_tx", source="gu"),
    op("type-mismatch", "barrier", "barrier.expect_tx", barrier="own_barrier"),
    op("type-mismatch", "token", "barrier.wait", barrier="own_barrier"),
    op("type-mismatch", "source", "barrier.copy_async", source="s"),
    op("bad-attribute", "copy_length", "barrier.copy_async", copy_length=12),
    op("type-mismatch", "destination", "tma.load", destination="g"),
    op("type-mismatch", "destination", "tma.load_im2col", destination="barrier"),
    op("bad-rank", "indices", "tma.load", indices=[]),
    op("bad-rank", "indices", "tma.store", indices=[0] * 6),
    op("bad-rank", "indices", "tma.load_im2col", indices=[0, 0], offsets=[]),
    op("bad-rank", "offsets", "tma.load_im2col", offsets=[0, 0]),
    op("needs-architecture", "", "matrix.mma_manual_scaled"),
    op("type-mismatch", "source", "matrix.load", source="g"),
    op("bad-matrix", "layout", "matrix.store", layout="Undefined"),
    op("bad-matrix", "mat_c", "matrix.multiply_accumulate", mat_c="tall_c"),
    op("bad-matrix", "mat_d", "matrix.multiply_accumulate", mat_d="whole_c"),
    op("bad-matrix", "output", "matrix.cast", output="a"),
    op("bad-matrix", "", "matrix.mma_manual", shape=[16, 8, 4]),
    op("size-mismatch", "registers_a", "matrix.mma_manual", shape=[16, 8, 16]),
    op("bad-matrix", "scales_b", "matrix.mma_manual_scaled", scales_b="e4m3"),
    op("size-mismatch", "registers", "matrix.stmatrix", registers="f32", factor=2),
    op("bad-matrix", "transpose", "matrix.stmatrix", transpose=True),
    op("bad-matrix", "factor", "matrix.ldmatrix", form="M16N16B8", transpose=True),
    op("bad-matrix", "transpose", "matrix.stmatrix", form="M16N8B8", transpose=False),
    op("needs-architecture", "", "matrix.ldmatrix", form="M8N16B4x16P64"),
    op("bad-attribute", "stride_byte_offset", "matrix.wgmma_descriptor", stride_byte_offset=8),
    op("bad-matrix", "", "matrix.wgmma", shape=[64, 8, 8]),
    op("bad-matrix", "", "matrix.wgmma", a_ty="vec<f16, 2>"),
    op("size-mismatch", "accumulator", "matrix.wgmma", shape=[64, 16, 16]),
    op("bad-descriptor", "", "matrix.wgmma", b=0),
    op("bad-matrix", "b_major", "matrix.wgmma", a_ty="tf32", b_ty="tf32", shape=[64, 8, 8], b_major="MN"),
    (
        kernel(
            {
                "result": "either",
                "op": "cube.select",
                "condition": "bool",
                "true_value": "sums",
                "false_value": "pinned_sums",
            },
            sample("matrix.wgmma", accumulator="either"),
        ),
        "not-in-registers",
        f"/body/{len(PREAMBLE) + 1}",
    ),
    op("bad-matrix", "matrix_ty", "matrix.row_index", matrix_ty="f32"),
    op("bad-format", "format_string", "cube.printf", format_string="%d\0"),
    op("bad-format", "format_string", "cube.printf", format_string="%s"),
    op("bad-format", "args", "cube.printf", args=[]),
    op("bad-format", "args", "cube.printf", format_string="%d" * 33, args=["i32"] * 33),
    op("bad-format", "args/0", "cube.printf", args=["f32"]),
    op("bad-asm", "asm", "cube.asm", asm="mov.u32 $0, $1; // é"),
    op("bad-asm", "asm", "cube.asm", asm="} mov.u32 $0, $1; {"),
    op("bad-asm", "asm", "cube.asm", asm='#line 7 "k.rs"\nmov.u32 $0, $1;'),
    op("bad-asm", "", "cube.asm", types=["u8"]),
    op("bad-asm", "asm", "cube.asm", asm="mov.u32 $0, $2;"),
    op("bad-asm", "asm", "cube.asm", asm="mov.u32 $0, 1;"),
]


def foreign(code, pointer, **fields):
    return {"format": "cuda", "text": "__global__ void k() {}"} | fields, code, pointer


FOREIGN = [
    foreign("bad-value", "/entry", entry="k\0"),
    foreign("bad-value", "/file", file="../k.cu"),
    foreign("bad-value", "/headers/k.cu", file="k.cu", headers={"k.cu": ""}),
    foreign("text-too-large", "/text", headers={"long.cuh": " " * limits.MAX_CUDA_BYTES}),
]
