"""The outline of a PTX module: its target, its kernels and their parameters.

The text may be broken, so no pattern here fails after a long scan, and all of it takes linear time.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_COMMENT_OR_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_ASM_STARTS, _ASM_ENDS = "// begin inline asm", "// end inline asm"
_ITEM = re.compile(
    r"""(?P<loc>\.loc\b[^\n]*)
      | (?P<file>\.file\b[^\n]*)
      | (?P<version>\.version\s+[\d.]+)
      | (?P<target>\.target\s+\w+(?:\s*+,\s*\w+)*)
      | (?P<address_size>\.address_size\s+\w+)
      | (?P<section>\.section\b[^}]*\}?)
      | (?P<function>(?:\.(?:visible|extern|weak)\s+){0,3}\.(?:entry|func)\b(?:\.pragma\b[^;{]*;?|[^{;])*+[{;]?)
      | (?P<directive>\.[^;]*;?)
      | (?P<brace>[{}])
      | (?P<label>[\w$%]++\s*+:(?!:))
      | (?P<instruction>[@\w$%][^;]*;?)
    """,
    re.VERBOSE,
)
_ENTRY = re.compile(r"\.entry\s*([\w$%]+)\s*(?:\(([^)]*)\))?")
_NUMBER = r"(?:0[xX][0-9a-fA-F]{1,16}|\d{1,20})U?"
_TUNING = re.compile(rf"\.(\w+)\s*((?:{_NUMBER}\s*,?\s*){{0,3}})")
_TYPE = re.compile(r"\.([busf])(8|16|32|64|128)(x2)?\b")
_VECTOR = re.compile(r"\.v([248])\b")
_DECLARATOR = re.compile(rf"(?<![\w$%.])([A-Za-z_$%][\w$]*+)\s*+((?:\[\s*+(?:{_NUMBER})?\s*+\]\s*+)*+)(?:[=;,]|$)")
_SPACE = re.compile(r"\.(shared|global|const)\b")


class Item(NamedTuple):
    kind: str
    """The name of a group of `_ITEM`."""
    text: str
    line: int
    start: int
    """In the outline's `code`."""


class Variable(NamedTuple):
    name: str
    type: str
    """Such as `u32` or `b8`. Empty for a texture or the like."""
    bytes: int
    is_array: bool
    is_pointer: bool
    is_dynamic: bool
    """Shared memory whose size the launch gives."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    line: int
    parameters: list[Variable]
    directives: dict[str, list[int]]
    """Such as `reqntid`, with its numbers."""


class Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _COMMENT_OR_STRING.sub(_blank, text)
        """With no comments, and the same lines."""

    @cached_property
    def items(self) -> list[Item]:
        return list(_items(self.code, _lines_of_inline_asm(self.text)))

    def first(self, kind: str) -> Item | None:
        return next((item for item in self.items if item.kind == kind), None)

    @cached_property
    def entries(self) -> list[Entry]:
        """Those that have a body."""
        headers = (item for item in self.items if item.kind == "function" and item.text.endswith("{"))
        return [entry for header in headers if (entry := entry_of(header))]

    @property
    def variables(self) -> Iterator[Variable]:
        """The shared, global and constant ones."""
        for item in self.items:
            if item.kind == "directive" and _SPACE.search(item.text) and (variable := _variable(item.text)):
                yield variable


def entry_of(header: Item) -> Entry | None:
    if not (match := _ENTRY.search(header.text)):
        return None
    parameters = [variable for piece in (match[2] or "").split(",") if (variable := _variable(piece.strip()))]
    tuning = _TUNING.findall(header.text, match.end())
    directives = {name: list(map(_integer, re.findall(_NUMBER, numbers))) for name, numbers in tuning}
    return Entry(match[1], header.line, parameters, directives)


def _variable(declaration: str) -> Variable | None:
    if not (declarator := _DECLARATOR.search(declaration)):
        return None
    qualifiers = declaration[: declarator.start()]
    kind, vector = _TYPE.search(qualifiers), _VECTOR.search(qualifiers)
    size = int(kind[2]) // 8 * (2 if kind[3] else 1) * (int(vector[1]) if vector else 1) if kind else 8
    count = math.prod(map(_integer, re.findall(_NUMBER, declarator[2])[:8]))
    name = kind[0][1:] if kind else ""
    is_array, is_dynamic = bool(declarator[2] or vector), ".extern" in qualifiers and ".shared" in qualifiers
    return Variable(declarator[1], name, size * count, is_array, ".ptr" in qualifiers, is_dynamic)


def _integer(text: str) -> int:
    digits = text.removesuffix("U")
    is_octal = digits.startswith("0") and set(digits) <= set("01234567")
    return int(digits, 8 if is_octal else 16 if digits[:2].lower() == "0x" else 10)


def _items(code: str, in_asm: set[int]) -> Iterator[Item]:
    """Triton counts source lines up inside an inline asm, so a `.loc` there is left out."""
    line, counted_to = 1, 0
    for match in _ITEM.finditer(code):
        line += code.count("\n", counted_to, match.start())
        counted_to = match.start()
        if match.lastgroup != "loc" or line not in in_asm:
            yield Item(match.lastgroup or "", match[0], line, match.start())


def _lines_of_inline_asm(text: str) -> set[int]:
    lines, is_inside = set(), False
    for number, line in enumerate(text.split("\n") if _ASM_STARTS in text else (), 1):
        is_inside = _ASM_STARTS in line or (is_inside and _ASM_ENDS not in line)
        if is_inside:
            lines.add(number)
    return lines


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else " " + "\n" * match[0].count("\n")
