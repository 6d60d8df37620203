"""The line of PTX that each line of SASS comes from, read from a disassembly with line info.

A mark there holds until the next one. But the assembler gives some instructions no line of their own, every warpgroup
product among them, so they fall under a neighbour's mark. A mark therefore counts only where its PTX can become such an
instruction.
"""

import re
from collections.abc import Sequence
from functools import cache

_MARK = re.compile(r'//## File "\.nv_debug_ptx_txt[^"]*", line (\d+)')
_SASS_OPCODE = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?(\w+)")
_FUNCTION_LABEL = re.compile(r"(?!\.L_)\S+:")
_PTX_OPCODE = re.compile(r"(?:^|[;{]|:\s)\s*(?:@!?\S+\s+)?([a-z][\w.:]*)(?=[\s;])")
_PTX_JOIN_OR_BRANCH = re.compile(r"^\s*\S+:(?!:)|\b(?:bra|brx|call|ret|exit)\b")

_PRODUCT = "[A-Z]GMMA"
_PTX_PRODUCT = "wgmma.mma_async"
_SEQUENCES = "div|rem|sqrt|rsqrt|rcp|atom|red|redux|cp|mbarrier|fence|wmma|mma|shfl|match|call"
"""PTX that can become a loop or a subroutine."""
_CHOICES = "setp?|selp|slct|testp|min|max|abs|cvt|ex2|lg2|sh[lr]|bf.*|clz|vote|and|x?or|not|bra|brx|ld.local|st.local"
"""PTX that can need a comparison. A local array that lives in registers has one for each item."""
_FAMILIES = {
    _PRODUCT: _PTX_PRODUCT,
    "WARPGROUP": "wgmma",
    "[A-Z]MMA": "mma|wmma.mma",
    "LDSM|STSM|MOVM": "ldmatrix|stmatrix|movmatrix|wmma|mma",
    "UTMA.*|UBLK.*|LDGSTS|LDGDEPBAR|ARRIVES": "cp|tensormap|prefetch",
    "LD[GS]?": "ld|ldu|wmma.load|atom|red|cp|mbarrier|fence",
    "ST[GS]?": "st|wmma.store|atom|red|cp|mbarrier|fence|tensormap",
    "ATOM[GS]?|REDG?": "atom|red|cp|mbarrier",
    "SYNCS": "mbarrier|cp|st.async|red.async|fence",
    "BAR|UCGABAR.*": "bar|barrier",
    "MEMBAR|FENCE|ERRBAR|CCTL": "membar|fence|bar|barrier|mbarrier|cp|atom|red|ld|st|prefetch|discard",
    "SHFL|REDUX|MATCH": "shfl|redux|match|atom|red|wmma|mma",
    "MUFU": "div|rem|sqrt|rsqrt|rcp|ex2|lg2|sin|cos|tanh",
    "U?[IFDH]SETP2?": f"{_CHOICES}|{_SEQUENCES}",
    "BRA|BRX|EXIT|CALL|RET": f"bra|brx|ret|exit|trap|bar|barrier|vote|{_SEQUENCES}",
    "BSSY|BSYNC|YIELD": None,
}
"""From the opcodes of a family of SASS to those of the PTX that can become it. Arithmetic and moves come from any."""


def origins(disassembly: Sequence[str], ptx: Sequence[str]) -> list[int | None]:
    """For each line of the disassembly, an index into `ptx`."""
    found: list[int | None] = []
    marked = last_wgmma = None
    for line in disassembly:
        origin = None
        if mark := _MARK.search(line):
            marked = int(mark[1]) - 1 if 0 < int(mark[1]) <= len(ptx) else None
        elif _FUNCTION_LABEL.match(line):
            marked = last_wgmma = None
        elif instruction := _SASS_OPCODE.match(line):
            opcode = instruction[1]
            if marked is not None and _can_become(ptx[marked], opcode):
                origin = marked
            elif _family_of(opcode) == _PRODUCT:
                marked = None
                origin = _next_product(ptx, last_wgmma)
            elif _FAMILIES.get(_family_of(opcode)):
                marked = None  # The mark has run out, so what follows is in doubt too.
            if _family_of(opcode) in (_PRODUCT, "WARPGROUP"):
                last_wgmma = origin
        found.append(origin)
    return found


@cache
def _family_of(opcode: str) -> str:
    return next((family for family in _FAMILIES if re.fullmatch(family, opcode)), "")


def _can_become(ptx_line: str, opcode: str) -> bool:
    family = _family_of(opcode)
    if not family:
        return True
    sources = _FAMILIES[family]
    return sources is not None and any(re.match(rf"(?:{sources})\b", each) for each in _PTX_OPCODE.findall(ptx_line))


def _next_product(ptx: Sequence[str], last_wgmma: int | None) -> int | None:
    """The assembler keeps `wgmma` instructions in their order, which says which one is next until the code branches."""
    if last_wgmma is None:
        return None
    for at in range(last_wgmma + 1, len(ptx)):
        if _PTX_PRODUCT in ptx[at]:
            return at
        if _PTX_JOIN_OR_BRANCH.search(ptx[at]):
            return None
    return None
