"""`cubekiln prepare-gpu-cases`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter

from app.cli import outputs
from app.cli.flags import INPUT_FILE, OUTPUT_FILE, TARGET, flags_of, from_flags
from app.models.requests import CompileOptions
from app.runtime.gpu import cases
from app.runtime.packing import pack
from cubekiln.core.diagnostics import KernelError
from cubekiln.core.errors import require_linux
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS, Target
from cubekiln.launch.foreign import launched
from cubekiln.wire.launches import Launch
from ir.options import Options


@click.command("prepare-gpu-cases", short_help="Compile test cases ahead, for a machine with a GPU.")
@click.argument("files", nargs=-1, required=True, type=INPUT_FILE)
@click.option("--out", "-o", type=OUTPUT_FILE, required=True)
@click.option("--target", type=TARGET, default=DEFAULT_TARGET, show_default=True)
@click.option("--skip", multiple=True, metavar="PATTERN", help="Leave out the cases whose names match.")
@flags_of(CompileOptions)
def prepare_gpu_cases_command(files: Sequence[Path], out: Path, target: str, skip: Sequence[str], **flags: Any) -> None:
    """Compile test cases ahead, for `python -m app.runtime.gpu` on a machine that has only NumPy and CuPy.

    FILES are JSON Lines, plain or .xz. A case has `name`, `kernel`, `launch` and `expect`, whose `buffers` gives
    the `data` of each buffer that changes. Cases that expect no buffers, or a finding, are passed over.
    """
    require_linux("`cubekiln prepare-gpu-cases`")
    outputs.protect(files, {"--out": [out]})
    options = from_flags(CompileOptions, flags).for_compiler()
    prepared = []
    for case in chain.from_iterable(map(cases.read, files)):
        if not cases.has_values(case) or any(fnmatchcase(case["name"], pattern) for pattern in skip):
            continue
        try:
            prepared.append(_prepare(case, TARGETS[target], options))
        except KernelError as refusal:
            click.echo(f"{case['name']} is left out: {refusal.diagnostics[0].message}", err=True)
    cases.save(prepared, out)
    click.echo(f"{len(prepared)} cases for {target} are in {out}")


def _prepare(case: Any, target: Target, options: Options) -> cases.Case:
    from app.toolchain.building import machine_code  # Late, to keep the other commands quick.
    from app.toolchain.foreign import foreign_code
    from ir import compiler

    kernel, launch = compiler.read_any(case["kernel"]), TypeAdapter(Launch).validate_python(case["launch"])
    compiler.check(kernel, target)
    if isinstance(kernel, compiler.ForeignKernel):
        foreign = foreign_code(kernel, target, options)
        manifest, cubin, ptx = launched(foreign.manifest, launch), foreign.cubin, foreign.ptx
    else:
        build = compiler.build(kernel, target, options)
        code = machine_code(build)
        manifest, cubin, ptx = build.manifest, code.cubin, code.ptx
    packed = pack(manifest, launch)
    expected = cases.expected_buffers(packed.buffers, case["expect"]["buffers"])
    return cases.Case(case["name"], cubin, manifest, packed, expected, ptx.encode())
