"""From a `ptx` or `cuda` kernel to machine code. Whatever NVIDIA's tools say of it is its author's to mend."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial

from app.runtime.occupancy import occupancy
from app.toolchain import assembler, headers, nvrtc, nvrtc_log
from app.toolchain.assembler import Assembled
from app.toolchain.isolation import without_files
from app.toolchain.registers import most_units
from app.toolchain.remarks import MAX_LOG_CHARS
from app.toolchain.standard_headers import PRELUDE_NAME
from cubekiln.core.chips import CHIPS
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, Diagnostic, KernelError, Severity, refusal
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import Target
from cubekiln.wire.compiles import Resources
from ir.formats.foreign.cpp_names import readable
from ir.formats.foreign.describe import check_header, choose_entry, manifest_of
from ir.formats.foreign.ops import ForeignOps
from ir.formats.foreign.other_kernels import without_other_kernels
from ir.formats.foreign.pruning import with_only
from ir.formats.foreign.ptx_text import Outline
from ir.formats.foreign.read import TEXT, ForeignKernel
from ir.limits import MAX_LOCAL_BYTES, MAX_PTX_BYTES
from ir.options import Options

USUAL_UNITS = 256
"""The cube whose occupancy is given, for a kernel that neither requires a size nor bounds it."""

_ROOTED_FILE = re.compile(r'^(\t\.file\t\d+ ")/+', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ForeignCode:
    ptx: str
    cubin: bytes
    manifest: Manifest
    resources: Resources
    warnings: list[Diagnostic]


def foreign_code(kernel: ForeignKernel, target: Target, options: Options) -> ForeignCode:
    """Raises `KernelError`, and `IsolationError` where the tools cannot be kept from this machine's files."""
    if kernel.format == "cuda":
        ptx, wanted, warnings = _compiled(kernel, target, options)
    else:
        ptx, wanted, warnings = kernel.text, kernel.entry, []
    outline = Outline(ptx)
    if kernel.format == "ptx":
        check_header(outline, target, assembler.newest_isa())
    if not outline.entries:  # Perhaps it is no PTX at all, and the assembler knows better what is wrong.
        _assembled(kernel, outline, "", target, options)
    entry = choose_entry(outline.entries, wanted)
    assembled = _assembled(kernel, outline, entry.name, target, options)
    used = assembled.resources
    if used.stack_bytes > MAX_LOCAL_BYTES:
        message = f"A unit needs {used.stack_bytes:,} bytes of local memory, and has at most {MAX_LOCAL_BYTES:,}."
        raise refusal("local-memory", f"{message} Shrink its arrays.", TEXT.pointer)
    manifest = manifest_of(kernel, entry, target, used.shared_bytes, most_units(used.registers))
    stated = entry.directives.get("reqntid") or entry.directives.get("maxntid") or [USUAL_UNITS]
    held = occupancy(CHIPS[target.name].sm, max(math.prod(stated), 1), used.registers, used.shared_bytes, used.barriers)
    warnings += _located(kernel, outline, entry.name, "warning", assembled.warnings)
    return ForeignCode(ptx, assembled.cubin, manifest, replace(used, occupancy=held), warnings[:MAX_DIAGNOSTICS])


def assemble_foreign(outline: Outline, entry: str, target: Target, options: Options) -> Assembled:
    assembler.load()
    return without_files(partial(assembler.assemble, with_only(outline, entry), target, options))


def _compiled(kernel: ForeignKernel, target: Target, options: Options) -> tuple[str, str | None, list[Diagnostic]]:
    """The PTX, the name to look for in it, and NVRTC's warnings. Only naming a template's instance makes its code."""
    nvrtc.load()
    files = headers.offered(kernel.files | {kernel.file: without_other_kernels(kernel.text, kernel.entry)})
    instance = kernel.entry if kernel.entry and kernel.entry.rstrip().endswith(">") else None
    program = nvrtc.Program(kernel.file, files.pop(kernel.file), files, instance)
    flags = [*nvrtc.flags_for_users(target, options), f"--pre-include={PRELUDE_NAME}"]
    try:
        compiled = without_files(partial(nvrtc.compile_program, program, flags))
    except nvrtc.NvrtcError as rejection:
        errors = nvrtc_log.diagnostics_in(rejection.log, kernel, "error")
        message = f"NVRTC says: {rejection.log.strip()[:MAX_LOG_CHARS]}"
        raise KernelError(errors or [Diagnostic("nvrtc-error", "error", message, TEXT.pointer)]) from None
    if len(compiled.ptx) > MAX_PTX_BYTES:
        message = f"This compiles to {len(compiled.ptx):,} bytes of PTX, and the most is {MAX_PTX_BYTES:,}."
        raise refusal("text-too-large", f"{message} Unroll less, and pass large data in a buffer.", TEXT.pointer)
    ptx = _ROOTED_FILE.sub(r"\1", compiled.ptx)
    return ptx, compiled.symbol or kernel.entry, nvrtc_log.diagnostics_in(compiled.log, kernel, "warning")


def _assembled(kernel: ForeignKernel, outline: Outline, entry: str, target: Target, options: Options) -> Assembled:
    try:
        return assemble_foreign(outline, entry, target, options)
    except assembler.AssemblerError as rejection:
        raise KernelError(_located(kernel, outline, entry, "error", rejection.complaints())) from None


def _located(
    kernel: ForeignKernel, outline: Outline, entry: str, severity: Severity, remarks: list[tuple[int | None, str]]
) -> list[Diagnostic]:
    """Each remark comes with its line in the PTX."""
    if not remarks:
        return []
    ops = ForeignOps(kernel, outline, entry)
    diagnostics = []
    for line, remark in remarks[: MAX_DIAGNOSTICS + 1]:
        place, op = ops.at_line(line)
        message = f"The assembler says: {readable(remark)[:MAX_LOG_CHARS]}"
        diagnostics.append(Diagnostic(f"assembler-{severity}", severity, message, *place[:2], op, place.source))
    return list(dict.fromkeys(diagnostics))
