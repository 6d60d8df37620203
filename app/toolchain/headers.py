"""The headers that a user's CUDA may include. NVRTC gets them all as text, since it may open no file."""

import posixpath
import re
from collections.abc import Container, Iterator, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

from app.toolchain.identity import HEADER_WHEELS

_QUOTED_INCLUDE = re.compile(rb'(#[ \t]*include[ \t]*")([^"\n]+)')
_CCCL = "cccl/"
"""Its headers are included with this folder in front, or without."""
_INTEGERS = [f"{sign}int{kind}_t" for sign in ("", "u") for kind in ("8", "16", "32", "64", "ptr", "max")]
_STANDARD = {
    **dict.fromkeys(("cassert", "assert.h", "cstdio", "stdio.h", "cstdlib", "stdlib.h", "cstring", "string.h"), ""),
    **dict.fromkeys(("cstdint", "stdint.h"), "cstdint"),
    **dict.fromkeys(("cstddef", "stddef.h"), "cstddef"),
    **dict.fromkeys(("cfloat", "float.h"), "cfloat"),
    **dict.fromkeys(("climits", "limits.h"), "climits"),
    **dict.fromkeys(("cmath", "math.h"), "cmath"),
    **{name: name for name in ("array", "limits", "tuple", "type_traits", "utility")},
}
"""NVRTC has no standard library. These are libcu++'s, or are built into NVRTC."""


def offered(own: Mapping[str, str]) -> dict[str, bytes]:
    """By name: the user's files, and the libraries if any of those files may include one."""
    if not any("include" in text for text in own.values()):
        return {name: text.encode() for name, text in own.items()}
    return _libraries() | {name: _with_full_names(name, text.encode(), own) for name, text in own.items()}


@cache
def _libraries() -> dict[str, bytes]:
    paths = dict(header for wheel, folder in HEADER_WHEELS.items() for header in _headers_in(wheel, folder))
    short = {name.removeprefix(_CCCL): path for name, path in paths.items()}
    return {
        **{name: _stand_in(library).encode() for name, library in _STANDARD.items()},
        **{name: f"#include <{name.removeprefix(_CCCL)}>".encode() for name in paths if name.startswith(_CCCL)},
        **{name: _with_full_names(name, path.read_bytes(), short) for name, path in short.items()},
    }


def _headers_in(wheel: str, folder: str) -> Iterator[tuple[str, Path]]:
    try:
        listed = files(wheel) or []
    except PackageNotFoundError:
        return
    for file in listed:
        if (name := str(file)).startswith(folder):
            yield name.removeprefix(folder), Path(str(file.locate()))


def _stand_in(library: str) -> str:
    if not library:
        return ""
    lines = [f"#include <cuda/std/{library}>", "namespace std { using namespace ::cuda::std; }"]
    if library == "cstdint":
        lines += [f"using ::cuda::std::{name};" for name in _INTEGERS]
    return "\n".join(["#pragma once", *lines, ""])


def _with_full_names(name: str, text: bytes, known: Container[str]) -> bytes:
    """NVRTC looks a header up by its name as written, and never beside the file that includes it."""

    def resolved(include: re.Match[bytes]) -> bytes:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), include[2].decode(errors="replace")))
        return include[1] + beside.encode() if beside in known else include[0]

    return _QUOTED_INCLUDE.sub(resolved, text)
