"""Counts a cubin's instructions from their encoding on sm_90, because nvdisasm takes a third of a second to start."""

import io
import re
from collections import Counter

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from app.toolchain.sass import disassemble

Accesses = Counter[tuple[str, int]]
"""How many loads or stores there are of each mnemonic and size in bytes."""

_OPCODE_MASK, _NOP = 0xFFF, 0x918
_FAMILY_MASK, _NEVER = 0x1FF, 0xF000
_ACCESSES = {0x181: "LDG", 0x186: "STG", 0x184: "LDS", 0x188: "STS"}
_SIZE_SHIFT, _SIZES = 9, (1, 1, 2, 2, 4, 8, 16, 16)
_PRINTED_ACCESS = re.compile(r"(?<!@!PT )\b(LDG|STG|LDS|STS)((?:\.\w+)*) ")
_PRINTED_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


def _instructions(cubin: bytes) -> NDArray[np.uint64]:
    sections = ELFFile(io.BytesIO(cubin)).iter_sections()
    return np.frombuffer(b"".join(s.data() for s in sections if s.name.startswith(".text.")), "<u8").reshape(-1, 2)


def count_instructions(cubin: bytes) -> int:
    """Less NOPs."""
    return int(np.count_nonzero(_instructions(cubin)[:, 0] & _OPCODE_MASK != _NOP))


def count_accesses(cubin: bytes) -> Accesses:
    """Less those that never run, which the assembler puts before some fences."""
    words = [(low, high) for low, high in _instructions(cubin).tolist() if low & _NEVER != _NEVER]
    named = [(_ACCESSES.get(low & _FAMILY_MASK), _SIZES[high >> _SIZE_SHIFT & 7]) for low, high in words]
    return Counter((name, size) for name, size in named if name)


def disassembled_accesses(cubin: bytes) -> Accesses:
    """The slow way, to check the quick one."""
    return Counter(
        (name, next((_PRINTED_SIZES[part] for part in modifiers.split(".") if part in _PRINTED_SIZES), 4))
        for name, modifiers in _PRINTED_ACCESS.findall(disassemble(cubin))
    )


def is_narrower(ours: Accesses, theirs: Accesses) -> bool:
    """Whether, for some mnemonic, our widest or our narrowest is below theirs. Unrolling changes neither."""
    for name in _ACCESSES.values():
        own, other = ([size for kind, size in side if kind == name] for side in (ours, theirs))
        if own and other and (max(own) < max(other) or min(own) < min(other)):
            return True
    return False
