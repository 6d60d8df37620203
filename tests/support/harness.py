"""Runs hand-written CUDA on the simulator, so that its tests do not depend on the compiler."""

from dataclasses import dataclass, replace

import numpy as np

from app import simulator
from app.runtime.allocations import Allocation
from app.runtime.packing import PackedLaunch
from app.runtime.results import RunResult
from app.toolchain.nvrtc import cuda_to_ptx
from cubekiln.core.manifest import Binding, LaunchBounds, Manifest, Parameter, SharedArray
from cubekiln.core.targets import TARGETS
from cubekiln.launch.parameters import Argument, Held
from ir.options import Options

C_TYPES = {
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}


@dataclass
class Outcome:
    result: RunResult
    arrays: dict

    def __getitem__(self, name):
        return self.arrays[name]

    @property
    def kinds(self):
        return sorted({finding.kind for finding in self.result.findings})

    @property
    def clean(self):
        result = self.result
        assert (result.status, result.findings, result.warnings, result.reason) == ("ok", (), (), None)
        return self

    def only(self, kind, status):
        """The run's one finding."""
        assert (self.result.status, [finding.kind for finding in self.result.findings]) == (status, [kind])
        return self.result.findings[0]


def build(body, units, buffers, shared=None, prelude="", target="sm_90", cluster=(1, 1, 1)):
    """The body starts on line 2. It sees `u` (the unit), `i` (the thread), and `shared` as arrays of that many ints."""
    arrays, declarations, offset = [], "", 0
    for name, count in (shared or {}).items():
        arrays.append(SharedArray(name, f"{name}_start", offset, 4 * count, 4))
        declarations += (
            f"extern __shared__ __align__(1024) char {name}_start[]; int* {name} = (int*)({name}_start + {offset}); "
        )
        offset += 4 * count
    parameters = ", ".join(f"{C_TYPES[array.dtype.name]}* {name}" for name, array in buffers.items())
    source = f'{prelude} extern "C" __global__ void k({parameters}) {{ {declarations}'
    source += f"int u = threadIdx.x, i = blockIdx.x * blockDim.x + u;\n{body.strip()}\n}}"
    manifest = Manifest(
        entry="k",
        target=target,
        abi="cubekiln-1",
        address_type="u32",
        cube_dim=(units, 1, 1) if isinstance(units, int) else units,
        cluster_dim=cluster,
        parameters=tuple(Parameter("pointer", position) for position in range(len(buffers))),
        bindings=tuple(Binding(name, "buffer", None, 1, array.itemsize, True, 0) for name, array in buffers.items()),
        scalars=(),
        info_bytes=0,
        shared_bytes=offset,
        shared_arrays=tuple(arrays),
        overlapping_buffers=False,
    )
    return cuda_to_ptx(source, TARGETS[target], Options(line_info=True)), manifest


def launch_of(cubes, buffers):
    count = (cubes, 1, 1) if isinstance(cubes, int) else cubes
    blocks = tuple(Allocation(array.nbytes, {position: 0}) for position, array in enumerate(buffers.values()))
    pointers = tuple(Argument.only(Held("pointer", binding)) for binding in range(len(buffers)))
    return PackedLaunch(count, tuple(array.tobytes() for array in buffers.values()), blocks, {}, b"", b"", pointers)


def run_cuda(
    body,
    units=32,
    cubes=1,
    shared=None,
    prelude="",
    target="sm_90",
    cluster=(1, 1, 1),
    budget=None,
    plan=None,
    manifest_fields=None,
    **buffers,
):
    ptx, manifest = build(body, units, buffers, shared, prelude, target, cluster)
    manifest = replace(manifest, **(manifest_fields or {}))
    result = simulator.simulate(ptx, manifest, launch_of(cubes, buffers), budget, plan=plan)
    after = {
        name: np.frombuffer(data, buffers[name].dtype) for name, data in zip(buffers, result.buffers, strict=False)
    }
    return Outcome(result, after)


def run_foreign(body, *arguments, cooperative=False, **named):
    """With the checks that another compiler's code gets."""
    fields = {"launch_bounds": LaunchBounds(None, 1024, None, 8, False, 0), "cooperative": cooperative}
    return run_cuda(body, *arguments, manifest_fields=fields, **named)


def ints(count):
    return np.zeros(count, np.int32)


def execute(instruction, result_dtype, *operands, target="sm_90"):
    """One instruction on each element. A bare mnemonic gets its operands in order."""
    arrays = {"out": np.zeros(len(operands[0]), result_dtype)} | {f"in{n}": x for n, x in enumerate(operands)}
    letters = [
        {"float32": "f", "float64": "d"}.get(x.dtype.name) or {2: "h", 4: "r", 8: "l"}[x.itemsize]
        for x in arrays.values()
    ]
    if "%" not in instruction:
        instruction += " " + ", ".join(f"%{n}" for n in range(len(arrays))) + ";"
    inputs = ", ".join(f'"{letter}"(in{n}[i])' for n, letter in enumerate(letters[1:]))
    body = f'if (i < {len(operands[0])}) asm("{instruction}" : "={letters[0]}"(out[i]) : {inputs});'
    return run_cuda(body, 256, -(-len(operands[0]) // 256), target=target, **arrays).clean["out"]
