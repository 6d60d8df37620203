"""Lines of the user's source, with a mark under each place, as rustc quotes them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cubekiln.core.locations import Frame, Location
from cubekiln.core.project import source_file, source_text
from cubekiln.core.text import printable

MAX_SOURCE_BYTES = 8 << 20
MAX_LINE_CHARS = 400
_LET = re.compile(r"\s*let\s+(?:mut\s+)?(\w+)\s*(?::[^=]*)?=\s*")


class Label(NamedTuple):
    source: Location
    text: str = ""


def snippets(labels: Sequence[Label], notes: Sequence[str], kernel_file: Path | None, advice: str = "") -> list[str]:
    """The first label is the one at fault."""
    margin = " " * max(len(str(label.source.line)) for label in labels)
    lines = []
    for position, (source, text) in enumerate(labels):
        arrow, mark = (":::", "-") if position else ("-->", "^")
        quote = _line_at(source, kernel_file)
        if quote is None:
            lines.append(f"{margin}{arrow} {source}: {text}" if text else f"{margin}{arrow} {source}")
        else:
            indent = " " * _columns(_shown(quote[: source.column - 1]))
            lines += [f"{margin}{arrow} {source}", f"{margin} |", f"{source.line:>{len(margin)}} | {_shown(quote)}"]
            lines += [f"{margin} | {indent}{mark} {text}".rstrip(), f"{margin} |"]
        lines += [f"{margin} = note: {call}" for call in _calls(source)]
    if advice:
        lines.append(f"{margin} = help: {advice}")
    return lines + [f"{margin} = note: {note}" for note in notes]


def variable_given(value: Location, kernel_file: Path | None) -> str | None:
    """The name that a `let` gives to the expression at this place."""
    line = _line_at(value, kernel_file)
    binding = _LET.fullmatch(line[: value.column - 1]) if line else None
    return binding[1] if binding else None


def _calls(source: Location) -> Iterator[str]:
    """From the place that is shown, out to the kernel. What lies deeper is a library's."""
    places = [str(frame) for frame in source.chain]
    first = places.index(str(source)) if str(source) in places else 0
    for inner, caller in pairwise(source.chain[first:]):
        callee = f"`{inner.function}`" if inner.function else "its function"
        within = f", in `{caller.function}`" if caller.function else ""
        yield f"{callee} is called at {caller}{within}"


def _line_at(frame: Frame, kernel_file: Path | None) -> str | None:
    with suppress(OSError):
        path = source_file(frame.file, kernel_file)
        if path and path.stat().st_size <= MAX_SOURCE_BYTES:
            lines = source_text(path).split("\n")
            line = lines[frame.line - 1] if 0 < frame.line <= len(lines) else ""
            return line if 0 < frame.column <= len(line) <= MAX_LINE_CHARS else None  # Or it has been edited since.
    return None


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _columns(text: str) -> int:
    """That a terminal gives it."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)
