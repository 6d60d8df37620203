"""Every instruction that the simulator knows, a family to a file."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType

from app.simulator.instructions import (
    async_copies,
    atomics,
    bits,
    calls,
    clusters,
    compare,
    convert,
    floating,
    integer,
    markers,
    matrix,
    mbarrier,
    moves,
    sync,
    tensor_maps,
    video,
    warp,
    wgmma,
)
from app.simulator.instructions.decoding import Decoded, Decoder
from app.simulator.instructions.mbarrier import COMPLETES_BYTES
from app.simulator.numerics.reals import REALS
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.core.diagnostics import quote

Decode = Callable[[Decoder], Decoded]


def _by_type(opcode: str, ins: Decoder) -> Decoded:
    is_float = bool(ins.modifiers) and ins.modifiers[-1] in REALS
    return (floating.DECODERS if is_float else integer.DECODERS)[opcode](ins)


_DECODERS: Mapping[str, Decode] = MappingProxyType(
    {
        **async_copies.DECODERS,
        **atomics.DECODERS,
        **bits.DECODERS,
        **calls.DECODERS,
        **clusters.DECODERS,
        **compare.DECODERS,
        **convert.DECODERS,
        **floating.DECODERS,
        **integer.DECODERS,
        **markers.DECODERS,
        **matrix.DECODERS,
        **mbarrier.DECODERS,
        **moves.DECODERS,
        **sync.DECODERS,
        **tensor_maps.DECODERS,
        **video.DECODERS,
        **warp.DECODERS,
        **wgmma.DECODERS,
        **{opcode: partial(_by_type, opcode) for opcode in floating.DECODERS.keys() & integer.DECODERS.keys()},
    }
)


def decode(ins: Decoder) -> Decoded:
    if ins.opcode not in _DECODERS:
        raise UnsupportedError(f"the instruction {quote(ins.opcode)}")
    if ins.opcode in ("st", "red") and ins.flag("async") and COMPLETES_BYTES in ins.modifiers:
        return clusters.async_store(ins)
    return _DECODERS[ins.opcode](ins)
