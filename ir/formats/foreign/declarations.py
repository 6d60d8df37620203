"""The names and element types that C++ declarations give, which the PTX has lost.

This is no C++ parser. It reads plain declarations, and says nothing of one behind a macro or an alias.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from cubekiln.core.elements import ELEMENTS
from ir.formats.foreign.cpp_names import split_outside_brackets

TILE_SCRATCH = "the wide tiles' scratch"
"""The name of the shared memory in which cooperative groups keep the state of tiles that are wider than a plane."""

_SCALARS = {
    "float": "f32",
    "double": "f64",
    "bool": "bool",
    "size_t": "u64",
    "ptrdiff_t": "i64",
    "half": "f16",
    "__half": "f16",
    "nv_bfloat16": "bf16",
    "__nv_bfloat16": "bf16",
    "__nv_fp8_e4m3": "e4m3",
    "__nv_fp8_e5m2": "e5m2",
    **{f"int{bits}_t": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": f"u{bits}" for bits in (8, 16, 32, 64)},
}
_INTEGER_BITS = {"char": 8, "short": 16, "long": 64, "longlong": 64, "int": 32, "unsigned": 32, "signed": 32}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double|half|__half|_*nv_bfloat16)([1-4])")
_QUALIFIERS = {
    *("const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__", "struct", "typename"),
    *("static", "extern", "__shared__", "__device__", "__constant__", "std", "cuda"),
}
_COMMENT = re.compile(r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_ALIGNMENT = re.compile(r"\b(?:alignas|__align__)\s*\([^()]*\)")
_WORD = re.compile(r"[A-Za-z_]\w*")
_ARRAY = re.compile(r"\b(?:__shared__|__device__|__constant__)\b([^;{}=]{1,200})[;=]")
_TILE_MEMORY = re.compile(r"\bblock_tile_memory\s*+<[^;]{0,200}?>\s*+(\w++)\s*+;")
_MOST_DEFINITIONS = 64


class Declared(NamedTuple):
    name: str | None
    element: str | None
    """Of the value, or of what the pointer points to."""
    lanes: int
    is_pointer: bool

    @property
    def item_bytes(self) -> int | None:
        return ELEMENTS[self.element].size * self.lanes if self.element else None


def declared(text: str) -> Declared:
    """Of one parameter or variable, which need not have a name."""
    text = _ALIGNMENT.sub(" ", split_outside_brackets(text, "=")[0])
    head, bracket, _ = text.partition("[")
    words = [word for word in _WORD.findall(head) if word not in _QUALIFIERS]
    has_name = len(words) > 1 and words[-1] not in _INTEGER_BITS and head.rstrip().endswith(words[-1])
    name = words.pop() if has_name else None
    indirections = head.count("*") + bool(bracket)
    element, lanes = _element(words) if indirections <= 1 and not set("<(") & set(head) else (None, 1)
    return Declared(name, element, lanes, indirections > 0 and "<" not in head)


def parameters_of(function: str, count: int, texts: Iterable[str]) -> list[Declared] | None:
    """None unless all definitions of that name with so many parameters read the same."""
    definition = re.compile(rf"\b{re.escape(function)}\s*\(([^;{{}}]{{0,16384}})\)\s*\{{")
    readings = set()
    for text in texts:
        code = _COMMENT.sub(" ", text)
        for start in islice(re.finditer(rf"\b{re.escape(function)}\s*\(", code), _MOST_DEFINITIONS):
            if match := definition.match(code, start.start()):
                readings.add(tuple(map(declared, split_outside_brackets(match[1], ","))))
    fitting = [reading for reading in readings if len(reading) == count]
    return list(fitting[0]) if len(fitting) == 1 else None


def item_sizes(texts: Iterable[str]) -> dict[str, int]:
    """By name, of each shared, constant or global variable whose declarations agree on it."""
    sizes: dict[str, set[int | None]] = {}
    for text in texts:
        for match in _ARRAY.finditer(_COMMENT.sub(" ", text)):
            first, *others = split_outside_brackets(match[1], ",")
            variable = declared(first)
            for name in (variable.name, *(other.partition("[")[0].strip() for other in others)):
                sizes.setdefault(name or "", set()).add(
                    None if "*" in match[1].partition("[")[0] else variable.item_bytes
                )
    return {name: size for name, found in sizes.items() if len(found) == 1 and (size := found.pop())}


def tile_memories(texts: Iterable[str]) -> set[str]:
    """The variables that are `TILE_SCRATCH`. Before sm_80 a kernel declares its own."""
    return {name for text in texts for name in _TILE_MEMORY.findall(_COMMENT.sub(" ", text))}


def _element(words: list[str]) -> tuple[str | None, int]:
    if len(words) == 1 and (vector := _VECTOR.fullmatch(words[0])):
        return _element([vector[2], *["unsigned"] * len(vector[1])])[0], int(vector[3])
    if words and set(words) <= _INTEGER_BITS.keys():
        bits = next(bits for word, bits in _INTEGER_BITS.items() if word in words)
        return f"{'u' if 'unsigned' in words else 'i'}{bits}", 1
    return _SCALARS.get(" ".join(words)), 1
