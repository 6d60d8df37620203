"""From the text after a mnemonic to its operands."""

import re

from app.simulator.ptx.expressions import evaluate
from app.simulator.ptx.literals import literal
from app.simulator.ptx.operands import (
    Address,
    Arguments,
    Integer,
    Negated,
    Operand,
    Paired,
    Register,
    Selected,
    Sink,
    Special,
    Symbol,
    Vector,
)
from app.simulator.ptx.syntax import NAME, Scope, UnsupportedError
from cubekiln.core.diagnostics import quote

_UP_TO_A_COMMA = re.compile(r"((?:[^,\[{(]++|\[[^\]]*+\]?|\{[^}]*+\}?|\([^)]*+\)?)*+),")
_NAMED = re.compile(rf"({NAME})(?:\.(\w+))?")
_PAIR = re.compile(rf"({NAME}|\{{[^{{}}]*+\}})\s*+\|\s*+({NAME})")
_BASE_AND_OFFSET = re.compile(rf"\s*+({NAME})\s*+(?:\+\s*+(-?[1-9][0-9]{{0,17}}|0)\s*+)?")
_SELECTOR = re.compile(r"b[0-7]{1,4}|h[0-3]{1,2}")
_ELEMENTS = {name: position for names in ("xyzw", "rgba") for position, name in enumerate(names)}


def parse_operands(text: str, scope: Scope) -> list[Operand]:
    known = scope.operands
    return [known.get(piece) or parse_operand(piece, scope) for piece in _split(text)]


def parse_call(text: str, scope: Scope) -> list[Operand]:
    """Here parentheses hold lists, and not expressions."""
    return [
        Arguments(_items(piece, ")", scope)) if piece.startswith("(") else parse_operand(piece, scope)
        for piece in map(str.strip, _split(text))
    ]


def parse_operand(text: str, scope: Scope) -> Operand:
    operand = scope.operands[text] = _operand(text.strip(), scope)
    return operand


def _split(text: str) -> list[str]:
    if "[" not in text and "{" not in text and "(" not in text:
        return text.split(",") if text.strip() else []
    pieces = []
    text += ","
    position = 0
    while match := _UP_TO_A_COMMA.match(text, position):
        pieces.append(match[1])
        position = match.end()
    if position < len(text):
        raise _refusal(text[position:-1])
    return pieces


def _refusal(text: str) -> UnsupportedError:
    return UnsupportedError(f"the operand {quote(text.strip())}")


def _operand(text: str, scope: Scope) -> Operand:
    if register := scope.register(text):
        return register
    if not text:
        raise UnsupportedError("an empty operand")
    if text.startswith("["):
        return _address(text, scope)
    if named := _NAMED.fullmatch(text):
        return _named(named[1], named[2], scope)
    if pair := _PAIR.fullmatch(text):
        return Paired(_operand(pair[1], scope), _operand(pair[2], scope))
    if text.startswith("{"):
        return Vector(_items(text, "}", scope))
    if text.startswith("!") and isinstance(predicate := scope.register(text[1:].lstrip()), Register):
        return Negated(predicate)
    return literal(text) or evaluate(text)


def _named(name: str, suffix: str | None, scope: Scope) -> Operand:
    register = scope.register(name)
    if name.startswith("%") and not register and not scope.variable(name):
        return Special(f"{name}.{suffix}" if suffix else name)
    if suffix is None:
        return Sink() if name == "_" else evaluate(name) if name == "WARP_SZ" else Symbol(name)
    if isinstance(register, Vector) and _ELEMENTS.get(suffix, len(register.items)) < len(register.items):
        return register.items[_ELEMENTS[suffix]]
    if isinstance(register, Register) and _SELECTOR.fullmatch(suffix):
        return Selected(register, suffix)
    raise _refusal(f"{name}.{suffix}")


def _items(text: str, closer: str, scope: Scope) -> tuple[Operand, ...]:
    inside = text[1:-1]
    if not text.endswith(closer) or "{" in inside or "[" in inside:
        raise _refusal(text)
    return tuple(parse_operands(inside, scope))


def _address(text: str, scope: Scope) -> Address:
    place, comma, rest = text[1:-1].partition(",")
    coordinates = Vector(_items(rest.strip(), "}", scope)) if rest.lstrip().startswith("{") else None
    if not text.endswith("]") or (comma and not coordinates):
        raise UnsupportedError(f"the address {quote(text)}")
    if plain := _BASE_AND_OFFSET.fullmatch(place):  # Nearly all are, and this is several times quicker.
        name, offset = plain[1], int(plain[2] or 0)
    elif isinstance(value := evaluate(place), Symbol):
        name, offset = value.name, value.offset
    elif isinstance(value, Integer):
        return Address(None, value.value, coordinates)
    else:
        raise UnsupportedError(f"the address {quote(text)}")
    base = scope.register(name) or Symbol(name)
    if isinstance(base, Vector):
        raise UnsupportedError(f"the address {quote(text)}")
    return Address(base, offset, coordinates)
