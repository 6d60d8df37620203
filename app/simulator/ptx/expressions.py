"""Constant expressions (PTX ISA 4.5.3). Integers have 64 bits and a signedness, as in C, and floats are doubles."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from app.simulator.ptx.literals import double, float_value, literal
from app.simulator.ptx.operands import Constant, Float, Integer, Symbol
from app.simulator.ptx.syntax import NAME, UnsupportedError
from cubekiln.core.diagnostics import quote
from ir.limits import PLANE_DIM

_TOKEN = re.compile(
    rf"\(\s*\.[su]64\s*\)|0[xXfFdD]\w+|[0-9.]++(?:[eE][-+]?[0-9]+)?\w*|{NAME}|<<|>>|<=|>=|==|!=|&&|\|\||\S"
)
_IS_NAME = re.compile(NAME).fullmatch
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_BYTE_MASKS = {0xFF << 8 * byte: byte for byte in range(8)}
_MAX_DEPTH = 32
_WORD = 2**64


class _Int(NamedTuple):
    value: int
    is_unsigned: bool


_Value = _Int | Float | Symbol


def _int(value: int, is_unsigned: bool = False) -> _Int:
    value %= _WORD
    return _Int(value if is_unsigned or value < _WORD // 2 else value - _WORD, is_unsigned)


def evaluate(text: str) -> Constant | Symbol:
    """A name stays one, and may have an offset."""
    value = _Evaluator(text).whole()
    return Integer(value.value) if isinstance(value, _Int) else value


class _Evaluator:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        """The next one is the last."""
        self._depth = 0

    def _refusal(self) -> UnsupportedError:
        return UnsupportedError(f"the operand {quote(self._text.strip())}")

    def _accept(self, token: str) -> bool:
        is_next = self._tokens[-1] == token
        if is_next:
            self._tokens.pop()
        return is_next

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._refusal()

    def _integer(self, value: _Value) -> _Int:
        if not isinstance(value, _Int):
            raise self._refusal()
        return value

    def _nested(self, parse: Callable[[], _Value]) -> _Value:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise UnsupportedError(f"an expression that nests more than {_MAX_DEPTH} deep")
        value = parse()
        self._depth -= 1
        return value

    def whole(self) -> _Value:
        value = self._conditional()
        self._expect("")
        return value

    def _conditional(self) -> _Value:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        if_true = self._nested(self._conditional)
        self._expect(":")
        if_false = self._nested(self._conditional)
        chosen = if_true if self._integer(condition).value else if_false
        if isinstance(if_true, _Int) and isinstance(if_false, _Int):
            return _int(self._integer(chosen).value, if_true.is_unsigned or if_false.is_unsigned)
        return chosen

    def _binary(self, lowest: int) -> _Value:
        left = self._unary()
        while _PRECEDENCE.get(self._tokens[-1], -1) >= lowest:
            sign = self._tokens.pop()
            left = self._apply(sign, left, self._binary(_PRECEDENCE[sign] + 1))
        return left

    def _unary(self) -> _Value:
        token = self._tokens.pop()
        if token == "(":
            return self._rest_of_parentheses()
        if token not in ("+", "-", "!", "~") and not token.startswith("("):
            return self._primary(token)
        value = self._nested(self._unary)
        if isinstance(value, Float) and token in ("+", "-"):
            return replace(value, bits=value.bits ^ (token == "-") << 8 * value.size - 1)
        number, is_unsigned = self._integer(value)
        if token.startswith("("):
            return _int(number, ".u64" in token)
        if token == "!":
            return _int(not number)
        if token == "~":
            return _int(~number, is_unsigned=True)
        return _int(-number if token == "-" else number, is_unsigned)

    def _rest_of_parentheses(self) -> _Value:
        value = self._nested(self._conditional)
        self._expect(")")
        return value

    def _primary(self, token: str) -> _Value:
        constant = Integer(PLANE_DIM) if token == "WARP_SZ" else literal(token)
        if isinstance(constant, Float):
            return constant
        if constant and constant.value in _BYTE_MASKS and self._accept("("):
            return self._masked(_BYTE_MASKS[constant.value], self._rest_of_parentheses())
        if constant:
            return _int(constant.value, token.endswith("U") or constant.value >= _WORD // 2)
        if token == "generic" and self._accept("(") and isinstance(symbol := self._rest_of_parentheses(), Symbol):
            return replace(symbol, is_generic=True)
        if not _IS_NAME(token):
            raise self._refusal()
        return Symbol(token)

    def _masked(self, byte: int, value: _Value) -> _Value:
        if isinstance(value, Symbol):
            return replace(value, byte=byte)
        return _int(self._integer(value).value >> 8 * byte & 0xFF)

    def _apply(self, sign: str, left: _Value, right: _Value) -> _Value:
        if isinstance(left, Symbol) and sign in ("+", "-"):
            return replace(left, offset=_int(_ARITHMETIC[sign](left.offset, self._integer(right).value)).value)
        try:
            if isinstance(left, Float) and isinstance(right, Float):
                return self._on_floats(sign, float_value(left), float_value(right))
            return _on_integers(sign, self._integer(left), self._integer(right))
        except ZeroDivisionError:
            raise UnsupportedError(f"the division by zero in {quote(self._text.strip())}") from None

    def _on_floats(self, sign: str, left: float, right: float) -> _Value:
        if sign in _COMPARISONS:
            return _int(_COMPARISONS[sign](left, right))
        if sign != "/" and sign not in _ARITHMETIC:
            raise self._refusal()
        return double(left / right if sign == "/" else _ARITHMETIC[sign](left, right))


def _on_integers(sign: str, left: _Int, right: _Int) -> _Int:
    if sign in ("<<", ">>"):
        count = min(right.value % 2**32, 64)
        return _int(left.value << count if sign == "<<" else left.value >> count, left.is_unsigned)
    is_unsigned = left.is_unsigned or right.is_unsigned or sign == "%"
    a = _int(left.value, is_unsigned).value
    b = _int(right.value, is_unsigned).value
    if sign in _COMPARISONS:
        return _int(_COMPARISONS[sign](a, b))
    if sign in ("&&", "||"):
        return _int(bool(a and b if sign == "&&" else a or b))
    if sign in _BITWISE:
        return _int(_BITWISE[sign](a, b), is_unsigned=True)
    if sign == "%":
        return _int(a % b)
    if sign == "/":
        quotient = abs(a) // abs(b)
        return _int(-quotient if (a < 0) != (b < 0) else quotient, is_unsigned)
    return _int(_ARITHMETIC[sign](a, b), is_unsigned)
