"""The op behind each line of the PTX and the SASS that we ship.

Line info would make the shipped code larger, so it is read from a twin that is built with it. A line keeps the op of
the twin's line only where the two texts agree.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from app.toolchain import sass, sass_origins

LineOps = list[int | None]

_CUDA_LINE = re.compile(r"(?:\.loc|inlined_at)\s+\d+ (\d+)")
_PTX_INSTRUCTION = re.compile(r"(?:\s+(?=[^\s./{}])|\s*(?=[^\s./].*;))(?P<text>.*)")
"""NVRTC indents its own. One of inline asm may start its line, or follow a brace."""
_SASS_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?!NOP\b)(?P<text>.*)")
_LABEL = re.compile(r"\.L_x_\d+|\$L__\w+")


def of_nvrtc_ptx(twin_ptx: str, cuda_ops: Sequence[int | None]) -> LineOps:
    """Only an instruction has an op."""
    pairs = zip(_lines(twin_ptx), in_effect(twin_ptx, cuda_ops), strict=True)
    return [op if _PTX_INSTRUCTION.match(line) else None for line, op in pairs]


def in_effect(twin_ptx: str, cuda_ops: Sequence[int | None]) -> LineOps:
    """The op of the last `.loc` before each line. Code from an inlined helper counts for the op that called it."""
    ops: LineOps = []
    op = None
    for line in _lines(twin_ptx):
        if line.lstrip().startswith(".loc\t"):
            named = [cuda_ops[at - 1] for at in map(int, _CUDA_LINE.findall(line)) if 0 < at <= len(cuda_ops)]
            op = next((each for each in named if each is not None), op if "inlined_at" in line else None)
        ops.append(op)
    return ops


def of_shipped_ptx(ptx: str, twin_ptx: str, twin_ops: LineOps) -> LineOps:
    return _carried(_lines(twin_ptx), twin_ops, _lines(ptx), _PTX_INSTRUCTION)


def of_shipped_sass(shipped: str, twin_cubin: bytes, twin_ptx: str, twin_ptx_ops: LineOps) -> LineOps:
    twin = _lines(sass.disassemble(twin_cubin, "--print-line-info-ptx"))
    origins = sass_origins.origins(twin, _lines(twin_ptx)[: len(twin_ptx_ops)])
    ops = [None if at is None else twin_ptx_ops[at] for at in origins]
    return _carried(twin, ops, _lines(shipped), _SASS_INSTRUCTION)


def _carried(twin: list[str], twin_ops: LineOps, shipped: list[str], instruction: re.Pattern[str]) -> LineOps:
    twin_at, twin_texts = _instructions(twin, instruction)
    shipped_at, shipped_texts = _instructions(shipped, instruction)
    if twin_texts == shipped_texts:
        runs = [(0, 0, len(twin_texts))]
    else:
        runs = list(SequenceMatcher(None, twin_texts, shipped_texts).get_matching_blocks())
    ops: LineOps = [None] * len(shipped)
    for twin_start, shipped_start, length in runs:
        for step in range(length):
            ops[shipped_at[shipped_start + step]] = twin_ops[twin_at[twin_start + step]]
    return ops


def _instructions(lines: list[str], instruction: re.Pattern[str]) -> tuple[list[int], list[str]]:
    """Where each stands, and its text. Labels are left out, since line info renumbers them."""
    matches = enumerate(map(instruction.match, lines))
    found = {at: _LABEL.sub("", match["text"]) for at, match in matches if match}
    return list(found), list(found.values())


def _lines(text: str) -> list[str]:
    """Not `splitlines`, which would also break at a form feed in the user's inline asm."""
    return text.removesuffix("\n").split("\n")
