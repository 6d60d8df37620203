"""Puts the whole module together: its declarations, the entry function, and the table of its lines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from cubekiln.core.manifest import Parameter
from cubekiln.core.targets import Target
from ir.analyses.layout import Layout
from ir.core import Kernel, Op
from ir.cuda import abi
from ir.cuda.emit.lexical import entry_name
from ir.cuda.machine.arguments import parameter_name
from ir.cuda.ptx import arithmetic, control, instructions, memory
from ir.cuda.ptx.library import CudaToPtx
from ir.cuda.ptx.table import LineTable
from ir.cuda.ptx.writer import Print, PtxWriter
from ir.declare import OpDef
from ir.dialects.atomic import ACCESSES
from ir.dialects.memory import INDEX
from ir.dialects.plane import BROADCAST
from ir.dialects.text import ASM
from ir.options import Options

T = TypeVar("T")

TABLE: dict[OpDef, Print] = arithmetic.TABLE | control.TABLE | instructions.TABLE | memory.TABLE
PTX_VERSION = "9.0"
SOURCE_NAME = "/k.cu"
"""What line info calls the CUDA source. NVRTC would put the working directory before a relative name."""
_ENTRY = ".visible .entry "


@dataclass(frozen=True, slots=True)
class Ptx:
    text: str
    table: LineTable

    def bounded(self, registers: int) -> "Ptx":
        """The directive shares the line that closes the parameters, so the table still holds."""
        before, entry, rest = self.text.partition(_ENTRY)
        return Ptx(before + entry + rest.replace("\n)", f"\n) .maxnreg {registers}", 1), self.table)


def print_ptx(
    kernel: Kernel, target: Target, options: Options, layout: Layout, nvrtc: CudaToPtx, cuda_lines: Mapping[int, int]
) -> Ptx:
    """`cuda_lines` has the line of the CUDA source for each op, if the PTX is to have line info.

    As a rule the function states no bound on its units or registers. Given one, the assembler spends registers as if
    one cube had the SM to itself.
    """
    w = PtxWriter(kernel, options, layout, nvrtc, TABLE)
    w.region(kernel.body)
    w.line("\tret;")
    texts = list(_head(w, target, bool(cuda_lines)))
    ops: list[int | None] = [None] * (len(texts) + sum(text.count("\n") for text in texts))
    line_of: dict[int, int] = {}
    for index, text, origin in w.finished_lines():
        if cuda_lines and origin != ops[-1] and origin is not None and origin in cuda_lines:
            texts.append(f"\t.loc 1 {cuda_lines[origin]} 0")
            ops.append(origin)
        texts.append(text)
        ops.append(origin)
        line_of[index] = len(ops)
        if "\n" in text:
            ops += [origin] * text.count("\n")

    def by_line(notes: Mapping[int, T]) -> dict[int, T]:
        return {line_of[index]: note for index, note in notes.items()}

    notes = w.notes
    table = LineTable(
        ops=ops,
        elements=by_line(notes.elements),
        arrays=by_line(notes.arrays),
        undefined=by_line(notes.undefined),
        overruns=by_line(notes.overruns),
        declared=by_line(notes.declared),
        caught=by_line(notes.caught),
        local_arrays=notes.local_arrays,
        item_bytes={number: op.result.pointer.pointee.size for number, op in _sources_of(kernel, INDEX)},
        broadcasts={number: op.attrs["lane"] for number, op in _sources_of(kernel, BROADCAST)},
        asms=[number for number, _ in _sources_of(kernel, ASM)],
    )
    return Ptx("\n".join([*texts, "}", *w.after_entry.values(), ""]), table)


def _sources_of(kernel: Kernel, definition: OpDef) -> list[tuple[int, Op]]:
    return [(number, op) for number, (op, _) in enumerate(kernel.sources) if op.definition is definition]


def _head(w: PtxWriter, target: Target, has_line_info: bool) -> Iterator[str]:
    kernel = w.kernel
    yield f".version {PTX_VERSION}\n.target {target.nvrtc_arch}\n.address_size 64\n"
    if has_line_info:
        yield f'.file 1 "{SOURCE_NAME}"'
    yield from w.before_entry.values()
    parameters = ",".join(f"\n\t{_declaration(parameter, kernel)}" for parameter in abi.parameters(kernel))
    yield f"{_ENTRY}{entry_name(kernel.name)}({parameters}\n)"
    if kernel.cluster_dim != (1, 1, 1):
        yield ".explicitcluster\n.reqnctapercluster {}, {}, {}".format(*kernel.cluster_dim)
    if kernel.units == 1 and any(op.definition in ACCESSES for op, _ in kernel.sources):
        yield ".maxntid 1, 1, 1"  # Else the assembler adds code that gathers a plane's atomics into one.
    yield "{"
    yield from (f"\t.reg .{family.type} {family.prefix}<{count + 1}>;" for family, count in w.counts.items() if count)
    yield from (f"\t{declaration}" for declaration in w.locals.values())


def _declaration(parameter: Parameter, kernel: Kernel) -> str:
    name = parameter_name(parameter)
    if parameter.kind == "tensor_map":
        return f".param .align 64 .b8 {name}[{abi.TENSOR_MAP_BYTES}]"
    if parameter.kind == "info":
        return f".param .align 8 .b8 {name}[{abi.info_layout(kernel).size}]"
    return f".param .u64 {name}"
