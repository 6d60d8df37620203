"""On a server: each tensor core result that was recorded on one of our targets comes out the same, to the bit.

Usage: recordings.py URL tensor_core_vectors.npz. A cube takes one recording, as the first row of A and column of B.
"""

import base64
import sys

import corpus
import numpy as np

TARGETS = {"a100": "sm_80", "a2": "sm_86", "ada": "sm_89", "h100": "sm_90", "h200": "sm_90", "b200": "sm_100"}
DUE = 28_800
TILE = 256
WARPGROUP = 128


def op(name, result=None, **fields):
    return {"op": name, **fields} | ({"result": result} if result else {})


def kernel(types, body, units=32):
    params = [{"name": name, "buffer": element} for name, element in zip("abc", types, strict=True)]
    return {"format": "cubekiln-1", "name": "k", "cube_dim": [units, 1, 1], "params": params, "body": body}


def by_wmma(inputs, accumulator, a, b, c):
    depth = 8 if inputs == "tf32" else 16
    body = [op("cube.read_builtin", "cube", builtin="CubePos"), op("math.i_mul", "first", lhs="cube", rhs=TILE)]
    for name, role, element, layout in (
        ("a", "A", inputs, "RowMajor"),
        ("b", "B", inputs, "ColMajor"),
        ("c", "Accumulator", accumulator, "RowMajor"),
    ):
        held = f"matrix<{role}, {element}, 16x16x{depth}, {'Undefined' if name == 'c' else layout}>"
        body += [
            op("memory.declare_variable", f"{name}_held", value_ty=held),
            op("memory.index", f"{name}_tile", base=name, index="first"),
            op("matrix.load", matrix=f"{name}_held", source=f"{name}_tile", stride=16, layout=layout),
        ]
    body += [
        op("matrix.multiply_accumulate", mat_a="a_held", mat_b="b_held", mat_c="c_held", mat_d="c_held"),
        op("matrix.store", matrix="c_held", destination="c_tile", stride=16, layout="RowMajor"),
    ]
    tiles = [np.pad(rows, ((0, 0), (0, TILE - rows.shape[1]))) for rows in (a, b, c[:, None])]
    return kernel((inputs, inputs, accumulator), body), tiles


def by_mma(inputs, accumulator, a, b, c):
    """Through inline asm, since no op has an f16 accumulator for fp8. Each buffer has a lane's registers in a row."""
    counts = {"a": 4, "b": 2, "c": 2 if accumulator == "f16" else 4}
    body = [op("cube.read_builtin", "unit", builtin="AbsolutePos")]
    for name, count in counts.items():
        body.append(op("math.i_mul", f"{name}_first", lhs="unit", rhs=count))
        for n in range(count):
            body += [
                op("math.i_add", f"{name}{n}_index", lhs=f"{name}_first", rhs=n),
                op("memory.index", f"{name}{n}_at", base=name, index=f"{name}{n}_index"),
                op("memory.load", f"{name}{n}", ptr=f"{name}{n}_at"),
            ]
    numbers = iter(range(16))
    lists = ["{" + ", ".join(f"${next(numbers)}" for _ in range(counts[name])) + "}" for name in "cabc"]
    asm = f"mma.sync.aligned.m16n8k32.row.col.{accumulator}.{inputs}.{inputs}.{accumulator} {', '.join(lists)};"
    results = [f"d{n}" for n in range(counts["c"])]
    operands = [f"{name}{n}" for name, count in counts.items() for n in range(count)]
    body.append(op("cube.asm", asm=asm, inputs=operands, results=results, types=["u32"] * len(results)))
    body.append(op("memory.store", ptr="c0_at", value="d0"))
    registers = {name: np.zeros((len(c), 32, count), np.uint32) for name, count in counts.items()}
    # The first four lanes hold row 0 and column 0: four values in a register, and k from 16 on in another.
    registers["a"][:, :4, ::2] = a.view(np.uint32).reshape(-1, 2, 4).swapaxes(1, 2)
    registers["b"][:, :4] = b.view(np.uint32).reshape(-1, 2, 4).swapaxes(1, 2)
    registers["c"][:, 0, 0] = c
    return kernel(["u32"] * 3, body), list(registers.values())


