"""The C++ names behind mangled symbols."""

import ctypes
import re
from functools import cache
from typing import NamedTuple

_MOST_SYMBOL_CHARS = 4096
_SYMBOL = re.compile(r"\b_Z\w+")
_CLONE_SUFFIX = re.compile(r"_?\$.*")
"""NVVM adds one to each part of a variable that it splits."""
_OPENING, _CLOSING = "<([{", ">)]}"


class FunctionName(NamedTuple):
    qualified: str
    """With its namespaces and template arguments."""
    parameters: list[str] | None
    """Their types. A C name has none."""

    @property
    def bare(self) -> str:
        return split_outside_brackets(self.qualified, "::")[-1].partition("<")[0]

    def __str__(self) -> str:
        return self.qualified if self.parameters is None else f"{self.qualified}({', '.join(self.parameters)})"


def function_name(symbol: str) -> FunctionName:
    text = _demangled(symbol)
    groups = [at for at, depth in enumerate(_depths(text)) if text[at] == "(" and depth == 0]
    if not groups:
        return FunctionName(text, None)
    head, listed = text[: groups[-1]], text[groups[-1] + 1 : text.rfind(")")]
    parameters = [each.strip() for each in split_outside_brackets(listed, ",")] if listed else []
    return FunctionName(head if "operator" in head else split_outside_brackets(head, " ")[-1], parameters)


def variable_name(symbol: str) -> str:
    """Without the function or namespace that declares it."""
    return split_outside_brackets(_demangled(symbol), "::")[-1]


def readable(message: str) -> str:
    """With the C++ name of each function that it mentions."""
    return _SYMBOL.sub(lambda symbol: str(function_name(symbol[0])), message)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    pieces, start = [], 0
    for at, depth in enumerate(_depths(text)):
        if depth == 0 and at >= start and text.startswith(separator, at):
            pieces.append(text[start:at])
            start = at + len(separator)
    return [*pieces, text[start:]]


def _depths(text: str) -> list[int]:
    """How many brackets are open before each character."""
    depths, depth = [], 0
    for character in text:
        depths.append(depth)
        depth = max(depth + (character in _OPENING) - (character in _CLOSING), 0)
    return depths


def _demangled(symbol: str) -> str:
    """The symbol itself if it is not mangled."""
    if not symbol.startswith("_Z") or len(symbol) > _MOST_SYMBOL_CHARS:
        return symbol
    runtime = _cpp_runtime()
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (found := demangle(_CLONE_SUFFIX.sub("", symbol).encode(), None, None, None)):
        return symbol
    text = ctypes.string_at(found).decode(errors="replace")
    runtime.free(ctypes.c_void_p(found))
    return text.replace("(anonymous namespace)::", "") if len(text) <= 4 * _MOST_SYMBOL_CHARS else symbol


@cache
def _cpp_runtime() -> ctypes.CDLL:
    """NumPy needs it too."""
    return ctypes.CDLL("libstdc++.so.6")
