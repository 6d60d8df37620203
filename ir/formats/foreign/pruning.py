"""A module with only one of its kernels, so that the assembler's figures and remarks are about that one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ir.formats.foreign.ptx_text import Outline

_NAME = re.compile(
    r"\.(?:entry|func)\b(?:\s*+\.attribute\s*+\([^()]*+(?:\([^()]*+\))?\))?\s*+(?:\([^()]*+\))?\s*+([\w$%]+)"
)
_WORD = re.compile(r"[\w$%]+")


class _Part(NamedTuple):
    name: str | None
    """A function's, which may have a prototype and a definition. None for debug data that names their labels."""
    start: int
    end: int


def with_only(outline: Outline, entry: str) -> str:
    """Each line keeps its number. Code for a debugger stays whole, since it cannot do without its debug data."""
    target = outline.first("target")
    if len(outline.entries) < 2 or (target and "debug" in target.text):
        return outline.text
    code, parts = outline.code, list(_parts(outline))
    mentions: dict[str | None, set[str]] = {}
    for part in parts:
        mentions.setdefault(part.name, set()).update(_WORD.findall(code, part.start, part.end))
    used, pending = set(), {entry, *_WORD.findall(_without(code, parts))}
    while pending:
        used.add(name := pending.pop())
        pending |= mentions.get(name, set()) - used
    return _without(code, [part for part in parts if part.name not in used])


def _parts(outline: Outline) -> Iterator[_Part]:
    name, start, depth = None, 0, 0
    for item in outline.items:
        end = item.start + len(item.text)
        if depth:
            depth += (item.text == "{") - (item.text == "}")
            if not depth:
                yield _Part(name, start, end)
        elif item.kind == "section" and ".debug_str" not in item.text[:100]:
            yield _Part(None, item.start, end)
        elif item.kind == "function" and (match := _NAME.search(item.text)):
            name, start, depth = match[1], item.start, item.text.endswith("{")
            if not depth:
                yield _Part(name, start, end)


def _without(code: str, parts: list[_Part]) -> str:
    pieces, kept_from = [], 0
    for part in parts:
        pieces += [code[kept_from : part.start], "\n" * code.count("\n", part.start, part.end)]
        kept_from = part.end
    return "".join([*pieces, code[kept_from:]])
