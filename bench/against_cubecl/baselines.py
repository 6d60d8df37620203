"""Keeps on disk what no change to our PTX can alter, such as NVRTC's build of a CUDA source. It is safe to delete."""

import hashlib
import pickle
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from platformdirs import user_cache_path

from app.toolchain.identity import ASSEMBLER_WHEEL, NVRTC_WHEEL

T = TypeVar("T")

FOLDER = user_cache_path("cubekiln-baselines")


@cache
def _versions() -> tuple[str, str]:
    return version(NVRTC_WHEEL), version(ASSEMBLER_WHEEL)


def _path(inputs: object) -> Path:
    return FOLDER / hashlib.sha256(repr((_versions(), inputs)).encode()).hexdigest()


def has(inputs: object) -> bool:
    return _path(inputs).exists()


def remembered(inputs: object, work: Callable[[], T]) -> T:
    """The repr of `inputs` must hold all that the result depends on, but for the versions of NVIDIA's compilers."""
    path = _path(inputs)
    if path.exists():
        return pickle.loads(path.read_bytes())
    result = work()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=FOLDER, delete=False) as file:
        pickle.dump(result, file)
    Path(file.name).replace(path)  # Another process sees all of it or none.
    return result
