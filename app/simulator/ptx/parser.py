"""Reads PTX. Whatever the text, it gives a module or raises `UnsupportedError`, in time linear in the text's length."""

import re

from app.simulator.ptx.declarations import declare
from app.simulator.ptx.literals import integer_literal
from app.simulator.ptx.operand_parser import parse_call, parse_operand, parse_operands
from app.simulator.ptx.operands import Register, Vector
from app.simulator.ptx.syntax import Function, Label, Module, Scope, Statement, UnsupportedError, Variable
from cubekiln.core.diagnostics import quote

MAX_NESTING = 100
_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_ITEM = re.compile(
    r"""\s*+(?P<start>)(?:
        (?P<location>\.loc\s[^\n]*)
      | (?P<opening>\{)
      | (?P<closing>\})
      | (?P<label>[\w$%]++)\s*+:(?!:)
      | \.pragma\s*"used_bytes_mask\s+(?P<used_bytes>\w+)"\s*;
      | (?P<ignored>\.(?:version|address_size)\s+[\d.]+|\.target\s+\w+(?:\s*,\s*\w+)*|\.file\b[^\n]*
          | \.section[^{]*\{[^}]*\}|;
          | \.(?:pragma|callprototype|calltargets|alias)\b[^;]*;)
      | (?P<function>(?:\.(?:visible|extern|weak)\s+)*\.(?:entry|func)\b[^{;]*[{;])
      | (?P<directive>\.[^;]*+);
      | (?:@\s*+(?P<guard>!?\s*+[\w$%]++)\s++)?(?P<mnemonic>[a-z][\w.:]*+)(?P<operands>[^;]*+);
      | (?P<unknown>\S+)
    )""",
    re.VERBOSE | re.ASCII,
)
_PLACE = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOCATION = re.compile(rf"\.loc\s+{_PLACE}(?:.*inlined_at\s+{_PLACE})?", re.ASCII)
_HEADER = re.compile(r"(?:\.\w+\s+)*?\.(?:entry|func)\s*+(?:\(([^)]*+)\))?\s*+([\w$%]+)\s*+(?:\(([^)]*+)\))?")
_BRANCH_TARGETS = ".branchtargets"


def parse(text: str, own_lines: bool = False) -> Module:
    """A statement gets the line that `.loc` gives it, or else with `own_lines` the one that it stands on."""
    return _Parser().parse(text, own_lines)


def _blank(comment: re.Match[str]) -> str:
    """Of strings, only that of a padded load's pragma says anything."""
    return comment[0] if comment[0].startswith('"used_bytes_mask') else " " + "\n" * comment[0].count("\n")


class _Parser:
    def __init__(self) -> None:
        self.module = Module(Scope(None), {})
        self.scope = self.module.scope
        self.body: list[Statement | Label] = []
        self.line = 0
        self.text_line = 1
        self.depth = 0
        self.outermost_lines: dict[tuple[str, ...], int] = {}

    def parse(self, text: str, own_lines: bool) -> Module:
        try:
            self._read(_COMMENT_OR_STRING.sub(_blank, text).rstrip(), own_lines)
            if self.depth:
                raise UnsupportedError("a `{` that is never closed")
        except UnsupportedError as error:
            raise UnsupportedError(str(error), self.text_line) from None
        return self.module

    def _read(self, text: str, own_lines: bool) -> None:
        counted_to = 0
        used_bytes = None
        for item in _ITEM.finditer(text):
            kind = item.lastgroup
            start = item.start("start")
            self.text_line += text.count("\n", counted_to, start)
            counted_to = start
            if kind == "operands":
                self._add_statement(item, self.text_line if own_lines else self.line, used_bytes)
                used_bytes = None
            elif kind == "used_bytes":
                used_bytes = integer_literal(item[kind])
            elif kind == "location":
                self._locate(item[kind])
            elif kind == "opening":
                self._open_scope()
            elif kind == "closing":
                self._close_scope()
            elif kind == "label":
                self._add_label(item[kind])
            elif kind == "function":
                self._open_function(item[kind])
            elif kind == "directive":
                self._declare(item[kind])
            elif kind == "unknown":
                raise UnsupportedError(f"the text {quote(item[kind])}")

    def _add_statement(self, item: re.Match[str], line: int, used_bytes: int | None) -> None:
        mnemonic, operands, guard = item.group("mnemonic", "operands", "guard")
        scope = self.scope
        if not self.depth:
            raise UnsupportedError(f"the instruction {quote(mnemonic)} outside a function")
        parsed = parse_call(operands, scope) if mnemonic.startswith("call") else parse_operands(operands, scope)
        predicate = parse_operand(guard, scope) if guard else None
        self.body.append(Statement(mnemonic, parsed, predicate, scope, line, self.text_line, used_bytes=used_bytes))

    def _add_label(self, name: str) -> None:
        if name in self.scope.labels:
            raise UnsupportedError(f"a second label {quote(name)}")
        self.scope.labels.add(name)
        self.body.append(Label(name, self.scope))

    def _open_scope(self) -> None:
        if self.depth == MAX_NESTING:
            raise UnsupportedError(f"braces that nest more than {MAX_NESTING} deep")
        self.depth += 1
        self.scope = Scope(self.scope)

    def _close_scope(self) -> None:
        if not self.scope.parent:
            raise UnsupportedError("a `}` that closes nothing")
        self.depth -= 1
        self.scope.operands.clear()
        self.scope = self.scope.parent

    def _locate(self, text: str) -> None:
        if match := _LOCATION.match(text):
            caller = match.groups()[3:]
            self.line = self.outermost_lines.get(caller, int(match[5])) if match[5] else int(match[2])
            self.outermost_lines[match.groups()[:3]] = self.line

    def _open_function(self, header: str) -> None:
        if header.endswith(";"):
            return
        if self.depth or not (match := _HEADER.match(header)):
            raise UnsupportedError(f"the function {quote(header)}")
        self._open_scope()
        results = self._formals(match[1])
        parameters = self._formals(match[3])
        function = Function(match[2], [each for each in parameters if isinstance(each, Variable)])
        function.formals = results + parameters
        self.module.functions[function.name] = function
        self.body, self.line = function.body, 0

    def _formals(self, text: str | None) -> list[Variable | Register | Vector]:
        return [formal for piece in (text or "").split(",") if piece.strip() for formal in declare(piece, self.scope)]

    def _declare(self, text: str) -> None:
        if text.startswith(_BRANCH_TARGETS) and self.body and isinstance(label := self.body.pop(), Label):
            names = text.removeprefix(_BRANCH_TARGETS).split(",")
            self.scope.branch_tables[label.name] = [name.strip() for name in names]
        else:
            declare(text, self.scope)
