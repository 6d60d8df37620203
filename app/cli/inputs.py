"""The user's files."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from app.models import documents
from app.problems import ProblemError, invalid, refuse, under
from ir.diagnostics import Diagnostic

LAUNCH_SUFFIX = ".launch"


@dataclass(frozen=True, slots=True)
class KernelFile:
    path: Path
    stem: Path = Path()
    """Its own name among the results, which no other file has."""

    def read(self) -> msgspec.Raw:
        """Its JSON, untouched, to go into a request. Raises `ProblemError` with a place in the file."""
        data = read_bytes(self.path)
        documents.parse(data)
        return msgspec.Raw(documents.decode(data).encode())


def launch_beside(kernel: Path) -> Path:
    """Where the Rust clients export a kernel's launch."""
    return kernel.with_suffix(LAUNCH_SUFFIX)


def read_launch(path: Path) -> dict[str, object]:
    """Raises `ProblemError`, with pointers as a request's."""
    try:
        launch = documents.parse(read_bytes(path))
    except ProblemError as refusal:
        raise invalid(under("/launch", refusal.problem.diagnostics)) from None
    if not isinstance(launch, dict):
        raise refuse(422, "invalid-value", "Write a JSON object, with `cube_count` and `buffers`.", "/launch")
    return launch


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as fault:
        raise refuse(400, "unreadable", f"The file cannot be read: {fault.strerror}.") from None


def find_kernels(paths: Sequence[Path], outputs: Iterable[Path] = ()) -> list[KernelFile]:
    """The files named, and every `.json` file under the folders named, but for hidden ones and our own outputs."""
    ours = [output.resolve() for output in outputs]
    found: dict[Path, Path] = {}
    for path in paths:
        skipped = [output for output in ours if not path.resolve().is_relative_to(output)]
        for file in _json_files(path, skipped) if path.is_dir() else [path]:
            found.setdefault(Path(os.path.normpath(file.absolute())), file)
    root = os.path.commonpath([os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in paths])
    stems = _stems([full.relative_to(root) for full in found])
    return [KernelFile(shown, stem) for shown, stem in zip(found.values(), stems, strict=True)]


def _stems(files: list[Path]) -> list[Path]:
    """Without `.json`, unless that would leave another file's name, or dots that lead out of a folder."""
    names = set(files)
    bare = [file.name.removesuffix(".json") for file in files]
    return [
        file.parent / name if name.strip(".") and file.parent / name not in names else file
        for file, name in zip(files, bare, strict=True)
    ]


def inside(prefix: str, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics of a request, for the file that stood at `prefix` in it."""
    return [
        replace(d, pointer=d.pointer.removeprefix(prefix) if d.pointer.startswith(prefix) else "") for d in diagnostics
    ]


def _json_files(folder: Path, skipped: list[Path]) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*.[jJ][sS][oO][nN]")
        if not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not any(file.resolve().is_relative_to(output) for output in skipped)
    )
