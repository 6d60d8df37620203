"""Every instruction that the simulator knows, a family to a file."""

from collections.abc import Callable
from types import MappingProxyType

from app.simulator.instructions import (
    async_copies,
    atomics,
    bits,
    calls,
    compare,
    convert,
    floating,
    integer,
    matrix,
    mbarrier,
    moves,
    sync,
    warp,
)
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.numerics.reals import REALS
from app.simulator.ptx.syntax import UnsupportedError
from ir.diagnostics import quote

_FAMILIES = (async_copies, atomics, bits, calls, compare, convert, integer, matrix, mbarrier, moves, sync, warp)
_DECODERS: MappingProxyType[str, Callable[[Decoder], Decoded]] = MappingProxyType(
    {opcode: decoder for family in _FAMILIES for opcode, decoder in family.DECODERS.items()}
)


def decode(ins: Decoder) -> Decoded:
    if ins.opcode in floating.DECODERS and ins.modifiers and ins.modifiers[-1] in REALS:
        return floating.DECODERS[ins.opcode](ins)
    if ins.opcode not in _DECODERS:
        raise UnsupportedError(f"the instruction {quote(ins.opcode)}")
    return _DECODERS[ins.opcode](ins)
