"""The artifact of a `ptx` or `cuda` kernel, and what is read from it afterwards."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from app.child.blaming import blamed_for_a_crash
from app.child.bounds import bounded_output
from app.child.parent import Parent
from app.child.reading import refusals_under
from app.problems import refuse
from app.runtime.results import Finding
from app.simulator.checks.wording import wording_for
from app.simulator.machine.faults import GUARD_THE_INDEX
from app.simulator.ptx.notes import SourceTable
from app.store.records import Artifact
from app.toolchain import line_ops
from app.toolchain.foreign import assemble_foreign, foreign_code
from app.toolchain.isolation import IsolationError
from cubekiln.core.diagnostics import Diagnostic, KernelError, Place
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import TARGETS, Target
from cubekiln.wire.compiles import OpMap, Output
from ir.compiler import OpSite
from ir.formats.foreign.cpp_names import readable
from ir.formats.foreign.describe import arrays_of
from ir.formats.foreign.ops import ForeignOps
from ir.formats.foreign.ptx_text import Outline
from ir.formats.foreign.read import ForeignKernel
from ir.options import Options

_COUNT_OF_ITEMS = re.compile(r"(it has [\d,]+ )item")
_CRASHES = "NVIDIA's compiler crashes on this text. Simplify it."


def make_artifact(
    parent: Parent, key: str, fingerprint: str, kernel: ForeignKernel, target: Target, options: Options
) -> Artifact:
    with _tools(parent), refusals_under("/kernel"):
        code = foreign_code(kernel, target, options)
    outputs: dict[Output, bytes] = {"ptx": code.ptx.encode(), "cubin": code.cubin}
    if kernel.format == "cuda":
        outputs["cuda"] = kernel.text.encode()
    outputs = {name: bounded_output(name, data) for name, data in outputs.items()}
    return Artifact(
        key,
        fingerprint,
        options,
        code.manifest,
        code.resources,
        outputs,
        [],
        source=kernel.canonical(),
        warnings=code.warnings,
    )


@contextmanager
def _tools(parent: Parent) -> Iterator[None]:
    try:
        with blamed_for_a_crash(parent, refuse(422, "compiler-crash", _CRASHES, "/kernel/text").problem):
            yield
    except IsolationError as fault:
        message = f"This worker takes no `ptx` or `cuda` kernel, since it cannot set a seccomp filter: {fault}."
        raise refuse(
            422, "no-isolation", f"{message} Run it on Linux itself, and not under emulation.", "/kernel"
        ) from None


class ForeignBuild:
    """A compiled kernel's ops, read again from its PTX. That costs less than to store them."""

    def __init__(self, kernel: ForeignKernel, artifact: Artifact) -> None:
        self._kernel = kernel
        self._artifact = artifact
        self._outline = Outline(artifact.outputs["ptx"].decode())

    @cached_property
    def ops(self) -> ForeignOps:
        return ForeignOps(self._kernel, self._outline, self._artifact.manifest.entry)

    @cached_property
    def table(self) -> SourceTable:
        return SourceTable(self.ops.of_lines, arrays_of(self._kernel, self._outline))

    def reworded(self, finding: Finding, launched: Manifest) -> Finding:
        """The machine's own messages know nothing of the kernel's language."""
        remedy = wording_for(self.ops.language).guard
        if finding.array in self._dynamic_arrays and self.ops.language != "triton":
            remedy = f"The launch's `shared_bytes` is {launched.shared_bytes:,}: raise it, or guard the index."
        return self._in_bytes(replace(finding, message=finding.message.replace(GUARD_THE_INDEX, remedy)), launched)

    @cached_property
    def _dynamic_arrays(self) -> set[str]:
        return {self.table.arrays[each.name].name for each in self._outline.variables if each.is_dynamic}

    def _in_bytes(self, finding: Finding, launched: Manifest) -> Finding:
        """Where the size of an array's items is not known, its index counts bytes, and the message says so."""
        sizes = {array.name: array.item_bytes for array in self.table.arrays.values()}
        sizes |= {binding.name: binding.item_bytes for binding in launched.bindings if binding.kind == "buffer"}
        if sizes.get(finding.array or "") != 1:
            return finding
        message = finding.message.replace(f"`{finding.array}`[", f"`{finding.array}`[byte ")
        return replace(finding, message=_COUNT_OF_ITEMS.sub(r"\1byte", message))

    def places(self, with_calls: bool) -> list[Place]:
        return [self.ops.place(number, with_calls) for number in range(len(self.ops))]

    def locate(self, number: int) -> OpSite:
        pointer, line, source = self.ops.place(number)
        return OpSite(pointer, line, self.ops.text(number), source)

    @contextmanager
    def locating_refusals(self) -> Iterator[None]:
        """The simulator names a line of the PTX."""
        try:
            yield
        except KernelError as refusal:
            located = [self._located(each) if each.code == "unsupported-ptx" else each for each in refusal.diagnostics]
            raise type(refusal)(located, refusal.truncated) from None

    def _located(self, diagnostic: Diagnostic) -> Diagnostic:
        place, op = self.ops.at_line(diagnostic.line)
        return replace(
            diagnostic,
            message=readable(diagnostic.message),
            pointer=place.pointer,
            line=place.line,
            op=op,
            source=place.source,
        )

    def op_map(self, parent: Parent) -> OpMap:
        """The artifact must have its `sass`."""
        manifest, with_lines = self._artifact.manifest, replace(self._artifact.options, line_info=True)
        with _tools(parent):
            twin = assemble_foreign(self._outline, manifest.entry, TARGETS[manifest.target], with_lines)
        return OpMap(
            ops=[self.ops.text(number) for number in range(len(self.ops))],
            listing=[],
            cuda=self._first_op_of_each_line(),
            ptx=self.ops.of_lines,
            sass=line_ops.of_shipped_sass(
                self._artifact.outputs["sass"].decode(), twin.cubin, self._outline.code, self.ops.of_lines
            ),
        )

    def _first_op_of_each_line(self) -> list[int | None]:
        if self._kernel.format != "cuda":
            return []
        firsts: dict[int | None, int] = {}
        for number, place in enumerate(self.places(with_calls=False)):
            if place.pointer == "/text":
                firsts.setdefault(place.line, number)
        return [firsts.get(line) for line in range(1, self._kernel.text.removesuffix("\n").count("\n") + 2)]
