"""The user's files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from cubekiln.client import source_files
from cubekiln.client.connection import Subject
from cubekiln.core import documents
from cubekiln.core.diagnostics import Diagnostic, refusal

KERNEL_SUFFIX = ".json"
KERNEL_SUFFIXES = (KERNEL_SUFFIX, *source_files.FORMS)
LAUNCH_SUFFIX = ".launch"


@dataclass(frozen=True, slots=True)
class KernelFile:
    path: Path
    stem: Path = Path()
    """Its own name among the results, which no other file has."""
    entry: str | None = None
    """Which of the kernels of a `cuda` or `ptx` text."""

    def read(self) -> bytes:
        """Its JSON, untouched, to go into a request. Raises `KernelError`."""
        if source_files.is_source(self.path):
            with _unreadable(""):
                return json.dumps(source_files.kernel_in(self.path) | {"entry": self.entry}).encode()
        data = read_bytes(self.path)
        kernel = documents.parse(data)
        if self.entry and isinstance(kernel, dict) and kernel.get("format") in source_files.FORMS.values():
            return json.dumps(kernel | {"entry": self.entry}).encode()
        return documents.decode(data).encode()

    def subject(self, options: Mapping[str, Any], target: str | None = None) -> Subject:
        return Subject(self.read(), self.path, target, options)


def split_suffix(name: str) -> tuple[str, str]:
    """A kernel file's name without its suffix, and that in lower case. It is empty if it is no kernel's."""
    suffix = next((suffix for suffix in KERNEL_SUFFIXES if has_suffix(name, suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def has_suffix(name: str, suffix: str) -> bool:
    """A suffix counts in any case, since Windows and macOS do not tell `B.JSON` from `B.json`."""
    return name.lower().endswith(suffix)


def beside(file: Path, suffix: str) -> Path | None:
    """The file of the same name with this suffix, in any case. A broken link counts, so that reading it fails."""
    cases = (suffix.upper(), suffix) if file.suffix.isupper() else (suffix, suffix.upper())
    spellings = product(*map(dict.fromkeys, zip(*cases, strict=True)))
    candidates = (file.with_suffix("".join(letters)) for letters in spellings)
    return next(filter(os.path.lexists, candidates), None)


def launch_beside(kernel: Path) -> Path | None:
    """Where the Rust clients export a kernel's launch."""
    return beside(kernel, LAUNCH_SUFFIX)


def read_launch(path: Path) -> dict[str, object]:
    """Raises `KernelError`, with pointers as a request's."""
    launch = documents.parse(read_bytes(path, "/launch"), "/launch")
    if not isinstance(launch, dict):
        raise refusal("invalid-value", "Write a JSON object, with `cube_count` and `buffers`.", "/launch")
    return launch


def read_bytes(path: Path, pointer: str = "") -> bytes:
    with _unreadable(pointer):
        return path.read_bytes()


@contextmanager
def _unreadable(pointer: str) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise refusal("unreadable", f"The file cannot be read: {fault.strerror}.", pointer) from None


def inside(prefix: str, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics of a request, for the file that stood at `prefix` in it."""
    return [
        replace(d, pointer=d.pointer.removeprefix(prefix) if d.pointer.startswith(prefix) else "") for d in diagnostics
    ]