def by_wgmma(inputs, accumulator, a, b, c):
    """Each unit brings a word of each tile. The 32-byte swizzle leaves a first row as it is."""
    body = [op("cube.read_builtin", "unit", builtin="UnitPos"), op("cube.read_builtin", "own", builtin="AbsolutePos")]
    layout = {"leading_byte_offset": 0, "stride_byte_offset": 0, "swizzle": "B32"}
    for name in "abc":
        body += [
            op("memory.index", f"{name}_at", base=name, index="own"),
            op("memory.load", f"{name}0", ptr=f"{name}_at"),
        ]
    for name in "ab":
        body += [
            op("memory.declare_variable", f"{name}_tile", value_ty=f"array<u32, {WARPGROUP}>", addr_space="Shared"),
            op("memory.index", f"{name}_word", base=f"{name}_tile", index="unit"),
            op("memory.store", ptr=f"{name}_word", value=f"{name}0"),
            op("memory.index", f"{name}_start", base=f"{name}_tile", index=0),
            op("matrix.wgmma_descriptor", f"{name}_described", ptr=f"{name}_start", **layout),
        ]
    form = {"a_ty": inputs, "b_ty": inputs, "shape": [64, 8, 32]}
    body += [
        op("memory.declare_variable", "sums", value_ty=f"array<{accumulator}, 4>", initializer=0),
        op("memory.index", "first_sum", base="sums", index=0),
        op("memory.store", ptr="first_sum", value="c0"),
        op("sync.sync_async_proxy"),
        op("sync.sync", scope="Cube"),
        op("matrix.wgmma_fence"),
        op("matrix.wgmma", a="a_described", b="b_described", accumulator="sums", **form),
        op("matrix.wgmma_commit_group"),
        op("matrix.wgmma_wait_group", max_pending=0),
        op("memory.load", "d0", ptr="first_sum"),
        op("memory.store", ptr="c_at", value="d0"),
    ]
    words = [rows.view(np.uint32) for rows in (a, b, c[:, None])]
    padded = [np.pad(rows, ((0, 0), (0, WARPGROUP - rows.shape[1]))) for rows in words]
    return kernel(("u32", "u32", accumulator), body, WARPGROUP), padded


def differences(url, name, recordings):
    gpu, instruction, inputs, accumulator = name.split(".")
    a, b, c, d = (np.ascontiguousarray(recordings[f"{name}.{part}"]) for part in "abcd")
    document, arrays = {"wmma": by_wmma, "mma": by_mma, "wgmma": by_wgmma}[instruction](inputs, accumulator, a, b, c)
    launch = {"cube_count": [len(d), 1, 1], "buffers": [{"data": base64.b64encode(x).decode()} for x in arrays]}
    request = {"kernel": document, "launch": launch, "target": TARGETS[gpu], "device": "simulator"}
    status, answer = corpus.post(f"{url}/v1/run", request)
    if status != 200 or answer["status"] != "ok" or answer["findings"]:
        sys.exit(f"{name}: {answer.get('error') or answer['findings'] or answer['reason']}")
    ours = np.frombuffer(base64.b64decode(answer["buffers"][2]["data"]), d.dtype).reshape(len(d), -1)[:, 0]
    return ours != d


def main(url, path):
    recordings = np.load(path)
    names = [key.removesuffix(".d") for key in recordings if key.endswith(".d")]
    equal = 0
    for name in names:
        if name.partition(".")[0] in TARGETS:
            wrong = differences(url, name, recordings)
            equal += int((~wrong).sum())
            if wrong.any():
                print(f"{name}: {wrong.sum()} differ, the first in row {wrong.argmax()}")
    print(f"{equal} of {DUE} recordings are equal")
    return equal != DUE


sys.exit(main(*sys.argv[1:]))
