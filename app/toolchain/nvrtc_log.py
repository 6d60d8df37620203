"""NVRTC's errors and warnings about a user's C++, as diagnostics."""

import re

from app.toolchain.remarks import MAX_LOG_CHARS
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, Diagnostic, Place, Severity
from cubekiln.core.locations import Location
from ir.formats.foreign.read import TEXT, ForeignKernel

_HEADING = re.compile(
    r"^(?:(?P<file>\S.*?)\((?P<line>\d{1,10})\)|[^\s:]+): "
    r"(?P<level>(?:catastrophic |internal )?error|warning|note|remark)[^:\n]*: (?P<text>.*)",
    re.MULTILINE | re.IGNORECASE,
)
_CARET = re.compile(r"^  ([ \t]*)\^$", re.MULTILINE)
_INSTANTIATED_AT = re.compile(r"at line (\d{1,10})(?: of ([^\n]+))?$", re.MULTILINE)
_NAME_MAP = "__nv_name_map"
"""The file in which NVRTC puts the expression that names a template's instance."""
_HOST_NAMES = r"cuda[A-Z]\w+|\w+stream|vector|string|chrono|random|memory|ctime|(sys/)?time\.h|unistd\.h|torch/.*"
_REMEDIES = {
    "open source file": "Only the CUDA runtime's headers, CCCL's and the kernel's `headers` can be included.",
    'source file "cut': "CUTLASS's come with the server's extra `cutlass`.",
    rf'"({_HOST_NAMES})"|host_* function|kernel launch': (
        "Leave the host's code out, or put it under `#ifndef __CUDACC_RTC__`."
    ),
    r'"u?int\d+_t" is undefined': "Include <cstdint>.",
    r'"(INFINITY|NAN|M_PI)" is undefined': "Include <math.h>.",
    r'"(FLT|DBL)_\w+" is undefined': "Include <cfloat>.",
}
"""By a pattern of NVRTC's words. nvcc includes more by itself than NVRTC does."""


def diagnostics_in(log: str, kernel: ForeignKernel, severity: Severity) -> list[Diagnostic]:
    """An error in a library points at the user's line that instantiates it. A warning there is left out."""
    headings = list(_HEADING.finditer(log))
    ends = [heading.start() for heading in headings[1:]] + [len(log)]
    diagnostics = []
    for heading, end in zip(headings, ends, strict=False):
        if heading["level"].lower().endswith(severity):
            place = _place(heading, log[heading.end() : end], kernel)
            if place.source or severity == "error":
                code, message = f"nvrtc-{severity}", _message(heading, place)
                diagnostics.append(Diagnostic(code, severity, message, place.pointer, place.line, None, place.source))
    most = MAX_DIAGNOSTICS + 1 if severity == "error" else MAX_DIAGNOSTICS  # One more shows that errors were cut.
    return list(dict.fromkeys(diagnostics))[:most]


def _place(heading: re.Match[str], details: str, kernel: ForeignKernel) -> Place:
    file, line = heading["file"] or "", int(heading["line"] or 0)
    if file == _NAME_MAP:
        return Place("/entry")
    caret = _CARET.search(details)
    candidates = [(file, line, len(caret[1]) + 1 if caret else 1)]
    candidates += [(other or file, int(number), 1) for number, other in _INSTANTIATED_AT.findall(details)]
    for name, number, column in candidates:
        if place := kernel.place_of(name, number):
            return place._replace(source=Location(name, number, column))
    return TEXT


def _message(heading: re.Match[str], place: Place) -> str:
    text = heading["text"].strip()[:MAX_LOG_CHARS].removesuffix(".")
    file = heading["file"]
    is_elsewhere = file not in (None, _NAME_MAP, place.source and place.source.file)
    where = f" (line {heading['line']} of {file[:MAX_LOG_CHARS]})" if is_elsewhere else ""
    return " ".join(
        [f"NVRTC says: {text}{where}.", *(remedy for sign, remedy in _REMEDIES.items() if re.search(sign, text))]
    )
