"""Before sm_80 a cube barrier is a plain word.

Its top bit is the phase's parity. Then come the arrivals that a phase takes, and in the low half those still due.
"""

from ir.builder import Builder
from ir.core import Const, Value
from ir.cuda import ops
from ir.dialects import atomic, bitwise, cmp, math, memory
from ir.types import U32, U64, Token

_PARITY_BIT = 63


def _fence(b: Builder) -> None:
    ops.instruction(b, "membar.cta;", effects=ops.SYNCHRONISES)


def _parity(b: Builder, word: Value) -> Value:
    return b.cast(b(bitwise.SHR, word, _PARITY_BIT), U32)


def init(b: Builder, barrier: Value, arrivals: Value) -> None:
    b.do(memory.STORE, b.view(barrier, U64), b(math.I_MUL, b.cast(arrivals, U64), 0x1_0000_0001))


def arrive(b: Builder, barrier: Value) -> Value:
    word = b.view(barrier, U64)
    _fence(b)
    before = b(atomic.I_ADD, word, Const(U64, U64.highest))

    def start_next_phase() -> None:
        _fence(b)
        arrivals = b(bitwise.AND, b(bitwise.SHR, before, 32), 0x7FFF_FFFF)
        b(atomic.I_ADD, word, b(bitwise.OR, arrivals, 1 << _PARITY_BIT))

    b.if_(b(cmp.I_EQUAL, b.cast(before, U32), 1), start_next_phase)
    return ops.compute(b, "mov.b64 $0, $1;", Token("Cube"), before)


def parity_of(b: Builder, token: Value) -> Value:
    return _parity(b, ops.compute(b, "mov.b64 $0, $1;", U64, token))


def wait(b: Builder, barrier: Value, parity: Value) -> None:
    word = b.view(barrier, U64)
    b.loop(lambda: b.break_unless(b(cmp.I_EQUAL, _parity(b, b(atomic.LOAD, word)), parity)))
    _fence(b)
