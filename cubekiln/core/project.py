"""Which files are the source of the user's project or of its dependencies. Only those may be quoted.

A kernel could name any file, and a report may be public.
"""

import json
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

_MANIFEST = "Cargo.toml"
_LOCK = "Cargo.lock"

CPP_SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
UNFIT_FOR_A_NAME = re.compile(r'^[- ]|["\\:<>\x00-\x1f\x7f-\x9f\ud800-\udfff]')
"""In one step of the path of a `cuda` kernel's file. NVRTC would take a first `-` for an option."""
_MADE_FROM = {".cu": CPP_SUFFIXES, ".py": (".py",), ".ptx": (".py", *CPP_SUFFIXES)}
"""By the suffix of a kernel's file, those of the files that its lines may name."""


def source_file(name: str, kernel_file: Path | None) -> Path | None:
    if kernel_file and kernel_file.suffix.lower() in _MADE_FROM:
        return _file_near(name, kernel_file)
    return _rust_file(name, kernel_file)


def source_text(path: Path) -> str:
    """It is UTF-8 or UTF-16, as JSON is. What is neither can only be in a comment or a string."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.read_text(encoding, errors="replace")


def _file_near(name: str, kernel_file: Path) -> Path | None:
    """It must lie under the kernel's own folder, or under the working one."""
    folder = Path(os.path.normpath(kernel_file.parent.absolute()))
    for root in (folder, *folder.parents):
        with suppress(OSError, ValueError):
            file = real(root / name)
            is_near = file.is_relative_to(real(folder)) or file.is_relative_to(Path.cwd())
            if is_near and file.suffix.lower() in _MADE_FROM[kernel_file.suffix.lower()] and file.is_file():
                return file
    return None


def _rust_file(name: str, kernel_file: Path | None) -> Path | None:
    """Cargo names a file from its workspace's root, which is likely to be above the kernel's file or above us."""
    starts = [Path.cwd()]
    if kernel_file:
        starts = [Path(os.path.normpath(kernel_file.parent.absolute())), real(kernel_file.parent), *starts]
    for root in (folder for start in starts for folder in (start, *start.parents)):
        with suppress(OSError, ValueError):
            file = real(root / name)
            if file.suffix == ".rs" and file.is_file() and _may_quote(file, starts):
                return file
    return None


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, it does not raise for a link that leads to itself."""
    return Path(os.path.realpath(path))


def _may_quote(file: Path, starts: list[Path]) -> bool:
    """Outside any Cargo project, the working folder stands for one."""
    projects = [real(folder) for start in starts for folder in _package_and_workspace(start)]
    if any(map(file.is_relative_to, projects or [Path.cwd()])):
        return True
    package = _package_of(file)
    return package is not None and any(package in _locked_packages(project) for project in projects)


def _package_and_workspace(start: Path) -> list[Path]:
    """As Cargo finds them: the nearest package, and the nearest workspace from there up."""
    above = (start, *start.parents)
    packages = [folder for folder in above if (folder / _MANIFEST).is_file() or (folder / _LOCK).is_file()]
    workspaces = [folder for folder in packages if "workspace" in _toml(folder / _MANIFEST)]
    return packages[:1] + workspaces[:1]


def _package_of(file: Path) -> str | None:
    """It may be in a registry's folder, in a git checkout, or at a path of the user's."""
    manifest = next((folder / _MANIFEST for folder in file.parents if (folder / _MANIFEST).is_file()), None)
    return _name_in(_toml(manifest).get("package")) if manifest else None


def _locked_packages(project: Path) -> list[str | None]:
    packages = _toml(project / _LOCK).get("package")
    return [_name_in(package) for package in packages] if isinstance(packages, list) else []


def _name_in(package: object) -> str | None:
    return package.get("name") if isinstance(package, dict) else None


def _toml(path: Path) -> dict[str, Any]:
    """A quote is only a help, so a file that is missing or broken counts as empty."""
    with suppress(OSError, ValueError):
        return tomllib.loads(path.read_text("utf-8-sig"))
    return {}
