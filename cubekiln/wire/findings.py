"""What a run has found, and how people read it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from cubekiln.core import sites
from cubekiln.core.locations import Location
from cubekiln.core.record import LaterName, Record, WideInt, omittable
from cubekiln.core.snippets import Label, snippets, variable_given
from cubekiln.core.text import joined

FindingKind = Literal[
    "race", "out-of-bounds", "misaligned", "uninitialised", "pending-copy", "deadlock", "divergent-barrier", "trap"
]


@dataclass(frozen=True, kw_only=True)
class Placed(Record):
    """Which op of the request it is about. For a finding, that of its first access."""

    op: str | None = None
    """As the listing prints it."""
    pointer: str | None = None
    """A JSON Pointer into the request."""
    line: int | None = None
    """Inside the `text` that `pointer` names."""
    op_number: int | None = None
    """The op's index in the kernel. After a run by key, the `locate` of `/v1/verify` turns it into a place."""
    source: Location | None = omittable()
    """In its author's source, if the request's kernel carries locations."""


@dataclass(frozen=True, kw_only=True)
class Access(Placed):
    """What one unit did, and which op of the request did it."""

    action: str
    cube: tuple[int, int, int]
    unit: tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Finding(Placed):
    severity: ClassVar[str] = "error"

    kind: FindingKind | LaterName
    message: str
    array: str | None = None
    index: WideInt | None = None
    declared: Location | None = omittable()
    """Where the Rust source declares `array`, if that is a shared or local one."""
    declared_op_number: int | None = omittable()
    """The `op_number` of that declaration, which a run by key has too."""
    accesses: list[Access]
    """The access at fault, then the earlier one that it conflicts with, or the op that an undefined value came from."""
    count: int
    """How many repeats this finding stands for."""
    seed: int | None = omittable()
    """If it came in another order than the plain one: the request's `seed` that replays it."""
    same_lines_as: int | None = omittable()
    """The position of an earlier one of this kind and array at the same source lines, as unrolling makes."""

    def text(self, file: Path | None = None, folded: int = 0) -> str:
        """`file` is the kernel's. `folded` more stand at the same lines."""
        remarks = [] if self.seed is None else [f"the seed {self.seed} replays this order"]
        if folded:
            remarks.append(f"and {folded:,} more of this kind at the same lines")
        labels = [Label(access.source, access.action) for access in self.accesses if access.source]
        if labels:
            message, declaration = self._with_rust_name(file)
            origins = [sites.origin(access, file, f"the {access.action}") for access in self.accesses if access.op]
            title = f"{self.severity}[{self.kind}]: {message}"
            return joined([title, *snippets(labels, declaration + origins + remarks, file)])
        details = [f"{access.action} at {sites.place(access)}: {access.op}" for access in self.accesses if access.op]
        return sites.plain_message(self, file, self.severity, f"{self.kind}: {self.message}", details + remarks)

    __str__ = text

    def _with_rust_name(self, file: Path | None) -> tuple[str, list[str]]:
        """The message and a note. CubeCL's text has lost the name of most arrays, but their `let` has it."""
        if not self.declared:
            return self.message, []
        name = variable_given(self.declared, file) or self.array
        return self.message.replace(f"`{self.array}`", f"`{name}`"), [f"`{name}` is declared at {self.declared}"]


class RunWarning(Finding):
    """What the PTX ISA leaves undefined but shipped kernels rely on, or results that depend on the order."""

    severity: ClassVar[str] = "warning"


F = TypeVar("F", bound=Finding)


def with_repeats_marked(findings: Sequence[F]) -> list[F]:
    """An unrolled loop makes many ops of one line, and each may have a finding of its own."""
    firsts: dict[Hashable, int] = {}
    marked = []
    for position, finding in enumerate(findings):
        lines = tuple(str(access.source) for access in finding.accesses if access.source)
        is_located = 0 < len(lines) == len(finding.accesses)
        first = firsts.setdefault((finding.kind, finding.array, lines), position) if is_located else position
        marked.append(finding if first == position else replace(finding, same_lines_as=first))
    return marked


def folded_texts(findings: Sequence[Finding], file: Path | None) -> list[str]:
    repeats = Counter(finding.same_lines_as for finding in findings)
    return [finding.text(file, repeats[at]) for at, finding in enumerate(findings) if finding.same_lines_as is None]
