"""The ops that are PTX text already, those among a plane's units, and calls."""

from collections.abc import Sequence
from functools import lru_cache

from ir.core import Op
from ir.cuda import intrinsics, ops
from ir.cuda.legalise.legal import LIBRARY
from ir.cuda.machine.ops import CIRCULAR
from ir.cuda.ptx.circular import circular_source
from ir.cuda.ptx.library import maths_function, plain_source
from ir.cuda.ptx.memory import declare_bytes
from ir.cuda.ptx.writer import LONGS, Print, PtxWriter, Register
from ir.declare import OpDef
from ir.dialects import launch, sync
from ir.dialects.text import PLACEHOLDER

_SPECIAL_REGISTERS = {"UnitPos": "tid", "CubePos": "ctaid", "CubeCount": "nctaid"}
_SYNCS = {"Plane": "\tbar.warp.sync -1;", "Cube": "\tbar.sync 0;"}
_SHUFFLES = {"index": ("idx", 31), "xor": ("bfly", 31), "up": ("up", 0), "down": ("down", 31)}
"""Each with the lane at which it stops."""
_PRINT_ARGUMENTS = "ck_print_arguments"
_VPRINTF = ".extern .func (.param .b32 ck_count) vprintf (.param .b64 ck_format, .param .b64 ck_arguments);"
_CALL_VPRINTF = """{
\t.param .b64 ck_format;
\t.param .b64 ck_arguments;
\t.param .b32 ck_count;
\tst.param.b64 [ck_format], $0;
\tst.param.b64 [ck_arguments], $1;
\tcall.uni (ck_count), vprintf, (ck_format, ck_arguments);
\t}"""


@lru_cache(maxsize=512)
def _format(ptx: str, offsets: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    """The text as a format, and which register each of its fields takes."""
    distances = {number: f"%s+{offset}" for number, offset in enumerate(offsets) if offset}
    form = PLACEHOLDER.sub(lambda match: distances.get(int(match[1]), "%s"), ptx.replace("%", "%%"))
    return f"\t{form}", tuple(map(int, PLACEHOLDER.findall(ptx)))


def _paste(w: PtxWriter, ptx: str, registers: Sequence[Register], offsets: tuple[int, ...] = ()) -> None:
    form, numbers = _format(ptx, offsets)
    w.line(form, *map(registers.__getitem__, numbers))


def _instruction(w: PtxWriter, op: Op) -> None:
    operands = list(map(w.operand, op.operands))
    if op.attrs["verbatim"]:
        _verbatim(w, op, operands)
        return
    offsets = (0,) * len(op.results) + op.attrs["offsets"]
    _paste(w, op.attrs["ptx"], [*map(w.define, op.results), *operands], offsets)


def _verbatim(w: PtxWriter, op: Op, operands: Sequence[Register]) -> None:
    """The author's text gets registers of its own. It may write them in any order, and declare names like ours."""
    results = list(map(w.define, op.results))
    private = []
    for number, register in enumerate((*results, *operands)):
        name = f"%ck_{register.family.type}_{number}"
        w.locals[name] = f".reg .{register.family.type} {name};"
        private.append(Register(name, register.family, -1))
    for copy, operand in zip(private[len(results) :], operands, strict=True):
        w.move(copy, operand)
    _paste(w, op.attrs["ptx"], private)
    for result, copy in zip(results, private, strict=False):
        w.move(result, copy)


def _library_function(w: PtxWriter, op: Op) -> None:
    _paste_function(w, op, plain_source(LIBRARY[op.definition], op.result.scalar.bits, len(op.operands)))


def _paste_function(w: PtxWriter, op: Op, source: str) -> None:
    function = maths_function(w.nvrtc, source)
    w.before_entry.update(function.declarations)
    w.after_entry.update(function.helpers)
    w.locals.update(function.scratch)
    _on_operands(w, op, function.body)


def _print(w: PtxWriter, op: Op) -> None:
    symbol, offset = f"ck_format_{len(w.before_entry)}", 0
    declare_bytes(w, symbol, 1, op.attrs["format_string"].encode(errors="replace") + b"\0")
    w.before_entry["vprintf"] = _VPRINTF
    block = f"{_PRINT_ARGUMENTS}_{len(op.operands)}"
    w.locals[block] = f".local .align 8 .b8 {block}[{8 * len(op.operands) or 8}];"
    for value in op.operands:
        offset += -offset % value.type.size
        w.line(w.mnemonic(f"\tst.local.{{type}} [{block}+{offset}], %s;", value.type), w.operand(value))
        offset += value.type.size
    text, arguments = w.fresh(LONGS), w.fresh(LONGS)
    w.line(f"\tcvta.global.u64 %s, {symbol};", text)
    w.line(f"\tcvta.local.u64 %s, {block};", arguments)
    _paste(w, _CALL_VPRINTF, (text, arguments))


def _builtin(w: PtxWriter, op: Op) -> None:
    family, axis = op.attrs["builtin"][:-1], op.attrs["builtin"][-1]
    w.line(f"\tmov.u32 %s, %%{_SPECIAL_REGISTERS[family]}.{axis.lower()};", w.define(op.result))


def _on_operands(w: PtxWriter, op: Op, ptx: str) -> None:
    operands = list(map(w.operand, op.operands))
    _paste(w, ptx, [*map(w.define, op.results), *operands])


def _shuffle(w: PtxWriter, op: Op) -> None:
    mode, last = _SHUFFLES[op.attrs["mode"]]
    _on_operands(w, op, f"shfl.sync.{mode}.b32 $0, $2, $3, {last}, $1;")


def _reduce(w: PtxWriter, op: Op) -> None:
    _on_operands(w, op, w.mnemonic(f"redux.sync.{op.attrs['mode']}.{{type}} $0, $2, $1;", op.result.type))


TABLE: dict[OpDef, Print] = {
    **dict.fromkeys(LIBRARY, _library_function),
    **dict.fromkeys(intrinsics.PTX, lambda w, op: _on_operands(w, op, intrinsics.PTX[op.definition](op))),
    CIRCULAR: lambda w, op: _paste_function(w, op, circular_source(op.attrs["wanted"], op.attrs["may_be_large"])),
    ops.INSTRUCTION: _instruction,
    ops.PRINT: _print,
    ops.ACTIVE_MASK: lambda w, op: _on_operands(w, op, "activemask.b32 $0;"),
    ops.SHUFFLE: _shuffle,
    ops.VOTE: lambda w, op: _on_operands(w, op, f"vote.sync.{op.attrs['mode']}.pred $0, $2, $1;"),
    ops.BALLOT: lambda w, op: _on_operands(w, op, "vote.sync.ballot.b32 $0, $2, $1;"),
    ops.REDUCE: _reduce,
    sync.SYNC: lambda w, op: w.line(_SYNCS[op.attrs["scope"]]),
    launch.READ_BUILTIN: _builtin,
}
