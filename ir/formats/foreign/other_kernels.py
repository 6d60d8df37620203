"""Spares NVRTC the kernels of a file that nobody has asked for. One of CUTLASS's takes it a minute and gigabytes."""

import re

from ir.formats.foreign.cpp_names import function_name

_NOT_CODE = re.compile(
    r"""^[ \t]*+(?P<directive>\#)(?:\\\r?\n|[^\n])*+
      | //(?:\\\r?\n|[^\n])*+
      | /\*(?s:.*?)(?:\*/|\Z)
      | "(?:[^"\\\n]|\\.)*+"?
      | '(?:\\.\w{0,8}|[^'\\\n])'
    """,
    re.VERBOSE | re.MULTILINE,
)
_BOUNDARY = re.compile(r"[{};]")
_GLOBAL = re.compile(r"\b__global__\b")
_NOT_A_NEWLINE = re.compile(r"[^\n]")


def without_other_kernels(text: str, entry: str | None) -> str:
    """Each other kernel becomes a declaration, and all else keeps its line and column.

    Whatever is not plain stays: a template, a kernel with a directive in it, and all if `entry` is not seen.
    """
    if entry is None or 'R"' in text:
        return text
    name = re.compile(rf"\b{re.escape(function_name(entry).bare.strip())}\s*[(<]")
    code = _NOT_CODE.sub(lambda match: _blank(match[0], "#" if match["directive"] else " "), text)
    kernels = _kernels(code)
    if not any(name.search(head) for head, _, _ in kernels):
        return text
    pieces, kept_from = [], 0
    for head, start, end in kernels:
        is_plain = "template" not in head and "#" not in head.partition("__global__")[2] + code[start:end]
        if is_plain and head.rstrip().endswith(")") and not name.search(head):
            pieces += [text[kept_from:start], _blank(text[start:end], ";")]
            kept_from = end
    return "".join([*pieces, text[kept_from:]])


def _kernels(code: str) -> list[tuple[str, int, int]]:
    """Each with all that precedes its body since the last declaration, and where that body starts and ends."""
    kernels, head, start, depth, previous = [], "", 0, 0, 0
    for boundary in _BOUNDARY.finditer(code):
        if depth:
            depth += (boundary[0] == "{") - (boundary[0] == "}")
            if not depth:
                kernels.append((head, start, boundary.end()))
        elif boundary[0] == "{" and _GLOBAL.search(code, previous, boundary.start()):
            head, start, depth = code[previous : boundary.start()], boundary.start(), 1
        previous = boundary.end()
    return kernels


def _blank(text: str, first: str) -> str:
    return first + _NOT_A_NEWLINE.sub(" ", text[1:])
