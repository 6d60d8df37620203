"""Reads an expression as the fuzzer prints it, so that a finding can be pasted into a test.

`i32.x`, `.y` and `.z` are loaded by each unit, and `.a`, `.b` and `.c` are scalar parameters. `i32(5)` is a constant,
and `i32(...)` of anything else a cast. `for0(start, end, step, first, next, breaks)` is a loop whose variables are `i0`
and `state0`. Other names are those of ops, and of the kinds in expressions.py.
"""

import ast
import re

from tests.sass.fuzz.expressions import (
    EXACT_MEANINGS,
    After,
    Apply,
    Atomic,
    Bits,
    Branch,
    Cast,
    Constant,
    Expression,
    Input,
    Lane,
    Loop,
    Reloaded,
    Select,
    Unit,
    Variable,
)
from tests.support.sketch import DTYPES

_OPS = {op.partition(".")[2]: op for op, _ in EXACT_MEANINGS}
_PLAIN = {"select": Select, "after": After, "reloaded": Reloaded}
_LITERAL = re.compile(r"-?([\d.e+-]+|NaN|inf)|True|False")
_LOOP = re.compile(r"(for|while)(\d)")


def parse(text: str) -> Expression:
    as_python = re.sub(r"\b(and|or|not)\(", r"\1_(", text)
    return _read(ast.parse(as_python, mode="eval").body, {})


def _read(node: ast.expr, variables: dict[str, str]) -> Expression:
    """`variables` has the type of each."""
    if isinstance(node, ast.Attribute):
        return Input(node.value.id, number="xyzabc".index(node.attr) % 3, is_uniform=node.attr in "abc")
    if isinstance(node, ast.Name):
        return Unit() if node.id == "unit" else Variable(variables[node.id], name=node.id)
    name = node.func.id.removesuffix("_")
    if name in DTYPES and _LITERAL.fullmatch(literal := ast.unparse(node.args[0])):
        return Constant.of(name, float(literal) if "f" in name else ast.literal_eval(literal))
    if loop := _LOOP.fullmatch(name):
        start, end, step, first = (_read(argument, variables) for argument in node.args[:4])
        inside = variables | {f"i{loop[2]}": start.type, f"state{loop[2]}": first.type}
        children = (start, end, step, first, *(_read(argument, inside) for argument in node.args[4:]))
        return Loop(first.type, children, depth=int(loop[2]), is_while=loop[1] == "while")
    return _joined(name, tuple(_read(argument, variables) for argument in node.args))


def _joined(name: str, children: tuple[Expression, ...]) -> Expression:
    ty = children[-1].type
    if name in DTYPES:
        return Cast(name, children)
    if name.startswith("as_"):
        return Bits(name.removeprefix("as_"), children)
    if name.startswith("atomic_"):
        return Atomic(ty, children, op=_OPS[name.removeprefix("atomic_")])
    if name in ("lane0", "lane1"):
        return Lane(ty, children, index=int(name[-1]))
    if name in ("branch", "kept_branch"):
        return Branch(ty, children, is_kept=name == "kept_branch")
    if name in _PLAIN:
        return _PLAIN[name](ty, children)
    return Apply.of(_OPS[name], *children)
