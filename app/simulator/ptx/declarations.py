"""Declarations of registers and variables, with their initialisers."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from app.simulator.ptx.expressions import evaluate
from app.simulator.ptx.literals import TYPE, integer_literal, literal, type_bytes
from app.simulator.ptx.operands import Constant, Integer, Register, Symbol, Vector
from app.simulator.ptx.syntax import NAME, Family, Scope, UnsupportedError, Variable, new_register
from cubekiln.core.diagnostics import quote

_QUALIFIERS = re.compile(r"(?:\s*+\.align\s++\w++|\s*+\.attribute\s*+\([^;]{0,80}?\)+|\s*+\.\w++)++")
_ATTRIBUTE = re.compile(r"\.attribute\s*\(.*\)")
_DECLARATOR = re.compile(rf"\s*+({NAME})\s*+((?:\[[^\]]*+\]\s*+)*+)(?:=(.*))?", re.DOTALL)
_REGISTERS = re.compile(rf"\s*+({NAME})\s*+(?:<\s*+(\w++)\s*+>\s*+)?")
_BRACE_OR_VALUE = re.compile(r"[{}]|[^{},\s][^{},]*+")
_SPACES = ("reg", "global", "const", "shared", "local", "param")
_LANES = {"v2": 2, "v4": 4, "v8": 8}
_OTHER_WORDS = frozenset(["visible", "extern", "weak", "common", "ptr", "align", *_SPACES, *_LANES])
_MAX_BYTES = 2**38
_MAX_ALIGNMENT = 2**20
_MAX_PADDED_ITEMS = 2**22


class _Qualifiers(NamedTuple):
    space: str
    type: str
    lanes: int
    alignment: int
    is_extern: bool


def declare(text: str, scope: Scope) -> list[Variable | Register | Vector]:
    """Adds what it declares to the scope, and gives all of that but families of registers."""
    match = _QUALIFIERS.match(text)
    qualifiers = match and _qualifiers(match[0])
    if not match or not qualifiers:
        raise _refusal(text)
    rest = text[match.end() :]
    scope.operands.clear()  # A name may mean something else from here on.
    if qualifiers.space == "reg":
        return [register for name in rest.split(",") if (register := _register(name, qualifiers, scope))]
    variables = [_variable(piece, qualifiers) for piece in ([rest] if "=" in rest else rest.split(","))]
    scope.variables.update((variable.name, variable) for variable in variables)
    return [*variables]


def _refusal(text: str) -> UnsupportedError:
    return UnsupportedError(f"the declaration {quote(text.strip())}")


@lru_cache(maxsize=256)
def _qualifiers(text: str) -> _Qualifiers | None:
    words = _ATTRIBUTE.sub("", text).replace(".", " ").split()
    alignment = None
    if "align" in words[:-1]:
        alignment = integer_literal(words.pop(words.index("align") + 1)) or 0
        if alignment.bit_count() != 1 or alignment > _MAX_ALIGNMENT:
            return None
    space = next((word for word in words if word in _SPACES), None)
    types = [word for word in words if word not in _OTHER_WORDS]
    if space is None or len(types) != 1 or not TYPE.fullmatch(types[0]):
        return None
    lanes = next((_LANES[word] for word in words if word in _LANES), 1)
    if alignment is None or "ptr" in words:  # A pointer's alignment is that of what it points to.
        alignment = type_bytes(types[0]) * lanes
    return _Qualifiers(space, types[0], lanes, alignment, "extern" in words)


def _register(text: str, qualifiers: _Qualifiers, scope: Scope) -> Register | Vector | None:
    match = _REGISTERS.fullmatch(text)
    if not match or (count := integer_literal(match[2] or "0")) is None:
        raise _refusal(text)
    if match[2]:
        scope.families[match[1]] = Family(qualifiers.type, qualifiers.lanes, count)
        return None
    register = scope.registers[match[1]] = new_register(match[1], qualifiers.type, qualifiers.lanes)
    return register


def _variable(text: str, qualifiers: _Qualifiers) -> Variable:
    if not (match := _DECLARATOR.fullmatch(text)):
        raise _refusal(text)
    extents = [_extent(each, text) for each in re.findall(r"\[([^\]]*)\]", match[2])]
    if len(extents) > 16:
        raise _refusal(text)
    if qualifiers.lanes > 1:
        extents.append(qualifiers.lanes)
    initialiser = _initialiser(match[3], extents) if match[3] else ()
    if extents and not extents[0]:
        extents[0] = -(-len(initialiser) // max(math.prod(extents[1:]), 1))
    size = math.prod(extents) * type_bytes(qualifiers.type)
    if size > _MAX_BYTES or len(initialiser) > math.prod(extents):
        raise _refusal(text)
    space, type_name, _, alignment, is_extern = qualifiers
    return Variable(match[1], space, type_name, size, alignment, initialiser, is_extern)


def _extent(text: str, declaration: str) -> int:
    """0 if it is left open."""
    extent = evaluate(text) if text.strip() else Integer(0)
    if not isinstance(extent, Integer) or extent.value < 0:
        raise _refusal(declaration)
    return extent.value


def _initialiser(text: str, extents: list[int]) -> tuple[Constant | Symbol, ...]:
    """Flat. An inner list that is short is filled with zeros."""
    values: list[Constant | Symbol] = []
    known: dict[str, Constant | Symbol] = {}
    starts: list[int] = []
    for piece in _BRACE_OR_VALUE.findall(text):
        if piece == "{":
            starts.append(len(values))
        elif piece != "}":
            if piece not in known:
                known[piece] = literal(piece) or evaluate(piece)
            values.append(known[piece])
        elif not starts:
            raise _refusal(text)
        elif (end := starts.pop() + math.prod(extents[len(starts) :])) > len(values) and starts:
            if end > _MAX_PADDED_ITEMS:
                raise _refusal(text)
            values += [Integer(0)] * (end - len(values))
    if starts:
        raise _refusal(text)
    return tuple(values)
