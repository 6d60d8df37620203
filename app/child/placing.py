"""Points what a run found and counted into the request."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.child.foreign import ForeignBuild
from app.child.sources import Source
from app.runtime import results
from app.runtime.blame import blame
from app.simulator.ptx.notes import op_at
from app.sizes import SourceBudget
from app.store.records import Artifact
from cubekiln.wire.counters import Counters
from cubekiln.wire.findings import Access, F, Placed, with_repeats_marked
from ir import compiler
from ir.compiler import Kernel


@dataclass(frozen=True, slots=True)
class Placer:
    source: Source
    artifact: Artifact
    foreign: ForeignBuild | None
    _sources: SourceBudget = field(default_factory=SourceBudget)

    def findings(self, found: Sequence[results.Finding], record: type[F]) -> list[F]:
        return with_repeats_marked([self._finding(finding, record) for finding in found])

    def _finding(self, finding: results.Finding, record: type[F]) -> F:
        numbers = [self._op_of(access, finding.array) for access in finding.accesses]
        accesses = [
            Access(action=access.action, cube=access.cube, unit=access.unit, **vars(self._place(number)))
            for access, number in zip(finding.accesses, numbers, strict=True)
        ]
        declaration = compiler.declaration_of(self._ir, finding.array) if finding.array and not self.foreign else None
        return record(
            kind=finding.kind,
            message=finding.message,
            array=finding.array,
            index=finding.index,
            declared=self._place(declaration).source,
            declared_op_number=declaration,
            accesses=accesses,
            count=finding.count,
            seed=finding.seed,
            **vars(self._place(next(iter(numbers), None))),
        )

    def counters(self, counted: Counters) -> Counters:
        return replace(counted, ops=[replace(op, **vars(self._place(op.op_number))) for op in counted.ops])

    @property
    def _ir(self) -> Kernel:
        assert isinstance(self.source.kernel, Kernel)
        return self.source.kernel

    def _op_of(self, access: results.Access, array: str | None) -> int | None:
        if self.foreign:
            return op_at(access.cuda_line)
        if self.artifact.table is not None:
            return access.op
        line_ops = self.artifact.line_ops
        line = access.cuda_line or 0
        return blame(self._ir, line_ops[line - 1] if 0 < line <= len(line_ops) else None, access, array)

    def _place(self, op_number: int | None) -> Placed:
        if op_number is None:
            return Placed()
        site = self.foreign.locate(op_number) if self.foreign else compiler.locate(self._ir, op_number)
        source = self._sources.take(site.source)
        pointer = self.source.in_request(site.pointer)
        return Placed(op=site.op, pointer=pointer, line=site.line, op_number=op_number, source=source)
