"""What the compiler tells its user, and where in their document it points."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NamedTuple

from cubekiln.core import sites
from cubekiln.core.errors import CubekilnError
from cubekiln.core.locations import Location
from cubekiln.core.record import LaterName, Record
from cubekiln.core.snippets import Label, snippets
from cubekiln.core.text import joined, printable

MAX_DIAGNOSTICS = 100
MAX_QUOTED_CHARS = 60

Severity = Literal["error", "warning"]


class Place(NamedTuple):
    """A JSON Pointer from the kernel's own root, with a line when it names a text."""

    pointer: str
    line: int | None = None
    source: Location | None = None

    def at(self, *steps: str | int) -> "Place":
        """The place of a field below this one. A line of text has no finer places."""
        if self.line is not None:
            return self
        escaped = (str(step)[:MAX_QUOTED_CHARS].replace("~", "~0").replace("/", "~1") for step in steps)
        return Place("/".join([self.pointer, *escaped]), source=self.source)


@dataclass(frozen=True, slots=True)
class Diagnostic(Record):
    code: str
    severity: Severity | LaterName
    message: str
    pointer: str = ""
    """A JSON Pointer into the request."""
    line: int | None = None
    """Inside the `text` that `pointer` names."""
    op: str | None = None
    """The op at fault, as the listing prints it."""
    source: Location | None = None
    """Where that op stands in its author's source, if the kernel carries locations."""

    def text(self, file: Path | None = None) -> str:
        """With a source location it looks as rustc's errors do. `file` is the one that `pointer` leads into."""
        if not self.source:
            return sites.plain_message(self, file, self.severity, self.message, [self.op] if self.op else [])
        title = f"{self.severity}[{self.code}]: {self.message}"
        return joined([title, *snippets([Label(self.source)], [sites.origin(self, file)] if self.op else [], file)])

    __str__ = text


class KernelError(CubekilnError):
    """The kernel or its launch is refused."""

    def __init__(self, diagnostics: list[Diagnostic], truncated: bool = False) -> None:
        super().__init__(diagnostics, truncated)
        self.diagnostics = diagnostics
        self.truncated = truncated
        """There were more diagnostics than an answer holds."""

    def __str__(self) -> str:
        lines = list(map(str, self.diagnostics))
        return "\n".join([*lines, "and more"] if self.truncated else lines)


def refusal(code: str, message: str, pointer: str) -> KernelError:
    return KernelError([Diagnostic(code, "error", message, pointer)])


class Invalid(ValueError):  # noqa: N818 - reads as `raise Invalid(...)`
    """One broken rule. Whoever walks the kernel catches it, adds the place and carries on."""

    def __init__(self, code: str, message: str, *steps: str | int) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.steps = steps


class Report:
    """Collects a kernel's diagnostics, so that its author sees all of them at once."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def error(self, fault: Invalid, place: Place, op: str | None = None) -> None:
        if len(self.errors) == MAX_DIAGNOSTICS:
            raise KernelError(self.errors, truncated=True)
        pointer, line, source = place.at(*fault.steps)
        self.errors.append(Diagnostic(fault.code, "error", fault.message, pointer, line, op, source))

    def warn(self, code: str, message: str, place: Place, op: str | None = None) -> None:
        if len(self.warnings) < MAX_DIAGNOSTICS:
            self.warnings.append(Diagnostic(code, "warning", message, place.pointer, place.line, op, place.source))

    @contextmanager
    def checking(self, place: Place) -> Iterator[None]:
        """A broken rule ends the block, and becomes an error."""
        try:
            yield
        except Invalid as fault:
            self.error(fault, place)

    def raise_errors(self) -> None:
        if self.errors:
            raise KernelError(self.errors)


@contextmanager
def refusing(pointer: str, *steps: str | int) -> Iterator[None]:
    """For a caller that stops at the first broken rule."""
    report = Report()
    with report.checking(Place(pointer).at(*steps)):
        yield
    report.raise_errors()


def quote(text: object) -> str:
    """A piece of the user's input, short enough that a message never echoes the body."""
    if isinstance(text, dict | list):
        return "`{...}`" if isinstance(text, dict) else "`[...]`"
    shown = json.dumps(text) if isinstance(text, bool | None) else str(text)
    cut = shown[:MAX_QUOTED_CHARS] + ("..." if len(shown) > MAX_QUOTED_CHARS else "")
    return f"`{printable(cut)}`"


def suggest(wrong: object, names: Iterable[str], otherwise: str = "") -> str:
    """The remedy for a misspelt name: the nearest one, else `otherwise`, else the list of names."""
    known = {name.lower(): name for name in names}
    if nearest := get_close_matches(str(wrong)[:MAX_QUOTED_CHARS].lower(), known, n=1):
        return f"Did you mean {quote(known[nearest[0]])}?"
    return otherwise or f"Use one of: {', '.join(known.values())}."
