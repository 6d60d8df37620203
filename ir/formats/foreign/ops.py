"""The ops of foreign PTX, and where each stands in its author's source.

An op is all the instructions of one kind that come from one place in the source, so the copies that unrolling makes
count as one. Where the PTX names no place, each instruction is an op.
"""

import codecs
import re
from dataclasses import dataclass, field

from cubekiln.core.diagnostics import Place
from cubekiln.core.locations import Frame, Location
from ir.formats.foreign.cpp_names import function_name
from ir.formats.foreign.ptx_text import Item, Outline, entry_of
from ir.formats.foreign.read import TEXT, ForeignKernel
from ir.limits import MAX_CALL_FRAMES, MAX_NAME_CHARS, MAX_PATH_CHARS

_COORDINATES = r"(\d{1,10})\s+(\d{1,10})\s+(\d{1,10})"
_LOC = re.compile(rf"\.loc\s+{_COORDINATES}(?:\s*,\s*function_name\s+([^,]*+),\s*inlined_at\s+{_COORDINATES})?")
_FILE = re.compile(r'\.file\s+(\d{1,10})((?:\s+"(?:[^"\\]|\\.)*+"){1,2})')
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_ESCAPE = re.compile(r'\\(?:[0-3][0-7]{2}|["\\])')
_DEBUG_STRING = re.compile(r"(?<![\w$])([\w$]++):((?:\s*\.b8\s[\d, ]*+)++)")
_MNEMONIC = re.compile(r"(@\s*!?\s*[\w$%]*\s*)?([\w.:]*)")
_MOST_OP_CHARS = 120


@dataclass(frozen=True, slots=True, eq=False)
class _Position:
    file: int
    line: int
    column: int
    function: str | None
    """The label of its name, if it is inlined."""
    caller: "_Position | None"
    depth: int


@dataclass(frozen=True, slots=True)
class _Op:
    line: int
    """In the PTX, of its first instruction."""
    text: str
    position: _Position | None


@dataclass(slots=True)
class _Positions:
    """`inlined_at` names a call only by its coordinates, and means the last `.loc` that had those."""

    latest: dict[tuple[int, ...], _Position] = field(default_factory=dict)
    known: dict[object, _Position] = field(default_factory=dict)

    def read(self, loc: str) -> _Position | None:
        if not (match := _LOC.match(loc)):
            return None
        here = tuple(map(int, match.group(1, 2, 3)))
        caller = None
        if match[4]:
            there = tuple(map(int, match.group(5, 6, 7)))
            caller = self.latest.get(there) or self._at(there, None, None)
            if caller.depth == MAX_CALL_FRAMES:
                caller = caller.caller
        self.latest[here] = self._at(here, match[4] and match[4].strip(), caller)
        return self.latest[here]

    def _at(self, coordinates: tuple[int, ...], function: str | None, caller: _Position | None) -> _Position:
        file, line, column = coordinates
        position = _Position(file, line, column, function, caller, caller.depth + 1 if caller else 1)
        return self.known.setdefault((coordinates, function, caller), position)


