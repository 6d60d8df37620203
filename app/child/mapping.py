"""The `map` output: the op behind each line of the listing, the CUDA, the PTX and the SASS."""

from dataclasses import replace

from app.store.records import Artifact
from app.toolchain import assembler, line_ops, nvrtc
from app.toolchain.building import Confine
from cubekiln.wire.compiles import OpMap
from ir import compiler
from ir.compiler import Build


def op_map(artifact: Artifact, build: Build, confine: Confine) -> OpMap:
    """The artifact must have its `sass`."""
    ptx = artifact.outputs["ptx"].decode()
    with_lines = replace(artifact.options, line_info=True)
    if artifact.table is None:
        nvrtc.load()
        with confine():
            twin = nvrtc.cuda_to_ptx(build.cuda.source, build.target, with_lines)
        twin_ops = line_ops.of_nvrtc_ptx(twin, build.cuda.origins)
        ptx_ops = line_ops.of_shipped_ptx(ptx, twin, twin_ops)
    else:
        twin, twin_ops = ptx, artifact.table.ops
        ptx_ops = twin_ops + [None] * (ptx.count("\n") - len(twin_ops))
    with confine():
        twin_cubin = assembler.assemble(twin, build.target, with_lines).cubin
    kernel = build.submitted
    return OpMap(
        ops=[compiler.locate(kernel, number).op for number in range(len(kernel.sources))],
        listing=build.listing_origins,
        cuda=build.cuda.origins,
        ptx=ptx_ops,
        sass=line_ops.of_shipped_sass(artifact.outputs["sass"].decode(), twin_cubin, twin, twin_ops),
    )
