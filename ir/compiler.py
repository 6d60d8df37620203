"""The compiler's front door: read a kernel, check it against a target, and build it as PTX or CUDA."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cubekiln.core.diagnostics import Diagnostic, KernelError, quote, suggest
from cubekiln.core.locations import Location
from cubekiln.core.targets import TARGETS, Target
from ir.core import Kernel as Kernel
from ir.cuda.requirements import check_target
from ir.declare import Needs
from ir.dialects import OPS, memory, text
from ir.formats.cubecl_serde import read as cubecl_serde
from ir.formats.cubecl_text import read as cubecl_text
from ir.formats.foreign import read as foreign
from ir.formats.foreign.read import ForeignKernel as ForeignKernel
from ir.formats.native import read as native
from ir.formats.native.write import write
from ir.limits import MAX_DEPTH
from ir.listing import quote_op
from ir.options import Options
from ir.pipeline import Build as Build

_READERS: dict[str, Callable[[object], Kernel]] = {
    "cubekiln-1": native.read,
    "cubecl-0.10": cubecl_serde.read,
    "cubecl-0.11": cubecl_text.read_0_11,
    "cubecl-0.12": cubecl_text.read_0_12,
}
FORMATS = (*_READERS, *foreign.FORMATS)
_MOST_FRAMES = 1000 + 30 * MAX_DEPTH


@dataclass(frozen=True, slots=True)
class OpSite:
    pointer: str
    line: int | None
    op: str
    source: Location | None = None


@contextmanager
def paused_gc() -> Iterator[None]:
    """The one place where garbage collection is paused. Put it around a whole build, from reading to printing.

    The IR is all live cycles, so looking for garbage in it is slow and finds none. It also raises the
    recursion limit, since passes recurse over regions.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _MOST_FRAMES))
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read(document: object) -> Kernel:
    """As `read_any`, for a caller that needs the IR."""
    kernel = read_any(document)
    if isinstance(kernel, ForeignKernel):
        message = f"A `{kernel.format}` kernel never becomes IR, which this needs. Give one of another form."
        raise KernelError([Diagnostic("no-ir", "error", message, "/format")])
    return kernel


@paused_gc()
def read_any(document: object) -> Kernel | ForeignKernel:
    """Parse and verify the JSON value of a kernel in any form. Raises `KernelError` with all that is wrong."""
    if not isinstance(document, dict) or "format" not in document:
        message = f"A kernel is a JSON object with a `format`. Add one of: {', '.join(FORMATS)}."
        raise KernelError([Diagnostic("missing-field", "error", message, "")])
    form = document["format"]
    if form not in FORMATS:
        message = f"{quote(form)} is not a kernel format. {suggest(form, FORMATS)}"
        raise KernelError([Diagnostic("unknown-format", "error", message, "/format")])
    return _READERS[form](document) if form in _READERS else foreign.read(document)


@paused_gc()
def check(kernel: Kernel | ForeignKernel, target: Target, *, allow_asm: bool = True) -> list[Diagnostic]:
    """Returns the warnings. Raises `KernelError` if the target cannot run it. Of foreign code, a build says that."""
    if isinstance(kernel, Kernel):
        return check_target(kernel, target, allow_asm)
    if not allow_asm:
        message = f"This service takes no inline assembly, and so no `{kernel.format}` kernel. Ask its operator."
        raise KernelError([Diagnostic("asm-disabled", "error", message, "/format")])
    return []


@paused_gc()
def canonical(kernel: Kernel | ForeignKernel) -> bytes:
    """The kernel in our JSON, the same for every form and layout. It has no source locations."""
    return write(kernel) if isinstance(kernel, Kernel) else kernel.canonical()


@paused_gc()
def with_locations(kernel: Kernel) -> bytes:
    """As `canonical`, but each op keeps its source location."""
    return write(kernel, keep_locations=True)


@paused_gc()
def build(kernel: Kernel, target: Target, options: Options, *, verify: bool = False) -> Build:
    """For a kernel that `check` has passed. It is left as it was. Raises `KernelError` if it needs too much memory.

    With `verify`, what each step leaves is checked, and a fault of ours raises `AssertionError`.
    """
    return Build(kernel, target, options, verify=verify)


def asm_lines(kernel: Kernel, line_ops: Sequence[int | None]) -> list[int]:
    """The lines of a text, counted from 1, that come from the kernel's own inline assembly."""
    from_asm = {number for number, (op, _) in enumerate(kernel.sources) if op.definition is text.ASM}
    return [line for line, origin in enumerate(line_ops, 1) if origin in from_asm]


def first_asm(kernel: Kernel) -> int | None:
    """The number of the kernel's first op of inline assembly."""
    return next((number for number, (op, _) in enumerate(kernel.sources) if op.definition is text.ASM), None)


def locate(kernel: Kernel, op_number: int) -> OpSite:
    op, place = kernel.sources[op_number]
    return OpSite(place.pointer, place.line, quote_op(op, kernel), place.source)


def declaration_of(kernel: Kernel, name: str) -> int | None:
    """The number of the op that declares the variable with this name, unless there are several."""
    numbers = [
        number
        for number, (op, _) in enumerate(kernel.sources)
        if op.definition is memory.DECLARE_VARIABLE and op.result.name == name
    ]
    return numbers[0] if len(numbers) == 1 else None


def op_catalog() -> list[dict[str, Any]]:
    """Some forms of an op may need more than its `min_sm`."""
    oldest = min(target.sm for target in TARGETS.values())
    return [
        {"name": name, "min_sm": op.needs.sm if isinstance(op.needs, Needs) else oldest, "summary": op.doc}
        for name, op in OPS.items()
    ]