class ForeignOps:
    def __init__(self, kernel: ForeignKernel, outline: Outline, entry: str) -> None:
        """`outline` is of the kernel's own PTX, or of what NVRTC has made of its C++."""
        self._kernel = kernel
        self._entry = entry
        self._ops: list[_Op] = []
        self._files: dict[int, str] = {}
        self._strings: dict[str, str] = {}
        self.of_lines: list[int | None] = [None] * (outline.text.removesuffix("\n").count("\n") + 1)
        """The op of each line of the PTX."""
        self._read(outline)

    def __len__(self) -> int:
        return len(self._ops)

    @property
    def language(self) -> str:
        """Its author's, as the name of the kernel's file tells it."""
        outermost = next((_with_callers(op.position)[-1] for op in self._ops if op.position), None)
        file = self._files.get(outermost.file, "") if outermost else ""
        if self._kernel.format == "cuda" or file.endswith((".cu", ".cuh", ".cpp", ".h", ".hpp")):
            return "cuda"
        return "triton" if file.endswith(".py") else "ptx"

    def text(self, number: int) -> str:
        words = " ".join(self._ops[number].text.split()).removesuffix(";")
        return words if len(words) <= _MOST_OP_CHARS else words[:_MOST_OP_CHARS] + "..."

    def place(self, number: int, with_calls: bool = True) -> Place:
        """Its `source` is the innermost position in the kernel's own file. All that lies deeper is a library's."""
        op = self._ops[number]
        positions = _with_callers(op.position)
        source = None
        if positions:
            shown = self._frame(next(each for each in positions if each.file == positions[-1].file))
            chain = tuple(map(self._frame, positions)) if with_calls and len(positions) > 1 else ()
            source = Location(shown.file, shown.line, shown.column, shown.function, chain)
        if self._kernel.format == "ptx":
            return TEXT._replace(line=op.line, source=source)
        place = self._kernel.place_of(source.file, source.line) if source else None
        return (place or TEXT)._replace(source=source)

    def at_line(self, line: int | None) -> tuple[Place, str | None]:
        """The place and the op to name for a line of the PTX. C++ has no such line, so the last op before it serves."""
        before = self.of_lines[: line or 0]
        candidates = before[-1:] if self._kernel.format == "ptx" else before
        number = next((op for op in reversed(candidates) if op is not None), None)
        place, op = (TEXT, None) if number is None else (self.place(number), self.text(number))
        return place._replace(line=line) if self._kernel.format == "ptx" else place, op

    def _frame(self, position: _Position) -> Frame:
        symbol = self._strings.get(position.function or "") if position.caller else self._entry
        if position.caller and symbol == self._entry:  # Triton gives every inlined function the kernel's name.
            symbol = None
        function = function_name(symbol).bare[:MAX_NAME_CHARS] if symbol else None
        return Frame(self._files.get(position.file, "?"), position.line, max(position.column, 1), function)

    def _read(self, outline: Outline) -> None:
        positions, position, is_ours = _Positions(), None, False
        numbers: dict[object, int] = {}
        for item in outline.items:
            if item.kind == "instruction" and is_ours:
                match = _MNEMONIC.match(item.text)
                assert match
                line = item.line + match[0].count("\n")
                if self.of_lines[line - 1] is None:
                    number = numbers.setdefault((position, match[2]) if position else line, len(self._ops))
                    self.of_lines[line - 1] = number
                    if number == len(self._ops):
                        self._ops.append(_Op(line, item.text, position))
            elif item.kind == "loc":
                found = positions.read(item.text)
                position = found if _with_callers(found) else position
            elif item.kind == "function":
                entry = entry_of(item)
                position, is_ours = None, entry is None or entry.name == self._entry
            else:
                self._note_names(item)

    def _note_names(self, item: Item) -> None:
        if item.kind == "file" and (match := _FILE.match(item.text)):
            *folder, name = map(_unescaped, _STRING.findall(match[2]))
            path = name if name.startswith("/") else "/".join([*folder, name])
            self._files[int(match[1])] = path[:MAX_PATH_CHARS]
        elif item.kind == "section" and ".debug_str" in item.text[:100]:
            for label, listed in _DEBUG_STRING.findall(item.text):
                codes = bytes(int(code) & 255 for code in re.findall(r"\d{1,3}", listed.replace(".b8", "")))
                self._strings[label] = codes.partition(b"\0")[0].decode(errors="replace")


def _with_callers(position: _Position | None) -> list[_Position]:
    """Innermost first. Line 0 is code that the compiler has made up, and stands nowhere."""
    positions = []
    while position:
        if position.line:
            positions.append(position)
        position = position.caller
    return positions


def _unescaped(text: str) -> str:
    """LLVM prints each byte that is not ASCII in octal."""
    as_bytes = text.encode(errors="replace").decode("latin-1")
    plain = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), as_bytes)
    return plain.encode("latin-1").decode(errors="replace")
