"""The headers that a user's CUDA may include. NVRTC gets them all as text, since it may open no file."""

import posixpath
import re
from collections.abc import Container, Iterator, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

from app.toolchain.identity import HEADER_WHEELS
from app.toolchain.standard_headers import PRELUDE, PRELUDE_NAME, STANDARD_HEADERS

_QUOTED_INCLUDE = re.compile(rb'(#[ \t]*include[ \t]*")([^"\n]+)')
_CCCL = "cccl/"
"""Its headers are included with this folder in front, or without."""


def offered(own: Mapping[str, str]) -> dict[str, bytes]:
    """By name: the prelude, the user's files, and the libraries if any of those files may include one."""
    if not any("include" in text for text in own.values()):
        return {PRELUDE_NAME: PRELUDE} | {name: text.encode() for name, text in own.items()}
    return _libraries() | {name: _with_full_names(name, text.encode(), own) for name, text in own.items()}


@cache
def _libraries() -> dict[str, bytes]:
    paths = dict(header for wheel, folder in HEADER_WHEELS.items() for header in _headers_in(wheel, folder))
    short = {name.removeprefix(_CCCL): path for name, path in paths.items()}
    return {
        PRELUDE_NAME: PRELUDE,
        **{name: text.encode() for name, text in STANDARD_HEADERS.items()},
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


def _with_full_names(name: str, text: bytes, known: Container[str]) -> bytes:
    """NVRTC looks a header up by its name as written, and never beside the file that includes it."""

    def resolved(include: re.Match[bytes]) -> bytes:
        written = include[2].decode(errors="replace").replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), written))
        return include[1] + beside.encode() if beside in known else include[0]

    return _QUOTED_INCLUDE.sub(resolved, text)
