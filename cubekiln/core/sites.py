"""Where in the user's file a message points. `file` is the one that the pointers lead into, if there is one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cubekiln.core.text import joined

_ROOT = "/"


class Site(Protocol):
    @property
    def pointer(self) -> str | None: ...
    @property
    def line(self) -> int | None: ...
    @property
    def op(self) -> str | None: ...


def place(site: Site) -> str:
    return f"line {site.line}" if site.line else (site.pointer or "").removeprefix("/kernel") or _ROOT


def origin(site: Site, file: Path | None, subject: str = "this") -> str:
    """A note under a quote of the source, since one line of that can be in many kernels, and make many ops."""
    if file and file.suffix.lower() in (".cu", ".py"):  # The quote has shown the place in that file.
        return f"{subject} is the PTX `{site.op}`"
    where = f"{subject} is at {place(site)} of {file or 'the kernel'}"
    return f"{where}: {site.op}" if site.op else where


def plain_message(site: Site, file: Path | None, severity: str, message: str, details: Sequence[str]) -> str:
    """For a site with no source location. It starts with the place in the file."""
    where = place(site)
    if file:
        where = str(file) if where == _ROOT else f"{file}: {where}"
    heading = where if severity == "error" else f"{where}: {severity}"
    return joined([f"{heading}: {message}", *(f"    {detail}" for detail in details)])
