"""The patterns by which a budget names its kernels."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from app.cli.inputs import split_suffix

_ANY_LEVELS = "**"


def matches(pattern: str, file: Path, homes: Sequence[Path]) -> bool:
    """The pattern is for the end of the file's path, with or without its suffix.

    `**` stands for one level anywhere, or for any number below the folder that holds the file and all `homes`. So
    `matmul/**` does not take in a whole project that was checked out somewhere under a folder of that name.
    """
    bare, suffix = split_suffix(file.name)
    names = {file.name, bare, bare + suffix}
    folder = file.absolute().parent
    if any((folder / name).match(pattern) for name in names if name.strip(".")):
        return True
    steps = Path(pattern).parts
    if _ANY_LEVELS not in steps:
        return False
    folder = Path(os.path.normpath(folder))
    project = Path(os.path.commonpath([folder, *(os.path.normpath(home.absolute()) for home in homes)]))
    return any(_ends_in(steps, (*folder.parts, name), len(project.parts)) for name in names)


def _ends_in(steps: Sequence[str], parts: Sequence[str], project_depth: int) -> bool:
    """Works back from the file's name. `ends` has each length that the part of the path still to match may have."""
    if steps[-1] == _ANY_LEVELS:
        steps = [*steps, "*"]
    ends = {len(parts)}
    for step in reversed(steps):
        if step == _ANY_LEVELS:
            ends |= set(range(project_depth, max(ends, default=0)))
        else:
            ends = {end - 1 for end in ends if end and fnmatchcase(parts[end - 1], step)}
    return bool(ends)
