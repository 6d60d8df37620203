"""From a kernel's build to machine code, by either back end."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial

from app.runtime.chips import CHIPS
from app.runtime.occupancy import occupancy
from app.toolchain import assembler, nvrtc
from app.toolchain.resources import Resources
from ir.compiler import Build, asm_lines
from ir.cuda.ptx.table import LineTable
from ir.cuda.targets import Target
from ir.options import Options

Maths = Callable[[str, Target, Options], str]
"""Gives what `nvrtc.cuda_to_ptx` does, perhaps from a cache."""
Confine = Callable[[], AbstractContextManager[None]]

remembered_maths: Maths = cache(nvrtc.cuda_to_ptx)


@dataclass(frozen=True, slots=True)
class MachineCode:
    ptx: str
    cubin: bytes
    resources: Resources
    table: LineTable | None
    """None from NVRTC, whose PTX leads to the ops only through its line info."""


class RejectedError(Exception):
    """NVIDIA's tools refused a verified kernel. That is our bug, unless the kernel has inline assembly."""

    def __init__(self, tool: str, log: str, complaints: list[tuple[int, str]]) -> None:
        super().__init__(log)
        self.tool = tool
        self.log = log
        self.complaints = complaints
        """Each with the number of the asm op to blame. Empty if there is no such op."""


def machine_code(build: Build, maths: Maths = remembered_maths, confine: Confine = nullcontext) -> MachineCode:
    """`confine` is entered around each tool that reads the user's text."""
    code = _by_nvrtc(build, confine) if build.options.backend == "nvrtc" else _by_us(build, maths, confine)
    used = code.resources
    shared_bytes = used.shared_bytes + build.layout.shared_bytes
    held = occupancy(CHIPS[build.target.name].sm, build.submitted.units, used.registers, shared_bytes, used.barriers)
    return replace(code, resources=replace(used, shared_bytes=shared_bytes, occupancy=held))


def _by_us(build: Build, maths: Maths, confine: Confine) -> MachineCode:
    target, options = build.target, build.options
    arithmetic = Options(fma=options.fma, fast_math=options.fast_math)
    ptx = build.ptx(lambda source: maths(source, target, arithmetic))
    try:
        with confine():
            assembled = assembler.assemble(ptx.text, target, options, build.submitted.units)
    except assembler.AssemblerError as rejection:
        blamed = _blamed(build, ptx.table.ops, rejection.complaints())
        raise RejectedError("The assembler", rejection.log, blamed) from None
    return MachineCode(ptx.text, assembled.cubin, assembled.resources, ptx.table)


def _by_nvrtc(build: Build, confine: Confine) -> MachineCode:
    compile_with = partial(nvrtc.compile_cuda, build.cuda.source, build.target)
    nvrtc.load()
    with confine():
        try:
            compiled = compile_with(build.options)
            return MachineCode(compiled.ptx, compiled.cubin, compiled.resources, None)
        except nvrtc.NvrtcError as first:
            rejection = first
        try:
            compile_with(replace(build.options, line_info=True))
        except nvrtc.NvrtcError as with_lines:
            rejection = with_lines
    raise RejectedError("NVRTC", rejection.log, _blamed(build, build.cuda.origins, rejection.complaints()))


def _blamed(
    build: Build, line_ops: list[int | None], complaints: list[tuple[int | None, str]]
) -> list[tuple[int, str]]:
    """Broken asm can derail the assembler further down, so a complaint goes to the last asm before it."""
    suspects = asm_lines(build.submitted, line_ops)
    blamed = []
    for line, complaint in complaints if suspects else ():
        number = line_ops[max((at for at in suspects if at <= (line or 0)), default=suspects[0]) - 1]
        assert number is not None
        blamed.append((number, complaint))
    return blamed
