"""Which compiler this is. Keys and queues carry its fingerprint, so two versions can share one store.

Nothing here loads one of NVIDIA's libraries.
"""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import app
import ir
from cubekiln import core, gpu, launch, wire
from cubekiln.wire.capabilities import Versions

NVRTC_WHEEL, ASSEMBLER_WHEEL = "nvidia-cuda-nvrtc", "nvidia-nvjitlink"
HEADER_WHEELS = {
    **dict.fromkeys(("nvidia-cuda-runtime", "nvidia-cuda-crt", "nvidia-cuda-cccl"), "nvidia/cu13/include/"),
    "nvidia-cutlass": "cutlass_library/source/include/",
}
"""Each with the folder of its headers. CUTLASS is an extra."""


def identify() -> Versions:
    nvrtc, nvjitlink = version(NVRTC_WHEEL), version(ASSEMBLER_WHEEL)
    fingerprint = hashlib.sha256(" ".join([nvrtc, nvjitlink, *map(_version_if_installed, HEADER_WHEELS)]).encode())
    for path in fingerprinted_files():
        fingerprint.update(hashlib.sha256(path.read_bytes()).digest())
    return Versions(version("cubekiln"), nvrtc, fingerprint.hexdigest()[:16], nvjitlink)


def _version_if_installed(wheel: str) -> str:
    try:
        return version(wheel)
    except PackageNotFoundError:
        return "none"


def fingerprinted_files() -> list[Path]:
    """The command, the routes and the clients only ask for jobs, so a change to them keeps every cache warm."""
    packages = (ir, app, core, wire, launch, gpu)
    askers = {Path(app.__path__[0], name) for name in ("api", "cli")}
    files = (path for package in packages for path in sorted(Path(package.__path__[0]).rglob("*.py")))
    return [path for path in files if askers.isdisjoint(path.parents)]


@cache  # It reads a file, which a confined child cannot.
def require_wheel(wheel: str, loaded: tuple[int, ...]) -> None:
    """Another copy of a library, loaded earlier, would make code that the fingerprint does not stand for."""
    found, pinned = ".".join(map(str, loaded)), version(wheel)
    if not pinned.startswith(f"{found}."):
        raise RuntimeError(f"Version {found} was loaded in place of {wheel} {pinned}. Check LD_PRELOAD.")
