"""Finds the kernels that a command's paths stand for."""

import errno
import os
import stat
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from app.cli.inputs import KERNEL_SUFFIX, KernelFile, beside, has_suffix, launch_beside, split_suffix
from app.cli.outputs import was_saved_by_compile
from cubekiln.client import source_files
from cubekiln.core.project import real
from cubekiln.core.text import printable


def kernels_in(paths: Sequence[Path], *ours: Path | None, entry: str | None = None) -> list[KernelFile]:
    """The files named, and every kernel file under the folders named, but for hidden ones and our own outputs.

    `ours` are the command's output folder and its baseline, which hold no kernels.
    """
    outputs = [real(output) for output in ours if output]
    found: dict[Path, Path] = {}
    for path in paths:
        skipped = [output for output in outputs if not real(path).is_relative_to(output)]
        for file in sorted(_kernels_under(path, skipped)) if path.is_dir() else [path]:
            found.setdefault(Path(os.path.normpath(file.absolute())), file)
    if not found:
        raise click.UsageError(f"There is no {KERNEL_SUFFIX} file in the folders given, and no .cu or .ptx kernel.")
    root = os.path.commonpath([os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in paths])
    stems = _stems([full.relative_to(root) for full in found])
    return [KernelFile(shown, stem, entry) for shown, stem in zip(found.values(), stems, strict=True)]


def _stems(files: list[Path]) -> list[Path]:
    """Without its suffix, unless that would leave another file's name, or dots that lead out of a folder."""
    bare = [split_suffix(file.name)[0] for file in files]
    stems = [file.parent / name if name.strip(".") else file for file, name in zip(files, bare, strict=True)]
    claims = Counter(files + stems)
    return [stem if claims[stem] == 1 else file for file, stem in zip(files, stems, strict=True)]


def _kernels_under(top: Path, skipped: list[Path]) -> Iterator[Path]:
    """Links are followed last, and each folder is read once. So a loop ends, and a folder keeps its own name."""
    seen = set()
    folders = deque([top])
    while folders:
        folder = folders.popleft()
        if real(folder) in seen:
            continue
        seen.add(real(folder))
        for path in _visible_in(folder):
            if any(real(path).is_relative_to(output) for output in skipped):
                continue
            if not _is_a_folder(path):
                if _is_a_kernel(path) and not was_saved_by_compile(path):
                    yield path
            elif path.is_symlink():
                folders.append(path)
            else:
                folders.appendleft(path)


def _is_a_kernel(file: Path) -> bool:
    if not source_files.is_source(file):
        return has_suffix(file.name, KERNEL_SUFFIX)
    if beside(file, KERNEL_SUFFIX):  # It is taken to be that kernel's output.
        return False
    return source_files.has_a_kernel(file) or _owns_a_launch(file)


def _owns_a_launch(file: Path) -> bool:
    """Then it has a kernel, though a header or a macro hides that. The launch must not go unchecked in silence."""
    namesakes = filter(None, (beside(file, suffix) for suffix in source_files.FORMS))
    return launch_beside(file) is not None and not any(map(source_files.has_a_kernel, namesakes))


def _visible_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as fault:
        raise _unsearchable(folder, fault) from None


def _is_a_folder(path: Path) -> bool:
    """A broken link with no suffix is likely to stand for a folder, whose kernels must not go missing in silence."""
    try:
        return stat.S_ISDIR(path.stat().st_mode)
    except OSError as fault:
        if path.suffix or fault.errno == errno.ELOOP:
            return False
        raise _unsearchable(path, fault) from None


def _unsearchable(folder: Path, fault: OSError) -> click.UsageError:
    return click.UsageError(f"{printable(folder)} cannot be searched for kernels: {fault.strerror}.")
